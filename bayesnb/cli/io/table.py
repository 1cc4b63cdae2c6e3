"""Open a file, a directory or a pipe as a table that can be read repeatedly."""

import csv
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from bayesnb._utils.progress import report_pass
from bayesnb.cli.io import formats
from bayesnb.cli.io.background import prefetch_items
from bayesnb.cli.io.base import InputError, Reader, ReadOptions, format_values
from bayesnb.cli.io.delimited import DelimitedReader
from bayesnb.cli.io.header import resolve_names
from bayesnb.cli.io.layout import Chunk, read_chunks
from bayesnb.cli.io.parsing import normalize_text

_FORMAT_BY_SIGNATURE = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed. Decompress it, or pipe it in through -",
    b"%PDF-": "a PDF document. Export the table as CSV",
}
_FORMAT_BY_SUFFIX = {
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".arff": "arff",
}
_ARFF_HEADER = re.compile(rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s")


@contextmanager
def add_error_context(file_name: str) -> Iterator[None]:
    """Prefix each `InputError` with `file_name`, and convert the parsers' errors to it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file_name}: {error}") from None
    except (pa.ArrowException, csv.Error, UnicodeError, OSError) as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
            raise
        raise InputError(
            f"{file_name}: The file is damaged, or requires another --format ({error})."
        ) from None


@dataclass(frozen=True)
class TableFile:
    """An open table."""

    name: str
    reader: Reader
    options: ReadOptions
    column_missing_tokens: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The tokens that denote a missing value in one column, in addition to `options.missing`."""
    background_reads: ExitStack = field(default_factory=ExitStack)
    """Waits for the threads of unfinished passes, before the reader's files are closed."""

    @property
    def columns(self) -> list[str]:
        """The columns that are read by default."""
        return [name for name in self.reader.columns if name not in self.reader.auxiliary_columns]

    def get_notes(self) -> list[str]:
        """Return messages for the user on how the file was read."""
        notes = list(self.reader.notes)
        if count := self.reader.empty_row_count:
            notes.append(f"Rows of empty cells skipped: {count:,}. --keep-empty-rows keeps them.")
        if count := self.reader.repeated_header_count:
            notes.append(f"Repeated headers skipped: {count:,}.")
        if self.reader.has_layout and (names := self.reader.auxiliary_columns):
            notes.append(f"Unnamed, mostly empty columns skipped: {format_values(names)}.")
        return notes

    def add_missing_tokens(self, column: str, tokens: Iterable[str]) -> None:
        if merged := (*self.column_missing_tokens.get(column, ()), *tokens):
            self.column_missing_tokens[column] = tuple(dict.fromkeys(merged))

    def get_missing_tokens(self, column: str) -> tuple[str, ...]:
        return (*self.options.missing, *self.column_missing_tokens.get(column, ()))

    def resolve_columns(self, names: Iterable[str]) -> list[str]:
        """Return the file's spelling of each column name."""
        names = list(names)
        with add_error_context(self.name):
            try:
                return resolve_names(names, self.reader.columns)
            except InputError as error:
                if self.reader.named_columns and all(map(str.isdecimal, names)):
                    raise InputError(
                        f"{error} If there is no header, pass --header-row 0."
                    ) from None
                raise

    def read_chunks(self, pass_name: str, columns: Iterable[str]) -> Iterator[Chunk]:
        return self.map_chunks(lambda chunk: chunk, pass_name, columns)

    def map_chunks[Result](
        self, function: Callable[[Chunk], Result], pass_name: str, columns: Iterable[str]
    ) -> Iterator[Result]:
        """Yield `function` of each chunk. Both may run in a thread, one chunk ahead."""

        def read_with_context() -> Iterator[Chunk]:
            with add_error_context(self.name):
                yield from read_chunks(self.reader, list(dict.fromkeys(columns)), self.options)

        results = ((function(chunk), chunk.progress) for chunk in read_with_context())
        if self.reader.is_thread_safe:
            results = self.background_reads.enter_context(closing(prefetch_items(results)))
        report_pass(pass_name, 0.0)
        try:
            for result, progress in results:
                yield result
                report_pass(pass_name, progress)
        finally:
            results.close()
            pa.default_memory_pool().release_unused()
            report_pass(pass_name, 1.0)

    def read_strings(
        self, chunk: Chunk, column: str, missing_tokens: Collection[str] | None = None
    ) -> pa.Array:
        """Return trimmed strings, with null for `missing_tokens` (by default, the column's)."""
        cells = chunk.get_column(column)
        if missing_tokens is None:
            missing_tokens = self.get_missing_tokens(column)
        try:
            return normalize_text(cells, missing_tokens)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise InputError(
                f"Column {column!r} contains {cells.type} values that are not UTF-8 text. Convert "
                f"it, or fit with --drop {shlex.quote(column)}."
            ) from None


@contextmanager
def make_seekable(path: str | Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it is a pipe or standard input (``-``)."""
    is_stdin, path = str(path) == "-", Path(path)
    if not is_stdin and (path.is_file() or path.is_dir()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="bayesnb-") as temporary_directory:
        copy_path = Path(temporary_directory, "input")
        with (
            nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as stream,
            copy_path.open("wb") as copy,
        ):
            shutil.copyfileobj(stream, copy)
        yield copy_path


@contextmanager
def open_table(path: str | Path, options: ReadOptions) -> Iterator[TableFile]:
    """Open a table. Invalid content raises `InputError`, here or while chunks are read."""
    name = "standard input" if str(path) == "-" else str(path)
    with (
        make_seekable(path) as seekable_path,
        tempfile.TemporaryDirectory(prefix="bayesnb-") as temporary_directory,
    ):
        with add_error_context(name):
            reader = _create_reader(seekable_path, options, Path(temporary_directory))
        file = TableFile(name, reader, options)
        with reader.open_files, file.background_reads:
            yield file


def _create_reader(path: Path, options: ReadOptions, temporary_directory: Path) -> Reader:
    if path.is_dir():
        return formats.DirectoryReader(path, options)
    match options.format or _detect_format(path):
        case "parquet":
            return formats.ParquetReader(path)
        case "xlsx":
            return formats.XlsxReader(path, options)
        case "jsonl":
            return formats.JsonLinesReader(path, options, temporary_directory)
        case "arff":
            return formats.ArffReader(path, options, temporary_directory)
        case _:
            return DelimitedReader(path, options, temporary_directory)


def _detect_format(path: Path) -> str:
    with path.open("rb") as file:
        prefix = file.read(2**16)
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if prefix.startswith(signature):
            raise InputError(f"The file is {description}.")
    for signature, format_name in _FORMAT_BY_SIGNATURE.items():
        if prefix.startswith(signature):
            return format_name
    if _ARFF_HEADER.match(prefix):
        return "arff"
    is_json = prefix.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b'{"', b'{ "'))
    return _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "jsonl" if is_json else "csv")
