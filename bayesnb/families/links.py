"""Parameters on an unconstrained scale η, where the effects of groups add.

Every likelihood here has the form ``total × η − size × A(η)``, and so has its conjugate prior as a
density of η. A cell is a pair of a group and a class. An element is one scalar parameter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit

from bayesnb._utils.records import Arrays

_MAX_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class LinkLikelihood(ABC):
    """The last two axes are classes × elements. The data have a leading group axis."""

    total: np.ndarray
    size: np.ndarray
    prior_total: np.ndarray
    prior_size: np.ndarray

    @staticmethod
    @abstractmethod
    def compute_log_partition(eta: np.ndarray) -> np.ndarray:
        """Return A(η)."""

    @staticmethod
    @abstractmethod
    def compute_derivatives(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return A′(η) and A″(η)."""

    @staticmethod
    @abstractmethod
    def apply_link(mean: np.ndarray) -> np.ndarray:
        """Invert A′."""

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join the elements of several likelihoods."""
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(values, axis=-1) for values in arrays))


class BinomialLikelihood(LinkLikelihood):
    """`total` successes in `size` trials, with η = logit p."""

    @staticmethod
    def compute_log_partition(eta: np.ndarray) -> np.ndarray:
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))

    @staticmethod
    def compute_derivatives(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = expit(eta)
        return probability, probability * expit(-eta)

    @staticmethod
    def apply_link(mean: np.ndarray) -> np.ndarray:
        mean = np.clip(mean, 1e-15, 1 - 1e-15)
        return np.log(mean / (1 - mean))


class PoissonLikelihood(LinkLikelihood):
    """`total` events in `size` rows, with η = log λ."""

    @staticmethod
    def compute_log_partition(eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, _MAX_EXPONENT))

    @staticmethod
    def compute_derivatives(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rate = PoissonLikelihood.compute_log_partition(eta)
        return rate, rate

    @staticmethod
    def apply_link(mean: np.ndarray) -> np.ndarray:
        return np.log(mean)


@dataclass(frozen=True, eq=False)
class NormalLikelihood(LinkLikelihood):
    """`size` values that sum to `total`, with η = μ. The log likelihood is divided by σ².

    Each class has one σ² for all groups. Given every η it is InverseGamma(`shape`, `scale` + half
    the weighted squared distances from η to the cells' means and to the prior mean).
    """

    shape: np.ndarray
    scale: np.ndarray
    effect_unit: np.ndarray
    """By element, the standard deviation over all groups. That within a group is about 1."""

    @staticmethod
    def compute_log_partition(eta: np.ndarray) -> np.ndarray:
        return eta * eta / 2

    @staticmethod
    def compute_derivatives(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return eta, np.ones_like(eta)

    @staticmethod
    def apply_link(mean: np.ndarray) -> np.ndarray:
        return mean


@dataclass(frozen=True, eq=False)
class Link:
    """A parameter of a family that varies by group."""

    parameter: str
    """The name of its variable."""
    likelihood: LinkLikelihood
    to_variable: Callable[[np.ndarray], np.ndarray]
    """From η to the variable, for any leading axes."""
    positions: np.ndarray | None = None
    """Where the elements are on the variable's last axis, unless it has one for each."""
    unit: np.ndarray | float = 1.0
    """Of η, in the data's units."""

    def build_variables(
        self, eta: np.ndarray, variance: np.ndarray | None, eta_variance: np.ndarray | float = 0.0
    ) -> Arrays:
        """`variance` is σ² of a `NormalLikelihood`. Adding `eta_variance` integrates out η."""
        variables = {self.parameter: self.to_variable(eta)}
        if variance is None:
            return variables
        return variables | {"variance": (variance + eta_variance) * self.unit**2}


def build_stick_breaking_link(count: np.ndarray, alpha: np.ndarray, offsets: np.ndarray) -> Link:
    """Write each simplex as binary choices: a category, or one of the rarer ones.

    A Dirichlet prior is then exactly a product of Beta priors. `count` is groups × classes ×
    categories, `alpha` is classes × categories, and `offsets` delimits the simplexes.
    """
    totals = count.sum(axis=(0, 1))
    orders = [
        start + np.argsort(-totals[start:stop], kind="stable") for start, stop in pairwise(offsets)
    ]
    positions = np.concatenate([order[:-1] for order in orders])

    def sum_remaining(values: np.ndarray) -> np.ndarray:
        parts = (values[..., order[::-1]].cumsum(axis=-1)[..., :0:-1] for order in orders)
        return np.concatenate(list(parts), axis=-1)

    def to_probabilities(eta: np.ndarray) -> np.ndarray:
        probabilities, start = np.ones((*eta.shape[:-1], len(totals))), 0
        for order in orders:
            logits = eta[..., start : (start := start + len(order) - 1)]
            probabilities[..., order[:-1]] = expit(logits)
            probabilities[..., order[1:]] *= expit(-logits).cumprod(axis=-1)
        return np.maximum(probabilities, 1e-300)

    # Smoothing toward equal frequencies conflicts with most data. If it applied to the population
    # only, large effects of one sign would evade it. So the groups share it, by their sizes.
    smoothing, size = np.minimum(alpha, 1.0), sum_remaining(count)
    shares = (size + 1e-3) / (size + 1e-3).sum(axis=0)
    likelihood = BinomialLikelihood(
        count[..., positions] + shares * smoothing[:, positions],
        size + shares * sum_remaining(smoothing),
        (alpha - smoothing)[:, positions],
        sum_remaining(alpha - smoothing),
    )
    return Link("probability", likelihood, to_probabilities, positions)
