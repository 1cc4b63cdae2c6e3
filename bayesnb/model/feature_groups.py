"""From the `features` argument and from inference to groups of columns, each with a family."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bayesnb.data.batch import Batch
from bayesnb.data.encoders import Encoder
from bayesnb.data.table import Columns, Table
from bayesnb.families.base import Family
from bayesnb.families.missing_indicator import MissingIndicator
from bayesnb.model.component import ComponentStatistics, compute_statistics
from bayesnb.model.feature_inference import STRINGS, infer_families
from bayesnb.model.string_inference import CATEGORIES, NUMBERS, InferredFamily
from bayesnb.model.tree_planning import expand_shared_parent, plan_trees

NUMBERS_NAME, CATEGORIES_NAME = "numbers", "categories"
"""The components that collect all inferred columns of one kind, which keeps kernels efficient."""
MISSINGNESS_NAME = "missingness"
_NAMED_REASON = "named in `features`"


@dataclass(frozen=True)
class FeatureGroup:
    """The columns of one component, before any row is counted."""

    name: str
    family: Family
    columns: Columns
    is_inferred: bool
    reason: str

    def compute_statistics(
        self, batch: Batch, previous: Encoder | None = None
    ) -> ComponentStatistics:
        table, row_weights = batch.table, batch.row_weights
        encoder = self.family.fit_encoder(table, self.columns, row_weights, previous)
        return self.compute_encoded_statistics(encoder, batch)

    def compute_encoded_statistics(self, encoder: Encoder, batch: Batch) -> ComponentStatistics:
        statistics = compute_statistics(self.family, encoder, batch.table, batch.row_weights)
        return ComponentStatistics(
            self.name, self.family, encoder, statistics, self.is_inferred, self.reason
        )


@dataclass(frozen=True)
class FeaturePlan:
    groups: list[FeatureGroup] = field(default_factory=list)
    dropped_columns: dict[Hashable, str] = field(default_factory=dict)
    string_columns: Columns = ()
    """Columns that are counted by value until their family is final."""


def plan_features(features: Any, table: Table) -> FeaturePlan:
    """Validate an estimator's `features`, and infer the families of the other columns."""
    features = expand_shared_parent(features, table)
    if features is not None and not isinstance(features, Mapping):
        return FeaturePlan(_split_named(features, table.column_names, table))
    entries: list[tuple[Any, Columns]] = []
    dropped_columns: dict[Hashable, str] = {}
    families: dict[Hashable, Any] = {}
    for key, family in (features or {}).items():
        is_several = isinstance(key, tuple | range) and not (
            table.has_column_names and key in table.column_names
        )
        columns = tuple(
            table.column_names[table.get_column_index(name)]
            for name in (key if is_several else [key])
        )
        for column in columns:
            if column in families:
                raise ValueError(f"features must name each column once; got {column!r} twice.")
            families[column] = family
        if isinstance(family, str) and family == "drop":
            dropped_columns |= dict.fromkeys(columns, "dropped on request")
        else:
            entries.append((family, columns))
    trees = plan_trees(families, table)
    tree_columns = {column for tree in trees for column in tree.columns}
    groups: list[FeatureGroup] = []
    for family, named in entries:
        if remaining := tuple(column for column in named if column not in tree_columns):
            groups += _split_named(family, remaining, table)
    for tree in trees:
        groups += _split_named(tree, tree.columns, table)
    named_columns = tree_columns.union(families)
    others = table.column_names
    if named_columns:
        others = tuple(name for name in others if name not in named_columns)
    inferred = plan_inferred_features(table, others)
    return FeaturePlan(
        groups + inferred.groups,
        dropped_columns | inferred.dropped_columns,
        inferred.string_columns,
    )


def plan_inferred_features(table: Table, columns: Columns) -> FeaturePlan:
    by_family = infer_families(table, columns) if columns else {}
    plan = FeaturePlan(string_columns=by_family.pop(STRINGS, ()))
    for inferred, names in by_family.items():
        if inferred.family is None:
            plan.dropped_columns.update(dict.fromkeys(names, inferred.reason))
        else:
            plan.groups.extend(
                build_inferred_group(inferred, part)
                for part in inferred.family.split_columns(table, names)
            )
    return plan


def build_inferred_group(inferred: InferredFamily, columns: Columns) -> FeatureGroup:
    assert inferred.family is not None
    if inferred.family == NUMBERS.family:
        name = NUMBERS_NAME
    elif inferred.family == CATEGORIES.family:
        name = CATEGORIES_NAME
    else:
        name = _get_component_name(inferred.family, columns)
    return FeatureGroup(name, inferred.family, columns, True, inferred.reason)


def build_indicator_group(columns: Columns) -> FeatureGroup:
    reason = "named in `missing_indicators`"
    return FeatureGroup(MISSINGNESS_NAME, MissingIndicator(), columns, False, reason)


def plan_missing_indicators(columns: Columns, table: Table) -> list[FeatureGroup]:
    """Return the group of the indicators, in the table's column order, unless there are none."""
    try:
        indices = sorted(map(table.get_column_index, columns))
    except ValueError as error:
        raise ValueError(f"missing_indicators must name columns of X. {error}") from None
    names = tuple(table.column_names[index] for index in indices)
    return [build_indicator_group(names)] if names else []


def _split_named(family: Any, columns: Columns, table: Table) -> list[FeatureGroup]:
    if not isinstance(family, Family):
        raise ValueError(
            "features must contain families, such as Gaussian() or Text(), or 'drop'; "
            f"got {family!r}."
        )
    family = family.validate_options()
    return [
        FeatureGroup(_get_component_name(family, part), family, part, False, _NAMED_REASON)
        for part in family.split_columns(table, columns)
    ]


def _get_component_name(family: Family, columns: Columns) -> str:
    return f"{type(family).__name__}({columns[0]!r})"
