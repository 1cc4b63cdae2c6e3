"""Plots of a comparison: score differences and the confusion matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from rich.cells import cell_len

from bayesnb._utils.formatting import format_label
from bayesnb.plots import forest, layout, style
from bayesnb.plots.panel import MIN_FONT_SIZE, Panel
from bayesnb.plots.protocols import SCORE_LABELS, ComparisonResult, validate_result
from bayesnb.plots.text import measure_text

_MAX_ANNOTATED_CLASSES = 20
_MAX_LABEL_WIDTH = 24


def differences(
    comparison: ComparisonResult, score: str = "log_loss", *, ax: Axes | None = None
) -> Axes:
    """Plot each estimate's and baseline's score minus the predictive's, with a 95% interval.

    Parameters
    ----------
    comparison : Comparison
        The result of `bayesnb.compare`.
    score : {"log_loss", "accuracy", "brier"}, default="log_loss"
        The metric.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_result(comparison, ComparisonResult, "comparison", "compare")
    if score not in SCORE_LABELS:
        raise ValueError(f"score must be one of {tuple(SCORE_LABELS)}; got {score!r}.")
    table = comparison.differences.dropna(subset=score)
    centers = table[score].to_numpy()
    margins = comparison.critical_value * table[f"{score}_se"].fillna(0).to_numpy()
    ax = layout.prepare_axes(ax, forest.compute_forest_size(len(table) + 2))
    styles = style.get_estimate_styles(comparison.scores.index)
    values = np.array([centers, centers - margins, centers + margins])
    forest.draw_forest(ax, values, [styles[name] for name in table.index])
    forest.draw_zero_line(ax)
    magnitudes = np.abs(centers) + margins
    x_label = f"{SCORE_LABELS[score]} difference from predictive, 95% CI"
    min_magnitude = max(magnitudes.min(), 0.01)
    if magnitudes.max() > 30 * min_magnitude:  # Clipped zeros would dominate a linear axis.
        ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(min_magnitude)))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))
        ax.autoscale(axis="x")
        x_label += " (symlog scale)"
    return layout.finish_axes(ax, x_label, row_labels=table.index.tolist())


def confusion(
    comparison: ComparisonResult, estimate: str = "predictive", *, ax: Axes | None = None
) -> Axes:
    """Plot a confusion matrix, colored by the fraction of each true class.

    Cells show their row counts if there are at most 20 classes, and the counts fit.

    Parameters
    ----------
    comparison : Comparison
        The result of `bayesnb.compare`.
    estimate : str, default="predictive"
        A label in ``comparison.scores.index``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_result(comparison, ComparisonResult, "comparison", "compare")
    table = comparison.confusion_of(estimate)
    counts, labels = table.to_numpy(), table.index.tolist()
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax = layout.prepare_axes(ax, compute_confusion_size(table.index))
    # With a fixed aspect ratio, matplotlib's layout engines can clip the labels.
    image = ax.imshow(fractions, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    colorbar_ax = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(image, cax=colorbar_ax)
    colorbar_ax.tick_params(labelsize=Panel.from_axes(ax).tick_size)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    layout.finish_axes(
        ax,
        "Predicted class",
        "True class",
        row_labels=labels,
        column_labels=labels,
        right_label=(colorbar_ax, "Fraction of the true class"),
    )
    if len(labels) <= _MAX_ANNOTATED_CLASSES:
        _annotate_cells(
            ax, counts, fractions, layout.estimate_axes_size(ax, colorbar_ax) / len(labels)
        )
    return ax


def _annotate_cells(
    ax: Axes, counts: np.ndarray, fractions: np.ndarray, cell_size: np.ndarray
) -> None:
    """Write the counts, unless they would be too small to read."""
    is_written = counts > 0 if len(counts) > 10 else np.full(counts.shape, True)
    pattern = ",.0f" if counts.max() >= 100 or not (counts % 1).any() else ".3g"  # Weights.
    texts = [format(count, pattern) for count in counts[is_written]]
    font_size = 0.9 * (cell_size / [measure_text("\n".join(texts), 1), 1]).min()
    if font_size < MIN_FONT_SIZE - 0.5:
        return
    font_size = min(font_size, Panel.from_axes(ax).label_size)
    for (row, column), text in zip(np.argwhere(is_written), texts, strict=True):
        color = "white" if fractions[row, column] > 0.6 else style.BLACK
        ax.text(column, row, text, ha="center", va="center", color=color, size=font_size)


def compute_confusion_size(classes: Iterable[Any]) -> tuple[float, float]:
    """Return the figure size of a confusion matrix, in inches."""
    label_widths = [cell_len(format_label(label, _MAX_LABEL_WIDTH)) for label in classes]
    height = min(2.3 + 0.25 * len(label_widths), 7.0) + 0.045 * max(label_widths)
    return height + 1.2, height
