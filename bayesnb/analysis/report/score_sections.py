"""The sections that describe a comparison's out-of-sample predictions."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesnb import plots
from bayesnb._utils.formatting import format_count, format_label, format_list
from bayesnb.analysis.evaluation import Evaluation
from bayesnb.analysis.report.figures import compute_forest_height, render_image
from bayesnb.analysis.report.section import Section
from bayesnb.plots.predictions import MAX_LABELED_ROWS
from bayesnb.plots.scores import compute_confusion_size

_MAX_PLOTTED_ROWS = 20_000
_MAX_NARROW_CLASS_COUNT = 10


def build_score_sections(evaluation: Evaluation) -> list[Section]:
    tables = evaluation.build_score_tables()
    calibration_tables = {c: tables.pop(c) for c in list(tables) if c.startswith("Calibration")}
    return [
        _build_discrimination_section(evaluation),
        replace(_build_calibration_section(evaluation), tables=calibration_tables),
        _build_validation_section(evaluation),
        replace(_build_score_section(evaluation), tables=tables),
        _build_class_section(evaluation),
        _build_row_section(evaluation),
    ]


def _build_score_section(evaluation: Evaluation) -> Section:
    notes = [
        f"The first five rows are estimates of {type(evaluation.model).__name__}. Three plug in "
        "one set of parameters: the maximum likelihood estimate (mle), the posterior mode (map) "
        "and the posterior mean (mean). Two use the full posterior: the posterior mean of the "
        "probabilities (averaged), and the posterior predictive (predictive)."
    ]
    findings = [sentence for sentence in evaluation.details if sentence not in evaluation.caveats]
    image = render_image(
        partial(plots.differences, evaluation),
        "Negative values are better than the predictive.",
        compute_forest_height(len(evaluation.scores)),
    )
    return Section("Scores", findings, [image], notes=notes, summary=findings[0])


def _build_discrimination_section(evaluation: Evaluation) -> Section:
    title, aucs = "Discrimination", evaluation.scores["roc_auc"][evaluation.model_names].dropna()
    if aucs.empty:
        return Section(title, ["The scored rows lack a class, so there is no ROC curve."])
    if evaluation.positive_index is None:
        subject, metric = "single classes against the rest", "macro ROC AUC"
        reference = ""
    else:
        subject, metric = format_label(evaluation.positive_label), "ROC AUC"
        reference = " Random guessing has the prevalence as its precision."
    images = [
        render_image(
            partial(plots.plot_roc, evaluation),
            f"ROC curves for {subject}, with the area under each (AUC).",
            3.6,
        ),
        render_image(
            partial(plots.plot_precision_recall, evaluation),
            f"Precision-recall curves for {subject}, with average precision (AP).{reference}",
            3.6,
        ),
    ]
    summary = f"The highest {metric} is {aucs.max():.3f}, for {format_label(aucs.idxmax())}."
    return Section(title, images=images, summary=summary)


def _build_calibration_section(evaluation: Evaluation) -> Section:
    name, table = evaluation.best_model, evaluation.calibration
    if table is None:
        caption = "Accuracy against confidence. Points below the diagonal are overconfident."
        error = evaluation.scores.loc[name, "calibration_error"]
        notes, summary = [], f"The calibration error of {format_label(name)} is {error:.3f}."
    else:
        caption = (
            f"Calibration for {format_label(evaluation.positive_label)}. Below the diagonal, the "
            "predicted probability is too high. Bands are pointwise confidence intervals."
        )
        notes = [
            "A calibrated model's mean predicted probability equals the observed proportion, and "
            "its calibration slope is 1. A lower slope means that predictions are too extreme."
        ]
        slopes = table["slope"].filter(dict.fromkeys(["predictive", "calibrated", name])).dropna()
        values = format_list(
            [f"{slope:z.2f} for {format_label(n, 14)}" for n, slope in slopes.items()]
        )
        summary = f"The calibration slope is {values}." if values else ""
    image = render_image(partial(plots.reliability, evaluation), caption, 3.6)
    return Section("Calibration", images=[image], notes=notes, summary=summary)


def _build_validation_section(evaluation: Evaluation) -> Section:
    tables, summary = evaluation.build_group_tables(), ""
    for table in tables.values():
        if len(aucs := table["roc_auc"].dropna()) > 1:
            summary = f"ROC AUC is {aucs.min():.3f} to {aucs.max():.3f} within {len(aucs)} groups."
    findings = [describe_validation(evaluation), *evaluation.notes]
    return Section("Validation", findings, tables=tables, summary=summary)


def describe_validation(evaluation: Evaluation) -> str:
    predictions = format_count(len(evaluation.scored_rows), "out-of-sample prediction")
    return f"Validation: {evaluation.validation}, with {predictions}."


def describe_model_names(evaluation: Evaluation) -> str:
    suffix = ", and calibrated is CalibratedNB" if evaluation.calibrated else ""
    name = type(evaluation.model).__name__
    return f"Below, predictive is the posterior predictive of {name}{suffix}."


def _build_class_section(evaluation: Evaluation) -> Section:
    name, is_large = evaluation.best_model, len(evaluation.classes) > _MAX_NARROW_CLASS_COUNT
    image = render_image(
        partial(plots.confusion, evaluation, name),
        f"Confusion matrix of {format_label(name)}, which predicts the most probable class.",
        3.2 if is_large else 2.7,
        compute_confusion_size(evaluation.classes) if is_large else None,
    )
    tables = dict(reversed(evaluation.build_class_tables(name).items()))
    return Section("Classes", images=[image], tables=tables)


def _build_row_section(evaluation: Evaluation) -> Section:
    notes = [f"This section describes the predictive of {type(evaluation.model).__name__}."]
    if not pd.api.types.is_integer_dtype(evaluation.scored_rows.table.index):
        evaluation = _reset_row_index(evaluation)
        notes.append("Rows are numbered by position, from 0.")
    row_order = evaluation.context.create_rng().permutation(len(evaluation.scored_rows))
    rows = evaluation.scored_rows.select_rows(np.sort(row_order[:_MAX_PLOTTED_ROWS]))
    label = evaluation.positive_label
    label = label if label in evaluation.model.classes_.tolist() else None
    plot = partial(plots.intervals, evaluation.model, rows.table, rows.labels, label=label)
    subject = "The test rows" if evaluation.has_test_set else "The training rows, in sample"
    caption = (
        f"{subject}. A wide credible interval (CrI) means that more data could change the result."
    )
    height = 2.8 if len(rows) > MAX_LABELED_ROWS else compute_forest_height(len(rows) + 1)
    image = render_image(plot, caption, height)
    return Section("Predictions", images=[image], tables=evaluation.build_row_tables(), notes=notes)


def _reset_row_index(evaluation: Evaluation) -> Evaluation:
    """Drop the index of the scored rows, which can contain names or the text itself."""
    table = copy(evaluation.scored_rows.table)
    table.has_pandas_index = False
    return replace(evaluation, scored_rows=replace(evaluation.scored_rows, table=table))
