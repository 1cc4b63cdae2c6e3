"""Missing values, and values that training did not contain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB
from tests.datasets import make_mixed_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
MISSING_VALUES = [np.nan, None, pd.NA, pd.NaT]


def test_unseen_values_are_treated_as_missing_and_counted(estimator_class):
    X, y = make_mixed_data()
    model, rows = estimator_class().fit(X.assign(empty=np.nan), y), X[:3].assign(empty=1.0)
    unseen = rows.assign(color="mauve", note="zzz " + rows["note"] + " zzz qqq")
    assert_allclose(model.predict_proba(unseen), model.predict_proba(rows.assign(color=None)))
    counts = model.predict_summary(unseen)[["unseen_categories", "unknown_words"]]
    assert counts.to_numpy().tolist() == [[1, 3]] * 3


def test_row_of_missing_values_gets_class_prior_without_indicators(estimator_class):
    X, y = make_mixed_data(91)
    row = pd.DataFrame([[pd.NA, None, np.nan, pd.NaT, None]], columns=X.columns)
    model = estimator_class(missing_indicators=None).fit(X, y)
    assert_allclose(model.predict_proba(row), [np.array([32, 31, 31]) / 94])


@pytest.mark.parametrize("missing_value", MISSING_VALUES, ids=str)
def test_missing_column_equals_dropped_column(missing_value):
    X, y = make_mixed_data()
    for column in X:
        expected = BayesianNB().fit(X.drop(columns=column), y).predict_proba(X)
        masked = X.assign(**{column: missing_value})
        assert_allclose(BayesianNB().fit(X, y).predict_proba(masked), expected)
        assert_allclose(BayesianNB().fit(masked, y).predict_proba(X), expected)


@pytest.mark.parametrize("missing_value", MISSING_VALUES, ids=str)
def test_training_row_of_missing_values_does_not_change_likelihood(missing_value):
    X, y = make_mixed_data(80, class_count=2)
    masked, is_complete = X.astype(object), np.arange(80) % 7 > 0
    masked.iloc[::7] = missing_value
    model = BayesianNB(class_prior=dict.fromkeys(y, 0.5))
    expected = model.fit(X[is_complete], y[is_complete]).predict_proba(X)
    assert_allclose(model.fit(masked, y).predict_proba(X), expected)
