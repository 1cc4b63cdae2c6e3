"""Detection of duplicated rows, as distinct from independent rows that are equal by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import divide_or_default
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.row_weights import RowWeights

_MAX_REPEAT_PROBABILITY = 0.3
_MIN_COPY_ODDS = 3.0
_MAX_MIXED_LABEL_FRACTION = 0.1
_MAX_DISCRETE_LEVEL_COUNT = 20
_GOLDEN_RATIO_64 = np.uint64(0x9E3779B97F4A7C15)


def _hash_values(values: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Hash each value with its salt; all NaNs are equal, and so are 0.0 and -0.0."""
    canonical = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float64, copy=False)
    salted = canonical.view(np.uint64) + (salts.astype(np.uint64) + 1) * _GOLDEN_RATIO_64
    return pd.util.hash_array(salted.ravel()).reshape(salted.shape)


def hash_rows(blocks: Sequence[Block], row_count: int) -> np.ndarray:
    """Return a uint64 hash of each row's encoded features, of shape (row_count,)."""
    hashes, column_offset = np.zeros(row_count, np.uint64), 0
    for block in blocks:
        if isinstance(block, SparseBlock):
            value_hashes = _hash_values(block.values, block.indices + column_offset)
            value_hashes[block.values == block.fill_values[block.indices]] = 0
            hashes += _sum_hashes_by_row(block, value_hashes)
        else:
            hashes += _hash_values(block, np.arange(block.shape[1]) + column_offset).sum(axis=1)
        column_offset += block.shape[1]
    return hashes


def compute_content_keys(blocks: Sequence[Block], row_count: int, seed: int) -> np.ndarray:
    """Return a pseudorandom uniform key for each row, of shape (row_count,).

    The keys are invariant to the order of rows and columns, to units and to category names.
    """
    hashes, salt = np.zeros(row_count, np.uint64), np.array([seed % 2**32])
    for block in blocks:
        if isinstance(block, SparseBlock):
            frequencies = np.bincount(block.indices)[block.indices]
            hashes += _sum_hashes_by_row(block, _hash_values(frequencies, salt))
            continue
        for values in block.T:
            _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
            hashes += _hash_values(counts[ranks] if block.dtype == np.int32 else ranks, salt)
    return pd.util.hash_array(hashes) / 2.0**64


def _sum_hashes_by_row(block: SparseBlock, value_hashes: np.ndarray) -> np.ndarray:
    """Sum the hashes of the stored entries by row, modulo 2**64."""
    return np.diff(np.concatenate([np.zeros(1, np.uint64), value_hashes.cumsum()])[block.indptr])


def hash_labeled_rows(feature_hashes: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Combine each row's feature hash with its class index; shapes are (row_count,)."""
    return feature_hashes + class_indices.astype(np.uint64) * _GOLDEN_RATIO_64


@dataclass(frozen=True)
class EqualRows:
    """The sets of rows that have the same features and the same label.

    Attributes
    ----------
    set_indices : ndarray of shape (row_count,)
        Set of each row. Sets are numbered in order of first occurrence.
    hashes, class_indices : ndarray of shape (set_count,)
        Row hash and class of each set.
    probabilities : ndarray of shape (set_count,)
        Probability that an independent row of the class has the set's features.
    has_mixed_labels : ndarray of shape (set_count,)
        Whether the set's features also occur with another label.
    """

    set_indices: np.ndarray
    hashes: np.ndarray
    class_indices: np.ndarray
    probabilities: np.ndarray
    has_mixed_labels: np.ndarray

    @classmethod
    def from_blocks(cls, blocks: Sequence[Block], row_weights: RowWeights) -> Self | None:
        """Group the rows of `blocks` into sets, or return None if no two rows are equal."""
        feature_hashes = hash_rows(blocks, len(row_weights))
        set_indices, hashes = pd.factorize(
            hash_labeled_rows(feature_hashes, row_weights.class_indices)
        )
        if len(hashes) == len(set_indices):
            return None
        first_row_indices = np.unique(set_indices, return_index=True)[1]
        probabilities = np.exp(
            _compute_log_frequencies(blocks, row_weights.class_indices)[first_row_indices]
        )
        has_mixed_labels = pd.Index(feature_hashes[first_row_indices]).duplicated(keep=False)
        return cls(
            set_indices,
            hashes,
            row_weights.class_indices[first_row_indices],
            probabilities,
            has_mixed_labels,
        )

    def detect_copies(
        self, set_sizes: np.ndarray | None = None, class_sizes: np.ndarray | None = None
    ) -> np.ndarray:
        """Return, by set, whether its rows are copies of one row.

        They are if copying, at the rate that the class's improbable rows show, explains the
        repeat better than chance does. If the rows are a sample, `set_sizes` and `class_sizes`
        are the row counts in all the data.
        """
        if set_sizes is None or class_sizes is None:
            set_sizes = np.bincount(self.set_indices)
            class_sizes = np.bincount(self.class_indices, set_sizes)
        repeat_probabilities = -np.expm1(-class_sizes[self.class_indices] * self.probabilities)
        is_improbable = repeat_probabilities < _MAX_REPEAT_PROBABILITY
        is_repeated = set_sizes > 1
        # Copies keep their label. Features that recur with other labels recur by chance.
        mixed_count = np.count_nonzero(is_improbable & self.has_mixed_labels) / 2
        repeat_count = np.count_nonzero(is_improbable & is_repeated)
        if mixed_count > max(_MAX_MIXED_LABEL_FRACTION * repeat_count, 2):
            return np.zeros(len(set_sizes), bool)
        excess_repeats = np.bincount(
            self.class_indices, is_improbable * (is_repeated - repeat_probabilities)
        )
        copy_rates = divide_or_default(
            excess_repeats, np.bincount(self.class_indices, is_improbable)
        )
        return is_repeated & (
            _MIN_COPY_ODDS * repeat_probabilities < copy_rates[self.class_indices]
        )

    def get_first_copy_indices(self, is_copied: np.ndarray) -> np.ndarray:
        """Return the index of the first copy of each row, of shape (row_count,).

        `is_copied` has shape (set_count,). A row that is not a copy gets its own index.
        """
        first_row_indices = np.unique(self.set_indices, return_index=True)[1]
        row_indices = np.arange(len(self.set_indices))
        return np.where(
            is_copied[self.set_indices], first_row_indices[self.set_indices], row_indices
        )


def find_first_copy_indices(blocks: Sequence[Block], row_weights: RowWeights) -> np.ndarray | None:
    """Return `EqualRows.get_first_copy_indices`, or None if no row is a copy."""
    equal_rows = EqualRows.from_blocks(blocks, row_weights)
    if equal_rows is None or not (is_copied := equal_rows.detect_copies()).any():
        return None
    return equal_rows.get_first_copy_indices(is_copied)


def _compute_log_frequencies(blocks: Sequence[Block], class_indices: np.ndarray) -> np.ndarray:
    """Sum, by row, the log frequency of each of its values within its class."""
    class_sizes = np.bincount(class_indices)[class_indices]
    class_count, totals = np.int64(class_indices.max() + 1), np.zeros(len(class_indices))

    def count_equal_keys(keys: np.ndarray, key_classes: np.ndarray) -> np.ndarray:
        pairs = pd.factorize(keys * class_count + key_classes)[0]
        return np.bincount(pairs)[pairs]

    discrete_columns = set()
    for block in blocks:
        if isinstance(block, SparseBlock):
            entry_codes = pd.factorize(_hash_values(block.values, block.indices))[0]
            counts = count_equal_keys(entry_codes, class_indices[block.row_indices])
            totals += block.sum_by_row(np.log(counts / class_sizes[block.row_indices]))
            continue
        for values in block.T:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            if block.dtype == np.int32 or len(levels) <= _MAX_DISCRETE_LEVEL_COUNT:
                if codes.tobytes() in discrete_columns:  # A recoding of an earlier column.
                    continue
                discrete_columns.add(codes.tobytes())
            totals += np.log(count_equal_keys(codes, class_indices) / class_sizes)
    return totals
