"""The ``cv`` argument, resolved to validated pairs of training and test row indices."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesnb._utils.formatting import format_count
from bayesnb._utils.progress import track_progress
from bayesnb.analysis.splits import InsufficientRowsError
from bayesnb.data.folds import assign_folds

_MAX_SAMPLED_SPLITS = 10


class Split(NamedTuple):
    train_indices: np.ndarray
    test_indices: np.ndarray


@dataclass(frozen=True)
class CrossValidation:
    """Splits in which a row may be tested never, once or several times.

    A prediction is one test row of one split. Predictions are ordered by row, and then by split.
    """

    splits: list[Split]
    description: str

    @classmethod
    def from_fold_count(
        cls,
        fold_count: int,
        class_indices: np.ndarray,
        group_indices: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Self:
        """Return at most ``fold_count`` random, stratified folds that divide no group."""
        folds = assign_folds(
            class_indices, group_indices, rng.random(len(class_indices)), fold_count
        )
        splits = [
            Split(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in range(folds.max() + 1)
        ]
        if len(splits) < 2:
            raise InsufficientRowsError(
                "Cross-validation requires at least 2 groups or distinct rows; got 1."
            )
        if group_indices is None:
            return cls(splits, f"{len(splits)}-fold cross-validation")
        group_count = len(np.unique(group_indices))
        is_exhaustive = group_count == len(splits)
        method = "leave-one-group-out" if is_exhaustive else f"{len(splits)}-fold cross-validation"
        return cls(splits, f"{method} over {group_count:,} groups")

    @classmethod
    def from_splitter(
        cls, cv: Any, X: Any, class_indices: np.ndarray, groups: np.ndarray | None
    ) -> Self:
        """Return the splits of a scikit-learn splitter, or of an iterable of index pairs."""
        if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
            raise TypeError(
                "cv must be an integer, a scikit-learn splitter such as KFold(5), or an iterable "
                f"of (train, test) indices; got {cv!r}."
            )
        try:
            with warnings.catch_warnings():
                # The standard errors use the groups, and the findings report divided groups.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                pairs = list(cv.split(X, class_indices, groups) if hasattr(cv, "split") else cv)
        except ValueError as error:
            raise ValueError(f"cv ({type(cv).__name__}) cannot split the rows: {error}") from error
        splits = [_read_split(pair, index, len(class_indices)) for index, pair in enumerate(pairs)]
        count = format_count(len(splits), "split")
        name = f"{type(cv).__name__} with" if hasattr(cv, "split") else "cross-validation with"
        return cls(splits, f"{name} {count}")

    @cached_property
    def row_indices(self) -> np.ndarray:
        """The row of each prediction."""
        return self._concatenate_test_indices()[self._order]

    @cached_property
    def split_indices(self) -> np.ndarray:
        """The split of each prediction."""
        test_counts = [len(split.test_indices) for split in self.splits]
        return np.repeat(np.arange(len(self.splits)), test_counts)[self._order]

    def collect_predictions(self, predict_split: Callable[[Split], np.ndarray]) -> np.ndarray:
        """Join arrays of shape (..., test_count, class_count) in the order of the predictions."""
        result, destinations, start = None, np.argsort(self._order), 0
        for split in track_progress(self.splits, len(self.splits)):
            values, stop = predict_split(split), start + len(split.test_indices)
            if result is None:
                result = np.empty((*values.shape[:-2], len(destinations), values.shape[-1]))
            result[..., destinations[start:stop], :], start = values, stop
        return np.asarray(result)

    def select_rows(self, is_selected: np.ndarray) -> Self:
        """Return the splits of the selected rows, without those that test no row."""
        new_indices = np.cumsum(is_selected) - 1
        splits = []
        for index, pair in enumerate(self.splits):
            split = Split(*(new_indices[indices[is_selected[indices]]] for indices in pair))
            if not len(split.train_indices):
                raise ValueError(
                    "cv must give each split a training row with a weight above 0; got none in "
                    f"split {index}."
                )
            if len(split.test_indices):
                splits.append(split)
        if not splits:
            raise ValueError(
                "cv must give a split with a test row; got none. If cv is a generator, it may "
                "have been used already: pass a list."
            )
        return type(self)(splits, self.description)

    def sample_splits(self) -> list[Split]:
        """Return at most ten evenly spaced splits, for an analysis that refits each many times."""
        return self.splits[:: math.ceil(len(self.splits) / _MAX_SAMPLED_SPLITS)]

    def divides_groups(self, group_indices: np.ndarray) -> bool:
        """Return whether any split has rows of one group in both its training and test rows."""
        return any(np.isin(group_indices[b], group_indices[a]).any() for a, b in self.splits)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._concatenate_test_indices(), kind="stable")

    def _concatenate_test_indices(self) -> np.ndarray:
        return np.concatenate([split.test_indices for split in self.splits])


def _read_split(pair: Any, split_index: int, row_count: int) -> Split:
    arrays = list(map(np.asarray, pair)) if isinstance(pair, Iterable) else []
    if len(arrays) != 2 or any(array.ndim != 1 for array in arrays):
        raise ValueError(
            "cv must give pairs of 1-d arrays, (train, test); got "
            f"{type(pair).__name__} with shapes {[a.shape for a in arrays[:3]]} as split "
            f"{split_index}. For an array of fold numbers, pass PredefinedSplit(folds)."
        )
    split = Split(*(_read_indices(array, split_index, row_count) for array in arrays))
    if (is_shared := np.isin(split.test_indices, split.train_indices)).any():
        raise ValueError(
            "cv must not test a row that it trains on; got row "
            f"{split.test_indices[is_shared][0]} in both parts of split {split_index}."
        )
    return split


def _read_indices(array: np.ndarray, split_index: int, row_count: int) -> np.ndarray:
    if array.dtype == bool and len(array) == row_count:
        return np.flatnonzero(array)
    if len(array):
        is_invalid = (array < 0) | (array >= row_count) if array.dtype.kind in "iu" else np.True_
        if is_invalid.any():
            raise ValueError(
                f"cv must give row positions from 0 to {row_count - 1}, or boolean masks of "
                f"{row_count} rows; got {array.tolist()[is_invalid.argmax()]!r} in split "
                f"{split_index}."
            )
    return array.astype(np.intp)
