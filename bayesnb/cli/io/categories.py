"""Decide which strings among categories and labels are one value, and which are missing."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from bayesnb import numerals
from bayesnb.cli.io.base import InputError
from bayesnb.cli.io.parsing import normalize_text, parse_booleans, set_null_where

_BOOLEAN_PAIRS = ({"false", "true"}, {"no", "yes"}, {"f", "t"}, {"n", "y"}, {"0", "1"})
_MIN_VARIANT_FRACTION = 0.1
# Among words, these are as likely to be categories as missing values.
_CATEGORY_LIKE_TOKEN = re.compile(r"(?i:none|nil|missing)|[-–—.]+|Na|Nan|[Nn]at|NAT")
_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION = 5, 0.15


class CategoryNormalizer:
    """Maps variants in case, whitespace or a final period to the first matching category."""

    def __init__(self, categories: Collection[str], keep_case: bool) -> None:
        self._keep_case = keep_case
        self._categories = pa.array(list(categories), pa.string())
        self._keys = self._compute_keys(self._categories)

    def _compute_keys(self, strings: pa.Array) -> pa.Array:
        # NFKD alone would turn m² into m2.
        strings = pc.utf8_normalize(pc.replace_substring_regex(strings, r"\p{No}", r"^\0"), "NFKD")
        strings = pc.replace_substring_regex(strings, r"\s+", " ")
        # pandas writes 3 as 3.0 if the column has a missing value.
        strings = pc.replace_substring_regex(strings, r"^(-?\d+)\.0$", r"\1")
        strings = pc.replace_substring_regex(strings, r"(\pL)\.$", r"\1")
        return strings if self._keep_case else pc.utf8_lower(strings)

    def match_variants(self, values: pa.Array) -> pa.Array:
        """Return the category of which each value is a variant, or null."""
        return self._categories.take(pc.index_in(self._compute_keys(values), self._keys))

    def _match_equivalents(self, values: pa.Array) -> pa.Array:
        """Return the category with the same truth value or the same unpadded digits, or null."""
        names = set(pc.utf8_lower(self._categories).to_pylist())
        if names in _BOOLEAN_PAIRS or any(pair <= names for pair in _BOOLEAN_PAIRS[:2]):
            if len(names) > 2:  # Beside a third category, 0 and 1 could be codes for any of them.
                values = set_null_where(values, pc.match_substring_regex(values, r"\d"))
            keys, category_keys = parse_booleans(values), parse_booleans(self._categories)
        else:
            keys, category_keys = (
                pc.replace_substring_regex(strings, r"^0+(\d+)$", r"\1")
                for strings in (self._compute_keys(values), self._keys)
            )
        first_indices = pc.index_in(keys, category_keys, skip_nulls=True)
        last_indices = pc.subtract(len(category_keys) - 1, pc.index_in(keys, category_keys[::-1]))
        is_unique = pc.equal(first_indices, last_indices)
        return self._categories.take(pc.if_else(is_unique, first_indices, None))

    def normalize_values(self, strings: pa.Array) -> pa.Array:
        """Replace each string by its category. Strings without one are unchanged."""
        encoded = strings.dictionary_encode()
        values = encoded.dictionary
        is_exact = pc.is_in(values, self._categories)
        if is_exact.false_count == 0:
            return strings
        matches = pc.if_else(is_exact, values, self.match_variants(values))
        if matches.null_count:
            matches = pc.coalesce(matches, self._match_equivalents(values), values)
        return matches.take(encoded.indices)


def find_canonical_spellings(value_counts: Mapping[str, int], keep_case: bool) -> dict[str, str]:
    """Map each value to its most frequent variant, independently of the row order."""
    ranked = sorted(
        value_counts,
        key=lambda v: (-value_counts[v], not unicodedata.is_normalized("NFC", v), len(v), v),
    )
    canonical = CategoryNormalizer(ranked, keep_case).match_variants(pa.array(ranked, pa.string()))
    return dict(zip(ranked, canonical.to_pylist(), strict=True))


def _is_word(spellings: Collection[str]) -> bool:
    """Return whether case variants are an ordinary word in lower, upper or title case."""
    word = next(iter(spellings)).lower()
    is_regular = all(s in (s.lower(), s.upper(), s.title(), s.capitalize()) for s in spellings)
    return word in ("no", "ok") or (is_regular and len(set(filter(str.isalpha, word))) >= 3)


def find_significant_case_variants(value_counts: Mapping[str, int]) -> list[str]:
    """Return frequent values that differ only in case and are not words: AA, Aa and aa."""
    groups = defaultdict[str, dict[str, int]](dict)
    for value, spelling in find_canonical_spellings(value_counts, keep_case=True).items():
        group = groups[spelling.lower()]
        group[spelling] = group.get(spelling, 0) + value_counts[value]
    for group in groups.values():
        min_count = max(2, _MIN_VARIANT_FRACTION * sum(group.values()))
        frequent = [spelling for spelling, count in group.items() if count >= min_count]
        if len(frequent) > 1 and (len(groups) == 1 or not _is_word(frequent)):
            return frequent
    return []


def _partition_tokens(values: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the values that are conventional missing tokens, and the other values."""
    mask = numerals.is_missing_token(pa.array(list(values), pa.string())).to_pylist()
    tokens = [value for value, is_token in zip(values, mask, strict=True) if is_token]
    return tokens, [value for value in values if value not in tokens]


def _is_frequent(value: str, value_counts: Mapping[str, int]) -> bool:
    total = sum(value_counts.values())
    return value_counts[value] >= max(_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION * total)


def _is_code(token: str, other_values: Collection[str], max_length: int) -> bool:
    """Return whether `token` resembles most other values, as NA does DE and FR, or - does +."""
    pattern = {"NA": f"[A-Z]{{2,{max_length}}}", "na": "[a-z]{2}"}.get(token)
    if pattern is None and not re.fullmatch(r"\W+", token):
        return False
    match_count = sum(bool(re.fullmatch(pattern or r"\W+", value)) for value in other_values)
    return 2 * match_count > len(other_values)


def find_missing_tokens(values: Collection[str]) -> list[str]:
    """Return the conventional missing tokens in `values` that are not codes like the others."""
    tokens, other_values = _partition_tokens(values)
    return [token for token in tokens if not _is_code(token, other_values, max_length=5)]


def build_ambiguity_error(column: str, token: str, row_count: int, noun: str) -> InputError:
    return InputError(
        f"In column {column!r}, {token!r} could be a {noun} or a missing value (row count: "
        f"{row_count:,}). Pass --missing {shlex.quote(f'{column}={token}')} if it is missing, or "
        f"--set {shlex.quote(f'{column}=categorical')} if it is a {noun}."
    )


def infer_missing_categories(
    column: str,
    value_counts: Mapping[str, int],
    numeric_column_tokens: Collection[str],
    is_set_categorical: bool,
) -> list[str]:
    """Return the values of a string feature that denote a missing value.

    `numeric_column_tokens` are the missing tokens that the same file uses among numbers.
    """
    tokens = find_missing_tokens(value_counts)
    missing_tokens = []
    for token in tokens:
        if token not in numeric_column_tokens:
            is_na = token.lower() == "na"
            if _CATEGORY_LIKE_TOKEN.fullmatch(token) or (is_set_categorical and is_na):
                continue
            has_words = any(not (value.isdecimal() or value in tokens) for value in value_counts)
            if is_na and has_words and _is_frequent(token, value_counts):
                raise build_ambiguity_error(column, token, value_counts[token], "category")
        missing_tokens.append(token)
    return missing_tokens


def find_ambiguous_labels(
    label_counts: Mapping[str, int], is_text: bool, numeric_column_tokens: Collection[str]
) -> list[str]:
    """Return the labels that could be either a class or a missing value."""
    tokens, other_labels = _partition_tokens(label_counts)
    if not is_text:
        return [
            token
            for token in tokens
            if _CATEGORY_LIKE_TOKEN.fullmatch(token) or _is_frequent(token, label_counts)
        ]
    return [
        token
        for token in tokens
        if not _is_code(token, other_labels, max_length=2)
        and (token in numeric_column_tokens or not _CATEGORY_LIKE_TOKEN.fullmatch(token))
    ]


def remove_missing_labels(
    column: str, label_counts: Mapping[str, int], file_tokens: Collection[str]
) -> dict[str, int]:
    """Remove the labels that match a file-wide --missing, unless one of them may be a class."""
    tokens, other_labels = _partition_tokens(label_counts)
    remaining = normalize_text(pa.array(list(label_counts), pa.string()), file_tokens).to_pylist()
    for label, result in zip(label_counts, remaining, strict=True):
        if result is None and (
            label not in tokens
            or _CATEGORY_LIKE_TOKEN.fullmatch(label)
            or _is_code(label, other_labels, max_length=2)
            or _is_frequent(label, label_counts)
        ):
            raise InputError(
                f"--missing would remove the class {label!r} from the target {column!r} (row "
                f"count: {label_counts[label]:,}). Pass --missing {shlex.quote(f'*={label}')} for "
                f"the features only, or --missing {shlex.quote(f'{column}={label}')} to skip "
                "these rows."
            )
    return {label: label_counts[label] for label in remaining if label is not None}
