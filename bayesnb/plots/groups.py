"""A forest plot of one parameter by group."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesnb._inspection.arguments import validate_fitted_model
from bayesnb._utils.formatting import format_label
from bayesnb.data.targets import find_class_index
from bayesnb.estimators.sampled import NEW_GROUP_LABEL, SampledNB
from bayesnb.model.prediction import get_tail_levels
from bayesnb.plots import forest, layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.parameters import select_parameter
from bayesnb.plots.text import Label
from bayesnb.sampling.empirical import build_empirical_model
from bayesnb.sampling.group_mixture import NEW_GROUP, POPULATION

_MAX_GROUP_COUNT = 60


def plot_group_forest(
    model: SampledNB,
    column: Hashable | None = None,
    which: Any = None,
    *,
    label: Any = None,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot a parameter's posterior median and interval in each group, and in a new one.

    Groups are sorted by the median, and thinned to 60, or to as many as ``ax`` can label. For the
    class probabilities, a cross marks each group's own proportion, so the distance to it is the
    shrinkage.

    Parameters
    ----------
    model : SampledNB
        The result of `fit_hierarchical` with `group_column`.
    column, which : hashable, optional
        As for `parameter`. The default plots the class probability.
    label : class label, optional
        The class. The default is the smaller of two classes, or else the largest.
    prob : float, default=0.9
        The probability mass of the intervals.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    counts = getattr(validate_fitted_model(model), "group_counts_", None)
    if counts is None:
        raise ValueError(
            "model must be the result of fit_hierarchical with group_column; got a "
            f"{type(model).__name__} without groups."
        )
    levels, sizes = (0.5, *get_tail_levels(prob)), model.class_count_
    default_index = sizes.argmin() if len(sizes) == 2 else sizes.argmax()
    class_index = int(default_index) if label is None else find_class_index(label, model.classes_)
    column = None if column == model.group_column_ else column

    def summarize_group(group: int) -> tuple[np.ndarray, str]:
        scalar, name = select_parameter(build_empirical_model(model.model_, group), column, which)
        return scalar.compute_quantiles(class_index, levels), name

    population, x_label = summarize_group(POPULATION)
    new_group = summarize_group(NEW_GROUP)[0]
    if np.array_equal(population, new_group):
        raise ValueError(
            f"column and which must name a parameter that varies by group; got {column!r} and "
            f"{which!r}, which all groups share. See describe()."
        )
    values = np.array([summarize_group(group)[0] for group in range(len(counts))])
    shown_count = int(min(len(values), _MAX_GROUP_COUNT, forest.get_forest_capacity(ax, 2) - 1))
    ranks = np.linspace(0, len(values) - 1, shown_count).round().astype(int)
    order, totals = np.argsort(-values[:, 0], kind="stable")[ranks], counts.sum(axis=1).to_numpy()
    names = [Label(counts.index[i], f" (n = {totals[i]:,.0f})") for i in order]

    ax = layout.prepare_axes(ax, forest.compute_forest_size(len(order) + 3))
    (class_style,) = style.get_class_styles([class_index])
    styles = [class_style] * len(order) + [style.SeriesStyle(style.BLACK, class_style.marker)]
    forest.draw_forest(ax, np.array([*values[order], new_group]).T, styles)
    band: dict[str, Any] = {"color": style.GRAY, "alpha": 0.2, "lw": 0}
    ax.axvspan(*population[1:], zorder=0, **band)
    ax.axvline(population[0], color=style.GRAY, lw=0.8, zorder=1)
    handle = Line2D([], [], color=class_style.color, marker=class_style.marker, ms=4)
    entries = [
        LegendEntry(handle, layout.format_credible_interval(ax, prob)),
        LegendEntry(Patch(**band), "population"),
    ]
    class_name = format_label(model.classes_[class_index], 20)
    if column is None:
        proportions = (counts.to_numpy()[:, class_index] / totals)[order]
        marks = ax.scatter(
            proportions, np.arange(len(order)), 16, style.BLACK, marker="x", lw=0.9, zorder=4
        )
        entries.append(LegendEntry(marks, "observed"))
    x_label = f"P({class_name})" if column is None else f"{x_label}, in class {class_name}"
    suffix = f" ({len(order)} of {len(values):,})" if len(order) < len(values) else ""
    y_label, row_labels = format_label(model.group_column_) + suffix, [*names, NEW_GROUP_LABEL]
    return layout.finish_axes(
        ax, x_label, y_label, entries, is_legend_below=True, row_labels=row_labels
    )
