"""The record of the training file that `fit` saves in a model's ``notes_``."""

from typing import Any, Literal

import msgspec


class TrainingNotes(msgspec.Struct, frozen=True):
    """The defaults describe a model that was saved from Python. The keys are a file format."""

    target: str = ""
    group_column: str = msgspec.field(name="groups", default="")
    column_types: dict[str, str] = msgspec.field(name="types", default={})
    dropped_columns: tuple[str, ...] = msgspec.field(name="dropped", default=())
    missing_tokens: tuple[str, ...] = msgspec.field(name="missing", default=())
    column_missing_tokens: dict[str, tuple[str, ...]] = msgspec.field(
        name="column_missing", default={}
    )
    keep_case: bool = False
    decimal_mark: Literal["", ".", ","] = ""
    units: dict[str, str] = {}
    """The unit of each numeric column, or "" for none. Version 1 files have no entries."""
    date_columns: tuple[str, ...] = msgspec.field(name="dates", default=())
    """The columns of dates that have a numeric family, and so were read as seconds."""
    integer_columns: tuple[str, ...] = msgspec.field(name="integers", default=())
    """The numeric columns without fractions. The estimator gets them as floats."""
    unlabeled_row_count: int = msgspec.field(name="unlabelled", default=0)
    quality: dict[str, int | float] = {}
    class_counts: tuple[float, ...] = ()
    """Those of the model that has `quality`. Version 1 files have none."""


def read_notes(model: Any) -> TrainingNotes:
    """Return the model's notes, or the defaults if a program stored other values there."""
    try:
        return msgspec.convert(model.notes_, TrainingNotes)
    except msgspec.ValidationError:
        return TrainingNotes()


def write_notes(model: Any, notes: TrainingNotes) -> None:
    model.notes_ = msgspec.to_builtins(notes)
