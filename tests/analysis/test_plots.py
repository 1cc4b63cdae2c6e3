from io import StringIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.colors import to_rgba
from matplotlib.contour import ContourSet
from scipy import special, stats

from bayesnb import BayesianNB, Bernoulli, CalibratedNB, Gaussian, Poisson, analysis, compare, plots
from bayesnb.plots.style import GRAY, RED


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_forest_values(ax):
    """Return the center, lower bound and upper bound of each item."""
    bars, dots = ax.collections[:2]
    return np.column_stack([dots.get_offsets()[:, 0], np.array(bars.get_segments())[:, :, 0]])


@pytest.fixture
def comparison(mixed_data):
    return compare(*mixed_data, calibrated=False)


@pytest.mark.parametrize(
    ("family", "which", "posterior", "prior", "points"),
    [
        (Bernoulli(2, 3), None, stats.beta(5, 4), stats.beta(2, 3), [3 / 4, 4 / 7, 5 / 9]),
        (Poisson(2, 1), None, stats.gamma(10, scale=1 / 5), stats.gamma(2), [2, 9 / 5, 2]),
        (Gaussian(2, 1, 2, 3), "mean", stats.t(8, 2, 0.5**0.5), stats.t(4, 2, 1.5**0.5), [2, 2, 2]),
        (
            Gaussian(2, 1, 2, 3),
            "variance",
            stats.invgamma(4, scale=10),
            stats.invgamma(2, scale=3),
            [3.5, 10 / 5.5, 10 / 3],
        ),
    ],
)
def test_parameter_densities_match_scipy(family, which, posterior, prior, points):
    model = BayesianNB(family).fit(np.array([[0], [1], [2], [5], [9]]), list("aaaab"))
    ax = plots.parameter(model, 0, which, labels="a")
    for line, distribution in zip(ax.lines, (posterior, prior), strict=False):
        np.testing.assert_allclose(line.get_ydata(), distribution.pdf(line.get_xdata()), atol=1e-12)
    np.testing.assert_allclose([c.get_offsets()[0, 0] for c in ax.collections[1:]], points)
    assert get_legend_labels(ax) == ["a", "prior", "mle", "map", "mean"]


@pytest.mark.parametrize(
    ("family", "which", "prior", "has_inset"),
    [
        (Bernoulli(2, 3), None, stats.beta(2, 3), False),
        (Poisson(2, 0.01), None, stats.gamma(2, scale=100), True),
        (Gaussian(50, 1, 2, 3), "mean", stats.t(4, 50, 1.5**0.5), False),
        (Gaussian(2, 1e-4, 2, 3), "mean", stats.t(4, 2, 15_000**0.5), True),
        (Gaussian(2, 1, 0.5, 3), "variance", stats.invgamma(0.5, scale=3), True),
    ],
)
def test_parameter_draws_the_whole_prior(family, which, prior, has_inset):
    model = BayesianNB(family).fit(np.array([[0], [1], [2], [5], [9]]), list("aaaab"))
    ax = plots.parameter(model, 0, which, labels="a")
    assert len(ax.child_axes) == has_inset
    ax, line = (ax.child_axes[0], ax.child_axes[0].lines[0]) if has_inset else (ax, ax.lines[1])
    x, density = line.get_data()
    jacobian = x * np.log(10) if ax.get_xscale() == "log" else 1
    np.testing.assert_allclose(density, prior.pdf(x) * jacobian, atol=1e-12)
    assert np.diff(prior.cdf(ax.get_xlim())) > 0.99
    assert has_inset <= (density.max() > ax.get_ylim()[1] / 2) and density.max() < ax.get_ylim()[1]


def test_parameter_plots_class_probabilities_and_log_scale():
    model = BayesianNB().fit(
        ["free " + "prize " * 5 + "now " * 50] * 9 + ["see you now " * 99] * 3, [1] * 9 + [0] * 3
    )
    x, density = plots.parameter(model).lines[1].get_data()
    np.testing.assert_allclose(density, stats.beta(10, 4).pdf(x), atol=1e-12)
    ax = plots.parameter(model, 0, "prize")
    assert ax.get_xscale() == "log" and [text.get_text().strip() for text in ax.texts] == ["0", "0"]
    for line in ax.lines[:2]:
        assert np.trapezoid(line.get_ydata(), np.log10(line.get_xdata())) == pytest.approx(
            1, abs=0.01
        )


def test_intervals_label_few_rows(mixed_data, comparison):
    X, y, model = mixed_data[0][:8], mixed_data[1][:8], comparison.model
    ax = plots.intervals(model, X, y, label="b", prob=0.5)
    expected = np.array([model.predict_proba(X), *model.predict_interval(X, 0.5)])[:, :, 1].T
    np.testing.assert_allclose(get_forest_values(ax), expected)
    assert get_tick_labels(ax.yaxis) == list(X.index)
    np.testing.assert_allclose(
        ax.collections[1].get_facecolors(), [to_rgba(RED if k == "b" else GRAY) for k in y]
    )


def test_intervals_of_many_rows_are_sorted_and_thinned(mixed_data, comparison):
    X = pd.concat([mixed_data[0]] * 3)
    ax = plots.intervals(comparison.model, X)
    ranks, plotted = np.array(ax.collections[1].get_offsets()).T
    ordered = np.sort(comparison.model.predict_proba(X).max(axis=1))
    np.testing.assert_allclose(plotted, ordered[ranks.astype(int) - 1])
    assert (len(ranks), ranks[0], ranks[-1]) == (200, 1, 360)


def test_comparison_plots_match_tables(comparison):
    delta, error = comparison.differences[["brier", "brier_se"]].to_numpy().T
    plotted = get_forest_values(plots.differences(comparison, "brier"))
    margin = stats.t.ppf(0.975, 119) * error
    np.testing.assert_allclose(plotted.T, [delta, delta - margin, delta + margin])
    ax, counts = plots.confusion(comparison), comparison.confusion.to_numpy()
    np.testing.assert_allclose(ax.images[0].get_array(), counts / counts.sum(axis=1, keepdims=True))
    annotations = {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}
    assert annotations == dict(np.ndenumerate(counts))


def test_confusion_limits_ticks_for_many_classes():
    y = np.arange(300) % 100
    ax = plots.confusion(compare(np.random.default_rng(0).normal(y)[:, None], y, calibrated=False))
    assert not ax.texts and len(get_tick_labels(ax.xaxis)) <= 50
    assert get_tick_labels(ax.yaxis) == [str(int(position)) for position in ax.get_yticks()]


def test_curve_and_sweep_plots_match_tables(mixed_data):
    curves = analysis.learning_curves(*mixed_data, sizes=[6, 40], repeats=2)
    ax = plots.learning_curves(curves, "accuracy")
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], curves.mean("accuracy").T)
    assert get_legend_labels(ax) == list(curves.mean().columns)
    sweep = analysis.prior_sweep(*mixed_data, [0.1, 1, 10])
    left, right = plots.sweep(sweep).figure.axes
    np.testing.assert_allclose(
        [line.get_ydata() for line in left.lines], sweep.scores[["validation", "loo", "test"]].T
    )
    evidence = sweep.scores["log_evidence"]
    np.testing.assert_allclose(right.lines[0].get_ydata(), (evidence.max() - evidence) / 96)
    marked = [dots.get_offsets()[0, 0] for dots in [*left.collections, *right.collections]]
    assert marked == sweep.best["strength"].tolist()


def test_words_plots_first_and_last_rows(comparison):
    frame = analysis.telling_words(comparison.model, "a", "c")
    ax = plots.words(frame, top=2)
    assert set(get_tick_labels(ax.yaxis)) == set(frame.index[[0, 1, -2, -1]])
    np.testing.assert_allclose(
        get_forest_values(ax), frame.loc[get_tick_labels(ax.yaxis)].iloc[:, :3]
    )
    assert "← c | a →" in ax.get_xlabel()


def test_explanation_sums_to_log_odds(mixed_data, comparison):
    X = mixed_data[0][:4]
    ax = plots.explanation(comparison.model.explain(X, "a", "b"), "row 2", top=3)
    log_values, centers = comparison.model.predict_log_proba(X)[2], get_forest_values(ax)[:, 0]
    assert len(centers) == 5 and list(np.abs(centers[:3])) == sorted(np.abs(centers[:3]))[::-1]
    assert centers[-1] == pytest.approx(log_values[0] - log_values[1]) == centers[:-1].sum()


@pytest.mark.parametrize("size", [8, 60], ids=["draws", "closed_form"])
def test_total_interval_matches_independent_draws(size):
    rng, y = np.random.default_rng(0), np.arange(3 * size) % 3
    X, row = rng.random((len(y), 12)) < 0.3 + 0.15 * y[:, None], rng.random(12) < 0.5
    frame = BayesianNB(Bernoulli()).fit(X, y).explain(row[None], prob=0.8)
    matches = np.array([(X[y == k] == row).sum(axis=0) for k in range(3)])
    log_joint = np.log(rng.beta(1 + matches, 1 + size - matches, (30_000, 3, 12))).sum(axis=2)
    log_joint += np.log(rng.dirichlet([1 + size] * 3, len(log_joint)))
    weights = np.exp(log_joint).sum(axis=1)  # The row is evidence about the parameters.
    log_odds = log_joint[:, frame["label"][0]] - log_joint[:, frame["against"][0]]
    expected = np.quantile(log_odds, [0.1, 0.9], weights=weights, method="inverted_cdf")
    _, *bounds = get_forest_values(plots.explanation(frame.head(3)))[-1]
    np.testing.assert_allclose(bounds, expected, atol=0.02 * np.ptp(expected))
    assert (frame["upper"] - frame["lower"]).sum() > 2 * np.ptp(expected)


@pytest.mark.parametrize("estimator", [BayesianNB, CalibratedNB])
def test_total_interval_of_two_classes_is_that_of_the_probability(mixed_data, estimator):
    X, y = mixed_data[0], mixed_data[1] == "a"
    model = estimator().fit(X, y)
    totals = model.explain(X, True).groupby("row", sort=False)[["total_lower", "total_upper"]].max()
    expected = np.array(model.predict_interval(X))[..., 1].T
    np.testing.assert_allclose(special.expit(totals), expected, atol=0.03)


def test_risk_coverage_curves_share_an_axis():
    curve = pd.DataFrame({"coverage": [1, 0.2, 0.5], "risk": [0.3, 0.0, 0.1]})
    ax = plots.risk_coverage(curve / 2, "second", ax=plots.risk_coverage(curve, "_first"))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.2, 0], [0.5, 0.1], [1, 0.3]])
    assert get_legend_labels(ax) == ["_first", "second"]


def test_surface_matches_marginal_boundary_and_hatches_it():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = rng.normal(np.outer(y, [3, 0, 5]), [1, 10, 1])
    ax = plots.decision_surface(BayesianNB().fit(X, y), X, y, columns=(0, 1))
    hatched, boundary = [c for c in ax.collections if isinstance(c, ContourSet)][:2]
    two_column_model, on_boundary = BayesianNB().fit(X[:, :2], y), boundary.get_paths()[0].vertices
    np.testing.assert_allclose(two_column_model.predict_proba(on_boundary), 0.5, atol=0.04)
    is_hatched = hatched.get_paths()[0].contains_points([[1.5, 0], [-1, 0], [4, 0]])
    assert is_hatched.tolist() == [True, False, False]
    left, right = ax.images[0].get_array()[60, [0, -1]]
    assert left[2] > left[0] and right[0] > right[2]  # Blue, then red.


@pytest.mark.parametrize("estimator", [BayesianNB, CalibratedNB])
def test_surface_accepts_categorical_boolean_and_count_columns(mixed_data, estimator):
    model = estimator({"visits": Poisson()}).fit(*mixed_data)
    ax = plots.decision_surface(model, *mixed_data, columns=["color", "flag"])
    assert (get_tick_labels(ax.xaxis), get_tick_labels(ax.yaxis)) == (
        ["blue", "green", "red"],
        ["False", "True"],
    )
    ax = plots.decision_surface(model, mixed_data[0], columns=["flag", "visits"])
    assert sorted(ax.collections[-1].get_offsets()[:, 1]) == sorted(mixed_data[0]["visits"])


@pytest.mark.filterwarnings("ignore:Glyph", "error:constrained_layout")
def test_labels_are_literal_text_on_given_axes(special_character_data):
    X, y = special_character_data
    result = compare(X, y, X, y, baselines={"$x^$": "knn"}, calibrated=False)
    model = result.model
    for plot in [
        lambda ax: plots.confusion(result, ax=ax),
        lambda ax: plots.reliability(result, ax=ax),
        lambda ax: plots.differences(result, ax=ax),
        lambda ax: plots.parameter(model, "$a_$", ax=ax),
        lambda ax: plots.intervals(model, X[:5], y[:5], label="$x^$", ax=ax),
        lambda ax: plots.decision_surface(model, X, y, columns=X.columns[1:3], ax=ax),
        lambda ax: plots.words(analysis.telling_words(model, "$x^$"), ax=ax),
        lambda ax: plots.explanation(model.explain(X[:1], "$x^$"), ax=ax),
    ]:
        figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
        assert plot(ax) is ax and pyplot.gcf() is figure
        with rc_context({"svg.fonttype": "none"}):
            figure.savefig(plotted := StringIO(), format="svg")
        assert "$x^$" in "".join(ElementTree.fromstring(plotted.getvalue()).itertext())
    assert "_hidden" in get_legend_labels(plots.parameter(model))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, X: plots.parameter(c.model, "color"), "one of 'blue', 'green' and 'red'"),
        (
            lambda c, X: plots.parameter(c.model, "size", "sd"),
            "'variance' for column 'size'; got 'sd'",
        ),
        (lambda c, X: plots.parameter(c.model, "absent"), "column must .* 'absent'"),
        (lambda c, X: plots.intervals(c.model, X, label="z"), "'z'"),
        (lambda c, X: plots.intervals(BayesianNB(), X), "not fitted"),
        (lambda c, X: plots.decision_surface(c.model, X), "columns="),
        (
            lambda c, X: plots.decision_surface(c.model, X, columns=["size", "note"]),
            "'note' is text",
        ),
        (lambda c, X: plots.reliability(c, "best"), "got 'best'"),
        (lambda c, X: plots.confusion(c.model), "result of compare"),
        (lambda c, X: plots.explanation(c.model.explain(X), "row x"), "got 'row x'"),
        (lambda c, X: plots.explanation(c.model.explain(X.iloc[[0, 0]])), "duplicate index"),
        (lambda c, X: plots.risk_coverage(X), "'coverage'"),
    ],
)
def test_invalid_arguments_raise_without_creating_figure(mixed_data, comparison, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(comparison, mixed_data[0])
    assert not pyplot.get_fignums()
