"""Encoders whose blocks contain word counts and tf-idf weights."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesnb._kernels.tfidf import compute_tfidf_weights
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import ArraySpec, Record, require_format
from bayesnb.data.blocks import Block, SparseBlock, select_positive_counts
from bayesnb.data.columns import read_documents
from bayesnb.data.custom_tokenizer import CustomTokenizer
from bayesnb.data.encoders.base import (
    Decoding,
    DerivedEncoder,
    EncodedColumns,
    Encoder,
    FeatureInfo,
    IndexedValues,
    IndexMap,
    look_up_numbers,
    merge_labels,
    validate_labels,
    validate_source,
    validate_words,
)
from bayesnb.data.table import Table
from bayesnb.data.tokenization import TokenizerOptions, count_tokens

MAX_NGRAM_LENGTH = 1000
_COMPARED_WORD_COUNT = 1000


@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    """Gives the counts of a vocabulary's words, or codes for their absence and presence."""

    format_key = "text"

    column: Hashable
    tokenizer: TokenizerOptions
    vocabulary: Sequence[str]
    is_presence: bool
    is_learned: bool

    @classmethod
    def from_table(
        cls, table: Table, column: Hashable, tokenizer: TokenizerOptions, is_presence: bool
    ) -> Self:
        """Learn the vocabulary. The table caches its counts, so it is tokenized only once."""
        tokens, block = count_tokens(read_documents(table.get_column(column)), tokenizer)
        order = pc.array_sort_indices(tokens).to_numpy()
        encoder = cls(column, tokenizer, tuple(tokens.take(order).to_pylist()), is_presence, True)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        is_empty = np.diff(block.indptr) == 0
        block = replace(block, indices=ranks[block.indices], missing_row_mask=is_empty)
        table.cache[encoder] = encoder._wrap_counts(block, np.zeros(len(block)))
        return encoder

    def describe_features(self) -> FeatureInfo:
        info = FeatureInfo("tokens", (self.column,), self.vocabulary, None, self.is_learned, True)
        if not self.is_presence:
            return info
        is_learned = np.tile([False, self.is_learned], len(self.vocabulary))
        categories = [(False, True)] * len(self.vocabulary)
        return replace(info, kind="categorical", categories=categories, is_learned=is_learned)

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        indices = dict(zip(self.vocabulary, range(len(self.vocabulary)), strict=True))
        if self.is_learned:
            return indices
        normalized = {self.tokenizer.normalize_text(str(w)): index for w, index in indices.items()}
        return normalized | indices if self.tokenizer.custom else normalized

    def encode_table(self, table: Table) -> EncodedColumns:
        tokens, found = count_tokens(read_documents(table.get_column(self.column)), self.tokenizer)
        token_indices = map(self._word_indices.get, tokens.to_pylist(), repeat(-1))
        indices = np.fromiter(token_indices, np.int32, len(tokens))[found.indices]
        is_known, is_empty = indices >= 0, np.diff(found.indptr) == 0
        indptr = np.concatenate([[0], np.cumsum(is_known)])[found.indptr]
        fill_values = np.zeros(len(self.vocabulary))
        block = SparseBlock(
            indptr, indices[is_known], found.values[is_known], fill_values, is_empty
        )
        return self._wrap_counts(block, found.sum_by_row(found.values * ~is_known))

    def _wrap_counts(self, block: SparseBlock, unknown_word_counts: np.ndarray) -> EncodedColumns:
        if self.is_presence:
            absence_codes = np.arange(0, 2 * len(self.vocabulary), 2, dtype=np.int32)
            block = replace(block, values=2 * block.indices + 1, fill_values=absence_codes)
        return EncodedColumns(block, len(block.values) / max(len(block), 1), unknown_word_counts)

    @cached_property
    def _words(self) -> pa.Array:
        return pa.array(map(str, self.vocabulary), pa.large_string())

    @cached_property
    def _can_join_words(self) -> bool:
        """Whether the tokenizer recovers words that are joined by spaces, as a stemmer may not."""
        if not self.tokenizer.custom or self.tokenizer.ngram_range != (1, 1):
            return True
        return self.tokenizer.custom.preserves_words(self.vocabulary)

    def decode_block(self, block: Block, decoding: Decoding) -> list[IndexedValues]:
        """Return each row's tokens in random order, as a list or joined by spaces."""
        if self.is_presence:
            block = look_up_numbers(block, np.tile([0.0, 1.0], len(self.vocabulary)))
        block = select_positive_counts(block)
        counts = block.values.astype(np.intp)
        tokens, offsets = np.repeat(block.indices, counts), np.append(0, counts.cumsum())
        if decoding.rng:
            keys = np.repeat(block.row_indices, counts) + decoding.rng.random(len(tokens)) / 2
            tokens = tokens[np.argsort(keys)]
        documents = pa.LargeListArray.from_arrays(offsets[block.indptr], self._words.take(tokens))
        if self.column not in decoding.token_list_columns and self._can_join_words:
            documents = pc.binary_join(documents, pa.scalar(" ", pa.large_string()))
        return [IndexedValues(documents.to_pylist(), np.arange(len(block)))]

    def _has_same_tokenizer(self, other: Self) -> bool:
        first, second = self.tokenizer.custom, other.tokenizer.custom
        if first and second and first.function is not second.function:
            words = self.vocabulary[:: len(self.vocabulary) // _COMPARED_WORD_COUNT + 1]
            if first.compute_digest(words, False) != second.compute_digest(words, False):
                return False
        return self.tokenizer == other.tokenizer

    def select_features(self, feature_indices: np.ndarray) -> tuple[Self, IndexMap]:
        vocabulary = tuple(map(self.vocabulary.__getitem__, feature_indices.tolist()))
        return replace(self, vocabulary=vocabulary), {"feature": feature_indices}

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        if not self._has_same_tokenizer(other):
            raise ValueError(
                f"The models must tokenize column {self.column!r} alike; got {self.tokenizer} and "
                f"{other.tokenizer}. Refit one of them, or use partial_fit."
            )
        if self.vocabulary == other.vocabulary:
            return self, {}, {}
        # Sorting two sorted runs is one merge.
        vocabulary = tuple(sorted(dict.fromkeys([*self.vocabulary, *other.vocabulary])))
        own_indices, other_indices = merge_labels(self.vocabulary, other.vocabulary, vocabulary)
        merged = replace(self, vocabulary=vocabulary)
        return merged, {"feature": own_indices}, {"feature": other_indices}

    def to_record(self) -> Record:
        return Record(
            {
                "column": self.column,
                "analyzer": self.tokenizer.analyzer,
                "ngram_range": self.tokenizer.ngram_range,
                "splits_unspaced_text": self.tokenizer.splits_unspaced_text,
                "keeps_symbols": self.tokenizer.keeps_symbols,
                "stop_words": self.tokenizer.stop_words,
                "tokenizer": self.tokenizer.custom and self.tokenizer.custom.function,
                "vocabulary": self.vocabulary,
                "is_presence": self.is_presence,
                "is_learned": self.is_learned,
            }
        )

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        options = record.options
        analyzer, (shortest, longest) = options["analyzer"], options["ngram_range"]
        is_integral = type(shortest) is type(longest) is int
        has_range = is_integral and 1 <= shortest <= longest <= MAX_NGRAM_LENGTH
        require_format(has_range, "ngram_range must be two increasing integers")
        require_format(analyzer in ("word", "char"), "analyzer must be 'word' or 'char'")
        # A migrated version 1 file lacks the options that have a default here.
        function = options.get("tokenizer")
        require_format(function is None or callable(function), "tokenizer must be null or tagged")
        tokenizer = TokenizerOptions(
            analyzer,
            (shortest, longest),
            bool(options["splits_unspaced_text"]),
            bool(options.get("keeps_symbols", False)),
            validate_words(options.get("stop_words", ()), "stop_words"),
            None if function is None else CustomTokenizer(function),
        )
        return cls(
            options["column"],
            tokenizer,
            validate_labels(options["vocabulary"], "vocabulary"),
            bool(options["is_presence"]),
            bool(options["is_learned"]),
        )


@dataclass(frozen=True, eq=False)
class TfidfEncoder(DerivedEncoder):
    """Gives (1 + log count) × idf weight, with each row scaled to one Euclidean norm."""

    format_key = "tfidf"
    array_specs = {"idf_weights": ArraySpec(("feature",), minimum=0)}

    idf_weights: np.ndarray
    """Zero for a word to ignore, such as one that no training row contains."""
    row_norm: float

    def describe_features(self) -> FeatureInfo:
        return self.source.info

    def transform_block(self, block: Block) -> SparseBlock:
        block = select_positive_counts(block)
        entries = block.indptr, block.indices, block.values
        return replace(
            block, values=compute_tfidf_weights(*entries, self.idf_weights, self.row_norm)
        )

    def to_record(self) -> Record:
        return Record({"row_norm": self.row_norm}, {"idf_weights": self.idf_weights})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        row_norm = record.options["row_norm"]
        require_format(0 < row_norm < 1e9, "row_norm must be a positive number")
        return cls(validate_source(source, "tokens"), record.arrays["idf_weights"], float(row_norm))


def normalize_rows(block: SparseBlock, values: np.ndarray, row_norm: float) -> SparseBlock:
    """Return the block with `values`, scaled so that each row has the Euclidean norm `row_norm`."""
    scales = divide_or_default(np.asarray(row_norm), np.sqrt(block.sum_by_row(values * values)))
    return replace(block, values=values * np.repeat(scales, np.diff(block.indptr)))
