"""A table read by a model's encoders, and processed in chunks of rows."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bayesnb._utils.parallel import map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.blocks import Block, add_column_context, take_rows
from bayesnb.data.encoders import DenseEncoder, DerivedEncoder, EncodedColumns, Encoder
from bayesnb.data.table import Table


class EncodedTable:
    """All rows of a table. Text is tokenized once, here; numbers are not copied."""

    def __init__(self, table: Table, encoders: Iterable[Encoder]) -> None:
        self.table, self.encoders = table, list(encoders)
        self.columns: dict[Encoder, EncodedColumns] = {}
        widths: dict[Encoder, float] = {}
        for encoder in self.encoders:
            if (root := encoder.root) not in self.columns:
                self.columns[root] = root.get_encoded_columns(table)
                widths[root] = self.columns[root].values_per_row
            if isinstance(encoder, DerivedEncoder) and _is_densified(encoder):
                widths[root] = encoder.info.feature_count
        self.values_per_row = sum(widths.values())

    def __len__(self) -> int:
        return self.table.row_count

    def take_rows(self, row_indices: np.ndarray) -> EncodedTable:
        return EncodedTable(self.table.take_rows(row_indices), self.encoders)

    def to_chunk(self) -> Chunk:
        """Return all rows as one chunk."""
        return Chunk(self, slice(0, len(self)))

    def map_chunks[Result](
        self, function: Callable[[Chunk], Result], values_per_row: float = 0
    ) -> list[Result]:
        """Call `function`, which needs `values_per_row` of memory, on each chunk, in threads."""
        return list(self.iterate_results(function, values_per_row))

    def iterate_results[Result](
        self, function: Callable[[Chunk], Result], values_per_row: float = 0
    ) -> Iterator[Result]:
        """Yield the results of `map_chunks`, holding only a few at a time."""
        slices = split_rows(len(self), self.values_per_row + values_per_row)
        # Each chunk is created in its own call, so that its blocks are freed when that ends.
        results = map_in_threads(lambda rows: function(Chunk(self, rows)), slices)
        return track_progress(results, len(slices))

    def count_unknown_words(self) -> np.ndarray:
        """Of several vocabularies for one column, the one that knows most of a row counts."""
        by_column: dict[Hashable, np.ndarray] = {}
        for encoder, encoded in self.columns.items():
            if (counts := encoded.unknown_word_counts) is not None:
                column = encoder.info.columns[0]
                by_column[column] = np.minimum(by_column.get(column, counts), counts)
        return sum(by_column.values(), np.zeros(len(self))).astype(int)


def _is_densified(encoder: Encoder) -> bool:
    if not isinstance(encoder, DerivedEncoder):
        return False
    return isinstance(encoder, DenseEncoder) or _is_densified(encoder.source)


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, with each encoder's block computed on first use."""

    table: EncodedTable
    rows: slice | np.ndarray
    blocks: dict[Encoder, Block] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start if isinstance(self.rows, slice) else len(self.rows)

    @property
    def row_indices(self) -> np.ndarray:
        rows = self.rows
        return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows

    def get_block(self, encoder: Encoder) -> Block:
        if (block := self.blocks.get(encoder)) is None:
            with add_column_context(encoder.info.feature_labels):
                if isinstance(encoder, DerivedEncoder):
                    block = encoder.transform_block(self.get_block(encoder.source))
                else:
                    assert isinstance(self.rows, slice)
                    block = self.table.columns[encoder].source[self.rows]
            self.blocks[encoder] = block
        return block

    def take_rows(self, rows: np.ndarray | slice) -> Chunk:
        """Return some of the rows, with the blocks that have been computed."""
        for root in self.table.columns:
            self.get_block(root)
        blocks = {
            encoder: block[rows] if isinstance(rows, slice) else take_rows(block, rows)
            for encoder, block in self.blocks.items()
        }
        return Chunk(self.table, self.row_indices[rows], blocks)

    def with_root_blocks(self, blocks: dict[Encoder, Block]) -> Chunk:
        """Return the chunk with some root encoders' blocks replaced, and derived ones discarded."""
        unchanged = {e: block for e, block in self.blocks.items() if e.root not in blocks}
        return Chunk(self.table, self.rows, unchanged | blocks)
