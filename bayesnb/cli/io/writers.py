"""Write a table in chunks, as CSV, Parquet or xlsx."""

import datetime
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from bayesnb._utils.atomic_write import atomic_write
from bayesnb.cli.io.background import defer_calls
from bayesnb.cli.io.table import TableFile

type AppendRows = Callable[[pa.Table], None]
type EscapeText = Callable[[str], str]
type OpenSink = Callable[[BinaryIO, pa.Schema], AbstractContextManager[AppendRows]]

MAX_XLSX_ROW_COUNT, MAX_XLSX_COLUMN_COUNT, MAX_XLSX_CELL_LENGTH = 1_048_575, 16_384, 32_767
# A signed number, or signs without an operand, cannot be a formula.
_INERT_TEXT = r"^ *[+-](\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%? *$|^[-+=@/ ]+$"
# Strings that Excel displays unchanged as numbers: not 007, 1.50 or 16 digits.
_CANONICAL_NUMBER = re.compile(r"(?=.{1,15}\Z)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")


class TableWriter:
    """Appends data frames with the same columns. The index is not written."""

    def __init__(
        self,
        open_sink: Callable[[pa.Schema], AppendRows],
        escape_text: EscapeText | None,
        supports_binary: bool,
    ) -> None:
        self._open_sink, self._escape_text = open_sink, escape_text
        self._supports_binary = supports_binary
        self.schema: pa.Schema | None = None

    def write_frame(self, frame: pd.DataFrame) -> None:
        names = [str(name) for name in frame.columns]
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"Output column names must be unique; got {duplicate!r} twice.")
        table = pa.table([pa.array(column) for _, column in frame.items()], names=names)
        if not self._supports_binary:
            table = _decode_binary_columns(table)
        if self._escape_text:
            table = _escape_strings(table, self._escape_text)
        if self.schema is None:
            self.schema = pa.schema((f.name, _get_output_type(f.type)) for f in table.schema)
            self._append_rows = self._open_sink(self.schema)
        self._append_rows(table.cast(self.schema))


@contextmanager
def open_writer(path: str | Path, escape_text: EscapeText | None = None) -> Iterator[TableWriter]:
    """Write atomically in the format of the suffix, or CSV to standard output (``-``).

    `escape_text` is applied to every string, including the column names.
    """
    is_stdout = str(path) == "-"
    open_sink = _open_csv if is_stdout else _SINK_BY_SUFFIX.get(Path(path).suffix.lower())
    if open_sink is None:
        raise ValueError(
            f"--output must end in .csv, .parquet or .xlsx, or be -; got {str(path)!r}."
        )
    with nullcontext(sys.stdout.buffer) if is_stdout else atomic_write(path) as file:
        with ExitStack() as stack:
            writer = TableWriter(
                lambda schema: stack.enter_context(open_sink(file, schema)),
                escape_text,
                supports_binary=open_sink is _open_parquet,
            )
            yield writer
            if writer.schema is None:
                writer.write_frame(pd.DataFrame())
        file.flush()


def _get_output_type(arrow_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(arrow_type):
        return _get_output_type(arrow_type.value_type)
    tests = pa.types.is_null, pa.types.is_large_string, pa.types.is_string_view
    return pa.string() if any(test(arrow_type) for test in tests) else arrow_type


def _decode_binary_columns(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if "binary" in str(field.type):
            try:
                table = table.set_column(index, field.name, table.column(index).cast(pa.string()))
            except pa.ArrowInvalid:
                raise ValueError(
                    f"Column {field.name!r} contains binary values that are not UTF-8 text. Write "
                    ".parquet, or remove it from --keep."
                ) from None
    return table


def _escape_strings(table: pa.Table, escape_text: EscapeText) -> pa.Table:
    columns = [
        pa.array([text and escape_text(text) for text in column.cast(pa.string()).to_pylist()])
        if _get_output_type(column.type) == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, names=[escape_text(name) for name in table.column_names])


def _escape_spreadsheet_formulas(strings: pa.Array) -> pa.Array:
    """Prefix an apostrophe to strings that a spreadsheet would evaluate as a formula."""
    is_formula = pc.match_substring_regex(strings, r"^( *[=+@-]|[\t\r])")
    if not pc.any(is_formula).as_py():
        return strings
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(strings, _INERT_TEXT))
    return pc.if_else(is_formula, pc.utf8_replace_slice(strings, 0, 0, "'"), strings)


@contextmanager
def _open_csv(file: BinaryIO, schema: pa.Schema) -> Iterator[AppendRows]:
    names = _escape_spreadsheet_formulas(pa.array(schema.names, pa.string())).to_pylist()

    def format_rows(table: pa.Table, include_header: bool = False) -> pa.Buffer:
        columns = [
            _escape_spreadsheet_formulas(column) if pa.types.is_string(column.type) else column
            for column in table.columns
        ]
        options = arrow_csv.WriteOptions(include_header=include_header, batch_size=2048)
        stream = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.table(columns, names=names), stream, options)
        return stream.getvalue()

    file.write(format_rows(schema.empty_table(), include_header=True))
    # Only formatting is deferred: a thread that waits on a full pipe could not be interrupted.
    with defer_calls(format_rows, file.write) as append_rows:
        yield append_rows


@contextmanager
def _open_parquet(file: BinaryIO, schema: pa.Schema) -> Iterator[AppendRows]:
    import pyarrow.parquet as pq

    # Building a dictionary of floats, which are mostly distinct, takes most of the time.
    encoded_names = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with closing(pq.ParquetWriter(file, schema, use_dictionary=encoded_names)) as writer:
        yield writer.write_table


@contextmanager
def _open_xlsx(file: BinaryIO, schema: pa.Schema) -> Iterator[AppendRows]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    if len(schema) > MAX_XLSX_COLUMN_COUNT:
        raise _build_xlsx_limit_error(f"{MAX_XLSX_COLUMN_COUNT:,} columns; got {len(schema):,}")
    row_count, names = 0, schema.names

    def append_rows(table: pa.Table) -> None:
        nonlocal row_count
        validate_xlsx_row_count(row_count + len(table))
        for batch in table.to_batches(max_chunksize=1024):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                row_count += 1
                _write_xlsx_row(sheet, row_count, values, names)

    with tempfile.TemporaryDirectory(prefix="bayesnb-") as temporary_directory:
        temporary_path = Path(temporary_directory, "output.xlsx")
        options = {
            "constant_memory": True,
            "tmpdir": temporary_directory,
            "remove_timezone": True,
            "use_zip64": True,
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
        }
        workbook = xlsxwriter.Workbook(temporary_path, options)
        sheet = workbook.add_worksheet()
        try:
            _write_xlsx_row(sheet, 0, names, names)
            yield append_rows
        except BaseException:
            # The rows are buffered in an open file, which Windows could not delete.
            with suppress(OSError):
                sheet.row_data_fh.close()
            raise
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        with temporary_path.open("rb") as temporary_file:
            shutil.copyfileobj(temporary_file, file)


_SINK_BY_SUFFIX: dict[str, OpenSink] = {
    ".csv": _open_csv,
    ".txt": _open_csv,
    "": _open_csv,
    ".parquet": _open_parquet,
    ".xlsx": _open_xlsx,
}


def _build_xlsx_limit_error(limit: str) -> ValueError:
    return ValueError(f"An xlsx sheet can contain at most {limit}. Write .csv or .parquet instead.")


def validate_xlsx_row_count(row_count: int) -> None:
    if row_count > MAX_XLSX_ROW_COUNT:
        raise _build_xlsx_limit_error(
            f"{MAX_XLSX_ROW_COUNT:,} rows below its header; got {row_count:,} or more"
        )


def validate_sheet_size(file: TableFile, copy_count: int = 1) -> None:
    """Count the input's rows first, which is much faster than computing and writing them."""
    row_count = 0
    for chunk in file.read_chunks("scanning", file.reader.columns[:1]):
        validate_xlsx_row_count(row_count := row_count + copy_count * len(chunk.table))


def to_writable_labels(labels: np.ndarray) -> Any:
    """Convert labels that have no type in a file, such as pandas intervals, to strings."""
    series = pd.Series(labels)
    is_primitive = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufM"
    return (series if is_primitive else series.astype(str)).array


def _requires_text_cell(value: Any) -> bool:
    """Return whether `value` has over 15 digits or precedes March 1900, which Excel would alter."""
    if isinstance(value, datetime.date):
        return (value.year, value.month) < (1900, 3)
    if isinstance(value, Decimal):
        return Decimal(f"{value:.15g}") != value
    return isinstance(value, int) and abs(value) >= 10**15


def _write_xlsx_row(
    sheet: Any, row_index: int, values: Iterable[Any], names: Sequence[str]
) -> None:
    """Write each value with an explicit cell type, so that no string becomes a formula."""
    for column_index, value in enumerate(values):
        if value is None:
            continue
        if _requires_text_cell(value):
            value = str(value)
        if isinstance(value, bool):
            sheet.write_boolean(row_index, column_index, value)
        elif isinstance(value, datetime.date):
            sheet.write_datetime(row_index, column_index, value)
        elif isinstance(value, int | float | Decimal) and math.isfinite(value):
            sheet.write_number(row_index, column_index, value)
        elif len((text := str(value)).encode("utf-16-le")) > 2 * MAX_XLSX_CELL_LENGTH:
            raise _build_xlsx_limit_error(
                f"{MAX_XLSX_CELL_LENGTH:,} characters in a cell, where an emoji counts as two; "
                f"column {names[column_index][:60]!r} has more in row {row_index + 1}"
            )
        elif row_index and _CANONICAL_NUMBER.fullmatch(text):
            sheet.write_number(row_index, column_index, float(text))
        elif text.startswith("<r>") and text.endswith("</r>"):
            # write_string would interpret this text as rich-text markup.
            sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
        else:
            sheet.write_string(row_index, column_index, text)
