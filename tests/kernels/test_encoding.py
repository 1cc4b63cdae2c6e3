import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesnb._kernels import encoding
from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE
from bayesnb._kernels.encoding import SMALL_INTEGER_LIMIT

FIRST_CODES = 4 * np.arange(11)
EDGES = np.array([[0.0], [1.5], [3.0]]) + np.arange(11) // 4
EDGES[2, ::2] = np.inf
BINARY_PARAMETERS = np.stack([np.zeros(11), np.full(11, 2), np.full(11, 1e-6), FIRST_CODES])
KNOTS = np.array([[0.5], [2.0], [5.0]]) + np.arange(11) / 10
KNOT_VALUES = np.sin(KNOTS)
SLOPES = np.diff(KNOT_VALUES, axis=0) / np.diff(KNOTS, axis=0)


def test_integer_codes_match_table_lookup(rng, counts, convert_block):
    counts[0, :2] = 0.5, -3
    block, table = convert_block(counts - 2), rng.integers(99, size=(11, 4), dtype=np.int32)
    expected = np.where(np.isnan(block), MISSING_CODE, UNSEEN_CODE)
    for index, value in enumerate(range(-2, 2)):
        expected = np.where(block == value, table[:, index], expected)
    assert_array_equal(encoding.encode_integers(block, -2, table), expected)


@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(0)])
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_small_integer_flags_match_isin(counts, convert_block, rows, columns):
    counts[0, 0], counts[-1, -1], counts[:, 4] = (
        -SMALL_INTEGER_LIMIT,
        SMALL_INTEGER_LIMIT - 1,
        np.nan,
    )
    block = convert_block(counts[rows, columns])
    integers = np.arange(-SMALL_INTEGER_LIMIT, SMALL_INTEGER_LIMIT)
    expected = np.array([np.isin(integers, column) for column in block.T])
    assert_array_equal(encoding.find_small_integers(block), expected, strict=True)


@pytest.mark.parametrize(
    "value", [0.5, 1e-300, SMALL_INTEGER_LIMIT, -SMALL_INTEGER_LIMIT - 1, 1e30, np.inf, -np.inf]
)
@pytest.mark.parametrize("order", "CF")
def test_other_values_are_not_small_integers(counts, value, order):
    counts[-1, -1] = value
    assert encoding.find_small_integers(np.asarray(counts, order=order)) is None


def test_binary_codes_match_values_within_tolerance(counts, convert_block):
    counts[0, :3] = 1e-4, 2 - 1e-4, 2.01
    block = convert_block(counts)
    expected = np.select(
        [np.isnan(block), abs(block) < 1e-3, abs(block - 2) < 1e-3],
        [MISSING_CODE, FIRST_CODES, FIRST_CODES + 1],
        UNSEEN_CODE,
    )
    assert_array_equal(encoding.encode_binary(block, BINARY_PARAMETERS), expected)


def test_dense_and_sparse_bin_codes_match_searchsorted(counts, convert_block):
    block = convert_block(counts)
    bin_indices = np.transpose([np.searchsorted(EDGES[:, j], block[:, j]) for j in range(11)])
    expected = np.where(np.isnan(block), MISSING_CODE, FIRST_CODES + bin_indices)
    assert_array_equal(encoding.encode_bins(block, EDGES, FIRST_CODES), expected)
    rows, columns = block.nonzero()
    actual = encoding.encode_sparse_bins(
        block[rows, columns], columns.astype(np.int32), EDGES, FIRST_CODES
    )
    assert_array_equal(actual, expected[rows, columns])


def test_interpolation_matches_interp(counts, convert_block):
    block = convert_block(counts)
    expected = [np.interp(block[:, j], KNOTS[:, j], KNOT_VALUES[:, j]) for j in range(11)]
    actual = encoding.interpolate_columns(block, KNOTS, KNOT_VALUES, SLOPES)
    assert_allclose(actual.T, expected, atol=1e-14)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinite_value_returns_none(counts, value):
    counts[-1, -1] = value
    assert encoding.encode_binary(counts, BINARY_PARAMETERS) is None
    assert encoding.encode_bins(counts, EDGES, FIRST_CODES) is None
    indices = np.arange(11, dtype=np.int32)
    assert encoding.encode_sparse_bins(counts[-1], indices, EDGES, FIRST_CODES) is None
    assert encoding.interpolate_columns(counts, KNOTS, KNOT_VALUES, SLOPES) is None
