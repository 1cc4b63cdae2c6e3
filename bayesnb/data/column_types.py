"""The data types of columns as plain values, which a model file can contain."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.data.columns import is_token_list
from bayesnb.data.table import FrameTable, Table

type ColumnType = str | tuple[tuple[Any, ...], bool] | None
"""A dtype's name, one of the names below, or a categorical's categories and whether they are
ordered. None is unknown."""

TOKEN_LIST, DATE, DATE_STRING, CATEGORY = "token list", "date", "date string", "category"
BOOLEAN_OBJECT = "boolean object"
_MAX_CATEGORY_COUNT, _INSPECTED_ROW_COUNT = 1000, 100
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def find_column_types(table: Table) -> tuple[ColumnType, ...]:
    """Return each column's type, or one for all columns of an array or a sparse matrix."""
    if not isinstance(table, FrameTable):
        return (table.data.dtype.name,)
    names = {dtype: _get_dtype_name(dtype) for dtype in {d for d in table.dtypes if d.kind != "O"}}
    return tuple(
        _find_object_type(table.get_column(column)) if dtype.kind == "O" else names[dtype]
        for column, dtype in zip(table.column_names, table.dtypes, strict=True)
    )


def _get_dtype_name(dtype: Any) -> str:
    # pandas would read "string[pyarrow]" back as its own string dtype.
    return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(dtype)


def _find_object_type(column: pd.Series) -> ColumnType:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        is_small = len(dtype.categories) <= _MAX_CATEGORY_COUNT
        return (tuple(dtype.categories.tolist()), bool(dtype.ordered)) if is_small else CATEGORY
    values = column.array
    leading = (values[index] for index in range(min(len(values), _INSPECTED_ROW_COUNT)))
    first = next((value for value in leading if pd.isna(value) is not True), None)
    if is_token_list(first):
        return TOKEN_LIST
    if isinstance(first, bool | np.bool_):
        return BOOLEAN_OBJECT
    if type(first) is datetime.date:
        return DATE
    return DATE_STRING if isinstance(first, str) and _ISO_DATE.fullmatch(first) else str(dtype)


def merge_column_types(first: ColumnType, second: ColumnType) -> ColumnType:
    """Return a type for the values of two batches."""
    if first == second:
        return first
    dtypes = to_dtype(first), to_dtype(second)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return np.result_type(*dtypes).name
    return CATEGORY if all(isinstance(d, pd.CategoricalDtype) for d in dtypes) else None


def is_column_type(value: Any) -> bool:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], tuple):
        return isinstance(value[1], bool) and to_dtype(value) is not None
    return value is None or isinstance(value, str)


def to_dtype(column_type: ColumnType) -> Any:
    """Return the NumPy or pandas dtype, or None if it is unknown."""
    if column_type in (TOKEN_LIST, DATE, BOOLEAN_OBJECT):
        return np.dtype(object)
    try:
        if isinstance(column_type, tuple):
            categories = pd.Index(list(column_type[0]), tupleize_cols=False)
            return pd.CategoricalDtype(categories, column_type[1])
        name = "str" if column_type == DATE_STRING else column_type
        dtype = pd.api.types.pandas_dtype(name) if name else None
    except TypeError, ValueError, NotImplementedError, SyntaxError:
        return None
    return None if isinstance(dtype, np.dtype) and dtype.kind not in "fiubmMO" else dtype
