"""The words and word pairs to which `explain` attributes the evidence of a text's views."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.blocks import SparseBlock, select_positive_counts
from bayesnb.data.chunks import Chunk
from bayesnb.data.columns import to_documents
from bayesnb.data.encoders import Encoder, NgramEncoder
from bayesnb.ensemble.views import View
from bayesnb.families.distribution import FeatureValues
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions


@dataclass(frozen=True)
class _Occurrences:
    """Where the entries of one encoder's block come from. An entry may have several sources."""

    entry_count: int
    entry_indices: np.ndarray
    row_indices: np.ndarray
    labels: np.ndarray
    document_counts: np.ndarray
    """Of the label, or zero if the encoder does not know it."""

    @classmethod
    def from_component(cls, component: Component, chunk: Chunk) -> Self:
        encoder = component.encoder.root
        block = select_positive_counts(chunk.get_block(encoder))
        entry_count, document_counts = len(block.values), component.statistics["document_count"]
        if not isinstance(encoder, NgramEncoder):
            labels = to_object_array(encoder.info.feature_labels[i] for i in block.indices.tolist())
            counts = document_counts[block.indices]
            return cls(entry_count, np.arange(entry_count), block.row_indices, labels, counts)
        column = chunk.table.table.get_column(encoder.column).iloc[chunk.rows]
        row_indices, feature_indices, strings = encoder.list_occurrences(to_documents(column))
        entry_keys = pd.Index(block.row_indices * block.shape[1] + block.indices)
        return cls(
            entry_count,
            entry_keys.get_indexer(row_indices * block.shape[1] + feature_indices),
            row_indices,
            strings.to_numpy(zero_copy_only=False),
            document_counts[feature_indices] * (encoder.kind == "word_pairs"),
        )

    def compute_shares(self, term_indices: np.ndarray, term_count: int) -> csr_array:
        """Return entries × terms, which divides each entry evenly among its occurrences."""
        shares = 1 / np.bincount(self.entry_indices)[self.entry_indices]
        return csr_array(
            (shares, (self.entry_indices, term_indices)), (self.entry_count, term_count)
        )


@dataclass(frozen=True)
class TextTerms:
    """A term is a word or a word pair in one row. A character n-gram belongs to its word."""

    column: Hashable
    block: SparseBlock
    """Has an entry for each term, whose feature index refers to `labels`."""
    labels: np.ndarray
    document_counts: np.ndarray
    """By term."""
    shares: list[csr_array]
    """By view: its block's entries × terms."""

    @classmethod
    def from_views(cls, views: Sequence[View], chunk: Chunk) -> Self | None:
        """Return the terms of one source's views, or None if all read the same features."""
        roots = [view.component.encoder.root for view in views]
        if len(set(roots)) == 1:
            return None
        parts: dict[Encoder, _Occurrences] = {}
        for root, view in zip(roots, views, strict=True):
            if root not in parts:
                parts[root] = _Occurrences.from_component(view.component, chunk)

        def concatenate_field(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts.values()])

        label_indices, labels = pd.factorize(concatenate_field("labels"))
        label_count = max(len(labels), 1)
        keys, term_indices = np.unique(
            concatenate_field("row_indices") * label_count + label_indices, return_inverse=True
        )
        document_counts = np.zeros(len(keys))
        np.maximum.at(document_counts, term_indices, concatenate_field("document_counts"))
        boundaries = np.cumsum([len(part.labels) for part in parts.values()])[:-1]
        shares = {
            root: parts[root].compute_shares(indices, len(keys))
            for root, indices in zip(parts, np.split(term_indices, boundaries), strict=True)
        }
        indptr = np.searchsorted(keys, np.arange(len(chunk) + 1) * label_count)
        block = SparseBlock(indptr, keys % label_count, np.ones(len(keys)), np.zeros(len(labels)))
        column = roots[0].info.columns[0]
        return cls(column, block, labels, document_counts, [shares[root] for root in roots])

    def sum_entries(self, by_view: list[FeatureValues], exponent: int = 1) -> list[FeatureValues]:
        """Return each view's values by term. An `exponent` of 2 is for variances."""
        return [
            FeatureValues(self.block, entries.values @ shares.power(exponent))
            for entries, shares in zip(by_view, self.shares, strict=True)
        ]

    def build_contributions(self, cumulants: np.ndarray) -> FeatureContributions:
        """Label the cumulants of the terms, 3 × classes × terms."""
        return FeatureContributions(
            self.block.row_indices,
            to_object_array([self.column]).repeat(len(self.block.values)),
            self.labels[self.block.indices],
            cumulants[0],
            cumulants,
            cumulants,
            self.document_counts,
        )
