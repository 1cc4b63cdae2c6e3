"""`bayesnb predict`."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.cli.arguments import build_read_options
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.table import TableFile, open_table
from bayesnb.cli.io.writers import open_writer, to_writable_labels, validate_sheet_size
from bayesnb.cli.model_info import predict_with_intervals
from bayesnb.cli.model_input import ModelInput, build_prediction_options
from bayesnb.cli.notes import read_notes
from bayesnb.cli.paths import load_model, validate_paths, validate_table_output
from bayesnb.cli.settings import add_column_tokens, resolve_column_lists
from bayesnb.cli.terminal import (
    escape_control_characters,
    print_notes,
    print_row_count,
    show_command_progress,
)

_MAX_OUTPUT_CELL_COUNT = 1_000_000


def run_command(arguments: Namespace) -> None:
    validate_paths(arguments.output, [arguments.model, arguments.file])
    validate_table_output(arguments.output, "predictions")
    model, options = load_model(arguments.model), build_read_options(arguments)
    notes = read_notes(model)
    options = replace(
        build_prediction_options(options, notes),
        # Kept columns identify the output rows, so that skipping a row misaligns nothing.
        skip_empty_rows=options.skip_empty_rows or bool(arguments.keep),
    )
    credible_level = None if arguments.no_intervals else arguments.prob
    is_terminal = arguments.output == "-" and sys.stdout.isatty()
    with (
        open_writer(arguments.output, escape_control_characters if is_terminal else None) as writer,
        show_command_progress("predicting", arguments.quiet or is_terminal),
        open_table(arguments.file, options) as file,
    ):
        kept_columns = resolve_column_lists(file, arguments.keep)
        ordered_columns = resolve_column_lists(file, arguments.columns)
        add_column_tokens(file, arguments.missing)
        model_input = ModelInput(model, notes, file, ordered_columns, kept_columns)
        names = _build_output_names(model.classes_, credible_level is not None, kept_columns)
        if Path(arguments.output).suffix.lower() == ".xlsx":
            validate_sheet_size(file)
        step, row_count = max(1, _MAX_OUTPUT_CELL_COUNT // len(names)), 0
        for X, kept in _read_batches(file, model_input, kept_columns, arguments.allow_unseen):
            row_count += len(X)
            for start in range(0, len(X), step):
                rows = slice(start, start + step)
                predictions = _predict_rows(model, X.iloc[rows], credible_level)
                predictions.columns = names
                writer.write_frame(pd.concat([kept.iloc[rows], predictions], axis="columns"))
        if not row_count:
            writer.write_frame(pd.DataFrame(columns=[*kept_columns, *names]))
    print_notes([*file.get_notes(), *model_input.get_notes()])
    if arguments.output != "-" and not arguments.quiet:
        print_row_count(row_count, arguments.output)


def _read_batches(
    file: TableFile, model_input: ModelInput, kept_columns: Sequence[str], allow_unseen: bool
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield features and kept columns one batch late, so that a small invalid file yields none."""
    converter = FrameConverter(
        file, model_input.column_types, model_input.categories, model_input.training_format
    )
    pending = None
    for frame, kept in converter.read_frames(kept_columns):
        if pending is not None:
            yield pending
        pending = model_input.build_features(frame), kept
    if not allow_unseen:
        model_input.reject_unseen_columns()
    if pending is not None:
        yield pending


def _build_output_names(
    classes: np.ndarray, has_intervals: bool, kept_columns: Sequence[str]
) -> list[str]:
    measures = ["probability", "lower", "upper"] if has_intervals else ["probability"]
    names = ["prediction", *measures, *(f"{m}_{label}" for label in classes for m in measures)]
    reserved_names = {name.casefold() for name in kept_columns}
    while any(name.casefold() in reserved_names for name in names):
        names = [f"new_{name}" for name in names]
    return names


def _predict_rows(model: Any, X: pd.DataFrame, credible_level: float | None) -> pd.DataFrame:
    """Return the label, its probability and interval, and then the same for each class."""
    measures = np.stack(predict_with_intervals(model, X, credible_level), axis=-1)
    class_indices = measures[..., 0].argmax(axis=1)
    values = np.hstack([measures[np.arange(len(X)), class_indices], measures.reshape(len(X), -1)])
    predictions = pd.DataFrame(values, index=X.index)
    predictions.insert(0, "prediction", to_writable_labels(model.classes_).take(class_indices))
    return predictions
