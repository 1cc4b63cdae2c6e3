"""Replicated features, for prior and posterior predictive checks of single columns.

Each replicate has the labels, the missing values and the token totals of the observed rows.

Gelman et al., Bayesian Data Analysis, 3rd edition, section 6.3.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import xarray as xr

from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import Arrays
from bayesnb.data.blocks import Block, SparseBlock, select_positive_counts, take_rows, to_dense
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import Distribution
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.coordinates import build_dataset, format_coordinate, make_unique
from bayesnb.sampling.fixed_parameters import ParameterSets
from bayesnb.sampling.selection import to_distinct_list

type Summarizer = Callable[[Block], np.ndarray]
"""From a block to an array with a leading row axis."""


def get_value_info(component: Component) -> FeatureInfo:
    """Return the description of the codes in a component's blocks."""
    return getattr(component.info, "value_info", component.info)


def select_word_presence(block: Block, info: FeatureInfo) -> SparseBlock:
    """Return a text's block with a stored 1 for each word that a row contains."""
    if info.kind == "categorical":
        block = block if isinstance(block, SparseBlock) else SparseBlock.from_dense(block % 2)
        block = SparseBlock(block.indptr, block.indices, block.values % 2, np.zeros(block.shape[1]))
    block = select_positive_counts(block)
    return SparseBlock(block.indptr, block.indices, np.ones(len(block.values)), block.fill_values)


def extract_values(component: Component, block: Block, indices: Sequence[int]) -> np.ndarray:
    """Return rows × columns of numbers, category indices, or a text's number of distinct words.

    `indices` are positions in `component.columns`. NaN marks a missing or unseen value.
    """
    info = get_value_info(component)
    is_missing = getattr(block, "missing_row_mask", None)
    if info.is_text:
        values = np.diff(select_word_presence(block, info).indptr)[:, None].astype(float)
    elif isinstance(block, SparseBlock):
        values = np.tile(block.fill_values[indices].astype(float), (len(block), 1))
        positions = np.full(block.shape[1], -1)
        positions[indices] = np.arange(len(indices))
        stored = np.flatnonzero(positions[block.indices] >= 0)
        values[block.row_indices[stored], positions[block.indices[stored]]] = block.values[stored]
    else:
        values = to_dense(block)[:, indices].astype(float)
    if info.kind == "categorical" and not info.is_text:
        values = np.where(values >= 0, values - info.category_offsets[indices], np.nan)
    return values if is_missing is None else np.where(is_missing[:, None], np.nan, values)


@dataclass(frozen=True)
class ObservedRows:
    """One component's block of labelled rows."""

    component: Component
    block: Block
    class_indices: np.ndarray
    class_count: int

    @cached_property
    def _token_totals(self) -> np.ndarray:
        counts = select_positive_counts(self.block)
        return counts.sum_by_row(counts.values).round().astype(np.int64)

    def replicate_rows(
        self,
        distribution: Distribution,
        draw_count: int,
        summarize: Summarizer,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return draws × rows × ..., from a likelihood with draws × classes on its class axis."""
        info, row_count, parts = self.component.info, len(self.class_indices), []
        has_totals = info.kind == "tokens"
        width = info.feature_count
        if has_totals and info.is_text:
            width = min(width, 1 + int(self._token_totals.mean()))
        for draws in split_rows(draw_count, row_count * width):
            offsets = np.arange(draws.start, draws.stop)[:, None] * self.class_count
            indices = (offsets + self.class_indices).ravel()
            if has_totals:
                totals = np.tile(self._token_totals, len(offsets))
                block = distribution.sample_counts(indices, totals, rng)
            else:
                block = distribution.sample_rows(indices, rng)
            values = summarize(block)
            parts.append(values.reshape(len(offsets), row_count, *values.shape[1:]))
        return np.concatenate(parts)


@dataclass(frozen=True)
class _Variable:
    """One column's observed values in one class."""

    name: str
    position: int
    """Among the requested columns of its component."""
    row_indices: np.ndarray
    values: np.ndarray
    attributes: dict[str, Any]


@dataclass(frozen=True)
class FeatureReplicator:
    """Builds a tree's variables for predictive checks: one for each column and class."""

    parts: list[tuple[ObservedRows, list[int], list[_Variable]]]

    @classmethod
    def from_arguments(
        cls, model: FittedModel, table: EncodedTable, row_weights: RowWeights, columns: Any
    ) -> Self:
        """`columns` is the argument `predictive_columns`."""
        if (row_weights.weights % 1).any():
            raise ValueError(
                "predictive_columns requires sample_weight of integers, which count copies of a "
                f"row; got {row_weights.weights[row_weights.weights % 1 > 0][0]}."
            )
        rows = np.repeat(np.arange(len(row_weights)), row_weights.weights.astype(np.intp))
        chunk, labels = table.to_chunk(), row_weights.class_indices[rows].astype(np.intp)
        requested = _resolve_columns(model, columns)
        texts = (f"{c} | {label}" for c in requested for label in model.classes.tolist())
        # A slash separates the groups of a tree.
        names = make_unique(format_coordinate(text).replace("/", "_") for text in texts)
        names_by_column = dict(zip(requested, names.reshape(len(requested), -1), strict=True))
        parts = []
        for component in model.components:
            indices = [i for i, column in enumerate(component.columns) if column in names_by_column]
            if is_indicator(component.info) or not indices:
                continue
            block = take_rows(chunk.get_block(component.encoder), rows)
            values, variables = extract_values(component, block, indices), []
            for position, index in enumerate(indices):
                attributes = _describe_values(component, index)
                for label, name in enumerate(names_by_column[component.columns[index]]):
                    class_rows = np.flatnonzero((labels == label) & ~np.isnan(values[:, position]))
                    if len(class_rows):
                        observed = values[class_rows, position]
                        variables.append(
                            _Variable(name, position, class_rows, observed, attributes)
                        )
            observed_rows = ObservedRows(component, block, labels, len(model.classes))
            parts.append((observed_rows, indices, variables))
        return cls(parts)

    @property
    def value_count(self) -> int:
        """The number of values in one draw."""
        return sum(len(rows.class_indices) * len(indices) for rows, indices, _ in self.parts)

    def replicate_variables(self, draws: ParameterSets, rng: np.random.Generator) -> Arrays:
        """Return draws × rows for each variable."""
        replicates = {}
        for rows, indices, variables in self.parts:
            component = rows.component
            likelihood = draws.build_distribution(component)
            summarize = partial(extract_values, component, indices=indices)
            values = rows.replicate_rows(likelihood, len(draws), summarize, rng)
            for variable in variables:
                variable_values = values[:, variable.row_indices, variable.position]
                replicates[variable.name] = _convert_type(variable_values, component)
        return replicates

    def build_replicates(self, replicates: Arrays, chain_count: int) -> xr.Dataset:
        dims = {name: (f"{name} row",) for name in replicates}
        return build_dataset(replicates, dims, {}, chain_count)

    def build_observations(self) -> xr.Dataset:
        return xr.Dataset(
            {
                v.name: (f"{v.name} row", _convert_type(v.values, rows.component), v.attributes)
                for rows, _, variables in self.parts
                for v in variables
            }
        )


def _convert_type(values: np.ndarray, component: Component) -> np.ndarray:
    """ArviZ chooses a discrete plot for integers."""
    is_discrete = component.info.kind != "continuous" and not (values % 1).any()
    return values.astype(np.int64) if is_discrete else values


def _describe_values(component: Component, index: int) -> dict[str, Any]:
    info = get_value_info(component)
    if info.is_text:
        return {"statistic": "distinct words"}
    if info.categories is None:
        return {}
    return {"categories": list(map(format_coordinate, info.categories[index]))}


def _resolve_columns(model: FittedModel, columns: Any) -> list[Hashable]:
    used = [
        c
        for component in model.components
        if not is_indicator(component.info)
        for c in component.columns
    ]
    if columns is True:
        columns = used
    requested, known = to_distinct_list(columns), set(used)
    unknown = [column for column in requested if column not in known]
    if unknown or not requested:
        raise ValueError(
            "predictive_columns must be True, or columns whose values the model uses; got "
            f"{unknown[0] if unknown else requested!r}. See describe()."
        )
    return requested
