import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import gammaln, polygamma

from bayesnb._kernels import multinomial


def convert_to_csr(block):
    matrix = csr_array(block)
    return matrix.indptr.astype(np.int64), matrix.indices, matrix.data


def get_posterior_arguments(concentration):
    """Convert a concentration of shape (class_count, feature_count) to the kernels' layout."""
    return np.ascontiguousarray(concentration.T), concentration.sum(axis=1)[None]


def compute_log_density(concentration, x):
    total = concentration.sum(axis=1)
    log_numerator = (gammaln(concentration + x) - gammaln(concentration)).sum(axis=1)
    return log_numerator - gammaln(total + x.sum()) + gammaln(total)


def test_token_counts_match_weighted_sums(
    counts, convert_block, class_indices, weights, weight_matrix
):
    block = convert_block(counts)
    for actual, document_counts in (
        multinomial.count_tokens(block, class_indices, weights, 9),
        multinomial.count_sparse_tokens(*convert_to_csr(block), class_indices, weights, 9, 11),
    ):
        assert_allclose(actual, weight_matrix @ np.nan_to_num(block))
        assert_array_equal(document_counts, (block > 0).sum(axis=0))


@pytest.mark.parametrize("min_concentration", [0.1, 1e-100])
def test_predictive_matches_gammaln(rng, counts, convert_block, min_concentration):
    counts[0, :3], counts[1] = (0.5, 2.25, 500), 40
    block, out = convert_block(counts), np.ones((9, 150))
    concentration = rng.uniform(0.1, 30, (9, 11))
    concentration[0, :-1] = min_concentration
    assert multinomial.add_predictive_log_densities(
        *convert_to_csr(block), *get_posterior_arguments(concentration), min_concentration, out
    )
    expected = [compute_log_density(concentration, x) for x in np.nan_to_num(block.astype(float))]
    assert_allclose(out.T, 1 + np.array(expected), atol=1e-10, rtol=1e-11)


def test_held_out_predictive_matches_refit(counts, class_indices, weights, weight_matrix):
    X, out = np.nan_to_num(counts), np.zeros((9, 150))
    X[:, 0] = 0
    X[0, :3] = 2, 0.5, 500  # Token 0 occurs only in row 0.
    concentration = 0.5 + weight_matrix @ X
    held_out = class_indices, weights, weights @ X, np.zeros(0)
    assert multinomial.add_predictive_log_densities(
        *convert_to_csr(X), *get_posterior_arguments(concentration), 0.5, out, held_out
    )
    for i, x in enumerate(X):
        token_counts = np.delete(weight_matrix, i, axis=1) @ np.delete(X, i, axis=0)
        is_known = token_counts.any(axis=0)
        expected = compute_log_density(0.5 + token_counts[:, is_known], x[is_known])
        assert_allclose(out[:, i], expected, atol=1e-10)


@pytest.mark.parametrize("value", [-1, 2 * multinomial.MAX_COUNT, np.inf])
def test_invalid_count_returns_none_or_false(counts, class_indices, weights, value):
    counts[-1, -1] = value
    csr = convert_to_csr(counts)
    assert multinomial.count_tokens(counts, class_indices, weights, 9) is None
    assert multinomial.count_sparse_tokens(*csr, class_indices, weights, 9, 11) is None
    posterior = get_posterior_arguments(np.ones((9, 11)))
    assert not multinomial.add_predictive_log_densities(*csr, *posterior, 1.0, np.zeros((9, 150)))


@pytest.mark.parametrize("weight_delta", [0, 1.5])
def test_cumulants_match_polygamma(rng, counts, weight_delta):
    X, out = np.nan_to_num(counts), np.ones((3, 9, 150))
    concentration = rng.uniform(0.1, 30, (9, 11))
    multinomial.add_cumulants(
        *convert_to_csr(X), *get_posterior_arguments(concentration), weight_delta, out
    )
    updated = concentration[:, None] + weight_delta * X
    for order in range(3):
        expected = (X ** (order + 1) * polygamma(order, updated)).sum(axis=2)
        expected -= X.sum(axis=1) ** (order + 1) * polygamma(order, updated.sum(axis=2))
        assert_allclose(out[order], 1 + expected, atol=1e-8)


def test_loo_tfidf_logits_match_refit(rng, counts, class_indices, weights, weight_matrix):
    X, prior = np.log1p(np.nan_to_num(counts)), rng.uniform(0.1, 1, 11)
    indptr, indices, values = convert_to_csr(X)
    token_counts = weight_matrix @ X
    actual = multinomial.compute_loo_tfidf_logits(
        indptr,
        indices,
        class_indices,
        values,
        values * np.repeat(weights, np.diff(indptr)),
        prior[indices],
        np.ascontiguousarray(token_counts.T),
        (prior + token_counts).sum(axis=1)[None],
    )
    for i, x in enumerate(X):
        concentration = prior + np.delete(weight_matrix, i, axis=1) @ np.delete(X, i, axis=0)
        expected = np.log(concentration / concentration.sum(axis=1, keepdims=True)) @ x
        assert_allclose(actual[:, i], expected, atol=1e-11)
