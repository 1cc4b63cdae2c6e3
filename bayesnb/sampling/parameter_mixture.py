"""Predictions that mix over draws of all of a model's parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._utils.records import ArraySpec, Record, require_format, validate_arrays
from bayesnb.data.chunks import Chunk
from bayesnb.families.base import PointEstimate
from bayesnb.families.distribution import Memoized
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.fitted_model import Combination, FittedModel
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import LogitFunction
from bayesnb.model.variates import QuasiRandomVariates
from bayesnb.sampling.draws import select_thinned_indices, summarize_draws
from bayesnb.sampling.fixed_parameters import (
    CLASS_PROBABILITY,
    FixedParameterScorer,
    ParameterSets,
    get_variable_shapes,
)
from bayesnb.sampling.mixture import MixtureScorer

CLASS_PROBABILITY_REQUIREMENT = "probabilities that sum to 1"
_MAX_EXPLAINED_DRAW_COUNT, _EXPLAINED_BATCH_SIZE = 500, 16


@dataclass(frozen=True, eq=False)
class ParameterMixture(Combination):
    """The product of the components' likelihoods, averaged over draws of their parameters."""

    format_key = "parameter_mixture"

    draws: ParameterSets

    def build_scorer(self, model: FittedModel) -> ParameterMixtureScorer:
        return ParameterMixtureScorer(model.class_prior, model.components, self.draws)

    def to_record(self) -> Record:
        arrays = {
            f"{name}/{parameter}": values
            for name, variables in self.draws.variables.items()
            for parameter, values in variables.items()
        }
        return Record({}, {CLASS_PROBABILITY: self.draws.class_probabilities, **arrays})

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        require_format(not record.options, f"options must be empty; got {list(record.options)}")
        shapes = {c.name: get_variable_shapes(c.posterior) for c in model.components}
        specs = {CLASS_PROBABILITY: ArraySpec(("draw", "class"))}
        sizes = {"class": len(model.classes)}
        for name, by_parameter in shapes.items():
            for parameter, shape in by_parameter.items():
                sizes |= {str(size): size for size in shape[1:]}
                specs[f"{name}/{parameter}"] = ArraySpec(("draw", "class", *map(str, shape[1:])))
        arrays = validate_arrays(record.arrays, specs, sizes, "arrays")
        require_format(sizes["draw"], "arrays must have at least one draw")
        require_format(
            is_probability_matrix(arrays[CLASS_PROBABILITY]),
            f"arrays.{CLASS_PROBABILITY} must be {CLASS_PROBABILITY_REQUIREMENT}",
        )
        variables = {name: {p: arrays[f"{name}/{p}"] for p in shapes[name]} for name in shapes}
        for component in model.components:
            violations = component.posterior.find_invalid_variables(variables[component.name])
            requirements = (
                f"arrays.{component.name}/{p} must be {r}" for p, r in violations.items()
            )
            require_format(not violations, "; ".join(requirements))
        return cls(ParameterSets(arrays[CLASS_PROBABILITY], variables))


def is_probability_matrix(values: np.ndarray) -> bool:
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1))


@dataclass(frozen=True, eq=False)
class ParameterMixtureScorer(MixtureScorer, Memoized):
    draws: ParameterSets

    @property
    def draw_count(self) -> int:
        return len(self.draws)

    def _fix_parameters(self, sets: ParameterSets) -> FixedParameterScorer:
        return FixedParameterScorer.from_parameter_sets(self.class_prior, self.components, sets)

    def _fix_at_draws(self, draw_indices: np.ndarray) -> FixedParameterScorer:
        return self._fix_parameters(self.draws.apply_function(lambda values: values[draw_indices]))

    @cached_property
    def _all_draws_scorer(self) -> FixedParameterScorer:
        return self._fix_parameters(self.draws)

    def compute_raw_draw_logits(self, chunk: Chunk) -> np.ndarray:
        return self._all_draws_scorer.compute_logits(chunk)

    def compute_point_logits(self, chunk: Chunk, estimate: PointEstimate) -> np.ndarray:
        if estimate == "mle":  # No prior affects it.
            return ProductScorer(self.class_prior, self.components).compute_raw_logits(chunk, "mle")

        def summarize(draws: np.ndarray) -> np.ndarray:
            # The modes of a matrix's entries need not form a positive definite matrix.
            return summarize_draws(draws, "mean" if draws.ndim > 3 else estimate)

        scorer = self.get_or_compute(
            estimate, lambda: self._fix_parameters(self.draws.apply_function(summarize))
        )
        return scorer.compute_logits(chunk)[0]

    def sample_conditional_logits(
        self,
        chunk: Chunk,
        draw_indices: np.ndarray,
        draw_logits: np.ndarray,
        variates: QuasiRandomVariates,
        conditions_on_row: bool,
    ) -> np.ndarray:
        return np.ascontiguousarray(np.take_along_axis(draw_logits.T, draw_indices[:, None], 2))

    def build_logit_function(self, draw_indices: np.ndarray) -> LogitFunction:
        """Return `compute_raw_draw_logits` for some of the draws."""
        return self._fix_at_draws(draw_indices).compute_logits

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        compute_logits = self.build_logit_function(rng.integers(self.draw_count, size=draw_count))
        return lambda chunk: compute_logits(chunk) + self.compute_predictive_offsets(chunk)

    def compute_marginal_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        draw_indices = select_thinned_indices(self.draw_count, _MAX_EXPLAINED_DRAW_COUNT)
        batches = np.array_split(draw_indices, -(-len(draw_indices) // _EXPLAINED_BATCH_SIZE))
        prior, *parts = self.average_contributions(
            self._fix_at_draws(indices).compute_contributions(chunk) for indices in batches
        )
        return [prior, *self.attribute_offsets(chunk, parts)]
