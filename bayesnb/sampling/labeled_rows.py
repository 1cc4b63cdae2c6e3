"""Labelled rows, and the groups of a tree that have a value for each row."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.targets import read_row_weights
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.scorer import mask_unfitted_values
from bayesnb.sampling.coordinates import build_dataset, build_row_coordinate
from bayesnb.sampling.fixed_parameters import FixedParameterScorer, ParameterSets
from bayesnb.sampling.variables import LABEL

type Likelihood = Literal["label", "row"]
LIKELIHOOD_VARIABLES = {"label": LABEL, "row": "whole_row"}
_DITHER_AMPLITUDE = 1e-9
"""ArviZ's `loo` fails on a row whose log likelihood is the same in every draw, as it is for a
probability of 1. Noise of this size prevents that, and changes no printed digit."""


def read_labeled_rows(
    model: FittedModel, X: Any, y: Any, sample_weight: Any
) -> tuple[EncodedTable, RowWeights] | None:
    """Validate and encode optional rows."""
    if (X is None) != (y is None) or (X is None and sample_weight is not None):
        raise ValueError("Pass both X and y, or neither; sample_weight requires both.")
    if X is None:
        return None
    table = model.encode_table(model.schema.align_table(X, "BayesianNB"))
    row_weights = read_row_weights(y, sample_weight, model.classes, table.table)
    is_present = np.bincount(row_weights.class_indices, minlength=len(model.classes)) > 0
    if impossible := model.classes[is_present & (model.class_prior.mean == 0)].tolist():
        raise ValueError(
            f"y must contain only classes whose class_prior is above zero; got {impossible[0]!r}."
        )
    return table, row_weights


@dataclass(frozen=True)
class TrainingRows:
    model: FittedModel
    table: EncodedTable
    row_weights: RowWeights
    likelihood: Likelihood

    @classmethod
    def from_arguments(
        cls, model: FittedModel, X: Any, y: Any, sample_weight: Any, likelihood: Likelihood
    ) -> Self | None:
        if likelihood not in tuple(LIKELIHOOD_VARIABLES):
            raise ValueError(f"likelihood must be 'label' or 'row'; got {likelihood!r}.")
        if (rows := read_labeled_rows(model, X, y, sample_weight)) is None:
            return None
        table, row_weights = rows
        actual, expected = row_weights.class_totals, model.class_prior.counts
        if not (is_equal := np.isclose(actual, expected, rtol=1e-9, atol=0)).all():
            index = is_equal.argmin()
            raise ValueError(
                "X, y and sample_weight must be as they were at fit, but class "
                f"{model.classes.tolist()[index]!r} has {actual[index]:g} rows here and had "
                f"{expected[index]:g}. For new rows, use predict_draws."
            )
        return cls(model, table, row_weights, likelihood)

    def evaluate_draws(
        self, draws: ParameterSets, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log likelihood, and labels drawn given the features: each draws × rows."""
        model, row_weights = self.model, self.row_weights
        scorer = FixedParameterScorer.from_parameter_sets(
            model.class_prior, model.components, draws
        )

        def evaluate_chunk(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
            joint = scorer.compute_logits(chunk)
            conditional = joint - logsumexp(joint, axis=1, keepdims=True)
            if (
                self.likelihood == "row"
                and (masked := mask_unfitted_values(model.components, chunk)) is not chunk
            ):
                joint = scorer.compute_logits(masked)
            logits = conditional if self.likelihood == "label" else joint
            true_logits = logits[:, row_weights.class_indices[chunk.rows], np.arange(len(chunk))]
            return true_logits, np.exp(conditional[:, :-1]).cumsum(axis=1)

        results = self.table.map_chunks(evaluate_chunk, len(draws) * row_weights.class_count)
        log_likelihood, cumulative = (
            np.concatenate(p, axis=-1) for p in zip(*results, strict=True)
        )
        uniforms = rng.random(log_likelihood.shape)[:, None]
        replicated_labels = (cumulative < uniforms).sum(axis=1, dtype=np.int32)
        dither = _DITHER_AMPLITUDE * rng.random(log_likelihood.shape)
        return log_likelihood * row_weights.weights - dither, replicated_labels

    def build_groups(
        self, log_likelihood: np.ndarray, replicated_labels: np.ndarray, chain_count: int
    ) -> dict[str, xr.Dataset]:
        coords = {"row": build_row_coordinate(self.table.table.index)}
        name = LIKELIHOOD_VARIABLES[self.likelihood]
        # az.loo_metrics looks up the first observed variable's name in all three groups.
        dims = dict.fromkeys([name, LABEL], ("row",))
        dataset = build_dataset({name: log_likelihood}, dims, coords, chain_count)
        replicated = dict.fromkeys(dims, replicated_labels)
        observed = dict.fromkeys(dims, ("row", self.row_weights.class_indices))
        return {
            "log_likelihood": dataset.assign_attrs(likelihood=self.likelihood),
            "posterior_predictive": build_dataset(replicated, dims, coords, chain_count),
            "observed_data": xr.Dataset(observed, coords),
        }
