"""Importance sampling over posterior draws, which are on the first axis of every array."""

import numpy as np

from bayesnb._kernels.mixtures import compute_log_sum
from bayesnb.data.row_weights import RowWeights

_MIN_LOO_SAMPLE_SIZE, _MAX_DEGENERATE_FRACTION = 10, 0.05


def compute_log_mean(log_values: np.ndarray) -> np.ndarray:
    """Return the logarithm of the mean of finite values, given their logarithms."""
    return compute_log_sum(log_values, 0) - np.log(len(log_values))


def compute_kish_size(weights: np.ndarray) -> np.ndarray:
    """Return the effective sample size of weights that sum to 1."""
    return 1 / (weights**2).sum(axis=0)


def reweight_without_row(
    logits: np.ndarray, row_weights: RowWeights
) -> tuple[np.ndarray, np.ndarray]:
    """Average draws × classes × ... × rows of logits under the posterior without each row.

    Each draw's weight is the reciprocal of the row's likelihood (Gelfand, Dey and Chang, 1992).
    The second result is the effective sample size.
    """
    logits = np.maximum(logits, -1e300)
    class_indices = np.expand_dims(row_weights.class_indices, tuple(range(logits.ndim - 1)))
    true_logits = np.take_along_axis(logits, class_indices, axis=1)
    log_weights = -row_weights.weights * true_logits
    log_weights -= log_weights.max(axis=0)
    log_weights -= compute_log_sum(log_weights, 0)
    average = compute_log_sum(logits + log_weights, 0)
    return average, compute_kish_size(np.exp(log_weights[:, 0]))


def validate_loo_sample_sizes(sample_sizes: np.ndarray, draw_count: int) -> None:
    """Raise ValueError if many rows' weights are degenerate, which biases toward the labels."""
    limit = min(_MIN_LOO_SAMPLE_SIZE, 0.1 * draw_count)
    if (count := int((sample_sizes < limit).sum())) > _MAX_DEGENERATE_FRACTION * len(sample_sizes):
        raise ValueError(
            f"Leave-one-out requires an effective sample size of at least {limit:g} in "
            f"{1 - _MAX_DEGENERATE_FRACTION:.0%} of the rows; got less in {count:,} of "
            f"{len(sample_sizes):,}. Use more draws, or use rows that the model has not seen, with "
            "leave_one_out=False."
        )
