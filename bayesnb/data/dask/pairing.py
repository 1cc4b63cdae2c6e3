"""Pair each partition of X with its rows of y, sample_weight and groups."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesnb.data.dask import graphs
from bayesnb.data.dask.graphs import is_dask, is_dask_array, is_dask_frame

type PairingMode = Literal["position", "index", "position_and_index"]


def pair_partitions(X: Any, **columns: Any) -> list[Any]:
    """Return a delayed ``(X, *columns)`` for each partition of X, with rows in the same order.

    A column is None, a scalar, or a Dask, pandas or NumPy vector. Its keyword names it in errors.
    """
    import dask

    zipped = {"X": X}
    if is_dask_frame(X):
        for name, column in columns.items():
            if is_dask_frame(column) and graphs.have_same_partitions(X, column):
                zipped[name] = column
    if len(zipped) > 1:
        tuples = graphs.zip_partitions(list(zipped.values()))
        partitions = {name: [item[i] for item in tuples] for i, name in enumerate(zipped)}
    else:
        partitions = {"X": graphs.split_partitions(X)}
    for name, column in columns.items():
        if name not in partitions:
            partitions[name] = _split_column(X, partitions["X"], column, name)
    inputs = {"X": X, **columns}
    assembler = _PartitionAssembler(
        {name: graphs.find_object_columns(v) for name, v in inputs.items()}
    )
    rows = zip(*(partitions[name] for name in inputs), strict=True)
    return [dask.delayed(assembler.assemble_partitions)(*row) for row in rows]


@dataclass(frozen=True)
class _PartitionAssembler:
    """Validates the row counts of paired partitions and restores their booleans."""

    object_columns: dict[str, set[Hashable]]

    def assemble_partitions(self, *partitions: Any) -> tuple[Any, ...]:
        row_count = partitions[0].shape[0]
        for name, values in zip(self.object_columns, partitions, strict=True):
            if hasattr(values, "shape") and values.shape[:1] not in ((), (row_count,)):
                raise ValueError(
                    f"{name} must have the rows of X; a partition has {row_count} rows in X and "
                    f"{values.shape[0]} in {name}. Select both from one Dask frame, or call "
                    "compute_chunk_sizes() on Dask arrays."
                )
        columns = self.object_columns.values()
        return tuple(map(graphs.restore_booleans, partitions, columns, strict=True))


def _split_column(X: Any, X_partitions: list[Any], column: Any, name: str) -> list[Any]:
    """Split a column that is not a frame with the partitions of X."""
    import dask

    if column is None or np.isscalar(column):
        return [column] * len(X_partitions)
    X_shuffles = graphs.find_shuffles(X_partitions)
    partitions = graphs.split_partitions(column) if is_dask(column) else []
    shuffles = graphs.find_shuffles(partitions) if partitions else set()
    if is_dask_frame(X) and (is_dask_frame(column) or isinstance(column, pd.Series | pd.DataFrame)):
        return _split_indexed(X, X_partitions, column, name, bool(X_shuffles or shuffles))
    if X_shuffles != shuffles or _differ_in_sorting(X, column):
        raise _build_order_error(name)
    X_sizes, sizes = _get_chunk_sizes(X), _get_chunk_sizes(column)
    if X_sizes and sizes:
        _validate_row_count(sum(X_sizes), sum(sizes), name)
        return graphs.split_partitions(column.rechunk({0: X_sizes}))
    if len(partitions) == len(X_partitions) and not (X_sizes or sizes):
        return partitions
    if shuffles:  # A separate run of the shuffle would give another order.
        if len(partitions) != len(X_partitions):
            raise _build_order_error(name)
        return partitions
    values = column.compute() if is_dask(column) else column
    values = values.array if isinstance(values, pd.Series) else values
    if not X_sizes:
        return _RowMatcher.from_values(values, name, "position", False).split(X_partitions)
    _validate_row_count(sum(X_sizes), len(values), name)
    bounds = pairwise(np.cumsum([0, *X_sizes]))
    return [dask.delayed(values[start:stop], traverse=False) for start, stop in bounds]


def _split_indexed(
    X: Any, X_partitions: list[Any], column: Any, name: str, is_shuffled: bool
) -> list[Any]:
    """Split by index where Dask has reordered rows, and otherwise by position, as in memory."""
    sorted_indexes = graphs.find_sorted_indexes(X)
    is_reordered = is_shuffled or sorted_indexes or graphs.find_sorted_indexes(column)
    values = column.compute() if is_dask(column) else column
    mode: PairingMode = "position"
    if is_reordered and values.index.is_unique:
        mode = "index"
    elif is_shuffled:
        raise _build_order_error(name)
    elif is_reordered:
        mode = "position_and_index"
        if any(index.equals(values.index) for index in sorted_indexes):
            values = values.sort_index()  # The same permutation as in from_pandas.
    return _RowMatcher.from_values(values, name, mode, True).split(X_partitions)


def _get_chunk_sizes(data: Any) -> tuple[int, ...]:
    """Return the row count of each chunk, or () unless ``data`` is an array that knows them."""
    return data.chunks[0] if is_dask_array(data) and not np.isnan(data.shape[0]) else ()


def _differ_in_sorting(X: Any, column: Any) -> bool:
    """Return whether ``from_pandas`` may have sorted only one of the two by index."""
    is_converted = [is_dask_array(v) and graphs.is_converted_frame(v) for v in (X, column)]
    if is_converted[0] and isinstance(column, pd.Series | pd.DataFrame):
        return not column.index.is_monotonic_increasing
    return not any(is_converted) and any(map(graphs.find_sorted_indexes, (X, column)))


def _build_order_error(name: str) -> ValueError:
    """Return the error for a column whose row order cannot be matched with that of X."""
    return ValueError(
        f"{name} cannot be paired with the rows of X: Dask reorders rows (from_pandas sorts by "
        "index; merge, shuffle, set_index and sort_values shuffle), and X and "
        f"{name} do not share a unique index. Select both as columns of one Dask frame, use "
        "from_pandas(sort=False), or call persist() on the frame before splitting it."
    )


def _validate_row_count(X_row_count: int, row_count: int, name: str) -> None:
    """Raise ValueError if the row counts differ."""
    if X_row_count != row_count:
        raise ValueError(f"{name} must have the {X_row_count} rows of X; got {row_count}.")


@dataclass(frozen=True)
class _Cursor:
    """A summary of the partitions of X that have been matched."""

    row_count: int = 0
    checksum: int = 0
    """Order-independent checksum of their index values."""
    has_equal_index: bool = True


@dataclass(frozen=True)
class _RowMatcher:
    """Selects each partition's rows of an in-memory column, without a pass to count X's rows."""

    values: Any
    name: str
    mode: PairingMode
    index_codes: np.ndarray | None
    distinct_index: pd.Index | None

    @classmethod
    def from_values(cls, values: Any, name: str, mode: PairingMode, has_index: bool) -> _RowMatcher:
        codes, distinct_index = (
            values.index.factorize(use_na_sentinel=False) if has_index else [None] * 2
        )
        return cls(values, name, mode, codes, distinct_index)

    def split(self, X_partitions: list[Any]) -> list[Any]:
        import dask

        matcher, cursor, partitions = dask.delayed(self, traverse=False), None, []
        match_rows = dask.delayed(_RowMatcher.match_rows, nout=2)
        for partition_number, X_partition in enumerate(X_partitions, 1):
            cursor, values = match_rows(
                matcher, cursor, X_partition, partition_number == len(X_partitions)
            )
            partitions.append(values)
        return partitions

    def match_rows(self, cursor: _Cursor | None, X: Any, is_last: bool) -> tuple[_Cursor, Any]:
        cursor = cursor or _Cursor()
        stop = cursor.row_count + X.shape[0]
        rows: Any = slice(cursor.row_count, stop)
        if stop > len(self.values) and not is_last:
            raise ValueError(
                f"{self.name} must have the rows of X, at least {stop}; got {len(self.values)}."
            )
        if is_last:
            _validate_row_count(stop, len(self.values), self.name)
        if self.index_codes is None or self.distinct_index is None:
            return _Cursor(stop), self.values[rows]
        codes = self.distinct_index.get_indexer(X.index)
        cursor = _Cursor(
            stop,
            (cursor.checksum + _compute_checksum(codes)) % 2**64,
            cursor.has_equal_index and np.array_equal(codes, self.index_codes[rows]),
        )
        if is_last and not cursor.has_equal_index:
            self._validate_index(cursor.checksum == _compute_checksum(self.index_codes))
        return cursor, self.values.iloc[codes if self.mode == "index" else rows].set_axis(X.index)

    def _validate_index(self, is_permutation: bool) -> None:
        """Validate the pairing where the index of X differs from that of the column."""
        if self.mode == "position" and is_permutation:
            raise ValueError(
                f"{self.name} has the index of X in another order. Pass "
                f"{self.name}.loc[X.index.compute()] to pair rows by index, or "
                f"{self.name}.to_numpy() to pair them by position."
            )
        if self.mode == "position_and_index" or (self.mode == "index" and not is_permutation):
            raise _build_order_error(self.name)


def _compute_checksum(codes: np.ndarray) -> int:
    """Return a checksum of ``codes`` that is independent of their order."""
    return int(pd.util.hash_array(codes.astype(np.int64) + 2).sum())
