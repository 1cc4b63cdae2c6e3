"""Fit the joint models to a sample of rows, and their weights by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from bayesnb._utils.parallel import map_in_threads
from bayesnb._utils.progress import track_progress
from bayesnb.data.chunks import Chunk
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.cross_fitting import CrossFit
from bayesnb.ensemble.joint.candidates import JointModels, list_candidates
from bayesnb.ensemble.joint.independence import compute_dependence_log_odds
from bayesnb.ensemble.joint.inputs import JointColumns, JointInput
from bayesnb.ensemble.joint.pool import JointPool
from bayesnb.ensemble.joint.training import TrainingRows
from bayesnb.ensemble.joint.weights import (
    HeldOutFold,
    JointPrior,
    JointScores,
    JointWeights,
    fit_joint_weights,
    merge_redundant_weights,
)
from bayesnb.ensemble.tuning_set import TuningSet, scale_to_effective_size

_MIN_ROW_COUNT = 15
_MIN_THREADED_VALUE_COUNT = 30_000
_MIN_WEIGHT = 0.03
"""A model with less weight is left out, to save its time at prediction."""


@dataclass(frozen=True)
class _Sample:
    """The rows that joint models are fitted on, in an order that does not depend on the input's."""

    columns: JointColumns
    row_weights: RowWeights
    fold_indices: np.ndarray

    @classmethod
    def from_sets(
        cls, columns: JointColumns, sample: TuningSet, tuning_set: TuningSet, folds: np.ndarray
    ) -> Self:
        keys = sample.random_keys.copy()
        keys[sample.find_rows(tuning_set)] = tuning_set.random_keys
        order = np.argsort(keys, kind="stable")
        fold_indices = sample.extend_folds(tuning_set, folds)
        return cls(columns[order], sample.row_weights[order], fold_indices[order])

    def build_training_rows(self, excluded_fold: int | None, seed: int) -> TrainingRows:
        rows = np.flatnonzero(self.fold_indices != excluded_fold)
        row_weights = self.row_weights[rows]
        effective = scale_to_effective_size(row_weights.weights).round(9)
        return TrainingRows.from_columns(
            self.columns[rows], replace(row_weights, weights=effective), seed
        )


@dataclass(frozen=True, eq=False)
class JointCrossFit:
    """For each fold of the views, joint models and weights that have not seen it."""

    view_fit: CrossFit
    joint_input: JointInput
    training: TrainingRows
    """All rows of the sample."""
    fold_models: Sequence[JointModels]
    tuning_set: TuningSet
    fold_indices: np.ndarray

    @classmethod
    def from_views(
        cls,
        joint_input: JointInput,
        view_fit: CrossFit,
        sample: TuningSet,
        tuning_set: TuningSet,
        fold_indices: np.ndarray,
        seed: int,
    ) -> Self | None:
        """`tuning_set` has some rows of `sample`. Return None for too few rows or columns."""
        fold_count = len(view_fit.folds)
        if min(len(sample.class_counts), fold_count) < 2 or len(tuning_set) < _MIN_ROW_COUNT:
            return None
        columns = joint_input.read_columns(sample.chunk)
        rows = _Sample.from_sets(columns, sample, tuning_set, fold_indices)

        def fit_fold(fold_index: int) -> JointModels | None:
            training = rows.build_training_rows(fold_index, seed + fold_index + 1)
            if len(np.unique(training.rows.owners)) < 2:
                return None
            return JointModels.from_candidates(training, list_candidates(training, is_fold=True))

        is_large = len(sample) * len(joint_input.labels) >= _MIN_THREADED_VALUE_COUNT
        fitted = (map_in_threads if is_large else map)(fit_fold, range(fold_count))
        fold_models = [models for models in track_progress(fitted, fold_count) if models]
        if len(fold_models) < fold_count:
            return None
        training = rows.build_training_rows(None, seed)
        return cls(view_fit, joint_input, training, fold_models, tuning_set, fold_indices)

    def _score_rows(
        self, fold_index: int, view_scores: np.ndarray, chunk: Chunk, log_class_prior: np.ndarray
    ) -> JointScores:
        weights, mask = self.view_fit.get_weights(fold_index), self.joint_input.weight_mask
        unspanned, spanned = (np.vecmat(weights * m, view_scores) for m in (~mask, mask))
        columns = self.joint_input.read_columns(chunk)
        log_densities = self.fold_models[fold_index].compute_log_densities(columns)
        return JointScores(unspanned + log_class_prior[:, None], spanned, log_densities)

    @cached_property
    def _folds(self) -> list[HeldOutFold]:
        folds, log_class_prior = [], np.log(self.tuning_set.class_counts)
        for index, fold in enumerate(self.view_fit.folds):
            test = self.tuning_set.take_rows(np.flatnonzero(self.fold_indices == index))
            loss = fold.test_loss
            scores = self._score_rows(index, loss.scores, test.chunk, log_class_prior)
            importance = loss.importance / test.estimate_design_effect(loss.scores)
            folds.append(HeldOutFold(scores, loss.class_indices, importance))
        return folds

    def _fit_weights(self, excluded_fold: int | None) -> JointWeights:
        folds = [fold for index, fold in enumerate(self._folds) if index != excluded_fold]
        medians = [c.median_exponent for c in list_candidates(self.training, is_fold=False)]
        return fit_joint_weights(folds, np.array(medians), JointPrior())

    @cached_property
    def _fold_weights(self) -> list[JointWeights]:
        return list(map(self._fit_weights, range(len(self._folds))))

    @cached_property
    def _log_likelihood_ratios(self) -> np.ndarray:
        """By fold: of the joint models with the views, to the views alone."""
        return np.array(
            [
                fold.view_loss
                - fold.compute_loss(fold.scores.compute_logits(w.exponents, w.weights))
                for fold, w in zip(self._folds, self._fold_weights, strict=True)
            ]
        )

    @cached_property
    def _prior_log_odds(self) -> float:
        return compute_dependence_log_odds(self.training)

    def _estimate_dependence_probability(self, excluded_fold: int | None) -> float:
        is_included = np.arange(len(self._folds)) != excluded_fold
        return float(expit(self._prior_log_odds + self._log_likelihood_ratios[is_included].sum()))

    def _combine_scores(self, fold_index: int, scores: JointScores) -> np.ndarray:
        fitted = self._fold_weights[fold_index]
        weights = fitted.average_with_views(self._estimate_dependence_probability(fold_index))
        return scores.compute_logits(fitted.exponents, weights)

    def compute_logits(
        self, fold_index: int, view_scores: np.ndarray, chunk: Chunk, log_class_prior: np.ndarray
    ) -> np.ndarray:
        """Return classes × rows, for rows of a fold."""
        scores = self._score_rows(fold_index, view_scores, chunk, log_class_prior)
        return self._combine_scores(fold_index, scores)

    def compute_fold_logits(self, log_class_prior: np.ndarray) -> list[np.ndarray]:
        """Return `compute_logits` of each fold's own rows."""
        shift = (log_class_prior - np.log(self.tuning_set.class_counts))[:, None]
        return [self._combine_scores(i, fold.scores) + shift for i, fold in enumerate(self._folds)]

    def build_pool(self, design_effect: float) -> JointPool | None:
        """Fit the models that have weight to the whole sample. Return None if there is none."""
        fitted, probability = self._fit_weights(None), self._estimate_dependence_probability(None)
        weights = fitted.average_with_views(probability)
        kept = np.flatnonzero(weights[1:] >= _MIN_WEIGHT)
        if not len(kept):
            return None
        positions = np.append(0, kept + 1)
        weights = weights[positions] * weights.sum() / weights[positions].sum()
        scores = HeldOutFold.concatenate(self._folds).scores.compute_scores(fitted.exponents)
        labels = [self.fold_models[0].models[index].label for index in kept.tolist()]
        weights[1:] = merge_redundant_weights(weights[1:], scores[:, kept + 1], labels)
        kept, weights = kept[weights[1:] > 0], weights[np.append(True, weights[1:] > 0)]
        candidates = list_candidates(self.training, is_fold=False)
        models = JointModels.from_candidates(self.training, [candidates[index] for index in kept])
        return JointPool.from_models(
            self.joint_input.source_names,
            models,
            fitted.exponents[kept],
            weights,
            design_effect,
            self.training.rows.columns,
        )
