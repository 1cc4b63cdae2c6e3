"""Stratified and grouped random splits that accept classes with a single row."""

import numpy as np


class InsufficientRowsError(ValueError):
    """The data has too few rows or groups for the split that an analysis requires."""


def permute_stratified(
    class_indices: np.ndarray, min_rows_per_class: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a random permutation of the rows in which every prefix is stratified.

    It starts with ``min_rows_per_class`` rows of each class.
    """
    row_count = len(class_indices)
    order = np.lexsort((rng.random(row_count), class_indices))
    sorted_classes, class_ranks = class_indices[order], np.empty(row_count, np.intp)
    class_ranks[order] = np.arange(row_count) - np.searchsorted(sorted_classes, sorted_classes)
    quantiles = (class_ranks + rng.random(row_count)) / np.bincount(class_indices)[class_indices]
    return np.lexsort((quantiles, class_ranks >= min_rows_per_class))


def split_rows(
    class_indices: np.ndarray,
    group_indices: np.ndarray | None,
    held_out_counts: list[int],
    min_rows_per_class: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the training row indices, then one index array per entry of ``held_out_counts``.

    The training rows are in the order of `permute_stratified`. No group is divided between
    arrays, so with ``group_indices`` the counts are approximate.
    """
    offsets = len(class_indices) - np.cumsum(held_out_counts[::-1])[::-1]
    if group_indices is None:
        return np.split(permute_stratified(class_indices, min_rows_per_class, rng), offsets)
    _, first_row_indices, group_codes, group_sizes = np.unique(
        group_indices, return_index=True, return_inverse=True, return_counts=True
    )
    if len(group_sizes) <= len(held_out_counts):
        raise InsufficientRowsError(
            f"The split requires at least {len(held_out_counts) + 1} groups or distinct rows; "
            f"got {len(group_sizes)}."
        )
    group_order = permute_stratified(class_indices[first_row_indices], min_rows_per_class, rng)
    cumulative_sizes, stop = np.cumsum(group_sizes[group_order]), len(group_sizes)
    held_out_indices: list[np.ndarray] = []
    for preceding_count in range(len(offsets), 0, -1):
        nearest = np.abs(cumulative_sizes - offsets[preceding_count - 1]).argmin() + 1
        start = np.clip(nearest, preceding_count, stop - 1)  # Each array gets at least one group.
        held_out_indices.insert(0, np.flatnonzero(np.isin(group_codes, group_order[start:stop])))
        stop = start
    train_indices = np.flatnonzero(np.isin(group_codes, group_order[:stop]))
    train_order = permute_stratified(class_indices[train_indices], min_rows_per_class, rng)
    return [train_indices[train_order], *held_out_indices]
