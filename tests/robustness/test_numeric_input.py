"""Units, precision, width, sparsity and invalid values of numeric columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Multinomial,
    MultivariateGaussian,
    Poisson,
)
from bayesnb.model.prediction import ESTIMATES
from tests.datasets import make_gaussian_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NUMERIC_FAMILIES = [Bernoulli(), Binned(3), Gaussian(), Multinomial(), Poisson()]


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-9, 0), (1, 1e9)])
@pytest.mark.parametrize("column", ["continuous", "binary"])
def test_predictions_are_invariant_to_units(estimator_class, column, scale, offset):
    values, y, _ = make_gaussian_data(300)
    y = y + (values[:, 1] > 1)
    # Rounding puts new values exactly on quantiles and midpoints.
    X = pd.DataFrame(values.round(1), columns=["continuous", *"abcd"])
    X["binary"] = (values.sum(axis=1) > 0).astype(float)
    converted = X.assign(**{column: X[column] * scale + offset})
    original, model = (estimator_class().fit(data[:60], y[:60]) for data in (X, converted))
    for estimate in ESTIMATES:
        expected = original.predict_proba(X, estimate)
        assert_allclose(model.predict_proba(converted, estimate), expected, atol=1e-5)


def test_float32_equals_float64(estimator_class, monkeypatch):
    monkeypatch.setattr("bayesnb.ensemble.subsample.MAX_ROW_COUNT", 1000)
    X, y, _ = make_gaussian_data(100_000, 2)
    X = (1.7e9 + 1e4 * X).astype(np.float32)
    model = estimator_class().fit(X, y)
    assert_allclose(getattr(model, "conjugate_", model).table(0)["variance"] ** 0.5, 1e4, rtol=0.02)
    expected = estimator_class().fit(X.astype(float), y).predict_proba(X.astype(float))
    assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize("column_count", [250, 800, 3000])
def test_more_columns_than_rows_give_accurate_predictions(estimator_class, column_count):
    X, y, _ = make_gaussian_data(120, column_count)
    probabilities = estimator_class().fit(X[:20], y[:20]).predict_proba(X[20:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == y[20:]).mean() > 0.9


@pytest.mark.parametrize("estimate", ESTIMATES)
def test_extreme_values_give_normalized_probabilities(estimator_class, estimate):
    X = np.random.default_rng(0).normal(size=(20, 800))
    model = estimator_class().fit(X, np.arange(20) % 2)
    assert_allclose(model.predict_proba(np.vstack([X, X * 1e30, X * 1e300]), estimate).sum(1), 1)


@pytest.mark.parametrize("column_count", [6, 900])
@pytest.mark.parametrize("family", [*NUMERIC_FAMILIES, Categorical()], ids=str)
def test_sparse_input_equals_dense(estimator_class, family, column_count):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).poisson(0.3 + 0.2 * np.outer(y, np.arange(column_count) % 2))
    expected = estimator_class(family).fit(X, y).predict_summary(X[:5])[["predictive", "lower"]]
    for convert in sparse.csr_array, sparse.coo_matrix:
        actual = estimator_class(family).fit(convert(X), y).predict_summary(convert(X[:5]))
        assert_allclose(actual[expected.columns], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (Multinomial(), -5.0),
        (Poisson(), -5.0),
        (MultivariateGaussian(), -np.inf),
        *((family, np.inf) for family in [None, *NUMERIC_FAMILIES, MultivariateGaussian()]),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("convert", "column"),
    [(lambda X: pd.DataFrame(X, columns=["a", "b"]), "b"), (sparse.csr_array, 1)],
    ids=["frame", "sparse"],
)
def test_error_for_invalid_value_names_the_column(estimator_class, family, value, convert, column):
    values, y = np.random.default_rng(0).poisson(3.0, (20, 2)) * 1.0, np.arange(20) % 2
    X, invalid = convert(values.copy()), values
    invalid[3, 1] = value
    model = estimator_class(family).fit(X, y)
    expected = model.predict_proba(X)
    calls = [model.predict, model.predict_interval, model.explain]
    calls += [lambda X: model.predict(X, "mle"), lambda X: model.fit(X, y)]
    if estimator_class is BayesianNB:
        calls.append(lambda X: model.partial_fit(X, y))
    for call in calls:
        with pytest.raises(ValueError, match=f"Column {column!r} must .*; got {value}"):
            call(convert(invalid))
    assert_array_equal(model.predict_proba(X), expected)
