"""Stick breaking and its gradient, which PyTensor's Numba backend calls during NUTS.

The simplexes are concatenated. ``is_free`` is False at the last position of each, which takes the
remainder and has no entry in ``log_odds``.
"""

import math

import numpy as np

from bayesnb._kernels.jit import compile_inline


@compile_inline
def compute_log_probabilities(log_odds: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    out = np.empty(len(is_free))
    log_remainder, i = 0.0, 0
    for j in range(len(is_free)):
        if is_free[j]:
            z = log_odds[i]
            log_remainder -= math.log1p(math.exp(-abs(z)))
            out[j] = log_remainder + (0.0 if z > 0 else z)
            log_remainder -= z if z > 0 else 0.0
            i += 1
        else:
            out[j] = log_remainder
            log_remainder = 0.0
    return out


@compile_inline
def compute_log_odds_gradient(
    log_odds: np.ndarray, is_free: np.ndarray, output_gradient: np.ndarray
) -> np.ndarray:
    out = np.empty(len(log_odds))
    tail_sum, i = 0.0, len(log_odds)
    for j in range(len(is_free) - 1, -1, -1):
        if is_free[j]:
            i -= 1
            tail_sum += output_gradient[j]
            out[i] = output_gradient[j] - tail_sum / (1.0 + math.exp(-log_odds[i]))
        else:
            tail_sum = output_gradient[j]
    return out
