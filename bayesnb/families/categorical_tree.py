"""Tree-augmented naive Bayes: a Dirichlet for each class and each value of a column's parent.

    p(x = v | parent = u, data) = (count of (u, v) + α_v) / (count of u + Σ α)

A training value whose parent is missing has no conjugate update, and is not counted. At prediction
a missing parent is summed out. That is exact, because the tables are independent in the posterior.

Friedman, Geiger and Goldszmidt, "Bayesian network classifiers", Machine Learning 29, 1997.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb._utils.arrays import ROUNDING_TOLERANCE, log_allowing_zero
from bayesnb._utils.records import Arrays, ArraySpec, require_format
from bayesnb.data.encoders import CategoryEncoder, Encoder, FeatureInfo, TreeEncoder
from bayesnb.data.encoders.tree import TreeInfo
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families import tree_sampling
from bayesnb.families.base import ClosedFormEstimate, Posterior
from bayesnb.families.categorical import (
    MAX_CATEGORY_COUNT,
    Categorical,
    CategoricalDistribution,
    CategoricalFamily,
    CategoricalPosterior,
)
from bayesnb.families.distribution import (
    Distribution,
    FeatureValues,
    WeightDelta,
    get_held_out_weights,
)
from bayesnb.families.priors import Prior, PriorResolver
from bayesnb.families.sampling_protocol import ModelBuilder, Tensors
from bayesnb.families.special import compute_tilted_cumulants
from bayesnb.families.tree_marginals import TreeRows, TreeTables

_MIN_DRAW_COUNT, _MAX_DRAW_COUNT, _MAX_DRAWN_VALUE_COUNT = 32, 1024, 10_000_000
_UNSCORED_CODE = -3
"""This, less a code, stands for a value that its children depend on but that has no term."""


@dataclass(frozen=True, repr=False)
class CategoricalTree(CategoricalFamily):
    """The `Categorical` columns that `parent` connects. Each option has an entry for each column.

    The root is first, and a parent precedes its children.
    """

    format_key = "categorical_tree"
    statistics_specs = {
        **CategoricalFamily.statistics_specs,
        "value_weight": ArraySpec(("value",), minimum=0),
    }

    columns: Columns
    alphas: Sequence[Prior]
    categories: Sequence[Sequence[Hashable] | None]
    parents: Sequence[Hashable]

    @classmethod
    def from_nodes(cls, nodes: Mapping[Hashable, Categorical]) -> Self:
        options = ((node.alpha, node.categories, node.parent) for node in nodes.values())
        return cls(tuple(nodes), *zip(*options, strict=True))

    @cached_property
    def nodes(self) -> dict[Hashable, Categorical]:
        families = map(Categorical, self.alphas, self.categories, self.parents, strict=True)
        return dict(zip(self.columns, families, strict=True))

    @property
    def display_name(self) -> str:
        return Categorical.__name__

    def describe_column(self, column: Hashable) -> str:
        parent = self.nodes[column].parent
        return "the root of a tree" if parent is None else f"conditional on {parent!r}"

    def validate_options(self) -> Self:
        return self.from_nodes({c: node.validate_options() for c, node in self.nodes.items()})

    def with_default_prior(self) -> Self:
        return self.from_nodes({c: node.with_default_prior() for c, node in self.nodes.items()})

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        nodes = [self.nodes[column] for column in columns]
        categories = [
            CategoryEncoder.from_table(table, (column,), node.categories).categories[0]
            for column, node in zip(columns, nodes, strict=True)
        ]
        encoder = TreeEncoder(
            CategoryEncoder(columns, categories),
            tuple(-1 if node.parent is None else columns.index(node.parent) for node in nodes),
            tuple(node.categories is not None for node in nodes),
        )
        _validate_table_sizes(encoder.info)
        return encoder

    def compute_statistics(self, block: Any, row_weights: RowWeights, info: FeatureInfo) -> Arrays:
        assert isinstance(info, TreeInfo)
        cell_codes = info.to_cell_codes(info.to_value_indices(block))
        by_value = super().compute_statistics(block, row_weights, info.value_info)["count"]
        by_cell = super().compute_statistics(cell_codes, row_weights, info)
        return by_cell | {"value_weight": by_value.sum(axis=0)}

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        assert isinstance(info, TreeInfo)
        _validate_table_sizes(info)
        reasons: dict[int, str] = {}
        for index, parent in enumerate(info.parent_indices):
            if not info.table_shapes[index, 1]:
                reasons[index] = "no values"
            elif parent in reasons:
                reasons[index] = f"its parent {info.columns[parent]!r} is dropped"
        return reasons

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        """Every row of a column's table has the pseudo-counts of the column's values."""
        info = resolver.info
        assert isinstance(info, TreeInfo)
        nodes, values = [self.nodes[c] for c in info.columns], info.value_info.categories or ()
        value_features = np.repeat(np.arange(len(nodes)), info.table_shapes[:, 1])
        alpha = np.empty((len(resolver.classes), info.sizes["value"]))
        for index, node in enumerate(nodes):
            # Columns that were named together share a prior, whose labels may be of any of them.
            shared = [i for i, other in enumerate(nodes) if other.alpha == node.alpha]
            if index == shared[0]:
                shared_info = FeatureInfo(
                    "categorical", shared, shared, [values[i] for i in shared]
                )
                resolved = node.resolve_prior({}, replace(resolver, info=shared_info))
                alpha[:, np.isin(value_features, shared)] = resolved["alpha"]
        return {"alpha": alpha.take(info.value_codes, axis=1)}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> CategoricalTreePosterior:
        require_format(isinstance(info, TreeInfo), "a categorical_tree must have a tree encoder")
        assert isinstance(info, TreeInfo)
        return CategoricalTreePosterior(self, statistics, prior, info)


def _validate_table_sizes(info: FeatureInfo) -> None:
    sizes = np.diff(info.category_offsets)
    if sizes.max() > MAX_CATEGORY_COUNT:
        raise ValueError(
            f"Column {info.columns[int(sizes.argmax())]!r} must have at most "
            f"{MAX_CATEGORY_COUNT:,} combinations of a value and a parent value; got "
            f"{sizes.max():,}. Merge rare categories, or remove its parent."
        )


@dataclass(frozen=True, eq=False)
class CategoricalTreePosterior(CategoricalPosterior):
    """The base class gives the terms of a row's cells, and `TreeRows` those of its orphans.

    The two use different tables, so they are independent, and a training row's orphans have the
    same terms with the row held out.
    """

    variable_spec = None

    info: TreeInfo

    @cached_property
    def simplex_offsets(self) -> np.ndarray:
        parent_counts, value_counts = self.info.table_shapes.T
        return np.append(0, np.repeat(value_counts, parent_counts).cumsum())

    @cached_property
    def support(self) -> np.ndarray:
        """An empty cell has its prior. Only a value can be unseen."""
        return np.full(self.count.shape[1], np.inf)

    @cached_property
    def value_support(self) -> np.ndarray:
        is_declared = np.repeat(self.info.is_declared, self.info.table_shapes[:, 1])
        return np.where(is_declared, np.inf, self.statistics["value_weight"])

    def validate_arrays(self) -> None:
        assert isinstance(self.family, CategoricalTree)
        has_nodes = all(column in self.family.nodes for column in self.info.columns)
        require_format(has_nodes, "the family's columns must include the encoder's")

    def _sum_by_feature(self, by_simplex: np.ndarray) -> np.ndarray:
        parent_counts = self.info.table_shapes[:, 0]
        return np.add.reduceat(by_simplex, parent_counts.cumsum() - parent_counts, axis=-1)

    def count_observations(self) -> np.ndarray:
        return self._sum_by_feature(super().count_observations())

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        return self._sum_by_feature(super().compute_log_marginal_likelihood())

    def exclude_unseen_values(self) -> Posterior:
        is_seen = self.value_support[self.info.value_codes] > 0
        return self.with_prior({"alpha": np.where(is_seen, self.alpha, 1e-12)})

    def read_rows(self, block: np.ndarray, held_out_weights: np.ndarray | float = 0.0) -> TreeRows:
        """Treat a value as unknown if no weight of it remains without `held_out_weights`."""
        is_scored = block > _UNSCORED_CODE
        codes = np.where(is_scored, block, _UNSCORED_CODE - block)
        indices = self.info.to_value_indices(codes)
        support = self.value_support[np.maximum(codes, 0)] * (1 - ROUNDING_TOLERANCE)
        is_seen = support > np.reshape(held_out_weights, (-1, 1))
        known = np.where(is_seen, indices, -1)
        is_orphan = is_scored & (known >= 0) & (self.info.get_parent_values(known) < 0)
        return TreeRows(self.info, known, np.where(is_seen, -1, indices), is_orphan)

    def mask_unfitted_values(self, block: Any) -> Any:
        is_orphan = self.read_rows(block).is_orphan
        return np.where(is_orphan, _UNSCORED_CODE - block, block) if is_orphan.any() else block

    def build_predictive(self) -> TreeDistribution:  # type: ignore[override]
        return self.build_distribution(self.get_point_estimate("mean"))

    def build_distribution(self, parameters: Arrays) -> TreeDistribution:  # type: ignore[override]
        return TreeDistribution(self.read_rows, parameters["probability"], self.info)

    def _get_tree(self, estimate: ClosedFormEstimate) -> TreeDistribution:
        distribution = self.get_distribution(estimate)
        assert isinstance(distribution, TreeDistribution)
        return distribution

    def compute_feature_loo_log_density(
        self, block: Any, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        rows = self.read_rows(block, row_weights.weights)
        cells = super().compute_feature_loo_log_density(rows.cell_codes, row_weights, estimate)
        self._get_tree(estimate).add_orphan_terms(rows, cells.values, is_by_feature=True)
        return FeatureValues(block, cells.values)

    def add_loo_log_density(
        self, block: Any, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        rows = self.read_rows(block, row_weights.weights)
        super().add_loo_log_density(rows.cell_codes, row_weights, estimate, out)
        self._get_tree(estimate).add_orphan_terms(rows, out[:, None], is_by_feature=False)

    def _sample_tables(self) -> TreeTables:
        """Return a fixed set of draws, with draws × classes on the first axis."""
        draw_count = _MAX_DRAWN_VALUE_COUNT // self.count.size
        draw_count = min(max(draw_count, _MIN_DRAW_COUNT), _MAX_DRAW_COUNT)
        draws = self.sample_parameters(np.random.default_rng(0), draw_count)["probability"]
        return TreeTables(self.info, draws.reshape(-1, draws.shape[-1]))

    def _read_updated_rows(self, block: Any, weight_delta: WeightDelta) -> TreeRows:
        if isinstance(weight_delta, np.ndarray):
            return self.read_rows(block, get_held_out_weights(weight_delta))
        return self.read_rows(block)

    def _add_orphan_cumulants(
        self, rows: TreeRows, weight_delta: WeightDelta, out: np.ndarray, is_by_feature: bool
    ) -> None:
        """The logarithm of a sum has no closed-form cumulants, so these are from draws."""
        if not rows.is_orphan.any():
            return
        exponent = 0.0 if isinstance(weight_delta, np.ndarray) else max(weight_delta, 0.0)
        draws = self.get_or_compute("table draws", self._sample_tables)
        for patterns, row_indices, pattern_indices in rows.iterate_patterns(len(draws)):
            terms = np.maximum(patterns.compute_orphan_terms(draws, is_by_feature), -1e50)
            terms = terms.reshape(-1, self.class_count, *terms.shape[1:])
            cumulants = compute_tilted_cumulants(terms, exponent * terms.sum(axis=2, keepdims=True))
            out[..., row_indices] += cumulants[..., pattern_indices]

    def compute_feature_cumulants(self, block: Any, weight_delta: WeightDelta) -> FeatureValues:
        rows = self._read_updated_rows(block, weight_delta)
        cumulants = super().compute_feature_cumulants(rows.cell_codes, weight_delta).values
        self._add_orphan_cumulants(rows, weight_delta, cumulants, is_by_feature=True)
        return FeatureValues(block, cumulants)

    def add_cumulants(self, block: Any, weight_delta: WeightDelta, out: np.ndarray) -> None:
        rows = self._read_updated_rows(block, weight_delta)
        super().add_cumulants(rows.cell_codes, weight_delta, out)
        self._add_orphan_cumulants(rows, weight_delta, out[:, :, None], is_by_feature=False)

    def add_pymc_observations(
        self, builder: ModelBuilder, variables: Tensors, block: np.ndarray
    ) -> None:
        super().add_pymc_observations(builder, variables, self.read_rows(block).cell_codes)


@dataclass(frozen=True, eq=False)
class TreeDistribution(Distribution):
    read_rows: Callable[[np.ndarray], TreeRows]
    probability: np.ndarray
    """Classes × cells."""
    info: TreeInfo

    @cached_property
    def _cells(self) -> CategoricalDistribution:
        return CategoricalDistribution(log_allowing_zero(self.probability))

    @cached_property
    def _tables(self) -> TreeTables:
        return TreeTables(self.info, self.probability)

    def add_orphan_terms(self, rows: TreeRows, out: np.ndarray, is_by_feature: bool) -> None:
        """Add to classes × (features or 1) × rows."""
        for patterns, row_indices, pattern_indices in rows.iterate_patterns(len(self.probability)):
            terms = patterns.compute_orphan_terms(self._tables, is_by_feature)
            out[..., row_indices] += terms[..., pattern_indices]

    def compute_log_density(self, block: Any) -> np.ndarray:
        rows, log_density = self.read_rows(block), np.zeros((len(self.probability), len(block)))
        self._cells.add_log_density(rows.cell_codes, log_density)
        self.add_orphan_terms(rows, log_density[:, None], is_by_feature=False)
        return log_density

    def compute_feature_log_density(self, block: Any) -> FeatureValues:
        rows = self.read_rows(block)
        terms = self._cells.compute_feature_log_density(rows.cell_codes).values
        self.add_orphan_terms(rows, terms, is_by_feature=True)
        return FeatureValues(block, terms)

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> np.ndarray:
        arguments = self.info, self.probability, class_indices
        if observed is None:
            return self.info.to_value_codes(tree_sampling.sample_values(*arguments, rng))
        known = self.info.to_value_indices(observed)
        return self.info.to_value_codes(tree_sampling.sample_unknown_values(*arguments, known, rng))

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        known = self.info.to_value_indices(observed)
        return self.info.to_value_codes(
            tree_sampling.find_marginal_modes(
                self.info, self.probability, class_probabilities, known
            )
        )
