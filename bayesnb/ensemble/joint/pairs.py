"""One-dependence models: a table for each column, times a lift for each of some pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import ndtri, xlogy

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import ArraySpec, require_format
from bayesnb.ensemble.joint.base import JointModel
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.inputs import JointColumns
from bayesnb.ensemble.joint.training import TrainingRows

_MAX_CATEGORY_COUNT, _MAX_CELL_COUNT = 256, 1_000_000
_MAX_AVERAGED_PAIR_COUNT = 120
_PRIOR_STRENGTH = 2.0
_LIFTS_PER_COLUMN = 2.0
"""The total exponent of the averaged model's lifts. A tree has one lift for each column."""


def _encode_columns(columns: JointColumns, indices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return columns × rows of bins and categories, which count from 1. Zero is missing."""
    numeric_count = columns.numbers.shape[1]
    scores = columns.normal_scores.T[indices[indices < numeric_count]]
    bins = (scores > np.append(-np.inf, edges)[:, None, None]).sum(axis=0, dtype=np.int32)
    return np.vstack([bins, columns.codes.T[indices[indices >= numeric_count] - numeric_count] + 1])


@dataclass(frozen=True, eq=False)
class PairModel(JointModel):
    """A sum of tables, each over two columns. A column's own table is paired with itself."""

    format_key = "pair_tables"
    label = "pairs"
    error_scale, relative_error = 0.9, 0.08
    array_specs = {
        "column_indices": ArraySpec(("member",), minimum=0),
        "sizes": ArraySpec(("member",), minimum=1),
        "edges": ArraySpec(("edge",)),
        "pairs": ArraySpec(("pair", "side"), minimum=0),
        "log_factors": ArraySpec(("cell", "class")),
        "variances": ArraySpec(("cell", "class"), minimum=0),
    }
    index_bounds = {"column_indices": "column", "pairs": "member", "sizes": "cell"}

    column_indices: np.ndarray
    sizes: np.ndarray
    """Each column's number of categories or bins."""
    edges: np.ndarray
    pairs: np.ndarray
    log_factors: np.ndarray
    """Each pair's table in row-major order, after one cell of zeros for missing values."""
    variances: np.ndarray

    def validate_arrays(self, class_count: int) -> None:
        is_valid = self.pairs.shape[1] == 2 and (np.diff(self.column_indices) > 0).all()
        require_format(
            is_valid and self._starts[-1] == len(self.log_factors),
            "pairs must have two sides, and log_factors a cell for each of their categories",
        )

    @cached_property
    def _strides(self) -> np.ndarray:
        first, second = self.pairs.T
        return np.where(first == second, 0, self.sizes[second])

    @cached_property
    def _starts(self) -> np.ndarray:
        first, second = self.sizes[self.pairs.T]
        return np.cumsum([1, *np.where(self._strides > 0, first * second, second)])

    @cached_property
    def _log_factors_and_variances(self) -> np.ndarray:
        return np.hstack([self.log_factors, self.variances])

    def _encode_rows(self, rows: JointRows) -> np.ndarray:
        """Return columns × rows of codes from zero. A missing value's makes a cell negative."""
        codes = _encode_columns(rows.columns, self.column_indices, self.edges)
        return codes - np.where((codes > 0) & (codes <= self.sizes[:, None]), 1, 2**31)

    def _find_cells(self, codes: np.ndarray) -> np.ndarray:
        """Return pairs × rows."""
        cells = codes[self.pairs[:, 0]]
        cells *= self._strides[:, None]
        cells += codes[self.pairs[:, 1]]
        cells += self._starts[:-1, None]
        return cells

    def _sum_cells(self, table: np.ndarray, rows: JointRows) -> np.ndarray:
        codes, totals = self._encode_rows(rows), np.empty((len(rows), table.shape[1]))
        for part in split_rows(len(rows), 8 * len(self.pairs) * table.shape[1], 16):
            cells = self._find_cells(codes[:, part])
            table.take(cells, axis=0, mode="clip").sum(axis=0, out=totals[part])
        return totals.T

    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        return self._sum_cells(self.log_factors, rows)

    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        log_densities, variances = np.split(
            self._sum_cells(self._log_factors_and_variances, rows), 2
        )
        return log_densities, variances

    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """Each column of a pair gets half of its lift, which is its Shapley value."""
        cells = self._find_cells(self._encode_rows(rows))
        halves = self.log_factors.take(cells, axis=0, mode="clip").T / 2
        first, second = self.column_indices[self.pairs.T]
        return rows.sum_by_column(halves, first) + rows.sum_by_column(halves, second)


@dataclass(frozen=True, eq=False)
class PairCounts:
    """The counts of every two categories within each class."""

    column_indices: np.ndarray
    sizes: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    """Classes × categories × categories."""

    @classmethod
    def from_rows(cls, training: TrainingRows) -> Self:
        """Count the most relevant columns whose tables are within the limits."""
        rows, class_count = training.rows, training.row_weights.class_count
        relevance = np.full(rows.column_count, -1.0)
        np.maximum.at(relevance, rows.owners[: len(training.relevance)], training.relevance)
        indices = np.flatnonzero(relevance >= 0)
        max_size = min(_MAX_CATEGORY_COUNT, (_MAX_CELL_COUNT / class_count) ** 0.5)
        bin_count = min(round(len(rows) ** (1 / 3)), 10, max(max_size // len(indices), 5))
        # The offset keeps a normal score from lying on an edge.
        edges = ndtri(np.arange(1, max(bin_count, 3)) / max(bin_count, 3)) + 1e-4
        codes = _encode_columns(rows.columns, indices, edges)
        sizes = codes.max(axis=1)
        order = np.argsort(-relevance[indices], kind="stable")
        kept = np.sort(order[: max(np.searchsorted(np.cumsum(sizes[order]), max_size, "right"), 1)])
        codes, sizes = codes[kept], sizes[kept]
        starts, total = np.cumsum(sizes) - sizes, sizes.sum()
        one_hot = np.zeros((len(rows), total + 1))
        positions = np.where(codes > 0, codes - 1 + starts[:, None], total)
        one_hot[np.arange(len(rows)), positions] = np.sqrt(training.row_weights.weights)
        counts = np.stack([(block := one_hot[r, :-1]).T @ block for r in training.class_rows])
        return cls(indices[kept], sizes, edges, counts)

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def _sum_by_column(self, values: np.ndarray) -> np.ndarray:
        return values @ (self._owners[:, None] == np.arange(len(self.sizes)))

    def _normalize_tables(self, values: np.ndarray) -> np.ndarray:
        return values / self._sum_by_column(values).take(self._owners, axis=-1)

    @cached_property
    def information(self) -> np.ndarray:
        """Rows × each pair's mutual information given the class, less some of its bias."""
        margins = self._sum_by_column(self.counts)
        totals = self._sum_by_column(margins.mT)
        joint = self._sum_by_column(self._sum_by_column(xlogy(self.counts, self.counts).sum(0)).T)
        marginal = self._sum_by_column(xlogy(margins, margins).sum(axis=0).T)
        information = joint - marginal - marginal.T + xlogy(totals, totals).sum(axis=0)
        bias = np.outer(self.sizes - 1, self.sizes - 1) * len(self.counts) / 4
        return (information - bias).round(6)

    def build_tree_model(self) -> PairModel:
        """Return tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997)."""
        tree = minimum_spanning_tree(np.triu(self.information.max() + 1 - self.information, 1))
        first, second = tree.nonzero()
        return self._build_model(first, second, 1.0)

    def build_averaged_model(self) -> PairModel:
        """Return a geometric average of one-dependence estimators, over the strongest pairs."""
        first, second = np.triu_indices(len(self.sizes), 1)
        kept = np.argsort(-self.information[first, second], kind="stable")
        kept = kept[:_MAX_AVERAGED_PAIR_COUNT]
        exponent = min(_LIFTS_PER_COLUMN * (len(self.sizes) - 1) / max(len(kept), 1), 1.0)
        return self._build_model(first[kept], second[kept], exponent)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return p(category | class), and p(category | class, another category)."""
        prior_sizes = self.sizes[self._owners]
        singles = np.diagonal(self.counts, axis1=1, axis2=2)
        pooled = self._normalize_tables(singles.sum(axis=0) + 0.1)
        marginals = self._normalize_tables(singles + prior_sizes * pooled)
        lifts = self._normalize_tables(self.counts.sum(axis=0) + 2 * prior_sizes * pooled) / pooled
        # The prior has part of the dependence that all classes together show.
        centers = self._normalize_tables(marginals[:, None] * np.sqrt(lifts))
        return marginals, self._normalize_tables(self.counts + _PRIOR_STRENGTH * centers)

    def _build_model(self, first: np.ndarray, second: np.ndarray, exponent: float) -> PairModel:
        marginals, conditionals = self._tables
        cell_counts = self.sizes[first] * self.sizes[second]
        pair_indices = np.repeat(np.arange(len(first)), cell_counts)
        offsets = (
            np.arange(len(pair_indices)) - (np.cumsum(cell_counts) - cell_counts)[pair_indices]
        )
        rows, columns = np.divmod(offsets, self.sizes[second][pair_indices])
        rows += self._starts[first][pair_indices]
        columns += self._starts[second][pair_indices]
        # The mean of the two directions, which differ only by their priors.
        lifts = conditionals[:, rows, columns] * conditionals[:, columns, rows]
        lifts = np.log(lifts / (marginals[:, rows] * marginals[:, columns])) / 2
        singles = np.diagonal(self.counts, axis1=1, axis2=2)
        single_variances = divide_or_default(1 - marginals, singles + 1)
        pair_variances = 1 / (self.counts[:, rows, columns] + 1)
        pair_variances -= (1 / (singles[:, rows] + 1) + 1 / (singles[:, columns] + 1)) / 2
        zeros, members = np.zeros((len(lifts), 1)), np.arange(len(self.sizes))
        return PairModel(
            self.column_indices,
            self.sizes,
            self.edges,
            np.column_stack([np.r_[members, first], np.r_[members, second]]),
            np.hstack([zeros, np.log(marginals), exponent * lifts]).T.copy(),
            np.hstack([zeros, single_variances, exponent**2 * np.abs(pair_variances)]).T.copy(),
        )
