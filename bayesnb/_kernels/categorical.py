"""Weighted counts of category codes, and sums of lookup table rows.

Codes are int32, and number the categories of all features in one sequence.
"""

import math

import numpy as np

from bayesnb._kernels.jit import compile_kernel, make_readonly_input, make_readonly_view
from bayesnb._kernels.simd import (
    LANE_COUNT,
    full,
    load,
    store,
)

MISSING_CODE = -1
UNSEEN_CODE = -2
_CODE_OFFSET = 2  # A lookup table starts with a row of zeros for each negative code.
_SMALL_COUNT_LIMIT = 1024


def count_codes(
    codes: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    category_count: int,
) -> np.ndarray:
    """Sum the row weights by class and code, ignoring negative codes.

    Parameters
    ----------
    codes : ndarray of shape (row_count, feature_count)

    Returns
    -------
    counts : ndarray of shape (class_count, category_count)
    """
    counts = np.zeros((class_count, category_count))
    _count_codes(*map(make_readonly_input, (codes, class_indices, weights)), counts)
    return counts


@compile_kernel
def _count_codes(
    codes: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> None:
    for i in range(len(codes)):
        class_index, weight = np.uintp(class_indices[i]), weights[i]
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                counts[class_index, np.uintp(codes[i, j])] += weight


def count_sparse_codes(
    indptr: np.ndarray,
    indices: np.ndarray,
    codes: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    category_count: int,
    feature_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `count_codes` to the stored entries of a CSR matrix.

    Returns
    -------
    counts : ndarray of shape (class_count, category_count)
    stored_weights : ndarray of shape (class_count, feature_count)
        Total weight of the rows that store an entry for the feature, including negative codes.
    """
    counts = np.zeros((class_count, category_count))
    stored_weights = np.zeros((class_count, feature_count))
    inputs = map(make_readonly_input, (indptr, indices, codes, class_indices, weights))
    _count_sparse_codes(*inputs, counts, stored_weights)
    return counts, stored_weights


@compile_kernel
def _count_sparse_codes(
    indptr: np.ndarray,
    indices: np.ndarray,
    codes: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    stored_weights: np.ndarray,
) -> None:
    for i in range(len(class_indices)):
        class_index, weight = np.uintp(class_indices[i]), weights[i]
        for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            stored_weights[class_index, np.uintp(indices[entry])] += weight
            if codes[entry] >= 0:
                counts[class_index, np.uintp(codes[entry])] += weight


def build_lookup_table(values: np.ndarray) -> np.ndarray:
    """Transpose and pad ``values`` for `add_table_rows`. Negative codes map to 0.

    Parameters
    ----------
    values : ndarray of shape ([3,] class_count, category_count)
    """
    values = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    output_count, category_count = values.shape
    table = np.zeros((_CODE_OFFSET + category_count, output_count + -output_count % LANE_COUNT))
    table[_CODE_OFFSET:, :output_count] = values.T
    return table


def add_table_rows(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Add the tabulated values of each row's codes to ``out``.

    Parameters
    ----------
    codes : ndarray of shape (row_count, feature_count)
    table : ndarray
        Result of `build_lookup_table`.
    out : ndarray of shape (class_count, row_count) or (3 * class_count, row_count)
    """
    _add_table_rows(make_readonly_input(codes), table, out.T)


@compile_kernel
def _add_table_rows(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        for k in range(0, out.shape[1], LANE_COUNT):
            total = full(0.0)
            for j in range(codes.shape[1]):
                total += load(table, codes[i, j] + _CODE_OFFSET, k)
            store(out, i, k, total + load(out, i, k))


@compile_kernel
def add_table_rows_by_feature(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Add the terms of `add_table_rows` to ``out``, classes × features × rows."""
    for j in range(codes.shape[1]):
        for k in range(len(out)):
            for i in range(len(codes)):
                out[k, j, i] += table[np.uintp(codes[i, j] + _CODE_OFFSET), k]


def add_sparse_table_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    codes: np.ndarray,
    fill_codes: np.ndarray,
    missing_row_mask: np.ndarray | None,
    table: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Apply `add_table_rows` to a CSR matrix of codes.

    Parameters
    ----------
    fill_codes : ndarray of shape (feature_count,)
        Code of the entries that are not stored.
    missing_row_mask : bool ndarray of shape (row_count,) or None
        Rows in which every feature is missing. They must have no stored entries.

    Returns
    -------
    bool
        False if the value of a fill code is not finite; ``out`` is then unchanged.
    """
    fill_table = table[fill_codes + _CODE_OFFSET]
    if not np.isfinite(fill_table).all():
        return False
    fill_total = fill_table.sum(axis=0)[: len(out), None]
    out += fill_total if missing_row_mask is None else np.where(missing_row_mask, 0.0, fill_total)
    inputs = map(make_readonly_view, (indptr, indices, codes))
    _add_sparse_table_rows(*inputs, table, fill_table, out.T)
    return True


@compile_kernel
def _add_sparse_table_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    codes: np.ndarray,
    table: np.ndarray,
    fill_table: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], LANE_COUNT):
            total = full(0.0)
            for entry in range(indptr[i], indptr[i + 1]):
                value = load(table, codes[entry] + _CODE_OFFSET, k)
                total += value - load(fill_table, indices[entry], k)
            store(out, i, k, total + load(out, i, k))


def encode_small_counts(block: np.ndarray) -> tuple[np.ndarray, int]:
    """Encode integers in [0, 1024), so that a function of them can be tabulated.

    Returns
    -------
    codes : ndarray of shape (row_count, feature_count)
        ``value * feature_count + feature_index``, or `MISSING_CODE` for NaN.
    size : int
        The maximum value plus 1, or 0 if a value is neither such an integer nor NaN.
    """
    codes = np.empty(block.shape, np.int32)
    return codes, _encode_small_counts(make_readonly_view(block), codes)


@compile_kernel
def _encode_small_counts(block: np.ndarray, codes: np.ndarray) -> int:
    max_count, is_valid = 0, True
    row_count, feature_count = block.shape
    for i in range(row_count):
        for j in range(feature_count):
            x = block[i, j]
            count = int(x if 0 <= x < _SMALL_COUNT_LIMIT else 0)
            is_valid &= (count == x) | (x != x)
            max_count = max(max_count, count)
            codes[i, j] = count * feature_count + j if x == x else MISSING_CODE
    return max_count + 1 if is_valid else 0
