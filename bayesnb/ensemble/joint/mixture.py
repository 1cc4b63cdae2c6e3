"""A mixture within each class: heavy-tailed kernels at the centers that k-means finds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from bayesnb._kernels.distances import MIXTURE_EXPONENT, sum_mixture_kernels
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import ArraySpec, require_format
from bayesnb.ensemble.joint.base import (
    JointModel,
    distribute_remainder,
    invert_symmetric,
    validate_precisions,
)
from bayesnb.ensemble.joint.distances import Entries, MahalanobisMetric, split_distances
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.training import TrainingRows

MAX_CENTER_COUNT, _MAX_CLASS_CENTER_COUNT = 1500, 100
_MIN_CLUSTER_SIZE = 3
"""So that no center is a training row."""
_STEP_COUNT = 3
_CLUSTER_SIZE, _COARSE_CLUSTER_SIZE = 4, 8
_BANDWIDTH = 0.6
"""As a multiple of the mean squared distance within clusters."""


@dataclass(frozen=True)
class _Clusters:
    centers: np.ndarray
    """In the units of the design matrix, in the order of their classes."""
    classes: np.ndarray
    counts: np.ndarray
    residuals: np.ndarray
    """Each row's deviation from its center."""

    @classmethod
    def from_rows(
        cls, training: TrainingRows, x: np.ndarray, transform: np.ndarray, cluster_size: int
    ) -> Self:
        """Cluster each class by the distances between the rows of ``x @ transform``."""
        rng, transformed = np.random.default_rng(training.seed), x @ transform
        max_count = min(MAX_CENTER_COUNT // len(training.class_rows), _MAX_CLASS_CENTER_COUNT)
        centers, counts, residuals = [], [], np.empty(x.shape)
        for rows in training.class_rows:
            if not len(rows):
                centers.append(np.zeros((1, x.shape[1])))
                counts.append(np.ones(1))
                continue
            count = max(min(len(rows) // cluster_size, max_count), 1)
            weights = training.row_weights.weights[rows]
            nearest = _assign_clusters(transformed[rows], rng.permutation(len(rows))[:count])
            counts.append(np.bincount(nearest, weights))
            # Weights would let one heavy row become a center.
            centers.append(_sum_by_cluster(x[rows], nearest) / np.bincount(nearest)[:, None])
            residuals[rows] = x[rows] - centers[-1][nearest]
        classes = np.repeat(np.arange(len(counts)), list(map(len, counts)))
        return cls(np.vstack(centers), classes, np.concatenate(counts), residuals)

    @property
    def degrees_of_freedom(self) -> int:
        return max(len(self.residuals) - len(self.centers), 1)


def _sum_by_cluster(x: np.ndarray, cluster_indices: np.ndarray) -> np.ndarray:
    positions = cluster_indices[:, None] * x.shape[1] + np.arange(x.shape[1])
    return np.bincount(positions.ravel(), x.ravel()).reshape(-1, x.shape[1])


def _assign_clusters(x: np.ndarray, initial_rows: np.ndarray) -> np.ndarray:
    """Return each row's cluster, numbered without gaps, after a few steps of Lloyd's algorithm."""
    if len(initial_rows) == 1:
        return np.zeros(len(x), np.intp)
    extended = np.column_stack([x, np.ones(len(x))])

    def find_nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
        # The last term breaks ties, so that rounding errors do not.
        offsets = np.vecdot(centers, centers) / 2 + 1e-9 * np.arange(len(centers))
        return (rows @ np.column_stack([centers, -offsets]).T).argmax(axis=1)

    centers = x[initial_rows]
    for step in range(_STEP_COUNT):
        sizes = np.bincount(nearest := find_nearest(extended, centers))
        is_kept = sizes >= min(int(sizes.max()), _MIN_CLUSTER_SIZE if step else 1)
        centers = _sum_by_cluster(x, nearest)[is_kept] / sizes[is_kept, None]
    # Only the rows of dropped clusters move, so no cluster can become too small.
    is_unassigned, nearest = ~is_kept[nearest], (np.cumsum(is_kept) - 1)[nearest]
    nearest[is_unassigned] = find_nearest(extended[is_unassigned], centers)
    return nearest


@dataclass(frozen=True, eq=False)
class ClassMixture(JointModel):
    """A center's kernel is (1 + squared distance) ** −8, in a metric that all centers share."""

    format_key = "class_mixture"
    label = "mixture"
    error_scale, relative_error = 4.2, 0.4
    array_specs = {
        "indices": ArraySpec(("entry",), minimum=0),
        "classes": ArraySpec(("center",), minimum=0),
        "counts": ArraySpec(("center",), is_positive=True),
        "centers": ArraySpec(("center", "entry")),
        "precision": ArraySpec(("entry", "entry")),
    }
    index_bounds = {"indices": "design", "classes": "class"}

    indices: np.ndarray
    classes: np.ndarray
    counts: np.ndarray
    centers: np.ndarray
    precision: np.ndarray

    @classmethod
    def from_rows(cls, training: TrainingRows, indices: np.ndarray, whitens: bool) -> Self:
        """Scale each entry by its relevance, and then whiten within clusters if `whitens`."""
        x, relevance = training.rows.values.take(indices, axis=1), training.relevance[indices]
        relative = divide_or_default(relevance, relevance.mean(keepdims=True))
        transform = np.diag((relative + 0.05) ** 0.25 if whitens else (relative + 0.02) ** 0.5)
        if whitens:
            coarse = _Clusters.from_rows(training, x, transform, _COARSE_CLUSTER_SIZE)
            residuals, size = coarse.residuals @ transform, len(indices)
            scatter = residuals.T @ residuals
            scatter *= size / max(np.trace(scatter), 1e-9)
            ridge = 0.15 + size / (coarse.degrees_of_freedom + size)
            transform @= np.linalg.cholesky(invert_symmetric(scatter + ridge * np.eye(size)))
        clusters = _Clusters.from_rows(training, x, transform, _CLUSTER_SIZE)
        variance = np.sum((clusters.residuals @ transform) ** 2) / clusters.degrees_of_freedom
        variance += 1e-3 * np.sum(transform**2)
        precision = transform @ transform.T / (_BANDWIDTH * variance)
        return cls(indices, clusters.classes, clusters.counts, clusters.centers, precision)

    def validate_arrays(self, class_count: int) -> None:
        validate_precisions(self.precision)
        steps = np.diff(self.classes, prepend=-1)
        is_valid = np.isin(steps, (0, 1)).all() and steps.sum() == class_count
        require_format(is_valid, "classes must list every class in order")

    @cached_property
    def _class_slices(self) -> list[slice]:
        bounds = np.cumsum(np.bincount(self.classes)).tolist()
        return [slice(*pair) for pair in pairwise([0, *bounds])]

    @cached_property
    def _weights(self) -> np.ndarray:
        """Of the kernels, and of their squares: a term's relative variance is 1 / its rows."""
        proportions = self.counts / np.bincount(self.classes, self.counts)[self.classes]
        return np.stack([proportions, proportions**2 / np.maximum(self.counts, 1.0)])

    @cached_property
    def _metric(self) -> MahalanobisMetric:
        return MahalanobisMetric(self.centers[None], self.precision[None])

    def _iterate_distances(self, rows: JointRows) -> Iterator[tuple[Entries, np.ndarray]]:
        """Yield as many rows as fit in the cache, with their distances as centers × rows."""
        entries = rows.select_entries(self.indices)
        for part in split_rows(len(rows), 8 * len(self.centers), 64):
            x = Entries(np.ascontiguousarray(entries.values[:, part]))
            yield x, self._metric.compute_distances(x)[0][0]

    def _sum_kernels(self, distances: np.ndarray) -> np.ndarray:
        sums = np.zeros((2, len(self._class_slices), distances.shape[1]))
        sum_mixture_kernels(distances, self.classes, self._weights, sums)
        return sums

    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        return self.compute_moments(rows)[0]

    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        parts = [self._sum_kernels(distances) for _, distances in self._iterate_distances(rows)]
        densities, squares = np.concatenate(parts, axis=2)
        return np.log(densities), MIXTURE_EXPONENT * squares / densities**2

    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """The nearest center's kernel is split as its distance is, and the rest by the metric."""
        parts = []
        for entries, distances in self._iterate_distances(rows):
            x, totals = entries.values.T.copy(), np.log(self._sum_kernels(distances)[0])
            nearest = np.stack([s.start + distances[s].argmin(axis=0) for s in self._class_slices])
            terms = split_distances(x, self.centers[nearest], self.precision[None])
            nearest_distances = terms.sum(axis=2, keepdims=True)
            terms *= -MIXTURE_EXPONENT * divide_or_default(
                np.log1p(np.abs(nearest_distances)), nearest_distances
            )
            parts.append(
                distribute_remainder(terms, totals, np.diag(self.precision) * ~np.isnan(x))
            )
        return rows.sum_by_column(np.hstack(parts), rows.owners[self.indices])
