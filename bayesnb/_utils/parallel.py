"""Thread limits, and parallel maps over slices of rows."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, partial
from numbers import Integral

import joblib
from threadpoolctl import ThreadpoolController

from bayesnb._utils.formula_preference import prefers_formulas

MAX_VALUES_PER_SLICE = 2**20
_MIN_SLICE_COUNT = 8
MIN_THREADED_ROW_COUNT = 20_000
_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_get_cpu_count = cache(joblib.cpu_count)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Use ``n_jobs`` threads within this context; None keeps the enclosing limit."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a nonzero integer; got {n_jobs!r}.")
    token = _n_jobs.set(_n_jobs.get() if n_jobs is None else n_jobs)
    try:
        yield
    finally:
        _n_jobs.reset(token)


def get_thread_count() -> int:
    """Return the count set by `limit_threads`, or else the CPUs that no outer pool is using."""
    n_jobs = _n_jobs.get()
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _get_cpu_count() + 1 + n_jobs)
    if _is_worker_thread():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib and Dask set it in their processes.
    return max(1, min(int(limit), _get_cpu_count())) if limit.isdigit() else _get_cpu_count()


def _is_worker_thread() -> bool:
    thread = threading.current_thread()
    if thread.name.startswith(("ThreadPoolExecutor", "Dask", "bayesnb")):
        return True
    dummy_module = sys.modules.get("multiprocessing.dummy")  # joblib's threading backend
    return dummy_module is not None and isinstance(thread, dummy_module.DummyProcess)


class _SingleThreadedBlas:
    """Limits BLAS to one thread. Reference-counted, so contexts may exit in any order.

    BLAS threads would ignore ``n_jobs``, and busy-wait in contention with other thread pools.
    """

    def __init__(self) -> None:
        self._lock, self._reference_count = threading.Lock(), 0
        if hasattr(os, "register_at_fork"):  # A child process must not inherit an acquired lock.
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._limiter.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def split_rows(row_count: int, values_per_row: float, min_row_count: int = 1) -> list[slice]:
    """Split ``range(row_count)`` into equal slices of at most `MAX_VALUES_PER_SLICE` values.

    The limit is raised to ``min_row_count`` rows if it is below that. The slices do not depend
    on the thread count, so neither do floating-point sums over them.
    """
    max_row_count = max(min_row_count, int(MAX_VALUES_PER_SLICE / max(values_per_row, 1)))
    slice_count = -(-row_count // max_row_count) or 1
    if slice_count > 1:  # Too few slices would leave the threads' loads unbalanced.
        slice_count = max(slice_count, min(_MIN_SLICE_COUNT, row_count // max(min_row_count, 1)))
    return [
        slice(row_count * i // slice_count, row_count * (i + 1) // slice_count)
        for i in range(slice_count)
    ]


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield ``function(item)`` for each item in order, buffering two results per thread."""
    items = list(items)
    thread_count = min(len(items), get_thread_count()) if len(items) > 1 else 1
    if thread_count == 1:
        yield from map(function, items)
        return
    # One pool per call: the threads of a persistent pool would not exist in a forked process.
    inherit_preference = partial(prefers_formulas.set, prefers_formulas.get())
    with (
        single_threaded_blas,
        ThreadPoolExecutor(thread_count, "bayesnb", inherit_preference) as pool,
    ):
        yield from pool.map(function, items, buffersize=2 * thread_count)


def map_columns[Column, Result](
    function: Callable[[Column], Result], columns: Iterable[Column], row_count: int
) -> list[Result]:
    """Call ``function`` on each column, in threads if ``row_count`` justifies starting them."""
    return list((map_in_threads if row_count > MIN_THREADED_ROW_COUNT else map)(function, columns))
