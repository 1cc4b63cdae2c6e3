"""The model in PyMC, posterior draws as ArviZ trees, and predictions from draws.

PyMC and ArviZ are imported on first use, so exact draws load neither.
"""

from bayesnb.estimators.sampled import SampledNB
from bayesnb.inference.posterior import compare_samplers, sample, to_pymc
from bayesnb.inference.sampled_models import fit_hierarchical, from_draws

__all__ = ["SampledNB", "compare_samplers", "fit_hierarchical", "from_draws", "sample", "to_pymc"]
