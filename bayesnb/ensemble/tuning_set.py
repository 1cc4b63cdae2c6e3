"""The encoded rows on which the weights are fitted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import divide_or_default
from bayesnb.data.chunks import Chunk
from bayesnb.data.copies import compute_content_keys
from bayesnb.data.encoders import DenseEncoder, Encoder
from bayesnb.data.folds import assign_folds
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.candidates import MAX_SCORE_COUNT
from bayesnb.ensemble.subsample import MAX_TUNING_ROW_COUNT, MIN_ROW_COUNT, select_lowest_keys
from bayesnb.ensemble.views import View, compute_loo_scores, compute_view_statistics, count_weights
from bayesnb.ensemble.weights import WeightedLogLoss, WeightPriorInputs
from bayesnb.model.held_out import get_comparable_blocks

_GROUP_FOLD_COUNT = 8
_MAX_CONTENT_KEYED_ROW_COUNT = 2000


@dataclass(frozen=True)
class TuningSet:
    chunk: Chunk
    row_weights: RowWeights
    class_counts: np.ndarray
    """Of all the data."""
    held_out_weights: np.ndarray
    """By row: its weight together with that of its copies in all the data."""
    random_keys: np.ndarray
    group_indices: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.row_weights)

    @cached_property
    def importance(self) -> np.ndarray:
        """Importance weights: the weight of the training data that each row represents."""
        ratios = divide_or_default(self.class_counts, self.row_weights.class_totals)
        return self.row_weights.weights * ratios[self.row_weights.class_indices]

    @cached_property
    def effective_weights(self) -> np.ndarray:
        return scale_to_effective_size(self.importance)

    def take_rows(self, row_indices: np.ndarray) -> Self:
        if len(row_indices) == len(self):
            return self
        return type(self)(
            self.chunk.take_rows(row_indices),
            self.row_weights[row_indices],
            self.class_counts,
            self.held_out_weights[row_indices],
            self.random_keys[row_indices],
            None if self.group_indices is None else self.group_indices[row_indices],
        )

    def merge_copies(self, first_copy_indices: np.ndarray) -> Self:
        """Keep one row of each set of copies, with their total weight."""
        first_rows = np.unique(first_copy_indices)
        weights = np.bincount(first_copy_indices, self.row_weights.weights)[first_rows]
        merged = self.take_rows(first_rows)
        return replace(
            merged,
            row_weights=replace(merged.row_weights, weights=weights),
            held_out_weights=np.maximum(merged.held_out_weights, weights),
        )

    def subsample_rows(self, views: Sequence[View], seed: int) -> Self:
        """Keep as many rows as can be scored at once, and encode them for every view."""
        max_row_count = MAX_SCORE_COUNT // (len(self.class_counts) * max(count_weights(views), 1))
        max_row_count = min(max(max_row_count, MIN_ROW_COUNT), MAX_TUNING_ROW_COUNT)
        kept = select_lowest_keys(self.row_weights.class_indices, self.random_keys, max_row_count)
        selected = self.take_rows(kept)
        for view in views:
            view.get_block(selected.chunk)
        if len(selected) > _MAX_CONTENT_KEYED_ROW_COUNT:
            return selected
        # With few rows the folds affect the weights, so they must not depend on the row order.
        blocks = get_comparable_blocks(get_source_encoders(views), selected.chunk)
        keys = compute_content_keys(blocks, len(selected), seed)
        is_tied = pd.Index(keys).duplicated(keep=False)
        return replace(selected, random_keys=np.where(is_tied, selected.random_keys, keys))

    def assign_folds(self, fold_count: int) -> np.ndarray:
        return assign_folds(
            self.row_weights.class_indices, self.group_indices, self.random_keys, fold_count
        )

    def extend_folds(self, subset: Self, fold_indices: np.ndarray) -> np.ndarray:
        """Return folds that agree with those of a subset of the rows, and keep groups together."""
        units = np.arange(len(self)) if self.group_indices is None else self.group_indices
        unit_folds = np.zeros(units.max() + 1, np.intp)
        unit_folds[units] = self.assign_folds(fold_indices.max() + 1)
        unit_folds[units[self.find_rows(subset)]] = fold_indices
        return unit_folds[units]

    def find_rows(self, subset: Self) -> np.ndarray:
        return np.searchsorted(self.chunk.row_indices, subset.chunk.row_indices)

    def recount_views(self, views: Sequence[View]) -> list[View]:
        """Return the views with the statistics of these rows alone."""
        statistics = compute_view_statistics(views, self.chunk, self.row_weights)
        return [
            view.with_statistics(view_statistics, len(self.class_counts))
            for view, view_statistics in zip(views, statistics, strict=True)
        ]

    def compute_scores(self, views: Sequence[View], removed_weights: np.ndarray) -> np.ndarray:
        """Return the scores once these weights of each row are removed from the views."""
        return compute_loo_scores(
            views, self.chunk, replace(self.row_weights, weights=removed_weights)
        )

    def build_loss(self, views: Sequence[View], recounts_views: bool) -> WeightedLogLoss:
        """Return the loss of held-out scores, from views of all the data or of these rows alone."""
        importance = self.effective_weights
        if self.group_indices is not None and np.ptp(self.group_indices):
            scores = self._compute_scores_by_fold(views)
            importance = importance / self.estimate_design_effect(scores)
        elif recounts_views:
            scores = self.compute_scores(self.recount_views(views), self.row_weights.weights)
        else:
            scores = self.compute_scores(views, self.held_out_weights)
        # The class counts keep every row: removing one from them would reveal its label.
        return WeightedLogLoss(
            scores, self.row_weights.class_indices, importance, np.log(self.class_counts)[:, None]
        )

    def _compute_scores_by_fold(self, views: Sequence[View]) -> np.ndarray:
        fold_indices = self.assign_folds(_GROUP_FOLD_COUNT)
        scores = np.empty((len(self.class_counts), count_weights(views), len(self)))
        for fold in range(fold_indices.max() + 1):
            train = np.flatnonzero(fold_indices != fold)
            test = np.flatnonzero(fold_indices == fold)
            fold_views = self.take_rows(train).recount_views(views)
            scores[..., test] = self.take_rows(test).compute_scores(fold_views, np.zeros(len(test)))
        return scores

    def estimate_design_effect(self, scores: np.ndarray) -> float:
        """Return how many rows are worth one independent row, from the own-class scores."""
        if self.group_indices is None:
            return 1.0
        classes = self.row_weights.class_indices
        totals = scores.sum(axis=1)[classes, np.arange(len(classes))]
        class_means = divide_or_default(np.bincount(classes, totals), np.bincount(classes))
        residuals = totals - class_means[classes]
        by_group = np.bincount(self.group_indices, residuals)
        return max(float(divide_or_default(by_group @ by_group, residuals @ residuals)), 1.0)


def scale_to_effective_size(weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled to sum to Kish's effective sample size."""
    relative = weights / weights.max()
    return relative * relative.sum() / (relative @ relative)


def get_source_encoders(views: Sequence[View]) -> list[Encoder]:
    """Return, for each conjugate component, the encoder by which rows are compared."""
    encoders: dict[str, Encoder] = {}
    for view in views:
        encoder = view.component.encoder
        source = getattr(encoder, "source", None)
        encoders.setdefault(
            view.info.source_name, source if isinstance(source, DenseEncoder) else encoder
        )
    return list(encoders.values())


def build_prior_inputs(views: Sequence[View]) -> WeightPriorInputs:
    view_counts = Counter(view.info.source_name for view in views)
    by_view = [
        (1 / view_counts[v.info.source_name], v.info.unit, v.info.is_by_feature) for v in views
    ]
    weight_counts = np.array([view.weight_count for view in views], dtype=np.intp)
    return WeightPriorInputs(*np.repeat(np.reshape(by_view, (-1, 3)), weight_counts, axis=0).T)
