"""CalibratedNB with `X_unlabeled`."""

import pickle
import zipfile
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import make_moons
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss

from bayesnb import CalibratedNB, Multinomial, Text, load
from bayesnb.ensemble.unlabeled.base import compute_responsibilities
from bayesnb.ensemble.unlabeled.tables import TableLearner
from bayesnb.ensemble.unlabeled.text import TextLearner

LABEL_COUNT, TRAINING_COUNT = 30, 330
LABELED, UNLABELED = slice(LABEL_COUNT), slice(LABEL_COUNT, TRAINING_COUNT)
TEST = slice(TRAINING_COUNT, None)
NUMBERS = [f"x{index}" for index in range(12)]


@cache
def make_data(row_count=600):
    """Return three classes that form clusters, in the numbers and in the text."""
    rng, y = np.random.default_rng(0), np.arange(row_count) % 3
    numbers = rng.normal(0, 0.9, (3, len(NUMBERS)))[y] + rng.normal(size=(row_count, len(NUMBERS)))
    X = pd.DataFrame(numbers, columns=NUMBERS).mask(rng.random(numbers.shape) < 0.02)
    frequencies = softmax(rng.normal(0, 1.1, (3, 300)), axis=1)
    words = np.array(["".join(w) for w in rng.choice(list("abcdefghijklmnopqrst"), (300, 6))])
    X["text"] = [" ".join(rng.choice(words, 14, p=frequencies[label])) for label in y]
    X["color"] = np.where(rng.random(row_count) < 0.3 + 0.2 * y, "red", "blue")
    return X, y


COLUMNS = {"table": [*NUMBERS, "color"], "text": ["text"], "both": [*NUMBERS[:6], "text"]}


@cache
def fit_model(kind, has_unlabeled_rows=True):
    X, y = make_data()
    X = X[COLUMNS[kind]]
    X_unlabeled = X[UNLABELED] if has_unlabeled_rows else None
    return CalibratedNB().fit(X[LABELED], y[LABELED], X_unlabeled=X_unlabeled), X, y


@pytest.mark.parametrize("kind", COLUMNS)
def test_clusters_that_follow_the_labels_lower_the_log_loss(kind):
    (model, X, y), supervised = fit_model(kind), fit_model(kind, False)[0]
    losses = [log_loss(y[TEST], m.predict_proba(X[TEST])) for m in (model, supervised)]
    assert losses[0] < 0.8 * losses[1]
    assert model.unlabeled_ == {
        "rows": 300,
        "sampled_rows": 300,
        "weight": pytest.approx(0.7, abs=0.3),
    }
    description = model.describe()
    assert 0 < description["unlabeled"].iloc[-1] < description["weight"].iloc[-1]
    assert supervised.unlabeled_ is None
    assert "unlabeled" not in supervised.describe()


def test_labels_propagate_along_curved_clusters():
    X, y = make_moons(600, noise=0.06, random_state=0)
    model = CalibratedNB().fit(X[:20], y[:20], X_unlabeled=X[20:400])
    assert model.score(X[400:], y[400:]) > 0.97 > CalibratedNB().fit(X[:20], y[:20]).score(X, y)


@pytest.mark.parametrize("kind", ["table", "text"])
def test_clusters_that_cross_the_labels_get_no_weight(kind):
    rng, X = np.random.default_rng(1), make_data()[0][COLUMNS[kind]]
    y = rng.integers(2, size=len(X))
    if kind == "text":
        X = X.assign(text=X["text"] + np.where(y ^ (rng.random(len(y)) < 0.1), " yes", " no"))
    else:
        X = X.assign(x0=y + rng.normal(0, 0.7, len(y)))
    model = CalibratedNB().fit(X[:60], y[:60], X_unlabeled=X[60:400])
    supervised = CalibratedNB().fit(X[:60], y[:60])
    assert model.unlabeled_["weight"] == 0
    assert (model.describe()["unlabeled"] == 0).all()
    assert model.quality_ == supervised.quality_
    assert_array_equal(model.predict_proba(X[400:]), supervised.predict_proba(X[400:]))


def test_each_fold_is_held_out_of_a_whole_run(monkeypatch):
    """Every learner runs once without each fold, and a group is never split."""
    runs = []
    for learner_class in TableLearner, TextLearner:

        def fit_models(self, row_indices, original=learner_class.fit_models):
            runs.append(set(range(LABEL_COUNT)) - set(row_indices))
            return original(self, row_indices)

        monkeypatch.setattr(learner_class, "fit_models", fit_models)
    _, X, y = fit_model("both")
    CalibratedNB().fit(X[LABELED], y[LABELED], None, np.arange(LABEL_COUNT) // 2, X[UNLABELED])
    for held_out in runs[:5], runs[5:10]:
        assert sorted(row for fold in held_out for row in fold) == list(range(LABEL_COUNT))
        assert all(row ^ 1 in fold for fold in held_out for row in fold)


def test_random_labels_do_not_return_through_unlabeled_copies():
    X = make_data()[0][COLUMNS["both"]][:60]
    y = np.random.default_rng(0).permutation(60) % 2
    model = CalibratedNB().fit(X, y, X_unlabeled=pd.concat([X] * 5))
    assert model.quality_["log_loss"] > 0.6
    assert log_loss(y, model.loo_proba(X, y)) > 0.6


def test_loo_proba_matches_quality_with_and_without_the_unlabeled_rows(tmp_path):
    model, X, y = fit_model("both")
    probabilities = model.loo_proba(X[LABELED], y[LABELED])
    assert log_loss(y[LABELED], probabilities) == pytest.approx(model.quality_["log_loss"])
    assert_allclose(model.loo_proba(X[LABELED][::-1], y[LABELED][::-1]), probabilities[::-1])
    model.save(tmp_path / "model.bnb")
    loaded = load(tmp_path / "model.bnb")
    recomputed = loaded.loo_proba(X[LABELED], y[LABELED], X_unlabeled=X[UNLABELED])
    assert_allclose(recomputed, probabilities, atol=1e-6)
    with pytest.raises(ValueError, match="X_unlabeled must be passed to loo_proba"):
        loaded.loo_proba(X[LABELED], y[LABELED])


@pytest.mark.parametrize("kind", COLUMNS)
def test_explanations_sum_to_the_log_odds(kind):
    model, X, _ = fit_model(kind)
    rows = X[TEST][:20]
    explanation = model.explain(rows)
    log_probabilities = np.sort(model.predict_log_proba(rows), axis=1)
    totals = explanation.groupby("row", sort=False)["evidence"].sum()
    assert_allclose(totals, log_probabilities[:, -1] - log_probabilities[:, -2], atol=1e-8)


def test_saved_model_predicts_the_same_and_has_no_rare_unlabeled_word(tmp_path):
    _, X, y = fit_model("both")
    X_unlabeled = X[UNLABELED].copy()
    X_unlabeled.iloc[:5, -1] += [" privateword"] * 2 + [" recurringword"] * 3
    model = CalibratedNB().fit(X[LABELED], y[LABELED], X_unlabeled=X_unlabeled)
    model.save(tmp_path / "model.bnb")
    header = zipfile.ZipFile(tmp_path / "model.bnb").read("model.json")
    assert b"recurringword" in header
    assert b"privateword" not in header + pickle.dumps(model)
    loaded = load(tmp_path / "model.bnb")
    assert loaded.unlabeled_ == model.unlabeled_
    pd.testing.assert_frame_equal(loaded.describe(), model.describe())
    summary = loaded.predict_summary(X_unlabeled[:5])
    pd.testing.assert_frame_equal(summary, model.predict_summary(X_unlabeled[:5]))
    assert summary["unknown_words"].tolist()[:5] == [1, 1, 0, 0, 0]


def test_batches_and_dask_equal_a_fit_in_memory():
    model, X, y = fit_model("both")
    batched = CalibratedNB().fit_batches(
        lambda: [(X[:12], y[:12]), (X[12:LABEL_COUNT], y[12:LABEL_COUNT])],
        X_unlabeled=lambda: (X[start : start + 100] for start in range(30, 330, 100)),
    )
    partitioned = CalibratedNB().fit(
        X[LABELED], y[LABELED], X_unlabeled=dd.from_pandas(X[UNLABELED], npartitions=3)
    )
    for other in batched, partitioned:
        assert_allclose(other.predict_proba(X[TEST]), model.predict_proba(X[TEST]), atol=1e-5)


def test_sparse_counts_gain_from_unlabeled_rows():
    X, y = make_data()
    counts = CountVectorizer().fit_transform(X["text"])
    losses = [
        log_loss(y[TEST], model.predict_proba(counts[TEST]))
        for rows in (counts[UNLABELED], None)
        for model in [
            CalibratedNB(Multinomial()).fit(counts[LABELED], y[LABELED], X_unlabeled=rows)
        ]
    ]
    assert losses[0] < 0.8 * losses[1]


def test_intervals_cover_the_true_probabilities():
    """Intervals that counted the 400 inferred labels as observed would be far too narrow."""
    rng, y, coverages = np.random.default_rng(0), np.arange(1000) % 2, []
    for _ in range(3):
        X = rng.normal(size=(1000, 8)) + 0.65 * (2 * y[:, None] - 1)
        model = CalibratedNB().fit(X[:30], y[:30], X_unlabeled=X[30:430])
        assert model.unlabeled_["weight"] > 0.3
        expected, (lower, upper) = expit(1.3 * X[430:].sum(axis=1)), model.predict_interval(X[430:])
        is_covered = (lower[:, 1] <= expected) & (expected <= upper[:, 1])
        coverages.append(is_covered[abs(expected - 0.5) < 0.48].mean())
    assert np.mean(coverages) > 0.8


@pytest.mark.parametrize("row_count", [0, 3])
def test_too_few_unlabeled_rows_get_no_weight(row_count):
    supervised, X, y = fit_model("text", False)
    model = CalibratedNB().fit(X[LABELED], y[LABELED], X_unlabeled=X[UNLABELED][:row_count])
    assert model.unlabeled_ == {"rows": row_count, "sampled_rows": row_count, "weight": 0.0}
    assert_array_equal(model.predict_proba(X[TEST]), supervised.predict_proba(X[TEST]))


@pytest.mark.parametrize("value", [np.inf, "many"])
def test_invalid_value_names_the_parameter_and_leaves_the_model(value):
    _, X, y = fit_model("table")
    model = CalibratedNB(dependence=False).fit(X[LABELED], y[LABELED])
    fitted = model.model_
    with pytest.raises(ValueError, match=r"X_unlabeled must have the columns.*'x3'"):
        model.fit(X[LABELED], y[LABELED], X_unlabeled=X[UNLABELED].assign(x3=value))
    assert model.model_ is fitted


def test_missing_label_points_to_the_parameter():
    with pytest.raises(ValueError, match=r"missing values.*X_unlabeled"):
        CalibratedNB(Text()).fit(["a", "b", "c"], ["x", None, "y"])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 6))
def test_responsibilities_follow_bayes_rule_or_the_proportions(seed, class_count):
    rng = np.random.default_rng(seed)
    likelihoods, prior = rng.random((50, class_count)), rng.dirichlet(np.full(class_count, 3))
    expected = softmax(np.log(likelihoods * prior), axis=1)
    assert_allclose(compute_responsibilities(likelihoods, prior, 0.0), expected)
    assert_allclose(compute_responsibilities(likelihoods, prior, 1.0).mean(axis=0), prior, 1e-4)
