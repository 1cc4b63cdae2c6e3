"""What the prediction methods need from a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesnb._kernels.softmax import normalize_logits
from bayesnb.data.blocks import Block, add_column_context
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.logit_distribution import LogitDistribution, SampledLogits
from bayesnb.model.unobserved import (
    UnobservedPattern,
    attribute_offsets,
    compute_offsets,
    find_unobserved_patterns,
)
from bayesnb.model.variates import QuasiRandomVariates, get_interval_variates

type LogitFunction = Callable[[Chunk], np.ndarray]
_MAX_PARAMETERS_PER_ROW = 1000


def map_components[Result](
    function: Callable[[Component, Block], Result], components: Sequence[Component], chunk: Chunk
) -> list[Result]:
    """Call `function` on each component's block. An invalid value's error names its column."""
    results = []
    for component in components:
        block = chunk.get_block(component.encoder)
        with add_column_context(component.info.feature_labels):
            results.append(function(component, block))
    return results


def mask_unfitted_values(components: Sequence[Component], chunk: Chunk) -> Chunk:
    """Return the chunk without the values that fitting ignores, or itself if there are none."""
    blocks = {}
    for component in components:
        block = chunk.get_block(component.encoder)
        if (masked := component.posterior.mask_unfitted_values(block)) is not block:
            blocks[component.encoder] = masked
    return replace(chunk, blocks=chunk.blocks | blocks) if blocks else chunk


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """Computes logits: log p(class) + log p(row | class), up to a constant for each row."""

    class_prior: ClassPrior
    components: Sequence[Component]

    @abstractmethod
    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        """Return `compute_logits` without the offsets for classes that lack a column."""

    @abstractmethod
    def sample_logits(
        self, chunk: Chunk, variates: QuasiRandomVariates, conditions_on_row: bool
    ) -> np.ndarray:
        """Return rows × classes × draws, for θ ~ p(θ | data) or θ ~ p(θ | data, row)."""

    @abstractmethod
    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        """Draw whole parameter sets. The function returns draws × classes × rows."""

    @abstractmethod
    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        """Return terms that sum to the predictive logits, with the class prior's among them."""

    def compute_logit_distribution(self, chunk: Chunk) -> LogitDistribution:
        """Return the distribution of `sample_logits`, given the row."""
        sample_logits = partial(self.sample_logits, chunk)
        return SampledLogits(sample_logits, self.class_prior.log_mean, self.base_draw_count)

    def count_distribution_values(self, table: EncodedTable, prob: float) -> float:
        """Return how many numbers a row needs at once to summarize its logits' distribution."""
        variates = get_interval_variates(0, self.class_count, self.base_draw_count, prob)
        return self.count_draw_values(table, variates.draw_count)

    def count_draw_values(self, table: EncodedTable, draw_count: int = 0) -> float:
        """Return how many numbers a row needs at once for its cumulants by feature and draws."""
        return self.class_count * (4 * table.values_per_row + draw_count)

    @cached_property
    def base_draw_count(self) -> int:
        """From 256 to 2,048: the wider a model's intervals, the more draws their bounds need.

        A logit's variance is about a class's parameter count over its row count. A row depends on
        only a small part of a large vocabulary.
        """
        parameter_count = min(self.parameter_count / self.class_count, _MAX_PARAMETERS_PER_ROW)
        variance = parameter_count / (self.class_prior.counts.min() + 1)
        return 256 << int(np.searchsorted([0.005, 0.02, 0.08], variance))

    @property
    def class_count(self) -> int:
        return len(self.class_prior.counts)

    @cached_property
    def parameter_count(self) -> int:
        """About how many numbers one draw of all parameters has."""
        sizes = (c.info.sizes["category"] or 2 * c.info.feature_count for c in self.components)
        return self.class_count * (1 + sum(sizes))

    def compute_logits(
        self, chunk: Chunk, estimate: ClosedFormEstimate = "predictive"
    ) -> np.ndarray:
        """Return a new array of classes × rows."""
        if not self.unobserved_patterns:
            return self.compute_raw_logits(chunk, estimate)
        return self.add_offsets(chunk, partial(self.compute_raw_logits, estimate=estimate))

    def normalize_logits(self, logits: np.ndarray) -> np.ndarray:
        """Return rows × classes of probabilities, and overwrite `logits`, classes × rows."""
        probabilities = np.empty(logits.shape[::-1])
        normalize_logits(logits, self.class_prior.log_mean, probabilities, False)
        return probabilities

    @cached_property
    def unobserved_patterns(self) -> list[UnobservedPattern]:
        return find_unobserved_patterns(self.components)

    def add_offsets(self, chunk: Chunk, compute_logits: LogitFunction) -> np.ndarray:
        """Return ``compute_logits(chunk)`` with the offsets for classes that lack a column."""
        logits = compute_logits(chunk)
        if self.unobserved_patterns:
            logits += compute_offsets(self.unobserved_patterns, chunk, compute_logits, logits)
        return logits

    def compute_predictive_offsets(self, chunk: Chunk) -> np.ndarray | float:
        """Return the offsets that `compute_logits` adds under the predictive, classes × rows."""
        if not self.unobserved_patterns:
            return 0.0
        compute_logits = partial(self.compute_raw_logits, estimate="predictive")
        return compute_offsets(
            self.unobserved_patterns, chunk, compute_logits, compute_logits(chunk)
        )

    def attribute_offsets(
        self, chunk: Chunk, parts: list[FeatureContributions]
    ) -> list[FeatureContributions]:
        """Add the predictive offsets to the contributions of the features that cause them."""
        if not self.unobserved_patterns:
            return parts
        offsets = np.asarray(self.compute_predictive_offsets(chunk))
        return attribute_offsets(
            self.unobserved_patterns, offsets, self.class_prior.log_mean, parts
        )
