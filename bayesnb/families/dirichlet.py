"""The Dirichlet posterior that the categorical and the multinomial likelihood share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaln, xlogy

from bayesnb._utils.arrays import ROUNDING_TOLERANCE, divide_or_default
from bayesnb._utils.records import Arrays
from bayesnb.families.base import ClosedFormEstimate, PointEstimate, Posterior
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors
from bayesnb.families.special import compute_log_rising_factorial, sample_log_gamma

_MAX_OBSERVED_TOKEN_COUNT = 10**7


@dataclass(frozen=True, eq=False)
class DirichletPosterior(Posterior):
    """θ ~ Dirichlet(alpha + count) for each class and simplex.

    A simplex is a run of probabilities that sum to one: a column's categories, or a vocabulary.
    """

    strength_name = "alpha"

    spare_weights: np.ndarray | None = None
    """By position: a held-out row of more weight leaves a word below `Text.min_df`."""

    @property
    @abstractmethod
    def simplex_offsets(self) -> np.ndarray:
        """The first position of each simplex, followed by the total number of positions."""

    @property
    def count(self) -> np.ndarray:
        return self.statistics["count"]

    @property
    def alpha(self) -> np.ndarray:
        return self.prior["alpha"]

    @property
    def class_count(self) -> int:
        return len(self.count)

    @cached_property
    def concentration(self) -> np.ndarray:
        return np.add(self.count, self.alpha, out=np.empty_like(self.count))

    @cached_property
    def simplex_indices(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.simplex_offsets) - 1), np.diff(self.simplex_offsets))

    @cached_property
    def support(self) -> np.ndarray:
        """By position: the weight whose removal would make the category or word unseen."""
        return np.where(self.info.is_learned, self.count.sum(axis=0), np.inf)

    def find_known_values(
        self, positions: np.ndarray, held_out_counts: Any, held_out_weights: Any
    ) -> np.ndarray:
        """Return whether a fit without the held-out rows would know these categories or words."""
        is_known = self.support[positions] * (1 - ROUNDING_TOLERANCE) > held_out_counts
        if self.spare_weights is not None:
            is_known &= self.spare_weights[positions] >= held_out_weights
        return is_known

    def sum_by_simplex(self, values: np.ndarray) -> np.ndarray:
        if len(self.simplex_offsets) == 2:  # Much faster on a vocabulary.
            return np.einsum("...v->...", values)[..., None]
        return np.add.reduceat(values, self.simplex_offsets[:-1], axis=-1)

    def get_totals(self, estimate: ClosedFormEstimate) -> np.ndarray:
        """Return the sum of an estimate's pseudo-counts, classes × simplexes."""
        return self.get_or_compute(
            ("totals", estimate),
            lambda: self.sum_by_simplex(compute_pseudo_counts(self.count, self.alpha, estimate)),
        )

    def count_observations(self) -> np.ndarray:
        return self.get_totals("mle")

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        mean = self.concentration / self.get_totals("mean")[:, self.simplex_indices]
        if estimate == "mean":
            return {"probability": mean}
        pseudo_counts = compute_pseudo_counts(self.count, self.alpha, estimate)
        totals = self.get_totals(estimate)[:, self.simplex_indices]
        return {"probability": divide_or_default(pseudo_counts, totals, mean)}

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        if self.concentration.min() >= 1:
            gammas = rng.standard_gamma(self.concentration, (draw_count, *self.count.shape))
        else:
            logs = sample_log_gamma(rng, self.concentration, draw_count)
            logs -= np.maximum.reduceat(logs, self.simplex_offsets[:-1], axis=-1)[
                ..., self.simplex_indices
            ]
            # The floor keeps a draw from giving a category a probability of exactly zero.
            gammas = np.exp(np.maximum(logs, -690.0, out=logs), out=logs)
        gammas /= self.sum_by_simplex(gammas).take(self.simplex_indices, axis=-1)
        return {"probability": gammas}

    def compute_quantiles(self, level: float) -> Arrays:
        others = self.get_totals("mean")[:, self.simplex_indices] - self.concentration
        # A vocabulary repeats a few counts many times, and the inverse is slow.
        pairs, pair_indices = np.unique(self.concentration + 1j * others, return_inverse=True)
        quantiles = np.where(pairs.imag > 0, betaincinv(pairs.real, pairs.imag, level), 1.0)
        return {"probability": quantiles[pair_indices]}

    def get_prior_sample_sizes(self) -> Arrays:
        return {"probability": self.sum_by_simplex(self.alpha)[:, self.simplex_indices]}

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        from scipy import stats

        concentration = self.concentration[class_index, position]
        total = self.get_totals("mean")[class_index, self.simplex_indices[position]]
        return {"probability": stats.beta(concentration, total - concentration)}

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        """Return that of the values in their observed order, without a multinomial coefficient."""
        by_value = self.sum_by_simplex(compute_log_rising_factorial(self.alpha, self.count))
        normalizer = compute_log_rising_factorial(
            self.sum_by_simplex(self.alpha), self.get_totals("mle")
        )
        return (by_value - normalizer).sum(axis=0)

    def pool_classes(self) -> Posterior:
        statistics = self.statistics | {"count": self.count.sum(axis=0, keepdims=True)}
        prior = {"alpha": self.alpha.mean(axis=0, keepdims=True)}
        return self.family.compute_posterior(statistics, prior, self.info)

    def add_stabilizing_prior(self) -> Posterior:
        """Add a pseudo-count of 1, because log θ of a zero count has a very large variance."""
        return self.get_or_compute(
            "stabilized", lambda: self.with_prior({"alpha": self.alpha + 1.0})
        )

    def exclude_unseen_values(self) -> Posterior:
        """Remove the prior of the categories and words that no row has from the normalizer."""
        return self.with_prior({"alpha": np.where(self.support > 0, self.alpha, 1e-12)})

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        probability = self.from_variables(variables)["probability"]
        if (probability >= 0).all() and np.allclose(self.sum_by_simplex(probability), 1):
            return {}
        return {"probability": "probabilities that sum to 1 in each column or vocabulary"}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        """Each position gets its own factor of the density, and an equal part of the normalizer."""
        log_normalizer = gammaln(self.sum_by_simplex(self.alpha)) / np.diff(self.simplex_offsets)
        constant = log_normalizer[:, self.simplex_indices] - gammaln(self.alpha)
        probability = self.from_variables(variables)["probability"]
        return {"probability": xlogy(self.alpha - 1, probability) + constant}

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        from bayesnb.families.pymc_distributions import add_grouped_dirichlet

        arguments = add_grouped_dirichlet, self.alpha, self.simplex_offsets
        return {"probability": builder.add_variable("probability", *arguments)}

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        import pytensor.tensor as pt

        return (pt.log(variables["probability"]) * self.count).sum()

    def add_pymc_counts(
        self,
        builder: ModelBuilder,
        probability: Tensor,
        row_indices: np.ndarray,
        codes: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """Observe each occurrence of a category or word as its code."""
        import pytensor.tensor as pt

        from bayesnb.families.pymc_distributions import add_grouped_categorical

        is_too_large = counts.sum() > max(_MAX_OBSERVED_TOKEN_COUNT, len(counts))
        if builder.is_weighted or is_too_large or (counts % 1).any():
            log_probabilities = builder.select_elements(pt.log(probability), row_indices, codes)
            builder.add_potential(log_probabilities * counts, row_indices)
            return
        row_indices = np.repeat(row_indices, counts.astype(int))
        codes = np.repeat(codes, counts.astype(int)).astype(int)
        class_indices = builder.get_class_indices(row_indices)
        arguments = probability, class_indices, self.simplex_indices[codes], self.simplex_offsets
        builder.add_observed(add_grouped_categorical, arguments, codes, row_indices)

    def build_hierarchical_prior(
        self, pooling: bool, strength_indices: np.ndarray
    ) -> tuple[Arrays, np.ndarray]:
        """A strength is the mean pseudo-count, so that of a uniform prior is its α."""
        sizes = np.bincount(strength_indices)
        medians = np.bincount(strength_indices, self.alpha.mean(axis=0)) / sizes
        if not pooling:
            return {"alpha": self.alpha / medians[strength_indices]}, medians
        pooled = self.pool_classes().get_point_estimate("mean")["probability"]
        alpha = pooled * np.diff(self.simplex_offsets)[self.simplex_indices]
        return {"alpha": np.broadcast_to(alpha, self.count.shape)}, medians

    def compute_pymc_log_marginal_likelihood(
        self, strengths: Tensor, strength_indices: np.ndarray
    ) -> Tensor:
        """Return Σ log B(alpha, count) over the simplex totals, minus that over the positions."""
        from bayesnb.families.pymc_distributions import compute_log_beta

        by_position = _count_distinct_terms(strength_indices, self.alpha, self.count)
        by_simplex = _count_distinct_terms(
            strength_indices[self.simplex_offsets[:-1]],
            self.sum_by_simplex(self.alpha),
            self.get_totals("mle"),
        )
        terms = np.concatenate([by_simplex, by_position * [1, 1, 1, -1]])
        indices, alpha, count, multiplicity = terms.T
        return (
            compute_log_beta(strengths[indices.astype(int)] * alpha, count) * multiplicity
        ).sum()


def _count_distinct_terms(
    strength_indices: np.ndarray, alpha: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """Return rows of (strength index, alpha, count, multiplicity) for the nonzero counts.

    A vocabulary repeats a few counts thousands of times, so there are few rows.
    """
    terms = np.stack(np.broadcast_arrays(strength_indices, alpha, count), axis=-1)[count > 0]
    return np.column_stack(np.unique(terms, axis=0, return_counts=True))


def compute_pseudo_counts(
    count: np.ndarray, alpha: np.ndarray, estimate: ClosedFormEstimate
) -> np.ndarray:
    """Return what an estimate's probabilities are proportional to."""
    if estimate == "mle":
        return count
    if estimate == "map":
        return np.maximum(count + (alpha - 1.0), 0.0)
    return count + alpha
