"""The distribution of a Normal vector's missing entries, given its other entries.

With P the precision, d the deviation with zeros at the missing entries m, and g = (Pd)_m, the
missing deviations are Normal(−P_mm⁻¹ g, P_mm⁻¹), and the squared Mahalanobis distance of the other
entries is d'Pd − g' P_mm⁻¹ g. A row so costs the cube of its missing count, whatever its pattern.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesnb._kernels.jit import compile_kernel, make_readonly_view


@dataclass(frozen=True)
class ConditionalNormals:
    """Each array has an entry for each pair of a row and a center."""

    squared_distances: np.ndarray
    log_determinant_changes: np.ndarray
    """The log determinant of the observed entries' covariance, less that of all entries."""
    completed: np.ndarray
    """Pairs × features: the rows, with conditional means for the missing entries."""


def condition_normals(
    x: np.ndarray,
    centers: np.ndarray,
    precisions: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    *,
    completes_rows: bool = True,
    errors: np.ndarray | None = None,
    covariance_sums: tuple[np.ndarray, np.ndarray] | None = None,
) -> ConditionalNormals:
    """Condition on the observed entries of rows.

    Parameters
    ----------
    x : ndarray of shape (row_count, feature_count)
        NaN marks a missing entry.
    centers : ndarray of shape (center_count, feature_count)
    precisions : ndarray of shape (center_count, feature_count, feature_count)
    pairs : two ndarrays of shape (pair_count,)
        Valid indices of a row and of a center.
    completes_rows : bool, default=True
        If False, `completed` is empty.
    errors : ndarray of shape (pair_count, feature_count), optional
        Standard Normal variates. Those at missing entries are given the conditional covariance.
    covariance_sums : ndarrays of shape (pair_count,) and of the shape of `precisions`, optional
        Each pair's weight, and the array to which its weighted conditional covariance is added.
    """
    pair_count, feature_count = len(pairs[0]), x.shape[1]
    completed = np.empty((pair_count * completes_rows, feature_count))
    result = ConditionalNormals(np.empty(pair_count), np.empty(pair_count), completed)
    weights, sums = covariance_sums or (np.empty(0), np.empty((0, 0, 0)))
    _condition_pairs(
        *(make_readonly_view(np.ascontiguousarray(a, float)) for a in (x, centers, precisions)),
        *(make_readonly_view(np.ascontiguousarray(indices, np.intp)) for indices in pairs),
        make_readonly_view(np.ascontiguousarray(weights, float)),
        result.squared_distances,
        result.log_determinant_changes,
        completed,
        np.empty((0, 0)) if errors is None else errors,
        sums,
    )
    return result


@compile_kernel
def _condition_pairs(
    x: np.ndarray,
    centers: np.ndarray,
    precisions: np.ndarray,
    row_indices: np.ndarray,
    center_indices: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    changes: np.ndarray,
    completed: np.ndarray,
    errors: np.ndarray,
    sums: np.ndarray,
) -> None:
    size = x.shape[1]
    missing, observed = np.empty(size, np.uintp), np.empty(size, np.uintp)
    gradient, solution, reciprocals = np.empty(size), np.empty(size), np.empty(size)
    factor, inverse = np.empty((size, size)), np.empty((size, size))
    previous_row, count = -1, 0
    for pair in range(len(row_indices)):
        i, k = row_indices[pair], center_indices[pair]
        if i != previous_row:
            previous_row, count = i, 0
            for j in range(size):
                missing[count], observed[j - count] = j, j
                count += x[i, j] != x[i, j]
        for j in range(size):
            gradient[j] = 0.0
        for a in range(size - count):
            deviation = x[i, observed[a]] - centers[k, observed[a]]
            for j in range(size):
                gradient[j] += precisions[k, observed[a], j] * deviation
        distance, change, product = 0.0, 0.0, 1.0
        for a in range(size - count):
            distance += gradient[observed[a]] * (x[i, observed[a]] - centers[k, observed[a]])

        # The Cholesky factor L of P_mm, by rows, together with L⁻¹ g.
        for a in range(count):
            diagonal, total = precisions[k, missing[a], missing[a]], gradient[missing[a]]
            floor = 1e-15 * diagonal
            for b in range(a):
                value = precisions[k, missing[a], missing[b]]
                for c in range(b):
                    value -= factor[a, c] * factor[b, c]
                factor[a, b] = value = value * reciprocals[b]
                diagonal -= value * value
                total -= value * solution[b]
            root = math.sqrt(max(diagonal, floor))
            reciprocals[a] = 1 / root
            solution[a] = total * reciprocals[a]
            distance -= solution[a] * solution[a]
            product *= root
            if not 1e-100 < product < 1e100:
                change, product = change + math.log(product), 1.0
        distances[pair], changes[pair] = max(distance, 0.0), 2 * (change + math.log(product))

        if len(completed):
            for j in range(size):
                completed[pair, j] = x[i, j]
            for a in range(count - 1, -1, -1):
                for b in range(a + 1, count):
                    solution[a] -= factor[b, a] * solution[b]
                solution[a] *= reciprocals[a]
                completed[pair, missing[a]] = centers[k, missing[a]] - solution[a]
        if len(errors):
            for a in range(count - 1, -1, -1):
                for b in range(a + 1, count):
                    errors[pair, missing[a]] -= factor[b, a] * errors[pair, missing[b]]
                errors[pair, missing[a]] *= reciprocals[a]
        if len(sums):
            for a in range(count):  # Row a of `inverse` is column a of L⁻¹.
                inverse[a, a] = reciprocals[a]
                for b in range(a + 1, count):
                    value = 0.0
                    for c in range(a, b):
                        value -= factor[b, c] * inverse[a, c]
                    inverse[a, b] = value * reciprocals[b]
                for b in range(a + 1):
                    value = 0.0
                    for c in range(a, count):
                        value += inverse[a, c] * inverse[b, c]
                    sums[k, missing[a], missing[b]] += weights[pair] * value
                    if b < a:
                        sums[k, missing[b], missing[a]] += weights[pair] * value
