"""A SIMD vector of `LANE_COUNT` float64 lanes, for use inside kernels.

Arithmetic and `<`, `>`, `==`, `!=` are elementwise, with scalars broadcast. Every comparison with
NaN is False, including `!=`. `full` and `where` follow NumPy. `load` and `store` accept any
strides. Lanes past the end of a row are loaded as NaN, that is, as missing values.
"""

from typing import TYPE_CHECKING, Any

from bayesnb._kernels import LANE_COUNT
from bayesnb._kernels.jit import IS_JIT_DISABLED, compile_inline

if TYPE_CHECKING or not IS_JIT_DISABLED:
    from bayesnb._kernels import simd_llvm as _backend
else:
    from bayesnb._kernels import simd_numpy as _backend

__all__ = [
    "LANE_COUNT",
    "Vector",
    "any_lane",
    "compute_power_of_two",
    "extract_exponent",
    "full",
    "load",
    "maximum",
    "minimum",
    "prefetch",
    "round_to_integer",
    "sqrt",
    "store",
    "where",
]

type Vector = Any

_ROUNDING_OFFSET = 1.5 * 2.0**52  # At this magnitude, consecutive float64 values differ by 1.

any_lane = _backend.any_lane
compute_power_of_two = _backend.compute_power_of_two
extract_exponent = _backend.extract_exponent
full = _backend.full
load = _backend.load
prefetch = _backend.prefetch
sqrt = _backend.sqrt
store = _backend.store
where = _backend.where


@compile_inline
def round_to_integer(x: Vector) -> Vector:
    """Round to the nearest integer, for |x| < 2**51."""
    return (x + _ROUNDING_OFFSET) - _ROUNDING_OFFSET


@compile_inline
def maximum(a: Vector, b: Vector) -> Vector:
    """Return the greater value of each lane, or `a` if either is NaN."""
    return where(a < b, b, a)


@compile_inline
def minimum(a: Vector, b: Vector) -> Vector:
    """Return the lesser value of each lane, or `a` if either is NaN."""
    return where(a > b, b, a)
