"""`bayesnb simulate`."""

import sys
from argparse import Namespace
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb._utils.progress import track_progress
from bayesnb.cli.cell_format import CellFormat, round_integer_columns, to_timestamps
from bayesnb.cli.io.header import resolve_names
from bayesnb.cli.io.writers import open_writer, to_writable_labels, validate_xlsx_row_count
from bayesnb.cli.model_info import get_column_names, get_used_columns
from bayesnb.cli.notes import TrainingNotes, read_notes
from bayesnb.cli.paths import load_model, validate_paths, validate_table_output
from bayesnb.cli.terminal import escape_control_characters, print_row_count, show_command_progress

_MAX_CHUNK_CELL_COUNT, _CELLS_PER_TEXT = 500_000, 50


def run_command(arguments: Namespace) -> None:
    validate_paths(arguments.output, [arguments.model])
    validate_table_output(arguments.output, "simulated rows")
    if Path(arguments.output).suffix.lower() == ".xlsx":
        validate_xlsx_row_count(arguments.rows)
    model = load_model(arguments.model)
    notes, columns = read_notes(model), get_column_names(model)
    label = None if arguments.label is None else _resolve_label(model, arguments.label)
    target = notes.target or "label"
    while target in map(str, columns):
        target = f"new_{target}"
    infos = get_used_columns(model)
    text_count = sum(info.is_text for info in infos.values())
    step = max(1, _MAX_CHUNK_CELL_COUNT // (len(columns) + _CELLS_PER_TEXT * text_count))
    source = "prior" if arguments.prior else "posterior"
    rng = np.random.default_rng(arguments.seed)
    is_terminal = arguments.output == "-" and sys.stdout.isatty()
    with (
        open_writer(arguments.output, escape_control_characters if is_terminal else None) as writer,
        show_command_progress("simulating", arguments.quiet or is_terminal),
    ):
        starts = range(0, max(arguments.rows, 1), step)
        for start in track_progress(starts, len(starts)):
            row_count = min(step, arguments.rows - start)
            X, y = model.simulate_rows(row_count, label, source, random_state=rng)
            frame = _format_columns(
                round_integer_columns(_to_frame(X, columns), notes, infos), notes
            )
            writer.write_frame(frame.assign(**{target: to_writable_labels(y)}))
    if arguments.output != "-" and not arguments.quiet:
        print_row_count(arguments.rows, arguments.output)


def _resolve_label(model: Any, text: str) -> Hashable:
    labels = {str(label): label for label in model.classes_.tolist()}
    return labels[resolve_names([text], list(labels), "class")[0]]


def _to_frame(X: Any, columns: Sequence[Hashable]) -> pd.DataFrame:
    if isinstance(X, list):
        X = pd.Series(X, dtype=object).to_frame()
    frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    return frame.set_axis(list(map(str, columns)), axis="columns")


def _format_columns(frame: pd.DataFrame, notes: TrainingNotes) -> pd.DataFrame:
    """Restore the dates and percentages of the training file, and convert objects to strings."""
    for index, name in enumerate(frame.columns):
        column = frame.iloc[:, index]
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = pd.Series(np.asarray(column))
        is_percentage = notes.units.get(name) == "%"
        if name in notes.date_columns and column.dtype.kind == "f":
            frame.isetitem(index, to_timestamps(column.to_numpy()))
        elif is_percentage or (column.dtype.kind == "O" and column.dtype.name != "str"):
            format_value = CellFormat("%" if is_percentage else "").format_value
            strings = column.astype(object).map(format_value, na_action="ignore")
            frame.isetitem(index, strings.astype("str"))
    return frame
