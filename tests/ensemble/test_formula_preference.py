import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import CalibratedNB
from bayesnb._utils import formula_preference
from bayesnb._utils.parallel import limit_threads, map_in_threads


def test_formulas_give_the_model_of_the_kernels(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    values = rng.normal(size=(90, 3)) @ rng.normal(size=(3, 3)) + y[:, None]
    X = pd.DataFrame(values, columns=list("uvw")).mask(rng.random(values.shape) < 0.2)
    X["text"] = [" ".join(f"w{n}" for n in rng.poisson(4 + 2 * k, 6)) for k in y]
    weights = rng.uniform(0.5, 2, 90)
    by_formulas = CalibratedNB().fit(X, y, weights)
    monkeypatch.setattr(formula_preference, "MAX_FORMULA_SIZE", -1)
    by_kernels = CalibratedNB().fit(X, y, weights)
    assert_allclose(by_formulas.predict_proba(X), by_kernels.predict_proba(X), atol=1e-7)
    imputed = (m.impute_missing(X)[list("uvw")] for m in (by_formulas, by_kernels))
    assert_allclose(*imputed, atol=1e-7)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_worker_threads_share_the_preference(n_jobs):
    sizes = [1, formula_preference.MAX_FORMULA_SIZE + 1]
    with limit_threads(n_jobs):
        with formula_preference.prefer_formulas():
            inside = list(map_in_threads(formula_preference.is_formula_preferred, sizes))
        outside = list(map_in_threads(formula_preference.is_formula_preferred, sizes))
    assert (inside, outside) == ([True, False], [False, False])
