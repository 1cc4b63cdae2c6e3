"""Mahalanobis distances from precision matrices, with missing values marginalized out.

With P the precision, d a deviation and m its missing entries, the distance of the other entries is
d'Pd − g'(P_mm)⁻¹g for g = (Pd)_m, whatever d_m is. A row so costs the cube of its missing count.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnb._kernels import LANE_COUNT
from bayesnb._kernels.distances import (
    FACTOR_BLOCK_SIZE,
    compute_quadratic_forms,
    marginalize_missing,
)
from bayesnb._utils.parallel import split_rows


def _group_incomplete_rows(
    is_missing: np.ndarray, group_count: int, vector_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield rows that lack equally many values, with the rows × indices of those values."""
    if not is_missing.any():
        return
    missing_counts = is_missing.sum(axis=1)
    for count in np.unique(missing_counts[missing_counts > 0]).tolist():
        rows = np.flatnonzero(missing_counts == count)
        indices = is_missing[rows].nonzero()[1].reshape(-1, count)
        values_per_row = group_count * (count * (count + vector_count) + is_missing.shape[1])
        for part in split_rows(len(rows), values_per_row):
            yield rows[part], indices[part]


def _select_blocks(precisions: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return groups × rows of the square blocks at each row's indices."""
    positions = indices[:, :, None] * precisions.shape[1] + indices[:, None, :]
    return precisions.reshape(len(precisions), -1).take(positions, axis=1)


def _solve_blocks(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For many vectors, a matrix product is faster than substitution."""
    if vectors.shape[-1] > blocks.shape[-1]:
        return np.linalg.inv(blocks) @ vectors
    return np.linalg.solve(blocks, vectors)


@dataclass(frozen=True)
class Entries:
    """Some entries × rows of the design matrix, in C order."""

    values: np.ndarray

    @cached_property
    def _is_missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @cached_property
    def missing_counts(self) -> np.ndarray:
        return self._is_missing.sum(axis=0, dtype=np.int32)

    @cached_property
    def incomplete_rows(self) -> np.ndarray:
        return np.flatnonzero(self._is_missing.any(axis=0)).astype(np.uintp)

    @cached_property
    def filled(self) -> np.ndarray:
        """With zero for NaN."""
        if not len(self.incomplete_rows):
            return self.values
        bit_masks = self._is_missing.view(np.int8) - 1  # np.where would mispredict its branch.
        return (self.values.view(np.int64) & bit_masks).view(np.float64)


@dataclass(frozen=True, eq=False)
class MahalanobisMetric:
    centers: np.ndarray
    """Groups × centers × width."""
    precisions: np.ndarray
    """Groups × width × width."""

    @cached_property
    def _slopes(self) -> np.ndarray:
        return self.centers @ self.precisions

    @cached_property
    def _linear_terms(self) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.vecdot(self._slopes, self.centers)[..., None]
        return -2 * self._slopes.reshape(-1, self.centers.shape[2]), offsets

    @cached_property
    def _factors(self) -> np.ndarray:
        group_count, _, width = self.centers.shape
        lower = np.zeros((group_count, width, width + -width % FACTOR_BLOCK_SIZE))
        lower[..., :width] = np.linalg.cholesky(self.precisions)
        return lower.reshape(group_count, width, -1, FACTOR_BLOCK_SIZE).swapaxes(1, 2).copy()

    @cached_property
    def _coefficients(self) -> np.ndarray:
        group_count, center_count, width = self.centers.shape
        padded_width = width + -width % LANE_COUNT
        coefficients = np.zeros((group_count, width, padded_width + center_count + LANE_COUNT))
        coefficients[..., :width] = self.precisions
        coefficients[..., padded_width:-LANE_COUNT] = self._slopes.mT
        return coefficients.reshape(group_count * width, -1)

    def compute_distances(
        self, x: Entries, is_relative: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the squared distances of rows from the centers, over each row's observed values.

        Parameters
        ----------
        x : Entries
        is_relative : bool
            Whether to omit a term that all centers of a group share, which costs the most.

        Returns
        -------
        distances : ndarray of shape (group_count, center_count, row_count)
            Rounding can make a distance of zero slightly negative.
        log_determinant_changes : ndarray of shape (group_count, row_count)
            The log determinant of the observed values' covariance, less that of all values.
        """
        (width, row_count), (slopes, offsets) = x.values.shape, self._linear_terms
        distances = (slopes @ x.filled).reshape(*self.centers.shape[:2], row_count)
        distances += offsets
        if not is_relative:
            forms = np.empty((len(distances), row_count))
            compute_quadratic_forms(x.filled, self._factors, forms)
            distances += forms[:, None]
        changes = np.zeros((len(distances), row_count))
        if len(x.incomplete_rows):
            marginalize_missing(
                x.values,
                x.incomplete_rows,
                self._coefficients,
                distances,
                changes,
                np.empty(width + 1, np.uintp),
                np.zeros((width + 2, self._coefficients.shape[1])),
            )
        return distances, changes


def complete_deviations(
    deviations: np.ndarray, precisions: np.ndarray, is_missing: np.ndarray
) -> np.ndarray:
    """Return groups × rows × width of deviations, with conditional means where `is_missing`.

    `precisions` has one matrix for each group, or one for all.
    """
    completed = np.where(is_missing, 0.0, deviations)
    for rows, indices in _group_incomplete_rows(is_missing, len(completed), 1):
        gradients = np.take_along_axis(completed[:, rows] @ precisions, indices[None], axis=2)
        # Groups that share a matrix are solved together.
        gradients = gradients.reshape(len(precisions), -1, *indices.shape).transpose(0, 2, 3, 1)
        solutions = _solve_blocks(_select_blocks(precisions, indices), gradients)
        completed[:, rows[:, None], indices] = -solutions.transpose(0, 3, 1, 2).reshape(
            -1, *indices.shape
        )
    return completed


def split_distances(x: np.ndarray, centers: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Return groups × rows × width of terms that sum to the distances from `centers`."""
    completed = complete_deviations(x - centers, precisions, np.isnan(x))
    return np.where(np.isnan(x), 0.0, completed * (completed @ precisions))
