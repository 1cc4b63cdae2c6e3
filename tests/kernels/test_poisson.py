import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from bayesnb._kernels.poisson import compute_statistics


def test_statistics_match_weighted_sums(
    counts, convert_block, class_indices, weights, weight_matrix
):
    counts[0, :3] = 2.5, 1023, 1024
    block = convert_block(counts)
    x = np.nan_to_num(block.astype(float))
    expected = [weight_matrix @ values for values in (~np.isnan(block), x, gammaln(x + 1))]
    assert_allclose(compute_statistics(block, class_indices, weights, 9), expected, rtol=1e-12)


@pytest.mark.parametrize("value", [-1, 2e18, np.inf])
def test_invalid_count_returns_none(counts, class_indices, weights, value):
    counts[-1, -1] = value
    assert compute_statistics(counts, class_indices, weights, 9) is None
