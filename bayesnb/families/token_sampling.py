"""Draws of counts that share a total, in time and memory proportional to the nonzero counts."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.parallel import split_rows
from bayesnb.data.blocks import SparseBlock
from bayesnb.families.special import sample_log_gamma


def sample_token_counts(
    weights: np.ndarray,
    class_indices: np.ndarray,
    totals: np.ndarray,
    rng: np.random.Generator,
    is_concentration: bool = False,
) -> SparseBlock:
    """Draw multinomial rows, or Dirichlet-multinomial rows if `weights` are concentrations.

    `weights` is classes × features. `class_indices` and `totals` have an entry for each row.
    """
    row_count, feature_count = len(totals), weights.shape[1]
    if totals.sum() > row_count * feature_count:
        counts = np.empty((row_count, feature_count))
        for rows in split_rows(row_count, feature_count):
            shares = weights[class_indices[rows]]
            if is_concentration:
                shares = softmax(sample_log_gamma(rng, shares, 1)[0], axis=1)
            counts[rows] = rng.multinomial(totals[rows], shares / shares.sum(axis=1, keepdims=True))
        return SparseBlock.from_dense(counts)
    indptr = np.append(0, totals.cumsum())
    token_classes = np.repeat(class_indices, totals)
    tokens = sample_positions(weights, token_classes, rng)
    if is_concentration:
        starts = np.repeat(indptr[:-1], totals)
        tokens = tokens[_sample_urn_sources(starts, weights.sum(axis=1)[token_classes], rng)]
    matrix = csr_array((np.ones(len(tokens)), tokens, indptr), (row_count, feature_count))
    matrix.sum_duplicates()
    indices = matrix.indices.astype(np.int32)
    return SparseBlock(matrix.indptr.astype(np.intp), indices, matrix.data, np.zeros(feature_count))


def _sample_urn_sources(
    starts: np.ndarray, concentrations: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the token that each one repeats, or its own index (Pólya's urn).

    After n tokens of a row, the next repeats each of them with probability 1 / (concentration + n).
    """
    token_indices = np.arange(len(starts))
    positions = starts + rng.random(len(token_indices)) * (token_indices - starts + concentrations)
    sources = np.minimum(positions, token_indices).astype(np.intp)
    pending = np.flatnonzero(sources != token_indices)
    while len(pending := pending[sources[sources[pending]] != sources[pending]]):
        sources[pending] = sources[sources[pending]]
    return sources


def sample_present_features(
    log_absence: np.ndarray, class_indices: np.ndarray, rng: np.random.Generator
) -> SparseBlock:
    """Draw independent binary features as codes, from classes × features of log p(absent).

    A feature is present if a Poisson count of rate −log p(absent) is above zero.
    """
    rates = np.clip(-log_absence, 0.0, 40.0)
    totals = rng.poisson(rates.sum(axis=1)[class_indices])
    counts = sample_token_counts(rates, class_indices, totals, rng)
    absence_codes = np.arange(0, 2 * rates.shape[1], 2, dtype=np.int32)
    return SparseBlock(counts.indptr, counts.indices, 2 * counts.indices + 1, absence_codes)


def compute_missing_rates(
    probabilities: np.ndarray, observed: np.ndarray, mean_totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gamma shape, rows × 1, and scales, rows × features, of the counts' Poisson rates.

    A row's expected total has an exponential prior, which its observed counts update. Each argument
    has a leading row axis.
    """
    observed_probability = np.where(np.isnan(observed), 0.0, probabilities).sum(axis=1)
    scales = mean_totals / (1 + mean_totals * observed_probability)
    return 1 + np.nansum(observed, axis=1, keepdims=True), probabilities * scales[:, None]
