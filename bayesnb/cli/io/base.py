"""The reader interface that every file format implements, with its options, limits and error."""

import codecs
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

MAX_COLUMN_COUNT = 50_000
MAX_ROW_BYTES = 4 * 2**20
MAX_CHUNK_BYTES = 8 * 2**20
MAX_CHUNK_CELL_COUNT = 2_000_000
# A Python object takes about ten times the memory of an Arrow cell.
MAX_PYTHON_CELL_COUNT = MAX_CHUNK_CELL_COUNT // 10

FORMATS = ("csv", "tsv", "parquet", "xlsx", "jsonl", "arff")
QUOTE_STYLES = ("double", "none")
# chardet confuses further single-byte encodings with cp1252 in files that are mostly ASCII.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932", "cp949", "gb18030"
)  # fmt: skip
_DECODE_BLOCK_SIZE = 2**16


class InputError(ValueError):
    """The content of an input file is invalid or ambiguous."""


@dataclass(frozen=True)
class ReadOptions:
    """The command-line options for reading a file. None means that the value is detected."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    sheet: str | None = None
    missing: Collection[str] = ()
    keep_case: bool = False
    ignore_case: bool = False
    keep_empty_rows: bool = False
    skip_empty_rows: bool = False
    is_prediction_input: bool = False
    """Whether each input row must produce an output row. This is not a command-line option."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ','; got {self.decimal!r}.")
        for option, value in ("--header-row", self.header_row), ("--footer-rows", self.footer_rows):
            if value is not None and value < 0:
                raise ValueError(f"{option} must be >= 0; got {value}.")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if (
            (delimiter := self.delimiter) is not None
            and delimiter != "whitespace"
            and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0')
        ):
            raise ValueError(
                "--delimiter must be one ASCII character, 'tab' or 'whitespace'; got "
                f"{delimiter!r}."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                "--encoding must be a text encoding, such as utf-8, utf-16 or cp1252; got "
                f"{self.encoding!r}."
            ) from None


class RowBatch(NamedTuple):
    """Consecutive rows, and the fraction of the file that has been read after them."""

    table: pa.Table
    progress: float


class Reader(ABC):
    """Reads a table's cells as strings, or as typed values where the format has types."""

    has_layout = False
    """Whether the format can contain empty rows, repeated headers and totals."""
    has_schema = False
    """Whether every batch has the same Arrow types."""
    is_thread_safe = False
    """Whether a thread may read batches while another calls `format_row_location`."""
    is_point_decimal = True
    """Whether 1.234 is a fraction if no other cell determines the decimal mark."""
    conventional_decimal_mark: str | None = None
    """The decimal mark that usually accompanies the delimiter."""
    auxiliary_columns: tuple[str, ...] = ()
    """Columns that are read only if an option names them."""
    label_column: str | None = None

    def __init__(self) -> None:
        self.columns: list[str] = []
        #: The columns that have a name in a header row.
        self.named_columns: list[str] = []
        #: Column types, and categorical columns, as the file's own schema declares them.
        self.declared_types: dict[str, str] = {}
        self.categorical_columns: list[str] = []
        self.notes: list[str] = []
        self.empty_row_count = self.repeated_header_count = 0
        self.is_footer_checked = False
        #: Closes the files of suspended generators, which a traceback would keep open.
        self.open_files = ExitStack()

    @abstractmethod
    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        """Yield at least `columns`, and every column if `has_layout`."""

    @abstractmethod
    def format_row_location(self, row_index: int) -> str:
        """Return a location such as "line 12" for a row index in `read_batches`."""

    def read_lines(self, path: Path) -> Generator[str]:
        """Yield the lines of a UTF-8 file with their line endings, in bounded memory."""
        with self.open_files.enter_context(path.open(encoding="utf-8-sig", newline="")) as file:
            lines = iter(lambda: file.readline(MAX_ROW_BYTES + 1), "")
            for line_number, line in enumerate(lines, 1):
                if len(line) > MAX_ROW_BYTES:
                    raise build_length_error(f"Line {line_number}")
                yield line

    def convert_to_utf8(self, path: Path, encoding: str | None, temporary_directory: Path) -> Path:
        """Return `path` if it is valid UTF-8, and otherwise the path of a transcoded copy."""
        codec = detect_encoding(path, encoding)
        if codec == "ascii" and not encoding:
            return path
        if not encoding and not codec.startswith("utf"):
            self.notes.append(f"Decoded as {codec}. Pass --encoding for another encoding.")
        copy_path = temporary_directory / "utf-8"
        try:
            with path.open(encoding=codec, newline="") as file:
                if codec in ("utf-8", "utf-8-sig"):
                    while file.read(_DECODE_BLOCK_SIZE):
                        pass
                    return path
                with copy_path.open("w", encoding="utf-8", newline="") as copy:
                    shutil.copyfileobj(file, copy)
        except UnicodeError:
            raise build_decoding_error("The file", codec) from None
        return copy_path


def detect_encoding(path: Path, encoding: str | None) -> str:
    """Return `encoding` if it is given, or chardet's result for the first non-ASCII block."""
    if encoding:
        return codecs.lookup(encoding).name
    with path.open("rb") as file:
        while block := file.read(_DECODE_BLOCK_SIZE):
            if not block.isascii() or b"\0" in block:
                import chardet

                sample = block + file.read(_DECODE_BLOCK_SIZE)
                detected = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
                return codecs.lookup(detected or "utf-8").name
    return "ascii"


def build_decoding_error(subject: str, encoding: str) -> InputError:
    return InputError(f"{subject} is not valid {encoding} text. Pass --encoding or --format.")


def build_length_error(subject: str) -> InputError:
    return InputError(f"{subject} is longer than the limit of {MAX_ROW_BYTES // 2**20} MB.")


def validate_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"The table must have at most {MAX_COLUMN_COUNT:,} columns; got {column_count:,}."
        )


def format_values(values: Sequence[str], max_count: int = 20) -> str:
    """Quote the first `max_count` values for a message, each truncated to 60 characters."""
    text = ", ".join(
        repr(value if len(value) <= 60 else value[:60] + "…") for value in values[:max_count]
    )
    return text if len(values) <= max_count else f"{text} and {len(values) - max_count:,} more"
