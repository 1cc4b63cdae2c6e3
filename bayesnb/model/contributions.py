"""Logits split into additive contributions of features and words."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.families.distribution import FeatureValues
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.wilson_hilferty import to_constant_cumulants

CLASS_PRIOR_LABEL = "(class prior)"
ZERO_COLUMNS_LABEL = "(columns at zero)"
ABSENT_WORDS_LABEL = "(absent words)"


@dataclass(frozen=True)
class FeatureContributions:
    """Terms of the predictive logits. The last axis of every array runs over the terms."""

    row_indices: np.ndarray
    """Counted from the start of the chunk."""
    features: np.ndarray
    """A column, a tuple of columns or a label such as "(class prior)", as objects."""
    words: np.ndarray | None
    """The words, or the states of missing indicators: values that are not in the table."""
    logits: np.ndarray
    """Classes × terms."""
    cumulants_without_row: np.ndarray
    """3 × classes × terms, of each term's log likelihood."""
    cumulants_with_row: np.ndarray
    """The same, once the row is added to the class."""
    document_counts: np.ndarray | None = None
    """The number of training rows that contain each word, if no vocabulary has all the words."""

    @classmethod
    def from_label(
        cls, label: Hashable, logits: np.ndarray, without_row: np.ndarray, with_row: np.ndarray
    ) -> Self:
        """Return one term for each row."""
        row_count = logits.shape[-1]
        labels = to_object_array([label] * row_count)
        return cls(np.arange(row_count), labels, None, logits, without_row, with_row)

    def shift_logits(self, change: np.ndarray) -> Self:
        """Add a constant to each logit."""
        return replace(
            self,
            logits=self.logits + change,
            cumulants_without_row=self.cumulants_without_row + to_constant_cumulants(change),
            cumulants_with_row=self.cumulants_with_row + to_constant_cumulants(change),
        )


def build_prior_contributions(class_prior: ClassPrior, row_count: int) -> FeatureContributions:
    values = (
        class_prior.compute_logits("predictive"),
        *map(class_prior.compute_cumulants, (0.0, 1.0)),
    )
    return FeatureContributions.from_label(
        CLASS_PRIOR_LABEL, *(np.repeat(v, row_count, axis=-1) for v in values)
    )


def build_feature_contributions(
    info: FeatureInfo, logits: FeatureValues, without_row: FeatureValues, with_row: FeatureValues
) -> list[FeatureContributions]:
    """Label a component's log densities and their cumulants."""
    block = logits.block
    parts = (logits, without_row, with_row)
    row_indices = np.arange(len(logits.block))
    if not isinstance(block, SparseBlock):
        is_joint = logits.values.shape[-2] != info.feature_count
        labels = to_object_array([tuple(info.columns)] if is_joint else info.feature_labels)
        values = (part.values.reshape(*part.values.shape[:-2], -1) for part in parts)
        term_rows = np.tile(row_indices, len(labels))
        states = _to_indicator_states(block.T.ravel()) if is_indicator(info) else None
        return [FeatureContributions(term_rows, labels.repeat(len(block)), states, *values)]

    def label_terms(
        rows: np.ndarray, labels: np.ndarray, *values: np.ndarray
    ) -> FeatureContributions:
        if not info.is_text:
            return FeatureContributions(rows, labels, None, *values)
        columns = to_object_array(info.columns).repeat(len(rows))
        return FeatureContributions(rows, columns, labels, *values)

    labels = to_object_array(info.feature_labels[index] for index in block.indices.tolist())
    stored = label_terms(block.row_indices, labels, *(part.values for part in parts))
    if is_indicator(info):
        stored = replace(stored, words=_to_indicator_states(block.values))
    contributions = [stored]
    if logits.implicit_total is not None:
        label = ABSENT_WORDS_LABEL if info.is_text else ZERO_COLUMNS_LABEL
        totals = (np.asarray(part.implicit_total) for part in parts)
        labels = to_object_array([label] * len(block))
        contributions.append(label_terms(row_indices, labels, *totals))
    return contributions


def _to_indicator_states(codes: np.ndarray) -> np.ndarray:
    return (codes % 2 == 1).astype(object)
