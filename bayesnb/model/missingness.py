"""Missing indicators: components that model whether a column's value is missing."""

from collections.abc import Collection, Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_python_scalar
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.families.base import SINGLE_VALUE_REASON
from bayesnb.model.fitted_model import FittedModel

type MissingIndicators = Literal["auto"] | tuple[Hashable, ...]


def validate_indicator_columns(value: Any) -> tuple[Hashable, ...]:
    """Return the distinct column names in a `missing_indicators` that is a list or None."""
    if value is None:
        return ()
    is_list = isinstance(value, list | tuple | range | pd.Index | pd.Series | np.ndarray)
    if not is_list or not all(isinstance(name, Hashable) for name in value):
        raise ValueError(
            "missing_indicators must be a list of column names or None, or for CalibratedNB "
            f'"auto"; got {value!r}.'
        )
    if any(isinstance(name, bool | np.bool_) for name in value):
        raise ValueError(
            "missing_indicators must contain column names; got a boolean mask. Pass "
            "X.columns[mask]."
        )
    return tuple(dict.fromkeys(map(to_python_scalar, value)))


def validate_missing_indicators(value: Any) -> MissingIndicators:
    """Return "auto", or the result of `validate_indicator_columns`."""
    is_auto = isinstance(value, str) and value == "auto"
    return "auto" if is_auto else validate_indicator_columns(value)


def get_indicator_columns(model: FittedModel) -> set[Hashable]:
    """Return the columns that have a missing indicator."""
    return {name for c in model.components if is_indicator(c.info) for name in c.columns}


def select_eligible_columns(
    model: FittedModel, columns: Collection[Hashable]
) -> tuple[Hashable, ...]:
    """Return those of `columns` that are in use or have one observed value, in training order."""
    if not columns:
        return ()
    constant = (n for n, reason in model.dropped_columns.items() if reason == SINGLE_VALUE_REASON)
    eligible = set(constant).union(*(component.columns for component in model.components))
    return tuple(n for n in model.schema.column_names if n in eligible and n in columns)
