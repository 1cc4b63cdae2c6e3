"""A model and its training rows, split by the values of a group column."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesnb._utils.arrays import select_by_index
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.records import Arrays, select_arrays
from bayesnb.data.blocks import to_dense
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.column_types import find_column_types
from bayesnb.data.dask import is_dask
from bayesnb.data.encoders import CategoryEncoder
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.families import Categorical
from bayesnb.families.links import Link
from bayesnb.families.sampling_protocol import get_category_indices
from bayesnb.model.component import Component, compute_statistics
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.labeled_rows import TrainingRows
from bayesnb.sampling.replication import extract_values

GROUP_REASON, CONSTANT_REASON = "named in group_column", "constant within each group"


@dataclass(frozen=True)
class GroupedRows:
    model: FittedModel
    """Without the group column as a feature."""
    group_component: Component
    """Its categories are the groups, and its statistics their rows by class."""
    table: Table
    row_weights: RowWeights
    group_indices: np.ndarray

    @classmethod
    def from_arguments(
        cls, model: FittedModel, X: Any, y: Any, sample_weight: Any, column: Hashable
    ) -> Self:
        if is_dask(X):
            raise TypeError(
                "X must be in memory for group_column; got a Dask collection. Pass X.compute()."
            )
        if (rows := TrainingRows.from_arguments(model, X, y, sample_weight, "label")) is None:
            raise ValueError("group_column requires the training rows; got no X and y. Pass both.")
        if not isinstance(column, Hashable):
            raise ValueError(
                f"group_column must be the name of one column of X; got {type(column).__name__}."
            )
        table, row_weights = rows.table.table, rows.row_weights
        table.get_column_index(column)
        if not row_weights.weights.all():
            kept = np.flatnonzero(row_weights.weights)
            table, row_weights = table.take_rows(kept), row_weights[kept]
        encoder = CategoryEncoder.from_table(table, (column,))
        indices = to_dense(EncodedTable(table, [encoder]).to_chunk().get_block(encoder))[:, 0]
        _validate_groups(indices, row_weights, column)
        statistics = compute_statistics(Categorical(), encoder, table, row_weights)
        name = "group"
        while any(component.name == name for component in model.components):
            name += "_"
        prior = {"alpha": np.ones_like(statistics["count"])}
        component = Component(name, Categorical(), encoder, statistics, False, GROUP_REASON, prior)
        model = _drop_columns(_add_column(model, table, column), table, row_weights, {column})
        constant = _find_group_level_columns(model, table, indices)
        model = _drop_columns(model, table, row_weights, set(constant))
        reasons = {name: text for name, text in model.dropped_columns.items() if name != column}
        model = replace(model, dropped_columns=reasons | dict.fromkeys(constant, CONSTANT_REASON))
        return cls(model, component, table, row_weights, indices)

    @property
    def group_count(self) -> int:
        return self.group_component.info.sizes["category"]

    def build_class_links(self) -> list[Link]:
        """Treat the label as one categorical feature of a single class."""
        if self.model.class_prior.is_fixed or len(self.model.classes) < 2:
            return []
        counts = self.group_component.statistics["count"].T[:, None]
        return self.model.class_prior.build_posterior().build_links({"count": counts})

    def compute_group_statistics(self, component: Component) -> Arrays:
        """Return the statistics that are by class, with a leading group axis."""
        shape = self.group_count, self.row_weights.class_count
        size = sum(values.size for values in component.statistics.values())
        subject = f"the statistics of {self.group_count:,} groups"
        check_available_memory(32.0 * self.group_count * size, subject, "Use fewer groups.")
        cells = (self.group_indices * shape[1] + self.row_weights.class_indices).astype(np.int32)
        row_weights = RowWeights(cells, self.row_weights.weights, shape[0] * shape[1])
        statistics = compute_statistics(
            component.family, component.encoder, self.table, row_weights
        )
        specs = component.family.statistics_specs
        by_group = {
            name: values.reshape(*shape, *values.shape[1:])
            for name, values in statistics.items()
            if specs[name].dims[:1] == ("class",)
        }
        for name in by_group.keys() & {"count", "total"}:
            if not np.allclose(by_group[name].sum(axis=0), component.statistics[name]):
                raise ValueError(
                    "X, y and sample_weight must be as they were at fit; got other values in the "
                    f"columns {list(component.columns[:3])}. Fit the model to these rows first."
                )
        return by_group


def _validate_groups(indices: np.ndarray, row_weights: RowWeights, column: Hashable) -> None:
    if missing_count := int((indices < 0).sum()):
        raise ValueError(
            f"group_column {column!r} must have a value in every training row; got "
            f"{missing_count:,} missing. Fill them with a label of their own, such as 'unknown'."
        )
    sizes = np.bincount(indices, row_weights.weights)
    if len(sizes) < 2:
        raise ValueError(
            f"group_column {column!r} must have at least 2 distinct values; got {len(sizes)}. "
            "For one group, use the model itself."
        )
    if len(sizes) == len(indices) and sizes.max() <= 1:
        raise ValueError(
            f"group_column {column!r} must have values that repeat; got {len(sizes):,} groups of "
            "one row. Pass the column that identifies a site, not a row."
        )


def _add_column(model: FittedModel, table: Table, column: Hashable) -> FittedModel:
    """Return a model whose schema has `column`."""
    schema = model.schema
    if column in schema.column_names:
        return model
    types = tuple(map(schema.get_column_type, range(len(schema.column_names))))
    types += (find_column_types(table)[table.get_column_index(column)],)
    names = (*schema.column_names, column)
    return replace(model, schema=replace(schema, column_names=names, column_types=types))


def _find_group_level_columns(
    model: FittedModel, table: Table, group_indices: np.ndarray
) -> list[Hashable]:
    """Return the columns that vary between groups only, so that a variance would collapse."""
    chunk, columns = model.encode_table(table).to_chunk(), []
    for component in filter(_is_separable, model.components):
        if is_indicator(component.info):
            continue
        block = chunk.get_block(component.encoder)
        for index, column in enumerate(component.columns):
            values = extract_values(component, block, [index])[:, 0]
            groups, values = group_indices[is_known := ~np.isnan(values)], values[is_known]
            last_values = np.zeros(group_indices.max() + 1)
            last_values[groups] = values
            if (values == last_values[groups]).all() and len(groups) > len(np.unique(groups)):
                columns.append(column)
    return columns


def _is_separable(component: Component) -> bool:
    return not component.info.is_vocabulary and component.posterior.is_factorized


def _drop_columns(
    model: FittedModel, table: Table, row_weights: RowWeights, columns: set[Hashable]
) -> FittedModel:
    components = (_remove_features(c, table, row_weights, columns) for c in model.components)
    return replace(model, components=tuple(filter(None, components)))


def _remove_features(
    component: Component, table: Table, row_weights: RowWeights, columns: set[Hashable]
) -> Component | None:
    if columns.isdisjoint(component.columns) or is_indicator(component.info):
        return component
    if columns.issuperset(component.columns):
        return None
    family, mask, info = component.family, component.unobserved_mask, component.info
    kept = np.flatnonzero([name not in columns for name in component.columns])
    if not _is_separable(component):
        (column,) = columns
        raise ValueError(
            f"group_column {column!r} must not share a distribution with other columns; got a "
            f"{family.display_name} of {len(kept) + 1:,} columns. Fit the model without it, such "
            f"as with features={{{column!r}: 'drop'}}."
        )
    try:
        encoder, indices = component.encoder.select_features(kept)
    except NotImplementedError:  # Bins and thresholds, which the same rows reproduce.
        encoder = family.fit_encoder(table, select_by_index(info.columns, kept), row_weights, None)
        indices = {"feature": kept, "category": get_category_indices(info, kept)}
    return replace(
        component,
        encoder=encoder,
        statistics=select_arrays(component.statistics, family.statistics_specs, indices),
        prior=select_arrays(component.prior, family.prior_specs, indices),
        unobserved_mask=mask if mask is None or mask.shape[1] == 1 else mask[:, kept],
    )
