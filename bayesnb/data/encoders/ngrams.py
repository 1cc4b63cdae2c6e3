"""An encoder of hashed word pairs or character n-grams."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb._kernels import ngrams as kernels
from bayesnb._kernels.tokenizer import count_document_tokens
from bayesnb._utils.records import ArraySpec, Record, require_format
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.columns import Document, Documents, read_documents, to_documents
from bayesnb.data.encoders.base import EncodedColumns, Encoder, FeatureInfo, validate_words
from bayesnb.data.table import Table
from bayesnb.data.tokenization import (
    TokenizerOptions,
    Units,
    count_characters,
    filter_units,
    get_string_buffers,
    map_document_slices,
    split_documents,
    to_string_array,
    to_word_array,
)

type NgramKind = Literal["word_pairs", "characters"]

_NGRAM_RANGES = {"word_pairs": (2, 2), "characters": (1, 1)}
_NGRAMS_PER_CHARACTER = {"word_pairs": 0.2, "characters": 3.0}
_LENGTH_SAMPLE_SIZE = 256


@dataclass(frozen=True)
class NgramOptions:
    """Which n-grams are formed, and from which words."""

    kind: NgramKind
    stop_words: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] | None = None
    """If it is given, other words are removed as stop words are."""

    @cached_property
    def _tokenizer(self) -> TokenizerOptions:
        return TokenizerOptions("word", _NGRAM_RANGES[self.kind], True, stop_words=self.stop_words)

    @cached_property
    def _vocabulary_array(self) -> pa.Array:
        return to_word_array(self.vocabulary or ())

    def find_words(self, documents: Documents) -> Units:
        words = split_documents(documents, self._tokenizer)
        if self.vocabulary is None:
            return words
        return filter_units(words, self._vocabulary_array, True)


@dataclass(frozen=True)
class _Ngrams:
    """Every occurrence of an n-gram in some documents."""

    words: Units
    hashes: np.ndarray
    word_indices: np.ndarray

    @classmethod
    def from_documents(cls, documents: Documents, options: NgramOptions) -> Self:
        words = options.find_words(documents)
        if options.kind == "word_pairs":
            return cls(words, *kernels.hash_word_pairs(*words))
        return cls(words, *kernels.hash_character_ngrams(*words[:2]))

    def count_by_document(self, is_selected: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.diff(np.searchsorted(self.word_indices[is_selected], self.words[2]), prepend=0)


def _hash_documents(documents: Documents, options: NgramOptions) -> tuple[np.ndarray, np.ndarray]:
    ngrams = _Ngrams.from_documents(documents, options)
    return ngrams.hashes, ngrams.count_by_document()


def count_distinct_documents(
    documents: list[Document], options: NgramOptions
) -> tuple[np.ndarray, np.ndarray, int]:
    """Find the n-grams of some documents, of which those with equal n-grams count as one.

    Returns
    -------
    hashes, document_counts : int64 ndarray of shape (ngram_count,)
        Each distinct n-gram's hash, and the number of distinct documents that contain it.
    distinct_document_count : int
    """
    parts = map_document_slices(partial(_hash_documents, options=options), documents)
    hashes, lengths = map(np.concatenate, zip(*parts, strict=True))
    running_sums = np.append(0, np.cumsum(hashes))  # They wrap around.
    is_distinct = ~pd.Index(np.diff(running_sums[np.cumsum(lengths)], prepend=0)).duplicated()
    codes, distinct_hashes = pd.factorize(hashes[is_distinct.repeat(lengths)])
    ends = np.cumsum(lengths[is_distinct])
    codes = codes.astype(np.int32)
    indices = count_document_tokens(codes, ends, len(distinct_hashes))[1]
    return distinct_hashes, np.bincount(indices), len(ends)


@dataclass(frozen=True, eq=False)
class NgramEncoder(Encoder):
    """Gives the counts of known word pairs, or of known character n-grams within words."""

    format_key = "ngrams"
    array_specs = {"hashes": ArraySpec(("feature",), minimum=0)}

    column: Hashable
    options: NgramOptions
    hashes: np.ndarray
    """By feature, as float64."""

    @property
    def kind(self) -> NgramKind:
        return self.options.kind

    def describe_features(self) -> FeatureInfo:
        return FeatureInfo("tokens", (self.column,), range(len(self.hashes)), None, True, True)

    @cached_property
    def _hash_table(self) -> np.ndarray:
        return kernels.build_hash_table(self.hashes)

    def encode_table(self, table: Table) -> EncodedColumns:
        """Defer the work to each slice of rows, because n-grams can outweigh their text."""
        column = table.get_column(self.column)
        sample = to_documents(column.iloc[:: len(column) // _LENGTH_SAMPLE_SIZE + 1])
        mean_length = count_characters(sample) / max(len(sample), 1)
        return EncodedColumns(
            _NgramBlockSource(self, column), mean_length * _NGRAMS_PER_CHARACTER[self.kind]
        )

    def encode_documents(self, documents: Documents) -> SparseBlock:
        count_ngrams = self._count_pairs if self.kind == "word_pairs" else self._count_characters
        parts = map_document_slices(count_ngrams, documents)
        arrays = map(np.concatenate, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        entry_counts, indices, counts = arrays
        indptr = np.append(0, np.cumsum(entry_counts))
        return SparseBlock(indptr, indices, counts, np.zeros(len(self.hashes)))

    def _count_pairs(self, documents: Documents) -> tuple[np.ndarray, ...]:
        """Return each document's entry count, and each entry's feature and count."""
        ngrams = _Ngrams.from_documents(documents, self.options)
        codes = kernels.look_up_hashes(self._hash_table, ngrams.hashes)
        ends = np.cumsum(ngrams.count_by_document(codes >= 0))
        return count_document_tokens(codes[codes >= 0], ends, len(self.hashes))

    def _count_characters(self, documents: Documents) -> tuple[np.ndarray, ...]:
        """As `_count_pairs`. Each distinct word's n-grams are looked up once."""
        words = self.options.find_words(documents)
        encoded = to_string_array(words).dictionary_encode()
        data, end_offsets = get_string_buffers(encoded.dictionary)
        hashes, word_indices = kernels.hash_character_ngrams(data.copy(), np.append(0, end_offsets))
        codes = kernels.look_up_hashes(self._hash_table, hashes)
        starts = np.searchsorted(word_indices[codes >= 0], np.arange(len(end_offsets) + 1))
        by_word = pa.LargeListArray.from_arrays(starts, codes[codes >= 0]).take(encoded.indices)
        ends = by_word.offsets.to_numpy()[words[2]]
        return count_document_tokens(by_word.values.to_numpy(), ends, len(self.hashes))

    def list_occurrences(
        self, documents: list[Document]
    ) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """Return the row, the feature and the word or word pair of each known n-gram."""
        ngrams = _Ngrams.from_documents(documents, self.options)
        codes = kernels.look_up_hashes(self._hash_table, ngrams.hashes)
        is_known, words = codes >= 0, to_string_array(ngrams.words)
        labels = words.take(word_indices := ngrams.word_indices[is_known])
        if self.kind == "word_pairs":
            space = pa.scalar(" ", labels.type)
            labels = pc.binary_join_element_wise(labels, words.take(word_indices + 1), space)
        row_indices = np.arange(len(documents)).repeat(ngrams.count_by_document(is_known))
        return row_indices, codes[is_known], labels

    def to_record(self) -> Record:
        options = {
            "column": self.column,
            "ngram_kind": self.kind,
            "stop_words": self.options.stop_words,
            "vocabulary": self.options.vocabulary,
        }
        return Record(options, {"hashes": self.hashes})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        kind, hashes = record.options["ngram_kind"], record.arrays["hashes"]
        require_format(kind in _NGRAM_RANGES, f"ngram_kind must be one of {list(_NGRAM_RANGES)}")
        is_hash = (hashes < 2**kernels.HASH_BIT_COUNT) & (hashes == np.floor(hashes))
        require_format(
            is_hash.all() and pd.Index(hashes).is_unique,
            f"hashes must be distinct integers below 2**{kernels.HASH_BIT_COUNT}",
        )
        vocabulary = record.options["vocabulary"]
        options = NgramOptions(
            kind,
            validate_words(record.options["stop_words"], "stop_words"),
            None if vocabulary is None else validate_words(vocabulary, "vocabulary"),
        )
        return cls(record.options["column"], options, hashes)


@dataclass(frozen=True)
class _NgramBlockSource:
    encoder: NgramEncoder
    column: pd.Series

    def __getitem__(self, rows: slice) -> SparseBlock:
        return self.encoder.encode_documents(read_documents(self.column.iloc[rows]))
