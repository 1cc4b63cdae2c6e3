"""Evaluate a function of small integer counts once for each count, and then look it up."""

from collections.abc import Callable, Hashable

import numpy as np

from bayesnb._kernels.categorical import add_table_rows, build_lookup_table, encode_small_counts
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.families.distribution import Memoized


def add_tabulated_values(
    compute_values: Callable[[np.ndarray], np.ndarray],
    block: Block,
    out: np.ndarray,
    memo: Memoized,
    memo_key: Hashable,
) -> bool:
    """Add the row sums of a function to `out`, if the block is dense and its counts are few.

    `compute_values` maps the counts 0, 1, ... to an array of ([3,] classes, features, counts).
    """
    if isinstance(block, SparseBlock):
        return False
    codes, size = encode_small_counts(block)
    if not 0 < size <= len(block):
        return False
    size = 1 << (size - 1).bit_length()

    def build_table() -> np.ndarray:
        values = compute_values(np.arange(size, dtype=float))
        return build_lookup_table(values.swapaxes(-1, -2).reshape(*values.shape[:-2], -1))

    table = memo.get_or_compute(("count table", memo_key, size), build_table)
    add_table_rows(codes, table, out if out.ndim == 2 else out.reshape(-1, len(block)))
    return True
