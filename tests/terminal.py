"""A pseudo-terminal as standard error, on which every step of a progress bar is drawn."""

import os
import threading
from contextlib import contextmanager, redirect_stderr, suppress
from types import SimpleNamespace

import pytest

from bayesnb._utils import progress


class _SynchronousBar(progress._Bar):
    """Draws at every change, so that no test depends on a timer."""

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name in ("fraction", "_thread") and hasattr(self, "_thread"):
            self._write_line(self._format_frame(0))

    def _draw_frames(self):
        pass


@contextmanager
def record_terminal(is_synchronous=True):
    """Yield an object whose `output` is complete when the context ends."""
    controller, device = pytest.importorskip("pty").openpty()
    terminal = SimpleNamespace(output="", has_output=threading.Event())

    def read_output():
        with suppress(OSError):  # Linux reports a closed device as an error.
            while data := os.read(controller, 65536):
                terminal.output += data.decode()
                terminal.has_output.set()

    reader = threading.Thread(target=read_output)
    reader.start()
    try:
        with (
            os.fdopen(device, "w", encoding="ascii") as stream,
            redirect_stderr(stream),
            pytest.MonkeyPatch.context() as patch,
        ):
            if is_synchronous:
                patch.setattr(progress, "_Bar", _SynchronousBar)
            yield terminal
    finally:
        reader.join()
        os.close(controller)
