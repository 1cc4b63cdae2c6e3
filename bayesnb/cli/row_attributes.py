"""The columns that `compare` reads for validation and not as features: groups, weights and time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.io.base import InputError
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.table import TableFile

_DEFAULT_SPLIT_COUNT = 5


def read_attribute(
    file: TableFile, option: str, column: str, column_type: str, row_numbers: pd.Index
) -> pd.Series:
    """Return the values of `column` in the rows that have `row_numbers`, which count from 1."""
    [column] = file.resolve_columns([column])
    try:
        frames = FrameConverter(file, {column: column_type}, {}).read_frames()
        values = pd.concat(frame[column] for frame, _ in frames).loc[row_numbers - 1]
    except InputError as error:
        expected = "numbers or dates like 2024-12-31" if option == "--time" else "numbers"
        # The converter's remedies apply to features only.
        problem = str(error).partition(" Correct it")[0]
        raise InputError(f"{option} must name a column of {expected}. {problem}") from None
    is_invalid, requirement = values.isna(), "must not contain missing values"
    if option == "--weights":
        is_invalid, requirement = ~values.between(0, np.inf, "left"), "must contain numbers >= 0"
    if is_invalid.any():
        value = values[row_index := int(is_invalid.idxmax())]
        raise InputError(
            f"{file.name}: {option} column {column!r} {requirement}; got "
            f"{'an empty cell' if pd.isna(value) else value} in "
            f"{file.reader.format_row_location(row_index)}."
        )
    return values.set_axis(row_numbers)


@dataclass(frozen=True)
class TimeOrderSplit:
    """scikit-learn's `TimeSeriesSplit` on rows sorted by `times`, with ties kept together."""

    times: np.ndarray
    split_count: int

    def split(self, *_: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        distinct_times, counts = np.unique(self.times, return_counts=True)
        time_count, row_count = len(distinct_times), len(self.times)
        offsets, test_size = counts.cumsum() - counts, row_count // (self.split_count + 1)
        starts = [time_count]
        for remaining_count in range(self.split_count, 0, -1):
            nearest = np.abs(offsets - (row_count - len(starts) * test_size)).argmin()
            starts.insert(0, int(np.clip(nearest, remaining_count, starts[0] - 1)))
        ranks = np.searchsorted(distinct_times, self.times)
        for start, stop in pairwise(starts):
            yield np.flatnonzero(ranks < start), np.flatnonzero((start <= ranks) & (ranks < stop))


def create_time_split(times: np.ndarray, split_count: int | None) -> TimeOrderSplit:
    """Return `split_count` splits; by default five, or as many as the distinct times allow."""
    time_count = len(np.unique(times))
    split_count = split_count or max(min(_DEFAULT_SPLIT_COUNT, time_count - 1), 1)
    if time_count <= split_count:
        raise ValueError(
            f"--time must have more distinct values than there are splits ({split_count}); got "
            f"{time_count}. Check the column, or lower --cv."
        )
    return TimeOrderSplit(times, split_count)
