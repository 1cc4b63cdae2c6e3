"""Recognize row numbers and other integer identifiers from a summary that adds over batches."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb.data import column_names
from bayesnb.data.table import Columns, SparseTable, Table

MIN_ROW_COUNT = 50
_MIN_ROW_COUNT_BY_NAME = 20
_SAMPLE_SIZE = 256
_MIN_DISTINCT_FRACTION = 0.3  # An identifier repeats in a table whose rows were copied.
_MIN_DENSITY = 0.2  # Of the values in its range, as in a subsample of a numbered table.


@dataclass(frozen=True)
class IntegerSummary:
    """The observation count and the lowest values, with repeats, of a column of integers."""

    observation_count: int
    lowest_values: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self | None:
        """Summarize the values that are not NaN; return None if the lowest are not integers."""
        values = values[~np.isnan(values)] if values.dtype.kind == "f" else values
        size = min(len(values), _SAMPLE_SIZE)
        lowest = np.sort(np.partition(values, size - 1)[:size] if size else values)
        return cls(len(values), lowest.astype(float)) if (lowest % 1 == 0).all() else None

    def __add__(self, other: Self) -> Self:
        lowest = np.sort(np.concatenate([self.lowest_values, other.lowest_values]))
        return type(self)(self.observation_count + other.observation_count, lowest[:_SAMPLE_SIZE])

    def is_identifier(self, name: Hashable, maximum: float) -> bool:
        """Decide from the column's name and from how evenly its values fill their range."""
        distinct_values = np.unique(self.lowest_values)
        if self.observation_count < _MIN_ROW_COUNT_BY_NAME or len(distinct_values) < 3:
            return False
        if column_names.is_identifier_name(name):
            return len(distinct_values) > _MIN_DISTINCT_FRACTION * len(self.lowest_values)
        if self.observation_count < MIN_ROW_COUNT or column_names.is_measurement_name(name):
            return False
        minimum, sample_size = distinct_values[0], len(self.lowest_values)
        if not (minimum >= 0 and maximum < 2**53):
            return False
        step = np.gcd.reduce(np.diff(distinct_values).astype(np.int64))
        density = self.observation_count / ((maximum - minimum) / step + 1)
        sample_density = sample_size / ((distinct_values[-1] - minimum) / step + 1)
        # Independent measurements at this density would repeat, and be sparse in the lower tail.
        expected_repeat_count = sample_size * (1 + np.expm1(-density) / density)
        is_sequence = (
            density >= _MIN_DENSITY
            and sample_density >= density / 2
            and sample_size - len(distinct_values) <= expected_repeat_count / 8
        )
        # Numbering starts at 0, 1 or a large offset; a grid of measurements need not.
        is_grid = 8 * step / density < minimum < 100 and column_names.is_descriptive_name(name)
        return bool(is_sequence and not is_grid)


def summarize_integer_columns(
    table: Table,
    columns: Columns,
    minimum: np.ndarray,
    maximum: np.ndarray,
    observed_fractions: np.ndarray,
) -> dict[Hashable, IntegerSummary]:
    """Summarize the columns that this batch does not rule out as identifiers.

    Parameters
    ----------
    table : Table
    columns : sequence of hashable
    minimum, maximum : ndarray of shape (len(columns),)
        Range of each column, with ``minimum > maximum`` if it has no values.
    observed_fractions : ndarray of shape (len(columns),)
        Fraction of each column's values that are not missing.

    Returns
    -------
    summaries : dict of IntegerSummary, by column name
    """
    is_empty = minimum > maximum
    with np.errstate(invalid="ignore"):
        range_sizes = maximum - minimum + 1
    has_wide_range = range_sizes >= _MIN_DISTINCT_FRACTION * table.row_count * observed_fractions
    has_integer_bounds = (minimum == minimum.round()) & (maximum == maximum.round())
    is_candidate = is_empty | (has_wide_range & has_integer_bounds)
    if isinstance(table, SparseTable) and is_candidate.any():  # An identifier is rarely zero.
        stored_counts = np.bincount(
            table.get_numeric_source(columns).indices, minlength=len(columns)
        )
        is_candidate &= stored_counts >= table.row_count - 3
    summaries = {}
    for column in (columns[j] for j in np.flatnonzero(is_candidate).tolist()):
        ((values, _),) = table.iterate_weighted_columns(
            [column], np.broadcast_to(1.0, table.row_count)
        )
        if summary := IntegerSummary.from_values(values.astype(np.float64, copy=False)):
            summaries[column] = summary
    return summaries
