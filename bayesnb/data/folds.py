"""Rows that must be held out together, and cross-validation folds that keep them together."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

COPIES = "copies"
"""The value of `groups` that holds out only copied rows together."""


def merge_groups(
    groups: np.ndarray | None, first_copy_indices: np.ndarray | None
) -> np.ndarray | None:
    """Return group indices in which groups that share a copied row are merged.

    Parameters
    ----------
    groups : ndarray of shape (row_count,) or None
        Group labels.
    first_copy_indices : ndarray of shape (row_count,) or None
        Result of `find_first_copy_indices`.

    Returns
    -------
    group_indices : ndarray of shape (row_count,) or None
        None if both arguments are None.
    """
    if groups is None:
        return None if first_copy_indices is None else pd.factorize(first_copy_indices)[0]
    group_indices, labels = pd.factorize(groups)
    if len(labels) < 2:
        raise ValueError(f"groups must have at least 2 distinct values; got {labels.tolist()}.")
    if first_copy_indices is None:
        return group_indices
    from scipy.sparse.csgraph import connected_components

    edges = np.ones(len(groups)), (group_indices, group_indices[first_copy_indices])
    graph = coo_array(edges, shape=(len(labels), len(labels)))
    component_count, components = connected_components(graph, directed=False)
    # A few rows that recur in every group must not leave too few groups to cross-validate.
    return (
        components[group_indices] if component_count >= max(2, len(labels) / 4) else group_indices
    )


def assign_folds(
    class_indices: np.ndarray,
    group_indices: np.ndarray | None,
    random_keys: np.ndarray,
    fold_count: int,
) -> np.ndarray:
    """Assign each row to a fold, stratified by class, with each group in one fold.

    Unlike ``StratifiedKFold``, this accepts classes of fewer than `fold_count` rows.

    Parameters
    ----------
    class_indices, group_indices : ndarray of shape (row_count,)
        Each row's class and group. None makes each row a group.
    random_keys : ndarray of shape (row_count,)
        Uniform variates that order the rows within each class.
    fold_count : int
        Number of folds, if there are as many groups.

    Returns
    -------
    fold_indices : ndarray of shape (row_count,)
        Consecutive integers from 0.
    """
    if group_indices is not None:
        _, first_row_indices, inverse = np.unique(
            group_indices, return_index=True, return_inverse=True
        )
        mean_classes = np.bincount(inverse, class_indices) / np.bincount(inverse)
        return assign_folds(mean_classes, None, random_keys[first_row_indices], fold_count)[inverse]
    fold_indices = np.empty(len(class_indices), np.intp)
    fold_indices[np.lexsort((random_keys, class_indices))] = np.arange(len(class_indices))
    return fold_indices % fold_count
