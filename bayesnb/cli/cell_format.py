"""Write a model's values as the cells of a file, in a form that the model reads back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.model_info import ColumnInfo
from bayesnb.cli.notes import TrainingNotes


@dataclass(frozen=True)
class CellFormat:
    """How a column's numbers are written. Percentages are fractions, and dates are seconds."""

    unit: str = ""
    decimal_mark: str = "."
    is_date: bool = False

    def format_value(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
            return " ".join(value) if isinstance(value, list) else str(value)
        if self.is_date:
            return str(to_timestamps(np.array([value], float))[0])
        if isinstance(value, int | np.integer) and not self.unit:
            return str(value)
        number = float(value) * (100 if self.unit == "%" else 1)
        digits = f"{number:.12g}".replace(".", self.decimal_mark)
        return digits + self.unit if self.unit == "%" else f"{digits} {self.unit}".rstrip()


def to_timestamps(seconds: np.ndarray) -> pd.DatetimeIndex:
    """Round to seconds, within the years 1 to 9999."""
    return pd.to_datetime(np.clip(seconds, -62_135_596_800, 253_402_300_799).round(), unit="s")


def round_integer_columns(
    frame: pd.DataFrame, notes: TrainingNotes, infos: Mapping[Hashable, ColumnInfo]
) -> pd.DataFrame:
    """Round the columns that had only integers in the training file, as a DataFrame's would be."""
    frame = frame.copy(deep=False)
    for name in filter(infos.__contains__, notes.integer_columns):
        if (column := frame[name]).dtype.kind == "f":
            is_small = (column > 0) & (column < 1) & infos[name].is_positive
            frame[name] = column.mask(is_small, 1.0).round() + 0.0  # The sum turns -0 into 0.
    return frame
