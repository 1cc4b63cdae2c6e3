"""Growing and evaluating extremely randomized trees."""

import numpy as np

from bayesnb._kernels.jit import compile_inline, compile_kernel

NODE_DTYPE = np.dtype(
    [("left_fraction", "f8"), ("threshold", "f4"), ("child", "u4"), ("split", "u4")], align=True
)
"""`child` is the first of two adjacent children, or 0 for a leaf."""
_THRESHOLD_COUNT = 4  # For each column and node, or up to three times as many to find a split.
_OVER_HALF_ULP = 1.001 * 2.0**-24
_THRESHOLD_OFFSET = 1e-4  # Keeps a threshold off a value that rows share.


def grow_trees(
    x: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    tree_count: int,
    min_cell_size: int,
    uniforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grow all trees breadth first, by the Gini impurity of a few random thresholds per column.

    Parameters
    ----------
    x : ndarray of shape (row_count, column_count)
        Standardized, without NaN.
    class_indices, weights : ndarray of shape (row_count,)
    class_count, tree_count : int
    min_cell_size : int
        The fewest rows that a child may have.
    uniforms : ndarray
        Uniform variates, which are reused in a cycle.

    Returns
    -------
    splits : ndarray of shape (node_count,)
        The column that each node tests, or −1.
    thresholds : ndarray of shape (node_count,)
    counts : ndarray of shape (node_count, class_count)
    """
    row_count, column_count = x.shape
    # Copies of a narrow table let one pass over its rows try several thresholds.
    copy_count = 4 if column_count <= 16 else 2 if column_count <= 32 else 1
    width = -(-copy_count * column_count // 32) * 32  # Whole iterations of the SIMD loop.
    padded = np.zeros((row_count, width), np.float32)
    padded[:, : copy_count * column_count] = np.tile(x, copy_count)
    capacity = tree_count * max(2 * (row_count // min_cell_size), 1)
    splits, thresholds = np.full(capacity, -1), np.zeros(capacity)
    bounds = np.zeros((capacity, 2), np.intp)
    bounds[:tree_count] = row_count * (np.arange(tree_count)[:, None] + [0, 1])
    counts = np.zeros((capacity, class_count))
    node_count = _grow_trees(
        padded,
        column_count,
        copy_count,
        class_indices.astype(np.int32),
        np.array(weights, np.float64),
        np.tile(np.arange(row_count, dtype=np.int32), tree_count),
        tree_count,
        min_cell_size,
        uniforms,
        bounds,
        splits,
        thresholds,
        counts,
        np.zeros((class_count + 4, width), np.float32),
    )
    return splits[:node_count].copy(), thresholds[:node_count].copy(), counts[:node_count].copy()


@compile_kernel
def _grow_trees(
    x: np.ndarray,
    column_count: int,
    copy_count: int,
    class_indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    node_count: int,
    min_cell_size: int,
    uniforms: np.ndarray,
    bounds: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    counts: np.ndarray,
    workspace: np.ndarray,
) -> int:
    candidates, sizes, gains = workspace[0], workspace[1], workspace[2]
    node, cursor = -1, 0
    while (node := node + 1) < node_count:
        start, stop = bounds[node, 0], bounds[node, 1]
        for i in range(start, stop):
            counts[node, class_indices[rows[i]]] += weights[rows[i]]
        present_count = 0
        for count in counts[node]:
            present_count += count > 0
        if stop - start < 2 * min_cell_size or present_count < 2:
            continue
        best_gain = 0.0
        for attempt in range(0, 3 * _THRESHOLD_COUNT, copy_count):
            if attempt >= _THRESHOLD_COUNT and splits[node] >= 0:
                break
            for offset in range(0, copy_count * column_count, column_count):
                cursor = (cursor + 3) % (len(uniforms) - 2)
                first = rows[start + int(uniforms[cursor] * (stop - start))]
                second = rows[start + int(uniforms[cursor + 1] * (stop - start))]
                fraction = 0.1 + 0.8 * uniforms[cursor + 2]
                for j in range(column_count):
                    difference = x[second, j] - x[first, j]
                    candidates[offset + j] = x[first, j] + fraction * difference + _THRESHOLD_OFFSET
            _compute_gains(x, class_indices, weights, rows[start:stop], counts[node], workspace)
            for j in range(copy_count * column_count):
                is_valid = min_cell_size <= sizes[j] <= stop - start - min_cell_size
                if is_valid and gains[j] > best_gain:
                    # The margin leaves a tie to the first column, and not to rounding.
                    best_gain, thresholds[node] = gains[j] * 1.0001, candidates[j]
                    splits[node] = j % column_count
        if splits[node] < 0:
            continue
        middle = start
        for i in range(start, stop):
            row = rows[i]
            rows[i], rows[middle] = rows[middle], row
            middle += x[row, splits[node]] <= thresholds[node]
        bounds[node_count, 0], bounds[node_count, 1] = start, middle
        bounds[node_count + 1, 0], bounds[node_count + 1, 1] = middle, stop
        node_count += 2
    return node_count


@compile_inline
def _compute_gains(
    x: np.ndarray,
    class_indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """From each column's threshold, compute the rows below it and the decrease in impurity."""
    candidates, sizes, gains, masses = workspace[0], workspace[1], workspace[2], workspace[3]
    zero, one, total = np.float32(0), np.float32(1), 0.0
    for j in range(x.shape[1]):
        sizes[j] = gains[j] = masses[j] = zero
    for row in rows:
        values, below, weight = x[row], workspace[4 + class_indices[row]], np.float32(weights[row])
        for j in range(x.shape[1]):
            indicator = one if values[j] <= candidates[j] else zero
            sizes[j] += indicator
            below[j] += weight * indicator
    for k in range(len(totals)):
        total += totals[k]
        if totals[k] > 0:
            for j in range(x.shape[1]):
                masses[j] += workspace[4 + k, j]
    for k in range(len(totals)):
        if totals[k] > 0:
            below, proportion = workspace[4 + k], np.float32(totals[k] / total)
            for j in range(x.shape[1]):
                excess = below[j] - masses[j] * proportion
                gains[j] += excess * excess
                below[j] = zero
    for j in range(x.shape[1]):
        gains[j] = gains[j] / (masses[j] * (np.float32(total) - masses[j])) + np.float32(1e-9)


@compile_kernel
def accumulate_leaves(
    values: np.ndarray,
    x: np.ndarray,
    tree_count: int,
    nodes: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
    terms: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    pending: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Add the `table` values of each row's leaf in each tree to `out`.

    Each node partitions all rows that reach it, without a branch, so that a node is read once. A
    missing value takes both children, in proportion to their sizes.

    Parameters
    ----------
    values : ndarray of shape (column_count, row_count)
    x : float32 ndarray of the same shape
        Receives `values` rounded up, which changes no comparison with a float32 threshold.
    tree_count : int
    nodes : ndarray of `NODE_DTYPE`
        The roots come first.
    table : ndarray of shape (node_count, value_count)
    out : ndarray of shape (row_count, value_count)
    terms : ndarray of shape (row_count or 0, column_count, value_count)
        Unless it is empty, the change in `table` at each node is added to it.
    rows, weights : uint32 and float ndarrays of length (depth + 1) * row_count
        A stack of the rows at the pending nodes, with the fraction of each that is there.
    pending : uintp ndarray of shape (depth + 1, 3)
        A stack of nodes, with their ranges in `rows`.
    factors : ndarray of ones, of shape (2, 2)
        By child, the factor of an observed and of a missing value's weight.
    """
    for j in range(len(x)):
        for i in range(len(out)):
            nearest = np.float32(values[j, i])
            x[j, i] = nearest + abs(nearest) * (nearest < values[j, i]) * _OVER_HALF_ULP
    for root in range(tree_count):
        for i in range(len(out)):
            rows[i], weights[i] = i, 1.0
        pending[0, 0], pending[0, 1], pending[0, 2], pending_count = root, 0, len(out), 1
        while pending_count:
            pending_count -= 1
            node = pending[pending_count, 0]
            start, stop = pending[pending_count, 1], pending[pending_count, 2]
            while start < stop and nodes[node]["child"]:
                j, threshold = nodes[node]["split"], nodes[node]["threshold"]
                child, fraction = np.uintp(nodes[node]["child"]), nodes[node]["left_fraction"]
                factors[0, 1], factors[1, 1] = fraction, 1.0 - fraction
                if len(terms):
                    for i in range(start, stop):
                        if not np.isnan(x[j, rows[i]]):
                            target = child + np.uintp(x[j, rows[i]] > threshold)
                            for k in range(table.shape[1]):
                                change = table[target, k] - table[node, k]
                                terms[rows[i], j, k] += weights[i] * change
                # The right child's rows replace the node's, and the left child's follow them.
                left, right = stop, start
                for i in range(start, stop):
                    row, weight = rows[i], weights[i]
                    value = x[j, row]
                    is_missing = np.uintp(np.isnan(value))
                    rows[left], weights[left] = row, weight * factors[0, is_missing]
                    rows[right], weights[right] = row, weight * factors[1, is_missing]
                    left += np.uintp(not value > threshold)
                    right += np.uintp(not value <= threshold)
                pending[pending_count, 0] = child + np.uintp(1)
                pending[pending_count, 1], pending[pending_count, 2] = start, right
                pending_count += right > start
                node, start, stop = child, stop, left
            for k in range(table.shape[1]):
                for i in range(start, stop):
                    out[rows[i], k] += weights[i] * table[node, k]
