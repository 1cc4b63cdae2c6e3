"""Read a new file's columns as the model's training columns were read."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesnb.cli.io.base import InputError, ReadOptions, format_values
from bayesnb.cli.io.conversion import UNRECORDED_UNIT, NumberFormat
from bayesnb.cli.io.table import TableFile
from bayesnb.cli.model_info import ColumnInfo, get_column_names, get_used_columns, has_column_names
from bayesnb.cli.notes import TrainingNotes
from bayesnb.numerals import is_missing_token

_OVERFLOW_COLUMN = re.compile(r"Unnamed: [1-9]\d*")
_MAX_UNSEEN_FRACTION, _MIN_CHECKED_CELL_COUNT, _MIN_ROWS_PER_CATEGORY = 0.9, 10, 3
_MAX_NAME_WORD_COUNT = 3


def build_prediction_options(options: ReadOptions, notes: TrainingNotes) -> ReadOptions:
    """Return options that read a file as the training file was read."""
    return replace(
        options,
        missing=(*options.missing, *notes.missing_tokens),
        keep_case=options.keep_case or notes.keep_case,
        is_prediction_input=True,
    )


def has_string_categories(info: ColumnInfo) -> bool:
    """Return whether the column's categories must be matched as strings, not as floats."""
    return info.categories is not None and not all(
        isinstance(value, Real) and abs(float(value)) < 2**53 for value in info.categories
    )


def is_mostly_unseen(
    unseen_count: float, cell_count: float, training_row_count: float, category_count: int
) -> bool:
    """Return whether nearly all cells are unseen in a column whose training categories repeat."""
    return (
        cell_count >= _MIN_CHECKED_CELL_COUNT
        and unseen_count >= _MAX_UNSEEN_FRACTION * cell_count
        and training_row_count >= _MIN_ROWS_PER_CATEGORY * category_count
    )


class ModelInput:
    """Maps the columns of `file` to those that `model` uses, and counts unseen categories.

    `column_types`, `categories` and `training_format` are the arguments of a `FrameConverter`.
    `ordered_columns` (--columns) and `kept_columns` (--keep) select the columns for a model without
    column names.
    """

    def __init__(
        self,
        model: Any,
        notes: TrainingNotes,
        file: TableFile,
        ordered_columns: Sequence[str] = (),
        kept_columns: Sequence[str] = (),
    ) -> None:
        self._file, self._training_row_count = file, model.class_count_.sum()
        self._group_column = getattr(model, "group_column_", None)
        self._all_model_columns = get_column_names(model)
        used = get_used_columns(model)
        self._absent_columns = [
            column
            for column, info in used.items()
            if _OVERFLOW_COLUMN.fullmatch(str(column))
            and column not in file.reader.columns
            and (info.is_text or has_string_categories(info))
        ]
        model_columns: list[Any] = [column for column in used if column not in self._absent_columns]
        self._positional_columns: list[str] = []
        if not has_column_names(model):
            self._positional_columns = self._select_by_position(ordered_columns, kept_columns)
            file_columns = [self._positional_columns[index] for index in model_columns]
        elif ordered_columns:
            raise ValueError("--columns requires a model without column names; this one has them.")
        else:
            file_columns = file.resolve_columns(map(str, model_columns))
        self._model_columns = dict(zip(file_columns, model_columns, strict=True))
        for name, column in zip(file_columns, model_columns, strict=True):
            if self._model_columns[name] != column:
                raise InputError(f"{file.name}: There is no column {column!r} besides {name!r}.")
        self._infos = {name: used[column] for name, column in self._model_columns.items()}

        self.column_types: dict[str, str] = {}
        self.categories: dict[str, dict[str, Hashable]] = {}
        self._token_columns: list[str] = []
        self.training_format = self._assign_types(notes)
        self._cell_counts: Counter[str] = Counter()
        self._unseen_counts: Counter[str] = Counter()
        self._unseen_examples: dict[str, str] = {}

    def _select_by_position(self, ordered: Sequence[str], kept: Sequence[str]) -> list[str]:
        file, column_count = self._file, len(self._all_model_columns)
        names = list(ordered) or file.columns
        if not ordered and len(names) != column_count:
            names = [name for name in names if name not in {*kept, file.reader.label_column}]
        if len(names) != column_count:
            raise ValueError(
                f"The model was fitted on {column_count:,} columns without names; got "
                f"{format_values(names)}. List its columns in order with --columns."
            )
        is_header_detected = file.reader.named_columns and file.options.header_row is None
        has_sentence = any(len(name.split()) > _MAX_NAME_WORD_COUNT for name in names)
        if has_sentence and is_header_detected and not ordered:
            raise InputError(
                f"{file.name}: The first row ({format_values(names, 4)}) appears to contain "
                "values. Pass --header-row 0 if there is no header, or --header-row 1 if it is one."
            )
        return names

    def _assign_types(self, notes: TrainingNotes) -> NumberFormat:
        """Fill `column_types` and `categories`, and return the training data's number format."""
        units: dict[str, str] = {}
        decimal_mark: str | None = notes.decimal_mark or None
        default_unit = UNRECORDED_UNIT if notes.column_types else ""
        for name, info in self._infos.items():
            column = self._model_columns[name]
            self._file.add_missing_tokens(name, notes.column_missing_tokens.get(column, ()))
            if has_string_categories(info):
                self.categories[name] = {_format_category(v): v for v in info.categories or ()}
            is_numeric_indicator = not info.uses_values and notes.column_types.get(column) != "text"
            if is_numeric_indicator or (info.has_indicator and name in self.categories):
                self._token_columns.append(name)
            if name in self.categories or info.is_text or not info.uses_values:
                self.column_types[name] = "text"
                continue
            saved_type = notes.column_types.get(column, "")
            self.column_types[name] = (
                saved_type if saved_type in ("number", "boolean") else "quantity"
            )
            units[name] = notes.units.get(column, default_unit) if info.unit is None else info.unit
            if info.decimal_mark == ",":
                decimal_mark = decimal_mark or ","
        return NumberFormat(decimal_mark, units)

    def build_features(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the model's column names and category values."""
        frame = frame[list(self._model_columns)]
        self._count_unseen_categories(frame)
        # To an indicator, a missing token such as "?" must not be an unseen category.
        frame = self._mask_tokens(frame, self._token_columns)
        for name, info in self._infos.items():
            if not all(isinstance(value, str) for value in self.categories.get(name, {}).values()):
                # An unseen category remains one, and does not become a missing value.
                mapped = frame[name].map(pd.Series(self.categories[name], dtype=object))
                frame[name] = (
                    mapped.astype(object).fillna(frame[name]) if info.has_indicator else mapped
                )
            elif info.unit == "%":  # The estimator parsed "12%" itself, and requires the sign.
                numerals = (100 * frame[name]).round(10).astype("str")
                frame[name] = numerals.str.replace(".", info.decimal_mark) + "%"
        names = pd.Index(list(self._model_columns.values()), dtype=object, tupleize_cols=False)
        frame = frame.set_axis(names, axis="columns")
        if self._positional_columns:
            return frame.reindex(columns=self._all_model_columns)
        return frame.assign(**dict.fromkeys(map(str, self._absent_columns)))

    def mask_missing_tokens(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with NaN for each token such as "?" that is not a column's category."""
        return self._mask_tokens(frame.copy(deep=False), self.categories)

    def _mask_tokens(self, frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
        for name in names:
            values = set(frame[name].dropna().unique()) - self.categories.get(name, {}).keys()
            strings = pa.array(list(values), pa.string())
            tokens = strings.filter(is_missing_token(strings)).to_pylist()
            frame[name] = frame[name].mask(frame[name].isin(tokens))
        return frame

    def get_imputable_columns(self) -> dict[str, Hashable]:
        """Return the model's name of each column of the file that has numbers or categories."""
        infos = self._infos.items()
        return {n: self._model_columns[n] for n, i in infos if i.uses_values and not i.is_text}

    def _count_unseen_categories(self, frame: pd.DataFrame) -> None:
        for name, info in self._infos.items():
            if info.categories is None:
                continue
            counts = frame[name].value_counts(sort=False)
            if name in self.categories:
                is_known = np.fromiter(
                    map(self.categories[name].__contains__, counts.index.tolist()), bool
                )
            else:
                is_known = counts.index.astype(float).isin(pd.Index(info.categories).astype(float))
            self._cell_counts[name] += counts[is_known].sum()
            unseen = counts[~is_known]
            strings = pa.array(list(map(str, unseen.index)), pa.string())
            if len(unseen := unseen[~is_missing_token(strings).to_numpy(zero_copy_only=False)]):
                self._cell_counts[name] += unseen.sum()
                self._unseen_counts[name] += unseen.sum()
                self._unseen_examples.setdefault(name, str(unseen.index[0]))

    def reject_unseen_columns(self) -> None:
        """Raise if nearly all values so far are unseen in a column whose categories repeat."""
        for name, unseen_count in self._unseen_counts.items():
            categories, cell_count = self._infos[name].categories or (), self._cell_counts[name]
            if self._model_columns[name] != self._group_column and is_mostly_unseen(
                unseen_count, cell_count, self._training_row_count, len(categories)
            ):
                raise InputError(
                    f"{self._file.name}: In column {name!r}, {unseen_count:,} of {cell_count:,} "
                    "values are not in the training data, such as "
                    f"{format_values([self._unseen_examples[name]])}; the model has "
                    f"{format_values(list(map(str, categories)), 5)}. Write them as in the "
                    "training data, or pass --allow-unseen to treat them as missing."
                )

    def get_notes(self) -> Iterator[str]:
        if names := self._positional_columns:
            yield f"The model has no column names; read {format_values(names, 8)} by position."
        for name, count in self._unseen_counts.items():
            treatment = "unseen categories are treated as missing"
            if self._model_columns[name] == self._group_column:
                treatment = "rows of new groups get the population's predictive"
            yield (
                f"In column {name!r}, {treatment}: {count:,}, such as "
                f"{format_values([self._unseen_examples[name]])}."
            )


def _format_category(value: Hashable) -> str:
    """Return a category as a CSV file would contain it."""
    if isinstance(value, pd.Timestamp) and value == value.normalize() and value.tz is None:
        return value.date().isoformat()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
