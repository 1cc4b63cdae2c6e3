"""Lazy predictions and the accuracy of a fitted model on Dask input."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.progress import call_without_progress
from bayesnb.data.dask import graphs
from bayesnb.data.dask.pairing import pair_partitions
from bayesnb.data.dask.summation import compute_tree_sum
from bayesnb.data.targets import validate_sample_weight


def score_partitions(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the weighted accuracy of ``model``, from one run of the graph of X."""
    import dask

    shared_model = dask.delayed(model, traverse=False)
    partitions = pair_partitions(X, y=y, sample_weight=sample_weight)
    totals = compute_tree_sum([dask.delayed(_count_correct)(shared_model, p) for p in partitions])
    if totals is None:
        raise ValueError("X must contain a row with a sample_weight above zero; got no rows.")
    return float(totals[0] / totals[1])


def _count_correct(model: Any, partition: tuple[Any, ...]) -> np.ndarray | None:
    """Return the weight of the correctly predicted rows, and that of all rows."""
    X, y, sample_weight = partition
    weights = validate_sample_weight(sample_weight, X.shape[0])
    if not weights.any():
        return None
    return weights.sum() * np.array([call_without_progress(model.score, X, y, weights), 1.0])


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Apply a prediction method to each partition when X is a Dask collection."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not graphs.is_dask(X):
            return method(model, X, *args, **kwargs)
        # The copy keeps a later fit from changing the result.
        call = _PredictionCall(
            copy(model), method.__name__, args, kwargs, graphs.find_object_columns(X)
        )
        return _predict_lazily(call, X)

    return dispatch  # type: ignore[return-value]


@dataclass(frozen=True)
class _PredictionCall:
    """A prediction method of a model, with its arguments other than X."""

    model: Any
    method_name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    object_columns: set[Hashable]

    def predict(self, X: Any, row_offset: float = 0) -> Any:
        X = graphs.restore_booleans(X, self.object_columns)
        method = getattr(self.model, self.method_name)
        result = call_without_progress(method, X, *self.args, **self.kwargs)
        if isinstance(result, pd.DataFrame) and row_offset > 0:  # Use global row numbers.
            if "row" in result:
                return result.assign(row=result["row"] + int(row_offset))
            result.index += int(row_offset)
        return result


def _predict_lazily(call: _PredictionCall, X: Any) -> Any:
    """Return the Dask collection of the predictions for all partitions."""
    import dask

    is_array = graphs.is_dask_array(X)
    # Zero rows give the result's types, and raise for a missing column before compute.
    meta = call.predict(np.empty((0, *X.shape[1:]), X.dtype) if is_array else X._meta)
    shared_call = dask.delayed(call, traverse=False)
    if not is_array and isinstance(meta, pd.DataFrame):
        return _map_frame(X, shared_call, meta)
    partitions = graphs.split_partitions(X)
    if not is_array and graphs.find_shuffles(partitions):
        # Row order varies between runs, so only a frame that derives from X stays aligned with it.
        return _map_frame(X, shared_call, meta)
    sizes = X.chunks[0] if is_array else [np.nan] * len(partitions)
    offsets = np.cumsum([0, *sizes[:-1]])
    predict = dask.delayed(_PredictionCall.predict)
    results = [predict(shared_call, *pair) for pair in zip(partitions, offsets, strict=True)]
    return _concatenate_results(results, sizes, meta)


def _map_frame(X: Any, shared_call: Any, meta: Any) -> Any:
    """Return Dask frames that are aligned with the partitions of X."""
    frame_meta = _convert_to_pandas(meta, X._meta.index)
    frame = X.map_partitions(
        _predict_frame,
        shared_call,
        meta=frame_meta,
        enforce_metadata=False,
        clear_divisions=isinstance(meta, pd.DataFrame) and "row" in meta,
    )
    if not isinstance(meta, tuple):
        return frame
    return tuple(frame.map_partitions(getitem, i, meta=frame_meta[i]) for i in range(len(meta)))


def _predict_frame(X: Any, call: _PredictionCall) -> Any:
    """Predict one partition, and return the result with its index."""
    return _convert_to_pandas(call.predict(X), X.index)


def _convert_to_pandas(result: Any, index: pd.Index) -> Any:
    """Convert an array or a tuple of arrays to one pandas object."""
    if isinstance(result, tuple):
        return pd.concat({i: pd.DataFrame(array, index) for i, array in enumerate(result)}, axis=1)
    if isinstance(result, pd.DataFrame):
        return result
    return (pd.Series if result.ndim == 1 else pd.DataFrame)(result, index)


def _concatenate_results(results: list[Any], sizes: Any, meta: Any) -> Any:
    """Concatenate delayed results into Dask collections with the structure of ``meta``."""
    import dask
    import dask.array
    import dask.dataframe

    if isinstance(meta, tuple):
        return tuple(
            _concatenate_results([result[i] for result in results], sizes, item)
            for i, item in enumerate(meta)
        )
    if isinstance(meta, pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(results, meta=meta, verify_meta=False)
    blocks = [
        dask.array.from_delayed(result, (size, *meta.shape[1:]), meta.dtype)
        for result, size in zip(results, sizes, strict=True)
    ]
    return dask.array.concatenate(blocks)
