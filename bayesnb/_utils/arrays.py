"""Guarded array arithmetic, and operations on sequences of labels."""

import math
from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

ROUNDING_TOLERANCE = 1e-12
"""Relative size up to which the result of a subtraction is treated as rounding error."""


def subtract_and_clip(total: np.ndarray, part: np.ndarray | float) -> np.ndarray:
    """Return ``total - part``, or 0 where that is at most ``ROUNDING_TOLERANCE * total``."""
    difference = total - part
    return np.where(difference > ROUNDING_TOLERANCE * total, difference, 0.0)


def broadcast_to_shape(values: np.ndarray | float, shape: tuple[int, ...]) -> np.ndarray:
    """Return float64 `values` in `shape`. A small result is a copy, which is faster than a view."""
    if math.prod(shape) <= 256:
        return np.full(shape, values, np.float64)
    return np.broadcast_to(np.asarray(values, np.float64), shape)


def divide_or_default(
    numerator: np.ndarray | float, denominator: np.ndarray, default: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return ``numerator / denominator`` where ``denominator > 0``, and ``default`` elsewhere."""
    is_positive = denominator > 0
    if isinstance(default, float) and np.count_nonzero(is_positive) == is_positive.size:
        return np.divide(numerator, denominator)
    return np.where(is_positive, numerator / np.where(is_positive, denominator, 1.0), default)


def log_allowing_zero(values: np.ndarray) -> np.ndarray:
    """Return the natural logarithm, with -inf and no warning for 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def to_object_array(labels: Iterable[Hashable]) -> np.ndarray:
    """Return a 1-d object array with one element per label, even if the labels are tuples."""
    return np.fromiter(labels, object)


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy number, boolean or string to its Python type; return others unchanged."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def sort_labels(values: Iterable[Any]) -> tuple[Any, ...]:
    """Sort labels of mixed types: numbers by value, then all others by their string form."""
    return tuple(sorted(values, key=_get_sort_key))


def _get_sort_key(label: Any) -> tuple[int, Any, str]:
    return (0, label, "") if isinstance(label, Real) else (1, 0, str(label))


def select_by_index[Labels: Sequence[Hashable]](
    labels: Labels, indices: np.ndarray
) -> Labels | tuple[Hashable, ...]:
    """Return the labels at the strictly increasing ``indices``; ``labels`` itself if all."""
    if len(indices) == len(labels):
        return labels
    return tuple(labels[index] for index in indices.tolist())


def select_by_mask[Labels: Sequence[Hashable]](
    labels: Labels, mask: np.ndarray
) -> Labels | tuple[Hashable, ...]:
    """Return the labels at which ``mask`` is True; ``labels`` itself if all."""
    return select_by_index(labels, np.flatnonzero(mask))
