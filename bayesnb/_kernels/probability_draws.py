"""The distribution of each class's probability by draws, for rows without a closed form.

Only the classes that can affect the result are drawn. The others are pooled into a constant, and
keep their closed form. The draws are float32, whose rounding is far below their sampling error.
"""

import math

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel, compile_vectorized
from bayesnb._kernels.log_odds import CENTER, DIVERGENCE, LOWER, MEAN, UPPER

_MIN_LOG_SHARE, _MIN_UPPER_BOUND, _MIN_ROW_EFFECT = math.log(0.01), 0.02, 0.02
_MIN_PROBABILITY, _MINOR_PROBABILITY, _MIN_LOWER_BOUND, _MIN_POOLED_VARIANCE = 0.01, 0.3, 1e-4, 4.0
# The slots of draws: the constant, a pooled class when the row belongs to it, and each drawn class.
_POOLED, _ASSIGNED, _FIRST_CLASS = range(3)
_MAX_LOGIT = 1e25
_PRODUCT_LENGTH = 64  # So many totals cannot overflow.
_LOG_2, _INVERSE_LOG_2 = np.float32(math.log(2)), np.float32(1 / math.log(2))
_EXP_SERIES = np.array([1 / math.factorial(n) for n in range(5, -1, -1)], np.float32)
_ZERO, _HALF, _ONE, _THREE, _MIN_EXPONENT = map(np.float32, (0, 0.5, 1, 3, -70))
_MIN_MAXIMUM = np.float32(-1e38)


def summarize_draws(
    without_row: np.ndarray,
    with_row: np.ndarray,
    probabilities: np.ndarray,
    row_results: np.ndarray,
    slope_table: np.ndarray,
    normals: np.ndarray,
    rank: int,
    results: np.ndarray,
) -> None:
    """Replace the inaccurate results of `summarize_log_odds`, whose arguments these are.

    Parameters
    ----------
    slope_table : ndarray of shape (4, size)
        The skewness, slope, mean and standard deviation of max(0, 1 + slope × z)³.
    normals : float32 ndarray of shape (class_count, draw_count)
        Standard normal variates. The row is assigned to each class in a run of consecutive draws.
    rank : int
        The number of draws outside each bound, or −1 to replace the moments and not the bounds.
    """
    slot_count, draw_count = _FIRST_CLASS + len(normals), normals.shape[1]
    buffers = (
        np.empty(len(normals), np.intp),
        np.empty(slot_count),
        np.empty((slot_count, draw_count), np.float32),
        np.empty((3, draw_count), np.float32),
    )
    inputs = without_row, with_row, probabilities, row_results, slope_table, normals, rank
    _summarize_draws(*inputs, *buffers, results)


@compile_kernel
def _summarize_draws(
    without_row: np.ndarray,
    with_row: np.ndarray,
    probabilities: np.ndarray,
    row_results: np.ndarray,
    slope_table: np.ndarray,
    normals: np.ndarray,
    rank: int,
    slots: np.ndarray,
    means: np.ndarray,
    draws: np.ndarray,
    scratch: np.ndarray,
    results: np.ndarray,
) -> None:
    class_count, draw_count = normals.shape
    needs_bounds = rank >= 0
    # The row must seldom belong to a pooled class, compared with the draws outside a bound.
    min_probability = min(_MIN_PROBABILITY, 0.2 * (rank + 1) / draw_count)
    for i in range(probabilities.shape[1]):
        if row_results[0, i]:
            continue
        drawn_count, pooled_total = 0, 1e-300
        floor = _compute_floor(with_row, probabilities, row_results, i)
        origin, min_variance = -1e300, np.inf
        for k in range(class_count):
            log_share = results[CENTER, k, i] - floor
            is_pooled = results[UPPER, k, i] < _MIN_UPPER_BOUND
            if needs_bounds:
                is_pooled &= (log_share < 0) & (probabilities[k, i] < min_probability)
                is_pooled &= (
                    log_share < _MIN_LOG_SHARE or without_row[1, k, i] > _MIN_POOLED_VARIANCE
                )
            else:
                row_effect = probabilities[k, i] * without_row[1, k, i]
                is_pooled &= (log_share < _MIN_LOG_SHARE) & (row_effect < _MIN_ROW_EFFECT)
            slots[k] = _ASSIGNED if is_pooled else _FIRST_CLASS + drawn_count
            if is_pooled:
                pooled_total += math.exp(log_share)
                continue
            drawn_count += 1
            origin = max(origin, with_row[0, k, i])
            min_variance = min(min_variance, with_row[1, k, i])
        # Logits that are all far apart keep their order in a smaller unit.
        unit = (
            max(1.0, math.sqrt(min(max(min_variance, 0.0), 1e300)) / 1e15) if drawn_count else 1.0
        )
        origin = origin if drawn_count else floor
        pooled_logit = (floor - origin + math.log(pooled_total)) / unit
        for j in range(draw_count):
            draws[_POOLED, j] = min(max(pooled_logit, -_MAX_LOGIT), _MAX_LOGIT)
            draws[_ASSIGNED, j] = -_MAX_LOGIT

        cumulative, start = 0.0, 0
        for k in range(class_count):
            cumulative += probabilities[k, i]
            stop = min(int(cumulative * draw_count + 0.5), draw_count)
            if slots[k] == _ASSIGNED and start == stop:
                continue
            class_draws, z = draws[slots[k]], normals[max(slots[k] - _FIRST_CLASS, 0)]
            if slots[k] == _ASSIGNED:
                z = normals[min(drawn_count, class_count - 1)]
            else:
                _transform_normals(without_row, k, i, origin, unit, slope_table, z, class_draws)
            _transform_normals(
                with_row, k, i, origin, unit, slope_table, z[start:stop], class_draws[start:stop]
            )
            start = stop

        used = draws[: _FIRST_CLASS + drawn_count]
        information = -_exponentiate_draws(used, scratch)
        for slot in range(len(used)):
            means[slot] = _scale_draws(used[slot], scratch[0])
            information -= means[slot] * math.log(means[slot])
        for k in range(class_count):
            if slots[k] == _ASSIGNED:
                continue
            class_draws, mean = draws[slots[k]], means[slots[k]]
            if not needs_bounds:
                results[MEAN, k, i], results[DIVERGENCE, k, i] = mean, 0.0
                continue
            # Selection is the costliest step, and a minor class's closed form is good enough.
            lower, upper = results[LOWER, k, i], results[UPPER, k, i]
            if not (drawn_count > 2 and mean < _MINOR_PROBABILITY and lower < _MIN_LOWER_BOUND):
                lower = _select_draw(class_draws, rank)
            if not (drawn_count > 2 and mean < min_probability and upper < 2 * _MIN_UPPER_BOUND):
                upper = _select_draw(class_draws, draw_count - 1 - rank)
            results[LOWER, k, i], results[UPPER, k, i] = min(lower, upper), upper
        if not needs_bounds:
            results[DIVERGENCE, 0, i] += information


@compile_inline
def _compute_floor(
    with_row: np.ndarray, probabilities: np.ndarray, row_results: np.ndarray, i: int
) -> float:
    """Return a low value of the log-sum-exp, beside which a class may be negligible."""
    max_probability, own_floor = 0.0, np.inf
    for k in range(len(probabilities)):
        max_probability = max(max_probability, probabilities[k, i])
    if max_probability == 0:
        return row_results[1, i]
    # The sum is at least the logit of the row's own class.
    for k in range(len(probabilities)):
        if probabilities[k, i] > 0.1 * max_probability:
            own_floor = min(own_floor, with_row[0, k, i] - 2 * math.sqrt(abs(with_row[1, k, i])))
    return max(row_results[1, i], own_floor + math.log(max(1 - max_probability, 1e-4)))


@compile_inline
def _transform_normals(
    cumulants: np.ndarray,
    k: int,
    i: int,
    origin: float,
    unit: float,
    table: np.ndarray,
    normals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write draws of (logit − origin) / unit, which are cubes of the normals."""
    deviation = math.sqrt(max(cumulants[1, k, i], 1e-200))
    skewness = cumulants[2, k, i] / deviation / deviation / deviation
    index, size = 1, table.shape[1] - 1
    while size > 1:  # A binary search without a branch to mispredict.
        half = size >> 1
        index += half * (table[0, index + half - 1] < abs(skewness))
        size -= half
    fraction = (table[0, index] - abs(skewness)) / (table[0, index] - table[0, index - 1])
    fraction = min(max(fraction, 0.0), 1.0)
    slope = table[1, index] + fraction * (table[1, index - 1] - table[1, index])
    cube_mean = table[2, index] + fraction * (table[2, index - 1] - table[2, index])
    cube_deviation = table[3, index] + fraction * (table[3, index - 1] - table[3, index])
    sign = -1.0 if skewness < 0 else 1.0
    scale = sign * deviation / cube_deviation
    median = max(cumulants[0, k, i], -1e300) - origin + scale * (1 - cube_mean)
    unit = max(unit, abs(median) / _MAX_LOGIT, deviation / _MAX_LOGIT)
    _evaluate_cubes(
        np.float32(median / unit), np.float32(scale / unit), np.float32(sign * slope), normals, out
    )


@compile_vectorized
def _evaluate_cubes(
    median: np.float32, scale: np.float32, slope: np.float32, normals: np.ndarray, out: np.ndarray
) -> None:
    for j in range(len(out)):
        root = max(slope * normals[j], -_ONE)
        out[j] = median + scale * root * (_THREE + root * (_THREE + root))


@compile_vectorized
def _exponentiate_draws(draws: np.ndarray, scratch: np.ndarray) -> float:
    """Replace logits with weights that `scratch[0]` normalizes, and return the mean entropy."""
    totals, maxima, weighted_logits = scratch[0], scratch[1], scratch[2]
    draw_count = len(totals)
    for j in range(draw_count):
        totals[j], maxima[j], weighted_logits[j] = _ZERO, draws[0, j], _ZERO
    for k in range(1, len(draws)):
        _update_maxima(draws[k], maxima)
    for k in range(len(draws)):
        _exponentiate_class(draws[k], maxima, totals, weighted_logits)
    log_total, mean_logit = 0.0, _ZERO
    for start in range(0, draw_count, _PRODUCT_LENGTH):
        product = 1.0
        for j in range(start, min(start + _PRODUCT_LENGTH, draw_count)):
            product *= float(totals[np.uintp(j)])
        log_total += math.log(product)
    for j in range(draw_count):
        totals[j] = _ONE / totals[j]
        mean_logit += weighted_logits[j] * totals[j]
    return (log_total - float(mean_logit)) / draw_count


@compile_vectorized
def _update_maxima(draws: np.ndarray, maxima: np.ndarray) -> None:
    for j in range(len(maxima)):
        # Without the constant, LLVM makes the store conditional and does not vectorize the loop.
        maxima[j] = max(max(maxima[j], draws[j]), _MIN_MAXIMUM)


@compile_vectorized
def _exponentiate_class(
    draws: np.ndarray, maxima: np.ndarray, totals: np.ndarray, weighted_logits: np.ndarray
) -> None:
    for j in range(len(draws)):
        logit = max(draws[j] - maxima[j], _MIN_EXPONENT)
        exponent = np.int32(logit * _INVERSE_LOG_2 - _HALF)
        remainder, weight = logit - np.float32(exponent) * _LOG_2, _ZERO
        for order in range(len(_EXP_SERIES)):
            weight = weight * remainder + _EXP_SERIES[order]
        weight *= np.int32((exponent + 127) << 23).view(np.float32)
        draws[j] = weight
        totals[j] += weight
        weighted_logits[j] += weight * logit


@compile_vectorized
def _scale_draws(weights: np.ndarray, factors: np.ndarray) -> float:
    """Multiply in place, and return the mean."""
    total = _ZERO
    for j in range(len(weights)):
        weights[j] *= factors[j]
        total += weights[j]
    return float(total) / len(weights)


@compile_vectorized
def _select_draw(draws: np.ndarray, rank: int) -> float:
    """Return an order statistic of positive values, by bisection on their bits."""
    bits = draws.view(np.int32)
    low, high = bits[0], bits[0]
    for j in range(len(bits)):
        low, high = min(low, bits[j]), max(high, bits[j])
    while low < high:
        middle, count = np.int32(low + (high - low) // 2), np.int32(0)
        for j in range(len(bits)):
            count = np.int32(count + (bits[j] <= middle))
        if count <= rank:
            low = np.int32(middle + 1)
        elif count > rank + 1:
            high = middle
        else:
            high = np.int32(0)
            for j in range(len(bits)):
                high = max(high, bits[j] if bits[j] <= middle else np.int32(0))
            break
    return min(float(np.int32(high).view(np.float32)), 1.0)
