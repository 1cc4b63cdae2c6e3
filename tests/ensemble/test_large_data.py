"""Fitting from batches and from Dask, with weights tuned on a reservoir sample."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

from bayesnb import CalibratedNB
from bayesnb.ensemble import fitting, subsample, tuning_set
from tests.datasets import make_gaussian_data, make_mixed_data

SAMPLE_SIZE = 300


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(subsample, "MAX_ROW_COUNT", SAMPLE_SIZE)


def get_linear_view_counts(model):
    (component,) = (c for c in model.model_.components if c.name.endswith("/linear"))
    return component.statistics["count"]


@pytest.mark.parametrize("row_count", [200, 900])
def test_sorted_batches_with_initially_empty_columns_equal_one_fit(row_count, small_sample):
    X, y = make_mixed_data(row_count)
    order, pass_count = np.argsort(y, kind="stable"), 0
    X, y = X.iloc[order].reset_index(drop=True), y[order]
    X.loc[:49, ["size", "color", "note"]] = None

    def iterate_batches():
        nonlocal pass_count
        pass_count += 1
        yield X[:0], y[:0]
        yield X[:50].assign(color=np.nan, note=np.nan), y[:50]
        for start in range(50, row_count, 75):
            yield X[start : start + 75].iloc[:, ::-1], y[start : start + 75]

    model = CalibratedNB().fit_batches(iterate_batches)
    assert pass_count == (1 if row_count < SAMPLE_SIZE else 2)
    assert_allclose(model.predict_proba(X), CalibratedNB().fit(X, y).predict_proba(X), atol=1e-5)
    assert get_linear_view_counts(model).sum(axis=0).max() == row_count


def test_batches_can_mix_dense_and_sparse_input(small_sample):
    X, y, _ = make_gaussian_data(600)
    batches = [(X[:200], y[:200]), (sparse.csr_array(X[200:400]), y[200:400]), (X[400:], y[400:])]
    actual = CalibratedNB().fit_batches(lambda: batches).predict_proba(X)
    assert_allclose(actual, CalibratedNB().fit(X, y).predict_proba(X), atol=1e-6)


def test_invalid_batches_are_rejected_without_changing_the_model(small_sample):
    X, y, _ = make_gaussian_data(400)
    model = CalibratedNB().fit(X[:50], y[:50])
    expected, iterator = model.predict_proba(X), iter([(X, y)])
    with pytest.raises(TypeError, match="fresh iterator"):
        model.fit_batches([(X, y)])
    with pytest.raises(ValueError, match="second pass"):
        model.fit_batches(lambda: iterator)
    with pytest.raises(ValueError, match="no rows"):
        model.fit_batches(list)
    assert_array_equal(model.predict_proba(X), expected)


def test_dask_frame_equals_in_memory_fit():
    X, y = make_mixed_data(200)
    frame = dd.from_pandas(X.assign(label=y), npartitions=5)
    model = CalibratedNB().fit(frame[list(X)], frame["label"])
    expected = CalibratedNB().fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(frame[list(X)]).compute(), expected, atol=1e-5)


def test_views_count_all_rows_of_a_dask_array(small_sample):
    X, y, expected = make_gaussian_data(3000)
    model = CalibratedNB().fit(da.from_array(X, (500, 2)), y)
    assert get_linear_view_counts(model).sum() == X.size
    assert np.abs(model.predict_proba(X)[:, 1] - expected).mean() < 0.06


def test_sample_contains_all_rows_of_rare_classes():
    class_indices = np.repeat([0, 1, 2], [1000, 500, 7])
    keys = np.random.default_rng(0).random(len(class_indices))
    row_indices = subsample.select_lowest_keys(class_indices, keys, 107)
    assert np.bincount(class_indices[row_indices]).tolist() == [50, 50, 7]
    assert set(row_indices[:50]) == set(np.argsort(keys[:1000])[:50])


def test_oversampling_a_rare_class_preserves_its_prevalence(small_sample):
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.02).astype(int)
    X = np.tile(rng.normal(y[:, None], 1.0, (len(y), 2)), 3)
    model = CalibratedNB().fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)
    assert model.quality_["accuracy"] == pytest.approx(model.score(X, y), abs=0.015)
    assert log_loss(y, model.loo_proba(X, y)) == pytest.approx(model.quality_["log_loss"], rel=0.2)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_column_that_varies_only_outside_the_sample_has_no_effect(seed, monkeypatch):
    monkeypatch.setattr(subsample, "MAX_ROW_COUNT", 20_000)
    for module in subsample, tuning_set:
        monkeypatch.setattr(module, "MAX_TUNING_ROW_COUNT", 4000)
    X, y, expected = make_gaussian_data(24_000, 2)
    X = np.column_stack([X, np.zeros(len(y))])
    X[:3, 2] = 1.0, 2.0, 3.0
    actual = CalibratedNB(random_state=seed).fit(X, y).predict_proba(X[3:500])[:, 1]
    assert np.abs(actual - expected[3:500]).mean() < 0.02


def test_dropping_negligible_text_views_keeps_the_predictions(monkeypatch, sms):
    X, y = sms
    monkeypatch.setattr(subsample, "MAX_ROW_COUNT", 4000)
    reduced = CalibratedNB().fit(X, y)
    monkeypatch.setattr(fitting, "_MIN_EVIDENCE", 0.0)
    whole = CalibratedNB().fit(X, y)
    assert len(reduced.model_.components) < len(whole.model_.components)
    assert_allclose(reduced.predict_proba(X), whole.predict_proba(X), atol=0.02)
