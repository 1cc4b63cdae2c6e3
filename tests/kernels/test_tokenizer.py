import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from bayesnb._kernels.tokenizer import LETTER, count_document_tokens, find_units, join_ngrams

DOCUMENTS = ["to be, or  not to be", "", " a café é 味道 𠀀!", "?!", "ab", "cd 🙂\U000e0001"]

# The last character of DOCUMENTS is beyond the end of the roles.
ROLES = np.array([LETTER * chr(code_point).isalpha() for code_point in range(0x20001)], np.uint8)


def find_document_units(by_word):
    encoded = [document.encode() for document in DOCUMENTS]
    text_bytes = np.frombuffer(b"".join(encoded), np.uint8)
    return find_units(text_bytes, np.cumsum(list(map(len, encoded))), ROLES, by_word)


def decode_units(data, offsets, document_ends):
    units = [data[start:stop].tobytes().decode() for start, stop in pairwise(offsets)]
    return [units[start:stop] for start, stop in pairwise([0, *document_ends])]


def split_document(document, by_word):
    if by_word:
        return [word for word in re.findall(r"\w+", document) if len(word.encode()) > 1]
    return list(re.sub(r"\W+", " ", document).lstrip())


@pytest.mark.parametrize("by_word", [True, False])
def test_units_match_regular_expression(by_word):
    expected = [split_document(document, by_word) for document in DOCUMENTS]
    assert decode_units(*find_document_units(by_word)) == expected


@pytest.mark.parametrize("by_word", [True, False])
@pytest.mark.parametrize(("min_length", "max_length"), [(1, 2), (2, 4)])
def test_ngrams_match_sliding_windows(by_word, min_length, max_length):
    units, separator = find_document_units(by_word), " " if by_word else ""
    expected = [
        [
            separator.join(document[start : start + n])
            for n in range(min_length, max_length + 1)
            for start in range(len(document) - n + 1)
        ]
        for document in decode_units(*units)
    ]
    assert decode_units(*join_ngrams(*units, min_length, max_length, by_word)) == expected


def test_document_token_counts_match_counter(rng):
    codes, document_ends = rng.integers(7, size=40, dtype=np.int32), np.array([0, 15, 15, 16, 40])
    entry_counts, indices, counts = count_document_tokens(codes, document_ends, 7)
    counters = [Counter(codes[start:stop]) for start, stop in pairwise([0, *document_ends])]
    assert entry_counts.tolist() == list(map(len, counters))
    expected = [item for counter in counters for item in counter.items()]
    assert list(zip(indices, counts, strict=True)) == expected
