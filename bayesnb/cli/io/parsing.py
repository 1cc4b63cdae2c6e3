"""Convert cells to and from strings. A string that cannot be parsed becomes null."""

import datetime
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import numerals

_WHITESPACE = " \t\r\n\0\x0b\x0c\xa0\u2009\u200b\u202f\u3000\ufeff"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?$"
# False and true alternate, so the parity of an index is the truth value.
_BOOLEAN_TOKENS = ["false", "true", "0", "1", "0.0", "1.0", "no", "yes", "f", "t", "n", "y"]


def format_cell(value: Any) -> str | None:
    """Return a spreadsheet or JSON value as a CSV file would contain it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def build_column(values: Sequence[Any]) -> pa.Array:
    """Return strings, or float64 for native floats, which no decimal mark may reinterpret."""
    values = [None if value == "" else value for value in values]
    value_types = set(map(type, values))
    if float in value_types and value_types <= {float, int, type(None)}:
        with suppress(pa.ArrowInvalid, OverflowError):  # An integer that float64 cannot represent.
            return pa.array(values, pa.float64())
    return pa.array([format_cell(value) for value in values], pa.string())


def get_data_bytes(strings: pa.Array) -> bytes:
    """Return the data buffer of a string array, which is much faster to search than its cells."""
    buffer = strings.buffers()[2]
    return b"" if buffer is None else buffer.to_pybytes()


def _has_only_bytes(strings: pa.Array, first: str, last: str) -> bool:
    """Return whether the data buffer has only characters from `first` to `last`, in ASCII."""
    if not isinstance(strings, pa.StringArray):
        return False
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    return not len(data) or bool(ord(first) <= data.min() and data.max() <= ord(last))


def has_decimal_mark(strings: pa.Array) -> bool:
    """Return whether a cell contains a point or a comma."""
    content = get_data_bytes(strings)  # It may have other rows' cells as well.
    if content.isascii() and b"." not in content and b"," not in content:
        return False
    return pc.match_substring_regex(strings, "[.,．，]").true_count > 0


def set_null_where(cells: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


def cast_to_strings(cells: pa.Array) -> pa.Array:
    """Return typed cells as a CSV file would contain them."""
    if not pa.types.is_floating(cells.type):
        return cells.cast(pa.string())
    cells = set_null_where(cells, pc.is_nan(cells))
    is_integer = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
    digits = pc.if_else(is_integer, cells, None).cast(pa.int64()).cast(pa.string())
    return pc.coalesce(digits, cells.cast(pa.string()))


def normalize_text(cells: pa.Array, missing_tokens: Collection[str] = ()) -> pa.Array:
    """Return trimmed strings, with null for empty cells and for `missing_tokens` in any case."""
    strings = cast_to_strings(cells)
    if not _has_only_bytes(strings, "!", "~"):
        strings = pc.utf8_trim(strings, _WHITESPACE)
    if pc.min(lengths := pc.binary_length(strings)).as_py() == 0:
        strings = set_null_where(strings, pc.equal(lengths, 0))
    if not missing_tokens:
        return strings
    tokens = pc.utf8_lower(pc.utf8_trim(pa.array(list(missing_tokens), pa.string()), _WHITESPACE))
    return set_null_where(strings, pc.is_in(pc.utf8_lower(strings), tokens))


def expand_missing_tokens(tokens: Iterable[str]) -> list[str]:
    """Add the decimal spellings of integer tokens, so that -999 also matches -999.0."""
    expanded = []
    for token in tokens:
        expanded.append(token)
        if match := re.fullmatch(r"(-?\d+)(\.0)?", token):
            integer = match[1]
            # In 1.000, the point may be a thousands separator.
            zeros = ["0" * count for count in range(1, 9) if count != 3 or int(integer) <= 0]
            expanded += [integer, *(integer + mark + run for mark in ".," for run in zeros)]
    return list(dict.fromkeys(expanded))


def parse_booleans(strings: pa.Array) -> pa.Array:
    indices = pc.index_in(pc.ascii_lower(strings), pa.array(_BOOLEAN_TOKENS))
    return pc.bit_wise_and(indices, 1).cast(pa.bool_())


def parse_dates(strings: pa.Array) -> pa.Array:
    """Parse ISO 8601 dates and times. Those with an offset are converted to UTC."""
    timestamp_type = pa.timestamp("us")
    with suppress(pa.ArrowInvalid):
        strings[:32].cast(timestamp_type)  # A failing cast is slow, so fail on a short prefix.
        return strings.cast(timestamp_type)
    strings = pc.if_else(pc.match_substring_regex(strings, _ISO_DATE), strings, None)
    if strings.null_count == len(strings):
        return strings.cast(timestamp_type)
    import pandas as pd

    dates = pd.to_datetime(strings.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    return pa.array(dates).cast(timestamp_type, safe=False)


def split_column_units(strings: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Return `numerals.split_units(strings)`, or ``(strings, None)`` if no cell has a unit."""
    if _has_only_bytes(strings, "+", "9"):
        return strings, None
    if not get_data_bytes(strings).translate(None, b"0123456789.,+-eE "):
        return strings, None
    values, units = numerals.split_units(
        set_null_where(strings, numerals.is_missing_token(strings))
    )
    return (values, units) if pc.any(pc.not_equal(units, "")).as_py() else (strings, None)


def normalize_unit(unit: str) -> str:
    """Return a key that is equal for ``KG`` and ``kg``, and for ``year`` and ``years``."""
    unit = unit.removesuffix(".").replace(" ", "")
    if len(unit) > 2:
        return unit.lower().removesuffix("s")
    return unit if unit.startswith("M") else unit.lower()  # MW is not mW.
