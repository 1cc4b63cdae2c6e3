"""Families whose priors are centered on all classes together (empirical Bayes).

Their priors are resolved again whenever their rows change, as in a cross-validation fold.
"""

from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import Arrays
from bayesnb._utils.validation import validate_positive_float
from bayesnb.families import Gaussian, PriorResolver, moments
from bayesnb.families.categorical import CategoricalFamily
from bayesnb.families.gaussian import DEFAULT_KAPPA, DEFAULT_SHAPE

_MIN_ALPHA, _MIN_VARIANCE = 1e-9, 1e-12


@runtime_checkable
class HasPooledPrior(Protocol):
    has_pooled_prior: bool


@dataclass(frozen=True, repr=False)
class PooledGaussian(Gaussian):
    """A Gaussian whose class variances are shrunk toward the pooled one, or held to it."""

    format_key = "pooled_gaussian"
    has_pooled_prior = True

    shares_variance: bool = False

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        pooled = moments.pool_moments(statistics)
        total_variance = divide_or_default(pooled["sum_of_squares"], pooled["count"])
        variance = np.maximum(
            moments.compute_within_variance(statistics, total_variance), _MIN_VARIANCE
        )
        # A prior worth far more than all the rows holds every class to the pooled variance.
        shape = 100 * (pooled["count"] + 1) if self.shares_variance else np.asarray(DEFAULT_SHAPE)
        kappa = DEFAULT_KAPPA * divide_or_default(variance, total_variance, 1.0)
        return {"mean": pooled["mean"], "kappa": kappa, "shape": shape, "scale": shape * variance}


@dataclass(frozen=True, repr=False)
class PooledCategorical(CategoricalFamily):
    """Categories with a Dirichlet prior in proportion to the pooled frequencies."""

    format_key = "pooled_categorical"
    has_pooled_prior = True

    strength: float = 1.0
    """The mean pseudo-count of a category."""
    shrinkage_variance: float = 0.0
    """A weight w below 1 biases the evidence. This many times w (1 − w) is added to w² as the
    factor of its variance."""

    def compute_error_scales(self, weights: np.ndarray, inflation: float) -> np.ndarray:
        """Redundant columns, which raise `inflation`, have low weights without being shrunk."""
        shrinkage = (1 - weights * max(inflation, 1.0)).clip(0)
        return np.sqrt(weights**2 + self.shrinkage_variance * weights * shrinkage)

    def validate_options(self) -> Self:
        if self.shrinkage_variance != 0:
            validate_positive_float(self.shrinkage_variance, "shrinkage_variance")
        return super().validate_options()

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        offsets = resolver.info.category_offsets
        pooled = statistics["count"].sum(axis=0)
        sizes = np.diff(offsets)
        frequencies = divide_or_default(
            pooled, np.repeat(np.add.reduceat(pooled, offsets[:-1]), sizes)
        )
        return {
            "alpha": np.maximum(self.strength * np.repeat(sizes, sizes) * frequencies, _MIN_ALPHA)
        }
