"""Token counts and Dirichlet-multinomial log densities.

Parameters have shape (feature_count, class_count) in C order, so that the classes of one token
share a cache line. A valid count is NaN, which is ignored, or in [0, MAX_COUNT].
"""

import numpy as np

from bayesnb._kernels.jit import (
    compile_inline,
    compile_kernel,
    make_readonly_input,
    make_readonly_view,
)
from bayesnb._kernels.simd import (
    LANE_COUNT,
    Vector,
    full,
    load,
    prefetch,
    store,
    where,
)
from bayesnb._kernels.special import compute_polygammas, log, log_rising_factorial
from bayesnb._utils.arrays import ROUNDING_TOLERANCE

MAX_COUNT = 1e18
_MAX_FACTOR_COUNT = 64
_PREFETCH_DISTANCE = np.uintp(24)  # In stored entries. A large vocabulary exceeds the CPU cache.
_NO_HELD_OUT_ROWS = np.zeros(0, np.int32), np.zeros(0), np.zeros(0), np.zeros(0)

type HeldOutRows = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def count_tokens(
    block: np.ndarray, class_indices: np.ndarray, weights: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Sum the weighted counts of each feature by class. Return None if a count is invalid.

    Returns
    -------
    counts : ndarray of shape (class_count, feature_count)
    document_counts : float ndarray of shape (feature_count,)
        Unweighted number of rows with a count > 0.
    """
    counts, document_counts = np.zeros((class_count, block.shape[1])), np.zeros(block.shape[1])
    inputs = map(make_readonly_input, (block, class_indices, weights))
    return (counts, document_counts) if _count_tokens(*inputs, counts, document_counts) else None


def count_sparse_tokens(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    feature_count: int,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Apply `count_tokens` to a CSR matrix."""
    counts, document_counts = (
        np.zeros((feature_count, class_count)),
        np.zeros(feature_count, np.int32),
    )
    inputs = [make_readonly_input(a) for a in (indptr, indices, values, class_indices, weights)]
    is_valid = _count_sparse_tokens(*inputs, counts, document_counts)
    return (counts.T, document_counts.astype(np.float64)) if is_valid else None


@compile_kernel
def _count_tokens(
    block: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    document_counts: np.ndarray,
) -> bool:
    is_invalid = False
    for i in range(len(class_indices)):
        class_index, weight = np.uintp(class_indices[i]), weights[i]
        for j in range(block.shape[1]):  # It has no branch, so that LLVM vectorizes it.
            x = np.float64(block[i, j])
            is_invalid |= bool((x < 0) | (x > MAX_COUNT))
            counts[class_index, j] += weight * (x if x > 0 else 0.0)
            document_counts[j] += 1.0 if x > 0 else 0.0
    return not is_invalid


@compile_kernel
def _count_sparse_tokens(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    document_counts: np.ndarray,
) -> bool:
    for i in range(len(class_indices)):
        class_index, weight = np.uintp(class_indices[i]), weights[i]
        for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            x = values[entry]
            prefetch_entry = min(entry + _PREFETCH_DISTANCE, np.uintp(len(indices) - 1))
            prefetch(counts, indices[prefetch_entry], class_index)
            if 0 < x <= MAX_COUNT:
                token = np.uintp(indices[entry])
                counts[token, class_index] += weight * x
                document_counts[token] += 1
            elif x != 0 and x == x:
                return False
    return True


def add_predictive_log_densities(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    concentration: np.ndarray,
    total: np.ndarray,
    min_concentration: float,
    out: np.ndarray,
    held_out: HeldOutRows | None = None,
) -> bool:
    """Add each row's Dirichlet-multinomial log density, without the multinomial coefficient.

    Parameters
    ----------
    indptr, indices, values : ndarray
        CSR matrix of counts, which may be fractional.
    concentration : ndarray of shape (feature_count, class_count)
    total : ndarray of shape (1, class_count)
        Sum of ``concentration`` over the vocabulary.
    min_concentration : float
        Minimum of ``concentration``.
    out : ndarray of shape (class_count, row_count)
    held_out : (class_indices, weights, support, spare_weights), optional
        For leave-one-out: subtract each row's weighted counts from its class. ``support``, of
        shape (feature_count,), is each token's total count. A token that occurs only in the
        held-out row is removed from the vocabulary. So is one whose entry of ``spare_weights``,
        which may be empty, is below the row's weight.

    Returns
    -------
    bool
        False if a count is invalid; ``out`` may then be partly updated.
    """
    class_indices, weights, *limits = held_out or _NO_HELD_OUT_ROWS
    min_factor = min_concentration * (ROUNDING_TOLERANCE if len(class_indices) else 1.0)
    # A product of this many factors can neither overflow nor underflow.
    log_bounds = np.log10([min_factor, total.max() + _MAX_FACTOR_COUNT])
    max_factor_count = min(int(300 / np.abs(log_bounds).max()), _MAX_FACTOR_COUNT)
    inputs = map(make_readonly_input, (indptr, indices, values, class_indices, weights))
    return _add_predictive_log_densities(
        *inputs, *limits, concentration, total, max_factor_count, out.T
    )


@compile_kernel
def _add_predictive_log_densities(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    support: np.ndarray,
    spare_weights: np.ndarray,
    concentration: np.ndarray,
    total: np.ndarray,
    max_factor_count: int,
    out: np.ndarray,
) -> bool:
    """For integer x, Γ(a + x) / Γ(a) is a product of x factors, which share one logarithm."""
    is_leave_one_out, vector_count = len(class_indices) > 0, -(-out.shape[1] // LANE_COUNT)
    shape = vector_count, LANE_COUNT
    log_sums, products = np.empty(shape), np.empty(shape)
    totals, held_out_weights = np.empty(shape), np.empty(shape)
    last_entry = np.uintp(max(len(indices) - 1, 0))
    for i in range(len(out)):
        for v in range(vector_count):
            store(log_sums, v, 0, full(0.0))
            store(products, v, 0, full(1.0))
            store(totals, v, 0, load(total, 0, v * LANE_COUNT))
            store(held_out_weights, v, 0, full(0.0))
        if is_leave_one_out:
            class_index = class_indices[i]
            held_out_weights[class_index // LANE_COUNT, class_index % LANE_COUNT] = weights[i]
        factor_count, row_total = 0.0, 0.0
        for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            x, token = np.float64(values[entry]), np.uintp(indices[entry])
            prefetch_token = np.uintp(indices[min(entry + _PREFETCH_DISTANCE, last_entry)])
            if not 0 < x <= MAX_COUNT:
                if x == 0 or x != x:
                    continue
                return False
            if is_leave_one_out and (
                support[token] * (1 - ROUNDING_TOLERANCE) <= weights[i] * x
                or (len(spare_weights) > 0 and spare_weights[token] < weights[i])
            ):
                for v in range(vector_count):  # The token and its prior leave the vocabulary.
                    a = load(concentration, token, v * LANE_COUNT)
                    store(totals, v, 0, load(totals, v, 0) - a)
                continue
            row_total += x
            if x > max_factor_count or x != np.floor(x):
                for v in range(vector_count):
                    a = load(concentration, token, v * LANE_COUNT)
                    a = _subtract_count(a, load(held_out_weights, v, 0) * x)
                    store(log_sums, v, 0, load(log_sums, v, 0) + log_rising_factorial(a, full(x)))
                continue
            factor_count += x
            if factor_count > max_factor_count:
                factor_count = x
                for v in range(vector_count):
                    store(log_sums, v, 0, load(log_sums, v, 0) + log(load(products, v, 0)))
                    store(products, v, 0, full(1.0))
            prefetch(concentration, prefetch_token, out.shape[1] - 1)
            # The first three factors are branchless: most counts are 1 to 3, in random order.
            has_second, has_third = np.float64(x > 1), np.float64(x > 2)
            for v in range(vector_count):
                prefetch(concentration, prefetch_token, v * LANE_COUNT)
                a = load(concentration, token, v * LANE_COUNT)
                if is_leave_one_out:
                    a = _subtract_count(a, load(held_out_weights, v, 0) * x)
                product, remaining_count = load(products, v, 0) * a * (a * has_second + 1.0), x
                product *= a * has_third + (1.0 + has_third)
                while remaining_count > 3:
                    remaining_count -= 1
                    product *= a + remaining_count
                store(products, v, 0, product)
        for v in range(vector_count if row_total > 0 else 0):
            class_total = load(totals, v, 0) - load(held_out_weights, v, 0) * row_total
            log_density = load(log_sums, v, 0) + log(load(products, v, 0))
            log_density -= log_rising_factorial(class_total, full(row_total))
            store(out, i, v * LANE_COUNT, load(out, i, v * LANE_COUNT) + log_density)
    return True


@compile_inline
def _subtract_count(concentration: Vector, count: Vector) -> Vector:
    """Return ``concentration - count``, kept positive despite rounding error."""
    difference, minimum = concentration - count, concentration * ROUNDING_TOLERANCE
    return where(difference > minimum, difference, minimum)


def add_cumulants(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    concentration: np.ndarray,
    total: np.ndarray,
    weight_delta: float,
    out: np.ndarray,
) -> None:
    """Add the first three cumulants of Σ x log θ, where θ ~ Dirichlet(concentration).

    Parameters
    ----------
    indptr, indices, values : ndarray
        CSR matrix of valid float64 counts, without NaN.
    concentration : ndarray of shape (feature_count, class_count)
    total : ndarray of shape (1, class_count)
    weight_delta : float
        Weight with which each row is first added to every class.
    out : ndarray of shape (3, class_count, row_count)
    """
    cumulants = out.reshape(3, total.shape[1], len(indptr) - 1, copy=False).transpose(0, 2, 1)
    inputs = map(make_readonly_view, (indptr, indices, values))
    _add_cumulants(*inputs, concentration, total, float(weight_delta), *cumulants)


@compile_kernel
def _add_cumulants(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    concentration: np.ndarray,
    total: np.ndarray,
    weight_delta: float,
    means: np.ndarray,
    variances: np.ndarray,
    third_cumulants: np.ndarray,
) -> None:
    for i in range(len(means)):
        for k in range(0, means.shape[1], LANE_COUNT):
            mean, variance = load(means, i, k), load(variances, i, k)
            third_cumulant, row_total = load(third_cumulants, i, k), 0.0
            for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
                x, token = values[entry], np.uintp(indices[entry])
                psi = compute_polygammas(load(concentration, token, k) + weight_delta * x)
                mean += x * psi[0]
                variance += x**2 * psi[1]
                third_cumulant += x**3 * psi[2]
                row_total += x
            psi = compute_polygammas(load(total, 0, k) + weight_delta * row_total)
            store(means, i, k, mean - row_total * psi[0])
            store(variances, i, k, variance - row_total**2 * psi[1])
            store(third_cumulants, i, k, third_cumulant - row_total**3 * psi[2])


def compute_loo_tfidf_logits(
    indptr: np.ndarray,
    indices: np.ndarray,
    class_indices: np.ndarray,
    scored_values: np.ndarray,
    removed_values: np.ndarray,
    prior_values: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    is_complement: bool = False,
) -> np.ndarray:
    """Compute Σ x log θ at the posterior mean θ, with each row removed from its class.

    Parameters
    ----------
    indptr, indices : ndarray
        CSR structure of the rows.
    class_indices : ndarray of shape (row_count,)
    scored_values, removed_values, prior_values : ndarray of shape (entry_count,)
        For each stored entry: x, the amount to subtract from the row's class, and the token's
        prior concentration.
    counts : ndarray of shape (feature_count, class_count)
    totals : ndarray of shape (1, class_count)
        Total posterior concentration.
    is_complement : bool, default=False
        Whether a class's ``counts`` are those of all other classes, so that a row is removed from
        every class except its own.

    Returns
    -------
    ndarray of shape (class_count, row_count)
    """
    out = np.empty((counts.shape[1], len(indptr) - 1))
    contains_row = np.full((1, len(out)), float(is_complement))
    inputs = map(make_readonly_view, (indptr, indices, class_indices))
    _compute_loo_tfidf_logits(
        *inputs,
        scored_values,
        removed_values,
        prior_values,
        counts,
        totals,
        is_complement,
        contains_row,
        out.T,
    )
    return out


@compile_kernel
def _compute_loo_tfidf_logits(
    indptr: np.ndarray,
    indices: np.ndarray,
    class_indices: np.ndarray,
    scored_values: np.ndarray,
    removed_values: np.ndarray,
    prior_values: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    is_complement: bool,
    contains_row: np.ndarray,
    out: np.ndarray,
) -> None:
    last_entry = np.uintp(max(len(indices) - 1, 0))
    for i in range(len(out)):
        contains_row[0, class_indices[i]] = 0.0 if is_complement else 1.0
        for k in range(0, out.shape[1], LANE_COUNT):
            is_removed, total = load(contains_row, 0, k), load(totals, 0, k)
            logit, row_total = full(0.0), 0.0
            for entry in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
                prefetch(counts, indices[min(entry + _PREFETCH_DISTANCE, last_entry)], k)
                count = load(counts, indices[entry], k) - is_removed * removed_values[entry]
                concentration = where(count > 0.0, count, 0.0) + prior_values[entry]
                logit += log(concentration) * scored_values[entry]
                total -= is_removed * removed_values[entry]
                row_total += scored_values[entry]
            store(out, i, k, logit - log(where(total > 1e-300, total, 1e-300)) * row_total)
        contains_row[0, class_indices[i]] = 1.0 if is_complement else 0.0
