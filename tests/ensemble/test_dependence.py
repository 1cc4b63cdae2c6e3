"""What CalibratedNB learns from models that span columns."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from bayesnb import CalibratedNB, Gaussian, load
from benchmarks.simulations import simulate_table
from tests.datasets import make_dependent_data, make_gaussian_data

JOINT_LABELS = ["shared covariance", "class covariance", "mixture", "pairs", "trees"]


def make_contrast(rng, row_count):
    size, y = rng.normal(0, 10, row_count), rng.integers(2, size=row_count)
    return np.column_stack([size + rng.normal(y, 0.15), size]), y


def make_exclusive_or(rng, row_count):
    X = rng.normal(size=(row_count, 6))
    return X, X[:, 0] * X[:, 1] > 0


def make_parity(rng, row_count):
    """Every two columns are independent within each class."""
    codes = rng.integers(2, size=(row_count, 4))
    return pd.DataFrame(np.array(["no", "yes"])[codes]), codes[:, :3].sum(axis=1) % 2


def make_checkerboard(rng, row_count):
    X = rng.uniform(0, 3, (row_count, 2))
    return X, np.floor(X).sum(axis=1) % 2


@pytest.mark.parametrize(
    "make_data", [make_contrast, make_exclusive_or, make_parity, make_checkerboard]
)
def test_dependence_is_learned_unless_disabled(make_data):
    X, y = make_data(np.random.default_rng(0), 1100)
    model, additive = (CalibratedNB(dependence=d).fit(X[:600], y[:600]) for d in (True, False))
    assert model.score(X[600:], y[600:]) > 0.9
    assert additive.score(X[600:], y[600:]) < 0.7
    assert model.quality_["accuracy"] == pytest.approx(model.score(X[600:], y[600:]), abs=0.05)
    assert model.describe().loc[0, "view"] in JOINT_LABELS
    assert additive.describe().columns.intersection(JOINT_LABELS).empty


@pytest.mark.parametrize("kind", ["independent", "categorical"])
def test_independent_columns_give_joint_models_no_weight(kind):
    rng = np.random.default_rng(0)
    for row_count in 100, 300, 1000:
        table = CalibratedNB().fit(*simulate_table(rng, kind, 2, row_count)[:2]).describe()
        assert table.reindex(columns=JOINT_LABELS).sum(axis=1).max() < 0.05


def test_selected_columns_do_not_bias_quality_on_wide_correlated_noise():
    rng, y, qualities = np.random.default_rng(0), np.arange(40) % 2, []
    for _ in range(3):
        X = rng.normal(size=(40, 300)) + rng.normal(size=(40, 1))
        qualities.append(CalibratedNB().fit(X, y).quality_)
    means = pd.DataFrame(qualities).mean()
    assert means["accuracy"] < 0.62 and means["log_loss"] > 0.66


def test_evidence_of_columns_that_are_not_spanned_keeps_its_weight():
    rng = np.random.default_rng(0)
    X, y = make_exclusive_or(rng, 3000)
    y ^= rng.random(len(y)) < 0.2
    X = np.column_stack([X[:, :2], rng.normal(2.0 * y)])
    model = CalibratedNB({2: Gaussian()}).fit(X[:1500], y[:1500])
    expected = expit(np.sign(X[:, 0] * X[:, 1]) * np.log(4) + 2 * X[:, 2] - 2)
    assert log_loss(y[1500:], model.predict_proba(X[1500:])) < 1.15 * log_loss(
        y[1500:], expected[1500:]
    )
    assert model.describe().loc[2, "weight"] == pytest.approx(1.0, abs=0.2)


def test_explanation_names_the_interacting_columns():
    X, y = make_exclusive_or(np.random.default_rng(0), 600)
    model = CalibratedNB().fit(X, y)
    weights = model.describe()["weight"]
    assert weights[[0, 1]].min() > 3 * weights[[2, 3, 4, 5]].max()
    evidence = model.explain(X[:50]).groupby("feature")["evidence"].mean()
    assert evidence[[0, 1]].min() > 10 * evidence[[2, 3, 4, 5]].abs().max()


def test_missing_partner_of_a_contrast_is_marginalized():
    X, y = make_contrast(np.random.default_rng(0), 400)
    probabilities = CalibratedNB().fit(X, y).predict_proba([[-8.0, np.nan], [np.nan, 8.0]])
    assert_allclose(probabilities, 0.5, atol=0.15)


def test_contrast_is_learned_from_incomplete_rows():
    rng = np.random.default_rng(0)
    X, y = make_contrast(rng, 800)
    incomplete = np.where(rng.random((400, 2)) < 0.2, np.nan, X[:400])
    assert CalibratedNB().fit(incomplete, y[:400]).score(X[400:], y[400:]) > 0.95


def test_groups_are_held_out_of_joint_models():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    X, y = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.05, (480, 5)), groups % 2
    assert CalibratedNB().fit(X, y).quality_["accuracy"] > 0.95
    assert CalibratedNB().fit(X, y, groups=groups).quality_["log_loss"] > 0.62


def test_sample_weights_reach_joint_models():
    X, y = make_exclusive_or(np.random.default_rng(0), 900)
    is_flipped = np.arange(len(y)) % 3 > 0
    model = CalibratedNB().fit(X, y ^ is_flipped, np.where(is_flipped, 0.01, 1.0))
    assert model.score(X, y) > 0.8  # Without the weights, it would be below 0.5.


def test_probabilities_do_not_depend_on_units_row_order_or_threads(tmp_path):
    X, y = make_dependent_data()
    model = CalibratedNB().fit(X, y)
    assert not model.describe().columns.intersection(JOINT_LABELS).empty
    expected, rescaled = model.predict_proba(X), X.assign(length=X["length"] * 1e6 + 3)
    assert_allclose(CalibratedNB().fit(rescaled, y).predict_proba(rescaled), expected, atol=1e-6)
    reversed_model = CalibratedNB(n_jobs=1).fit(X[::-1], y[::-1])
    assert_allclose(reversed_model.predict_proba(X), expected, atol=1e-6)
    model.save(tmp_path / "model.bnb")
    loaded = load(tmp_path / "model.bnb")
    assert_allclose(loaded.predict_interval(X), model.predict_interval(X), rtol=1e-12)
    assert log_loss(y, loaded.loo_proba(X, y)) == pytest.approx(model.quality_["log_loss"])


@pytest.mark.parametrize("column_count", [1, 3])
def test_prediction_follows_the_trend_beyond_the_training_range(column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, column_count)) + rng.normal(0, 0.7, (2000, 1)) * (column_count > 1)
    model = CalibratedNB().fit(X, rng.random(2000) < expit(X[:, 0] - 3))
    queries = np.array([5.0, 8.0, 20.0])[:, None] * np.where(np.arange(column_count), 0.3, 1.0)
    probabilities = model.predict_proba(queries)[:, 1]
    assert (np.diff(probabilities) > 0).all() and probabilities[-1] > 0.85
    assert (model.predict_interval(queries)[1][:, 1] > 0.9 * expit(queries[:, 0] - 3)).all()


def test_confident_predictions_have_informative_intervals():
    X, y = load_digits(return_X_y=True)
    model, queries = CalibratedNB().fit(X[:600], y[:600]), X[600:700]
    probabilities = model.predict_proba(queries)
    lower_bounds = model.predict_interval(queries)[0][probabilities > 0.99]
    assert len(lower_bounds) > 50 and np.mean(lower_bounds > 0.5) > 0.85


def test_extreme_values_give_finite_results():
    X, y, _ = make_gaussian_data(200, 3)
    model = CalibratedNB().fit(X + X[:, :1], y)
    queries = np.array([[1e308, -1e308, 0.0], [np.nan, 1e-308, -1e100]])
    assert np.isfinite(model.predict_log_proba(queries)).all()
    assert np.isfinite(model.predict_interval(queries)).all()


@pytest.mark.parametrize("kind", ["class covariances", "categorical chain"])
def test_intervals_cover_true_probabilities_with_interactions(kind):
    rng, coverages = np.random.default_rng(0), []
    for _ in range(20):
        X, y, expected = simulate_table(rng, kind, 2, 460)
        lower, upper = CalibratedNB().fit(X[:400], y[:400]).predict_interval(X[400:])
        coverages.append(np.mean((lower <= expected[400:]) & (expected[400:] <= upper)))
    assert 0.85 < np.mean(coverages) < 0.98


def test_batches_and_dask_learn_dependence_from_a_sample(monkeypatch):
    monkeypatch.setattr("bayesnb.ensemble.subsample.MAX_ROW_COUNT", 500)
    X, y = make_exclusive_or(np.random.default_rng(0), 1500)
    expected = CalibratedNB().fit(X, y).predict_proba(X)
    batches = [(X[start : start + 400], y[start : start + 400]) for start in range(0, 1500, 400)]
    partitioned = dask.array.from_array(X, (400, -1)), dask.array.from_array(y, 400)
    assert_allclose(
        CalibratedNB().fit_batches(lambda: batches).predict_proba(X), expected, atol=1e-6
    )
    assert np.mean(expected.argmax(axis=1) == y) > 0.9
    assert CalibratedNB().fit(*partitioned).score(X, y) > 0.9  # Partitions draw another sample.


def test_rows_outside_the_tuning_set_are_held_out_of_joint_models(monkeypatch):
    monkeypatch.setattr("bayesnb.ensemble.tuning_set.MAX_TUNING_ROW_COUNT", 200)
    rng = np.random.default_rng(0)
    X, y = make_checkerboard(rng, 2400)
    y = np.where(rng.random(len(y)) < 0.15, 1 - y, y)
    model = CalibratedNB().fit(X[:800], y[:800])
    held_out_loss = log_loss(y[:800], model.loo_proba(X[:800], y[:800]))
    training_loss, test_loss = (
        log_loss(y[r], model.predict_proba(X[r])) for r in (slice(800), slice(800, None))
    )
    assert training_loss + 0.05 < test_loss == pytest.approx(held_out_loss, abs=0.05)
