"""Families of weighted words, whose priors are centered on all classes together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from bayesnb._kernels.multinomial import compute_loo_tfidf_logits
from bayesnb._kernels.tfidf import multiply_sparse_rows
from bayesnb._utils.arrays import (
    ROUNDING_TOLERANCE,
    divide_or_default,
    log_allowing_zero,
    subtract_and_clip,
)
from bayesnb._utils.formula_preference import is_formula_preferred
from bayesnb._utils.records import Arrays
from bayesnb._utils.validation import validate_finite_float, validate_positive_float
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.encoders import Encoder, FeatureInfo, TfidfEncoder
from bayesnb.data.encoders.text import normalize_rows
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import Distribution, Family, Multinomial, PriorResolver
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.families.dirichlet import DirichletPosterior
from bayesnb.families.distribution import FeatureValues, WeightDelta

type Scoring = Literal["multinomial", "complement", "centroid"]

_MIN_ALPHA = 1e-9
_MAX_KERNEL_CLASS_COUNT = 32


@dataclass(frozen=True, repr=False)
class TfidfMultinomial(Multinomial):
    """Sums of tf-idf weights by class. A word scores its weight × a coefficient of the class.

    References
    ----------
    Rennie, Shih, Teevan and Karger, "Tackling the poor assumptions of naive Bayes text
    classifiers", 2003.
    """

    format_key = "tfidf_multinomial"
    has_pooled_prior = True

    strength: float = 1.0
    """The prior's total, as a multiple of the mean total of a class's data."""
    length_exponent: float = 0.0
    """A log density is multiplied by the row's relative known word count ** -length_exponent."""
    typical_word_count: float = 1.0
    row_norm: float = 1.0
    scoring: Scoring = "multinomial"
    """The coefficient: the word's log probability, minus its log probability in all other classes,
    or its coordinate in the class's centroid."""
    min_document_count: int = 1
    """A feature is unknown unless this many training rows contain it."""
    marginal_feature_count: int = 0
    """The first features, which would not have been selected without any one of their rows."""
    is_tempered: bool = False
    """Whether the weighted log density's variance is proportional to the weight, not its square."""
    variance_scale: float = 1.0
    """A coefficient's variance over the change in it that one more occurrence makes."""
    row_variance: float = 0.0
    """Added to the variance of a row's log density, for what the model lacks."""

    def validate_options(self) -> Self:
        for name in "strength", "typical_word_count", "row_norm", "variance_scale":
            validate_positive_float(getattr(self, name), name)
        if abs(validate_finite_float(self.length_exponent, "length_exponent")) > 1:
            raise ValueError(f"length_exponent must be from -1 to 1; got {self.length_exponent!r}.")
        if validate_finite_float(self.row_variance, "row_variance") < 0:
            raise ValueError(f"row_variance must be >= 0; got {self.row_variance!r}.")
        if type(self.is_tempered) is not bool:
            raise ValueError(f"is_tempered must be True or False; got {self.is_tempered!r}.")
        if self.scoring not in _POSTERIOR_CLASSES:
            raise ValueError(
                f"scoring must be one of {list(_POSTERIOR_CLASSES)}; got {self.scoring!r}."
            )
        for name in "min_document_count", "marginal_feature_count":
            if type(value := getattr(self, name)) is not int or value < 0:
                raise ValueError(f"{name} must be an integer >= 0; got {value!r}.")
        return self

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        pooled = statistics["count"].sum(axis=0)
        center = (
            divide_or_default(np.sqrt(pooled), np.sqrt(pooled).sum())
            * pooled.sum()
            / len(statistics["count"])
        )
        return {"alpha": np.maximum(self.strength * center, _MIN_ALPHA)}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> TfidfPosterior:
        return _POSTERIOR_CLASSES[self.scoring](self, statistics, prior, info)

    def scale_by_length(self, block: SparseBlock) -> SparseBlock:
        if not self.length_exponent:
            return block
        word_counts = np.maximum(block.sum_by_row(block.values > 0), 1.0)
        factors = (word_counts / self.typical_word_count) ** -self.length_exponent
        return replace(block, values=block.values * np.repeat(factors, np.diff(block.indptr)))


def _sum_coefficients(block: SparseBlock, coefficients: np.ndarray) -> np.ndarray:
    """Return classes × rows, for words × classes of `coefficients`."""
    if coefficients.shape[1] > _MAX_KERNEL_CLASS_COUNT:
        return (block.to_csr() @ coefficients).T
    return multiply_sparse_rows(block.indptr, block.indices, block.values, coefficients).T


@dataclass(frozen=True, eq=False)
class TfidfDistribution(Distribution):
    family: TfidfMultinomial
    coefficients: np.ndarray
    """Words × classes."""

    def compute_log_density(self, block: SparseBlock) -> np.ndarray:
        return _sum_coefficients(self.family.scale_by_length(block), self.coefficients)

    def compute_feature_log_density(self, block: SparseBlock) -> FeatureValues:
        block = self.family.scale_by_length(block)
        return FeatureValues(block, self.coefficients[block.indices].T * block.values)


@dataclass(frozen=True, eq=False)
class TfidfPosterior(DirichletPosterior):
    """Each coefficient is taken to be Normal, with a variance in proportion to its influence.

    For a log probability, that is about one over the word's occurrences.
    """

    family: TfidfMultinomial

    @property
    def simplex_offsets(self) -> np.ndarray:
        return np.array([0, self.count.shape[1]])

    @property
    def is_factorized(self) -> bool:
        return False

    @cached_property
    def support(self) -> np.ndarray:
        return self.count.sum(axis=0)

    @property
    def _variances(self) -> np.ndarray:
        """Words × classes."""
        family = self.family

        def compute_variances() -> np.ndarray:
            influences = self._compute_influences(family.row_norm / family.typical_word_count**0.5)
            variances = (
                family.variance_scale * influences + family.row_variance / family.row_norm**2
            )
            return np.ascontiguousarray(variances.T)

        return self.get_or_compute("variances", compute_variances)

    def _compute_influences(self, weight: float) -> np.ndarray:
        """Return classes × words: a coefficient's gain from an occurrence of typical `weight`."""
        return weight / (self.count + self.alpha + weight)

    @property
    def _coefficients(self) -> np.ndarray:
        return self.get_or_compute("predictive", self.build_predictive).coefficients

    def add_stabilizing_prior(self) -> Self:
        return self

    def build_distribution(self, parameters: Arrays) -> TfidfDistribution:
        probability = np.where(self.support[:, None] > 0, parameters["probability"].T, 1.0)
        return TfidfDistribution(self.family, np.ascontiguousarray(log_allowing_zero(probability)))

    def build_predictive(self) -> TfidfDistribution:
        """One word's predictive probability is the posterior mean."""
        return self.build_distribution(
            {"probability": (self.count + self.alpha) / self.get_totals("mean")}
        )

    def sample_distribution(self, rng: np.random.Generator, draw_count: int) -> TfidfDistribution:
        deviations = np.tile(np.sqrt(self._variances), draw_count)
        errors = deviations * rng.standard_normal(deviations.shape)
        return TfidfDistribution(self.family, np.tile(self._coefficients, draw_count) + errors)

    def compute_feature_cumulants(
        self, block: SparseBlock, weight_delta: WeightDelta
    ) -> FeatureValues:
        block = self.family.scale_by_length(block)
        means = self._coefficients[block.indices].T * block.values
        variances = self._variances[block.indices].T * block.values**2
        return FeatureValues(block, np.stack([means, variances, np.zeros_like(means)]))

    def add_cumulants(self, block: SparseBlock, weight_delta: WeightDelta, out: np.ndarray) -> None:  # type: ignore[override]
        block = self.family.scale_by_length(block)
        out[0] += _sum_coefficients(block, self._coefficients)
        out[1] += _sum_coefficients(replace(block, values=block.values**2), self._variances)

    def add_loo_log_density(
        self,
        block: SparseBlock,  # type: ignore[override]
        row_weights: RowWeights,
        estimate: ClosedFormEstimate,
        out: np.ndarray,
    ) -> None:
        """Add the predictive. A word that only the held-out row contains is unknown."""
        family, weights = self.family, row_weights.weights[block.row_indices]
        removed = block.values * weights
        is_known = self.support[block.indices] * (1 - 1e3 * ROUNDING_TOLERANCE) > removed
        if family.min_document_count > 1:
            is_held_out = weights > 0
            document_counts = self.statistics["document_count"][block.indices] - is_held_out
            is_known &= document_counts >= family.min_document_count
            is_known &= ~is_held_out | (block.indices >= family.marginal_feature_count)
        scored = family.scale_by_length(
            normalize_rows(block, block.values * is_known, family.row_norm)
        )
        out += self._compute_loo_logits(scored, removed, row_weights.class_indices)

    def _compute_loo_logits(
        self, scored: SparseBlock, removed: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        """Return classes × rows, once each entry's `removed` is subtracted from its row's class."""
        totals = self.get_totals("mean")
        return self._sum_loo_logs(scored, removed, class_indices, self.count, totals, False)

    def _sum_loo_logs(
        self,
        scored: SparseBlock,
        removed: np.ndarray,
        class_indices: np.ndarray,
        count: np.ndarray,
        totals: np.ndarray,
        is_complement: bool,
    ) -> np.ndarray:
        # The prior follows the pooled frequencies, so the row is removed from it too.
        remaining_fractions = np.maximum(
            1 - divide_or_default(removed, self.support[scored.indices]), ROUNDING_TOLERANCE
        )
        prior_values = self.alpha[0][scored.indices] * np.sqrt(remaining_fractions)
        if is_formula_preferred(len(removed) * len(count)):
            is_own = class_indices[scored.row_indices] == np.arange(len(count))[:, None]
            decreases = (is_own != is_complement) * removed
            concentrations = np.maximum(count[:, scored.indices] - decreases, 0.0) + prior_values
            log_totals = np.log(np.maximum(totals - scored.sum_by_row(decreases), 1e-300))
            log_sums = scored.sum_by_row(np.log(concentrations) * scored.values)
            return log_sums - log_totals * scored.sum_by_row(scored.values)
        return compute_loo_tfidf_logits(
            scored.indptr,
            scored.indices,
            class_indices,
            scored.values,
            removed,
            prior_values,
            self.get_or_compute("count by word", lambda: np.ascontiguousarray(count.T)),
            np.ascontiguousarray(totals.T),
            is_complement,
        )


@dataclass(frozen=True, eq=False)
class ComplementPosterior(TfidfPosterior):
    """A class scores by how poorly the multinomial of all other classes fits the row."""

    def get_distribution(self, estimate: ClosedFormEstimate) -> Distribution:
        """Return the predictive for every estimate: without a prior, scores would be +inf."""
        return super().get_distribution("predictive")

    @property
    def _complement(self) -> tuple[np.ndarray, np.ndarray]:
        """The other classes' counts, and their total concentration, classes × 1."""

        def subtract_class() -> tuple[np.ndarray, np.ndarray]:
            count = subtract_and_clip(self.support, self.count)
            return count, self.sum_by_simplex(count) + self.sum_by_simplex(self.alpha)

        return self.get_or_compute("complement", subtract_class)

    def build_predictive(self) -> TfidfDistribution:
        count, totals = self._complement
        return self.build_distribution({"probability": totals / (count + self.alpha)})

    def _compute_influences(self, weight: float) -> np.ndarray:
        """An occurrence lowers the other classes' coefficients, whose mean count this uses."""
        shared_fraction = 1 - 1 / max(self.class_count - 1, 1)
        count = self.count + (self.support - self.count) * shared_fraction
        return weight / (count + self.alpha + weight)

    def _compute_loo_logits(
        self, scored: SparseBlock, removed: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        return -self._sum_loo_logs(scored, removed, class_indices, *self._complement, True)


@dataclass(frozen=True, eq=False)
class CentroidPosterior(TfidfPosterior):
    """A von Mises-Fisher distribution of the row's direction, around that of the class's sum.

    The view's weight is its concentration.
    """

    def get_distribution(self, estimate: ClosedFormEstimate) -> Distribution:
        """Return the predictive for every estimate, because a centroid has no prior."""
        return super().get_distribution("predictive")

    @cached_property
    def _squared_norms(self) -> np.ndarray:
        return np.einsum("kv,kv->k", self.count, self.count)

    def _compute_scales(self, squared_norms: np.ndarray) -> np.ndarray:
        """Return the factors that give a sum the norm of a row, or zero for an empty class."""
        return divide_or_default(self.family.row_norm, np.sqrt(squared_norms))

    def build_predictive(self) -> TfidfDistribution:
        centroids = self.count.T * self._compute_scales(self._squared_norms)
        return TfidfDistribution(self.family, np.ascontiguousarray(centroids))

    def _compute_influences(self, weight: float) -> np.ndarray:
        scales = self._compute_scales(self._squared_norms + self.family.row_norm**2)
        return np.broadcast_to(weight * scales[:, None], self.count.shape)

    def _compute_loo_logits(
        self, scored: SparseBlock, removed: np.ndarray, class_indices: np.ndarray
    ) -> np.ndarray:
        logits = _sum_coefficients(scored, self._coefficients)
        own_counts = self.count[class_indices[scored.row_indices], scored.indices]
        remaining = subtract_and_clip(own_counts, removed)
        products = scored.sum_by_row(remaining * scored.values)
        squared_norms = subtract_and_clip(
            self._squared_norms[class_indices], scored.sum_by_row(own_counts**2 - remaining**2)
        )
        logits[class_indices, np.arange(len(scored))] = products * self._compute_scales(
            squared_norms
        )
        return logits


_POSTERIOR_CLASSES = {
    "multinomial": TfidfPosterior,
    "complement": ComplementPosterior,
    "centroid": CentroidPosterior,
}


def accepts_encoder(family: Family, encoder: Encoder) -> bool:
    """Return whether a loaded family can read the encoder's blocks."""
    return isinstance(encoder, TfidfEncoder) or not isinstance(family, TfidfMultinomial)
