"""The design matrix of the joint models: standardized numbers, one-hot categories and splines."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import Arrays, ArraySpec, require_format
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.joint.distances import Entries
from bayesnb.ensemble.joint.inputs import MAX_CATEGORY_COUNT, JointColumns

MAX_COLUMN_COUNT, MAX_INDICATOR_COUNT, MAX_SEGMENT_COUNT = 128, 192, 256
_MIN_VARIANCE = 1e-12
_SEGMENT_SCALE = 2.0
ARRAY_SPECS = {
    "numeric_indices": ArraySpec(("numeric",), minimum=0),
    "indicator_indices": ArraySpec(("indicator",), minimum=0),
    "indicator_codes": ArraySpec(("indicator",), minimum=0),
    "center": ArraySpec(("standardized",)),
    "scale": ArraySpec(("standardized",), is_positive=True),
    "knots": ArraySpec(("knot",)),
}


@dataclass(frozen=True)
class JointRows:
    columns: JointColumns
    values: np.ndarray
    """Rows × width of the design matrix, with NaN for missing."""
    owners: np.ndarray
    """For each entry of a row, the index of its column."""
    _selections: dict[bytes, Entries] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.values)

    def select_entries(self, indices: np.ndarray) -> Entries:
        """Models that read the same entries share the result."""
        if (key := indices.tobytes()) not in self._selections:
            is_range = len(indices) and (np.diff(indices) == 1).all()  # A slice is not copied.
            values = self.values.T[slice(indices[0], indices[-1] + 1) if is_range else indices]
            self._selections[key] = Entries(np.ascontiguousarray(values))
        return self._selections[key]

    @property
    def column_count(self) -> int:
        return self.columns.numbers.shape[1] + self.columns.codes.shape[1]

    def sum_by_column(self, terms: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Convert classes × rows × terms, each with a column index, to classes × columns × rows."""
        return (terms @ (owners[:, None] == np.arange(self.column_count))).mT


@dataclass(frozen=True, eq=False)
class JointEncoder:
    """Gives each row its numbers, indicators, normal scores and segments, in that order.

    A segment is a normal score clipped between two adjacent knots, so together they are the basis
    of a linear spline.
    """

    numeric_indices: np.ndarray
    indicator_indices: np.ndarray
    """Among the categorical columns."""
    indicator_codes: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    knots: np.ndarray

    @classmethod
    def from_rows(cls, columns: JointColumns, row_weights: RowWeights) -> Self:
        """Keep distinct columns that vary, and of too many those that most separate classes."""
        indices, codes, scales = _list_indicators(columns.codes)
        numeric_count = columns.numbers.shape[1]
        unscaled = _stack_unscaled(columns, np.arange(numeric_count), indices, codes)
        center, variance, relevance = compute_relevance(unscaled, row_weights)
        parts = np.split(np.arange(len(center)), [numeric_count, numeric_count + len(codes)])
        varies = variance > _MIN_VARIANCE
        is_distinct = varies & ~_find_copies(
            divide_or_default(unscaled - center, np.sqrt(variance))
        )
        numeric_relevance = np.maximum(relevance[parts[0]], relevance[parts[2]])
        numeric = _select_highest(
            numeric_relevance, is_distinct[parts[0]] & varies[parts[2]], MAX_COLUMN_COUNT
        )
        indicators = _select_highest(
            relevance[parts[1]], is_distinct[parts[1]], MAX_INDICATOR_COUNT
        )
        scale = np.sqrt(variance)
        scale[parts[1]] = scales
        kept = np.concatenate([parts[0][numeric], parts[1][indicators], parts[2][numeric]])
        segment_count = int(np.clip(0.7 * len(columns) ** (1 / 3), 3, 8))
        segment_count = min(segment_count, MAX_SEGMENT_COUNT // max(len(numeric), 1))
        knots = ndtri(np.clip(np.linspace(0, 1, segment_count + 1), 0.01, 0.99))
        return cls(
            numeric, indices[indicators], codes[indicators], center[kept], scale[kept], knots
        )

    @cached_property
    def slices(self) -> tuple[slice, slice, slice, slice]:
        """The positions of the numbers, indicators, normal scores and segments."""
        count, first = len(self.numeric_indices), len(self.center)
        return (
            slice(0, count),
            slice(count, first - count),
            slice(first - count, first),
            slice(first, first + count * (len(self.knots) - 1)),
        )

    @property
    def width(self) -> int:
        return self.slices[-1].stop

    def get_owners(self, numeric_count: int) -> np.ndarray:
        repeated = np.tile(self.numeric_indices, len(self.knots))
        return np.concatenate(
            [self.numeric_indices, self.indicator_indices + numeric_count, repeated]
        )

    def standardize_columns(self, columns: JointColumns) -> np.ndarray:
        """Return the design matrix without its segments, in Fortran order."""
        values = _stack_unscaled(
            columns, self.numeric_indices, self.indicator_indices, self.indicator_codes
        )
        values -= self.center
        return np.divide(values, self.scale, out=values)

    def add_segments(self, columns: JointColumns, standardized: np.ndarray) -> JointRows:
        values = np.empty((self.width, len(columns)))
        *_, ranks, segments = self.slices
        values[: segments.start] = standardized.T
        normal_scores = (standardized[:, ranks] * self.scale[ranks] + self.center[ranks]).T
        low, high = self.knots[:-1, None, None], self.knots[1:, None, None]
        clipped = values[segments].reshape(len(low), *normal_scores.shape)
        np.minimum(np.maximum(normal_scores, low, out=clipped), high, out=clipped)
        clipped -= (low + high) / 2
        clipped *= _SEGMENT_SCALE / (high - low)
        return JointRows(columns, values.T, self.get_owners(columns.numbers.shape[1]))

    def encode_columns(self, columns: JointColumns, has_segments: bool = True) -> JointRows:
        standardized = self.standardize_columns(columns)
        if has_segments:
            return self.add_segments(columns, standardized)
        return JointRows(columns, standardized, self.get_owners(columns.numbers.shape[1]))

    def validate_arrays(self) -> None:
        has_size = len(self.center) == 2 * len(self.numeric_indices) + len(self.indicator_codes)
        require_format(has_size, "center must have an entry for each number, indicator and rank")
        require_format(len(self.knots) and (np.diff(self.knots) > 0).all(), "knots must increase")

    def to_arrays(self) -> Arrays:
        return {name: getattr(self, name).astype(float) for name in ARRAY_SPECS}


def _list_indicators(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each indicator's column, code and scale. A column of two categories needs one."""
    counts = np.zeros((codes.shape[1], MAX_CATEGORY_COUNT + 1), bool)
    counts[np.arange(codes.shape[1]), codes] = True
    is_listed = counts[:, :-1]
    binary_columns = np.flatnonzero(is_listed.sum(axis=1) == 2)
    is_listed[binary_columns, is_listed[binary_columns].argmax(axis=1)] = False
    indices, listed_codes = is_listed.nonzero()
    # Any two categories are then a distance of 2 apart.
    return indices, listed_codes, np.where(np.isin(indices, binary_columns), 0.5, 0.5**0.5)


def _stack_unscaled(
    columns: JointColumns, numeric: np.ndarray, categorical: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    values = np.empty((2 * len(numeric) + len(codes), len(columns)))
    indicators = values[len(numeric) : len(numeric) + len(codes)]
    values[: len(numeric)] = columns.numbers.T[numeric]
    values[len(numeric) + len(codes) :] = columns.normal_scores.T[numeric]
    observed_codes = columns.codes.T.astype(np.int8, order="C")[categorical]
    indicators[:] = observed_codes == codes.astype(np.int8)[:, None]
    np.copyto(indicators, np.nan, where=observed_codes < 0)
    return values.T


def compute_relevance(
    values: np.ndarray, row_weights: RowWeights
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's mean, its variance, and the fraction of that between classes."""
    is_observed = ~np.isnan(values)
    counts = row_weights.weight_matrix @ is_observed
    filled = np.where(is_observed, values, 0.0)
    sums, total = row_weights.weight_matrix @ filled, counts.sum(axis=0)
    mean = divide_or_default(sums.sum(axis=0), total)
    sum_of_squares = row_weights.weights @ ((filled - mean) ** 2 * is_observed)
    between = divide_or_default((sums - counts * mean) ** 2, counts).sum(axis=0)
    return (
        mean,
        divide_or_default(sum_of_squares, total),
        divide_or_default(between, sum_of_squares),
    )


def _find_copies(standardized: np.ndarray) -> np.ndarray:
    """Return which columns equal an earlier one, up to their sign."""
    multipliers = np.random.default_rng(0).standard_normal(len(standardized))
    keys = np.abs(multipliers @ np.nan_to_num(standardized)).round(7)
    is_copy = np.ones(len(keys), bool)
    is_copy[np.unique(keys, return_index=True)[1]] = False
    return is_copy


def _select_highest(relevance: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    eligible = np.flatnonzero(is_eligible)
    return np.sort(eligible[np.argsort(-relevance[eligible], kind="stable")[:count]])
