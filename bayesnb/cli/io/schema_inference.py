"""The first pass over a training file: column types, spellings and a reservoir sample."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import numerals
from bayesnb.cli.io import categories, parsing
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.layout import Chunk
from bayesnb.cli.io.table import TableFile, add_error_context

INFER = "infer"
"""Requests the type that the cells have. A stray word among numbers is then an error."""
CATEGORY = "category"
"""Like `INFER`, for a column that is known to be categorical: any word makes it text."""

MAX_SAMPLE_BYTES = 24 * 2**20
MAX_SAMPLE_CELL_COUNT = 2_000_000
MAX_COLUMN_VALUE_COUNT, _MAX_TOTAL_VALUE_COUNT = 50_000, 500_000
MAX_CATEGORY_LENGTH = 200
_MAX_AMBIGUOUS_CATEGORY_COUNT = 100
_MAX_EXACT_DIGIT_COUNT = 15
_MAX_LEVEL_COUNT = 10
_MAX_STRAY_FRACTION, _MIN_NUMBER_FRACTION = 0.02, 0.9
_OPEN_RANGE = re.compile(r"\d|more|less")


class ColumnTypeDetector:
    """Counts a column's kinds of cell, and up to `max_value_count` distinct values."""

    def __init__(self, max_value_count: int) -> None:
        self._max_value_count = max_value_count
        self._values, self._counts = pa.array([], pa.string()), np.zeros(0)
        self._is_overflowed = False
        self._number_count = self._word_count = self._distinct_number_count = 0
        self._example_words: set[str] = set()
        self._units: set[str] = set()
        self._has_fractions = False
        self._are_words_booleans = self._are_words_dates = True
        #: The number of all-digit cells by width: all of them, and those with a leading zero.
        self._width_counts: Counter[int] = Counter()
        self._padded_width_counts: Counter[int] = Counter()
        self.missing_tokens: set[str] = set()

    def add_cells(self, strings: pa.Array) -> None:
        strings = strings.drop_null()
        if self._is_overflowed or not len(strings):
            self._classify_values(strings, np.ones(len(strings)))
            return
        merged = pa.concat_arrays([self._values, strings]).dictionary_encode()
        weights = np.concatenate([self._counts, np.ones(len(strings))])
        self._values = merged.dictionary
        self._counts = np.bincount(merged.indices.to_numpy(), weights)
        max_length = pc.max(pc.utf8_length(self._values)).as_py()
        if len(self._values) > self._max_value_count or max_length > MAX_CATEGORY_LENGTH:
            self._is_overflowed = True
            self._flush_values()

    def get_value_counts(self) -> dict[str, int] | None:
        """Return each value's row count, or None if they are too many or too long."""
        if self._is_overflowed:
            return None
        return dict(zip(self._values.to_pylist(), self._counts.astype(int).tolist(), strict=True))

    def infer_type(self, is_label: bool, is_category: bool) -> str:
        """Return the type. Numbers with stray words are numbers, so that conversion fails."""
        self._flush_values()
        number_count, word_count = self._number_count, self._word_count
        is_discrete = is_label or is_category
        if not number_count:
            if word_count and self._are_words_booleans:
                return "boolean"
            return "date" if word_count and self._are_words_dates and not is_discrete else "text"
        if (
            (not self._has_fractions and self._has_codes(is_label, is_category))
            or (is_category and word_count)
            or (is_discrete and self._units - {""})
            or self._has_ordinal_levels()
        ):
            return "text"
        has_one_stray_word = len(self._example_words) == 1 and (
            number_count >= word_count or self._distinct_number_count > _MAX_LEVEL_COUNT
        )
        is_mostly_numeric = number_count >= _MIN_NUMBER_FRACTION * (number_count + word_count)
        if not (is_mostly_numeric or has_one_stray_word):
            return "text"
        if is_label and not self._has_fractions:
            return "integer"
        return "text" if is_label and is_category else "number"

    def _flush_values(self) -> None:
        self._classify_values(self._values, self._counts)
        self._values, self._counts = pa.array([], pa.string()), np.zeros(0)

    def _classify_values(self, strings: pa.Array, counts: np.ndarray) -> None:
        numbers, units = numerals.parse_plain_numbers(strings), None
        if numbers is None:
            is_token = numerals.is_missing_token(strings)
            self.missing_tokens.update(strings.filter(is_token).unique().to_pylist())
            strings, counts = strings.filter(pc.invert(is_token)), counts[~np.asarray(is_token)]
            numbers = numerals.parse_plain_numbers(strings)
        if numbers is None:
            digits, units = parsing.split_column_units(strings)
            digits = parsing.set_null_where(digits, pc.greater(pc.binary_length(digits), 100))
            numbers = pc.coalesce(*(numerals.parse_numbers(digits, mark) for mark in ".,"))
            is_word = numbers.is_null()
            self._count_words(strings.filter(is_word), counts[np.asarray(is_word)])
        is_number = ~np.asarray(numbers.is_null(nan_is_null=True))
        if not is_number.any():
            return
        self._number_count += int(counts[is_number].sum())
        self._distinct_number_count += int(is_number.sum())
        if not self._has_fractions:
            values = np.asarray(numbers)[is_number].clip(-1e18, 1e18)
            self._has_fractions = bool((values % 1).any())
            self._count_widths(strings, counts)
        if units is None:
            self._units.add("")
        elif len(self._units) < 3:
            distinct_units = units.filter(pc.greater(pc.abs(numbers), 0)).unique()
            self._units.update(map(parsing.normalize_unit, distinct_units.to_pylist()))

    def _count_words(self, words: pa.Array, counts: np.ndarray) -> None:
        self._word_count += int(counts.sum())
        if len(self._example_words) < 2:
            self._example_words.update(pc.utf8_lower(words).unique()[:2].to_pylist())
        if self._are_words_booleans:
            is_boolean = pc.match_substring_regex(words, "(?i)^(true|false)$")
            self._are_words_booleans = is_boolean.false_count == 0
        if self._are_words_dates:
            self._are_words_dates = parsing.parse_dates(words).null_count == 0

    def _count_widths(self, strings: pa.Array, counts: np.ndarray) -> None:
        widths = np.asarray(pc.binary_length(strings))
        is_digits = np.asarray(pc.ascii_is_decimal(strings))
        is_padded = is_digits & (widths > 1) & np.asarray(pc.starts_with(strings, "0"))
        for counter, mask in (
            (self._width_counts, is_digits),
            (self._padded_width_counts, is_padded),
        ):
            totals = np.bincount(widths[mask], counts[mask])
            counter.update({int(width): int(totals[width]) for width in np.flatnonzero(totals)})

    def _has_codes(self, is_label: bool, is_category: bool) -> bool:
        """Return whether the digits must stay strings: a float loses zero padding and precision."""
        if max(self._width_counts, default=0) > _MAX_EXACT_DIGIT_COUNT:
            return True
        padded_counts = self._padded_width_counts
        if not padded_counts:
            return False
        is_often_padded = padded_counts.total() > _MAX_STRAY_FRACTION * self._number_count
        if is_category or len(padded_counts) > 1:
            return is_category or is_often_padded
        [width] = padded_counts
        is_fixed_width = self._width_counts[width] >= _MIN_NUMBER_FRACTION * self._number_count
        return (is_fixed_width and width > 3) or (is_often_padded and (is_label or is_fixed_width))

    def _has_ordinal_levels(self) -> bool:
        """Return whether there are a few repeated levels: 512MB and 1GB, or 2, 4 and 5more."""
        if self._has_fractions or self._distinct_number_count > _MAX_LEVEL_COUNT:
            return False
        has_mixed_units = len(self._units) > 1 and "" not in self._units
        return (has_mixed_units and self._number_count >= 3 * self._distinct_number_count) or (
            self._word_count >= 5 and all(map(_OPEN_RANGE.search, self._example_words))
        )


class ReservoirSample:
    """A seeded, bounded sample: the rows with the lowest random keys."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._max_key = 1.0
        self._keys: list[np.ndarray] = []
        self.chunks: list[Chunk] = []
        self.is_complete = True

    def add_chunk(self, chunk: Chunk, is_labeled: np.ndarray) -> None:
        """Add rows. Those without a label are evicted first."""
        keys = np.where(is_labeled, self._rng.random(len(is_labeled)), 1.0)
        chunk, keys = chunk.select_rows(keys <= self._max_key), keys[keys <= self._max_key]
        if self.chunks and self.chunks[-1].table.schema == chunk.table.schema:
            previous = self.chunks.pop()
            table = pa.concat_tables([previous.table, chunk.table]).combine_chunks()
            row_indices = np.concatenate([previous.row_indices, chunk.row_indices])
            chunk = Chunk(table, row_indices, chunk.progress)
            keys = np.concatenate([self._keys.pop(), keys])
        self.chunks.append(chunk)
        self._keys.append(keys)
        byte_count = sum(part.table.nbytes for part in self.chunks)
        cell_count = sum(map(len, self._keys)) * chunk.table.num_columns
        if (load := max(byte_count / MAX_SAMPLE_BYTES, cell_count / MAX_SAMPLE_CELL_COUNT)) > 1:
            self._evict_rows(kept_fraction=0.9 / load)

    def _evict_rows(self, kept_fraction: float) -> None:
        keys = np.sort(np.concatenate(self._keys))
        self._max_key = min(keys[int(kept_fraction * len(keys))], np.nextafter(1.0, 0.0))
        masks = [chunk_keys <= self._max_key for chunk_keys in self._keys]
        self.chunks = list(map(Chunk.select_rows, self.chunks, masks, strict=True))
        self._keys = list(map(np.compress, masks, self._keys, strict=True))
        self.is_complete = False

    def find_unsampled_rows(self, chunk: Chunk) -> np.ndarray:
        indices = np.concatenate([part.row_indices for part in self.chunks])
        indices = indices[(chunk.row_indices[0] <= indices) & (indices <= chunk.row_indices[-1])]
        return ~np.isin(chunk.row_indices, indices, kind="table")


@dataclass(frozen=True)
class InferredSchema:
    """The result of the first pass."""

    converter: FrameConverter
    sample: ReservoirSample
    row_count: int
    label_counts: dict[str, int] | None
    """Each label's row count, or None if they are too many or too long."""
    category_notes: dict[str, list[str]]
    """By column: messages that apply if its values are used as categories."""
    categories: dict[str, Counter[str]]
    """By text column, unless its values are too many or too long: each spelling's row count."""

    def read_frames(self) -> Iterator[pd.DataFrame]:
        """Yield every row once: first the sample, and then the other rows."""
        if self.sample.chunks:
            yield pd.concat(map(self.converter.convert_chunk, self.sample.chunks))
        if not self.sample.is_complete:
            converter = self.converter
            yield from converter.file.map_chunks(
                self._convert_rest, "reading", converter.column_types
            )

    def _convert_rest(self, chunk: Chunk) -> pd.DataFrame:
        # Numbers are filtered faster than their strings.
        return self.converter.convert_chunk(chunk, self.sample.find_unsampled_rows(chunk))


def infer_schema(
    file: TableFile, requested_types: Mapping[str, str], label_column: str | None = None
) -> InferredSchema:
    """Read `file` once. `requested_types` maps each column to a type, `INFER` or `CATEGORY`."""
    declared_types, types = file.reader.declared_types, dict(requested_types)
    for name, declared in declared_types.items():
        if types.get(name) in (INFER, CATEGORY) and name != label_column:
            types[name] = "text" if (types[name], declared) == (CATEGORY, "date") else declared
    max_count = min(MAX_COLUMN_VALUE_COUNT, max(100, _MAX_TOTAL_VALUE_COUNT // len(types)))
    detectors = {
        name: ColumnTypeDetector(MAX_COLUMN_VALUE_COUNT if name == label_column else max_count)
        for name, column_type in types.items()
        if column_type in (INFER, CATEGORY, "text") and requested_types[name] != "text"
    }
    sample, row_count = _scan_file(file, list(types), detectors, label_column)
    if label_column and declared_types.get(label_column) == "text":
        types[label_column] = "text"

    value_counts = {name: detector.get_value_counts() for name, detector in detectors.items()}
    numeric_column_tokens = set()
    for name, detector in detectors.items():
        if types[name] != "text":
            types[name] = detector.infer_type(name == label_column, types[name] == CATEGORY)
        if types[name] == "number" and name != label_column:
            numeric_column_tokens |= detector.missing_tokens

    canonical_values, notes = {}, {}
    category_counts: dict[str, Counter[str]] = {}
    for name, counts in value_counts.items():
        if not counts:
            continue
        is_set_categorical = requested_types[name] == CATEGORY
        has_native_nulls = name in declared_types
        with add_error_context(file.name):
            if name == label_column:
                counts = categories.remove_missing_labels(name, counts, file.options.missing)
                value_counts[name] = counts
                is_text = types[name] == "text"
                if labels := categories.find_ambiguous_labels(
                    counts, is_text, numeric_column_tokens
                ):
                    if not (is_set_categorical or has_native_nulls):
                        label = labels[0]
                        raise categories.build_ambiguity_error(name, label, counts[label], "class")
                    types[name] = "text"
            elif types[name] == "text" and not has_native_nulls:
                tokens = categories.infer_missing_categories(
                    name, counts, numeric_column_tokens, is_set_categorical
                )
                file.add_missing_tokens(name, tokens)
                notes[name] = [f"In column {name!r}, {t!r} is a missing value." for t in tokens]
            if types[name] == "text":
                spellings = select_spellings(file, name, counts, name == label_column)
                category_counts[name] = Counter()
                for value in sorted(counts.keys() - file.get_missing_tokens(name)):
                    category_counts[name][spellings[value]] += counts[value]
                if variants := [value for value in spellings if value != spellings[value]]:
                    canonical_values[name] = set(spellings.values())
                    notes.setdefault(name, []).append(
                        f"In column {name!r}, {format_values(variants, 3)} read as "
                        f"{format_values([spellings[value] for value in variants], 3)}."
                    )
    label_counts = value_counts[label_column] if label_column else {}
    converter = FrameConverter(file, types, canonical_values)
    return InferredSchema(converter, sample, row_count, label_counts, notes, category_counts)


def count_values(file: TableFile, columns: list[str]) -> dict[str, dict[str, int] | None]:
    """Return each column's `ColumnTypeDetector.get_value_counts`, from one pass."""
    detectors = {name: ColumnTypeDetector(MAX_COLUMN_VALUE_COUNT) for name in columns}
    for chunk in file.read_chunks("scanning", columns) if columns else ():
        with add_error_context(file.name):
            for name, detector in detectors.items():
                detector.add_cells(file.read_strings(chunk, name))
    return {name: detector.get_value_counts() for name, detector in detectors.items()}


def _scan_file(
    file: TableFile,
    columns: list[str],
    detectors: Mapping[str, ColumnTypeDetector],
    label_column: str | None,
) -> tuple[ReservoirSample, int]:
    """Add every cell to its column's detector, and return the sample and the row count."""
    sample, row_count = ReservoirSample(), 0

    def read_strings(chunk: Chunk, name: str) -> pa.Array:
        # The file-wide tokens apply to labels later, once their counts are known.
        tokens = file.column_missing_tokens.get(name, ()) if name == label_column else None
        with add_error_context(file.name):
            return file.read_strings(chunk, name, tokens)

    def add_to_sample(chunk: Chunk) -> Chunk:
        is_labeled = np.ones(len(chunk.table), bool)
        if label_column is not None and label_column in detectors:
            is_labeled = np.asarray(read_strings(chunk, label_column).is_valid())
        sample.add_chunk(chunk, is_labeled)
        return chunk

    for chunk in file.map_chunks(add_to_sample, "scanning", columns):
        for name, detector in detectors.items():
            strings = read_strings(chunk, name)
            with add_error_context(file.name):
                detector.add_cells(strings)
        row_count += len(chunk.table)
    return sample, row_count


def select_spellings(
    file: TableFile, column: str, value_counts: Mapping[str, int], is_label: bool
) -> dict[str, str]:
    """Map each value to its canonical spelling, or raise if letter case may be significant."""
    keep_case = file.options.keep_case
    spellings = categories.find_canonical_spellings(value_counts, keep_case)
    if keep_case or file.options.ignore_case or len(set(spellings.values())) == len(spellings):
        return spellings
    if not (variants := categories.find_significant_case_variants(value_counts)):
        return spellings
    if not is_label and len(value_counts) > _MAX_AMBIGUOUS_CATEGORY_COUNT:
        return categories.find_canonical_spellings(value_counts, keep_case=True)
    raise InputError(
        f"In column {column!r}, {format_values(variants, 4)} differ only in letter case, and each "
        "is frequent. Pass --keep-case if they are different values, or --ignore-case to merge "
        "them."
    )
