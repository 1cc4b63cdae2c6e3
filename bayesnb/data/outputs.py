"""Tables in the user's own form, from decoded columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.data.blocks import SparseBlock, to_dense
from bayesnb.data.column_types import TOKEN_LIST, to_dtype
from bayesnb.data.column_values import (
    ColumnValues,
    concatenate_values,
    mask_values,
    round_numbers,
    split_columns,
    to_float_values,
    to_typed_array,
)
from bayesnb.data.encoders import Decoding, Encoder
from bayesnb.data.encoders.base import DecodedColumns, IndexedValues
from bayesnb.data.number_format import NumberFormat
from bayesnb.data.schema import Schema
from bayesnb.data.table import ArrayTable, Columns, SparseTable, Table


@dataclass(frozen=True)
class DecodedPart:
    """The values of some columns."""

    columns: Columns
    values: DecodedColumns
    formats: Mapping[Hashable, NumberFormat]

    @classmethod
    def from_block(cls, encoder: Encoder, block: Any, decoding: Decoding) -> DecodedPart:
        formats = getattr(encoder.root, "formats", {})
        return cls(encoder.info.columns, encoder.decode_block(block, decoding), formats)

    def to_numbers(self) -> Any:
        """Return a dense or a sparse array."""
        if isinstance(self.values, list):
            return np.column_stack(list(map(to_float_values, self.values)))
        return self.values.to_csr() if isinstance(self.values, SparseBlock) else self.values


def build_decoding(schema: Schema, rng: np.random.Generator | None) -> Decoding:
    dtypes = {name: to_dtype(name) for name in set(schema.column_types)}
    integer_types = {name for name, dtype in dtypes.items() if getattr(dtype, "kind", "f") in "iu"}
    return Decoding(rng, schema.find_columns(integer_types), schema.find_columns({TOKEN_LIST}))


def build_table(
    schema: Schema,
    row_count: int,
    parts: Sequence[DecodedPart],
    missing_masks: Mapping[Hashable, np.ndarray],
) -> Any:
    """Return rows in the form of the training data.

    A column that is in no part is missing, or zero in a sparse matrix. `missing_masks` has, by
    column, the rows whose value is to be removed.
    """
    if schema.layout in ("frame", "objects", "documents"):
        frame = _build_frame(schema, row_count, parts, missing_masks)
        if schema.layout == "documents":
            return frame.iloc[:, 0].tolist()
        return frame if schema.layout == "frame" else frame.to_numpy()
    shape = row_count, len(schema.column_names)
    if schema.layout == "array":
        array = np.full(shape, np.nan)
        for part in parts:
            values = part.to_numbers() if isinstance(part.values, list) else to_dense(part.values)
            array[:, schema.get_column_indices(part.columns)] = values
        for column, is_missing in missing_masks.items():
            array[is_missing, column] = np.nan  # type: ignore[index]
        return _cast_numbers(array, schema)
    matrix = sparse.csr_array(shape)
    masks = (np.where(mask, np.nan, 0.0)[:, None] for mask in missing_masks.values())
    parts = [*parts, *(DecodedPart([c], m, {}) for c, m in zip(missing_masks, masks, strict=True))]
    for part in parts:
        part_matrix = sparse.csr_array(part.to_numbers())
        indices = schema.get_column_indices(part.columns)[part_matrix.indices]
        matrix += sparse.csr_array((part_matrix.data, indices, part_matrix.indptr), shape)
    matrix.data = _cast_numbers(matrix.data, schema)
    matrix.eliminate_zeros()
    return matrix if schema.layout == "sparse_array" else sparse.csr_matrix(matrix)


def _cast_numbers(numbers: np.ndarray, schema: Schema) -> np.ndarray:
    dtype = to_dtype(schema.get_column_type(0))
    if not (isinstance(dtype, np.dtype) and dtype.kind in "fiub"):
        return numbers
    numbers = round_numbers(numbers, dtype)
    is_representable = dtype.kind == "f" or not np.isnan(numbers).any()
    return numbers.astype(dtype, copy=False) if is_representable else numbers


def _build_frame(
    schema: Schema,
    row_count: int,
    parts: Sequence[DecodedPart],
    missing_masks: Mapping[Hashable, np.ndarray],
) -> pd.DataFrame:
    by_column: dict[Hashable, ColumnValues] = {}
    formats: dict[Hashable, NumberFormat] = {}
    for part in parts:
        by_column |= dict(zip(part.columns, split_columns(part.values), strict=True))
        formats |= dict(part.formats)
    absent, columns = IndexedValues((), np.full(row_count, -1)), {}
    for index, name in enumerate(schema.column_names):
        values = by_column.get(name, absent)
        if name in missing_masks:
            values = mask_values(values, missing_masks[name])
        array = to_typed_array(values, schema.get_column_type(index), formats.get(name))
        # pandas would convert an array of objects that are strings.
        is_object = array.dtype.name == "object"
        columns[index] = pd.Series(array, dtype=object) if is_object else array
    return pd.DataFrame(columns, copy=False).set_axis(list(schema.column_names), axis=1)


def concatenate_outputs(tables: list[Any]) -> Any:
    """Return the rows of several results of `build_table`."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if isinstance(first, pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    if isinstance(first, list):
        return [document for table in tables for document in table]
    return sparse.vstack(tables, "csr") if sparse.issparse(first) else np.concatenate(tables)


@dataclass(frozen=True)
class Replacement:
    """New values for some rows of one column."""

    column: Hashable
    row_indices: np.ndarray
    values: ColumnValues
    number_format: NumberFormat | None


def replace_values(table: Table, schema: Schema, replacements: Sequence[Replacement]) -> Any:
    """Return a copy of the table's data with the replacements. `schema` describes the table."""
    if not isinstance(table, ArrayTable | SparseTable):
        frame = _replace_frame_values(table, schema, replacements)
        if schema.layout == "frame" or table.has_pandas_index:
            return frame
        return frame.iloc[:, 0].tolist() if schema.layout == "documents" else frame.to_numpy()
    data = table.data.copy()
    if replacements:
        columns = [table.get_column_index(replacement.column) for replacement in replacements]
        sizes = [len(replacement.row_indices) for replacement in replacements]
        rows = np.concatenate([replacement.row_indices for replacement in replacements])
        values = np.concatenate(
            [to_float_values(replacement.values) for replacement in replacements]
        )
        data[rows, np.repeat(columns, sizes)] = round_numbers(values, data.dtype)
    return data


def _merge_by_column(replacements: Sequence[Replacement]) -> Iterator[Replacement]:
    """Each replacement copies its column, so one for each slice would take quadratic time."""
    by_column: dict[Hashable, list[Replacement]] = {}
    for replacement in replacements:
        by_column.setdefault(replacement.column, []).append(replacement)
    for parts in by_column.values():
        row_indices = np.concatenate([part.row_indices for part in parts])
        values = concatenate_values([part.values for part in parts])
        yield replace(parts[0], row_indices=row_indices, values=values)


def _replace_frame_values(
    table: Table, schema: Schema, replacements: Sequence[Replacement]
) -> pd.DataFrame:
    frame = table.data.copy(deep=False)
    for replacement in _merge_by_column(replacements):
        index = table.get_column_index(replacement.column)
        column = frame.iloc[:, index]
        column_type, number_format = schema.get_column_type(index), replacement.number_format
        new = to_typed_array(replacement.values, column_type, number_format)
        if isinstance(column.dtype, pd.SparseDtype):  # Its arrays are immutable.
            values = column.to_numpy(copy=True)
            values[replacement.row_indices] = np.asarray(new)
            frame.isetitem(index, pd.arrays.SparseArray(values, dtype=column.dtype))
            continue
        if isinstance(column.dtype, np.dtype) and column.dtype.name == new.dtype.name != "object":
            values = column.to_numpy(copy=True)
            values[replacement.row_indices] = new
            frame.isetitem(index, values)
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            new = np.asarray(new)
            added = pd.Index(new).dropna().unique().difference(column.cat.categories)
            column = column.cat.add_categories(added) if len(added) else column
        elif column.dtype.name != new.dtype.name:  # Such as floats that are all NaN, for strings.
            column = column.astype(new.dtype if column.isna().all() else object)
        array = column.array.copy()
        array[replacement.row_indices] = new
        frame.isetitem(index, pd.Series(array, frame.index, column.dtype))
    return frame
