"""From the `parent` of each `Categorical` in `features` to trees of columns."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.data.value_counts import ValueCounts
from bayesnb.families import Categorical, Family
from bayesnb.families.categorical_tree import CategoricalTree
from bayesnb.model.feature_inference import STRINGS, infer_families
from bayesnb.model.string_inference import infer_string_family


def _get_parent(family: Any) -> Hashable:
    return family.get_parent() if isinstance(family, Family) else None


def expand_shared_parent(features: Any, table: Table) -> Any:
    """Convert one family with a parent for all columns to a mapping in which that is the root."""
    if _get_parent(features) is None:
        return features
    root = {features.parent: replace(features, parent=None)}
    return {column: root.get(column, features) for column in table.column_names}


def plan_trees(families: Mapping[Hashable, Any], table: Table) -> list[CategoricalTree]:
    """Return a family for each tree, given the family or "drop" of each named column."""
    parents = {
        column: _find_parent(column, family.get_parent(), table)
        for column, family in families.items()
        if _get_parent(family) is not None
    }
    paths = {column: _find_path(column, parents) for column in parents}
    trees: dict[Hashable, dict[Hashable, Categorical]] = {}
    for column in sorted(paths, key=lambda c: (len(paths[c]), table.get_column_index(c))):
        if (root := paths[column][-1]) not in trees:
            trees[root] = {root: _get_root_family(root, column, families, table)}
        trees[root][column] = families[column]
    return [CategoricalTree.from_nodes(nodes).validate_options() for nodes in trees.values()]


def _find_parent(column: Hashable, parent: Hashable, table: Table) -> Hashable:
    try:
        return table.column_names[table.get_column_index(parent)]
    except ValueError as error:
        raise ValueError(f"The parent of {column!r} must be a column of X. {error}") from None


def _find_path(column: Hashable, parents: Mapping[Hashable, Hashable]) -> list[Hashable]:
    """Return the column and its ancestors."""
    path = {column: None}
    while column in parents:
        if (column := parents[column]) in path:
            cycle = [*list(path)[list(path).index(column) :], column]
            raise ValueError(
                f"Categorical.parent must not form a cycle; got {' -> '.join(map(repr, cycle))}. "
                "Remove the parent of one of these columns."
            )
        path[column] = None
    return list(path)


def _get_root_family(
    root: Hashable, child: Hashable, families: Mapping[Hashable, Any], table: Table
) -> Categorical:
    if root not in families and _has_categories(root, table):
        return Categorical()
    if isinstance(family := families.get(root), Family) and family.is_tree_node:
        return families[root]
    received = f"is {family!r} in features" if root in families else "is not inferred to be"
    raise ValueError(
        f"The parent of {child!r} must be Categorical; got {root!r}, which {received}. If its "
        "values are categories, give it the family Categorical()."
    )


def _has_categories(column: Hashable, table: Table) -> bool:
    """Return whether a column that `features` does not name can be a parent."""
    if len(table.factorize_column(column)[1]) <= 2:
        return True
    [inferred] = infer_families(table, (column,))
    if inferred == STRINGS:
        rows = RowWeights(np.zeros(table.row_count, np.int32), np.ones(table.row_count), 1)
        inferred = infer_string_family(column, ValueCounts.from_column(table, column, rows))
        if inferred.family is None:  # In a small first batch, categories look like identifiers.
            return not inferred.is_final
    return inferred.family is not None and inferred.family.is_tree_node
