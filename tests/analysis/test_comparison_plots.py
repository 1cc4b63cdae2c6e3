"""ROC curves, precision-recall curves and reliability diagrams."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.svm import LinearSVC

from bayesnb import compare, plots
from bayesnb.plots.calibration_bins import compute_calibration_bins
from tests.analysis.conftest import make_mixed_data
from tests.analysis.test_plots import get_legend_labels

RNG = np.random.default_rng(0)
Y = np.where(RNG.random(600) < 0.1, "died", "survived")
X = RNG.normal((Y == "died")[:, None] * [1.0, 0.5]).round(1)  # Rounding ties some rows.
WEIGHTS = RNG.uniform(0.2, 3, 600)


def draw_plot(plot, *arguments, **options):
    return plot(*arguments, ax=Figure().subplots(), **options)


@pytest.fixture(scope="module")
def multiclass():
    return compare(*make_mixed_data(), calibrated=False)


@pytest.mark.parametrize(
    ("weights", "label"), [(None, None), (WEIGHTS, None), (WEIGHTS, "survived")]
)
def test_curves_match_scikit_learn(weights, label):
    result = compare(X, Y, calibrated=False, sample_weight=weights)
    arguments = (label or "died") == Y, result.probabilities()[label or "died"]
    ax = draw_plot(plots.plot_roc, result, label=label)
    assert_allclose(
        ax.lines[0].get_data(), metrics.roc_curve(*arguments, sample_weight=weights)[:2]
    )
    auc = metrics.roc_auc_score(*arguments, sample_weight=weights)
    assert get_legend_labels(ax) == [f"predictive (AUC {auc:.3f})", "chance"]
    ax = draw_plot(plots.plot_precision_recall, result, label=label)
    precision, recall, _ = metrics.precision_recall_curve(*arguments, sample_weight=weights)
    assert_allclose(ax.lines[0].get_data(), [recall, precision])
    expected = metrics.average_precision_score(*arguments, sample_weight=weights)
    x, y = ax.lines[0].get_path().vertices.T  # The area under the steps, as drawn.
    assert -np.trapezoid(y, x) == pytest.approx(expected)
    assert f"{expected:.3f}" in get_legend_labels(ax)[0]
    assert_allclose(ax.lines[1].get_ydata(), np.average(arguments[0], weights=weights))


def test_multiclass_curves_are_one_vs_rest(multiclass):
    y, probabilities = make_mixed_data()[1], multiclass.probabilities()
    ax = draw_plot(plots.plot_roc, multiclass)
    for line, label in zip(ax.lines, "abc", strict=False):
        assert_allclose(line.get_data(), metrics.roc_curve(y == label, probabilities[label])[:2])
    ax = draw_plot(plots.plot_precision_recall, multiclass, ["mle", "mean"], label="b")
    assert [text.split()[0] for text in get_legend_labels(ax)] == ["mle", "mean", "prevalence"]


def test_invalid_arguments_raise_without_creating_figure(multiclass):
    is_common = Y == "survived"
    result = compare(X, Y, X[is_common], Y[is_common], baselines=[LinearSVC()], calibrated=False)
    for call, message in [
        (
            lambda: plots.plot_roc(result),
            "rows of 'died' and of another class; got only 'survived'",
        ),
        (lambda: plots.reliability(result, "LinearSVC"), "with probabilities"),
        (lambda: plots.plot_roc(multiclass, ["mle", "map"]), "label is required"),
        (lambda: plots.plot_roc(multiclass, []), "at least 1 name"),
        (lambda: plots.plot_precision_recall(multiclass, label="z"), "got 'z'"),
        (lambda: plots.reliability(multiclass, prob=95), "prob must"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not pyplot.get_fignums()


def test_reliability_spreads_a_rare_class_over_the_axes():
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.005
    result = compare(rng.normal(y)[:, None], y, calibrated=False)
    ax = draw_plot(plots.reliability, result)
    positions = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[0].get_xydata())
    assert "True" in ax.get_xlabel() and ax.get_xlim()[1] < 0.3
    assert len(positions) >= 6 and np.diff(positions[:, 0]).min() > 0.02
    assert positions.min() >= 0 and positions.max() <= 1


@pytest.mark.parametrize("label", ["b", None])
def test_reliability_bins_have_wilson_intervals(multiclass, label):
    y, table = make_mixed_data()[1], multiclass.probabilities("mean")
    probabilities = table[label] if label else table.max(axis=1)
    outcomes = (y == (label or table.idxmax(axis=1))).to_numpy()[np.argsort(probabilities)]
    ax = draw_plot(plots.reliability, multiclass, "mean", label=label, prob=0.8)
    remaining = np.sort(probabilities)
    segments = ax.collections[1].get_segments()
    for (predicted, observed), segment in zip(ax.lines[0].get_xydata(), segments, strict=True):
        running_means = remaining.cumsum() / np.arange(1, len(remaining) + 1)
        size = np.abs(running_means - predicted).argmin() + 1
        test = stats.binomtest(outcomes[:size].sum(), size)
        assert_allclose(
            [observed, *segment[:, 1]], [test.statistic, *test.proportion_ci(0.8, "wilson")]
        )
        remaining, outcomes = remaining[size:], outcomes[size:]
    assert not len(remaining)


def test_intervals_cover_with_weights_and_clusters():
    rng, clusters = np.random.default_rng(0), np.arange(400) % 10
    is_covered = []
    for _ in range(150):
        outcomes = rng.random(400) < rng.beta(3, 7, 10)[clusters]
        arguments = np.full(400, 0.3), outcomes, rng.exponential(size=400)
        intervals = [
            compute_calibration_bins(*arguments, cluster_indices, 0.95)
            for cluster_indices in (clusters, None)
        ]
        is_covered.append([bins["lower"][0] < 0.3 < bins["upper"][0] for bins in intervals])
    with_clusters, without_clusters = np.mean(is_covered, axis=0)
    assert 0.84 < with_clusters < 0.97 and without_clusters < 0.8


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.floats(0.01, 100)), min_size=1))
def test_bins_are_ordered_and_invariant_to_the_scale_of_weights(rows):
    probabilities, outcomes, weights = map(np.array, zip(*rows, strict=True))
    bins, scaled = (
        compute_calibration_bins(probabilities, outcomes, w, np.arange(len(rows)) % 3, 0.95)
        for w in (weights, 1024 * weights)
    )
    assert_allclose(bins, scaled)
    assert (np.diff(bins["predicted"]) >= -1e-12).all()
    assert bins.eval("lower - 1e-12 <= observed <= upper + 1e-12").all()
