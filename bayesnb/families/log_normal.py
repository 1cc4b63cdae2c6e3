"""Log-normal likelihood: the Gaussian family on log x, with the Jacobian 1 / x in every density.

σ² ~ InverseGamma(shape, scale),   μ | σ² ~ Normal(mean, σ² / kappa),   log x ~ Normal(μ, σ²)
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb._utils.records import Arrays
from bayesnb.data.blocks import Block, to_dense, validate_finite, validate_values
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.distribution import WeightDelta, WeightedEvaluator
from bayesnb.families.elicitation import combine_priors, validate_moments
from bayesnb.families.gaussian import Gaussian, GaussianPosterior, QuadraticDistribution
from bayesnb.families.priors import Prior
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors, VariableSpec

_MAX_LOG_VALUE = 700.0
"""Bounds the heavy-tailed predictive's draws, which would overflow or underflow."""


@dataclass(frozen=True, repr=False)
class LogNormal(Gaussian):
    """Independent positive features whose natural logarithms are `Gaussian`.

    A value of zero or less is an error. For a column with zeros, use ``Hurdle(LogNormal())``.

    Parameters
    ----------
    mean, kappa, shape, scale : float or mapping, optional
        As for `Gaussian`, on the logarithms. `from_moments` takes the column's own units.
    """

    format_key = "log_normal"
    likelihood_name: ClassVar[Any] = "log_normal"

    @classmethod
    def from_moments(cls, mean: Prior, sd: Prior, prior_sample_size: Prior) -> Self:
        """Return the prior of having seen some rows with this mean and standard deviation.

        Parameters
        ----------
        mean, sd : float or mapping
            Of the values within a class, in the column's own units, and not of their logarithms.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class.

        Returns
        -------
        family : LogNormal
        """
        mean, sd = validate_moments(cls, mean=mean, sd=sd)
        log_sd = combine_priors(lambda m, s: math.sqrt(math.log1p((s / m) ** 2)), mean, sd)
        log_mean = combine_priors(lambda m, s: math.log(m) - s * s / 2, mean, log_sd)
        return super().from_moments(log_mean, log_sd, prior_sample_size)

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return NumericEncoder.from_table(table, columns, previous, accepts_sparse=False)

    def compute_statistics(
        self, block: Block, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        return super().compute_statistics(_compute_logarithms(block), row_weights, info)

    def get_constant_values(self, statistics: Arrays) -> np.ndarray:
        return np.exp(super().get_constant_values(statistics))

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> LogNormalPosterior:
        return LogNormalPosterior(self, statistics, prior, info)


def _validate_positive(block: Block) -> None:
    validate_finite(block)
    validate_values(
        block,
        lambda values: values <= 0,
        "numbers > 0 for LogNormal",
        "Use Hurdle(LogNormal()) for a column with zeros, or Gaussian() for negative numbers",
    )


def _compute_logarithms(block: Block) -> np.ndarray:
    block = to_dense(block)
    _validate_positive(block)
    return np.log(block, dtype=np.float64)


def _rename_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    return {f"log_{name}": value for name, value in parameters.items()}


@dataclass(frozen=True)
class _ExponentiatedMarginal:
    """The distribution of exp(z), with the methods of a SciPy distribution that plots call."""

    log_marginal: Any

    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def ppf(self, levels: Any) -> np.ndarray:
        return np.exp(np.minimum(self.log_marginal.ppf(levels), _MAX_LOG_VALUE))

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        logarithms = np.log(np.where(x > 0, x, 1.0))
        return np.where(x > 0, self.log_marginal.logpdf(logarithms) - logarithms, -np.inf)


@dataclass(frozen=True, eq=False)
class LogNormalPosterior(GaussianPosterior):
    """Its statistics and parameters are those of log x. The Jacobian has no parameter."""

    variable_spec = VariableSpec("log_normal", "log_normal_column")

    @cached_property
    def _log_posterior(self) -> GaussianPosterior:
        return GaussianPosterior(self.family, self.statistics, self.prior, self.info)

    def _sum_logarithms(self) -> np.ndarray:
        return (self.statistics["count"] * self.statistics["mean"]).sum(axis=0)

    def update_statistics(self, x: np.ndarray, weight_delta: WeightDelta) -> Arrays:
        return super().update_statistics(np.log(x), weight_delta)

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        median = np.exp(np.minimum(parameters["mean"], _MAX_LOG_VALUE))
        return {"median": median} | _rename_parameters(parameters)

    def get_prior_centers(self) -> Arrays:
        return self.tabulate_parameters(super().get_prior_centers())

    def get_prior_sample_sizes(self) -> Arrays:
        sizes = super().get_prior_sample_sizes()
        return {"median": sizes["mean"]} | _rename_parameters(sizes)

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        marginals = super().get_marginals(class_index, position)
        return {"median": _ExponentiatedMarginal(marginals["mean"])} | _rename_parameters(marginals)

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        return super().compute_log_marginal_likelihood() - self._sum_logarithms()

    def build_distribution(self, parameters: Arrays) -> LogQuadraticDistribution:
        return LogQuadraticDistribution(super().build_distribution(parameters).parameters)

    def build_predictive(self) -> LogQuadraticDistribution:
        return LogQuadraticDistribution(super().build_predictive().parameters)

    def build_loo_predictive(self) -> LogQuadraticDistribution:
        return LogQuadraticDistribution(super().build_loo_predictive().parameters)

    def compute_value_cumulants(self, x: np.ndarray) -> np.ndarray:
        cumulants = super().compute_value_cumulants(logarithms := np.log(x))
        cumulants[0] -= logarithms
        return cumulants

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        self._log_posterior.add_cumulants(
            logarithms := _compute_logarithms(block), weight_delta, out
        )
        out[0] -= np.nansum(logarithms, axis=1)

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        return super().compute_pymc_log_likelihood(variables) - self._sum_logarithms().sum()

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        import pymc as pm

        arguments = variables["mean"], pm.math.sqrt(variables["variance"])
        builder.add_observed_values(pm.LogNormal, arguments, block)


@dataclass(frozen=True, eq=False)
class LogQuadraticDistribution(QuadraticDistribution):
    """The distribution of x, where log x is Normal or Student t."""

    @cached_property
    def _log_distribution(self) -> QuadraticDistribution:
        return QuadraticDistribution(self.parameters)

    def validate_values(self, block: Block) -> None:
        _validate_positive(block)

    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        return super().compute_value_log_density(logarithms := np.log(x)) - logarithms

    def sample_values(self, rng: np.random.Generator) -> np.ndarray:
        return np.exp(np.clip(super().sample_values(rng), -_MAX_LOG_VALUE, _MAX_LOG_VALUE))

    def compute_means(self) -> np.ndarray:
        """The log Student t has no mean, so the log-normal of the same scale stands in for it."""
        location, coefficient, _, exponent = self._get_terms()
        squared_scale = 0.5 / coefficient / (1.0 if exponent is None else exponent - 0.5)
        return np.exp(np.minimum(location + squared_scale / 2, _MAX_LOG_VALUE))

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        self._log_distribution.add_log_density(logarithms := _compute_logarithms(block), out)
        out -= np.nansum(logarithms, axis=1)

    def build_weighted_evaluator(self, weights: np.ndarray, estimated: Self) -> WeightedEvaluator:
        evaluate = self._log_distribution.build_weighted_evaluator(
            weights, estimated._log_distribution
        )

        def add_weighted(block: np.ndarray, out: np.ndarray) -> bool:
            if evaluate is None or ((block <= 0) | np.isinf(block)).any():
                return False
            # The Jacobian is the same for every class, so centering removes it.
            return evaluate(np.log(block, dtype=np.float64), out)

        return add_weighted
