"""Weighted moments, and sums over features of normal and Student t log densities.

Throughout, z = quadratic_coefficient · (x − location)², and missing values contribute 0.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from bayesnb._kernels.jit import (
    compile_inline,
    compile_kernel,
    make_readonly_input,
    make_readonly_view,
)
from bayesnb._kernels.simd import (
    LANE_COUNT,
    Vector,
    any_lane,
    full,
    load,
    prefetch,
    store,
    where,
)
from bayesnb._kernels.special import log
from bayesnb._utils.arrays import ROUNDING_TOLERANCE

MAX_SQUARED_DISTANCE = 1e80
"""The largest z that `add_cumulants` accepts. Its cube must not overflow."""
_MAX_FACTOR_COUNT = 64
_DENSITY_TILE_ROW_COUNT = 128
_MIN_MOMENT_TILE_ROW_COUNT = 512
_MOMENT_TILE_ROWS_PER_CLASS = 32
_PREFETCH_DISTANCE = 4 * LANE_COUNT


def compute_moments(
    block: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Compute each feature's weighted moments by class, and its range over all rows.

    Returns
    -------
    count, mean, sum_of_squares : ndarray of shape (class_count, feature_count)
        Total weight of the observed values, their mean, and their centered sum of squares.
    minimum, maximum : ndarray of shape (feature_count,)
        inf and -inf if no value is observed. Check these to detect infinite values.
    has_interior_value : bool ndarray of shape (feature_count,)
        Whether a value lies strictly between ``minimum`` and ``maximum``.
    """
    count, mean, sum_of_squares = np.zeros((3, class_count, block.shape[1]))
    ranges = np.zeros((3, block.shape[1]))
    ranges[0], ranges[1] = np.inf, -np.inf
    inputs = map(make_readonly_input, (block, class_indices, weights))
    _accumulate_moments(*inputs, count, mean, sum_of_squares, ranges)
    return count, mean, sum_of_squares, ranges[0], ranges[1], ranges[2] > 0


@compile_kernel
def _accumulate_moments(
    block: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    sums_of_squares: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Sort each tile of `LANE_COUNT` features by class, so that the sums stay in registers."""
    (row_count, feature_count), class_count = block.shape, len(counts)
    tile_size = max(_MIN_MOMENT_TILE_ROW_COUNT, _MOMENT_TILE_ROWS_PER_CLASS * class_count)
    tile_size = min(tile_size, row_count)
    padded_width = feature_count + -feature_count % LANE_COUNT
    tile, sorted_weights = np.empty((tile_size, LANE_COUNT)), np.empty(tile_size)
    sorted_indices, offsets = np.empty(tile_size, np.uintp), np.empty(class_count + 1, np.uintp)
    for start in range(0, row_count, max(tile_size, 1)):
        tile_class_indices = class_indices[start : start + tile_size]
        _sort_by_class(tile_class_indices, sorted_indices, offsets)
        for i in range(len(tile_class_indices)):
            sorted_weights[sorted_indices[i]] = weights[start + i]
        for j in range(0, feature_count, LANE_COUNT):
            minimum, maximum = load(ranges, 0, j), load(ranges, 1, j)
            has_interior = load(ranges, 2, j)
            needs_interior_check = any_lane(has_interior == 0.0)
            prefetch_tile, prefetch_column = divmod(
                j + min(_PREFETCH_DISTANCE, padded_width), padded_width
            )
            for i in range(len(tile_class_indices)):
                x = load(block, start + i, j)
                prefetch(block, start + i + prefetch_tile * tile_size, prefetch_column)
                if needs_interior_check:
                    is_third_value = (x != minimum) & (x != maximum) & (minimum < maximum)
                    has_interior = where(is_third_value, 1.0, has_interior)
                minimum, maximum = where(x < minimum, x, minimum), where(x > maximum, x, maximum)
                store(tile, sorted_indices[i], 0, x)
            store(ranges, 0, j, minimum)
            store(ranges, 1, j, maximum)
            store(ranges, 2, j, has_interior)
            for k in range(class_count):
                if offsets[k] == offsets[k + 1]:
                    continue
                count, mean, sum_of_squares = _compute_tile_moments(
                    tile, sorted_weights, offsets[k], offsets[k + 1]
                )
                previous_count, delta = load(counts, k, j), mean - load(means, k, j)
                mean_shift = where(count > 0.0, delta * (count / (previous_count + count)), 0.0)
                increment = sum_of_squares + previous_count * delta * mean_shift
                increment = where(count > 0.0, increment, 0.0)
                store(counts, k, j, previous_count + count)
                store(means, k, j, load(means, k, j) + mean_shift)
                store(sums_of_squares, k, j, load(sums_of_squares, k, j) + increment)


@compile_inline
def _sort_by_class(
    class_indices: np.ndarray, sorted_indices: np.ndarray, offsets: np.ndarray
) -> None:
    """Counting sort: row i moves to sorted_indices[i], and class k to offsets[k]:offsets[k + 1]."""
    for k in range(len(offsets)):
        offsets[k] = 0
    for i in range(len(class_indices)):
        sorted_indices[i] = offsets[np.uintp(class_indices[i] + 1)]
        offsets[np.uintp(class_indices[i] + 1)] += 1
    for k in range(1, len(offsets)):
        offsets[k] += offsets[k - 1]
    for i in range(len(class_indices)):
        sorted_indices[i] += offsets[np.uintp(class_indices[i])]


@compile_inline
def _compute_tile_moments(
    tile: np.ndarray, weights: np.ndarray, start: int, stop: int
) -> tuple[Vector, Vector, Vector]:
    """Apply the corrected two-pass algorithm, which is exact for a constant feature."""
    count, total = full(0.0), full(0.0)
    for i in range(start, stop):
        x = load(tile, i, 0)
        count += where(x == x, weights[i], 0.0)
        total += where(x == x, x, 0.0) * weights[i]
    mean, residual_sum, sum_of_squares = total / count, full(0.0), full(0.0)
    for i in range(start, stop):
        x = load(tile, i, 0)
        residual = where(x == x, x - mean, 0.0)
        residual_sum += residual * weights[i]
        sum_of_squares += residual * weights[i] * residual
    correction = residual_sum / count
    sum_of_squares -= residual_sum * correction
    exceeds_rounding = sum_of_squares > ROUNDING_TOLERANCE * residual_sum * correction
    return count, mean + correction, where(exceeds_rounding, sum_of_squares, 0.0)


def pack_density_parameters(
    location: np.ndarray,
    quadratic_coefficient: np.ndarray,
    log_normalizer: np.ndarray,
    exponent: np.ndarray | None,
) -> np.ndarray:
    """Interleave parameters of shape (class_count, feature_count) for `add_log_densities`.

    The log density is log_normalizer − exponent · log(1 + z) for a Student t distribution, and
    log_normalizer − z for a normal distribution, whose ``exponent`` is None.
    """
    packed = np.zeros((*location.shape, 4))
    packed[..., 0], packed[..., 1], packed[..., 2] = location, quadratic_coefficient, log_normalizer
    if exponent is not None:
        # Consecutive features with equal exponents share one logarithm, taken at the last of them.
        is_last_factor = np.ones(location.shape, bool)
        is_last_factor[:, :-1] = exponent[:, :-1] != exponent[:, 1:]
        is_last_factor[:, _MAX_FACTOR_COUNT - 1 :: _MAX_FACTOR_COUNT] = True
        packed[..., 3] = np.where(is_last_factor, exponent, 0.0)
    return packed


def add_log_densities(
    block: np.ndarray, packed: np.ndarray, is_normal: bool, out: np.ndarray
) -> bool:
    """Add each row's log density under each class to ``out``.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    packed : ndarray
        Result of `pack_density_parameters`.
    is_normal : bool
        Whether the packed ``exponent`` was None.
    out : ndarray of shape (class_count, row_count)

    Returns
    -------
    bool
        False if a value is infinite or causes overflow; ``out`` is then unchanged.
    """
    return _add_kernel_result(_compute_log_densities, block, packed, is_normal, out)


@compile_kernel
def _compute_log_densities(
    columns: np.ndarray, packed: np.ndarray, is_normal: bool, out: np.ndarray
) -> bool:
    feature_count, row_count = columns.shape
    tile = np.empty((feature_count, _DENSITY_TILE_ROW_COUNT))
    for start in range(0, row_count, _DENSITY_TILE_ROW_COUNT):
        for i in range(0, _load_tile(tile, columns, start), LANE_COUNT):
            for k in range(len(packed)):
                total, product = full(0.0), full(1.0)
                for j in range(feature_count):
                    x = load(tile, j, i)
                    delta, is_observed = x - packed[k, j, 0], x == x
                    z = delta * delta * packed[k, j, 1]
                    if is_normal:
                        total = where(is_observed, total + (packed[k, j, 2] - z), total)
                        continue
                    total = where(is_observed, total + packed[k, j, 2], total)
                    product = where(is_observed, product + product * z, product)
                    if packed[k, j, 3] != 0:
                        if any_lane(product > 1e300) and packed[k, j, 3] > 0:
                            return False
                        total -= packed[k, j, 3] * log(where(product > 1e-300, product, 1e-300))
                        product = full(1.0)
                if any_lane(total < -1e300):
                    return False
                store(out, k, start + i, total)
    return True


def pack_cumulant_polynomials(
    location: np.ndarray,
    quadratic_coefficient: np.ndarray,
    polynomials: Sequence[Sequence[np.ndarray]],
) -> np.ndarray:
    """Interleave parameters of shape (class_count, feature_count) for `add_cumulants`.

    ``polynomials`` contains the coefficients of three polynomials in z, of degrees 1, 2 and 3,
    each in order of increasing degree.
    """
    return np.stack([location, quadratic_coefficient, *chain(*polynomials)], axis=-1)


def add_cumulants(
    block: np.ndarray, packed: np.ndarray, is_saturating: bool, out: np.ndarray
) -> bool:
    """Add the three cumulant polynomials, summed over features, to ``out``.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    packed : ndarray
        Result of `pack_cumulant_polynomials`.
    is_saturating : bool
        If True, evaluate the polynomials at z / (1 + z), and subtract log(1 + z) / 2 from
        the first.
    out : ndarray of shape (3, class_count, row_count)

    Returns
    -------
    bool
        False if any z exceeds `MAX_SQUARED_DISTANCE`; ``out`` is then unchanged.
    """
    flat_out = out.reshape(3 * len(packed), len(block), copy=False)
    return _add_kernel_result(_compute_cumulants, block, packed, is_saturating, flat_out)


@compile_kernel
def _compute_cumulants(
    columns: np.ndarray, packed: np.ndarray, is_saturating: bool, out: np.ndarray
) -> bool:
    (feature_count, row_count), class_count = columns.shape, len(packed)
    tile = np.empty((feature_count, _DENSITY_TILE_ROW_COUNT))
    for start in range(0, row_count, _DENSITY_TILE_ROW_COUNT):
        for i in range(0, _load_tile(tile, columns, start), LANE_COUNT):
            for k in range(class_count):
                mean, variance, third_cumulant, product = full(0.0), full(0.0), full(0.0), full(1.0)
                for j in range(feature_count):
                    x, c = load(tile, j, i), packed[k, j]
                    delta, is_observed = x - c[0], x == x
                    z = delta * delta * c[1]
                    if any_lane(z > MAX_SQUARED_DISTANCE):
                        return False
                    if is_saturating:
                        product = where(is_observed, product + product * z, product)
                        z /= 1.0 + z
                        if any_lane(product > 1e200):
                            mean, product = mean - 0.5 * log(product), full(1.0)
                    mean = where(is_observed, mean + (c[2] + z * c[3]), mean)
                    quadratic = c[4] + z * (c[5] + z * c[6])
                    variance = where(is_observed, variance + quadratic, variance)
                    cubic = c[7] + z * (c[8] + z * (c[9] + z * c[10]))
                    third_cumulant = where(is_observed, third_cumulant + cubic, third_cumulant)
                store(out, k, start + i, mean - 0.5 * log(product))
                store(out, class_count + k, start + i, variance)
                store(out, 2 * class_count + k, start + i, third_cumulant)
    return True


def _add_kernel_result(
    kernel: Callable[..., bool],
    block: np.ndarray,
    packed: np.ndarray,
    option: bool,
    out: np.ndarray,
) -> bool:
    """Run ``kernel`` on a temporary buffer, so that a failure leaves ``out`` unchanged."""
    result = np.empty(out.shape)
    if not kernel(make_readonly_view(block).T, packed, option, result):
        return False
    out += result
    return True


@compile_inline
def _load_tile(tile: np.ndarray, columns: np.ndarray, start: int) -> int:
    """Copy the rows from ``start`` into the feature-major ``tile``, and return their number."""
    row_count = min(_DENSITY_TILE_ROW_COUNT, columns.shape[1] - start)
    for j in range(len(columns)):
        for i in range(0, row_count, LANE_COUNT):
            store(tile, j, i, load(columns, j, start + i))
            # In either memory order, this prefetches every cache line of the next tile once.
            prefetch(columns, j, start + row_count + i + j % LANE_COUNT)
    return row_count


def pack_weighted_student_t(
    location: np.ndarray,
    quadratic_coefficient: np.ndarray,
    log_normalizer: np.ndarray,
    exponent: np.ndarray,
    weights: np.ndarray,
    *normal_terms: np.ndarray,
) -> np.ndarray:
    """Interleave arrays of shape (class_count, feature_count) for `add_weighted_student_t`.

    With the first three parameters of a normal density in ``normal_terms``, that density is
    weighted, and the Student t only centers it.
    """
    parameters = location, quadratic_coefficient, log_normalizer, exponent, weights, *normal_terms
    return np.ascontiguousarray(np.stack([values.T for values in parameters], axis=-1))


def add_weighted_student_t(block: np.ndarray, packed: np.ndarray, out: np.ndarray) -> bool:
    """Add the weighted sum of the features' log densities, each centered over the classes.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    packed : ndarray
        Result of `pack_weighted_student_t`.
    out : ndarray of shape (class_count, 1, row_count)
        With `feature_count` in place of 1, it receives the terms of the sum.

    Returns
    -------
    bool
        False if a value is infinite or causes overflow; ``out`` is then unchanged.
    """
    result = np.zeros((len(out) * out.shape[1], len(block)))
    if not _add_weighted_student_t(make_readonly_input(block).T, packed, result):
        return False
    out += result.reshape(out.shape)
    return True


@compile_kernel
def _add_weighted_student_t(columns: np.ndarray, packed: np.ndarray, out: np.ndarray) -> bool:
    class_count = packed.shape[1]
    output_count = len(out) // class_count
    log_densities = np.empty((class_count, LANE_COUNT))
    for i in range(0, columns.shape[1], LANE_COUNT):
        for j in range(len(columns)):
            x, total = load(columns, j, i), full(0.0)
            for k in range(class_count):
                delta = x - packed[j, k, 0]
                z = where(x == x, delta * delta * packed[j, k, 1], 0.0)
                if any_lane(z > 1e300):
                    return False
                log_density = packed[j, k, 2] - packed[j, k, 3] * log(1.0 + z)
                total += log_density
                if packed.shape[2] > 5:
                    delta = x - packed[j, k, 5]
                    log_density = packed[j, k, 7] - delta * delta * packed[j, k, 6]
                    if any_lane(log_density < -1e300):
                        return False
                store(log_densities, k, 0, log_density)
            for k in range(class_count):
                centered = load(log_densities, k, 0) - total * (1.0 / class_count)
                contribution = where(x == x, centered * packed[j, k, 4], 0.0)
                index = k * output_count + min(j, output_count - 1)
                store(out, index, i, load(out, index, i) + contribution)
    return True
