"""Sampled models that require no run of NUTS."""

import numpy as np
import xarray as xr

from bayesnb.inference import SampledNB
from bayesnb.sampling.hierarchical import HierarchicalModel


def build_strength_mixture(model, pooling, multipliers):
    """Return what `fit_hierarchical` would for these multiples of the hyperprior's medians."""
    hierarchy = HierarchicalModel.from_model(model.model_, pooling)
    mixture = hierarchy.build_mixture(hierarchy.median_strengths * multipliers)
    return SampledNB.from_mixture(model, mixture, xr.DataTree())


def assert_total_is_sum_of_terms(pymc_model, mode):
    """The total comes from sufficient statistics, and the terms from the observed rows."""
    outputs = [pymc_model.logp(), *pymc_model.logp(sum=False)]
    evaluate = pymc_model.compile_fn(outputs, inputs=pymc_model.value_vars, mode=mode)
    total, *terms = evaluate({n: v + 0.3 for n, v in pymc_model.initial_point().items()})
    np.testing.assert_allclose(total, sum(map(np.sum, terms)), rtol=1e-7)
