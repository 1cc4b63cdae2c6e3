"""Label propagation on a graph of nearest neighbors.

References
----------
Zhou, Bousquet, Lal, Weston and Schölkopf, "Learning with local and global consistency", 2004.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import split_rows

_NEIGHBOR_COUNT, _DECAY, _STEP_COUNT = 8, 0.9, 40


def propagate_labels(x: np.ndarray, label_weights: np.ndarray) -> np.ndarray:
    """Return each row's share of the weight that reaches it from each class.

    Parameters
    ----------
    x : ndarray of shape (row_count, width)
        The labelled rows, and then the unlabelled ones.
    label_weights : ndarray of shape (labeled_row_count, class_count)

    Returns
    -------
    shares : ndarray of shape (row_count, class_count)
        They are uniform for a row that no label reaches.
    """
    graph, sources = _build_graph(x), np.zeros((len(x), label_weights.shape[1]))
    sources[: len(label_weights)] = divide_or_default(label_weights, label_weights.sum(axis=0))
    values = sources
    for _ in range(_STEP_COUNT):
        values = _DECAY * (graph @ values) + sources
    values = values + 1e-9
    return values / values.sum(axis=1, keepdims=True)


def _build_graph(x: np.ndarray) -> csr_array:
    """Return the symmetrically normalized adjacency matrix, with a bandwidth for each row."""
    count, half_norms = min(_NEIGHBOR_COUNT, len(x) - 1), np.vecdot(x, x) / 2
    neighbors, weights = np.empty((len(x), count), np.intp), np.empty((len(x), count))
    # The last term breaks ties, so that rounding errors do not.
    offsets = half_norms + 1e-10 * np.arange(len(x))
    for rows in split_rows(len(x), 4 * len(x), 64):
        distances = offsets - x[rows] @ x.T
        np.fill_diagonal(distances[:, rows], np.inf)
        neighbors[rows] = np.argpartition(distances, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(distances, neighbors[rows], axis=1) + half_norms[rows, None]
        weights[rows] = np.exp(-2 * nearest / (np.abs(nearest).max(axis=1, keepdims=True) + 1e-4))
    indptr = np.arange(len(x) + 1) * count
    graph = csr_array((weights.ravel(), neighbors.ravel(), indptr), shape=(len(x), len(x)))
    graph = graph + graph.T
    scales = diags_array(graph.sum(axis=1) ** -0.5)
    return csr_array(scales @ graph @ scales)
