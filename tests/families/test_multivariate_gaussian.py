import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from bayesnb import BayesianNB, CalibratedNB, Gaussian, MultivariateGaussian
from tests.families.shared import CLOSED_FORM_ESTIMATES, fit_model, mask_values
from tests.reference_models import REFERENCES, Simulation


@pytest.fixture
def simulation():
    return Simulation(REFERENCES["multivariate_gaussian"], 60, seed=0, is_balanced=True)


def test_missing_values_are_marginalized_exactly(simulation):
    X = mask_values(simulation.sample_test_rows(40)[0], 0.4).dropna(how="all")
    expected = [simulation.compute_predictive((row,)) for row in X.to_numpy()]
    assert_allclose(fit_model(simulation).predict_proba(X), expected)


def test_mle_equals_sample_moments(simulation):
    X, y = simulation.X.to_numpy(), simulation.y
    normals = [
        stats.multivariate_normal(x.mean(0), np.cov(x.T, bias=True))
        for x in (X[y == k] for k in range(3))
    ]
    expected = softmax([normal.logpdf(X) for normal in normals], axis=0).T
    assert_allclose(fit_model(simulation).predict_proba(simulation.X, "mle"), expected, atol=1e-7)


@pytest.mark.parametrize("estimator_class", [BayesianNB, CalibratedNB])
def test_describe_counts_incomplete_rows(simulation, estimator_class):
    X = mask_values(simulation.X, 0.1)
    reasons = estimator_class(simulation.features).fit(X, simulation.y).describe()["reason"]
    assert reasons.str.contains(rf"left out: {X.isna().any(axis=1).sum()}\b").all()


@pytest.mark.parametrize("estimate", CLOSED_FORM_ESTIMATES)
def test_one_column_equals_gaussian(simulation, estimate):
    X, y = simulation.X[["m0"]], simulation.y
    expected = BayesianNB(Gaussian()).fit(X, y).predict_proba(X, estimate)
    actual = BayesianNB(MultivariateGaussian()).fit(X, y).predict_proba(X, estimate)
    assert_allclose(actual, expected, atol=1e-8)


@given(st.lists(st.integers(-12, 12), min_size=3, max_size=3), st.floats(-1e4, 1e4))
def test_default_prior_is_invariant_to_units(exponents, offset):
    simulation = Simulation(REFERENCES["multivariate_gaussian"], 30, seed=0, is_balanced=True)
    X, y = simulation.X, simulation.y
    converted = (X + offset) * 10.0 ** np.array(exponents)
    expected, actual = (BayesianNB(MultivariateGaussian()).fit(data, y) for data in (X, converted))
    assert_allclose(actual.predict_proba(converted), expected.predict_proba(X), atol=1e-7)
    assert_allclose(actual.predict_interval(converted), expected.predict_interval(X), atol=1e-6)


def test_default_prior_supports_more_columns_than_rows():
    rng, y = np.random.default_rng(0), np.arange(420) % 2
    X = rng.normal(size=(420, 80)) + 0.6 * y[:, None]
    model = BayesianNB(MultivariateGaussian()).fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) > 0.9
    assert np.isfinite(model.predict_summary(X[20:]).drop(columns="label")).all(axis=None)


@pytest.mark.parametrize("estimator_class", [BayesianNB, CalibratedNB])
def test_classes_that_differ_only_in_correlation_are_separated(estimator_class):
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    first = rng.normal(size=1000)
    X = np.column_stack([first, first * (2 * y - 1) + rng.normal(0, 0.1, 1000)])
    assert (
        estimator_class(MultivariateGaussian()).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.93
    )
    assert estimator_class(Gaussian()).fit(X[:200], y[:200]).score(X[200:], y[200:]) < 0.6


@pytest.mark.parametrize("estimate", CLOSED_FORM_ESTIMATES)
def test_constant_and_collinear_columns_give_finite_probabilities(simulation, estimate):
    X = simulation.X.assign(constant=7.0, total=simulation.X.sum(axis=1))
    model = BayesianNB(MultivariateGaussian()).fit(X, simulation.y)
    assert model.describe().query("family == 'drop'").index.tolist() == ["constant"]
    expected = BayesianNB(MultivariateGaussian()).fit(X.drop(columns="constant"), simulation.y)
    assert_allclose(
        model.predict_proba(X, estimate), expected.predict_proba(X, estimate), atol=1e-6
    )


def test_data_without_complete_rows_is_rejected(simulation):
    with pytest.raises(ValueError, match="Column 'empty' has the most missing values"):
        BayesianNB(MultivariateGaussian()).fit(simulation.X.assign(empty=np.nan), simulation.y)


def test_outlier_in_one_class_does_not_ruin_the_others():
    rng, y = np.random.default_rng(0), np.arange(1200) % 3
    X = rng.normal(size=(1200, 3)) + 3 * y[:, None]
    X[0, 0] = -999
    assert BayesianNB(MultivariateGaussian()).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kappa": 0}, "kappa must be a finite number > 0"),
        ({"degrees_of_freedom": 2}, "must exceed 2 for 3 columns"),
        ({"scale": np.eye(2)}, r"must have shape \(3, 3\)"),
        ({"scale": -np.eye(3)}, "symmetric and positive definite"),
        ({"mean": {"typo": 1.0}}, "got 'typo'"),
    ],
)
def test_invalid_options_are_rejected(simulation, options, message):
    with pytest.raises(ValueError, match=message):
        BayesianNB(MultivariateGaussian(**options)).fit(simulation.X, simulation.y)


def test_table_contains_posterior_mean_covariance(simulation):
    model, x = fit_model(simulation), simulation.X.to_numpy()[simulation.y == 0]
    draws = simulation.references[0].sample_posterior(np.random.default_rng(0), x, 20_000)
    actual = model.table("m1").loc[0]
    expected = {"mean": draws[:, 0, 1].mean(), "covariance with m0": draws[:, 1, 1].mean()}
    assert_allclose(actual[list(expected)], pd.Series(expected), atol=0.02)
