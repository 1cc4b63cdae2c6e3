"""The prior and posterior densities of one parameter."""

from collections.abc import Hashable
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from bayesnb._inspection.arguments import validate_conjugate_model
from bayesnb._inspection.components import find_rare_words
from bayesnb._utils.formatting import format_label, format_list
from bayesnb.data.encoders.missingness import get_feature_label
from bayesnb.data.encoders.tree import ConditionalLabel
from bayesnb.data.targets import find_class_index
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.families.base import POINT_ESTIMATES
from bayesnb.model.fitted_model import FittedModel
from bayesnb.plots import layout, style, ticks
from bayesnb.plots.density_grid import DensityGrid
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.marginals import (
    ScalarParameter,
    get_class_parameter,
    get_column_parameters,
)
from bayesnb.plots.panel import Panel
from bayesnb.sampling.empirical import build_empirical_model

_DEFAULT_CLASS_COUNT = 6
_MIN_POSTERIOR_FRACTION = 0.35
"""Priors get their own axis if they would leave the posteriors less than this of a shared one."""
_INSET_BOUNDS = 0, 0.79, 1, 0.21
_MAIN_FRACTION = 0.64
"""The height that the posteriors have below the priors' inset."""


def parameter(
    model: BayesianNB | SampledNB,
    column: Hashable | None = None,
    which: Any = None,
    *,
    labels: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a parameter's prior and its posterior in each class, with three point estimates.

    The axis covers the prior too. A prior that is much wider than the posteriors is drawn whole on
    a second axis above them, on which their range is shaded.

    Parameters
    ----------
    model : BayesianNB or SampledNB
        A fitted model. A `SampledNB` has a kernel estimate from its draws, and no prior. With a
        group column, the parameter is the population's.
    column : hashable, optional
        The column. The default plots the class probabilities.
    which : hashable, optional
        A category or word, or a parameter in ``model.parameters(column)``, such as "mean" (the
        default) or "variance". It is required for a column with more than two categories or words.
        For a column with a parent, it is the pair (parent value, value).
    labels : class label or sequence of labels, optional
        The classes to plot. The default is the six largest.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    if isinstance(model, SampledNB):
        fitted_model = build_empirical_model(model.get_model())
    else:
        fitted_model = validate_conjugate_model(model).model_
    class_indices = _select_classes(model, labels)
    scalar, x_label = select_parameter(fitted_model, column, which)
    point_estimates = scalar.compute_point_estimates(class_indices)
    posteriors = list(map(scalar.build_posterior, class_indices))
    styles = style.get_class_styles(class_indices)
    priors = [] if isinstance(model, SampledNB) else list(map(scalar.build_prior, class_indices))
    prior_styles: list[dict[str, Any]] = [
        class_style.line_properties | {"lw": 0.7} for class_style in styles
    ]
    if len({tuple(prior.ppf([0.25, 0.5, 0.75])) for prior in priors}) == 1:
        priors, prior_styles = priors[:1], [style.REFERENCE_LINE]
    grid = DensityGrid.from_posteriors(posteriors, point_estimates)
    prior_grid = grid.extend_to_priors(priors) if priors else grid
    has_inset = (
        prior_grid.is_logarithmic != grid.is_logarithmic
        or prior_grid.compute_covered_fraction(grid) < _MIN_POSTERIOR_FRACTION
    )
    grid = grid if has_inset else prior_grid

    ax = layout.prepare_axes(ax, (6.0, 4.2) if has_inset else layout.FIGURE_SIZE)
    entries = []
    for posterior, class_index, class_style in zip(posteriors, class_indices, styles, strict=True):
        curve = grid.values, grid.compute_density(posterior)
        (line,) = ax.plot(*curve, **class_style.line_properties)
        entries.append(LegendEntry(line, model.classes_[class_index]))
        ax.fill_between(*curve, color=class_style.color, alpha=0.12, lw=0)
    if priors:
        _draw_priors(ax, grid, priors, prior_styles)
        handle = Line2D([], [], **prior_styles[0])
        handle.set_color(style.GRAY)
        entries.append(LegendEntry(handle, "prior" if len(priors) == 1 else "priors (thin)"))
    y_max = 1.08 * max(map(grid.compute_plot_height, posteriors + ([] if has_inset else priors)))
    # The markers have a fixed size, so in a low panel their rows take more of the height.
    spacing = y_max * min((19 if has_inset else 12) / Panel.from_axes(ax).height, 0.15)
    entries += _draw_point_estimates(ax, grid, point_estimates, styles, spacing)
    ax.set(xscale="log" if grid.is_logarithmic else "linear", xlim=grid.values[[0, -1]])
    y_min = -4 * spacing
    ax.set_ylim(y_min, y_min + (y_max - y_min) / (_MAIN_FRACTION if has_inset else 1))
    ax.set_yticks(
        [y for y in MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, y_max) if y <= y_max]
    )
    ax.spines["left"].set_bounds(0, y_max)
    ax.axhline(0, color=style.GRAY, lw=0.6)
    if has_inset:
        for artist in *ax.lines, *ax.collections[: len(posteriors)]:  # A density can be unbounded.
            artist.set_clip_box(
                TransformedBbox(Bbox.from_bounds(0, 0, 1, _MAIN_FRACTION), ax.transAxes)
            )
        _draw_prior_inset(ax, prior_grid, priors, prior_styles)
    class_count = len(model.classes_)
    title = f"{len(styles)} of {class_count:,} classes" if len(styles) < class_count else ""
    y_label = "Density per decade" if grid.is_logarithmic else "Density"
    y_label += "" if scalar.has_closed_form else " (histogram of draws)"
    return layout.finish_axes(ax, x_label, y_label, entries, legend_title=title)


def _draw_priors(
    ax: Axes, grid: DensityGrid, priors: list[Any], styles: list[dict[str, Any]]
) -> None:
    for prior, class_style in zip(priors, styles, strict=True):
        ax.plot(grid.values, grid.compute_density(prior), **class_style)


def _draw_prior_inset(
    ax: Axes, grid: DensityGrid, priors: list[Any], styles: list[dict[str, Any]]
) -> None:
    """Draw the priors on their own axis, and shade the range of the main one."""
    panel, inset = Panel.from_axes(ax), ax.inset_axes(_INSET_BOUNDS)
    _draw_priors(inset, grid, priors, styles)
    start, stop = np.clip(ax.get_xlim(), *grid.values[[0, -1]])
    inset.axvspan(start, stop, facecolor="#e4e4e4", edgecolor="#bbbbbb", lw=0.6, zorder=0)
    inset.set(xscale="log" if grid.is_logarithmic else "linear", xlim=grid.values[[0, -1]])
    inset.set(ylim=(0, 1.1 * max(map(grid.compute_plot_height, priors))), yticks=[])
    inset.spines[["top", "right", "left"]].set_visible(False)
    inset.minorticks_off()
    inset.tick_params(labelsize=panel.legend_size, length=2, pad=1.5)
    if not grid.is_logarithmic:  # An offset or a multiplier would be written over the posteriors.
        inset.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}".replace("-", "−"))
    inset.set_ylabel("Prior", size=panel.label_size)
    ticks.thin_numeric_ticks(inset, 0.6 * panel.width, panel.legend_size)


def _draw_point_estimates(
    ax: Axes,
    grid: DensityGrid,
    point_estimates: np.ndarray,
    styles: list[style.SeriesStyle],
    spacing: float,
) -> list[LegendEntry]:
    """Draw one row of markers per estimate below the x-axis."""
    entries, x_min, area = [], grid.values[0], 12 if Panel.from_axes(ax).is_narrow else 24
    for index, (name, estimate) in enumerate(style.get_estimate_styles(POINT_ESTIMATES).items()):
        marker, y = estimate.marker, -spacing * (index + 1)
        for value, class_style in zip(point_estimates[:, index], styles, strict=True):
            if grid.is_logarithmic and value == 0:
                ax.text(x_min, y, "  0", color=class_style.color, size=6, va="center")
            ax.scatter(
                max(value, x_min),
                y,
                area,
                class_style.color,
                marker=marker,
                clip_on=False,
                zorder=3,
            )
        handle = style.SeriesStyle(style.GRAY, marker).build_marker_handle()
        entries.append(LegendEntry(handle, name))
    return entries


def _format_parameter(name: str, column: Hashable) -> str:
    """Return a label such as "Mean of x" or "Covariance of x with y"."""
    quantity, separator, other_column = name.partition(" with ")
    suffix = separator + format_label(other_column, 40)
    subject = ("log " if quantity.startswith("log_") else "") + format_label(column, 40)
    quantity = quantity.removeprefix("log_").replace("_", " ").capitalize()
    return f"{format_label(quantity)} of {subject}{suffix}"


def _select_classes(model: BayesianNB | SampledNB, labels: Any) -> list[int]:
    if labels is None:
        size_order = np.argsort(-model.class_count_, kind="stable")
        return sorted(size_order[:_DEFAULT_CLASS_COUNT].tolist())
    labels = list(labels) if isinstance(labels, list | tuple | np.ndarray) else [labels]
    if not labels:
        raise ValueError("labels must contain at least 1 class; got none.")
    indices = (find_class_index(label, model.classes_, "Each of labels") for label in labels)
    return list(dict.fromkeys(indices))


def select_parameter(
    model: FittedModel, column: Hashable | None, which: Any
) -> tuple[ScalarParameter, str]:
    """Return the parameter that ``column`` and ``which`` identify, and its axis label."""
    if column is None:
        if (scalar := get_class_parameter(model.class_prior)) is None:
            raise ValueError("column is required, because the class probabilities are fixed.")
        return scalar, "P(class)"
    component = model.get_component(column)
    column = get_feature_label(component.info, column)
    scalars, has_levels = get_column_parameters(component, column)
    is_text = component.info.is_text
    options = list(
        compress(component.info.feature_labels, ~find_rare_words(component)) if is_text else scalars
    )
    if which is None and options and (not has_levels or len(scalars) == 2):
        which = options[-1 if has_levels else 0]
    if which not in list(scalars):
        examples = format_list([repr(option) for option in options], 5) or "its words"
        raise ValueError(f"which must be one of {examples} for column {column!r}; got {which!r}.")
    scalar = scalars[which]
    if scalar.name == "probability" and len(scalars) == 1:
        raise ValueError(f"column must have at least 2 distinct values; {column!r} has 1.")
    if not has_levels:
        return scalar, _format_parameter(which, column)
    if is_text:
        return scalar, f"P(“{format_label(which)}” | class)"
    conditions = "class"
    if isinstance(label := options[options.index(which)], ConditionalLabel):
        parent_value, which = label
        conditions = f"{format_label(label.parent, 20)} = {format_label(parent_value, 20)}, class"
    which = int(which) if isinstance(which, float) and which.is_integer() else which
    return scalar, f"P({format_label(column, 40)} = {format_label(which, 30)} | {conditions})"
