"""The rows of `X_unlabeled`, in memory, from an iterator or on Dask, and a sample of them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.data.columns import to_documents
from bayesnb.data.dask import compute_tree_sum, is_dask, pair_partitions
from bayesnb.data.schema import Schema
from bayesnb.data.table import Columns, FrameTable, Table, concatenate_tables
from bayesnb.model.batch_sources import PARTITION_STRIDE
from bayesnb.model.component import ComponentStatistics
from bayesnb.model.fitted_model import FittedModel

type SummarizeTable = Callable[[Table, int], Any]
"""From a batch and the number of rows before it to a value that supports ``+``. It is pickled."""
UNLABELED_ERROR_PREFIX = "X_unlabeled must have the columns and the value types of X."
_CHARACTERS_PER_VALUE = 6


@contextmanager
def add_unlabeled_context() -> Iterator[None]:
    """Name `X_unlabeled` in a ValueError from aligning or encoding its rows."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{UNLABELED_ERROR_PREFIX} {error}") from None


@dataclass(frozen=True)
class _BatchReader:
    """Aligns a batch with the labelled rows' columns, and summarizes it."""

    schema: Schema
    columns: Columns
    summarize: SummarizeTable

    def align_batch(self, X: Any) -> Table | None:
        if isinstance(X, list | tuple) and not len(X):
            return None
        with add_unlabeled_context():
            table = self.schema.align_table(X)
            if not table.row_count:
                return None
            if not (self.schema.has_column_names and table.has_column_names):
                return table
            # Other columns, such as an empty label column, may differ between batches.
            indices = [table.get_column_index(name) for name in self.columns]
        return FrameTable(table.data.iloc[:, indices], has_column_names=True)

    def summarize_table(self, table: Table, row_offset: int) -> Any:
        with add_unlabeled_context():
            return self.summarize(table, row_offset)

    def summarize_partition(self, partition: tuple[Any], row_offset: int) -> Any:
        table = self.align_batch(partition[0])
        return table and self.summarize_table(table, row_offset)


@dataclass(frozen=True)
class UnlabeledSource:
    """Unlabelled rows that can be read several times, one batch at a time."""

    data: Any
    """A table, a Dask frame or array, or a function that returns a fresh iterator of tables."""
    schema: Schema
    columns: Columns
    """Those that the model reads."""
    text_columns: Columns

    @classmethod
    def from_input(cls, X_unlabeled: Any, model: FittedModel) -> Self:
        """`model` is fitted to the labelled rows. Nothing is read yet."""
        return cls.from_components(X_unlabeled, model.schema, model.components)

    @classmethod
    def from_components(
        cls, X_unlabeled: Any, schema: Schema, components: Sequence[ComponentStatistics]
    ) -> Self:
        if isinstance(X_unlabeled, Iterator):
            raise TypeError(
                "X_unlabeled must be a table, or a function that returns a fresh iterator of "
                f"tables; got {type(X_unlabeled).__name__}. Pass the function without calling it."
            )
        columns = dict.fromkeys(name for c in components for name in c.columns)
        texts = dict.fromkeys(c.columns[0] for c in components if c.info.is_vocabulary)
        return cls(X_unlabeled, schema, tuple(columns), tuple(texts))

    def map_reduce(self, summarize: SummarizeTable) -> Any:
        """Return the sum of `summarize` over the aligned batches, or None if there are no rows."""
        reader = _BatchReader(self.schema, self.columns, summarize)
        if not is_dask(self.data):
            summaries = self._iterate_summaries(reader)
            first = next(summaries, None)
            return None if first is None else reduce(operator.add, summaries, first)
        import dask

        shared = dask.delayed(reader, traverse=False)
        apply = dask.delayed(_BatchReader.summarize_partition)
        partitions = enumerate(pair_partitions(self.data))
        return compute_tree_sum([apply(shared, p, i * PARTITION_STRIDE) for i, p in partitions])

    def _iterate_summaries(self, reader: _BatchReader) -> Iterator[Any]:
        row_offset = 0
        for X in _call_for_batches(self.data) if callable(self.data) else [self.data]:
            if table := reader.align_batch(X):
                yield reader.summarize_table(table, row_offset)
                row_offset += table.row_count

    def sample_rows(
        self, seed: int, max_row_count: int, max_value_count: float
    ) -> UnlabeledSample | None:
        """Return a uniform sample from one pass, or None if there are no rows.

        `max_value_count` limits the stored values, of which a text has one for 6 characters.
        """
        return self.map_reduce(_Sampler(seed, max_row_count, max_value_count, self.text_columns))


def _call_for_batches(get_batches: Callable[[], Any]) -> Iterator[Any]:
    batches = get_batches()
    if hasattr(batches, "shape") or not pd.api.types.is_list_like(batches):
        raise TypeError(
            "X_unlabeled must return an iterator of tables if it is a function; got "
            f"{type(batches).__name__}. Pass a single table as it is."
        )
    for X in batches:
        if isinstance(X, tuple) and len(X) and hasattr(X[0], "shape"):
            raise TypeError("X_unlabeled must yield tables; got a tuple. Yield X without y.")
        yield X


@dataclass(frozen=True)
class UnlabeledSample:
    """The rows that drew the lowest random keys, in their original order. Samples add."""

    table: Table
    keys: np.ndarray
    value_counts: np.ndarray
    """By row."""
    total_row_count: int
    """Of all the data."""
    key_limit: float
    """The lowest key of a row that is not in the sample."""
    sampler: _Sampler

    def __add__(self, other: Self) -> Self:
        return type(self)(
            concatenate_tables([self.table, other.table]),
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.value_counts, other.value_counts]),
            self.total_row_count + other.total_row_count,
            min(self.key_limit, other.key_limit),
            self.sampler,
        ).truncate_to_limits()

    def truncate_to_limits(self) -> Self:
        order = np.argsort(self.keys)
        fits = np.cumsum(self.value_counts[order]) <= self.sampler.max_value_count
        fits &= self.keys[order] < self.key_limit
        count = int(np.clip(fits.sum(), 1, self.sampler.max_row_count))
        if count == len(order):
            return self
        kept = np.sort(order[:count])
        return type(self)(
            self.table.take_rows(kept),
            self.keys[kept],
            self.value_counts[kept],
            self.total_row_count,
            min(self.key_limit, float(self.keys[order[count]])),
            self.sampler,
        )


@dataclass(frozen=True)
class _Sampler:
    seed: int
    max_row_count: int
    max_value_count: float
    text_columns: Columns

    def __call__(self, table: Table, row_offset: int) -> UnlabeledSample:
        """A row's key depends only on its position, so batch boundaries do not matter."""
        generator = np.random.PCG64(self.seed).jumped().advance(row_offset)
        keys, key_limit = np.random.Generator(generator).random(table.row_count), np.inf
        row_count = table.row_count
        if row_count > self.max_row_count:
            key_limit = np.partition(keys, self.max_row_count)[self.max_row_count]
            kept = np.flatnonzero(keys < key_limit)
            table, keys = table.take_rows(kept), keys[kept]
        value_counts = np.full(len(keys), float(table.get_values_per_row(table.column_names)))
        for name in self.text_columns:
            documents = to_documents(table.get_column(name))
            value_counts += [
                len(d) / _CHARACTERS_PER_VALUE if isinstance(d, str) else len(d) for d in documents
            ]
        sample = UnlabeledSample(table, keys, value_counts, row_count, key_limit, self)
        return sample.truncate_to_limits()
