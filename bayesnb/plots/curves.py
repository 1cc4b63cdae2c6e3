"""Scores against training size and against prior strength."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesnb.plots import layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.protocols import SCORE_LABELS, LearningCurveResult, SweepResult, validate_result
from bayesnb.plots.ticks import set_decimal_log_ticks

_SWEEP_STYLES = {
    "validation": ("validation", style.SeriesStyle(style.RED, "s", "--")),
    "loo": ("leave-one-out", style.SeriesStyle(style.BLUE, "o", "-")),
    "test": ("test", style.SeriesStyle(style.GRAY, "", ":")),
    "log_evidence": ("evidence (right axis)", style.SeriesStyle(style.GREEN, "^", "-.")),
}


def learning_curves(
    curves: LearningCurveResult, score: str = "log_loss", *, ax: Axes | None = None
) -> Axes:
    """Plot each estimate's and baseline's mean score against training set size.

    Bands are ± one standard error.

    Parameters
    ----------
    curves : LearningCurves
        The result of `bayesnb.analysis.learning_curves`.
    score : {"log_loss", "accuracy", "brier"}, default="log_loss"
        The metric.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_result(curves, LearningCurveResult, "curves", "learning_curves")
    means, errors = curves.mean(score), curves.standard_error(score).fillna(0)
    ax = layout.prepare_axes(ax)
    entries = []
    for name, series_style in style.get_estimate_styles(means.columns).items():
        if (mean := means[name]).isna().all():  # A baseline without probabilities.
            continue
        (line,) = ax.plot(means.index, mean, **series_style.marked_line_properties)
        entries.append(LegendEntry(line, name))
        lower, upper = mean - errors[name], mean + errors[name]
        ax.fill_between(means.index, lower, upper, color=series_style.color, alpha=0.12, lw=0)
    ax.set_xscale("log")
    set_decimal_log_ticks(ax.xaxis, means.index.max() / means.index.min())
    minimum, maximum = means.min(axis=None), means.max(axis=None)
    if score == "log_loss" and maximum > 5 * minimum > 0:
        ax.set(yscale="log", ylim=(minimum / 1.4, maximum * 1.4))
        set_decimal_log_ticks(ax.yaxis, maximum / minimum)
    return layout.finish_axes(ax, "Training set size (rows)", SCORE_LABELS[score], entries)


def sweep(sweep: SweepResult, *, ax: Axes | None = None) -> Axes:
    """Plot the three selection criteria and the test log loss against prior strength.

    A marker shows each criterion's selection. The log evidence has a secondary axis, in nats per
    row below its maximum, so that lower is better for every curve.

    Parameters
    ----------
    sweep : Sweep
        The result of `bayesnb.analysis.prior_sweep`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    validate_result(sweep, SweepResult, "sweep", "prior_sweep")
    log_evidence, row_count = sweep.scores["log_evidence"], len(sweep.split["train"])
    scores = sweep.scores.assign(log_evidence=(log_evidence.max() - log_evidence) / row_count)
    ax = layout.prepare_axes(ax)
    evidence_ax = layout.prepare_axes(ax.twinx())
    entries = []
    for column, (label, series_style) in _SWEEP_STYLES.items():
        target_ax = evidence_ax if column == "log_evidence" else ax
        target_ax.plot(scores[column], **series_style.line_properties)
        entries.append(LegendEntry(Line2D([], [], **series_style.marked_line_properties), label))
        if column in sweep.best.index:
            strength = sweep.best.loc[column, "strength"]
            area = 60 if column == "validation" else 30  # The selections can coincide.
            point = strength, scores.loc[strength, column]
            target_ax.scatter(
                *point, area, series_style.color, marker=series_style.marker, zorder=3
            )
    ax.set_xscale("log")
    set_decimal_log_ticks(ax.xaxis, scores.index.max() / scores.index.min())
    evidence_ax.spines[["left", "bottom"]].set_visible(False)
    evidence_ax.spines["right"].set_visible(True)
    return layout.finish_axes(
        ax,
        "Prior strength (multiple of the model's prior)",
        "Log loss",
        entries,
        is_legend_below=True,
        right_label=(evidence_ax, "Log evidence below maximum (nats per row)"),
    )
