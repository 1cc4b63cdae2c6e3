import numpy as np
from numpy.testing import assert_array_equal

from bayesnb.data.blocks import SparseBlock, take_rows


def test_sparse_row_selection_equals_dense_indexing():
    dense, row_indices = np.random.default_rng(0).poisson(0.4, (9, 5)), np.array([7, 0, 3])
    actual = take_rows(SparseBlock.from_dense(dense), row_indices)
    expected = SparseBlock.from_dense(dense[row_indices])
    for name in "indptr", "indices", "values":
        assert_array_equal(getattr(actual, name), getattr(expected, name))
