"""Tempered expectation maximization (EM) of a multinomial over tf-idf weights.

References
----------
Nigam, McCallum, Thrun and Mitchell, "Text classification from labeled and unlabeled documents
using EM", Machine Learning 39, 2000.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from bayesnb.data.blocks import SparseBlock, select_positive_counts
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.encoders import Encoder, TextEncoder, TfidfEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table, concatenate_tables
from bayesnb.ensemble.joint.weights import JointPrior, JointScores
from bayesnb.ensemble.log_linear import UNLABELED_LABEL, LogLinearPool
from bayesnb.ensemble.text_families import TfidfMultinomial
from bayesnb.ensemble.text_views import compute_idf_weights
from bayesnb.ensemble.tuning_set import TuningSet
from bayesnb.ensemble.unlabeled.base import HeldOutRows, Learner, compute_responsibilities
from bayesnb.ensemble.unlabeled.weights import Blend, BlendPrior
from bayesnb.ensemble.views import View
from bayesnb.families import Family
from bayesnb.model.fitted_model import FittedModel

_MIN_DOCUMENT_COUNT = 3
"""A rarer word connects too few rows to help, and may identify one."""
_MAX_PARAMETER_COUNT = 2_000_000
_ROW_NORM, _PRIOR_STRENGTH, _LABELED_WEIGHT = 10.0, 0.5, 2.0
_INITIAL_WEIGHT, _WEIGHT_GROWTH = 0.02, 1.6
_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE = 0.6, 0.45
_EARLY_STEP_COUNT, _FREE_STEP_COUNT, _STEP_COUNT = 2, 10, 18
_FREE_CONSTRAINT = 0.15
_VARIANCE_SCALE, _ROW_VARIANCE, _RELATIVE_ERROR = 0.15, 1.0, 0.25  # Set by simulation.


@dataclass(frozen=True)
class _State:
    """One iterate of EM."""

    counts: np.ndarray
    """Words × classes, with the prior's."""
    scores: np.ndarray
    """Unlabelled rows × classes, centered over the classes."""
    step: int

    @property
    def scale(self) -> float:
        return float(self.scores.std()) + 1e-6


@dataclass(frozen=True)
class TextModel:
    counts: np.ndarray
    """Words × classes, with the prior's."""
    scale: float
    """The standard deviation of the unlabelled rows' scores."""


def _compute_coefficients(counts: np.ndarray) -> np.ndarray:
    return np.log(counts / counts.sum(axis=0, dtype=np.float64).astype(counts.dtype))


@dataclass(frozen=True, eq=False)
class TextLearner(Learner[list[TextModel]]):
    """Its candidates are an early iterate, and one each with free and with fixed proportions."""

    prior = BlendPrior(
        median_exponents=(1.3, 2.0, 2.0),
        weight_prior=JointPrior(8.5, 0.3, 0.15, 0.5),
        log_odds=-6.0,
        log_odds_per_separation=12.0,
        log_odds_per_gain=0.4,
    )

    views: Sequence[View]
    """All supervised views."""
    source_name: str
    encoder: TfidfEncoder
    document_counts: np.ndarray
    labeled: csr_array
    unlabeled: csr_array
    row_weights: RowWeights
    class_probabilities: np.ndarray

    @classmethod
    def from_rows(
        cls,
        views: Sequence[View],
        source: View,
        tuning_set: TuningSet,
        unlabeled: Table,
        class_probabilities: np.ndarray,
    ) -> Self | None:
        """Select and weight the words without the labels. Return None if none recurs."""
        table = concatenate_tables([_get_table(tuning_set.chunk), unlabeled])
        encoder = source.component.encoder.root
        is_learned = isinstance(encoder, TextEncoder) and encoder.is_learned
        if isinstance(encoder, TextEncoder) and is_learned:
            encoder = TextEncoder.from_table(table, encoder.column, encoder.tokenizer, False)
        block = select_positive_counts(_encode_table(table, encoder).get_block(encoder))
        document_counts = np.bincount(block.indices, minlength=block.shape[1])
        order = np.argsort(-document_counts, kind="stable")
        if is_learned:
            order = _select_words(source.component.family, encoder, block, order)
        order = order[: _MAX_PARAMETER_COUNT // len(class_probabilities)]
        kept = np.sort(order[document_counts[order] >= _MIN_DOCUMENT_COUNT])
        if len(kept) < 2:
            return None
        idf_weights = np.zeros(len(document_counts))
        idf_weights[kept] = compute_idf_weights(document_counts[kept], table.row_count)
        tfidf = TfidfEncoder(encoder, idf_weights, _ROW_NORM)
        rows = csr_array(tfidf.transform_block(block).to_csr()[:, kept], dtype=np.float32)
        if isinstance(encoder, TextEncoder) and is_learned:
            encoder = encoder.select_features(kept)[0]
            tfidf = TfidfEncoder(encoder, idf_weights[kept], _ROW_NORM)
        # A row without a known word would only dilute the proportions.
        others = rows[len(tuning_set) :]
        others = others[np.diff(others.indptr) > 0]
        if not others.shape[0]:
            return None
        return cls(
            views,
            source.info.source_name,
            tfidf,
            document_counts[kept],
            rows[: len(tuning_set)],
            others,
            replace(tuning_set.row_weights, weights=tuning_set.effective_weights),
            class_probabilities,
        )

    def _compute_weight_mask(self, views: Sequence[View]) -> np.ndarray:
        is_own = [view.info.source_name == self.source_name for view in views]
        return np.repeat(is_own, [view.weight_count for view in views])

    @cached_property
    def _feature_indices(self) -> np.ndarray:
        return np.flatnonzero(self.encoder.idf_weights)

    @cached_property
    def _alpha(self) -> np.ndarray:
        """Words × 1, in proportion to the frequencies in all rows."""
        totals = self.labeled.sum(axis=0) + self.unlabeled.sum(axis=0)
        return totals[:, None] * np.float32(_PRIOR_STRENGTH / len(self.class_probabilities))

    @cached_property
    def _squares(self) -> csr_array:
        return self.unlabeled.power(2)

    def fit_models(self, row_indices: np.ndarray) -> list[TextModel]:
        weights = _LABELED_WEIGHT * self.row_weights[row_indices].weight_matrix.T
        fixed_counts = self.labeled[row_indices].T @ weights.astype(np.float32) + self._alpha

        def iterate_until(state: _State, last_step: int, constraint: float) -> _State:
            while state.step < last_step:
                state = self._update_state(state, fixed_counts, constraint)
            return state

        scores = self.unlabeled @ _compute_coefficients(fixed_counts)
        initial = _State(fixed_counts, scores - scores.mean(axis=1, keepdims=True), 0)
        early = iterate_until(initial, _EARLY_STEP_COUNT, 0.5)
        states = (
            early,
            iterate_until(early, _FREE_STEP_COUNT, _FREE_CONSTRAINT),
            iterate_until(early, _STEP_COUNT, 1.0),
        )
        return [TextModel(state.counts, state.scale) for state in states]

    def _update_state(self, state: _State, fixed_counts: np.ndarray, constraint: float) -> _State:
        """Naive Bayes is overconfident, so scores are standardized before the softmax."""
        cooling = (_FINAL_TEMPERATURE / _INITIAL_TEMPERATURE) ** (state.step / _STEP_COUNT)
        scales = (state.scale + state.scores.std(axis=1, keepdims=True)) / 2
        likelihoods = softmax(state.scores / (scales * _INITIAL_TEMPERATURE * cooling), axis=1)
        shares = compute_responsibilities(
            likelihoods.astype(float), self.class_probabilities, constraint
        )
        shares *= min(1.0, _INITIAL_WEIGHT * _WEIGHT_GROWTH**state.step)
        shares = shares.astype(np.float32)
        counts = fixed_counts + self.unlabeled.T @ shares
        scores = self.unlabeled @ _compute_coefficients(counts)
        # A row's own counts would hold it in its class. This removes them, to first order.
        scores -= shares * (self._squares @ (1 / counts))
        return _State(counts, scores - scores.mean(axis=1, keepdims=True), state.step + 1)

    def score_rows(self, models: list[TextModel], rows: HeldOutRows) -> JointScores:
        block = _encode_table(_get_table(rows.chunk), self.encoder).get_block(self.encoder)
        x = select_positive_counts(block).to_csr()[:, self._feature_indices]
        scores = np.stack([(x @ _compute_coefficients(m.counts)).T / m.scale for m in models], 1)
        source_logits = rows.sum_views(self._compute_weight_mask(self.views))
        return JointScores(rows.logits - source_logits, source_logits, scores, is_compressed=False)

    def add_models(self, model: FittedModel, models: list[TextModel], blend: Blend) -> FittedModel:
        pool = model.combination
        assert isinstance(pool, LogLinearPool)
        indices, views = blend.candidate_indices, pool.get_views(model)
        scales = np.array([candidate.scale for candidate in models])
        new_weights = (blend.weights[1:] * blend.exponents / scales)[indices]
        # The views of one source must be adjacent.
        mask = self._compute_weight_mask(views)
        positions = np.full(len(indices), np.flatnonzero(mask)[-1] + 1)
        end = max(i for i, v in enumerate(views, 1) if v.info.source_name == self.source_name)
        views[end:end] = [self._build_view(index, models[index]) for index in indices]
        mean = pool.weights.mean * np.where(mask, blend.weights[0], 1.0)
        factor = np.insert(pool.weights.covariance_factor, positions, 0.0, axis=0)
        errors = np.insert(np.zeros(len(mask)), positions, _RELATIVE_ERROR)
        weights = replace(
            pool.weights,
            mean=np.insert(mean, positions, new_weights, axis=1),
            covariance_factor=np.column_stack([factor, errors]),
        )
        return replace(
            model,
            components=tuple(view.component for view in views),
            combination=replace(pool, view_infos=tuple(v.info for v in views), weights=weights),
        )

    def _build_view(self, index: int, model: TextModel) -> View:
        """Inferred labels are not observations, so the counts are scaled to the labelled rows'.

        That changes the variances, and not the predictive.
        """
        fraction = self.row_weights.weights.sum() * self.labeled.sum() / len(self.row_weights)
        fraction = max(fraction, _ROW_NORM) / model.counts.sum(dtype=np.float64)
        count, alpha = np.zeros((2, model.counts.shape[1], len(self.encoder.idf_weights)))
        # A word of positive count is known, even if the subtraction rounds to zero.
        count[:, self._feature_indices] = fraction * (model.counts - 0.999 * self._alpha).T
        alpha[:, self._feature_indices] = fraction * 0.999 * self._alpha.T
        document_count = np.zeros(count.shape[1])
        document_count[self._feature_indices] = self.document_counts
        word_count = self.unlabeled.nnz / self.unlabeled.shape[0]
        family = TfidfMultinomial(
            strength=_PRIOR_STRENGTH,
            typical_word_count=word_count,
            row_norm=_ROW_NORM,
            is_tempered=True,
            variance_scale=_VARIANCE_SCALE * word_count**0.5 / _ROW_NORM,
            row_variance=_ROW_VARIANCE,
        )
        source = next(view for view in self.views if view.info.source_name == self.source_name)
        component = replace(
            source.component,
            name=f"{self.source_name}/{UNLABELED_LABEL} {index}",
            family=family,
            encoder=self.encoder,
            statistics={"count": count, "document_count": document_count},
            prior={"alpha": np.maximum(alpha, 1e-30)},
        )
        return View(replace(source.info, label=UNLABELED_LABEL, unit=0.1), component)


def _select_words(
    family: Family, encoder: Encoder, block: SparseBlock, word_indices: np.ndarray
) -> np.ndarray:
    """Keep the words that `min_df` and `max_features` select from all the rows."""
    row_weights = RowWeights(np.zeros(len(block), np.int32), np.ones(len(block)), 1)
    selected = family.select_vocabulary(family.compute_statistics(block, row_weights, encoder.info))
    return word_indices if selected is None else word_indices[np.isin(word_indices, selected)]


def _get_table(chunk: Chunk) -> Table:
    return chunk.table.table.take_rows(chunk.row_indices)


def _encode_table(table: Table, encoder: Encoder) -> Chunk:
    return EncodedTable(table, [encoder]).to_chunk()
