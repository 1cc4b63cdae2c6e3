"""Atomic replacement of a file."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` when the context exits without an exception.

    The permissions of an existing file are preserved, and a symbolic link is followed.
    A pipe or device cannot be replaced and is written directly.
    """
    output_path = Path(path)
    if output_path.exists() and not output_path.is_file():
        with output_path.open("wb") as stream:
            yield stream
        return
    target_path = Path(os.path.realpath(output_path))
    temporary_path = target_path.with_name(f".{target_path.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            with suppress(OSError):  # No existing file, or a file system without permissions.
                temporary_path.chmod(stat.S_IMODE(target_path.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()
