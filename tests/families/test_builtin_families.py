import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesnb import BayesianNB
from tests.families.shared import CLOSED_FORM_ESTIMATES, FamilyTests, mask_values
from tests.reference_models import REFERENCES, Simulation

NUMERIC_FAMILY_NAMES = ["bernoulli", "binned", "multinomial", "gaussian", "poisson"]


class TestBuiltinFamilies(FamilyTests):
    @pytest.fixture(params=REFERENCES)
    def references(self, request):
        return REFERENCES[request.param]


@pytest.mark.parametrize("name", [*NUMERIC_FAMILY_NAMES, "multivariate_gaussian"])
@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, np.asfortranarray]
)
def test_every_layout_gives_dense_result(name, convert):
    simulation = Simulation(REFERENCES[name], 40, seed=3, is_balanced=True)
    X, y = mask_values(simulation.X.astype(float), 0.1).to_numpy().copy(), simulation.y
    X[::4, 0] = 0
    dense, other = (BayesianNB(REFERENCES[name][0].family).fit(data, y) for data in (X, convert(X)))
    for estimate in [*CLOSED_FORM_ESTIMATES, "averaged"]:
        expected = dense.predict_proba(X, estimate)
        assert_allclose(other.predict_proba(X, estimate), expected, atol=1e-8)
        assert_allclose(dense.predict_proba(convert(X), estimate), expected, atol=1e-8)
        expected = dense.loo_proba(X, y, estimate)
        assert_allclose(other.loo_proba(convert(X), y, estimate), expected, atol=1e-8)
    assert_allclose(other.predict_interval(convert(X)), dense.predict_interval(X), atol=1e-8)
