"""`Text`'s stop words, and its selection of words by frequency, as in `CountVectorizer`."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

_SIGNIFICANT_BIT_COUNT = 36


def validate_stop_words(stop_words: Any) -> str | tuple[str, ...] | None:
    """Return None, "english", or the distinct words in order."""
    if stop_words is None or (isinstance(stop_words, str) and stop_words == "english"):
        return stop_words
    is_collection = isinstance(stop_words, Collection) and not isinstance(stop_words, str | Mapping)
    if not (is_collection and all(isinstance(word, str) for word in stop_words)):
        raise ValueError(
            f"Text.stop_words must be 'english', a list of strings or None; got {stop_words!r:.80}."
        )
    return tuple(sorted(set(map(str, stop_words))))


def resolve_stop_words(stop_words: Any) -> tuple[str, ...]:
    """Return the words that a validated `stop_words` stands for."""
    if stop_words != "english":
        return stop_words or ()
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return tuple(sorted(ENGLISH_STOP_WORDS))


def validate_min_df(min_df: Any) -> int | float:
    """Return a number of rows as an int, or a fraction of them as a float."""
    if isinstance(min_df, Integral):
        if int(min_df) >= 1 and not isinstance(min_df, bool):
            return int(min_df)
    elif isinstance(min_df, Real) and 0 <= float(min_df) <= 1:
        return float(min_df)
    raise ValueError(
        "Text.min_df must be an integer >= 1 (a number of rows) or a float from 0 to 1 (a fraction "
        f"of the rows); got {min_df!r}."
    )


def validate_max_features(max_features: Any) -> int | None:
    if max_features is None:
        return None
    if isinstance(max_features, bool) or not isinstance(max_features, Integral) or max_features < 1:
        raise ValueError(
            f"Text.max_features must be an integer >= 1 or None; got {max_features!r}."
        )
    return int(max_features)


def round_sums(sums: np.ndarray) -> np.ndarray:
    """Remove the rounding error of weights, which depends on the batches and would break ties."""
    mantissas, exponents = np.frexp(sums)
    scaled = np.rint(np.ldexp(mantissas, _SIGNIFICANT_BIT_COUNT))
    return np.ldexp(scaled, exponents - _SIGNIFICANT_BIT_COUNT)


def select_frequent_words(
    totals: np.ndarray, is_eligible: np.ndarray, max_features: int | None
) -> np.ndarray:
    """Return the sorted indices of the eligible words of highest total. The first of a tie wins."""
    indices = np.flatnonzero(is_eligible)
    if max_features is None or len(indices) <= max_features:
        return indices
    return np.sort(indices[np.argsort(-round_sums(totals[indices]), kind="stable")[:max_features]])
