"""The second pass over data that exceeds the tuning sample."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from bayesnb._utils.records import Arrays
from bayesnb.data.batch import Batch
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.copies import hash_labeled_rows, hash_rows
from bayesnb.data.encoders import Encoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.schema import Schema
from bayesnb.ensemble.column_views import (
    CodeCounts,
)
from bayesnb.ensemble.views import View, compute_view_statistics
from bayesnb.model.batch_sources import BatchSource
from bayesnb.model.held_out import get_comparable_blocks


@dataclass(frozen=True)
class _ViewCounts:
    views: Sequence[View]
    statistics: list[Arrays]
    class_counts: np.ndarray
    copy_counts: np.ndarray
    """Row counts and weights of each of the counter's hashes, and then of each class."""
    code_counts: CodeCounts

    def __add__(self, other: Self) -> Self:
        totals: dict[int, Arrays] = {}  # Views that share their statistics go on sharing them.
        for view, first, second in zip(self.views, self.statistics, other.statistics, strict=True):
            if id(first) not in totals:
                totals[id(first)] = view.component.family.add_statistics(first, second)
        statistics = [totals[id(first)] for first in self.statistics]
        return type(self)(
            self.views,
            statistics,
            self.class_counts + other.class_counts,
            self.copy_counts + other.copy_counts,
            self.code_counts + other.code_counts,
        )


@dataclass(frozen=True)
class ViewCounter:
    """Computes the views' statistics, and counts the copies of the sample's rows."""

    views: Sequence[View]
    source_encoders: Sequence[Encoder]
    schema: Schema
    classes: np.ndarray
    row_hashes: pd.Index | None

    def count_source(
        self, source: BatchSource, class_counts: np.ndarray
    ) -> tuple[list[Arrays], np.ndarray, CodeCounts | None]:
        if not self.views and self.row_hashes is None:
            return [], np.zeros((2, 0)), None
        counts = source.map_reduce(self, self.schema)
        if counts is None or not np.allclose(counts.class_counts, class_counts, 1e-9, 0):
            raise ValueError(
                "batches must return a fresh iterator over the same rows each time that it is "
                "called; the second pass gave other rows than the first."
            )
        return counts.statistics, counts.copy_counts, counts.code_counts

    def __call__(self, batch: Batch, row_offset: int) -> _ViewCounts:
        row_weights = batch.get_row_weights(self.classes)

        def count_chunk(chunk: Chunk) -> _ViewCounts:
            chunk_weights = row_weights[chunk.rows]
            statistics = compute_view_statistics(self.views, chunk, chunk_weights)
            return _ViewCounts(
                self.views,
                statistics,
                chunk_weights.class_totals,
                self._count_copies(chunk, chunk_weights),
                CodeCounts.from_chunk(self.views, chunk, chunk_weights),
            )

        encoders = [view.component.encoder for view in self.views]
        encoders += [] if self.row_hashes is None else self.source_encoders
        table = EncodedTable(self.schema.align_table(batch.table), encoders)
        return reduce(operator.add, table.iterate_results(count_chunk))

    def _count_copies(self, chunk: Chunk, row_weights: RowWeights) -> np.ndarray:
        if self.row_hashes is None:
            return np.zeros((2, 0))
        hashes = hash_rows(get_comparable_blocks(self.source_encoders, chunk), len(chunk))
        indices = self.row_hashes.get_indexer(hash_labeled_rows(hashes, row_weights.class_indices))
        is_found, size = indices >= 0, len(self.row_hashes) + row_weights.class_count
        slots = np.concatenate(
            [indices[is_found], row_weights.class_indices + len(self.row_hashes)]
        )
        weights = np.concatenate([row_weights.weights[is_found], row_weights.weights])
        return np.stack([np.bincount(slots, None, size), np.bincount(slots, weights, size)])
