"""Forest plots: one labeled interval in each row."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayesnb.plots import style
from bayesnb.plots.layout import FIGURE_SIZE
from bayesnb.plots.panel import MIN_FONT_SIZE, Panel
from bayesnb.plots.ticks import LINE_HEIGHT

_MARGIN_LINE_COUNT = 5.5
"""The height of the ticks and two lines of axis label or legend, in multiples of the font size."""


def compute_forest_size(item_count: int) -> tuple[float, float]:
    """Return the figure size, in inches."""
    return FIGURE_SIZE[0], max(1.0 + 0.22 * item_count, 2.0)


def get_forest_capacity(ax: Axes | None, extra_line_count: int = 0) -> float:
    """Return how many rows can be labeled legibly. A new figure is as tall as its rows need."""
    if ax is None:
        return np.inf
    panel = Panel.from_axes(ax)
    height = panel.height - (_MARGIN_LINE_COUNT + 1.3 * extra_line_count) * panel.label_size
    return max(height // (LINE_HEIGHT * MIN_FONT_SIZE), 4)


def draw_forest(ax: Axes, values: np.ndarray, styles: Sequence[style.SeriesStyle]) -> None:
    """Draw one interval per item; ``values`` has the rows center, lower and upper."""
    center, lower, upper = values
    positions, colors = np.arange(len(styles)), [item.color for item in styles]
    area = 14 if Panel.from_axes(ax).is_narrow else 24
    ax.hlines(positions, lower, upper, colors, lw=1.4)
    style.set_markers(ax.scatter(center, positions, area, colors, zorder=3), styles)
    ax.set_ylim(len(styles) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color="#eeeeee", lw=0.8)
    ax.set_axisbelow(True)


def draw_zero_line(ax: Axes) -> None:
    ax.axvline(0, color=style.GRAY, lw=0.8, zorder=1)
