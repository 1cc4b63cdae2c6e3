"""Sampled models in which a class has no training values in a column, or has an outlier."""

import numpy as np
import pandas as pd
import pytest

from bayesnb import BayesianNB
from bayesnb.decisions import estimate_prevalence
from bayesnb.inference import fit_hierarchical, from_draws

LABELS = np.arange(150) % 3
X_TEST = pd.DataFrame({"x": [3.0, 0.0, -1.0], "z": [0.5, 1.0, 0.0]})
NUTS_OPTIONS = {"draws": 300, "chains": 2, "cores": 1, "progressbar": False}


@pytest.fixture(scope="module")
def model():
    noise = np.random.default_rng(0).normal(size=(2, 150))
    X = pd.DataFrame(
        {"x": np.where(LABELS == 2, np.nan, noise[0] + LABELS), "z": noise[1] + LABELS}
    )
    return BayesianNB().fit(X, LABELS)


@pytest.fixture(scope="module", params=["from_draws", "log_likelihood", "fit_hierarchical"])
def sampled(request, model):
    def compute_zero_log_density(X, posterior):
        return np.zeros((posterior.sizes["draw"], len(X), 3))

    if request.param == "fit_hierarchical":
        return fit_hierarchical(model, pooling=True, components=20, **NUTS_OPTIONS)
    log_likelihood = compute_zero_log_density if request.param == "log_likelihood" else None
    return from_draws(model, model.sample(draws=500), log_likelihood=log_likelihood)


@pytest.mark.parametrize("estimate", ["predictive", "mean", "map", "mle"])
def test_probability_equals_that_with_the_value_missing(sampled, estimate):
    actual = sampled.predict_proba(X_TEST, estimate)
    expected = sampled.predict_proba(X_TEST.assign(x=np.nan), estimate)
    np.testing.assert_allclose(actual[:, 2], expected[:, 2])
    assert actual[0, 1] > expected[0, 1] + 0.1


def test_draws_and_intervals_are_consistent_with_the_predictive(sampled):
    probabilities = sampled.predict_proba(X_TEST)
    np.testing.assert_allclose(sampled.predict_draws(X_TEST).mean("draw"), probabilities, atol=0.02)
    lower, upper = sampled.predict_interval(X_TEST)
    assert ((lower < probabilities) & (probabilities < upper)).all()
    joint_mean = sampled.predict_draws(X_TEST, joint=True).mean("draw")
    np.testing.assert_allclose(joint_mean, sampled.predict_proba(X_TEST, "averaged"), atol=0.05)


def test_explain_attributes_the_offset_to_the_column(sampled, model):
    actual, expected = (
        m.explain(X_TEST, 2, 1).set_index(["feature", "row"])["evidence"].sort_index()
        for m in (sampled, model)
    )
    np.testing.assert_allclose(actual["x"], expected["x"], atol=0.3)
    assert actual["(shared between features)"].abs().max() < 0.3
    log_odds = sampled.predict_log_proba(X_TEST) @ [0, -1, 1]
    np.testing.assert_allclose(actual.groupby("row").sum(), log_odds)


def test_prevalence_and_adjusted_model_match_the_conjugate_model(sampled, model):
    labels = np.repeat([0, 1, 2], [80, 10, 10])
    noise = np.random.default_rng(1).normal(size=(2, 100))
    X = pd.DataFrame({"x": noise[0] + labels, "z": noise[1] + labels})
    actual, expected = (estimate_prevalence(m, X, draws=10) for m in (sampled, model))
    np.testing.assert_allclose(actual.table["prevalence"], expected.table["prevalence"], atol=0.04)
    for estimate in "predictive", "mean", "map", "mle":
        np.testing.assert_allclose(
            actual.model.predict_proba(X_TEST, estimate),
            expected.model.predict_proba(X_TEST, estimate),
            atol=0.12,
        )


def test_pooling_with_an_outlier_does_not_depend_on_the_class_order():
    labels = np.arange(200) % 2
    X = np.random.default_rng(0).normal(4 * labels)[:, None]
    X[0] = -999
    medians = []
    for y in labels, 1 - labels:
        pooled = fit_hierarchical(BayesianNB().fit(X, y), X, y, pooling=True, **NUTS_OPTIONS)
        assert np.mean(pooled.predict(X[1:]) == y[1:]) > 0.9
        medians.append(pooled.tree_.prior["gaussian_kappa"].median().item())
    assert medians[0] == pytest.approx(medians[1])
