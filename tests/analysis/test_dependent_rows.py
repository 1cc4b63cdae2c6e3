"""Copied and grouped rows are held out together, and labels stay with their rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from bayesnb import BayesianNB, CalibratedNB, Gaussian, compare, plots
from bayesnb.analysis import check_assumptions, learning_curves, prior_sweep

SUBJECT_INDICES = np.tile(np.arange(60), 4)


@pytest.fixture(params=["copies", "groups"])
def noise_data(request):
    """X, y and groups of 60 subjects with four rows each; y is independent of X."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 40))[SUBJECT_INDICES], SUBJECT_INDICES % 2
    if request.param == "copies":
        return X, y, None
    return X + rng.normal(0, 0.05, X.shape), y, [f"subject {i}" for i in SUBJECT_INDICES]


@pytest.mark.parametrize("model", [BayesianNB(), CalibratedNB()])
def test_compare_reports_chance_accuracy_on_noise(noise_data, model):
    X, y, groups = noise_data
    baselines = ["knn", DecisionTreeClassifier()]
    result = compare(X, y, model=model, groups=groups, cv=groups and 3, baselines=baselines)
    assert result.scores["accuracy"].max() < 0.7
    assert "together, in 60 groups" in " ".join(result.findings)


def test_least_certain_intervals_exclude_the_whole_group(noise_data):
    X, y, groups = noise_data
    family = Gaussian(0, 1, 2, 2)
    result = compare(X, y, features=family, groups=groups, calibrated=False)
    row, record = next(result.least_certain.iterrows())
    is_training = SUBJECT_INDICES[row] != SUBJECT_INDICES
    if groups is not None:
        [train] = (train for train, test in result.splits if row in test)
        is_training &= np.isin(np.arange(240), train)
    bounds = BayesianNB(family).fit(X[is_training], y[is_training]).predict_interval(X[[row]])
    assert_allclose(record[["lower", "upper"]], np.array(bounds)[:, 0, int(record["predicted"])])


def test_standard_errors_count_groups(noise_data):
    X, y, groups = noise_data
    result = compare(X, y, groups=groups, calibrated=False)
    losses = [
        -np.log(result.probabilities(e).to_numpy()[range(240), y]) for e in ("mean", "predictive")
    ]
    expected = pd.Series(np.subtract(*losses)).groupby(SUBJECT_INDICES).mean().sem()
    assert result.differences.loc["mean", "log_loss_se"] == pytest.approx(expected)


def test_learning_curves_report_chance_accuracy_on_noise(noise_data):
    X, y, groups = noise_data
    assert learning_curves(X, y, groups=groups, repeats=5).mean("accuracy").max(axis=None) < 0.65


def test_prior_sweep_does_not_split_groups(noise_data):
    X, y, groups = noise_data
    sweep = prior_sweep(
        X, y, [1, 30], features=Gaussian(0, 1, 2, 2), groups=groups, cv=groups and 3
    )
    subjects = {name: set(SUBJECT_INDICES[rows]) for name, rows in sweep.split.items()}
    assert list(map(len, subjects.values())) == ([40, 8, 20] if groups else [48, 6, 6])
    assert not subjects["test"] & (subjects["train"] | subjects["validation"])
    assert sweep.scores[["validation", "loo", "test"]].min(axis=None) > np.log(2)
    if groups is None:
        train = sweep.split["train"]
        model = BayesianNB(Gaussian(0, 30, 60, 60)).fit(X[train], y[train])
        held_out = model.loo_proba(X[train], y[train], groups="copies")
        assert sweep.scores.loc[30, "loo"] == pytest.approx(log_loss(y[train], held_out))


def test_dependence_check_ignores_copies():
    X = np.random.default_rng(0).normal(size=(60, 20))[SUBJECT_INDICES]
    assert not check_assumptions(X, SUBJECT_INDICES % 2).dependence["dependent"].any()


@pytest.mark.parametrize("function", [compare, learning_curves, prior_sweep])
def test_single_group_is_rejected(mixed_data, function):
    with pytest.raises(ValueError, match="groups"):
        function(*mixed_data, groups=np.zeros(120))


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, reordered: compare(X, reordered),
        lambda X, y, reordered: compare(X, y, X, reordered),
        lambda X, y, reordered: compare(X, y, groups=reordered),
        lambda X, y, reordered: learning_curves(X, reordered),
        lambda X, y, reordered: learning_curves(X, y, X, reordered),
        lambda X, y, reordered: prior_sweep(X, reordered),
        lambda X, y, reordered: check_assumptions(X, reordered),
        lambda X, y, reordered: BayesianNB().fit(X, y).score(X, reordered),
        lambda X, y, reordered: CalibratedNB().fit(X, y).score(X, y, reordered.eq("a")),
        lambda X, y, reordered: plots.intervals(BayesianNB().fit(X, y), X, reordered),
        lambda X, y, reordered: plots.decision_surface(
            BayesianNB().fit(X, y), X, reordered, columns=("size", "visits")
        ),
    ],
)
def test_reordered_labels_are_rejected(mixed_data, call):
    X, y = mixed_data
    with pytest.raises(ValueError, match="another order"):
        call(X, y, y.sort_values())
