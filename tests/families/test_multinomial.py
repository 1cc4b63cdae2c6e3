"""Each algorithm for a large sparse block gives the Dirichlet-multinomial's formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import gammaln, polygamma

from bayesnb import BayesianNB, Multinomial
from bayesnb._kernels import term_table
from bayesnb.data.blocks import SparseBlock

ROW_COUNT, WORD_COUNT = 30, 400


def sample_counts(kind, rng):
    """Rows have from no entries to more than a kernel's batch."""
    X = rng.poisson(np.linspace(0, 2, ROW_COUNT)[:, None], (ROW_COUNT, WORD_COUNT)).astype(float)
    if kind == "outliers":
        X[5, :5], X[-1, -1] = (127, 128, 0.5, np.nan, 1e6), 2.5
    elif kind == "tfidf":
        X *= rng.random(X.shape) / X.max()
        X[3, 0] = 1.0
    elif kind == "real":
        X *= rng.lognormal(0, 1, X.shape)
    elif kind == "large":
        X *= 200
    return X


def fit_posterior(class_count, alpha, rng):
    X = rng.poisson(rng.gamma(0.3, 10, WORD_COUNT), (class_count, WORD_COUNT))
    model = BayesianNB(Multinomial(alpha)).fit(csr_array(X), np.arange(class_count))
    return model, model.model_.components[0].posterior, X + alpha


@pytest.mark.parametrize("kind", ["integers", "outliers", "tfidf", "real", "large"])
@pytest.mark.parametrize(("class_count", "alpha"), [(2, 1.0), (5, 0.01), (35, 1e-80)])
def test_log_density_matches_gammaln(kind, class_count, alpha):
    rng = np.random.default_rng(0)
    X, (_, posterior, concentration) = (
        sample_counts(kind, rng),
        fit_posterior(class_count, alpha, rng),
    )
    out = np.ones((class_count, ROW_COUNT))
    posterior.get_distribution("predictive").add_log_density(SparseBlock.from_dense(X), out)
    X, a = np.nan_to_num(X), concentration[:, None]
    expected = (gammaln(a + X) - gammaln(a)).sum(axis=2)
    expected -= gammaln((a + X).sum(axis=2)) - gammaln(a.sum(axis=2))
    assert_allclose(out, 1 + expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("kind", ["integers", "outliers", "tfidf"])
def test_cumulants_match_polygamma(kind):
    rng = np.random.default_rng(0)
    X, (_, posterior, concentration) = sample_counts(kind, rng)[::5], fit_posterior(5, 0.5, rng)
    for weight_delta in 0.0, 1.0:
        out = np.ones((3, 5, len(X)))
        posterior.add_cumulants(SparseBlock.from_dense(X), weight_delta, out)
        x = np.nan_to_num(X)
        a = concentration[:, None] + weight_delta * x
        for order in range(3):
            expected = (x ** (order + 1) * polygamma(order, a)).sum(axis=2)
            expected -= x.sum(axis=1) ** (order + 1) * polygamma(order, a.sum(axis=2))
            assert_allclose(out[order], 1 + expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("word_count", [4_000, term_table.MAX_DISTINCT_COUNT])
def test_batch_equals_single_rows_with_many_distinct_concentrations(word_count):
    rng = np.random.default_rng(0)
    model = BayesianNB(Multinomial()).fit(csr_array(rng.random((2, word_count))), [0, 1])
    X = csr_array(rng.poisson(200 / word_count, (20, word_count)))
    X.data[::100] = 100
    expected = [model.predict_log_proba(X[[row]])[0] for row in range(3)]
    assert_allclose(model.predict_log_proba(X)[:3], expected, atol=1e-11)


@pytest.mark.parametrize("kind", ["integers", "tfidf"])
@pytest.mark.parametrize("value", [-1, np.inf])
def test_invalid_count_names_its_column(kind, value):
    rng = np.random.default_rng(0)
    X = sample_counts(kind, rng)
    X[20, 7] = value
    with pytest.raises(ValueError, match="Column 7 must"):
        fit_posterior(3, 1.0, rng)[0].predict_proba(csr_array(X))
