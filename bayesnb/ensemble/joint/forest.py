"""Context-specific dependence: each class's distribution over the cells of random trees.

A tree partitions the space of the columns, and so is one categorical feature. Its density in a
class is the pooled density times the class's lift in the row's cell. The trees are averaged.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._kernels.forest import NODE_DTYPE, accumulate_leaves, grow_trees
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import ArraySpec, require_format
from bayesnb.ensemble.joint.base import JointModel
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.training import TrainingRows

_MIN_CELL_SIZE = 3
"""So that no cell is a training row."""
_MAX_VALUE_COUNT = 4_000_000
_UNIFORM_COUNT = 4095
_SMOOTHING = 0.1
"""The weight of the pooled density, relative to that of the trees."""


@dataclass(frozen=True, eq=False)
class TreePartitions(JointModel):
    """The roots come first. The nodes that split then have two children each, in their order."""

    format_key = "tree_partitions"
    label = "trees"
    error_scale, relative_error = 2.4, 0.1
    array_specs = {
        "indices": ArraySpec(("entry",), minimum=0),
        "splits": ArraySpec(("node",), minimum=-1),
        "thresholds": ArraySpec(("node",)),
        "counts": ArraySpec(("node", "class"), minimum=0),
    }
    index_bounds = {"indices": "design", "splits": "entry"}

    indices: np.ndarray
    splits: np.ndarray
    """The entry that each node tests, or −1 for a cell."""
    thresholds: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_rows(cls, training: TrainingRows, indices: np.ndarray, tree_count: int) -> Self:
        """Grow extremely randomized trees (Geurts, Ernst and Wehenkel, 2006)."""
        row_weights, rng = training.row_weights, np.random.default_rng(training.seed)
        value_count = 2 * tree_count * len(row_weights) * row_weights.class_count
        nodes = grow_trees(
            training.rows.values.take(indices, axis=1),
            row_weights.class_indices,
            row_weights.weights,
            row_weights.class_count,
            tree_count,
            max(_MIN_CELL_SIZE, -(-value_count // _MAX_VALUE_COUNT)),
            rng.random(_UNIFORM_COUNT),
        )
        return cls(indices, *nodes)

    @cached_property
    def _tree_count(self) -> int:
        return len(self.splits) - 2 * int(np.count_nonzero(self.splits >= 0))

    @cached_property
    def _first_children(self) -> np.ndarray:
        return self._tree_count + 2 * np.cumsum(self.splits >= 0) - 2

    def validate_arrays(self, class_count: int) -> None:
        parents = np.flatnonzero(self.splits >= 0)
        is_valid = self._tree_count > 0 and (self._first_children[parents] > parents).all()
        require_format(is_valid, "splits must describe trees, with each child after its parent")
        require_format((self._sizes > 0).all(), "counts must have a row in every node")

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def _parents_by_level(self) -> list[np.ndarray]:
        levels, start, stop = [], 0, self._tree_count
        while len(parents := start + np.flatnonzero(self.splits[start:stop] >= 0)):
            levels.append(parents)
            start, stop = stop, stop + 2 * len(parents)
        return levels

    @cached_property
    def _positions(self) -> np.ndarray:
        """Each node's index in depth-first order of siblings, in which traversal is sequential."""
        descendant_counts = np.zeros(len(self.splits), np.intp)
        for parents in reversed(self._parents_by_level):
            left = self._first_children[parents]
            descendant_counts[parents] = 2 + descendant_counts[left] + descendant_counts[left + 1]
        positions, child_positions = np.empty((2, len(self.splits)), np.intp)
        roots = slice(self._tree_count)
        positions[roots] = np.arange(self._tree_count)
        child_positions[roots] = len(self.splits) - np.cumsum(descendant_counts[roots][::-1])[::-1]
        for parents in self._parents_by_level:
            left, first = self._first_children[parents], child_positions[parents]
            positions[left], positions[left + 1] = first, first + 1
            child_positions[left] = first + 2
            child_positions[left + 1] = first + 2 + descendant_counts[left]
        return positions

    @cached_property
    def _nodes(self) -> np.ndarray:
        nodes, parents = np.zeros(len(self.splits), NODE_DTYPE), np.flatnonzero(self.splits >= 0)
        positions, left = self._positions[parents], self._first_children[parents]
        nodes["left_fraction"][positions] = self._sizes[left] / self._sizes[parents]
        nodes["threshold"][positions] = self.thresholds[parents].clip(-1e38, 1e38)
        nodes["child"][positions] = self._positions[left]
        nodes["split"][positions] = self.splits[parents]
        return nodes

    def _reorder_table(self, table: np.ndarray) -> np.ndarray:
        reordered = np.empty(table.shape)
        reordered[self._positions] = table
        return reordered

    @property
    def _expected_counts(self) -> np.ndarray:
        return self._sizes[:, None] * (self.counts[0] / self._sizes[0])

    @cached_property
    def _lifts(self) -> np.ndarray:
        """p(node | class) / p(node), in the order of `_nodes`. A class without rows has 1."""
        return self._reorder_table(divide_or_default(self.counts, self._expected_counts, 1.0))

    @cached_property
    def _lifts_and_variances(self) -> np.ndarray:
        """The smoothing keeps the variance of a class without rows in a cell above zero."""
        variances = self.counts * (1 - self.counts / self._sizes[:, None])
        variances += _SMOOTHING * self.counts[0] / self._sizes[0]
        variances = divide_or_default(variances, self._expected_counts**2)
        return np.hstack([self._lifts, self._reorder_table(variances)])

    def _average_leaves(
        self, table: np.ndarray, rows: JointRows, has_terms: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the trees' mean of a table of nodes × values, and its changes by entry."""
        x, stack_size = rows.select_entries(self.indices).values, len(self._parents_by_level) + 1
        totals = np.zeros((len(rows), table.shape[1]))
        terms = np.zeros((len(rows) * has_terms, len(self.indices), table.shape[1]))
        for part in split_rows(len(rows), stack_size):
            part_values = np.ascontiguousarray(x[:, part])
            capacity = stack_size * part_values.shape[1]
            accumulate_leaves(
                part_values,
                np.empty(part_values.shape, np.float32),
                self._tree_count,
                self._nodes,
                table,
                totals[part],
                terms[part],
                np.empty(capacity, np.uint32),
                np.empty(capacity),
                np.empty((stack_size, 3), np.uintp),
                np.ones((2, 2)),
            )
        return totals / self._tree_count, terms / self._tree_count

    def _smooth_lifts(self, lifts: np.ndarray) -> np.ndarray:
        return np.log1p((lifts - 1) / (1 + _SMOOTHING))

    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        return self._smooth_lifts(self._average_leaves(self._lifts, rows)[0]).T

    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        """The variance is the binomial one of a cell's lift, by the delta method."""
        lifts, variances = np.split(self._average_leaves(self._lifts_and_variances, rows)[0].T, 2)
        return self._smooth_lifts(lifts), variances / (lifts + _SMOOTHING) ** 2

    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """A column gets the changes in lift at its nodes, scaled to the log of their sum."""
        lifts, terms = self._average_leaves(self._lifts, rows, has_terms=True)
        changes = np.where(np.abs(lifts - 1) < 1e-9, 1e-9, lifts - 1)
        terms *= (self._smooth_lifts(1 + changes) / changes)[:, None]
        return rows.sum_by_column(terms.transpose(2, 0, 1), rows.owners[self.indices])
