"""The default joint models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesnb.ensemble.joint.base import JointModel
from bayesnb.ensemble.joint.encoding import JointEncoder, JointRows
from bayesnb.ensemble.joint.forest import TreePartitions
from bayesnb.ensemble.joint.gaussians import ClassGaussian, SharedGaussian
from bayesnb.ensemble.joint.inputs import JointColumns
from bayesnb.ensemble.joint.mixture import ClassMixture
from bayesnb.ensemble.joint.pairs import PairCounts
from bayesnb.ensemble.joint.training import PriorStrength, TrainingRows

_MAX_WIDTH, _MAX_COVARIANCE_SIZE = 128, 250_000
_WEAK, _STRONG = PriorStrength(1, 0.05), PriorStrength(10, 2)
_TREE_COUNT, _FOLD_TREE_COUNT = 40, 12
_BLOCK_ROW_COUNT = 4200
"""Enough to amortize reading a forest. A multiple of 512 would cause cache conflicts."""


@dataclass(frozen=True)
class Candidate:
    fit_model: Callable[[], JointModel]
    median_exponent: float
    """Of the prior on the power that calibrates the model's density."""


def compute_max_covariance_width(class_count: int) -> float:
    """Return the most entries for which each class can have a covariance."""
    return min(_MAX_WIDTH, (_MAX_COVARIANCE_SIZE / class_count) ** 0.5)


def list_candidates(training: TrainingRows, is_fold: bool) -> list[Candidate]:
    """Return the same kinds of model for any rows. A fold, which only scores, has fewer trees."""
    numbers, indicators, ranks, segments = training.encoder.slices
    max_width = compute_max_covariance_width(training.row_weights.class_count)
    count_pairs = cache(partial(PairCounts.from_rows, training))

    def fit_shared(parts: list[slice], strength: PriorStrength, is_isotropic: bool) -> JointModel:
        return SharedGaussian.from_rows(training, np.r_[*parts], strength, is_isotropic)

    def fit_by_class(parts: list[slice], *strengths: PriorStrength) -> JointModel:
        indices = training.select_indices(parts if numbers.stop else [indicators], max_width)
        return ClassGaussian.from_rows(training, indices, *strengths)

    def fit_mixture(whitens: bool) -> JointModel:
        indices = training.select_indices([numbers, indicators], _MAX_WIDTH)
        return ClassMixture.from_rows(training, indices, whitens)

    def fit_pairs(build_model: Callable[[PairCounts], JointModel]) -> JointModel:
        return build_model(count_pairs())

    def fit_trees() -> JointModel:
        indices = training.select_indices([indicators, ranks], _MAX_WIDTH)
        tree_count = _FOLD_TREE_COUNT if is_fold else _TREE_COUNT
        return TreePartitions.from_rows(training, indices, tree_count)

    all_parts = [numbers, indicators, ranks, segments]
    return [
        Candidate(partial(fit_shared, [numbers, indicators], _WEAK, False), 1.0),
        Candidate(partial(fit_shared, [indicators, ranks], _STRONG, True), 0.5),
        Candidate(partial(fit_shared, all_parts, PriorStrength(6, 0.08), True), 0.25),
        Candidate(partial(fit_by_class, [numbers], _WEAK, PriorStrength(2, 0.3)), 1.5),
        Candidate(partial(fit_by_class, [numbers], _WEAK, PriorStrength(10, 3)), 0.5),
        Candidate(partial(fit_by_class, [ranks], _STRONG, PriorStrength(10, 3)), 0.5),
        Candidate(partial(fit_by_class, [indicators, ranks], _WEAK, PriorStrength(10, 3)), 0.5),
        Candidate(partial(fit_mixture, True), 0.5),
        Candidate(partial(fit_mixture, False), 0.5),
        Candidate(partial(fit_pairs, PairCounts.build_tree_model), 0.25),
        Candidate(partial(fit_pairs, PairCounts.build_averaged_model), 0.25),
        Candidate(fit_trees, 1.0),
    ]


@dataclass(frozen=True, eq=False)
class JointModels:
    """Models that read one design matrix."""

    encoder: JointEncoder
    models: Sequence[JointModel]

    @classmethod
    def from_candidates(cls, training: TrainingRows, candidates: Sequence[Candidate]) -> Self:
        return cls(training.encoder, [candidate.fit_model() for candidate in candidates])

    @cached_property
    def _has_segments(self) -> bool:
        indices = (model.indices for model in self.models if hasattr(model, "indices"))
        return any(
            model_indices.max(initial=0) >= len(self.encoder.center) for model_indices in indices
        )

    def _map_models(
        self, function: Callable[[JointModel, JointRows], ArrayLike], columns: JointColumns
    ) -> np.ndarray:
        """Stack each model's results on axis 0, and join those of a few cached rows at a time."""
        parts = []
        for start in range(0, max(len(columns), 1), _BLOCK_ROW_COUNT):
            block_columns = columns[start : start + _BLOCK_ROW_COUNT]
            rows = self.encoder.encode_columns(block_columns, self._has_segments)
            parts.append(np.array([function(model, rows) for model in self.models], order="C"))
        return np.concatenate(parts, axis=-1)

    def compute_log_densities(self, columns: JointColumns) -> np.ndarray:
        """Return classes × models × rows, relative to the class of the highest density."""
        values = self._map_models(lambda model, rows: model.compute_log_densities(rows), columns)
        values = values.swapaxes(0, 1)
        return values - values.max(axis=0)

    def compute_moments(self, columns: JointColumns) -> tuple[np.ndarray, np.ndarray]:
        """Return `compute_log_densities`, and their variances."""
        moments = self._map_models(lambda model, rows: model.compute_moments(rows), columns)
        values, variances = np.moveaxis(moments, 0, 2)
        return values - values.max(axis=0), variances

    def split_log_densities(self, columns: JointColumns) -> np.ndarray:
        """Return classes × models × columns × rows."""
        terms = self._map_models(lambda model, rows: model.split_log_densities(rows), columns)
        return terms.swapaxes(0, 1)
