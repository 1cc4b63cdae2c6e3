"""One interface to DataFrames, NumPy arrays and sparse matrices."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb._kernels.sparse import has_duplicate_entries
from bayesnb.data.blocks import BlockSource, SparseBlock
from bayesnb.data.columns import to_numbers

type Columns = Sequence[Hashable]
"""Column names."""

_KERNEL_DTYPES = {np.dtype(name) for name in ("float64", "float32", "int64", "uint8")}
_MAX_COPIED_FRAME_SIZE = 50_000
_MAX_SUGGESTION_CANDIDATES = 2000


def _to_kernel_dtype(values: np.ndarray) -> np.ndarray:
    """Cast `values` to a dtype for which the kernels are compiled."""
    if values.dtype == bool:
        return values.view(np.uint8)
    return values if values.dtype in _KERNEL_DTYPES else values.astype(np.float64)


@dataclass(frozen=True)
class _ArraySource:
    """Selected columns of a 2-d array."""

    array: np.ndarray
    column_indices: np.ndarray | slice

    def __getitem__(self, rows: slice) -> np.ndarray:
        return _to_kernel_dtype(self.array[rows][:, self.column_indices])


@dataclass(frozen=True)
class _ColumnListSource:
    """Columns that are stored as separate 1-d arrays."""

    columns: list[np.ndarray]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.array([column[rows] for column in self.columns], dtype=np.float64).T


class Table(ABC):
    """Input of shape (row_count, column_count), whose columns are accessed by name.

    Attributes
    ----------
    data : DataFrame, ndarray or CSR matrix
        The input, which is never modified.
    row_count : int
    column_names : sequence of hashable
        ``range(column_count)`` if the input has no names.
    has_column_names : bool
        Whether the input has column names.
    has_pandas_index : bool
        Whether the input is a pandas object, whose index identifies the rows.
    is_documents : bool
        Whether the input is a sequence of strings or of token lists.
    is_records : bool
        Whether the rows are mappings, in which an absent key is a missing value.
    cache : dict
        Results derived from these rows. A derived table starts with an empty cache.
    """

    has_column_names = False
    has_pandas_index = False
    is_documents = False
    is_records = False

    def __init__(self, data: Any) -> None:
        self.data = data
        self.row_count: int = data.shape[0]
        self.column_names: Columns = range(data.shape[1])
        self.cache: dict[Hashable, Any] = {}

    @property
    def index(self) -> pd.Index:
        """Row labels, of shape (row_count,)."""
        return pd.RangeIndex(self.row_count)

    @property
    def pandas_index(self) -> pd.Index | None:
        """The index of pandas input, or None for other input."""
        return self.index if self.has_pandas_index else None

    @cached_property
    def column_indices(self) -> dict[Hashable, int]:
        """Index of each column, by name."""
        return {name: index for index, name in enumerate(self.column_names)}

    def get_column_index(self, name: Hashable) -> int:
        """Return the index of a column, or raise ValueError if it does not exist."""
        if name not in self.column_indices:
            candidates = list(map(str, self.column_names[:_MAX_SUGGESTION_CANDIDATES]))
            matches = get_close_matches(str(name), candidates, 1) if self.has_column_names else []
            hint = f" The nearest name is {matches[0]!r}." if matches else ""
            raise ValueError(f"X has no column {name!r}.{hint}")
        return self.column_indices[name]

    def _get_column_indexer(self, columns: Columns) -> np.ndarray | slice:
        """Return the indices of `columns`, or a slice for all columns, which avoids a copy."""
        if columns == self.column_names:
            return slice(None)
        return np.array([self.get_column_index(name) for name in columns], dtype=np.intp)

    def _copy_with_data(self, data: Any) -> Self:
        """Return a shallow copy that contains `data` and has an empty cache."""
        table = copy(self)
        table.data, table.row_count, table.cache = data, data.shape[0], {}
        return table

    def rename_columns(self, names: Columns) -> Self:
        """Return a table of the same data whose `column_names` are `names`."""
        table = copy(self)
        vars(table).pop("column_indices", None)
        table.column_names, table.cache = names, {}
        return table

    def take_rows(self, row_indices: np.ndarray) -> Self:
        """Return a table of the rows at the integer positions `row_indices`."""
        indexer = self.data.iloc if isinstance(self.data, pd.DataFrame) else self.data
        return self._copy_with_data(indexer[row_indices])

    def with_columns(self, columns: dict[Hashable, np.ndarray]) -> Table:
        """Return a dense table in which existing columns are replaced by arrays, by name."""
        table = FrameTable(_to_frame(self), has_column_names=False)
        return table.rename_columns(self.column_names).with_columns(columns)

    def is_numeric(self, columns: Columns) -> bool:
        """Return whether all `columns` have a numeric or boolean dtype."""
        return True

    def factorize_column(self, name: Hashable) -> tuple[np.ndarray, pd.Index]:
        """Encode a column as integer codes. The result is cached and must not be modified.

        Returns
        -------
        codes : ndarray of shape (row_count,)
            Indices into `values`, with -1 for a missing value.
        values : Index
            Distinct values in order of first occurrence.
        """
        key = "factorize_column", name
        if key not in self.cache:
            try:
                codes, values = pd.factorize(self.get_column(name))
            except TypeError as error:
                raise ValueError(
                    f"Column {name!r} must contain hashable categories; got {error}."
                ) from None
            if isinstance(values, pd.CategoricalIndex):
                values = pd.Index(values.to_numpy(object), tupleize_cols=False)
            self.cache[key] = codes, values.to_flat_index()
        return self.cache[key]

    def iterate_weighted_columns(
        self, columns: Columns, weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the numbers of each column and their weights, as two 1-d arrays.

        `weights` has shape (row_count,). A sparse table merges its implicit zeros into one value.
        """
        return ((to_numbers(self.get_column(name), name), weights) for name in columns)

    def get_values_per_row(self, columns: Columns) -> float:
        """Return an estimate of the number of stored values in one row of `columns`."""
        return len(columns)

    def get_cells(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        """Return the 1-d array of values at ``zip(row_indices, column_indices)``."""
        if not len(row_indices):
            return np.zeros(0)
        return np.asarray(self.data[row_indices, column_indices]).ravel()

    @abstractmethod
    def get_column(self, name: Hashable) -> pd.Series:
        """Return one column, of shape (row_count,)."""

    @abstractmethod
    def get_numeric_source(self, columns: Columns) -> BlockSource:
        """Return `columns` as numbers, in blocks of shape (rows in the slice, len(columns))."""


class ArrayTable(Table):
    """A numeric 2-d NumPy array."""

    def get_column(self, name: Hashable) -> pd.Series:
        return pd.Series(self.data[:, self.get_column_index(name)], copy=False)

    def get_numeric_source(self, columns: Columns) -> BlockSource:
        return _ArraySource(self.data, self._get_column_indexer(columns))


class FrameTable(Table):
    """A DataFrame. Its column labels are ignored unless `has_column_names` is true."""

    def __init__(self, frame: pd.DataFrame, has_column_names: bool) -> None:
        super().__init__(frame)
        self.has_column_names = has_column_names
        self.dtypes = frame.dtypes.tolist()
        if has_column_names:
            self.column_names = tuple(frame.columns.tolist())
            if len(self.column_indices) < len(self.column_names):
                duplicate = frame.columns[frame.columns.duplicated()].tolist()[0]
                raise ValueError(
                    f"X must have unique column names; got more than one column named "
                    f"{duplicate!r}."
                )

    @property
    def index(self) -> pd.Index:
        return self.data.index

    def get_column(self, name: Hashable) -> pd.Series:
        index, labels = self.get_column_index(name), self.data.columns
        if labels.is_unique and labels.nlevels == 1:  # Three times faster than iloc.
            return self.data[labels[index]]
        return self.data.iloc[:, index]

    def with_columns(self, columns: dict[Hashable, np.ndarray]) -> Table:
        table = self._copy_with_data(self.data.copy(deep=False))
        for name, values in columns.items():
            table.data.isetitem(self.get_column_index(name), values)
        table.dtypes = table.data.dtypes.tolist()
        return table

    def get_cells(self, row_indices: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
        return self.data.to_numpy(dtype=object)[row_indices, column_indices]

    def is_numeric(self, columns: Columns) -> bool:
        return all(self.dtypes[self.get_column_index(name)].kind in "fiub" for name in columns)

    def get_numeric_source(self, columns: Columns) -> BlockSource:
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(self.dtypes)):
            if self.data.size < _MAX_COPIED_FRAME_SIZE:
                array = self.data.to_numpy(np.float64)
                return _ArraySource(array, self._get_column_indexer(columns))
            first_row = self.data.iloc[:1]
            # to_numpy returns a view only if pandas stores the frame as one array.
            if np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()):
                return _ArraySource(self.data.to_numpy(), self._get_column_indexer(columns))
        return _ColumnListSource([to_numbers(self.get_column(name), name) for name in columns])


class SparseTable(Table):
    """A SciPy sparse matrix, converted to CSR without duplicate entries."""

    def __init__(self, matrix: Any) -> None:
        matrix = matrix.tocsr()
        if has_duplicate_entries(matrix.indptr, matrix.indices, matrix.shape[1]):
            matrix = matrix.copy()
            matrix.sum_duplicates()
        super().__init__(matrix)

    def _select_columns(self, columns: Columns) -> Any:
        """Return the CSR matrix of `columns`."""
        indexer = self._get_column_indexer(columns)
        return self.data if isinstance(indexer, slice) else self.data[:, indexer]

    def get_column(self, name: Hashable) -> pd.Series:
        return pd.Series(self._select_columns([name]).toarray().ravel())

    def get_numeric_source(self, columns: Columns) -> SparseBlock:
        matrix = self._select_columns(columns)
        entries = slice(matrix.indptr[-1])
        return SparseBlock(
            matrix.indptr.astype(np.int64),
            matrix.indices[entries],
            _to_kernel_dtype(matrix.data[entries]),
            np.zeros(len(columns)),
        )

    def iterate_weighted_columns(
        self, columns: Columns, weights: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        matrix, total_weight = self._select_columns(columns).tocsc(), weights.sum()
        for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
            values, value_weights = matrix.data[start:stop], weights[matrix.indices[start:stop]]
            if stop - start < self.row_count:
                zero_weight = max(total_weight - value_weights.sum(), 0.0)
                values, value_weights = np.append(values, 0), np.append(value_weights, zero_weight)
            yield values.astype(np.float64), value_weights

    def get_values_per_row(self, columns: Columns) -> float:
        return self.data.nnz / max(self.row_count, 1)


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Stack the rows of tables that have the same columns.

    The result is a `FrameTable` if any table is one, else a `SparseTable` if any table is one.
    """
    if any(isinstance(table, FrameTable) for table in tables):
        frame = pd.concat(map(_to_frame, tables), ignore_index=True)
        return FrameTable(frame, has_column_names=True)
    result: Table
    if any(isinstance(table, SparseTable) for table in tables):
        result = SparseTable(sparse.vstack([sparse.csr_array(table.data) for table in tables]))
    else:
        result = ArrayTable(np.concatenate([table.data for table in tables]))
    return result.rename_columns(tables[0].column_names)


def _to_frame(table: Table) -> pd.DataFrame:
    """Return a dense DataFrame whose column labels are ``table.column_names``."""
    data = table.data.toarray() if isinstance(table, SparseTable) else table.data
    labels = pd.Index(list(table.column_names), dtype=object, tupleize_cols=False)
    return pd.DataFrame(data).set_axis(labels, axis=1)
