"""A component is one factor of the likelihood: a family on an encoder's features."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from bayesnb._utils.arrays import broadcast_to_shape
from bayesnb._utils.parallel import map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb._utils.records import Arrays, expand_arrays, select_arrays
from bayesnb.data.blocks import add_column_context
from bayesnb.data.encoders import CategoryEncoder, Encoder, FeatureInfo, IndexMap
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import Family, Posterior
from bayesnb.families.priors import PriorResolver


@dataclass(frozen=True, eq=False)
class ComponentStatistics:
    """The sufficient statistics of a component. They add over batches, and contain no prior."""

    name: str
    family: Family
    encoder: Encoder
    statistics: Arrays
    is_inferred: bool
    reason: str
    """Why the columns have this family, for display."""

    @property
    def info(self) -> FeatureInfo:
        return self.encoder.info

    @property
    def columns(self) -> Columns:
        return self.encoder.info.columns

    def __add__(self, other: Self) -> Self:
        encoder, own_indices, other_indices = self.encoder.merge(other.encoder)
        statistics = self.family.add_statistics(
            self._expand_statistics(own_indices, encoder),
            other._expand_statistics(other_indices, encoder),
        )
        return replace(self, encoder=encoder, statistics=statistics)

    def _expand_statistics(self, indices: IndexMap, encoder: Encoder) -> Arrays:
        if not indices:
            return self.statistics
        return expand_arrays(
            self.statistics, self.family.statistics_specs, indices, encoder.info.sizes
        )

    def expand_classes(self, class_indices: np.ndarray, class_count: int) -> Self:
        """Move the classes to `class_indices` among `class_count` classes."""
        specs = self.family.statistics_specs
        statistics = expand_arrays(
            self.statistics, specs, {"class": class_indices}, {"class": class_count}
        )
        return replace(self, statistics=statistics)

    def select_features(self, feature_indices: np.ndarray) -> Self:
        if len(feature_indices) == self.info.feature_count:
            return self
        encoder, indices = self.encoder.select_features(feature_indices)
        statistics = select_arrays(self.statistics, self.family.statistics_specs, indices)
        return replace(self, encoder=encoder, statistics=statistics)


@dataclass(frozen=True, eq=False)
class Component(ComponentStatistics):
    """Statistics together with their resolved prior."""

    prior: Arrays
    unobserved_mask: np.ndarray | None = None
    """Classes × (features or 1): where a class has neither training values nor a stated prior."""

    @classmethod
    def from_statistics(cls, source: ComponentStatistics, prior: Arrays) -> Self:
        return cls(
            source.name,
            source.family,
            source.encoder,
            source.statistics,
            source.is_inferred,
            source.reason,
            prior,
        )

    @cached_property
    def posterior(self) -> Posterior:
        return self.family.compute_posterior(self.statistics, self.prior, self.info)

    @property
    def document_counts(self) -> np.ndarray | None:
        """For words and count columns, the number of training rows that contain each feature."""
        return self.statistics.get("document_count")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "posterior"}

    def mark_unobserved(self, is_unobserved: np.ndarray | None = None) -> Self:
        """Record the classes that have no values in a column, unless the user stated the prior."""
        if is_unobserved is None:
            is_unobserved = self.posterior.compute_unobserved_mask()
        if is_unobserved.any() and self.family == self.family.with_default_prior():
            if self.info.is_text:
                is_unobserved = is_unobserved.all(axis=1, keepdims=True)
            is_unobserved &= ~is_unobserved.all(axis=0)
            if is_unobserved.any():
                return replace(self, unobserved_mask=is_unobserved)
        return self if self.unobserved_mask is None else replace(self, unobserved_mask=None)


def get_category_columns(components: Iterable[ComponentStatistics]) -> Iterator[Hashable]:
    """Yield the columns whose values the components keep as categories."""
    for component in components:
        if isinstance(component.encoder.root, CategoryEncoder):
            yield from component.columns


def resolve_prior(family: Family, statistics: Arrays, resolver: PriorResolver) -> Arrays:
    """Return the family's prior, broadcast to its declared shapes."""
    sizes = {"class": len(resolver.classes), **resolver.info.sizes}
    prior = family.resolve_prior(statistics, resolver)
    for name, spec in family.prior_specs.items():
        if getattr(prior[name], "shape", None) != (shape := spec.get_shape(sizes)):
            prior[name] = broadcast_to_shape(prior[name], shape)
    return prior


def compute_statistics(
    family: Family, encoder: Encoder, table: Table, row_weights: RowWeights
) -> Arrays:
    """Compute the statistics of slices of rows in threads, and add them."""
    info = encoder.info

    def compute_slice(rows: slice) -> Arrays:
        return family.compute_statistics(encoded.source[rows], row_weights[rows], info)

    with add_column_context(info.feature_labels):
        encoded = encoder.get_encoded_columns(table)
        # A slice must be worth the statistics that it allocates.
        size = max(info.sizes.values()) * row_weights.class_count
        min_row_count = int(32 * size / max(encoded.values_per_row, 1))
        slices = split_rows(table.row_count, encoded.values_per_row, min_row_count)
        parts = track_progress(map_in_threads(compute_slice, slices), len(slices))
        return reduce(family.add_statistics, parts)
