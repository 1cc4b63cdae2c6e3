"""The complete rows that joint models are fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.joint.distances import complete_deviations
from bayesnb.ensemble.joint.encoding import JointEncoder, JointRows, compute_relevance
from bayesnb.ensemble.joint.inputs import JointColumns

MEAN_PRIOR_STRENGTH = 0.1
_IMPUTATION_STEP_COUNT = 3


@dataclass(frozen=True)
class PriorStrength:
    """The worth in rows of a covariance's prior, which grows with the covariance's width."""

    constant: float
    per_entry: float

    def get_row_count(self, width: int) -> float:
        return self.constant + self.per_entry * width


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """The means and the within-class scatter of some values, whose overall mean is near zero."""

    values: np.ndarray
    row_weights: RowWeights

    @cached_property
    def means(self) -> np.ndarray:
        counts = self.row_weights.class_totals[:, None] + MEAN_PRIOR_STRENGTH
        return self.row_weights.weight_matrix @ self.values / counts

    @cached_property
    def residuals(self) -> np.ndarray:
        """Each row's deviation from its class's mean, times the square root of its weight."""
        deviations = self.values - self.means[self.row_weights.class_indices]
        return deviations * np.sqrt(self.row_weights.weights)[:, None]

    @cached_property
    def scatter(self) -> np.ndarray:
        return self.residuals.T @ self.residuals

    def estimate_covariance(
        self, indices: np.ndarray, prior: PriorStrength, is_isotropic: bool = False
    ) -> np.ndarray:
        """Return the shared covariance, shrunk toward its diagonal or its mean variance."""
        scatter, row_count = self.scatter[np.ix_(indices, indices)], self.row_weights.weights.sum()
        strength = prior.get_row_count(len(indices))
        residual_dof = max(row_count - np.count_nonzero(self.row_weights.class_totals), 1.0)
        variances = (np.diag(scatter) / residual_dof * row_count + 0.5) / (row_count + 1)
        if is_isotropic:
            variances = np.full(len(indices), variances.mean())
        return (scatter + np.diag(strength * variances)) / (residual_dof + strength)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    encoder: JointEncoder
    rows: JointRows
    row_weights: RowWeights
    """The weights sum to the effective number of rows."""
    seed: int

    @classmethod
    def from_columns(cls, columns: JointColumns, row_weights: RowWeights, seed: int) -> Self:
        encoder = JointEncoder.from_rows(columns, row_weights)
        # Rounding keeps ties between distances from depending on the columns' units.
        standardized = encoder.standardize_columns(columns).round(6)
        if np.isnan(standardized).any():
            standardized = _impute_values(standardized, row_weights, np.random.default_rng(seed))
        rows = encoder.add_segments(columns, standardized)
        # Fitting selects rows more often than entries.
        rows = replace(rows, values=np.ascontiguousarray(rows.values))
        return cls(encoder, rows, row_weights, seed)

    @cached_property
    def moments(self) -> ClassMoments:
        return ClassMoments(self.rows.values, self.row_weights)

    @cached_property
    def class_rows(self) -> list[np.ndarray]:
        order = np.argsort(self.row_weights.class_indices, kind="stable")
        sizes = np.bincount(self.row_weights.class_indices, minlength=self.row_weights.class_count)
        return np.split(order, np.cumsum(sizes)[:-1])

    @cached_property
    def relevance(self) -> np.ndarray:
        """For each entry but the segments, the fraction of its variance between classes."""
        values = self.rows.values[:, : len(self.encoder.center)]
        return compute_relevance(values, self.row_weights)[2].round(9)

    def select_indices(self, parts: list[slice], max_count: float) -> np.ndarray:
        """Return the positions in some parts of the design matrix, or the most relevant ones."""
        indices = np.r_[*parts]
        if len(indices) <= max_count:
            return indices
        order = np.argsort(-self.relevance[indices], kind="stable")
        return np.sort(indices[order[: max(int(max_count), 1)]])


def _impute_values(
    values: np.ndarray, row_weights: RowWeights, rng: np.random.Generator
) -> np.ndarray:
    """Replace NaN by draws from a Gaussian with a shared covariance (stochastic EM)."""
    is_missing, indices = np.isnan(values), np.arange(values.shape[1])
    rows = np.flatnonzero(is_missing.any(axis=1))
    is_missing, classes, completed = (
        is_missing[rows],
        row_weights.class_indices[rows],
        values.copy(),
    )
    counts = row_weights.weight_matrix @ ~np.isnan(values)
    means = divide_or_default(row_weights.weight_matrix @ np.nan_to_num(values), counts + 1)
    completed[rows] = np.where(is_missing, means[classes], values[rows])
    normals = rng.standard_normal(is_missing.shape)
    for _ in range(_IMPUTATION_STEP_COUNT):
        moments = ClassMoments(completed, row_weights)
        covariance = moments.estimate_covariance(indices, PriorStrength(1, 0.05))
        # A joint draw, corrected by the conditional mean of its error, is a conditional draw.
        draws = moments.means[classes] + normals @ np.linalg.cholesky(covariance).T
        errors = (values[rows] - draws)[None]
        errors = complete_deviations(errors, np.linalg.inv(covariance)[None], is_missing)[0]
        completed[rows] = np.where(is_missing, draws + errors, values[rows])
    return completed.round(6)
