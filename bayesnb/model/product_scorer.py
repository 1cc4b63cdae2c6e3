"""The exact posterior of a product of conjugate components."""

from dataclasses import dataclass

import numpy as np

from bayesnb.data.blocks import Block
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.families.distribution import WeightDelta
from bayesnb.model.component import Component
from bayesnb.model.contributions import (
    FeatureContributions,
    build_feature_contributions,
    build_prior_contributions,
)
from bayesnb.model.logit_distribution import DRAW_COUNT, VALUES_PER_LOGIT, IndependentLogits
from bayesnb.model.scorer import LogitFunction, Scorer, map_components
from bayesnb.model.variates import QuasiRandomVariates

_SMALL_CLASS_SIZE = 5


@dataclass(frozen=True, eq=False)
class ProductScorer(Scorer):
    """Components and classes are independent in the posterior, so logits and cumulants add."""

    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        logits = _repeat_for_rows(self.class_prior.compute_logits(estimate), len(chunk))

        def add_component(component: Component, block: Block) -> None:
            component.posterior.get_distribution(estimate).add_log_density(block, logits)

        map_components(add_component, self.components, chunk)
        return logits

    def compute_loo_logits(
        self, chunk: Chunk, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> np.ndarray:
        """Return the logits of training rows, each with its weight removed from its class."""

        def compute_raw_logits(chunk: Chunk) -> np.ndarray:
            logits = self.class_prior.compute_loo_logits(row_weights, estimate)

            def add_component(component: Component, block: Block) -> None:
                component.posterior.add_loo_log_density(block, row_weights, estimate, logits)

            map_components(add_component, self.components, chunk)
            if (is_impossible := np.isneginf(logits.max(axis=0))).any():
                # The usual fallback, the whole class prior, would have seen the row's label.
                logits[:, is_impossible] = self.class_prior.compute_loo_logits(
                    row_weights[is_impossible], "mean"
                )
            return logits

        return self.add_offsets(chunk, compute_raw_logits)

    def compute_cumulants(self, chunk: Chunk, weight_delta: WeightDelta) -> np.ndarray:
        """Return 3 × classes × rows, once each class has `weight_delta` more of the row."""
        cumulants = _repeat_for_rows(self.class_prior.compute_cumulants(weight_delta), len(chunk))

        def add_component(component: Component, block: Block) -> None:
            component.posterior.add_cumulants(block, weight_delta, cumulants)

        map_components(add_component, self.components, chunk)
        if self.unobserved_patterns:
            cumulants[0] += self.compute_predictive_offsets(chunk)
        return cumulants

    def compute_logit_distribution(self, chunk: Chunk) -> IndependentLogits:
        probabilities = self.normalize_logits(self.compute_logits(chunk)).T
        without_row, with_row = (self.compute_cumulants(chunk, delta) for delta in (0.0, 1.0))
        # The widest intervals need more draws for the same absolute error.
        factor = 4 if self.class_prior.counts.mean() < _SMALL_CLASS_SIZE else 1
        return IndependentLogits(without_row, with_row, probabilities, True, factor * DRAW_COUNT)

    def count_distribution_values(self, table: EncodedTable, prob: float) -> float:
        return VALUES_PER_LOGIT * self.class_count

    def sample_logits(
        self, chunk: Chunk, variates: QuasiRandomVariates, conditions_on_row: bool
    ) -> np.ndarray:
        if not conditions_on_row:
            return variates.sample_logits(self.compute_cumulants(chunk, 0.0))
        logits = self.compute_logit_distribution(chunk)
        return variates.sample_logits(logits.without_row, logits.with_row, logits.probabilities.T)

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        prior_logits = self.class_prior.sample_log_probabilities(rng, draw_count).reshape(-1, 1)
        distributions = {
            c.name: c.posterior.sample_distribution(rng, draw_count) for c in self.components
        }

        def compute_logits(chunk: Chunk) -> np.ndarray:
            logits = _repeat_for_rows(prior_logits, len(chunk))

            def add_component(component: Component, block: Block) -> None:
                distributions[component.name].add_log_density(block, logits)

            map_components(add_component, self.components, chunk)
            offsets = self.compute_predictive_offsets(chunk)
            return logits.reshape(draw_count, self.class_count, len(chunk)) + offsets

        return compute_logits

    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        def compute_parts(component: Component, block: Block) -> list[FeatureContributions]:
            posterior = component.posterior
            logits = posterior.get_distribution("predictive").compute_feature_log_density(block)
            cumulants = (posterior.compute_feature_cumulants(block, delta) for delta in (0.0, 1.0))
            return build_feature_contributions(component.info, logits, *cumulants)

        by_component = map_components(compute_parts, self.components, chunk)
        parts = self.attribute_offsets(chunk, [part for group in by_component for part in group])
        return [build_prior_contributions(self.class_prior, len(chunk)), *parts]


def _repeat_for_rows(values: np.ndarray, row_count: int) -> np.ndarray:
    repeated = np.empty((*values.shape[:-1], row_count))
    repeated[...] = values
    return repeated
