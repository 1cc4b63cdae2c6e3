"""A column's distinct values with their weight in each class.

This is a sufficient statistic for every family, so the column's family can be chosen after all
batches have been added.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesnb.data.batch import Batch
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import FrameTable, Table

_MAX_DENSE_SIZE = 2**20


@dataclass(frozen=True)
class ValueCounts:
    """One entry for each pair of a value and a class that occurs.

    Attributes
    ----------
    values : Index of shape (value_count,)
        Distinct values that are not missing.
    value_indices, class_indices : ndarray of shape (entry_count,)
        The value and the class of each entry.
    weights, row_counts : ndarray of shape (entry_count,)
        Total weight and number of the rows of each entry.
    """

    values: pd.Index
    value_indices: np.ndarray
    class_indices: np.ndarray
    weights: np.ndarray
    row_counts: np.ndarray

    @classmethod
    def from_column(cls, table: Table, column: Hashable, row_weights: RowWeights) -> Self:
        """Count the values of one column of `table` by class."""
        value_indices, values = table.factorize_column(column)
        return cls._sum_entries(
            values, value_indices, row_weights.class_indices, row_weights.weights, None
        )

    @classmethod
    def _sum_entries(
        cls,
        values: pd.Index,
        value_indices: np.ndarray,
        class_indices: np.ndarray,
        weights: np.ndarray,
        row_counts: np.ndarray | None,
    ) -> Self:
        """Merge the entries of each pair, and omit those whose value index is -1."""
        class_count = int(class_indices.max(initial=0)) + 1
        keys = (value_indices + 1) * class_count + class_indices
        if (len(values) + 1) * class_count <= _MAX_DENSE_SIZE:
            pair_keys, pair_indices = np.arange(keys.max(initial=-1) + 1), keys
        else:
            pair_indices, pair_keys = pd.factorize(keys)
        row_totals = np.bincount(pair_indices, row_counts).astype(np.float64)
        is_unweighted = row_counts is None and weights.strides == (0,)
        weight_totals = (
            row_totals * weights[:1] if is_unweighted else np.bincount(pair_indices, weights)
        )
        is_kept = (row_totals > 0) & (pair_keys >= class_count)
        shifted_indices, kept_class_indices = np.divmod(pair_keys[is_kept], class_count)
        return cls(
            values,
            shifted_indices - 1,
            kept_class_indices,
            weight_totals[is_kept],
            row_totals[is_kept],
        )

    def __add__(self, other: Self) -> Self:
        new_indices, values = pd.factorize(self.values.append(other.values))
        combined_indices = np.concatenate(
            [self.value_indices, other.value_indices + len(self.values)]
        )
        return self._sum_entries(
            values,
            new_indices[combined_indices],
            np.concatenate([self.class_indices, other.class_indices]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.row_counts, other.row_counts]),
        )

    def reindex_classes(self, class_map: np.ndarray) -> Self:
        """Replace each class index ``i`` with ``class_map[i]``."""
        return replace(self, class_indices=class_map[self.class_indices])

    def count_rows_by_value(self) -> np.ndarray:
        """Return the number of rows that have each value, of shape (value_count,)."""
        return np.bincount(self.value_indices, self.row_counts, len(self.values))

    def to_batch(self, column: Hashable, classes: np.ndarray, repeats_rows: bool) -> Batch:
        """Return weighted rows that have the same statistics as the training rows.

        Each entry is one row, or with `repeats_rows` as many as it had in the training data.
        """
        repeats = (
            self.row_counts.astype(np.intp) if repeats_rows else np.ones_like(self.class_indices)
        )
        frame = pd.Series(self.values.take(self.value_indices.repeat(repeats))).to_frame()
        table = FrameTable(frame, has_column_names=False).rename_columns((column,))
        class_indices = self.class_indices.astype(np.int32).repeat(repeats)
        weights = (self.weights / repeats).repeat(repeats)
        return Batch(table, classes, RowWeights(class_indices, weights, len(classes)))
