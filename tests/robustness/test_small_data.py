"""Few rows, few rows per class, and constant columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, CalibratedNB, Gaussian, Text
from tests.datasets import make_mixed_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_interval_width(model, X):
    return np.ptp(model.predict_interval(X), axis=0).max()


def test_column_that_is_constant_within_a_class_does_not_dominate(estimator_class):
    model = estimator_class(Gaussian()).fit([[1, 0], [2, 0], [8, 0], [9, 1]], [0, 0, 1, 1])
    ((first, second),) = model.predict_proba([[1.5, 0.01]])
    assert first > second > 0


def test_class_with_one_row_is_predicted_with_a_wide_interval():
    X, y, query = np.array([[1], [2], [3], [10]]), np.array([0, 0, 0, 1]), [[9.9]]
    model, weighted = BayesianNB().fit(X, y), BayesianNB().fit(X, y, [1, 1, 1, 100])
    assert model.predict(query) == 1
    assert compute_interval_width(model, query) > compute_interval_width(weighted, query)


@pytest.mark.parametrize("features", [None, Gaussian()], ids=str)
def test_constant_data_gives_class_prior(estimator_class, features):
    model, expected = estimator_class(features).fit([[3]] * 4, [0, 1, 1, 1]), [[1 / 3, 2 / 3]]
    assert_allclose(model.predict_proba([[3], [7000]]), expected * 2)
    assert_allclose(model.predict_draws([[3]], joint=True).mean("draw"), expected, atol=0.05)
    assert model.predict_summary([[3]])["lower"].item() < 2 / 3
    if estimator_class is CalibratedNB:
        assert model.describe()["weight"].tolist() == [0]


@pytest.mark.parametrize("y", [[0], [0, 0, 0], [0, 1], [0, 0, 0, 1], [0, 1, 2]], ids=str)
def test_few_rows_or_one_class_give_valid_predictions(estimator_class, y):
    X = make_mixed_data()[0][: len(y)]
    model = estimator_class({"note": Text()}).fit(X, y)
    for probabilities in model.predict_proba(X), model.loo_proba(X, y):
        assert_allclose(probabilities.sum(axis=1), 1)
    assert model.predict(X).tolist() == y
    assert np.isfinite(model.predict_interval(X)).all()


def test_confidence_matches_accuracy_with_a_hundred_small_classes(estimator_class):
    rng, y = np.random.default_rng(0), np.arange(1000) % 100
    X = rng.normal(0, 3, (100, 4))[y] + rng.normal(size=(1000, 4))
    model = estimator_class().fit(X[:600], y[:600])
    confidence = model.predict_proba(X[600:]).max(axis=1).mean()
    assert 0.5 < model.score(X[600:], y[600:]) == pytest.approx(confidence, abs=0.08)


@pytest.mark.parametrize(
    ("estimator_class", "queries", "min_ratio"),
    [(BayesianNB, [[2.4]], 10), (CalibratedNB, [[1], [2], [3], [4]], 5)],
)
def test_intervals_narrow_with_row_count(estimator_class, queries, min_ratio):
    X, y = [[1.0], [3.0], [2.0], [4.0]], [0, 0, 1, 1]
    models = (estimator_class().fit(X * count, y * count) for count in (1, 1000))
    wide, narrow = (compute_interval_width(model, queries) for model in models)
    assert narrow < wide / min_ratio
