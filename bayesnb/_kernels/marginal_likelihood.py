"""log Γ(a + x) − log Γ(a) and its gradient, which PyTensor's Numba backend calls during NUTS.

A leapfrog step can reach any a > 0. Beyond 1e±300 the result is NaN, which NUTS rejects.
"""

import numpy as np

from bayesnb._kernels.jit import compile_inline
from bayesnb._kernels.simd import LANE_COUNT, load, store, where
from bayesnb._kernels.special import compute_polygammas, log, log_rising_factorial

_MIN_ARGUMENT, _MAX_ARGUMENT = 1e-30, 1e30
_MIN_ASYMPTOTIC_ARGUMENT = 1e5


@compile_inline
def compute_log_rising_factorials(concentrations: np.ndarray, counts: np.ndarray) -> np.ndarray:
    out = np.empty(len(counts))
    for i in range(0, len(counts), LANE_COUNT):
        a, x = load(concentrations[None], 0, i), load(counts[None], 0, i)
        is_large = a > _MAX_ARGUMENT
        clipped = where(is_large, _MAX_ARGUMENT, where(a < _MIN_ARGUMENT, _MIN_ARGUMENT, a))
        # Outside those limits, the function is linear in log a.
        value = log_rising_factorial(clipped, x) + where(is_large, x, 1.0) * log(a / clipped)
        store(out[None], 0, i, where((a > 1e-300) & (a < 1e300), value, np.nan))
    return out


@compile_inline
def compute_concentration_gradient(
    concentrations: np.ndarray, counts: np.ndarray, output_gradient: np.ndarray
) -> np.ndarray:
    out = np.empty(len(counts))
    for i in range(0, len(counts), LANE_COUNT):
        a, x = load(concentrations[None], 0, i), load(counts[None], 0, i)
        difference = compute_polygammas(a + x)[0] - compute_polygammas(a)[0]
        # That cancels for a large a, where ψ(a) = log a − 1 / (2a) to within 1e-11.
        ratio = 1.0 + x / a
        asymptotic = log(ratio) + (x / a - (ratio - 1.0)) / ratio + 0.5 * x / a / (a + x)
        derivative = where(a > _MIN_ASYMPTOTIC_ARGUMENT, asymptotic, difference)
        store(out[None], 0, i, derivative * load(output_gradient[None], 0, i))
    return out
