"""Declared array shapes, and the registries that map a model file's kinds to classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

type Arrays = dict[str, np.ndarray]
"""Arrays by name, such as a family's statistics, prior or parameters."""
type ArraySpecs = Mapping[str, ArraySpec]


class ModelFormatError(ValueError):
    """A model file violates the format."""


@dataclass(frozen=True)
class ArraySpec:
    """The dimensions and the valid range of a float64 array.

    Parameters
    ----------
    dims : tuple of str
        A name for each axis, such as "class", "feature" or "category".
    minimum : float, default=-inf
        The lowest valid value.
    is_positive : bool, default=False
        Whether values must be above zero.
    fill_value : float, default=0
        The value for a class or feature without data. It may be infinite.
    """

    dims: tuple[str, ...]
    minimum: float = -np.inf
    is_positive: bool = False
    fill_value: float = 0.0

    def get_shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """Return the array's shape, given the size of each of `dims`."""
        return tuple(sizes[dim] for dim in self.dims)


@dataclass(frozen=True)
class Record:
    """The saved form of an encoder or a combination: plain values, and declared arrays."""

    options: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)


class Registry[Item]:
    """Classes by the `format_key` that identifies them in a model file."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._classes: dict[str, type[Item]] = {}

    def register_class(self, item_class: type[Item]) -> None:
        """Register a class that defines a `format_key` of its own."""
        if key := vars(item_class).get("format_key"):
            earlier = self._classes.get(key, item_class)
            if earlier.__qualname__ != item_class.__qualname__:  # A notebook may redefine a class.
                raise TypeError(f"format_key must be unique; {earlier.__name__} has {key!r}.")
            self._classes[key] = item_class

    def get_key(self, item: Item) -> str:
        if key := vars(type(item)).get("format_key"):
            return key
        raise ValueError(f"{type(item).__name__} must define format_key to be saved; it has none.")

    def get_class(self, key: str) -> type[Item]:
        if key not in self._classes:
            raise ModelFormatError(
                f"the {self._noun} kind {key!r} is unknown; import the module that defines it"
            )
        return self._classes[key]


def require_format(condition: Any, requirement: str) -> None:
    """Raise ModelFormatError with `requirement` unless `condition` holds."""
    if not condition:
        raise ModelFormatError(requirement)


def validate_arrays(
    arrays: Arrays,
    specs: ArraySpecs,
    sizes: dict[str, int],
    path: str,
    allows_broadcast: bool = False,
) -> Arrays:
    """Check loaded arrays against their declarations, because the kernels trust shapes.

    A dimension that `sizes` lacks is added to it from the first array that has the dimension.
    With `allows_broadcast`, an axis of length 1 is broadcast.
    """
    require_format(
        arrays.keys() == specs.keys(), f"{path} must be {list(specs)}; got {list(arrays)}"
    )
    validated = {}
    for name, spec in specs.items():
        values, subject = arrays[name], f"{path}.{name}"
        has_type = values.dtype == np.float64 and values.ndim == len(spec.dims)
        require_format(has_type, f"{subject} must be a float64 array with the axes {spec.dims}")
        shape = tuple(sizes.setdefault(*pair) for pair in zip(spec.dims, values.shape, strict=True))
        has_shape = all(
            size == n or (size == 1 and allows_broadcast)
            for size, n in zip(values.shape, shape, strict=True)
        )
        require_format(has_shape, f"{subject} must have shape {shape}; got {values.shape}")
        is_valid = values > 0 if spec.is_positive else values >= spec.minimum
        is_valid &= np.isfinite(values) | (values == spec.fill_value)
        if not is_valid.all():
            bound = "> 0" if spec.is_positive else f">= {spec.minimum:g}"
            raise ModelFormatError(
                f"{subject} must be finite and {bound}; got {values[~is_valid][0]}"
            )
        validated[name] = values if values.shape == shape else np.broadcast_to(values, shape)
    return validated


def select_arrays(arrays: Arrays, specs: ArraySpecs, indices: Mapping[str, np.ndarray]) -> Arrays:
    """Keep the given indices along each named dimension."""
    selected = {}
    for name, values in arrays.items():
        for axis, dim in enumerate(specs[name].dims):
            values = values.take(indices[dim], axis) if dim in indices else values
        selected[name] = values
    return selected


def expand_arrays(
    arrays: Arrays, specs: ArraySpecs, indices: Mapping[str, np.ndarray], sizes: Mapping[str, int]
) -> Arrays:
    """Move each named dimension's entries to `indices` in an axis of `sizes`, and fill the rest."""
    expanded = {}
    for name, values in arrays.items():
        for axis, dim in enumerate(specs[name].dims):
            if dim in indices:
                shape = (*values.shape[:axis], sizes[dim], *values.shape[axis + 1 :])
                larger = np.full(shape, specs[name].fill_value)
                index: Any = (slice(None),) * axis + (indices[dim],)
                if dim == "category":  # Two categories may become one.
                    np.add.at(larger, index, values)
                else:
                    larger[index] = values
                values = larger
        expanded[name] = values
    return expanded
