"""Weighted counts, means, centered sums of squares and ranges, which add over batches."""

import numpy as np

from bayesnb._kernels import gaussian as kernels
from bayesnb._utils.arrays import divide_or_default, subtract_and_clip
from bayesnb._utils.formula_preference import is_formula_preferred
from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb.data.blocks import Block, InvalidValueError, SparseBlock
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import SINGLE_VALUE_REASON

MOMENT_SPECS = {
    "count": ArraySpec(("class", "feature"), minimum=0),
    "mean": ArraySpec(("class", "feature")),
    "sum_of_squares": ArraySpec(("class", "feature"), minimum=0),
}
RANGE_SPECS = {
    "minimum": ArraySpec(("feature",), fill_value=np.inf),
    "maximum": ArraySpec(("feature",), fill_value=-np.inf),
    "has_interior_value": ArraySpec(("feature",), minimum=0),
}
"""`has_interior_value` is 1 if a value lies strictly between the minimum and the maximum."""
_MAX_MAGNITUDE, _MIN_RANGE = 1e140, 1e-140  # Their squares must fit in float64.
_MAX_VARIANCE_RATIO = 20.0


def compute_moments(block: Block, row_weights: RowWeights) -> Arrays:
    """Return the moments by class, and the ranges over all classes."""
    with np.errstate(invalid="ignore", over="ignore"):
        if isinstance(block, SparseBlock):
            statistics = _compute_sparse_moments(block, row_weights)
        elif is_formula_preferred(block.size):
            statistics = _compute_sparse_moments(SparseBlock.from_dense(block), row_weights)
        else:
            arrays = kernels.compute_moments(
                block, row_weights.class_indices, row_weights.weights, row_weights.class_count
            )
            statistics = dict(zip(MOMENT_SPECS | RANGE_SPECS, arrays, strict=True))
            statistics["has_interior_value"] = statistics["has_interior_value"].astype(float)
    minimum, maximum = statistics["minimum"], statistics["maximum"]
    if (is_invalid := (minimum < -_MAX_MAGNITUDE) | (maximum > _MAX_MAGNITUDE)).any():
        index = int(is_invalid.argmax())
        value = maximum[index] if maximum[index] > _MAX_MAGNITUDE else minimum[index]
        raise InvalidValueError(
            index,
            f"must contain finite numbers within ±{_MAX_MAGNITUDE}; got {value}. Use NaN for a "
            "missing value",
        )
    return statistics


def _compute_sparse_moments(block: SparseBlock, row_weights: RowWeights) -> Arrays:
    x, feature_indices = block.values.astype(np.float64), block.indices
    is_finite = np.isfinite(x)
    index = row_weights.class_indices[block.row_indices], feature_indices
    count = block.sum_by_class(is_finite, row_weights)
    pivot = np.zeros(count.shape)  # One of the class's own values, so that a constant stays exact.
    pivot[index[0][is_finite], feature_indices[is_finite]] = x[is_finite]
    total = block.sum_by_class(np.where(is_finite, x - pivot[index], 0.0), row_weights)
    mean = pivot + divide_or_default(total, count)
    sum_of_squares = block.sum_by_class(np.where(is_finite, x - mean[index], 0.0) ** 2, row_weights)
    minimum = np.full(block.shape[1], np.inf)
    maximum = np.full(block.shape[1], -np.inf)
    np.fmin.at(minimum, feature_indices, x)
    np.fmax.at(maximum, feature_indices, x)
    is_interior = (x > minimum[feature_indices]) & (x < maximum[feature_indices])
    stored = {
        "count": count,
        "mean": mean,
        "sum_of_squares": sum_of_squares,
        "minimum": minimum,
        "maximum": maximum,
        "has_interior_value": np.bincount(feature_indices, is_interior, block.shape[1]),
    }
    zero_counts = block.compute_unstored_weights(row_weights)
    zeros = {
        "count": zero_counts,
        "mean": np.zeros(count.shape),
        "sum_of_squares": np.zeros(count.shape),
        "minimum": np.where(zero_counts.any(axis=0), 0.0, np.inf),
        "maximum": np.where(zero_counts.any(axis=0), 0.0, -np.inf),
        "has_interior_value": np.zeros(block.shape[1]),
    }
    return add_moments(stored, zeros) | add_ranges(stored, zeros)


def add_moments(first: Arrays, second: Arrays) -> Arrays:
    """Combine two sets of rows without cancellation (Chan, Golub and LeVeque, 1983)."""
    count = first["count"] + second["count"]
    deviation = second["mean"] - first["mean"]
    mean_shift = deviation * divide_or_default(second["count"], count)
    between = first["count"] * deviation * mean_shift
    sum_of_squares = first["sum_of_squares"] + second["sum_of_squares"] + between
    return {"count": count, "mean": first["mean"] + mean_shift, "sum_of_squares": sum_of_squares}


def add_ranges(first: Arrays, second: Arrays) -> Arrays:
    extremes = np.stack([part[name] for part in (first, second) for name in ("minimum", "maximum")])
    minimum, maximum = extremes[::2].min(axis=0), extremes[1::2].max(axis=0)
    has_interior_value = ((extremes > minimum) & (extremes < maximum)).any(axis=0)
    has_interior_value |= first["has_interior_value"] + second["has_interior_value"] > 0
    return {"minimum": minimum, "maximum": maximum, "has_interior_value": has_interior_value * 1.0}


def update_moments(statistics: Arrays, x: np.ndarray, weight_delta: np.ndarray | float) -> Arrays:
    """Return the moments once `weight_delta` of x is added; a negative weight removes x."""
    count = subtract_and_clip(statistics["count"], -weight_delta)
    deviation = x - statistics["mean"]
    mean_shift = deviation * divide_or_default(np.asarray(weight_delta), count)
    increase = statistics["count"] * deviation * mean_shift
    sum_of_squares = np.where(
        count > 0, subtract_and_clip(statistics["sum_of_squares"], -increase), 0.0
    )
    return {
        "count": count,
        "mean": statistics["mean"] + mean_shift,
        "sum_of_squares": sum_of_squares,
    }


def pool_moments(statistics: Arrays) -> Arrays:
    """Return the moments of all classes together, each of shape (1, feature_count)."""
    class_counts, class_means = statistics["count"], statistics["mean"]
    count = class_counts.sum(axis=0, keepdims=True)
    mean = divide_or_default((class_counts * class_means).sum(axis=0, keepdims=True), count)
    between = class_counts * np.where(class_counts > 0, class_means - mean, 0.0) ** 2
    sum_of_squares = (statistics["sum_of_squares"] + between).sum(axis=0, keepdims=True)
    return {"count": count, "mean": mean, "sum_of_squares": sum_of_squares}


def find_constant_features(ranges: Arrays) -> dict[int, str]:
    """Return the indices of the features that do not vary, with the reason."""
    widths = ranges["maximum"] - ranges["minimum"]
    indices = np.flatnonzero(~(widths > _MIN_RANGE)).tolist()
    return {index: SINGLE_VALUE_REASON if widths[index] >= 0 else "no values" for index in indices}


def compute_within_variance(statistics: Arrays, total_variance: np.ndarray) -> np.ndarray:
    """Pool the classes' variances. One row's worth of the total keeps the result above zero."""
    degrees_of_freedom = np.maximum(statistics["count"] - 1, 0).sum(axis=0) + 1
    return (statistics["sum_of_squares"].sum(axis=0) + total_variance) / degrees_of_freedom


def compute_robust_within_variance(statistics: Arrays, total_variance: np.ndarray) -> np.ndarray:
    """Return `compute_within_variance` for each class, without variances far above its own.

    One class's outlier then does not widen the others. The class axis has length 1 if no variance
    is excluded.
    """
    pooled = compute_within_variance(statistics, total_variance)
    class_dof = np.maximum(statistics["count"] - 1, 0)
    class_variances = divide_or_default(statistics["sum_of_squares"], class_dof)
    largest = np.maximum(class_variances.max(axis=0), total_variance[0])
    if (largest <= _MAX_VARIANCE_RATIO * class_variances).all():
        return pooled
    # Few rows say little about a variance: this is about its 99% upper confidence bound.
    bounds = class_variances * np.exp(4 / np.sqrt(np.maximum(class_dof, 0.01)))
    bounds[bounds == 0] = np.inf
    features = np.flatnonzero(largest > _MAX_VARIANCE_RATIO * bounds.min(axis=0))
    if not len(features):
        return pooled
    degrees_of_freedom = np.vstack([class_dof, np.ones_like(total_variance)])[:, features]
    squares = np.vstack([statistics["sum_of_squares"], total_variance])[:, features]
    bounds = bounds[:, features]
    variances = divide_or_default(squares, degrees_of_freedom)
    middle = (np.isfinite(bounds).sum(axis=0, keepdims=True) - 1) // 2
    median = np.take_along_axis(np.sort(bounds, axis=0), middle, axis=0)
    # The median class stands in for one that is constant, or nearly so.
    limits = _MAX_VARIANCE_RATIO * np.where(np.isinf(bounds), median, np.maximum(bounds, median))
    by_class, means = np.tile(pooled, (len(bounds), 1)), statistics["mean"][:, features]
    for class_index in np.flatnonzero((limits < largest[features]).any(axis=1)):
        ratios = divide_or_default(limits[class_index], variances, 1.0)
        # Outliers shift a mean by less than one standard deviation: keep a class that is farther.
        ratios[:-1][(means - means[class_index]) ** 2 > variances[:-1]] = 1.0
        weights = np.minimum(ratios, 1.0) ** 4
        total_dof = (weights * degrees_of_freedom).sum(axis=0)
        by_class[class_index, features] = (weights * squares).sum(axis=0) / total_dof
    return by_class
