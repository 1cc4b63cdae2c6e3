"""Conversion of one column to numbers or to documents."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

type Document = str | list[str]
"""A text, or its tokens."""
type Documents = list[Document] | pa.LargeStringArray


def to_numbers(column: pd.Series, name: Hashable) -> np.ndarray:
    """Convert a column to numbers. Timestamps and durations are converted to seconds.

    Parameters
    ----------
    column : Series of shape (row_count,)
    name : hashable
        Name of the column in error messages.

    Returns
    -------
    numbers : ndarray of shape (row_count,)
        NaN for a missing value. A column of a numeric NumPy dtype is not copied.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy()
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    values = column.astype(object).where(column.notna(), np.nan)
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(np.float64)
    is_unparsed = np.isnan(numbers) & values.notna().to_numpy()
    if not is_unparsed.any():
        return numbers
    unparsed = values[is_unparsed]
    if np.isnan(numbers).all() and (times := _parse_times(unparsed)) is not None:
        numbers = numbers.copy()
        numbers[is_unparsed] = to_numbers(times, name)
        return numbers
    booleans = unparsed.astype(str).str.strip().str.lower().map({"true": 1.0, "false": 0.0})
    if booleans.isna().any():
        raise ValueError(
            f"Column {name!r} must contain numbers; got "
            f"{unparsed.iloc[booleans.isna().argmax()]!r}. Convert it, or replace it with NaN."
        )
    numbers = numbers.copy()
    numbers[is_unparsed] = booleans.to_numpy(np.float64)
    return numbers


def is_time_column(column: pd.Series) -> bool:
    """Return whether the column has times or durations, judging objects by the first value."""
    if column.dtype.kind != "O":
        return column.dtype.kind in "mM"
    first = column.iloc[:1] if column.iloc[:1].notna().all() else column.dropna().iloc[:1]
    return bool(len(first)) and _parse_times(first) is not None


def _parse_times(values: pd.Series) -> pd.Series | None:
    """Return timestamps if all values are dates or ISO 8601 strings, which are unambiguous."""
    strings = values.astype(str)
    if not strings.str.match(r"\d{4}-\d\d-\d\d").all():
        return None
    times = pd.to_datetime(strings, errors="coerce", utc=True, format="ISO8601")
    return None if times.hasnans else times


def is_token_list(value: Any) -> bool:
    """Return whether `value` is a list, tuple, set or 1-d array of strings."""
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    is_collection = is_vector or isinstance(value, list | tuple | set | frozenset)
    return is_collection and all(isinstance(token, str) for token in value)


def get_arrow_strings(column: pd.Series) -> pa.LargeStringArray | None:
    """Return a column that Arrow stores as strings, with an empty string for a missing value."""
    if not isinstance(column.array, pd.arrays.ArrowStringArray):
        return None
    strings = pa.array(column.array, pa.large_string())
    strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
    return strings.fill_null("") if strings.null_count else strings


def read_documents(column: pd.Series) -> Documents:
    """Return `to_documents`, but leave Arrow strings in their buffer."""
    strings = get_arrow_strings(column)
    return to_documents(column) if strings is None else strings


def to_documents(column: pd.Series) -> list[Document]:
    """Return one document for each row, with an empty string for a missing value."""
    return [
        value if isinstance(value, str) else _to_document(value)
        for value in column.to_numpy(dtype=object)
    ]


def _to_document(value: Any) -> Document:
    """Convert a value that is not a string."""
    if is_token_list(value):
        return sorted(value) if isinstance(value, set | frozenset) else list(value)
    if isinstance(value, bytes):
        return value.decode()
    return "" if pd.isna(value) is True else str(value)
