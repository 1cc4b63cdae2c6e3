"""Plots rendered as SVG data URIs."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

# Text is not converted to paths, so that the browser can supply fonts that matplotlib lacks.
_RC_PARAMS = {"svg.fonttype": "none", "svg.hashsalt": "bayesnb"}
FIGURE_WIDTH = 3.5
"""In inches: the width of a phone's screen, and of half a printed page."""
_DEFAULT_HEIGHT = 3.2


@dataclass(frozen=True)
class Image:
    data_uri: str
    caption: str
    wide_data_uri: str | None = None
    """A version with more detail, which spans a page that is wide enough."""


def render_image(
    plot: Callable[..., Any],
    caption: str,
    height: float = _DEFAULT_HEIGHT,
    wide_size: tuple[float, float] | None = None,
) -> Image:
    """Render ``plot(ax=...)``, independently of pyplot's figures and the caller's rcParams."""
    wide_data_uri = None if wide_size is None else _render_data_uri(plot, wide_size)
    return Image(_render_data_uri(plot, (FIGURE_WIDTH, height)), caption, wide_data_uri)


def compute_forest_height(item_count: int) -> float:
    return 0.9 + 0.17 * item_count


def _render_data_uri(plot: Callable[..., Any], size: tuple[float, float]) -> str:
    svg = BytesIO()
    with style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="constrained")
        plot(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
