"""Readers for Parquet, JSON Lines, ARFF, xlsx and directories of texts.

Each reader imports its library on first use, to keep the start-up time low.
"""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bayesnb.cli.io import base, header
from bayesnb.cli.io.base import InputError, Reader, ReadOptions, RowBatch
from bayesnb.cli.io.parsing import build_column, format_cell

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

MAX_XLSX_BYTES = 2**30
MAX_XLSX_CELL_COUNT = 25_000_000
# Bounds a batch whose strings have an unknown length.
_MAX_STRING_BATCH_ROW_COUNT = 4096
_ARFF_TYPED_ATTRIBUTE = re.compile(
    r"""(?i)^(@attribute +('.*?'|".*?"|\S+) +)(numeric|real|integer|date)\b.*"""
)
_XLSX_NONEMPTY_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_SYSTEM_FILE_NAMES = ("thumbs.db", "desktop.ini", "__macosx")


class ParquetReader(Reader):
    has_schema = is_thread_safe = True

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        super().__init__()
        self._open_file = partial(pq.ParquetFile, path, buffer_size=2**16, pre_buffer=False)
        schema = pq.read_schema(path)
        self._fields = {name: schema[i] for name, i in header.index_columns(schema.names).items()}
        self.columns = list(self._fields)
        self.declared_types = {name: _get_column_type(f.type) for name, f in self._fields.items()}
        self.auxiliary_columns = tuple(n for n in self.columns if n.startswith("__index_level_"))

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        field_names = [self._fields[name].name for name in columns]
        batch_size = base.MAX_CHUNK_CELL_COUNT // len(columns)
        if any(self.declared_types[name] == "text" for name in columns):
            batch_size = min(batch_size, _MAX_STRING_BATCH_ROW_COUNT)
        row_count = 0
        with self.open_files.enter_context(self._open_file()) as file:
            for batch in file.iter_batches(batch_size, columns=field_names, use_threads=False):
                batch.validate(full=True)
                row_count += len(batch)
                table = pa.table([_cast_to_primitive(batch[n]) for n in field_names], list(columns))
                yield RowBatch(table, row_count / max(row_count, file.metadata.num_rows, 1))

    def format_row_location(self, row_index: int) -> str:
        return f"row {row_index + 1}"


def _get_column_type(arrow_type: pa.DataType) -> str:
    types = pa.types
    if types.is_dictionary(arrow_type):
        return _get_column_type(arrow_type.value_type)
    if any(test(arrow_type) for test in (types.is_integer, types.is_floating, types.is_decimal)):
        return "number"
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        return "date"
    return "boolean" if types.is_boolean(arrow_type) else "text"


def _cast_to_primitive(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _cast_to_primitive(column.dictionary_decode())
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return build_column([None if value is None else str(value) for value in column.to_pylist()])
    return column


class JsonLinesReader(Reader):
    """Parses with `json`, because Arrow rejects a key whose type changes between lines."""

    def __init__(self, path: Path, options: ReadOptions, temporary_directory: Path) -> None:
        super().__init__()
        self._path = self.convert_to_utf8(path, options.encoding, temporary_directory)
        self._column_by_key: dict[str, str] = {}
        names: dict[str, str] = {}
        for _, _, record in self._read_records():
            for key in record:
                if key not in self._column_by_key:
                    name = names.setdefault(header.casefold_name(key), header.normalize_name(key))
                    # Keys that differ in case are one column, unless a record has both.
                    is_taken = any(self._column_by_key.get(other) == name for other in record)
                    self._column_by_key[key] = key if is_taken else name
                    base.validate_column_count(len(self._column_by_key))
        self.columns = list(dict.fromkeys(self._column_by_key.values()))
        if not self.columns:
            raise InputError("The file is empty.")

    def _read_records(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Yield the line number, the length and the object of each nonblank line."""
        for line_number, line in enumerate(self.read_lines(self._path), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                raise InputError(
                    f"Line {line_number} must be a complete JSON object, as JSON Lines requires. "
                    "For another format, pass --format."
                )
            yield line_number, len(line), record

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        def build_batch() -> RowBatch:
            table = {name: build_column([row.get(name) for row in rows]) for name in columns}
            return RowBatch(pa.table(table), min(1.0, offset / self._path.stat().st_size))

        rows: list[dict[str, Any]] = []
        offset = batch_offset = 0
        for _, length, record in self._read_records():
            rows.append({self._column_by_key[key]: value for key, value in record.items()})
            offset += length
            if (
                offset - batch_offset > base.MAX_ROW_BYTES
                or len(rows) * len(columns) > base.MAX_PYTHON_CELL_COUNT
            ):
                yield build_batch()
                rows, batch_offset = [], offset
        yield build_batch()

    def format_row_location(self, row_index: int) -> str:
        return f"line {next(islice(self._read_records(), row_index, None))[0]}"


class ArffReader(Reader):
    """Reads Weka's ARFF, dense or sparse."""

    def __init__(self, path: Path, options: ReadOptions, temporary_directory: Path) -> None:
        super().__init__()
        self._path = self.convert_to_utf8(path, options.encoding, temporary_directory)
        with self._parse_file() as content:
            attributes = content["attributes"]
        self._indices = header.index_columns([name for name, _ in attributes])
        self.columns = list(self._indices)
        self.categorical_columns = [
            name for name, index in self._indices.items() if isinstance(attributes[index][1], list)
        ]
        self.declared_types = dict.fromkeys(self.categorical_columns, "text")

    @contextmanager
    def _parse_file(self) -> Iterator[dict[str, Any]]:
        """Yield the parsed declarations, with a generator of rows under "data"."""
        import arff

        line_number = self._offset = 0

        def read_lines() -> Iterator[str]:
            nonlocal line_number
            for line in self.read_lines(self._path):
                line_number, self._offset = line_number + 1, self._offset + len(line)
                # liac-arff rejects dates and truncates fractional integers, so request strings.
                if line.lstrip().startswith("@"):
                    line = _ARFF_TYPED_ATTRIBUTE.sub(r"\1string", line.strip().replace("\t", " "))
                yield line

        try:
            yield arff.load(read_lines(), return_type=arff.DENSE_GEN)
        except InputError:
            raise
        except (arff.ArffException, ValueError) as error:
            raise InputError(
                f"Line {line_number} is not valid ARFF ({type(error).__name__}). Check it against "
                "the @attribute declarations, or pass --format."
            ) from None

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        size = min(_MAX_STRING_BATCH_ROW_COUNT, base.MAX_PYTHON_CELL_COUNT // len(self.columns))
        with self._parse_file() as content:
            for rows in batched(content["data"], size, strict=False):
                values = list(zip(*rows, strict=True))
                table = {n: pa.array(values[self._indices[n]], pa.string()) for n in columns}
                yield RowBatch(pa.table(table), self._offset / self._path.stat().st_size)

    def format_row_location(self, row_index: int) -> str:
        return f"data row {row_index + 1}"


class XlsxReader(Reader):
    has_layout = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        super().__init__()
        archive_errors = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError
        try:
            _validate_workbook_size(path)
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
                self._sheet = _select_sheet(workbook, options.sheet, self.notes)
        except (CalamineError, *archive_errors) as error:
            raise InputError(f"The file is damaged, or not an xlsx workbook ({error}).") from None
        head = islice(self._sheet.iter_rows(), (options.header_row or 0) + header.HEAD_ROW_COUNT)
        rows = [[format_cell(v) or "" for v in row] for row in head] if self._sheet.height else []
        self._body_index = header.find_header_index(rows, options.header_row, self.notes) + 1
        names, body = header.split_header(rows, self._body_index - 1)
        self._indices = header.index_columns(names, body)
        self.columns = list(self._indices)
        if self._body_index:
            self.named_columns = header.get_named_columns(names, self._indices)
        overflow_indices = header.find_overflow_indices(names, body)
        self.auxiliary_columns = tuple(n for n, i in self._indices.items() if i in overflow_indices)

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        row_count = self._body_index
        body = islice(self._sheet.iter_rows(), self._body_index, None)
        for rows in batched(body, base.MAX_PYTHON_CELL_COUNT // self._sheet.width, strict=False):
            row_count += len(rows)
            values = list(zip(*rows, strict=True))
            table = pa.table({name: build_column(values[i]) for name, i in self._indices.items()})
            yield RowBatch(table, min(1.0, row_count / self._sheet.height))

    def format_row_location(self, row_index: int) -> str:
        return f"row {self._body_index + row_index + 1}"


def _validate_workbook_size(path: Path) -> None:
    """calamine allocates the whole cell range, and aborts the process if allocation fails."""
    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_XLSX_BYTES:
            raise InputError(
                f"The workbook must decompress to at most {MAX_XLSX_BYTES // 2**20:,} MB; got "
                f"{size // 2**20:,} MB. Save it as CSV."
            )
        for name in archive.namelist():
            row_count = column_count = 0
            with archive.open(name) as member:
                while "worksheets/" in name and (block := member.read(2**20)):
                    cells = _XLSX_NONEMPTY_CELL.findall(block)
                    row_count = max(row_count, max((int(row) for _, row in cells), default=0))
                    for letters in {letters for letters, _ in cells}:
                        number = sum((c - 64) * 26**i for i, c in enumerate(reversed(letters)))
                        column_count = max(column_count, number)
                    if row_count * column_count > MAX_XLSX_CELL_COUNT:
                        raise InputError(
                            f"A sheet must span at most {MAX_XLSX_CELL_COUNT:,} cells; got "
                            f"{row_count:,} rows and {column_count:,} columns. Clear stray cells, "
                            "or save it as CSV."
                        )


def _select_sheet(
    workbook: CalamineWorkbook, requested: str | None, notes: list[str]
) -> CalamineSheet:
    """Return the requested sheet, or the only visible sheet with several rows and columns."""
    from python_calamine import SheetVisibleEnum

    names = workbook.sheet_names
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if requested is not None:
        if requested not in names and requested.isdecimal() and 1 <= int(requested) <= len(names):
            return load_sheet(names[int(requested) - 1])
        return load_sheet(header.resolve_names([requested], names, "sheet")[0])
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    nonempty, tables = [], []
    for sheet in filter(lambda sheet: sheet.height, map(load_sheet, visible)):
        nonempty.append(sheet)
        if sheet.width > 1 and sheet.height > 1:
            tables.append(sheet)
        if len(tables) > 1:
            break
    if not (candidates := tables or nonempty):
        raise InputError("The file is empty.")
    if len(candidates) > 1:
        raise InputError(
            f"The workbook has the sheets {base.format_values(visible)}. Pass --sheet."
        )
    if len(nonempty) > 1:
        notes.append(f"Read the sheet {candidates[0].name!r}, the only one with several columns.")
    return candidates[0]


class DirectoryReader(Reader):
    """Reads a subdirectory of text files for each class, or a flat directory without labels."""

    auxiliary_columns = ("file",)  # A file's path contains its label.

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__()
        self._root, self._encoding = path, options.encoding
        entries = _list_entries(path)
        unlabeled = [entry for entry in entries if entry.is_file()]
        labeled = [file for entry in entries if entry.is_dir() for file in _walk_files(entry)]
        paths = labeled + unlabeled if options.is_prediction_input else labeled or unlabeled
        self._names = [file.relative_to(path).as_posix() for file in paths]
        if not paths:
            raise InputError("The directory contains no files.")
        if len(paths) < len(labeled) + len(unlabeled):
            self.notes.append(f"Files outside the class directories skipped: {len(unlabeled):,}.")
        self.columns = ["file", "text", "label"] if labeled else ["file", "text"]
        self.label_column = "label" if labeled else None
        self.declared_types = {"file": "text", "text": "text"}

    def _read_text(self, name: str) -> str:
        path = self._root / name
        if path.stat().st_size > base.MAX_ROW_BYTES:
            raise base.build_length_error(name)
        encoding = base.detect_encoding(path, self._encoding)
        try:
            return path.read_text(encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise base.build_decoding_error(name, encoding) from None

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        rows, length = [], 0
        for file_count, name in enumerate(self._names, 1):
            text = self._read_text(name) if "text" in columns else ""
            utf8_name = os.fsencode(name).decode(errors="replace")
            label = utf8_name.partition("/")[0] if "/" in utf8_name else ""
            rows.append({"file": utf8_name, "text": text, "label": label})
            length += len(text) + len(name)
            if length > base.MAX_ROW_BYTES or file_count == len(self._names):
                yield RowBatch(pa.Table.from_pylist(rows), file_count / len(self._names))
                rows, length = [], 0

    def format_row_location(self, row_index: int) -> str:
        return self._names[row_index]


def _list_entries(directory: Path) -> list[Path]:
    return sorted(
        entry
        for entry in directory.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_FILE_NAMES
    )


def _walk_files(directory: Path) -> Iterator[Path]:
    for entry in _list_entries(directory):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _walk_files(entry)
