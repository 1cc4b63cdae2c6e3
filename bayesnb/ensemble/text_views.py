"""The views of a text column, or of counts that share a total."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesnb.data.blocks import select_positive_counts
from bayesnb.data.chunks import Chunk
from bayesnb.data.columns import Document, to_documents
from bayesnb.data.encoders import Encoder, NgramEncoder, TextEncoder, TfidfEncoder
from bayesnb.data.encoders.ngrams import NgramOptions, count_distinct_documents
from bayesnb.data.tokenization import TokenizerOptions, count_characters
from bayesnb.ensemble.options import ViewOptions
from bayesnb.ensemble.text_cooccurrence import estimate_cooccurrence
from bayesnb.ensemble.text_families import TfidfMultinomial
from bayesnb.ensemble.views import View
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel

_ROW_NORM, _TFIDF_UNIT, _IDF_EXPONENT = 10.0, 0.3, 0.75
_SMOOTH, _SHARP = TfidfMultinomial(strength=2.0), TfidfMultinomial(strength=0.3)
_COMPLEMENT, _CENTROID = replace(_SHARP, scoring="complement"), replace(_SHARP, scoring="centroid")
_WORD_FAMILIES = {
    "smooth words": _SMOOTH,
    "smooth words, short rows": replace(_SMOOTH, length_exponent=0.5),
    "sharp words": _SHARP,
    "sharp words, short rows": replace(_SHARP, length_exponent=0.5),
    "complement words": _COMPLEMENT,
    "centroid words": _CENTROID,
}
_NGRAM_FAMILIES = {
    "word_pairs": {"word pairs": replace(_SMOOTH, scoring="complement")},
    "characters": {
        "sharp characters": _SHARP,
        "complement characters": _COMPLEMENT,
        "centroid characters": _CENTROID,
    },
}
# The pairs of a single document would disclose its text, and quotations of it would inflate their
# leave-one-out scores. The character n-grams disclose nothing that the vocabulary does not.
_MIN_DOCUMENT_COUNTS = {"word_pairs": 2, "characters": 1}
_MAX_NGRAM_PARAMETER_COUNT = 4_000_000
"""Classes × n-grams of one kind."""
_MAX_CHARACTER_COUNT = 2_500_000
"""Of the tuning sample. With more text than this, character views cost much and add little."""
_MAX_COPY_FACTOR = 3
# Idf weights let rare words dilute a common one that decides the class, such as a name's title.
_FREQUENT_ROW_FRACTION, _MIN_FREQUENT_DOCUMENT_COUNT = 0.02, 3
_DEFAULT_TOKENIZER = TokenizerOptions("word", (1, 1), True)
_VARIANCE_SCALE, _ROW_VARIANCE, _COOCCURRENCE_VARIANCE = 1.0, 0.55, 22.0  # Set by simulation.


def build_text_views(
    model: FittedModel,
    source: Component,
    sample: Chunk,
    importance: np.ndarray,
    options: ViewOptions,
) -> list[View]:
    """Return the views of the words and, unless the user has chosen the features, of n-grams."""
    encoder, counts = source.encoder, source.statistics["count"]
    cooccurrence = estimate_cooccurrence(select_positive_counts(sample.get_block(encoder)), counts)
    row_variance = _ROW_VARIANCE + _COOCCURRENCE_VARIANCE * cooccurrence
    min_weight = source.family.get_min_document_weight(source.statistics)
    # With sample weights, a word can reach `min_df` in fewer rows.
    min_count = min(math.ceil(min_weight), int(source.statistics["document_count"].min()))
    builder = _ViewBuilder(
        source, sample, importance, len(model.classes), row_variance, max(min_count, 1)
    )
    unit = builder.compute_mean_entry_count(encoder) ** -0.5
    plain = View.from_source(source, "plain", source.family, encoder, False, unit)
    component = replace(plain.component, statistics=source.statistics, prior=source.prior)
    views = [replace(plain, component=component)]
    totals, row_count = counts.sum(axis=0), model.class_prior.counts.sum()
    idf_weights = compute_idf_weights(totals, row_count)
    views += builder.build_tfidf_views(encoder, idf_weights, _WORD_FAMILIES)
    if not isinstance(encoder, TextEncoder) or source.family.get_max_feature_count() is not None:
        return views
    if replace(encoder.tokenizer, stop_words=()) != _DEFAULT_TOKENIZER:
        return views
    # A word that `stop_words` or `min_df` removes must not return as part of an n-gram.
    words = encoder.tokenizer.stop_words, tuple(encoder.vocabulary) if min_weight else None
    documents = to_documents(sample.table.table.get_column(encoder.column).iloc[sample.rows])
    if options.dependence:
        views += builder.build_ngram_views(NgramOptions("word_pairs", *words), documents)
    if _is_small_corpus(documents):
        views += builder.build_ngram_views(NgramOptions("characters", *words), documents)
        is_frequent = totals >= _FREQUENT_ROW_FRACTION * row_count
        is_frequent &= source.statistics["document_count"] >= _MIN_FREQUENT_DOCUMENT_COUNT
        if is_frequent.any():
            families = {"frequent words": _SHARP}
            views += builder.build_tfidf_views(encoder, is_frequent.astype(float), families)
    return views


def compute_idf_weights(totals: np.ndarray, row_count: float) -> np.ndarray:
    inverse_frequencies = 1 + np.log((1 + row_count) / (1 + np.minimum(totals, row_count)))
    return np.where(totals > 0, inverse_frequencies**_IDF_EXPONENT, 0.0)


def _is_small_corpus(documents: list[Document]) -> bool:
    """Copies count once, so that they do not change the views, unless they are very many."""
    if count_characters(documents) > _MAX_COPY_FACTOR * _MAX_CHARACTER_COUNT:
        return False
    distinct = {d if isinstance(d, str) else "".join(d) for d in documents}
    return sum(map(len, distinct)) <= _MAX_CHARACTER_COUNT


@dataclass(frozen=True)
class _ViewBuilder:
    source: Component
    sample: Chunk
    importance: np.ndarray
    class_count: int
    row_variance: float
    min_document_count: int

    def compute_mean_entry_count(self, encoder: Encoder) -> float:
        entry_counts = np.diff(select_positive_counts(self.sample.get_block(encoder)).indptr)
        return max(float(np.average(entry_counts, weights=self.importance)), 1.0)

    def build_tfidf_views(
        self, encoder: Encoder, idf_weights: np.ndarray, families: Mapping[str, TfidfMultinomial]
    ) -> list[View]:
        tfidf = TfidfEncoder(encoder, idf_weights, _ROW_NORM)
        entry_count, views = self.compute_mean_entry_count(encoder), []
        for label, family in families.items():
            has_multinomial = replace(family, scoring="multinomial") in families.values()
            if family.scoring == "complement" and self.class_count <= 2 and has_multinomial:
                continue  # The complement of a class is the other class, so the two are equal.
            family = replace(
                family,
                typical_word_count=entry_count,
                row_norm=_ROW_NORM,
                min_document_count=max(family.min_document_count, self.min_document_count),
                is_tempered=True,
                variance_scale=_VARIANCE_SCALE * entry_count**0.5 / _ROW_NORM,
                row_variance=self.row_variance,
            )
            views.append(View.from_source(self.source, label, family, tfidf, False, _TFIDF_UNIT))
        return views

    def build_ngram_views(self, options: NgramOptions, documents: list[Document]) -> list[View]:
        """Select the sample's most frequent n-grams, without the labels, and return their views."""
        hashes, counts, document_count = count_distinct_documents(documents, options)
        parameter_counts = np.cumsum(np.bincount(counts)[::-1]) * self.class_count
        min_count_for_size = int(np.count_nonzero(parameter_counts > _MAX_NGRAM_PARAMETER_COUNT))
        min_count = max(
            min_count_for_size, _MIN_DOCUMENT_COUNTS[options.kind], self.min_document_count
        )
        selected = np.flatnonzero(counts >= min_count)
        if not len(selected):
            return []
        selected = selected[np.lexsort((hashes[selected], counts[selected]))]
        encoder = NgramEncoder(self.source.columns[0], options, hashes[selected].astype(np.float64))
        # The sample's table was opened before this encoder existed.
        self.sample.blocks[encoder] = encoder.encode_documents(documents)
        marginal_count = int(np.count_nonzero(counts == min_count))
        families = {
            label: replace(
                family, min_document_count=min_count, marginal_feature_count=marginal_count
            )
            for label, family in _NGRAM_FAMILIES[options.kind].items()
        }
        idf_weights = compute_idf_weights(counts[selected], document_count)
        return self.build_tfidf_views(encoder, idf_weights, families)
