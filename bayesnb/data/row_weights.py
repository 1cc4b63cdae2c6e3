"""The class index and sample weight of each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnb._utils.parallel import split_rows


@dataclass(frozen=True)
class RowWeights:
    """The class index and sample weight of each row. Indexing selects rows.

    Attributes
    ----------
    class_indices : ndarray of shape (row_count,)
        Values in ``range(class_count)``.
    weights : ndarray of shape (row_count,)
        Sample weights. Unit weights may be a broadcast view of one number.
    class_count : int
        Number of classes, including those without rows.
    """

    class_indices: np.ndarray
    weights: np.ndarray
    class_count: int

    def __len__(self) -> int:
        return len(self.class_indices)

    def __getitem__(self, rows: slice | np.ndarray) -> RowWeights:
        weights = np.ascontiguousarray(self.weights[rows])
        return RowWeights(self.class_indices[rows], weights, self.class_count)

    @cached_property
    def class_totals(self) -> np.ndarray:
        """Total weight of each class, of shape (class_count,)."""
        # bincount copies its arguments, so slicing bounds the peak memory.
        slice_totals = [
            np.bincount(self.class_indices[rows], self.weights[rows], self.class_count)
            for rows in split_rows(len(self), 16)
        ]
        return sum(slice_totals[1:], slice_totals[0])

    @cached_property
    def weight_matrix(self) -> np.ndarray:
        """One-hot class indicators times the weights, of shape (class_count, row_count)."""
        return (self.class_indices == np.arange(self.class_count)[:, None]) * self.weights
