"""Hashes of word pairs and of the character n-grams of words, and their lookup.

Words have the layout of `bayesnb._kernels.tokenizer`. An n-gram's hash is the 64-bit FNV-1a of its
UTF-8 bytes, multiplied by an odd constant, of which the top 53 bits are kept: a float64 holds them.
"""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel

HASH_BIT_COUNT = 53
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MULTIPLIER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 - HASH_BIT_COUNT)
_SPACE = ord(" ")
_MAX_CHARACTER_COUNT = 4
_MIN_SYLLABLE_BYTE_COUNT = 3  # In UTF-8: Hangul, Han, kana and the scripts of India.


@compile_inline
def _add_bytes(state: np.uint64, data: np.ndarray, start: int, stop: int) -> np.uint64:
    for offset in range(start, stop):
        state = (state ^ np.uint64(data[offset])) * _FNV_PRIME
    return state


@compile_inline
def _finalize_hash(state: np.uint64) -> np.int64:
    return np.int64((state * _MULTIPLIER) >> _SHIFT)


def hash_word_pairs(
    data: np.ndarray, offsets: np.ndarray, document_ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Hash each two consecutive words of a document, joined by a space.

    Returns
    -------
    hashes, word_indices : int64 ndarray of shape (ngram_count,)
        Each n-gram's hash, and the index of the word in which it starts, in increasing order.
    """
    hashes, word_indices = np.empty((2, len(offsets)), np.int64)
    ngram_count = _hash_word_pairs(data, offsets, document_ends, hashes, word_indices)
    return hashes[:ngram_count], word_indices[:ngram_count]


@compile_kernel
def _hash_word_pairs(
    data: np.ndarray,
    offsets: np.ndarray,
    document_ends: np.ndarray,
    hashes: np.ndarray,
    word_indices: np.ndarray,
) -> int:
    ngram_count = first_word = 0
    for document_end in document_ends:
        for word in range(first_word, document_end - 1):
            state = _add_bytes(_FNV_OFFSET, data, offsets[word], offsets[word + 1])
            state = (state ^ np.uint64(_SPACE)) * _FNV_PRIME
            state = _add_bytes(state, data, offsets[word + 1], offsets[word + 2])
            hashes[ngram_count], word_indices[ngram_count] = _finalize_hash(state), word
            ngram_count += 1
        first_word = document_end
    return ngram_count


def hash_character_ngrams(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hash the runs of 2 to 4 characters of each word, once it has a space at both ends.

    A single character of at least 3 bytes is an n-gram too, because it is often a syllable. The
    result is as for `hash_word_pairs`.
    """
    # A word of n characters has at most 3 n runs, and a syllable's bytes leave room for one more.
    capacity = (_MAX_CHARACTER_COUNT - 1) * offsets[-1]
    hashes, word_indices = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    padded, starts = np.empty(offsets[-1] + 2, np.uint8), np.empty(offsets[-1] + 3, np.int64)
    ngram_count = _hash_character_ngrams(data, offsets, padded, starts, hashes, word_indices)
    return hashes[:ngram_count], word_indices[:ngram_count]


@compile_kernel
def _hash_character_ngrams(
    data: np.ndarray,
    offsets: np.ndarray,
    padded: np.ndarray,
    starts: np.ndarray,
    hashes: np.ndarray,
    word_indices: np.ndarray,
) -> int:
    padded[0], starts[0], ngram_count = _SPACE, 0, 0
    for word in range(len(offsets) - 1):
        byte_count, character_count = 1, 1
        for offset in range(offsets[word], offsets[word + 1]):
            if data[offset] & 0xC0 != 0x80:  # Not a continuation byte.
                starts[character_count] = byte_count
                character_count += 1
            padded[byte_count] = data[offset]
            byte_count += 1
        if byte_count == 1:
            continue
        padded[byte_count] = _SPACE
        starts[character_count], starts[character_count + 1] = byte_count, byte_count + 1
        for first in range(character_count):
            state = _FNV_OFFSET
            for last in range(first, min(first + _MAX_CHARACTER_COUNT, character_count + 1)):
                state = _add_bytes(state, padded, starts[last], starts[last + 1])
                if last > first or starts[last + 1] - starts[last] >= _MIN_SYLLABLE_BYTE_COUNT:
                    hashes[ngram_count], word_indices[ngram_count] = _finalize_hash(state), word
                    ngram_count += 1
    return ngram_count


def build_hash_table(hashes: np.ndarray) -> np.ndarray:
    """Return an open-addressing table of distinct hashes, whose rows are (hash, index) or -1."""
    table = np.full((2 << len(hashes).bit_length(), 2), -1, np.int64)
    _fill_hash_table(hashes.astype(np.int64), table)
    return table


@compile_inline
def _find_slot(table: np.ndarray, value: int) -> int:
    mask = len(table) - 1
    slot = (value >> 20) & mask
    while table[slot, 1] >= 0 and table[slot, 0] != value:
        slot = (slot + 1) & mask
    return slot


@compile_kernel
def _fill_hash_table(hashes: np.ndarray, table: np.ndarray) -> None:
    for index in range(len(hashes)):
        slot = _find_slot(table, hashes[index])
        table[slot, 0], table[slot, 1] = hashes[index], index


def look_up_hashes(table: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return each hash's index in a table from `build_hash_table`, or -1, as int32."""
    indices = np.empty(len(hashes), np.int32)
    _look_up_hashes(table, hashes, indices)
    return indices


@compile_kernel
def _look_up_hashes(table: np.ndarray, hashes: np.ndarray, indices: np.ndarray) -> None:
    for position in range(len(hashes)):
        indices[position] = table[_find_slot(table, hashes[position]), 1]
