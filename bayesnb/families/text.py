"""Free text, as multinomial counts of its words or as their Bernoulli presence."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np

from bayesnb._utils.arrays import subtract_and_clip
from bayesnb._utils.records import Arrays, ArraySpec, ArraySpecs
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.custom_tokenizer import CustomTokenizer, TokenizerFunction
from bayesnb.data.encoders import Encoder, FeatureInfo, TextEncoder
from bayesnb.data.encoders.base import FeatureKind
from bayesnb.data.encoders.text import MAX_NGRAM_LENGTH
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.data.tokenization import TokenizerOptions
from bayesnb.families import vocabulary as selection
from bayesnb.families.base import Family, Posterior
from bayesnb.families.categorical import Bernoulli, BernoulliPosterior, resolve_beta_prior
from bayesnb.families.elicitation import compute_concentrations
from bayesnb.families.multinomial import Multinomial, MultinomialPosterior
from bayesnb.families.priors import Prior, PriorResolver, validate_declared_labels

_STATISTICS_SPECS = {
    **Multinomial.statistics_specs,
    "document_weight": ArraySpec(("class",), minimum=0),
}
_MIN_DF_SPECS = {
    "document_frequency": ArraySpec(("feature",), minimum=0),
    "row_weight": ArraySpec(("class",), minimum=0),
}


@dataclass(frozen=True, repr=False)
class Text(Family):
    """A column of free text or of token lists, as a bag of words.

    Parameters
    ----------
    alpha : float or mapping, default=1
        Pseudo-count of each word: a number, or a mapping by class, by word or by both.
    ngram_range : tuple of int, default=(1, 1)
        The shortest and the longest n-gram.
    analyzer : {"word", "char"}, default="word"
        Whether n-grams consist of words or of characters.
    presence : bool, default=False
        If True, each word is ``Bernoulli(alpha, beta)``. Otherwise counts are `Multinomial`.
    beta : float or mapping, default=1
        Pseudo-count of each word's absence, used with `presence`.
    vocabulary : sequence of str, optional
        Declares the words. By default they are learned from the data. With it, `min_df` and
        `max_features` are ignored.
    tokenizer : callable, optional
        Splits a lowercased text into a list of words. A model file does not contain it, so
        `bayesnb.load` must be given it again.
    stop_words : "english" or list of str, optional
        Words that are removed before n-grams are formed. "english" is scikit-learn's list.
    min_df : int or float, default=1
        A learned word must be in this many rows, or as a float in this fraction of the rows. A row
        of weight k counts as k rows.
    max_features : int, optional
        Keeps this many learned words, of highest total count. Ties are in code point order.

    References
    ----------
    McCallum and Nigam, "A comparison of event models for naive Bayes text classification", 1998.
    """

    format_key = "text"
    likelihood_name = "multinomial"
    reads_text = True

    alpha: Prior = 1.0
    ngram_range: tuple[int, int] = (1, 1)
    analyzer: Literal["word", "char"] = "word"
    presence: bool = False
    beta: Prior = 1.0
    vocabulary: Sequence[str] | None = None
    tokenizer: TokenizerFunction | None = None
    stop_words: Literal["english"] | Collection[str] | None = None
    min_df: int | float = 1
    max_features: int | None = None

    def _get_comparison_key(self) -> tuple[Any, ...]:
        """A copy of a tokenizer equals it, and `min_df` means one row as 1 but all rows as 1.0."""
        key = Family._get_comparison_key(replace(self, tokenizer=None))
        return *key, self._custom_tokenizer, isinstance(self.min_df, Integral)

    @classmethod
    def from_moments(cls, probabilities: Prior, prior_sample_size: Prior, **options: Any) -> Self:
        """Return the prior of having seen some text with these word frequencies.

        Parameters
        ----------
        probabilities : mapping
            By word, or by class and then by word. They sum to 1, and declare the vocabulary.
        prior_sample_size : float or mapping
            The prior's worth in tokens of each class.
        **options
            `ngram_range`, `analyzer`, `tokenizer` and `stop_words`.

        Returns
        -------
        family : Text
        """
        if unknown := options.keys() - {"ngram_range", "analyzer", "tokenizer", "stop_words"}:
            raise ValueError(
                "Text.from_moments accepts the options ngram_range, analyzer, tokenizer and "
                f"stop_words; got {unknown}."
            )
        alpha, words = compute_concentrations(cls, probabilities, prior_sample_size)
        return cls(alpha, vocabulary=tuple(map(str, words)), **options)

    @property
    def _custom_tokenizer(self) -> CustomTokenizer | None:
        return None if self.tokenizer is None else CustomTokenizer(self.tokenizer)

    @property
    def _has_min_df(self) -> bool:
        is_default = isinstance(self.min_df, Integral) and self.min_df == 1
        return self.vocabulary is None and not is_default

    @property
    def statistics_specs(self) -> ArraySpecs:  # type: ignore[override]
        return _STATISTICS_SPECS | _MIN_DF_SPECS if self._has_min_df else _STATISTICS_SPECS

    @property
    def prior_specs(self) -> ArraySpecs:  # type: ignore[override]
        return (Bernoulli if self.presence else Multinomial).prior_specs

    @property
    def feature_kinds(self) -> tuple[FeatureKind, ...]:  # type: ignore[override]
        return (Bernoulli if self.presence else Multinomial).feature_kinds

    def get_prior_names(self) -> list[str]:
        return ["alpha", "beta"]

    def validate_options(self) -> Self:
        if self.analyzer not in ("word", "char"):
            raise ValueError(f"Text.analyzer must be 'word' or 'char'; got {self.analyzer!r}.")
        lengths = tuple(self.ngram_range) if isinstance(self.ngram_range, Iterable) else ()
        is_pair = len(lengths) == 2 and all(isinstance(length, Integral) for length in lengths)
        if not (is_pair and 1 <= lengths[0] <= lengths[1] <= MAX_NGRAM_LENGTH):
            raise ValueError(
                f"Text.ngram_range must be two increasing integers from 1 to {MAX_NGRAM_LENGTH:,}, "
                f"such as (1, 2); got {self.ngram_range!r}."
            )
        if not (self.tokenizer is None or callable(self.tokenizer)):
            raise ValueError(
                "Text.tokenizer must be a Python function from a string to its tokens, such as "
                f"str.split; got {self.tokenizer!r}."
            )
        for name in "tokenizer", "stop_words":
            if self.analyzer == "char" and (value := getattr(self, name)) is not None:
                raise ValueError(
                    f"Text.{name} must be None with analyzer='char', which has no words; got "
                    f"{value!r:.80}. Remove it, or use analyzer='word'."
                )
        return replace(
            super().validate_options(),
            ngram_range=(int(lengths[0]), int(lengths[1])),
            vocabulary=validate_declared_labels(self.vocabulary, "Text.vocabulary"),
            stop_words=selection.validate_stop_words(self.stop_words),
            min_df=selection.validate_min_df(self.min_df),
            max_features=selection.validate_max_features(self.max_features),
        )

    def split_columns(self, table: Table, columns: Columns) -> list[Columns]:
        return [(column,) for column in columns]

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        tokenizer = previous.tokenizer if isinstance(previous, TextEncoder) else None
        tokenizer = tokenizer or TokenizerOptions(
            self.analyzer,
            self.ngram_range,
            splits_unspaced_text=self.vocabulary is None,
            stop_words=selection.resolve_stop_words(self.stop_words),
            custom=self._custom_tokenizer,
        )
        if self.vocabulary is None:
            return TextEncoder.from_table(table, columns[0], tokenizer, bool(self.presence))
        return previous or TextEncoder(
            columns[0], tokenizer, self.vocabulary, bool(self.presence), False
        )

    def compute_statistics(
        self, block: SparseBlock, row_weights: RowWeights, info: FeatureInfo
    ) -> Arrays:
        """`document_weight` is the weight of each class's rows that contain any token.

        `row_weight` is that of all its rows, and `document_frequency` that of a word's rows.
        """
        weights = block.zero_missing_rows(row_weights.weights)
        document_weight = np.bincount(row_weights.class_indices, weights, row_weights.class_count)
        if self.presence:
            block = replace(block, values=(block.values >= 0).astype(float))
        statistics = Multinomial().compute_statistics(block, row_weights, info)
        statistics["document_weight"] = document_weight.astype(float)
        if self._has_min_df:
            entry_weights = row_weights.weights[block.row_indices]
            frequency = np.bincount(block.indices, entry_weights, info.feature_count)
            statistics["document_frequency"] = frequency.astype(float)
            statistics["row_weight"] = row_weights.class_totals.astype(float)
        return statistics

    def get_min_document_weight(self, statistics: Arrays) -> float:
        if not self._has_min_df:
            return 0.0
        if isinstance(self.min_df, Integral):
            return float(self.min_df)
        return float(self.min_df * selection.round_sums(statistics["row_weight"].sum()))

    def get_max_feature_count(self) -> int | None:
        return self.max_features if self.vocabulary is None else None

    def select_vocabulary(self, statistics: Arrays) -> np.ndarray | None:
        if not self._has_min_df and self.get_max_feature_count() is None:
            return None
        totals = statistics["count"].sum(axis=0)
        is_eligible = totals > 0
        if self._has_min_df:
            is_eligible &= self._compute_spare_weights(statistics) >= 0
        return selection.select_frequent_words(totals, is_eligible, self.max_features)

    def _compute_spare_weights(self, statistics: Arrays) -> np.ndarray:
        """Return by how much each word's document frequency exceeds `min_df`."""
        frequency = selection.round_sums(statistics["document_frequency"])
        return frequency - self.get_min_document_weight(statistics)

    def validate_statistics(self, statistics: Arrays, info: FeatureInfo) -> None:
        selected = self.select_vocabulary(statistics)
        if self._has_min_df and info.feature_count and selected is not None and not len(selected):
            raise ValueError(
                f"Text.min_df must leave a word in column {info.columns[0]!r}; got "
                f"{self.min_df!r}, but no word is in more than "
                f"{statistics['document_frequency'].max():g} of "
                f"{statistics['row_weight'].sum():g} rows. Lower min_df."
            )

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        if self.presence:
            return {"alpha": resolve_beta_prior(self, resolver)}
        return {"alpha": resolver.resolve(self, "alpha")}

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays:
        return {"alpha": prior["alpha"] * strength}

    def compute_posterior(self, statistics: Arrays, prior: Arrays, info: FeatureInfo) -> Posterior:
        count, spare_weights = statistics["count"], None
        if self._has_min_df:
            spare_weights = np.maximum(self._compute_spare_weights(statistics), 0.0)
        if not self.presence:
            word_statistics = {"count": count, "document_count": statistics["document_count"]}
            return MultinomialPosterior(Multinomial(), word_statistics, prior, info, spare_weights)
        absent_count = subtract_and_clip(statistics["document_weight"][:, None], count)
        pairs = np.stack([absent_count, count], axis=-1).reshape(len(count), -1)
        if spare_weights is not None:
            spare_weights = np.insert(spare_weights, np.arange(info.feature_count), np.inf)
        return BernoulliPosterior(Bernoulli(), {"count": pairs}, prior, info, spare_weights)
