"""Views of single columns that have no conjugate component: missingness and numeric codes."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesnb._utils.records import select_arrays
from bayesnb.data.batch import Batch
from bayesnb.data.blocks import SparseBlock, to_dense
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.encoders import CodeEncoder, Encoder, MissingnessEncoder
from bayesnb.data.encoders.missingness import find_incomplete_columns, is_indicator
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.code_detection import is_code_column
from bayesnb.ensemble.options import ViewOptions
from bayesnb.ensemble.subsample import BatchSampler, ReservoirSample
from bayesnb.ensemble.view_families import PooledCategorical
from bayesnb.ensemble.views import View
from bayesnb.model.component import Component
from bayesnb.model.feature_groups import MISSINGNESS_NAME, NUMBERS_NAME, build_indicator_group
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.held_out import find_copies
from bayesnb.model.missingness import get_indicator_columns, select_eligible_columns

CODES_NAME = "codes"
"""The source component of the inferred numbers that get a view by value."""
_MAX_CODE_COUNT = 100_000
_MAX_DENSIFIED_VALUE_COUNT = 4_000_000
_MAX_SAME_RANGE_COLUMN_COUNT = 50
"""More columns with one range are measurements, such as pixels, and not worth testing."""
_MISSINGNESS_STRENGTH = 10.0
"""Missingness is often at random, so its prior is stronger than that of a category."""


@dataclass(frozen=True)
class DataSummary:
    """What the first pass collects besides the conjugate model's statistics."""

    sample: ReservoirSample
    incomplete_columns: frozenset[Hashable]
    """Those with a missing value in any row, in the sample or not."""

    def __add__(self, other: Self) -> Self:
        columns = self.incomplete_columns | other.incomplete_columns
        return type(self)(self.sample + other.sample, columns)


@dataclass(frozen=True)
class BatchSummarizer:
    seed: int
    options: ViewOptions

    def __call__(self, batch: Batch, row_offset: int) -> DataSummary:
        is_auto = self.options.missing_indicators == "auto"
        columns = find_incomplete_columns(batch.table) if is_auto else frozenset()
        return DataSummary(BatchSampler(self.seed)(batch, row_offset), columns)


def add_missingness_source(
    model: FittedModel, batch: Batch, incomplete_columns: Collection[Hashable]
) -> FittedModel:
    """Return `model` with a last component for the missingness view, counted on `batch` alone.

    It has the columns of the model's own indicators, and those of `incomplete_columns` that are in
    use or have a single observed value.
    """
    components = [c for c in model.components if not is_indicator(c.info)]
    columns = select_eligible_columns(model, get_indicator_columns(model).union(incomplete_columns))
    if not columns:
        return model
    batch = replace(batch, classes=model.classes, row_weights=batch.get_row_weights(model.classes))
    encoder = MissingnessEncoder(columns, is_learned=True)
    source = build_indicator_group(columns).compute_encoded_statistics(encoder, batch)
    prior = {"alpha": np.ones_like(source.statistics["count"])}
    return replace(model, components=(*components, Component.from_statistics(source, prior)))


def build_missingness_view(source: Component, encoder: Encoder, is_by_feature: bool) -> View:
    unit = 1.0 if is_by_feature else source.info.feature_count**-0.5
    family = PooledCategorical(_MISSINGNESS_STRENGTH)
    return View.from_source(source, MISSINGNESS_NAME, family, encoder, is_by_feature, unit)


def split_code_columns(model: FittedModel, batch: Batch, bin_count: int) -> FittedModel:
    """Move the inferred numbers that are codes in `batch` to a component named ``CODES_NAME``."""
    numbers = next((c for c in model.components if c.name == NUMBERS_NAME), None)
    if numbers is None or not (is_code := _detect_codes(model, numbers, batch, bin_count)).any():
        return model
    parts = [_select_features(numbers, ~is_code)] if not is_code.all() else []
    parts.append(replace(_select_features(numbers, is_code), name=CODES_NAME))
    index = model.components.index(numbers)
    components = (*model.components[:index], *parts, *model.components[index + 1 :])
    return replace(model, components=components)


def _detect_codes(
    model: FittedModel, numbers: Component, batch: Batch, bin_count: int
) -> np.ndarray:
    ranges = numbers.statistics["minimum"] + 1j * numbers.statistics["maximum"]
    _, range_indices, column_counts = np.unique(ranges, return_inverse=True, return_counts=True)
    is_code = column_counts[range_indices] <= _MAX_SAME_RANGE_COLUMN_COUNT
    if not is_code.any():
        return is_code
    block = EncodedTable(batch.table, [numbers.encoder]).to_chunk().get_block(numbers.encoder)
    if isinstance(block, SparseBlock) and np.prod(block.shape) > _MAX_DENSIFIED_VALUE_COUNT:
        return np.zeros(block.shape[1], bool)
    columns = np.ascontiguousarray(to_dense(block).T, np.float64)
    class_indices = batch.row_weights.class_indices
    for index in np.flatnonzero(is_code):
        is_code[index] = is_code_column(columns[index], class_indices, bin_count)
    if not is_code.any():
        return is_code
    # Any value recurs with its label in a row's copies, and may do so in its group.
    first_copy_indices = find_copies(model, model.encode_table(batch.table), batch.row_weights)
    rows = np.arange(len(block)) if first_copy_indices is None else np.unique(first_copy_indices)
    units = rows if batch.groups is None else pd.factorize(batch.groups)[0][rows]
    for index in np.flatnonzero(is_code):
        kept = rows[~pd.DataFrame({"unit": units, "value": columns[index, rows]}).duplicated()]
        is_code[index] = is_code_column(columns[index, kept], class_indices[kept], bin_count)
    return is_code


def _select_features(component: Component, mask: np.ndarray) -> Component:
    indices = np.flatnonzero(mask)
    prior = select_arrays(component.prior, component.family.prior_specs, {"feature": indices})
    return replace(component.select_features(indices), prior=prior).mark_unobserved()


def build_code_view(
    source: Component, encoder: Encoder, block: np.ndarray, is_by_feature: bool, unit: float
) -> View:
    """Return a view with a category for each value in `block`."""
    values = [np.unique(column[~np.isnan(column)]) for column in block.T]
    codes = CodeEncoder.from_values(encoder, values)
    return View.from_source(source, CODES_NAME, PooledCategorical(), codes, is_by_feature, unit)


@dataclass(frozen=True)
class CodeCounts:
    """Counts by value, from which a view learns the codes that lie outside the sample."""

    tables: Sequence[pd.DataFrame]
    """For each feature of the code view, values × classes."""

    @classmethod
    def from_chunk(cls, views: Sequence[View], chunk: Chunk, row_weights: RowWeights) -> Self:
        tables, class_count = [], row_weights.class_count
        for view in views:
            if isinstance(encoder := view.component.encoder, CodeEncoder):
                for column in to_dense(chunk.get_block(encoder.source)).T:
                    value_indices, values = pd.factorize(column.astype(np.float64))
                    cells = (value_indices + 1) * class_count + row_weights.class_indices
                    size = (len(values) + 1) * class_count
                    counts = np.bincount(cells, row_weights.weights, size).reshape(-1, class_count)
                    tables.append(pd.DataFrame(counts[1:], values))  # The first is of NaN.
        return cls(tables)

    def __add__(self, other: Self) -> Self:
        tables = []
        for first, second in zip(self.tables, other.tables, strict=True):
            table = first.add(second, fill_value=0.0)
            if len(table) > _MAX_CODE_COUNT:
                table = table.loc[table.sum(axis=1).nlargest(_MAX_CODE_COUNT).index]
            tables.append(table)
        return type(self)(tables)

    def update_view(self, view: View) -> View:
        """Return the code view with these values and counts, and any other view unchanged."""
        if not isinstance(encoder := view.component.encoder, CodeEncoder):
            return view
        tables = [table.sort_index() for table in self.tables]
        encoder = CodeEncoder.from_values(encoder.source, [t.index.to_numpy() for t in tables])
        count = np.ascontiguousarray(np.concatenate([t.to_numpy() for t in tables]).T)
        view = replace(view, component=replace(view.component, encoder=encoder))
        return view.with_statistics({"count": count}, len(count))
