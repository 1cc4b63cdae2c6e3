"""Decorators that compile functions with Numba."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numba
import numpy as np
from numba.core.compiler import Compiler

from bayesnb._kernels.cache import KernelCache

IS_JIT_DISABLED: bool = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
# No fastmath: NaN marks a missing value. No parallel=True: its threading layers abort on fork
# or on concurrent calls, unlike nogil kernels on a thread pool.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_MAX_COPIED_SIZE = 2**14
_INLINE_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
_VECTORIZED_OPTIONS: dict[str, Any] = {
    "no_cpython_wrapper": True,
    "fastmath": {"contract", "reassoc", "nnan", "nsz"},
}


class _KernelCompiler(Compiler):
    """Pauses garbage collection, whose passes over the whole heap slow compilation."""

    def compile_extra(self, func: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, and cache the machine code on disk."""
    if IS_JIT_DISABLED:
        return _wrap_interpreted(function)
    dispatcher = numba.njit(**_OPTIONS, pipeline_class=_KernelCompiler)(function)
    with suppress(RuntimeError):  # No writable cache directory: compile in each process.
        dispatcher._cache = KernelCache(function)
    return dispatcher


def _wrap_interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run `function` with Numba's arithmetic: 64-bit operands and no floating-point warnings."""

    @wraps(function)
    def call_interpreted(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(_widen_input, arguments))

    return call_interpreted


def _widen_input(argument: Any) -> Any:
    """Convert a read-only array of a narrower dtype to 64 bits. Writable arrays may be outputs."""
    is_input = isinstance(argument, np.ndarray) and not argument.flags.writeable
    if is_input and argument.itemsize < 8 and argument.dtype.kind in "iuf":
        return argument.astype(np.float64 if argument.dtype.kind == "f" else np.int64)
    return argument


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for inlining into kernels. It cannot be called from Python."""
    return numba.njit(**_OPTIONS, **_INLINE_OPTIONS)(function)


def compile_vectorized(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a float32 loop for kernels to call. LLVM may reorder its sums, to vectorize them."""
    return numba.njit(**_OPTIONS, **_VECTORIZED_OPTIONS)(function)


def make_readonly_input(array: np.ndarray) -> np.ndarray:
    """Return a read-only array, in C order if it is a vector or small.

    Each memory order is a signature, whose compilation takes far longer than such a copy.
    """
    is_copied = array.ndim == 1 or array.size <= _MAX_COPIED_SIZE
    return make_readonly_view(np.ascontiguousarray(array) if is_copied else array)


def make_readonly_view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that writable and read-only input share one signature."""
    view = array.view()
    view.flags.writeable = False
    return view
