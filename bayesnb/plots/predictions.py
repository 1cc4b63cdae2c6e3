"""Predicted probabilities with credible intervals, and risk-coverage curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesnb._inspection.arguments import read_table, validate_fitted_model
from bayesnb._utils.formatting import format_label
from bayesnb.data.targets import encode_labels, find_class_index, validate_row_order
from bayesnb.estimators.predictor import Predictor
from bayesnb.plots import forest, layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.protocols import validate_frame

MAX_LABELED_ROWS = 30
_MAX_PLOTTED_ROWS = 200
_CURVE_ID_PREFIX = "risk-coverage"


def intervals(
    model: Predictor,
    X: Any,
    y: Any = None,
    *,
    label: Any = None,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's probability of a class, with its credible interval.

    Up to 30 rows are labeled with their index, if ``ax`` has the height. More rows are sorted by
    probability, and thinned to 200.

    Parameters
    ----------
    model : BayesianNB, CalibratedNB or SampledNB
        A fitted model.
    X : table of shape (row_count, column_count)
        The rows to predict.
    y : array-like of shape (row_count,), optional
        True labels, which set each row's color and marker.
    label : class label, optional
        The class. The default is the second of two classes, or else each row's predicted class.
    prob : float, default=0.9
        The probability mass of the interval.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    classes = validate_fitted_model(model).classes_
    table = read_table(X, model)
    row_count, probabilities = table.row_count, model.predict_proba(table)
    label = classes[1] if label is None and len(classes) == 2 else label
    if label is None:
        class_indices, class_name = probabilities.argmax(axis=1), "the predicted class"
    else:
        class_indices = np.full(row_count, find_class_index(label, classes))
        class_name = format_label(label, 32)
    styles, names = _get_outcome_styles(classes, None if label is None else class_indices[0])
    is_other_class = np.zeros(row_count, bool)
    if y is not None:
        validate_row_order(table.pandas_index, y, "y")
        true_labels, codes = encode_labels(y, row_count)
        is_other_class = true_labels.astype(object)[codes] != classes.astype(object)[class_indices]
    centers = probabilities[np.arange(row_count), class_indices]
    has_row_labels = row_count <= min(MAX_LABELED_ROWS, forest.get_forest_capacity(ax, 1))
    ranks = np.linspace(0, row_count - 1, min(row_count, _MAX_PLOTTED_ROWS)).round().astype(int)
    row_indices = ranks if has_row_labels else np.argsort(centers, kind="stable")[ranks]
    bounds = np.array(model.predict_interval(table.take_rows(row_indices), prob))
    lower, upper = bounds[:, np.arange(len(row_indices)), class_indices[row_indices]]
    centers = centers[row_indices]
    row_styles = [styles[int(is_other)] for is_other in is_other_class[row_indices]]

    size = forest.compute_forest_size(row_count + 1) if has_row_labels else layout.FIGURE_SIZE
    ax = layout.prepare_axes(ax, size)
    probability_label = layout.append_credible_interval(f"Probability of {class_name}", ax, prob)
    handles = (class_style.build_marker_handle() for class_style in styles)
    entries = [] if y is None else list(map(LegendEntry, handles, names, strict=True))
    if has_row_labels:
        forest.draw_forest(ax, np.array([centers, lower, upper]), row_styles)
        ax.set_xlim(-0.02, 1.02)
        row_labels = table.index.tolist()
        return layout.finish_axes(
            ax, probability_label, "Row", entries, is_legend_below=True, row_labels=row_labels
        )
    colors = [class_style.color for class_style in row_styles]
    ax.vlines(ranks + 1, lower, upper, colors, lw=0.7, alpha=0.4)
    # The less frequent outcome is larger and outlined, so that it stands out in grayscale.
    is_minority = is_other_class[row_indices] == (is_other_class.mean() < 0.5)
    areas, edge_widths = np.where(is_minority, 16, 5), np.where(is_minority, 0.5, 0)
    points = ax.scatter(ranks + 1, centers, areas, colors, ec="black", lw=edge_widths, zorder=3)
    style.set_markers(points, row_styles)
    ax.set_ylim(-0.02, 1.02)
    suffix = f" ({len(ranks)} of {row_count:,} rows)" if len(ranks) < row_count else ""
    return layout.finish_axes(
        ax, f"Rank by probability{suffix}", probability_label, entries, is_legend_below=True
    )


def _get_outcome_styles(
    classes: np.ndarray, class_index: int | None
) -> tuple[list[style.SeriesStyle], list[str]]:
    """Return the styles and legend labels of the rows that are in the plotted class, and not."""
    if class_index is None:
        styles = [style.SeriesStyle(style.GRAY), style.SeriesStyle(style.BLACK, "X")]
        return styles, ["correct", "incorrect"]
    indices = [class_index, 1 - class_index] if len(classes) == 2 else [class_index]
    styles = style.get_class_styles(indices)
    names = [f"true class {classes[index]}" for index in indices]
    if len(indices) == 1:
        return [*styles, style.SeriesStyle(style.GRAY, "h")], [*names, "other true class"]
    return styles, names


def risk_coverage(curve: pd.DataFrame, name: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the risk of a selective classifier against the fraction of rows that it decides.

    Parameters
    ----------
    curve : DataFrame
        The result of `bayesnb.decisions.risk_coverage`.
    name : str, optional
        The curve's label. Named curves on the same axes share a legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_frame(curve, ["coverage", "risk"], "curve", "decisions.risk_coverage")
    ax = layout.prepare_axes(ax)
    curve, (series_style,) = curve.sort_values("coverage"), style.get_class_styles([len(ax.lines)])
    (line,) = ax.plot(curve["coverage"], curve["risk"], **series_style.line_properties)
    if name is not None:
        line.set(label=format_label(name, 60), gid=f"{_CURVE_ID_PREFIX}-{len(ax.lines)}")
    lines = (line for line in ax.lines if str(line.get_gid()).startswith(_CURVE_ID_PREFIX))
    entries = [LegendEntry(line, line.get_label()) for line in lines]
    ax.update_datalim([(0, 0)])
    ax.set_xlim(0, 1)
    ax.autoscale(axis="y")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return layout.finish_axes(ax, "Coverage", "Selective risk", entries)
