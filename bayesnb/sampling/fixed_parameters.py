"""The likelihood at known parameters: one set of them, or many at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb._utils.records import Arrays
from bayesnb.data.blocks import Block
from bayesnb.data.chunks import Chunk
from bayesnb.families import Distribution, Posterior
from bayesnb.families.distribution import FeatureValues
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component
from bayesnb.model.contributions import (
    CLASS_PRIOR_LABEL,
    FeatureContributions,
    build_feature_contributions,
)
from bayesnb.model.scorer import map_components
from bayesnb.model.wilson_hilferty import to_constant_cumulants

CLASS_PROBABILITY = "class_probability"


def get_variable_shapes(posterior: Posterior) -> dict[str, tuple[int, ...]]:
    """Return, by parameter, the shape of one draw of its variable."""
    variables = posterior.to_variables(posterior.get_point_estimate("mean"))
    return {parameter: values.shape for parameter, values in variables.items()}


@dataclass(frozen=True, eq=False)
class ParameterSets:
    """Values of all of a model's parameters. Every array has the axes sets × classes × ...."""

    class_probabilities: np.ndarray
    variables: dict[str, Arrays]
    """By component name and parameter, in the form of `Posterior.to_variables`."""

    def __len__(self) -> int:
        return len(self.class_probabilities)

    def build_distribution(self, component: Component) -> Distribution:
        """Return the component's likelihood, with sets × classes on its class axis."""
        parameters = component.posterior.from_variables(self.variables[component.name])
        return component.posterior.build_distribution(
            {n: np.ascontiguousarray(v).reshape(-1, *v.shape[2:]) for n, v in parameters.items()}
        )

    def apply_function(self, function: Callable[[np.ndarray], np.ndarray]) -> ParameterSets:
        """Return the result of `function` for every array."""
        variables = {
            name: {parameter: function(values) for parameter, values in arrays.items()}
            for name, arrays in self.variables.items()
        }
        return ParameterSets(function(self.class_probabilities), variables)


@dataclass(frozen=True, eq=False)
class FixedParameterScorer:
    """Computes log p(class, row | θ) for several θ, without the offsets for unobserved columns."""

    log_class_probabilities: np.ndarray
    """Sets × classes."""
    components: Sequence[Component]
    distributions: dict[str, Distribution]
    """By component name, with sets × classes on the class axis."""

    @classmethod
    def from_parameter_sets(
        cls, class_prior: ClassPrior, components: Sequence[Component], sets: ParameterSets
    ) -> Self:
        """Fixed probabilities in `class_prior` take precedence over those in `sets`."""
        if class_prior.is_fixed:
            log_probabilities = np.tile(class_prior.log_mean, (len(sets), 1))
        else:
            log_probabilities = np.log(np.maximum(sets.class_probabilities, 1e-300))
        distributions = {c.name: sets.build_distribution(c) for c in components}
        return cls(log_probabilities, components, distributions)

    def _repeat_class_logits(self, row_count: int) -> np.ndarray:
        return np.repeat(self.log_class_probabilities.reshape(-1, 1), row_count, axis=1)

    def compute_logits(self, chunk: Chunk) -> np.ndarray:
        """Return sets × classes × rows."""
        logits = self._repeat_class_logits(len(chunk))
        map_components(
            lambda c, block: self.distributions[c.name].add_log_density(block, logits),
            self.components,
            chunk,
        )
        return logits.reshape(*self.log_class_probabilities.shape, len(chunk))

    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        """Return terms without variance, with sets × classes on the class axis."""

        def compute_parts(component: Component, block: Block) -> list[FeatureContributions]:
            logits = self.distributions[component.name].compute_feature_log_density(block)
            total = logits.implicit_total
            cumulants = FeatureValues(
                logits.block,
                to_constant_cumulants(logits.values),
                None if total is None else to_constant_cumulants(total),
            )
            return build_feature_contributions(component.info, logits, cumulants, cumulants)

        prior = build_constant_contributions(
            CLASS_PRIOR_LABEL, self._repeat_class_logits(len(chunk))
        )
        by_component = map_components(compute_parts, self.components, chunk)
        return [prior, *(part for parts in by_component for part in parts)]


def build_constant_contributions(label: str, logits: np.ndarray) -> FeatureContributions:
    """Return one term without variance for each row, from classes × rows of logits."""
    cumulants = to_constant_cumulants(logits)
    return FeatureContributions.from_label(label, logits, cumulants, cumulants)
