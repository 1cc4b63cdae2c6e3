"""A distribution with three given cumulants, as a function of one standard normal z.

A Gamma variable is nearly the cube of a normal one (Wilson and Hilferty, 1931). The distribution
here is offset + scale × max(0, 1 + slope × z)³, with the slope chosen for the skewness: a shifted
Gamma that costs a few multiplications a draw.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

NEGATION_SIGNS = np.array([-1.0, 1.0, -1.0])[:, None]
"""Multiplies the cumulants of x to give those of −x."""
_MIN_SLOPE = 1e-4


@cache
def tabulate_slopes() -> np.ndarray:
    """Return the clipped cube's skewness, slope, mean and standard deviation, by quadrature."""
    z = np.linspace(-8.0, 10.0, 721)
    weights = np.exp(-z * z / 2)
    weights /= weights.sum()
    slopes = np.concatenate([np.linspace(_MIN_SLOPE, 1.0, 200), np.geomspace(1.02, 30.0, 56)])
    cubes = np.maximum(1 + slopes[:, None] * z, 0.0) ** 3
    mean = (cubes * weights).sum(axis=1)
    variance, third = (((cubes - mean[:, None]) ** n * weights).sum(axis=1) for n in (2, 3))
    return np.stack([third / variance**1.5, slopes, mean, np.sqrt(variance)])


def compute_coefficients(cumulants: np.ndarray) -> np.ndarray:
    """Return the offset, scale and slope in place of the three cumulants on the first axis."""
    deviation = np.sqrt(np.maximum(cumulants[1], 1e-200))
    skewness = cumulants[2] / deviation / deviation / deviation
    skewness_grid, *columns = tabulate_slopes()
    slope, cube_mean, cube_deviation = (
        np.interp(np.abs(skewness), skewness_grid, c) for c in columns
    )
    sign = np.where(skewness < 0, -1.0, 1.0)
    scale = sign * deviation / cube_deviation
    return np.stack([cumulants[0] - scale * cube_mean, scale, sign * slope])


def compute_quantile(cumulants: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    offset, scale, slope = compute_coefficients(cumulants)
    return offset + scale * np.maximum(1 + slope * ndtri(level), 0.0) ** 3


def mix_cumulants(weights: np.ndarray, cumulants: np.ndarray) -> np.ndarray:
    """Return a mixture's cumulants, from weights (parts × ...) and cumulants (parts × 3 × ...)."""
    means, variances, thirds = np.moveaxis(cumulants, 1, 0)
    mean = (weights * means).sum(axis=0)
    deviations = means - mean
    variance = (weights * (variances + deviations**2)).sum(axis=0)
    third = (weights * (thirds + deviations * (3 * variances + deviations**2))).sum(axis=0)
    return np.stack([mean, variance, third])


def to_constant_cumulants(values: np.ndarray) -> np.ndarray:
    """Return the cumulants of constants."""
    return np.stack([values, *np.zeros((2, *values.shape))])
