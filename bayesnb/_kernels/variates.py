"""Draws from tables of probabilities, by inverting their cumulative sums."""

import numpy as np

from bayesnb._kernels.jit import compile_kernel, make_readonly_view


def sample_codes(
    cumulative: np.ndarray, offsets: np.ndarray, table_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw one position from each run of a table, for each row.

    Parameters
    ----------
    cumulative : ndarray of shape (table_count, position_count)
        Cumulative sums of weights along the last axis. A run's weights need not sum to 1.
    offsets : ndarray of shape (run_count + 1,)
        The first position of each run, followed by `position_count`.
    table_indices : ndarray of shape (row_count,)
    rng : Generator

    Returns
    -------
    codes : int32 ndarray of shape (row_count, run_count)
    """
    if len(table_indices) and not 0 <= table_indices.min() <= table_indices.max() < len(cumulative):
        raise ValueError(f"class_indices must be in range({len(cumulative)}).")
    uniforms = rng.random((len(offsets) - 1, len(table_indices)))
    codes = np.empty(uniforms.shape, np.int32)
    _search_runs(
        make_readonly_view(np.ascontiguousarray(cumulative)),
        np.array(offsets, np.intp),
        make_readonly_view(np.ascontiguousarray(table_indices, np.intp)),
        uniforms,
        codes,
    )
    return codes.T


def sample_positions(
    weights: np.ndarray, table_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a position in proportion to ``weights[index]`` for each of `table_indices`."""
    offsets = np.array([0, weights.shape[1]])
    return sample_codes(weights.cumsum(axis=1), offsets, table_indices, rng)[:, 0]


@compile_kernel
def _search_runs(
    cumulative: np.ndarray,
    offsets: np.ndarray,
    table_indices: np.ndarray,
    uniforms: np.ndarray,
    codes: np.ndarray,
) -> None:
    for j in range(len(offsets) - 1):
        start, stop = offsets[j], offsets[j + 1]
        for i in range(len(table_indices)):
            k = table_indices[i]
            base = cumulative[k, start - 1] if start else 0.0
            target = base + uniforms[j, i] * (cumulative[k, stop - 1] - base)
            low, size = start, stop - start
            while size > 1:  # A binary search without a branch to mispredict.
                half = size >> 1
                low += half * (cumulative[k, low + half - 1] <= target)
                size -= half
            codes[j, i] = low
