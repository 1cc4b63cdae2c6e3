"""The encoder of whether values are missing."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._utils.records import Record
from bayesnb.data.blocks import BlockSource, SparseBlock
from bayesnb.data.columns import get_arrow_strings, is_token_list
from bayesnb.data.encoders.base import (
    EncodedColumns,
    Encoder,
    FeatureInfo,
    TransformedBlockSource,
    validate_labels,
)
from bayesnb.data.table import Columns, FrameTable, SparseTable, Table

_MARGINALIZED_KEY = "marginalized columns"


@dataclass(frozen=True, eq=False)
class IndicatorInfo(FeatureInfo):
    """Describes features that say whether `columns` are missing, and nothing of their values."""


def is_indicator(info: FeatureInfo) -> bool:
    return isinstance(info, IndicatorInfo)


def format_indicator_label(column: Hashable) -> str:
    return f"{column} is missing"


def get_feature_label(info: FeatureInfo, column: Hashable) -> Hashable:
    """Return the label that the parameters of `column` have in a component."""
    is_relabeled = is_indicator(info) and column in info.columns
    return format_indicator_label(column) if is_relabeled else column


@dataclass(frozen=True, eq=False)
class MissingnessEncoder(Encoder):
    """Gives each column the categories False and True.

    It reads the table itself, so the column needs no family, and an unseen category is not missing.
    """

    format_key = "missingness"

    columns: Columns
    is_learned: bool = False
    """Whether a state that no training row has is no evidence."""

    def describe_features(self) -> FeatureInfo:
        labels = tuple(map(format_indicator_label, self.columns))
        categories = [(False, True)] * len(labels)
        return IndicatorInfo("categorical", self.columns, labels, categories, self.is_learned)

    def encode_table(self, table: Table) -> EncodedColumns:
        observed_codes = np.arange(0, 2 * len(self.columns), 2, dtype=np.int32)
        source: BlockSource
        if isinstance(table, SparseTable):
            block = table.get_numeric_source(self.columns)
            codes = observed_codes[block.indices] + np.isnan(block.values)
            source = replace(block, values=codes, fill_values=observed_codes)
            return EncodedColumns(source, table.get_values_per_row(self.columns))
        marginalized = table.cache.get(_MARGINALIZED_KEY, ())
        is_marginalized = np.array([column in marginalized for column in self.columns])

        def encode_mask(is_missing: np.ndarray) -> np.ndarray:
            codes = observed_codes + is_missing
            codes[:, is_marginalized] = MISSING_CODE
            return codes

        if not table.is_numeric(self.columns):
            source = np.column_stack([compute_missing_mask(table, c) for c in self.columns])
        else:
            source = TransformedBlockSource(table.get_numeric_source(self.columns), np.isnan)
        return EncodedColumns(TransformedBlockSource(source, encode_mask), len(self.columns))

    def to_record(self) -> Record:
        return Record({"columns": self.columns, "is_learned": self.is_learned})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        columns = validate_labels(record.options["columns"], "columns")
        return cls(columns, bool(record.options["is_learned"]))


def marginalize_indicators(table: Table, columns: Columns) -> None:
    """Make it unknown whether `columns` are missing in a dense table, so that it is no evidence."""
    table.cache[_MARGINALIZED_KEY] = frozenset(columns)


def compute_missing_mask(table: Table, column: Hashable) -> np.ndarray:
    """Return, by row, whether the value is NaN, None, a blank string or an empty token list."""
    series = table.get_column(column)
    if series.dtype.kind != "O":
        return np.asarray(series.array.isna())
    if (strings := get_arrow_strings(series)) is not None:
        return np.asarray(pc.or_(pc.equal(pc.binary_length(strings), 0), pc.utf8_is_space(strings)))
    try:
        codes, values = table.factorize_column(column)
    except ValueError:  # Token lists are not hashable.
        return series.isna().to_numpy() | np.fromiter(map(_is_blank, series), bool, len(series))
    return np.array([*map(_is_blank, values.tolist()), True])[codes]


def _is_blank(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return not value or value.isspace()
    return is_token_list(value) and not len(value)


def find_incomplete_columns(table: Table) -> frozenset[Hashable]:
    """Return the columns that have a missing value."""
    names = table.column_names
    if isinstance(table, SparseTable):
        block: SparseBlock = table.get_numeric_source(names)
        indices = np.unique(block.indices[np.isnan(block.values)])
    elif isinstance(table, FrameTable):
        is_incomplete = table.data.isna().to_numpy().any(axis=0)
        for index, dtype in enumerate(table.dtypes):
            if dtype.kind == "O" and not is_incomplete[index]:
                is_incomplete[index] = compute_missing_mask(table, names[index]).any()
        indices = np.flatnonzero(is_incomplete)
    elif table.data.dtype.kind == "f":
        indices = np.flatnonzero(pd.isna(table.data.min(axis=0)))  # The minimum propagates NaN.
    else:
        return frozenset()
    return frozenset(names[index] for index in indices.tolist())
