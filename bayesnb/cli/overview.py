"""The text summary of a model: its classes, its columns and its cross-validated quality."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.notes import TrainingNotes, read_notes
from bayesnb.cli.terminal import format_cell, format_table
from bayesnb.sampling.semi_supervised import MAX_R_HAT

_MAX_CLASS_COUNT, _MAX_COLUMN_COUNT = 30, 200
_REASON_REWRITES = {"named in `features`": "set explicitly"}


def format_overview(model: Any) -> str:
    notes, class_counts = read_notes(model), model.class_count_
    target = f" of {notes.target!r}" if notes.target else ""
    title = f"{type(model).__name__}{target}, fitted on {class_counts.sum():,.0f} rows."
    if notes.unlabeled_row_count:
        title += f" Rows skipped for having no label: {notes.unlabeled_row_count:,}."
        title += "\nTo learn from them, name the training file in fit --unlabeled too."
    if unlabeled := getattr(model, "unlabeled_", None):
        title += f"\n{_format_unlabeled(unlabeled)}"
    classes = pd.DataFrame({"class": model.classes_.astype(object), "rows": class_counts})
    sections = [title, format_table(classes, _MAX_CLASS_COUNT), format_columns(model, notes)]
    if len(class_counts) == 1:
        label = format_cell(model.classes_[0])
        sections.append(f"Every row has the class {label}, so every prediction is that class.")
    elif (model.describe()["family"] == "drop").all():
        sections.append("The model uses no column, so it predicts the class prior for every row.")
    # `partial_fit` and `remove_rows` keep the notes, whose quality is then of other rows.
    has_same_rows = notes.class_counts in ((), tuple(class_counts.tolist()))
    quality = getattr(model, "quality_", notes.quality if has_same_rows else {})
    if quality.keys() >= {"accuracy", "log_loss", "rows"}:
        sections.append(_format_quality(quality, class_counts, notes.group_column))
    return "\n\n".join(sections)


def format_columns(model: Any, notes: TrainingNotes, options: dict[str, str] | None = None) -> str:
    """Return each column's family and the reason; `options` maps other unread columns to theirs."""
    table = model.describe().filter(["family", "view", "weight", "reason"])
    table = table.set_axis(table.index.to_flat_index().astype(object).rename("column"))
    table = table.reset_index()
    reasons = dict.fromkeys(notes.dropped_columns, "named in --drop")
    if notes.group_column:
        reasons[notes.group_column] = "named in --groups"
    reasons |= {column: f"named in {option}" for column, option in (options or {}).items()}
    if reasons:
        unread = {"column": list(reasons), "family": "drop", "reason": list(reasons.values())}
        table = pd.concat([table, pd.DataFrame(unread)], ignore_index=True)
    if "weight" in table:
        table["weight"] = table["weight"].round(2).where(table["family"] != "drop")
    return format_table(table.replace({"reason": _REASON_REWRITES}), _MAX_COLUMN_COUNT)


def _format_unlabeled(unlabeled: dict[str, float]) -> str:
    subject = f"Unlabelled rows: {unlabeled['rows']:,}"
    if not unlabeled["weight"]:
        return f"{subject}. They got no weight, so the model is that of the labelled rows."
    if "r_hat" not in unlabeled:
        return f"{subject}. They got a weight of {unlabeled['weight']:.2g}, of at most 1."
    text = (
        f"{subject}. They got full weight, with no check that they help; a fit without --plain "
        "checks that."
    )
    if unlabeled["r_hat"] > MAX_R_HAT:
        text += f"\nThe chains for their labels disagree (R-hat {unlabeled['r_hat']:.2f})."
    return text


def _format_quality(quality: dict[str, float], class_counts: np.ndarray, group_column: str) -> str:
    frequencies = class_counts[class_counts > 0] / class_counts.sum()
    entropy = abs(frequencies @ np.log(frequencies))
    grouping = f", grouped by {group_column!r}" if group_column else ""
    return (
        f"Cross-validated on {quality['rows']:,.0f} rows{grouping}:\n"
        f"  accuracy  {quality['accuracy']:.3f}  (majority class: {frequencies.max():.3f})\n"
        f"  log loss  {quality['log_loss']:.3f}  (class frequencies: {entropy:.3f})"
    )
