"""Conversion of a decoded column to an array of the user's data type."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.blocks import to_dense
from bayesnb.data.column_types import BOOLEAN_OBJECT, DATE, DATE_STRING, ColumnType, to_dtype
from bayesnb.data.encoders.base import DecodedColumns, IndexedValues
from bayesnb.data.number_format import NumberFormat

type ColumnValues = np.ndarray | IndexedValues
"""Numbers with NaN for missing, or categories or documents."""

_MAX_SECONDS = 9.2e9  # The range of a timestamp in nanoseconds: the years 1678 to 2261.


def split_columns(decoded: DecodedColumns) -> list[ColumnValues]:
    return list(decoded if isinstance(decoded, list) else to_dense(decoded).T)


def select_values(values: ColumnValues, rows: np.ndarray) -> ColumnValues:
    if isinstance(values, IndexedValues):
        return IndexedValues(values.values, values.indices[rows])
    return values[rows]


def concatenate_values(parts: Sequence[Any]) -> ColumnValues:
    """Join the `ColumnValues` of one column."""
    first = parts[0]
    if not isinstance(first, IndexedValues):
        return np.concatenate(parts)
    if all(part.values is first.values for part in parts):
        return IndexedValues(first.values, np.concatenate([part.indices for part in parts]))
    values: list[Any] = []
    indices = []
    for part in parts:
        indices.append(np.where(part.indices < 0, -1, part.indices + len(values)))
        values.extend(part.values)
    return IndexedValues(values, np.concatenate(indices))


def mask_values(values: ColumnValues, is_missing: np.ndarray) -> ColumnValues:
    if isinstance(values, IndexedValues):
        return IndexedValues(values.values, np.where(is_missing, -1, values.indices))
    return np.where(is_missing, np.nan, values)


def to_float_values(values: ColumnValues) -> np.ndarray:
    """Return numbers, for a column of an array or a sparse matrix."""
    if isinstance(values, IndexedValues):
        return np.array([*values.values, np.nan], float)[values.indices]
    return values


def round_numbers(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest floats that a numeric dtype can represent. NaN remains."""
    if dtype.kind == "f":
        limit = float(np.finfo(dtype).max)
        return numbers if dtype.itemsize >= 8 else np.clip(numbers, -limit, limit)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # The largest 64-bit integer rounds up to a float that would overflow.
    return np.clip(np.rint(numbers), low, min(high, high - (high >> 52)))


def to_typed_array(
    values: ColumnValues, column_type: ColumnType, number_format: NumberFormat | None = None
) -> Any:
    """Return a 1-d array of that type, or of its nullable form if a value is missing.

    `number_format` is that of a column whose numbers were strings at fit.
    """
    dtype = to_dtype(column_type)
    if isinstance(values, IndexedValues):
        return _convert_labels(values, dtype)
    if column_type == BOOLEAN_OBJECT:
        return np.where(np.isnan(values), np.nan, (values > 0.5).astype(object))
    if column_type in (DATE, DATE_STRING):
        dates = _convert_seconds(values, np.dtype("M8[s]")).round("D")
        return dates.date if column_type == DATE else pd.array(dates.strftime("%Y-%m-%d"), dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        return values  # A numeric family's draws need not be among the categories.
    if dtype is None or dtype.kind in "OU":
        if number_format is None and (dtype is None or dtype == np.dtype(object)):
            return values
        return _format_numbers(values, number_format or NumberFormat(), dtype)
    if dtype.kind in "mM":
        return _convert_seconds(values, dtype)
    numpy_dtype = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
    numbers = round_numbers(values, numpy_dtype)
    if isinstance(dtype, np.dtype) and (dtype.kind == "f" or not np.isnan(numbers).any()):
        return numbers.astype(dtype, copy=False)
    is_missing = np.isnan(numbers)
    array = pd.array(np.where(is_missing, 0, numbers).astype(numpy_dtype))
    array[is_missing] = pd.NA
    return array if isinstance(dtype, np.dtype) else array.astype(dtype)


def _convert_labels(values: IndexedValues, dtype: Any) -> Any:
    labels = pd.Series(to_object_array(values.values), dtype=object)
    if len(labels) and isinstance(labels[0], list):  # Tokens, which a cast would make a string.
        dtype = None
    if isinstance(dtype, pd.CategoricalDtype):
        known = [] if dtype.categories is None else dtype.categories.tolist()
        categories = pd.Index(list(dict.fromkeys([*known, *labels])), tupleize_cols=False)
        dtype = pd.CategoricalDtype(categories, dtype.ordered)
    typed = labels.infer_objects()
    # A cast must not change a category, as it would truncate 0.5 or make "no" True.
    if dtype is not None and (dtype.kind in "OU" or typed.dtype.kind != "O" or not len(labels)):
        cast = labels.astype(dtype, errors="ignore")
        typed = cast if dtype.kind in "OUf" or cast.tolist() == labels.tolist() else typed
    has_missing = bool((values.indices < 0).any())
    if has_missing and isinstance(typed.dtype, np.dtype) and typed.dtype.kind in "iub":
        return pd.array(typed.to_numpy()).take(values.indices, allow_fill=True)
    return typed.array.take(values.indices, allow_fill=has_missing)


def _convert_seconds(seconds: np.ndarray, dtype: Any) -> Any:
    microseconds = np.clip(seconds, -_MAX_SECONDS, _MAX_SECONDS) * 1e6
    durations = pd.array(microseconds.round().astype("m8[us]"))
    if dtype.kind == "m":
        return durations.astype(dtype)
    has_zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None
    return (durations + pd.Timestamp(0, unit="us", tz="UTC" if has_zone else None)).astype(dtype)


def _format_numbers(numbers: np.ndarray, number_format: NumberFormat, dtype: Any) -> Any:
    unit = number_format.unit
    is_prefix = bool(unit) and unicodedata.category(unit[-1]) == "Sc"
    prefix, suffix = (unit, "") if is_prefix else ("", unit if unit in ("", "%") else f" {unit}")
    numerals = (f"{n:.10g}".replace(".", number_format.decimal_mark) for n in numbers.tolist())
    strings = [None if numeral == "nan" else f"{prefix}{numeral}{suffix}" for numeral in numerals]
    return pd.array(strings, "str" if dtype is None else dtype)
