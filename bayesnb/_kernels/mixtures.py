"""Sums over the draws of a mixture, and resampling of those draws."""

import math

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel
from bayesnb._kernels.simd import LANE_COUNT, full, load, maximum, store, where
from bayesnb._kernels.special import exp


def compute_log_sum(log_values: np.ndarray, axis: int) -> np.ndarray:
    """Return SciPy's `logsumexp`. It is fast unless `axis` is the last."""
    shape = log_values.shape
    sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    maxima, sums = np.empty((2, sizes[0], sizes[2]))
    _sum_exponentials(np.require(log_values, float, ["C", "W"]).reshape(sizes), maxima, sums)
    with np.errstate(divide="ignore"):
        return (np.log(sums) + maxima).reshape(shape[:axis] + shape[axis + 1 :])


@compile_kernel
def _sum_exponentials(log_values: np.ndarray, maxima: np.ndarray, sums: np.ndarray) -> None:
    for batch_index in range(len(log_values)):
        values = log_values[batch_index]
        for i in range(0, values.shape[1], LANE_COUNT):
            largest, total = full(-np.inf), full(0.0)
            for k in range(len(values)):
                largest = maximum(largest, load(values, k, i))
            for k in range(len(values)):
                x = load(values, k, i)
                total += where(x == x, exp(x - largest), x)
            store(maxima, batch_index, i, largest)
            store(sums, batch_index, i, total)


def select_draws(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return rows × variates of draw indices, from rows × draws of weights that sum to 1."""
    order = uniforms.argsort()
    indices = np.empty((len(weights), len(uniforms)), np.intp)
    _select_draws(np.ascontiguousarray(weights), uniforms[order], order, indices)
    return indices


@compile_kernel
def _select_draws(
    weights: np.ndarray, sorted_uniforms: np.ndarray, order: np.ndarray, indices: np.ndarray
) -> None:
    for i in range(len(weights)):
        draw, cumulative = 0, weights[i, 0]
        for rank in range(len(order)):
            while cumulative < sorted_uniforms[rank] and draw < weights.shape[1] - 1:
                draw += 1
                cumulative += weights[i, draw]
            indices[i, np.uintp(order[rank])] = draw


@compile_kernel
def sample_shifted_logits(
    centers: np.ndarray,
    probabilities: np.ndarray,
    draw_indices: np.ndarray,
    coefficients: np.ndarray,
    variates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write center + offset + scale · max(0, 1 + slope · z)³, or the center if that is NaN.

    Parameters
    ----------
    centers, probabilities : ndarray of shape (row_count, class_count, draw_count)
        The logits at each draw, and the probabilities of assigning the row to each class.
    draw_indices : ndarray of shape (row_count, variate_count)
    coefficients : ndarray of shape (row_count, class_count, 2, 3)
        Offset, scale and slope: if the row is assigned to another class, and to this one.
    variates : ndarray of shape (1 + class_count, variate_count)
        A uniform variate that selects the assigned class, then z for each class.
    out : ndarray of shape (row_count, class_count, variate_count)
    """
    row_count, class_count, variate_count = out.shape
    remainders = np.empty(variate_count)
    for i in range(row_count):
        for v in range(variate_count):
            remainders[v] = variates[0, v]
        for k in range(class_count):
            for v in range(variate_count):
                draw, before = np.uintp(draw_indices[i, v]), remainders[v]
                remainders[v] = after = before - probabilities[i, k, draw]
                case = np.uintp((before > 0) & (after <= 0))
                root = max(1.0 + coefficients[i, k, case, 2] * variates[1 + k, v], 0.0)
                error = coefficients[i, k, case, 0] + coefficients[i, k, case, 1] * root**3
                center = centers[i, k, draw]
                logit = center + error
                out[i, k, v] = logit if logit == logit else center


def add_resampled_terms(
    terms: np.ndarray,
    value_indices: np.ndarray,
    class_indices: np.ndarray | None,
    positions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one draw of a log factor for each row and variate.

    Parameters
    ----------
    terms : ndarray of shape (draw_count, class_count, value_count)
        The finite log factor of each distinct value.
    value_indices : ndarray of shape (row_count,)
    class_indices : ndarray of shape (row_count, variate_count) or None
        The class whose factor weights the draws, by systematic resampling. None weights them
        equally.
    positions : ndarray of shape (variate_count,)
        Indices into the resampled draws.
    out : ndarray of shape (row_count, class_count, variate_count)
    """
    classes = np.empty((0, 0), np.intp) if class_indices is None else class_indices
    order = value_indices.argsort()
    _add_resampled_terms(terms, value_indices, order, classes, positions, out)


@compile_kernel
def _add_resampled_terms(
    terms: np.ndarray,
    value_indices: np.ndarray,
    row_order: np.ndarray,
    class_indices: np.ndarray,
    positions: np.ndarray,
    out: np.ndarray,
) -> None:
    draw_count, class_count, _ = terms.shape
    term, weights = np.empty((class_count, draw_count)), np.empty((1, draw_count))
    resampled = np.empty((class_count, draw_count + 1), np.intp)
    draws, value_index = positions.copy(), -1
    for i in row_order:
        if value_indices[i] != value_index:
            value_index = value_indices[i]
            for draw in range(draw_count):
                for k in range(class_count):
                    term[k, draw] = terms[draw, k, value_index]
            for k in range(class_count if len(class_indices) else 0):
                _resample_draws(term, k, weights, resampled[k])
        for v in range(len(positions) if len(class_indices) else 0):
            draws[v] = resampled[np.uintp(class_indices[i, v]), np.uintp(positions[v])]
        for k in range(class_count):
            for v in range(len(positions)):
                out[i, k, v] += term[k, np.uintp(draws[v])]


@compile_inline
def _resample_draws(term: np.ndarray, k: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Repeat each draw's index in proportion to exp(term[k]). `out` has one spare element."""
    draw_count, largest, total = term.shape[1], -np.inf, 0.0
    for draw in range(draw_count):
        largest, out[draw] = max(largest, term[k, draw]), 0
    for draw in range(0, draw_count, LANE_COUNT):
        store(weights, 0, draw, exp(load(term, k, draw) - largest))
    for draw in range(draw_count):
        total += weights[0, draw]
        weights[0, draw] = total
    # A position's draw is the number of draws that end at or before it, which needs no branch.
    scale = draw_count / total if total >= 1 else 0.0
    for draw in range(draw_count - 1):
        out[np.uintp(weights[0, draw] * scale + 0.5)] += 1
    for position in range(1, draw_count):
        out[position] += out[position - 1]
