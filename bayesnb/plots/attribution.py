"""Evidence for one class against another: by word in the vocabulary, and by feature in a row."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from bayesnb._inspection.components import MIN_DOCUMENT_COUNT
from bayesnb._utils.formatting import format_count, format_label, format_list
from bayesnb.model.attribution import TOTAL_COLUMNS
from bayesnb.plots import forest, layout, style
from bayesnb.plots.panel import Panel
from bayesnb.plots.protocols import validate_frame
from bayesnb.plots.text import Label, fit_labels, measure_text


def words(frame: pd.DataFrame, top: int = 10, *, ax: Axes | None = None) -> Axes:
    """Plot the most discriminative words of both classes, with credible intervals.

    Words in fewer than five training rows are omitted.

    Parameters
    ----------
    frame : DataFrame
        The result of `bayesnb.analysis.telling_words`.
    top : int, default=10
        Number of words to take from each end of ``frame``, or as many as ``ax`` can label.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    check_scalar(top, "top", Integral, min_val=1)
    value_columns = ["log_ratio", "lower", "upper"]
    validate_frame(frame, [*value_columns, "document_count"], "frame", "analysis.telling_words")
    frame = frame[frame["document_count"] >= MIN_DOCUMENT_COUNT]
    top = int(min(top, forest.get_forest_capacity(ax) / 2))
    selected = frame if len(frame) <= 2 * top else frame.iloc[np.r_[:top, -top:0]]
    selected = selected.sort_values("log_ratio", ascending=False, kind="stable")
    ax = layout.prepare_axes(ax, forest.compute_forest_size(len(selected)))
    label, against = frame.attrs.get("label", "the class"), frame.attrs.get("against")
    directions = _format_directions(ax, label, "other classes" if against is None else against)
    x_label = f"Log probability ratio\n{directions}"
    if selected.empty:
        message = f"No word occurs in\n{MIN_DOCUMENT_COUNT} or more training rows."
        ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return layout.finish_axes(ax, x_label)
    _draw_signed_forest(ax, selected[value_columns].to_numpy().T, frame, label, against)
    return layout.finish_axes(ax, x_label, row_labels=selected.index.tolist())


def explanation(
    frame: pd.DataFrame, row: Hashable | None = None, top: int = 12, *, ax: Axes | None = None
) -> Axes:
    """Plot one row's largest feature contributions and their total, the log odds.

    Bars are credible intervals. The total's is that of the log odds, and is not the sum of the
    others. Words in fewer than five training rows are pooled in one entry.

    Parameters
    ----------
    frame : DataFrame
        The result of ``model.explain(X)``.
    row : hashable, optional
        The row's label in the index of ``X``. The default is the first row.
    top : int, default=12
        Number of contributions to draw separately, or as many as ``ax`` can label. The others are
        pooled in one entry.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    check_scalar(top, "top", Integral, min_val=1)
    value_columns = ["evidence", "lower", "upper"]
    key_columns = ["row", "label", "against", "feature", "value"]
    validate_frame(frame, [*key_columns, *value_columns, "document_count"], "frame", "explain")
    row = frame["row"].iloc[0] if row is None else row
    records = frame[[key == row for key in frame["row"]]]
    if records.empty:
        raise ValueError(f"row must be a value of frame['row']; got {row!r}.")
    if records.duplicated(["feature", "value"]).any():
        raise ValueError(
            f"row must identify one row of X; got the duplicate index {row!r}. "
            "Call explain on that row alone."
        )
    records = records.sort_values("evidence", key=abs, ascending=False, kind="stable")
    is_rare = records["document_count"] < MIN_DOCUMENT_COUNT
    top = int(min(top, forest.get_forest_capacity(ax, 1) - 3))
    largest, remaining = records[~is_rare].iloc[:top], records[~is_rare].iloc[top:]
    labels = [_format_feature(*pair) for pair in largest[["feature", "value"]].to_numpy()]
    totals = {f"({len(remaining):,} more)": remaining["evidence"].sum()} if len(remaining) else {}
    if is_rare.any():
        totals[f"({format_count(is_rare.sum(), 'rare word')})"] = records["evidence"][is_rare].sum()
    total = np.full(3, records["evidence"].sum())
    if set(TOTAL_COLUMNS) <= set(records.columns):
        total = records[list(TOTAL_COLUMNS)].to_numpy(float)[0]
    pooled_values = np.tile(list(totals.values()), (3, 1))
    values = np.column_stack([largest[value_columns].to_numpy(float).T, pooled_values, total])
    ax = layout.prepare_axes(ax, forest.compute_forest_size(values.shape[1] + 1))
    label, against = records["label"].iloc[0], records["against"].iloc[0]
    _draw_signed_forest(ax, values, frame, label, against)
    ax.axhline(values.shape[1] - 1.5, color=style.GRAY, lw=0.8)
    x_label = "Weight of evidence (nats)"
    if "prob" in frame.attrs:
        x_label = layout.append_credible_interval(x_label, ax, frame.attrs["prob"])
    x_label += f"\n{_format_directions(ax, label, against)}"
    return layout.finish_axes(ax, x_label, row_labels=[*labels, *totals, "Total (log odds)"])


def _draw_signed_forest(
    ax: Axes, values: np.ndarray, frame: pd.DataFrame, label: Any, against: Any
) -> None:
    """Draw each value in the style of the class that it favors, and infinite values as text."""
    indices = {name: index for index, name in enumerate(frame.attrs.get("classes", ()))}
    pair = [style.SeriesStyle(style.BLACK), style.SeriesStyle(style.GRAY)]
    for side, name in enumerate(map(str, (label, against))):
        if name in indices:
            pair[side] = style.get_class_styles([indices[name]])[0]
    styles = [pair[int(center < 0)] for center in values[0]]
    forest.draw_forest(ax, np.where(np.isinf(values), np.nan, values), styles)
    for index in np.flatnonzero(np.isinf(values[0])).tolist():
        sign = "+" if values[0, index] > 0 else "−"
        ax.text(0, index, f" {sign}∞", color=styles[index].color, va="center")
    forest.draw_zero_line(ax)


def _format_directions(ax: Axes, label: Any, against: Any) -> str:
    panel = Panel.from_axes(ax)
    size = panel.label_size
    max_width = 0.54 * panel.width - measure_text("←  |  →", size)
    shortest = min(measure_text(format_label(name), size) for name in (against, label))
    left, right = fit_labels([against, label], max_width - min(shortest, max_width / 2), size)
    return f"← {left} | {right} →"


def _format_feature(feature: Hashable, value: Any) -> Label:
    if isinstance(feature, tuple) and isinstance(value, tuple):  # Columns with a joint density.
        return Label(f"({format_list(feature, 2)})")
    if pd.isna(value) is True:
        return Label(feature, "" if str(feature).startswith("(") else " (missing)")
    text = f"{value:.4g}" if isinstance(value, float | np.floating) else value
    return Label(feature, f": {format_label(text, 16)}")
