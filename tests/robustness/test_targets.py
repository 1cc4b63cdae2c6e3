"""Labels and sample weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.datasets import make_mixed_data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [5, 9], [-1, 1], [2.0, 3.0], ["one", "one"]], ids=str
)
def test_predictions_preserve_label_values_and_dtype(estimator_class, labels):
    y = np.repeat(labels, 3)
    predictions = estimator_class().fit([[0], [1], [2], [7], [8], [9]], y).predict([[1], [8]])
    assert predictions.tolist() == labels
    assert predictions.dtype == y.dtype


@pytest.mark.parametrize(
    "y", [["a", None], [True, None], [1, np.nan], pd.array([1, pd.NA]), ["a", np.nan]]
)
def test_missing_label_is_rejected(estimator_class, y):
    with pytest.raises(ValueError, match="y must not contain missing values; got NaN at row 1"):
        estimator_class().fit([[0], [1]], y)


@pytest.mark.parametrize("label", ["class 0", "new class"])
def test_row_with_zero_weight_is_ignored(estimator_class, label):
    X, y = make_mixed_data(80)
    extended = pd.concat([X, X[:1].assign(size=1e8, color="mauve", note="zzz")])
    model = estimator_class().fit(extended, [*y, label], [1] * 80 + [0])
    expected = estimator_class().fit(X, y).predict_proba(extended)
    assert_allclose(model.predict_proba(extended), expected)


def test_negative_weight_is_rejected(estimator_class):
    with pytest.raises(ValueError, match=r"sample_weight .*non-negative; got -3\.0 at row 79"):
        estimator_class().fit(*make_mixed_data(80), [1] * 79 + [-3])
