"""NumPy equivalents of the intrinsics in `simd_llvm`, used when NUMBA_DISABLE_JIT is set."""

from typing import Any

import numpy as np

from bayesnb._kernels import LANE_COUNT


class _Vector(np.ndarray):
    """An array with value semantics: `a += b` rebinds `a` and leaves its aliases unchanged."""

    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__
    __imul__: Any = np.ndarray.__mul__
    __itruediv__: Any = np.ndarray.__truediv__

    def __ne__(self, other: Any) -> Any:
        """Compare like LLVM's ordered `!=`, which is False if either operand is NaN."""
        return (self < other) | (self > other)


def full(value: float | np.ndarray) -> np.ndarray:
    return np.full(LANE_COUNT, value, np.float64).view(_Vector)


def where(
    mask: np.ndarray, if_true: float | np.ndarray, if_false: float | np.ndarray
) -> np.ndarray:
    return np.where(mask, full(if_true), if_false).view(_Vector)


def any_lane(mask: np.ndarray) -> bool:
    return bool(mask.any())


def sqrt(x: np.ndarray) -> np.ndarray:
    return np.sqrt(x)


def extract_exponent(x: np.ndarray) -> np.ndarray:
    return np.frexp(x)[1] - 1.0


def compute_power_of_two(n: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, n.astype(np.int32))


def load(array: np.ndarray, row: int, start: int) -> np.ndarray:
    values, vector = array[row, start : start + LANE_COUNT], full(np.nan)
    vector[: len(values)] = values
    return vector


def store(array: np.ndarray, row: int, start: int, value: np.ndarray) -> None:
    destination = array[row, start : start + LANE_COUNT]
    destination[:] = value[: len(destination)]


def prefetch(array: np.ndarray, row: int, start: int) -> None:
    pass
