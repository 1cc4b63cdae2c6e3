import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianNB, MultivariateGaussian
from bayesnb.decisions import estimate_prevalence
from tests.datasets import sample_shifted_classes

pytestmark = pytest.mark.parametrize("family", [None, MultivariateGaussian()], ids=str)


def test_prevalence_of_separable_classes_is_dirichlet(family):
    rng = np.random.default_rng(0)
    model = BayesianNB(family).fit(*sample_shifted_classes(rng, 200, shift=30))
    X, y = sample_shifted_classes(rng, 40, (0.8, 0.2), shift=30)
    actual = estimate_prevalence(model, X, draws=2000).table.loc[1]
    posterior = stats.beta(y.sum() + 1, 41 - y.sum())
    expected = [posterior.mean(), *posterior.interval(0.9)]
    assert_allclose(actual[["prevalence", "lower", "upper"]], expected, atol=0.01)


def test_interval_covers_label_shift_and_adjustment_improves_accuracy(estimator_class, family):
    rng, is_covered, accuracy_gains = np.random.default_rng(0), [], []
    for _ in range(30):
        prevalence = rng.uniform(0.05, 0.3)
        model = estimator_class(family).fit(*sample_shifted_classes(rng, 300))
        X, y = sample_shifted_classes(rng, 500, (1 - prevalence, prevalence))
        result = estimate_prevalence(model, X, draws=80)
        is_covered.append(result.table.loc[1, "lower"] < prevalence < result.table.loc[1, "upper"])
        accuracy_gains.append(result.model.score(X, y) - model.score(X, y))
    assert np.mean(is_covered) >= 0.8
    assert np.mean(accuracy_gains) > 0.05
