"""Calibration of the probabilities, coverage of the intervals, and accuracy of `quality_`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from bayesnb import BayesianNB, CalibratedNB
from tests.datasets import make_gaussian_data


@pytest.mark.parametrize("row_count", [60, 1000])
def test_duplicate_columns_match_single_column(row_count):
    X, y, _ = make_gaussian_data(row_count, 1, shift=1.0)
    queries = np.array([[-1.0], [0.5], [1.0]])
    expected = CalibratedNB().fit(X, y).predict_proba(queries)
    copied = CalibratedNB().fit(np.tile(X, 20), y)
    assert np.abs(copied.predict_proba(np.tile(queries, 20)) - expected).max() < 0.03
    assert copied.conjugate_.predict_proba(np.tile(queries, 20)).max() > 0.999


def test_duplicate_categories_have_about_the_intervals_of_one():
    X, y, _ = make_gaussian_data(600, 1, shift=2.0)
    column = pd.Series(np.where(X[:, 0] > 0, "high", "low"))
    widths = []
    for copy_count in 1, 10:
        copies = pd.DataFrame(dict.fromkeys(range(copy_count), column))
        lower, upper = CalibratedNB().fit(copies, y).predict_interval(copies[:20])
        widths.append(np.mean(upper - lower))
    assert widths[1] == pytest.approx(widths[0], rel=0.3)


def test_log_loss_is_near_conjugate_model_for_independent_columns():
    X, y, _ = make_gaussian_data(4400, 60, shift=0.3)
    model = CalibratedNB().fit(X[:400], y[:400])
    conjugate_loss, calibrated_loss = (
        log_loss(y[400:], m.predict_proba(X[400:])) for m in (model.conjugate_, model)
    )
    assert calibrated_loss < 1.05 * conjugate_loss


def test_weights_select_informative_columns_and_suitable_views():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 2
    X = pd.DataFrame({"shift": rng.normal(y), "scale": rng.normal(0, 1 + 2 * y)})
    X["parity"] = 2 * rng.integers(4, size=len(y)) + (y ^ (rng.random(len(y)) < 0.2))
    X["noisy_copy"] = X["shift"] + rng.normal(0, 1, len(y))
    table = CalibratedNB().fit(X, y).describe()
    assert table.loc[["scale", "parity"], "view"].tolist() == ["ranks", "bins"]
    assert table.loc["noisy_copy", "weight"] < 0.25 < 0.75 < table.loc["shift", "weight"] < 1.25


@pytest.mark.parametrize("copy_count", [1, 4])
def test_intervals_cover_the_true_probability(copy_count):
    is_covered = []
    for seed in range(30):
        X, y, expected = make_gaussian_data(340, seed=seed)
        X = np.tile(X, copy_count)
        lower, upper = CalibratedNB().fit(X[:300], y[:300]).predict_interval(X[300:])
        is_covered.append((lower[:, 1] <= expected[300:]) & (expected[300:] <= upper[:, 1]))
    assert 0.85 < np.mean(is_covered) < 0.97


@pytest.mark.parametrize("weight", [1, 5])
def test_cross_fitted_metrics_are_at_chance_level_on_noise(weight):
    results = []
    for seed in range(6):
        X, y, _ = make_gaussian_data(80, 60, seed, shift=0.0)
        model = CalibratedNB().fit(X, y, np.full(80, weight))
        probabilities = model.loo_proba(X, y, sample_weight=np.full(80, weight))
        assert model.quality_["log_loss"] == pytest.approx(log_loss(y, probabilities))
        results.append((model.quality_["accuracy"], model.quality_["log_loss"], model.score(X, y)))
    accuracy, loss, training_accuracy = np.mean(results, axis=0)
    assert accuracy < 0.55 and loss > np.log(2) and training_accuracy > 0.8


def test_cross_fitted_metrics_match_test_metrics():
    X, y, _ = make_gaussian_data(12_000)
    model = CalibratedNB().fit(X[:4000], y[:4000])
    assert model.quality_["rows"] == 2400
    assert model.quality_["accuracy"] == pytest.approx(model.score(X[4000:], y[4000:]), abs=0.025)
    loss = log_loss(y[4000:], model.predict_proba(X[4000:]))
    assert model.quality_["log_loss"] == pytest.approx(loss, abs=0.03)


@pytest.mark.parametrize("dataset_name", ["titanic", "sms"])
def test_log_loss_on_real_data_is_below_conjugate_model(dataset_name, request):
    X, y = request.getfixturevalue(dataset_name)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    models = BayesianNB(), CalibratedNB()
    conjugate_loss, calibrated_loss = (
        log_loss(y_test, m.fit(X_train, y_train).predict_proba(X_test)) for m in models
    )
    assert calibrated_loss < 0.8 * conjugate_loss


def test_category_that_rules_out_a_class_leaves_narrow_intervals():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=60_000)
    X = pd.DataFrame(rng.normal(0.2 * y[:, None], 1, (len(y), 8))).add_prefix("x")
    X["kind"] = pd.Categorical(y + rng.integers(3, size=len(y)))
    model = CalibratedNB(dependence=False).fit(X, y)
    # Kind 1 excludes class 2, and 0.1 is equally likely in the other two.
    lower, upper = model.predict_interval(dict.fromkeys(X, 0.1) | {"kind": 1})
    assert upper[0, 2] < 0.02
    assert (lower[0, :2] > 0.4).all() and (upper[0, :2] < 0.6).all()
