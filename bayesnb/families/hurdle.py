"""A point mass at zero, and another family for the other values.

    π ~ Beta(alpha, beta),   p(0) = π,   p(x) = (1 − π) f(x) for x ≠ 0

For counts, f is the family's distribution of x − 1. Unlike truncation at zero, the shift keeps the
family conjugate. The two parts are independent in the posterior, so their terms add.

Cragg, "Some statistical models for limited dependent variables", Econometrica 39, 1971.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul
from typing import Any, Self

import numpy as np

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._utils.records import Arrays, ArraySpec, ArraySpecs
from bayesnb.data.blocks import Block, to_dense, validate_finite, validate_values
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.encoders.base import FeatureKind
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import (
    SINGLE_VALUE_REASON,
    ClosedFormEstimate,
    Family,
    PointEstimate,
    Posterior,
)
from bayesnb.families.categorical import Bernoulli
from bayesnb.families.distribution import Distribution, FeatureValues, WeightDelta
from bayesnb.families.elicitation import combine_priors, validate_moments
from bayesnb.families.links import Link
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.removal import subtract_sums
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors

_BY_CLASS = ("class", "feature")
_ZERO_SPECS = {"zero_count": ArraySpec(_BY_CLASS, minimum=0)}
_PRIOR_SPECS = {
    "zero_alpha": ArraySpec(_BY_CLASS, is_positive=True),
    "zero_beta": ArraySpec(_BY_CLASS, is_positive=True),
    "is_constant": ArraySpec(("feature",), minimum=0),
}
"""`is_constant` is 1 where the nonzero values do not vary, so that only the zeros are evidence."""
_ZERO_PROBABILITY = "zero_probability"
_MIN_PRIOR_VALUE = 1e-24


@dataclass(frozen=True, repr=False)
class Hurdle(Family):
    """Independent features that are zero with a probability of their own (a two-part model).

    Parameters
    ----------
    family : Family
        The family of the nonzero values, such as `LogNormal`, `Gaussian` or `Poisson`. A family of
        counts models the value less 1.
    alpha, beta : float or mapping, default=1
        Pseudo-counts of zero and of nonzero values: a number, or a mapping by class or column.
    """

    format_key = "hurdle"
    has_zero_mass = True

    family: Family
    alpha: Prior = 1.0
    beta: Prior = 1.0

    @classmethod
    def from_moments(
        cls, family: Family, zero_probability: Prior, prior_sample_size: Prior
    ) -> Self:
        """Return the prior of having seen some rows with this fraction of zeros.

        Parameters
        ----------
        family : Family
            Of the nonzero values, with its own prior, such as ``LogNormal.from_moments(...)``.
        zero_probability : float or mapping
            Strictly between 0 and 1: a number, or a mapping by class, by column or by both.
        prior_sample_size : float or mapping
            The worth of `zero_probability` in rows of each class.

        Returns
        -------
        family : Hurdle
        """

        def compute_beta(probability: float, size: float) -> float:
            if probability >= 1:
                raise ValueError(
                    f"Hurdle.from_moments: zero_probability must be below 1; got {probability}."
                )
            return (1 - probability) * size

        moments = validate_moments(
            cls, zero_probability=zero_probability, prior_sample_size=prior_sample_size
        )
        return cls(family, combine_priors(mul, *moments), combine_priors(compute_beta, *moments))

    @property
    def statistics_specs(self) -> ArraySpecs:  # type: ignore[override]
        return {**self.family.statistics_specs, **_ZERO_SPECS}

    @property
    def prior_specs(self) -> ArraySpecs:  # type: ignore[override]
        return {**self.family.prior_specs, **_PRIOR_SPECS}

    @property
    def feature_kinds(self) -> tuple[FeatureKind, ...]:  # type: ignore[override]
        return self.family.feature_kinds

    @property
    def likelihood_name(self) -> Any:  # type: ignore[override]
        return self.family.likelihood_name

    @property
    def display_name(self) -> str:
        return f"Hurdle({self.family.display_name})"

    def get_prior_names(self) -> list[str]:
        return ["alpha", "beta"]

    def validate_options(self) -> Self:
        family = self.family
        if not (
            isinstance(family, Family)
            and not family.has_zero_mass
            and family.feature_kinds in (("continuous",), ("count",))
            and getattr(family.statistics_specs.get("count"), "dims", None) == _BY_CLASS
        ):
            raise ValueError(
                "Hurdle.family must be a family of independent numbers or counts, such as "
                f"LogNormal(), Gaussian() or Poisson(); got {family!r}."
            )
        zeros = Bernoulli(self.alpha, self.beta)
        try:
            zeros = zeros.validate_options()
        except ValueError as error:
            raise ValueError(str(error).replace("Bernoulli.", "Hurdle.")) from None
        return replace(self, family=family.validate_options(), alpha=zeros.alpha, beta=zeros.beta)

    def with_default_prior(self) -> Self:
        return replace(super().with_default_prior(), family=self.family.with_default_prior())

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        kind: Any = self.feature_kinds[0]
        return NumericEncoder.from_table(table, columns, previous, kind, accepts_sparse=False)

    def compute_statistics(
        self, block: np.ndarray, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        block = to_dense(block)
        nonzero = self.family.compute_statistics(select_nonzero(block, info), row_weights, info)
        zeros = Bernoulli().compute_statistics(
            _encode_zeros(block), row_weights, _describe_zero_codes(info)
        )
        return nonzero | {"zero_count": zeros["count"][:, 1::2].copy()}

    def add_statistics(self, first: Arrays, second: Arrays) -> Arrays:
        nonzero = self.family.add_statistics(_omit_zeros(first), _omit_zeros(second))
        return nonzero | {"zero_count": first["zero_count"] + second["zero_count"]}

    def remove_statistics(self, total: Arrays, part: Arrays) -> Arrays:
        zeros = subtract_sums({"zero_count": total["zero_count"]}, part, _ZERO_SPECS)
        return self.family.remove_statistics(_omit_zeros(total), _omit_zeros(part)) | zeros

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        reasons = self.family.find_unusable_features(_omit_zeros(statistics), info, is_inferred)
        has_zeros, has_others = (statistics[name].any(axis=0) for name in ("zero_count", "count"))
        return {
            index: SINGLE_VALUE_REASON if has_zeros[index] else reason
            for index, reason in reasons.items()
            if not (has_zeros[index] and has_others[index])
        }

    def get_constant_values(self, statistics: Arrays) -> np.ndarray:
        values = self.family.get_constant_values(_omit_zeros(statistics))
        has_zeros = statistics["zero_count"].any(axis=0)
        return np.where(has_zeros, 0.0, np.nan if values is None else values)

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        family, nonzero = self.family, _omit_zeros(statistics)
        prior = family.resolve_prior(nonzero, resolver)
        is_constant = np.zeros(resolver.info.feature_count)
        is_constant[list(family.find_unusable_features(nonzero, resolver.info, False))] = 1.0
        for name, spec in family.prior_specs.items():
            if spec.is_positive and is_constant.any():  # A data-scaled variance would be zero.
                prior[name] = np.where(prior[name] > 0, prior[name], _MIN_PRIOR_VALUE)
        return prior | {
            "zero_alpha": resolver.resolve(self, "alpha"),
            "zero_beta": resolver.resolve(self, "beta"),
            "is_constant": is_constant,
        }

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        nonzero = self.family.scale_prior(_omit_zeros(prior), strength) or {}
        return prior | nonzero | {n: prior[n] * strength for n in ("zero_alpha", "zero_beta")}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> HurdlePosterior:
        return HurdlePosterior(self, statistics, prior, info)


def select_nonzero(block: np.ndarray, info: FeatureInfo) -> np.ndarray:
    """Return the values that the inner family models, with NaN for zeros."""
    validate_finite(block)
    if info.kind != "count":
        return np.where(block == 0, np.nan, block)
    validate_values(block, lambda x: (x != 0) & (x < 1), "counts that are 0 or >= 1")
    return np.where(block == 0, np.nan, block - 1.0)


def _encode_zeros(block: np.ndarray) -> np.ndarray:
    codes = 2 * np.arange(block.shape[1]) + (block == 0)
    return np.where(np.isnan(block), MISSING_CODE, codes).astype(np.int32)


def _describe_zero_codes(info: FeatureInfo) -> FeatureInfo:
    """Return the description of the codes of `_encode_zeros`."""
    return replace(info, kind="categorical", categories=[(False, True)] * info.feature_count)


def _omit_zeros[Value](arrays: dict[str, Value]) -> dict[str, Value]:
    own_names = {*_ZERO_SPECS, *_PRIOR_SPECS, _ZERO_PROBABILITY}
    return {name: values for name, values in arrays.items() if name not in own_names}


def _interleave_codes(nonzero: np.ndarray, zero: np.ndarray) -> np.ndarray:
    return np.stack([nonzero, zero], axis=-1).reshape(*zero.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class HurdlePosterior(Posterior):
    family: Hurdle

    @cached_property
    def zeros(self) -> Posterior:
        """The Beta posterior of whether a value is zero."""
        statistics = {
            "count": _interleave_codes(self.statistics["count"], self.statistics["zero_count"])
        }
        prior = {"alpha": _interleave_codes(self.prior["zero_beta"], self.prior["zero_alpha"])}
        return Bernoulli().compute_posterior(statistics, prior, _describe_zero_codes(self.info))

    @cached_property
    def nonzero(self) -> Posterior:
        statistics, prior = _omit_zeros(self.statistics), _omit_zeros(self.prior)
        return self.family.family.compute_posterior(statistics, prior, self.info)

    def _join_arrays(self, zeros: Arrays, nonzero: Arrays) -> Arrays:
        return {_ZERO_PROBABILITY: self.zeros.to_variables(zeros)["probability"]} | nonzero

    def _combine_distributions(
        self, zeros: Distribution, nonzero: Distribution
    ) -> HurdleDistribution:
        return HurdleDistribution(zeros, nonzero, self.info, self.prior["is_constant"] > 0)

    def _apply_to_parts(self, block: Block, apply: Callable[[Posterior, Any], Any]) -> list[Any]:
        blocks = _split_block(block, self.info, self.prior["is_constant"] > 0)
        return list(map(apply, (self.zeros, self.nonzero), blocks, strict=True))

    def count_observations(self) -> np.ndarray:
        return self.statistics["count"] + self.statistics["zero_count"]

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        return self._join_arrays(
            *(p.get_point_estimate(estimate) for p in (self.zeros, self.nonzero))
        )

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        parts = self.zeros, self.nonzero
        return self._join_arrays(*(part.sample_parameters(rng, draw_count) for part in parts))

    def compute_quantiles(self, level: float) -> Arrays:
        return self._join_arrays(
            *(part.compute_quantiles(level) for part in (self.zeros, self.nonzero))
        )

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        nonzero = self.nonzero.tabulate_parameters(_omit_zeros(parameters))
        return {_ZERO_PROBABILITY: parameters[_ZERO_PROBABILITY]} | nonzero

    def get_prior_centers(self) -> Arrays:
        probability = self.zeros.get_prior_centers()["probability"][:, 1::2]
        return {_ZERO_PROBABILITY: probability} | self.nonzero.get_prior_centers()

    def get_prior_sample_sizes(self) -> Arrays:
        size = self.prior["zero_alpha"] + self.prior["zero_beta"]
        return {_ZERO_PROBABILITY: size} | self.nonzero.get_prior_sample_sizes()

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        zeros = self.zeros.get_marginals(class_index, 2 * position + 1) or {}
        nonzero = self.nonzero.get_marginals(class_index, position) or {}
        return {_ZERO_PROBABILITY: zeros["probability"]} | nonzero

    def build_distribution(self, parameters: Arrays) -> HurdleDistribution:
        probabilities = self.zeros.from_variables({"probability": parameters[_ZERO_PROBABILITY]})
        return self._combine_distributions(
            self.zeros.build_distribution(probabilities),
            self.nonzero.build_distribution(_omit_zeros(parameters)),
        )

    def build_predictive(self) -> HurdleDistribution:
        return self.get_distribution("predictive")

    def get_distribution(self, estimate: ClosedFormEstimate) -> HurdleDistribution:
        return self._combine_distributions(
            *(p.get_distribution(estimate) for p in (self.zeros, self.nonzero))
        )

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        nonzero = self.nonzero.compute_log_marginal_likelihood()
        nonzero = np.where(self.prior["is_constant"] > 0, 0.0, nonzero)
        return self.zeros.compute_log_marginal_likelihood() + nonzero

    def compute_feature_loo_log_density(
        self, block: Any, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        zeros, nonzero = self._apply_to_parts(
            block, lambda part, x: part.compute_feature_loo_log_density(x, row_weights, estimate)
        )
        return FeatureValues(block, zeros.values + nonzero.values)

    def add_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        self._apply_to_parts(
            block, lambda part, x: part.add_loo_log_density(x, row_weights, estimate, out)
        )

    def compute_feature_cumulants(self, block: Any, weight_delta: WeightDelta) -> FeatureValues:
        zeros, nonzero = self._apply_to_parts(
            block, lambda part, x: part.compute_feature_cumulants(x, weight_delta)
        )
        return FeatureValues(block, zeros.values + nonzero.values)

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        self._apply_to_parts(block, lambda part, x: part.add_cumulants(x, weight_delta, out))

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        invalid = self.nonzero.find_invalid_variables(_omit_zeros(variables))
        probabilities = variables[_ZERO_PROBABILITY]
        is_valid = ((probabilities >= 0) & (probabilities <= 1)).all()
        return invalid if is_valid else invalid | {_ZERO_PROBABILITY: "between 0 and 1"}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        zeros = self.zeros.compute_log_prior({"probability": variables[_ZERO_PROBABILITY]})
        nonzero = self.nonzero.compute_log_prior(_omit_zeros(variables))
        return {_ZERO_PROBABILITY: zeros["probability"]} | nonzero

    @property
    def has_pymc_hooks(self) -> bool:
        return self.nonzero.has_pymc_hooks

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        zeros = self.zeros.add_pymc_prior(builder.for_part("zero"))
        return {_ZERO_PROBABILITY: zeros["probability"]} | self.nonzero.add_pymc_prior(builder)

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        zeros = self.zeros.compute_pymc_log_likelihood(
            {"probability": variables[_ZERO_PROBABILITY]}
        )
        return zeros + self.nonzero.compute_pymc_log_likelihood(_omit_zeros(variables))

    def add_pymc_observations(self, builder: ModelBuilder, variables: Tensors, block: Any) -> None:
        zeros = {"probability": variables[_ZERO_PROBABILITY]}
        self.zeros.add_pymc_observations(builder.for_part("zero"), zeros, _encode_zeros(block))
        values = select_nonzero(block, self.info)
        self.nonzero.add_pymc_observations(builder, _omit_zeros(variables), values)

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        if not (nonzero := self.nonzero.build_links(_omit_zeros(group_statistics))):
            return []
        count = _interleave_codes(group_statistics["count"], group_statistics["zero_count"])
        (zeros,) = self.zeros.build_links({"count": count})
        return [replace(zeros, parameter=_ZERO_PROBABILITY), *nonzero]


def _split_block(
    block: Block, info: FeatureInfo, is_constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the blocks of the two parts."""
    block = to_dense(block)
    nonzero = select_nonzero(block, info)
    nonzero[:, is_constant] = np.nan
    return _encode_zeros(block), nonzero


@dataclass(frozen=True, eq=False)
class HurdleDistribution(Distribution):
    """A probability at zero, and elsewhere a density or probability."""

    is_factorized = True

    zeros: Distribution
    nonzero: Distribution
    info: FeatureInfo
    is_constant: np.ndarray

    def compute_log_density(self, block: Block) -> np.ndarray:
        return self.compute_feature_log_density(block).sum_by_row()

    def compute_feature_log_density(self, block: Block) -> FeatureValues:
        codes, values = _split_block(block, self.info, self.is_constant)
        zeros = self.zeros.compute_feature_log_density(codes).values
        return FeatureValues(block, zeros + self.nonzero.compute_feature_log_density(values).values)

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        codes, values = _split_block(block, self.info, self.is_constant)
        self.zeros.add_log_density(codes, out)
        self.nonzero.add_log_density(values, out)

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> Block:
        is_zero = to_dense(self.zeros.sample_rows(class_indices, rng)) % 2 == 1
        nonzero = to_dense(self.nonzero.sample_rows(class_indices, rng))
        return np.where(is_zero, 0.0, nonzero + (self.info.kind == "count"))

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        classes, ones = np.eye(class_probabilities.shape[1]), np.ones((1, observed.shape[1]))
        means = self.nonzero.estimate_rows(classes, np.full((len(classes), ones.size), np.nan))
        log_probabilities = self.zeros.compute_feature_log_density(_encode_zeros(ones)).values
        means = np.exp(log_probabilities[..., 0]) * (means + (self.info.kind == "count"))
        return class_probabilities @ means
