"""Labels and options as JSON, and arrays as references to members. Only the types here exist."""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array, to_python_scalar
from bayesnb._utils.records import Arrays, ModelFormatError

# A subclass precedes its parent. Each has its tag, its encoder and its decoder.
_TAGGED_TYPES: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("float", repr, float),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    range: ("range", lambda r: (r.start, r.stop, r.step), lambda parts: range(*parts)),
    Decimal: ("decimal", str, Decimal),
    UUID: ("uuid", str, UUID),
    dt.datetime: ("timestamp", lambda time: time.isoformat(), pd.Timestamp),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.time: ("time", dt.time.isoformat, dt.time.fromisoformat),
    dt.timedelta: ("duration", lambda duration: pd.Timedelta(duration).isoformat(), pd.Timedelta),
    pd.Period: ("period", lambda p: (str(p), p.freqstr), lambda parts: pd.Period(*parts)),
    pd.Interval: (
        "interval",
        lambda i: (i.left, i.right, i.closed),
        lambda parts: pd.Interval(*parts),
    ),
}
_JSON_TYPES = {str, int, bool, type(None)}


@dataclass(frozen=True)
class FamilyValue:
    """A family among the values, before its kind is looked up."""

    kind: str
    options: Mapping[str, Any]


_DECODERS: dict[str, Callable[[Any], Any]] = {
    tag: decode for tag, _, decode in _TAGGED_TYPES.values()
} | {
    "objects": to_object_array,
    "mapping": dict,
    "family": lambda parts: FamilyValue(parts[0], dict(parts[1])),
}


@dataclass(frozen=True)
class ValueEncoder:
    """Encodes values, and collects their arrays by member name. A shared array is stored once."""

    members: Arrays = field(default_factory=dict)
    find_tokenizer_column: Callable[[Any], Any] | None = None
    """Returns the column by which the file refers to a function."""
    _names: dict[int, tuple[np.ndarray, str]] = field(default_factory=dict)

    def add_array(self, array: np.ndarray, compresses_broadcast: bool = False) -> str:
        if id(array) not in self._names:
            stored = array
            if compresses_broadcast and array.ndim:
                stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
            self._names[id(array)] = array, f"{len(self.members)}.npy"
            self.members[f"{len(self.members)}.npy"] = stored
        return self._names[id(array)][1]

    def add_arrays(self, arrays: Arrays, compresses_broadcast: bool = False) -> dict[str, str]:
        return {
            name: self.add_array(np.asarray(values, np.float64), compresses_broadcast)
            for name, values in arrays.items()
        }

    def encode_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.encode_value(value) for name, value in options.items()}

    def encode_value(self, value: Any) -> Any:
        value = to_python_scalar(value)
        if type(value) in _JSON_TYPES or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, tuple | list):
            is_plain = set(map(type, value)) <= _JSON_TYPES
            return value if is_plain else list(map(self.encode_value, value))
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT":
                return {"objects": self.encode_value(value.tolist())}
            return {"array": self.add_array(value)}
        if isinstance(value, Mapping | pd.Series):
            return {"mapping": self.encode_value(list(value.items()))}
        if isinstance(value, FamilyValue):
            return {"family": self.encode_value([value.kind, list(value.options.items())])}
        if callable(value) and self.find_tokenizer_column:
            return {"tokenizer": self.encode_value(self.find_tokenizer_column(value))}
        for value_type, (tag, encode, _) in _TAGGED_TYPES.items():
            if isinstance(value, value_type):
                return {tag: self.encode_value(encode(value))}
        raise ValueError(
            "Labels, categories, column names and options must be strings, numbers or dates to be "
            f"saved; got {value!r}, and a {type(value).__name__} cannot be saved."
        )


@dataclass(frozen=True)
class ValueDecoder:
    members: Arrays
    extra_decoders: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """By tag, for content that is not decoded first."""

    def get_array(self, name: Any) -> np.ndarray:
        if not isinstance(name, str) or name not in self.members:
            raise ModelFormatError(f"an array must be a member of the archive; got {name!r}")
        return self.members[name]

    def get_arrays(self, names: Mapping[str, str]) -> Arrays:
        return {key: self.get_array(name) for key, name in names.items()}

    def decode_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.decode_value(value) for name, value in options.items()}

    def decode_value(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            is_plain = set(map(type, value)) <= _JSON_TYPES
            return tuple(value if is_plain else map(self.decode_value, value))
        if not isinstance(value, dict):
            return value
        tag, content = next(iter(value.items())) if len(value) == 1 else ("", None)
        if tag in self.extra_decoders:
            return self.extra_decoders[tag](content)
        if tag == "array":
            return self.get_array(content)
        if tag not in _DECODERS:
            raise ModelFormatError(f"a tagged value must have one known key; got {list(value)}")
        content = self.decode_value(content)
        try:
            return _DECODERS[tag](content)
        except (TypeError, ValueError, ArithmeticError, AttributeError, IndexError) as error:
            raise ModelFormatError(
                f"a {tag} must be valid; got {content!r:.60} ({error})"
            ) from None
