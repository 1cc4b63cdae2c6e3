"""Containers, row order and data types as Python programs pass them."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from bayesnb import BayesianNB, CalibratedNB, Categorical, Multinomial, Text, decisions


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.integers(2, size=60))
    colors = np.where(rng.random(60) < 0.2 + 0.6 * y, "red", "blue")
    return pd.DataFrame({"height": rng.normal(y), "color": colors}), y


def test_reordered_index_is_rejected(estimator_class, table):
    X, y = table
    model, shuffled = estimator_class().fit(X, y), y.sample(frac=1, random_state=0)
    calls = [
        model.fit,
        model.score,
        model.loo_proba,
        lambda X, y: decisions.PredictionSets(model, X, y),
        lambda X, y: decisions.risk_coverage(model, X, y),
        lambda X, y: BayesianNB().partial_fit(X, y),
        lambda X, y: CalibratedNB().fit_batches(lambda: [(X, y)]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"y\.loc\[X\.index\].*y\.to_numpy\(\)"):
            call(X, shuffled)
    with pytest.raises(ValueError, match=r"sample_weight\.loc\[X\.index\]"):
        model.fit(X, y, sample_weight=shuffled + 1)
    with pytest.raises(ValueError, match=r"groups\.loc\[X\.index\]"):
        CalibratedNB().fit(X, y, groups=shuffled)


def test_unrelated_index_is_matched_by_position(table):
    X, y = table
    expected = BayesianNB().fit(X, y).predict_proba(X)
    assert_allclose(BayesianNB().fit(X, y.set_axis(y.index + 7)).predict_proba(X), expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.to_dict("records"),
        lambda X: X.to_dict("list"),
        lambda X: X.to_dict("series"),
        lambda X: pd.Series(X.to_dict("records")),
        lambda X: np.array(X.to_dict("records")),
        lambda X: X.to_records(index=False),
    ],
)
def test_records_are_a_table(estimator_class, table, convert):
    X, y = table
    model = estimator_class().fit(convert(X), y)
    assert_allclose(model.predict_proba(convert(X)), estimator_class().fit(X, y).predict_proba(X))


def test_single_record_is_one_row(estimator_class, table):
    X, y = table
    model = estimator_class().fit(X, y)
    for row in X.iloc[3], X.iloc[3].to_dict(), [X.iloc[3]]:
        assert_allclose(model.predict_proba(row), model.predict_proba(X[3:4]))
    assert model.predict_summary(X.iloc[3]).index.tolist() == [3]
    assert_allclose(
        model.predict_proba({"height": 0.5}),
        model.predict_proba(X[:1].assign(height=0.5, color=None)),
    )
    with pytest.raises(ValueError, match=r"'height'.*'Height'"):
        model.predict({"Height": 0.5, "color": "red"})


@pytest.mark.parametrize("convert", [list, pd.Series, lambda rows: pd.DataFrame({"tags": rows})])
def test_token_lists_are_text(estimator_class, convert):
    rows = [["red", "apple"], ["old", "fast", "car"], ["a", "C++"], ["new york"], []]
    model = estimator_class().fit(convert(rows * 3), [0, 1, 0, 1, 1] * 3)
    words = model.explain(convert(rows)).dropna(subset="document_count")["value"]
    assert set(words) == {"red", "apple", "old", "fast", "car", "a", "c++", "new york"}
    assert model.predict(convert([["apple", "red"], ["car", "old"]])).tolist() == [0, 1]
    assert model.predict(convert(["a red apple", "the old car"])).tolist() == [0, 1]


def test_token_lists_of_one_length_are_text_if_named_so():
    model = BayesianNB(Text()).fit([["red", "apple"], ["fast", "car"]], [0, 1])
    assert model.predict([["apple"], ["old", "car", "too"]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("training_values", "queries"),
    [
        (["2", "4", "5more"], [2, 4]),
        (["2", "4", "5more"], [2.0, 4.0]),
        ([2, 4, 6], ["2", "4"]),
        (["01234", "02134", "10001"], [1234, 2134]),
        (["01234", "02134", "10001"], ["1234", "2134"]),
        (["True", "False", "unknown"], [True, False]),
        (["0.1", "0.7", "other"], np.float32([0.1, 0.7])),
        (
            list(pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"])),
            ["2020-01-01", "2021-01-01"],
        ),
    ],
)
def test_categories_match_across_data_types(estimator_class, training_values, queries):
    X = pd.DataFrame({"doors": training_values * 10})
    model = estimator_class({"doors": Categorical()}).fit(X, [0, 1, 2] * 10)
    assert_allclose(
        model.predict_proba(pd.DataFrame({"doors": queries})), model.predict_proba(X[:2])
    )


def test_categories_match_across_chunks_of_read_csv():
    text = "doors,y\n" + "5more,0\n2,1\n4,0\n4,0\n" + "2,1\n4,0\n" * 2
    model, whole = BayesianNB(), pd.read_csv(io.StringIO(text))
    for chunk in pd.read_csv(io.StringIO(text), chunksize=4):
        model.partial_fit(chunk[["doors"]], chunk["y"])
    expected = BayesianNB().fit(whole[["doors"]], whole["y"])
    pd.testing.assert_frame_equal(model.table("doors"), expected.table("doors"))


def test_ambiguous_category_is_rejected():
    model = BayesianNB().fit(pd.DataFrame({"version": ["1.1", "1.10", "beta"] * 4}), [0, 1, 2] * 4)
    with pytest.raises(ValueError, match=r"'version'.*'1\.1' or '1\.10'"):
        model.predict(pd.DataFrame({"version": [1.1]}))


@pytest.mark.parametrize("scale", [1.5, np.pi])
@pytest.mark.parametrize("rate", [0.05, 2.0])
def test_scaled_sparse_counts_are_multinomial(estimator_class, scale, rate):
    X = sparse.csr_array(np.random.default_rng(0).poisson(rate, (60, 40))) * scale
    assert set(estimator_class().fit(X, np.arange(60) % 2).describe()["family"]) == {"Multinomial"}


def test_unnormalized_tfidf_is_multinomial(sms):
    X, y = TfidfVectorizer(norm=None).fit_transform(sms[0]["text"]), sms[1]
    expected = BayesianNB(Multinomial()).fit(X, y).predict_proba(X[:99])
    assert_allclose(BayesianNB().fit(X, y).predict_proba(X[:99]), expected)


def test_sparse_measurements_beside_indicators_are_not_counts():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(50, 9, 80), np.eye(30)[rng.integers(30, size=80)]]
    families = BayesianNB().fit(sparse.csr_array(X), np.arange(80) % 2).describe()["family"]
    assert families[0] == "Gaussian"
