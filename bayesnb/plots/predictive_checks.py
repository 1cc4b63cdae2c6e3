"""Prior and posterior predictive checks of one column."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesnb._inspection.arguments import (
    read_table,
    validate_conjugate_model,
)
from bayesnb._inspection.components import find_rare_words, get_display_name, read_block
from bayesnb._utils.formatting import format_label
from bayesnb._utils.validation import validate_integer
from bayesnb.data.blocks import Block, add_column_context, take_rows, to_dense
from bayesnb.data.columns import is_time_column
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.table import Table
from bayesnb.data.targets import find_class_index, read_row_weights
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.families import Posterior
from bayesnb.model.component import Component
from bayesnb.model.prediction import get_tail_levels
from bayesnb.plots import layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.panel import Panel
from bayesnb.plots.ticks import set_decimal_log_ticks
from bayesnb.sampling.empirical import build_empirical_model
from bayesnb.sampling.group_mixture import POPULATION, GroupScorer
from bayesnb.sampling.replication import (
    ObservedRows,
    Summarizer,
    extract_values,
    get_value_info,
    select_word_presence,
)
from bayesnb.sampling.user_likelihood import ExtendedMixture

_DEFAULT_CLASS_COUNT = 4
_MAX_CLASS_ROW_COUNT = 2000
_MAX_LEVEL_COUNT = 12
_GRID_SIZE = 400
_MAX_SECONDS = 5e10
_MIN_LOG_RATIO = 10
"""Of the 99th percentile to the median, above which positive values get a log scale."""


@dataclass(frozen=True)
class _ClassValues:
    label: Hashable
    style: style.SeriesStyle
    observed: np.ndarray
    """Rows, or rows × words."""
    replicated: np.ndarray
    """The same, with a leading draw axis."""


def plot_predictive_check(
    model: BayesianNB | CalibratedNB | SampledNB,
    X: Any,
    y: Any,
    column: Hashable,
    *,
    label: Any = None,
    source: Literal["posterior", "prior"] = "posterior",
    draws: int = 200,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot one column's observed values against data sets that the model replicates.

    Numbers are drawn as cumulative distribution functions, categories, bins and small counts as
    proportions, and a text as the proportion of rows that contain each of its most frequent words.
    A good fit lies within the replicates' intervals.

    Parameters
    ----------
    model : BayesianNB, CalibratedNB or SampledNB
        A fitted model. Of a `CalibratedNB`, its `conjugate_` is checked. A `SampledNB` replicates
        from its draws, and each row from those of its group.
    X : table of shape (row_count, column_count)
    y : array-like of shape (row_count,)
        Training or held-out rows. At most 2,000 of each class are used.
    column : hashable
    label : class label or list of labels, optional
        The classes to plot. The default is the four largest.
    source : {"posterior", "prior"}, default="posterior"
        The distribution of each replicate's parameters.
    draws : int, default=200
        The number of replicated data sets.
    prob : float, default=0.9
        The fraction of the replicates within each pointwise interval.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    if isinstance(model, CalibratedNB):
        model.get_model()
        model = model.conjugate_
    if isinstance(model, SampledNB):
        _validate_sampled_arguments(model, column, source)
    else:
        validate_conjugate_model(model)
    levels = get_tail_levels(prob)
    draws = validate_integer(draws, "draws", 2)
    if source not in ("posterior", "prior"):
        raise ValueError(f"source must be 'posterior' or 'prior'; got {source!r}.")
    component = model.model_.get_component(column)
    table = read_table(X, model)
    class_indices = read_row_weights(y, None, model.classes_, table).class_indices
    with add_column_context(component.info.feature_labels):
        block = read_block(component.encoder, table)
        component.posterior.get_distribution("predictive").compute_log_density(block[:1000])
    index = component.columns.index(column)
    is_observed = ~np.isnan(extract_values(component, block, [index])[:, 0])
    selected = _select_classes(model, class_indices[is_observed], label, column)

    rng = np.random.default_rng(model.resolve_seed())
    words = _select_words(component, block) if component.info.is_text else None
    summarize, results = _build_summarizer(component, index, words), []
    styles = dict(zip(selected, style.get_class_styles(selected), strict=True))
    group_indices, posteriors = _get_posteriors(model, table, column)
    for class_index in selected:
        rows = rng.permutation(np.flatnonzero(is_observed & (class_indices == class_index)))
        rows, parts = np.sort(rows[:_MAX_CLASS_ROW_COUNT]), []
        for group in np.unique(group_indices[rows]).tolist():
            group_block = take_rows(block, rows[group_indices[rows] == group])
            posterior = posteriors[group].without_data() if source == "prior" else posteriors[group]
            posterior = posterior.select_classes(np.array([class_index]))
            if words is None and posterior.is_factorized:
                parts.append(_replicate_feature(posterior, index, len(group_block), draws, rng))
                continue
            sample = {name: v[:, 0] for name, v in posterior.sample_parameters(rng, draws).items()}
            likelihood = component.posterior.build_distribution(sample)
            observed_rows = ObservedRows(
                component, group_block, np.zeros(len(group_block), np.intp), 1
            )
            parts.append(observed_rows.replicate_rows(likelihood, draws, summarize, rng))
        values = summarize(take_rows(block, rows)), np.concatenate(parts, axis=1)
        results.append(_ClassValues(model.classes_[class_index], styles[class_index], *values))

    ax = layout.prepare_axes(ax)
    x_label, y_label, tick_labels = _draw_results(ax, results, component, index, words, levels)
    if tick_labels is None and is_time_column(series := table.get_column(column)):
        if series.dtype.kind == "m":
            x_label += " (seconds)"
        else:
            _set_date_ticks(ax)
    entries = [LegendEntry(_build_handles(r.style, tick_labels is None), r.label) for r in results]
    class_count = len(model.classes_)
    subset = f", {len(results)} of {class_count:,} classes" if len(results) < class_count else ""
    title = (
        f"{component.family.display_name}, {source} predictive{subset}\n"
        f"{'Lines' if tick_labels is None else 'Markers'}: observed. "
        f"Shaded: {100 * prob:g}% of replicates."
    )
    return layout.finish_axes(
        ax,
        x_label,
        y_label,
        entries,
        legend_title=title,
        is_legend_below=True,
        column_labels=tick_labels,
    )


def _build_handles(series_style: style.SeriesStyle, is_cumulative: bool) -> tuple[Patch, Line2D]:
    line = (
        Line2D([], [], **series_style.line_properties)
        if is_cumulative
        else series_style.build_marker_handle()
    )
    return Patch(**series_style.band_properties), line


def _validate_sampled_arguments(model: SampledNB, column: Hashable, source: str) -> None:
    if source == "prior":
        raise ValueError(
            "source must be 'posterior' for a SampledNB, which has no prior; got 'prior'. Pass "
            "the BayesianNB that it came from."
        )
    is_used = any(column in component.columns for component in model.get_model().components)
    if not is_used and isinstance(model.model_.combination, ExtendedMixture):
        raise ValueError(
            f"column must have a family; got {column!r}. For a feature that was added in PyMC, use "
            "pm.sample_posterior_predictive and az.plot_ppc_dist."
        )
    if column is not None and column == model.group_column_:
        raise ValueError(
            f"column must be a feature; got the group column {column!r}. See plot_group_forest."
        )


def _get_posteriors(
    model: BayesianNB | SampledNB, table: Table, column: Hashable
) -> tuple[np.ndarray, dict[int, Posterior]]:
    """Return each row's group, and the posterior of `column` in each of those groups."""
    fitted, indices = model.model_, np.full(table.row_count, POPULATION)
    if not isinstance(model, SampledNB):
        return indices, {POPULATION: fitted.get_component(column).posterior}
    scorer = fitted.scorer
    if isinstance(scorer, GroupScorer) and fitted.get_component(column) in scorer.pooled_components:
        indices = scorer.read_group_indices(fitted.encode_table(table).to_chunk())
    models = {group: build_empirical_model(fitted, group) for group in np.unique(indices).tolist()}
    return indices, {
        group: group_model.get_component(column).posterior for group, group_model in models.items()
    }


def _replicate_feature(
    posterior: Posterior, index: int, row_count: int, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return draws × rows of one independent feature, without drawing a wide table's others."""
    likelihood = posterior.select_marginal(np.array([index])).sample_distribution(rng, draw_count)
    block = likelihood.sample_rows(np.repeat(np.arange(draw_count), row_count), rng)
    return to_dense(block).reshape(draw_count, row_count).astype(float)


def _select_classes(
    model: BayesianNB | SampledNB, class_indices: np.ndarray, label: Any, column: Hashable
) -> list[int]:
    counts = np.bincount(class_indices, minlength=len(model.classes_))
    if label is None:
        largest = np.argsort(-counts, kind="stable")[:_DEFAULT_CLASS_COUNT]
        selected = sorted(largest[counts[largest] > 0].tolist())
    else:
        labels = label if isinstance(label, list | tuple | np.ndarray) else [label]
        selected = list(
            dict.fromkeys(find_class_index(class_label, model.classes_) for class_label in labels)
        )
    if not selected or not counts[selected].all():
        raise ValueError(
            f"X must have a value in column {column!r} for each class to plot; got none for "
            f"{'any class' if label is None else repr(label)}."
        )
    return selected


def _select_words(component: Component, block: Block) -> np.ndarray:
    """Return the indices of the words that most rows contain, without rare ones."""
    presence = select_word_presence(block, component.info)
    counts = np.bincount(presence.indices, minlength=presence.shape[1])
    order = np.argsort(-counts, kind="stable")
    words = order[~find_rare_words(component)[order]][:_MAX_LEVEL_COUNT]
    if not len(words):
        raise ValueError(
            f"column must have a word that is not rare; {get_display_name(component)!r} has none."
        )
    return words


def _build_summarizer(component: Component, index: int, words: np.ndarray | None) -> Summarizer:
    if words is None:
        return lambda block: extract_values(component, block, [index])[:, 0]
    return lambda block: (
        select_word_presence(block, component.info).to_csr()[:, words].toarray() > 0
    )


def _draw_results(
    ax: Axes,
    results: list[_ClassValues],
    component: Component,
    index: int,
    words: np.ndarray | None,
    levels: tuple[float, float],
) -> tuple[str, str, list[Any] | None]:
    """Draw the plot that suits the column; return the axis labels, and any category labels."""
    info = get_value_info(component)
    name = format_label(
        info.feature_labels[index] if is_indicator(info) else info.columns[index], 40
    )
    if words is not None:
        proportions = [(r.observed.mean(axis=0), r.replicated.mean(axis=1)) for r in results]
        _draw_proportions(ax, results, proportions, levels)
        return f"Word in {name}", "Proportion of rows", [info.feature_labels[i] for i in words]
    observed = np.concatenate([r.observed for r in results])
    labels: list[Any]
    if info.categories is not None:
        counts = np.bincount(observed.astype(np.intp), minlength=len(info.categories[index]))
        limit = len(counts) if component.encoder.has_intervals else _MAX_LEVEL_COUNT
        codes = np.sort(np.argsort(-counts, kind="stable")[:limit])
        labels = [info.categories[index][code] for code in codes.tolist()]
        name += f" (the {len(codes)} most frequent)" if len(codes) < len(counts) else ""
        last_code = np.inf
    elif (
        info.kind != "continuous" and observed.max() < _MAX_LEVEL_COUNT and not (observed % 1).any()
    ):
        codes = np.arange(last_code := observed.max() + 1)
        labels = [*map(int, codes), f"{last_code:g}+"]
        codes = np.append(codes, last_code)
    else:
        _draw_distribution_functions(ax, results, observed, levels)
        return name, "Cumulative proportion", None

    def compute_proportions(values: np.ndarray) -> np.ndarray:
        values = np.minimum(values, last_code)
        return np.stack([(values == code).mean(axis=-1) for code in codes], axis=-1)

    proportions = [
        (compute_proportions(r.observed), compute_proportions(r.replicated)) for r in results
    ]
    _draw_proportions(ax, results, proportions, levels)
    return name, "Proportion", labels


def _draw_proportions(
    ax: Axes,
    results: list[_ClassValues],
    proportions: list[tuple[np.ndarray, np.ndarray]],
    levels: tuple[float, float],
) -> None:
    width = 0.8 / len(results)
    for order, (result, (observed, replicated)) in enumerate(
        zip(results, proportions, strict=True)
    ):
        x, class_style = np.arange(len(observed)) + (order + 0.5) * width - 0.4, result.style
        lower, upper = np.quantile(replicated, levels, axis=0)
        ax.bar(x, upper - lower, 0.85 * width, lower, **class_style.band_properties)
        size = np.clip(0.5 * Panel.from_axes(ax).width * width / len(x), 2.5, 4.5)
        ax.plot(
            x,
            observed,
            ls="",
            marker=class_style.marker,
            color=class_style.color,
            ms=size,
            clip_on=False,
        )
    ax.use_sticky_edges = False
    ax.autoscale_view()
    ax.set_ylim(bottom=0)


def _draw_distribution_functions(
    ax: Axes,
    results: list[_ClassValues],
    observed: np.ndarray,
    levels: tuple[float, float],
) -> None:
    replicated = np.concatenate([result.replicated[:, :200].ravel() for result in results])
    # The limits show where the replicates go, without following a heavy tail.
    low = min(np.quantile(observed, 0.002), np.quantile(replicated, 0.02))
    high = max(np.quantile(observed, 0.998), np.quantile(replicated, 0.98))
    is_logarithmic = low > 0 and high > _MIN_LOG_RATIO * np.median(observed)
    if is_logarithmic:
        grid = np.geomspace(low / 1.2, high * 1.2, _GRID_SIZE)
        ax.set_xscale("log")
        set_decimal_log_ticks(ax.xaxis, high / low)
    else:
        margin = 0.03 * (high - low) or 1.0
        grid = np.linspace(low - margin, high + margin, _GRID_SIZE)

    def compute_cdf(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.sort(values), grid, "right") / len(values)

    for result in results:
        lower, upper = np.quantile(list(map(compute_cdf, result.replicated)), levels, axis=0)
        ax.fill_between(grid, lower, upper, step="post", **result.style.band_properties)
        ax.step(grid, compute_cdf(result.observed), where="post", **result.style.line_properties)
    ax.set(xlim=grid[[0, -1]], ylim=(-0.02, 1.02))


def _set_date_ticks(ax: Axes) -> None:
    """The values are seconds."""
    low, high = np.clip(ax.get_xlim(), -_MAX_SECONDS, _MAX_SECONDS)
    ticks = np.linspace(low, high, 5)[1:-1]
    pattern = "%Y-%m-%d" if high - low > 10 * 86_400 else "%m-%d %H:%M:%S"
    ax.set_xticks(ticks, pd.to_datetime(ticks.round(), unit="s").strftime(pattern))
