"""Poisson likelihood, Gamma prior, negative binomial predictive.

λ ~ Gamma(shape, rate),   x ~ Poisson(λ)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import gammaincinv, gammaln, xlogy

from bayesnb._kernels import poisson as kernels
from bayesnb._kernels.multinomial import MAX_COUNT
from bayesnb._utils.arrays import divide_or_default, subtract_and_clip
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb.data.blocks import Block, SparseBlock, validate_counts
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import Family, PointEstimate
from bayesnb.families.count_table import add_tabulated_values
from bayesnb.families.distribution import FactorizedDistribution, WeightDelta
from bayesnb.families.elicitation import combine_priors, validate_moments
from bayesnb.families.factorized import FactorizedPosterior
from bayesnb.families.links import Link, PoissonLikelihood
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors, VariableSpec
from bayesnb.families.special import (
    compute_log_gamma_cumulants,
    compute_log_rising_factorial,
    sample_log_gamma,
)

_BY_CLASS = ("class", "feature")


@dataclass(frozen=True, repr=False)
class Poisson(Family):
    """Independent count features with a Gamma prior on each rate.

    Parameters
    ----------
    shape : float or mapping, default=1
        The prior's shape: a number, or a mapping by class, by column or by both.
    rate : float or mapping, optional
        The prior's rate. The default puts the prior mean at the column's mean.

    References
    ----------
    Gelman et al., Bayesian Data Analysis, 3rd edition, section 2.6.
    """

    format_key = "poisson"
    likelihood_name = "poisson"
    feature_kinds = ("count",)
    statistics_specs = {
        "count": ArraySpec(_BY_CLASS, minimum=0),
        "total": ArraySpec(_BY_CLASS, minimum=0),
        "log_factorial_sum": ArraySpec(_BY_CLASS),
    }
    prior_specs = {
        "shape": ArraySpec(_BY_CLASS, is_positive=True),
        "rate": ArraySpec(_BY_CLASS, is_positive=True),
    }

    shape: Prior = 1.0
    rate: Prior = None

    @classmethod
    def from_moments(cls, mean: Prior, prior_sample_size: Prior) -> Self:
        """Return the prior of having seen some rows with this mean count.

        Parameters
        ----------
        mean : float or mapping
            A number, or a mapping by class, by column or by both.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class.

        Returns
        -------
        family : Poisson
        """
        mean, size = validate_moments(cls, mean=mean, prior_sample_size=prior_sample_size)
        return cls(
            combine_priors(lambda m, n: m * n, mean, size),
            combine_priors(lambda _, n: n, mean, size),
        )

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return NumericEncoder.from_table(table, columns, previous, "count")

    def compute_statistics(
        self, block: Block, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        if isinstance(block, SparseBlock):
            validate_counts(block)
            x = np.nan_to_num(block.values.astype(np.float64))
            missing_weights = block.sum_by_class(np.isnan(block.values), row_weights)
            return {
                "count": subtract_and_clip(row_weights.class_totals[:, None], missing_weights),
                "total": block.sum_by_class(x, row_weights),
                "log_factorial_sum": block.sum_by_class(gammaln(x + 1), row_weights),
            }
        arrays = kernels.compute_statistics(
            block, row_weights.class_indices, row_weights.weights, row_weights.class_count
        )
        if arrays is None:
            validate_counts(block)
        return dict(zip(self.statistics_specs, arrays or (), strict=True))

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        mean = (statistics["total"].sum(axis=0) + 1) / (statistics["count"].sum(axis=0) + 1)
        shape = resolver.resolve(self, "shape")
        return {"shape": shape, "rate": resolver.resolve(self, "rate", shape / mean)}

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        return {name: values * strength for name, values in prior.items()}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> PoissonPosterior:
        return PoissonPosterior(self, statistics, prior, info)


@dataclass(frozen=True, eq=False)
class PoissonPosterior(FactorizedPosterior):
    variable_spec = VariableSpec("poisson", "poisson_column")
    strength_name = "shape"

    @cached_property
    def shape(self) -> np.ndarray:
        return self.prior["shape"] + self.statistics["total"]

    @cached_property
    def rate(self) -> np.ndarray:
        return self.prior["rate"] + self.statistics["count"]

    def update_statistics(self, x: np.ndarray, weight_delta: WeightDelta) -> Arrays:
        return {
            "count": subtract_and_clip(self.statistics["count"], -weight_delta),
            "total": subtract_and_clip(self.statistics["total"], -weight_delta * x),
        }

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        mean = self.shape / self.rate
        if estimate == "mle":
            return {
                "rate": divide_or_default(self.statistics["total"], self.statistics["count"], mean)
            }
        return {"rate": np.maximum(self.shape - 1, 0) / self.rate if estimate == "map" else mean}

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        log_rates = sample_log_gamma(rng, self.shape, draw_count) - np.log(self.rate)
        return {"rate": np.exp(np.maximum(log_rates, -690.0))}

    def compute_quantiles(self, level: float) -> Arrays:
        return {"rate": gammaincinv(self.shape, level) / self.rate}

    def get_prior_sample_sizes(self) -> Arrays:
        return {"rate": self.prior["rate"]}

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        from scipy import stats

        index = class_index, position
        return {"rate": stats.gamma(self.shape[index], scale=1 / self.rate[index])}

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        return (
            compute_log_rising_factorial(self.prior["shape"], self.statistics["total"])
            + self.prior["shape"] * np.log(self.prior["rate"])
            - self.shape * np.log(self.rate)
            - self.statistics["log_factorial_sum"]
        ).sum(axis=0)

    def build_distribution(self, parameters: Arrays) -> PoissonDistribution:
        return PoissonDistribution(parameters)

    def build_predictive(self) -> NegativeBinomialDistribution:
        return NegativeBinomialDistribution({"shape": self.shape, "rate": self.rate})

    def build_loo_predictive(self) -> _HeldOutDistribution:
        return _HeldOutDistribution(self.statistics | self.prior)

    def compute_value_cumulants(self, x: np.ndarray) -> np.ndarray:
        a, b, psi = self.shape, self.rate, compute_log_gamma_cumulants(self.shape)
        first = x * (psi[0] - np.log(b)) - a / b - gammaln(x + 1)
        second = x**2 * psi[1] - 2 * x / b + a / b**2
        return np.stack([first, second, x**3 * psi[2] + 3 * x / b**2 - 2 * a / b**3])

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        def compute_values(counts: np.ndarray) -> np.ndarray:
            rows = np.repeat(counts[:, None], self.info.feature_count, axis=1)
            return self.compute_feature_cumulants(rows, weight_delta).values

        if isinstance(weight_delta, np.ndarray) or not add_tabulated_values(
            compute_values, block, out, self, weight_delta
        ):
            super().add_cumulants(block, weight_delta, out)

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        return {} if (variables["rate"] >= 0).all() else {"rate": ">= 0"}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        from scipy import stats

        shape, rate = self.prior["shape"], self.prior["rate"]
        return {"rate": stats.gamma.logpdf(variables["rate"], shape, scale=1 / rate)}

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        import pymc as pm

        shape, rate = self.prior["shape"], self.prior["rate"]
        return {"rate": builder.add_variable("rate", pm.Gamma, shape, rate)}

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        import pytensor.tensor as pt

        statistics, rate = self.statistics, variables["rate"]
        terms = pt.log(rate) * statistics["total"] - rate * statistics["count"]
        return terms.sum() - statistics["log_factorial_sum"].sum()

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        import pymc as pm

        row_indices, column_indices = np.nonzero(~np.isnan(block))
        x = block[row_indices, column_indices]
        rate = builder.select_elements(variables["rate"], row_indices, column_indices)
        if (x % 1).any():  # pm.Poisson would truncate them.
            builder.add_potential(pm.math.log(rate) * x - rate - gammaln(x + 1), row_indices)
        else:
            builder.add_observed(pm.Poisson, [rate], x.astype(int), row_indices, column_indices)

    def build_hierarchical_prior(
        self, pooling: bool, strength_indices: np.ndarray
    ) -> tuple[Arrays, np.ndarray] | None:
        if not pooling:
            return None
        pooled_rate = self.pool_classes().get_point_estimate("mean")["rate"]
        ones = np.ones(self.prior["shape"].shape)
        return {"shape": ones, "rate": ones / pooled_rate}, self.prior["shape"].mean(axis=0)

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        total, count = group_statistics["total"], group_statistics["count"]
        likelihood = PoissonLikelihood(total, count, self.prior["shape"], self.prior["rate"])
        return [Link("rate", likelihood, lambda eta: np.exp(eta.clip(-690, 300)))]

    def compute_pymc_log_marginal_likelihood(
        self, strengths: Tensor, strength_indices: np.ndarray
    ) -> Tensor:
        import pytensor.tensor as pt

        from bayesnb.families.pymc_distributions import compute_log_beta

        count, total = self.statistics["count"], self.statistics["total"]
        rate = strengths * self.prior["rate"]
        # A class without observations contributes a constant; the substitutes avoid log B(a, 0).
        log_beta = compute_log_beta(strengths, np.where(total > 0, total, 1.0)) * (total > 0)
        prior_term = strengths * pt.log1p(count / rate)
        data_term = pt.log1p(rate / np.where(count > 0, count, 1.0)) * total
        return -(log_beta + prior_term + data_term).sum()


@dataclass(frozen=True, eq=False)
class _CountDistribution(FactorizedDistribution):
    def validate_values(self, block: Block) -> None:
        validate_counts(block)

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        def compute_values(counts: np.ndarray) -> np.ndarray:
            return self.select_features(
                np.arange(block.shape[1])[:, None]
            ).compute_value_log_density(counts)

        if not add_tabulated_values(compute_values, block, out, self, "log density"):
            super().add_log_density(block, out)


@dataclass(frozen=True, eq=False)
class PoissonDistribution(_CountDistribution):
    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        rate = self.parameters["rate"]
        return xlogy(x, rate) - rate - gammaln(x + 1)

    def sample_values(self, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(self.parameters["rate"], MAX_COUNT / 2))

    def compute_means(self) -> np.ndarray:
        return self.parameters["rate"]


@dataclass(frozen=True, eq=False)
class NegativeBinomialDistribution(_CountDistribution):
    """The Poisson with its rate integrated over Gamma(shape, rate)."""

    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        shape, rate = self.parameters["shape"], self.parameters["rate"]
        log_coefficient = compute_log_rising_factorial(shape, x) - gammaln(x + 1)
        return log_coefficient - shape * np.log1p(1 / rate) - x * np.log1p(rate)

    def sample_values(self, rng: np.random.Generator) -> np.ndarray:
        rates = rng.standard_gamma(self.parameters["shape"]) / self.parameters["rate"]
        return PoissonDistribution({"rate": rates}).sample_values(rng)


@dataclass(frozen=True, eq=False)
class _HeldOutDistribution(_CountDistribution):
    """The predictive of x once one x is removed from the statistics."""

    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        shape = self.parameters["shape"] + subtract_and_clip(self.parameters["total"], x)
        rate = self.parameters["rate"] + subtract_and_clip(self.parameters["count"], 1.0)
        return NegativeBinomialDistribution(
            {"shape": shape, "rate": rate}
        ).compute_value_log_density(x)
