"""Cross-fitting: a row is scored with weights that have never seen it.

Leaving the row out of the weights' likelihood is not enough. It also affects the other rows'
scores, and among many features the weights would favor those that happen to suit it. So each
fold's weights come from views that are recounted without the fold. The folds also decide how much
the weights are pooled, which the likelihood would underrate for the same reason.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, log_softmax

from bayesnb._utils.progress import track_progress
from bayesnb.ensemble.tuning_set import TuningSet, build_prior_inputs
from bayesnb.ensemble.views import View, count_weights
from bayesnb.ensemble.weights import WeightedLogLoss, estimate_weights

FOLD_COUNT = 5
_UNPOOLED_PRIOR_LOG_ODDS = 3.0  # The features of real tables seldom deserve equal weights.
_MIN_LOG_PROBABILITY = np.log(1e-15)


@dataclass(frozen=True)
class Fold:
    test_loss: WeightedLogLoss
    pooled_weights: np.ndarray
    unpooled_weights: np.ndarray
    """Both are fitted on the other folds."""
    log_likelihood_ratio: float
    """Of the unpooled weights to the pooled ones."""
    recounted_views: Sequence[View] | None
    """With groups, the views of the other folds' rows. Otherwise leave-one-out scores the fold."""

    @classmethod
    def from_split(cls, views: Sequence[View], tuning_set: TuningSet, is_test: np.ndarray) -> Self:
        pooled = unpooled = np.zeros((len(tuning_set.class_counts), count_weights(views)))
        recounted_views, has_groups = None, tuning_set.group_indices is not None
        if not is_test.all():
            is_train, classes = ~is_test, tuning_set.row_weights.class_indices
            if not has_groups:
                # The model's views score the fold, so the weights must have met all their classes.
                is_train |= ~np.isin(classes, classes[is_train])
            train = tuning_set.take_rows(np.flatnonzero(is_train))
            train_loss = train.build_loss(views, recounts_views=True)
            inputs = build_prior_inputs(views)
            pooled, unpooled = (
                estimate_weights(train_loss, inputs, fraction) for fraction in (0.0, 1.0)
            )
            recounted_views = train.recount_views(views) if has_groups else None
        test = tuning_set.take_rows(np.flatnonzero(is_test))
        scores = test.compute_scores(
            recounted_views or views, test.held_out_weights * (recounted_views is None)
        )
        importance = tuning_set.effective_weights[is_test]
        loss = WeightedLogLoss(
            scores, test.row_weights.class_indices, importance, np.log(test.class_counts)[:, None]
        )
        improvement = loss.compute_loss(pooled)[0] - loss.compute_loss(unpooled)[0]
        ratio = improvement / test.estimate_design_effect(scores)
        return cls(loss, pooled, unpooled, ratio, recounted_views)


@dataclass(frozen=True)
class CrossFit:
    folds: Sequence[Fold]

    @classmethod
    def from_folds(
        cls,
        views: Sequence[View],
        tuning_set: TuningSet,
        fold_indices: np.ndarray,
        min_row_count: float,
        min_fold_count: int = 1,
    ) -> Self:
        """Fit the first folds, until they have `min_row_count` rows and number `min_fold_count`."""
        cumulative_sizes = np.cumsum(np.bincount(fold_indices))
        last_fold = max(int(np.searchsorted(cumulative_sizes, min_row_count)), min_fold_count - 1)
        last_fold = min(last_fold, fold_indices.max())
        masks = (fold_indices == fold for fold in range(last_fold + 1))
        folds = (Fold.from_split(views, tuning_set, is_test) for is_test in masks)
        return cls(list(track_progress(folds, last_fold + 1)))

    def estimate_unpooled_probability(self, excluded_fold: int | None = None) -> float:
        """Return the probability, given the folds, that unpooled weights beat pooled ones."""
        ratios = (
            f.log_likelihood_ratio for index, f in enumerate(self.folds) if index != excluded_fold
        )
        return float(expit(_UNPOOLED_PRIOR_LOG_ODDS + sum(ratios)))

    def get_weights(self, fold_index: int) -> np.ndarray:
        """Return a fold's classes × weights, with pooling chosen on the other folds."""
        fold, fraction = self.folds[fold_index], self.estimate_unpooled_probability(fold_index)
        return fraction * fold.unpooled_weights + (1 - fraction) * fold.pooled_weights

    def compute_logits(
        self, fold_index: int, scores: np.ndarray, log_class_prior: np.ndarray
    ) -> np.ndarray:
        """Return classes × rows, for rows of a fold."""
        return np.vecmat(self.get_weights(fold_index), scores) + log_class_prior[:, None]

    def compute_fold_logits(self, log_class_prior: np.ndarray) -> list[np.ndarray]:
        """Return `compute_logits` of each fold's own rows."""
        return [
            self.compute_logits(index, fold.test_loss.scores, log_class_prior)
            for index, fold in enumerate(self.folds)
        ]

    def compute_quality(self, fold_logits: list[np.ndarray]) -> dict[str, float]:
        """Return the accuracy and the log loss, and the number of rows that they are from."""
        losses = [fold.test_loss for fold in self.folds]
        log_probabilities = log_softmax(np.hstack(fold_logits), axis=0).T
        true_classes = np.concatenate([loss.class_indices for loss in losses])
        importance = np.concatenate([loss.importance for loss in losses])
        of_true_class = np.maximum(
            log_probabilities[np.arange(len(true_classes)), true_classes], _MIN_LOG_PROBABILITY
        )
        is_correct = log_probabilities.argmax(axis=1) == true_classes
        return {
            "accuracy": float(np.average(is_correct, weights=importance)),
            "log_loss": float(-np.average(of_true_class, weights=importance)) + 0.0,
            "rows": len(importance),
        }
