"""The encoder protocol, and the description of an encoder's output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bayesnb._utils.records import ArraySpecs, Record, Registry, require_format
from bayesnb.data.blocks import Block, BlockSource, SparseBlock, to_dense
from bayesnb.data.table import Columns, Table

type FeatureKind = Literal["continuous", "count", "categorical", "tokens"]
type IndexMap = dict[str, np.ndarray]
"""By dimension, where entries are in another encoder's output. Unchanged dimensions are absent."""

ENCODERS: Registry[Encoder] = Registry("encoder")


@dataclass(frozen=True, eq=False)
class FeatureInfo:
    """What the blocks of an encoder contain.

    Attributes
    ----------
    kind : {"continuous", "count", "categorical", "tokens"}
        Numbers, counts, category codes, or counts that share a total, such as a text's words.
    columns : sequence
        The table's columns that are read.
    feature_labels : sequence
        A label for each column of a block: the table's columns, or words.
    categories : sequence of sequences, or None
        For category codes, each feature's categories. Codes number them all in one sequence.
    is_learned : bool or ndarray
        Whether a category or word is known only because a training row has it.
    is_text : bool
        Whether the features are the words of one text column.
    """

    kind: FeatureKind
    columns: Columns
    feature_labels: Sequence[Hashable]
    categories: Sequence[Sequence[Hashable]] | None = None
    is_learned: np.ndarray | bool = False
    is_text: bool = False

    @property
    def feature_count(self) -> int:
        return len(self.feature_labels)

    @property
    def is_vocabulary(self) -> bool:
        return self.is_text or self.kind == "tokens"

    @cached_property
    def category_offsets(self) -> np.ndarray:
        """The first code of each feature, followed by the total number of categories."""
        return np.cumsum([0, *map(len, self.categories or ())])

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The length of the dimensions "feature" and "category"."""
        return {"feature": self.feature_count, "category": sum(map(len, self.categories or ()))}

    def get_category_labels(self) -> list[Hashable]:
        """Return the categories of all features, in the order of their codes."""
        return [category for categories in self.categories or () for category in categories]

    def get_parameter_labels(self) -> tuple[list[Hashable], list[Hashable]]:
        """Return the column, and the category or word or None, along a parameter's last axis."""
        if self.is_text:
            words = list(self.feature_labels)
            if self.categories is not None:
                words = [label for word in words for label in (f"(no {word})", word)]
            return [self.columns[0]] * len(words), words
        if self.categories is None:
            return list(self.feature_labels), [None] * self.feature_count
        pairs = zip(self.feature_labels, self.categories, strict=True)
        return [label for label, values in pairs for _ in values], self.get_category_labels()


@dataclass(frozen=True)
class EncodedColumns:
    """A table's columns, which become a block when a range of rows is sliced from `source`."""

    source: BlockSource
    values_per_row: float
    unknown_word_counts: np.ndarray | None = None


@dataclass(frozen=True)
class Decoding:
    """What decoding needs where several values share a code, as the numbers in a bin do."""

    rng: np.random.Generator | None
    """None selects a central value."""
    integer_columns: Container[Hashable] = ()
    token_list_columns: Container[Hashable] = ()


@dataclass(frozen=True)
class IndexedValues:
    """A decoded column of categories or documents."""

    values: Sequence[Any]
    indices: np.ndarray
    """By row, a position in `values`, or -1 for a missing value."""


type DecodedColumns = Block | list[IndexedValues]
"""A block of numbers, in which a sparse one's fill values are zero, or a list by column."""


@dataclass(frozen=True)
class TransformedBlockSource:
    source: BlockSource
    transform_block: Callable[[Any], Block]

    def __getitem__(self, rows: slice) -> Block:
        return self.transform_block(self.source[rows])


class Encoder(ABC):
    """Converts columns to blocks. Encoders are immutable, and compared by identity."""

    format_key: ClassVar[str]
    array_specs: ClassVar[ArraySpecs] = {}

    def __init_subclass__(cls) -> None:
        ENCODERS.register_class(cls)

    @cached_property
    def info(self) -> FeatureInfo:
        return self.describe_features()

    @property
    def root(self) -> Encoder:
        """The encoder that reads the table for this one."""
        return self

    @property
    def is_final(self) -> bool:
        """Whether batches that start from this encoder can be encoded apart and then merged."""
        return True

    @property
    def has_intervals(self) -> bool:
        """Whether the categories are intervals of a numeric column."""
        return False

    @abstractmethod
    def describe_features(self) -> FeatureInfo: ...

    @abstractmethod
    def encode_table(self, table: Table) -> EncodedColumns:
        """Prepare the table's columns for slicing into blocks."""

    @abstractmethod
    def to_record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, source: Encoder | None) -> Self:
        """Build the encoder from a record whose arrays match `array_specs`."""

    def decode_block(self, block: Block, decoding: Decoding) -> DecodedColumns:
        """Return values of the table's columns that `encode_table` converts to `block`."""
        raise NotImplementedError(f"{type(self).__name__} must define decode_block")

    def get_encoded_columns(self, table: Table) -> EncodedColumns:
        """Return `encode_table`, unless fitting this encoder has already computed it."""
        return table.cache.get(self) or self.encode_table(table)

    def merge(self, other: Self) -> tuple[Self, IndexMap, IndexMap]:
        """Return an encoder for both batches, and where each one's features are in it."""
        return self, {}, {}

    def select_features(self, feature_indices: np.ndarray) -> tuple[Self, IndexMap]:
        """Return an encoder of some features, and where they are in this one."""
        raise NotImplementedError(f"{type(self).__name__} cannot drop features.")


@dataclass(frozen=True, eq=False)
class DerivedEncoder(Encoder):
    """Transforms the blocks of another encoder, so that several can share one read of a table."""

    source: Encoder

    @property
    def root(self) -> Encoder:
        return self.source.root

    @abstractmethod
    def transform_block(self, block: Block) -> Block: ...

    def invert_block(self, block: Block, decoding: Decoding) -> Block:
        """Return a block of the source that `transform_block` converts to `block`."""
        raise NotImplementedError(f"{type(self).__name__} must define invert_block")

    def decode_block(self, block: Block, decoding: Decoding) -> DecodedColumns:
        return self.source.decode_block(self.invert_block(block, decoding), decoding)

    def encode_table(self, table: Table) -> EncodedColumns:
        encoded = self.source.get_encoded_columns(table)
        return replace(encoded, source=TransformedBlockSource(encoded.source, self.transform_block))


def look_up_numbers(block: Block, numbers: np.ndarray) -> Block:
    """Replace codes with their `numbers`, and negative ones with NaN."""
    if isinstance(block, SparseBlock) and not numbers[block.fill_values].any():
        return replace(block, values=numbers[block.values], fill_values=np.zeros(block.shape[1]))
    codes = to_dense(block)
    return np.where(codes >= 0, numbers[np.maximum(codes, 0)], np.nan)


def merge_labels(
    first: Sequence[Hashable], second: Sequence[Hashable], union: Sequence[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of two sequences' labels in their union."""
    indices = dict(zip(union, range(len(union)), strict=True))
    first_indices, second_indices = (
        np.fromiter(map(indices.__getitem__, labels), np.intp, len(labels))
        for labels in (first, second)
    )
    return first_indices, second_indices


def validate_labels(labels: Any, name: str) -> Any:
    """Return saved labels, which must be distinct."""
    if isinstance(labels, range):
        require_format(labels.start == 0 and labels.stop < 2**31, f"{name} must be a short range")
    else:
        is_valid = isinstance(labels, tuple) and len(set(labels)) == len(labels)
        require_format(is_valid, f"{name} must be a list of distinct labels")
    return labels


def validate_words(words: Any, name: str) -> tuple[str, ...]:
    """Return saved words, which must be strings."""
    is_valid = isinstance(words, tuple) and set(map(type, words)) <= {str}
    require_format(is_valid, f"{name} must be a list of strings")
    return words


def validate_source(source: Encoder | None, *kinds: FeatureKind) -> Encoder:
    """Return a saved derived encoder's source, which must give one of `kinds`."""
    require_format(source and source.info.kind in kinds, f"source must give one of {kinds}")
    assert source is not None
    return source
