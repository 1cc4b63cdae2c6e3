"""The distribution of each class's probability, in closed form from the cumulants of the logits.

A class's log odds are its logit less the log-sum-exp of its rivals. The cumulants of that sum come
from an expansion around each logit's center, log E[exp(logit)], with the higher orders of the
variance summed as for lognormal terms (Fenton, 1960). The row belongs to the class or to a rival,
so the log odds are a mixture of two parts, whose three cumulants give the quantiles.
"""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel
from bayesnb._kernels.simd import (
    LANE_COUNT,
    Vector,
    full,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from bayesnb._kernels.special import exp, log

LOWER, UPPER, MEAN, DIVERGENCE, CENTER = range(5)
"""The results for each class. The divergences E[p log(p / E[p])] sum to the mutual information."""
_TOLERANCE = 0.06  # In standard deviations: about the error of 1,000 independent draws.
_DIVERSITY_FACTOR = 2.5
_ABSOLUTE_TOLERANCE, _SATURATED_LOG_ODDS = 0.1, 5.0
_MAX_EXPANDED_VARIANCE, _WIDE_VARIANCE, _MAX_SKEWNESS = 1.5, 6.0, 2.5
# Gauss–Hermite quadrature with five nodes.
_NODES = (-2.8569700138728056, -1.355626179974266, 0.0, 1.355626179974266, 2.8569700138728056)
_NODE_WEIGHTS = tuple(np.polynomial.hermite_e.hermegauss(5)[1] / np.sqrt(2 * np.pi))

# Terms that are summed over the rivals, weighted by the first, second or third power of each
# rival's share. "Expanded" cumulants are limited to where the expansion holds.
_TERM_COUNT = 13
(
    _ERROR_1,
    _ERROR_2,
    _VARIANCE_2,
    _GAIN_2,
    _MEAN_CHANGE_2,
    _EXPANDED_VARIANCE_2,
    _RELATIVE_VARIANCE_2,
    _EXPANDED_THIRD_2,
    _EXPANDED_THIRD_3,
    _SQUARED_VARIANCE_3,
    _THIRD_3,
    _VARIANCE_CHANGE_3,
    _THIRD_CHANGE_3,
) = range(_TERM_COUNT)


@compile_kernel
def summarize_log_odds(
    without_row: np.ndarray,
    with_row: np.ndarray,
    probabilities: np.ndarray,
    z: float,
    tail_probability: float,
    needs_moments: bool,
    results: np.ndarray,
    row_results: np.ndarray,
) -> None:
    """Approximate the bounds of each class's probability and, if needed, its moments.

    Parameters
    ----------
    without_row, with_row : ndarray of shape (3, class_count, row_count)
        The cumulants of a class's logit if the row belongs to another class, and to this one.
    probabilities : ndarray of shape (class_count, row_count)
        That the row belongs to each class. All zeros assign it to none.
    z, tail_probability : float
        The standard normal quantile of the upper bound, and the probability above it.
    results : ndarray of shape (5, class_count, row_count)
        Output, indexed by `LOWER` to `CENTER`.
    row_results : ndarray of shape (2, row_count)
        Output: 1 if the row's results are accurate and otherwise 0; and a lower tail quantile of
        the log-sum-exp of all classes but the top one.
    """
    class_count, row_count = probabilities.shape
    terms = np.empty((_TERM_COUNT + 1, class_count * LANE_COUNT))
    totals, top_terms = np.empty((_TERM_COUNT, LANE_COUNT)), np.empty((_TERM_COUNT, LANE_COUNT))
    sums = np.empty((_TERM_COUNT, LANE_COUNT))
    check_z = max(z, 1.645)
    for i in range(0, row_count, LANE_COUNT):
        top, top_center, second_center = full(0.0), full(-np.inf), full(-np.inf)
        for k in range(class_count):
            mean, variance, third = _load_cumulants(without_row, k, i)
            center = mean + _compute_gain(variance, third, check_z + 0.9)
            store(results[CENTER], k, i, center)
            top = where(center > top_center, k, top)
            second_center = maximum(second_center, minimum(center, top_center))
            top_center = maximum(top_center, center)

        # The top class is kept apart, because its rivals' total may round to zero beside it.
        for index in range(_TERM_COUNT):
            store(totals, index, 0, full(0.0))
        rival_total, wide_total, top_tail_distance = full(0.0), full(0.0), full(0.0)
        for k in range(class_count):
            mean, variance, third = _load_cumulants(without_row, k, i)
            mean_with_row, variance_with_row, third_with_row = _load_cumulants(with_row, k, i)
            center, is_top = load(results[CENTER], k, i), top == k
            weight = where(is_top, 0.0, exp(center - second_center))
            gain = _compute_gain(variance, third, check_z + 0.9)
            damping = variance / (variance + maximum(0.0 - third, 0.0))
            expanded = minimum(variance * damping, _MAX_EXPANDED_VARIANCE)
            error = minimum(variance * variance, 4.0)
            values = (
                error,
                error,
                variance,
                gain,
                mean_with_row - mean,
                expanded,
                exp(expanded) - 1.0,
                expanded * (damping - 1.0),
                expanded * (damping - 1.0),
                expanded * expanded,
                third,
                variance_with_row - variance,
                third_with_row - third,
            )
            factor = weight
            for index in range(_TERM_COUNT):
                if index in (_ERROR_2, _EXPANDED_THIRD_3):
                    factor *= weight
                value = values[index]
                store(terms, index, k * LANE_COUNT, factor * value)
                store(totals, index, 0, load(totals, index, 0) + factor * value)
                store(top_terms, index, 0, where(is_top, value, load(top_terms, index, 0)))
            store(terms, _TERM_COUNT, k * LANE_COUNT, weight)
            tail_distance = where(variance > _WIDE_VARIANCE, gain + check_z * sqrt(variance), 0.0)
            rival_total += weight
            wide_total += weight * tail_distance
            top_tail_distance = where(is_top, tail_distance, top_tail_distance)
        floor = second_center + log(rival_total) - wide_total / rival_total
        store(row_results, 1, i, minimum(floor, top_center - top_tail_distance))

        second_weight, is_accurate = exp(second_center - top_center), full(1.0)
        for k in range(class_count):
            is_top = top == k
            top_weight, scale = where(is_top, 0.0, 1.0), where(is_top, 1.0, second_weight)
            total = top_weight + scale * (rival_total - load(terms, _TERM_COUNT, k * LANE_COUNT))
            inverse = 1.0 / total
            top_factor, factor = top_weight * inverse, scale * inverse
            for index in range(_TERM_COUNT):
                if index in (_ERROR_2, _EXPANDED_THIRD_3):
                    top_factor *= inverse
                    factor *= scale * inverse
                others = load(totals, index, 0) - load(terms, index, k * LANE_COUNT)
                store(sums, index, 0, top_factor * load(top_terms, index, 0) + factor * others)
            log_total = where(is_top, second_center, top_center) + log(total)
            mean, deviation, skewness, is_class_accurate = _compute_log_odds(
                _load_cumulants(without_row, k, i),
                _load_cumulants(with_row, k, i),
                load(probabilities, k, i),
                log_total,
                sums,
                check_z,
                tail_probability,
            )
            is_accurate *= is_class_accurate
            for index in range(2):
                log_odds = mean + deviation * _compute_quantile(skewness, z if index else -z)
                store(results[index], k, i, _compute_expit(log_odds))
            if needs_moments:
                average, divergence = _integrate_moments(mean, deviation, skewness)
                store(results[MEAN], k, i, average)
                store(results[DIVERGENCE], k, i, divergence)
        store(row_results, 0, i, is_accurate)


@compile_inline
def _compute_log_odds(
    without_row: tuple[Vector, Vector, Vector],
    with_row: tuple[Vector, Vector, Vector],
    probability: Vector,
    log_total: Vector,
    sums: np.ndarray,
    z: float,
    tail_probability: float,
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the mean, standard deviation and skewness, and 1 where they suffice for bounds."""
    expanded = load(sums, _EXPANDED_VARIANCE_2, 0)
    excess = maximum(log(1.0 + load(sums, _RELATIVE_VARIANCE_2, 0)) - expanded, 0.0)
    skew_term = load(sums, _EXPANDED_THIRD_2, 0) - load(sums, _EXPANDED_THIRD_3, 0)
    convexity = 3.0 * (load(sums, _SQUARED_VARIANCE_3, 0) - expanded * expanded)
    rest_mean = log_total - load(sums, _GAIN_2, 0) - 0.5 * excess - skew_term * (1 / 3)
    linear_variance, rest_third = load(sums, _VARIANCE_2, 0), load(sums, _THIRD_3, 0) + convexity
    rest_variance = linear_variance + excess + skew_term

    # How the rivals' cumulants change if the row belongs to one of them. A full tilt is 1.
    mean_change = load(sums, _MEAN_CHANGE_2, 0)
    tilt = minimum(mean_change / linear_variance, 2.0)
    mean_change += excess * tilt
    variance_change = load(sums, _VARIANCE_CHANGE_3, 0) + convexity * tilt
    third_change = load(sums, _THIRD_CHANGE_3, 0)

    # The log odds given a rival, and their difference from those given this class.
    mean = without_row[0] - rest_mean - mean_change
    variance = without_row[1] + rest_variance + variance_change
    third = without_row[2] - rest_third - third_change
    separation = with_row[0] - without_row[0] + mean_change
    variance_difference = with_row[1] - without_row[1] - variance_change
    third_difference = with_row[2] - without_row[2] + third_change

    # A distant part that is too improbable to affect the bounds would only distort the cumulants.
    is_certain = probability * (1.0 - probability) < 0.01 * tail_probability
    rounded = where(probability > 0.5, 1.0, 0.0)
    probability = where(is_certain & (separation > 3.0), rounded, probability)
    scaled_separation = probability * (1.0 - probability) * separation
    mean += probability * separation
    variance += probability * variance_difference + scaled_separation * separation
    third += probability * third_difference
    third += scaled_separation * (
        3.0 * variance_difference + (1.0 - 2.0 * probability) * separation * separation
    )
    deviation = sqrt(maximum(variance, 1e-200))
    inverse = 1.0 / deviation
    skewness = third * inverse * inverse * inverse

    # The neglected terms: the rivals' higher orders, and the kurtosis of the mixture and of
    # opposite skews. The factors are from a regression on the errors against draws.
    own_third = without_row[2] + probability * (with_row[2] - without_row[2])
    skews = (_absolute(own_third) + _absolute(rest_third)) * inverse * inverse * inverse
    squared_separation = separation * inverse * separation * inverse
    kurtosis = (
        3.0 * scaled_separation * inverse * separation * inverse * squared_separation
        + skews * skews
    )
    tilt = maximum(minimum(tilt, 1.0), 0.0)  # The errors with and without the row partly cancel.
    error = (0.06 - 0.03 * tilt) * (load(sums, _ERROR_1, 0) - load(sums, _ERROR_2, 0)) * inverse
    error += 0.0045 * z * z * z * kurtosis
    # Among many comparable rivals, quasi-random draws would have a larger error themselves.
    diversity = 1.0 - load(sums, _ERROR_2, 0) / maximum(load(sums, _ERROR_1, 0), 1e-300)
    for _ in range(3):
        diversity *= diversity
    strictness = 1.0 / (1.0 + _DIVERSITY_FACTOR * tilt * minimum(diversity, 1.0))
    error *= strictness
    # Errors do not matter where the whole interval is close to 0 or 1.
    outward_skewness = maximum(where(mean > 0.0, skewness, 0.0 - skewness), 0.0)
    margin = _absolute(mean) - (z + 1.0) * deviation / (1.0 + 0.7 * outward_skewness)
    is_saturated = is_certain & (margin > _SATURATED_LOG_ODDS)
    is_accurate = where(error < _TOLERANCE, 1.0, where(is_saturated, 1.0, 0.0))
    # Wide log odds magnify a relative error, and fall between the quadrature's nodes.
    absolute_error = deviation * (error + 0.007 * strictness * deviation)
    is_accurate = where((absolute_error > _ABSOLUTE_TOLERANCE) & (margin < 0.0), 0.0, is_accurate)
    skewness = maximum(minimum(skewness, _MAX_SKEWNESS), -_MAX_SKEWNESS)
    return mean, deviation, skewness, where(mean == mean, is_accurate, 0.0)


@compile_inline
def _integrate_moments(mean: Vector, deviation: Vector, skewness: Vector) -> tuple[Vector, Vector]:
    """Return E[p] and E[p log(p / E[p])]."""
    average, negative_entropy = full(0.0), full(0.0)
    for index in range(len(_NODES)):
        log_odds = mean + deviation * _compute_quantile(skewness, _NODES[index])
        probability = maximum(_compute_expit(log_odds), 1e-300)
        average += _NODE_WEIGHTS[index] * probability
        negative_entropy += _NODE_WEIGHTS[index] * probability * log(probability)
    return average, negative_entropy - average * log(average)


@compile_inline
def _load_cumulants(cumulants: np.ndarray, k: int, i: int) -> tuple[Vector, Vector, Vector]:
    """An impossible class gets a finite mean, and a constant logit a positive variance."""
    mean, variance = load(cumulants[0], k, i), load(cumulants[1], k, i)
    return maximum(mean, -1e150), maximum(variance, 1e-100), load(cumulants[2], k, i)


@compile_inline
def _compute_gain(variance: Vector, third: Vector, cutoff: float) -> Vector:
    """Return about log E[exp(x)] − E[x], without the tail beyond `cutoff` standard deviations."""
    deviation = sqrt(variance)
    clipped_deviation = minimum(deviation, cutoff)
    damping = variance / (variance + maximum(third * (-1 / 3), 0.0))
    return minimum(
        0.5 * variance * damping, clipped_deviation * (deviation - 0.5 * clipped_deviation)
    )


@compile_inline
def _compute_quantile(skewness: Vector, z: float) -> Vector:
    """Return the standardized quantile of a shifted Gamma, by Wilson and Hilferty's cube."""
    slope = skewness * (1 / 6)
    root = slope * (z - slope)
    return (z - slope) * (1.0 + root * (1.0 + root * (1 / 3)))


@compile_inline
def _compute_expit(x: Vector) -> Vector:
    odds = exp(0.0 - _absolute(x))
    return where(x > 0.0, 1.0, odds) / (1.0 + odds)


@compile_inline
def _absolute(x: Vector) -> Vector:
    return maximum(x, 0.0 - x)
