"""Checks on the structure of CSR matrices."""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel, make_readonly_view

_MAX_ROW_NUMBER = 2**16 - 1


def has_duplicate_entries(indptr: np.ndarray, indices: np.ndarray, column_count: int) -> bool:
    """Return whether a row of a CSR matrix stores a column twice. Indices need not be sorted.

    Raises
    ------
    ValueError
        If a column index before the first duplicate is out of bounds.
    """
    inputs = *map(make_readonly_view, (indptr, indices)), column_count
    entry = _find_invalid_entry(*inputs, np.zeros(column_count, np.uint16))
    if entry >= 0 and not 0 <= indices[entry] < column_count:
        raise ValueError(
            f"The column indices of sparse X must be in [0, {column_count}); got {indices[entry]}. "
            "Rebuild the matrix with the correct shape."
        )
    return entry >= 0


@compile_inline
def _is_increasing(indices: np.ndarray, start: np.uintp, stop: np.uintp, column_count: int) -> bool:
    """The loop has no branch, so that LLVM vectorizes it."""
    violation_count = np.int32(0)
    for entry in range(start, stop - np.uintp(1)):
        violation_count |= np.int32(indices[entry] >= indices[entry + np.uintp(1)])
    return (
        not violation_count and indices[start] >= 0 and indices[stop - np.uintp(1)] < column_count
    )


@compile_kernel
def _find_invalid_entry(
    indptr: np.ndarray, indices: np.ndarray, column_count: int, last_row_numbers: np.ndarray
) -> int:
    """Return the index of the first duplicate or out-of-bounds entry, or -1."""
    row_number = 0  # Of the unsorted rows, from 1. With 16 bits, more columns fit in the cache.
    for i in range(len(indptr) - 1):
        start, stop = np.uintp(indptr[i]), np.uintp(indptr[i + 1])
        if stop <= start or (not row_number and _is_increasing(indices, start, stop, column_count)):
            continue
        row_number += 1
        if row_number > _MAX_ROW_NUMBER:
            row_number = 1
            for column_index in range(column_count):
                last_row_numbers[column_index] = 0
        for entry in range(start, stop):
            column = np.uintp(indices[entry])
            if column >= np.uintp(column_count) or last_row_numbers[column] == row_number:
                return int(np.intp(entry))
            last_row_numbers[column] = row_number
    return -1
