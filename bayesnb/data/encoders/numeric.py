"""Encoders whose blocks contain numbers."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from bayesnb._kernels.encoding import interpolate_columns
from bayesnb._utils.arrays import select_by_index
from bayesnb._utils.records import ArraySpec, Record, require_format
from bayesnb.data.blocks import Block, to_dense, validate_finite
from bayesnb.data.columns import is_time_column
from bayesnb.data.encoders.base import (
    Decoding,
    DerivedEncoder,
    EncodedColumns,
    Encoder,
    FeatureInfo,
    IndexMap,
    TransformedBlockSource,
    merge_labels,
    validate_labels,
    validate_source,
)
from bayesnb.data.number_format import NumberFormat, parse_formatted_columns
from bayesnb.data.table import Columns, FrameTable, Table

_MAX_EXCESS = 1e3


@dataclass(frozen=True, eq=False)
class NumericEncoder(Encoder):
    """Reads columns as numbers, with NaN for missing. Times count in seconds."""

    format_key = "numeric"

    columns: Columns
    kind: Literal["continuous", "count", "tokens"] = "continuous"
    accepts_sparse: bool = True
    """If False, every block is a dense float64 array."""
    formats: dict[Hashable, NumberFormat] = field(default_factory=dict)
    """For the columns that were strings at fit."""
    time_columns: Columns | None = None
    """The columns that were times or durations at fit, if that is known."""

    @classmethod
    def from_table(
        cls,
        table: Table,
        columns: Columns,
        previous: Encoder | None,
        kind: Literal["continuous", "count", "tokens"] = "continuous",
        accepts_sparse: bool = True,
    ) -> NumericEncoder:
        if isinstance(previous, NumericEncoder):
            return previous
        return cls(columns, kind, accepts_sparse, {}, _find_time_columns(table, columns))

    def describe_features(self) -> FeatureInfo:
        return FeatureInfo(self.kind, self.columns, self.columns)

    def encode_table(self, table: Table) -> EncodedColumns:
        if self.time_columns is not None:
            for column in _find_time_columns(table, self.columns):
                if column not in self.time_columns and table.get_column(column).notna().any():
                    raise ValueError(
                        f"Column {column!r} must contain numbers, as at fit; got the data type "
                        f"{table.get_column(column).dtype}."
                    )
        if self.formats:
            table = parse_formatted_columns(table, self.formats)
        source = table.get_numeric_source(self.columns)
        if self.accepts_sparse:
            return EncodedColumns(source, table.get_values_per_row(self.columns))
        return EncodedColumns(TransformedBlockSource(source, _to_finite_array), len(self.columns))

    def decode_block(self, block: Block, decoding: Decoding) -> Block:
        return block

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        if other is self:
            return self, {}, {}
        time_columns = None
        if self.time_columns is not None and other.time_columns is not None:
            time_columns = tuple(dict.fromkeys([*self.time_columns, *other.time_columns]))
        merged = replace(self, formats=other.formats | self.formats, time_columns=time_columns)
        if self.columns == other.columns:
            return merged, {}, {}
        columns = tuple(dict.fromkeys([*self.columns, *other.columns]))
        own_indices, other_indices = merge_labels(self.columns, other.columns, columns)
        return (
            replace(merged, columns=columns),
            {"feature": own_indices},
            {"feature": other_indices},
        )

    def select_features(self, feature_indices: np.ndarray) -> tuple[Self, IndexMap]:
        columns = select_by_index(self.columns, feature_indices)
        formats = {name: form for name, form in self.formats.items() if name in columns}
        return replace(self, columns=columns, formats=formats), {"feature": feature_indices}

    def to_record(self) -> Record:
        formats = [(name, form.unit, form.decimal_mark) for name, form in self.formats.items()]
        return Record(
            {
                "columns": self.columns,
                "feature_kind": self.kind,
                "accepts_sparse": self.accepts_sparse,
                "formats": formats,
                "time_columns": self.time_columns,
            }
        )

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        options = record.options
        kind, time_columns = options["feature_kind"], options["time_columns"]
        require_format(kind in ("continuous", "count", "tokens"), "feature_kind must be numeric")
        columns, formats = validate_labels(options["columns"], "columns"), {}
        for name, unit, decimal_mark in options["formats"]:
            is_valid = name in columns and isinstance(unit, str) and decimal_mark in (".", ",")
            require_format(is_valid, "formats must be lists of a column, a unit and a decimal mark")
            formats[name] = NumberFormat(unit, decimal_mark)
        if time_columns is not None:
            validate_labels(time_columns, "time_columns")
        return cls(columns, kind, bool(options["accepts_sparse"]), formats, time_columns)


def _find_time_columns(table: Table, columns: Columns) -> Columns:
    if not isinstance(table, FrameTable) or not any(dtype.kind in "mMO" for dtype in table.dtypes):
        return ()
    candidates = (c for c in columns if table.dtypes[table.get_column_index(c)].kind in "mMO")
    return tuple(c for c in candidates if is_time_column(table.get_column(c)))


def _to_finite_array(block: Block) -> np.ndarray:
    validate_finite(block)
    return to_dense(block).astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class DenseEncoder(DerivedEncoder):
    """Converts sparse blocks to dense ones."""

    format_key = "dense"

    def describe_features(self) -> FeatureInfo:
        return self.source.info

    def transform_block(self, block: Block) -> np.ndarray:
        return to_dense(block)

    def invert_block(self, block: Block, decoding: Decoding) -> Block:
        return block

    def to_record(self) -> Record:
        return Record({})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        return cls(validate_source(source, "continuous", "count", "categorical"))


@dataclass(frozen=True, eq=False)
class PiecewiseLinearEncoder(DerivedEncoder):
    """Interpolates each column linearly between knots."""

    format_key = "piecewise_linear"
    array_specs = {
        "knots": ArraySpec(("knot", "feature")),
        "values": ArraySpec(("knot", "feature")),
    }

    knots: np.ndarray
    values: np.ndarray
    """A column with fewer knots repeats its last."""
    extrapolates: bool = False
    """If False, it is constant beyond the knots. Otherwise it continues with its mean slope,
    which decays so that the change is logarithmic in the distance."""

    @cached_property
    def _slopes(self) -> np.ndarray:
        widths = np.diff(self.knots, axis=0)
        return np.diff(self.values, axis=0) / np.where(widths > 1e-300, widths, np.inf)

    def describe_features(self) -> FeatureInfo:
        return self.source.info

    def transform_block(self, block: Block) -> np.ndarray:
        x = to_dense(block)
        transformed = interpolate_columns(x, self.knots, self.values, self._slopes)
        if transformed is None:
            validate_finite(block)
        assert transformed is not None
        if self.extrapolates:
            low, high = self.knots[0], self.knots[-1]
            rows, columns = np.divmod(np.flatnonzero((x < low) | (x > high)), len(low))
            outside, low, high = x[rows, columns], low[columns], high[columns]
            with np.errstate(over="ignore", divide="ignore"):
                excess = (outside - outside.clip(low, high)) / (high - low)
            signed_ranges = (self.values[-1] - self.values[0])[columns] * np.sign(excess)
            transformed[rows, columns] += signed_ranges * np.log1p(
                np.abs(excess).clip(max=_MAX_EXCESS)
            )
        return transformed

    def to_record(self) -> Record:
        options = {"extrapolates": True} if self.extrapolates else {}
        return Record(options, {"knots": self.knots, "values": self.values})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        knots, values = (np.ascontiguousarray(record.arrays[name]) for name in ("knots", "values"))
        is_sorted = len(knots) >= 2 and (knots[1:] >= knots[:-1]).all()
        require_format(is_sorted, "knots must have at least 2 rows in increasing order")
        return cls(
            validate_source(source, "continuous"),
            knots,
            values,
            bool(record.options.get("extrapolates")),
        )
