"""The categorical view of numbers that are codes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import CalibratedNB, load
from bayesnb.ensemble import subsample
from bayesnb.ensemble.code_detection import is_code_column

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_data(code_count, row_count):
    rng = np.random.default_rng(0)
    codes = 10_000 + 2 * rng.choice(40_000, code_count, replace=False)
    indices = rng.integers(code_count, size=row_count)
    return pd.DataFrame({"x": rng.normal(size=row_count), "postcode": codes[indices]}), indices % 2


def get_code_view(model):
    return next((view for view in model.model_.scorer.views if view.info.label == "codes"), None)


@pytest.mark.parametrize(("code_count", "row_count"), [(6, 100), (15, 150), (600, 4000)])
def test_codes_determine_the_class(code_count, row_count):
    X, y = make_data(code_count, row_count + 500)
    assert CalibratedNB().fit(X[500:], y[500:]).score(X[:500], y[:500]) > 0.99


def test_predictions_do_not_depend_on_units_or_container(tmp_path):
    X, y = make_data(30, 300)
    X["postcode"] = X["postcode"].mask(X.index % 10 == 0)
    model = CalibratedNB().fit(X, y)
    assert model.describe()["codes"].notna().tolist() == [False, True]
    array = X.to_numpy() * 0.0137 - 5
    CalibratedNB().fit(array, y).save(tmp_path / "model.bnb")
    actual = load(tmp_path / "model.bnb").predict_proba(array.astype(np.float32))
    assert_allclose(actual, model.predict_proba(X), atol=1e-4)
    totals = model.explain(X, label=1, against=0).groupby("row")["evidence"].sum()
    assert_allclose(totals, np.diff(model.predict_log_proba(X))[:, 0], atol=1e-10)


def test_unseen_code_is_no_evidence_in_its_view():
    X, y = make_data(30, 300)
    model, rows = CalibratedNB().fit(X, y), X.assign(postcode=X["postcode"] + 1)
    view = get_code_view(model)
    with model.encode_input(rows) as table:
        block = view.get_block(table.to_chunk())
    predictive = view.component.posterior.get_distribution("predictive")
    assert not view.compute_log_densities(block, predictive, 2).any()
    assert (model.predict_summary(rows[:5])["unseen_categories"] == 1).all()


def test_codes_outside_the_tuning_sample_are_counted(monkeypatch):
    monkeypatch.setattr(subsample, "MAX_ROW_COUNT", 500)
    X, y = make_data(400, 4000)
    model = CalibratedNB().fit_batches(lambda: ((X[i::4], y[i::4]) for i in range(4)))
    assert_allclose(
        get_code_view(model).component.statistics["count"], pd.crosstab(y, X["postcode"])
    )
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("row_count", [200, 10_000])
def test_smooth_columns_are_not_codes(row_count):
    rng = np.random.default_rng(0)
    y = (rng.random(row_count) < 0.3).astype(int)
    columns = {
        "continuous": rng.normal(y),
        "rounded": rng.normal(2 * y).round(1),
        "count": rng.negative_binomial(1, 1 / (3 + 5 * y)),
        "pixel": rng.normal(150 * y - 100, 150).clip(0, 255).round(),
        "zero-inflated": rng.exponential(1 + y) * (rng.random(row_count) < 0.4),
        "irrelevant": rng.integers(50, size=row_count),
    }
    assert [name for name, x in columns.items() if is_code_column(x.astype(float), y, 8)] == []


def test_neighboring_codes_may_share_a_class():
    codes = np.random.default_rng(0).integers(1000, size=5000)
    assert is_code_column(codes.astype(float), codes // 10 % 2, 8)


def test_measurements_that_repeat_in_copies_or_groups_are_not_stored():
    rng, subjects = np.random.default_rng(0), np.arange(240) // 4
    X, y = rng.normal(size=(60, 3))[subjects], subjects % 2
    assert get_code_view(CalibratedNB().fit(X, y)) is None
    X[:, 0] = rng.normal(size=240)
    assert get_code_view(CalibratedNB().fit(X, y, groups=subjects)) is None
