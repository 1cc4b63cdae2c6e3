"""The reliability diagram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayesnb._utils.formatting import format_label
from bayesnb.model.prediction import get_tail_levels
from bayesnb.plots import layout, style
from bayesnb.plots.calibration_bins import compute_calibration_bins
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.protocols import ComparisonResult, validate_result
from bayesnb.plots.selection import EstimateNames, select_class, select_estimates

_MAX_RARE_PREVALENCE = 0.2
_MIN_TICK_SPACING = 0.12
"""As a fraction of the axis."""


def reliability(
    comparison: ComparisonResult,
    estimates: EstimateNames = None,
    *,
    ax: Axes | None = None,
    label: Any = None,
    prob: float = 0.95,
) -> Axes:
    """Plot a reliability diagram: a class's observed proportion against its predicted probability.

    Rows are grouped in up to ten bins. Bands are pointwise confidence intervals, which allow for
    sample weights and groups. For a class with under 20% of the rows, both axes have a square-root
    scale and end where the data do.

    Parameters
    ----------
    comparison : Comparison
        The result of `bayesnb.compare`.
    estimates : str or sequence of str, optional
        Labels in ``comparison.scores.index``. The default is "predictive", "calibrated" and the
        baseline with the lowest log loss.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.
    label : class label, optional
        The class. The default is ``comparison.positive_label``. If that is None, the plot shows
        the accuracy against the probability of each row's predicted class.
    prob : float, default=0.95
        The confidence level of the bands.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_result(comparison, ComparisonResult, "comparison", "compare")
    level, class_index = get_tail_levels(prob)[1], select_class(comparison, label)
    styles = select_estimates(comparison, estimates, _get_default_estimates(comparison))
    ax, entries, limits = layout.prepare_axes(ax), [], []
    for name, series_style in styles.items():
        probabilities = comparison.probabilities_by_name[name]
        indices = probabilities.argmax(axis=1) if class_index is None else class_index
        bins = compute_calibration_bins(
            probabilities[np.arange(len(probabilities)), indices],
            comparison.true_indices == indices,
            comparison.weights,
            comparison.cluster_indices,
            level,
        )
        x, y, lower, upper = bins.to_numpy().T
        (line,) = ax.plot(
            x, y, clip_on=False, in_layout=False, **series_style.marked_line_properties
        )
        ax.fill_between(x, lower, upper, color=series_style.color, alpha=0.14, lw=0)
        # The bars assign overlapping bands to their curves in grayscale.
        ax.vlines(x, lower, upper, series_style.color, lw=0.6, alpha=0.7)
        entries.append(LegendEntry(line, name))
        limits += [x.min(), lower.min(), x.max(), upper.max()]
    diagonal = ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)[0]
    entries.append(LegendEntry(diagonal, "perfect calibration"))
    entries.append(LegendEntry(Patch(color=style.GRAY, alpha=0.25, lw=0), f"{100 * prob:g}% CI"))
    if class_index is None:
        start = np.floor(10 * min(limits)) / 10
        ax.set(xlim=(start, 1), ylim=(start, 1))
        return layout.finish_axes(ax, "Probability of the predicted class", "Accuracy", entries)
    x_label = f"Predicted probability of {format_label(comparison.classes[class_index], 24)}"
    prevalence = np.average(comparison.true_indices == class_index, weights=comparison.weights)
    if prevalence < _MAX_RARE_PREVALENCE:
        _set_square_root_scales(ax, min(1.1 * max(limits), 1))
        x_label += "\n(square-root scales)"
    else:
        ax.set(xlim=(0, 1), ylim=(0, 1))
    return layout.finish_axes(ax, x_label, "Observed proportion", entries)


def _get_default_estimates(comparison: ComparisonResult) -> list[str]:
    """More than three bands hide each other."""
    own_names = [name for name in ("predictive", "calibrated") if name in comparison.model_names]
    baseline_losses = comparison.scores["log_loss"][comparison.model_names].drop(own_names)
    return [*own_names, *baseline_losses.dropna().nsmallest(1).index]


def _set_square_root_scales(ax: Axes, maximum: float) -> None:
    """Unlike a log scale, this one has room for an observed proportion of zero."""
    functions = (lambda p: np.sign(p) * np.sqrt(np.abs(p)), lambda root: root * np.abs(root))
    candidates = [m * 10.0**-e for m in (1, 5, 2, 3, 7) for e in range(8)]
    ticks = [0.0]
    for tick in candidates:  # The roundest values have priority.
        distance = np.abs(np.sqrt(ticks) - np.sqrt(tick)).min() / np.sqrt(maximum)
        if tick <= maximum and distance > _MIN_TICK_SPACING:
            ticks.append(tick)
    ax.set_xscale("function", functions=functions)
    ax.set_yscale("function", functions=functions)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_ticks(sorted(ticks))
        axis.set_major_formatter("{x:g}")
    ax.set(xlim=(0, maximum), ylim=(0, maximum))
