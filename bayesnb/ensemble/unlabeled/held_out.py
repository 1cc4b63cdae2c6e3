"""The labelled rows' cross-fitted logits, kept so that `loo_proba` needs no unlabelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.copies import hash_labeled_rows, hash_rows
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.cross_fitting import FOLD_COUNT
from bayesnb.ensemble.log_linear import LogLinearPool
from bayesnb.ensemble.tuning_set import TuningSet, get_source_encoders
from bayesnb.ensemble.views import View
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.held_out import get_comparable_blocks


@dataclass(frozen=True)
class HeldOutCache:
    """It has a hash of each row, so it is not saved."""

    keys: pd.MultiIndex
    """Each row's hash, and its number among the rows of that hash."""
    evidence: np.ndarray
    """Classes × rows: the logits less the log class prior."""

    @classmethod
    def from_folds(
        cls, views: Sequence[View], tuning_set: TuningSet, fold_evidence: list[np.ndarray]
    ) -> Self:
        """`fold_evidence` may cover only the first folds."""
        evidence = np.hstack(fold_evidence)
        rows = np.argsort(tuning_set.assign_folds(FOLD_COUNT), kind="stable")[: evidence.shape[1]]
        hashes = _hash_chunk(views, tuning_set.chunk, tuning_set.row_weights.class_indices)
        return cls(_number_repeats(hashes[np.sort(rows)]), evidence[:, np.argsort(rows)])

    def look_up_rows(
        self, views: Sequence[View], chunk: Chunk, class_indices: np.ndarray
    ) -> np.ndarray:
        """Return classes × rows of evidence, with NaN for a row that is not in the cache."""
        hashes = _hash_chunk(views, chunk, class_indices)
        positions = self.keys.get_indexer(_number_repeats(hashes))
        # Copies were merged into their first row.
        first = self.keys.get_indexer(
            pd.MultiIndex.from_arrays([hashes, np.zeros(len(hashes), int)])
        )
        positions = np.where(positions < 0, first, positions)
        return np.where(positions < 0, np.nan, self.evidence[:, positions])


def look_up_probabilities(
    cache: HeldOutCache | None,
    model: FittedModel,
    table: EncodedTable,
    row_weights: RowWeights,
    groups: np.ndarray | None,
) -> np.ndarray:
    """Return the training rows × classes, or raise ValueError unless the cache has all of them."""
    pool = model.combination
    assert isinstance(pool, LogLinearPool)
    if cache and pool.has_groups == (groups is not None):
        chunk, is_used = table.to_chunk(), row_weights.weights > 0
        logits = model.scorer.compute_logits(chunk)  # The model has not seen rows without weight.
        logits[:, is_used] = model.class_prior.log_mean[:, None] + cache.look_up_rows(
            pool.get_supervised_views(model),
            chunk.take_rows(np.flatnonzero(is_used)),
            row_weights.class_indices[is_used],
        )
        if not np.isnan(logits).any():
            return softmax(logits.T, axis=1)
    raise ValueError(
        "X_unlabeled must be passed to loo_proba, because the model learned from unlabelled rows "
        "and does not store them; got none. Pass the rows that fit was given, or evaluate on rows "
        "that it has not seen."
    )


def _hash_chunk(views: Sequence[View], chunk: Chunk, class_indices: np.ndarray) -> np.ndarray:
    blocks = get_comparable_blocks(get_source_encoders(views), chunk)
    return hash_labeled_rows(hash_rows(blocks, len(chunk)), class_indices)


def _number_repeats(hashes: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])
