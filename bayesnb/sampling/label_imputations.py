"""Sufficient statistics under several imputations of the missing labels, and one Gibbs step.

Imputations are stacked on the class axis: class k of imputation m is at m × class_count + k. Every
family accepts any number of classes, so one call serves all imputations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bayesnb._kernels.softmax import normalize_logit_draws
from bayesnb._utils.records import Arrays, ArraySpecs
from bayesnb.data.blocks import Block, take_rows
from bayesnb.data.chunks import Chunk
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import Family
from bayesnb.families.special import sample_log_gamma
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel, Product
from bayesnb.model.scorer import map_components
from bayesnb.sampling.fixed_parameters import FixedParameterScorer

_MAX_REPEATED_VALUE_COUNT = 2**15
"""A few rows are repeated for a group of imputations, which is faster than a call for each."""


def select_classes(arrays: Arrays, specs: ArraySpecs, class_indices: np.ndarray) -> Arrays:
    """Index the class axes. An array that is broadcast over the classes stays so."""

    def select_axis(values: np.ndarray, axis: int) -> np.ndarray:
        if values.strides[axis]:
            return values.take(class_indices, axis)
        shape = *values.shape[:axis], len(class_indices), *values.shape[axis + 1 :]
        return np.broadcast_to(values[(slice(None),) * axis + (slice(1),)], shape)

    return {
        name: select_axis(values, specs[name].dims.index("class"))
        if "class" in specs[name].dims
        else values
        for name, values in arrays.items()
    }


def _concatenate_classes(parts: Sequence[Arrays], specs: ArraySpecs) -> Arrays:
    return {
        name: np.concatenate([part[name] for part in parts], specs[name].dims.index("class"))
        if "class" in specs[name].dims and len(parts) > 1
        else values
        for name, values in parts[0].items()
    }


@dataclass(frozen=True, eq=False)
class Imputations:
    """The statistics of some rows under each of several labelings. They add over batches."""

    class_counts: np.ndarray
    """Imputations × classes."""
    statistics: dict[str, Arrays]
    """By component name, with imputations × classes on the class axis."""
    families: dict[str, Family]

    @classmethod
    def from_statistics(
        cls, model: FittedModel, class_counts: np.ndarray, statistics: Sequence[Arrays]
    ) -> Self:
        """`statistics` are in the order of the model's components."""
        families = {component.name: component.family for component in model.components}
        return cls(class_counts, dict(zip(families, statistics, strict=True)), families)

    @classmethod
    def from_weights(cls, model: FittedModel, chunk: Chunk, row_weights: RowWeights) -> Self:
        """Count labelled rows, as one imputation."""
        statistics = map_components(
            lambda c, block: c.family.compute_statistics(block, row_weights, c.info),
            model.components,
            chunk,
        )
        return cls.from_statistics(model, row_weights.class_totals[None], statistics)

    @classmethod
    def from_labels(
        cls, model: FittedModel, chunk: Chunk, labels: np.ndarray, is_averaged: bool = False
    ) -> Self:
        """Count rows under imputations × rows of class indices, or average over the imputations."""
        class_count, row_count = len(model.classes), len(chunk)
        group_size = max(
            1, int(_MAX_REPEATED_VALUE_COUNT / (1 + row_count * chunk.table.values_per_row))
        )

        def build_weights(group: np.ndarray) -> RowWeights:
            if is_averaged:
                weights = np.full(group.size, 1 / len(labels))
                return RowWeights(group.astype(np.int32).ravel(), weights, class_count)
            indices = group + class_count * np.arange(len(group))[:, None]
            return RowWeights(
                indices.astype(np.int32).ravel(), np.ones(group.size), class_count * len(group)
            )

        groups = [labels[i : i + group_size] for i in range(0, len(labels), group_size)]

        def count_component(component: Component, block: Block) -> Arrays:
            family = component.family

            def count_group(group: np.ndarray) -> Arrays:
                rows = np.tile(np.arange(row_count), len(group))
                repeated = take_rows(block, rows) if len(group) > 1 else block
                return family.compute_statistics(repeated, build_weights(group), component.info)

            if is_averaged:
                return reduce(family.add_statistics, map(count_group, groups))
            return _concatenate_classes(list(map(count_group, groups)), family.statistics_specs)

        counts = np.array(
            [np.bincount(imputation, minlength=class_count) for imputation in labels], float
        )
        statistics = map_components(count_component, model.components, chunk)
        return cls.from_statistics(
            model, counts.mean(axis=0, keepdims=True) if is_averaged else counts, statistics
        )

    def __len__(self) -> int:
        return len(self.class_counts)

    def __add__(self, other: Self) -> Self:
        statistics = {
            name: family.add_statistics(self.statistics[name], other.statistics[name])
            for name, family in self.families.items()
        }
        return type(self)(self.class_counts + other.class_counts, statistics, self.families)

    def select_imputations(self, indices: Sequence[int] | np.ndarray) -> Self:
        class_count = self.class_counts.shape[1]
        return self._select_classes(np.asarray(indices)[:, None], np.arange(class_count))

    def permute_classes(self, sources: np.ndarray) -> Self:
        """Give each class the statistics of another, from imputations × classes of indices."""
        return self._select_classes(np.arange(len(self))[:, None], sources)

    def _select_classes(self, imputation_indices: np.ndarray, class_indices: np.ndarray) -> Self:
        indices = imputation_indices * self.class_counts.shape[1] + class_indices
        statistics = {
            name: select_classes(self.statistics[name], family.statistics_specs, indices.ravel())
            for name, family in self.families.items()
        }
        return type(self)(self.class_counts.take(indices), statistics, self.families)

    def build_components(self, model: FittedModel) -> tuple[Component, ...]:
        """Return the model's components with these statistics, and their priors repeated.

        A statistic without a class axis, such as a range, does not depend on the labels. The
        model has it for all rows.
        """
        class_indices = np.tile(np.arange(len(model.classes)), len(self))

        def build_component(component: Component) -> Component:
            family, statistics = component.family, self.statistics[component.name]
            by_class = {
                n: statistics[n] for n, s in family.statistics_specs.items() if "class" in s.dims
            }
            return replace(
                component,
                statistics=component.statistics | by_class,
                prior=select_classes(component.prior, family.prior_specs, class_indices),
                unobserved_mask=None,
            )

        return tuple(map(build_component, model.components))

    def build_model(self, model: FittedModel, index: int = 0) -> FittedModel:
        """Return the conjugate model that treats one imputation's labels as observed."""
        imputation = self.select_imputations([index])
        return replace(
            model,
            class_prior=replace(model.class_prior, counts=imputation.class_counts[0]),
            components=imputation.build_components(model),
            combination=Product(),
        )

    def build_predictive(self, model: FittedModel) -> FixedParameterScorer:
        """Return the scorer of each imputation's posterior predictive."""
        components = self.build_components(model)
        distributions = {c.name: c.posterior.get_distribution("predictive") for c in components}
        logits = np.log(self.class_counts + model.class_prior.alpha)
        return FixedParameterScorer(
            _normalize_class_logits(model, logits), components, distributions
        )

    def sample_likelihood(
        self, model: FittedModel, rng: np.random.Generator
    ) -> FixedParameterScorer:
        """Return the scorer of one draw of the parameters from each imputation's posterior."""
        components = self.build_components(model)
        distributions = {c.name: c.posterior.sample_distribution(rng, 1) for c in components}
        logits = sample_log_gamma(rng, self.class_counts + model.class_prior.alpha, 1)[0]
        return FixedParameterScorer(
            _normalize_class_logits(model, logits), model.components, distributions
        )


def _normalize_class_logits(model: FittedModel, logits: np.ndarray) -> np.ndarray:
    if model.class_prior.is_fixed:
        return np.tile(model.class_prior.log_mean, (len(logits), 1))
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def compute_responsibilities(
    model: FittedModel, scorer: FixedParameterScorer, chunk: Chunk
) -> np.ndarray:
    """Return imputations × classes × rows of class probabilities."""
    probabilities = scorer.compute_logits(chunk)
    normalize_logit_draws(probabilities, model.class_prior.log_mean)
    return probabilities


def sample_labels(probabilities: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return imputations × rows of class indices, by inverting the distribution functions."""
    labels, cumulative = np.zeros(uniforms.shape, np.int32), np.zeros(uniforms.shape)
    for class_index in range(probabilities.shape[1] - 1):
        cumulative += probabilities[:, class_index]
        labels += cumulative <= uniforms
    return labels
