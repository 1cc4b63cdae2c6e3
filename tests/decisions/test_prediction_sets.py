import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, MultivariateGaussian
from bayesnb.decisions import PredictionSets
from tests.datasets import sample_shifted_classes


def measure_coverage(model, per_class, copy_count):
    """Return the mean coverage of 90% sets, overall or by class, on data with copied columns."""
    rng, class_probabilities, coverages = np.random.default_rng(0), (0.7, 0.2, 0.1), []
    for _ in range(8):
        X, y = sample_shifted_classes(rng, 400, class_probabilities)
        X_test, y_test = sample_shifted_classes(rng, 1000, class_probabilities)
        X, X_test = np.tile(X, copy_count), np.tile(X_test, copy_count)
        sets = PredictionSets(model.fit(X, y), X, y, 0.9, per_class)
        is_covered = sets.predict(X_test).to_numpy()[np.arange(1000), y_test]
        by_class = np.bincount(y_test, is_covered) / np.bincount(y_test)
        coverages.append(by_class if per_class else is_covered.mean())
    return np.mean(coverages, axis=0)


@pytest.mark.parametrize("per_class", [False, True])
def test_coverage_holds_with_duplicate_columns(estimator_class, per_class):
    assert_allclose(measure_coverage(estimator_class(), per_class, 4), 0.91, atol=0.035)


@pytest.mark.parametrize("copy_count", [1, 4])
def test_coverage_holds_for_multivariate_gaussian(estimator_class, copy_count):
    model = estimator_class(MultivariateGaussian())
    assert_allclose(measure_coverage(model, False, copy_count), 0.91, atol=0.035)
    # A set always contains the predicted class, so the majority class can exceed the target.
    assert measure_coverage(model, True, copy_count).min() > 0.875


def test_predict_raises_after_model_is_refitted():
    X, y = sample_shifted_classes(np.random.default_rng(0), 30)
    sets = PredictionSets(model := BayesianNB().fit(X, y), X, y)
    model.partial_fit(X, y)
    with pytest.raises(ValueError, match="fitted again"):
        sets.predict(X)
