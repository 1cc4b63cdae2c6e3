"""The range and scale on which to draw several densities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_QUANTILE_LEVELS = 0.002, 0.25, 0.75, 0.998
_GRID_SIZE = 300
_MAX_LINEAR_RATIO = 20
_MAX_MAGNITUDE = 1e100
_POSTERIOR_TAIL_LENGTH, _PRIOR_TAIL_LENGTH = 5, 10
"""Heavy tails are truncated this many interquartile ranges beyond the quartiles."""


@dataclass(frozen=True)
class DensityGrid:
    """The parameter values at which densities are evaluated."""

    values: np.ndarray
    is_logarithmic: bool

    @classmethod
    def from_posteriors(cls, posteriors: Sequence[Any], point_estimates: np.ndarray) -> Self:
        """Cover all arguments, on a log scale if the posteriors differ greatly in magnitude."""
        quantiles, support = _compute_quantiles(posteriors)
        is_logarithmic = _is_log_scale_suitable(quantiles[2], quantiles[2], support)
        if is_logarithmic:
            min_value = quantiles[3].max() * 1e-8
            quantiles = np.maximum(quantiles, min_value)
            point_estimates = point_estimates[point_estimates > min_value]
        return cls._from_quantiles(
            quantiles, support, point_estimates, is_logarithmic, _POSTERIOR_TAIL_LENGTH
        )

    def extend_to_priors(self, priors: Sequence[Any]) -> Self:
        """Return a grid that also covers ``priors``, on a log scale if they are very skewed."""
        quantiles, support = _compute_quantiles(priors)
        magnitudes = np.append(quantiles[2:], self.values[-1])
        is_logarithmic = self.is_logarithmic or _is_log_scale_suitable(
            magnitudes, np.append(quantiles[2], self.values[-1]), support
        )
        values = self.values[self.values > 0] if is_logarithmic else self.values
        grid = self._from_quantiles(quantiles, support, values, is_logarithmic, _PRIOR_TAIL_LENGTH)
        return type(self)(np.union1d(grid.values, values), is_logarithmic)

    @classmethod
    def _from_quantiles(
        cls,
        quantiles: np.ndarray,
        support: np.ndarray,
        points: np.ndarray,
        is_logarithmic: bool,
        tail_length: float,
    ) -> Self:
        if is_logarithmic:
            quantiles, points = np.log(np.maximum(quantiles, 1 / _MAX_MAGNITUDE)), np.log(points)
            support = np.array([-np.inf, np.log(support[1])])
        lower_tails, lower_quartiles, upper_quartiles, upper_tails = quantiles
        max_distances = tail_length * (upper_quartiles - lower_quartiles)
        starts = np.maximum(lower_tails, lower_quartiles - max_distances)
        stops = np.minimum(upper_tails, upper_quartiles + max_distances)
        start, stop = points.min(initial=starts.min()), points.max(initial=stops.max())
        margin = 0.05 * (stop - start)
        start, stop = np.clip([start - margin, stop + margin], *support)
        values = np.unique(
            [np.linspace(start, stop, _GRID_SIZE), *np.linspace(starts, stops, _GRID_SIZE).T]
        )
        return cls(np.exp(values) if is_logarithmic else values, is_logarithmic)

    def compute_covered_fraction(self, inner: DensityGrid) -> float:
        """Return the fraction of this grid's axis that ``inner`` spans."""
        limits = np.array(
            [np.clip(inner.values, *self.values[[0, -1]])[[0, -1]], self.values[[0, -1]]]
        )
        inner_length, length = np.ptp(np.log(limits) if self.is_logarithmic else limits, axis=1)
        return inner_length / length

    def compute_density(self, distribution: Any) -> np.ndarray:
        jacobian = self.values * np.log(10) if self.is_logarithmic else 1
        return np.exp(distribution.logpdf(self.values)) * jacobian

    def compute_plot_height(self, distribution: Any) -> float:
        """Return the maximum density, or a finite substitute if the density is unbounded."""
        max_density = self.compute_density(distribution).max()
        return max_density if np.isfinite(max_density) else 10 / np.ptp(self.values)


def _compute_quantiles(distributions: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return levels × distributions of quantiles, and the bounds of the joint support."""
    with np.errstate(over="ignore"):  # The exponential of a Student t variable.
        quantiles = np.array([distribution.ppf(_QUANTILE_LEVELS) for distribution in distributions])
    supports = np.array([distribution.support() for distribution in distributions])
    quantiles = np.clip(quantiles.T, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    return quantiles, np.array([supports.min(), supports.max()])


def _is_log_scale_suitable(
    magnitudes: np.ndarray, upper_quartiles: np.ndarray, support: np.ndarray
) -> bool:
    return bool(
        support[0] == 0
        and magnitudes.max() > _MAX_LINEAR_RATIO * magnitudes.min()
        # A log scale would compress probabilities near 1.
        and (support[1] > 1 or upper_quartiles.max() < 0.25)
    )
