"""The encoder that matches categories by value."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE
from bayesnb._kernels.encoding import SMALL_INTEGER_LIMIT, encode_integers, find_small_integers
from bayesnb._utils.arrays import select_by_index, sort_labels
from bayesnb._utils.parallel import MIN_THREADED_ROW_COUNT, map_columns, map_in_threads, split_rows
from bayesnb._utils.records import Record, require_format
from bayesnb.data.blocks import Block, BlockSource, SparseBlock, to_dense
from bayesnb.data.category_matching import CategoryMatcher, merge_equivalent_categories
from bayesnb.data.encoders.base import (
    Decoding,
    EncodedColumns,
    Encoder,
    FeatureInfo,
    IndexedValues,
    IndexMap,
    TransformedBlockSource,
    validate_labels,
)
from bayesnb.data.table import Columns, SparseTable, Table

_MAX_SCANNED_COLUMN_COUNT = 4096
type Categories = Sequence[Sequence[Hashable]]


@dataclass(frozen=True, eq=False)
class CategoryEncoder(Encoder):
    """Gives codes that number the categories of all its columns in one sequence."""

    format_key = "categories"

    columns: Columns
    categories: Categories
    is_learned: bool = True

    @classmethod
    def from_table(
        cls, table: Table, columns: Columns, declared: Sequence[Hashable] | None = None
    ) -> Self:
        """Learn each column's categories, or check its values against the declared ones."""
        found = _find_categories(table, columns)
        if declared is None:
            return cls(columns, found)
        encoder = cls(columns, [declared] * len(columns), is_learned=False)
        for column_index, values in enumerate(found):
            if undeclared := [v for v in values if encoder._find_code(column_index, v) < 0]:
                raise ValueError(
                    f"Column {columns[column_index]!r} must contain only declared categories; got "
                    f"{undeclared[0]!r}."
                )
        return encoder

    def describe_features(self) -> FeatureInfo:
        columns = self.columns
        return FeatureInfo("categorical", columns, columns, self.categories, self.is_learned)

    @cached_property
    def _codes(self) -> list[dict[Hashable, int]]:
        pairs = zip(self.categories, self.info.category_offsets.tolist(), strict=False)
        return [
            {value: code for code, value in enumerate(values, first)} for values, first in pairs
        ]

    @cached_property
    def _matchers(self) -> dict[int, CategoryMatcher]:
        return {}

    def _find_code(self, column_index: int, value: Hashable) -> int:
        codes = self._codes[column_index]
        if value in codes:
            return codes[value]
        if column_index not in self._matchers:
            column = self.columns[column_index]
            categories = self.categories[column_index]
            self._matchers[column_index] = CategoryMatcher(column, categories)
        return codes.get(self._matchers[column_index].match_value(value), UNSEEN_CODE)

    @cached_property
    def _integer_lookup(self) -> tuple[int, np.ndarray] | None:
        """If all categories are small integers: the minimum, and the codes by column and offset."""
        values: set[Any] = {value for values in self.categories for value in values}
        are_numbers = values and all(isinstance(value, Real) for value in values)
        if not (
            are_numbers and all(abs(v) < 2 * SMALL_INTEGER_LIMIT and v % 1 == 0 for v in values)
        ):
            return None
        minimum, maximum = int(min(values)), int(max(values))
        code_table = np.full((len(self.columns), maximum - minimum + 1), UNSEEN_CODE, np.int32)
        for row, codes in zip(code_table, self._codes, strict=True):
            row[np.array(list(codes), dtype=np.intp) - minimum] = list(codes.values())
        return minimum, code_table

    def encode_table(self, table: Table) -> EncodedColumns:
        source: BlockSource
        if isinstance(table, SparseTable):
            source = self._encode_sparse(table.get_numeric_source(self.columns))
        elif table.is_numeric(self.columns) and self._integer_lookup is not None:
            source = TransformedBlockSource(
                table.get_numeric_source(self.columns), self._encode_integers
            )
        else:
            factorized = enumerate(_factorize_columns(table, self.columns))
            source = _FactorizedSource(
                [(indices, self._build_code_map(j, values)) for j, (indices, values) in factorized]
            )
        return EncodedColumns(source, table.get_values_per_row(self.columns))

    def _build_code_map(self, column_index: int, values: pd.Index) -> np.ndarray:
        """Return each value's code, and last the code for the value index -1."""
        codes = (self._find_code(column_index, value) for value in values.tolist())
        return np.array([*codes, MISSING_CODE], np.int32)

    def _encode_integers(self, block: np.ndarray) -> np.ndarray:
        assert self._integer_lookup is not None
        return encode_integers(block, *self._integer_lookup)

    def _encode_sparse(self, block: SparseBlock) -> SparseBlock:
        is_missing = np.isnan(block.values)
        pairs = block.indices.astype(np.complex128)
        pairs.imag = np.where(is_missing, 0.0, block.values)
        distinct_pairs, pair_indices = np.unique(pairs, return_inverse=True)
        pair_codes = [
            self._find_code(int(pair.real), pair.imag) for pair in distinct_pairs.tolist()
        ]
        codes = np.where(is_missing, MISSING_CODE, np.array(pair_codes, np.int32)[pair_indices])
        fill_codes = np.array([self._find_code(j, 0) for j in range(len(self.columns))], np.int32)
        return replace(block, values=codes.astype(np.int32), fill_values=fill_codes)

    def decode_block(self, block: Block, decoding: Decoding) -> list[IndexedValues]:
        columns = zip(to_dense(block).T, self.categories, self.info.category_offsets, strict=False)
        return [
            IndexedValues(values, np.maximum(codes - first, -1)) for codes, values, first in columns
        ]

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        if self.columns == other.columns and list(self.categories) == list(other.categories):
            return self, {}, {}
        by_column = dict(zip(self.columns, self.categories, strict=True))
        for column, values in zip(other.columns, other.categories, strict=True):
            if (known := by_column.setdefault(column, values)) != values:
                union = merge_equivalent_categories(column, list({*known, *values}))
                by_column[column] = sort_labels(set(union))
        merged = replace(self, columns=tuple(by_column), categories=list(by_column.values()))
        return merged, self._find_codes_in(merged), other._find_codes_in(merged)

    def _find_codes_in(self, merged: Self) -> IndexMap:
        column_indices = {column: index for index, column in enumerate(merged.columns)}
        codes = [
            merged._find_code(column_indices[column], value)
            for column, values in zip(self.columns, self.categories, strict=True)
            for value in values
        ]
        return {"category": np.array(codes, np.intp)}

    def select_features(self, feature_indices: np.ndarray) -> tuple[Self, IndexMap]:
        is_kept = np.isin(np.arange(len(self.columns)), feature_indices)
        codes = np.flatnonzero(np.repeat(is_kept, np.diff(self.info.category_offsets)))
        columns = select_by_index(self.columns, feature_indices)
        categories = [self.categories[index] for index in feature_indices.tolist()]
        return replace(self, columns=columns, categories=categories), {"category": codes}

    def to_record(self) -> Record:
        return Record(
            {"columns": self.columns, "categories": self.categories, "is_learned": self.is_learned}
        )

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        columns = validate_labels(record.options["columns"], "columns")
        categories = [validate_labels(v, "categories") for v in record.options["categories"]]
        require_format(
            len(categories) == len(columns), "categories must have a list for each column"
        )
        return cls(columns, categories, bool(record.options["is_learned"]))


@dataclass(frozen=True)
class _FactorizedSource:
    columns: list[tuple[np.ndarray, np.ndarray]]
    """Each column's value indices, and the code of each value."""

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([codes[value_indices[rows]] for value_indices, codes in self.columns]).T


def _factorize_columns(table: Table, columns: Columns) -> list[tuple[np.ndarray, pd.Index]]:
    return map_columns(table.factorize_column, columns, table.row_count)


def _find_categories(table: Table, columns: Columns) -> Categories:
    """Return each column's distinct values in sorted order."""
    if isinstance(table, SparseTable):
        weighted = table.iterate_weighted_columns(columns, np.ones(table.row_count))
        return [tuple(np.unique(values[~np.isnan(values)]).tolist()) for values, _ in weighted]
    # A small frame is factorized, which keeps the types of its values.
    is_small_frame = table.has_column_names and table.row_count < MIN_THREADED_ROW_COUNT
    if (
        table.is_numeric(columns)
        and not is_small_frame
        and len(columns) <= _MAX_SCANNED_COLUMN_COUNT
    ):
        source: Any = table.get_numeric_source(columns)
        slices = split_rows(table.row_count, len(columns))
        masks: list[Any] = list(
            map_in_threads(lambda rows: find_small_integers(source[rows]), slices)
        )
        if all(mask is not None for mask in masks):
            occurs = reduce(operator.or_, masks)
            return [tuple((np.flatnonzero(row) - SMALL_INTEGER_LIMIT).tolist()) for row in occurs]
    return [sort_labels(values.tolist()) for _, values in _factorize_columns(table, columns)]
