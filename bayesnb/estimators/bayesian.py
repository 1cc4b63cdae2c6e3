"""The conjugate naive Bayes model."""

from __future__ import annotations  # inspect.signature would evaluate the lazy imports.

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.progress import show_progress
from bayesnb._utils.records import require_format
from bayesnb.data.batch import Batch
from bayesnb.data.inputs import as_table
from bayesnb.data.targets import encode_labels
from bayesnb.estimators import tables
from bayesnb.estimators.base import BaseNB
from bayesnb.estimators.description import describe_columns
from bayesnb.families.base import Estimate, PointEstimate
from bayesnb.model.batch_sources import BatchSource, build_source
from bayesnb.model.fitted_model import Product
from bayesnb.model.fitting import build_model
from bayesnb.model.generative_model import GenerativeModel
from bayesnb.model.held_out import compute_grouped_probabilities, compute_loo_probabilities
from bayesnb.model.missingness import validate_indicator_columns
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.removal import remove_batch
from bayesnb.model.statistics import ModelStatistics
from bayesnb.persistence.saved_model import SavedModel
from bayesnb.sampling.label_mixture import LabelMixture, LabelMixtureGenerator
from bayesnb.sampling.semi_supervised import fit_label_mixture, warn_unless_converged

if TYPE_CHECKING:
    import pymc
    import xarray

_REFIT_REMEDY = "Call fit with all labelled and unlabelled rows."


class BayesianNB(BaseNB):
    """Naive Bayes with conjugate priors, for any mixture of columns.

    It also has the fitted attributes of `Predictor`, such as `classes_`.

    Parameters
    ----------
    features : Family or mapping, optional
        A family for every column, or a mapping from a column or a tuple of columns to a family or
        "drop". Other columns are inferred, and `describe` shows how.
    class_alpha : float or mapping, default=1
        The Dirichlet prior on the class probabilities.
    class_prior : mapping, optional
        Fixes the probability of each label.
    random_state : int, Generator or None, default=0
        The seed of intervals and draws. Fitting uses it only with `X_unlabeled`.
    n_jobs : int, optional
        The maximum number of threads. None uses the cores that no outer pool is using.
    missing_indicators : list of column names, optional
        Columns whose missingness is evidence. Each gets a Bernoulli component, with a Beta(1, 1)
        prior, for whether its value is missing. In other columns a missing value is no evidence.

    Attributes
    ----------
    statistics_ : ModelStatistics
        The sufficient statistics. A fit with `X_unlabeled` has none.
    unlabeled_ : dict or None
        After a fit with `X_unlabeled`: its number of `rows`, their `weight` of 1, the number of
        `imputations` of their labels, and the Gibbs sampler's `r_hat`.

    References
    ----------
    Murphy, Machine Learning: A Probabilistic Perspective, 2012, section 3.5.
    """

    format_key = "BayesianNB"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, X_unlabeled: Any = None) -> Self:
        """Learn from labelled and optional unlabelled rows, and forget earlier ones.

        Parameters
        ----------
        X : table of shape (row_count, column_count)
            A DataFrame, array, sparse matrix or Dask collection, or a list of dicts, strings or
            token lists.
        y : array-like of shape (row_count,)
            The labels.
        sample_weight : array-like of shape (row_count,), optional
            A weight of k is k copies. Weights that sum to 1 are rescaled to the row count.
        X_unlabeled : table or callable, optional
            Rows without labels: a table like X, a Dask collection, or a function that returns a
            fresh iterator of tables. The result is then the posterior of the mixture model, from
            Gibbs sampling of their labels. That assumes that the families fit the data; if they do
            not, accuracy can fall. `CalibratedNB` checks on held-out labels whether the rows help.

        Returns
        -------
        self : BayesianNB
        """
        with limit_threads(self.n_jobs), show_progress("fitting"):
            source = build_source(self._read_training_input(X), y, sample_weight)
            return self._fit_source(source, X_unlabeled)

    def fit_batches(
        self, batches: Callable[[], Iterable[tuple[Any, ...]]], X_unlabeled: Any = None
    ) -> Self:
        """Learn out-of-core, as `fit` does from all the batches' rows.

        Parameters
        ----------
        batches : callable
            Returns a fresh iterator of (X, y) or (X, y, sample_weight).
        X_unlabeled : table or callable, optional
            As for `fit`.

        Returns
        -------
        self : BayesianNB
        """
        with limit_threads(self.n_jobs), show_progress("fitting"):
            return self._fit_source(self._build_batch_source(batches), X_unlabeled)

    def _fit_source(self, source: BatchSource, X_unlabeled: Any) -> Self:
        indicators = validate_indicator_columns(self.missing_indicators)
        statistics, _, source = source.compute_statistics(self.features, None, indicators)
        if X_unlabeled is not None:
            priors, seed = (self.class_alpha, self.class_prior), self.resolve_seed()
            if model := fit_label_mixture(source, statistics, X_unlabeled, *priors, seed):
                warn_unless_converged(model)
                self.__dict__.pop("statistics_", None)
                self.model_, self.notes_ = model, {}
                return self
        return self.fit_statistics(statistics, complete=True)

    @property
    def class_count_(self) -> np.ndarray:
        combination = self.get_model().combination
        return (
            combination.labeled_counts
            if isinstance(combination, LabelMixture)
            else super().class_count_
        )

    @property
    def unlabeled_(self) -> dict[str, float] | None:
        combination = self.get_model().combination
        return combination.summarize_fit() if isinstance(combination, LabelMixture) else None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch (out-of-core learning), with its new categories and words.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, in memory. Weights are never rescaled.
        classes : array-like, optional
            Declares all labels, so that any other is an error. By default new classes are added.

        Returns
        -------
        self : BayesianNB
        """
        if hasattr(self, "model_"):
            self.model_.validate_observed_labels("partial_fit", _REFIT_REMEDY)
        is_fitted = hasattr(self, "statistics_")
        table = self.align_input(X) if is_fitted else as_table(self._read_training_input(X))
        with limit_threads(self.n_jobs), show_progress("fitting", table.row_count):
            batch = Batch.from_input(table, y, sample_weight)
            if is_fitted:
                statistics = self.statistics_.add_batch(batch)
            else:
                indicators = validate_indicator_columns(self.missing_indicators)
                statistics = ModelStatistics.from_batch(batch, self.features, indicators)
            if classes is not None:
                statistics = statistics.declare_classes(encode_labels(classes)[0])
            return self._update_statistics(statistics)

    def remove_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget training rows (machine unlearning), which is the inverse of `partial_fit`.

        The result equals a fit to the remaining rows with the same families and bin edges.
        Inferred families become final. A class, category or word that no remaining row has is
        removed, unless it was declared.

        Parameters
        ----------
        X, y, sample_weight
            The rows to remove, in memory, as they were fitted. Weights are never rescaled.

        Returns
        -------
        self : BayesianNB

        Raises
        ------
        ValueError
            If the statistics show that the rows were not fitted, or if an outlier among them has
            left too few digits of the other rows' variance. The model is then unchanged.
        """
        self.get_model().validate_observed_labels("remove_rows", _REFIT_REMEDY)
        with limit_threads(self.n_jobs):
            batch = Batch.from_input(self.align_input(X), y, sample_weight)
            return self._update_statistics(remove_batch(self.statistics_, batch))

    def _update_statistics(self, statistics: ModelStatistics) -> Self:
        """Keep `notes_`, from which the command line reads a file's units and missing tokens."""
        notes = getattr(self, "notes_", {})
        self.fit_statistics(statistics).notes_ = notes
        return self

    def merge(self, other: BayesianNB) -> Self:
        """Return a new model of both models' data, with this one's parameters.

        Parameters
        ----------
        other : BayesianNB
            Fitted with the same columns and families.

        Returns
        -------
        merged : BayesianNB
        """
        if not isinstance(other, BayesianNB):
            raise TypeError(f"other must be a BayesianNB; got {type(other).__name__}.")
        for estimator in self, other:
            estimator.get_model().validate_observed_labels("merge", _REFIT_REMEDY)
        return clone(self).fit_statistics(self.statistics_ + other.statistics_)

    def fit_statistics(self, statistics: ModelStatistics, complete: bool = False) -> Self:
        """Form the posterior from sufficient statistics.

        Parameters
        ----------
        statistics : ModelStatistics
            Such as another model's `statistics_`.
        complete : bool, default=False
            Whether no more data will come, so that a prior for an unseen label is an error.

        Returns
        -------
        self : BayesianNB
        """
        model = build_model(statistics, self.class_alpha, self.class_prior, complete)
        self.model_, self.statistics_, self.notes_ = model, statistics, {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a model file, has no values of a dropped column."""
        state = dict(super().__getstate__())
        if "statistics_" in state:
            state["statistics_"] = state["statistics_"].finalize_families()
        return state

    def to_saved_model(self) -> SavedModel:
        return replace(super().to_saved_model(), statistics=vars(self).get("statistics_"))

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> Self:
        if isinstance(saved.model.combination, LabelMixture):
            return super().from_saved_model(saved)
        is_conjugate = saved.statistics and isinstance(saved.model.combination, Product)
        require_format(
            is_conjugate, "the conjugate model must have statistics and a product combination"
        )
        assert saved.statistics is not None
        estimator = super().from_saved_model(saved)
        estimator.statistics_ = saved.statistics
        return estimator

    def loo_proba(
        self,
        X: Any,
        y: Any,
        estimate: Estimate = "predictive",
        sample_weight: Any = None,
        groups: Any = None,
    ) -> np.ndarray:
        """Return each training row's probabilities under exact leave-one-out cross-validation.

        Data-scaled priors, bin edges and the set of classes stay as they are.

        Parameters
        ----------
        X, y, sample_weight
            As they were at fit.
        estimate : str, default="predictive"
            As for `predict_proba`.
        groups : array-like of shape (row_count,) or "copies", optional
            Each group is held out whole, in up to 20 folds. "copies" holds out a row together with
            its copies.

        Returns
        -------
        probabilities : ndarray of shape (row_count, class_count)
        """
        remedy = "Score labelled rows that the fit has not seen, or use CalibratedNB."
        self.get_model().validate_observed_labels("Leave-one-out", remedy)
        with self.encode_input(X) as table:
            row_weights, group_labels = self._read_training_rows(
                table.table, y, sample_weight, groups
            )
            scorer, seed = self.model_.scorer, self.resolve_seed()
            assert isinstance(scorer, ProductScorer)
            if groups is None:
                return compute_loo_probabilities(scorer, table, row_weights, estimate, seed)
            return compute_grouped_probabilities(
                scorer, table, row_weights, group_labels, estimate, seed
            )

    def log_evidence(self) -> float:
        """Return the exact log marginal likelihood of the labels and of the columns in use."""
        self.get_model().validate_observed_labels("log_evidence")
        return self.get_model().compute_log_marginal_likelihood()

    def to_pymc(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> pymc.Model:
        """Return the priors and the likelihood as a PyMC model.

        Parameters
        ----------
        X : table of shape (row_count, column_count), optional
        y, sample_weight : array-like of shape (row_count,), optional
            The rows to observe. By default the likelihood is that of the training data, from its
            sufficient statistics.
        **options
            `priors` and `X_unlabeled`, as for `bayesnb.inference.to_pymc`.

        Returns
        -------
        pymc_model : pymc.Model
            Its free variables are those of `sample`.
        """
        model = self.get_model()
        from bayesnb.sampling.pymc_model import build_pymc_model

        with limit_threads(self.n_jobs):
            return build_pymc_model(model, X, y, sample_weight, **options)

    def sample(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> xarray.DataTree:
        """Return posterior draws of the parameters as an ArviZ tree, seeded by `random_state`.

        Parameters
        ----------
        X : table of shape (row_count, column_count), optional
        y, sample_weight : array-like of shape (row_count,), optional
            The training data, which add the groups for leave-one-out and predictive checks.
        **options
            As for `bayesnb.inference.sample`: `method` ("exact" or "nuts"), `draws`, `chains`,
            `columns`, `words`, `likelihood`, `elementwise_log_prior`, `predictive_columns`,
            `max_gigabytes` and those of ``pm.sample``.

        Returns
        -------
        tree : xarray.DataTree
            Each variable of its `posterior` has the dims ("chain", "draw", "class", ...).
        """
        from bayesnb.sampling.samplers import sample_posterior

        model = self.get_model()
        remedy = "Use predict_draws or parameters, or pm.sample on to_pymc(X, y, X_unlabeled=...)."
        model.validate_observed_labels("sample", remedy)
        with limit_threads(self.n_jobs):
            return sample_posterior(model, self.resolve_seed(), X, y, sample_weight, **options)

    def _build_generative_model(self) -> GenerativeModel:
        if isinstance(self.get_model().combination, LabelMixture):
            return LabelMixtureGenerator(self.model_)
        return super()._build_generative_model()

    def describe(self) -> pd.DataFrame:
        """Return each column's `family`, or "drop", and the `reason`."""
        return describe_columns(self.get_model())

    def parameters(self, column: Hashable | None = None, prob: float = 0.9) -> pd.DataFrame:
        """Return each parameter's point estimates and credible interval.

        Parameters
        ----------
        column : hashable, optional
            By default all columns, and the class probabilities.
        prob : float, default=0.9
            The interval's posterior probability.

        Returns
        -------
        parameters : DataFrame
            `feature`, `value`, `parameter`, `class`, `mle`, `map`, `mean`, `lower` and `upper`.
        """
        return tables.tabulate_parameters(self.get_model(), column, prob)

    def table(self, column: Hashable, estimate: PointEstimate = "mean") -> pd.DataFrame:
        """Return a column's conditional probability table, or its parameters, by class.

        Parameters
        ----------
        column : hashable
        estimate : {"mean", "map", "mle"}, default="mean"

        Returns
        -------
        table : DataFrame of shape (class_count, category, word or parameter count)
        """
        return tables.tabulate_column(self.get_model(), column, estimate)
