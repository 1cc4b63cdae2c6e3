"""Saving and loading preserve a model."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from bayesnb import BayesianNB, CalibratedNB, Categorical, Text, load
from bayesnb.decisions import estimate_prevalence
from tests.datasets import make_mixed_data


def save_and_load(model, directory):
    model.save(directory / "model.bnb")
    return load(directory / "model.bnb")


def fit_in_memory(model, X, y):
    return model.fit(X, y)


def fit_on_dask(model, X, y):
    return model.fit(dd.from_pandas(X, 3), dd.from_pandas(pd.Series(y), 3))


def fit_and_adjust_prevalence(model, X, y):
    return estimate_prevalence(model.fit(X, y), X[y != y[0]], draws=10).model


def fit_incrementally(model, X, y):
    return model.partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:])


def fit_and_merge(model, X, y):
    return model.fit(X[:40], y[:40]).merge(BayesianNB().fit(X[40:], y[40:]))


def fit_from_batches(model, X, y):
    return model.fit_batches(lambda: [(X[:40], y[:40]), (X[40:], y[40:])])


def fit_and_get_conjugate(model, X, y):
    return model.fit(X, y).conjugate_


def fit_and_merge_conjugate(model, X, y):
    return model.fit(X[:40], y[:40]).conjugate_.merge(BayesianNB().fit(X[40:], y[40:]))


@pytest.mark.parametrize(
    ("estimator_class", "build_model"),
    [
        *(
            (estimator_class, build_model)
            for estimator_class in (BayesianNB, CalibratedNB)
            for build_model in (fit_in_memory, fit_on_dask, fit_and_adjust_prevalence)
        ),
        (BayesianNB, fit_incrementally),
        (BayesianNB, fit_and_merge),
        (CalibratedNB, fit_from_batches),
        (CalibratedNB, fit_and_get_conjugate),
        (CalibratedNB, fit_and_merge_conjugate),
    ],
)
def test_loaded_model_predicts_identically(estimator_class, build_model, tmp_path):
    X, y = make_mixed_data()
    X = X.assign(row=np.arange(len(X)))
    model = build_model(estimator_class(), X, y)
    loaded = save_and_load(model, tmp_path)
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert_frame_equal(loaded.predict_summary(X), model.predict_summary(X), check_exact=True)
    assert_frame_equal(loaded.explain(X[:3]), model.explain(X[:3]))
    assert_frame_equal(loaded.describe(), model.describe())


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        pd.Series(["=1", "예"]),
        np.array([False, True]),
        np.array([5, 9], np.int8),
        np.array([-1, 1]),
        [-1.0, 1.0],
        pd.Series(pd.cut([1, 9], [0, 5, np.inf])),
        pd.to_datetime(["2020-01-01", "2021-01-01"]),
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        [Decimal(1), Decimal(2)],
    ],
)
def test_labels_and_categories_keep_values_and_dtype(estimator_class, labels, tmp_path):
    X = pd.DataFrame({("tuple", 1): labels})
    model = estimator_class(Categorical()).fit(X, labels)
    loaded = save_and_load(model, tmp_path)
    assert loaded.predict(X).dtype == model.classes_.dtype
    assert loaded.predict(X).tolist() == model.classes_.tolist()
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_parameters_are_preserved(estimator_class, tmp_path):
    features = {"t": Text(alpha={"x": {"aa": 2.0}}, ngram_range=(1, 2)), "u": "drop"}
    model = estimator_class(features, {"x": 3.0}, {"x": 0.1, "y": 0.9}, random_state=7, n_jobs=1)
    model.fit(pd.DataFrame({"t": ["aa bb", "bb"], "u": [1, 2]}), ["x", "y"])
    assert save_and_load(model, tmp_path).get_params() == model.get_params()


def test_failed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "model.bnb"
    path.write_bytes(b"existing")
    model = BayesianNB(Categorical()).fit(pd.DataFrame({"c": [frozenset("a"), "b"]}), [0, 1])
    with pytest.raises(ValueError, match="frozenset"):
        model.save(path)
    assert path.read_bytes() == b"existing"
    assert list(tmp_path.iterdir()) == [path]
