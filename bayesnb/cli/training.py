"""A training file's labeled rows, as batches for an estimator."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnb.cli.io import schema_inference
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.categories import find_missing_tokens
from bayesnb.cli.io.table import TableFile
from bayesnb.cli.model_info import get_used_columns
from bayesnb.cli.model_input import has_string_categories
from bayesnb.cli.notes import TrainingNotes
from bayesnb.cli.settings import add_column_tokens, resolve_settings


class TrainingBatch(NamedTuple):
    """The fields are in the order that ``fit_batches`` expects."""

    X: pd.DataFrame
    y: pd.Series
    sample_weight: None = None
    groups: pd.Series | None = None

    def take_rows(self, indices: Any) -> TrainingBatch:
        groups = None if self.groups is None else self.groups.iloc[indices]
        return TrainingBatch(self.X.iloc[indices], self.y.iloc[indices], None, groups)


def split_target(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the labels of the labeled rows, without a nullable label dtype."""
    frame = frame[frame[target].notna()] if frame[target].hasnans else frame
    labels = frame[target]
    dtype = getattr(labels.dtype, "numpy_dtype", labels.dtype)
    return frame.drop(columns=target), labels.astype(dtype)


class TrainingData:
    """Infers the schema of `file` in one pass, and then reads it any number of times."""

    def __init__(self, file: TableFile, arguments: Namespace) -> None:
        self.file = file
        self.settings = resolve_settings(
            file,
            arguments.target,
            arguments.set,
            arguments.drop,
            arguments.groups,
            arguments.missing_indicators,
            arguments.config,
        )
        self.target = self.settings.target
        add_column_tokens(file, arguments.missing, self.target)
        self.schema = schema_inference.infer_schema(file, self.settings.column_types, self.target)
        self.target_type = self.schema.converter.column_types[self.target]
        self._validate_target()
        self._integer_columns: list[str] | None = None
        self.settings = self.settings.build_features(
            self.schema.converter.column_types, self.schema.label_counts or ()
        )

    @property
    def feature_columns(self) -> list[str]:
        excluded = self.target, self.settings.group_column
        return [name for name in self.schema.converter.column_types if name not in excluded]

    def read_batches(self) -> Iterator[TrainingBatch]:
        """Yield the reservoir sample first, so that bin edges do not depend on the row order."""
        is_first = True
        for frame in self.schema.read_frames():
            X, y = split_target(frame, self.target)
            if not len(y):
                continue
            self._reject_footnotes(X, y)
            groups = None
            if self.settings.group_column is not None:
                groups = X.pop(self.settings.group_column)
                self._validate_groups(groups, is_first)
            is_first = False
            self._update_integer_columns(X)
            yield TrainingBatch(X, y, None, groups)
        if is_first:
            raise InputError(
                f"{self.file.name}: No row has a label in column {self.target!r}. Fit a file of "
                "labelled rows, and pass this one to fit --unlabeled."
            )

    def build_notes(self, model: Any, quality: dict[str, float] | None = None) -> TrainingNotes:
        """Return how the columns were read for `model`, after a pass over `read_batches`."""
        number_format: Any = self.schema.converter.get_number_format()
        return TrainingNotes(
            target=self.target,
            group_column=self.settings.group_column or "",
            column_types=dict(self.schema.converter.column_types),
            dropped_columns=tuple(self.settings.dropped_columns),
            missing_tokens=tuple(self.file.options.missing),
            column_missing_tokens=dict(self.file.column_missing_tokens),
            keep_case=self.file.options.keep_case,
            decimal_mark=number_format.decimal_mark or "",
            units=dict(number_format.units),
            date_columns=tuple(sorted(self.schema.converter.date_columns)),
            integer_columns=tuple(self._integer_columns or ()),
            unlabeled_row_count=self.schema.row_count - round(model.class_count_.sum()),
            quality=quality or {},
            class_counts=tuple(model.class_count_.tolist()),
        )

    def get_messages(self, model: Any) -> list[str]:
        """Return messages on how the file, its labels and the model's categories were read."""
        used, messages = get_used_columns(model), self.file.get_notes()
        for name, notes in self.schema.category_notes.items():
            if name == self.target or (name in used and has_string_categories(used[name])):
                messages += notes
        return messages

    def _update_integer_columns(self, X: pd.DataFrame) -> None:
        names = X.select_dtypes("float") if self._integer_columns is None else self._integer_columns
        fractions = ((name, np.modf(X[name].to_numpy())[0]) for name in names)
        self._integer_columns = [
            name for name, remainders in fractions if not (np.abs(remainders) > 0).any()
        ]

    def _reject_footnotes(self, X: pd.DataFrame, y: pd.Series) -> None:
        """Raise if a class consists of one row in which every other cell is empty."""
        is_inferred = self.settings.column_types[self.target] == schema_inference.INFER
        if not (self.file.reader.has_layout and is_inferred and self.target_type == "text"):
            return
        label_counts = self.schema.label_counts or {}
        candidates = [label for label in label_counts if label_counts[label] == 1]
        if candidates and (is_empty := X[y.isin(candidates)].isna().all(axis="columns")).any():
            row_index = int(is_empty.idxmax())
            raise InputError(
                f"{self.file.name}: {format_values([y[row_index]])} in "
                f"{self.file.reader.format_row_location(row_index)} appears to be a footnote, not "
                "a class. Delete it, skip it with --footer-rows N, or pass --set "
                f"{shlex.quote(f'{self.target}=categorical')} if it is a class."
            )

    def _validate_groups(self, groups: pd.Series, is_sample: bool) -> None:
        subject = f"{self.file.name}: --groups column {groups.name!r}"
        values = groups.dropna().unique().tolist()
        is_missing = groups.isna() | groups.isin(find_missing_tokens(values))
        if is_missing.any():
            location = self.file.reader.format_row_location(int(is_missing.idxmax()))
            raise InputError(
                f"{subject} must not contain missing values; got one in {location}. Give the row "
                "its group, or a new group if it is independent of the others."
            )
        if is_sample and len(values) < 2:
            raise InputError(f"{subject} must have at least 2 distinct values; got {values}.")

    def _validate_target(self) -> None:
        if not self.schema.row_count:
            raise InputError(f"{self.file.name} has a header, but no rows.")
        counts, subject = self.schema.label_counts, f"{self.file.name}: The target {self.target!r}"
        if counts is None and self.target_type == "text":
            raise InputError(
                f"{subject} must contain class labels; got free text (over "
                f"{schema_inference.MAX_CATEGORY_LENGTH} characters, or over "
                f"{schema_inference.MAX_COLUMN_VALUE_COUNT:,} distinct values). Check --target."
            )
        if counts and len(counts) == 1 and self.target in self.file.column_missing_tokens:
            raise InputError(
                f"{subject} has only the class {next(iter(counts))!r} after --missing is applied "
                "to it. Name only feature columns in --missing COLUMNS=TOKEN."
            )
        if self.settings.column_types[self.target] == schema_inference.CATEGORY:
            return
        remedy = (
            f"If its values are classes, pass --set {shlex.quote(f'{self.target}=categorical')}."
        )
        if self.target_type == "number" or (
            self.target_type == "integer" and _is_continuous(counts)
        ):
            raise InputError(
                f"{subject} is continuous, but naive Bayes predicts classes. Discretize it, or use "
                f"a regression model. {remedy}"
            )
        if counts and _is_mostly_distinct(counts):
            raise InputError(
                f"{subject} has {len(counts):,} distinct values in {sum(counts.values()):,} rows, "
                f"as an identifier would. {remedy}"
            )


def _is_mostly_distinct(label_counts: dict[str, int]) -> bool:
    return len(label_counts) > 10 and sum(label_counts.values()) < 2 * len(label_counts)


def _is_continuous(label_counts: dict[str, int] | None) -> bool:
    """Return whether integer labels are amounts: class codes are dense and have many rows each."""
    if label_counts is None or _is_mostly_distinct(label_counts):
        return True
    if len(label_counts) <= 50:
        return False
    numbers = pd.to_numeric(pd.Series(list(label_counts)), errors="coerce")
    is_dense = numbers.max() - numbers.min() <= 2 * numbers.count()
    return sum(label_counts.values()) < 5 * len(label_counts) or not is_dense
