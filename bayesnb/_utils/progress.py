"""One progress bar on standard error, if that is a terminal and the work takes long.

An entry point calls `show_progress`. The loops below it call `track_progress`, `track_stage` or
`report_pass`, which do nothing without a bar. Only the main thread of the main process has one.
"""

import itertools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TextIO

DELAY_SECONDS = 2.0
REFRESH_SECONDS = 0.2
MIN_ROW_COUNT = 32
"""Below it, starting the bar's thread would be a measurable part of a call."""
_KNOWN_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"
_UNKNOWN_FORMAT = "{desc}: |{bar}| {elapsed}"
_CYCLE_FRAME_COUNT = 15
_DEFAULT_WIDTH = 80
_NO_CONTEXT = nullcontext()


class _Bar:
    """The main thread sets the attributes, and a timer thread draws them.

    The bar therefore also appears during a step that reports nothing, such as a compilation.
    """

    def __init__(self, description: str, stream: TextIO) -> None:
        self.description = description
        self.pass_name: str | None = None
        self.fraction: float | None = None
        self.intervals: list[tuple[float, float]] = []
        """The part of the bar that each enclosing loop iteration or stage fills."""
        self.pass_start_time = self._start_time = time.monotonic()
        self._stream = stream
        self._drawn_width = 0
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._draw_frames, name="progress", daemon=True)
        self._thread.start()

    def advance(self, fraction: float) -> None:
        if self.pass_name is None:
            self.fraction = max(self.fraction or 0.0, fraction)

    def restart(self) -> None:
        self.pass_name, self.fraction, self.pass_start_time = None, None, time.monotonic()

    def erase(self) -> None:
        if self._drawn_width:
            self._write_line("")

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()
        self.erase()

    def _draw_frames(self) -> None:
        for frame_index in itertools.count():
            if self._is_closed.wait(REFRESH_SECONDS if frame_index else DELAY_SECONDS):
                return
            self._write_line(self._format_frame(frame_index))

    def _format_frame(self, frame_index: int) -> str:
        # A tqdm instance would create a multiprocessing lock, which fixes the start method.
        from tqdm import tqdm

        now, fraction, width = time.monotonic(), self.fraction, _DEFAULT_WIDTH
        with suppress(OSError, ValueError):
            width = os.get_terminal_size(self._stream.fileno()).columns or width
        return tqdm.format_meter(
            fraction or frame_index % _CYCLE_FRAME_COUNT / _CYCLE_FRAME_COUNT,
            1.0,
            now - self._start_time,
            ncols=width - 1,
            prefix=self.pass_name or self.description,
            ascii=not (self._stream.encoding or "").lower().startswith("utf"),
            rate=fraction and fraction / max(now - self.pass_start_time, 1e-3),
            bar_format=_KNOWN_FORMAT if fraction else _UNKNOWN_FORMAT,
        )

    def _write_line(self, text: str) -> None:
        """Leave the cursor in the first column, so that a warning overwrites the bar."""
        with suppress(OSError, ValueError):  # A closed terminal must not stop the work.
            self._stream.write(f"\r{text:{self._drawn_width}}\r")
            self._stream.flush()
        self._drawn_width = len(text)


_bar: _Bar | None = None
_is_hidden = False


def _is_main_thread() -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and multiprocessing.parent_process() is None


def _get_bar() -> _Bar | None:
    return _bar if _bar and not _is_hidden and _is_main_thread() else None


def _is_terminal(stream: TextIO | None) -> bool:
    try:
        return stream is not None and stream.isatty()
    except AttributeError, ValueError:
        return False


def has_progress_bar() -> bool:
    return _get_bar() is not None


def show_progress(description: str, row_count: int = MIN_ROW_COUNT) -> AbstractContextManager[None]:
    """Show a bar after `DELAY_SECONDS` in this context, unless an enclosing context has one.

    Parameters
    ----------
    description : str
        The bar's label, such as "fitting".
    row_count : int, optional
        The size of a call that may be very short. Below `MIN_ROW_COUNT` there is no bar.
    """
    if row_count < MIN_ROW_COUNT or _bar or _is_hidden:
        return _NO_CONTEXT
    return _open_bar(description) if _is_terminal(sys.stderr) and _is_main_thread() else _NO_CONTEXT


@contextmanager
def _open_bar(description: str) -> Iterator[None]:
    global _bar
    _bar = bar = _Bar(description, sys.stderr)
    try:
        yield
    finally:
        _bar = None
        bar.close()


@contextmanager
def hide_progress() -> Iterator[None]:
    """Within this context, open no bar and do not advance an enclosing one."""
    global _is_hidden
    if _is_hidden or not _is_main_thread():
        yield
        return
    _is_hidden = True
    try:
        yield
    finally:
        _is_hidden = False


def call_without_progress[Result](
    function: Callable[..., Result], *args: Any, **kwargs: Any
) -> Result:
    """Run a Dask task, which the synchronous scheduler does in the main thread."""
    with hide_progress():
        return function(*args, **kwargs)


def erase_progress() -> None:
    """Erase the bar until its next frame, so that a message has the line to itself."""
    if _bar:
        _bar.erase()


def track_progress[Item](items: Iterable[Item], item_count: int) -> Iterator[Item]:
    """Yield `items`, and give each an equal part of the enclosing iteration, stage or bar.

    Each outermost loop fills the whole bar. Between those, the bar shows only the elapsed time.
    """
    bar = _get_bar()
    return _track_items(bar, items, item_count) if bar and item_count > 1 else iter(items)


def _track_items[Item](bar: _Bar, items: Iterable[Item], item_count: int) -> Iterator[Item]:
    depth = len(bar.intervals)
    start, stop = bar.intervals[-1] if depth else (0.0, 1.0)
    step = (stop - start) / item_count
    if not depth and bar.pass_name is None:
        bar.restart()
    try:
        bar.intervals[depth:] = [(start, start + step)]
        for index, item in enumerate(items, 1):
            yield item
            position = min(start + index * step, stop)
            bar.advance(position)
            bar.intervals[depth:] = [(position, min(position + step, stop))]
    finally:
        del bar.intervals[depth:]
        if not depth and bar.pass_name is None:
            bar.restart()


@contextmanager
def track_stage(start: float, stop: float) -> Iterator[None]:
    """Give this context the fractions from `start` to `stop` of the enclosing stage or bar."""
    if (bar := _get_bar()) is None:
        yield
        return
    depth = len(bar.intervals)
    lower, upper = bar.intervals[-1] if depth else (0.0, 1.0)
    start, stop = (lower + fraction * (upper - lower) for fraction in (start, stop))
    bar.intervals.append((start, stop))
    bar.advance(start)
    try:
        yield
        bar.advance(stop)
    finally:
        del bar.intervals[depth:]


def report_pass(name: str, fraction: float) -> None:
    """Show the position in a pass over a file or a graph instead, until `fraction` is 1."""
    if bar := _get_bar():
        if not 0 < fraction < 1:
            bar.restart()
        if fraction < 1:
            bar.pass_name, bar.fraction = name, fraction
