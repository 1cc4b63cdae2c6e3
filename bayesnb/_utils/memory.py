"""Rejects work that exceeds the available memory before it allocates anything."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

MIN_CHECKED_BYTES = 2**26
PROCESS_CGROUP_PATH = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    subdirectory: str
    limit_file: str
    usage_file: str
    page_cache_keys: tuple[str, ...]


_CGROUP_V1 = _CgroupLayout(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_CGROUP_V2 = _CgroupLayout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def check_available_memory(byte_count: float, description: str, remedy: str) -> None:
    """Raise MemoryError unless this process can allocate ``byte_count`` more bytes.

    Parameters
    ----------
    byte_count : float
        Number of bytes required.
    description : str
        Subject of the error message, such as "1,000 draws".
    remedy : str
        Sentence that ends the error message.
    """
    if byte_count < MIN_CHECKED_BYTES:
        return
    available_bytes = max(0, min(_measure_available_bytes()))
    if byte_count > available_bytes:
        raise MemoryError(
            f"{description} would need {byte_count / 1e9:,.2f} GB of memory, "
            f"but {available_bytes / 1e9:,.2f} GB are available. {remedy}".rstrip()
        )


def _measure_available_bytes() -> Iterator[int]:
    """Yield the bytes left on the host, under RLIMIT_AS and under each cgroup limit."""
    yield psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
    for directory, layout in _list_cgroups():
        if (limit := _read_text(directory / layout.limit_file)).isdigit():
            usage = int(_read_text(directory / layout.usage_file) or 0)
            counters = dict(map(str.split, _read_text(directory / "memory.stat").splitlines()))
            # The kernel evicts the page cache before it kills a process.
            page_cache = sum(int(counters.get(key, 0)) for key in layout.page_cache_keys)
            yield int(limit) - usage + page_cache


def _list_cgroups() -> Iterator[tuple[Path, _CgroupLayout]]:
    """Yield this process's memory cgroups and their ancestors, whose limits also apply."""
    for line in _read_text(PROCESS_CGROUP_PATH).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            layout = _CGROUP_V1 if controllers else _CGROUP_V2
            # A container without a cgroup namespace has its own cgroup mounted at the root.
            cgroup = PurePosixPath(name.lstrip("/"))
            for ancestor in cgroup, *cgroup.parents:
                yield CGROUP_ROOT / layout.subdirectory / ancestor, layout


def _read_text(path: Path) -> str:
    """Return the stripped content of ``path``, or "" if this system does not provide the file."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
