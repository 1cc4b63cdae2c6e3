"""An analysis gives the result of the estimator in ``model=``, or an error with the remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bayesnb import BayesianNB, CalibratedNB, compare
from bayesnb.analysis import check_assumptions, learning_curves, prior_sweep

Y = np.arange(120) % 2
X = np.tile(np.random.default_rng(0).normal(Y)[:, None], 8)


class SquaringNB(BayesianNB):
    def fit(self, X, y):
        return super().fit(X**2, y)

    def predict_proba(self, X, estimate="predictive"):
        return super().predict_proba(X**2, estimate)


class NamedNB(BayesianNB):
    def __init__(self, name="default", class_alpha=1.0):
        super().__init__(class_alpha=class_alpha)
        self.name = name


@pytest.mark.parametrize("model", [CalibratedNB(class_alpha=9), SquaringNB(), NamedNB("a", 9)])
def test_learning_curves_score_the_given_estimator(model):
    curves = learning_curves(X[:80], Y[:80], X[80:], Y[80:], model=model, sizes=[4, 80], repeats=1)
    assert not hasattr(model, "classes_")
    model.fit(X[:80], Y[:80])
    for estimate in "mean", "predictive":
        expected = log_loss(Y[80:], model.predict_proba(X[80:], estimate))
        assert curves.mean().loc[80, estimate] == pytest.approx(expected)


def test_calibrated_curves_use_the_families_of_the_whole_table():
    y = np.repeat([0, 1], 100)
    table = pd.DataFrame({"id": np.arange(200), "noise": np.random.default_rng(0).normal(size=200)})
    curves = learning_curves(table, y, model=CalibratedNB(), sizes=[10], repeats=3)
    assert curves.mean("accuracy").loc[10, "predictive"] < 0.65


def test_compare_scores_the_estimates_of_a_calibrated_model(tmp_path):
    result = compare(X[:80], Y[:80], X[80:], Y[80:], model=CalibratedNB(), calibrated=False)
    expected = CalibratedNB().fit(X[:80], Y[:80])
    assert_allclose(result.probabilities("map"), expected.predict_proba(X[80:], "map"))
    result = compare(X, Y, model=CalibratedNB())
    losses = result.scores["log_loss"]
    assert losses["predictive"] == pytest.approx(losses["calibrated"], abs=0.05)
    assert result.least_certain.eval("lower < probability < upper").all()
    result.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "CalibratedNB on 120 rows" in page and "BayesianNB is sufficient" not in page


def test_compare_keeps_a_subclass_and_its_settings():
    result = compare(X, Y, model=NamedNB("a", 9))
    assert (type(result.model), result.model.name, result.calibrated.class_alpha) == (
        NamedNB,
        "a",
        9,
    )


@pytest.mark.parametrize(
    ("function", "model", "remedy"),
    [
        (prior_sweep, CalibratedNB(), "conjugate_"),
        (check_assumptions, CalibratedNB(), "conjugate_"),
        (prior_sweep, SquaringNB(), "learning_curves"),
        (check_assumptions, SquaringNB(), "learning_curves"),
        (compare, SquaringNB(), "baselines"),
    ],
)
def test_unsupported_estimator_is_rejected(function, model, remedy):
    with pytest.raises(TypeError, match=remedy):
        function(X, Y, model=model)
