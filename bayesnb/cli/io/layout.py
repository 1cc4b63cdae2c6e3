"""Combine a reader's batches into chunks of bounded size, without the rows that are not data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import numerals
from bayesnb.cli.io import base
from bayesnb.cli.io.base import InputError, Reader, ReadOptions, RowBatch, format_values
from bayesnb.cli.io.parsing import (
    cast_to_strings,
    get_data_bytes,
    normalize_text,
    split_column_units,
)

_TOTAL_LABEL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|average|mean|summe|gesamt(summe)?|totale|totaal|итого|"
    r"합계|총계|合計|合计|总计)( ?\(.*\))?:?"
)
_SUBTOTAL_LABEL = r"(?i)^(sub-?)?totals?\b|\b(sub-?)?totals?:?$"
_MAX_LABEL_COLUMN_COUNT, _MAX_SUBTOTAL_COUNT = 5, 20
# Totals are searched in the last 3 rows, and compared with the last 500 rows of 40 columns.
_FOOTER_ROW_COUNT, _WINDOW_ROW_COUNT, _WINDOW_COLUMN_COUNT = 3, 500, 40
_MIN_TERM_COUNT = 3


class Chunk(NamedTuple):
    """Rows, the reader's index of each, and the fraction of the file that has been read."""

    table: pa.Table
    row_indices: np.ndarray
    progress: float

    def get_column(self, name: str) -> pa.Array:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def select_rows(self, mask: np.ndarray) -> Chunk:
        if mask.all():
            return self
        return Chunk(self.table.filter(mask), self.row_indices[mask], self.progress)


def read_chunks(reader: Reader, columns: Sequence[str], options: ReadOptions) -> Iterator[Chunk]:
    """Yield nonempty chunks of `columns`, in file order."""
    # Prediction has more chunks in memory at once, with their output, and merges no statistics.
    max_bytes = base.MAX_CHUNK_BYTES // (2 if options.is_prediction_input else 1)
    chunks = _combine_batches(reader.read_batches(columns), max_bytes)
    # In a single column, an empty cell is a missing value.
    if reader.has_layout and len(reader.columns) > 1:
        if not options.keep_empty_rows:
            chunks = _remove_empty_rows(chunks, reader, options)
        chunks = _remove_repeated_headers(chunks, reader)
    if options.footer_rows:
        chunks = _remove_footer(chunks, options.footer_rows)
    elif options.footer_rows is None and reader.has_layout and not reader.is_footer_checked:
        chunks = _reject_totals(chunks, reader)
    for table, row_indices, progress in chunks:
        if reader.has_layout and options.footer_rows != 0:
            _reject_subtotals(table, row_indices, reader)
        if len(table):
            yield Chunk(table.select(columns).combine_chunks(), row_indices, progress)


def _combine_batches(batches: Iterable[RowBatch], max_bytes: int) -> Iterator[Chunk]:
    tables: list[pa.Table] = []
    byte_count = start = stop = 0
    progress = 0.0
    for table, batch_progress in batches:
        batch_bytes = table.get_total_buffer_size()
        if tables and (
            byte_count + batch_bytes > max_bytes
            or (stop - start + len(table)) * table.num_columns > base.MAX_CHUNK_CELL_COUNT
            or table.schema != tables[0].schema
        ):
            yield Chunk(pa.concat_tables(tables), np.arange(start, stop), progress)
            tables, byte_count, start = [], 0, stop
        tables.append(table)
        byte_count, stop, progress = byte_count + batch_bytes, stop + len(table), batch_progress
    if tables:
        yield Chunk(pa.concat_tables(tables), np.arange(start, stop), 1.0)


def _find_nonempty_rows(table: pa.Table) -> np.ndarray:
    is_nonempty = np.zeros(len(table), dtype=bool)
    for column in table.itercolumns():
        is_nonempty |= np.asarray(normalize_text(column).is_valid())
        if is_nonempty.all():
            break
    return is_nonempty


def _remove_empty_rows(
    chunks: Iterable[Chunk], reader: Reader, options: ReadOptions
) -> Iterator[Chunk]:
    """Skip rows of empty cells, unless that would misalign predictions with their input rows."""
    empty_count, next_index = 0, None
    for chunk in chunks:
        nonempty = chunk.select_rows(_find_nonempty_rows(chunk.table))
        empty_count += len(chunk.table) - len(nonempty.table)
        indices = nonempty.row_indices
        if options.is_prediction_input and not options.skip_empty_rows and len(indices):
            expected = np.arange(len(indices)) + (indices[0] if next_index is None else next_index)
            if len(skipped := expected[expected != indices]):
                raise InputError(
                    f"All cells of {reader.format_row_location(int(skipped[0]))} are empty. Pass "
                    "--keep-empty-rows to predict such rows, so that the output stays aligned with "
                    "the input, or --skip-empty-rows to omit them."
                )
            next_index = indices[-1] + 1
        yield nonempty
    reader.empty_row_count = empty_count


def _normalize_names(column: pa.Array) -> pa.Array:
    # A byte order mark before a quoted name makes the quotes part of the cell.
    return pc.utf8_lower(pc.utf8_trim(cast_to_strings(column), '\ufeff" \xa0'))


def _remove_repeated_headers(chunks: Iterable[Chunk], reader: Reader) -> Iterator[Chunk]:
    """Skip copies of the header, which concatenating files leaves among the rows."""
    names = reader.named_columns
    keys = _normalize_names(pa.array(names, pa.string()))
    header_count = 0
    for chunk in chunks:
        is_header, min_match_count = np.full(len(chunk.table), len(names) > 1), len(chunk.table)
        for name in names:
            if not is_header.any():
                break
            if not pa.types.is_string(chunk.table[name].type):
                is_header[:] = False
                break
            is_name = np.asarray(pc.is_in(_normalize_names(chunk.table[name]), keys))
            is_header &= is_name
            min_match_count = min(min_match_count, is_name.sum())
        # If every column also uses the names as values, these rows are data.
        if is_header.any() and is_header.sum() == min_match_count:
            headers = chunk.select_rows(is_header)
            for name, key in zip(names, keys, strict=True):
                is_equal = pc.equal(_normalize_names(headers.table[name]), key)
                if (index := pc.index(is_equal, False).as_py()) >= 0:
                    location = reader.format_row_location(int(headers.row_indices[index]))
                    raise InputError(
                        f"The header is repeated in {location} with the columns in another order. "
                        "Use one column order throughout the file."
                    )
            header_count += len(headers.table)
            chunk = chunk.select_rows(~is_header)
        yield chunk
    reader.repeated_header_count = header_count


def _remove_footer(chunks: Iterable[Chunk], footer_row_count: int) -> Iterator[Chunk]:
    pending: list[Chunk] = []
    for chunk in chunks:
        pending.append(chunk)
        while len(pending) > 1 and sum(len(c.table) for c in pending[1:]) >= footer_row_count:
            yield pending.pop(0)
    if pending:
        row_count = sum(len(chunk.table) for chunk in pending) - footer_row_count
        yield pending[0].select_rows(np.arange(len(pending[0].table)) < row_count)


def _reject_totals(chunks: Iterable[Chunk], reader: Reader) -> Iterator[Chunk]:
    """Yield `chunks`, but raise before the last one if the table ends in a row of totals."""
    previous = last = None
    for chunk in chunks:
        if len(chunk.table):
            if last is not None:
                previous = last
                yield last
            last = chunk
    if last is None:
        return
    tail, row_indices = last.table, last.row_indices
    if previous is not None and len(tail) < _WINDOW_ROW_COUNT:
        schema = pa.schema((name, pa.string()) for name in tail.column_names)
        tail = pa.concat_tables([previous.table.cast(schema), tail.cast(schema)])
        row_indices = np.concatenate([previous.row_indices, row_indices])
    if (index := _find_totals_row(tail, reader)) is not None:
        values = [str(column[index].as_py() or "") for column in tail.columns[:4]]
        raise InputError(
            f"The row in {reader.format_row_location(int(row_indices[index]))} "
            f"({format_values(values)}) appears to contain totals. Pass --footer-rows {-index} to "
            "skip it, or --footer-rows 0 if it is data."
        )
    reader.is_footer_checked = True
    yield last


def _reject_subtotals(table: pa.Table, row_indices: np.ndarray, reader: Reader) -> None:
    """Raise if most rows with a label such as Subtotal contain the sum of an adjacent block."""
    columns = table.columns[:_WINDOW_COLUMN_COUNT]
    for column in columns[:_MAX_LABEL_COLUMN_COUNT]:
        if not pa.types.is_string(column.type) or not any(
            b"otal" in content or b"OTAL" in content
            for content in map(get_data_bytes, column.chunks)
        ):
            continue
        indices = np.flatnonzero(pc.match_substring_regex(column, _SUBTOTAL_LABEL).fill_null(False))
        if not 0 < _MIN_TERM_COUNT * len(indices) < len(table):
            continue
        stop = indices[_MAX_SUBTOTAL_COUNT] if len(indices) > _MAX_SUBTOTAL_COUNT else len(table)
        indices = indices[:_MAX_SUBTOTAL_COUNT]
        for values in (_parse_floats(other[:stop]) for other in columns):
            terms = np.nan_to_num(values)
            terms[indices] = 0
            blocks = np.split(terms, indices)
            sums = np.array(
                [b.sum() if np.count_nonzero(b) >= _MIN_TERM_COUNT else np.nan for b in blocks]
            )
            is_sum = np.isclose(values[indices], [sums[:-1], sums[1:]], rtol=1e-3).any(axis=0)
            if 2 * is_sum.sum() > len(indices):
                index = int(indices[is_sum.argmax()])
                raise InputError(
                    f"The row in {reader.format_row_location(int(row_indices[index]))} "
                    f"({format_values([column[index].as_py()])}) appears to contain totals. Delete "
                    "such rows, or pass --footer-rows 0 if they are data."
                )


def _find_totals_row(tail: pa.Table, reader: Reader) -> int | None:
    """Return the negative index in `tail` of a row of totals, or None."""
    window = tail.select(range(min(tail.num_columns, _WINDOW_COLUMN_COUNT)))
    window = window.slice(max(0, len(window) - _WINDOW_ROW_COUNT))
    numbers = {name: _parse_floats(window[name]) for name in window.column_names}
    for index in range(max(2, len(window) - _FOOTER_ROW_COUNT), len(window)):
        if _has_total_label(window, index, numbers) or _has_column_sums(numbers, index, reader):
            return index - len(window)
    return None


def _parse_floats(column: pa.ChunkedArray) -> np.ndarray:
    """Return floats, with NaN for other cells, under the decimal mark that parses more cells."""
    strings = normalize_text(column.combine_chunks())
    numbers = numerals.parse_plain_numbers(strings)
    if numbers is None:
        strings = split_column_units(strings)[0]
        candidates = (numerals.parse_numbers(strings, mark) for mark in ".,")
        numbers = min(candidates, key=lambda candidate: candidate.null_count)
    values = numbers.to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < 1e100, values, np.nan)


def _summarize_terms(values: np.ndarray) -> np.ndarray:
    """Return the sum, the count of nonzero values and the count of non-integers."""
    values = values[~np.isnan(values)]
    return np.array([values.sum(), np.count_nonzero(values), np.count_nonzero(values % 1)])


def _has_total_label(window: pa.Table, row_index: int, numbers: dict[str, np.ndarray]) -> bool:
    """Return whether the row has a unique label such as Total, and no ordinary record's values."""
    row = [normalize_text(column[row_index:][:1])[0].as_py() for column in window.columns]
    if not any(
        _TOTAL_LABEL.fullmatch(value or "") and normalize_text(column).to_pylist().count(value) == 1
        for value, column in zip(row[:_MAX_LABEL_COLUMN_COUNT], window.columns, strict=False)
    ):
        return False
    for values in numbers.values():
        terms = values[:row_index][~np.isnan(values[:row_index])]
        if len(terms) and (
            abs(values[row_index]) > np.abs(terms).max()
            or np.isclose(values[row_index], [terms.sum(), terms.mean()], rtol=5e-3).any()
        ):
            return True
    return None in row


def _has_column_sums(numbers: dict[str, np.ndarray], row_index: int, reader: Reader) -> bool:
    """Return whether at least half of the row's numeric cells equal their column's sum.

    The file is read again only if the last rows, in `numbers`, do not exclude that.
    """
    row = {name: v[row_index] for name, v in numbers.items() if not np.isnan(v[row_index])}
    sums = {name: _summarize_terms(numbers[name][:row_index]) for name in row}
    is_largest = {
        name: abs(value) > np.nanmax(np.abs(numbers[name][:row_index]), initial=0)
        for name, value in row.items()
    }
    if row and len(next(iter(numbers.values()))) == _WINDOW_ROW_COUNT:
        names = [n for n in row if is_largest[n] and abs(row[n]) >= 0.99 * abs(sums[n][0])]
        if 2 * len(names) < len(row):
            return False
        sums = {name: -_summarize_terms(numbers[name][row_index:]) for name in names}
        for table, _ in reader.read_batches(names):
            for name in names:
                sums[name] += _summarize_terms(_parse_floats(table[name]))
    match_count = 0
    for name, (total, term_count, fraction_count) in sums.items():
        if fraction_count:  # The cells and their total may be rounded.
            tolerance = (2e-3 if is_largest[name] else 1e-9) * abs(total)
            is_sum = term_count >= _MIN_TERM_COUNT and abs(row[name] - total) <= tolerance
        else:  # A few small integers can sum to the next one by chance.
            is_sum = term_count >= 2 * _MIN_TERM_COUNT and is_largest[name] and row[name] == total
        match_count += is_sum
    return match_count > 0 and 2 * match_count >= len(row)
