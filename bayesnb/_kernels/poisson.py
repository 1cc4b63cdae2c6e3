"""Sufficient statistics of Poisson features."""

import math

import numpy as np
from scipy.special import gammaln

from bayesnb._kernels.jit import compile_kernel, make_readonly_input
from bayesnb._kernels.multinomial import MAX_COUNT

_LOG_FACTORIALS = gammaln(np.arange(1024) + 1.0)


def compute_statistics(
    block: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Sum the observed counts by class. Return None if one is outside [0, MAX_COUNT].

    Returns
    -------
    exposure, total, log_factorial_sum : ndarray of shape (class_count, feature_count)
        Weighted sums of 1, x and log x!.
    """
    sums = np.zeros((class_count, block.shape[1], 3))
    if not _accumulate_statistics(*map(make_readonly_input, (block, class_indices, weights)), sums):
        return None
    return sums[..., 0], sums[..., 1], sums[..., 2]


@compile_kernel
def _accumulate_statistics(
    block: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> bool:
    for i in range(len(block)):
        k, weight = np.uintp(class_indices[i]), weights[i]
        for j in range(block.shape[1]):
            x = np.float64(block[i, j])
            if 0 <= x <= MAX_COUNT:
                is_tabulated = x < len(_LOG_FACTORIALS) and x == int(x)
                sums[k, j, 0] += weight
                sums[k, j, 1] += weight * x
                log_factorial = _LOG_FACTORIALS[int(x)] if is_tabulated else math.lgamma(x + 1)
                sums[k, j, 2] += weight * log_factorial
            elif x == x:
                return False
    return True
