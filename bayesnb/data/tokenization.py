"""Conversion of documents to counts of words or n-grams.

A token is a run of letters, marks, digits and underscores, after NFC normalization and
lowercasing. Only single ASCII characters are dropped, so that Hindi words are not split and the
Korean 안 is kept. A run of a script without spaces gives its character n-grams. An emoji sequence
is a token, and "c++" and "c#" keep their signs. A list of tokens is not split any further.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb._kernels import tokenizer as kernels
from bayesnb._kernels.jit import make_readonly_view
from bayesnb._utils.parallel import limit_threads, map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.columns import Document, Documents
from bayesnb.data.custom_tokenizer import CustomTokenizer

# Han and kana, then Thai, Lao, Myanmar and Khmer, each without its punctuation and digits.
SYLLABIC_LETTERS = (
    "\u3005\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
ALPHABETIC_LETTERS = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
_ASCII_LIMIT, _LETTER_LIMIT = 0x80, 0x34000
# Unicode's emoji, with the rest of the blocks that they fill, so that future ones are included.
_PICTOGRAPHS = (
    "a9 ae 203c 2049 2122 2139 2194-2199 21a9-21aa 231a-231b 2328 23cf 23e9-23f3 23f8-23fa 24dc "
    "25aa-25ab 25b6 25c0 25fb-25fe 2600-2767 2794-27bf 2934-2935 2b05-2b07 2b1b-2b1c 2b50 2b55 "
    "3030 303d 3297 3299 1f000-1f0ff 1f170-1faff"
)
_SYMBOL_ROLES = {
    kernels.PICTOGRAPH: _PICTOGRAPHS,
    kernels.MODIFIER: "1f3fb-1f3ff",
    kernels.REGIONAL_INDICATOR: "1f1e6-1f1ff",
    kernels.KEYCAP: "20e3",
    kernels.SUFFIX: "23 2b",
}

type Units = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Words or characters: UTF-8 bytes, each unit's offset, and cumulative unit counts by document."""


@dataclass(frozen=True)
class TokenizerOptions:
    """How documents are split into tokens.

    Attributes
    ----------
    analyzer : {"word", "char"}
        Whether n-grams consist of words or of characters.
    ngram_range : tuple of (int, int)
        Minimum and maximum n-gram length.
    splits_unspaced_text : bool
        Whether runs of scripts without spaces are split into character n-grams.
    keeps_symbols : bool
        Whether emoji are tokens, and "++" and "#" suffixes. They are not in version 1 files.
    stop_words : tuple of str
        Words that are removed before n-grams are formed.
    custom : CustomTokenizer or None
        Splits the lowercased text into words, in place of the built-in rules.
    """

    analyzer: str
    ngram_range: tuple[int, int]
    splits_unspaced_text: bool
    keeps_symbols: bool = True
    stop_words: tuple[str, ...] = field(default=(), repr=False)
    custom: CustomTokenizer | None = None

    def normalize_text(self, text: str) -> str:
        """Return a text or a word in the form that is matched."""
        if text.isascii():
            return text.lower()
        text = unicodedata.normalize("NFC", text).lower()
        if self.keeps_symbols and not self.custom:
            # These select only an emoji's style, and keyboards differ in adding them.
            return text.replace("\ufe0f", "").replace("\ufe0e", "")
        return text

    @cached_property
    def stop_word_array(self) -> pa.Array:
        """Each stop word as it is and normalized, because a custom tokenizer may give either."""
        return to_word_array([*self.stop_words, *map(self.normalize_text, self.stop_words)])


def count_tokens(documents: Documents, options: TokenizerOptions) -> tuple[pa.Array, SparseBlock]:
    """Tokenize documents and count their tokens.

    Parameters
    ----------
    documents : list of str or of list of str, or pyarrow.LargeStringArray
    options : TokenizerOptions

    Returns
    -------
    vocabulary : pyarrow.Array of shape (token_count,)
        Distinct tokens.
    counts : SparseBlock of shape (len(documents), token_count)
    """
    with limit_threads(1 if options.custom else None):  # It need not be thread-safe.
        results = map_document_slices(partial(_count_slice_tokens, options=options), documents)
    tokens, entry_counts, counts = zip(*results, strict=True)
    chunks = pa.chunked_array(tokens).unify_dictionaries().chunks
    vocabulary = chunks[0].dictionary if chunks else pa.array([], pa.large_string())
    indptr = np.cumsum(np.concatenate([[0], *entry_counts]))
    indices = np.concatenate([np.zeros(0, np.int32), *(c.indices.to_numpy() for c in chunks)])
    values = np.concatenate(counts)
    return vocabulary, SparseBlock(indptr, indices, values, np.zeros(len(vocabulary)))


def count_characters(documents: list[Document]) -> int:
    """Return the total length of the texts, and of the tokens of the token lists."""
    return sum(len(d) if isinstance(d, str) else sum(map(len, d)) for d in documents)


def map_document_slices[Result](
    function: Callable[[Documents], Result], documents: Documents
) -> list[Result]:
    """Call `function` in threads on slices of `documents`, each of bounded total length."""
    length = sum(map(len, documents)) if isinstance(documents, list) else documents.nbytes
    slices = split_rows(len(documents), length / max(len(documents), 1) / 2)
    results = map_in_threads(lambda rows: function(documents[rows]), slices)
    return list(track_progress(results, len(slices)))


def _count_slice_tokens(
    documents: Documents, options: TokenizerOptions
) -> tuple[pa.DictionaryArray, np.ndarray, np.ndarray]:
    """Return each entry's token, each document's entry count, and each entry's token count."""
    units = split_documents(documents, options)
    if options.ngram_range != (1, 1):
        units = kernels.join_ngrams(*units, *options.ngram_range, options.analyzer == "word")
    encoded = to_string_array(units).dictionary_encode()
    entry_counts, codes, counts = kernels.count_document_tokens(
        encoded.indices.to_numpy(), units[2], len(encoded.dictionary)
    )
    entry_tokens = pa.DictionaryArray.from_arrays(codes, encoded.dictionary, safe=False)
    return entry_tokens, entry_counts, counts


def split_documents(documents: Documents, options: TokenizerOptions) -> Units:
    """Return the words or characters of which the documents' n-grams consist, in order."""
    if not isinstance(documents, list):
        data, end_offsets = get_string_buffers(pc.ascii_lower(documents))
        if options.custom or data.max(initial=0) >= _ASCII_LIMIT:
            return split_documents(documents.to_pylist(), options)
        roles = _build_roles(_ASCII_LIMIT, options.keeps_symbols)
        units = kernels.find_units(data, end_offsets, roles, options.analyzer == "word")
    elif custom := options.custom:
        units = _encode_token_lists(
            [
                custom.split_text(options.normalize_text(d)) if isinstance(d, str) else d
                for d in documents
            ]
        )
    else:
        units = _apply_builtin_rules(documents, options)
    return filter_units(units, options.stop_word_array, False) if options.stop_words else units


def _apply_builtin_rules(documents: list[Document], options: TokenizerOptions) -> Units:
    by_word = options.analyzer == "word"
    is_unigram = options.ngram_range == (1, 1)
    has_token_lists = list in set(map(type, documents))
    texts: list[Any] = documents
    if has_token_lists:
        texts = [d if isinstance(d, str) else "" if by_word else " ".join(d) for d in documents]
    texts = list(map(options.normalize_text, texts))
    data, end_offsets = _encode_strings(texts)
    is_ascii = data.max(initial=0) < _ASCII_LIMIT
    if by_word and options.splits_unspaced_text and not is_ascii:
        data, end_offsets = _split_unspaced_text(texts, data, end_offsets, is_unigram)
    roles = _build_roles(_ASCII_LIMIT if is_ascii else _LETTER_LIMIT, options.keeps_symbols)
    units = kernels.find_units(data, end_offsets, roles, by_word)
    if by_word and has_token_lists:
        units = _insert_token_lists(units, documents, options)
    return units


def filter_units(units: Units, words: pa.Array, keeps_matches: bool) -> Units:
    """Return the units that are among `words` or, unless `keeps_matches`, the others."""
    data, offsets, document_ends = units
    is_match = pc.is_in(to_string_array(units), words).to_numpy(zero_copy_only=False)
    is_kept, lengths = is_match == keeps_matches, np.diff(offsets)
    return (
        data[: offsets[-1]][is_kept.repeat(lengths)],
        np.append(0, lengths[is_kept].cumsum()),
        np.append(0, is_kept.cumsum())[document_ends],
    )


def to_word_array(words: Sequence[str]) -> pa.Array:
    """Return the words as Arrow strings, encoded as documents are."""
    return to_string_array(_encode_token_lists([words]))


def to_string_array(units: Units) -> pa.Array:
    """Return the units as Arrow strings, without copying them."""
    data, offsets, _ = units
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def get_string_buffers(strings: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of Arrow strings without nulls, and the offset at which each ends."""
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return make_readonly_view(data), offsets[1:] - offsets[0]


def _encode_strings(strings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated UTF-8 bytes, and the offset at which each string ends."""
    encoded = [string.encode(errors="replace") for string in strings]
    end_offsets = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return np.frombuffer(b"".join(encoded), np.uint8), end_offsets


def _split_unspaced_text(
    texts: list[str], data: np.ndarray, end_offsets: np.ndarray, is_unigram: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return `_encode_strings` of the texts once their runs without spaces are split."""
    # The UTF-8 lead bytes of those scripts. 0xE2 starts punctuation, such as curly quotes.
    byte_indices = np.flatnonzero((data >= 0xE0) & (data != 0xE2))
    split_run, split_texts = partial(_split_unspaced_run, is_unigram=is_unigram), list(texts)
    for index in np.unique(np.searchsorted(end_offsets, byte_indices, side="right")).tolist():
        split_texts[index] = _compile_unspaced_pattern().sub(split_run, texts[index])
    return (data, end_offsets) if split_texts == texts else _encode_strings(split_texts)


@cache
def _compile_unspaced_pattern() -> re.Pattern[str]:
    """Return the pattern that matches a run of a script without spaces."""
    return re.compile(f"(?P<syllabic>[{SYLLABIC_LETTERS}]+)|[{ALPHABETIC_LETTERS}]+")


def _split_unspaced_run(match: re.Match[str], is_unigram: bool) -> str:
    """Separate the characters of a run and, for unigrams, add its 2-grams or 2- and 3-grams."""
    run = match[0]
    max_length = 1 if not is_unigram else 2 if match["syllabic"] else 3
    ngrams = (run[i : i + n] for n in range(1, max_length + 1) for i in range(len(run) - n + 1))
    return f" {' '.join(ngrams)} "


def _insert_token_lists(
    units: Units, documents: list[Document], options: TokenizerOptions
) -> Units:
    """Add the documents that are token lists to the units of those that are strings."""
    data, offsets, document_ends = units
    words = [data[start:stop].tobytes().decode() for start, stop in pairwise(offsets.tolist())]
    bounds = pairwise([0, *document_ends])
    return _encode_token_lists(
        [
            words[start:stop] if isinstance(d, str) else list(map(options.normalize_text, d))
            for d, (start, stop) in zip(documents, bounds, strict=True)
        ]
    )


def _encode_token_lists(token_lists: Sequence[Sequence[str]]) -> Units:
    """Return the tokens that are not empty."""
    tokens = list(filter(None, chain.from_iterable(token_lists)))
    data, end_offsets = _encode_strings(tokens)
    lengths = np.fromiter(
        (len(token_list) - token_list.count("") for token_list in token_lists), np.int64
    )
    return data.copy(), np.append(0, end_offsets), lengths.cumsum()


@cache
def _build_roles(code_point_limit: int, keeps_symbols: bool) -> np.ndarray:
    """Return the role, for `find_units`, of each code point below the limit."""
    categories = map(unicodedata.category, map(chr, range(code_point_limit)))
    is_letter = np.array([category[0] in "LMN" for category in categories])
    is_letter[ord("_")] = True
    roles = np.where(is_letter, kernels.LETTER, kernels.SEPARATOR).astype(np.uint8)
    for role, ranges in _SYMBOL_ROLES.items() if keeps_symbols else ():
        for bounds in (part.split("-") for part in ranges.split()):
            roles[int(bounds[0], 16) : int(bounds[-1], 16) + 1] = role
    return roles
