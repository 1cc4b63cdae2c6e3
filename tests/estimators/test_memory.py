"""Peak memory and model size."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
)
from tests.datasets import make_gaussian_data

FAMILIES = [None, Bernoulli(), Binned(), Categorical(), Gaussian(), Multinomial(), Poisson()]


def measure_peak_bytes(function):
    """Return the result of `function` and its peak allocation. Compile its kernels first."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_fit_allocates_less_than_a_quarter_of_the_input_size(family):
    rng = np.random.default_rng(0)
    X, y = rng.integers(20, size=(500_000, 20)).astype(float), rng.integers(3, size=500_000)
    model = BayesianNB(family, n_jobs=2).fit(X[:100], y[:100])
    assert measure_peak_bytes(lambda: model.fit(X, y))[1] < X.nbytes / 4


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_sparse_input_is_not_densified(family):
    X = sparse.random_array((20_000, 2000), density=1e-3, rng=0, format="csr")
    X.data = np.ceil(X.data * 3)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    y = np.arange(20_000) % 2
    BayesianNB(family).fit(X[:99], y[:99]).predict_proba(X[:99])
    actual, peak_bytes = measure_peak_bytes(lambda: BayesianNB(family).fit(X, y).predict_proba(X))
    assert peak_bytes < 20_000 * 2000
    expected = BayesianNB(family or Multinomial()).fit(X, y).predict_proba(X[:50].toarray())
    assert_allclose(actual[:50], expected)


@pytest.mark.parametrize("family", [None, Gaussian(), Bernoulli()], ids=str)
def test_calibration_does_not_densify_wide_sparse_input(family):
    X = sparse.random_array((2000, 20_000), density=5e-4, rng=0, format="csr") * 3
    y = np.arange(2000) % 2
    model = CalibratedNB(family).fit(X[:50], y[:50])
    probabilities, peak_bytes = measure_peak_bytes(lambda: model.fit(X, y).predict_proba(X))
    assert peak_bytes < 2000 * 20_000 * 8 / 4
    assert np.isfinite(probabilities).all()


def test_model_size_is_independent_of_row_count(estimator_class):
    models = (estimator_class().fit(*make_gaussian_data(count)[:2]) for count in (200, 8000))
    small, large = (len(pickle.dumps(model)) for model in models)
    assert large < 1.05 * small


def test_excessive_draw_count_raises_memory_error(estimator_class, penguins):
    with pytest.raises(MemoryError, match=r"GB.*fewer draws"):
        estimator_class().fit(*penguins).predict_draws(penguins[0], draws=10**10)


def test_prediction_frees_each_chunk(estimator_class):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400_000, 40)), np.arange(400_000) % 2
    X[:, 20:] = X[:, 20:] > 0
    model = estimator_class(n_jobs=1).fit(X[:500], y[:500])
    model.predict_proba(X[:100_000])
    assert measure_peak_bytes(lambda: model.predict_proba(X))[1] < X.nbytes / 4
