"""scikit-learn's estimator conventions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesnb import BayesianNB, CalibratedNB, Categorical, MultivariateGaussian, Text
from tests.datasets import MESSAGE_LABELS, MESSAGES, make_gaussian_data
from tests.reference_models import REFERENCES, Simulation


def get_expected_failures(estimator):
    if not isinstance(estimator, CalibratedNB):
        return {}
    reason = "tuning holds out a row's whole weight, but repeated rows one at a time"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason)


@parametrize_with_checks(
    [BayesianNB(), CalibratedNB()], expected_failed_checks=get_expected_failures
)
def test_estimator_passes_check(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Otherwise the array API check is skipped.
    check(estimator)


def test_grid_search_tunes_family_options(penguins):
    model = BayesianNB({"island": Categorical(), "year": "drop"})
    grid = {"features__island__alpha": [1e4, 0.1], "features__year": ["drop", Categorical()]}
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=3).fit(*penguins)
    assert search.best_estimator_.features["island"] == Categorical(alpha=0.1)
    assert model.features["island"] == Categorical()
    with pytest.raises(ValueError, match="features__island__beta"):
        model.set_params(features__island__beta=2)


def test_pipeline_supports_clone_and_pickle():
    pipeline = make_pipeline(TfidfVectorizer(), BayesianNB()).fit(MESSAGES, MESSAGE_LABELS)
    assert set(pipeline[-1].describe()["family"]) == {"Multinomial"}
    for copy in clone(pipeline).fit(MESSAGES, MESSAGE_LABELS), pickle.loads(pickle.dumps(pipeline)):
        assert_array_equal(copy.predict_proba(MESSAGES), pipeline.predict_proba(MESSAGES))


@pytest.mark.parametrize("name", REFERENCES)
def test_every_family_supports_clone_and_pickle(estimator_class, name):
    simulation = Simulation(REFERENCES[name], 30, seed=0, is_balanced=True)
    X, y = simulation.X, simulation.y
    model = estimator_class(simulation.features).fit(X, y)
    expected = model.predict_proba(X)
    for copy in clone(model).fit(X, y), pickle.loads(pickle.dumps(model)):
        assert repr(copy.features) == repr(model.features)
        assert_allclose(copy.predict_proba(X), expected, rtol=0, atol=1e-14)


def test_set_params_replaces_family(estimator_class):
    assert estimator_class(Text()).set_params(features__alpha=3).features == Text(alpha=3)


@pytest.mark.parametrize("options", [{"kappa": 50.0}, {"scale": np.diag([9.0, 90.0])}], ids=str)
def test_set_params_changes_multivariate_gaussian_prior(estimator_class, options):
    X, y, _ = make_gaussian_data(30, 2)
    model = estimator_class({(0, 1): MultivariateGaussian()})
    default_probabilities = model.fit(X, y).predict_proba(X)
    model.set_params(**{f"features__(0, 1)__{name}": value for name, value in options.items()})
    expected = estimator_class(MultivariateGaussian(**options)).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(X, y).predict_proba(X), expected)
    assert np.abs(expected - default_probabilities).max() > 0.01
