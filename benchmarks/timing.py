"""Timers and Markdown output for the benchmarks."""

import gc
import time
import tracemalloc
from collections.abc import Callable

_MIN_TIMED_SECONDS = 0.05


def measure_seconds(*calls: Callable[[], object], repeat_count: int = 3) -> list[float]:
    """Return each call's minimum time. Calls are interleaved, so that noise affects them alike."""
    for call in calls:  # The first call loads compiled code.
        call()
    loop_counts = [max(1, int(_MIN_TIMED_SECONDS / _time_loop(call))) for call in calls]
    repeats = [list(map(_time_loop, calls, loop_counts, strict=True)) for _ in range(repeat_count)]
    return [min(times) for times in zip(*repeats, strict=True)]


def _time_loop(call: Callable[[], object], loop_count: int = 1) -> float:
    gc.collect()
    start = time.perf_counter()
    for _ in range(loop_count):
        call()
    return (time.perf_counter() - start) / loop_count


def measure_peak_megabytes(call: Callable[[], object]) -> int:
    """Return the peak memory that NumPy, Numba and Python allocate during the call."""
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak_bytes / 1e6)


def format_milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def format_ratio(value: float) -> str:
    return f"{value:,.0f}×" if value >= 10 else f"{value:.2f}×" if value < 2 else f"{value:.1f}×"


def print_header(title: str, *column_names: str) -> None:
    print(f"\n{title}\n")
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
