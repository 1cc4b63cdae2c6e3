"""Subtraction of sufficient statistics that detects rows which were never added."""

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import Arrays, ArraySpecs

COUNT_TOLERANCE = 1e-9
"""Relative rounding error that sums of fractional weights may have accumulated."""
UNKNOWN_BOUND = 1e140
"""Replaces a removed minimum or maximum. No family accepts a larger magnitude."""
_ROUNDING_ERROR = 64 * np.finfo(float).eps
_MAX_RELATIVE_ERROR = 1e-3
"""Of a remaining sum of squares. Its sampling error is larger below 2 million rows."""
_NEGLIGIBLE_FRACTION = 1e-6
_MEAN_ERROR_FACTOR = 100
"""Allows for the rounding error of earlier removals."""


class RemovalError(ValueError):
    """Statistics cannot be subtracted at the True entries of `mask`, whose axes are `dims`."""

    def __init__(self, mask: np.ndarray, dims: tuple[str, ...], is_imprecise: bool = False) -> None:
        super().__init__(mask, dims, is_imprecise)
        self.indices = dict(zip(dims, np.argwhere(mask)[0].tolist(), strict=True))
        self.is_imprecise = is_imprecise


def reject_entries(mask: np.ndarray, dims: tuple[str, ...] = ("class", "feature")) -> None:
    """Raise RemovalError if any entry of `mask` is True."""
    if mask.any():
        raise RemovalError(mask, dims)


def subtract_counts(total: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Return ``total - part``, with 0 for rounding error. Integers subtract exactly."""
    difference = total - part
    is_exact = (total == total.round()) & (part == part.round()) & (np.abs(total) <= 2**53)
    is_zero = ~is_exact & (np.abs(difference) <= COUNT_TOLERANCE * np.abs(total))
    return np.where(is_zero, 0.0, difference)


def subtract_sums(total: Arrays, part: Arrays, specs: ArraySpecs) -> Arrays:
    """Subtract additive statistics, or raise RemovalError if one leaves its declared range."""
    remaining = {name: subtract_counts(values, part[name]) for name, values in total.items()}
    if "document_count" in remaining:
        # It counts rows without their weights, and a row's weight may be removed in parts.
        is_used = remaining["count"].any(axis=0)
        remaining["document_count"] = np.maximum(remaining["document_count"], 1.0) * is_used
    for name, values in remaining.items():
        spec = specs[name]
        reject_entries(values < spec.minimum, spec.dims)
        if "count" in remaining and spec.dims == specs["count"].dims:
            is_empty = remaining["count"] == 0
            reject_entries(is_empty & (values > 0) & (spec.minimum == 0), spec.dims)
            remaining[name] = np.where(is_empty, 0.0, values)
    return remaining


def subtract_moments(total: Arrays, part: Arrays) -> Arrays:
    """Invert `moments.add_moments`, for arrays of classes × features.

    A sum of squares that is within rounding error of zero becomes zero. RemovalError is raised if
    one would be negative, or if cancellation leaves too few of its digits.
    """
    count = subtract_counts(total["count"], part["count"])
    reject_entries(count < 0)
    is_changed, is_empty = part["count"] > 0, count == 0
    deviation = np.where(is_changed, part["mean"] - total["mean"], 0.0)
    mean_shift = deviation * divide_or_default(part["count"], count, 1.0)
    between = total["count"] * deviation * mean_shift
    squares = total["sum_of_squares"] - part["sum_of_squares"] - between
    magnitude = np.abs(total["mean"]) + np.abs(deviation)
    magnitude += np.sqrt(divide_or_default(total["sum_of_squares"], total["count"]))
    mean_error = _ROUNDING_ERROR * magnitude * divide_or_default(total["count"], count, 1.0)
    error = _ROUNDING_ERROR * total["sum_of_squares"] * is_changed
    error += part["count"] * np.abs(deviation + mean_shift) * mean_error / 32

    # Earlier removals have left errors that are relative to larger sums than today's.
    largest_variance = divide_or_default(total["sum_of_squares"], total["count"]).max(axis=0)
    tolerance = error + _MAX_RELATIVE_ERROR * total["sum_of_squares"]
    tolerance += _NEGLIGIBLE_FRACTION * largest_variance
    tolerance += part["count"] * (COUNT_TOLERANCE * np.abs(total["mean"]).max(axis=0)) ** 2
    reject_entries((squares < -tolerance) | (is_empty & (squares > tolerance)))

    mean = np.where(is_empty, 0.0, total["mean"] - mean_shift)
    is_resolved = ~is_empty & (squares * _MAX_RELATIVE_ERROR >= error)
    is_small = is_changed & ~(is_resolved & (squares > COUNT_TOLERANCE * total["sum_of_squares"]))
    variances = divide_or_default(np.where(is_small, 0.0, squares), count)
    variance_bound = divide_or_default(np.maximum(np.abs(squares), error), count)
    mean_tolerance = _MEAN_ERROR_FACTOR * mean_error.max(axis=0)
    common_mean, half_range = _summarize_means(mean, mean_tolerance, is_empty)
    # A small variance is zero if it is negligible beside the other variation in its column.
    reference = np.where(variances > 0, variances, np.inf).min(axis=0)
    reference = np.where(np.isinf(reference), half_range**2, reference)
    is_zero = is_small & (variance_bound <= _NEGLIGIBLE_FRACTION * reference)
    # Equal means do not occur by chance; nor does one mean that is exactly 0.
    is_precise = mean_tolerance <= _NEGLIGIBLE_FRACTION * np.where(common_mean, abs(common_mean), 1)
    is_constant = (reference == 0) & is_precise & is_changed.any(axis=0)
    is_constant &= (
        ((~is_empty).sum(axis=0) > 1)
        | (common_mean == 0)
        | (variance_bound.max(axis=0) <= _NEGLIGIBLE_FRACTION * common_mean**2)
    )
    if (is_lost := is_small & ~(is_empty | is_zero | is_constant | is_resolved)).any():
        raise RemovalError(is_lost, ("class", "feature"), is_imprecise=True)
    return {
        "count": count,
        "mean": np.where(is_constant & ~is_empty, common_mean, mean),
        "sum_of_squares": np.where(is_empty | is_zero | is_constant, 0.0, squares),
    }


def _summarize_means(
    mean: np.ndarray, tolerance: np.ndarray, is_empty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest class mean, and half the means' range, both without rounding error."""
    lowest = np.where(is_empty, UNKNOWN_BOUND, mean).min(axis=0)
    highest = np.where(is_empty, -UNKNOWN_BOUND, mean).max(axis=0)
    half_range = np.maximum((highest - lowest) / 2 - tolerance, 0.0)
    lowest = np.where((np.abs(lowest) > tolerance) & (highest >= lowest), lowest, 0.0)
    # A later batch with the same value must not make it a column of two values.
    for index in np.flatnonzero((half_range == 0) & (lowest != 0)):
        if abs((rounded := float(f"{lowest[index]:.11g}")) - lowest[index]) <= tolerance[index]:
            lowest[index] = rounded
    return lowest, half_range


def subtract_moments_and_ranges(total: Arrays, part: Arrays) -> Arrays:
    """Subtract a Gaussian's statistics. A removed extreme becomes `UNKNOWN_BOUND`."""
    low, high = total["minimum"], total["maximum"]
    is_binary = total["has_interior_value"] == 0
    extremes = np.stack([part["minimum"], part["maximum"]])
    has_new_value = ((extremes > low) & (extremes < high)).any(axis=0)
    has_new_value = is_binary & (has_new_value | (part["has_interior_value"] > 0))
    is_outside = (extremes[0] < low) | (extremes[1] > high) | has_new_value
    # An earlier removal may have left a single value, which is then known only approximately.
    is_outside &= ~((low == high) & np.isclose(extremes, low, COUNT_TOLERANCE, 0).all(axis=0))
    reject_entries(is_outside, ("feature",))
    remaining = subtract_moments(total, part)
    is_observed = remaining["count"] > 0
    lowest_mean = np.where(is_observed, remaining["mean"], np.inf).min(axis=0)
    highest_mean = np.where(is_observed, remaining["mean"], -np.inf).max(axis=0)
    varies = remaining["sum_of_squares"].any(axis=0) | (lowest_mean < highest_mean)
    # The one remaining value is exact if it is an extreme.
    for extreme in low, high:
        is_equal = np.isclose(lowest_mean, extreme, rtol=1e-11, atol=0)
        is_equal &= ~varies & is_observed.any(axis=0)
        lowest_mean, highest_mean = np.where(is_equal, extreme, [lowest_mean, highest_mean])
        remaining["mean"] = np.where(is_equal & is_observed, extreme, remaining["mean"])
    low = np.where(~is_binary & (extremes[0] == low), -UNKNOWN_BOUND, low)
    high = np.where(~is_binary & (extremes[1] == high), UNKNOWN_BOUND, high)
    return remaining | {
        "minimum": np.where(varies, low, lowest_mean),
        "maximum": np.where(varies, high, highest_mean),
        "has_interior_value": (varies & ~is_binary).astype(float),
    }


def subtract_scatter(total: Arrays, part: Arrays) -> Arrays:
    """Subtract `count` by class, `mean` by class and feature, and the `scatter` matrices."""

    def get_marginal(statistics: Arrays) -> Arrays:
        return {
            "count": np.broadcast_to(statistics["count"][:, None], statistics["mean"].shape),
            "mean": statistics["mean"],
            "sum_of_squares": np.diagonal(statistics["scatter"], axis1=1, axis2=2),
        }

    marginal = subtract_moments(get_marginal(total), get_marginal(part))
    count, deviation = marginal["count"][:, 0], part["mean"] - total["mean"]
    weight = total["count"] * divide_or_default(part["count"], count)
    between = weight[:, None, None] * (deviation[:, :, None] * deviation[:, None])
    scales = np.sqrt(marginal["sum_of_squares"])
    products = scales[:, :, None] * scales[:, None]
    scatter = np.where(products > 0, total["scatter"] - part["scatter"] - between, 0.0)
    eigenvalues = np.linalg.eigvalsh(divide_or_default(scatter, products))
    reject_entries(eigenvalues[:, 0] < -10 * _MAX_RELATIVE_ERROR, ("class",))
    return {"count": count, "mean": marginal["mean"], "scatter": scatter}
