"""Models of subsets of the training rows, and out-of-sample predictions from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from bayesnb._inspection.components import read_numeric_column
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.analysis.cross_validation import Split
from bayesnb.analysis.estimators import (
    Estimator,
    convert_estimator,
    find_overridden_methods,
    pin_families,
)
from bayesnb.analysis.refitting import refit_subset, refit_with_shared_rows
from bayesnb.data.folds import COPIES
from bayesnb.data.table import Table
from bayesnb.data.targets import get_class_indices
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.predictor import Predictor
from bayesnb.families.base import Estimate
from bayesnb.model.prediction import ESTIMATES, compute_probabilities


@dataclass(frozen=True)
class SubsetModel:
    """The caller's estimator fitted to some rows, with predictions over all classes."""

    context: AnalysisContext
    estimator: Estimator

    def predict_estimates(
        self, rows: LabeledRows, estimates: Sequence[Estimate] = ESTIMATES
    ) -> np.ndarray:
        """Return probabilities of shape (estimate_count, row_count, class_count)."""
        if find_overridden_methods(self.estimator):
            values = [self.estimator.predict_proba(rows.original_input, e) for e in estimates]
        else:
            table = _parse_numbers(self.context, rows.table)
            values = predict_estimates(self.estimator, table, estimates)
        return self._reindex_classes(np.array(values))

    def predict_interval(self, table: Table) -> np.ndarray:
        """Return interval bounds of shape (2, row_count, class_count)."""
        bounds = self.estimator.predict_interval(_parse_numbers(self.context, table))
        return self._reindex_classes(np.array(bounds))

    def _reindex_classes(self, values: np.ndarray) -> np.ndarray:
        reindexed = np.zeros((*values.shape[:-1], self.context.class_count))
        reindexed[..., get_class_indices(self.estimator.classes_, self.context.rows.classes)] = (
            values
        )
        return reindexed


def fit_subset(context: AnalysisContext, row_indices: np.ndarray) -> SubsetModel:
    """Fit the caller's estimator to ``row_indices``, with the families inferred from all rows.

    A class without rows among them gets probability 0, as it does from any other classifier.
    """
    if context.is_conjugate:
        batch = context.batch.take_rows(row_indices)
        return SubsetModel(context, refit_subset(context.model, batch, keeps_classes=False))
    estimator, rows = clone(context.template), context.rows.select_rows(row_indices)
    X = rows.original_input
    if not find_overridden_methods(estimator):
        X = _parse_numbers(context, rows.table)
        subset_model = convert_estimator(estimator, BayesianNB).partial_fit(X, rows.labels)
        estimator.features = pin_families(estimator.features, context.model, subset_model)
    return SubsetModel(context, fit_estimator(estimator, X, rows))


def fit_estimator[Fitted: Estimator](estimator: Fitted, X: Any, rows: LabeledRows) -> Fitted:
    """Fit ``estimator`` to ``X``, with the labels, weights and groups of ``rows``."""
    parameters = {"sample_weight": rows.weights} if rows.is_weighted else {}
    if isinstance(estimator, CalibratedNB) and rows.has_several_groups:
        parameters["groups"] = np.asarray(rows.groups)
    estimator.fit(X, rows.labels, **parameters)
    return estimator


def predict_estimates(
    estimator: Predictor, table: Table, estimates: Sequence[Estimate] = ESTIMATES
) -> list[np.ndarray]:
    """Return the probabilities under each of ``estimates``, with ``table`` encoded only once."""
    with estimator.encode_input(table) as encoded:
        scorer, seed = estimator.model_.scorer, estimator.resolve_seed()
        return [compute_probabilities(scorer, encoded, estimate, seed) for estimate in estimates]


def predict_leave_one_out(context: AnalysisContext) -> list[np.ndarray]:
    """Return the training rows' probabilities under each estimate, with their copies held out."""
    rows, groups = context.rows, None if context.group_indices is None else COPIES
    weights = rows.weights if rows.is_weighted else None
    return [
        context.model.loo_proba(rows.table, rows.labels, estimate, weights, groups)
        for estimate in ESTIMATES
    ]


def predict_splits(
    context: AnalysisContext, estimates: Sequence[Estimate] = ESTIMATES
) -> list[np.ndarray]:
    """Refit the caller's estimator for each split, and return its predictions by estimate."""

    def predict_split(split: Split) -> np.ndarray:
        rows = context.rows
        try:
            model = fit_subset(context, split.train_indices)
        except ValueError as error:  # Such as a prior for a label that these rows lack.
            raise ValueError(
                f"{type(context.template).__name__} cannot be fitted to the "
                f"{len(split.train_indices):,} training rows of a split: {error}"
            ) from error
        return model.predict_estimates(rows.select_rows(split.test_indices), estimates)

    return list(context.cross_validation.collect_predictions(predict_split))


def predict_held_out_intervals(
    context: AnalysisContext, prediction_indices: np.ndarray
) -> np.ndarray:
    """Return the bounds of held-out predictions, of shape (2, prediction_count, class_count)."""
    bounds = np.empty((2, len(prediction_indices), context.class_count))
    row_indices = context.cross_validation.row_indices[prediction_indices]
    if context.is_leave_one_out:
        models = _fit_without_groups(context, row_indices)
    else:
        models = _fit_splits(context, context.cross_validation.split_indices[prediction_indices])
    for model, is_held_out in models:
        table = context.rows.table.take_rows(row_indices[is_held_out])
        bounds[:, is_held_out] = model.predict_interval(table)
    return bounds


def _fit_splits(
    context: AnalysisContext, split_indices: np.ndarray
) -> Iterator[tuple[SubsetModel, np.ndarray]]:
    """Yield the model of each distinct value of ``split_indices``, with that value's mask."""
    for index in np.unique(split_indices):
        train_indices = context.cross_validation.splits[index].train_indices
        yield fit_subset(context, train_indices), split_indices == index


def _fit_without_groups(
    context: AnalysisContext, row_indices: np.ndarray
) -> Iterator[tuple[SubsetModel, np.ndarray]]:
    """Yield a model per group that contains any of ``row_indices``, with the mask of those."""
    group_indices = context.cluster_labels
    selected_groups = np.unique(group_indices[row_indices])
    is_selected = np.isin(group_indices, selected_groups)
    batches = (
        context.batch.take_rows(np.flatnonzero(is_selected & (group_indices != group)))
        for group in selected_groups
    )
    models: Iterator[BayesianNB]
    if is_selected.all():
        models = (refit_subset(context.model, batch) for batch in batches)
    else:
        shared_batch = context.batch.take_rows(np.flatnonzero(~is_selected))
        models = refit_with_shared_rows(context.model, shared_batch, batches)
    for group, model in zip(selected_groups, models, strict=True):
        yield SubsetModel(context, model), group_indices[row_indices] == group


def _parse_numbers(context: AnalysisContext, table: Table) -> Table:
    """Parse numeric strings for an estimator that would infer their format from a subset."""
    if context.is_conjugate:
        return table
    columns = {
        column: read_numeric_column(component, table, column)
        for component in context.components
        if component.info.kind == "continuous"
        for column in component.columns
        if not table.is_numeric([column])
    }
    return table.with_columns(columns) if columns else table
