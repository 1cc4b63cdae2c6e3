"""The rows of `fit --unlabeled FILE`, read as the training file was."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.categories import CategoryNormalizer, find_missing_tokens
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.schema_inference import count_values, select_spellings
from bayesnb.cli.io.table import TableFile, add_error_context, open_table
from bayesnb.cli.model_input import is_mostly_unseen
from bayesnb.cli.training import TrainingData
from bayesnb.model.unlabeled_sources import UNLABELED_ERROR_PREFIX

type ReadBatches = Callable[[], Iterator[pd.DataFrame]]


def is_training_file(arguments: Namespace) -> bool:
    """Return whether --unlabeled names the training file."""
    path = arguments.unlabeled
    is_named = path not in (None, "-") and arguments.file != "-"
    return is_named and Path(path).samefile(arguments.file)


@contextmanager
def open_unlabeled(
    training: TrainingData, arguments: Namespace, messages: list[str]
) -> Iterator[ReadBatches | None]:
    """Yield the estimator's `X_unlabeled`, and then add to `messages` how the file was read."""
    if (path := arguments.unlabeled) is None:
        yield None
        return
    if is_training_file(arguments):
        yield lambda: _read_training_rows(training)
        return
    options = training.file.options
    # As at prediction, a directory's files are read whether or not they are in a subdirectory.
    options = replace(
        options, is_prediction_input=True, skip_empty_rows=not options.keep_empty_rows
    )
    with open_table(path, options) as file:
        reader = _UnlabeledFile(file, training, arguments.allow_unseen)
        try:
            yield reader.read_batches
        except ValueError as error:
            _, is_unlabeled, cause = str(error).partition(UNLABELED_ERROR_PREFIX)
            if not is_unlabeled:
                raise
            raise InputError(f"{file.name}: {cause.strip()}") from None
        messages += [f"{file.name}: {note}" for note in file.get_notes()]


def _read_training_rows(training: TrainingData) -> Iterator[pd.DataFrame]:
    """Yield only the rows without a label, because the others must not count twice."""
    row_count = 0
    for frame in training.schema.read_frames():
        frame = frame[frame[training.target].isna()]
        row_count += len(frame)
        yield frame[training.feature_columns]
    if not row_count:
        raise InputError(
            f"{training.file.name}: --unlabeled requires rows without a label, but every row of "
            "the training file has one. Pass another file."
        )


class _UnlabeledFile:
    def __init__(self, file: TableFile, training: TrainingData, allows_unseen: bool) -> None:
        self._file, self._training = file, training
        self._columns = _match_columns(file, training)
        for name, column in self._columns.items():
            file.add_missing_tokens(name, training.file.column_missing_tokens.get(column, ()))
        known = training.schema.categories
        names = [name for name, column in self._columns.items() if column in known]
        self._categories = {
            name: self._extend_categories(name, counts or {}, allows_unseen)
            for name, counts in count_values(file, names).items()
        }

    def _extend_categories(
        self, name: str, counts: dict[str, int], allows_unseen: bool
    ) -> list[str]:
        """Return the training file's categories, and the spellings of this file's new ones."""
        file, training_counts = self._file, self._training.schema.categories[self._columns[name]]
        known = list(training_counts)
        normalizer = CategoryNormalizer(known, file.options.keep_case)
        normalized = normalizer.normalize_values(pa.array(list(counts), pa.string())).to_pylist()
        pairs = zip(counts, normalized, strict=True)
        unseen = {
            value: counts[value] for value, category in pairs if category not in training_counts
        }
        tokens = find_missing_tokens(list(unseen))
        file.add_missing_tokens(name, tokens)
        cell_count = sum(counts.values()) - sum(unseen.pop(token) for token in tokens)
        unseen_count, training_count = sum(unseen.values()), sum(training_counts.values())
        if not allows_unseen and is_mostly_unseen(
            unseen_count, cell_count, training_count, len(known)
        ):
            raise InputError(
                f"{file.name}: In column {name!r}, {unseen_count:,} of {cell_count:,} values are "
                f"not in the training data, such as {format_values(list(unseen)[:1])}; it has "
                f"{format_values(known, 5)}. Write them as in the training data, or pass --drop "
                f"{shlex.quote(self._columns[name])}, or --allow-unseen if they are new categories."
            )
        with add_error_context(file.name):
            spellings = select_spellings(file, name, unseen, is_label=False) if unseen else {}
        return [*known, *dict.fromkeys(spellings.values())]

    def read_batches(self) -> Iterator[pd.DataFrame]:
        """The estimator calls this after a pass over the training file has found its units."""
        training, columns = self._training.schema.converter, self._columns
        number_format = training.get_number_format()
        units = {n: number_format.units[c] for n, c in columns.items() if c in number_format.units}
        converter = FrameConverter(
            self._file,
            {name: training.column_types[column] for name, column in columns.items()},
            self._categories,
            replace(number_format, units=units),
        )
        row_count = 0
        for frame, _ in converter.read_frames():
            row_count += len(frame)
            yield frame.rename(columns=columns)
        if not row_count:
            raise InputError(f"{self._file.name} has a header, but no rows.")


def _match_columns(file: TableFile, training: TrainingData) -> dict[str, str]:
    """Return the training file's name of each feature column that `file` has.

    An absent column is an error only if the model uses it, which the estimator decides.
    """
    features = training.feature_columns
    if not (file.reader.named_columns or training.file.reader.named_columns):
        # The columns are numbered, so the target's absence shifts those after it.
        expected = training.file.columns
        if len(file.columns) == len(expected) - 1:
            expected = [column for column in expected if column != training.target]
        if len(file.columns) != len(expected):
            raise InputError(
                f"{file.name} must have the {len(expected):,} columns of the training file, with "
                f"or without the target; got {len(file.columns):,}."
            )
        return {n: c for n, c in zip(file.columns, expected, strict=True) if c in features}
    columns = {}
    for column in features:
        with suppress(InputError):
            columns[file.resolve_columns([column])[0]] = column
    if not columns:
        file.resolve_columns(features)  # Raises the error that names a column.
    return columns
