"""Priors that are given by label, and their validation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, Bernoulli, Binned, Categorical, Multinomial, Text
from tests.datasets import MESSAGE_LABELS, MESSAGES, make_gaussian_data


@pytest.mark.parametrize(
    ("alpha", "posterior_counts"),
    [
        ({"x": 3}, [[4, 4], [1, 2]]),
        ({"b": 5}, [[2, 6], [1, 6]]),
        ({"y": {"a": 9}}, [[2, 2], [9, 2]]),
        (pd.DataFrame([[9, 8], [7, 6]], index=["y", "x"], columns=["b", "a"]), [[7, 8], [8, 10]]),
    ],
)
def test_alpha_is_matched_by_label(alpha, posterior_counts):
    model = BayesianNB(Categorical(alpha)).fit(pd.DataFrame({"c": list("abb")}), list("xxy"))
    expected = posterior_counts / np.sum(posterior_counts, axis=1, keepdims=True)
    assert_allclose(model.table("c"), expected)


def test_unknown_label_in_prior_is_rejected(estimator_class):
    with pytest.raises(ValueError, match="'csah'"):
        estimator_class(Text(alpha={"csah": 2})).fit(MESSAGES, MESSAGE_LABELS)
    with pytest.raises(ValueError, match="'spma'"):
        estimator_class(class_alpha={"spma": 2}).fit(MESSAGES, MESSAGE_LABELS)


@pytest.mark.parametrize(
    "family", [Bernoulli(0), Categorical(0), Multinomial(0), Text(0), Binned(alpha=0)], ids=str
)
def test_error_for_zero_alpha_suggests_mle(estimator_class, family):
    with pytest.raises(ValueError, match='estimate="mle"'):
        estimator_class(family).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("values", "query"), [([3] * 4, 3), ([1.0, 2.0, 4.0, 8.0], np.nan)])
def test_class_prior_is_matched_by_label(estimator_class, values, query):
    y = pd.Series(["b", "b", "b", "a"])
    model = estimator_class(class_prior=y.value_counts(normalize=True)).fit(np.c_[values], y)
    assert_allclose(model.predict_proba([[query]]), [[0.25, 0.75]])


@pytest.mark.parametrize(
    ("class_prior", "message"),
    [
        ({"a": -1, "b": 2}, "negative"),
        ({"a": 1}, "class 'b'"),
        ({"a": 0.5, "b": 0.4, "c": 0.1}, "'c'"),
        ({"a": 0.5, "b": 0.6}, "sum to 1"),
        ([0.5, 0.5], "map each label"),
    ],
)
def test_invalid_class_prior_is_rejected(estimator_class, class_prior, message):
    with pytest.raises(ValueError, match=f"class_prior.*{message}"):
        estimator_class(class_prior=class_prior).fit([[1], [2], [4], [8]], list("bbba"))


def test_class_prior_shifts_log_odds_by_a_constant(estimator_class):
    X, y, _ = make_gaussian_data(100)
    models = (estimator_class(class_prior=prior).fit(X, y) for prior in (None, {0: 0.9, 1: 0.1}))
    learned, fixed = (np.diff(model.predict_log_proba(X)) for model in models)
    assert_allclose(learned - fixed, np.log(9))
