"""Softmax, and sampling of logits."""

import numpy as np

from bayesnb._kernels.jit import compile_kernel
from bayesnb._kernels.simd import (
    LANE_COUNT,
    any_lane,
    full,
    load,
    store,
    where,
)
from bayesnb._kernels.special import exp, log


def normalize_logits(
    logits: np.ndarray, fallback_logits: np.ndarray, out: np.ndarray, is_log: bool
) -> None:
    """Write the softmax of ``logits`` to ``out``.

    Parameters
    ----------
    logits : ndarray of shape (class_count, row_count)
        Overwritten with intermediate values.
    fallback_logits : ndarray of shape (class_count,)
        Used for rows whose logits are all -inf.
    out : ndarray of shape (row_count, class_count)
    is_log : bool
        Whether to write log probabilities.
    """
    _compute_softmax(logits[None], fallback_logits, out.T[None], is_log, np.empty((0, 0)))


def normalize_logit_draws(logits: np.ndarray, fallback_logits: np.ndarray) -> np.ndarray:
    """Replace ``logits`` with their softmax over the classes, in place.

    Parameters
    ----------
    logits : ndarray of shape (row_count, class_count, draw_count)
    fallback_logits : ndarray of shape (class_count,)
        Used for draws whose logits are all -inf.

    Returns
    -------
    entropies : ndarray of shape (row_count, draw_count)
        In nats.
    """
    entropies = np.empty((len(logits), logits.shape[2]))
    _compute_softmax(logits, fallback_logits, logits, False, entropies)
    return entropies


@compile_kernel
def _compute_softmax(
    batch_logits: np.ndarray,
    fallback_logits: np.ndarray,
    batch_out: np.ndarray,
    is_log: bool,
    entropies: np.ndarray,
) -> None:
    """Normalize along axis 1, and fill ``entropies`` unless it is empty."""
    batch_size, class_count, column_count = batch_logits.shape
    for batch_index in range(batch_size):
        logits, out = batch_logits[batch_index], batch_out[batch_index]
        for i in range(0, column_count, LANE_COUNT):
            maximum = full(-np.inf)
            for k in range(class_count):
                logit = load(logits, k, i)
                maximum = where(logit > maximum, logit, maximum)
            needs_fallback = maximum == -np.inf
            if any_lane(needs_fallback):
                for k in range(class_count):
                    logit = where(needs_fallback, fallback_logits[k], load(logits, k, i))
                    store(logits, k, i, logit)
                    maximum = where(logit > maximum, logit, maximum)
            total, weighted_logit_sum = full(0.0), full(0.0)
            for k in range(class_count):
                shifted_logit = load(logits, k, i) - maximum
                weight = exp(shifted_logit)
                total += weight
                weighted_logit_sum += where(weight > 0.0, weight * shifted_logit, 0.0)
                store(logits, k, i, shifted_logit if is_log else weight)
            inverse_total = 1.0 / total
            if len(entropies):
                store(entropies, batch_index, i, log(total) - weighted_logit_sum * inverse_total)
            normalizer = log(total) if is_log else inverse_total
            for k in range(class_count):
                value = load(logits, k, i)
                store(out, k, i, value - normalizer if is_log else value * normalizer)


def sample_logits(
    coefficients_without_row: np.ndarray,
    coefficients_with_row: np.ndarray,
    cumulative_probabilities: np.ndarray,
    variates: np.ndarray,
) -> np.ndarray:
    """Transform standard normal variates z to logits offset + scale · max(0, 1 + slope · z)³.

    Parameters
    ----------
    coefficients_without_row, coefficients_with_row : ndarray of shape (3, class_count, row_count)
        Offset, scale and slope. In each draw, the class to which the row is assigned uses
        ``coefficients_with_row``.
    cumulative_probabilities : ndarray of shape (row_count, class_count + 1)
        Cumulative assignment probabilities, starting at 0. All zeros assign the row to no class.
    variates : ndarray of shape (1 + class_count, draw_count)
        A uniform variate that selects the assigned class, then z for each class.

    Returns
    -------
    ndarray of shape (row_count, class_count, draw_count)
    """
    (_, class_count, row_count), draw_count = coefficients_without_row.shape, variates.shape[1]
    out = np.empty((row_count * class_count, draw_count))
    _sample_logits(
        coefficients_without_row, coefficients_with_row, cumulative_probabilities, variates, out
    )
    return out.reshape(row_count, class_count, draw_count)


@compile_kernel
def _sample_logits(
    without_row: np.ndarray,
    with_row: np.ndarray,
    cumulative_probabilities: np.ndarray,
    variates: np.ndarray,
    out: np.ndarray,
) -> None:
    _, class_count, row_count = without_row.shape
    for i in range(row_count):
        for k in range(class_count):
            offset, scale, slope = without_row[0, k, i], without_row[1, k, i], without_row[2, k, i]
            offset_with_row, scale_with_row = with_row[0, k, i], with_row[1, k, i]
            slope_with_row = with_row[2, k, i]
            lower, upper = cumulative_probabilities[i, k], cumulative_probabilities[i, k + 1]
            for draw in range(0, out.shape[1], LANE_COUNT):
                uniform = load(variates, 0, draw)
                is_assigned = (uniform > lower) & (uniform < upper)
                root = 1.0 + where(is_assigned, slope_with_row, slope) * load(variates, 1 + k, draw)
                cube = where(root > 0.0, root * root * root, 0.0)
                logit = where(is_assigned, offset_with_row, offset)
                logit += where(is_assigned, scale_with_row, scale) * cube
                store(out, i * class_count + k, draw, logit)
