"""Columns are matched by name, and categories by value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesnb import BayesianNB, Categorical
from tests.datasets import make_mixed_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("column_count", [2, 5], ids=["numeric", "mixed"])
def test_columns_are_matched_by_name(estimator_class, column_count):
    X, y = make_mixed_data()
    X = X.iloc[:, :column_count]
    model = estimator_class().fit(X, y)
    assert_array_equal(model.predict_proba(X.iloc[:, ::-1].assign(extra=1)), model.predict_proba(X))
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(X.drop(columns="size"))


def test_predictions_are_invariant_to_category_encoding(estimator_class):
    X, y = make_mixed_data()
    model = estimator_class({"color": Categorical()}).fit(X, y)
    expected = model.predict_proba(X)
    reordered = X.assign(color=pd.Categorical(X["color"], list("kgrb")))
    assert_allclose(model.predict_proba(reordered), expected)
    codes = X.assign(color=X["color"].map({"r": 7, "g": 1_000_000, "b": 0, "k": -3}))
    assert_allclose(model.fit(codes, y).predict_proba(codes), expected, atol=1e-6)


def test_only_observed_categories_are_counted():
    y = [0, 0, 1, 1, 1]
    model = BayesianNB(Categorical()).fit(np.c_[[7, 7, 1_000_000, 1_000_000, 7]], y)
    assert model.table(0).shape == (2, 2)
    X = pd.DataFrame({"c": pd.Categorical(list("zzaaz"), ["z", "unused", "a"])})
    queries = pd.DataFrame({"c": pd.Categorical(list("za"), ["a", "z"])})
    expected = model.predict_proba([[7], [1e6]])
    assert_allclose(BayesianNB().fit(X, y).predict_proba(queries), expected)
