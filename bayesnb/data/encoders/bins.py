"""Encoders that convert numbers to category codes."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from bayesnb._kernels.encoding import encode_binary, encode_bins, encode_sparse_bins
from bayesnb._utils.arrays import select_by_mask
from bayesnb._utils.records import ArraySpec, Record, require_format
from bayesnb.data.blocks import Block, SparseBlock, to_dense, validate_finite
from bayesnb.data.encoders.base import (
    Decoding,
    DerivedEncoder,
    Encoder,
    FeatureInfo,
    IndexMap,
    look_up_numbers,
    validate_source,
)


@dataclass(frozen=True, eq=False)
class BinEncoder(DerivedEncoder):
    """Cuts numbers at edges. A value on an edge belongs to the bin below it."""

    format_key = "bins"
    array_specs = {
        "edges": ArraySpec(("edge", "feature"), fill_value=np.inf),
        "is_fixed": ArraySpec(("feature",), minimum=0),
    }

    edges: np.ndarray
    """Edges × features, padded with infinity."""
    is_fixed: np.ndarray
    """By feature: whether it has had the values that its edges are computed from."""
    label_style: Literal["interval", "threshold"] = "interval"
    """A threshold's two bins are labelled False and True."""
    is_learned: bool = False

    @cached_property
    def _bin_counts(self) -> np.ndarray:
        return np.isfinite(self.edges).sum(axis=0) + 1

    @cached_property
    def _first_codes(self) -> np.ndarray:
        return np.cumsum(self._bin_counts) - self._bin_counts

    @property
    def has_intervals(self) -> bool:
        return self.label_style == "interval"

    @property
    def is_final(self) -> bool:
        return bool(self.is_fixed.all())

    def describe_features(self) -> FeatureInfo:
        categories: list = [(False, True)] * len(self.is_fixed)
        if self.label_style == "interval":
            categories = [format_intervals(edges) for edges in self.edges.T]
        info = self.source.info
        return replace(info, kind="categorical", categories=categories, is_learned=self.is_learned)

    def transform_block(self, block: Block) -> Block:
        if isinstance(block, SparseBlock):
            codes = encode_sparse_bins(block.values, block.indices, self.edges, self._first_codes)
            fill_codes = self._first_codes + (block.fill_values > self.edges).sum(axis=0)
            return replace(
                block, values=_require_codes(codes, block), fill_values=fill_codes.astype(np.int32)
            )
        return _require_codes(encode_bins(block, self.edges, self._first_codes), block)

    def invert_block(self, block: Block, decoding: Decoding) -> Block:
        """Give a threshold's bins 0 and 1, and draw uniformly within an interval."""
        if not self.has_intervals:
            return look_up_numbers(block, np.tile([0.0, 1.0], len(self.is_fixed)))
        codes = to_dense(block)
        numbers = np.empty(codes.shape, order="F")
        for index, column in enumerate(self.info.columns):
            bounds = _close_outer_bins(self.edges[: self._bin_counts[index] - 1, index])
            bins = np.maximum(codes[:, index] - self._first_codes[index], 0)
            low, high = bounds[bins], bounds[bins + 1]
            uniforms = decoding.rng.random(len(bins)) if decoding.rng else 0.5
            numbers[:, index] = high - uniforms * (high - low)
            if column in decoding.integer_columns:
                first = np.where(bins == 0, np.ceil(low), np.floor(low) + 1)
                first = np.where(bins == 0, np.minimum(first, np.floor(high)), first)
                sizes = np.maximum(np.floor(high) - first + 1, 1)
                numbers[:, index] = first + np.floor(uniforms * sizes)
        return np.where(codes >= 0, numbers, np.nan)

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        if other is self:
            return self, {}, {}
        differs = (self.edges != other.edges).any(axis=0) & self.is_fixed & other.is_fixed
        if differs.any():
            raise ValueError(
                "The models have different bin edges for column "
                f"{select_by_mask(self.info.columns, differs)[0]!r}. Give both the same edges with "
                "Binned(bins=[...]), or use partial_fit."
            )
        edges = np.where(self.is_fixed, self.edges, other.edges)
        merged = replace(self, edges=edges, is_fixed=self.is_fixed | other.is_fixed)
        return merged, self._find_codes_in(merged), other._find_codes_in(merged)

    def _find_codes_in(self, merged: Self) -> IndexMap:
        shifts = np.repeat(merged._first_codes - self._first_codes, self._bin_counts)
        return {"category": np.arange(len(shifts)) + shifts}

    def to_record(self) -> Record:
        options = {"label_style": self.label_style, "is_learned": self.is_learned}
        return Record(options, {"edges": self.edges, "is_fixed": self.is_fixed.astype(float)})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        edges = np.ascontiguousarray(record.arrays["edges"])
        style = record.options["label_style"]
        require_format(
            ((edges[1:] > edges[:-1]) | np.isinf(edges[1:])).all(), "edges must increase"
        )
        is_threshold = style == "threshold" and len(edges) == 1 and np.isfinite(edges).all()
        require_format(is_threshold or style == "interval", "label_style must match the edges")
        is_fixed = record.arrays["is_fixed"] > 0
        is_learned = bool(record.options["is_learned"])
        return cls(validate_source(source, "continuous"), edges, is_fixed, style, is_learned)


@dataclass(frozen=True, eq=False)
class BinaryEncoder(DerivedEncoder):
    """Encodes columns of two numbers. Any other number is an unseen category."""

    format_key = "binary"
    array_specs = {"low": ArraySpec(("feature",)), "high": ArraySpec(("feature",))}

    low: np.ndarray
    high: np.ndarray

    @cached_property
    def _kernel_parameters(self) -> np.ndarray:
        # A value still matches after a conversion to float32.
        magnitude = np.maximum(np.abs(self.low), np.abs(self.high))
        tolerance = np.minimum(2e-7 * magnitude, (self.high - self.low) / 4)
        return np.stack([self.low, self.high, tolerance**2, 2.0 * np.arange(len(self.low))])

    def describe_features(self) -> FeatureInfo:
        categories = list(zip(self.low.tolist(), self.high.tolist(), strict=True))
        return replace(self.source.info, kind="categorical", categories=categories, is_learned=True)

    def transform_block(self, block: Block) -> Block:
        parameters = self._kernel_parameters
        if not isinstance(block, SparseBlock):
            return _require_codes(encode_binary(block, parameters), block)
        codes = encode_binary(block.values[None], parameters.take(block.indices, axis=1))
        fill_codes = _require_codes(encode_binary(block.fill_values[None], parameters), block)
        return replace(block, values=_require_codes(codes, block)[0], fill_values=fill_codes[0])

    def invert_block(self, block: Block, decoding: Decoding) -> Block:
        return look_up_numbers(block, np.column_stack([self.low, self.high]).ravel())

    def to_record(self) -> Record:
        return Record({}, {"low": self.low, "high": self.high})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        low, high = record.arrays["low"], record.arrays["high"]
        require_format((low < high).all(), "low must be below high")
        return cls(validate_source(source, "continuous"), low, high)


def _close_outer_bins(edges: np.ndarray) -> np.ndarray:
    """Add outer bounds: the width of the next bin away, or 1, without crossing zero."""
    if not len(edges):
        return np.full(2, np.nan)
    widths = np.diff(edges) if len(edges) > 1 else np.ones(1)
    low, high = edges[0] - widths[0], edges[-1] + widths[-1]
    low, high = max(low, 0) if edges[0] > 0 else low, min(high, 0) if edges[-1] < 0 else high
    return np.array([low, *edges, high])


def _require_codes(codes: np.ndarray | None, block: Block) -> np.ndarray:
    """Return a kernel's codes, or raise for the infinite value that made it return None."""
    if codes is None:
        validate_finite(block)
    assert codes is not None
    return codes


def format_intervals(edges: np.ndarray) -> list[str]:
    bounds = [-np.inf, *edges[np.isfinite(edges)].tolist(), np.inf]
    digit_count = next(
        n for n in range(4, 18) if len({f"{b:.{n}g}" for b in bounds}) == len(bounds)
    )
    return [f"({low:.{digit_count}g}, {high:.{digit_count}g}]" for low, high in pairwise(bounds)]


def compute_quantile_edges(values: np.ndarray, weights: np.ndarray, bin_count: int) -> np.ndarray:
    """Return edges midway between adjacent values, for bins of about equal weight."""
    order = None if (weights == 1).all() else np.argsort(values)
    values = np.sort(values) if order is None else values[order]
    finite = slice(np.count_nonzero(values == -np.inf), np.count_nonzero(values < np.inf))
    values = values[finite]
    is_last_of_value = values[1:] != values[:-1]
    if np.count_nonzero(is_last_of_value) < bin_count:
        lower_values = values[:-1][is_last_of_value]
    else:
        # The tolerance keeps a tie from depending on the rounding of the weights.
        levels = np.arange(1, bin_count) / bin_count - 1e-12
        indices = np.ceil(len(values) * levels).astype(np.intp) - 1
        if order is not None:
            cumulative_weights = np.cumsum(weights[order[finite]])
            indices = np.searchsorted(cumulative_weights, cumulative_weights[-1] * levels)
        lower_values = values[np.minimum(indices, np.searchsorted(values, values[-1]) - 1)]
    upper_values = values[np.searchsorted(values, lower_values, side="right")].astype(np.float64)
    return np.unique(lower_values + (upper_values - lower_values) / 2)
