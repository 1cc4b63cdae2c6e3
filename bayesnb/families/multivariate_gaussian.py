"""Multivariate Normal likelihood, Normal-Inverse-Wishart prior, multivariate Student t predictive.

Σ ~ InverseWishart(degrees_of_freedom, scale),  μ | Σ ~ Normal(mean, Σ / kappa),  x ~ Normal(μ, Σ)

The distribution of d of the D features is again of this form, with the matching parts of `mean` and
`scale` and with D − d fewer degrees of freedom. That marginalizes missing values exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import multigammaln

from bayesnb._utils.arrays import divide_or_default, subtract_and_clip
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.parallel import single_threaded_blas
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb._utils.validation import validate_positive_float
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import moments
from bayesnb.families.base import (
    SINGLE_VALUE_REASON,
    ClosedFormEstimate,
    Family,
    PointEstimate,
    Posterior,
)
from bayesnb.families.distribution import FeatureValues, WeightDelta
from bayesnb.families.elicitation import validate_moments
from bayesnb.families.elliptical import (
    Distances,
    EllipticalDistribution,
    compute_normal_log_density,
    compute_outer,
    compute_student_log_density,
    get_diagonal,
    group_rows,
    update_distances,
)
from bayesnb.families.gaussian import (
    DEFAULT_KAPPA,
    DEFAULT_SHAPE,
    LOG_2PI,
    MLE_VARIANCE_FLOOR,
    STATED_MEAN_KAPPA,
)
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.removal import subtract_scatter, subtract_sums
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors
from bayesnb.families.special import compute_log_gamma_cumulants

_VECTORS, _MATRICES = ("class", "feature"), ("class", "feature", "feature")


@dataclass(frozen=True, repr=False)
class MultivariateGaussian(Family):
    """Correlated Normal features with a Normal-Inverse-Wishart prior for each class.

    A training row with a missing value in any of the columns is left out of this family's
    statistics, and `describe` shows how many are. Prediction marginalizes missing values exactly.

    Parameters
    ----------
    mean : float or mapping, optional
        Prior mean of μ, by class, by column or by both. The default is each column's mean.
    kappa : float, optional
        Worth of `mean` in rows. The default is 0.1 if `scale` is given. Otherwise it is 1 for a
        class whose means are all stated, and else 0.1 × within-class variance / total variance,
        as a harmonic mean over the columns.
    degrees_of_freedom : float, optional
        Must exceed D − 1 for D columns. The default, 2 D + 4, gives the scale a worth of D + 5
        rows, so that there may be more columns than rows.
    scale : float or array-like of shape (D, D), optional
        The Inverse-Wishart's scale matrix, or a multiple of the identity. The default is diagonal:
        (degrees_of_freedom − D + 1) × each column's within-class variance.

    References
    ----------
    Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.6.
    """

    format_key = "multivariate_gaussian"
    likelihood_name = "normal"
    statistics_specs = {
        "count": ArraySpec(("class",), minimum=0),
        "incomplete_count": ArraySpec(("class",), minimum=0),
        "missing_count": ArraySpec(_VECTORS, minimum=0),
        "mean": ArraySpec(_VECTORS),
        "scatter": ArraySpec(_MATRICES),
    }
    prior_specs = {
        "mean": ArraySpec(_VECTORS),
        "kappa": ArraySpec(("class",), is_positive=True),
        "degrees_of_freedom": ArraySpec(("class",), is_positive=True),
        "scale": ArraySpec(_MATRICES),
    }

    mean: Prior = None
    kappa: float | None = None
    degrees_of_freedom: float | None = None
    scale: Any = None

    @classmethod
    def from_moments(
        cls, mean: Prior, sd: Sequence[float], prior_sample_size: float, correlation: Any = 0.0
    ) -> Self:
        """Return the prior under which each column has that of `Gaussian.from_moments`.

        Parameters
        ----------
        mean : float or mapping
            A number, or a mapping by class, by column or by both.
        sd : sequence of float
            Each column's standard deviation within a class, in the order of the columns.
        prior_sample_size : float
            The prior's worth in rows of each class.
        correlation : float or array-like of shape (D, D), default=0
            Of every pair of columns, or their matrix.

        Returns
        -------
        family : MultivariateGaussian
        """
        name = "MultivariateGaussian.from_moments"
        (mean,) = validate_moments(cls, "mean", mean=mean)
        size = validate_positive_float(prior_sample_size, f"{name}: prior_sample_size")
        if np.ndim(sd) != 1 or not len(sd):
            raise ValueError(f"{name}: sd must list a number for each column; got {sd!r}.")
        deviations = np.array([validate_positive_float(value, f"{name}: sd") for value in sd])
        matrix = np.array(correlation, float)
        matrix = matrix if matrix.ndim else np.where(np.eye(len(sd)), 1.0, matrix)
        is_square = matrix.shape == (len(sd), len(sd))
        if not (
            is_square and np.allclose(matrix.diagonal(), 1) and _is_positive_definite(matrix[None])
        ):
            raise ValueError(
                f"{name}: correlation must give a positive definite correlation matrix of "
                f"{len(sd)} columns; got {correlation!r}."
            )
        scale = _validate_scale_matrix(size * matrix * np.outer(deviations, deviations))
        return cls(mean, size, size + len(sd) - 1, scale)

    def validate_options(self) -> Self:
        validated = Family.validate_options(
            replace(self, kappa=None, degrees_of_freedom=None, scale=None)
        )
        numbers = {
            name: validate_positive_float(value, f"MultivariateGaussian.{name}")
            for name in ("kappa", "degrees_of_freedom", "scale")
            if (value := getattr(self, name)) is not None
            and (name != "scale" or not np.ndim(value))
        }
        if np.ndim(self.scale):
            return replace(validated, **numbers, scale=_validate_scale_matrix(self.scale))
        return replace(validated, **numbers)

    def compute_statistics(
        self, block: np.ndarray, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        class_count, feature_count = row_weights.class_count, block.shape[1]
        check_available_memory(
            8 * 8.0 * class_count * feature_count**2,
            f"MultivariateGaussian on {feature_count:,} columns and {class_count:,} classes",
            "Use Gaussian, or smaller groups of columns.",
        )
        is_missing = np.isnan(block)
        is_incomplete = is_missing.any(axis=1)
        incomplete_weights = row_weights[np.flatnonzero(is_incomplete)].weight_matrix
        if is_incomplete.any():
            block = block[~is_incomplete]
            row_weights = row_weights[np.flatnonzero(~is_incomplete)]
        marginal = moments.compute_moments(block, row_weights)
        weighted = block - marginal["mean"][row_weights.class_indices]
        weighted *= np.sqrt(row_weights.weights)[:, None]
        scatter = np.zeros((class_count, feature_count, feature_count))
        with single_threaded_blas:
            for class_index, rows in group_rows(row_weights.class_indices):
                scatter[class_index] = weighted[rows].T @ weighted[rows]
        return {
            "count": marginal["count"][:, 0],
            "incomplete_count": incomplete_weights.sum(axis=1),
            "missing_count": incomplete_weights @ is_missing[is_incomplete],
            "mean": marginal["mean"],
            "scatter": scatter,
        }

    def add_statistics(self, first: Arrays, second: Arrays) -> Arrays:
        count = first["count"] + second["count"]
        deviation = second["mean"] - first["mean"]
        fraction = divide_or_default(second["count"], count)
        between = (first["count"] * fraction)[:, None, None] * compute_outer(deviation)
        return {
            "count": count,
            "incomplete_count": first["incomplete_count"] + second["incomplete_count"],
            "missing_count": first["missing_count"] + second["missing_count"],
            "mean": first["mean"] + fraction[:, None] * deviation,
            "scatter": first["scatter"] + second["scatter"] + between,
        }

    def remove_statistics(self, total: Arrays, part: Arrays) -> Arrays:
        counts = {name: total[name] for name in ("incomplete_count", "missing_count")}
        return subtract_sums(counts, part, self.statistics_specs) | subtract_scatter(total, part)

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        if self.scale is not None:
            return {}
        means = statistics["mean"][statistics["count"] > 0]
        if not len(means):
            return dict.fromkeys(
                range(info.feature_count), "no row has all of the family's columns"
            )
        varies = get_diagonal(statistics["scatter"]).any(axis=0) | (means != means[0]).any(axis=0)
        return dict.fromkeys(np.flatnonzero(~varies).tolist(), SINGLE_VALUE_REASON)

    def get_constant_values(self, statistics: Arrays) -> np.ndarray:
        return statistics["mean"][statistics["count"].argmax()]

    def validate_statistics(self, statistics: Arrays, info: FeatureInfo) -> None:
        if not statistics["count"].any():
            column = info.feature_labels[int(statistics["missing_count"].sum(axis=0).argmax())]
            raise ValueError(
                "MultivariateGaussian requires a training row without missing values; got none. "
                f"Column {column!r} has the most missing values: give it another family."
            )

    def describe_statistics(self, statistics: Arrays) -> str:
        return f"incomplete training rows left out: {statistics['incomplete_count'].sum():,.12g}"

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        size = resolver.info.feature_count
        marginal = {
            "count": np.repeat(statistics["count"][:, None], size, axis=1),
            "mean": statistics["mean"],
            "sum_of_squares": get_diagonal(statistics["scatter"]),
        }
        pooled = moments.pool_moments(marginal)
        total_variance = divide_or_default(pooled["sum_of_squares"], pooled["count"])
        within_variance = moments.compute_robust_within_variance(marginal, total_variance)
        degrees_of_freedom = self.degrees_of_freedom or 2 * size - 2 + 2 * DEFAULT_SHAPE
        if degrees_of_freedom <= size - 1:
            raise ValueError(
                f"MultivariateGaussian.degrees_of_freedom must exceed {size - 1} for {size} "
                f"columns; got {degrees_of_freedom}."
            )
        kappa = np.asarray(self.kappa or DEFAULT_KAPPA)
        if self.scale is None:
            scale = (degrees_of_freedom - size + 1) * within_variance[..., None] * np.eye(size)
            # The harmonic mean keeps a column with an outlier from widening the other classes.
            inverse_ratios = divide_or_default(total_variance, within_variance, 1.0)
            kappa = kappa if self.kappa else kappa / inverse_ratios.mean(axis=1)
            if self.kappa is None and self.mean is not None:
                is_stated = resolver.find_stated(self, "mean").all(axis=1)
                kappa = np.where(is_stated, STATED_MEAN_KAPPA, kappa)
            scale = scale if resolver.has_data else scale * np.nan
        else:
            scale = np.array(self.scale) if np.ndim(self.scale) else self.scale * np.eye(size)
            if len(scale) != size:
                raise ValueError(
                    f"MultivariateGaussian.scale must have shape {(size, size)}; got {scale.shape}."
                )
        return {
            "mean": resolver.resolve(self, "mean", pooled["mean"]),
            "kappa": kappa,
            "degrees_of_freedom": np.asarray(float(degrees_of_freedom)),
            "scale": scale,
        }

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        offset = prior["mean"].shape[1] - 1
        return prior | {
            "kappa": prior["kappa"] * strength,
            "degrees_of_freedom": (prior["degrees_of_freedom"] - offset) * strength + offset,
            "scale": prior["scale"] * strength,
        }

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> MultivariateGaussianPosterior:
        return MultivariateGaussianPosterior(self, statistics, prior, info)


def _is_positive_definite(matrices: np.ndarray) -> bool:
    """Also require symmetry. The test is on correlations, so it does not depend on units."""
    if not (np.isfinite(matrices).all() and (get_diagonal(matrices) > 0).all()):
        return False
    correlations = matrices / compute_outer(np.sqrt(get_diagonal(matrices)))
    return np.allclose(correlations, correlations.mT) and np.linalg.eigvalsh(correlations).min() > 0


def _validate_scale_matrix(scale: Any) -> tuple[tuple[float, ...], ...]:
    matrix = np.array(scale, dtype=float)
    is_square = matrix.ndim == 2 and matrix.shape == matrix.T.shape
    if not (is_square and _is_positive_definite(matrix[None])):
        raise ValueError(
            f"MultivariateGaussian.scale must be symmetric and positive definite; got {scale!r}."
        )
    return tuple(map(tuple, ((matrix + matrix.T) / 2).tolist()))


@dataclass(frozen=True, eq=False)
class MultivariateGaussianPosterior(Posterior):
    @property
    def size(self) -> int:
        return self.statistics["mean"].shape[1]

    @cached_property
    def hyperparameters(self) -> Arrays:
        """The conjugate update, with the keys of the prior."""
        prior, count = self.prior, self.statistics["count"]
        kappa = prior["kappa"] + count
        deviation = self.statistics["mean"] - prior["mean"]
        between = (prior["kappa"] * count / kappa)[:, None, None] * compute_outer(deviation)
        return {
            "mean": prior["mean"] + (count / kappa)[:, None] * deviation,
            "kappa": kappa,
            "degrees_of_freedom": prior["degrees_of_freedom"] + count,
            "scale": prior["scale"] + self.statistics["scatter"] + between,
        }

    @cached_property
    def _scale_form(self) -> EllipticalDistribution:
        return EllipticalDistribution(self.hyperparameters["mean"], self.hyperparameters["scale"])

    def validate_arrays(self) -> None:
        if (self.prior["degrees_of_freedom"] <= self.size - 1).any():
            raise ValueError(f"degrees_of_freedom must exceed {self.size - 1}")
        for scale in self.prior["scale"], self.hyperparameters["scale"]:
            if not _is_positive_definite(scale):
                raise ValueError(
                    "the prior and posterior scale must be symmetric and positive definite"
                )

    def _get_divisor(self, estimate: PointEstimate, degrees_of_freedom: np.ndarray) -> np.ndarray:
        """Return the divisor of the scale for the mean of Σ, or for its mode if it has no mean."""
        has_mean = (estimate == "mean") & (degrees_of_freedom > self.size + 1)
        return degrees_of_freedom + np.where(has_mean, -self.size - 1, self.size + 2)

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        posterior, count = self.hyperparameters, self.statistics["count"]

        def get_covariance(estimate: PointEstimate) -> np.ndarray:
            return (
                posterior["scale"]
                / self._get_divisor(estimate, posterior["degrees_of_freedom"])[:, None, None]
            )

        if estimate != "mle":
            return {"mean": posterior["mean"], "covariance": get_covariance(estimate)}
        sample_covariance = divide_or_default(self.statistics["scatter"], count[:, None, None])
        # A singular covariance gets a small ridge, as a constant does in `Gaussian`.
        ridge = (
            MLE_VARIANCE_FLOOR * get_diagonal(get_covariance("map"))[..., None] * np.eye(self.size)
        )
        return {
            "mean": np.where(count[:, None] > 0, self.statistics["mean"], posterior["mean"]),
            "covariance": np.where(
                count[:, None, None] > 0, sample_covariance + ridge, get_covariance("mean")
            ),
        }

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        """Draw the precision by Bartlett's decomposition of the Wishart."""
        posterior = self.hyperparameters
        shape = (draw_count, self.class_count, self.size)
        bartlett = np.tril(rng.standard_normal((*shape, self.size)), -1)
        chi_squares = rng.chisquare(
            posterior["degrees_of_freedom"][:, None] - np.arange(self.size), shape
        )
        bartlett += np.sqrt(np.maximum(chi_squares, 1e-12))[..., None] * np.eye(self.size)
        factor = np.linalg.cholesky(posterior["scale"]) @ np.linalg.inv(bartlett).mT
        errors = (
            np.matvec(factor, rng.standard_normal(shape)) / np.sqrt(posterior["kappa"])[:, None]
        )
        return {"mean": posterior["mean"] + errors, "covariance": factor @ factor.mT}

    def get_prior_centers(self) -> Arrays:
        sizes = self.get_prior_sample_sizes()["variance"]
        return {"mean": self.prior["mean"], "variance": get_diagonal(self.prior["scale"]) / sizes}

    def get_prior_sample_sizes(self) -> Arrays:
        student_dof = self.prior["degrees_of_freedom"] - self.size + 1
        return {"mean": self.prior["kappa"][:, None], "variance": student_dof[:, None]}

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        from scipy import stats

        posterior = {name: values[class_index] for name, values in self.hyperparameters.items()}
        student_dof = posterior["degrees_of_freedom"] - self.size + 1
        scale = posterior["scale"][position, position]
        mean_scale = np.sqrt(scale / (student_dof * posterior["kappa"]))
        return {
            "mean": stats.t(student_dof, posterior["mean"][position], mean_scale),
            "variance": stats.invgamma(student_dof / 2, scale=scale / 2),
        }

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        covariance = parameters["covariance"]
        return {"mean": parameters["mean"], "variance": get_diagonal(covariance)} | {
            f"covariance with {label}": covariance[:, index]
            for index, label in enumerate(self.info.feature_labels)
        }

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        def compute_log_normalizer(hyperparameters: Arrays) -> np.ndarray:
            half_dof = hyperparameters["degrees_of_freedom"] / 2
            return (
                multigammaln(half_dof, self.size)
                - half_dof * np.linalg.slogdet(hyperparameters["scale"])[1]
                - self.size / 2 * np.log(hyperparameters["kappa"])
            )

        log_ratio = compute_log_normalizer(self.hyperparameters) - compute_log_normalizer(
            self.prior
        )
        return (log_ratio - self.statistics["count"] * self.size / 2 * np.log(np.pi)).sum(
            keepdims=True
        )

    def build_distribution(self, parameters: Arrays) -> EllipticalDistribution:
        return EllipticalDistribution(parameters["mean"], parameters["covariance"])

    def build_predictive(self) -> EllipticalDistribution:
        posterior = self.hyperparameters
        student_dof = posterior["degrees_of_freedom"] - self.size + 1
        shape_factor = (posterior["kappa"] + 1) / (posterior["kappa"] * student_dof)
        return EllipticalDistribution(
            posterior["mean"], posterior["scale"] * shape_factor[:, None, None], student_dof
        )

    def _add_row_weights(
        self, block: np.ndarray, weight_delta: WeightDelta
    ) -> tuple[Distances, np.ndarray, np.ndarray]:
        """Return the distances, kappa and degrees of freedom once each row's weight is added."""
        distances = self._scale_form.compute_distances(block)
        # An incomplete row is not in the statistics, so there is nothing to remove.
        delta = np.where(
            distances.observed_count < self.size, np.maximum(weight_delta, 0), weight_delta
        )
        count = subtract_and_clip(self.statistics["count"][:, None], -delta)
        kappa, degrees_of_freedom = (
            self.prior[n][:, None] + count for n in ("kappa", "degrees_of_freedom")
        )
        return (
            update_distances(distances, self.hyperparameters["kappa"][:, None], delta),
            kappa,
            degrees_of_freedom,
        )

    def compute_feature_loo_log_density(
        self, block: np.ndarray, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        weight_delta = -row_weights.weight_matrix
        distances, kappa, degrees_of_freedom = self._add_row_weights(block, weight_delta)
        if estimate == "predictive":
            student_dof = degrees_of_freedom - self.size + 1
            values = compute_student_log_density(
                distances, student_dof, (kappa + 1) / (kappa * student_dof)
            )
            return FeatureValues(block, values[:, None])
        divisor = self._get_divisor("map" if estimate == "map" else "mean", degrees_of_freedom)
        values = compute_normal_log_density(distances, 1 / divisor)
        if estimate == "mle":
            count = self.statistics["count"][:, None]
            mle = self.get_distribution("mle")
            assert isinstance(mle, EllipticalDistribution)
            distances = mle.compute_distances(block)
            delta = weight_delta * (distances.observed_count == self.size)
            remaining = subtract_and_clip(count, -delta)
            # In units of the class's weight, the covariance is a scatter matrix of one row.
            distances = update_distances(
                distances, np.ones_like(count), divide_or_default(delta, count)
            )
            sample_values = compute_normal_log_density(
                distances, divide_or_default(count, remaining, 1.0)
            )
            values = np.where(remaining > 0, sample_values, values)
        return FeatureValues(block, values[:, None])

    def compute_feature_cumulants(
        self, block: np.ndarray, weight_delta: WeightDelta
    ) -> FeatureValues:
        """Return the derivatives at 0 of log E[Normal(x | μ, Σ) ** t], a ratio of normalizers."""
        distances, kappa, degrees_of_freedom = self._add_row_weights(block, weight_delta)
        d, q, r = distances.observed_count, distances.squared, 1 / kappa
        nu = degrees_of_freedom - (self.size - d)
        psi = _sum_log_gamma_cumulants(nu, d)
        # The derivatives of log(1 + q κ t / (κ + t)).
        h1, h2, h3 = q, -q * (2 * r + q), q * (6 * r * r + 6 * q * r + 2 * q * q)
        first = (psi[0] - d * np.log(np.pi) - distances.log_determinant - nu * h1 - d * r) / 2
        second = psi[1] / 4 - (nu * h2 + 2 * h1) / 2 + d * r * r / 2
        third = psi[2] / 8 - (nu * h3 + 3 * h2) / 2 - d * r**3
        return FeatureValues(block, np.stack([first, second, third])[:, :, None])

    def mask_unfitted_values(self, block: np.ndarray) -> np.ndarray:
        is_incomplete = np.isnan(block).any(axis=1, keepdims=True)
        return np.where(is_incomplete, np.nan, block) if is_incomplete.any() else block

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        covariance = variables["covariance"]
        with np.errstate(all="ignore"):  # A variance <= 0 gives NaN, which is not close.
            deviations = np.sqrt(get_diagonal(covariance))
            correlation = covariance / deviations[..., None] / deviations[..., None, :]
        if np.allclose(correlation, correlation.mT) and np.linalg.eigvalsh(correlation).min() > 0:
            return {}
        return {"covariance": "symmetric and positive definite"}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        """The elements of a vector or matrix get equal parts of its log density."""
        prior, size, nu = self.prior, self.size, self.prior["degrees_of_freedom"]
        mean, covariance = variables["mean"], variables["covariance"]
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        log_determinant = -2 * np.log(get_diagonal(whitening)).sum(axis=-1)
        squared_distance = (np.matvec(whitening, mean - prior["mean"]) ** 2).sum(axis=-1)
        distances = Distances(squared_distance, log_determinant, np.asarray(size))
        log_normal = compute_normal_log_density(distances, 1 / prior["kappa"])
        log_inverse_wishart = (
            nu * (np.linalg.slogdet(prior["scale"])[1] - size * np.log(2))
            - (nu + size + 1) * log_determinant
            - ((whitening @ prior["scale"]) * whitening).sum(axis=(-2, -1))
        ) / 2 - multigammaln(nu / 2, size)
        return {
            "mean": log_normal[..., None] * np.full(size, 1 / size),
            "covariance": log_inverse_wishart[..., None, None] * np.full((size, size), size**-2),
        }

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        import pymc as pm

        from bayesnb.families import pymc_distributions as distributions

        prior, posterior = self.prior, self.hyperparameters
        mode = self.get_point_estimate("map")["covariance"]
        covariance = builder.add_variable(
            "covariance",
            distributions.add_inverse_wishart,
            prior["degrees_of_freedom"],
            prior["scale"],
            default_transform=distributions.WhitenedCovarianceTransform(mode),
        )
        transform = distributions.MultivariateNonCenteredTransform(
            posterior["mean"], np.sqrt(prior["kappa"] / posterior["kappa"])
        )
        mean_covariance = covariance / prior["kappa"][:, None, None]
        mean = builder.add_variable(
            "mean", pm.MvNormal, prior["mean"], mean_covariance, default_transform=transform
        )
        return {"mean": mean, "covariance": covariance}

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        import pytensor.tensor as pt

        count = self.statistics["count"]
        deviation = variables["mean"] - self.statistics["mean"]
        between = deviation[:, :, None] * deviation[:, None, :] * count[:, None, None]
        factor = pt.linalg.cholesky(variables["covariance"])
        whitening = pt.linalg.solve_triangular(factor, pt.eye(self.size), lower=True)
        trace = ((whitening @ (between + self.statistics["scatter"])) * whitening).sum()
        log_determinant = 2 * pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
        return -(((log_determinant + self.size * LOG_2PI) * count).sum() + trace) / 2

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        import pymc as pm

        row_indices = np.flatnonzero(~np.isnan(block).any(axis=1))
        class_indices = builder.get_class_indices(row_indices)
        arguments = variables["mean"][class_indices], variables["covariance"][class_indices]
        builder.add_observed(pm.MvNormal, arguments, block[row_indices], row_indices)


def _sum_log_gamma_cumulants(nu: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the sums of ψ, ψ′ and ψ″ at (ν − i) / 2 for i < size, once for each distinct pair."""
    pair_indices, pairs = pd.factorize((nu + 1j * size).ravel())
    offsets = np.arange(int(pairs.imag.max(initial=0)))
    is_included = offsets < pairs.imag[:, None]
    terms = compute_log_gamma_cumulants(
        np.where(is_included, (pairs.real[:, None] - offsets) / 2, 1.0)
    )
    return (
        (terms * is_included).sum(axis=2)[:, pair_indices].reshape(3, *np.broadcast(nu, size).shape)
    )
