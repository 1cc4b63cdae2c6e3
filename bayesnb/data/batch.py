"""A batch of validated training rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table, concatenate_tables
from bayesnb.data.targets import (
    encode_labels,
    get_class_indices,
    merge_classes,
    read_groups,
    validate_row_order,
    validate_sample_weight,
)


@dataclass(frozen=True)
class Batch:
    """Validated training rows, all of which have a weight above 0.

    Attributes
    ----------
    table : Table
    classes : ndarray of shape (class_count,)
        Sorted labels that occur in this batch.
    row_weights : RowWeights
        Its class indices refer to `classes`.
    groups : ndarray of shape (row_count,) or None
        Group label of each row. The rows of a group are held out together.
    """

    table: Table
    classes: np.ndarray
    row_weights: RowWeights
    groups: np.ndarray | None = None

    @classmethod
    def from_input(
        cls, table: Table, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Validate the arguments of ``fit``, and drop the rows of zero weight.

        Parameters
        ----------
        table : Table
        y : array-like of shape (row_count,)
        sample_weight : array-like of shape (row_count,) or float, optional
        groups : array-like of shape (row_count,), optional

        Returns
        -------
        batch : Batch
            It has no rows if all weights are 0.
        """
        shape = table.row_count, len(table.column_names)
        if 0 in shape:
            axis_name = "sample" if table.row_count == 0 else "feature"
            raise ValueError(
                f"X has 0 {axis_name}(s) (shape={shape}) while a minimum of 1 is required."
            )
        validate_row_order(table.pandas_index, y, "y")
        validate_row_order(table.pandas_index, sample_weight, "sample_weight")
        classes, class_indices = encode_labels(y, table.row_count)
        weights = validate_sample_weight(sample_weight, table.row_count)
        row_weights = RowWeights(class_indices, weights, len(classes))
        batch = cls(table, classes, row_weights, read_groups(groups, table))
        if sample_weight is None or weights.all():
            return batch
        return batch.take_rows(np.flatnonzero(weights))

    def take_rows(self, row_indices: np.ndarray) -> Self:
        """Return the rows at `row_indices`, with only the classes that occur in them."""
        present_class_indices, class_indices = np.unique(
            self.row_weights.class_indices[row_indices], return_inverse=True
        )
        classes = self.classes[present_class_indices]
        weights = self.row_weights.weights[row_indices]
        return type(self)(
            self.table.take_rows(row_indices),
            classes,
            RowWeights(class_indices.astype(np.int32), weights, len(classes)),
            None if self.groups is None else self.groups[row_indices],
        )

    def get_row_weights(self, classes: np.ndarray) -> RowWeights:
        """Return the row weights with indices into `classes`, a superset of the batch's classes."""
        class_map = get_class_indices(self.classes, classes).astype(np.int32)
        class_indices = class_map[self.row_weights.class_indices]
        return RowWeights(class_indices, self.row_weights.weights, len(classes))


def concatenate_batches(first: Batch, second: Batch) -> Batch:
    """Return the rows of `first` followed by those of `second`, with the union of their classes."""
    group_arrays = [batch.groups for batch in (first, second) if batch.groups is not None]
    if len(group_arrays) == 1:
        raise ValueError("groups must be in every batch or in none; got them in only some.")
    classes = merge_classes(first.classes, second.classes)
    parts = first.get_row_weights(classes), second.get_row_weights(classes)
    row_weights = RowWeights(
        np.concatenate([part.class_indices for part in parts]),
        np.concatenate([part.weights for part in parts]),
        len(classes),
    )
    groups = np.concatenate(group_arrays, dtype=object) if group_arrays else None
    return Batch(concatenate_tables([first.table, second.table]), classes, row_weights, groups)
