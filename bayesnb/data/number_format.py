"""Parsing of string columns that contain formatted numbers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.data.table import FrameTable, Table
from bayesnb.numerals import parse_numbers, split_units

_BLANK_STRINGS = pa.array(["", "nan", "NaN", "None", "<NA>"])  # What astype(str) gives for NaN.


@dataclass(frozen=True)
class NumberFormat:
    """A unit that is stripped from each value, and the decimal mark."""

    unit: str = ""
    decimal_mark: str = "."

    def parse_column(self, column: pd.Series, name: Hashable) -> np.ndarray:
        """Return float64 values of shape (row_count,); raise ValueError for another format."""
        if column.dtype.kind in "fiub" and (self.unit != "%" or column.isna().all()):
            return column.to_numpy(np.float64, na_value=np.nan)
        codes, values = pd.factorize(column)
        text = trim_strings(values)
        numerals, units = split_units(text)
        numbers = parse_numbers(numerals, self.decimal_mark).to_numpy(False).copy()
        if values.dtype == object:
            is_number = np.array([isinstance(value, int | float) for value in values], bool)
            numbers[is_number] = values[is_number]
        # A bare 10 could mean 10% or 1,000%.
        accepted_units = pa.array([self.unit] if self.unit == "%" else [self.unit, ""])
        is_valid = ~np.isnan(numbers) & pc.is_in(units, accepted_units).to_numpy(False)
        is_valid |= text.is_null().to_numpy(False)
        if not is_valid.all():
            expected = f"numbers with the unit {self.unit!r}" if self.unit else "numbers"
            raise ValueError(
                f"Column {name!r} must contain {expected}, as at fit; got "
                f"{values.tolist()[is_valid.argmin()]!r}. Convert it, or replace it with NaN."
            )
        return np.append(numbers, np.nan)[codes]


def to_arrow_strings(values: pd.Index) -> pa.Array:
    """Return the string form of each value."""
    if not isinstance(values.dtype, pd.StringDtype):
        return pa.array([str(value).encode(errors="replace") for value in values], pa.string())
    text = pa.array(values.array)
    return (text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text).cast(pa.string())


def trim_strings(values: pd.Index) -> pa.Array:
    """Return the trimmed string form of each value, with null for a blank one."""
    text = pc.utf8_trim_whitespace(to_arrow_strings(values))
    return pc.if_else(pc.is_in(text, _BLANK_STRINGS), None, text)


def parse_formatted_columns(table: Table, formats: Mapping[Hashable, NumberFormat]) -> Table:
    """Return the table with float64 values in the columns that `formats` names."""
    parsed = {
        name: number_format.parse_column(table.get_column(name), name)
        for name, number_format in formats.items()
    }
    # Other tables are already numeric, so parsing only validates them.
    return table.with_columns(parsed) if parsed and isinstance(table, FrameTable) else table
