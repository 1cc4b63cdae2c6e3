"""The colors, markers, line styles and hatches of classes and estimates."""

import colorsys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex, to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patheffects import Normal, PathPatchEffect

# The first six are of the Okabe-Ito palette, which is distinguishable with color vision deficiency.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PINK = "#CC79A7"
LIGHT_BLUE = "#56B4E9"
PURPLE, BROWN, OLIVE = "#5D3A9B", "#8C6D31", "#7A9A01"
GRAY, BLACK = "#777777", "#222222"
"""No class has either."""
PALETTE = BLUE, RED, GREEN, ORANGE, PINK, LIGHT_BLUE, PURPLE, BROWN
REFERENCE_LINE: dict[str, Any] = {"color": GRAY, "linestyle": ":", "lw": 1.2, "zorder": 1.5}
"""For priors and chance levels. No class has this line style."""

_MARKERS = "o^sDvPX*"
_LINE_STYLES = (
    "-",
    (0, (3.5, 1.5)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (9, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
    (0, (1.8, 0.8)),
    (0, (7, 1, 2.5, 1)),
    (0, (2.5, 3)),
)
_HATCHES = "", "/////", "\\\\\\\\\\", "....", "xxxx", "||||", "----", "++++"
_GOLDEN_RATIO = (1 + 5**0.5) / 2

_ESTIMATE_STYLES = {
    "mle": (RED, "v", _LINE_STYLES[5]),
    "map": (ORANGE, "^", _LINE_STYLES[2]),
    "mean": (GREEN, "s", _LINE_STYLES[1]),
    "averaged": (PINK, "D", _LINE_STYLES[4]),
    "predictive": (BLUE, "o", "-"),
    "calibrated": (BLACK, "P", "-"),
    "logistic": (BROWN, "X", _LINE_STYLES[1]),
    "knn": (LIGHT_BLUE, "*", _LINE_STYLES[6]),
    "complement_nb": (OLIVE, "<", _LINE_STYLES[2]),
    "gradient_boosting": (PURPLE, ">", _LINE_STYLES[3]),
    "class_prior": (GRAY, "d", ":"),
}
_USER_BASELINE_MARKERS = "hpH8"


@dataclass(frozen=True)
class SeriesStyle:
    """A color, and the patterns that replace it in grayscale."""

    color: str
    marker: str = "o"
    linestyle: Any = "-"
    hatch: str = ""

    @property
    def line_properties(self) -> dict[str, Any]:
        return {"color": self.color, "linestyle": self.linestyle, "lw": 1.4}

    @property
    def marked_line_properties(self) -> dict[str, Any]:
        return self.line_properties | {"marker": self.marker, "markersize": 4.5}

    @property
    def band_properties(self) -> dict[str, Any]:
        # Browsers print an SVG hatch pattern's background opaque, so the fill is drawn separately.
        fill = PathPatchEffect(facecolor=to_rgba(self.color, 0.22), edgecolor="none")
        return {
            "path_effects": [fill, Normal()],
            "facecolor": "none",
            "edgecolor": to_rgba(self.color, 0.6),
            "hatch": self.hatch,
            "hatch_linewidth": 0.5,
            "lw": 0.4,
        }

    def build_marker_handle(self) -> Line2D:
        return Line2D([], [], color=self.color, marker=self.marker, linestyle="", markersize=5)


def get_class_color(class_index: int) -> str:
    """Return the color of ``classes_[class_index]``, which depends on nothing else."""
    if class_index < len(PALETTE):
        return PALETTE[class_index]
    hue = class_index * _GOLDEN_RATIO % 1  # Any run of indices is spread over all hues.
    return to_hex(colorsys.hls_to_rgb(hue, (0.3, 0.45, 0.6)[class_index % 3], 0.65))


def get_class_styles(class_indices: Iterable[int]) -> list[SeriesStyle]:
    """Return the styles of the classes in one plot.

    The patterns repeat after eight classes. If two of ``class_indices`` would share one, patterns
    follow the order in the plot instead.
    """
    indices = list(map(int, class_indices))
    patterns = [index % len(_MARKERS) for index in indices]
    if len(set(patterns)) < len(patterns):
        patterns = [order % len(_MARKERS) for order in range(len(indices))]
    return [
        SeriesStyle(get_class_color(index), _MARKERS[k], _LINE_STYLES[k], _HATCHES[k])
        for index, k in zip(indices, patterns, strict=True)
    ]


def get_estimate_styles(names: Iterable[str]) -> dict[str, SeriesStyle]:
    """Return the style of each estimate and baseline. A user's baselines are styled by order."""
    styles, user_count = {}, 0
    for name in names:
        if name in _ESTIMATE_STYLES:
            styles[name] = SeriesStyle(*_ESTIMATE_STYLES[name])
            continue
        styles[name] = SeriesStyle(
            get_class_color(len(PALETTE) + user_count),
            _USER_BASELINE_MARKERS[user_count % len(_USER_BASELINE_MARKERS)],
            _LINE_STYLES[-1 - user_count % (len(_LINE_STYLES) - 1)],
        )
        user_count += 1
    return styles


def set_markers(points: PathCollection, styles: Sequence[SeriesStyle]) -> None:
    """Give each point of a scatter plot its own marker, which keeps their drawing order."""
    markers = map(MarkerStyle, {style.marker for style in styles})
    paths = {m.get_marker(): m.get_path().transformed(m.get_transform()) for m in markers}
    points.set_paths([paths[style.marker] for style in styles])
