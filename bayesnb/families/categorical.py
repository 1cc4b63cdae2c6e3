"""Categorical likelihood with a Dirichlet prior; with two categories, Bernoulli with a Beta prior.

    p(x = v | data) = (count of v + α_v) / (all counts + Σ α)

Blocks contain category codes.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from bayesnb._kernels import categorical as kernels
from bayesnb._kernels.variates import sample_codes
from bayesnb._utils.arrays import (
    divide_or_default,
    log_allowing_zero,
    subtract_and_clip,
    to_python_scalar,
)
from bayesnb._utils.parallel import map_in_threads
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb._utils.validation import validate_finite_float, validate_probability
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.encoders import (
    BinEncoder,
    CategoryEncoder,
    Encoder,
    FeatureInfo,
    NumericEncoder,
    compute_quantile_edges,
)
from bayesnb.data.encoders.bins import format_intervals
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import SINGLE_VALUE_REASON, ClosedFormEstimate, Family
from bayesnb.families.dirichlet import DirichletPosterior, compute_pseudo_counts
from bayesnb.families.distribution import (
    Distribution,
    FeatureValues,
    WeightDelta,
    WeightedEvaluator,
    add_updated_terms,
    apply_by_feature,
    get_held_out_weights,
)
from bayesnb.families.elicitation import combine_priors, compute_concentrations, validate_moments
from bayesnb.families.factorized import add_own_class_log_density
from bayesnb.families.links import Link, build_stick_breaking_link
from bayesnb.families.priors import Prior, PriorResolver, validate_declared_labels
from bayesnb.families.sampling_protocol import ModelBuilder, Tensor, Tensors, VariableSpec
from bayesnb.families.special import compute_log_gamma_cumulants
from bayesnb.families.token_sampling import sample_present_features

MAX_CATEGORY_COUNT = 5_000_000
_MAX_DENSE_FEATURE_COUNT = 256


@dataclass(frozen=True, repr=False)
class CategoricalFamily(Family):
    """What the families over category codes share. They differ in their encoders."""

    feature_kinds = ("categorical",)
    statistics_specs = {"count": ArraySpec(("class", "category"), minimum=0)}
    prior_specs = {"alpha": ArraySpec(("class", "category"), is_positive=True)}

    def compute_statistics(
        self, block: Block, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        rows = row_weights.class_indices, row_weights.weights, row_weights.class_count
        if not isinstance(block, SparseBlock):
            return {"count": kernels.count_codes(block, *rows, info.sizes["category"])}
        count, stored_weights = kernels.count_sparse_codes(
            block.indptr, block.indices, block.values, *rows, info.sizes["category"], block.shape[1]
        )
        totals = np.bincount(rows[0], block.zero_missing_rows(rows[1]), rows[2])
        is_known = block.fill_values >= 0
        unstored_weights = subtract_and_clip(totals[:, None], stored_weights[:, is_known])
        count[:, block.fill_values[is_known]] += unstored_weights
        return {"count": count}

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        sizes = np.diff(info.category_offsets)
        self._validate_sizes(sizes, info, MAX_CATEGORY_COUNT)
        indices = np.flatnonzero(sizes < (2 if is_inferred else 1)).tolist()
        return {index: SINGLE_VALUE_REASON if sizes[index] else "no values" for index in indices}

    def _validate_sizes(self, sizes: np.ndarray, info: FeatureInfo, max_size: int) -> None:
        if (sizes > max_size).any():
            raise ValueError(
                f"Column {info.feature_labels[int(sizes.argmax())]!r} must have at most "
                f"{max_size:,} distinct values for {type(self).__name__}; got {sizes.max():,}."
            )

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        return {"alpha": resolver.resolve(self, "alpha", dim="category")}

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        return {"alpha": prior["alpha"] * strength}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> CategoricalPosterior:
        return CategoricalPosterior(self, statistics, prior, info)


@dataclass(frozen=True, repr=False)
class Categorical(CategoricalFamily):
    """Independent categorical features with a Dirichlet prior. Categories are matched by value.

    Parameters
    ----------
    alpha : float or mapping, default=1
        Pseudo-count of each category: a number, or a mapping by class, by category or by both.
    categories : sequence, optional
        Declares the categories. By default they are learned from the data.
    parent : hashable, optional
        Another categorical column. There is then one table for each class and each of its values
        (tree-augmented naive Bayes). A training value whose parent is missing is not counted; at
        prediction, a missing or unseen parent is summed out.
    """

    format_key = "categorical"
    is_tree_node = True

    alpha: Prior = 1.0
    categories: Sequence[Hashable] | None = None
    parent: Hashable = None

    @classmethod
    def from_moments(
        cls, probabilities: Prior, prior_sample_size: Prior, parent: Hashable = None
    ) -> Self:
        """Return the prior of having seen some rows with these frequencies.

        Parameters
        ----------
        probabilities : mapping
            By category, or by class and then by category. They sum to 1. The keys declare
            the categories.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class, and of each value of `parent`.
        parent : hashable, optional
            As for the class.

        Returns
        -------
        family : Categorical
        """
        return cls(*compute_concentrations(cls, probabilities, prior_sample_size), parent)

    def get_parent(self) -> Hashable:
        return self.parent if self.parent is None else self.validate_options().parent

    def validate_options(self) -> Self:
        if not isinstance(self.parent, Hashable):
            raise ValueError(f"Categorical.parent must be one column name; got {self.parent!r}.")
        categories = validate_declared_labels(self.categories, "Categorical.categories")
        return replace(
            super().validate_options(), categories=categories, parent=to_python_scalar(self.parent)
        )

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return CategoryEncoder.from_table(table, columns, self.categories)


@dataclass(frozen=True, repr=False)
class Bernoulli(CategoricalFamily):
    """Independent binary features with p ~ Beta(alpha, beta).

    A number above zero is present. In a DataFrame, a column of two strings or of two positive
    numbers is read as it is, and `alpha` goes with the value that sorts last.

    Parameters
    ----------
    alpha, beta : float or mapping, default=1
        Pseudo-counts of presence and absence: a number, or a mapping by class, column or both.
    """

    format_key = "bernoulli"

    alpha: Prior = 1.0
    beta: Prior = 1.0

    @classmethod
    def from_moments(cls, mean: Prior, prior_sample_size: Prior) -> Self:
        """Return the prior of having seen some rows with this frequency of presence.

        Parameters
        ----------
        mean : float or mapping
            The probability of presence: a number, or a mapping by class, by column or by both.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class.

        Returns
        -------
        family : Bernoulli
        """
        mean, size = validate_moments(cls, mean=mean, prior_sample_size=prior_sample_size)
        combine_priors(lambda p: validate_probability(p, "Bernoulli.from_moments: mean"), mean)
        return cls(
            combine_priors(lambda p, n: p * n, mean, size),
            combine_priors(lambda p, n: (1 - p) * n, mean, size),
        )

    def get_prior_names(self) -> list[str]:
        return ["alpha", "beta"]

    def split_columns(self, table: Table, columns: Columns) -> list[Columns]:
        matched = tuple(column for column in columns if _is_matched_by_value(table, column))
        if not matched:
            return [columns]
        thresholded = tuple(column for column in columns if column not in matched)
        return [matched, thresholded] if thresholded else [matched]

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        if isinstance(previous, BinEncoder):
            return previous
        if previous or _is_matched_by_value(table, columns[0]):
            return CategoryEncoder.from_table(table, columns)
        edges, is_fixed = np.zeros((1, len(columns))), np.ones(len(columns), bool)
        return BinEncoder(
            NumericEncoder.from_table(table, columns, None), edges, is_fixed, "threshold"
        )

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        self._validate_sizes(np.diff(info.category_offsets), info, 2)
        return super().find_unusable_features(statistics, info, is_inferred)

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        return {"alpha": resolve_beta_prior(self, resolver)}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> CategoricalPosterior:
        if info.sizes["category"] < 2 * info.feature_count:  # A column has had only one value.
            return Categorical().compute_posterior(statistics, prior, info)
        return BernoulliPosterior(self, statistics, prior, info)


def resolve_beta_prior(family: Any, resolver: PriorResolver) -> np.ndarray:
    """Lay out `beta` for each feature's first category, and `alpha` for its second."""
    offsets = resolver.info.category_offsets
    if family.alpha == family.beta and isinstance(family.alpha, float):
        return np.asarray(family.alpha)
    alpha, beta = (
        np.repeat(resolver.resolve(family, n), np.diff(offsets), axis=1) for n in ("alpha", "beta")
    )
    return np.where(np.isin(np.arange(offsets[-1]), offsets), beta, alpha)


def _is_matched_by_value(table: Table, column: Hashable) -> bool:
    """Return whether "above zero" would fail to tell the column's two values apart."""
    if table.is_numeric([column]):
        if not table.has_column_names:
            return False
        ((values, _),) = table.iterate_weighted_columns([column], np.zeros(0))
        if (values[:1000] <= 0).any():
            return False
    distinct = table.factorize_column(column)[1].tolist()
    has_strings = any(isinstance(value, str) for value in distinct)
    return has_strings or (len(distinct) == 2 and min(distinct) > 0)


@dataclass(frozen=True, repr=False)
class Binned(CategoricalFamily):
    """Numeric features that are cut into bins, which are then `Categorical`.

    Parameters
    ----------
    bins : int or sequence of float, default=10
        The number of quantile bins, computed from the first batch, or the inner edges. A value on
        an edge belongs to the bin below it.
    alpha : float or mapping, default=1
        Pseudo-count of each bin.
    """

    format_key = "binned"

    bins: int | Sequence[float] = 10
    alpha: Prior = 1.0

    @classmethod
    def from_moments(
        cls, probabilities: Any, prior_sample_size: Prior, bins: Sequence[float]
    ) -> Self:
        """Return the prior of having seen some rows with this histogram.

        Parameters
        ----------
        probabilities : sequence of float, or a mapping from class to such
            For each bin, from the lowest. They sum to 1.
        prior_sample_size : float or mapping
            The prior's worth in rows of each class.
        bins : sequence of float
            The inner edges.

        Returns
        -------
        family : Binned
        """
        edges = cls(bins).validate_options().bins
        if isinstance(edges, int):
            raise ValueError(f"Binned.from_moments: bins must list the edges; got {bins!r}.")
        labels = format_intervals(np.array(edges))

        def label_bins(values: Any) -> dict[Any, Any]:
            if isinstance(values, Mapping):
                return {label: label_bins(class_values) for label, class_values in values.items()}
            if np.shape(values) != (len(labels),):
                raise ValueError(
                    f"Binned.from_moments: probabilities must have {len(labels)} values, one for "
                    f"each bin; got {values!r}."
                )
            return dict(zip(labels, values, strict=True))

        alpha, _ = compute_concentrations(cls, label_bins(probabilities), prior_sample_size)
        return cls(edges, alpha)

    def validate_options(self) -> Self:
        if isinstance(self.bins, Integral) and int(self.bins) >= 2:
            return replace(super().validate_options(), bins=int(self.bins))
        given = self.bins if isinstance(self.bins, Iterable) else ()
        edges = tuple(validate_finite_float(edge, "An edge of Binned.bins") for edge in given)
        if not edges or (np.diff(edges) <= 0).any():
            raise ValueError(
                "Binned.bins must be an integer >= 2 or strictly increasing edges; "
                f"got {self.bins!r}."
            )
        return replace(super().validate_options(), bins=edges)

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        if previous and previous.is_final:
            return previous
        source = NumericEncoder.from_table(table, columns, None)
        is_fixed = np.ones(len(columns), bool)
        if not isinstance(bin_count := self.bins, int):
            return BinEncoder(
                source, np.repeat(np.array(self.bins)[:, None], len(columns), 1), is_fixed
            )

        def compute_edges(weighted: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, bool]:
            edges = compute_quantile_edges(*weighted, bin_count)
            return edges, len(edges) > 0 or not np.isnan(weighted[0]).all()

        edges = np.full((bin_count - 1, len(columns)), np.inf)
        weighted_columns = table.iterate_weighted_columns(columns, row_weights.weights)
        for index, (found, has_values) in enumerate(
            map_in_threads(compute_edges, weighted_columns)
        ):
            edges[: len(found), index], is_fixed[index] = found, has_values
        if isinstance(previous, BinEncoder):
            edges = np.where(previous.is_fixed, previous.edges, edges)
            is_fixed |= previous.is_fixed
        return BinEncoder(source, edges, is_fixed)


@dataclass(frozen=True, eq=False)
class CategoricalPosterior(DirichletPosterior):
    variable_spec: ClassVar[VariableSpec | None] = VariableSpec(
        "categorical", "category", "category"
    )

    @property
    def simplex_offsets(self) -> np.ndarray:
        return self.info.category_offsets

    def _compute_code_values(
        self,
        quantity: ClosedFormEstimate | None,
        codes: np.ndarray,
        feature_indices: np.ndarray | None,
        weight_delta: WeightDelta,
        held_out_weight: WeightDelta,
        classes: np.ndarray | slice = np.s_[:],
    ) -> np.ndarray:
        """Return log probabilities under an estimate, or their cumulants if `quantity` is None."""
        is_observed, codes = codes >= 0, np.maximum(codes, 0)
        count, alpha = self.count[classes, codes], self.alpha[classes, codes]
        updated_count = subtract_and_clip(count, -weight_delta)

        def compute_fraction(estimate: ClosedFormEstimate) -> tuple[np.ndarray, np.ndarray]:
            part = compute_pseudo_counts(updated_count, alpha, estimate)
            decrease = compute_pseudo_counts(count, alpha, estimate) - part
            total = self.get_totals(estimate)[classes, self.simplex_indices[codes]]
            return part, np.maximum(subtract_and_clip(total, decrease), part)

        part, total = compute_fraction("mean")
        if quantity is None:
            values = compute_log_gamma_cumulants(part) - compute_log_gamma_cumulants(total)
        elif quantity in ("mle", "map"):
            values = log_allowing_zero(divide_or_default(*compute_fraction(quantity), part / total))
        else:
            values = np.log(part / total)
        is_seen = self.find_known_values(codes, held_out_weight, held_out_weight)
        return np.where(is_observed & is_seen, values, 0.0)

    def _get_table(
        self, quantity: ClosedFormEstimate | None, weight_delta: float, held_out_weight: float = 0.0
    ) -> CategoricalDistribution:
        def build_table() -> CategoricalDistribution:
            codes = np.arange(self.count.shape[1])
            return CategoricalDistribution(
                self._compute_code_values(quantity, codes, None, weight_delta, held_out_weight),
                self.simplex_offsets,
            )

        return self.get_or_compute(("table", quantity, weight_delta, held_out_weight), build_table)

    def build_predictive(self) -> CategoricalDistribution:
        return self._get_table("predictive", 0.0)

    def build_distribution(self, parameters: Arrays) -> CategoricalDistribution:
        log_probabilities = log_allowing_zero(parameters["probability"])
        table = np.where(self.support > 0, log_probabilities, 0.0)
        return CategoricalDistribution(table, self.simplex_offsets)

    def _get_loo_tables(self, estimate: ClosedFormEstimate) -> tuple[Distribution, Distribution]:
        """Return the distributions of the other classes and of its own, for a row of weight 1."""
        return self._get_table(estimate, 0.0, 1.0), self._get_table(estimate, -1.0, 1.0)

    def compute_feature_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        if isinstance(block, SparseBlock) or not (row_weights.weights == 1).all():
            formula = partial(self._compute_code_values, estimate)
            deltas = -row_weights.weight_matrix
            return apply_by_feature(formula, block, deltas, memo=self, memo_key=estimate)
        result = self._get_table(estimate, 0.0, 1.0).compute_feature_log_density(block)
        own_classes = row_weights.class_indices
        own_table = self._get_table(estimate, -1.0, 1.0).table
        own_values = np.where(
            block >= 0, own_table[own_classes[:, None], np.maximum(block, 0)], 0.0
        )
        result.values[own_classes, :, np.arange(len(block))] = own_values
        return result

    def add_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        if (row_weights.weights == 1).all():
            tables = self._get_loo_tables(estimate)
            return add_own_class_log_density(*tables, block, row_weights, out)
        if isinstance(block, SparseBlock):
            return super().add_loo_log_density(block, row_weights, estimate, out)
        return self._add_updated_values(estimate, block, -row_weights.weight_matrix, out)

    def _add_updated_values(
        self,
        quantity: ClosedFormEstimate | None,
        block: np.ndarray,
        weight_delta: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Add the row sums of `_compute_code_values`, for classes × rows of `weight_delta`."""
        formula = partial(self._compute_code_values, quantity)
        held_out = get_held_out_weights(weight_delta)[:, None]
        is_known = self.find_known_values(np.maximum(block, 0), held_out, held_out)
        codes = np.where(is_known, block, kernels.MISSING_CODE)

        def compute_updated(classes: np.ndarray, rows: np.ndarray, deltas: Any) -> np.ndarray:
            values = formula(codes[rows], None, deltas[:, None], held_out[rows], classes[:, None])
            return values.sum(axis=-1)

        add_terms = partial(self._get_table(quantity, 0.0).add_log_density, codes)
        add_updated_terms(add_terms, compute_updated, weight_delta, out)

    def compute_feature_cumulants(self, block: Block, weight_delta: WeightDelta) -> FeatureValues:
        if not isinstance(weight_delta, np.ndarray):
            return self._get_table(None, weight_delta).compute_feature_log_density(block)
        formula = partial(self._compute_code_values, None)
        return apply_by_feature(formula, block, weight_delta, memo=self, memo_key="cumulants")

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        if not isinstance(weight_delta, np.ndarray):
            return self._get_table(None, weight_delta).add_log_density(block, out)
        if isinstance(block, SparseBlock):
            return super().add_cumulants(block, weight_delta, out)
        return self._add_updated_values(None, block, weight_delta, out)

    def build_variance_evaluator(self, factors: np.ndarray) -> WeightedEvaluator:
        variances = np.maximum(self._get_table(None, 0.0).table[1], 0.0)
        return _build_table_evaluator(variances * factors[:, self.simplex_indices])

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        row_indices = np.nonzero(block >= 0)[0]
        entries = row_indices, block[block >= 0], np.ones(len(row_indices))
        self.add_pymc_counts(builder, variables["probability"], *entries)

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        count = group_statistics["count"]
        return [build_stick_breaking_link(count, self.alpha, self.simplex_offsets)]


@dataclass(frozen=True, eq=False)
class BernoulliPosterior(CategoricalPosterior):
    """A Dirichlet over two categories is a Beta. Its variable is the second one's probability."""

    variable_spec = VariableSpec("bernoulli", "bernoulli_column")

    def to_variables(self, parameters: Arrays) -> Arrays:
        return {"probability": parameters["probability"][..., 1::2]}

    def from_variables(self, variables: Arrays) -> Arrays:
        second = variables["probability"]
        # A draw that has rounded to 1 must not make the first category impossible.
        pairs = np.stack([np.maximum(1 - second, np.finfo(float).epsneg / 2), second], axis=-1)
        return {"probability": pairs.reshape(*second.shape[:-1], -1)}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        terms = super().compute_log_prior(variables)["probability"]
        return {"probability": terms[..., ::2] + terms[..., 1::2]}

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        import pymc as pm

        alpha, beta = self.alpha[:, 1::2], self.alpha[:, ::2]
        return {"probability": builder.add_variable("probability", pm.Beta, alpha, beta)}

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        import pytensor.tensor as pt

        p = variables["probability"]
        return (pt.log(p) * self.count[:, 1::2] + pt.log1p(-p) * self.count[:, ::2]).sum()

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        import pymc as pm

        values = np.where(block >= 0, block % 2, np.nan)
        builder.add_observed_values(pm.Bernoulli, [variables["probability"]], values)

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        (link,) = super().build_links(group_statistics)
        return [Link("probability", link.likelihood, lambda eta: link.to_variable(eta)[..., 1::2])]


@dataclass(frozen=True, eq=False)
class CategoricalDistribution(Distribution):
    is_factorized = True

    table: np.ndarray
    """Log probabilities, classes × categories, or their three cumulants on a leading axis."""
    offsets: np.ndarray | None = None
    """The first code of each feature, then the number of codes. Only generation needs them."""

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.exp(self.table).cumsum(axis=1)

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> Block:
        assert self.offsets is not None
        is_wide = observed is None and len(self.offsets) > _MAX_DENSE_FEATURE_COUNT
        if is_wide and (np.diff(self.offsets) == 2).all():
            return sample_present_features(self.table[:, ::2], class_indices, rng)
        return sample_codes(self._cumulative, self.offsets, class_indices, rng)

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        assert self.offsets is not None
        modes = observed.copy()
        for index in np.flatnonzero((observed < 0).any(axis=0)):
            rows, (start, stop) = observed[:, index] < 0, self.offsets[index : index + 2]
            probabilities = class_probabilities[rows] @ np.exp(self.table[:, start:stop])
            modes[rows, index] = start + probabilities.argmax(axis=1)
        return modes

    @cached_property
    def _lookup_table(self) -> np.ndarray:
        return kernels.build_lookup_table(self.table)

    def compute_log_density(self, block: Block) -> np.ndarray:
        return self.compute_feature_log_density(block).sum_by_row()

    def compute_feature_log_density(self, block: Block) -> FeatureValues:
        def look_up(codes: np.ndarray, *_: Any) -> np.ndarray:
            return np.where(codes >= 0, self.table[..., np.maximum(codes, 0)], 0.0)

        return apply_by_feature(look_up, block, memo=self, memo_key="log density")

    def add_log_density(self, block: Block, out: np.ndarray) -> None:
        flat = out if out.ndim == 2 else out.reshape(out.shape[0] * out.shape[1], len(block))
        if not isinstance(block, SparseBlock):
            kernels.add_table_rows(block, self._lookup_table, flat)
        elif not kernels.add_sparse_table_rows(
            block.indptr,
            block.indices,
            block.values,
            block.fill_values,
            block.missing_row_mask,
            self._lookup_table,
            flat,
        ):
            super().add_log_density(block, out)

    def build_weighted_evaluator(self, weights: np.ndarray, estimated: Self) -> WeightedEvaluator:
        """`weights` has an entry for each class and category."""
        return _build_table_evaluator(weights * (estimated.table - self.table.mean(axis=0)))


def _build_table_evaluator(values: np.ndarray) -> WeightedEvaluator:
    """Return an evaluator that looks up classes × categories of values, by feature or summed."""
    table = kernels.build_lookup_table(values)

    def add_values(codes: np.ndarray, out: np.ndarray) -> bool:
        if out.ndim == 3 and out.shape[1] > 1:
            kernels.add_table_rows_by_feature(codes, table, out)
        else:
            kernels.add_table_rows(codes, table, out if out.ndim == 2 else out[:, 0])
        return True

    return add_values
