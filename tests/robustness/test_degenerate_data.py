"""Outliers, classes with few or no values, and normalized weights."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from bayesnb import BayesianNB, CalibratedNB, Gaussian, Poisson, load


def make_separated_classes(row_count, seed, class_count=2):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    return rng.normal(4.0 * y)[:, None], y


@pytest.mark.parametrize("outliers", [[-999], [99_999], [-1e9], [-999, -999, -999], [-200]])
@pytest.mark.parametrize(("row_count", "class_count"), [(1000, 2), (100, 2), (300, 3)])
def test_outlier_does_not_widen_other_classes(outliers, row_count, class_count):
    X, y = make_separated_classes(row_count, 0, class_count)
    X[np.flatnonzero(y == 0)[: len(outliers)], 0] = outliers
    assert BayesianNB().fit(X, y).table(0)["variance"][1] == pytest.approx(X[y == 1].var(), rel=0.2)


def test_accuracy_with_an_outlier_matches_gaussian_nb(estimator_class):
    (X, y), test = make_separated_classes(1000, 0), make_separated_classes(20_000, 1)
    X[0] = -999
    assert estimator_class().fit(X, y).score(*test) >= GaussianNB().fit(X, y).score(*test) - 0.002


UNOBSERVED_COLUMNS = {
    "numbers": (lambda rng, y: rng.normal(4.0 * y), [3.0, 2.0, 50.0], None),
    "counts": (lambda rng, y: rng.poisson(2 + 9 * y), [0, 6, 40], Poisson()),
    "categories": (
        lambda rng, y: rng.choice(list("abc"), len(y), p=[0.9, 0.08, 0.02]),
        list("abc"),
        None,
    ),
    "two values": (lambda rng, y: rng.random(len(y)) < 0.05, [True, False, True], None),
    "text": (
        lambda rng, y: [
            f"common word here w{i} x{k}" for k, i in zip(y, rng.permutation(len(y)), strict=True)
        ],
        ["w1 w2 w3", "common word", "x0"],
        None,
    ),
}


@pytest.mark.parametrize("kind", UNOBSERVED_COLUMNS)
@pytest.mark.parametrize("class_count", [2, 3])
def test_value_is_no_evidence_for_a_class_without_values(
    estimator_class, kind, class_count, tmp_path
):
    sample_values, queries, family = UNOBSERVED_COLUMNS[kind]
    rng, y = np.random.default_rng(0), np.arange(300) % class_count
    X = pd.DataFrame({"x": sample_values(rng, y), "z": rng.normal(y)}).astype({"x": object})
    X.loc[y == class_count - 1, "x"] = None
    estimator = estimator_class(family and {"x": family}, missing_indicators=None)
    estimator.fit(X, y).save(tmp_path / "model.bnb")
    model, rows = load(tmp_path / "model.bnb"), pd.DataFrame({"x": queries, "z": [0.0, 1.0, 2.0]})

    probabilities = model.predict_proba(rows)

    assert_allclose(probabilities[:, -1], model.predict_proba(rows.assign(x=None))[:, -1])
    evidence = model.explain(rows, label=class_count - 1, against=0)
    log_odds = np.log(probabilities[:, -1] / probabilities[:, 0])
    assert_allclose(evidence.groupby("row")["evidence"].sum(), log_odds, atol=1e-9)
    if class_count == 2:
        assert_allclose(evidence.query("feature == 'x'")["evidence"], 0, atol=1e-9)


def test_stated_prior_applies_to_a_class_without_values():
    X, y = np.array([[0.0], [1.0], [0.5], [np.nan], [np.nan]]), [0, 0, 0, 1, 1]
    model = BayesianNB(Gaussian(mean={0: 0, 1: 10}, kappa=5, shape=5, scale=5)).fit(X, y)
    assert model.predict_proba([[10.0]])[0, 1] > 0.99


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, sparse.csr_array])
def test_third_value_is_an_unseen_category(estimator_class, convert):
    y = np.arange(100) % 2
    model = estimator_class().fit(convert(np.c_[1.0 + y]), y)
    summary = model.predict_summary(convert(np.array([[9.0], [-999], [1.5], [0], [2]])))
    assert_allclose(summary["predictive"][:4], 0.5)
    assert summary["unseen_categories"].tolist() == [1, 1, 1, 1, 0]
    assert summary["predictive"][4] > 0.9


def test_two_values_match_after_conversion_to_float32():
    y = np.arange(100) % 2
    X = np.where(y, 0.7, 0.1)[:, None]
    model = BayesianNB().fit(X, y)
    assert_allclose(model.predict_proba(X.astype(np.float32)), model.predict_proba(X))


@pytest.mark.parametrize("position", [100.0, -1e4, 2.0])
def test_quality_tracks_test_metrics_with_a_one_row_class(position):
    (X, y), test = make_separated_classes(200, 0), make_separated_classes(5000, 1)
    model = CalibratedNB().fit(np.vstack([X, [[position]]]), [*y, 2])
    test_loss = log_loss(test[1], model.predict_proba(test[0]), labels=[0, 1, 2])
    assert model.quality_["accuracy"] == pytest.approx(model.score(*test), abs=0.03)
    assert model.quality_["log_loss"] == pytest.approx(test_loss, abs=0.08)
    assert test_loss < 0.1


@pytest.mark.parametrize("class_count", [2, 3])
def test_quality_without_a_usable_column_is_chance(class_count):
    quality = CalibratedNB().fit(np.ones((60, 1)), np.arange(60) % class_count).quality_
    assert quality["accuracy"] == pytest.approx(1 / class_count)
    assert quality["log_loss"] == pytest.approx(np.log(class_count), abs=0.05)


@pytest.mark.parametrize("convert", [np.asarray, lambda array: dask.array.from_array(array, 50)])
def test_weights_that_sum_to_one_are_rescaled(estimator_class, convert):
    X, y = make_separated_classes(120, 0)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 120)
    expected = estimator_class().fit(X, y, weights / weights.mean())
    normalized = weights / weights.sum()
    model = estimator_class().fit(convert(X), convert(y), convert(normalized))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    assert_allclose(
        model.loo_proba(X, y, sample_weight=normalized),
        expected.loo_proba(X, y, sample_weight=weights / weights.mean()),
        atol=1e-8,
    )


def test_adaboost_matches_gaussian_nb(estimator_class):
    (X, y), test = make_separated_classes(300, 0, 3), make_separated_classes(3000, 1, 3)
    scores = [
        AdaBoostClassifier(estimator, n_estimators=3).fit(X, y).score(*test)
        for estimator in (estimator_class(), GaussianNB())
    ]
    assert scores[0] > scores[1] - 0.02
