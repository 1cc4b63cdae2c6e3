"""The figure that supports the verdict: each model's log loss against the class prior's."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from bayesnb.analysis.baselines import CLASS_PRIOR
from bayesnb.analysis.evaluation import Evaluation
from bayesnb.analysis.report.figures import Image, compute_forest_height, render_image
from bayesnb.plots import forest, layout, style
from bayesnb.plots.selection import select_estimates
from bayesnb.plots.text import Label


def render_verdict_image(evaluation: Evaluation) -> Image:
    styles = select_estimates(evaluation, None, evaluation.model_names)
    caption = (
        f"Log loss of each model; lower is better. The dotted line is {CLASS_PRIOR}, which always "
        "predicts the class frequencies. A model beats it if its bar, the 95% confidence interval "
        "of their difference, is left of the line."
    )
    height = compute_forest_height(len(styles) + 1) + 0.06 * len(styles)
    return render_image(partial(plot_log_losses, evaluation, styles), caption, height)


def plot_log_losses(evaluation: Evaluation, styles: dict[str, style.SeriesStyle], ax: Axes) -> Axes:
    losses, row_scores = evaluation.scores["log_loss"], evaluation.row_scores
    centers = losses[list(styles)].sort_values(kind="stable")
    deltas = (
        row_scores[n]["log_loss"] - row_scores[CLASS_PRIOR]["log_loss"] for n in centers.index
    )
    errors = np.nan_to_num(list(map(evaluation.design.compute_standard_error, deltas)))
    margins = evaluation.critical_value * errors
    ax = layout.prepare_axes(ax)
    values = np.array([centers, np.maximum(centers - margins, 0), centers + margins])
    forest.draw_forest(ax, values, [styles[name] for name in centers.index])
    ax.axvline(losses[CLASS_PRIOR], **style.REFERENCE_LINE)
    ax.set_xlim(left=-0.02 * ax.get_xlim()[1])
    class_names = {"predictive": type(evaluation.model).__name__}
    if class_names["predictive"] != "CalibratedNB":
        class_names["calibrated"] = "CalibratedNB"
    labels = [Label(class_names.get(n, n), f" ({loss:.3f})") for n, loss in centers.items()]
    x_label = f"Log loss ({CLASS_PRIOR}: {losses[CLASS_PRIOR]:.3f})"
    return layout.finish_axes(ax, x_label, row_labels=labels)
