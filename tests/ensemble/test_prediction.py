"""The calibrated model's predictions, for every family and both kinds of weighting."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from bayesnb import (
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
    Text,
    load,
)
from bayesnb.ensemble import candidates
from tests.datasets import make_gaussian_data, make_mixed_data

FEATURES = {
    "inferred": None,
    "named": {
        "size": Gaussian(),
        "visits": Poisson(),
        "member": Bernoulli(),
        "color": Categorical(categories=list("rgbkw")),
        "note": Text(ngram_range=(1, 2)),
    },
    "others": {
        "size": Binned(4),
        ("visits", "member"): Multinomial(),
        "color": "drop",
        "note": Text(presence=True),
    },
}


@pytest.fixture(scope="module")
def data():
    return make_mixed_data()


@pytest.fixture(
    scope="module",
    params=[(name, weighting) for name in FEATURES for weighting in ("by_feature", "by_component")],
    ids="-".join,
)
def model(request, data):
    name, weighting = request.param
    with pytest.MonkeyPatch.context() as monkeypatch:
        if weighting == "by_component":
            monkeypatch.setattr(candidates, "_MAX_WEIGHT_COUNT", 0)
        return CalibratedNB(FEATURES[name]).fit(*data)


def test_every_estimate_is_normalized_and_accurate(model, data):
    X, y = data
    for estimate in "mle", "map", "mean", "averaged", "predictive":
        probabilities = model.predict_proba(X, estimate)
        assert_allclose(probabilities.sum(axis=1), 1)
        assert (model.classes_[probabilities.argmax(axis=1)] == y).mean() > 0.7
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, model.loo_proba(X, y)) < 0.8
    assert model.predict_summary(X[:0]).empty


def test_attributions_sum_to_log_odds(model, data):
    X = data[0][:10]
    attributions = model.explain(X, "class 0", "class 2")
    expected = model.predict_log_proba(X) @ [1, 0, -1]
    assert_allclose(attributions.groupby("row")["evidence"].sum(), expected, atol=1e-8)
    assert attributions.eval("lower <= evidence <= upper").all()
    assert set(attributions["feature"]) >= {"size", "visits", "note", "(class prior)"}


def test_joint_and_marginal_draws_have_equal_moments(model, data):
    X, contrast = data[0].iloc[[0, 1, 2, 0]], [1, -1, 0]
    joint, marginal = (
        np.log(model.predict_draws(X, 600, is_joint).to_numpy()) @ contrast
        for is_joint in (True, False)
    )
    assert (np.abs(joint.mean(axis=0) - marginal.mean(axis=0)) < 0.2 * joint.std(axis=0)).all()
    assert_allclose(joint.std(axis=0), marginal.std(axis=0), rtol=0.15)
    assert_allclose(joint[:, 0], joint[:, 3], atol=1e-9)


def test_interval_is_independent_of_other_rows(model, data):
    expected = np.array(model.predict_interval(data[0]))[:, 5:6]
    assert_allclose(model.predict_interval(data[0][5:6]), expected, atol=1e-10)


def test_saved_and_pickled_models_predict_identically(model, data, tmp_path):
    X = data[0]
    model.save(tmp_path / "model.bnb")
    loaded = load(tmp_path / "model.bnb")
    expected = model.predict_summary(X)
    pd.testing.assert_frame_equal(loaded.predict_summary(X), expected, check_exact=True)
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-14)
        pd.testing.assert_frame_equal(copy.describe(), model.describe())
        assert copy.quality_ == model.quality_
        assert_array_equal(copy.conjugate_.predict(X), model.conjugate_.predict(X))


def test_loo_proba_scores_zero_weight_rows_and_rejects_new_rows():
    X, y, _ = make_gaussian_data(100)
    weights = (np.arange(100) >= 20).astype(float)
    model = CalibratedNB().fit(X, y, weights)
    assert log_loss(y[:20], model.loo_proba(X, y, sample_weight=weights)[:20]) < np.log(2)
    with pytest.raises(ValueError, match="training rows"):
        model.loo_proba(X, y)
