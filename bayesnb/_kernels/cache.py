"""An on-disk cache of compiled kernels that never loads stale or corrupt machine code.

Numba's own cache checks only the file that defines a kernel, although helpers and constants from
other modules are compiled into it, and it propagates I/O and unpickling errors.
"""

import hashlib
import marshal
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from numbers import Number
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize
from numba.extending import is_jitted

# Compiler options and intrinsics are not reachable from a kernel's bytecode, so the source of
# this whole package is hashed.
_PACKAGE_DIGEST = hashlib.sha256(
    f"{sys.version} {numba.__version__} {llvmlite.__version__} {np.__version__}".encode()
    + b"".join(
        sorted(
            file.read_bytes() for file in files(__package__).iterdir() if file.name.endswith(".py")
        )
    )
).digest()
_CONSTANT_TYPES = (Number, str, bytes, tuple, np.ndarray, np.generic)
_MARSHAL_VERSION = 2  # The output of later versions depends on reference counts.


class KernelCache(caching.FunctionCache):
    """Stores each signature in one file: a checksum, then the pickled machine code.

    The checksum covers the machine code and everything it was compiled from. An outdated,
    truncated, corrupt or partly written file is therefore a cache miss, and is overwritten.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            content = self._get_path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[: len(_PACKAGE_DIGEST)], content[len(_PACKAGE_DIGEST) :]
        if checksum != self._compute_checksum(payload):
            return None
        return self._impl.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            payload = serialize.dumps(self._impl.reduce(data))
            with suppress(OSError):  # The next process compiles the kernel again.
                self._impl.locator.ensure_cache_path()
                path = self._get_path(sig, data.codegen)
                path.write_bytes(self._compute_checksum(payload) + payload)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        key_digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        module_name = self._py_func.__module__.rpartition(".")[2]
        return Path(self.cache_path, f"{module_name}.{self._py_func.__name__}.{key_digest}.nbc")

    def _compute_checksum(self, payload: bytes) -> bytes:
        dependencies = _serialize_dependencies(self._py_func, set())
        return hashlib.sha256(b"".join([_PACKAGE_DIGEST, *dependencies, payload])).digest()


def compute_kernel_digest(kernel: Any) -> str:
    """Return a key for another library's cache of machine code that contains `kernel`."""
    dependencies = _serialize_dependencies(getattr(kernel, "py_func", kernel), set())
    return hashlib.sha256(b"".join([_PACKAGE_DIGEST, *dependencies])).hexdigest()


def _serialize_dependencies(function: Any, visited: set[Any]) -> Iterator[bytes]:
    """Yield the bytecode and constants of `function` and of the jitted functions that it calls."""
    visited.add(function)
    yield marshal.dumps(function.__code__, _MARSHAL_VERSION)
    yield pickle.dumps(function.__defaults__)
    names = sorted(_collect_names(function.__code__))
    namespaces = [function.__globals__] + [
        vars(module)  # For references of the form `module.CONSTANT`.
        for module in map(function.__globals__.get, names)
        if isinstance(module, ModuleType) and module.__name__.startswith("bayesnb.")
    ]
    for value in (namespace.get(name) for namespace in namespaces for name in names):
        if is_jitted(value) and value.py_func not in visited:
            yield from _serialize_dependencies(value.py_func, visited)
        elif isinstance(value, _CONSTANT_TYPES):
            yield pickle.dumps(value)


def _collect_names(code: CodeType) -> set[str]:
    """Return the global and attribute names in `code` and in its nested functions."""
    nested = (_collect_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*nested)
