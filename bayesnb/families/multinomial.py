"""Multinomial likelihood, Dirichlet prior, Dirichlet-multinomial predictive.

With posterior concentrations a_v that sum to A, and a row of counts x_v that sum to n,

    log p(x | data) = Σ_v log Γ(a_v + x_v) / Γ(a_v) − log Γ(A + n) / Γ(A).

This is the probability of one ordering of the tokens, without the multinomial coefficient, which is
the same for every class. Counts may be fractional.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bayesnb._kernels import multinomial as kernels
from bayesnb._kernels.fractional_counts import add_log_rising_factorials
from bayesnb._utils.arrays import (
    divide_or_default,
    log_allowing_zero,
    subtract_and_clip,
)
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb.data.blocks import (
    Block,
    SparseBlock,
    select_positive_counts,
    take_rows,
    validate_counts,
)
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import ClosedFormEstimate, Family, Posterior
from bayesnb.families.count_table import add_tabulated_values
from bayesnb.families.dirichlet import DirichletPosterior, compute_pseudo_counts
from bayesnb.families.distribution import (
    Distribution,
    FeatureValues,
    WeightDelta,
    add_updated_terms,
    get_held_out_weights,
)
from bayesnb.families.elicitation import compute_concentrations
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.sampling_protocol import ModelBuilder, Tensors, VariableSpec
from bayesnb.families.special import compute_log_gamma_cumulants, compute_log_rising_factorial
from bayesnb.families.token_sampling import sample_token_counts
from bayesnb.families.word_terms import WordTerms, has_fractional_counts

_MIN_TEXT_TABLE_VALUE_COUNT = 2**18
"""Below it, a table saves little beside tokenization, and its kernels take a second to compile."""
_MIN_FRACTIONAL_ENTRY_COUNT = 1024


@dataclass(frozen=True, repr=False)
class Multinomial(Family):
    """Counts over a group of columns, whose frequencies have a Dirichlet prior.

    Parameters
    ----------
    alpha : float or mapping, default=1
        Pseudo-count of each column: a number, or a mapping by class, by column or by both.
    """

    format_key = "multinomial"
    likelihood_name = "multinomial"
    feature_kinds = ("tokens",)
    statistics_specs = {
        "count": ArraySpec(("class", "feature"), minimum=0),
        "document_count": ArraySpec(("feature",), minimum=0),
    }
    prior_specs = {"alpha": ArraySpec(("class", "feature"), is_positive=True)}

    alpha: Prior = 1.0

    @classmethod
    def from_moments(cls, probabilities: Prior, prior_sample_size: Prior) -> Self:
        """Return the prior of having seen some counts in these proportions.

        Parameters
        ----------
        probabilities : mapping
            By column, or by class and then by column. They sum to 1.
        prior_sample_size : float or mapping
            The prior's worth in counts of each class.

        Returns
        -------
        family : Multinomial
        """
        return cls(compute_concentrations(cls, probabilities, prior_sample_size)[0])

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return NumericEncoder.from_table(table, columns, previous, "tokens")

    def compute_statistics(
        self, block: Block, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        """Return the weighted totals, and the number of rows in which each feature occurs."""
        rows = row_weights.class_indices, row_weights.weights, row_weights.class_count
        if isinstance(block, SparseBlock):
            arrays = kernels.count_sparse_tokens(
                block.indptr, block.indices, block.values, *rows, block.shape[1]
            )
        else:
            arrays = kernels.count_tokens(block, *rows)
        if arrays is None:
            validate_counts(block)
        assert arrays is not None
        return {"count": arrays[0], "document_count": arrays[1].astype(np.float64, copy=False)}

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        return {"alpha": resolver.resolve(self, "alpha")}

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        return {"alpha": prior["alpha"] * strength}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> DirichletPosterior:
        return MultinomialPosterior(self, statistics, prior, info)


@dataclass(frozen=True, eq=False)
class MultinomialPosterior(DirichletPosterior):
    variable_spec = VariableSpec("word", "word")

    @property
    def simplex_offsets(self) -> np.ndarray:
        if self.info.categories is not None:  # Several vocabularies that share a variable.
            return self.info.category_offsets
        return np.array([0, self.count.shape[1]])

    @property
    def is_factorized(self) -> bool:
        return False

    def compute_unobserved_mask(self) -> np.ndarray:
        """A sample of a large vocabulary usually shows that every class has words."""
        if self.count[:, :: max(self.count.shape[1] // 1000, 1)].any(axis=1).all():
            return np.zeros((self.class_count, 1), bool)
        return super().compute_unobserved_mask()

    def build_distribution(self, parameters: Arrays) -> MultinomialDistribution:
        return MultinomialDistribution(
            np.ascontiguousarray(log_allowing_zero(parameters["probability"]).T)
        )

    def build_predictive(self) -> DirichletMultinomialDistribution:
        concentration = np.ascontiguousarray(self.concentration.T)
        min_value_count = _MIN_TEXT_TABLE_VALUE_COUNT if self.info.is_text else 0
        return DirichletMultinomialDistribution(
            concentration, self.get_totals("mean").T, min_value_count
        )

    @property
    def _predictive(self) -> DirichletMultinomialDistribution:
        return self.get_or_compute("predictive", self.build_predictive)

    def _compute_updated_values(
        self, block: Block, quantity: ClosedFormEstimate | None, weight_delta: WeightDelta
    ) -> FeatureValues:
        """Return log densities under an estimate, or their cumulants if `quantity` is None."""
        block = select_positive_counts(block)
        x, row_indices, word_indices = block.values, block.row_indices, block.indices
        count = _take_words(self.count, word_indices)
        alpha = _take_words(self.alpha, word_indices)
        is_known = np.ones(len(x), bool)
        if isinstance(weight_delta, np.ndarray):
            held_out_weights = get_held_out_weights(weight_delta)[row_indices]
            is_known = self.find_known_values(word_indices, held_out_weights * x, held_out_weights)
            weight_delta = weight_delta[:, row_indices]
        updated_count, x = subtract_and_clip(count, -weight_delta * x), x * is_known

        def compute_fraction(estimate: ClosedFormEstimate) -> tuple[np.ndarray, np.ndarray]:
            part = compute_pseudo_counts(updated_count, alpha, estimate)
            decrease = block.sum_by_row(
                compute_pseudo_counts(count, alpha, estimate) - part * is_known
            )
            return part, subtract_and_clip(self.get_totals(estimate), decrease)

        part, total = compute_fraction("mean")
        total = np.maximum(total, 1e-100)
        if quantity == "predictive":
            return _compute_predictive_terms(block, x, part, total)
        if quantity is None:
            powers = np.stack([x, x * x, x * x * x])
            total_cumulants = compute_log_gamma_cumulants(total)
            values = (
                compute_log_gamma_cumulants(part) - total_cumulants[..., row_indices]
            ) * powers[:, None]
            # The words of a row share a normalizer, which makes them covary.
            length = block.sum_by_row(x)
            surplus = block.sum_by_row(powers) - np.stack([length, length**2, length**3])
            return FeatureValues(block, values, total_cumulants * surplus[:, None])
        point_part, point_total = compute_fraction(quantity)
        probability = divide_or_default(
            point_part, point_total[:, row_indices], part / total[:, row_indices]
        )
        return FeatureValues(block, x * log_allowing_zero(np.where(is_known, probability, 1.0)))

    def compute_feature_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        return self._compute_updated_values(block, estimate, -row_weights.weight_matrix)

    def add_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        if estimate != "predictive":
            return super().add_loo_log_density(block, row_weights, estimate, out)
        spare_weights = np.zeros(0) if self.spare_weights is None else self.spare_weights
        held_out = row_weights.class_indices, row_weights.weights, self.support, spare_weights
        return self._predictive.add_sparse_log_density(block, out, held_out)

    def compute_feature_cumulants(self, block: Block, weight_delta: WeightDelta) -> FeatureValues:
        return self._compute_updated_values(block, None, weight_delta)

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        if isinstance(weight_delta, np.ndarray):
            return self._add_held_out_cumulants(select_positive_counts(block), weight_delta, out)
        block, predictive = _to_sparse(block), self._predictive
        if weight_delta in (0, 1):
            compute_terms = partial(_compute_cumulant_terms, weight_delta=weight_delta)
            terms = out.reshape(3, self.class_count, len(block), copy=False)
            if predictive.word_terms.add_sums(compute_terms, weight_delta, block, terms):
                return None
        block = select_positive_counts(block)
        rows = block.indptr, block.indices, block.values
        return kernels.add_cumulants(
            *rows, predictive.concentration, predictive.total, weight_delta, out
        )

    def _add_held_out_cumulants(
        self, block: SparseBlock, weight_delta: np.ndarray, out: np.ndarray
    ) -> None:
        """A word that only the held-out rows have leaves the total of every class."""
        held_out = get_held_out_weights(weight_delta)[block.row_indices]
        is_known = self.find_known_values(block.indices, held_out * block.values, held_out)
        known, unknown = (
            select_positive_counts(replace(block, values=block.values * mask))
            for mask in (is_known, ~is_known)
        )
        totals, exponents = self.get_totals("mean"), np.arange(1, 4)[:, None]
        count, alpha = (_take_words(v, unknown.indices) for v in (self.count, self.alpha))
        decrease, lengths = unknown.sum_by_row(count + alpha), known.sum_by_row(known.values)

        def compute_total_terms(totals: np.ndarray) -> np.ndarray:
            return compute_log_gamma_cumulants(totals) * (lengths**exponents)[:, None]

        def add_word_terms(terms: np.ndarray) -> None:
            self.add_cumulants(known, 0.0, terms)
            terms += compute_total_terms(totals)

        def compute_updated(
            classes: np.ndarray, rows: np.ndarray, deltas: np.ndarray
        ) -> np.ndarray:
            selected = take_rows(known, rows)
            assert isinstance(selected, SparseBlock)
            x, index = selected.values, (classes[selected.row_indices], selected.indices)
            count = subtract_and_clip(self.count[index], -deltas[selected.row_indices] * x)
            decrease[classes, rows] += selected.sum_by_row(self.count[index] - count)
            cumulants = compute_log_gamma_cumulants(count + self.alpha[index])
            return selected.sum_by_row(cumulants * np.stack([x, x * x, x * x * x]))

        add_updated_terms(add_word_terms, compute_updated, weight_delta, out)
        out -= compute_total_terms(np.maximum(subtract_and_clip(totals, decrease), 1e-100))

    def select_marginal(self, feature_indices: np.ndarray) -> Posterior:
        """Merge the other words into one, which by aggregation leaves a Dirichlet."""
        is_other = np.ones(self.info.feature_count, bool)
        is_other[feature_indices] = False
        if not is_other.any():
            return super().select_marginal(feature_indices)

        def merge_other_words(arrays: Arrays) -> Arrays:
            return {
                name: np.append(v[..., feature_indices], v[..., is_other].sum(-1)[..., None], -1)
                for name, v in arrays.items()
            }

        labels = [self.info.feature_labels[index] for index in feature_indices.tolist()]
        info = replace(self.info, feature_labels=[*labels, "(other words)"], is_learned=False)
        statistics, prior = map(merge_other_words, (self.statistics, self.prior))
        return self.family.compute_posterior(statistics, prior, info)

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: SparseBlock
    ) -> None:
        entries = block.row_indices, block.indices, block.values
        self.add_pymc_counts(builder, variables["probability"], *entries)


def _to_sparse(block: Block) -> SparseBlock:
    return block if isinstance(block, SparseBlock) else SparseBlock.from_dense(block)


def _compute_log_terms(concentration: np.ndarray, x: np.ndarray) -> np.ndarray:
    return compute_log_rising_factorial(concentration, x)[None]


def _compute_cumulant_terms(
    concentration: np.ndarray, x: np.ndarray, weight_delta: float
) -> np.ndarray:
    """Return the cumulants of x log G, where G ~ Gamma(concentration + weight_delta · x)."""
    cumulants = compute_log_gamma_cumulants(concentration + weight_delta * x)
    return cumulants * np.stack([x, x * x, x * x * x])


def _take_words(parameter: np.ndarray, word_indices: np.ndarray) -> np.ndarray:
    """Return ``parameter[:, word_indices]`` in C order, without expanding a scalar prior."""
    if parameter.strides[1] == 0:
        return parameter[:, :1]
    return np.ascontiguousarray(parameter.T[word_indices].T)


def _compute_predictive_terms(
    block: SparseBlock, x: np.ndarray, concentration: np.ndarray, total: np.ndarray
) -> FeatureValues:
    """Return each word's term, with its share of the normalizer."""
    length = block.sum_by_row(x)
    normalizer_per_token = divide_or_default(compute_log_rising_factorial(total, length), length)
    values = (
        compute_log_rising_factorial(concentration, x)
        - x * normalizer_per_token[:, block.row_indices]
    )
    return FeatureValues(block, values)


@dataclass(frozen=True, eq=False)
class MultinomialDistribution(Distribution):
    log_probabilities: np.ndarray
    """Words × classes."""

    def compute_log_density(self, block: Block) -> np.ndarray:
        return (select_positive_counts(block).to_csr() @ self.log_probabilities).T

    def compute_feature_log_density(self, block: Block) -> FeatureValues:
        block = select_positive_counts(block)
        return FeatureValues(block, self.log_probabilities[block.indices].T * block.values)

    def sample_counts(
        self, class_indices: np.ndarray, totals: np.ndarray, rng: np.random.Generator
    ) -> Block:
        classes, class_indices = np.unique(class_indices, return_inverse=True)
        probabilities = self.get_token_probabilities(classes)
        return sample_token_counts(probabilities, class_indices, totals, rng)

    def get_token_probabilities(self, class_indices: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities.T[class_indices])


@dataclass(frozen=True, eq=False)
class DirichletMultinomialDistribution(Distribution):
    concentration: np.ndarray
    """Words × classes, so that a word's classes share a cache line."""
    total: np.ndarray
    """1 × classes."""
    min_table_value_count: int = 0
    """The fewest entries × classes for which log densities use `word_terms`."""

    @cached_property
    def _min_concentration(self) -> float:
        return float(self.concentration.min())

    @cached_property
    def word_terms(self) -> WordTerms:
        return WordTerms(self.concentration, self.total.T)

    def compute_log_density(self, block: Block) -> np.ndarray:
        return self.compute_feature_log_density(block).sum_by_row()

    def compute_feature_log_density(self, block: Block) -> FeatureValues:
        block = select_positive_counts(block)
        concentration = np.ascontiguousarray(self.concentration[block.indices].T)
        return _compute_predictive_terms(block, block.values, concentration, self.total.T)

    def sample_counts(
        self, class_indices: np.ndarray, totals: np.ndarray, rng: np.random.Generator
    ) -> Block:
        return sample_token_counts(self.concentration.T, class_indices, totals, rng, True)

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        def compute_values(counts: np.ndarray) -> np.ndarray:
            return compute_log_rising_factorial(self.concentration.T[:, :, None], counts)

        if add_tabulated_values(compute_values, block, out, self, "log density"):
            out -= compute_log_rising_factorial(self.total.T, np.nansum(block, axis=1, dtype=float))  # type: ignore[arg-type]
            return
        block = _to_sparse(block)
        is_large = len(block.values) * self.total.size >= self.min_table_value_count
        if is_large and self.word_terms.add_sums(
            _compute_log_terms, "log density", block, out[None]
        ):
            return
        if len(block.values) < _MIN_FRACTIONAL_ENTRY_COUNT or not has_fractional_counts(block):
            self.add_sparse_log_density(block, out)
            return
        block = select_positive_counts(block)
        add_log_rising_factorials(
            block.indptr,
            block.indices,
            block.values,
            self.concentration,
            self._min_concentration,
            out,
        )
        out -= compute_log_rising_factorial(self.total.T, block.sum_by_row(block.values))

    def add_sparse_log_density(
        self,
        block: Block,
        out: np.ndarray,
        held_out: kernels.HeldOutRows | None = None,
    ) -> None:
        block = _to_sparse(block)
        parameters = self.concentration, self.total, self._min_concentration
        if not kernels.add_predictive_log_densities(
            block.indptr, block.indices, block.values, *parameters, out, held_out
        ):
            validate_counts(block)
