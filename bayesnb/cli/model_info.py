"""What a fitted model's public API does not provide efficiently.

This is the only module of the command line that reads a model's internal state.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.model.prediction import compute_intervals


@dataclass(frozen=True)
class ColumnInfo:
    """A column that the model uses."""

    is_text: bool
    is_vocabulary: bool
    """Whether the column is text, or one of several counts that share a total."""
    component_columns: tuple[Hashable, ...]
    """All columns of the component that contains this one."""
    categories: Sequence[Hashable] | None
    """The values that the model matches, for a categorical or two-valued column."""
    parameter_count: int
    """The approximate number of parameters for each class."""
    unit: str | None
    """The unit ("" for none) if the estimator parsed the column's numbers from strings."""
    decimal_mark: str | None
    """The decimal mark of those strings."""
    has_indicator: bool = False
    """Whether it is evidence that a value is missing."""
    uses_values: bool = True
    """If False, the model reads only whether a value is missing."""
    is_positive: bool = False
    """Whether a number must not be rounded to zero."""


def get_conjugate_model(model: Any) -> Any:
    """Return the model that provides ``parameters()`` and ``table()``."""
    return getattr(model, "conjugate_", model)


def has_column_names(model: Any) -> bool:
    """Return False for a model that was fitted on an array or a list of strings."""
    return model.model_.schema.has_column_names


def get_column_names(model: Any) -> Sequence[Hashable]:
    """Return all training columns in order, including dropped ones."""
    return model.model_.schema.column_names


def get_used_columns(model: Any) -> dict[Hashable, ColumnInfo]:
    columns = {}
    for component in get_conjugate_model(model).model_.components:
        if is_indicator(info := component.info):
            continue
        root_categories = component.encoder.root.info.categories  # Not a table's cells.
        number_formats = getattr(component.encoder.root, "formats", {})
        for index, column in enumerate(info.columns):
            categories = info.categories[index] if info.categories and not info.is_text else None
            values = root_categories[index] if root_categories and categories else categories
            number_format = number_formats.get(column)
            columns[column] = ColumnInfo(
                info.is_text,
                info.is_vocabulary,
                tuple(info.columns),
                None if component.encoder.has_intervals else values,
                info.feature_count if info.is_text else len(categories or range(2)),
                number_format and number_format.unit,
                number_format and number_format.decimal_mark,
                is_positive=component.family.likelihood_name == "log_normal",
            )
    for component in model.model_.components:
        for column in component.columns if is_indicator(component.info) else ():
            unread = ColumnInfo(False, False, (column,), None, 0, None, None, uses_values=False)
            column_info = columns.get(column, unread)
            columns[column] = replace(
                column_info, has_indicator=True, parameter_count=column_info.parameter_count + 1
            )
    return columns


def predict_with_intervals(model: Any, X: pd.DataFrame, prob: float | None) -> list[np.ndarray]:
    """Return `predict_proba` and, unless `prob` is None, `predict_interval`, from one pass."""
    if prob is None:
        return [model.predict_proba(X)]
    with model.encode_input(X) as table:
        lower, upper, probabilities = compute_intervals(
            model.model_.scorer, table, prob, model.resolve_seed(), has_predictive=True
        )
    return [probabilities, lower, upper]
