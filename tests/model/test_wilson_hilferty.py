import numpy as np
import pytest
from scipy import stats

from bayesnb.model.wilson_hilferty import compute_quantile


@pytest.mark.parametrize("shape", [0.5, 1, 4, 1e4])
@pytest.mark.parametrize("level", [0.05, 0.5, 0.95])
def test_quantiles_approximate_gamma_quantiles(shape, level):
    cumulants, tolerance = np.array([shape, shape, 2 * shape]), 0.06 * shape**0.5
    quantile = compute_quantile(cumulants, level)
    assert quantile == pytest.approx(stats.gamma.ppf(level, shape), abs=tolerance)
    assert compute_quantile(cumulants * [-1, 1, -1], 1 - level) == pytest.approx(-quantile)
