"""`remove_rows`."""

import pickle
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    Text,
    load,
)

FEATURES = {
    ("height", "level"): Gaussian(),
    ("x", "z"): MultivariateGaussian(),
    "income": LogNormal(),
    "dose": Hurdle(LogNormal()),
    "visits": Hurdle(Poisson()),
    "calls": Poisson(),
    "color": Categorical(),
    "deck": Categorical(parent="cabin"),
    "flag": Bernoulli(),
    "age": Binned([-0.5, 0.5]),
    ("a", "b"): Multinomial(),
    "review": Text(),
    "note": Text(presence=True),
}


def make_data(row_count, seed=0, missing_fraction=0.1):
    rng, n = np.random.default_rng(seed), row_count
    words = [f"w{index}" for index in range(12)]
    X = pd.DataFrame(
        {name: rng.normal(size=n) for name in ("x", "z", "age")}
        | {name: rng.poisson(1.0, n) for name in ("visits", "calls", "a", "b", "level")}
        | {name: rng.choice(list("pqrstu"), n) for name in ("color", "deck", "cabin")}
        | {name: [" ".join(rng.choice(words, 2)) for _ in range(n)] for name in ("review", "note")}
        | {"height": rng.normal(170, 9, n), "income": rng.lognormal(9, 1, n)}
        | {"flag": rng.integers(0, 2, n)}
        | {"dose": rng.lognormal(size=n) * rng.integers(0, 2, n)}
    )
    return X.mask(rng.random(X.shape) < missing_fraction), rng.choice(["no", "yes", "maybe"], n)


def fit_model(X, y, weights=None):
    features = FEATURES | {"cabin": Categorical()}
    return BayesianNB(features, missing_indicators=["x"]).partial_fit(X, y, sample_weight=weights)


def read_archive_bytes(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.integers(1, 20), st.integers(1, 15), st.booleans(), st.booleans())
def test_removal_equals_refit(seed, kept_count, removed_count, is_weighted, is_stepwise):
    X, y = make_data(kept_count + removed_count, seed)
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) ** is_weighted
    model, removed = fit_model(X, y, weights), np.arange(kept_count, len(y))
    for rows in np.array_split(removed, min(3, removed_count) if is_stepwise else 1):
        model.remove_rows(X.iloc[rows], y[rows], weights[rows])
    expected = fit_model(X[:kept_count], y[:kept_count], weights[:kept_count])
    assert_array_equal(model.classes_, expected.classes_)
    pd.testing.assert_frame_equal(model.describe(), expected.describe())
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-7)
    assert model.log_evidence() == pytest.approx(expected.log_evidence(), rel=1e-7)


def test_inferred_model_equals_refit_after_loading_and_continues(titanic, tmp_path):
    X, y = titanic
    BayesianNB().fit(X, y).save(tmp_path / "model.bnb")
    for model in BayesianNB().fit(X, y), load(tmp_path / "model.bnb"):
        original = model.predict_proba(X)
        model.remove_rows(X[700:], y[700:])
        assert_allclose(model.predict_proba(X), BayesianNB().fit(X[:700], y[:700]).predict_proba(X))
        assert_allclose(model.partial_fit(X[700:], y[700:]).predict_proba(X), original)


@pytest.mark.parametrize("family", [None, Gaussian(), Bernoulli(), Categorical(), Multinomial()])
def test_sparse_rows_and_partial_weights(family):
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.poisson(0.5, (40, 5)).astype(float)), np.arange(40) % 2
    model = BayesianNB(family).fit(X, y, np.full(40, 3.0))
    for _ in range(3):
        model.remove_rows(X[30:], y[30:])
    expected = BayesianNB(family).fit(X[:30], y[:30], np.full(30, 3.0))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("is_inferred", [False, True])
def test_file_and_pickle_have_no_value_of_removed_row(is_inferred, tmp_path):
    X, y = make_data(45, missing_fraction=0)
    X, y = X.assign(review=X["review"] + " and some more words"), y.astype(object)
    texts = {name: f"secret{name}" for name in ("color", "deck", "cabin", "review", "note")}
    numbers = {"height": 251.375, "income": 987654.25, "level": 4321.0}
    X.loc[44, list(texts | numbers)], y[44] = list((texts | numbers).values()), "secretclass"
    X = X.astype(dict.fromkeys(["color", "deck", "note"], "category"))
    model = BayesianNB().fit(X, y) if is_inferred else fit_model(X, y)
    patterns = [b"secret", *(struct.pack("d", v) for v in [*numbers.values(), np.log(987654.25)])]
    before = read_archive_bytes(model, tmp_path / "model.bnb")
    assert sum(pattern in before for pattern in patterns) >= 4
    model.remove_rows(X[44:], y[44:])
    for content in read_archive_bytes(model, tmp_path / "model.bnb"), pickle.dumps(model):
        assert [pattern for pattern in patterns if pattern in content] == []
    assert_array_equal(load(tmp_path / "model.bnb").predict_proba(X), model.predict_proba(X))


def test_declared_values_remain_and_emptied_columns_are_dropped(tmp_path):
    X = pd.DataFrame({"c": ["a", "b", "a"], "t": [None, "rare word", None], "k": [None, "u", None]})
    features = {"c": Categorical(categories=["a", "b"]), "t": Text(), "k": Categorical()}
    model = BayesianNB(features).partial_fit(X, [0, 1, 0], classes=[0, 1])
    model.remove_rows(X[1:2], [1]).save(tmp_path / "model.bnb")
    model = load(tmp_path / "model.bnb")
    assert model.classes_.tolist() == [0, 1]
    assert list(model.table("c")) == ["a", "b"]
    assert model.describe()["family"].tolist() == ["Categorical", "drop", "drop"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"color": "z"}, "'z' in column 'color', which no training row has"),
        ({"deck": "z"}, "'z' in column 'deck'"),
        ({"review": "unknown"}, "'unknown' in column 'review'"),
        ({"review": "w1 " * 50}, "more of 'w1' in column 'review'"),
        ({"height": 500.0}, "column 'height'"),
        ({"x": 40.0}, "column 'x'"),
        ({"calls": 900}, "column 'calls'"),
        ({"visits": 900}, "column 'visits'"),
        ({"income": np.nan}, "column 'income'"),
        ({"color": None}, "column 'color'"),
        ({"label": "other"}, "the class 'other'"),
        ({"weight": 99}, "a weight of 99"),
    ],
)
def test_unfitted_row_is_an_error_that_changes_nothing(changes, message):
    X, y = make_data(30, missing_fraction=0)
    model, changes = fit_model(X, y), dict(changes)
    label, weight = changes.pop("label", y[0]), changes.pop("weight", 1)
    expected = model.statistics_, model.model_
    with pytest.raises(ValueError, match=f"must be rows that were fitted; got .*{message}"):
        model.remove_rows(X[:1].assign(**changes), [label], [weight])
    assert (model.statistics_, model.model_) == expected


def test_last_row_of_a_class_must_match_and_one_row_must_remain():
    X, y = np.array([[1.0], [2.0], [4.0], [3.0]]), [0, 0, 0, 1]
    model = BayesianNB(Gaussian()).fit(X, y)
    with pytest.raises(ValueError, match="column 0 of the class 1"):
        model.remove_rows([[2.5]], [1])
    with pytest.raises(ValueError, match="at least one training row"):
        model.remove_rows(X, y)


@pytest.mark.parametrize("family", [Gaussian(), MultivariateGaussian()])
@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9, 1e15, 1e100])
def test_removed_outlier_gives_the_refit_or_an_error(family, offset, outlier):
    y = np.arange(201) % 2
    X = np.random.default_rng(0).normal(offset + y[:, None], size=(201, 2))
    X[200, 0] += outlier
    model = BayesianNB(family).fit(X, y)
    if outlier > (1e3 if offset else 1e6):
        with pytest.raises(ValueError, match="Call fit on the remaining rows"):
            model.remove_rows(X[200:], y[200:])
        return
    expected = BayesianNB(family).fit(X[:200], y[:200]).predict_proba(X[:200])
    assert_allclose(model.remove_rows(X[200:], y[200:]).predict_proba(X[:200]), expected, atol=1e-4)


def test_two_valued_column_that_becomes_constant_is_dropped():
    X, y = pd.DataFrame({"v": [0.1, 0.1, 0.7, 0.1], "w": [1.0, 2.0, 3.0, 5.0]}), [0, 1, 1, 0]
    model = BayesianNB().fit(X, y).remove_rows(X[2:3], [1])
    assert model.describe().loc["v"].tolist() == ["drop", "a single value"]


@pytest.mark.parametrize("outlier", [1e9, 1e15, 1e30])
def test_outliers_in_every_class_do_not_make_a_column_constant(outlier):
    X, y = np.random.default_rng(0).normal(size=(60, 1)), np.arange(60) % 2
    X[-2:] = outlier
    with pytest.raises(ValueError, match="Call fit on the remaining rows"):
        BayesianNB().fit(X, y).remove_rows(X[-2:], y[-2:])
