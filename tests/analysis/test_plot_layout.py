"""Legibility in a journal's column and in grayscale, and the colors of classes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from bayesnb import BayesianNB, Text, analysis, compare, plots
from bayesnb.plots.text import Label, fit_labels, measure_text
from tests.analysis.conftest import make_mixed_data
from tests.analysis.legibility import find_layout_faults

SUFFIX = " OF THE WESTERN MOUNTAIN WOODLANDS"
X, Y = make_mixed_data()
X, Y = X.assign(color=X["color"] + SUFFIX).add_suffix(SUFFIX), "Subspecies number " + Y + SUFFIX
SIZE, COLOR = X.columns[:2]
PLOTS = {
    "parameter": lambda c, ax: plots.parameter(c.model, SIZE, ax=ax),
    "check": lambda c, ax: plots.plot_predictive_check(c.model, X, Y, COLOR, draws=5, ax=ax),
    "intervals": lambda c, ax: plots.intervals(c.model, X[:9], Y[:9], label=Y.iloc[0], ax=ax),
    "explanation": lambda c, ax: plots.explanation(c.model.explain(X[:1]), ax=ax),
    "words": lambda c, ax: plots.words(analysis.telling_words(c.model), ax=ax),
    "surface": lambda c, ax: plots.decision_surface(c.model, X, Y, columns=X.columns[1:3], ax=ax),
    "roc": lambda c, ax: plots.plot_roc(c, ax=ax),
    "reliability": lambda c, ax: plots.reliability(c, label=Y.iloc[0], ax=ax),
    "differences": lambda c, ax: plots.differences(c, ax=ax),
    "confusion": lambda c, ax: plots.confusion(c, ax=ax),
}


@pytest.fixture(scope="module")
def comparison():
    return compare(X, Y, calibrated=False)


@pytest.mark.parametrize(
    ("name", "layout"), [*((name, "constrained") for name in PLOTS), ("explanation", None)]
)
def test_text_fits_a_narrow_figure(comparison, name, layout):
    ax = PLOTS[name](comparison, Figure((3.5, 2.6), layout=layout).subplots())
    assert find_layout_faults(ax) == []
    legend = ax.get_legend()
    for texts in ax.get_yticklabels(), legend.get_texts() if legend else []:
        assert len({text.get_text() for text in texts}) == len(texts)


def test_truncation_keeps_differences_and_suffixes():
    names = [f"Pygoscelis {name} of the Palmer Archipelago" for name in ("Adelie", "Gentoo")]
    texts = fit_labels([Label(name, ": 3.5") for name in names], 80, 8)
    assert texts == ["…Adelie…: 3.5", "…Gentoo…: 3.5"]
    assert fit_labels(names, 400, 8) == names
    assert measure_text(*fit_labels(["W" * 200], 80, 8, 2), 8) <= 80


def test_classes_keep_their_colors_and_differ_in_grayscale():
    y = np.arange(240) % 12
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(y), "text": [f"w{k}" for k in y]})
    model = BayesianNB({"text": Text()}).fit(frame, y)

    def draw_plot(plot, *arguments, **options):
        return plot(*arguments, ax=Figure().subplots(), **options)

    def get_point_colors(ax):
        return list(map(to_hex, ax.collections[1].get_facecolors()))

    lines = draw_plot(plots.parameter, model, "x", labels=[1, 9, 11]).lines[:3]
    expected = [to_hex(line.get_color()) for line in lines]
    assert len(set(expected)) == len({line._unscaled_dash_pattern for line in lines}) == 3
    ax = draw_plot(plots.plot_predictive_check, model, frame, y, "x", label=[11, 9], draws=2)
    assert [to_hex(line.get_color()) for line in ax.lines] == expected[:0:-1]
    assert len({band.get_hatch() for band in ax.collections}) == 2
    assert get_point_colors(draw_plot(plots.intervals, model, frame[:1], label=9)) == expected[1:2]
    colors = get_point_colors(draw_plot(plots.words, analysis.telling_words(model, 11, 1)))
    assert (colors[0], colors[-1]) == (expected[2], expected[0])
    ax = draw_plot(plots.explanation, model.explain(frame[9:10], 1, 9))
    assert get_point_colors(ax)[-1] == expected[1]
