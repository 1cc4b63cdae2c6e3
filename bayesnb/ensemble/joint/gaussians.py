"""Multivariate Gaussians: with a covariance that the classes share, or with one for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import ArraySpec
from bayesnb.ensemble.joint.base import (
    JointModel,
    distribute_remainder,
    invert_symmetric,
    validate_precisions,
)
from bayesnb.ensemble.joint.distances import (
    Entries,
    MahalanobisMetric,
    complete_deviations,
    split_distances,
)
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.training import MEAN_PRIOR_STRENGTH, PriorStrength, TrainingRows

_DEGREES_OF_FREEDOM = 12.0
_SPECS = {
    "indices": ArraySpec(("entry",), minimum=0),
    "counts": ArraySpec(("class",), is_positive=True),
    "means": ArraySpec(("class", "entry")),
}


@dataclass(frozen=True, eq=False)
class _Gaussian(JointModel):
    indices: np.ndarray
    """The entries of the design matrix that are modelled."""
    counts: np.ndarray
    means: np.ndarray
    precision: np.ndarray

    def validate_arrays(self, class_count: int) -> None:
        validate_precisions(self.precision)


class SharedGaussian(_Gaussian):
    """The model of linear discriminant analysis."""

    format_key = "shared_gaussian"
    label = "shared covariance"
    error_scale, relative_error = 0.7, 0.11
    array_specs = _SPECS | {"precision": ArraySpec(("entry", "entry"))}

    @classmethod
    def from_rows(
        cls, training: TrainingRows, indices: np.ndarray, prior: PriorStrength, is_isotropic: bool
    ) -> Self:
        covariance = training.moments.estimate_covariance(indices, prior, is_isotropic)
        counts = training.row_weights.class_totals + MEAN_PRIOR_STRENGTH
        return cls(
            indices, counts, training.moments.means[:, indices], invert_symmetric(covariance)
        )

    @cached_property
    def _metric(self) -> MahalanobisMetric:
        return MahalanobisMetric(self.means[None], self.precision[None])

    def _compute_distances(self, x: Entries) -> np.ndarray:
        return np.maximum(self._metric.compute_distances(x)[0][0], 0.0)

    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        x = rows.select_entries(self.indices)
        return self._metric.compute_distances(x, is_relative=True)[0][0] / -2

    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        """The means' error, and the covariance's along the direction away from the best class."""
        distances = self._compute_distances(rows.select_entries(self.indices))
        separations = self._separations.take(distances.argmin(axis=0), axis=1)
        separations *= distances.mean(axis=0) / (self.counts.sum() + len(self.indices))
        return distances / -2, distances / self.counts[:, None] + separations

    @cached_property
    def _separations(self) -> np.ndarray:
        return self._compute_distances(Entries(self.means.T.copy()))

    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """A term is its coefficient, given the observed entries, times its value."""
        x, means = rows.values.take(self.indices, axis=1), self.means[:, None]
        is_missing = np.isnan(x)
        slopes = complete_deviations(means, self.precision[None], is_missing) @ self.precision
        terms = np.where(is_missing, 0.0, slopes * (x - means / 2))
        return rows.sum_by_column(terms, rows.owners[self.indices])


class ClassGaussian(_Gaussian):
    """Regularized quadratic discriminant analysis, with Student t tails.

    References
    ----------
    Friedman, "Regularized discriminant analysis", 1989.
    """

    format_key = "class_gaussian"
    label = "class covariance"
    error_scale, relative_error = 1.8, 0.33
    array_specs = _SPECS | {"precision": ArraySpec(("class", "entry", "entry"))}

    @classmethod
    def from_rows(
        cls,
        training: TrainingRows,
        indices: np.ndarray,
        shared_prior: PriorStrength,
        prior: PriorStrength,
    ) -> Self:
        """Shrink toward the shared covariance by `prior`, and that toward its diagonal."""
        moments, strength = training.moments, prior.get_row_count(len(indices))
        residuals = moments.residuals.take(indices, axis=1)
        scatters = np.stack([(block := residuals[rows]).T @ block for rows in training.class_rows])
        scatters += strength * moments.estimate_covariance(indices, shared_prior)
        counts = training.row_weights.class_totals + MEAN_PRIOR_STRENGTH
        factors = (1 + 1 / counts) / (counts + strength - 1)
        precision = invert_symmetric(scatters * factors[:, None, None])
        return cls(indices, counts, moments.means[:, indices], precision)

    @cached_property
    def _log_determinants(self) -> np.ndarray:
        return -np.linalg.slogdet(self.precision)[1][:, None]

    @cached_property
    def _metric(self) -> MahalanobisMetric:
        return MahalanobisMetric(self.means[:, None], self.precision)

    def _compute_terms(self, x: Entries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the squared distances, and the log density's kernel and normalizer."""
        distances, changes = self._metric.compute_distances(x)
        distances = np.maximum(distances[:, 0], 0.0)
        exponents = (_DEGREES_OF_FREEDOM + len(self.indices) - x.missing_counts) / 2
        return (
            distances,
            -exponents * np.log1p(distances / _DEGREES_OF_FREEDOM),
            (changes + self._log_determinants) / -2,
        )

    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        _, kernels, normalizers = self._compute_terms(rows.select_entries(self.indices))
        return kernels + normalizers

    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        x = rows.select_entries(self.indices)
        distances, kernels, normalizers = self._compute_terms(x)
        size, counts = len(self.indices) - x.missing_counts, self.counts[:, None]
        slopes = (_DEGREES_OF_FREEDOM + size) / (_DEGREES_OF_FREEDOM + distances)
        scaled = slopes * distances
        of_covariance = np.maximum(scaled**2 - 2 * scaled + size, 0.0) / 2
        return kernels + normalizers, slopes * scaled / counts + of_covariance / (counts + size)

    @cached_property
    def _entry_normalizers(self) -> np.ndarray:
        """Halfway between each entry's marginal and conditional normalizer."""
        precisions, variances = (
            np.diagonal(m, axis1=1, axis2=2)
            for m in (self.precision, np.linalg.inv(self.precision))
        )
        return np.log(precisions / variances)[:, None] / 4

    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """The kernel is split as the distance is, and the normalizer by each entry's variance."""
        entries = rows.select_entries(self.indices)
        x = entries.values.T.copy()
        distances, kernels, normalizers = self._compute_terms(entries)
        terms = split_distances(x, self.means[:, None], self.precision)
        terms *= divide_or_default(kernels, distances)[..., None]
        terms += self._entry_normalizers * ~np.isnan(x)
        terms = distribute_remainder(terms, kernels + normalizers, 1.0 * ~np.isnan(x))
        return rows.sum_by_column(terms, rows.owners[self.indices])
