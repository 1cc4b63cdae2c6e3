"""Records, token lists, numeric strings and unspaced text give the results of plain tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from bayesnb import BayesianNB, Binned, CalibratedNB, Gaussian, Text, analysis, compare, plots

Y = np.arange(80) % 2
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"mass": _rng.normal(10 + 3 * Y).round(2), "length": _rng.normal(Y).round(2)})
TOKENS = [[f"word{j}" for j in _rng.integers(4 * k, 4 * k + 8, _rng.integers(4, 9))] for k in Y]
TEXTS = [" ".join(tokens) for tokens in TOKENS]


def add_unit(unit):
    return FRAME.assign(mass=FRAME["mass"].map(f"{{}}{unit}".format))


def run_analyses(X, features):
    options = {"features": features, "baselines": "logistic", "calibrated": False}
    result = compare(X, Y, **options)
    tables = [
        result.scores,
        result.least_certain,
        compare(X[:60], Y[:60], X[60:], Y[60:], **options).scores,
        analysis.prior_sweep(X, Y, [0.1, 10], features=features).scores,
        analysis.learning_curves(X, Y, features=features, sizes=[4, 30], repeats=1).mean(),
        analysis.check_assumptions(X, Y, features=features).fit[["value"]],
    ]
    points = plots.intervals(result.model, X, Y).collections[1].get_offsets()
    return [*(table.to_numpy(float) for table in tables), points]


@pytest.mark.parametrize(
    ("X", "expected_X", "features"),
    [
        (FRAME.to_dict("records"), FRAME, None),
        (add_unit("kg"), FRAME, None),
        (TOKENS, TEXTS, None),
        ([t[:4] for t in TOKENS], [" ".join(t[:4]) for t in TOKENS], Text()),
    ],
    ids=["records", "numeric strings", "token lists", "token lists of equal length"],
)
def test_analyses_match_plain_input(X, expected_X, features):
    results = zip(run_analyses(X, features), run_analyses(expected_X, features), strict=True)
    for actual, expected in results:
        assert_allclose(actual, expected, atol=1e-6)


def test_calibrated_curves_parse_numeric_strings():
    actual, expected = (
        analysis.learning_curves(X, Y, model=CalibratedNB(), sizes=[4, 30], repeats=1).mean()
        for X in (add_unit("kg"), FRAME)
    )
    assert_allclose(actual, expected)


@pytest.mark.parametrize("unit", ["kg", "%"])
def test_surface_parses_numeric_strings(unit):
    actual, expected = (
        plots.decision_surface(BayesianNB().fit(X, Y), X, Y) for X in (add_unit(unit), FRAME)
    )
    assert_allclose(actual.images[0].get_array(), expected.images[0].get_array(), atol=1e-6)


def test_unspaced_text_is_tokenized():
    phrases = "这家的菜味道很差", "服务态度非常好吃"
    X = [f"第{i}次点{phrases[k]}" for i, k in enumerate(Y)]
    result = compare(X, Y, baselines="logistic", calibrated=False)
    assert result.scores.loc[["predictive", "logistic"], "accuracy"].tolist() == [1, 1]
    assert analysis.learning_curves(X, Y, sizes=[10], repeats=1).mean("accuracy")["mean"][10] == 1


@pytest.mark.parametrize(
    ("X", "pipeline"),
    [
        (FRAME.to_dict("records"), make_pipeline(DictVectorizer(), DecisionTreeClassifier())),
        (pd.Series(TEXTS, name="text"), make_pipeline(CountVectorizer(), MultinomialNB())),
        (TOKENS, make_pipeline(CountVectorizer(analyzer=list), MultinomialNB())),
    ],
    ids=["records", "series", "token lists"],
)
def test_pipeline_receives_original_container(X, pipeline):
    for test_set in (), (X, Y):
        result = compare(X, Y, *test_set, baselines=pipeline, calibrated=False)
        assert result.scores.loc["Pipeline", "accuracy"] > 0.8


def test_bin_edges_exclude_held_out_rows():
    features = {"mass": Binned(4), "length": "drop"}
    sweep = analysis.prior_sweep(FRAME, Y, [1], features=features)
    train_indices = sweep.split["train"]
    expected = BayesianNB(features).fit(FRAME.iloc[train_indices], Y[train_indices])
    assert sweep.scores.loc[1, "log_evidence"] == pytest.approx(expected.log_evidence())


def test_subsample_with_two_distinct_values_stays_gaussian():
    X = np.array([0.0, 5, 0, 5] * 19 + [0.1, 5.1, 0.2, 5.2])[:, None]
    actual, expected = (
        analysis.learning_curves(X, Y, X + 0.3, Y, features=features, sizes=[4], repeats=2).mean()
        for features in (None, Gaussian())
    )
    assert_allclose(actual, expected)
