"""Tokenization of UTF-8 text, in the layout of an Arrow string array.

A unit is a word or a character. Unit i is ``data[offsets[i] : offsets[i + 1]]``, and
``document_ends[d]`` is the number of units in documents 0 to d.
"""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel, make_readonly_view

# The roles of code points. Each from SUFFIX on can start a symbol: an emoji, or "++" or "#".
SEPARATOR, LETTER, SUFFIX, PICTOGRAPH, MODIFIER, REGIONAL_INDICATOR, KEYCAP = range(7)
_SPACE, _PLUS, _HASH, _ASTERISK = b" +#*"
_ZERO, _NINE, _LOWERCASE_A, _LOWERCASE_Z = b"09az"
_ASCII_LIMIT = 0x80
_JOINER, _FIRST_TAG, _LAST_TAG = 0x200D, 0xE0020, 0xE007F


def find_units(
    text_bytes: np.ndarray, document_ends: np.ndarray, roles: np.ndarray, by_word: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split documents into words or characters.

    Parameters
    ----------
    text_bytes : uint8 ndarray of shape (byte_count,)
        Concatenated documents, in lowercase and in valid UTF-8.
    document_ends : ndarray of shape (document_count,)
        Byte offset at which each document ends.
    roles : uint8 ndarray of shape (code_point_count,)
        The role of each code point. It covers ASCII, and one beyond its length is a `SEPARATOR`.
    by_word : bool
        If True, a unit is a run of letters and its suffix, with at least 2 bytes. If False, it is
        a letter, a suffix, or one space for a run of separators after those. An emoji sequence is
        a unit in both cases.

    Returns
    -------
    data, offsets, document_ends : ndarray
        The units. ``data`` may have unused bytes after ``offsets[-1]``.
    """
    data, offsets = np.empty(len(text_bytes) + 1, np.uint8), np.empty(len(text_bytes) + 2, np.int64)
    unit_ends = np.empty(len(document_ends), np.int64)
    unit_count = _find_units(text_bytes, document_ends, roles, by_word, data, offsets, unit_ends)
    return data, offsets[: unit_count + 1], unit_ends


@compile_inline
def _decode_code_point(text_bytes: np.ndarray, offset: int) -> tuple[int, int]:
    """Return the code point that starts at `offset`, and its number of bytes."""
    code_point, byte_count = np.int64(text_bytes[offset]), 1
    if code_point >= _ASCII_LIMIT:
        byte_count = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
        code_point &= 0xFF >> (byte_count + 1)
        for byte_index in range(1, byte_count):
            code_point = code_point << 6 | text_bytes[offset + byte_index] & 0x3F
    return int(code_point), byte_count


@compile_inline
def _get_role(roles: np.ndarray, code_point: int) -> int:
    return roles[np.uintp(code_point)] if code_point < len(roles) else SEPARATOR


@compile_inline
def _find_suffix_end(text_bytes: np.ndarray, word_start: int, start: int, limit: int) -> int:
    """Return the end of "++" after a word, or of "#" after a single letter, or else `start`."""
    sign = text_bytes[start]
    end = start + (2 if sign == _PLUS else 1)
    if start == word_start or end > limit or text_bytes[end - 1] != sign:
        return start
    is_valid = _LOWERCASE_A <= text_bytes[start - 1] <= _LOWERCASE_Z
    is_valid &= sign == _PLUS or start == word_start + 1
    if end < limit:
        is_valid &= text_bytes[end] != sign and not _LOWERCASE_A <= text_bytes[end] <= _LOWERCASE_Z
    return end if is_valid else start


@compile_inline
def _find_emoji_end(
    text_bytes: np.ndarray, roles: np.ndarray, first_role: int, end: int, limit: int
) -> int:
    """Return the end of the emoji sequence whose first code point ends at `end`."""
    offset = end
    while offset < limit:
        code_point, byte_count = _decode_code_point(text_bytes, offset)
        role, is_joined = _get_role(roles, code_point), offset > end
        offset += byte_count
        if first_role == REGIONAL_INDICATOR:  # A flag is a pair.
            return offset if role == REGIONAL_INDICATOR else end
        is_extension = role == MODIFIER or _FIRST_TAG <= code_point <= _LAST_TAG
        if role == PICTOGRAPH if is_joined else is_extension:
            end = offset
        elif is_joined or code_point != _JOINER:
            break
    return end


@compile_kernel
def _find_units(
    text_bytes: np.ndarray,
    byte_ends: np.ndarray,
    roles: np.ndarray,
    by_word: bool,
    data: np.ndarray,
    offsets: np.ndarray,
    unit_ends: np.ndarray,
) -> int:
    offsets[0] = read_offset = write_offset = unit_count = 0
    for document in range(len(byte_ends)):
        first_offset, limit, is_after_separator = read_offset, byte_ends[document], True
        word_start = read_offset
        while read_offset < limit:
            # The usual case: ASCII letters. The document's last byte is left, to end its word.
            while by_word and read_offset < limit - 1:
                byte = text_bytes[np.uintp(read_offset)]
                if byte >= _ASCII_LIMIT or roles[byte] != LETTER:
                    break
                data[np.uintp(write_offset)], is_after_separator = byte, False
                read_offset, write_offset = read_offset + 1, write_offset + 1
            code_point, byte_count = _decode_code_point(text_bytes, read_offset)
            role, end = _get_role(roles, code_point), read_offset + byte_count
            if role == SUFFIX:
                suffix_end = _find_suffix_end(text_bytes, word_start, read_offset, limit)
                role, end = (SUFFIX, suffix_end) if suffix_end > read_offset else (SEPARATOR, end)
            elif role == KEYCAP:  # It makes an emoji of the character before it.
                base = text_bytes[read_offset - 1] if read_offset > first_offset else _SPACE
                if _ZERO <= base <= _NINE:  # The digit has been written as a letter.
                    write_offset, unit_count = write_offset - 1, unit_count - (not by_word)
                if _ZERO <= base <= _NINE or base in (_HASH, _ASTERISK):
                    # A "#" that is a suffix has been written too, and stays with its word.
                    read_offset -= base != _HASH or is_after_separator
            elif role > SUFFIX:
                end = _find_emoji_end(text_bytes, roles, role, end, limit)
            if role > SUFFIX:  # An emoji ends the word before it.
                if write_offset - offsets[unit_count] > by_word:
                    unit_count += 1
                    offsets[unit_count] = write_offset
                write_offset = offsets[unit_count]
            if role != SEPARATOR:
                data[write_offset] = text_bytes[read_offset]
                for byte_index in range(1, end - read_offset):
                    data[write_offset + byte_index] = text_bytes[read_offset + byte_index]
                write_offset += end - read_offset
            elif not (is_after_separator or by_word):
                data[write_offset] = _SPACE
                write_offset += 1
            read_offset, is_after_separator = end, role == SEPARATOR
            if role != LETTER:
                word_start = end
            elif by_word and end < limit:
                continue
            if write_offset - offsets[unit_count] > by_word:
                unit_count += 1
                offsets[unit_count] = write_offset
            write_offset = offsets[unit_count]
        unit_ends[document] = unit_count
    return unit_count


def join_ngrams(
    data: np.ndarray,
    offsets: np.ndarray,
    document_ends: np.ndarray,
    min_length: int,
    max_length: int,
    is_spaced: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Form each document's n-grams, for n from ``min_length`` to ``max_length``.

    The input and the result have the layout that `find_units` returns. If ``is_spaced``, the
    units of an n-gram are separated by spaces.
    """
    return _join_ngrams(data, offsets, document_ends, min_length, max_length, is_spaced)


@compile_kernel
def _join_ngrams(
    data: np.ndarray,
    offsets: np.ndarray,
    unit_ends: np.ndarray,
    min_length: int,
    max_length: int,
    is_spaced: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    length_count = max_length - min_length + 1
    max_ngrams_per_unit = length_count * (min_length + max_length) // 2
    ngram_data = np.empty((offsets[-1] + len(offsets)) * max_ngrams_per_unit, np.uint8)
    ngram_offsets = np.empty(len(offsets) * length_count + 1, np.int64)
    ngram_ends = np.empty_like(unit_ends)
    ngram_offsets[0] = write_offset = ngram_count = first_unit = 0
    for document in range(len(unit_ends)):
        for n in range(min_length, max_length + 1):
            for start in range(first_unit, unit_ends[document] - n + 1):
                for unit in range(start, start + n):
                    if is_spaced and unit > start:
                        ngram_data[write_offset] = _SPACE
                        write_offset += 1
                    for read_offset in range(offsets[unit], offsets[unit + 1]):
                        ngram_data[write_offset] = data[read_offset]
                        write_offset += 1
                ngram_count += 1
                ngram_offsets[ngram_count] = write_offset
        ngram_ends[document], first_unit = ngram_count, unit_ends[document]
    return ngram_data, ngram_offsets[: ngram_count + 1], ngram_ends


def count_document_tokens(
    codes: np.ndarray, document_ends: np.ndarray, vocabulary_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count the occurrences of each token code in each document.

    Parameters
    ----------
    codes : ndarray of shape (token_count,)
        Values in ``range(vocabulary_size)``.
    document_ends : ndarray of shape (document_count,)
        Index in ``codes`` at which each document ends.
    vocabulary_size : int

    Returns
    -------
    entry_counts : ndarray of shape (document_count,)
        Number of distinct codes in each document.
    indices, counts : ndarray of shape (entry_counts.sum(),)
        Each document's distinct codes in order of first occurrence, and their counts.
    """
    indices, counts = np.empty(len(codes), np.int32), np.empty(len(codes))
    entry_counts, last_entries = (
        np.empty(len(document_ends), np.int64),
        np.full(vocabulary_size, -1),
    )
    inputs = map(make_readonly_view, (codes, document_ends))
    entry_count = _count_document_tokens(*inputs, last_entries, entry_counts, indices, counts)
    return entry_counts, indices[:entry_count], counts[:entry_count]


@compile_kernel
def _count_document_tokens(
    codes: np.ndarray,
    document_ends: np.ndarray,
    last_entries: np.ndarray,
    entry_counts: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
) -> int:
    entry_count = token_index = 0
    for document in range(len(document_ends)):
        first_entry = entry_count
        while token_index < document_ends[document]:
            code = codes[token_index]
            if last_entries[code] < first_entry:
                last_entries[code] = entry_count
                indices[entry_count], counts[entry_count] = code, 0.0
                entry_count += 1
            counts[last_entries[code]] += 1
            token_index += 1
        entry_counts[document] = entry_count - first_entry
    return entry_count
