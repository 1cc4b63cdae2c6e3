"""Tree reduction of delayed values."""

import operator
from contextlib import nullcontext
from functools import reduce
from itertools import batched
from typing import Any

from bayesnb._utils.progress import has_progress_bar, report_pass

_TREE_FAN_IN = 4


def compute_tree_sum(values: list[Any]) -> Any:
    """Compute delayed values and add them in a tree, in order. None is the identity."""
    import dask
    from dask.callbacks import Callback

    add = dask.delayed(add_optional_values)
    while len(values) > 1:
        values = [add(*operands) for operands in batched(values, _TREE_FAN_IN, strict=False)]
    with Callback(posttask=_report_tasks) if has_progress_bar() else nullcontext():
        return add_optional_values(*dask.compute(*values))


def _report_tasks(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
    """Dask's local schedulers call this in the thread that called ``compute``."""
    task_count = sum(len(state[name]) for name in ("waiting", "ready", "running", "finished"))
    report_pass("reading partitions", len(state["finished"]) / task_count)


def add_optional_values(*values: Any) -> Any:
    """Return the sum of the values that are not None, or None if there are none."""
    operands = [value for value in values if value is not None]
    return reduce(operator.add, operands) if operands else None
