"""Training data as batches, in memory, from an iterator or on Dask, and reductions over them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

from bayesnb.data.batch import Batch
from bayesnb.data.dask import (
    add_optional_values,
    compute_tree_sum,
    have_shared_tasks,
    is_dask,
    pair_partitions,
)
from bayesnb.data.inputs import as_table
from bayesnb.data.schema import Schema
from bayesnb.data.table import Columns
from bayesnb.data.targets import has_unit_total
from bayesnb.model.statistics import ModelStatistics

type Summarize = Callable[[Batch, int], Any]
"""From a batch and the number of rows before it to a value that supports ``+``. It is pickled."""
PARTITION_STRIDE = 2**64
"""The row offset between Dask partitions, whose lengths are unknown in advance."""


@dataclass(frozen=True)
class _Total:
    statistics: ModelStatistics
    summary: Any
    row_count: int

    def __add__(self, other: Self) -> _Total:
        summary = add_optional_values(self.summary, other.summary)
        return _Total(self.statistics + other.statistics, summary, self.row_count + other.row_count)


@dataclass(frozen=True)
class _Counter:
    """Counts batches in sequence until their schema is final, and independently from then on."""

    features: Any
    summarize: Summarize | None
    indicator_columns: Columns

    def count_batch(self, template: _Total | None, batch: Batch, row_offset: int) -> _Total:
        if template is None:
            statistics = ModelStatistics.from_batch(batch, self.features, self.indicator_columns)
        else:
            statistics = template.statistics.compute_batch_statistics(batch)
        summary = self.summarize(batch, row_offset) if self.summarize else None
        return _Total(statistics, summary, batch.table.row_count)

    def extend_template(
        self, template: _Total | None, batch: Batch | None, row_offset: int
    ) -> _Total | None:
        if batch is None or _is_final(template):
            return template
        return add_optional_values(template, self.count_batch(template, batch, row_offset))

    def count_remaining(
        self, template: _Total | None, batch: Batch | None, row_offset: int
    ) -> _Total | None:
        return (
            self.count_batch(template, batch, row_offset) if batch and _is_final(template) else None
        )


def _is_final(template: _Total | None) -> bool:
    return template is not None and template.statistics.has_final_schema()


@dataclass(frozen=True, kw_only=True)
class BatchSource(ABC):
    """Labelled rows that can be read several times, one batch at a time."""

    weight_scale: float = 1.0

    @abstractmethod
    def map_reduce(self, summarize: Summarize, schema: Schema) -> Any:
        """Return the sum of `summarize` over all batches, or None if there are none."""

    @abstractmethod
    def _count_batches(self, counter: _Counter) -> _Total | None: ...

    def compute_statistics(
        self, features: Any, summarize: Summarize | None = None, indicator_columns: Columns = ()
    ) -> tuple[ModelStatistics, Any, Self]:
        """Make the first pass.

        Returns
        -------
        statistics : ModelStatistics
        summary : object
            The sum of `summarize`, from the same pass.
        source : BatchSource
            For further passes. If the weights sum to 1, it rescales them to the row count.
        """
        total = self._count_batches(_Counter(features, summarize, indicator_columns))
        if total is None:
            raise ValueError("X must contain a row with a sample_weight above zero; got no rows.")
        total_weight = float(total.statistics.class_counts.sum())
        if total.row_count > 1 and has_unit_total(total_weight):
            rescaled = replace(self, weight_scale=total.row_count / total_weight)
            return rescaled.compute_statistics(features, summarize, indicator_columns)
        return total.statistics, total.summary, self


def _scale_weights(batch: Batch, weight_scale: float) -> Batch:
    if weight_scale == 1:
        return batch
    weights = batch.row_weights.weights * weight_scale
    return replace(batch, row_weights=replace(batch.row_weights, weights=weights))


@dataclass(frozen=True)
class IterableSource(BatchSource):
    get_batches: Callable[[], Iterable[tuple[Any, ...]]]
    """Gives X and y, and optionally sample_weight and groups, for each batch."""

    def _read_batches(self, schema: Schema | None = None) -> Iterator[tuple[int, Batch]]:
        empty_input, row_offset = None, 0
        for X, y, *optional in self.get_batches():
            table = schema.align_table(X, "CalibratedNB") if schema else as_table(X)
            if not table.row_count:
                empty_input = table, y
                continue
            batch = Batch.from_input(table, y, *optional)
            schema = schema or Schema(table.column_names, table.has_column_names)
            if batch.table.row_count:
                yield row_offset, _scale_weights(batch, self.weight_scale)
                row_offset += batch.table.row_count
        if empty_input and not schema:
            Batch.from_input(*empty_input)  # Raises the error for an empty X.

    def _count_batches(self, counter: _Counter) -> _Total | None:
        total = None
        for row_offset, batch in self._read_batches():
            counted = counter.count_batch(total, batch, row_offset)
            total = counted if total is None else total + counted
        return total

    def map_reduce(self, summarize: Summarize, schema: Schema) -> Any:
        summaries = (
            summarize(batch, row_offset) for row_offset, batch in self._read_batches(schema)
        )
        first = next(summaries, None)
        return first and reduce(operator.add, summaries, first)


@dataclass(frozen=True)
class DaskSource(BatchSource):
    """Each pass runs the user's graph once."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any

    def _get_delayed_batches(self) -> dict[int, Any]:
        """Return the batches by row offset."""
        import dask

        partitions = pair_partitions(
            self.X, y=self.y, sample_weight=self.sample_weight, groups=self.groups
        )
        return {
            index * PARTITION_STRIDE: dask.delayed(_read_partition)(partition, self.weight_scale)
            for index, partition in enumerate(partitions)
        }

    def _count_batches(self, counter: _Counter) -> _Total | None:
        import dask

        batches = self._get_delayed_batches()
        shared_counter = dask.delayed(counter, traverse=False)
        extend_template = dask.delayed(_Counter.extend_template)
        count_remaining = dask.delayed(_Counter.count_remaining)
        template: Any = None
        totals = []
        if have_shared_tasks(list(batches.values())):
            # One graph, so that a shuffle runs once. A final template passes through unchanged.
            for row_offset, batch in batches.items():
                totals.append(count_remaining(shared_counter, template, batch, row_offset))
                template = extend_template(shared_counter, template, batch, row_offset)
        else:
            # A graph of its own keeps the scheduler from loading partitions that must wait for it.
            remaining = iter(batches.items())
            for row_offset, batch in remaining:
                previous = dask.delayed(template, traverse=False)
                template = extend_template(shared_counter, previous, batch, row_offset).compute()
                if _is_final(template):
                    break
            # A key that stands for the template keeps it from being copied into every task.
            template = dask.delayed(template, traverse=False)
            totals = [
                count_remaining(shared_counter, template, batch, row_offset)
                for row_offset, batch in remaining
            ]
        return compute_tree_sum([template, *totals])

    def map_reduce(self, summarize: Summarize, schema: Schema) -> Any:
        import dask

        shared = dask.delayed(summarize, traverse=False)
        apply = dask.delayed(_summarize_partition)
        return compute_tree_sum(
            [apply(shared, b, row_offset) for row_offset, b in self._get_delayed_batches().items()]
        )


def _read_partition(partition: tuple[Any, ...], weight_scale: float) -> Batch | None:
    X, *others = partition
    batch = Batch.from_input(as_table(X), *others) if X.shape[0] else None
    return _scale_weights(batch, weight_scale) if batch and batch.table.row_count else None


def _summarize_partition(summarize: Summarize, batch: Batch | None, row_offset: int) -> Any:
    return batch and summarize(batch, row_offset)


def build_source(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> BatchSource:
    """Return the source for the arguments of `fit`."""
    if is_dask(X):
        return DaskSource(X, y, sample_weight, groups)
    table = as_table(X)
    return IterableSource(lambda: [(table, y, sample_weight, groups)])
