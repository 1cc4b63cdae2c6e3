"""Sums over the unknown values in a tree of conditional tables, by the sum-product algorithm.

An orphan is a known value whose parent's value is unknown. The log density of a row is that of its
cells, plus the log probability of its orphans given their nearest known ancestors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._utils.arrays import divide_or_default, log_allowing_zero
from bayesnb.data.encoders.tree import TreeInfo

_MAX_MESSAGE_SIZE = 2_000_000


@dataclass(frozen=True, eq=False)
class TreeTables:
    info: TreeInfo
    probability: np.ndarray
    """Classes × cells."""

    def __len__(self) -> int:
        return len(self.probability)

    @cached_property
    def by_feature(self) -> list[np.ndarray]:
        """Classes × parent values × values."""
        return list(self.info.iterate_tables(self.probability))

    @cached_property
    def log_messages(self) -> list[np.ndarray]:
        """By feature, values × parent values × classes, so that a value's message is contiguous."""
        return [log_allowing_zero(np.ascontiguousarray(table.T)) for table in self.by_feature]


@dataclass(frozen=True)
class TreeRows:
    """Each array is rows × features."""

    info: TreeInfo
    value_indices: np.ndarray
    """-1 for an unknown value."""
    excluded_indices: np.ndarray
    """The row's value if the model has no other row with it, so that it is no category; else -1."""
    is_orphan: np.ndarray

    @cached_property
    def cell_codes(self) -> np.ndarray:
        return self.info.to_cell_codes(self.value_indices)

    def take_rows(self, rows: np.ndarray | slice) -> Self:
        arrays = self.value_indices, self.excluded_indices, self.is_orphan
        return type(self)(self.info, *(values[rows] for values in arrays))

    def iterate_patterns(self, class_count: int) -> Iterator[tuple[Self, np.ndarray, np.ndarray]]:
        """Yield distinct rows with orphans, and the row and pattern index of each occurrence."""
        rows = np.flatnonzero(self.is_orphan.any(axis=1))
        if not len(rows):
            return
        arrays = self.value_indices, self.excluded_indices, self.is_orphan
        keys = np.hstack([values[rows] for values in arrays])
        _, first, pattern_indices = np.unique(keys, True, True, axis=0)
        step = max(_MAX_MESSAGE_SIZE // (class_count * self.info.sizes["value"]), 1)
        for start in range(0, len(first), step):
            is_included = (start <= pattern_indices) & (pattern_indices < start + step)
            patterns = self.take_rows(rows[first[start : start + step]])
            yield patterns, rows[is_included], pattern_indices[is_included] - start

    def compute_orphan_terms(self, tables: TreeTables, is_by_feature: bool) -> np.ndarray:
        """Return classes × (features or 1) × rows of log probabilities.

        By feature, each orphan's term is conditional on the earlier ones (the chain rule).
        """
        if not is_by_feature:
            return self._sum_unknown_values(tables)[:, None]
        terms = np.zeros((len(tables), *self.is_orphan.shape[::-1]))
        totals = np.zeros((len(tables), len(self.is_orphan)))
        for index in np.flatnonzero(self.is_orphan.any(axis=0)):
            rows = np.flatnonzero(self.is_orphan[:, index])
            is_included = self.is_orphan[rows] & (np.arange(terms.shape[1]) <= index)
            total = replace(self.take_rows(rows), is_orphan=is_included)._sum_unknown_values(tables)
            previous = totals[:, rows]
            terms[:, index, rows] = total - np.where(np.isneginf(previous), 0.0, previous)
            totals[:, rows] = total
        return terms

    def _sum_unknown_values(self, tables: TreeTables) -> np.ndarray:
        """Pass messages from the leaves to the root, and return classes × rows."""
        parent_values = self.info.get_parent_values(self.value_indices)
        total = np.zeros((len(parent_values), len(tables)))
        has_orphans_below = np.zeros_like(self.is_orphan)
        # By feature, rows × values × classes: log p(orphans below | value).
        log_likelihoods: dict[int, np.ndarray] = {}
        for index in reversed(range(parent_values.shape[1])):
            rows = np.flatnonzero(self.is_orphan[:, index])
            if not len(rows) and index not in log_likelihoods:
                continue
            messages = tables.log_messages[index][self.value_indices[rows, index]]
            if index in log_likelihoods:
                hidden = np.flatnonzero(has_orphans_below[:, index])
                below = log_likelihoods.pop(index)[hidden]
                maxima = below.max(axis=1)  # The product of many children would underflow.
                total[hidden] += maxima
                likelihoods = np.exp(below - np.maximum(maxima, -1e300)[:, None]).transpose(2, 0, 1)
                excluded = self.excluded_indices[hidden, index]
                averages = _average_values(tables.by_feature[index], likelihoods, excluded)
                messages = np.concatenate(
                    [messages, log_allowing_zero(averages.transpose(1, 2, 0))]
                )
                rows = np.concatenate([rows, hidden])
            if (is_known := parent_values[rows, index] >= 0).any():
                known = rows[is_known]
                total[known] += messages[is_known.nonzero()[0], parent_values[known, index]]
                rows, messages = rows[~is_known], messages[~is_known]
            if len(rows):
                parent = int(self.info.parent_indices[index])
                if parent not in log_likelihoods:
                    log_likelihoods[parent] = np.zeros((len(total), *messages.shape[1:]))
                log_likelihoods[parent][rows] += messages
                has_orphans_below[rows, parent] = True
        return total.T


def _average_values(
    table: np.ndarray, likelihoods: np.ndarray, excluded_indices: np.ndarray
) -> np.ndarray:
    """Return classes × rows × parent values: the mean likelihood under each row of the table."""
    if (excluded_indices < 0).all():
        return likelihoods @ table.mT
    is_allowed = (np.arange(table.shape[2]) != excluded_indices[:, None]).astype(float)
    likelihoods = likelihoods * is_allowed
    # An unsmoothed table can have all its mass on the excluded value.
    uniform = divide_or_default(likelihoods.sum(axis=2), is_allowed.sum(axis=1), 1.0)
    return divide_or_default(likelihoods @ table.mT, is_allowed @ table.mT, uniform[..., None])
