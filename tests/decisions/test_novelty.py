"""Outlier scores, and the ranking of rows for active learning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesnb import BayesianNB, Gaussian, MultivariateGaussian, Text
from bayesnb.decisions import novelty, rank_for_labelling

MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")


@pytest.mark.parametrize("family", [Text(), Text(presence=True)], ids=str)
def test_novelty_is_higher_for_unknown_tokens(estimator_class, sms, family):
    X, y = sms
    model = estimator_class(family).fit(X[:4000], y[:4000])
    scores = novelty(model, pd.DataFrame({"text": ["xqzt", "vvbnm qqwrt zzkl pflk " * 9]}))
    assert scores.min() > max(2, novelty(model, X[4000:]).quantile(0.98))


@pytest.mark.parametrize(
    "features", [None, {MEASUREMENTS: MultivariateGaussian()}], ids=["inferred", "multivariate"]
)
def test_novelty_is_centered_and_scale_invariant(estimator_class, penguins, features):
    X, y = penguins
    model = estimator_class(features).fit(X, y)
    scores = novelty(model, X)
    assert abs(scores.median()) < 0.4
    rescaled = X.assign(body_mass_g=X["body_mass_g"] * 1e6)
    actual = novelty(estimator_class(features).fit(rescaled, y), rescaled)
    assert_allclose(actual, scores, atol=1e-6)
    assert novelty(model, X[:1].assign(bill_length_mm=400)).item() > scores.max()
    assert novelty(model, X[:1].assign(island="Atlantis")).item() > scores[0] + 0.5


@pytest.mark.parametrize("family", [Gaussian(), MultivariateGaussian()], ids=str)
def test_novelty_of_sparse_input_equals_dense(estimator_class, penguins, family):
    X, y = penguins[0].select_dtypes("number").to_numpy(), penguins[1]
    model = estimator_class(family).fit(X, y)
    assert_allclose(novelty(model, sparse.csr_array(X)), novelty(model, X), atol=1e-9)


def test_multivariate_novelty_detects_violated_correlation(estimator_class):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 400) + y[:, None]
    multivariate, independent = (
        estimator_class(family).fit(X, y) for family in (MultivariateGaussian(), Gaussian())
    )
    outlier = [[1.5, -0.5]]
    assert novelty(multivariate, outlier).item() > novelty(multivariate, X).max()
    assert novelty(independent, outlier).item() < novelty(independent, X).quantile(0.9)


@pytest.mark.parametrize("observed_count", [1, 2, 6])
def test_multivariate_novelty_of_typical_incomplete_rows_is_near_zero(observed_count):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = rng.multivariate_normal(np.zeros(6), 0.99 + 0.01 * np.eye(6), 4000) + 20 * y[:, None]
    model = BayesianNB(MultivariateGaussian()).fit(X[:2000], y[:2000])
    scores = novelty(model, np.where(np.arange(6) < observed_count, X[2000:], np.nan))
    assert abs(scores.median()) < 0.7


def test_mutual_information_ranks_rare_rows_above_noisy_rows():
    X = pd.DataFrame({"c": ["noisy"] * 400 + ["rare"] * 2})
    model = BayesianNB().fit(X, [0, 1] * 201)
    assert rank_for_labelling(model, X.loc[[0, 401]]).index.tolist() == [401, 0]
