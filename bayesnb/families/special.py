"""Special functions and variates of the Gamma family.

SciPy defines the functions. Large arrays go to a SIMD kernel, which is about 50 times faster.
"""

import numpy as np
from scipy.special import betaln, digamma, gammaln, poch, softmax, zeta

from bayesnb._kernels import special as kernels

_MIN_KERNEL_SIZE = 256
_MIN_SCALAR_KERNEL_SIZE = 4096


def compute_log_rising_factorial(a: np.ndarray | float, x: np.ndarray | float) -> np.ndarray:
    """Return log Γ(a + x) − log Γ(a), for a > 0 and x ≥ 0, without cancellation at large a."""
    # A scalar x occurs once for each fitted model, where compilation would outweigh the gain.
    if np.broadcast(a, x).size >= (_MIN_KERNEL_SIZE if np.ndim(x) else _MIN_SCALAR_KERNEL_SIZE):
        return kernels.compute_log_rising_factorial(a, x)
    small, large = np.minimum(x, 1.0), np.maximum(x, 1.0)
    return np.where(np.less(x, 1), np.log(poch(a, small)), gammaln(large) - betaln(a, large))


def compute_log_gamma_cumulants(shape: np.ndarray) -> np.ndarray:
    """Return ψ, ψ′ and ψ″ on a new first axis: the cumulants of log Gamma(shape)."""
    if shape.size >= _MIN_KERNEL_SIZE:
        return kernels.compute_log_gamma_cumulants(shape)
    return np.stack([digamma(shape), zeta(2, shape), -2 * zeta(3, shape)])


def sample_log_gamma(rng: np.random.Generator, shape: np.ndarray, draw_count: int) -> np.ndarray:
    """Draw log Gamma(shape) on a new first axis, without underflow at a small shape."""
    size = (draw_count, *shape.shape)
    if shape.min() >= 1:
        return np.log(rng.standard_gamma(shape, size))
    return np.log(rng.standard_gamma(shape + 1, size)) - rng.standard_exponential(size) / shape


def compute_tilted_cumulants(draws: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """Replace the first axis of `draws` with three cumulants, under importance weights."""
    weights = softmax(log_weights, axis=0)
    mean = (weights * draws).sum(axis=0)
    return np.stack([mean, *((weights * (draws - mean) ** n).sum(axis=0) for n in (2, 3))])
