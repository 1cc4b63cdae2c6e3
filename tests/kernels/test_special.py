import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayesnb._kernels.special import compute_log_gamma_cumulants, compute_log_rising_factorial

SHAPES = np.geomspace(1e-8, 1e6, 61)


def test_log_rising_factorial_matches_gammaln():
    x = np.array([[0], [0.3], [1], [17], [1e5]])
    expected = special.gammaln(SHAPES + x) - special.gammaln(SHAPES)
    assert_allclose(compute_log_rising_factorial(SHAPES, x), expected, rtol=1e-9, atol=1e-11)


def test_log_rising_factorial_avoids_cancellation():
    assert compute_log_rising_factorial(1e18, 1.0) == pytest.approx(np.log(1e18), rel=1e-13)


def test_log_gamma_cumulants_match_polygamma():
    expected = special.polygamma([[0], [1], [2]], SHAPES)
    assert_allclose(compute_log_gamma_cumulants(SHAPES), expected, rtol=1e-9)
