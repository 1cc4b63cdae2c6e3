"""Legends outside the axes: beside a wide panel's, and below a narrow one's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from bayesnb.plots.panel import PADDING, POINTS_PER_INCH, Panel
from bayesnb.plots.text import Label, fit_labels, measure_text, set_literal_text, wrap_text

# In multiples of the font size.
_SPACING: dict[str, Any] = {
    "handletextpad": 0.5,
    "columnspacing": 1.0,
    "borderpad": 0,
    "labelspacing": 0.3,
}
_HANDLE_LENGTH, _ROW_HEIGHT = 2.6, 1.45
_MAX_SIDE_FRACTION = 0.38
"""Of the panel's width."""
_MAX_BOTTOM_FRACTION = 0.36
"""Of the panel's height."""


class LegendEntry(NamedTuple):
    handle: Any
    label: Any
    suffix: str = ""
    """Follows the label, and is never truncated."""


def add_side_legend(ax: Axes, entries: Sequence[LegendEntry], title: str) -> None:
    panel = Panel.from_axes(ax)
    size, max_width = panel.legend_size, _MAX_SIDE_FRACTION * panel.width
    label_width = max_width - (_HANDLE_LENGTH + 1) * size
    line_count = 2 if 2 * len(entries) * _ROW_HEIGHT * size < 0.8 * panel.height else 1
    texts = _fit_entries(entries, label_width, size, line_count)
    title = wrap_text(title, 0.8 * max_width, size)
    _add_legend(ax, entries, texts, title, loc="upper left", bbox_to_anchor=(1.025, 1))


def has_side_space(panel: Panel, entry_count: int) -> bool:
    height = (entry_count + 1) * _ROW_HEIGHT * panel.legend_size
    return not panel.is_narrow and height < panel.height


def add_bottom_legend(
    ax: Axes, entries: Sequence[LegendEntry], title: str, margins: np.ndarray
) -> None:
    """Add a legend below the x-axis label; ``margins`` are those of the axis labels."""
    panel = Panel.from_axes(ax)
    size, max_width = panel.legend_size, panel.width - margins[2] - 3 * PADDING
    title = wrap_text(title, max_width, size)
    max_row_count = int(_MAX_BOTTOM_FRACTION * panel.height / (_ROW_HEIGHT * size)) - bool(title)
    min_column_count = -(-len(entries) // max(max_row_count, 1))
    widths = np.array([measure_text(text, size) for text in _fit_entries(entries, np.inf, size)])

    def measure_legend(column_count: int, label_width: float = np.inf) -> float:
        columns = np.array_split(np.minimum(widths, label_width), column_count)
        spacing = (_HANDLE_LENGTH + 1.5) * column_count - 1
        return sum(column.max() for column in columns) + spacing * size

    # The fewest rows that fit, in the fewest columns that give them.
    candidates = range(min_column_count, len(entries) + 1)
    column_count = min(
        (count for count in candidates if measure_legend(count) <= max_width),
        key=lambda count: -(-len(entries) // count),
        default=min_column_count,
    )
    label_width = widths.max()
    while measure_legend(column_count, label_width) > max_width and label_width > size:
        label_width -= 1
    texts = _fit_entries(entries, label_width + 0.01, size)
    # Beside long tick labels, a legend that is centered on the axes would leave the panel.
    is_centered = measure_legend(column_count) < max_width - margins[0]
    offset = ScaledTranslation(0, -margins[1] / POINTS_PER_INCH, ax.figure.dpi_scale_trans)
    _add_legend(
        ax,
        entries,
        texts,
        title,
        loc="upper center" if is_centered else "upper right",
        bbox_to_anchor=(0.5 if is_centered else 1, 0),
        bbox_transform=ax.transAxes + offset,
        ncols=column_count,
    )


def _fit_entries(
    entries: Sequence[LegendEntry], max_width: float, size: float, line_count: int = 1
) -> list[str]:
    return fit_labels([Label(e.label, e.suffix) for e in entries], max_width, size, line_count)


def _add_legend(
    ax: Axes, entries: Sequence[LegendEntry], texts: list[str], title: str, **options: Any
) -> None:
    size = Panel.from_axes(ax).legend_size
    # With explicit handles, matplotlib keeps labels that start with an underscore.
    legend = ax.legend(
        [entry.handle for entry in entries],
        texts,
        title=title or None,
        frameon=False,
        fontsize=size,
        title_fontsize=size,
        alignment="left",
        handlelength=_HANDLE_LENGTH,
        **_SPACING | options,
    )
    set_literal_text([*legend.get_texts(), legend.get_title()])
