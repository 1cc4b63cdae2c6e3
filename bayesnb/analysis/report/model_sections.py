"""The sections that analyze the model further, by refitting it or reading its parameters."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesnb import plots
from bayesnb._inspection.components import (
    MIN_DOCUMENT_COUNT,
    find_rare_columns,
    find_rare_words,
    get_display_name,
)
from bayesnb._utils.formatting import format_count, format_label
from bayesnb._utils.progress import track_progress
from bayesnb.analysis.assumptions import Assumptions, compute_assumptions
from bayesnb.analysis.bayes_factor import feature_relevance
from bayesnb.analysis.context import AnalysisContext
from bayesnb.analysis.curves import compute_learning_curves
from bayesnb.analysis.display import CaptionedTables
from bayesnb.analysis.estimators import Estimator
from bayesnb.analysis.evaluation import Evaluation
from bayesnb.analysis.report.figures import Image, compute_forest_height, render_image
from bayesnb.analysis.report.section import Section
from bayesnb.analysis.splits import InsufficientRowsError
from bayesnb.analysis.sweep import FixedPriorError, compute_sweep
from bayesnb.analysis.word_ratios import telling_words

_MAX_TABLE_ROWS = 40
_MAX_WORD_PLOTS = 2
_MAX_PREDICTIVE_CHECKS = 3
_WORDS_PER_SIDE = 10
_CURVE_REPEAT_COUNT = 5
_MAX_CURVE_SIZE = 2000


def build_model_sections(evaluation: Evaluation) -> list[Section]:
    context = evaluation.context
    builders: list[Callable[[AnalysisContext], Section]] = [
        partial(_build_curve_section, baselines=evaluation.baselines),
        _build_sweep_section,
        _build_assumption_section,
        _build_feature_section,
    ]
    sections = [build(context) for build in track_progress(builders, len(builders))]
    if context.is_conjugate and not evaluation.is_conjugate:
        scope = "This section describes the BayesianNB of the same rows, and not the SampledNB."
        sections = [replace(s, notes=[scope, *s.notes], summary="") for s in sections]
    return [*sections, _build_estimator_section(evaluation)]


def _build_estimator_section(evaluation: Evaluation) -> Section:
    findings = [
        "BayesianNB is the exact conjugate model: use it to specify priors, learn in batches, "
        "compute Bayes factors or sample. It counts correlated features twice, at any sample size, "
        "unless one component models them jointly.",
        "CalibratedNB weights each column by leave-one-out: use it when decisions depend on the "
        "probabilities.",
    ]
    tables = {}
    if evaluation.calibrated:
        columns = _describe_columns(evaluation.calibrated, evaluation.context)
        columns = columns.query("family != 'drop'").sort_values("weight", ascending=False)
        tables["CalibratedNB's weights (1 in plain naive Bayes)"] = columns[["view", "weight"]]
    return Section("Choice of estimator", findings, tables=_truncate_tables(tables))


def _build_curve_section(context: AnalysisContext, baselines: dict[str, Any]) -> Section:
    title = "Learning curves"
    try:
        curves = compute_learning_curves(
            context, None, None, _CURVE_REPEAT_COUNT, _MAX_CURVE_SIZE, baselines
        )
    except InsufficientRowsError as error:
        return Section(title, [str(error)])
    caption = f"{curves.title}. Bands are ± one standard error."
    image = render_image(partial(plots.learning_curves, curves), caption)
    return Section(title, curves.findings, [image], summary=curves.findings[0])


def _build_sweep_section(context: AnalysisContext) -> Section:
    title = "Prior sensitivity"
    if not context.is_conjugate:
        return Section(title, ["CalibratedNB tunes its own smoothing, so there is no sweep."])
    try:
        sweep = compute_sweep(context)
    except (InsufficientRowsError, FixedPriorError) as error:
        return Section(title, [str(error)])
    caption = f"{sweep.title}. Lower is better, and a marker shows each criterion's selection."
    image = render_image(partial(plots.sweep, sweep), caption)
    tables = sweep.build_selection_table()
    summary = ""
    if "loo" in sweep.best.index:
        strength, change = sweep.best.loc["loo", ["strength", "change"]]
        summary = f"Leave-one-out selects strength {strength:.3g}, which changes the test log loss "
        summary += f"by {change:+z.3f}."
    return Section(title, sweep.findings, [image], tables, summary=summary)


def _build_assumption_section(context: AnalysisContext) -> Section:
    checks = compute_assumptions(context)
    images, tables = list(_render_predictive_checks(context, checks)), checks.build_summary_tables()
    section = Section("Assumptions", checks.findings, images, tables, [f"{checks.title}."])
    if context.is_conjugate:
        return replace(section, summary=_summarize_assumptions(checks))
    scope = "These checks apply to conjugate_, the BayesianNB of the same rows."
    return replace(section, notes=[scope, *section.notes])


def _summarize_assumptions(checks: Assumptions) -> str:
    masks = {
        "dependent pair": checks.dependence["dependent"],
        "poorly fitted column": checks.fit["poor"],
    }
    problems = [format_count(int(mask.sum()), noun) for noun, mask in masks.items() if mask.any()]
    problem_list = " and ".join(problems) or "no dependent pair or poorly fitted column"
    return f"The checks of BayesianNB find {problem_list}."


def _render_predictive_checks(context: AnalysisContext, checks: Assumptions) -> Iterator[Image]:
    """Plot the columns that fit worst. A group of count columns has no single one to plot."""
    fits = checks.fit[checks.fit["poor"]] if checks.fit["poor"].any() else checks.fit.head(1)
    plottable = {
        column
        for component in context.components
        if not (component.info.is_text and find_rare_words(component).all())
        for column in set(component.columns) - find_rare_columns(component)
    }
    rows = context.rows
    for column in [name for name in fits.index if name in plottable][:_MAX_PREDICTIVE_CHECKS]:
        plot = partial(plots.plot_predictive_check, context.model, rows.table, rows.labels, column)
        caption = (
            f"Posterior predictive check of {format_label(column)}. Where observed values leave "
            "the replicates' intervals, the model does not fit."
        )
        if context.model.model_.get_component(column).info.is_text:
            caption += (
                " A prior over a large vocabulary lowers the probabilities of frequent words, "
                "which the test of dispersion does not detect."
            )
        with suppress(NotImplementedError):  # A user-defined family need not draw values.
            yield render_image(plot, caption)


def _build_feature_section(context: AnalysisContext) -> Section:
    model, images = context.model, []
    for component in [c for c in context.components if c.info.is_vocabulary][:_MAX_WORD_PLOTS]:
        words = telling_words(model, column=component.columns[0])
        word_count = min(int(np.count_nonzero(~find_rare_words(component))), 2 * _WORDS_PER_SIDE)
        name = format_label(get_display_name(component))
        caption = f"The most discriminative words of {name}, with 90% credible intervals."
        plot = partial(plots.words, words, _WORDS_PER_SIDE)
        images.append(render_image(plot, caption, compute_forest_height(word_count)))
    sentences = [
        "A positive log Bayes factor is evidence that the column differs between the classes.",
        "For words it is averaged over alpha, unless the model specifies their family.",
    ]
    if not context.is_conjugate:
        sentences.insert(0, "This section describes conjugate_, the BayesianNB of the same rows.")
    if images:
        sentences.append(f"Words in fewer than {MIN_DOCUMENT_COUNT} training rows are omitted.")
    tables = {"Relevance": feature_relevance(model), "Families": _describe_columns(model, context)}
    return Section("Features", images=images, tables=_truncate_tables(tables), notes=sentences)


def _describe_columns(model: Estimator, context: AnalysisContext) -> pd.DataFrame:
    """Return ``model.describe()`` without the columns whose names are rare words."""
    rare_columns = {
        column for component in context.components for column in find_rare_columns(component)
    }
    table = model.describe()
    return table[~table.index.isin(rare_columns)]


def _truncate_tables(tables: CaptionedTables) -> CaptionedTables:
    truncated = {}
    for caption, table in tables.items():
        if len(table) > _MAX_TABLE_ROWS:
            caption = f"{caption}: the first {_MAX_TABLE_ROWS} of {len(table):,}"
        if len(table):
            truncated[caption] = table.head(_MAX_TABLE_ROWS)
    return truncated
