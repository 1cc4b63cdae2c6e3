"""A view is a component with weights of its own: one for each feature, or one for all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import Arrays
from bayesnb.data.blocks import Block, add_column_context, count_values_per_row
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import DenseEncoder, Encoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.view_families import HasPooledPrior
from bayesnb.families import Distribution, Family, PriorResolver
from bayesnb.model.component import Component, resolve_prior

type VarianceAdder = Callable[[np.ndarray, np.ndarray], None]
"""Adds the variances of a view's block to its second argument, classes × rows."""


@dataclass(frozen=True)
class ViewInfo:
    """How a component is weighted."""

    label: str
    """The kind of view, such as "linear", for display."""
    source_name: str
    """The conjugate component whose features this one models."""
    is_by_feature: bool
    unit: float
    """A typical weight, relative to that of a single column."""


@dataclass(frozen=True, eq=False)
class View:
    """Its log densities are classes × weights × rows."""

    info: ViewInfo
    component: Component

    @classmethod
    def from_source(
        cls,
        source: Component,
        label: str,
        family: Family,
        encoder: Encoder,
        is_by_feature: bool,
        unit: float,
    ) -> Self:
        """Return a view of a conjugate component's columns, which is yet to be counted."""
        name = f"{source.name}/{label}"
        component = replace(
            source, name=name, family=family, encoder=encoder, statistics={}, prior={}
        )
        return cls(ViewInfo(label, source.name, is_by_feature, unit), component)

    @property
    def weight_count(self) -> int:
        return self.component.info.feature_count if self.info.is_by_feature else 1

    @property
    def is_dense(self) -> bool:
        """Whether its blocks are arrays for any input."""
        encoder = self.component.encoder
        return any(isinstance(e, DenseEncoder) for e in (encoder, getattr(encoder, "source", None)))

    @property
    def is_tempered(self) -> bool:
        """Whether its variance is proportional to its weight, as in a tempered posterior."""
        return getattr(self.component.family, "is_tempered", False)

    def get_block(self, chunk: Chunk) -> Block:
        return chunk.get_block(self.component.encoder)

    def split_rows(self, block: Block, values_per_feature: int) -> list[slice]:
        """Return slices of rows for work that needs so many numbers for each weighted feature."""
        width = count_values_per_row(block)
        return split_rows(
            len(block), 4 * (values_per_feature if self.info.is_by_feature else 1) * width
        )

    def compute_log_densities(
        self, block: Block, distribution: Distribution, class_count: int
    ) -> np.ndarray:
        with add_column_context(self.component.info.feature_labels):
            if self.info.is_by_feature:
                return distribution.compute_feature_log_density(block).values
            log_densities = np.zeros((class_count, len(block)))
            distribution.add_log_density(block, log_densities)
        return log_densities[:, None]

    def compute_loo_log_densities(self, block: Block, row_weights: RowWeights) -> np.ndarray:
        posterior = self.component.posterior
        if self.info.is_by_feature:
            return posterior.compute_feature_loo_log_density(
                block, row_weights, "predictive"
            ).values
        log_densities = np.zeros((row_weights.class_count, len(block)))
        posterior.add_loo_log_density(block, row_weights, "predictive", log_densities)
        return log_densities[:, None]

    def compute_cumulants(self, block: Block, class_count: int) -> np.ndarray:
        """Return the cumulants of the log likelihood on a new first axis."""
        posterior = self.component.posterior.add_stabilizing_prior()
        if self.info.is_by_feature:
            return posterior.compute_feature_cumulants(block, 0.0).values
        cumulants = np.zeros((3, class_count, len(block)))
        posterior.add_cumulants(block, 0.0, cumulants)
        return cumulants[:, :, None]

    def build_variance_adder(self, factors: np.ndarray) -> VarianceAdder:
        """`factors`, classes × weights, multiply the variances of the log likelihood."""
        posterior = self.component.posterior.add_stabilizing_prior()
        evaluator = posterior.build_variance_evaluator(factors) if self.info.is_by_feature else None

        def add_variances(block: np.ndarray, out: np.ndarray) -> None:
            if not (evaluator and evaluator(block, out)):
                variances = np.maximum(self.compute_cumulants(block, len(out))[1], 0.0)
                out += np.einsum("km,kmi->ki", factors, variances)

        return add_variances

    def compute_error_scales(self, weights: np.ndarray, inflation: float) -> np.ndarray:
        """Return the factors of the log densities' errors: by default, the weights themselves."""
        if hasattr(family := self.component.family, "compute_error_scales"):
            return family.compute_error_scales(weights, inflation)
        return np.sqrt(weights) if self.is_tempered else weights

    def with_statistics(self, statistics: Arrays, class_count: int) -> View:
        """Return the view of other rows. A stated or conjugate prior stays as it is."""
        component = self.component
        prior = component.prior
        if isinstance(component.family, HasPooledPrior):
            resolver = PriorResolver(range(class_count), component.info, False)
            prior = resolve_prior(component.family, statistics, resolver)
        return replace(self, component=replace(component, statistics=statistics, prior=prior))


def compute_view_statistics(
    views: Sequence[View], chunk: Chunk, row_weights: RowWeights
) -> list[Arrays]:
    """Return each view's statistics. Views that differ only in their priors share them."""
    shared: dict[Any, Arrays] = {}
    keys = [(view.component.encoder, type(view.component.family)) for view in views]
    for key, view in zip(keys, views, strict=True):
        if key not in shared:
            component = view.component
            shared[key] = component.family.compute_statistics(
                view.get_block(chunk), row_weights, component.info
            )
    return [shared[key] for key in keys]


def iterate_weight_slices(views: Sequence[View]) -> Iterator[tuple[View, slice]]:
    """Yield each view with the position of its weights."""
    start = 0
    for view in views:
        yield view, slice(start, start := start + view.weight_count)


def count_weights(views: Sequence[View]) -> int:
    return sum(view.weight_count for view in views)


def center_over_classes(log_densities: np.ndarray) -> np.ndarray:
    return log_densities - log_densities.mean(axis=0)


def compute_loo_scores(views: Sequence[View], chunk: Chunk, row_weights: RowWeights) -> np.ndarray:
    """Return classes × weights × rows of centered log densities, with each row's weight removed."""
    scores = np.empty((row_weights.class_count, count_weights(views), len(chunk)))
    for view, weights in iterate_weight_slices(views):
        block = view.get_block(chunk)
        for rows in view.split_rows(block, row_weights.class_count):
            scores[:, weights, rows] = center_over_classes(
                view.compute_loo_log_densities(block[rows], row_weights[rows])
            )
    return scores
