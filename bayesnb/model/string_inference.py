"""Choose the family of a string column from its distinct values and their row counts."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb.data import column_names
from bayesnb.data.number_format import NumberFormat, trim_strings
from bayesnb.data.tokenization import ALPHABETIC_LETTERS, SYLLABIC_LETTERS
from bayesnb.data.value_counts import ValueCounts
from bayesnb.families import Categorical, Family, Gaussian, Text
from bayesnb.numerals import parse_numbers, split_units

LONG_TEXT_WORD_COUNT = 10
_MIN_ROW_COUNT = 20
_IDENTIFIER_DISTINCT_FRACTION = 0.7
_FEW_VALUES = 10
# Past these counts of distinct values a decision is final, which bounds time and memory.
MAX_UNDECIDED_VALUES, MAX_UNDECIDED_CODES = 10_000, 1_000_000

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d",
    rf"\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE = rf"^([A-Za-z]{{3,9}},? )?({'|'.join(_DAY_FORMS)})(,?[ T]\d\d?:.*)?$"
_UNSPACED_LETTER = f"[{SYLLABIC_LETTERS}{ALPHABETIC_LETTERS}]"
_UNSPACED_WORD = f"[{SYLLABIC_LETTERS}]{{2}}|[{ALPHABETIC_LETTERS}]{{4}}"
# URLs, paths and tags, but no email address.
_JOINED_WORDS = r"^[^@]*\pL{3}[^\pL\pN@]+\pL{3}[^@]*$"
_NUMBER_PREFIX = r"^(\PL{0,3}|\pL{1,3}\.? ?\p{Sc}?)\d"
_SEQUENCE = r"^\pL{25,}$"


@dataclass(frozen=True)
class InferredFamily:
    """A family, or None to drop the column, and the reason that `describe` shows."""

    family: Family | None
    reason: str
    number_format: NumberFormat | None = None
    is_final: bool = False
    """Whether further batches are read this way instead of being counted by value."""


NUMBERS = InferredFamily(Gaussian().validate_options(), "numbers")
CATEGORIES = InferredFamily(Categorical().validate_options(), "a limited set of values")
DATES = InferredFamily(None, "dates or times, which new rows seldom share", is_final=True)
TEXT = InferredFamily(Text().validate_options(), "free text: several words, varied", is_final=True)


def infer_string_family(name: Hashable, value_counts: ValueCounts) -> InferredFamily:
    """Decide between numbers, dates, text, an identifier and categories."""
    text = trim_strings(value_counts.values)
    row_counts = value_counts.count_rows_by_value()
    row_counts, text = row_counts[text.is_valid().to_numpy(False)], text.drop_null()
    value_count, row_count = len(text), row_counts.sum()
    if not value_count:
        return CATEGORIES
    is_large = value_count > MAX_UNDECIDED_VALUES
    if _match_all(text, _DATE):
        return InferredFamily(None, DATES.reason, is_final=is_large)
    if inferred := _infer_numbers(name, text, row_counts):
        return inferred
    if _is_text(text, row_counts):
        return InferredFamily(TEXT.family, TEXT.reason, is_final=is_large)
    if row_count < _MIN_ROW_COUNT or value_count <= _IDENTIFIER_DISTINCT_FRACTION * row_count:
        return CATEGORIES
    if not column_names.is_identifier_name(name):
        if _get_match_fraction(text, f"{_UNSPACED_LETTER}|{_JOINED_WORDS}") > 0.5:
            return InferredFamily(TEXT.family, "text without spaces", is_final=is_large)
        if _get_match_fraction(text, _SEQUENCE) > 0.5:
            family = Text(analyzer="char", ngram_range=(1, 3)).validate_options()
            return InferredFamily(family, "long sequences of letters", is_final=is_large)
    reason = "an identifier: short, mostly distinct values"
    return InferredFamily(None, reason, is_final=value_count > MAX_UNDECIDED_CODES)


def compute_mean_word_count(text: pa.Array) -> float:
    """Count a few letters of a script without spaces as one word."""
    word_counts = pc.list_value_length(pc.utf8_split_whitespace(text)).to_numpy()
    if not pc.all(pc.string_is_ascii(text)).as_py():
        unspaced_counts = pc.count_substring_regex(text, _UNSPACED_WORD).to_numpy()
        word_counts = np.maximum(word_counts, unspaced_counts)
    return float(word_counts.mean()) if len(text) else 0.0


def _match_all(text: pa.Array, pattern: str) -> bool:
    return all(_get_match_fraction(part, pattern) == 1 for part in (text[:1], text))


def _get_match_fraction(text: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(text, pattern).true_count / len(text)


def _is_text(text: pa.Array, row_counts: np.ndarray) -> bool:
    word_count, row_count = compute_mean_word_count(text), row_counts.sum()
    rows_per_value = row_count / len(text)
    if word_count >= LONG_TEXT_WORD_COUNT:
        return True
    if word_count < (2 if row_count >= _MIN_ROW_COUNT else 2.5):
        return False
    # The Good-Turing estimate of the probability that a new row has an unseen value.
    unseen_probability = np.count_nonzero(row_counts == 1) / row_count
    is_varied = unseen_probability > 0.15 or rows_per_value <= (8 if word_count >= 4 else 3)
    return rows_per_value < 2 or (len(text) > 3 * _FEW_VALUES and is_varied)


def _infer_numbers(name: Hashable, text: pa.Array, row_counts: np.ndarray) -> InferredFamily | None:
    """Return None unless nearly every value is a number; raise if the others leave a doubt."""
    value_count, row_count = len(text), row_counts.sum()
    # Skips the slower parsing for words and codes. The second pattern takes 3 ms to compile.
    if any(_get_match_fraction(text, pattern) < 0.8 for pattern in (r"\d", _NUMBER_PREFIX)):
        return None
    numerals, units = split_units(text)
    parsed = {mark: parse_numbers(numerals, mark) for mark in ".,"}
    decimal_mark = min(parsed, key=lambda mark: parsed[mark].null_count)
    numbers = parsed[decimal_mark].to_numpy(False)
    is_number = ~np.isnan(numbers)
    word_count = value_count - np.count_nonzero(is_number)
    if word_count > 0.2 * value_count:
        return None
    has_fractions = bool((numbers[np.isfinite(numbers)] % 1).any())
    is_mostly_distinct = value_count > _IDENTIFIER_DISTINCT_FRACTION * row_count
    distinct_units = units.filter(is_number).unique().to_pylist()
    if word_count:
        is_stray = word_count <= max(1, min(3, value_count // 20))
        if value_count >= _MIN_ROW_COUNT and (is_stray or is_mostly_distinct):
            raise ValueError(
                f"Column {name!r} must contain only numbers; got also "
                f"{text[is_number.argmin()].as_py()!r}. Replace that with NaN and convert the "
                f"column, or pass features={{{name!r}: Categorical()}}."
            )
        return None
    if has_fractions or any(distinct_units):
        is_measurement = value_count > _FEW_VALUES or (is_mostly_distinct and has_fractions)
    else:
        is_measurement = _is_integer_measurement(name, text, numbers, row_counts)
    if not is_measurement or column_names.is_code_name(name):
        return CATEGORIES
    if len(distinct_units) > 1:
        first, second = (text[pc.index(units, unit).as_py()].as_py() for unit in distinct_units[:2])
        raise ValueError(
            f"Column {name!r} must have one unit; got {first!r} and {second!r}. Convert it to "
            f"numbers in one unit, or pass features={{{name!r}: Categorical()}}."
        )
    is_final = value_count > (MAX_UNDECIDED_VALUES if has_fractions else MAX_UNDECIDED_CODES)
    number_format = NumberFormat(distinct_units[0], decimal_mark)
    return InferredFamily(NUMBERS.family, NUMBERS.reason, number_format, is_final)


def _is_integer_measurement(
    name: Hashable, text: pa.Array, numbers: np.ndarray, row_counts: np.ndarray
) -> bool:
    """Strings of digits are codes where each has enough rows to be learned as a category."""
    value_count, row_count = len(text), row_counts.sum()
    if value_count <= _FEW_VALUES:
        return False
    is_mostly_distinct = value_count > _IDENTIFIER_DISTINCT_FRACTION * row_count
    if column_names.is_identifier_name(name):
        return is_mostly_distinct
    if column_names.is_measurement_name(name):
        return True
    min_width, max_width = pc.min_max(pc.utf8_length(text)).as_py().values()
    if min_width == max_width >= 4:  # As postcodes are.
        return is_mostly_distinct and row_count >= _MIN_ROW_COUNT
    # The frequencies of codes ignore their order. Those of measurements thin out in both tails.
    ordered_counts = row_counts[np.argsort(numbers)]
    tail_counts = ordered_counts[: value_count // 6], ordered_counts[-(value_count // 6) :]
    is_bell_shaped = max(tail.mean() for tail in tail_counts) < ordered_counts.mean() / 2
    return value_count > row_count / 6 or (value_count > 2 * _FEW_VALUES and is_bell_shaped)
