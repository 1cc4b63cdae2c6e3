"""Read CSV, TSV and whitespace-delimited files."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from bayesnb.cli.io.base import (
    MAX_ROW_BYTES,
    InputError,
    Reader,
    ReadOptions,
    RowBatch,
    build_length_error,
    format_values,
)
from bayesnb.cli.io.dialect import (
    Dialect,
    detect_dialect,
    has_quoted_strings,
    is_whitespace_delimited,
    write_single_spaced,
)
from bayesnb.cli.io.header import (
    HEAD_ROW_COUNT,
    find_header_index,
    find_overflow_indices,
    get_modal_length,
    get_named_columns,
    get_nonempty_indices,
    index_columns,
    is_number,
    split_header,
)
from bayesnb.cli.io.parsing import get_data_bytes

BLOCK_BYTES = 2**19


class DelimitedReader(Reader):
    """Streams cells with Arrow. The `csv` module parses the first lines and locates errors."""

    has_layout = is_thread_safe = True

    def __init__(self, path: Path, options: ReadOptions, temporary_directory: Path) -> None:
        super().__init__()
        self._path = self.convert_to_utf8(path, options.encoding, temporary_directory)
        title_line_count = (options.header_row or 1) - 1
        lines = self._read_head(title_line_count + HEAD_ROW_COUNT)
        delimiter = options.delimiter or ("\t" if options.format == "tsv" else None)
        if delimiter == "whitespace" or (
            not delimiter and is_whitespace_delimited(lines[title_line_count:])
        ):
            copy_path = temporary_directory / "single-spaced"
            with closing(self.read_lines(self._path)) as all_lines:
                write_single_spaced(all_lines, copy_path)
            self._path, self._dialect = copy_path, Dialect(" ")
            lines = self._read_head(title_line_count + HEAD_ROW_COUNT)
        else:
            self._dialect = detect_dialect(lines[title_line_count:], delimiter)
        if options.quote:
            self._dialect = self._dialect._replace(quote='"' if options.quote == "double" else None)
        self._is_quoting_trusted = bool(options.quote) or not self._dialect.quote
        self._is_syntax_checked = False
        self.is_point_decimal = self._dialect.delimiter in ", "
        self.conventional_decimal_mark = {",": ".", ";": ","}.get(self._dialect.delimiter)
        self._parse_header(lines, options.header_row)

    def _read_head(self, max_line_count: int) -> list[str]:
        head, length = [], 0
        with closing(self.read_lines(self._path)) as lines:
            for line in islice(lines, max_line_count):
                head.append(line)
                if (length := length + len(line)) > MAX_ROW_BYTES:
                    break
        return head

    def _parse_header(self, lines: list[str], header_row: int | None) -> None:
        records = list(self._dialect.parse_records(lines))
        rows = [row for _, row in records]
        if lines and lines[0].startswith("sep="):
            rows[0] = []
        header_index = find_header_index(rows, header_row, self.notes)
        has_header = header_index >= 0
        header, body = split_header(rows, header_index)
        # Either the header or the rows may end in a trailing delimiter.
        self._cell_count = len(header)
        if body and not any(get_nonempty_indices(row[len(header) :]) for row in body):
            self._cell_count = max(get_modal_length(body), max(get_nonempty_indices(header)) + 1)
        header = header[: self._cell_count]
        self._column_indices = index_columns(header, body)
        self.columns = list(self._column_indices)
        self.named_columns = get_named_columns(header, self._column_indices) if has_header else []
        self._overflow_indices = find_overflow_indices(header, body)
        self.auxiliary_columns = tuple(
            name for name, index in self._column_indices.items() if index in self._overflow_indices
        )
        self._header_line_count = line_count = records[header_index][0] if has_header else 0
        with self._path.open("rb") as file:
            bom_length = 3 * (file.read(3) == codecs.BOM_UTF8)
        self._body_offset = bom_length + len("".join(lines[:line_count]).encode())
        self._has_quoted_strings = has_header and has_quoted_strings(
            lines[line_count - 1], "".join(lines[line_count:])
        )
        # In a single column, a blank line is a missing value, unless lines end in CR CR LF.
        self._keeps_blank_lines = self._cell_count == 1 and "\r\r\n" not in "".join(lines[:2])

    def read_batches(self, columns: Sequence[str]) -> Iterator[RowBatch]:
        yielded_count, last_cell = 0, None
        # Arrow reads dozens of blocks ahead, so blocks are large only if a row requires it.
        for block_bytes in BLOCK_BYTES, MAX_ROW_BYTES:
            parsed_count = 0
            try:
                for table, progress in self._read_blocks(block_bytes):
                    new_rows = table.slice(min(yielded_count - parsed_count, len(table)))
                    parsed_count += len(table)
                    if len(new_rows):
                        self._reject_stray_quotes(new_rows, yielded_count)
                        self._reject_shifted_cells(new_rows, yielded_count)
                        yielded_count, last_cell = parsed_count, new_rows.columns[-1][-1].as_py()
                        selected = new_rows.select(list(self._column_indices.values()))
                        yield RowBatch(selected.rename_columns(self.columns), progress)
                break
            except pa.ArrowInvalid as error:
                if "straddl" not in str(error):
                    self._validate_records()
                    if "Empty CSV" in str(error):
                        return
                    raise
        else:
            self._validate_records()
            raise build_length_error("A row")
        # Arrow accepts an unclosed quote in the last column, which consumes the rest of the file.
        if last_cell and last_cell.splitlines() != [last_cell] and not self._ends_in_quote():
            self._validate_records(strict=True)

    def _read_blocks(self, block_bytes: int) -> Iterator[RowBatch]:
        body_bytes = self._find_end_offset() - self._body_offset
        if body_bytes <= 0:
            return
        names = [str(index) for index in range(self._cell_count)]
        delimiter, quote, escape = self._dialect
        read_options = arrow_csv.ReadOptions(
            column_names=names, block_size=block_bytes, use_threads=False
        )
        parse_options = arrow_csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote or False,
            escape_char=escape or False,
            newlines_in_values=True,
            ignore_empty_lines=not self._keeps_blank_lines,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(delimiter, "").strip() else "skip"
            ),
        )
        convert_options = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", "NA"] if self._has_quoted_strings else [""],
            quoted_strings_can_be_null=not self._has_quoted_strings,
            strings_can_be_null=True,
            check_utf8=False,
        )
        with self.open_files.enter_context(pa.OSFile(str(self._path))) as file:
            stream = file.get_stream(self._body_offset, body_bytes)
            blocks = arrow_csv.open_csv(stream, read_options, parse_options, convert_options)
            for block_count, block in enumerate(blocks, 1):
                yield RowBatch(pa.table(block), min(1.0, block_count * block_bytes / body_bytes))

    def _read_tail(self) -> bytes:
        with self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - 2**16))
            return file.read()

    def _find_end_offset(self) -> int:
        """Return the offset after the last record; trailing blank lines are never rows."""
        size, tail = self._path.stat().st_size, self._read_tail()
        return min(size, size - len(tail) + len(tail.rstrip(b"\r\n")) + 1)

    def _ends_in_quote(self) -> bool:
        return self._read_tail().rstrip().endswith(b'"')

    def _reject_stray_quotes(self, table: pa.Table, first_row_index: int) -> None:
        if self._is_quoting_trusted:
            return
        delimiter = self._dialect.delimiter
        for row_index, column_index in _find_multiline_records(table, delimiter):
            if _are_lines_records(table, row_index, column_index, delimiter):
                raise InputError(
                    f"A quote in {self.format_row_location(first_row_index + row_index)} merges "
                    "several lines that appear to be separate rows. Pass --quote none if quotes "
                    "are ordinary characters in this file, or --quote double if the cell spans "
                    "these lines."
                )
            if not self._is_syntax_checked:
                self._validate_records(strict=True)
                self._is_syntax_checked = True

    def _reject_shifted_cells(self, table: pa.Table, first_row_index: int) -> None:
        """Raise if an unquoted delimiter moved a value of the last column into an unnamed one."""
        for index in self._overflow_indices:
            overflow = table.column(index)
            if overflow.null_count == len(overflow):
                continue
            last_name = self.named_columns[-1]
            last_column = table.column(self._column_indices[last_name])
            is_overflowing = pc.not_equal(overflow.fill_null(""), "")
            usual_values = last_column.filter(pc.invert(is_overflowing)).drop_null()
            is_displaced = pc.and_not(
                pc.is_in(overflow, usual_values), pc.is_in(last_column, usual_values)
            )
            row_index = pc.index(pc.and_(is_overflowing, is_displaced), True).as_py()
            if row_index >= 0:
                raise InputError(
                    f"In {self.format_row_location(first_row_index + row_index)}, "
                    f"{format_values([overflow[row_index].as_py()])} is shifted out of column "
                    f"{last_name!r}. Quote the cell that contains {self._dialect.delimiter!r}."
                )

    def _read_records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line number and the cells of each record below the header."""
        line_number = self._header_line_count + 1
        lines = islice(self.read_lines(self._path), self._header_line_count, None)
        try:
            for line_count, row in self._dialect.parse_records(lines, strict):
                yield line_number, row
                line_number = self._header_line_count + line_count + 1
        except csv.Error:
            raise InputError(
                f"Line {line_number} opens a quote that is not closed, or a cell over the limit of "
                f"{MAX_ROW_BYTES // 2**20} MB. Pass --quote none if quotes are ordinary characters."
            ) from None

    def _validate_records(self, strict: bool = False) -> None:
        for line_number, row in self._read_records(strict):
            if len(row) != self._cell_count and get_nonempty_indices(row):
                raise InputError(
                    f"Line {line_number} must have {self._cell_count} cells separated by "
                    f"{self._dialect.delimiter!r}; got {len(row)}. Check that line and its quotes, "
                    "or pass --delimiter or --header-row."
                )

    def format_row_location(self, row_index: int) -> str:
        line_numbers = (
            line_number
            for line_number, row in self._read_records()
            if len(row) == self._cell_count or self._keeps_blank_lines
        )
        default = self._header_line_count + row_index + 1
        return f"line {next(islice(line_numbers, row_index, None), default)}"


def _find_multiline_records(table: pa.Table, delimiter: str) -> Iterator[tuple[int, int]]:
    """Yield the row and column index of each cell that has the delimiters of whole records."""
    for column_index, chunks in enumerate(table.columns):
        column = chunks.combine_chunks()
        content = get_data_bytes(column)
        if b"\n" in content or b"\r" in content:
            break_count = pc.count_substring_regex(column, r"[\r\n]+")
            expected_count = pc.multiply(break_count, table.num_columns - 1)
            has_records = pc.equal(pc.count_substring(column, delimiter), expected_count)
            for row_index in pc.indices_nonzero(pc.and_(has_records, pc.greater(break_count, 0))):
                yield row_index.as_py(), column_index


def _are_lines_records(table: pa.Table, row_index: int, column_index: int, delimiter: str) -> bool:
    """Return whether each line of a multiline record resembles the other rows of `table`."""
    record = delimiter.join(column[row_index].as_py() or "" for column in table.columns)
    rows = [line.split(delimiter) for line in re.split(r"[\r\n]+", record)]
    if table.num_columns == 1 or any(len(row) != table.num_columns for row in rows):
        return False
    return delimiter == "\t" or any(
        all(map(is_number, values))
        or pc.is_in(pa.array(values), table.column(index)).false_count == 0
        for index, values in enumerate(zip(*rows, strict=True))
        if index != column_index
    )
