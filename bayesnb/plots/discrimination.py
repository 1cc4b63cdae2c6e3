"""ROC and precision-recall curves of a comparison's out-of-sample probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnb._utils.formatting import format_label, format_list
from bayesnb.plots import layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.panel import Panel
from bayesnb.plots.protocols import ComparisonResult, validate_result
from bayesnb.plots.selection import EstimateNames, select_class, select_estimates

_MAX_CLASS_COUNT = 8
_MAX_UNCROWDED_CURVE_COUNT = 3
_MARKER_SPACING = 0.2
"""As a fraction of the axes' diagonal."""
_LIMITS = -0.02, 1.02


@dataclass(frozen=True)
class _BinaryProblem:
    """One class against the rest, under one model."""

    name: Any
    style: style.SeriesStyle
    is_positive: np.ndarray
    probabilities: np.ndarray


def plot_roc(
    comparison: ComparisonResult,
    estimates: EstimateNames = None,
    *,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot receiver operating characteristic (ROC) curves, with the area under each (AUC).

    The curves are those of the pooled out-of-sample probabilities, with any sample weights.

    Parameters
    ----------
    comparison : Comparison
        The result of `bayesnb.compare`.
    estimates : str or sequence of str, optional
        Labels in ``comparison.scores.index``. The default is "predictive", "calibrated" and every
        baseline that has probabilities.
    label : class label, optional
        The positive class. The default is ``comparison.positive_label``. If that is None, each of
        the eight largest classes is plotted against the rest, for one estimate: by default
        ``comparison.best_model``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    from sklearn.metrics import auc, roc_curve

    problems, title = _build_problems(comparison, estimates, label)
    ax, entries = layout.prepare_axes(ax), []
    prefix, title = _label_metric(ax, "AUC", title, len(problems))
    for index, problem in enumerate(problems):
        x, y, _ = roc_curve(
            problem.is_positive, problem.probabilities, sample_weight=comparison.weights
        )
        (line,) = ax.plot(x, y, **_get_line_properties(problem, index / len(problems)))
        entries.append(LegendEntry(line, problem.name, f" ({prefix}{auc(x, y):.3f})"))
    entries.append(LegendEntry(ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)[0], "chance"))
    ax.set(xlim=_LIMITS, ylim=_LIMITS)
    labels = "False positive rate (1 − specificity)", "True positive rate (sensitivity)"
    return layout.finish_axes(ax, *labels, entries, legend_title=title)


def plot_precision_recall(
    comparison: ComparisonResult,
    estimates: EstimateNames = None,
    *,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot precision-recall curves, with the average precision (AP) of each.

    The curves are steps, whose area is the average precision. For one class, a dotted line marks
    its prevalence, which is the precision of random guessing.

    Parameters
    ----------
    comparison : Comparison
        The result of `bayesnb.compare`.
    estimates : str or sequence of str, optional
        As for `plot_roc`.
    label : class label, optional
        As for `plot_roc`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    from sklearn.metrics import precision_recall_curve

    problems, title = _build_problems(comparison, estimates, label)
    ax, entries = layout.prepare_axes(ax), []
    prefix, title = _label_metric(ax, "AP", title, len(problems))
    for index, problem in enumerate(problems):
        precision, recall, _ = precision_recall_curve(
            problem.is_positive, problem.probabilities, sample_weight=comparison.weights
        )
        properties = _get_line_properties(problem, index / len(problems))
        (line,) = ax.plot(recall, precision, drawstyle="steps-post", **properties)
        average_precision = -np.diff(recall) @ precision[:-1]
        entries.append(LegendEntry(line, problem.name, f" ({prefix}{average_precision:.3f})"))
    if select_class(comparison, label) is not None:
        prevalence = np.average(problems[0].is_positive, weights=comparison.weights)
        line = ax.axhline(prevalence, **style.REFERENCE_LINE)
        entries.append(LegendEntry(line, "prevalence", f" ({prevalence:.3g})"))
    ax.set(xlim=_LIMITS, ylim=_LIMITS)
    return layout.finish_axes(
        ax, "Recall (sensitivity)", "Precision (PPV)", entries, legend_title=title
    )


def _build_problems(
    comparison: ComparisonResult, estimates: EstimateNames, label: Any
) -> tuple[list[_BinaryProblem], str]:
    """Return one problem for each curve, and the legend's title."""
    validate_result(comparison, ComparisonResult, "comparison", "compare")
    classes, true_indices = comparison.classes, comparison.true_indices
    probabilities, class_index = comparison.probabilities_by_name, select_class(comparison, label)
    counts = np.bincount(true_indices, minlength=len(classes))
    if np.count_nonzero(counts) < 2 or (class_index is not None and not counts[class_index]):
        subject = (
            "at least 2 classes"
            if class_index is None
            else f"{classes.tolist()[class_index]!r} and of another class"
        )
        raise ValueError(
            f"comparison must have scored rows of {subject}; got only "
            f"{format_list(list(map(repr, classes[counts > 0].tolist())))}."
        )
    if class_index is not None:
        is_positive = true_indices == class_index
        problems = [
            _BinaryProblem(name, series_style, is_positive, probabilities[name][:, class_index])
            for name, series_style in select_estimates(
                comparison, estimates, comparison.model_names
            ).items()
        ]
        return problems, f"Positive class: {format_label(classes[class_index])}"
    name, *other_names = select_estimates(comparison, estimates, [])
    if other_names:
        raise ValueError(
            f"label is required to compare estimates on {len(classes):,} classes; got None. Pass "
            "a class, or one estimate."
        )
    largest = np.argsort(-counts, kind="stable")[: min(_MAX_CLASS_COUNT, np.count_nonzero(counts))]
    indices = np.sort(largest)
    problems = [
        _BinaryProblem(
            classes[index], series_style, true_indices == index, probabilities[name][:, index]
        )
        for index, series_style in zip(indices, style.get_class_styles(indices), strict=True)
    ]
    subset = f", {len(indices)} of {len(classes):,} classes" if len(indices) < len(classes) else ""
    return problems, f"{format_label(name)}, one-vs-rest{subset}"


def _label_metric(ax: Axes, metric: str, title: str, curve_count: int) -> tuple[str, str]:
    """Return the prefix of each legend value, and the title. A crowded legend has no prefix."""
    if Panel.from_axes(ax).is_narrow and curve_count > _MAX_UNCROWDED_CURVE_COUNT:
        return "", f"{title}; {metric} in parentheses"
    return f"{metric} ", title


def _get_line_properties(problem: _BinaryProblem, phase: float) -> dict[str, Any]:
    """Stagger the markers by ``phase``, because curves often coincide."""
    spacing = (0.3 + phase) * _MARKER_SPACING, _MARKER_SPACING
    return problem.style.marked_line_properties | {"markevery": spacing, "lw": 1.2}
