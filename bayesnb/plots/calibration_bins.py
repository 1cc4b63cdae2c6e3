"""Observed proportions in bins of predicted probability, with confidence intervals."""

import numpy as np
import pandas as pd
from scipy import stats

_BIN_COUNT = 10
_MIN_BIN_SIZE, _MIN_BIN_FRACTION = 30, 0.2
"""A bin has at least this many rows, or else this fraction of all rows."""


def compute_calibration_bins(
    probabilities: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    cluster_indices: np.ndarray | None,
    level: float,
) -> pd.DataFrame:
    """Return each bin's means, ``predicted`` and ``observed``, and the latter's two bounds.

    The bounds are Wilson's, at the quantile ``level``, for an effective sample size: Kish's for the
    weights, divided by the design effect of the clusters (Korn and Graubard, 1998).
    """
    bin_indices = _assign_bins(probabilities, weights)
    weights = weights / np.bincount(bin_indices, weights)[bin_indices]
    predicted = np.bincount(bin_indices, weights * probabilities)
    observed = np.bincount(bin_indices, weights * outcomes).clip(0, 1)
    sizes, z = 1 / np.bincount(bin_indices, weights**2), stats.norm.ppf(level)
    if cluster_indices is not None:
        residuals = pd.Series(weights * (outcomes - observed[bin_indices]))
        sums = residuals.groupby([bin_indices, cluster_indices]).sum()
        cluster_counts = sums.groupby(level=0).size().to_numpy()
        degrees_of_freedom = np.maximum(cluster_counts - 1, 1)
        variances = (
            (sums**2).groupby(level=0).sum().to_numpy() * cluster_counts / degrees_of_freedom
        )
        binomial_variances = observed * (1 - observed) / sizes
        is_known = (cluster_counts > 1) & (binomial_variances * sizes > 1e-12)
        effects = np.maximum(variances[is_known] / binomial_variances[is_known], 1)
        sizes[is_known] /= effects
        sizes[~is_known] /= np.median(effects) if len(effects) else 1
        z = stats.t.ppf(level, degrees_of_freedom)
    center = (observed + z**2 / (2 * sizes)) / (1 + z**2 / sizes)
    margin = z * np.sqrt(observed * (1 - observed) * sizes + z**2 / 4) / (sizes + z**2)
    lower, upper = np.clip([center - margin, center + margin], 0, 1)
    return pd.DataFrame(
        {"predicted": predicted, "observed": observed, "lower": lower, "upper": upper}
    )


def _assign_bins(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return consecutive bin indices, which are equal for equal probabilities.

    Bins of equal width put nearly all rows of a rare class in the first. Bins of equal size leave
    the range between confident predictions to one. So the scale is the mean of the quantile and
    the variance-stabilized probability.
    """
    values, value_indices = np.unique(probabilities, return_inverse=True)
    masses = np.bincount(value_indices, weights) / weights.sum()
    angles = np.arcsin(np.sqrt(values.clip(0, 1)))
    positions = (masses.cumsum() - masses / 2 + (angles - angles[0]) / (np.ptp(angles) or 1)) / 2
    raw_indices = np.minimum(positions * _BIN_COUNT, _BIN_COUNT - 1).astype(int)[value_indices]

    min_size = min(_MIN_BIN_SIZE, _MIN_BIN_FRACTION * len(probabilities))
    merged_indices, complete_count, size = np.zeros(_BIN_COUNT, int), 0, 0
    for index, count in enumerate(np.bincount(raw_indices).tolist()):
        merged_indices[index], size = complete_count, size + count
        if size >= min_size:
            complete_count, size = complete_count + 1, 0
    return np.minimum(merged_indices, complete_count - 1)[raw_indices]
