"""Heuristics that infer a column's type from its name."""

import re
from collections.abc import Hashable


def _parse_word_set(words: str) -> frozenset[str]:
    """Return the set of space-separated words."""
    return frozenset(words.split())


_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_IDENTIFIER_WORDS = _parse_word_set(
    "id idx index uid uuid guid key pk rowid rowname rownames rownum recid userid seq seqn "
    "serial identifier unnamed obs 번호 编号 序号 番号"
)
_ENTITY_WORDS = _parse_word_set(
    "row record case subject patient participant respondent sample observation line customer "
    "order ticket entry item serial account invoice sl sr s"
)
_NUMBER_WORDS = frozenset(["no", "nr", "num", "number"])
_MEASUREMENT_WORDS = _parse_word_set(
    "age altitude amount angle area balance bmi cm concentration cost count degrees density "
    "depth diameter distance dosage dose duration elevation energy force frequency height "
    "hours humidity income kg km length level load mass mg minutes mm months percent "
    "percentage power pressure price quantity radius rate rating salary score seconds size "
    "speed temp temperature velocity voltage volume weeks weight width year years"
)
_CODE_WORDS = _parse_word_set(
    "zip zipcode postcode postal postalcode plz code fips icd sic naics sku 우편번호"
)
_PLACEHOLDER_WORDS = frozenset(["col", "column", "feature", "feat", "var", "field", "attribute"])


def _split_words(name: Hashable) -> list[str]:
    """Split a snake_case or camelCase name into lowercase words."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)] if isinstance(name, str) else []


def is_measurement_name(name: Hashable) -> bool:
    """Return whether the name, such as ``temperature``, denotes a measured quantity."""
    return not _MEASUREMENT_WORDS.isdisjoint(_split_words(name))


def is_identifier_name(name: Hashable) -> bool:
    """Return whether the name, such as ``PassengerId`` or ``case_no``, denotes an identifier."""
    words = _split_words(name)
    if not words:
        return False
    # As the last of several words, "index" is usually a measurement: price_index, uv_index.
    if words[-1] == "index" and len(words) > 1:
        return words[-2] in _ENTITY_WORDS
    if words[0] == "id" or words[-1] in _IDENTIFIER_WORDS or words in (["row"], ["no"], ["nr"]):
        return True
    return len(words) > 1 and words[-1] in _NUMBER_WORDS and words[-2] in _ENTITY_WORDS


def is_code_name(name: Hashable) -> bool:
    """Return whether the name, such as ``postcode``, denotes a categorical code."""
    return not _CODE_WORDS.isdisjoint(_split_words(name))


def is_descriptive_name(name: Hashable) -> bool:
    """Return whether the name says more than a placeholder such as ``0``, ``x1`` or ``col_3``."""
    return any(len(word) > 2 and word not in _PLACEHOLDER_WORDS for word in _split_words(name))
