"""Draws and modes of the unknown values in a tree of conditional tables.

`probability` is classes × cells. Value indices are rows × features, with -1 for an unknown value.
"""

import numpy as np

from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.arrays import divide_or_default
from bayesnb.data.encoders.tree import TreeInfo
from bayesnb.families.elliptical import group_rows


def sample_values(
    info: TreeInfo, probability: np.ndarray, class_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw whole rows, from the root to the leaves."""
    # The root's parent index, -1, selects the last column, which stays zero.
    values = np.zeros((len(class_indices), info.feature_count + 1), np.intp)
    for index, table in enumerate(info.iterate_tables(probability)):
        table_rows = class_indices * table.shape[1] + values[:, info.parent_indices[index]]
        values[:, index] = sample_positions(table.reshape(-1, table.shape[2]), table_rows, rng)
    return values[:, :-1]


def sample_unknown_values(
    info: TreeInfo,
    probability: np.ndarray,
    class_indices: np.ndarray,
    known: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the unknown values jointly, given the known ones above and below them."""
    values = np.pad(known, [(0, 0), (0, 1)])
    all_tables = list(info.iterate_tables(probability))
    for class_index, rows in group_rows(class_indices):
        tables = [table[class_index] for table in all_tables]
        likelihoods, _ = _pass_messages_up(info, tables, known[rows])
        for index, table in enumerate(tables):
            weights = table[values[rows, info.parent_indices[index]]] * likelihoods[index]
            drawn = sample_positions(weights, np.arange(len(rows)), rng)
            values[rows, index] = np.where(known[rows, index] < 0, drawn, known[rows, index])
    return values[:, :-1]


def find_marginal_modes(
    info: TreeInfo, probability: np.ndarray, class_probabilities: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Return each feature's most probable value, given rows × classes of probabilities."""
    totals = [np.zeros((len(known), count)) for count in info.table_shapes[:, 1]]
    all_tables = list(info.iterate_tables(probability))
    for class_index, weights in enumerate(class_probabilities.T):
        rows, tables = np.flatnonzero(weights), [table[class_index] for table in all_tables]
        likelihoods, messages = _pass_messages_up(info, tables, known[rows])
        marginals = {-1: weights[rows, None]}
        for index, table in enumerate(tables):
            ratios = divide_or_default(marginals[info.parent_indices[index]], messages[index])
            marginals[index] = ratios @ table * likelihoods[index]
            totals[index][rows] += marginals[index]
    return np.column_stack([total.argmax(axis=1) for total in totals])


def _pass_messages_up(
    info: TreeInfo, tables: list[np.ndarray], known: np.ndarray
) -> tuple[list[np.ndarray], dict[int, np.ndarray]]:
    """Return, by feature, p(known values from it down) given its value, and given its parent's."""
    likelihoods = [
        ((column[:, None] < 0) | (column[:, None] == np.arange(table.shape[1]))).astype(float)
        for column, table in zip(known.T, tables, strict=True)
    ]
    messages = {}
    for index, parent in reversed(list(enumerate(info.parent_indices))):
        messages[index] = likelihoods[index] @ tables[index].T
        if parent >= 0:
            product = likelihoods[parent] * messages[index]
            # Many children would underflow.
            likelihoods[parent] = divide_or_default(product, product.max(axis=1, keepdims=True))
    return likelihoods, messages
