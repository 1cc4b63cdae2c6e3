"""Run a command, and convert errors and signals to a message and an exit code."""

import gc
import io
import os
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from bayesnb.cli.allocator import share_one_heap

_SIGNAL_EXIT_OFFSET = 128  # Shells report 128 plus the signal number.
_SIGPIPE = 13  # The signal module does not define it on Windows.


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 for success and 1 for an input error. A usage error exits with 2."""
    share_one_heap()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _exit_on_termination_signals(), warnings.catch_warnings():
            # These imports are slow, so they are inside the KeyboardInterrupt handler.
            with _pause_garbage_collection():
                from bayesnb.cli.arguments import build_parser
                from bayesnb.cli.terminal import print_diagnostic

                arguments = build_parser().parse_args(argv)
                command = import_module(f"bayesnb.cli.{arguments.command}")
            warnings.showwarning = lambda message, *_, **__: print_diagnostic(f"warning: {message}")
            command.run_command(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("bayesnb: interrupted", file=sys.stderr)
        return _SIGNAL_EXIT_OFFSET + signal.SIGINT
    except BrokenPipeError:
        _discard_stdout()
        return _SIGNAL_EXIT_OFFSET + _SIGPIPE
    except (ValueError, OSError, MemoryError) as error:
        from bayesnb.cli.terminal import print_diagnostic

        print_diagnostic(f"bayesnb: error: {_format_error(error)}")
        try:
            sys.stdout.flush()
        except OSError:
            _discard_stdout()
        return 1
    return 0


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    # The estimators' errors recommend the Python equivalent of --set.
    return re.sub(
        r"features=\{'(.+?)': (\w+)\(\)\}",
        lambda match: f"--set {shlex.quote(f'{match[1]}={match[2].lower()}')}",
        str(error),
    )


def _discard_stdout() -> None:
    """Redirect stdout to the null device, so that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Exclude imported modules from collection, which takes a sixth of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _exit_on_termination_signals() -> Iterator[None]:
    """Raise SystemExit on SIGTERM and SIGHUP, so that temporary files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous_handlers = {
        number: signal.signal(number, lambda number, _: sys.exit(_SIGNAL_EXIT_OFFSET + number))
        for number in signals
        if signal.getsignal(number) != signal.SIG_IGN  # nohup ignores SIGHUP.
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
