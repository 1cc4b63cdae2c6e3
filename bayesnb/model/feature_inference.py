"""Which family a column gets when the user names none, as far as its data type settles that."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesnb.data.blocks import SparseBlock
from bayesnb.data.columns import is_token_list
from bayesnb.data.number_format import to_arrow_strings
from bayesnb.data.table import Columns, FrameTable, SparseTable, Table
from bayesnb.families import Multinomial, Text
from bayesnb.model.string_inference import (
    CATEGORIES,
    DATES,
    LONG_TEXT_WORD_COUNT,
    NUMBERS,
    TEXT,
    InferredFamily,
    compute_mean_word_count,
)

STRINGS = InferredFamily(None, "strings")
"""Marks the columns whose family `infer_string_family` chooses from all batches."""
_SAMPLE_SIZE = 1000
_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal"}


def infer_families(table: Table, columns: Columns) -> dict[InferredFamily, Columns]:
    """Group columns by family. A column that has no values yet is in no group."""
    if (
        isinstance(table, SparseTable)
        and len(columns) > 1
        and _is_count_matrix(table.get_numeric_source(columns))
    ):
        return {InferredFamily(Multinomial(), "sparse counts or weights"): columns}
    if not isinstance(table, FrameTable):
        return {NUMBERS: columns}
    groups: dict[InferredFamily, list[Hashable]] = {}
    has_first_value = pd.notna(table.data.iloc[:1].to_numpy()[0])
    for name in columns:
        index = table.get_column_index(name)
        is_numeric = table.dtypes[index].kind in "fiub" and has_first_value[index]
        if inferred := NUMBERS if is_numeric else _infer_column_family(table, name):
            groups.setdefault(inferred, []).append(name)
    return {inferred: tuple(names) for inferred, names in groups.items()}


def _is_count_matrix(block: SparseBlock) -> bool:
    """Tell counts and term weights from measurements, which are stored in nearly every row."""
    values, column_indices = block.values, block.indices
    if values.dtype.kind != "f":
        return values.min(initial=0) >= 0
    if np.isnan(values).any():
        values, column_indices = values[~np.isnan(values)], column_indices[~np.isnan(values)]
    if values.min(initial=0) < 0:
        return False
    if values.max(initial=0) <= 1 + 1e-6 or (values == values.round()).all():
        return True
    is_weighted = np.bincount(column_indices, values != 1, block.shape[1]) > 0
    density = np.count_nonzero(is_weighted[column_indices]) / (is_weighted.sum() * len(block))
    if density < 0.75:
        return True
    multiples = values / values[values > 0].min()
    return multiples.max() < 1000 and np.allclose(multiples, multiples.round(), rtol=0, atol=1e-4)


def _infer_column_family(table: FrameTable, name: Hashable) -> InferredFamily | None:
    dtype = table.dtypes[table.get_column_index(name)]
    column = table.get_column(name)
    sample = _sample_values(column)
    if sample.empty:
        return None
    if isinstance(dtype, pd.CategoricalDtype):
        return CATEGORIES
    is_string = isinstance(dtype, pd.StringDtype)
    kind = "string" if is_string else pd.api.types.infer_dtype(sample.to_numpy(dtype=object))
    if table.is_documents and kind not in _NUMBER_KINDS:
        return InferredFamily(Text(), "a list of strings")
    if dtype.kind in "fiubm":
        return NUMBERS
    if kind in _NUMBER_KINDS:  # The sample may have missed a string.
        return NUMBERS if pd.api.types.infer_dtype(column.dropna()) in _NUMBER_KINDS else STRINGS
    if dtype.kind == "M" or kind in ("date", "datetime", "datetime64", "time", "period"):
        return DATES
    if kind != "string":
        is_ragged = all(map(is_token_list, sample)) and sample.map(len).nunique() > 1
        if is_ragged or not all(isinstance(cell, Hashable) for cell in sample):
            if all(isinstance(cell, str) or is_token_list(cell) for cell in sample):
                return InferredFamily(Text(), "lists of tokens")
            return InferredFamily(None, "objects that are neither numbers nor strings")
    # Long texts are not counted by value, so that a model never holds them.
    word_count = compute_mean_word_count(to_arrow_strings(pd.Index(sample.unique())))
    return TEXT if word_count >= LONG_TEXT_WORD_COUNT else STRINGS


def _sample_values(column: pd.Series) -> pd.Series:
    """Return values from all over the column."""
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_SIZE)].dropna()
    if len(sample) < _SAMPLE_SIZE / 2 < len(column) / 4:
        return _sample_values(column.dropna())
    return sample
