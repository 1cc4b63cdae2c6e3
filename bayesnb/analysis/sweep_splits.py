"""The scores of every prior strength on one split of a prior sweep."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.analysis.context import AnalysisContext
from bayesnb.analysis.cross_validation import CrossValidation
from bayesnb.analysis.metrics import compute_log_losses
from bayesnb.analysis.refitting import refit_subset, scale_component_prior
from bayesnb.analysis.splits import InsufficientRowsError, split_rows
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.held_out import add_copy_weights, compute_loo_probabilities
from bayesnb.model.prediction import compute_probabilities
from bayesnb.model.product_scorer import ProductScorer

_INNER_FOLD_COUNT = 5


@dataclass(frozen=True)
class SplitScores:
    split: dict[str, np.ndarray]
    criteria: pd.DataFrame
    """Each criterion, by strength."""
    test_losses: pd.DataFrame
    """The log loss of each test row, with a column for each strength."""


@dataclass(frozen=True)
class _ScaledModels:
    """The model of some training rows, under each strength. Its statistics are computed once."""

    context: AnalysisContext
    train_indices: np.ndarray
    models: dict[float, FittedModel]

    @classmethod
    def from_rows(
        cls, context: AnalysisContext, train_indices: np.ndarray, strengths: np.ndarray
    ) -> Self:
        model = refit_subset(context.model, context.batch.take_rows(train_indices)).model_
        models = {
            s: replace(
                model, components=tuple(scale_component_prior(c, s) for c in model.components)
            )
            for s in strengths.tolist()
        }
        return cls(context, train_indices, models)

    def compute_losses(self, row_indices: np.ndarray | None = None) -> pd.DataFrame:
        """Return rows × strengths; by default for the training rows, by leave-one-out."""
        context, seed = self.context, self.context.model.resolve_seed()
        indices = self.train_indices if row_indices is None else row_indices
        table = self.models[1.0].encode_table(context.rows.table.take_rows(indices))
        row_weights = context.batch.row_weights[indices]
        if row_indices is None and context.group_indices is not None:
            row_weights = add_copy_weights(row_weights, context.group_indices[indices])
        losses = {}
        for strength, model in self.models.items():
            scorer = ProductScorer(model.class_prior, model.components)
            if row_indices is None:
                values = compute_loo_probabilities(scorer, table, row_weights, "predictive", seed)
            else:
                values = compute_probabilities(scorer, table, "predictive", seed)
            losses[strength] = compute_log_losses(values, row_weights.class_indices)
        return pd.DataFrame(losses, indices)

    def score_split(
        self, validation_losses: pd.DataFrame, loo_losses: pd.DataFrame, test_indices: np.ndarray
    ) -> SplitScores:
        weights = self.context.rows.weights
        criteria: dict[str, Any] = {
            name: np.average(losses, axis=0, weights=weights[losses.index])
            for name, losses in (("validation", validation_losses), ("loo", loo_losses))
        }
        criteria["log_evidence"] = [
            m.compute_log_marginal_likelihood() for m in self.models.values()
        ]
        split = {
            "train": self.train_indices,
            "validation": validation_losses.index.to_numpy(),
            "test": test_indices,
        }
        table = pd.DataFrame(criteria, pd.Index(list(self.models), name="strength"))
        return SplitScores(split, table, self.compute_losses(test_indices))


def score_single_split(context: AnalysisContext, strengths: np.ndarray) -> SplitScores:
    row_count, class_count = len(context.rows), context.class_count
    held_out_count = row_count // 10
    if not held_out_count or row_count - 2 * held_out_count < class_count:
        raise InsufficientRowsError(
            "prior_sweep requires at least 10 rows, with every class in the 80% for training; "
            f"got {row_count:,} rows in {class_count:,} classes."
        )
    class_indices, rng = context.rows.class_indices, context.create_rng()
    subsets = split_rows(class_indices, context.group_indices, [held_out_count] * 2, 1, rng)
    train_indices, validation_indices, test_indices = map(np.sort, subsets)
    models = _ScaledModels.from_rows(context, train_indices, strengths)
    validation_losses = models.compute_losses(validation_indices)
    return models.score_split(validation_losses, models.compute_losses(), test_indices)


def score_nested_split(
    context: AnalysisContext,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    strengths: np.ndarray,
) -> SplitScores:
    """Validate on one inner fold. With groups, all inner folds take the place of leave-one-out."""
    groups = None if context.group_indices is None else context.group_indices[train_indices]
    if len(np.unique(context.cluster_labels[train_indices])) < 2:
        raise InsufficientRowsError(
            "prior_sweep requires at least 2 groups or distinct rows in the training rows of each "
            "split; got 1."
        )
    inner = CrossValidation.from_fold_count(
        _INNER_FOLD_COUNT, context.rows.class_indices[train_indices], groups, context.create_rng()
    )
    has_groups = context.rows.groups is not None
    inner_losses = [
        _ScaledModels.from_rows(context, train_indices[a], strengths).compute_losses(
            train_indices[b]
        )
        for a, b in (inner.splits if has_groups else inner.splits[:1])
    ]
    models = _ScaledModels.from_rows(context, train_indices, strengths)
    loo_losses = pd.concat(inner_losses) if has_groups else models.compute_losses()
    return models.score_split(inner_losses[0], loo_losses, test_indices)
