"""Logarithm, exponential and gamma functions of SIMD vectors, and wrappers for arrays."""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel
from bayesnb._kernels.simd import (
    LANE_COUNT,
    Vector,
    compute_power_of_two,
    extract_exponent,
    full,
    load,
    round_to_integer,
    store,
    where,
)

_LOG_2 = 0.6931471805599453
_SQRT_2 = 1.4142135623730951
_ATANH_SERIES = tuple(2.0 / n for n in range(19, 0, -2))
_EXP_SERIES = tuple(1 / np.cumprod([1.0, *range(1, 13)])[::-1])
_STIRLING_SERIES = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_DIGAMMA_SERIES = (1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_TRIGAMMA_SERIES = (5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6, 1.0)
_TETRAGAMMA_SERIES = (5 / 6, -3 / 10, 1 / 6, -1 / 6, 1 / 2, 1.0)
_RECURRENCE_STEP_COUNT = 8  # For arguments >= 8 the asymptotic series have errors of about 1e-13.


def compute_log_rising_factorial(a: np.ndarray | float, x: np.ndarray | float) -> np.ndarray:
    """Compute log Γ(a + x) − log Γ(a) without cancellation.

    Parameters
    ----------
    a, x : ndarray or float
        Broadcast against each other. Requires 0 < a < 1e35 and 0 <= x < 1e35.

    Returns
    -------
    ndarray of the broadcast shape
    """
    a, x = np.broadcast_arrays(a, x)
    out = np.empty(a.shape)
    _compute_log_rising_factorial(_copy_to_row(a), _copy_to_row(x), out.reshape(1, -1))
    return out


def compute_log_gamma_cumulants(shape: np.ndarray) -> np.ndarray:
    """Compute the first three cumulants of log G, where G ~ Gamma(shape, 1).

    Parameters
    ----------
    shape : ndarray of shape (...)
        Positive shape parameters.

    Returns
    -------
    ndarray of shape (3, ...)
        The polygamma functions ψ, ψ′ and ψ″ of ``shape``.
    """
    out = np.empty((3, *shape.shape))
    _compute_log_gamma_cumulants(_copy_to_row(shape), out.reshape(3, -1))
    return out


def _copy_to_row(values: np.ndarray) -> np.ndarray:
    return np.array(values, dtype=np.float64, order="C").reshape(1, -1)


@compile_kernel
def _compute_log_rising_factorial(a: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(0, a.shape[1], LANE_COUNT):
        store(out, 0, i, log_rising_factorial(load(a, 0, i), load(x, 0, i)))


@compile_kernel
def _compute_log_gamma_cumulants(shape: np.ndarray, out: np.ndarray) -> None:
    for i in range(0, shape.shape[1], LANE_COUNT):
        for order, value in enumerate(compute_polygammas(load(shape, 0, i))):
            store(out, order, i, value)


@compile_inline
def _evaluate_polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """Apply Horner's rule to coefficients in order of decreasing degree."""
    total = full(0.0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@compile_inline
def log(x: Vector) -> Vector:
    """Return log(x) for 1e-307 <= x <= 1e307. The result for any other x is undefined."""
    exponent = extract_exponent(x * _SQRT_2)
    mantissa = x * compute_power_of_two(0.0 - exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * _LOG_2 + s * _evaluate_polynomial(_ATANH_SERIES, s * s)


@compile_inline
def exp(x: Vector) -> Vector:
    """Return exp(x) for x <= 700, flushed to 0 for x <= -708."""
    exponent = round_to_integer(x * (1 / _LOG_2))
    mantissa = _evaluate_polynomial(_EXP_SERIES, x - exponent * _LOG_2)
    return where(x > -708.0, mantissa * compute_power_of_two(exponent), 0.0)


@compile_inline
def log_rising_factorial(a: Vector, x: Vector) -> Vector:
    """Return log Γ(a + x) − log Γ(a), from the recurrence of Γ and Stirling's series."""
    numerator, denominator = full(1.0), full(1.0)
    for step in range(_RECURRENCE_STEP_COUNT):
        numerator *= a + step
        denominator *= a + x + step
    lower = a + _RECURRENCE_STEP_COUNT
    upper = lower + x
    inverse_lower, inverse_upper = 1.0 / lower, 1.0 / upper
    relative_delta = x * inverse_lower
    ratio = 1.0 + relative_delta
    # log1p(relative_delta): the second term corrects the rounding error of `ratio`.
    log_ratio = log(ratio) + (relative_delta - (ratio - 1.0)) * lower * inverse_upper
    series = inverse_upper * _evaluate_polynomial(_STIRLING_SERIES, inverse_upper * inverse_upper)
    series -= inverse_lower * _evaluate_polynomial(_STIRLING_SERIES, inverse_lower * inverse_lower)
    shifted_result = (lower - 0.5) * log_ratio + x * (log(upper) - 1.0) + series
    return shifted_result + log(numerator / denominator)


@compile_inline
def compute_polygammas(z: Vector) -> tuple[Vector, Vector, Vector]:
    """Return ψ(z), ψ′(z) and ψ″(z), from their recurrences and asymptotic series."""
    digamma, trigamma, tetragamma = full(0.0), full(0.0), full(0.0)
    for _ in range(_RECURRENCE_STEP_COUNT):
        inverse = 1.0 / z
        digamma -= inverse
        trigamma += inverse * inverse
        tetragamma -= 2.0 * inverse * inverse * inverse
        z += 1.0
    inverse = 1.0 / z
    square = inverse * inverse
    digamma -= inverse * 0.5 + square * _evaluate_polynomial(_DIGAMMA_SERIES, square)
    trigamma += square * 0.5 + inverse * _evaluate_polynomial(_TRIGAMMA_SERIES, square)
    tetragamma -= square * (inverse + _evaluate_polynomial(_TETRAGAMMA_SERIES, square))
    return digamma + log(z), trigamma, tetragamma
