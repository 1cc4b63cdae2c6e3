"""Tf-idf weights of sparse counts, and their products with a table of coefficients."""

import numpy as np

from bayesnb._kernels.jit import compile_kernel, make_readonly_view
from bayesnb._kernels.simd import LANE_COUNT, full, load, store


def compute_tfidf_weights(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    idf_weights: np.ndarray,
    norm: float,
) -> np.ndarray:
    """Return (1 + log count) × idf weight for a CSR matrix, with each row scaled to `norm`.

    A count below 1 takes the place of 1 + log count. A row of zeros stays as it is.
    """
    out = np.empty(len(counts))
    inputs = _to_kernel_arrays(indptr, indices, counts, idf_weights)
    _compute_tfidf_weights(*inputs, float(norm), out)
    return out


@compile_kernel
def _compute_tfidf_weights(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    idf_weights: np.ndarray,
    norm: float,
    out: np.ndarray,
) -> None:
    for i in range(len(indptr) - 1):
        start, stop, sum_of_squares = np.uintp(indptr[i]), np.uintp(indptr[i + 1]), 0.0
        for entry in range(start, stop):
            weight = 1.0 + np.log(counts[entry]) if counts[entry] > 1 else counts[entry]
            out[entry] = weight = weight * idf_weights[np.uintp(indices[entry])]
            sum_of_squares += weight * weight
        scale = norm / np.sqrt(sum_of_squares) if sum_of_squares else 0.0
        for entry in range(start, stop):
            out[entry] *= scale


def multiply_sparse_rows(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Return a CSR matrix times `table`. SciPy takes several times as long if that is narrow."""
    out = np.empty((len(indptr) - 1, table.shape[1]))
    _multiply_sparse_rows(*_to_kernel_arrays(indptr, indices, values, table), out)
    return out


@compile_kernel
def _multiply_sparse_rows(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        for k in range(0, out.shape[1], LANE_COUNT):
            total = full(0.0)
            for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
                total += load(table, np.uintp(indices[entry]), k) * values[entry]
            store(out, i, k, total)


def _to_kernel_arrays(*arrays: np.ndarray) -> list[np.ndarray]:
    """Convert indptr, indices and two arrays of floats, so that a kernel has one signature."""
    pairs = zip(arrays, (np.int64, np.int32, np.float64, np.float64), strict=True)
    return [make_readonly_view(np.ascontiguousarray(array, dtype)) for array, dtype in pairs]
