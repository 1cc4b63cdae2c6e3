"""A classifier that predicts from posterior draws."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesnb._utils.records import require_format
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.dask import lazy_on_dask
from bayesnb.data.folds import COPIES
from bayesnb.data.table import Table
from bayesnb.estimators import tables
from bayesnb.estimators.description import describe_columns
from bayesnb.estimators.predictor import Predictor
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.generative_model import GenerativeModel
from bayesnb.model.held_out import add_copy_weights, find_copies
from bayesnb.model.imputation import Imputer
from bayesnb.persistence.saved_model import SavedModel
from bayesnb.sampling.empirical import build_empirical_model
from bayesnb.sampling.generative_models import build_generative_model, condition_on_groups
from bayesnb.sampling.group_mixture import NEW_GROUP, POPULATION, GroupMixture, GroupScorer
from bayesnb.sampling.importance import validate_loo_sample_sizes
from bayesnb.sampling.mixture import MixtureScorer
from bayesnb.sampling.model_input import attach_input
from bayesnb.sampling.parameter_mixture import ParameterMixture
from bayesnb.sampling.strength_mixture import StrengthMixture

if TYPE_CHECKING:
    import xarray

POPULATION_LABEL, NEW_GROUP_LABEL = "(population)", "(new group)"
GROUP_FAMILY = "group"


class SampledNB(Predictor):
    """The result of `fit_hierarchical` and `from_draws`: a mixture over posterior draws.

    The "predictive" estimate and the intervals weight each draw by the row's likelihood. Without a
    group column, they raise ValueError for a row whose `effective_sample_size` is below 5, unless
    the draws agree on its class probabilities.

    It also has the fitted attributes of `Predictor`, such as `classes_`.

    Parameters
    ----------
    random_state : int, Generator or None, default=0
        The seed of intervals and draws.
    n_jobs : int, optional
        The maximum number of threads.

    Attributes
    ----------
    tree_ : xarray.DataTree or None
        The draws and their diagnostics. A model file does not contain the tree, so it is None after
        loading.
    group_column_ : hashable or None
        The `group_column` of `fit_hierarchical`.
    group_counts_ : DataFrame of shape (group_count, class_count), or None
        The weight of each group's training rows, by class.
    """

    format_key = "SampledNB"
    tree_: xarray.DataTree | None

    def __init__(self, random_state: Any = 0, n_jobs: int | None = None) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_mixture(cls, source: Predictor, mixture: FittedModel, tree: xarray.DataTree) -> Self:
        """Return an estimator of `mixture`, with the seed, thread limit and notes of `source`."""
        estimator = cls(source.random_state, source.n_jobs)
        estimator.model_ = mixture
        estimator.notes_ = dict(source.notes_)
        estimator.tree_ = tree
        return estimator

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> Self:
        require_format(
            isinstance(saved.model.combination, ParameterMixture | StrengthMixture | GroupMixture),
            "a sampled model must have a parameter_mixture, strength_mixture or group_mixture "
            "combination",
        )
        estimator = super().from_saved_model(saved)
        estimator.tree_ = None
        return estimator

    def to_saved_model(self) -> SavedModel:
        self.model_.combination.to_record()  # Raises, with the reason, for a Python function.
        return super().to_saved_model()

    def fit(self, X: Any, y: Any) -> Self:
        """Raise TypeError. scikit-learn's tools require the method even of a fitted estimator."""
        raise TypeError(
            "A SampledNB cannot be refitted. Fit a BayesianNB, and pass it to fit_hierarchical or "
            "from_draws."
        )

    def _get_scorer(self) -> MixtureScorer | GroupScorer:
        scorer = self.get_model().scorer
        assert isinstance(scorer, MixtureScorer | GroupScorer)
        return scorer

    @property
    def group_column_(self) -> Hashable | None:
        scorer = self._get_scorer()
        return scorer.group_component.columns[0] if isinstance(scorer, GroupScorer) else None

    @property
    def group_counts_(self) -> pd.DataFrame | None:
        if not isinstance(scorer := self._get_scorer(), GroupScorer):
            return None
        component = scorer.group_component
        (labels,) = component.info.categories or ()
        index = pd.Index(labels, name=self.group_column_, tupleize_cols=False)
        return pd.DataFrame(component.statistics["count"].T, index, self.classes_, copy=True)

    def _build_imputer(self, X: Any, y: Any) -> Imputer:
        return condition_on_groups(super()._build_imputer(X, y))

    def _build_generative_model(self) -> GenerativeModel:
        return build_generative_model(self.get_model())

    def __repr__(self) -> str:
        if not hasattr(self, "model_"):
            return super().__repr__()
        groups = "" if self.group_counts_ is None else f"{len(self.group_counts_):,} groups, "
        draw_count = self._get_scorer().draw_count
        return f"SampledNB({len(self.classes_)} classes, {groups}{draw_count:,} draws)"

    def describe(self) -> pd.DataFrame:
        """Return each column's `family`, "drop" or "group", and the `reason`.

        With a group column, `pooled` says whether a column's parameters vary by group.
        """
        description = describe_columns(self.get_model())
        if not isinstance(scorer := self._get_scorer(), GroupScorer):
            return description
        is_group = np.array([name == self.group_column_ for name in description.index])
        pooled = {name for component in scorer.pooled_components for name in component.columns}
        return description.assign(
            family=description["family"].mask(is_group, GROUP_FAMILY),
            pooled=[name in pooled for name in description.index],
        )

    def parameters(self, column: Hashable | None = None, prob: float = 0.9) -> pd.DataFrame:
        """Return each parameter's point estimates and credible interval, from the draws.

        Parameters
        ----------
        column : hashable, optional
            By default all columns, and the class probabilities. The group column gives the class
            probabilities alone.
        prob : float, default=0.9
            The interval's posterior probability.

        Returns
        -------
        parameters : DataFrame
            The columns of `BayesianNB.parameters`. With a group column, `group` replaces `mle`: it
            is "(population)", each group, and "(new group)", for the columns that are pooled.
        """
        model = self.get_model()
        population = build_empirical_model(model)
        if not isinstance(scorer := self._get_scorer(), GroupScorer):
            return tables.tabulate_parameters(population, column, prob)
        is_class = column == self.group_column_
        pooled_names = {component.name for component in scorer.pooled_components}
        (labels,) = scorer.group_component.info.categories or ()
        blocks: dict[int, Hashable] = {POPULATION: POPULATION_LABEL}
        if column is None or is_class or model.get_component(column).name in pooled_names:
            blocks |= dict(enumerate(labels)) | {NEW_GROUP: NEW_GROUP_LABEL}
        parts = []
        for index, label in blocks.items():
            group_model = build_empirical_model(model, index)
            if is_class or index != POPULATION:
                kept = (
                    c for c in group_model.components if c.name in pooled_names and not is_class
                )
                group_model = replace(group_model, components=tuple(kept))
            part = tables.tabulate_parameters(group_model, None if is_class else column, prob)
            part.insert(0, "group", pd.Series([label] * len(part), dtype=object))
            parts.append(part.drop(columns="mle"))
        return pd.concat(parts, ignore_index=True)

    def loo_proba(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> np.ndarray:
        """Return each training row's leave-one-out predictive, by importance sampling.

        Parameters
        ----------
        X, y, sample_weight
            As they were at fit.
        groups : None or "copies"
            "copies" holds out a row together with its copies.

        Returns
        -------
        probabilities : ndarray of shape (row_count, class_count)

        Raises
        ------
        ValueError
            If the weights of more than 5% of the rows have an effective sample size below 10.
        """
        if not (groups is None or (isinstance(groups, str) and groups == COPIES)):
            raise ValueError(
                f"groups must be None or {COPIES!r} for a SampledNB, because holding out a group "
                f"requires new draws; got {type(groups).__name__}. Use rows that the model has "
                "not seen, with leave_one_out=False."
            )
        scorer = self._get_scorer()
        with self.encode_input(X) as table:
            rows = self._read_training_weights(table.table, y, sample_weight)
            if groups:
                rows = add_copy_weights(rows, find_copies(self.model_, table, rows))
            results = table.map_chunks(lambda c: scorer.compute_loo_logits(c, rows[c.rows]))
        logits, sizes = (np.concatenate(parts, axis=-1) for parts in zip(*results, strict=True))
        validate_loo_sample_sizes(sizes, scorer.draw_count)
        return scorer.normalize_logits(logits)

    def align_input(self, X: Any) -> Table:
        """Also keep the original X, for a user's ``log_likelihood``."""
        return attach_input(super().align_input(X), X)

    @contextmanager
    def encode_input(self, X: Any) -> Iterator[EncodedTable]:
        with super().encode_input(self.align_input(X)) as table:
            yield table

    @lazy_on_dask
    def effective_sample_size(self, X: Any) -> np.ndarray:
        """Return the effective sample size of each row's importance weights.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)

        Returns
        -------
        sample_sizes : ndarray of shape (row_count,)
            1 / Σ w² for normalized weights w, between 1 and the number of draws. With a group
            column, each feature has its own weights, and this is the least of their sizes.

        References
        ----------
        Kish, Survey Sampling, 1965.
        """
        with self.encode_input(X) as table:
            return np.concatenate(
                table.map_chunks(self._get_scorer().compute_effective_sample_size)
            )

    @lazy_on_dask
    def predict_summary(self, X: Any, prob: float = 0.9, label: Any = None) -> pd.DataFrame:
        """Return each row's label, with its probability and uncertainty.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        prob : float, default=0.9
            The credible interval's posterior probability.
        label : optional
            The class to report for every row. The default is each row's most probable class.

        Returns
        -------
        summary : DataFrame on the index of X
            The columns of `BayesianNB.predict_summary`, and `effective_sample_size`.
        """
        summary = super().predict_summary(X, prob, label)
        return summary.assign(effective_sample_size=self.effective_sample_size(X))
