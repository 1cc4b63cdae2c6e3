"""Dask frames and arrays: aligned partitions, tree reduction and lazy predictions."""

from bayesnb.data.dask.graphs import have_shared_tasks, is_dask
from bayesnb.data.dask.pairing import pair_partitions
from bayesnb.data.dask.prediction import lazy_on_dask, score_partitions
from bayesnb.data.dask.summation import add_optional_values, compute_tree_sum

__all__ = [
    "add_optional_values",
    "compute_tree_sum",
    "have_shared_tasks",
    "is_dask",
    "lazy_on_dask",
    "pair_partitions",
    "score_partitions",
]
