"""Whether a column's value is missing: Bernoulli with a Beta prior, for each class."""

from dataclasses import dataclass

import numpy as np

from bayesnb._utils.records import Arrays, require_format
from bayesnb.data.encoders import Encoder, FeatureInfo, MissingnessEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.categorical import BernoulliPosterior, CategoricalFamily
from bayesnb.families.priors import PriorResolver
from bayesnb.families.sampling_protocol import VariableSpec


@dataclass(frozen=True, repr=False)
class MissingIndicator(CategoricalFamily):
    """The family of the columns in `missing_indicators`, with p(missing | class) ~ Beta(1, 1)."""

    format_key = "missing_indicator"

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        return previous or MissingnessEncoder(columns)

    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        return {"alpha": np.ones(())}

    def compute_posterior(
        self, statistics: Arrays, prior: Arrays, info: FeatureInfo
    ) -> MissingIndicatorPosterior:
        return MissingIndicatorPosterior(self, statistics, prior, info)


@dataclass(frozen=True, eq=False)
class MissingIndicatorPosterior(BernoulliPosterior):
    variable_spec = VariableSpec("missing", "missing_column")

    def validate_arrays(self) -> None:
        is_binary = all(len(values) == 2 for values in self.info.categories or ())
        require_format(is_binary, "each missing indicator must have 2 categories")
