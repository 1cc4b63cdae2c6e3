"""Convert a file's chunks to typed data frames, or report the cell that cannot be converted."""

import shlex
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import numerals
from bayesnb.cli.io import parsing
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.categories import CategoryNormalizer
from bayesnb.cli.io.layout import Chunk, read_chunks
from bayesnb.cli.io.table import TableFile, add_error_context

UNRECORDED_UNIT = "?"
"""The training unit of a model that stored percentages as fractions without recording it."""

# A quantity is a number, a boolean (as 0 or 1) or a timestamp (in seconds).
_NUMERIC_TYPES = ("number", "integer", "quantity")
_DESCRIPTION_BY_TYPE = {
    "number": "a number",
    "quantity": "a number",
    "integer": "an integer",
    "boolean": "true or false",
    "date": "a date like 2024-12-31",
}
_PANDAS_TYPES = {
    pa.string(): pd.StringDtype("pyarrow", na_value=float("nan")),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
_DECISIVE_VOTE_MARGIN = 100


@dataclass(frozen=True)
class NumberFormat:
    """A file's decimal mark (None if no cell has one), and each column's unit ("" for none)."""

    decimal_mark: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)


class FrameConverter:
    """Converts chunks of `file` to data frames.

    Parameters
    ----------
    file : TableFile
    column_types : mapping from column name to type
        "text", "number", "integer", "quantity", "boolean" or "date". Other columns are not read.
    categories : mapping from column name to strings
        The canonical spellings to which the cells of a text column are normalized.
    training_format : NumberFormat, optional
        The format of the training data, with which the numbers must be compatible.
    """

    def __init__(
        self,
        file: TableFile,
        column_types: Mapping[str, str],
        categories: Mapping[str, Collection[str]],
        training_format: NumberFormat | None = None,
    ) -> None:
        self.file, self.column_types = file, column_types
        self._training_format = training_format or NumberFormat()
        self._decimal_mark = file.options.decimal
        self._units: dict[str, str] = {}
        self.date_columns: set[str] = set()
        self._normalizers = {
            name: CategoryNormalizer(values, file.options.keep_case)
            for name, values in categories.items()
        }

    def get_number_format(self) -> NumberFormat:
        """Return the format of the cells that have been converted."""
        return NumberFormat(self._decimal_mark, self._units)

    def convert_chunk(self, chunk: Chunk, row_mask: np.ndarray | None = None) -> pd.DataFrame:
        """Return the typed cells of all rows or of `row_mask`, indexed by the reader's indices."""
        with add_error_context(self.file.name):
            columns = {name: self._convert_column(chunk, name) for name in self.column_types}
        for name, normalizer in self._normalizers.items():
            columns[name] = normalizer.normalize_values(columns[name])
        if not columns:
            return pd.DataFrame(index=chunk.row_indices)
        chunk = chunk._replace(table=pa.table(columns))
        table, row_indices, _ = chunk if row_mask is None else chunk.select_rows(row_mask)
        frame = table.to_pandas(types_mapper=_PANDAS_TYPES.get, use_threads=False)
        return frame.set_axis(row_indices)

    def read_frames(
        self, raw_columns: Sequence[str] = ()
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield each chunk's typed frame, and a frame of its unconverted `raw_columns`."""
        columns = [*self.column_types, *raw_columns] or self.file.reader.columns[:1]

        def convert_with_raw(chunk: Chunk) -> tuple[pd.DataFrame, pd.DataFrame]:
            raw = {name: self._to_pandas_array(chunk.get_column(name)) for name in raw_columns}
            return self.convert_chunk(chunk), pd.DataFrame(raw, index=chunk.row_indices)

        return self.file.map_chunks(convert_with_raw, "reading", columns)

    def _to_pandas_array(self, cells: pa.Array) -> pd.api.extensions.ExtensionArray:
        if self.file.reader.has_schema:
            return pd.arrays.ArrowExtensionArray(cells)
        return pd.array(parsing.cast_to_strings(cells), dtype=_PANDAS_TYPES[pa.string()])

    def _convert_column(self, chunk: Chunk, column: str) -> pa.Array:
        if (values := self._cast_native_values(chunk, column)) is not None:
            return values
        column_type, strings = self.column_types[column], self.file.read_strings(chunk, column)
        if column_type == "text":
            return strings
        if column_type == "boolean":
            values = parsing.parse_booleans(strings)
        elif column_type == "date":
            values = parsing.parse_dates(strings)
        else:
            values = self._parse_numbers(chunk, column, strings)
        if values.null_count > strings.null_count:
            is_unparsed = pc.and_(values.is_null(), strings.is_valid())
            is_invalid = pc.and_not(is_unparsed, numerals.is_missing_token(strings))
            if (index := pc.index(is_invalid, True).as_py()) >= 0:
                raise self._build_type_error(chunk, column, index, strings[index].as_py())
        return values

    def _cast_native_values(self, chunk: Chunk, column: str) -> pa.Array | None:
        """Return cells that the file format has typed already, or None if they need parsing."""
        cells, column_type = chunk.get_column(column), self.column_types[column]
        has_tokens = bool(self.file.get_missing_tokens(column))
        if column_type == "date" and pa.types.is_timestamp(cells.type):
            return cells.cast(pa.timestamp("us"), safe=False)
        if column_type == "integer" and pa.types.is_integer(cells.type) and not has_tokens:
            return cells.cast(pa.int64())
        if column_type not in ("number", "quantity") or not _is_numeric(cells):
            return None
        numbers = cells.cast(pa.float64(), safe=False)
        if has_tokens:
            is_missing = self.file.read_strings(chunk, column).is_null()
            numbers = parsing.set_null_where(numbers, is_missing)
        self._validate_units(chunk, column, numbers, None)
        return numbers

    def _parse_numbers(self, chunk: Chunk, column: str, strings: pa.Array) -> pa.Array:
        digits, units = parsing.split_column_units(strings)
        numbers = numerals.parse_numbers(digits, self._resolve_decimal_mark(chunk, column))
        self._validate_units(chunk, column, numbers, units)
        if units is not None:
            numbers = pc.if_else(pc.equal(units, "%"), pc.divide(numbers, 100.0), numbers)
        if self.column_types[column] == "quantity" and numbers.null_count > strings.null_count:
            microseconds = parsing.parse_dates(strings).cast(pa.int64()).cast("f8", safe=False)
            if microseconds.null_count < len(microseconds):
                self.date_columns.add(column)
            booleans = parsing.parse_booleans(strings).cast(pa.float64())
            return pc.coalesce(numbers, booleans, pc.divide(microseconds, 1e6))
        if self.column_types[column] == "integer":
            is_exact = pc.less(pc.abs(numbers), 2.0**53)
            is_integer = pc.and_(pc.equal(pc.floor(numbers), numbers), is_exact)
            return pc.if_else(is_integer, numbers, None).cast(pa.int64())
        return numbers

    def _validate_units(
        self, chunk: Chunk, column: str, numbers: pa.Array, units: pa.Array | None
    ) -> None:
        if units is None and self._units.get(column) == "":
            return
        needs_unit = pc.greater(pc.abs(numbers), 0)  # Zero and NaN are valid in any unit.
        units = pc.if_else(needs_unit, "" if units is None else units, None)
        for unit in units.unique().drop_null().to_pylist():
            first_unit = self._units.setdefault(column, unit)
            training_unit = self._training_format.units.get(column, unit)
            if parsing.normalize_unit(unit) != parsing.normalize_unit(first_unit):
                conflict = (
                    f"other cells have {_describe_unit(first_unit)}. Convert the column to one "
                    "unit, written in every cell or in none. If it contains categories, fit with "
                    f"--set {shlex.quote(f'{column}=categorical')}."
                )
            elif not _is_compatible_unit(unit, training_unit):
                conflict = (
                    f"the training data had {_describe_unit(training_unit)}. Write the column as "
                    "in the training data."
                )
            else:
                continue
            cell = self._describe_cell(chunk, column, pc.index(units, unit).as_py())
            raise InputError(f"{cell} has {_describe_unit(unit)}, but {conflict}")

    def _build_type_error(self, chunk: Chunk, column: str, index: int, value: str) -> InputError:
        hint = ""
        if self._decimal_mark and set(value) <= set("0123456789.,+- "):
            hint = f"The decimal mark is {self._decimal_mark!r}; --decimal overrides it. "
        elif self.file.reader.named_columns and chunk.row_indices[index] == 0:
            hint = "If this row contains units or descriptions, delete it. "
        return InputError(
            f"{self._describe_cell(chunk, column, index)} is not "
            f"{_DESCRIPTION_BY_TYPE[self.column_types[column]]}. Correct it, or pass --missing "
            f"{shlex.quote(f'{column}={value[:60]}')} if it is a missing value. {hint}If the "
            f"column contains categories, fit with --set {shlex.quote(f'{column}=categorical')}."
        )

    def _describe_cell(self, chunk: Chunk, column: str, index: int) -> str:
        value = parsing.normalize_text(chunk.get_column(column)[index : index + 1])[0].as_py()
        location = self.file.reader.format_row_location(int(chunk.row_indices[index]))
        return f"In column {column!r}, {location}, {format_values([value])}"

    def _resolve_decimal_mark(self, chunk: Chunk, column: str) -> str:
        """Return the file's decimal mark, which is detected when a cell first requires it."""
        cells = chunk.get_column(column)
        if _is_numeric(cells):
            return "."
        if self._decimal_mark is None and parsing.has_decimal_mark(parsing.cast_to_strings(cells)):
            self._decimal_mark = self._detect_decimal_mark()
        return self._decimal_mark or "."

    def _detect_decimal_mark(self) -> str:
        """Decide by the first numbers that are valid under one mark only, or as in training."""
        reader, training_mark = self.file.reader, self._training_format.decimal_mark
        ambiguous_marks = "," if reader.is_point_decimal and training_mark != "," else "[.,]"
        columns = [name for name, kind in self.column_types.items() if kind in _NUMERIC_TYPES]
        ambiguous_cell: tuple[Chunk, str, int] | None = None
        for chunk in read_chunks(reader, columns, self.file.options):
            point_margin = 0
            for column in columns:
                if _is_numeric(chunk.table[column]) or abs(point_margin) > _DECISIVE_VOTE_MARGIN:
                    continue
                strings = parsing.split_column_units(self.file.read_strings(chunk, column))[0]
                strings = numerals.normalize_numerals(strings)
                fits_point, fits_comma = (numerals.is_numeral(strings, mark) for mark in ".,")
                point_margin += fits_point.true_count - fits_comma.true_count
                has_mark = pc.match_substring_regex(strings, ambiguous_marks)
                is_ambiguous = pc.and_(pc.and_(fits_point, fits_comma), has_mark)
                if ambiguous_cell is None and is_ambiguous.true_count:
                    ambiguous_cell = chunk, column, pc.index(is_ambiguous, True).as_py()
            if point_margin:
                return "." if point_margin > 0 else ","
        if training_mark and reader.conventional_decimal_mark in (None, training_mark):
            return training_mark
        if ambiguous_cell:
            raise InputError(
                f"{self._describe_cell(*ambiguous_cell)} could contain a decimal mark or a "
                "thousands separator. Pass --decimal . or --decimal ,"
            )
        return "."


def _is_numeric(cells: pa.Array) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(cells.type) for test in tests)


def _is_compatible_unit(unit: str, training_unit: str) -> bool:
    is_currency_symbol = len(unit) == 1 and unicodedata.category(unit) == "Sc"
    return (
        parsing.normalize_unit(unit) == parsing.normalize_unit(training_unit)
        or (unit == "" and training_unit != "%")  # A bare 10 could be 10% or 1000%.
        or (training_unit in ("", UNRECORDED_UNIT) and is_currency_symbol)
        or (training_unit == UNRECORDED_UNIT and unit == "%")
    )


def _describe_unit(unit: str) -> str:
    return "no unit" if unit in ("", UNRECORDED_UNIT) else f"the unit {unit!r}"
