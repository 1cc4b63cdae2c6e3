"""Match category values whose data type changed, as `read_csv` changes "2" to 2."""

import datetime
import re
from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np
import pandas as pd

_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_BOOLEANS = {"true": 1, "false": 0}


def _get_canonical_value(value: Hashable) -> Hashable:
    """Return a value that is equal for the string and the typed form of a category."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        if _ISO_DATE.fullmatch(text):
            timestamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
            return value if timestamp is pd.NaT else timestamp
        if len(text) > 100 or not _NUMERAL.fullmatch(text):
            return _BOOLEANS.get(text.lower(), value)
        value = int(text) if text.lstrip("+-").isdigit() else float(text)
    if isinstance(value, datetime.date):
        return pd.Timestamp(value)
    is_fraction = isinstance(value, float) and abs(value) < 1e15 and not value.is_integer()
    return float(np.float32(value)) if is_fraction else value  # type: ignore[arg-type]


class CategoryMatcher:
    """Find the known category that a value of another type represents."""

    def __init__(self, column: Hashable, categories: Sequence[Hashable]) -> None:
        self._column = column
        self._candidates: dict[Hashable, list[Hashable]] = {}
        for category in categories:
            self._candidates.setdefault(_get_canonical_value(category), []).append(category)

    def match_value(self, value: Hashable) -> Hashable:
        """Return the matching category, or `value` itself if there is none."""
        candidates = [
            category
            for category in self._candidates.get(_get_canonical_value(value), ())
            if not _are_distinct_forms(category, value)
        ]
        if len(candidates) > 1:
            raise ValueError(
                f"Column {self._column!r} must identify one category; got {value!r}, which could "
                f"be {candidates[0]!r} or {candidates[1]!r}. Read the column with dtype=str."
            )
        return candidates[0] if candidates else value


def _are_distinct_forms(category: Hashable, value: Hashable) -> bool:
    """Return whether two strings or two numbers, such as "1.1" and "1.10", must not match."""
    if isinstance(category, str) and isinstance(value, str):
        return not (value.isdigit() and category.isdigit() and category.startswith("0"))
    if isinstance(category, Real) and isinstance(value, Real):
        return float(np.float32(value)) not in (value, category)
    return False


def merge_equivalent_categories(
    column: Hashable, categories: Sequence[Hashable]
) -> Sequence[Hashable]:
    """Replace each typed value with its string form, if the column has both."""
    strings = [category for category in categories if isinstance(category, str)]
    if len(strings) in (0, len(categories)):
        return categories
    matcher = CategoryMatcher(column, strings)
    return [value if isinstance(value, str) else matcher.match_value(value) for value in categories]
