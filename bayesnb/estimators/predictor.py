"""The prediction methods, which are the same for every kind of fitted model."""

from __future__ import annotations  # inspect.signature would evaluate the lazy imports.

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from bayesnb._utils.atomic_write import PathLike
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.progress import show_progress
from bayesnb._utils.validation import validate_integer
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.dask import is_dask, lazy_on_dask, score_partitions
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.data.targets import find_class_index, read_row_weights, validate_row_order
from bayesnb.estimators.generation import GenerationMixin
from bayesnb.families.base import Estimate
from bayesnb.model import prediction
from bayesnb.model.attribution import explain_rows
from bayesnb.model.fitted_model import FittedModel
from bayesnb.persistence.saved_model import SavedModel

if TYPE_CHECKING:
    import xarray


class Predictor(GenerationMixin, ClassifierMixin, BaseEstimator):
    """A classifier that predicts from one `FittedModel`.

    X is a table as at fit. A Dask frame or array gives a lazy result, except in `predict_draws`.
    An unseen category and an unknown word carry no evidence. Nor does a missing value, unless its
    column has a missing indicator.

    Attributes
    ----------
    model_ : FittedModel
        The immutable fitted state, from which the other attributes follow.
    classes_ : ndarray of shape (class_count,)
        The labels, in the order of every result's class axis.
    class_count_ : ndarray of shape (class_count,)
        The weight of each class's labelled training rows.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if all are strings.
    notes_ : dict
        Plain values that are saved with the model, such as the types of a file's columns. `fit`
        clears them, and `partial_fit` and `remove_rows` keep them.
    """

    format_key: ClassVar[str]
    model_: FittedModel
    notes_: dict[str, Any]
    random_state: Any
    n_jobs: int | None

    @property
    def classes_(self) -> np.ndarray:
        return self.get_model().classes

    @property
    def class_count_(self) -> np.ndarray:
        return self.get_model().class_prior.counts

    @property
    def n_features_in_(self) -> int:
        return len(self.get_model().schema.column_names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        schema = self.get_model().schema
        if not (
            schema.has_column_names and all(isinstance(name, str) for name in schema.column_names)
        ):
            raise AttributeError("feature_names_in_ requires column names that are all strings.")
        return np.array(schema.column_names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def get_model(self) -> FittedModel:
        """Return `model_`, or raise NotFittedError."""
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def align_input(self, X: Any) -> Table:
        """Return X under the column names of the fit."""
        return self.get_model().schema.align_table(X, type(self).__name__)

    @contextmanager
    def encode_input(self, X: Any) -> Iterator[EncodedTable]:
        """Yield X as the model's components read it, within the limit on threads."""
        model = self.get_model()
        with limit_threads(self.n_jobs):
            table = model.schema.align_table(X, type(self).__name__)
            with show_progress("predicting", table.row_count):
                yield model.encode_table(table)

    def _read_training_weights(self, table: Table, y: Any, sample_weight: Any) -> RowWeights:
        """Read the labels and weights of `loo_proba`, which must not exceed those of the fit."""
        row_weights = read_row_weights(y, sample_weight, self.classes_, table)
        if (is_excess := row_weights.class_totals > self.class_count_ * (1 + 1e-9)).any():
            raise ValueError(
                "loo_proba requires the training rows; got more of class "
                f"{self.classes_[is_excess].tolist()[0]!r} than the model has seen. For new rows, "
                "use predict_proba."
            )
        return row_weights

    def resolve_seed(self) -> int:
        """Return `random_state` as an integer."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    @lazy_on_dask
    def predict(self, X: Any, estimate: Estimate = "predictive") -> np.ndarray:
        """Return the most probable label of each row.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        estimate : str, default="predictive"
            As for `predict_proba`.

        Returns
        -------
        labels : ndarray of shape (row_count,)
        """
        class_indices = self.predict_proba(X, estimate).argmax(axis=1)
        return self.classes_[class_indices]

    @lazy_on_dask
    def predict_proba(self, X: Any, estimate: Estimate = "predictive") -> np.ndarray:
        """Return the class probabilities of each row.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        estimate : {"predictive", "mle", "map", "mean", "averaged"}, default="predictive"
            The exact posterior predictive; a plug-in of the maximum-likelihood estimate, the
            posterior mode or the posterior mean; or the posterior mean of the probabilities.

        Returns
        -------
        probabilities : ndarray of shape (row_count, class_count)
        """
        with self.encode_input(X) as table:
            return prediction.compute_probabilities(
                self.model_.scorer, table, estimate, self.resolve_seed()
            )

    @lazy_on_dask
    def predict_log_proba(self, X: Any, estimate: Estimate = "predictive") -> np.ndarray:
        """Return the logarithm of `predict_proba`, accurate also where that underflows.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        estimate : str, default="predictive"
            As for `predict_proba`.

        Returns
        -------
        log_probabilities : ndarray of shape (row_count, class_count)
        """
        with self.encode_input(X) as table:
            return prediction.compute_probabilities(
                self.model_.scorer, table, estimate, self.resolve_seed(), is_log=True
            )

    @lazy_on_dask
    def predict_interval(self, X: Any, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the central credible interval of each class probability.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        prob : float, default=0.9
            The interval's posterior probability.

        Returns
        -------
        lower, upper : ndarray of shape (row_count, class_count)
        """
        with self.encode_input(X) as table:
            lower, upper = prediction.compute_intervals(
                self.model_.scorer, table, prob, self.resolve_seed()
            )
        return lower, upper

    @lazy_on_dask
    def predict_summary(self, X: Any, prob: float = 0.9, label: Any = None) -> pd.DataFrame:
        """Return each row's label, with its probability and uncertainty.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        prob : float, default=0.9
            The credible interval's posterior probability.
        label : optional
            The class to report for every row, as a risk score needs. The default is each row's
            most probable class.

        Returns
        -------
        summary : DataFrame on the index of X
            `label`, its five estimates, and its interval from `lower` to `upper`. `entropy`, in
            nats, is the sum of `expected_entropy` (aleatoric uncertainty) and `mutual_information`
            (epistemic uncertainty). `unseen_categories` and `unknown_words` count the values that
            the model could not use, which the interval does not cover.
        """
        with self.encode_input(X) as table:
            class_index = None if label is None else find_class_index(label, self.classes_)
            class_indices, columns = prediction.summarize_predictions(
                self.model_.scorer, table, prob, self.resolve_seed(), class_index
            )
        columns = {"label": self.classes_[class_indices], **columns}
        return pd.DataFrame(columns, index=table.table.index)

    def predict_draws(self, X: Any, draws: int = 1000, joint: bool = False) -> xarray.DataArray:
        """Return posterior draws of the class probabilities.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        draws : int, default=1000
            The number of draws.
        joint : bool, default=False
            If False, draws are marginal: right for each row alone, with the predictive as their
            mean. If True, all rows share one θ in each draw, which totals over rows require, and
            the mean is the "averaged" estimate. For `CalibratedNB` that is the mean of both kinds.

        Returns
        -------
        probabilities : DataArray with the dims "draw", "row" and "class"
        """
        import xarray

        draw_count = validate_integer(draws, "draws")
        with self.encode_input(X) as table:
            shape = draw_count, len(table), len(self.classes_)
            remedy = "Ask for fewer draws or rows, or use predict_interval."
            check_available_memory(2 * 8 * np.prod(shape, dtype=float), f"{shape} draws", remedy)
            arguments = self.model_.scorer, table, draw_count, self.resolve_seed()
            if joint:
                values = np.concatenate(list(prediction.sample_joint_probabilities(*arguments)))
            else:
                values = prediction.sample_marginal_probabilities(*arguments)
        index = table.table.index.to_flat_index().rename(None)
        coords = {"draw": np.arange(draw_count), "row": index, "class": self.classes_}
        return xarray.DataArray(values, coords, list(coords), name="probability")

    @lazy_on_dask
    def explain(
        self, X: Any, label: Any = None, against: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Return each feature's weight of evidence: its additive attribution of the log odds.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        label, against : optional
            The two classes. The defaults are each row's predicted class and its runner-up.
        prob : float, default=0.9
            The credible intervals' posterior probability.

        Returns
        -------
        evidence : DataFrame
            A record for each `row` and `feature` or known word, strongest first, and one for the
            class prior. A row's `evidence`, in nats, sums to the log odds of `label` to `against`.
            The other columns are its interval from `lower` to `upper`, the feature's `value`, and
            a word's `document_count` in training. Each record repeats the row's log odds as
            `total`, with its interval from `total_lower` to `total_upper`.

        References
        ----------
        Good, "Weight of evidence: a brief survey", Bayesian Statistics 2, 1985.
        """
        with self.encode_input(X) as table:
            return explain_rows(self.model_, table, label, against, prob, self.resolve_seed())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of ``predict(X)``, weighted by `sample_weight`."""
        if is_dask(X):
            return score_partitions(self, X, y, sample_weight)
        table = self.align_input(X)
        validate_row_order(table.pandas_index, y, "y")
        validate_row_order(table.pandas_index, sample_weight, "sample_weight")
        return super().score(table, y, sample_weight)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `bayesnb.load` reads it.

        Parameters
        ----------
        path : str or path-like
            By convention it ends in ``.bnb``.
        """
        from bayesnb.persistence.writer import write_model

        self.get_model()
        write_model(path, self.to_saved_model())

    def to_saved_model(self) -> SavedModel:
        parameters = self.get_params(deep=False)
        parameters["random_state"] = None if self.random_state is None else self.resolve_seed()
        return SavedModel(self.format_key, parameters, self.model_, {"notes": self.notes_})

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> Self:
        estimator = cls(**saved.parameters)
        with limit_threads(estimator.n_jobs):  # Rejects an invalid seed or n_jobs now.
            np.random.default_rng(estimator.resolve_seed())
        estimator.model_ = saved.model
        estimator.notes_ = dict(saved.attributes["notes"])
        return estimator
