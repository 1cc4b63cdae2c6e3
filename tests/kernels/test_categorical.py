import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesnb._kernels import categorical
from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE

FILL_CODES = np.arange(0, 33, 3, dtype=np.int32)


@pytest.fixture
def codes(rng):
    """Return codes of 11 features with 3 categories each. Row 3 contains only fill codes."""
    codes = FILL_CODES + rng.integers(3, size=(150, 11), dtype=np.int32)
    codes[rng.random(codes.shape) < 0.1] = MISSING_CODE
    codes[rng.random(codes.shape) < 0.1] = UNSEEN_CODE
    codes[3] = FILL_CODES
    return codes


def encode_one_hot(codes):
    return (codes[..., None] == np.arange(33)).sum(axis=1)


def convert_to_csr(codes):
    is_stored = codes != FILL_CODES
    indptr = np.append(0, is_stored.sum(axis=1).cumsum())
    return indptr, is_stored.nonzero()[1].astype(np.int32), codes[is_stored]


@pytest.mark.parametrize("order", "CF")
def test_code_counts_match_one_hot_sums(codes, order, class_indices, weights, weight_matrix):
    actual = categorical.count_codes(np.asarray(codes, order=order), class_indices, weights, 9, 33)
    assert_allclose(actual, weight_matrix @ encode_one_hot(codes))


def test_sparse_code_counts_cover_stored_entries(codes, class_indices, weights, weight_matrix):
    actual, stored_weights = categorical.count_sparse_codes(
        *convert_to_csr(codes), class_indices, weights, 9, 33, 11
    )
    is_stored = codes != FILL_CODES
    assert_allclose(actual, weight_matrix @ encode_one_hot(np.where(is_stored, codes, -1)))
    assert_allclose(stored_weights, weight_matrix @ is_stored)


@pytest.mark.parametrize("shape", [(2, 33), (3, 9, 33)])
@pytest.mark.parametrize("order", "CF")
def test_table_rows_match_one_hot_product(rng, codes, shape, order):
    values = rng.normal(size=shape)
    expected = 1 + values.reshape(-1, 33) @ encode_one_hot(codes).T
    out, table = np.ones(expected.shape), categorical.build_lookup_table(values)
    categorical.add_table_rows(np.asarray(codes, order=order), table, out)
    assert_allclose(out, expected, atol=1e-13)


@pytest.mark.parametrize("missing_row_mask", [None, np.arange(150) == 3])
def test_sparse_table_rows_match_one_hot_product(rng, codes, missing_row_mask):
    values, out = rng.normal(size=(9, 33)), np.ones((9, 150))
    table = categorical.build_lookup_table(values)
    assert categorical.add_sparse_table_rows(
        *convert_to_csr(codes), FILL_CODES, missing_row_mask, table, out
    )
    if missing_row_mask is not None:
        codes[missing_row_mask] = MISSING_CODE
    assert_allclose(out, 1 + values @ encode_one_hot(codes).T, atol=1e-13)


def test_infinite_fill_value_returns_false_and_leaves_output_unchanged(codes):
    values, out = np.ones((9, 33)), np.ones((9, 150))
    values[8, FILL_CODES[-1]] = -np.inf
    table = categorical.build_lookup_table(values)
    assert not categorical.add_sparse_table_rows(
        *convert_to_csr(codes), FILL_CODES, None, table, out
    )
    assert_array_equal(out, 1)


def test_small_counts_are_encoded_by_value_and_feature(counts, convert_block):
    counts[5, 5] = 1023
    block = convert_block(counts)
    codes, size = categorical.encode_small_counts(block)
    assert size == 1024
    assert_array_equal(codes, np.nan_to_num(block * 11 + np.arange(11), nan=MISSING_CODE))


@pytest.mark.parametrize("value", [-1, 0.5, 1024, np.inf])
def test_other_values_are_not_small_counts(counts, value):
    counts[5, 5] = value
    assert categorical.encode_small_counts(counts)[1] == 0
