"""Tick labels that fit an axis of a given length, in points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayesnb.plots.panel import MIN_FONT_SIZE, Panel
from bayesnb.plots.text import fit_labels, measure_text, set_literal_text

LINE_HEIGHT = 1.15
"""In multiples of the font size."""
_MAX_TICK_COUNT = 61
_MAX_ROW_LABEL_FRACTION, _MAX_MATRIX_ROW_LABEL_FRACTION = 0.42, 0.27
"""Of the panel's width."""
_MAX_COLUMN_LABEL_FRACTION = 0.25
"""Of the panel's height."""


def set_row_labels(ax: Axes, labels: Sequence[Any], length: float, is_matrix: bool) -> None:
    """Label the y-axis at 0, 1, 2 and so on."""
    panel = Panel.from_axes(ax)
    positions, spacing, size = _select_positions(len(labels), length, panel)
    max_fraction = _MAX_MATRIX_ROW_LABEL_FRACTION if is_matrix else _MAX_ROW_LABEL_FRACTION
    line_count = 2 if spacing > 2.2 * size else 1
    texts = fit_labels([labels[i] for i in positions], max_fraction * panel.width, size, line_count)
    ax.set_yticks(positions, texts, size=size, linespacing=1.0)
    set_literal_text(ax.get_yticklabels())


def set_column_labels(ax: Axes, labels: Sequence[Any], length: float) -> None:
    """Label the x-axis at 0, 1, 2 and so on, with rotated text if it does not fit upright."""
    panel = Panel.from_axes(ax)
    positions, spacing, size = _select_positions(len(labels), length, panel)
    labels = [labels[index] for index in positions]
    texts = fit_labels(labels, math.inf, size)
    options: dict[str, Any] = {"rotation": 0, "ha": "center", "va": "top"}
    if spacing > 7 * size:
        texts = fit_labels(labels, spacing - size, size, 2)
    elif measure_text("\n".join(texts), size) > max(spacing - size / 5, 1.1 * size):
        angle = 45 if spacing > 1.5 * LINE_HEIGHT * size else 90
        max_width = _MAX_COLUMN_LABEL_FRACTION * panel.height / math.sin(math.radians(angle))
        texts = fit_labels(labels, max_width, size)
        options = {"rotation": angle, "rotation_mode": "anchor", "ha": "right", "va": "center"}
    ax.set_xticks(positions, texts, size=size, **options)
    set_literal_text(ax.get_xticklabels())


def set_decimal_log_ticks(axis: Axis, range_ratio: float) -> None:
    """Label a logarithmic axis with decimal numbers instead of powers of ten."""
    multiples = (1,) if range_ratio > 500 else (1, 3) if range_ratio > 60 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))
    axis.set_minor_formatter(NullFormatter())


def thin_numeric_ticks(ax: Axes, length: float, font_size: float) -> None:
    """Remove ticks of the x-axis until their labels do not overlap."""
    limits, transform = sorted(ax.get_xlim()), ax.xaxis.get_transform()

    def get_visible_ticks() -> np.ndarray:
        ticks = ax.get_xticks()
        return ticks[(ticks >= limits[0]) & (ticks <= limits[1])]

    def has_overlap(ticks: np.ndarray) -> bool:
        texts = ax.xaxis.get_major_formatter().format_ticks(ticks.tolist())
        widths = np.array([measure_text("10−00" if "$" in t else t, font_size) for t in texts])
        positions = length * transform.transform(ticks) / np.ptp(transform.transform(limits))
        return bool((np.diff(positions) < (widths[1:] + widths[:-1] + font_size) / 2).any())

    if isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        for bin_count in range(min(int(length / (3.5 * font_size)), 8), 0, -1):
            locator.set_params(nbins=bin_count)
            if not has_overlap(get_visible_ticks()):
                return
    ticks = get_visible_ticks()
    for step in range(1, len(ticks)):
        thinned = ticks[np.abs(ticks).argmin() % step :: step]  # Zero is kept.
        if not has_overlap(thinned):
            if step > 1:
                ax.set_xticks(thinned)
            return


def _select_positions(count: int, length: float, panel: Panel) -> tuple[np.ndarray, float, float]:
    """Return the positions to label, their spacing, and the font size."""
    max_count = max(min(length / (LINE_HEIGHT * MIN_FONT_SIZE), _MAX_TICK_COUNT), 1)
    step = math.ceil(count / max_count)
    spacing = step * length / count
    return np.arange(0, count, step), spacing, min(panel.tick_size, spacing / LINE_HEIGHT)
