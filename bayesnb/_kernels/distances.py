"""Mahalanobis distances and the kernels of mixtures. Rows lie along the last axis."""

import numpy as np

from bayesnb._kernels.jit import compile_kernel
from bayesnb._kernels.simd import LANE_COUNT, full, load, store

FACTOR_BLOCK_SIZE = 4
MIXTURE_EXPONENT = 8
_MAX_DISTANCE = 1e18  # Keeps the square of a kernel from underflowing.


@compile_kernel
def compute_quadratic_forms(x: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Write |Ux|² to `out`, groups × rows, for `x` of entries × rows.

    `factors` has each group's upper triangular U, as groups × blocks × entries ×
    `FACTOR_BLOCK_SIZE`. A block has consecutive rows of U, which share each load of `x`.
    """
    for group in range(len(factors)):
        for start in range(0, x.shape[1], LANE_COUNT):
            total = full(0.0)
            for block in range(factors.shape[1]):
                a = b = c = d = full(0.0)
                for j in range(np.uintp(block * FACTOR_BLOCK_SIZE), np.uintp(len(x))):
                    values = load(x, j, start)
                    a += values * factors[group, block, j, 0]
                    b += values * factors[group, block, j, 1]
                    c += values * factors[group, block, j, 2]
                    d += values * factors[group, block, j, 3]
                total += a * a + b * b + c * c + d * d
            store(out, group, start, total)


@compile_kernel
def marginalize_missing(
    x: np.ndarray,
    row_indices: np.ndarray,
    coefficients: np.ndarray,
    distances: np.ndarray,
    log_determinants: np.ndarray,
    missing: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """Subtract g'(P_mm)⁻¹g from `distances`, by Gaussian elimination of [P_mm | g].

    Parameters
    ----------
    x : ndarray of shape (width, row_count)
    row_indices : ndarray
        The rows that contain NaN.
    coefficients : ndarray of shape (group_count * width, padded_width + center_count + LANE_COUNT)
        Each group's precision P, padded with zeros to whole vectors, and then P times its centers.
    distances : ndarray of shape (group_count, center_count, row_count)
        Computed with zero for NaN.
    log_determinants : ndarray of shape (group_count, row_count)
        Receives log det P_mm.
    missing : uintp ndarray of shape (width + 1,)
    workspace : ndarray of zeros, with width + 2 rows as long as those of `coefficients`
    """
    width, (group_count, center_count, _) = len(x), distances.shape
    padded_width = coefficients.shape[1] - center_count - LANE_COUNT
    filled, sums, one = np.uintp(width), np.uintp(width + 1), np.uintp(1)
    for i in row_indices:
        count = np.uintp(0)
        for j in range(width):
            missing[count] = j
            count += np.uintp(np.isnan(x[j, i]))
            workspace[filled, j] = x[j, i]
        for a in range(count):
            workspace[filled, missing[a]] = 0.0
        stop = np.intp(count) + center_count
        for group in range(group_count):
            for a in range(count):
                source, total = np.uintp(group * width) + missing[a], full(0.0)
                for j in range(0, padded_width, LANE_COUNT):
                    total += load(coefficients, source, j) * load(workspace, filled, j)
                store(workspace, sums, 0, total)
                product = 0.0
                for j in range(LANE_COUNT):
                    product += workspace[sums, j]
                for b in range(a, count):
                    workspace[a, b] = coefficients[source, missing[b]]
                for j in range(0, center_count, LANE_COUNT):
                    gradients = product - load(coefficients, source, padded_width + j)
                    store(workspace, a, np.intp(count) + j, gradients)
            determinant = 1.0
            for a in range(count):
                inverse = 1.0 / workspace[a, a]
                determinant *= workspace[a, a]
                if a + one == count or not 1e-100 < determinant < 1e100:
                    log_determinants[group, i] += np.log(determinant)
                    determinant = 1.0
                for b in range(a + one, count):
                    ratio = workspace[a, b] * inverse
                    for j in range(np.intp(b) & -LANE_COUNT, stop, LANE_COUNT):
                        eliminated = load(workspace, b, j) - ratio * load(workspace, a, j)
                        store(workspace, b, j, eliminated)
                for j in range(0, center_count, LANE_COUNT):
                    gradients = load(workspace, a, np.intp(count) + j)
                    previous = load(workspace, sums, j) if a else full(0.0)
                    store(workspace, sums, j, previous + gradients * gradients * inverse)
            for center in range(center_count):
                distances[group, center, i] -= workspace[sums, center]


@compile_kernel
def sum_mixture_kernels(
    distances: np.ndarray, classes: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add each center's weighted kernel and squared kernel to `out`, 2 × classes × rows.

    `distances` is centers × rows, and `weights` is 2 × centers.
    """
    for center in range(len(distances)):
        k, weight, square_weight = np.uintp(classes[center]), weights[0, center], weights[1, center]
        for i in range(distances.shape[1]):
            kernel = (1.0 / (1.0 + min(distances[center, i], _MAX_DISTANCE))) ** MIXTURE_EXPONENT
            out[0, k, i] += weight * kernel
            out[1, k, i] += square_weight * kernel * kernel
