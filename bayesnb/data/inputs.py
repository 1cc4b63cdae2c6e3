"""Conversion of every supported type of X to a `Table`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.data.columns import is_token_list
from bayesnb.data.table import ArrayTable, FrameTable, SparseTable, Table


def as_table(X: Any) -> Table:
    """Wrap X in a `Table`, without a copy where possible.

    Parameters
    ----------
    X : table-like of shape (row_count, column_count)
        A DataFrame, Series, array, sparse matrix, object with ``to_pandas``, mapping of columns,
        record, or sequence of rows, records, strings or token lists.

    Returns
    -------
    table : Table
    """
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub":
        return ArrayTable(X)
    if hasattr(X, "to_pandas"):
        return _convert_pandas(X.to_pandas(), has_pandas_index=False)
    if isinstance(X, pd.Series | pd.DataFrame):
        return _convert_pandas(X, has_pandas_index=True)
    if isinstance(X, str):
        raise ValueError("X must be a table or a list; got a single string. Pass [text].")
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return _convert_mapping(X)
    if isinstance(X, np.ndarray) and X.dtype.names:
        return _convert_pandas(pd.DataFrame(X), has_pandas_index=False)
    if isinstance(X, list | tuple) or (
        isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype == object
    ):
        if len(X) and _is_record(X[0]):
            return _convert_records(X)
        if any(isinstance(row, str) for row in X) or _is_ragged_token_lists(X):
            return _convert_documents(X)
    try:
        array = X if sparse.issparse(X) else np.asanyarray(X)
    except ValueError:
        lengths = sorted({len(row) if pd.api.types.is_list_like(row) else 1 for row in X})
        if len(lengths) == 1:
            raise ValueError("X must contain scalar values; got a sequence in a row.") from None
        raise ValueError(f"X must have rows of one length; got the lengths {lengths}.") from None
    if array.dtype.kind == "c":
        raise _build_complex_error(array.dtype)
    if array.dtype.kind not in "fiub" and not isinstance(X, np.ndarray):
        array = np.array(X, dtype=object)  # Otherwise NumPy casts numbers among strings to str.
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return _convert_documents(array)
    if array.ndim != 2:
        raise ValueError(
            f"X must be 2-dimensional; got shape {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row."
        )
    if sparse.issparse(array):
        return SparseTable(array)
    if array.dtype.kind not in "fiub" or np.ma.isMaskedArray(array):
        return FrameTable(pd.DataFrame(array), has_column_names=False)
    return ArrayTable(np.asarray(array))


def as_token_table(table: Table) -> Table:
    """Reinterpret unnamed rows of single words as token lists of equal length.

    Returns a table of one column, or `table` itself if it contains anything else.
    """
    if table.has_column_names or table.is_documents or not isinstance(table, FrameTable):
        return table
    if len(table.column_names) == 1 or not table.row_count:
        return table
    rows = table.data.to_numpy(dtype=object).tolist()
    is_tokenized = all(isinstance(value, str) and " " not in value for row in rows for value in row)
    return _convert_documents(rows) if is_tokenized else table


def _build_complex_error(dtype: np.dtype) -> ValueError:
    """Return the error for complex input, with the phrase that scikit-learn's checks expect."""
    return ValueError(f"Complex data not supported. X must contain real numbers; got {dtype}.")


def _is_record(row: Any) -> bool:
    """Return whether `row` maps column names to values."""
    has_string_index = isinstance(row, pd.Series) and row.index.inferred_type == "string"
    return has_string_index or (isinstance(row, Mapping) and not sparse.issparse(row))


def _is_ragged_token_lists(rows: Any) -> bool:
    """Detect token lists of unequal length; those of equal length are rows of categories."""
    return all(map(is_token_list, rows)) and len(set(map(len, rows))) > 1


def _convert_records(records: Any) -> FrameTable:
    """Convert a sequence of mappings, each of which is one row."""
    for row_index, record in enumerate(records):
        if not _is_record(record):
            raise ValueError(f"X must be all mappings; got {record!r} at row {row_index}.")
    frame = pd.DataFrame([dict(record) for record in records], index=range(len(records)))
    table = _convert_pandas(frame, has_pandas_index=False)
    table.is_records = True
    return table


def _convert_mapping(mapping: Mapping[Hashable, Any]) -> Table:
    """Convert a mapping of sequences to columns, and any other mapping to one record."""
    if not mapping or not all(map(pd.api.types.is_list_like, mapping.values())):
        return _convert_records([mapping])
    lengths = {key: len(values) for key, values in mapping.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"X must have columns of one length; got the lengths {lengths}.")
    has_series = any(isinstance(values, pd.Series) for values in mapping.values())
    return _convert_pandas(pd.DataFrame(dict(mapping)), has_pandas_index=has_series)


def _convert_pandas(data: pd.DataFrame | pd.Series, has_pandas_index: bool) -> FrameTable:
    """Convert a DataFrame, or a Series that is one column or contains records."""
    if isinstance(data, pd.Series) and len(data) and isinstance(data.iloc[0], Mapping):
        table = _convert_records(data)
        table.data.index = data.index
    elif isinstance(data, pd.Series):
        table = FrameTable(data.to_frame(), has_column_names=data.name is not None)
    else:
        table = FrameTable(data, has_column_names=True)
    table.has_pandas_index = has_pandas_index
    for dtype in table.dtypes:
        if dtype.kind == "c":
            raise _build_complex_error(dtype)
    return table


def _convert_documents(documents: Any) -> Table:
    """Convert strings or token lists to a table of one unnamed column."""
    table = FrameTable(pd.Series(documents, dtype=object).to_frame(), has_column_names=False)
    table.is_documents = True
    return table
