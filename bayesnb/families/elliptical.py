"""The multivariate Normal and Student t densities, with missing values marginalized out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import digamma

from bayesnb._kernels.conditional import ConditionalNormals, condition_normals
from bayesnb._utils.arrays import ROUNDING_TOLERANCE, divide_or_default
from bayesnb._utils.parallel import single_threaded_blas
from bayesnb.families.distribution import Distribution, WeightDelta
from bayesnb.families.gaussian import LOG_2PI
from bayesnb.families.special import compute_log_rising_factorial

_TILE_SIZE = 40_000  # Values in a temporary array that stays in the CPU cache.
_MAX_VARIANCE_INFLATION, _MIN_CLASS_PROBABILITY = 1e7, 1e-6


@dataclass(frozen=True)
class Distances:
    """For the observed features of each row, under each class's location and matrix."""

    squared: np.ndarray
    """Squared Mahalanobis distances, classes × rows."""
    log_determinant: np.ndarray
    observed_count: np.ndarray
    """By row. If no value is missing, this and `log_determinant` have one entry for all rows."""


@dataclass(frozen=True, eq=False)
class EllipticalDistribution(Distribution):
    """Multivariate Normal with covariance `matrix`, or Student t given degrees of freedom."""

    location: np.ndarray
    matrix: np.ndarray
    degrees_of_freedom: np.ndarray | None = None

    def compute_distances(self, block: np.ndarray) -> Distances:
        is_observed = ~np.isnan(block)
        with single_threaded_blas:
            if is_observed.all():
                features = np.arange(block.shape[1])
                return Distances(
                    *self._compute_marginal_distances(block, features), np.array([len(features)])
                )
            if self._is_well_conditioned():
                return self._compute_incomplete_distances(block, is_observed.sum(axis=1))
            squared, log_determinant = np.zeros((2, len(self.location), len(block)))
            for rows in _group_by_pattern(is_observed):
                features = np.flatnonzero(is_observed[rows[0]])
                x = block[np.ix_(rows, features)]
                squared[:, rows], log_determinant[:, rows] = self._compute_marginal_distances(
                    x, features
                )
        return Distances(squared, log_determinant, is_observed.sum(axis=1))

    def _get_precision(self) -> np.ndarray:
        def compute_precision() -> np.ndarray:
            whitening = self._get_whitening(np.arange(self.location.shape[1]))[0]
            return whitening.mT @ whitening

        return self.get_or_compute("precision", compute_precision)

    def _is_well_conditioned(self) -> bool:
        """Return whether distances from the precision matrix lose only a few digits."""
        inflation = get_diagonal(self._get_precision()) * get_diagonal(self.matrix)
        return bool(inflation.max() < _MAX_VARIANCE_INFLATION)

    def _condition_rows(
        self, block: np.ndarray, rows: np.ndarray, class_indices: np.ndarray, **options: Any
    ) -> ConditionalNormals:
        x, pairs = np.clip(block, -1e140, 1e140), (rows, class_indices)
        return condition_normals(x, self.location, self._get_precision(), pairs, **options)

    def _compute_incomplete_distances(
        self, block: np.ndarray, observed_count: np.ndarray
    ) -> Distances:
        """One kernel call serves all patterns of missing values."""
        shape = len(block), len(self.location)
        rows, class_indices = np.indices(shape).reshape(2, -1)
        normals = self._condition_rows(block, rows, class_indices, completes_rows=False)
        log_determinant = self._get_whitening(np.arange(block.shape[1]))[1]
        log_determinant = log_determinant + normals.log_determinant_changes.reshape(shape).T
        squared = np.fmin(normals.squared_distances, 1e80).reshape(shape).T
        return Distances(squared, log_determinant * (observed_count > 0), observed_count)

    def _compute_marginal_distances(
        self, x: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared distances of rows of these features, and the log determinants."""
        whitening, log_determinant = self._get_whitening(features)
        location = self.location[:, features, None]
        squared = np.empty((len(location), len(x)))
        row_step = max(_TILE_SIZE // max(len(features), 1), 64)
        for start in range(0, len(x), row_step):
            rows = slice(start, start + row_step)
            tile = np.clip(x[rows].T, -1e140, 1e140, order="C")
            class_step = max(_TILE_SIZE // max(tile.size, 1), 1)
            for first in range(0, len(location), class_step):
                classes = slice(first, first + class_step)
                z = whitening[classes] @ (tile - location[classes])
                np.einsum("kji,kji->ki", z, z, out=squared[classes, rows])
        return np.minimum(squared, 1e80, out=squared), log_determinant

    def _get_whitening(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inverse Cholesky factor for these features, and the log determinant."""

        def compute_whitening() -> tuple[np.ndarray, np.ndarray]:
            matrix = self.matrix[:, features[:, None], features]
            deviations = np.sqrt(get_diagonal(matrix))  # Columns may differ in scale by far.
            factor = np.linalg.cholesky(matrix / compute_outer(deviations))
            log_determinant = 2 * np.log(get_diagonal(factor) * deviations).sum(axis=1)
            return np.linalg.inv(factor) / deviations[:, None, :], log_determinant[:, None]

        is_complete = len(features) == self.location.shape[1]
        return (
            self.get_or_compute("whitening", compute_whitening)
            if is_complete
            else compute_whitening()
        )

    def compute_log_density(self, block: np.ndarray) -> np.ndarray:
        distances = self.compute_distances(block)
        if self.degrees_of_freedom is None:
            return compute_normal_log_density(distances)
        return compute_student_log_density(distances, self.degrees_of_freedom[:, None])

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> np.ndarray:
        errors = rng.standard_normal((len(class_indices), self.location.shape[1]))
        if observed is None:
            means, squared, observed_count = self.location[class_indices], np.zeros(()), 0
            factors = self.get_or_compute("factors", lambda: np.linalg.cholesky(self.matrix))
            with single_threaded_blas:
                for class_index, rows in group_rows(class_indices):
                    errors[rows] = errors[rows] @ factors[class_index].T
        else:
            rows, observed_count = np.arange(len(observed)), (~np.isnan(observed)).sum(axis=1)
            normals = self._condition_rows(observed, rows, class_indices, errors=errors)
            means, squared = normals.completed, normals.squared_distances
        if self.degrees_of_freedom is not None:
            row_dof = self.degrees_of_freedom[class_indices]
            chi_squares = np.maximum(rng.chisquare(row_dof + observed_count), 1e-100)
            errors *= np.sqrt((row_dof + squared) / chi_squares)[:, None]
        return means + errors

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        rows, class_indices = np.nonzero(class_probabilities > _MIN_CLASS_PROBABILITY)
        completed = self._condition_rows(observed, rows, class_indices).completed
        weights = class_probabilities[rows, class_indices, None]
        starts = np.searchsorted(rows, np.arange(len(observed)))
        return np.add.reduceat(completed * weights, starts) / np.add.reduceat(weights, starts)

    def compute_entropy(self, block: np.ndarray) -> np.ndarray:
        distances = self.compute_distances(block)
        mode = replace(distances, squared=np.zeros_like(distances.squared))
        if self.degrees_of_freedom is None:
            return distances.observed_count / 2 - compute_normal_log_density(mode)
        half_dof = self.degrees_of_freedom[:, None] / 2
        exponent = half_dof + distances.observed_count / 2
        excess = exponent * (digamma(exponent) - digamma(half_dof))
        return excess - compute_student_log_density(mode, 2 * half_dof)


def compute_normal_log_density(distances: Distances, variance_factor: Any = 1.0) -> np.ndarray:
    """The covariance is `variance_factor` times the matrix of `distances`."""
    log_normalizer = distances.observed_count * (LOG_2PI + np.log(variance_factor))
    return -(log_normalizer + distances.log_determinant + distances.squared / variance_factor) / 2


def compute_student_log_density(
    distances: Distances, degrees_of_freedom: np.ndarray, shape_factor: Any = 1.0
) -> np.ndarray:
    """The shape matrix is `shape_factor` times the matrix of `distances`."""
    size, squared_scale = distances.observed_count, degrees_of_freedom * shape_factor
    return (
        compute_log_rising_factorial(degrees_of_freedom / 2, size / 2)
        - (size * np.log(np.pi * squared_scale) + distances.log_determinant) / 2
        - (degrees_of_freedom + size) / 2 * np.log1p(distances.squared / squared_scale)
    )


def update_distances(
    distances: Distances, kappa: np.ndarray, weight_delta: WeightDelta
) -> Distances:
    """Add `weight_delta` of each row to a mean of `kappa` rows and its scatter (rank one)."""
    shrinkage = divide_or_default(kappa, kappa + weight_delta, 1.0)
    growth = np.maximum(1 + weight_delta * shrinkage * distances.squared, ROUNDING_TOLERANCE)
    squared = shrinkage**2 * distances.squared / growth
    return Distances(squared, distances.log_determinant + np.log(growth), distances.observed_count)


def group_rows(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each key with the indices of its rows."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def _group_by_pattern(is_observed: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the rows that have the same observed features."""
    keys = np.unique(np.packbits(is_observed, axis=1), axis=0, return_inverse=True)[1]
    return [rows for _, rows in group_rows(keys)]


def compute_outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def get_diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)
