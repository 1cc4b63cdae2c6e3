"""How much words occur together within a class, which no view of single words can model."""

import numpy as np

from bayesnb.data.blocks import SparseBlock

MAX_COOCCURRENCE = 0.3
_WORD_COUNT = 128
_MAX_CLASS_COUNT = 32  # Their frequencies would span most of the space of half of the words.


def estimate_cooccurrence(block: SparseBlock, class_word_counts: np.ndarray) -> float:
    """Return the covariance of frequent words within classes, in units of their sampling variance.

    The words are split into two halves. Each row's Pearson-scaled counts lose their projection on
    the classes' frequencies, which needs no labels. The result is the Frobenius norm of the
    covariance between the halves, less its sampling error, and at most `MAX_COOCCURRENCE`. It is
    near 0 for multinomial and Dirichlet-multinomial documents, unless a class has topics.

    Parameters
    ----------
    block : SparseBlock of shape (row_count, word_count)
        Positive counts.
    class_word_counts : ndarray of shape (class_count, word_count)
    """
    if len(class_word_counts) > _MAX_CLASS_COUNT:
        return MAX_COOCCURRENCE
    totals, lengths = class_word_counts.sum(axis=0), block.sum_by_row(block.values)
    words = np.argsort(-totals, kind="stable")[: min(_WORD_COUNT, np.count_nonzero(totals))]
    rows = np.flatnonzero(lengths)
    if len(rows) < 2 or len(words) < 2:
        return 0.0
    word_scales = np.sqrt(totals.sum() / totals[words])
    counts = block.to_csr()[:, words][rows].toarray() * word_scales / np.sqrt(lengths[rows, None])
    frequencies = class_word_counts[:, words] * word_scales
    first, second = (
        counts[:, half]
        - counts[:, half] @ np.linalg.pinv(frequencies[:, half]) @ frequencies[:, half]
        for half in (slice(0, None, 2), slice(1, None, 2))
    )
    # A U-statistic: the products of each row with itself are left out.
    own_products = (first**2).sum(axis=1) @ (second**2).sum(axis=1)
    pair_count = len(rows) * (len(rows) - 1)
    squared_norm = (np.sum((first.T @ second) ** 2) - own_products) / pair_count
    standard_error = np.sqrt(2 * np.sum((first.T @ first) ** 2) * np.sum((second.T @ second) ** 2))
    standard_error /= len(rows) ** 3
    return float(np.sqrt(np.clip(squared_norm - standard_error, 0.0, MAX_COOCCURRENCE**2)))
