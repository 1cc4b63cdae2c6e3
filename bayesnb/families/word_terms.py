"""Sums of the form Σ_v f(a_v, x_v) − f(A, n), over a row's words v, for every class.

Both the Dirichlet-multinomial log density and the cumulants of the log likelihood have that form.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from bayesnb._kernels import term_table as kernels
from bayesnb.data.blocks import SparseBlock, select_positive_counts
from bayesnb.families.distribution import Memoized

type ComputeTerms = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""f, from concentrations and counts that broadcast, to (term_count, ...) values."""

_MAX_COUNT, _MAX_TABLE_SIZE = 127, 2**18
_MIN_VALUE_COUNT = 2**12
"""Entries × classes. A smaller block is faster without a table."""
_SAMPLE_SIZE, _MAX_UNTABULATED_FRACTION = 256, 1 / 32


@dataclass(frozen=True, eq=False)
class WordTerms(Memoized):
    concentration: np.ndarray
    """Words × classes."""
    total: np.ndarray
    """Classes × 1."""

    def add_sums(
        self, compute_terms: ComputeTerms, memo_key: Hashable, block: SparseBlock, out: np.ndarray
    ) -> bool:
        """Add the sums to terms × classes × rows, if a table of f has nearly all entries."""
        if len(block.values) * len(self.total) < _MIN_VALUE_COUNT:
            return False
        sample = _sample_counts(block)
        if not _is_mostly_tabulated(sample, _MAX_COUNT):
            return False
        encoded = self.get_or_compute("codes", lambda: kernels.encode_values(self.concentration))
        if encoded is None:
            return False
        distinct_values, code_groups = encoded
        max_count = min(_MAX_TABLE_SIZE // len(distinct_values), _MAX_COUNT)
        if max_count < _MAX_COUNT and not _is_mostly_tabulated(sample, max_count):
            return False

        def build_table() -> np.ndarray:
            terms = compute_terms(distinct_values, np.arange(1.0, max_count + 1)[:, None])
            return np.ascontiguousarray(np.insert(terms, 0, 0.0, axis=1))

        table = self.get_or_compute(("table", memo_key), build_table)
        row_totals, entries = kernels.add_table_terms(
            block.indptr, block.indices, block.values, code_groups, table, out
        )
        if len(entries):
            others = select_positive_counts(_take_entries(block, entries))
            terms = compute_terms(self.concentration[others.indices].T, others.values[None])
            np.add.at(out.T, others.row_indices, terms.T)
            row_totals += others.sum_by_row(others.values)
        self._subtract_normalizers(compute_terms, memo_key, row_totals, out)
        return True

    def _subtract_normalizers(
        self,
        compute_terms: ComputeTerms,
        memo_key: Hashable,
        row_totals: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Subtract f(A, n), from a table by row total n if that is small enough."""
        size = max(1 << int(row_totals.max()).bit_length(), _MAX_COUNT + 1)
        if size * len(self.total) > _MAX_TABLE_SIZE or (row_totals % 1).any():
            totals, total_indices = np.unique(row_totals, return_inverse=True)
            table = compute_terms(self.total, totals[None])
        else:
            total_indices = row_totals.astype(np.intp)
            table = self.get_or_compute(
                ("normalizers", memo_key, size),
                lambda: compute_terms(self.total, np.arange(float(size))[None]),
            )
        out -= table.take(total_indices, axis=-1)


def has_fractional_counts(block: SparseBlock) -> bool:
    """Return whether many of the counts are not integers."""
    sample = _sample_counts(block)
    return bool(np.count_nonzero(sample != np.floor(sample)) > len(sample) / 3)


def _sample_counts(block: SparseBlock) -> np.ndarray:
    """Return a few of the stored values, from which to choose an algorithm."""
    return block.values[:: len(block.values) // _SAMPLE_SIZE | 1]


def _is_mostly_tabulated(sample: np.ndarray, max_count: int) -> bool:
    is_tabulated = (sample <= max_count) & (sample == np.floor(sample))
    return bool(np.count_nonzero(~is_tabulated) <= _MAX_UNTABULATED_FRACTION * len(sample))


def _take_entries(block: SparseBlock, entries: np.ndarray) -> SparseBlock:
    indptr = np.searchsorted(entries, block.indptr)
    return replace(
        block, indptr=indptr, indices=block.indices[entries], values=block.values[entries]
    )
