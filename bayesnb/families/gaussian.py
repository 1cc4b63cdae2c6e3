"""Normal likelihood, Normal-Inverse-Gamma prior, Student t predictive.

σ² ~ InverseGamma(shape, scale),   μ | σ² ~ Normal(mean, σ² / kappa),   x ~ Normal(μ, σ²)
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
from scipy.special import gammaincinv, stdtrit

from bayesnb._kernels import gaussian as kernels
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb.data.blocks import Block, SparseBlock, validate_finite
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families import moments
from bayesnb.families.base import Family, PointEstimate
from bayesnb.families.distribution import FactorizedDistribution, WeightDelta, WeightedEvaluator
from bayesnb.families.elicitation import combine_priors, repeat_for_labels, validate_moments
from bayesnb.families.factorized import FactorizedPosterior
from bayesnb.families.links import Link, NormalLikelihood
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.removal import subtract_moments_and_ranges
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors, VariableSpec
from bayesnb.families.special import compute_log_gamma_cumulants, compute_log_rising_factorial

LOG_2PI = np.log(2 * np.pi)
DEFAULT_SHAPE, DEFAULT_KAPPA = 3.0, 0.1
STATED_MEAN_KAPPA = 1.0
"""A stated mean is worth one row: the unit information prior."""
MLE_VARIANCE_FLOOR = 1e-9
"""Under "mle", a class without variance gets this fraction of its posterior mode."""
_BY_CLASS = ("class", "feature")
type _Polynomials = tuple[tuple[np.ndarray, ...], ...]


@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """Independent Normal features with a Normal-Inverse-Gamma prior.

    Each parameter is a number or a mapping by class, by column or by both. One that is None is
    scaled to the column, so that the column's units never matter.

    Parameters
    ----------
    mean : float or mapping, optional
        Prior mean of μ. The default is the column's mean.
    kappa : float or mapping, optional
        Worth of `mean` in rows. The default is 1 for a stated mean, and otherwise 0.1 ×
        within-class variance / total variance.
    shape, scale : float or mapping, optional
        σ² ~ InverseGamma(shape, scale). The defaults are 3 and shape × within-class variance.
        If `scale` is given, `kappa` defaults to 0.1 and `shape` to 1.

    References
    ----------
    Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.3.
    """

    format_key = "gaussian"
    likelihood_name = "normal"
    statistics_specs = moments.MOMENT_SPECS | moments.RANGE_SPECS
    prior_specs = {
        "mean": ArraySpec(_BY_CLASS),
        "kappa": ArraySpec(_BY_CLASS, is_positive=True),
        "shape": ArraySpec(_BY_CLASS, is_positive=True),
        "scale": ArraySpec(_BY_CLASS, is_positive=True),
    }

    mean: Prior = None
    kappa: Prior = None
    shape: Prior = None
    scale: Prior = None

    @classmethod
    def from_moments(cls, mean: Prior, sd: Prior, prior_sample_size: Prior) -> Self:
        """Return the prior of having seen some rows with this mean and standard deviation.

        Parameters
        ----------
        mean, sd : float or mapping
            Of the values within a class: a number, or a mapping by class, by column or by both.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class.

        Returns
        -------
        family : Gaussian
        """
        mean, sd, size = validate_moments(
            cls, "mean", mean=mean, sd=sd, prior_sample_size=prior_sample_size
        )
        return cls(
            mean,
            repeat_for_labels(size, mean),
            combine_priors(lambda _, n: n / 2, sd, size),
            combine_priors(lambda s, n: n * s * s / 2, sd, size),
        )

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return NumericEncoder.from_table(table, columns, previous)

    def compute_statistics(
        self, block: Block, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        return moments.compute_moments(block, row_weights)

    def add_statistics(self, first: Arrays, second: Arrays) -> Arrays:
        return moments.add_moments(first, second) | moments.add_ranges(first, second)

    def remove_statistics(self, total: Arrays, part: Arrays) -> Arrays:
        return subtract_moments_and_ranges(total, part)

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        # Without variance, the default scale would be zero.
        return {} if isinstance(self.scale, float) else moments.find_constant_features(statistics)

    def get_constant_values(self, statistics: Arrays) -> np.ndarray:
        return statistics["minimum"]

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        pooled = moments.pool_moments(statistics)
        total_variance = divide_or_default(pooled["sum_of_squares"], pooled["count"])
        within_variance = moments.compute_robust_within_variance(statistics, total_variance)
        is_data_scaled = self.scale is None
        variance_ratio = divide_or_default(within_variance, total_variance, 1.0)
        default_kappa = DEFAULT_KAPPA * (variance_ratio if is_data_scaled else 1.0)
        if is_data_scaled and self.mean is not None:
            is_stated = resolver.find_stated(self, "mean")
            default_kappa = np.where(is_stated, STATED_MEAN_KAPPA, default_kappa)
        kappa = resolver.resolve(self, "kappa", default_kappa)
        shape = resolver.resolve(self, "shape", DEFAULT_SHAPE if is_data_scaled else 1.0)
        # Whatever the shape, the default scale expects the same variance.
        default_scale = (shape if is_data_scaled else DEFAULT_SHAPE) * within_variance
        return {
            "mean": resolver.resolve(self, "mean", pooled["mean"]),
            "kappa": kappa,
            "shape": shape,
            "scale": resolver.resolve(self, "scale", default_scale),
        }

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        return prior | {name: prior[name] * strength for name in ("kappa", "shape", "scale")}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> GaussianPosterior:
        return GaussianPosterior(self, statistics, prior, info)


@dataclass(frozen=True)
class NormalInverseGamma:
    mean: np.ndarray
    kappa: np.ndarray
    shape: np.ndarray
    scale: np.ndarray

    def compute_cumulant_polynomials(self) -> _Polynomials:
        """Return the cumulants of log Normal(x | μ, σ²) as polynomials in (x − mean)² / (2 scale).

        They are the derivatives at 0 of log E[Normal(x | μ, σ²) ** t]. Constants come first.
        """
        a = self.shape
        r = 1 / self.kappa
        psi = compute_log_gamma_cumulants(self.shape)
        first = (psi[0] - np.log(self.scale) - LOG_2PI - r) / 2, -a
        second = psi[1] / 4 + r * r / 2, 2 * a * r - 1, a
        third = psi[2] / 8 - r**3, (3 - 6 * a * r) * r, 1.5 - 6 * a * r, -2 * a
        return first, second, third


@dataclass(frozen=True, eq=False)
class GaussianPosterior(FactorizedPosterior):
    variable_spec = VariableSpec("gaussian", "gaussian_column")
    strength_name = "kappa"

    @cached_property
    def hyperparameters(self) -> NormalInverseGamma:
        """The conjugate update."""
        prior, count = self.prior, self.statistics["count"]
        kappa = prior["kappa"] + count
        deviation = self.statistics["mean"] - prior["mean"]
        mean_shift = deviation * (count / kappa)
        sum_of_squares = self.statistics["sum_of_squares"] + prior["kappa"] * deviation * mean_shift
        shape, scale = prior["shape"] + count / 2, prior["scale"] + sum_of_squares / 2
        return NormalInverseGamma(prior["mean"] + mean_shift, kappa, shape, scale)

    def update_statistics(self, x: np.ndarray, weight_delta: WeightDelta) -> Arrays:
        return moments.update_moments(self.statistics, np.clip(x, -1e153, 1e153), weight_delta)

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        posterior = self.hyperparameters
        mode = posterior.scale / (posterior.shape + 1.5)
        if estimate == "map":
            return {"mean": posterior.mean, "variance": mode}
        variance = divide_or_default(posterior.scale, posterior.shape - 1, mode)
        if estimate == "mean":
            return {"mean": posterior.mean, "variance": variance}
        count = self.statistics["count"]
        sum_of_squares = self.statistics["sum_of_squares"]
        sample_variance = divide_or_default(sum_of_squares, count)
        sample_variance = np.where(sum_of_squares > 0, sample_variance, MLE_VARIANCE_FLOOR * mode)
        return {
            "mean": np.where(count > 0, self.statistics["mean"], posterior.mean),
            "variance": np.where(count > 0, sample_variance, variance),
        }

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        posterior = self.hyperparameters
        size = (draw_count, *posterior.mean.shape)
        variance = posterior.scale / np.maximum(rng.standard_gamma(posterior.shape, size), 1e-100)
        mean = posterior.mean + np.sqrt(variance / posterior.kappa) * rng.standard_normal(size)
        return {"mean": mean, "variance": variance}

    def compute_quantiles(self, level: float) -> Arrays:
        posterior = self.hyperparameters
        mean_scale = np.sqrt(posterior.scale / (posterior.shape * posterior.kappa))
        return {
            "mean": posterior.mean + mean_scale * stdtrit(2 * posterior.shape, level),
            "variance": posterior.scale / gammaincinv(posterior.shape, 1 - level),
        }

    def get_prior_centers(self) -> Arrays:
        return {"mean": self.prior["mean"], "variance": self.prior["scale"] / self.prior["shape"]}

    def get_prior_sample_sizes(self) -> Arrays:
        return {"mean": self.prior["kappa"], "variance": 2 * self.prior["shape"]}

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        from scipy import stats

        posterior, index = self.hyperparameters, (class_index, position)
        shape, scale = posterior.shape[index], posterior.scale[index]
        mean_scale = np.sqrt(scale / (shape * posterior.kappa[index]))
        return {
            "mean": stats.t(2 * shape, posterior.mean[index], mean_scale),
            "variance": stats.invgamma(shape, scale=scale),
        }

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        prior = self.prior
        posterior = self.hyperparameters
        half_count = self.statistics["count"] / 2
        return (
            compute_log_rising_factorial(prior["shape"], half_count)
            + prior["shape"] * np.log(prior["scale"])
            - posterior.shape * np.log(posterior.scale)
            + np.log(prior["kappa"] / posterior.kappa) / 2
            - half_count * LOG_2PI
        ).sum(axis=0)

    def build_distribution(self, parameters: Arrays) -> QuadraticDistribution:
        """Return Normal(mean, variance)."""
        variance = parameters["variance"]
        log_normalizer = -(np.log(variance) + LOG_2PI) / 2
        return QuadraticDistribution.from_terms(parameters["mean"], 0.5 / variance, log_normalizer)

    def build_predictive(self) -> QuadraticDistribution:
        """Return Student t: 2 shape degrees of freedom, squared scale (κ + 1) scale / (κ shape)."""
        posterior = self.hyperparameters
        coefficient = posterior.kappa / (posterior.kappa + 1) / (2 * posterior.scale)
        log_normalizer = (
            compute_log_rising_factorial(posterior.shape, 0.5) + np.log(coefficient / np.pi) / 2
        )
        return QuadraticDistribution.from_terms(
            posterior.mean, coefficient, log_normalizer, posterior.shape + 0.5
        )

    def build_loo_predictive(self) -> QuadraticDistribution:
        """Return 1 / E[1 / p(x | θ)], which is also a power of a quadratic."""
        posterior, count = self.hyperparameters, self.statistics["count"]
        shape = np.where(count >= 1, posterior.shape - 0.5, 1.0)
        kappa = np.where(count >= 1, self.prior["kappa"] + (count - 1), 1.0)
        coefficient = np.where(count >= 1, posterior.kappa / kappa / (2 * posterior.scale), 0.0)
        squared_height = kappa / posterior.kappa / (2 * np.pi * posterior.scale)
        log_normalizer = compute_log_rising_factorial(shape, 0.5) + np.log(squared_height) / 2
        return QuadraticDistribution.from_terms(
            posterior.mean, -coefficient, log_normalizer, -shape
        )

    def compute_value_cumulants(self, x: np.ndarray) -> np.ndarray:
        posterior = self.hyperparameters
        q = np.minimum(np.abs(x - posterior.mean) * np.sqrt(0.5 / posterior.scale), 1e40) ** 2
        polynomials = posterior.compute_cumulant_polynomials()
        return np.stack([reduce(lambda total, c: total * q + c, p[::-1]) for p in polynomials])

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        is_tabulated = not isinstance(weight_delta, np.ndarray) and weight_delta in (0, 1)
        if is_tabulated and not isinstance(block, SparseBlock):
            has_row = bool(weight_delta)
            packed = self.get_or_compute(
                ("cumulants", has_row), partial(self._pack_cumulants, has_row)
            )
            if kernels.add_cumulants(block, packed, has_row, out):
                return
        super().add_cumulants(block, weight_delta, out)

    def build_variance_evaluator(self, factors: np.ndarray) -> WeightedEvaluator:
        packed = self._pack_cumulants(False)
        packed[..., 2:] *= factors[..., None]

        def add_variances(block: np.ndarray, out: np.ndarray) -> bool:
            cumulants = np.zeros((3, *out.shape))
            is_done = kernels.add_cumulants(block, packed, False, cumulants)
            out += np.maximum(cumulants[1], 0.0)
            return is_done

        return add_variances

    def _pack_cumulants(self, has_row: bool) -> np.ndarray:
        """With z as in the predictive, observing x multiplies the scale by 1 + z, which leaves
        polynomials in κ / (κ + 1) × z / (1 + z).
        """
        before = self.hyperparameters
        if not has_row:
            polynomials = before.compute_cumulant_polynomials()
            return kernels.pack_cumulant_polynomials(before.mean, 0.5 / before.scale, polynomials)
        after = NormalInverseGamma(before.mean, before.kappa + 1, before.shape + 0.5, before.scale)
        ratio = before.kappa / after.kappa
        polynomials = tuple(
            tuple(coefficient * ratio**power for power, coefficient in enumerate(polynomial))
            for polynomial in after.compute_cumulant_polynomials()
        )
        return kernels.pack_cumulant_polynomials(
            before.mean, ratio / (2 * before.scale), polynomials
        )

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        return {} if (variables["variance"] > 0).all() else {"variance": "> 0"}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        from scipy import stats

        prior, variance = self.prior, variables["variance"]
        mean_scale = np.sqrt(variance / prior["kappa"])
        return {
            "mean": stats.norm.logpdf(variables["mean"], prior["mean"], mean_scale),
            "variance": stats.invgamma.logpdf(variance, prior["shape"], scale=prior["scale"]),
        }

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        import pymc as pm

        from bayesnb.families.pymc_distributions import NonCenteredTransform

        prior, posterior = self.prior, self.hyperparameters
        variance = builder.add_variable("variance", pm.InverseGamma, prior["shape"], prior["scale"])
        transform = NonCenteredTransform(posterior.mean, np.sqrt(prior["kappa"] / posterior.kappa))
        mean_scale = pm.math.sqrt(variance / prior["kappa"])
        mean = builder.add_variable(
            "mean", pm.Normal, prior["mean"], mean_scale, default_transform=transform
        )
        return {"mean": mean, "variance": variance}

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        import pytensor.tensor as pt

        count, variance = self.statistics["count"], variables["variance"]
        deviation = variables["mean"] - self.statistics["mean"]
        sum_of_squares = deviation**2 * count + self.statistics["sum_of_squares"]
        return -(pt.log(2 * np.pi * variance) * count + sum_of_squares / variance).sum() / 2

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        import pymc as pm

        arguments = variables["mean"], pm.math.sqrt(variables["variance"])
        builder.add_observed_values(pm.Normal, arguments, block)

    def build_hierarchical_prior(
        self, pooling: bool, strength_indices: np.ndarray
    ) -> tuple[Arrays, np.ndarray] | None:
        if not pooling:
            return None
        pooled = moments.pool_moments(self.statistics)
        total_variance = divide_or_default(pooled["sum_of_squares"], pooled["count"])
        within_variance = moments.compute_robust_within_variance(self.statistics, total_variance)
        # At this kappa, class means vary as widely as the column. The median over the classes is
        # robust to one class's outlier.
        log_ratios = np.log(divide_or_default(within_variance, total_variance, 1.0))
        ones = np.ones(self.prior["kappa"].shape)
        mean = self.pool_classes().get_point_estimate("mean")["mean"] * ones
        return self.prior | {"mean": mean, "kappa": ones}, np.exp(np.median(log_ratios, axis=0))

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        prior, center = dict(self.prior), self.hyperparameters.mean
        count, squares = group_statistics["count"], group_statistics["sum_of_squares"].sum(axis=0)
        # The least class variance is robust to one class's outlier.
        variance = (self.hyperparameters.scale / self.hyperparameters.shape).min(axis=0)
        # The fraction of the variance within classes that is also within groups.
        overall = moments.compute_within_variance(self.statistics, variance)
        degrees_of_freedom = np.maximum(count - 1, 0).sum(axis=(0, 1))
        ratio = np.minimum((squares.sum(axis=0) / overall + 1e-9) / (degrees_of_freedom + 1e-9), 1)
        unit, options = np.sqrt(variance * ratio), self.family.get_options()
        if options.get("scale") is None:  # The defaults were scaled to all groups together.
            prior["scale"] = prior["scale"] * ratio
            if options.get("mean") is None and options.get("kappa") is None:
                prior["kappa"] = prior["kappa"] * ratio
        likelihood = NormalLikelihood(
            count * (group_statistics["mean"] - center) / unit,
            count,
            prior["kappa"] * (prior["mean"] - center) / unit,
            prior["kappa"],
            prior["shape"] + (count.sum(axis=0) + 1) / 2,
            (prior["scale"] + squares / 2) / unit**2,
            ratio**-0.5,
        )
        return [Link("mean", likelihood, lambda eta: center + unit * eta, unit=unit)]

    def scale_hierarchical_prior(self, multipliers: Any) -> Arrays:
        """Only the means are pooled."""
        return self.prior | {"kappa": self.prior["kappa"] * multipliers}

    def compute_pymc_log_marginal_likelihood(
        self, strengths: Tensor, strength_indices: np.ndarray
    ) -> Tensor:
        import pytensor.tensor as pt

        prior, statistics, count = self.prior, self.statistics, self.statistics["count"]
        shrinkage = strengths / (strengths + count)
        # The posterior scale is its limit at a strength of 0, times 1 + shrinkage × coefficient.
        coefficient = count * (statistics["mean"] - prior["mean"]) ** 2
        coefficient /= 2 * prior["scale"] + statistics["sum_of_squares"]
        log_scale_term = pt.log1p(shrinkage * coefficient) * self.hyperparameters.shape
        return (pt.log(shrinkage) / 2 - log_scale_term).sum()


@dataclass(frozen=True, eq=False)
class QuadraticDistribution(FactorizedDistribution):
    """A Normal or Student t density in terms of z = quadratic_coefficient × (x − location)².

    The log density is ``log_normalizer - z``, or ``log_normalizer - exponent * log(1 + z)``.
    """

    @classmethod
    def from_terms(
        cls,
        location: np.ndarray,
        quadratic_coefficient: np.ndarray,
        log_normalizer: np.ndarray,
        exponent: np.ndarray | None = None,
    ) -> QuadraticDistribution:
        parameters = {
            "location": location,
            "quadratic_coefficient": quadratic_coefficient,
            "log_normalizer": log_normalizer,
        }
        return cls(parameters if exponent is None else parameters | {"exponent": exponent})

    def _get_terms(self) -> tuple[Any, ...]:
        names = "location", "quadratic_coefficient", "log_normalizer", "exponent"
        return tuple(map(self.parameters.get, names))

    def validate_values(self, block: Block) -> None:
        validate_finite(block)

    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        location, coefficient, log_normalizer, exponent = self._get_terms()
        z = np.minimum(np.abs(x - location) * np.sqrt(np.abs(coefficient)), 1e150) ** 2
        if exponent is None:
            return log_normalizer - z
        return log_normalizer - exponent * np.log1p(np.maximum(np.sign(coefficient) * z, 1e-16 - 1))

    def sample_values(self, rng: np.random.Generator) -> np.ndarray:
        location, coefficient, _, exponent = self._get_terms()
        precision = 2 * coefficient
        if exponent is not None:
            precision *= np.maximum(rng.standard_gamma(exponent - 0.5), 1e-100)
        return location + rng.standard_normal(location.shape) / np.sqrt(precision)

    def compute_means(self) -> np.ndarray:
        return self.parameters["location"]

    @cached_property
    def _packed(self) -> np.ndarray:
        return kernels.pack_density_parameters(*self._get_terms())

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        is_normal = "exponent" not in self.parameters
        if isinstance(block, SparseBlock) or not kernels.add_log_densities(
            block, self._packed, is_normal, out
        ):
            super().add_log_density(block, out)

    def build_weighted_evaluator(
        self, weights: np.ndarray, estimated: Self
    ) -> WeightedEvaluator | None:
        if "exponent" not in self.parameters:
            return None
        location, coefficient, log_normalizer, exponent = self._get_terms()
        normal_terms = () if estimated is self else estimated._get_terms()[:3]
        packed = kernels.pack_weighted_student_t(
            location, coefficient, log_normalizer, exponent, weights, *normal_terms
        )
        return lambda block, out: kernels.add_weighted_student_t(block, packed, out)
