"""The encoder of categorical columns in which each but the first is conditional on a parent."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesnb._utils.records import Record, require_format
from bayesnb.data.blocks import Block, to_dense
from bayesnb.data.encoders.base import Decoding, DerivedEncoder, Encoder, FeatureInfo, IndexMap
from bayesnb.data.encoders.categories import CategoryEncoder


class ConditionalLabel(tuple):
    """The pair (parent value, value), which is displayed as "value | parent=parent value"."""

    parent: Hashable

    def __str__(self) -> str:
        return f"{self[1]} | {self.parent}={self[0]}"


@dataclass(frozen=True)
class ConditionalLabels(Sequence):
    """The labels of a table's cells, created on demand because there may be millions."""

    parent: Hashable
    parent_values: Sequence[Hashable]
    values: Sequence[Hashable]

    def __len__(self) -> int:
        return len(self.parent_values) * len(self.values)

    def __getitem__(self, index: Any) -> Any:
        parent_index, value_index = divmod(range(len(self))[index], len(self.values))
        label = ConditionalLabel((self.parent_values[parent_index], self.values[value_index]))
        label.parent = self.parent
        return label


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeInfo(FeatureInfo):
    """Its `categories` are the cells of each column's table: parent values × values.

    Blocks contain the codes of `value_info`, because a value has no cell if its parent is missing.
    """

    value_info: FeatureInfo
    parent_indices: tuple[int, ...]
    """By feature: -1 for the root, which is first, and otherwise an earlier feature."""
    is_declared: tuple[bool, ...]

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {**super().sizes, "value": self.value_info.sizes["category"]}

    @cached_property
    def table_shapes(self) -> np.ndarray:
        """Features × 2: the numbers of parent values and of values. The root has one row."""
        value_counts = np.diff(self.value_info.category_offsets)
        parent_counts = np.append(value_counts, 1)[list(self.parent_indices)]
        return np.column_stack([parent_counts, value_counts])

    @cached_property
    def value_codes(self) -> np.ndarray:
        """By cell, the code of its value."""
        offsets = self.value_info.category_offsets
        tables = zip(offsets, self.table_shapes, strict=False)
        return np.concatenate([np.tile(np.arange(v) + start, p) for start, (p, v) in tables])

    def to_value_indices(self, codes: np.ndarray) -> np.ndarray:
        """Return rows × features of indices among each column's values, with -1 for unknown."""
        return np.where(codes >= 0, codes - self.value_info.category_offsets[:-1], -1)

    def to_value_codes(self, value_indices: np.ndarray) -> np.ndarray:
        """Invert `to_value_indices` for known values."""
        return (value_indices + self.value_info.category_offsets[:-1]).astype(np.int32)

    def get_parent_values(self, value_indices: np.ndarray) -> np.ndarray:
        """Return rows × features of indices of the rows of each table, with -1 for unknown."""
        return np.pad(value_indices, [(0, 0), (0, 1)])[:, list(self.parent_indices)]

    def to_cell_codes(self, value_indices: np.ndarray) -> np.ndarray:
        """Return each value's cell, or -1 if the value or its parent's is unknown."""
        parent_values = self.get_parent_values(value_indices)
        cells = self.category_offsets[:-1] + parent_values * self.table_shapes[:, 1] + value_indices
        return np.where((value_indices >= 0) & (parent_values >= 0), cells, -1).astype(np.int32)

    def iterate_tables(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        """Yield classes × parent values × values for each feature, from classes × cells."""
        parts = np.split(cells, self.category_offsets[1:-1], axis=1)
        for part, shape in zip(parts, self.table_shapes, strict=True):
            yield part.reshape(len(cells), *shape)


@dataclass(frozen=True, eq=False)
class TreeEncoder(DerivedEncoder):
    """Lays out a conditional table for each column of a `CategoryEncoder`."""

    format_key = "tree"

    parent_indices: tuple[int, ...]
    is_declared: tuple[bool, ...]

    def describe_features(self) -> TreeInfo:
        info = self.source.info
        values = info.categories or ()
        cells = [
            child_values
            if parent < 0
            else ConditionalLabels(info.columns[parent], values[parent], child_values)
            for child_values, parent in zip(values, self.parent_indices, strict=True)
        ]
        return TreeInfo(
            "categorical",
            info.columns,
            info.columns,
            cells,
            value_info=info,
            parent_indices=self.parent_indices,
            is_declared=self.is_declared,
        )

    def transform_block(self, block: Block) -> np.ndarray:
        return to_dense(block)

    def invert_block(self, block: Block, decoding: Decoding) -> Block:
        return block

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        source, own_indices, other_indices = self.source.merge(other.source)
        if not own_indices:
            return self, {}, {}
        merged = replace(self, source=source)
        return (
            merged,
            self._find_cells_in(merged, own_indices["category"]),
            other._find_cells_in(merged, other_indices["category"]),
        )

    def _find_cells_in(self, merged: Self, value_codes: np.ndarray) -> IndexMap:
        merged_offsets, cells = merged.source.info.category_offsets, []
        by_feature = np.split(value_codes, self.source.info.category_offsets[1:-1])
        for index, parent in enumerate(self.parent_indices):
            rows = by_feature[parent] - merged_offsets[parent] if parent >= 0 else np.zeros(1, int)
            start, stop = merged_offsets[index : index + 2]
            table = np.add.outer(rows * (stop - start), by_feature[index] - start)
            cells.append(merged.info.category_offsets[index] + table.ravel())
        return {"category": np.concatenate(cells), "value": value_codes}

    def select_features(self, feature_indices: np.ndarray) -> tuple[Self, IndexMap]:
        """The selection must contain the parent of each of its features."""
        source, indices = self.source.select_features(feature_indices)
        kept = feature_indices.tolist()
        new_indices = {-1: -1} | {old: new for new, old in enumerate(kept)}
        parent_indices = tuple(new_indices[self.parent_indices[index]] for index in kept)
        selected = type(self)(source, parent_indices, tuple(self.is_declared[i] for i in kept))
        is_kept = np.isin(np.arange(len(self.parent_indices)), feature_indices)
        cells = np.flatnonzero(np.repeat(is_kept, np.diff(self.info.category_offsets)))
        return selected, {"category": cells, "value": indices["category"]}

    def to_record(self) -> Record:
        return Record({"parent_indices": self.parent_indices, "is_declared": self.is_declared})

    @classmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        require_format(isinstance(source, CategoryEncoder), "source must be a categories encoder")
        assert source is not None
        parents = tuple(record.options["parent_indices"])
        is_declared = tuple(map(bool, record.options["is_declared"]))
        require_format(
            len(parents) == len(is_declared) == source.info.feature_count,
            "parent_indices and is_declared must have an entry for each column",
        )
        require_format(
            all(type(p) is int and min(i - 1, 0) <= p < i for i, p in enumerate(parents)),
            "parent_indices must be -1 for the first column, and earlier columns for the others",
        )
        return cls(source, parents, is_declared)
