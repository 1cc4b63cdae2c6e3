"""Predictions that mix over draws of the priors' strengths. Each draw gives a conjugate model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._utils.records import Arrays, ArraySpec, Record, require_format, validate_arrays
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import PointEstimate
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.fitted_model import Combination, FittedModel
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import LogitFunction
from bayesnb.model.variates import QuasiRandomVariates
from bayesnb.sampling.draws import select_draws
from bayesnb.sampling.fixed_parameters import FixedParameterScorer
from bayesnb.sampling.mixture import MixtureScorer


def count_strengths(info: FeatureInfo) -> int:
    """A vocabulary has one prior strength, and any other feature has its own."""
    return 1 if info.is_vocabulary else info.feature_count


def get_strength_indices(info: FeatureInfo) -> np.ndarray:
    """Return the index of the strength for each position on a parameter's last axis."""
    feature_indices = np.arange(info.feature_count)
    if info.categories is not None:
        feature_indices = np.repeat(feature_indices, np.diff(info.category_offsets))
    return np.zeros_like(feature_indices) if info.is_vocabulary else feature_indices


def scale_priors(components: Sequence[Component], strengths: Arrays) -> tuple[Component, ...]:
    """Multiply the prior strength of the named components by one value for each strength."""

    def scale_prior(component: Component) -> Component:
        multipliers = strengths[component.name][get_strength_indices(component.info)]
        return replace(component, prior=component.posterior.scale_hierarchical_prior(multipliers))

    return tuple(scale_prior(c) if c.name in strengths else c for c in components)


@dataclass(frozen=True, eq=False)
class StrengthMixture(Combination):
    """The conjugate model, averaged over draws of its priors' strengths."""

    format_key = "strength_mixture"

    relative_strengths: Arrays
    """By component name, draws × strengths, as multiples of the strength of the component's prior.
    That is the posterior median."""

    def build_scorer(self, model: FittedModel) -> StrengthMixtureScorer:
        return StrengthMixtureScorer(model.class_prior, model.components, self.relative_strengths)

    def to_record(self) -> Record:
        return Record({}, self.relative_strengths)

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        require_format(not record.options, f"options must be empty; got {list(record.options)}")
        counts = {
            c.name: count_strengths(c.info)
            for c in model.components
            if c.name in record.arrays and c.posterior.has_hierarchical_hooks
        }
        specs = {name: ArraySpec(("draw", str(n)), is_positive=True) for name, n in counts.items()}
        sizes = {str(count): count for count in counts.values()}
        arrays = validate_arrays(record.arrays, specs, sizes, "arrays")
        require_format(sizes.get("draw"), "arrays must have at least one draw")
        return cls(arrays)


@dataclass(frozen=True, eq=False)
class StrengthMixtureScorer(MixtureScorer):
    """Its "map" estimate is the posterior mode given the median strengths."""

    relative_strengths: Arrays

    @property
    def draw_count(self) -> int:
        return len(next(iter(self.relative_strengths.values())))

    @cached_property
    def _draw_scorers(self) -> list[ProductScorer]:
        draws = (select_draws(self.relative_strengths, i) for i in range(self.draw_count))
        return [ProductScorer(self.class_prior, scale_priors(self.components, d)) for d in draws]

    @cached_property
    def _mean_scorer(self) -> FixedParameterScorer:
        distributions = {}
        for index, component in enumerate(self.components):
            posteriors = (scorer.components[index].posterior for scorer in self._draw_scorers)
            means = [posterior.get_point_estimate("mean") for posterior in posteriors]
            distributions[component.name] = component.posterior.build_distribution(
                {name: np.mean([mean[name] for mean in means], axis=0) for name in means[0]}
            )
        return FixedParameterScorer(self.class_prior.log_mean[None], self.components, distributions)

    def compute_raw_draw_logits(self, chunk: Chunk) -> np.ndarray:
        return np.stack([s.compute_raw_logits(chunk, "predictive") for s in self._draw_scorers])

    def compute_loo_draw_logits(self, chunk: Chunk, row_weights: RowWeights) -> np.ndarray:
        scorers = self._draw_scorers
        return np.stack([s.compute_loo_logits(chunk, row_weights, "predictive") for s in scorers])

    def compute_point_logits(self, chunk: Chunk, estimate: PointEstimate) -> np.ndarray:
        if estimate == "mean":
            return self._mean_scorer.compute_logits(chunk)[0]
        return ProductScorer(self.class_prior, self.components).compute_raw_logits(chunk, estimate)

    def sample_conditional_logits(
        self,
        chunk: Chunk,
        draw_indices: np.ndarray,
        draw_logits: np.ndarray,
        variates: QuasiRandomVariates,
        conditions_on_row: bool,
    ) -> np.ndarray:
        logits = np.empty((len(chunk), self.class_count, variates.draw_count))
        for draw_index, scorer in enumerate(self._draw_scorers):
            rows, columns = np.nonzero(draw_indices == draw_index)
            if len(rows):
                conditional = scorer.sample_logits(chunk, variates, conditions_on_row)
                logits[rows, :, columns] = conditional[rows, :, columns]
        return logits

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        draw_indices = rng.integers(self.draw_count, size=draw_count)
        functions = [self._draw_scorers[i].sample_logit_function(rng, 1) for i in draw_indices]
        return lambda chunk: np.concatenate([function(chunk) for function in functions])

    def compute_marginal_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        return self.average_contributions(
            s.compute_contributions(chunk) for s in self._draw_scorers
        )
