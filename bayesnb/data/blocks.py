"""Blocks: encoded values of shape (row_count, feature_count), either dense or sparse.

A missing value is NaN in a block of numbers, and ``MISSING_CODE`` in a block of int32 codes.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._kernels.multinomial import MAX_COUNT
from bayesnb._utils.arrays import subtract_and_clip
from bayesnb.data.row_weights import RowWeights


@dataclass(frozen=True)
class SparseBlock:
    """A CSR matrix without duplicate entries, with a fill value for each feature.

    Attributes
    ----------
    indptr : ndarray of shape (row_count + 1,)
        Offset of each row in `indices` and `values`.
    indices, values : ndarray of shape (entry_count,)
        Feature index and value of each stored entry.
    fill_values : ndarray of shape (feature_count,)
        Value of the entries that are not stored.
    missing_row_mask : ndarray of shape (row_count,) or None
        Rows in which every feature is missing, so that `fill_values` does not apply.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    fill_values: np.ndarray
    missing_row_mask: np.ndarray | None = None

    @classmethod
    def from_dense(cls, block: np.ndarray) -> Self:
        """Store the nonzero entries of a 2-d array, including NaN, as float64."""
        row_indices, indices = np.nonzero(block)
        indptr = np.searchsorted(row_indices, np.arange(len(block) + 1))
        values = block[row_indices, indices].astype(np.float64)
        return cls(indptr, indices.astype(np.int32), values, np.zeros(block.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        """The pair (row_count, feature_count)."""
        return len(self), len(self.fill_values)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: slice) -> Self:
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise ValueError(f"rows must have step 1; got {rows}. Use take_rows.")
        indptr = self.indptr[start : max(start, stop) + 1]
        entries = slice(indptr[0], indptr[-1])
        return type(self)(
            indptr - indptr[0],
            self.indices[entries],
            self.values[entries],
            self.fill_values,
            None if self.missing_row_mask is None else self.missing_row_mask[rows],
        )

    @cached_property
    def row_indices(self) -> np.ndarray:
        """Row index of each stored entry, of shape (entry_count,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def sum_by_row(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each stored entry by row.

        Parameters
        ----------
        values : ndarray of shape (..., entry_count)

        Returns
        -------
        sums : ndarray of shape (..., row_count)
        """
        sums = np.zeros((*values.shape[:-1], len(self)))
        nonempty_rows = np.flatnonzero(np.diff(self.indptr))
        offsets = self.indptr[nonempty_rows]
        sums[..., nonempty_rows] = np.add.reduceat(values, offsets, axis=-1, dtype=float)
        return sums

    def sum_by_class(self, values: np.ndarray, row_weights: RowWeights) -> np.ndarray:
        """Sum one value for each stored entry, times its row's weight, by class and feature.

        Parameters
        ----------
        values : ndarray of shape (entry_count,)
        row_weights : RowWeights

        Returns
        -------
        sums : ndarray of shape (class_count, feature_count)
        """
        class_count, feature_count = row_weights.class_count, len(self.fill_values)
        class_indices = row_weights.class_indices[self.row_indices].astype(np.intp)
        flat_indices = class_indices * feature_count + self.indices
        weighted_values = values * row_weights.weights[self.row_indices]
        sums = np.bincount(flat_indices, weighted_values, class_count * feature_count)
        return sums.astype(float, copy=False).reshape(class_count, feature_count)

    def compute_unstored_weights(self, row_weights: RowWeights) -> np.ndarray:
        """Return the weight of the rows without an entry, of shape (class_count, feature_count)."""
        stored_weights = self.sum_by_class(np.ones(len(self.values)), row_weights)
        return subtract_and_clip(row_weights.class_totals[:, None], stored_weights)

    def zero_missing_rows(self, values_by_row: np.ndarray) -> np.ndarray:
        """Return `values_by_row`, of shape (..., row_count), with 0 for each missing row."""
        if self.missing_row_mask is None:
            return values_by_row
        return np.where(self.missing_row_mask, 0.0, values_by_row)

    def to_csr(self) -> csr_array:
        """Return the stored entries as a SciPy array, in which all other entries are 0."""
        return csr_array((self.values, self.indices, self.indptr), shape=self.shape)


type Block = np.ndarray | SparseBlock


class BlockSource(Protocol):
    """Rows that are converted to a block only when sliced, so that the input is not copied."""

    def __getitem__(self, rows: slice, /) -> Block: ...


def take_rows(block: Block, row_indices: np.ndarray) -> Block:
    """Return the rows of `block` at the integer positions `row_indices`, in that order."""
    if not isinstance(block, SparseBlock):
        return block[row_indices]
    entry_counts = np.diff(block.indptr)[row_indices]
    indptr = np.concatenate([[0], np.cumsum(entry_counts)])
    shifts = block.indptr[:-1][row_indices] - indptr[:-1]
    entry_indices = np.repeat(shifts, entry_counts) + np.arange(indptr[-1])
    return SparseBlock(
        indptr,
        block.indices[entry_indices],
        block.values[entry_indices],
        block.fill_values,
        None if block.missing_row_mask is None else block.missing_row_mask[row_indices],
    )


def to_dense(block: Block) -> np.ndarray:
    """Return `block` as an array of shape (row_count, feature_count). Codes remain int32."""
    if not isinstance(block, SparseBlock):
        return block
    dense = np.tile(block.fill_values, (len(block), 1))
    dense[block.row_indices, block.indices] = block.values
    if block.missing_row_mask is not None:
        dense[block.missing_row_mask] = MISSING_CODE if dense.dtype == np.int32 else np.nan
    return dense


def select_positive_counts(block: Block) -> SparseBlock:
    """Validate a block of counts, and return its entries above 0 as float64."""
    block = block if isinstance(block, SparseBlock) else SparseBlock.from_dense(block)
    validate_counts(block)
    values = block.values.astype(np.float64, copy=False)
    is_positive = values > 0
    if is_positive.all():
        return replace(block, values=values)
    indptr = np.concatenate([[0], np.cumsum(is_positive)])[block.indptr]
    return replace(
        block, indptr=indptr, indices=block.indices[is_positive], values=values[is_positive]
    )


def mask_features(block: Block, feature_mask: np.ndarray, missing_value: float) -> Block:
    """Return a copy of `block` in which the selected features are missing.

    Parameters
    ----------
    block : Block of shape (row_count, feature_count)
    feature_mask : bool ndarray of shape (feature_count,) or (1,)
        Features to replace. A mask of length 1 applies to all of them.
    missing_value : float or int
        NaN for numbers, or ``MISSING_CODE`` for codes.
    """
    if not isinstance(block, SparseBlock):
        return np.where(feature_mask, missing_value, block)
    feature_mask = np.broadcast_to(feature_mask, block.shape[1])
    return replace(
        block,
        values=np.where(feature_mask[block.indices], missing_value, block.values),
        fill_values=np.where(feature_mask, missing_value, block.fill_values),
    )


class InvalidValueError(ValueError):
    """A value outside the support of a family. `add_column_context` adds the column's name.

    Parameters
    ----------
    feature_index : int
        Index of the feature in its block.
    problem : str
        Text that completes "Column 'x' ...", without the final period.
    """

    def __init__(self, feature_index: int, problem: str) -> None:
        super().__init__(feature_index, problem)
        self.feature_index, self.problem = feature_index, problem

    def __str__(self) -> str:
        return f"Feature {self.feature_index} {self.problem}."


@dataclass(slots=True)
class add_column_context:
    """Convert an `InvalidValueError` to a ValueError that names the column.

    It is a class because a generator's overhead would be visible in a one-row prediction.
    """

    feature_labels: Sequence[Hashable]

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if isinstance(error, InvalidValueError):
            label = self.feature_labels[error.feature_index]
            raise ValueError(f"Column {label!r} {error.problem}.") from None


def validate_values(
    block: Block, is_invalid: Callable[[np.ndarray], np.ndarray], requirement: str, remedy: str = ""
) -> None:
    """Raise `InvalidValueError` for the first stored value for which `is_invalid` is true.

    Parameters
    ----------
    block : Block
    is_invalid : callable
        Elementwise predicate.
    requirement : str
        Text that completes "must contain ...".
    remedy : str, optional
        A sentence to append, without the final period.
    """
    values = block.values if isinstance(block, SparseBlock) else block
    invalid_mask = is_invalid(values)
    if invalid_mask.any():
        index = tuple(np.argwhere(invalid_mask)[0])
        feature_index = block.indices[index] if isinstance(block, SparseBlock) else index[1]
        problem = f"must contain {requirement}; got {values[index]}"
        raise InvalidValueError(int(feature_index), f"{problem}. {remedy}" if remedy else problem)


def validate_finite(block: Block) -> None:
    """Raise `InvalidValueError` if `block` contains an infinite value."""
    validate_values(block, np.isinf, "finite numbers", "Use NaN for a missing value")


def validate_counts(block: Block) -> None:
    """Raise `InvalidValueError` unless each value is NaN or in [0, ``MAX_COUNT``]."""
    validate_finite(block)
    validate_values(block, lambda values: values < 0, "non-negative counts")
    validate_values(block, lambda values: values > MAX_COUNT, f"counts <= {MAX_COUNT}")


def count_values_per_row(block: Block) -> float:
    """Return the mean number of stored values, but at least 1."""
    if isinstance(block, SparseBlock):
        return max(len(block.values) / max(len(block), 1), 1)
    return max(block.shape[1], 1)
