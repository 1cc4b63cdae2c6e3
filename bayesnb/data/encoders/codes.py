"""The encoder that matches numbers, such as postcodes, by value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE
from bayesnb._utils.records import ArraySpec, Record, require_format
from bayesnb.data.blocks import Block, to_dense, validate_finite
from bayesnb.data.encoders.base import DerivedEncoder, Encoder, FeatureInfo, validate_source


@dataclass(frozen=True, eq=False)
class CodeEncoder(DerivedEncoder):
    """Makes each known number a category. Any other number is an unseen category."""

    format_key = "codes"
    array_specs = {"values": ArraySpec(("value", "feature"), fill_value=np.inf)}

    values: np.ndarray
    """Values × features, increasing and padded with infinity."""

    @classmethod
    def from_values(cls, source: Encoder, values_by_feature: list[np.ndarray]) -> Self:
        values = np.full((max(map(len, values_by_feature)), len(values_by_feature)), np.inf)
        for index, feature_values in enumerate(values_by_feature):
            values[: len(feature_values), index] = feature_values
        return cls(source, values)

    @cached_property
    def _values_by_feature(self) -> list[np.ndarray]:
        return [values[np.isfinite(values)] for values in self.values.T]

    def describe_features(self) -> FeatureInfo:
        categories = [values.tolist() for values in self._values_by_feature]
        return replace(self.source.info, kind="categorical", categories=categories, is_learned=True)

    def transform_block(self, block: Block) -> np.ndarray:
        validate_finite(block)
        numbers = to_dense(block)
        codes = np.empty(numbers.shape, np.int32)
        for index, known in enumerate(self._values_by_feature):
            column = numbers[:, index].astype(np.float64)
            upper = np.minimum(np.searchsorted(known, column), len(known) - 1)
            lower = np.maximum(upper - 1, 0)
            with np.errstate(over="ignore"):
                nearest = np.where(column - known[lower] < known[upper] - column, lower, upper)
                # A value still matches after a conversion to or from float32, unless that rounds
                # it to a neighboring integer.
                is_rounded = column.astype(np.float32) == known[nearest].astype(np.float32)
                is_rounded &= (column % 1 != 0) | (known[nearest] % 1 != 0)
            is_known = (column == known[nearest]) | is_rounded
            unknown_codes = np.where(np.isnan(column), MISSING_CODE, UNSEEN_CODE)
            first_code = self.info.category_offsets[index]
            codes[:, index] = np.where(is_known, first_code + nearest, unknown_codes)
        return codes

    def to_record(self) -> Record:
        return Record({}, {"values": self.values})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        values = record.arrays["values"]
        require_format(len(values) and np.isfinite(values[0]).all(), "values must not be empty")
        require_format(
            ((values[1:] > values[:-1]) | np.isinf(values[1:])).all(), "values must increase"
        )
        return cls(validate_source(source, "continuous"), values)
