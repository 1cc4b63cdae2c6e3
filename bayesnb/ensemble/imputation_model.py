"""The model with which `CalibratedNB` imputes: the conjugate model, with correlated numbers.

The inferred numeric columns get a `MultivariateGaussian` whose statistics are expected values from
expectation-maximization, so that incomplete rows count too. Its prior for each class's covariance
is centered on the covariance that the classes share.

Little and Rubin, Statistical Analysis with Missing Data, 3rd edition, section 11.2.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from bayesnb._kernels.conditional import condition_normals
from bayesnb._utils.arrays import broadcast_to_shape, select_by_mask
from bayesnb._utils.formula_preference import is_formula_preferred
from bayesnb._utils.records import Arrays
from bayesnb.data.batch import Batch
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import MultivariateGaussian
from bayesnb.families.elliptical import compute_outer, group_rows
from bayesnb.model.component import Component
from bayesnb.model.feature_groups import NUMBERS_NAME
from bayesnb.model.fitted_model import FittedModel

_SHARED_STRENGTH, _CLASS_STRENGTH = (1.0, 0.1), (10.0, 2.0)
"""The worth in rows of a covariance's prior: a constant, and a multiple of the column count."""
_MEAN_STRENGTH = 0.1
_MIN_CLASS_ROW_COUNT = 5
"""A smaller class stores the shared covariance, because its own would disclose its rows."""
_STEP_COUNT = 6
_MAX_COLUMN_COUNT, _MAX_MATRIX_SIZE = 128, 500_000
_MAX_ROW_COUNT, _MAX_OPERATION_COUNT = 5000, 1e8


def fit_imputation_model(conjugate: FittedModel, sample: Batch, seed: int) -> FittedModel | None:
    """Return the model from a sample of the training rows, or None if it would add nothing."""
    numbers = next((c for c in conjugate.components if c.name == NUMBERS_NAME), None)
    if numbers is None:
        return None
    column_count = numbers.info.feature_count
    # The matrices grow with the square of the width, so a wide table is split into groups.
    width = min(_MAX_MATRIX_SIZE // (len(conjugate.classes) * column_count), _MAX_COLUMN_COUNT)
    if min(width, column_count) < 2:
        return None
    table, row_weights = sample.table, sample.get_row_weights(conjugate.classes)
    operations_per_row = column_count * min(width, column_count)
    row_limit = int(min(_MAX_OPERATION_COUNT / operations_per_row, _MAX_ROW_COUNT))
    if table.row_count > row_limit:
        rows = _select_rows(row_weights, row_limit, seed)
        table, row_weights = table.take_rows(rows), row_weights[rows]
    groups: list[Component] = []
    for indices in np.array_split(np.arange(column_count), -(-column_count // width)):
        encoder = replace(numbers.encoder.select_features(indices)[0], accepts_sparse=False)  # type: ignore[type-var]
        block = EncodedTable(table, [encoder]).to_chunk().get_block(encoder)
        assert isinstance(block, np.ndarray)
        statistics, prior = _fit_group(block, row_weights, numbers, indices)
        name, family = f"correlated {NUMBERS_NAME} {len(groups)}", MultivariateGaussian()
        mask = numbers.unobserved_mask
        mask = mask[:, indices] if mask is not None and mask[:, indices].any() else None
        groups.append(
            Component(name, family, encoder, statistics, True, numbers.reason, prior, mask)
        )
    others = (component for component in conjugate.components if component is not numbers)
    return replace(conjugate, components=(*groups, *others))


def find_non_negative_columns(conjugate: FittedModel) -> set[Hashable]:
    """Return the inferred numeric columns that had no negative value in training."""
    return {
        column
        for c in conjugate.components
        if c.name == NUMBERS_NAME
        for column in select_by_mask(c.columns, c.statistics["minimum"] >= 0)
    }


def _select_rows(row_weights: RowWeights, row_limit: int, seed: int) -> np.ndarray:
    """Return a random subset in which small classes keep all their rows."""
    order = np.random.default_rng(seed).permutation(len(row_weights))
    ranks = np.empty(len(order))
    for _, positions in group_rows(row_weights.class_indices[order]):
        ranks[order[positions]] = np.arange(len(positions))
    return np.sort(np.argsort(ranks, kind="stable")[:row_limit])


def _complete_rows(
    x: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    covariance_sums: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Return `condition_normals`' completed rows, and add to its `covariance_sums`."""
    (row_indices, class_indices), (weights, sums) = pairs, covariance_sums
    if not is_formula_preferred(len(row_indices) * precisions[0].size):
        return condition_normals(
            x, means, precisions, pairs, covariance_sums=covariance_sums
        ).completed
    rows, centers, precisions = x[row_indices], means[class_indices], precisions[class_indices]
    is_missing = np.isnan(rows)
    mask = is_missing[:, :, None] & is_missing[:, None, :]
    covariances = np.linalg.inv(np.where(mask, precisions, np.eye(x.shape[1]))) * mask
    np.add.at(sums, class_indices, weights[:, None, None] * covariances)
    gradients = np.matvec(precisions, np.where(is_missing, 0.0, rows - centers))
    return np.where(is_missing, centers - np.matvec(covariances, gradients), rows)


def _fit_group(
    block: np.ndarray, row_weights: RowWeights, numbers: Component, indices: np.ndarray
) -> tuple[Arrays, Arrays]:
    """Return the statistics and the prior of some of the columns, starting from `numbers`."""
    order = np.argsort(row_weights.class_indices, kind="stable")
    block, row_weights = block[order], row_weights[order]
    classes, weights = row_weights.class_indices, row_weights.weights
    counts, width = row_weights.class_totals, len(indices)
    row_counts = np.bincount(classes, minlength=len(counts))
    ends = row_counts.cumsum()

    # The posterior of the independent columns gives the units, and the first estimates.
    initial = {n: v[:, indices] for n, v in numbers.posterior.get_point_estimate("map").items()}
    center = counts @ initial["mean"] / counts.sum()
    units = np.sqrt(counts @ initial["variance"] / counts.sum())
    x, start_means = (block - center) / units, (initial["mean"] - center) / units
    incomplete = np.flatnonzero(np.isnan(x).any(axis=1))
    shared_strength, strength = (a + b * width for a, b in (_SHARED_STRENGTH, _CLASS_STRENGTH))
    means, covariances = start_means, np.tile(np.eye(width), (len(counts), 1, 1))
    completed, roots = x.copy(), np.sqrt(weights)[:, None]
    weight_matrix, pairs = row_weights.weight_matrix, (incomplete, classes[incomplete])
    for _ in range(_STEP_COUNT if len(incomplete) else 1):
        scatter = np.zeros_like(covariances)
        if len(incomplete):
            precisions, sums = np.linalg.inv(covariances), (weights[incomplete], scatter)
            completed[incomplete] = _complete_rows(x, means, precisions, pairs, sums)
        totals = weight_matrix @ completed + _MEAN_STRENGTH * start_means
        means = totals / (counts[:, None] + _MEAN_STRENGTH)
        residuals = (completed - means[classes]) * roots
        for class_scatter, class_residuals in zip(
            scatter, np.split(residuals, ends[:-1]), strict=True
        ):
            class_scatter += class_residuals.T @ class_residuals
        shared = scatter.sum(axis=0) + shared_strength * np.eye(width)
        shared /= np.maximum(counts - 1, 0).sum() + shared_strength
        is_small = row_counts < _MIN_CLASS_ROW_COUNT
        scatter[is_small] = counts[is_small, None, None] * shared
        covariances = (scatter + strength * shared) / (counts + strength)[:, None, None]

    unit_matrix, means = compute_outer(units[None]), means * units + center
    statistics = {
        "count": counts,
        "incomplete_count": np.zeros(len(counts)),
        "missing_count": np.zeros(means.shape),
        "mean": means,
        "scatter": (scatter + scatter.mT) / 2 * unit_matrix,
    }
    scale = strength * (shared + shared.T) / 2 * unit_matrix
    prior = {
        "mean": means,
        "kappa": np.full(len(counts), _MEAN_STRENGTH),
        "degrees_of_freedom": np.full(len(counts), strength + width - 1),
        "scale": broadcast_to_shape(scale, scatter.shape),
    }
    return statistics, prior
