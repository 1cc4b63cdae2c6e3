"""Row sums of log Γ(a + x) / Γ(a) for real counts x, such as tf-idf weights.

With x = n + f for an integer n and 0 <= f <= 1, z = a + f and w = a + 2.5,

    log Γ(a + x) / Γ(a) = f log w + h(1 / w, f) + log a(a + 1) / z(z + 1) + log Γ(z + n) / Γ(z).

The remainder h is smooth, and a polynomial gives it to 1e-14. Its coefficients in 1 / w are
computed once for all classes, and the third term's ratios are multiplied to share a logarithm. The
SIMD lanes are entries of a row, so that none is idle if there are few classes.
"""

from functools import cache

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel, make_readonly_view
from bayesnb._kernels.simd import LANE_COUNT, Vector, any_lane, full, load, prefetch, store, where
from bayesnb._kernels.special import compute_log_rising_factorial, log, log_rising_factorial

_SHIFT = 2.5
_COEFFICIENT_COUNT, _FRACTION_COEFFICIENT_COUNT = 12, 14
_MAX_BATCH_SIZE = 128
_PREFETCH_DISTANCE = np.uintp(16)
_MAX_FACTOR_COUNT = 8  # A concentration is below 1e35, so their product is finite.
# The rows of a batch's buffer that follow its coefficients.
_FRACTIONS, _INTEGERS, _SCRATCH = range(_COEFFICIENT_COUNT, _COEFFICIENT_COUNT + 3)


@cache
def _interpolate_remainder() -> np.ndarray:
    """Return h's coefficients by power of 5 / w − 1 and of 2 f − 1, from Chebyshev nodes."""
    t, u = map(np.polynomial.chebyshev.chebpts1, (_COEFFICIENT_COUNT, _FRACTION_COEFFICIENT_COUNT))
    w, fractions = 2 * _SHIFT / (t[:, None] + 1), (u + 1) / 2
    values = compute_log_rising_factorial(w - _SHIFT + 2, fractions) - fractions * np.log(w)
    by_fraction = np.linalg.solve(np.vander(u, increasing=True), values.T).T
    return np.ascontiguousarray(np.linalg.solve(np.vander(t, increasing=True), by_fraction))


def add_log_rising_factorials(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    concentration: np.ndarray,
    min_concentration: float,
    out: np.ndarray,
) -> None:
    """Add each row's Σ log Γ(a + x) / Γ(a).

    Parameters
    ----------
    indptr, indices, values : ndarray
        CSR matrix of valid float64 counts, without NaN.
    concentration : ndarray of shape (feature_count, class_count), in C order
    min_concentration : float
        Minimum of ``concentration``.
    out : ndarray of shape (class_count, row_count)
    """
    # A ratio is at least min(a, 1) / 3, and a lane's product must not underflow.
    ratio_count = max(int(-300 / np.log10(min(min_concentration, 1) / 3)), 1)
    _add_log_rising_factorials(
        *map(make_readonly_view, (indptr, indices, values)),
        concentration,
        _interpolate_remainder(),
        min(ratio_count * LANE_COUNT, _MAX_BATCH_SIZE),
        np.empty((_SCRATCH + 1, _MAX_BATCH_SIZE + LANE_COUNT)),
        np.ones((len(out), _MAX_BATCH_SIZE + LANE_COUNT)),
        out,
    )


@compile_inline
def _compute_coefficients(polynomial: np.ndarray, batch: np.ndarray, start: int) -> None:
    """Evaluate h's coefficients in 1 / w. Two Horner chains have half the latency of one."""
    u = load(batch, _FRACTIONS, start) * 2.0 - 1.0
    square = u * u
    for power in range(_COEFFICIENT_COUNT):
        even, odd = full(0.0), full(0.0)
        for j in range(_FRACTION_COEFFICIENT_COUNT - 2, -1, -2):
            even = even * square + polynomial[power, j]
            odd = odd * square + polynomial[power, j + 1]
        store(batch, power, start, odd * u + even)


@compile_inline
def _evaluate_remainder(batch: np.ndarray, start: int, t: Vector) -> Vector:
    square = t * t
    even, odd = (
        load(batch, _COEFFICIENT_COUNT - 2, start),
        load(batch, _COEFFICIENT_COUNT - 1, start),
    )
    for j in range(_COEFFICIENT_COUNT - 4, -1, -2):
        even = even * square + load(batch, j, start)
        odd = odd * square + load(batch, j + 1, start)
    return odd * t + even


@compile_inline
def _compute_integer_term(z: Vector, n: Vector) -> Vector:
    if any_lane(n > _MAX_FACTOR_COUNT):
        return log_rising_factorial(z, n)
    product, j = full(1.0), 0.0
    while any_lane(n > j):
        product *= where(n > j, z + j, 1.0)
        j += 1
    return log(product)


@compile_kernel
def _add_log_rising_factorials(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    concentration: np.ndarray,
    polynomial: np.ndarray,
    batch_size: int,
    batch: np.ndarray,
    gathered: np.ndarray,
    out: np.ndarray,
) -> None:
    class_count, last_entry = len(out), np.uintp(max(len(indices) - 1, 0))
    for i in range(out.shape[1]):
        for first in range(indptr[i], indptr[i + 1], batch_size):
            size, has_integers = min(indptr[i + 1] - first, batch_size), False
            for position in range(np.uintp(size)):
                entry = np.uintp(first) + position
                x, feature = values[entry], np.uintp(indices[entry])
                n = np.floor(x) if x > 1 else 0.0
                batch[_FRACTIONS, position], batch[_INTEGERS, position] = x - n, n
                has_integers |= n > 0
                next_feature = indices[min(entry + _PREFETCH_DISTANCE, last_entry)]
                for k in range(0, class_count + LANE_COUNT - 1, LANE_COUNT):
                    prefetch(concentration, next_feature, min(k, class_count - 1))
                for k in range(class_count):
                    gathered[k, position] = concentration[feature, k]
            # The last vector's other lanes get the count 0, whose term is 0.
            store(batch, _FRACTIONS, size, full(0.0))
            store(batch, _INTEGERS, size, full(0.0))
            for start in range(0, size, LANE_COUNT):
                _compute_coefficients(polynomial, batch, start)
            for k in range(class_count):
                # Separate loops have short dependency chains, which the processor overlaps.
                total, product = full(0.0), full(1.0)
                for start in range(0, size, LANE_COUNT):
                    a = load(gathered, k, start)
                    w, z = a + _SHIFT, a + load(batch, _FRACTIONS, start)
                    denominator = z * z + z
                    inverse = 1.0 / (w * denominator)
                    product *= (a * a + a) * w * inverse
                    store(batch, _SCRATCH, start, denominator * (2 * _SHIFT) * inverse - 1.0)
                for start in range(0, size, LANE_COUNT):
                    total += _evaluate_remainder(batch, start, load(batch, _SCRATCH, start))
                for start in range(0, size, LANE_COUNT):
                    w = load(gathered, k, start) + _SHIFT
                    total += log(w) * load(batch, _FRACTIONS, start)
                for start in range(0, size if has_integers else 0, LANE_COUNT):
                    z = load(gathered, k, start) + load(batch, _FRACTIONS, start)
                    total += _compute_integer_term(z, load(batch, _INTEGERS, start))
                store(batch, _SCRATCH, 0, total + log(product))
                row_sum = 0.0
                for lane in range(LANE_COUNT):
                    row_sum += batch[_SCRATCH, lane]
                out[k, i] += row_sum
