"""The prior odds that columns depend on each other within classes, from their correlations."""

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb.ensemble.joint.training import TrainingRows

_MIN_CLASS_SIZE = 4
_NEUTRAL_Z, _LOG_ODDS_PER_Z, _MIN_LOG_ODDS, _MAX_LOG_ODDS = 3.0, 3.0, -15.0, 30.0


def compute_dependence_log_odds(training: TrainingRows) -> float:
    """Compare the squared correlations with their sum under independence (Schott, 2005).

    The odds are bounded, so that held-out rows can show dependence that no correlation does.
    """
    _, indicators, ranks, _ = training.encoder.slices
    entries = slice(indicators.start, ranks.stop)
    values = training.encoder.standardize_columns(training.rows.columns)[:, entries]
    owners = training.rows.owners[entries]
    is_pair, excess, variance = owners[:, None] < owners, 0.0, 0.0
    for rows in training.class_rows:
        if len(rows) < _MIN_CLASS_SIZE:
            continue
        is_observed = ~np.isnan(class_values := values[rows])
        means = divide_or_default(np.nansum(class_values, axis=0), is_observed.sum(axis=0))
        residuals = np.where(is_observed, class_values - means, 0.0).round(9)
        norms = np.linalg.norm(residuals, axis=0)
        residuals = divide_or_default(residuals, norms)
        varies = is_pair & (norms > 0) & (norms[:, None] > 0)
        excess += ((len(rows) - 1) * (residuals.T @ residuals)[varies] ** 2 - 1).sum()
        # A rare category has a high kurtosis, and its correlations vary more.
        kurtosis = np.maximum(len(rows) * (residuals**4).sum(axis=0) - 3, 0.0)
        variance += (2 + np.outer(kurtosis, kurtosis)[varies] / len(rows)).sum()
    z = excess / np.sqrt(variance) if variance else 0.0
    return float(np.clip(_LOG_ODDS_PER_Z * (z - _NEUTRAL_Z), _MIN_LOG_ODDS, _MAX_LOG_ODDS))
