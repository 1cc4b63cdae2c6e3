"""Row sums of terms f(concentration, count), from a table of f at the distinct concentrations.

Most words are rare, so millions of concentrations have a few thousand distinct values. Their codes
take a quarter of the memory, and the table's frequent entries stay in the CPU cache.
"""

import numpy as np

from bayesnb._kernels.jit import compile_kernel, make_readonly_view
from bayesnb._kernels.simd import prefetch

MAX_DISTINCT_COUNT = 2**15
_CODES_PER_GROUP, _CODE_BIT_COUNT = 4, np.uint64(16)
_CODE_MASK = np.uint64(0xFFFF)
_GROUPS_PER_CACHE_LINE = 8
_HASH_MULTIPLIER, _HASH_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(48)
_BATCH_SIZE = 256  # In entries, whose codes then stay in the L1 cache for all classes.


def encode_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Replace values with codes. Return None if over `MAX_DISTINCT_COUNT` are distinct.

    Parameters
    ----------
    values : float64 ndarray of shape (feature_count, class_count), in C order

    Returns
    -------
    distinct_values : ndarray of shape (distinct_count,)
    code_groups : uint64 ndarray of shape (feature_count, ceil(class_count / 4))
        Indices into ``distinct_values``, of 16 bits each, from the lowest bits up.
    """
    code_groups = np.empty((len(values), -(-values.shape[1] // _CODES_PER_GROUP)), np.uint64)
    distinct_bits = np.empty(MAX_DISTINCT_COUNT, np.uint64)
    slots = np.full(2 * MAX_DISTINCT_COUNT, -1, np.int16)
    bits = make_readonly_view(values).view(np.uint64)
    count = _encode_values(bits, slots, distinct_bits, code_groups)
    return (distinct_bits[:count].view(np.float64).copy(), code_groups) if count >= 0 else None


@compile_kernel
def _encode_values(
    bits: np.ndarray, slots: np.ndarray, distinct_bits: np.ndarray, code_groups: np.ndarray
) -> int:
    count = 0
    for feature in range(len(bits)):
        for group in range(code_groups.shape[1]):
            codes, first = np.uint64(0), group * _CODES_PER_GROUP
            for k in range(min(_CODES_PER_GROUP, bits.shape[1] - first)):
                value = bits[feature, np.uintp(first + k)]
                slot = ((value ^ value >> np.uint64(32)) * _HASH_MULTIPLIER) >> _HASH_SHIFT
                while slots[slot] >= 0 and distinct_bits[np.uintp(slots[slot])] != value:
                    slot = (slot + np.uint64(1)) & _CODE_MASK
                if slots[slot] < 0:
                    if count == MAX_DISTINCT_COUNT:
                        return -1
                    slots[slot], distinct_bits[count] = count, value
                    count += 1
                codes |= np.uint64(slots[slot]) << np.uint64(k) * _CODE_BIT_COUNT
            code_groups[feature, group] = codes
    return count


def add_table_terms(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    code_groups: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add each row's terms for the counts that the table has.

    Parameters
    ----------
    indptr, indices, values : ndarray
        CSR matrix of counts.
    code_groups : ndarray
        From `encode_values`.
    table : ndarray of shape (term_count, max_count + 1, distinct_count), in C order
        The terms by integer count and by code. Those of the count 0 are 0.
    out : ndarray of shape (term_count, class_count, row_count)

    Returns
    -------
    row_totals : ndarray of shape (row_count,)
        The sum of those counts.
    other_entries : ndarray
        The indices of the other entries, in order: fractional, large, NaN or invalid counts.
    """
    row_totals, other_entries = np.empty(len(indptr) - 1), np.empty(len(values) + 1, np.intp)
    other_count = _add_table_terms(
        *map(make_readonly_view, (indptr, indices, values)),
        code_groups,
        code_groups.ravel(),
        table.reshape(len(table), -1),
        *table.shape[1:],
        np.empty(_BATCH_SIZE, np.uintp),
        np.empty(_BATCH_SIZE, np.uint32),
        row_totals,
        other_entries,
        out,
    )
    return row_totals, other_entries[:other_count]


@compile_kernel
def _add_table_terms(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    code_groups: np.ndarray,
    flat_groups: np.ndarray,
    table: np.ndarray,
    count_limit: int,
    distinct_count: int,
    group_offsets: np.ndarray,
    term_offsets: np.ndarray,
    row_totals: np.ndarray,
    other_entries: np.ndarray,
    out: np.ndarray,
) -> int:
    group_count, other_count = code_groups.shape[1], 0
    for i in range(len(row_totals)):
        row_total = np.int64(0)
        for first_entry in range(indptr[i], indptr[i + 1], _BATCH_SIZE):
            start = np.uintp(first_entry)
            size, has_others = np.uintp(min(indptr[i + 1] - first_entry, _BATCH_SIZE)), False
            for position in range(size):  # It has no branch, so that LLVM vectorizes it.
                x = values[start + position]
                count = np.int32(x if (x >= 0) & (x < count_limit) else 0)
                is_tabulated = count == x
                has_others |= not is_tabulated
                row_total += count * is_tabulated
                term_offsets[position] = count * is_tabulated * distinct_count
                group_offsets[position] = np.uint32(indices[start + position]) * group_count
            for position in range(size if has_others else np.uintp(0)):
                if term_offsets[position] == 0 and values[start + position] != 0:
                    other_entries[other_count] = start + position
                    other_count += 1
            for position in range(size if group_count > 1 else np.uintp(0)):
                prefetch(code_groups, indices[start + position], group_count - 1)
                for group in range(0, group_count, _GROUPS_PER_CACHE_LINE):
                    prefetch(code_groups, indices[start + position], group)
            for term in range(len(table)):
                terms = table[term]
                for group in range(group_count):
                    first = second = third = fourth = 0.0
                    for position in range(size):
                        codes = flat_groups[group_offsets[position] + np.uintp(group)]
                        offset = np.uint64(term_offsets[position])
                        first += terms[offset + (codes & _CODE_MASK)]
                        second += terms[offset + (codes >> np.uint64(16) & _CODE_MASK)]
                        third += terms[offset + (codes >> np.uint64(32) & _CODE_MASK)]
                        fourth += terms[offset + (codes >> np.uint64(48))]
                    sums, first_class = (first, second, third, fourth), group * _CODES_PER_GROUP
                    for k in range(min(_CODES_PER_GROUP, out.shape[1] - first_class)):
                        out[term, np.uintp(first_class + k), i] += sums[k]
        row_totals[i] = row_total
    return other_count
