import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import normalize

from bayesnb._kernels.tfidf import compute_tfidf_weights, multiply_sparse_rows


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return sparse.csr_array(rng.choice([0, 0.5, 1, 7], (40, 5), p=[0.7, 0.1, 0.1, 0.1]))


def test_weights_match_the_formula(counts):
    idf_weights, dense = np.array([0, 0, 1, 2, 3.5]), counts.toarray()
    expected = 10 * normalize((np.minimum(dense, 1) + np.log(np.maximum(dense, 1))) * idf_weights)
    counts.data = compute_tfidf_weights(counts.indptr, counts.indices, counts.data, idf_weights, 10)
    assert_allclose(counts.toarray(), expected)


@pytest.mark.parametrize("class_count", [1, 3, 8, 19])
def test_product_matches_scipy(counts, class_count):
    table = np.random.default_rng(1).normal(size=(class_count, 5)).T
    table[0, 0] = -np.inf
    actual = multiply_sparse_rows(counts.indptr, counts.indices, counts.data, table)
    assert_allclose(actual, counts @ table)
