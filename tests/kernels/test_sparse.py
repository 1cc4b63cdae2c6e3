import numpy as np
import pytest

from bayesnb._kernels.sparse import has_duplicate_entries

INDPTR = np.array([0, 2, 2, 5], np.int32)


@pytest.mark.parametrize(
    ("indices", "expected"),
    [([2, 0, 0, 2, 1], False), ([0, 0, 0, 2, 1], True), ([2, 0, 1, 2, 1], True)],
)
def test_duplicates_are_detected_within_unsorted_rows(indices, expected):
    assert has_duplicate_entries(INDPTR, np.array(indices, np.int32), 3) is expected


@pytest.mark.parametrize("index", [3, -1])
def test_out_of_bounds_column_index_raises(index):
    with pytest.raises(ValueError, match=rf"must be in \[0, 3\); got {index}\."):
        has_duplicate_entries(INDPTR, np.array([2, 0, 0, index, 1], np.int32), 3)


@pytest.mark.parametrize("last_row", [[0, 1, 1], [0, 1, 3], [-1, 0, 1]])
def test_sorted_rows_are_validated(last_row):
    indices = np.array([0, 2, *last_row], np.int32)
    if len(set(last_row)) < len(last_row):
        assert has_duplicate_entries(INDPTR, indices, 3)
    else:
        with pytest.raises(ValueError, match="column indices"):
            has_duplicate_entries(INDPTR, indices, 3)


def test_row_numbers_do_not_wrap_around():
    indices = np.tile(np.array([1, 0], np.int32), 2**16 + 2)
    indices[[0, 2 * (2**16 - 1), 2 * 2**16]] = 2, 2, 3
    indptr = np.arange(0, len(indices) + 1, 2, np.int32)
    assert not has_duplicate_entries(indptr, indices, 4)
    indices[-1] = 1
    assert has_duplicate_entries(indptr, indices, 4)
