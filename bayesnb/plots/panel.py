"""The part of a figure that belongs to one axes. Lengths are in points."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties

POINTS_PER_INCH = 72
MIN_FONT_SIZE = 6.0
PADDING = 4.0
_MIN_WIDE_WIDTH = 4.8 * POINTS_PER_INCH
_NARROW_FONT_SIZE = 8.0
_AXES_FRACTION = 0.78
"""Of a figure's width or height, under matplotlib's default margins."""


@dataclass(frozen=True)
class Panel:
    """An axes with the space for its labels and legend: its cell of the figure's grid."""

    width: float
    height: float

    @classmethod
    def from_axes(cls, ax: Axes) -> Self:
        scale = POINTS_PER_INCH / ax.figure.dpi
        if (spec := ax.get_subplotspec()) is None:
            return cls(*np.array(ax.bbox.size) * scale / _AXES_FRACTION)
        size = np.array(ax.figure.bbox.size) * scale
        if (figure := ax.get_figure(root=True)) and not figure.get_layout_engine():
            size[1] *= figure.subplotpars.top  # The top margin stays free for a title.
        while spec is not None:  # Grids can be nested.
            grid = spec.get_gridspec()
            widths, heights = np.array(grid.get_width_ratios()), np.array(grid.get_height_ratios())
            size[0] *= widths[spec.colspan].sum() / widths.sum()
            size[1] *= heights[spec.rowspan].sum() / heights.sum()
            spec = getattr(grid, "_subplot_spec", None)
        return cls(*size)

    @property
    def is_narrow(self) -> bool:
        return self.width < _MIN_WIDE_WIDTH

    @property
    def label_size(self) -> float:
        return self._limit_font_size(rcParams["axes.labelsize"], _NARROW_FONT_SIZE)

    @property
    def tick_size(self) -> float:
        return self._limit_font_size(rcParams["xtick.labelsize"], _NARROW_FONT_SIZE - 0.5)

    @property
    def legend_size(self) -> float:
        return self._limit_font_size("small", _NARROW_FONT_SIZE - 1)

    def _limit_font_size(self, size: float | str, narrow_limit: float) -> float:
        points = FontProperties(size=size).get_size_in_points()
        return min(points, narrow_limit) if self.is_narrow else points


def measure_margins(ax: Axes, *artists: Artist | None) -> np.ndarray:
    """Return how far ``artists`` extend beyond the left, bottom, right and top of ``ax``."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # Drawing warns again.
        boxes = [artist.get_tightbbox() for artist in artists if artist is not None]
    extents = np.array([box.extents for box in (ax.bbox, *boxes) if box is not None])
    distances = (extents - ax.bbox.extents) * [-1, -1, 1, 1]
    return distances.max(axis=0) * POINTS_PER_INCH / ax.figure.dpi
