"""Inspection of Dask graphs. Every use of Dask's expression internals is in this module."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

_SHUFFLE_TASK_NAME = re.compile("(disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")


def is_dask(data: Any) -> bool:
    """Return whether ``data`` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "to_delayed")


def is_dask_array(data: Any) -> bool:
    """Return whether ``data`` is a Dask array."""
    return is_dask(data) and hasattr(data, "chunks")


def is_dask_frame(data: Any) -> bool:
    """Return whether ``data`` is a Dask DataFrame, Series or Index."""
    return is_dask(data) and not hasattr(data, "chunks")


def split_partitions(data: Any) -> list[Any]:
    """Return one delayed block of whole rows for each partition."""
    if is_dask_frame(data):
        return data.to_delayed()
    row_blocks = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    # Task fusion would copy the tasks that X and y share into each of them.
    return row_blocks.to_delayed(optimize_graph=False).ravel().tolist()


def have_same_partitions(first: Any, second: Any) -> bool:
    """Return whether partition i of two frames contains the same rows, for every i."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if are_co_aligned(first.expr, second.expr):
        return first.npartitions == second.npartitions
    if not first.known_divisions or first.divisions != second.divisions:
        return False
    return not any(find_shuffles(frame.to_delayed()) for frame in (first, second))


def zip_partitions(frames: list[Any]) -> list[Any]:
    """Return a delayed tuple for each partition of frames that have the same partitions.

    Optimized separately, two projections of one frame get their own shuffles and file groups.
    """
    from dask.dataframe.dask_expr._expr import are_co_aligned

    zipped = frames[0].map_partitions(
        _pack_partitions,
        *frames[1:],
        meta=frames[0]._meta,
        enforce_metadata=False,
        align_dataframes=False,
    )
    stays_aligned = are_co_aligned(*zipped.optimize(fuse=False).expr.dependencies())
    return zipped.to_delayed(optimize_graph=stays_aligned)


def _pack_partitions(*partitions: Any) -> tuple[Any, ...]:
    """Return the arguments as a tuple."""
    return partitions


def _get_task_names(partitions: list[Any]) -> set[str]:
    """Return the names of the tasks in the graph of the first partition."""
    return {str(key[0] if isinstance(key, tuple) else key) for key in partitions[0].dask}


def find_shuffles(partitions: list[Any]) -> set[str]:
    """Return the names of the shuffle tasks, whose output order can differ between runs."""
    return set(filter(_SHUFFLE_TASK_NAME.search, _get_task_names(partitions)))


def is_converted_frame(array: Any) -> bool:
    """Return whether a Dask array derives from ``values`` or ``to_dask_array`` of a frame."""
    return any("values-" in str(name) for name in array.dask.layers)


def find_sorted_indexes(data: Any) -> list[pd.Index]:
    """Return the original index of each pandas source that ``from_pandas`` reordered."""
    if not is_dask_frame(data):
        return []
    from dask.dataframe.dask_expr.io import FromPandas

    sources = data.expr.find_operations(FromPandas)
    indexes = (source.operand("frame")._data.index for source in sources if source.sort)
    return [index for index in indexes if not index.is_monotonic_increasing]


def find_object_columns(data: Any) -> set[Hashable]:
    """Return the columns that may have contained booleans before Dask cast them to strings."""
    if not is_dask_frame(data):
        return set()
    from dask.dataframe.dask_expr._expr import ArrowStringConversion
    from dask.dataframe.dask_expr.io import FromPandas
    from dask.dataframe.dask_expr.io.parquet import ReadParquet

    names: set[Hashable] = set()
    for node in data.expr.walk():
        if isinstance(node, FromPandas):
            frame = pd.DataFrame(node.operand("frame")._data).select_dtypes(object, exclude="str")
            names |= {n for n, c in frame.items() if pd.api.types.infer_dtype(c) == "boolean"}
        elif isinstance(node, ArrowStringConversion):
            dtypes = pd.DataFrame(node.frame._meta).dtypes
            names |= {name for name, dtype in dtypes.items() if dtype == "object"}
        elif isinstance(node, ReadParquet):
            names |= {field.name for field in node._dataset_info["schema"] if field.type == "bool"}
    return names


def restore_booleans(partition: Any, object_columns: set[Hashable]) -> Any:
    """Undo Dask's cast of True and False to strings in ``object_columns``."""
    if not object_columns:
        return partition
    if isinstance(partition, pd.DataFrame):
        partition = partition.copy(deep=False)
        for name in object_columns.intersection(partition.columns):
            partition[name] = _parse_booleans(partition[name])
        return partition
    name = 0 if partition.name is None else partition.name
    return _parse_booleans(partition) if name in object_columns else partition


def _parse_booleans(column: pd.Series) -> pd.Series:
    """Convert a column that contains only "True", "False" and missing values."""
    if isinstance(column.dtype, pd.StringDtype) and column.dropna().isin(["True", "False"]).all():
        return column.eq("True").astype(object).where(column.notna(), None)
    return column


def have_shared_tasks(partitions: list[Any]) -> bool:
    """Return whether computing the delayed ``partitions`` one by one would repeat a task."""
    from dask._task_spec import Task, convert_legacy_graph
    from dask.highlevelgraph import HighLevelGraph

    graph = convert_legacy_graph(dict(HighLevelGraph.merge(*(p.dask for p in partitions))))
    owners: dict[Hashable, int] = {}
    for partition_index, partition in enumerate(partitions):
        stack = [partition.key]
        while stack:
            key = stack.pop()
            if key not in owners:
                owners[key] = partition_index
                stack.extend(graph[key].dependencies if key in graph else ())
            elif owners[key] != partition_index and isinstance(graph.get(key), Task):
                return True
    return False
