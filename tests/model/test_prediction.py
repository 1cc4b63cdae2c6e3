"""The conjugate model's estimates, intervals and draws."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.base import clone

from bayesnb import BayesianNB, Bernoulli, Binned, Categorical, Gaussian, Poisson, Text
from bayesnb.model.prediction import ESTIMATES
from tests.datasets import MESSAGE_LABELS, MESSAGES


@pytest.mark.parametrize("estimate", ["mle", "map"])
def test_row_with_zero_likelihood_in_every_class_gets_class_prior(estimate):
    model = BayesianNB().fit(MESSAGES, MESSAGE_LABELS)
    assert_allclose(model.predict_proba(["cash", "cash lunch"], estimate), [[0, 1], [4 / 7, 3 / 7]])


@pytest.mark.parametrize("family", [Text(0.1), Text(presence=True), Text(ngram_range=(1, 2))])
@pytest.mark.parametrize("estimate", ["mle", "map", "mean", "predictive"])
def test_leave_one_out_treats_values_of_only_that_row_as_unseen(family, estimate):
    X = pd.DataFrame({"message": MESSAGES, "sender": ["ann", "bob", "bob", "cy", "cy"]})
    model, y = BayesianNB({"message": family, "sender": Categorical()}), np.array(MESSAGE_LABELS)
    expected = [
        clone(model).fit(X.drop(row), np.delete(y, row)).predict_proba(X.loc[[row]], estimate)[0]
        for row in X.index
    ]
    assert_allclose(model.fit(X, y).loo_proba(X, y, estimate), expected, atol=1e-12)


def test_summary_separates_aleatoric_from_epistemic_uncertainty():
    X, y = pd.DataFrame({"c": ["common"] * 400 + ["rare"] * 2}), [0, 1] * 201
    summary = BayesianNB().fit(X, y).predict_summary(X.iloc[[0, -1]])
    assert summary.index.tolist() == [0, 401]
    assert_allclose(summary["expected_entropy"] + summary["mutual_information"], np.log(2))
    # With θ ≈ Beta(2, 2) for the rare value, the expected entropy is 7/12.
    assert_allclose(summary["mutual_information"], [0.001, np.log(2) - 7 / 12], atol=0.03)


def test_interval_is_independent_of_other_rows(penguins):
    model, X = BayesianNB().fit(*penguins), penguins[0]
    expected = np.array(model.predict_interval(X))[:, 77:78]
    assert_allclose(model.predict_interval(X[77:78]), expected, rtol=1e-9)


def test_joint_draws_have_posterior_correlation_between_rows():
    model = BayesianNB().fit([[0], [1], [0], [1]], [0, 0, 1, 1])
    draws = model.predict_draws([[0], [1]], joint=True).sel({"class": 1})
    assert draws.dims == ("draw", "row")
    # What raises P(class | 0) through the feature lowers P(class | 1); the class prior raises both.
    rng = np.random.default_rng(0)
    prior, theta = rng.beta(3, 3, 50_000), rng.beta(2, 2, (2, 50_000))
    expected = [prior * a / (prior * a + (1 - prior) * b) for a, b in (1 - theta, theta)]
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(np.corrcoef(expected)[0, 1], abs=0.1)


@given(
    arrays(float, (9, 3), elements=st.floats(0, 1e12) | st.sampled_from([0, 1, np.nan])),
    arrays(int, 9, elements=st.integers(0, 2)),
    st.sampled_from([None, Gaussian(), Bernoulli(0.01), Binned(3), Poisson(), Categorical(0.01)]),
)
def test_arbitrary_table_gives_valid_probabilities(X, y, family):
    model = BayesianNB(family).fit(X[:6], y[:6])
    for estimate in ESTIMATES:
        assert_allclose(model.predict_proba(X, estimate).sum(axis=1), 1)
        assert_allclose(model.loo_proba(X[:6], y[:6], estimate).sum(axis=1), 1)
    lower, upper = model.predict_interval(X)
    assert ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()


@pytest.mark.parametrize("parameter_name", ["label", "against"])
@pytest.mark.parametrize("value", ["c", ["a"]])
def test_explain_names_the_parameter_with_an_unknown_class(parameter_name, value):
    model = BayesianNB().fit([[0.0], [1.0], [3.0]], ["a", "a", "b"])
    with pytest.raises(ValueError, match=f"{parameter_name} must be one of the classes 'a' and"):
        model.explain([[1.0]], **{parameter_name: value})


@pytest.mark.parametrize("unit", ["D", "us", "ns"])
def test_label_can_be_any_class_of_dates(unit):
    X, y = [[0.0], [1.0], [3.0]], np.array(["2020-01-01"] * 2 + ["2021-01-01"], f"M8[{unit}]")
    model = BayesianNB().fit(X, y)
    assert (model.simulate_rows(3, label=model.classes_[1])[1] == y[2]).all()
