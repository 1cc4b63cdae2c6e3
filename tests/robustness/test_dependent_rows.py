"""Copied rows and repeated subjects must not inflate the estimated quality."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bayesnb import BayesianNB, CalibratedNB, Categorical, Text, load
from bayesnb.decisions import PredictionSets, risk_coverage


def make_gaussian_data(row_count, shift, seed, column_count=20):
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % 2
    return rng.normal(shift * y[:, None], size=(row_count, column_count)), y


def make_visits(patient_count, seed, shift=0.0, visit_count=8):
    rng = np.random.default_rng(seed)
    X, y = make_gaussian_data(patient_count, shift, seed, column_count=10)
    patients = np.repeat(np.arange(patient_count), visit_count)
    return X[patients] + rng.normal(0, 0.1, (len(patients), 10)), y[patients], patients


def compute_test_loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


@pytest.mark.parametrize("copy_count", [2, 5])
@pytest.mark.parametrize("shift", [0.0, 0.3])
def test_copied_rows_match_the_fit_without_copies(copy_count, shift):
    (X, y), test = make_gaussian_data(100, shift, 0), make_gaussian_data(4000, shift, 1)
    rows = np.random.default_rng(0).permutation(100 * copy_count) % 100
    original, copied = CalibratedNB().fit(X, y), CalibratedNB().fit(X[rows], y[rows])
    assert compute_test_loss(copied, *test) < 1.05 * compute_test_loss(original, *test)
    assert copied.quality_["accuracy"] == pytest.approx(copied.score(*test), abs=0.12)
    assert copied.quality_["rows"] == 100


def test_copied_texts_match_the_fit_without_copies(data_dir):
    posts = pd.read_parquet(data_dir / "20news_train.parquet").sample(2000, random_state=0)
    posts["text"] = posts["text"].str[-400:]
    train, test = posts[:1000], posts[1000:]
    duplicated = pd.concat([train, train], ignore_index=True)
    original, copied = (CalibratedNB().fit(t[["text"]], t["group"]) for t in (train, duplicated))
    test = test[["text"]], test["group"]
    assert compute_test_loss(copied, *test) < 1.05 * compute_test_loss(original, *test)
    assert copied.quality_["accuracy"] == pytest.approx(copied.score(*test), abs=0.04)


def test_copies_outside_the_tuning_sample_are_held_out():
    rng = np.random.default_rng(0)
    words = np.array([f"w{index}" for index in range(40_000)])
    X = pd.DataFrame({"text": [" ".join(row) for row in rng.choice(words, (12_000, 12))]})
    y = pd.Series(rng.integers(2, size=len(X)))
    model = CalibratedNB().fit_batches(lambda: [(X, y)] * 3)
    assert model.quality_["accuracy"] == pytest.approx(0.5, abs=0.04)


def test_copies_with_different_identifiers_are_held_out_together():
    X, y = make_gaussian_data(100, 0.0, 0)
    frame = pd.DataFrame(np.tile(X, (3, 1))).assign(id=np.arange(300))
    assert CalibratedNB().fit(frame, np.tile(y, 3)).quality_["rows"] == 100


def test_prediction_sets_cover_after_oversampling(estimator_class):
    (X_test, y_test), coverages = make_gaussian_data(2000, 0.2, 99, 40), []
    for seed in range(6):
        X, y = make_gaussian_data(150, 0.2, seed, 40)
        rows = np.concatenate([np.arange(150), np.tile(np.flatnonzero(y), 3), np.arange(150)])
        model = estimator_class().fit(X[rows], y[rows])
        sets = PredictionSets(model, X[rows], y[rows], coverage=0.95).predict(X_test).to_numpy()
        coverages.append(sets[np.arange(len(y_test)), y_test].mean())
    assert np.mean(coverages) > 0.935


def test_small_fit_does_not_depend_on_the_row_order():
    X, y = make_gaussian_data(100, 0.3, 0)
    forward, backward = CalibratedNB().fit(X, y), CalibratedNB().fit(X[::-1], y[::-1])
    assert_allclose(backward.predict_proba(X), forward.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("repeat_count", [1, 10])
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_rows_that_repeat_by_chance_stay_independent(repeat_count, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 3))
    y = (X.sum(axis=1) >= 2) ^ (rng.random(2000) < noise)
    assert CalibratedNB().fit(np.tile(X, repeat_count), y).quality_["rows"] == 2000


@pytest.mark.parametrize("seed", range(3))
def test_groups_give_the_loss_of_new_subjects(seed):
    (X, y, patients), (X_test, y_test, _) = make_visits(60, seed), make_visits(500, 100)
    model = CalibratedNB().fit(X, y, groups=patients)
    held_out = log_loss(y, model.loo_proba(X, y, groups=patients))
    for loss in model.quality_["log_loss"], held_out, compute_test_loss(model, X_test, y_test):
        assert loss == pytest.approx(np.log(2), abs=0.1)


def test_groups_preserve_informative_features():
    (X, y, patients), (X_test, y_test, _) = make_visits(60, 0, 0.7), make_visits(500, 1, 0.7)
    model = CalibratedNB().fit(X, y, groups=[f"patient {index}" for index in patients])
    assert compute_test_loss(model, X_test, y_test) < 0.45


def test_groups_in_batches_match_one_fit():
    X, y, patients = make_visits(30, 0)
    parts = [(X[part], y[part], None, patients[part]) for part in (slice(100), slice(100, None))]
    expected = CalibratedNB().fit(X, y, groups=patients).predict_proba(X)
    assert_allclose(CalibratedNB().fit_batches(lambda: parts).predict_proba(X), expected, atol=1e-6)


def test_groups_on_dask_match_one_fit():
    X, y, patients = make_visits(30, 0)
    X_dask, y_dask = dask.array.from_array(X, (70, -1)), dask.array.from_array(y, 70)
    expected = CalibratedNB().fit(X, y, groups=patients).predict_proba(X)
    actual = CalibratedNB().fit(X_dask, y_dask, groups=patients).predict_proba(X)
    assert_allclose(actual, expected, atol=1e-6)


def test_prediction_sets_cover_new_groups(estimator_class):
    (X, y, patients), (X_test, y_test, _) = make_visits(100, 0), make_visits(500, 1)
    options = {"groups": patients} if estimator_class is CalibratedNB else {}
    model = estimator_class().fit(X, y, **options)
    sets = PredictionSets(model, X, y, groups=patients).predict(X_test).to_numpy()
    assert sets[np.arange(len(y_test)), y_test].mean() > 0.84


def test_a_model_fitted_with_groups_requires_them_for_held_out_results(tmp_path):
    X, y, patients = make_visits(20, 0)
    CalibratedNB().fit(X, y, groups=patients).save(tmp_path / "model.bnb")
    model = load(tmp_path / "model.bnb")
    for call in CalibratedNB.loo_proba, PredictionSets:
        with pytest.raises(ValueError, match="groups must be passed"):
            call(model, X, y)
    with pytest.raises(ValueError, match="groups must be passed"):
        risk_coverage(model, X, y, leave_one_out=True)


def test_conjugate_leave_group_out_equals_refits():
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=60), np.arange(60) % 6
    words = [" ".join(f"w{index}" for index in rng.integers(30 + 60 * k, size=5)) for k in y]
    X = pd.DataFrame({"color": rng.choice(list("rgb"), 60), "note": words})
    model = BayesianNB({"color": Categorical(), "note": Text()})
    actual = model.fit(X, y).loo_proba(X, y, groups=groups)
    for group in range(6):
        is_test = groups == group
        expected = model.fit(X[~is_test], y[~is_test]).predict_proba(X[is_test])
        assert_allclose(actual[is_test], expected)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 6, "at least 2"), ([1, 2], "one value for each"), ([1, 2, None] * 2, "row 2")],
)
def test_invalid_groups_are_rejected(groups, message):
    with pytest.raises(ValueError, match=message):
        CalibratedNB().fit(*make_gaussian_data(6, 1.0, 0), groups=groups)
