"""Axes whose labels and legend fit their panel, whatever its size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb.plots import legends, ticks
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.panel import PADDING, POINTS_PER_INCH, Panel, measure_margins
from bayesnb.plots.text import HINTING_FACTOR, join_words, set_literal_text, wrap_text

FIGURE_SIZE = 6.0, 3.8
_MAX_MARGIN_FRACTION = 0.8


def prepare_axes(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Return ``ax``, or the axes of a new figure, without the top and right spines."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    if (panel := Panel.from_axes(ax)).is_narrow:
        ax.tick_params(which="both", labelsize=panel.tick_size, pad=2)
        ax.tick_params(length=2.5)
        for axis in ax.xaxis, ax.yaxis:
            axis.get_offset_text().set_fontsize(panel.tick_size)
            axis.labelpad = 3
    return ax


def format_credible_interval(ax: Axes, prob: float) -> str:
    return f"{100 * prob:g}% {'CrI' if Panel.from_axes(ax).is_narrow else 'credible interval'}"


def append_credible_interval(label: str, ax: Axes, prob: float) -> str:
    return f"{label}, {join_words(format_credible_interval(ax, prob))}"


def finish_axes(
    ax: Axes,
    x_label: str,
    y_label: str = "",
    entries: Sequence[LegendEntry] = (),
    *,
    legend_title: str = "",
    is_legend_below: bool = False,
    row_labels: Sequence[Any] | None = None,
    column_labels: Sequence[Any] | None = None,
    right_label: tuple[Axes, str] | None = None,
) -> Axes:
    """Add the axis labels, the legend and any categorical tick labels, and fit them to the panel.

    ``right_label`` is a twin axes or a colorbar's axes, with the label of its y-axis.
    """
    panel = Panel.from_axes(ax)
    is_beside = not is_legend_below and legends.has_side_space(panel, len(entries))
    if entries and is_beside:
        legends.add_side_legend(ax, entries, legend_title)
    y_labels = [(ax, y_label), *filter(None, [right_label])]
    others = [owner for owner, _ in y_labels[1:]]
    width, height = panel.width, panel.height
    previous_texts = None
    # Labels are fitted to the size of the axes, which depends on the space that they take.
    for _ in range(3):
        for owner, label in y_labels:
            owner.set_ylabel(wrap_text(label, height, panel.label_size), size=panel.label_size)
        if row_labels is not None:
            ticks.set_row_labels(ax, row_labels, height, column_labels is not None)
        if column_labels is not None:
            ticks.set_column_labels(ax, column_labels, width)
        ax.set_xlabel(wrap_text(x_label, width, panel.label_size), size=panel.label_size)
        set_literal_text([ax.xaxis.label, ax.yaxis.label])
        artists = [ax.xaxis.label, *(owner.yaxis.label for owner, _ in y_labels)]
        artists += [] if row_labels is None else ax.get_yticklabels()
        artists += [] if column_labels is None else ax.get_xticklabels()
        texts = [(text.get_text(), text.get_fontsize(), text.get_rotation()) for text in artists]
        if texts == previous_texts:
            break
        margins, previous_texts = _measure_label_margins(ax, *others), texts
        if entries and not is_beside:
            legends.add_bottom_legend(ax, entries, legend_title, margins)
        width, height = np.minimum(_subtract_margins(ax, margins), [width, height])
    if column_labels is None:
        ticks.thin_numeric_ticks(ax, width, panel.tick_size)
    _widen_figure_margins(ax, [ax, *others])
    return ax


def estimate_axes_size(ax: Axes, *others: Axes) -> np.ndarray:
    """Return the width and height, in points, that a layout leaves for ``ax`` in its panel."""
    return _subtract_margins(ax, _measure_label_margins(ax, *others))


def _subtract_margins(ax: Axes, label_margins: np.ndarray) -> np.ndarray:
    panel, margins = Panel.from_axes(ax), label_margins.copy()
    if (legend := ax.get_legend()) is not None:
        side = 1 if legend.get_bbox_to_anchor().y0 < ax.bbox.y0 else 2  # Below, or beside.
        margins[side] = max(margins[side], measure_margins(ax, legend)[side])
    size = np.array([panel.width, panel.height])
    return np.maximum(size - margins[:2] - margins[2:] - 2 * PADDING, 0.2 * size)


def _measure_label_margins(ax: Axes, *others: Axes) -> np.ndarray:
    """Return the margins of ticks and labels, without any overhang along their own axis."""
    left, _, right, _ = measure_margins(ax, ax.yaxis, *(other.yaxis for other in others))
    return np.array([left, measure_margins(ax, ax.xaxis)[1], max(right, PADDING), 0.0])


def _widen_figure_margins(ax: Axes, own_axes: list[Axes]) -> None:
    """Keep the labels of a figure's only plot within it, if no layout engine does."""
    figure = ax.get_figure(root=True)
    if figure is None or figure.get_layout_engine() or ax.get_subplotspec() is None:
        return
    if not set(figure.axes) <= set(own_axes):
        return
    size, parameters = np.tile(figure.get_size_inches() * POINTS_PER_INCH, 2), figure.subplotpars
    initial = [parameters.left, parameters.bottom, 1 - parameters.right, 1 - parameters.top]
    if Panel.from_axes(ax).is_narrow:
        initial[2] = 0
    for _ in range(2):  # A label that overhangs moves with the axes.
        margins = np.maximum(
            initial, (HINTING_FACTOR * measure_margins(ax, *own_axes) + PADDING) / size
        )
        if (margins[:2] + margins[2:]).max() < _MAX_MARGIN_FRACTION:
            figure.subplots_adjust(*margins[:2], *1 - margins[2:])
