"""Keep the command's resident memory near what it uses."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8  # From glibc's malloc.h.


def share_one_heap() -> None:
    """With glibc, make Arrow, NumPy and all threads reuse each other's freed memory.

    Otherwise each keeps its own peak, and together these add a third to that of the process. Call
    this before importing pyarrow. The environment variables of both allocators take precedence.
    """
    if platform.system() != "Linux" or not hasattr(
        libc := ctypes.CDLL(None), "gnu_get_libc_version"
    ):
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(_M_ARENA_MAX, 1)
