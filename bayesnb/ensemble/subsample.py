"""A stratified reservoir sample of the training rows. Samples add, as statistics do."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb.data.batch import Batch, concatenate_batches
from bayesnb.model.fitted_model import FittedModel

MAX_ROW_COUNT, MAX_TUNING_ROW_COUNT, MIN_ROW_COUNT = 50_000, 10_000, 500
_MAX_TUNING_VALUE_COUNT = 4_000_000
_MAX_VALUE_COUNT = 600_000
"""Only the joint models gain from more rows than the tuning takes, and they are slow if wide."""


@dataclass(frozen=True)
class ReservoirSample:
    """The rows of each class that drew the lowest random keys. Rare classes are kept whole."""

    batch: Batch
    keys: np.ndarray
    capacity: int
    is_complete: bool
    """Whether these are all the rows."""

    @classmethod
    def from_batch(cls, batch: Batch, keys: np.ndarray) -> Self:
        table = batch.table
        width = max(table.get_values_per_row(table.column_names), 1)
        tuning_row_count = min(_MAX_TUNING_VALUE_COUNT / width, MAX_TUNING_ROW_COUNT)
        capacity = int(max(tuning_row_count, _MAX_VALUE_COUNT / width, MIN_ROW_COUNT))
        capacity = min(capacity, MAX_ROW_COUNT)
        return cls(batch, keys, capacity, is_complete=True)._truncate_to_capacity()

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            concatenate_batches(self.batch, other.batch),
            np.concatenate([self.keys, other.keys]),
            min(self.capacity, other.capacity),
            self.is_complete and other.is_complete,
        )._truncate_to_capacity()

    def limit_rows(self, model: FittedModel, dependence: bool) -> Self:
        """Keep only the rows for tuning, if there is text or there are no joint models."""
        if dependence and not any(c.info.is_vocabulary for c in model.components):
            return self
        capacity = min(self.capacity, MAX_TUNING_ROW_COUNT)
        return replace(self, capacity=capacity)._truncate_to_capacity()

    def _truncate_to_capacity(self) -> Self:
        if len(self) <= self.capacity:
            return self
        kept = select_lowest_keys(self.batch.row_weights.class_indices, self.keys, self.capacity)
        return type(self)(self.batch.take_rows(kept), self.keys[kept], self.capacity, False)


@dataclass(frozen=True)
class BatchSampler:
    seed: int

    def __call__(self, batch: Batch, row_offset: int) -> ReservoirSample:
        """A row's key depends only on its position, so batch boundaries do not matter."""
        rng = np.random.Generator(np.random.PCG64(self.seed).advance(row_offset))
        return ReservoirSample.from_batch(batch, rng.random(batch.table.row_count))


def select_lowest_keys(class_indices: np.ndarray, keys: np.ndarray, row_count: int) -> np.ndarray:
    """Return the indices of at most `row_count` rows, taken from each class in turn."""
    if len(class_indices) <= row_count:
        return np.arange(len(class_indices))
    order, class_sizes = np.argsort(class_indices + keys), np.bincount(class_indices)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(class_sizes) - class_sizes, class_sizes)
    return np.sort(order[np.argpartition(ranks + keys[order], row_count)[:row_count]])
