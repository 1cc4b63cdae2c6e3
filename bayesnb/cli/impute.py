"""`bayesnb impute`. Cells are copied from the input as they are, and only missing ones replaced."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.cli.arguments import build_read_options
from bayesnb.cli.cell_format import CellFormat, round_integer_columns, to_timestamps
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.categories import CategoryNormalizer
from bayesnb.cli.io.conversion import UNRECORDED_UNIT, FrameConverter
from bayesnb.cli.io.parsing import normalize_text
from bayesnb.cli.io.table import TableFile, open_table
from bayesnb.cli.io.writers import open_writer, validate_sheet_size
from bayesnb.cli.model_info import get_used_columns
from bayesnb.cli.model_input import ModelInput, build_prediction_options
from bayesnb.cli.notes import TrainingNotes, read_notes
from bayesnb.cli.paths import load_model, validate_paths, validate_table_output
from bayesnb.cli.settings import add_column_tokens, resolve_column_lists
from bayesnb.cli.terminal import (
    escape_control_characters,
    print_notes,
    print_row_count,
    show_command_progress,
)
from bayesnb.numerals import is_missing_token


def run_command(arguments: Namespace) -> None:
    validate_paths(arguments.output, [arguments.model, arguments.file])
    validate_table_output(arguments.output, "imputed rows")
    model, options = load_model(arguments.model), build_read_options(arguments)
    notes = read_notes(model)
    options = build_prediction_options(options, notes)
    is_terminal = arguments.output == "-" and sys.stdout.isatty()
    with (
        open_writer(arguments.output, escape_control_characters if is_terminal else None) as writer,
        show_command_progress("imputing", arguments.quiet or is_terminal),
        open_table(arguments.file, options) as file,
    ):
        target = arguments.target and file.resolve_columns([arguments.target])[0]
        add_column_tokens(file, arguments.missing, target)
        ordered_columns = resolve_column_lists(file, arguments.columns)
        if Path(arguments.output).suffix.lower() == ".xlsx":
            validate_sheet_size(file, arguments.draws or 1)
        index_name, row_count = "imputation", 0
        while index_name in map(str.casefold, file.reader.columns):
            index_name = f"new_{index_name}"
        for number in range(1, (arguments.draws or 1) + 1):
            model_input = ModelInput(
                model, notes, file, ordered_columns, [target] if target else []
            )
            rng = np.random.default_rng([arguments.seed, number]) if arguments.draws else None
            imputer = _FileImputer(model, notes, file, model_input, target, rng)
            for frame in imputer.iterate_frames(arguments.allow_unseen):
                if arguments.draws:
                    frame.insert(0, index_name, number)
                row_count += len(frame)
                writer.write_frame(frame)
        if not row_count:
            names = [index_name] if arguments.draws else []
            writer.write_frame(pd.DataFrame(columns=[*names, *file.reader.columns]))
    print_notes([*file.get_notes(), *model_input.get_notes()])
    if not arguments.quiet:
        print_notes([f"Imputed in column {c!r}: {n:,}." for c, n in imputer.counts.items() if n])
        if arguments.output != "-":
            print_row_count(row_count, arguments.output)


@dataclass
class _FileImputer:
    """One pass over a file. With `rng`, values are drawn under one draw of the parameters."""

    model: Any
    notes: TrainingNotes
    file: TableFile
    model_input: ModelInput
    target: str | None
    rng: np.random.Generator | None
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        model_input = self.model_input
        self._converter = FrameConverter(
            self.file, model_input.column_types, model_input.categories, model_input.training_format
        )
        self._infos = get_used_columns(self.model)
        self._parameter_seed = self.rng and int(self.rng.integers(2**63))

    def iterate_frames(self, allow_unseen: bool) -> Iterator[pd.DataFrame]:
        """Yield completed chunks one chunk late, so that a small invalid file yields none."""
        pending = None
        for values, cells in self._converter.read_frames(self.file.reader.columns):
            if pending is not None:
                yield pending
            pending = self._complete_cells(values, cells) if len(cells) else None
        if not allow_unseen:
            self.model_input.reject_unseen_columns()
        if pending is not None:
            yield pending

    def _complete_cells(self, values: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
        values = self.model_input.mask_missing_tokens(values)
        # The features also have NaN for unseen categories, which are observed values.
        is_missing, X = values.isna(), self.model_input.build_features(values)
        completed = self._impute_rows(X, self._read_class_indices(cells))
        completed = round_integer_columns(completed, self.notes, self._infos)
        for name, column in self.model_input.get_imputable_columns().items():
            is_filled = (is_missing[name] & completed[column].notna()).to_numpy()
            if is_filled.any():
                self.counts[name] += int(is_filled.sum())
                original = pa.array(cells[name])
                new = self._build_cells(name, original, X[column], completed[column][is_filled])
                filled = pc.replace_with_mask(original.cast(new.type), is_filled, new)
                cells[name] = pd.arrays.ArrowExtensionArray(filled)
        return cells

    def _read_class_indices(self, cells: pd.DataFrame) -> np.ndarray:
        """Return each row's class index, or -1 if it has no label."""
        if self.target is None:
            return np.full(len(cells), -1)
        labels = [str(label) for label in self.model.classes_.tolist()]
        strings = normalize_text(pa.array(cells[self.target]))
        normalizer = CategoryNormalizer(labels, self.file.options.keep_case)
        texts = pd.Series(normalizer.normalize_values(strings).to_pylist(), cells.index, object)
        indices = pd.Index(labels, object).get_indexer(texts)
        tokens = self.file.get_missing_tokens(self.target)
        is_unlabeled = pc.or_kleene(
            normalize_text(strings, tokens).is_null(), is_missing_token(strings)
        )
        if (is_unknown := (indices < 0) & ~is_unlabeled.to_numpy(zero_copy_only=False)).any():
            row_index = cells.index[is_unknown.argmax()]
            raise InputError(
                f"{self.file.name}: --target {self.target!r} must contain the classes "
                f"{format_values(labels)}; got {format_values([texts[row_index]])} in "
                f"{self.file.reader.format_row_location(int(row_index))}."
            )
        return indices

    def _impute_rows(self, X: pd.DataFrame, class_indices: np.ndarray) -> pd.DataFrame:
        parts, is_labeled = [], class_indices >= 0
        for mask, y in (
            (is_labeled, self.model.classes_[class_indices[is_labeled]]),
            (~is_labeled, None),
        ):
            if mask.any() and self.rng is None:
                parts.append(self.model.impute_missing(X[mask], y))
            elif mask.any():
                parts += self.model.sample_imputations(
                    X[mask], y, 1, self.rng, self._parameter_seed
                )
        return pd.concat(parts).reindex(X.index)

    def _build_cells(
        self, name: str, original: pa.Array, observed: pd.Series, values: pd.Series
    ) -> pa.Array:
        """Return `values` with the type, or else the spelling, of the column's other cells."""
        cell_type, cell_format = original.type, self._get_cell_format(name)
        cell_type = cell_type.value_type if pa.types.is_dictionary(cell_type) else cell_type
        if pa.types.is_temporal(cell_type):
            is_numeric = values.dtype.kind == "f"
            times = to_timestamps(values.to_numpy()) if is_numeric else pd.to_datetime(values)
            return pa.array(times).cast(cell_type, safe=False)
        if pa.types.is_primitive(cell_type) and not pa.types.is_null(cell_type):
            numbers = pd.to_numeric(values.astype(object)).to_numpy()
            if not pa.types.is_floating(cell_type) and numbers.dtype.kind == "f":
                numbers = numbers.round()
            if pa.types.is_integer(cell_type) and numbers.dtype.kind == "f":
                limits = np.iinfo(cell_type.to_pandas_dtype())
                numbers = numbers.clip(limits.min, np.nextafter(limits.max + 1.0, 0))
            return pa.array(numbers).cast(cell_type, safe=False)
        if pa.types.is_decimal(cell_type):
            return pa.array(values.to_numpy(float).round(cell_type.scale)).cast(cell_type)
        rows = np.flatnonzero(observed.isin(values.unique()) & ~observed.duplicated())
        texts = original.take(rows).cast(pa.string()).to_pylist()
        spellings = dict(zip(observed.iloc[rows], texts, strict=True))
        strings = (spellings.get(value) or cell_format.format_value(value) for value in values)
        return pa.array(list(strings), pa.string())

    def _get_cell_format(self, name: str) -> CellFormat:
        """The training data's format applies until the file has shown its own."""
        file_format = self._converter.get_number_format()
        training = self.model_input.training_format
        unit = file_format.units.get(name, training.units.get(name, ""))
        return CellFormat(
            "" if unit == UNRECORDED_UNIT else unit,
            file_format.decimal_mark or training.decimal_mark or ".",
            name in self._converter.date_columns or name in self.notes.date_columns,
        )
