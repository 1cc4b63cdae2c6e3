"""Detection of numeric columns whose values are codes, such as postcodes.

The class frequencies differ between a code column's values by more than its quantile bins explain,
and not as a smooth trend. The test is a nested analysis of variance of the class indicators. It
uses only the order and the equality of values, so it does not depend on the column's units.
"""

import numpy as np
import pandas as pd

from bayesnb.data.encoders import compute_quantile_edges

_MIN_Z_SCORE = 4.0
_MAX_AUTOCORRELATION = 0.5
_MIN_UNRESOLVED_FRACTION = 0.25
_MIN_REPEAT_FRACTION = 0.2
"""Of the rows in bins of several values. Below it, most new rows would have an unseen value."""


def is_code_column(column: np.ndarray, class_indices: np.ndarray, bin_count: int) -> bool:
    """Return whether a category for each value would resolve more than `bin_count` bins do."""
    value_indices, values = pd.factorize(column)
    is_observed, value_count = value_indices >= 0, len(values)
    if not bin_count < value_count <= (1 - _MIN_REPEAT_FRACTION) * is_observed.sum():
        return False
    class_count = int(class_indices.max()) + 1
    cells = value_indices[is_observed] * class_count + class_indices[is_observed]
    counts = np.bincount(cells, minlength=value_count * class_count).reshape(-1, class_count)
    counts = counts[np.argsort(values)].astype(float)
    edges = compute_quantile_edges(np.arange(value_count), counts.sum(axis=1), bin_count)
    starts = np.append(0, np.ceil(edges).astype(np.intp))
    if not _estimate_unresolved_fraction(counts, starts):
        return False
    if _estimate_autocorrelation(counts) < _MAX_AUTOCORRELATION:
        return True
    # Neighboring codes may be alike, as the postcodes of a town are. Unlike a trend in a long
    # tail, they remain unresolved if the bins are also cut at every so many values.
    starts = np.union1d(starts, np.arange(bin_count) * value_count // bin_count)
    return _estimate_unresolved_fraction(counts, starts) > _MIN_UNRESOLVED_FRACTION


def _estimate_unresolved_fraction(counts: np.ndarray, starts: np.ndarray) -> float:
    """Return the part of the variance between values that is within bins, or 0 if insignificant.

    `counts` is sorted values × classes, and `starts` has the index of each bin's first value.
    """
    by_bin = np.add.reduceat(counts, starts)
    row_counts, value_counts = by_bin.sum(axis=1), np.diff(starts, append=len(counts))
    repeat_counts, is_mixed = row_counts - value_counts, value_counts > 1
    if repeat_counts.sum(where=is_mixed) < _MIN_REPEAT_FRACTION * row_counts.sum(where=is_mixed):
        return 0.0
    # The mean and variance of the sum of squares if labels are permuted within each bin.
    frequencies = by_bin / row_counts[:, None]
    purity = (frequencies**2).sum(axis=1)
    scales = (value_counts - 1) / np.maximum(row_counts - 1, 1)
    expected = (scales * row_counts) @ (1 - purity)
    squared_covariances = purity - 2 * (frequencies**3).sum(axis=1) + purity**2
    variance = 2 * (scales * repeat_counts) @ squared_covariances
    excess = _sum_squares(counts) - _sum_squares(by_bin) - expected
    if excess <= _MIN_Z_SCORE * np.sqrt(max(variance, 1e-6)):
        return 0.0
    resolved = _sum_squares(by_bin) - _sum_squares(by_bin.sum(axis=0, keepdims=True))
    return float(excess / (excess + resolved))


def _sum_squares(counts: np.ndarray) -> float:
    """Return the uncentered sum of squares that groups explain, from groups × classes."""
    return float(((counts**2).sum(axis=1) / counts.sum(axis=1)).sum())


def _estimate_autocorrelation(counts: np.ndarray) -> float:
    """Return the correlation between the class frequencies of adjacent values, without noise."""
    row_counts, pooled = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    effects = counts / row_counts[:, None] - pooled
    squares = (effects**2).sum(axis=1) - (1 - pooled @ pooled) / row_counts
    weights = np.minimum(row_counts[1:], row_counts[:-1])
    variance = weights @ (squares[1:] + squares[:-1]) / 2
    covariance = weights @ (effects[1:] * effects[:-1]).sum(axis=1)
    return float(covariance / variance) if variance > 0 else 1.0
