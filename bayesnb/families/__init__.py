"""One module for each family: its statistics, prior, posterior and distributions.

Parameters are classes × features, blocks are rows × features, and log densities are classes × rows.
The names below are all that a new family needs; see "Writing a family" in the manual.
"""

from bayesnb._utils.records import Arrays, ArraySpec
from bayesnb.data.blocks import InvalidValueError
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import Family, Posterior
from bayesnb.families.categorical import Bernoulli, Binned, Categorical
from bayesnb.families.distribution import Distribution, FactorizedDistribution, FeatureValues
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.hurdle import Hurdle
from bayesnb.families.log_normal import LogNormal
from bayesnb.families.multinomial import Multinomial
from bayesnb.families.multivariate_gaussian import MultivariateGaussian
from bayesnb.families.poisson import Poisson
from bayesnb.families.priors import PriorResolver
from bayesnb.families.sampling_protocol import ModelBuilder, VariableSpec
from bayesnb.families.text import Text

__all__ = [
    "ArraySpec",
    "Arrays",
    "Bernoulli",
    "Binned",
    "Categorical",
    "Distribution",
    "FactorizedDistribution",
    "Family",
    "FeatureInfo",
    "FeatureValues",
    "Gaussian",
    "Hurdle",
    "InvalidValueError",
    "LogNormal",
    "ModelBuilder",
    "Multinomial",
    "MultivariateGaussian",
    "Poisson",
    "Posterior",
    "PriorResolver",
    "RowWeights",
    "Text",
    "VariableSpec",
]
