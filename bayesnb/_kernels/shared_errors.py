"""Independent errors of the logits that stand in for errors which the classes share."""

import numpy as np

from bayesnb._kernels.jit import compile_kernel
from bayesnb._kernels.simd import LANE_COUNT, full, load, maximum, minimum, store, where
from bayesnb._kernels.special import exp

_SINGLE_RIVAL_TOLERANCE = 1e-6
_TOP, _REMAINDER, _TOP_LOADING, _RIVAL_LOADING = range(4)


def match_shared_errors(logits: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Return classes × rows of variances that give each class's log odds their shared variance.

    The match is to first order, and fails only where it would take a negative variance.

    Parameters
    ----------
    logits : ndarray of shape (class_count, row_count)
    loadings : ndarray of shape (class_count, source_count, row_count)
        Coefficients of standard normals that the classes share.
    """
    (class_count, source_count, row_count), variances = loadings.shape, np.zeros(logits.shape)
    if class_count > 1:
        by_class, by_row = np.zeros((3, *logits.shape)), np.zeros((4, row_count))
        shares, pair_variances, covariances = by_class
        _compute_rival_shares(logits, shares, by_row)
        flat_loadings = loadings.reshape(class_count * source_count, row_count)
        _compute_covariances(flat_loadings, shares, by_row, pair_variances, covariances)
        _solve_variances(shares, by_row, pair_variances, covariances, variances)
    return variances


@compile_kernel
def _compute_rival_shares(logits: np.ndarray, shares: np.ndarray, by_row: np.ndarray) -> None:
    """Write the top class, the probability of its rivals, and each rival's share of that."""
    for i in range(0, logits.shape[1], LANE_COUNT):
        top, top_logit, second_logit = full(0.0), full(-1e300), full(-1e300)
        for k in range(len(logits)):
            logit = load(logits, k, i)
            top = where(logit > top_logit, k, top)
            second_logit = maximum(second_logit, minimum(logit, top_logit))
            top_logit = maximum(top_logit, logit)
        total = full(0.0)
        for k in range(len(logits)):
            weight = where(top == k, 0.0, exp(maximum(load(logits, k, i), -1e300) - second_logit))
            store(shares, k, i, weight)
            total += weight
        for k in range(len(logits)):
            store(shares, k, i, load(shares, k, i) / total)
        odds = total * exp(second_logit - top_logit)
        store(by_row, _TOP, i, top)
        store(by_row, _REMAINDER, i, odds / (1.0 + odds))


@compile_kernel
def _compute_covariances(
    loadings: np.ndarray,
    shares: np.ndarray,
    by_row: np.ndarray,
    pair_variances: np.ndarray,
    covariances: np.ndarray,
) -> None:
    """Add the variance of each logit less the top one, and its covariance with the rivals' mean."""
    class_count, row_count = shares.shape
    source_count = len(loadings) // class_count
    for s in range(source_count):
        for i in range(row_count):
            by_row[_TOP_LOADING, i] = loadings[np.intp(by_row[_TOP, i]) * source_count + s, i]
            by_row[_RIVAL_LOADING, i] = -by_row[_TOP_LOADING, i]
        for k in range(class_count):
            for i in range(0, row_count, LANE_COUNT):
                term = load(shares, k, i) * load(loadings, k * source_count + s, i)
                store(by_row, _RIVAL_LOADING, i, load(by_row, _RIVAL_LOADING, i) + term)
        for k in range(class_count):
            for i in range(0, row_count, LANE_COUNT):
                difference = load(loadings, k * source_count + s, i) - load(by_row, _TOP_LOADING, i)
                product = difference * load(by_row, _RIVAL_LOADING, i)
                store(pair_variances, k, i, load(pair_variances, k, i) + difference * difference)
                store(covariances, k, i, load(covariances, k, i) + product)


@compile_kernel
def _solve_variances(
    shares: np.ndarray,
    by_row: np.ndarray,
    pair_variances: np.ndarray,
    covariances: np.ndarray,
    out: np.ndarray,
) -> None:
    class_count, row_count = shares.shape
    for i in range(0, row_count, LANE_COUNT):
        top, remainder, top_variance = load(by_row, _TOP, i), load(by_row, _REMAINDER, i), full(0.0)
        for k in range(class_count):
            top_variance += load(shares, k, i) * load(covariances, k, i)

        # The top class gets the mean covariance of its differences from two distinct rivals.
        common, pair_weight = top_variance, full(1.0 + _SINGLE_RIVAL_TOLERANCE)
        for k in range(class_count):
            share = load(shares, k, i)
            common -= share * (share - _SINGLE_RIVAL_TOLERANCE / 2) * load(pair_variances, k, i)
            pair_weight -= share * share
        common = minimum(maximum(common / pair_weight, 0.0), top_variance)

        # Each rival then gets what its log odds lack.
        mean_variance = common * (1.0 - remainder) * (1.0 - remainder)
        for k in range(class_count):
            probability = remainder * load(shares, k, i)
            term = probability * probability * maximum(load(pair_variances, k, i) - common, 0.0)
            store(out, k, i, term)
            mean_variance += term
        for k in range(class_count):
            required = remainder * (remainder * top_variance - 2.0 * load(covariances, k, i))
            deficit = required + load(pair_variances, k, i) + load(out, k, i) - mean_variance
            complement = 1.0 - remainder * load(shares, k, i)
            variance = maximum(deficit / (complement * complement), 0.0)
            store(out, k, i, where(top == k, common, variance))
