"""`partial_fit` and `merge`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesnb import BayesianNB, Binned, Poisson
from tests.datasets import make_gaussian_data, make_mixed_data


@pytest.mark.parametrize("is_sorted_by_class", [False, True])
def test_single_row_batches_equal_one_fit(is_sorted_by_class):
    X, y = make_mixed_data(80)
    X = X.assign(
        row=np.arange(80),
        size=X["size"].mask(X.index % 2 == 0),
        color=X["color"].mask(X.index % 3 == 0),
    )
    model = BayesianNB()
    for row in np.argsort(y) if is_sorted_by_class else np.random.default_rng(0).permutation(80):
        model.partial_fit(X.iloc[[row]], y[[row]])
    assert_allclose(model.predict_proba(X), BayesianNB().fit(X, y).predict_proba(X))


def test_new_class_is_rejected_only_if_classes_were_declared():
    X, y, _ = make_gaussian_data(80)
    assert BayesianNB().fit(X, y).partial_fit(X[:1], [-4]).classes_.tolist() == [-4, 0, 1]
    model = BayesianNB().partial_fit(X, y, classes=[0, 1, 2])
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="label 7"):
        model.partial_fit(X[:2], [1, 7])
    assert_array_equal(model.predict_proba(X), expected)


def test_merge_rejects_different_bin_edges_or_families():
    X, y = np.arange(40.0)[:, None] ** 2, np.arange(40) % 2
    model = BayesianNB(Binned(4)).fit(X[:20], y[:20])
    with pytest.raises(ValueError, match="different bin edges for column 0"):
        model.merge(BayesianNB(Binned(4)).fit(X[20:], y[20:]))
    with pytest.raises(ValueError, match="read column 0 differently"):
        model.merge(BayesianNB(Poisson()).fit(X, y))


def test_partial_fit_keeps_bin_edges():
    X, y = np.arange(40.0)[:, None] ** 2, np.arange(40) % 2
    model = BayesianNB(Binned(4)).fit(X[:20], y[:20])
    expected = list(model.table(0))
    assert list(model.partial_fit(X, y).table(0)) == expected
