"""Naive Bayes with its evidence weighted by leave-one-out cross-validation."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayesnb._utils.formula_preference import prefer_formulas
from bayesnb._utils.parallel import limit_threads, single_threaded_blas
from bayesnb._utils.progress import show_progress
from bayesnb._utils.records import require_format
from bayesnb.ensemble.column_views import BatchSummarizer
from bayesnb.ensemble.fitting import fit_ensemble
from bayesnb.ensemble.held_out import compute_cross_fitted_probabilities
from bayesnb.ensemble.imputation_model import find_non_negative_columns, fit_imputation_model
from bayesnb.ensemble.log_linear import LogLinearPool
from bayesnb.ensemble.options import ViewOptions
from bayesnb.ensemble.unlabeled.fitting import sample_unlabeled_rows
from bayesnb.ensemble.unlabeled.held_out import look_up_probabilities
from bayesnb.estimators.base import BaseNB
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.description import add_indicators, add_view_weights
from bayesnb.families import Family
from bayesnb.model.batch_sources import BatchSource, build_source
from bayesnb.model.generative_model import GenerativeModel
from bayesnb.model.missingness import validate_indicator_columns, validate_missing_indicators
from bayesnb.persistence.saved_model import SavedModel

_VERSION_1_PARAMETERS = {"dependence": False, "missing_indicators": None}
"""The values of the parameters that a version 1 file lacks."""


class CalibratedNB(BaseNB):
    """A weighted product of generative models, with calibrated probabilities and nothing to tune.

    Each column is modelled in a few ways, its views, and joint models span several columns. Their
    log densities are weighted by held-out scores (log-linear pooling), so that contrasts and
    interactions are learned, and columns which repeat each other are not counted twice.

    It also has the fitted attributes of `Predictor`, such as `classes_`.

    Parameters
    ----------
    features : Family or mapping, optional
        As for `BayesianNB`. A column with a named family keeps that family and its prior, and only
        gets a weight. Text and counts also get tf-idf views.
    class_alpha : float or mapping, default=1
        The Dirichlet prior on the class probabilities.
    class_prior : mapping, optional
        Fixes the probability of each label.
    random_state : int, Generator or None, default=0
        The seed of intervals, draws, folds, and the sample on which large data is tuned.
    n_jobs : int, optional
        The maximum number of threads. None uses the cores that no outer pool is using.
    dependence : bool, default=True
        Whether to weight components that span several columns too. If False, the log odds are a
        sum of functions of single columns.
    missing_indicators : "auto", list of column names or None, default="auto"
        The columns that get a weighted view of whether their value is missing. "auto" selects
        those that have missing values in training. In others a missing value is no evidence.

    Attributes
    ----------
    conjugate_ : BayesianNB
        The conjugate model of the same data, which `simulate_rows` draws from.
    imputation_model_ : FittedModel or None
        With `dependence`, that model with correlated numeric columns, for `impute_missing`.
    quality_ : dict
        The cross-fitted "accuracy" and "log_loss", and the number of "rows" that they are from.
    unlabeled_ : dict or None
        None unless `X_unlabeled` was given. It has the number of "rows" and of "sampled_rows", and
        their "weight": the share, from 0 to 1, of the models that learned from them. At 0 they did
        not help to predict the labels, and the model is that of the labelled rows alone.

    References
    ----------
    Zaidi, Cerquides, Carman and Webb, "Alleviating naive Bayes attribute independence assumption
    by attribute weighting", Journal of Machine Learning Research 14, 2013.
    """

    format_key = "CalibratedNB"

    def __init__(
        self,
        features: Family | Mapping[Any, Family | str] | None = None,
        class_alpha: float | Mapping[Any, float] = 1.0,
        class_prior: Mapping[Any, float] | pd.Series | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        dependence: bool = True,
        missing_indicators: Literal["auto"] | Sequence[Hashable] | None = "auto",
    ) -> None:
        super().__init__(
            features, class_alpha, class_prior, random_state, n_jobs, missing_indicators
        )
        self.dependence = dependence

    def _validate_view_options(self) -> ViewOptions:
        if not isinstance(self.dependence, bool | np.bool_):
            raise ValueError(f"dependence must be True or False; got {self.dependence!r}.")
        return ViewOptions(
            bool(self.dependence), validate_missing_indicators(self.missing_indicators)
        )

    def build_conjugate_estimator(self) -> BayesianNB:
        """Return an unfitted `BayesianNB` with these parameters. "auto" gives it no indicators."""
        return BayesianNB(**_select_conjugate_parameters(self.get_params(deep=False)))

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, X_unlabeled: Any = None
    ) -> Self:
        """Learn from labelled rows. Tuning holds out a row together with its copies.

        Parameters
        ----------
        X, y
            As for `BayesianNB.fit`.
        sample_weight : array-like of shape (row_count,), optional
            As for `BayesianNB.fit`. Tuning holds out a row's whole weight.
        groups : array-like of shape (row_count,), optional
            Rows with the same value, such as a patient's visits, are held out together.
        X_unlabeled : table or callable, optional
            Rows without labels, with the columns of X: a table, a Dask frame or array, or a
            function that returns a fresh iterator of tables. It is read once, into a bounded
            sample. Held-out labelled rows decide how much weight it gets; see `unlabeled_`.

        Returns
        -------
        self : CalibratedNB
        """
        return self._fit_source(
            build_source(self._read_training_input(X), y, sample_weight, groups), X_unlabeled
        )

    def fit_batches(
        self, batches: Callable[[], Iterable[tuple[Any, ...]]], X_unlabeled: Any = None
    ) -> Self:
        """Learn out-of-core, from batches in any order.

        The views' statistics come from all rows, and the weights and joint models from a sample.

        Parameters
        ----------
        batches : callable
            Returns a fresh iterator of (X, y), (X, y, sample_weight) or (X, y, sample_weight,
            groups). It is called at most twice, and once more if the weights sum to 1.
        X_unlabeled : table or callable, optional
            As for `fit`.

        Returns
        -------
        self : CalibratedNB
        """
        return self._fit_source(self._build_batch_source(batches), X_unlabeled)

    def _fit_source(self, source: BatchSource, X_unlabeled: Any) -> Self:
        options, seed = self._validate_view_options(), self.resolve_seed()
        with (
            limit_threads(self.n_jobs),
            single_threaded_blas,
            prefer_formulas(),
            show_progress("fitting"),
        ):
            conjugate = self.build_conjugate_estimator()
            statistics, summary, source = source.compute_statistics(
                self.features,
                BatchSummarizer(seed, options),
                validate_indicator_columns(conjugate.missing_indicators),
            )
            conjugate.fit_statistics(statistics, complete=True)
            unlabeled = sample_unlabeled_rows(X_unlabeled, conjugate.model_, seed)
            fit = fit_ensemble(conjugate.model_, summary, source, seed, options, unlabeled)
            imputation_model = None
            if options.dependence:
                imputation_model = fit_imputation_model(
                    conjugate.model_, summary.sample.batch, seed
                )
        self.model_ = fit.model
        self.imputation_model_ = imputation_model
        self.conjugate_ = conjugate
        self.quality_ = fit.quality
        self.unlabeled_ = None
        if X_unlabeled is not None:
            self.unlabeled_ = {
                "rows": unlabeled.total_row_count if unlabeled else 0,
                "sampled_rows": unlabeled.table.row_count if unlabeled else 0,
                "weight": fit.unlabeled_share,
            }
        self._held_out_cache = fit.held_out_cache
        self.notes_ = {}
        return self

    def _build_imputation_model(self) -> GenerativeModel:
        if self.imputation_model_ is None:
            return super()._build_imputation_model()
        # `estimate_prevalence` may have replaced the class prior since the fit.
        model = replace(self.imputation_model_, class_prior=self.model_.class_prior)
        columns = find_non_negative_columns(self.conjugate_.model_)
        return GenerativeModel(model, non_negative_columns=columns)

    def to_saved_model(self) -> SavedModel:
        saved, conjugate = super().to_saved_model(), self.conjugate_
        attributes = saved.attributes | {"quality": self.quality_}
        attributes |= {"unlabeled": self.unlabeled_} if self.unlabeled_ else {}
        return replace(
            saved,
            attributes=attributes,
            statistics=conjugate.statistics_,
            conjugate_model=conjugate.model_,
            imputation_model=self.imputation_model_,
        )

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> Self:
        quality = dict(saved.attributes["quality"])
        types = {name: type(value) for name, value in quality.items()}
        has_types = types == {"accuracy": float, "log_loss": float, "rows": int}
        require_format(has_types, "quality must have an accuracy, a log_loss and rows")
        unlabeled = saved.attributes.get("unlabeled")
        if unlabeled is not None:
            types = {name: type(value) for name, value in dict(unlabeled).items()}
            has_types = types == {"rows": int, "sampled_rows": int, "weight": float}
            require_format(has_types, "unlabeled must have rows, sampled_rows and a weight")
        is_calibrated = saved.conjugate_model and isinstance(saved.model.combination, LogLinearPool)
        require_format(
            is_calibrated, "CalibratedNB must have a conjugate_model and a log_linear combination"
        )
        assert saved.conjugate_model is not None
        parameters = _VERSION_1_PARAMETERS | saved.parameters
        estimator = super().from_saved_model(replace(saved, parameters=parameters))
        estimator._validate_view_options()
        estimator.conjugate_ = BayesianNB.from_saved_model(
            replace(
                saved,
                parameters=_select_conjugate_parameters(parameters),
                model=saved.conjugate_model,
                attributes={"notes": {}},
            )
        )
        estimator.imputation_model_ = saved.imputation_model
        estimator.quality_ = quality
        estimator.unlabeled_ = unlabeled and dict(unlabeled)
        estimator._held_out_cache = None
        return estimator

    def loo_proba(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, X_unlabeled: Any = None
    ) -> np.ndarray:
        """Return each training row's probabilities, from a model that has not seen its label.

        The row, its copies and its group are left out of the statistics, and its fold (one of
        five) out of the tuning and of all learning from unlabelled rows.

        Parameters
        ----------
        X, y, sample_weight, groups
            As they were at fit.
        X_unlabeled : table or callable, optional
            As it was at fit. It is required only if it got weight, and the model was loaded from a
            file or has more than about 2,500 labelled rows.

        Returns
        -------
        probabilities : ndarray of shape (row_count, class_count)
        """
        with self.encode_input(X) as table, single_threaded_blas:
            row_weights, group_labels = self._read_training_rows(
                table.table, y, sample_weight, groups
            )
            assert isinstance(self.model_.combination, LogLinearPool)
            if group_labels is None and self.model_.combination.has_groups:
                raise ValueError(
                    "groups must be passed, because the model was fitted with groups; got none. "
                    "Without them, a row would be predicted from the rest of its group."
                )
            seed, unlabeled = self.resolve_seed(), None
            if self.unlabeled_ and self.unlabeled_["weight"]:
                unlabeled = sample_unlabeled_rows(X_unlabeled, self.conjugate_.model_, seed)
                if not unlabeled:
                    return look_up_probabilities(
                        self._held_out_cache, self.model_, table, row_weights, group_labels
                    )
            return compute_cross_fitted_probabilities(
                self.model_,
                table,
                row_weights,
                group_labels,
                bool(self.dependence),
                seed,
                unlabeled,
            )

    def describe(self) -> pd.DataFrame:
        """Return each column's `family` and `reason`, its heaviest `view`, and its weights.

        `weight` is the sum over the views and joint models, which follow, averaged over the
        classes. Plain naive Bayes would give every column 1. After a fit with `X_unlabeled`,
        `unlabeled` is the part of `weight` that has learned from those rows.
        """
        model = self.get_model()
        return add_view_weights(
            model,
            add_indicators(model, self.conjugate_.describe()),
            self.unlabeled_ is not None,
        )


def _select_conjugate_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    selected = {name: value for name, value in parameters.items() if name != "dependence"}
    if validate_missing_indicators(parameters["missing_indicators"]) == "auto":
        selected["missing_indicators"] = None
    return selected
