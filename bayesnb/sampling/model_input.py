"""The rows to predict as the user passed them, for a user's ``log_likelihood`` function."""

from collections.abc import Mapping, Sized
from typing import Any

from scipy import sparse
from sklearn.utils import _safe_indexing

from bayesnb.data.chunks import Chunk
from bayesnb.data.table import Table

_CACHE_KEY = "original input"


def attach_input(table: Table, X: Any) -> Table:
    """Keep X with its table, if X can be sliced by row. Records stay a DataFrame."""
    is_sequence = isinstance(X, Sized) and not (isinstance(X, Mapping) or sparse.issparse(X))
    if is_sequence and not table.is_records and X is not table and len(X) == table.row_count:
        table.cache[_CACHE_KEY] = X
    return table


def select_input_rows(chunk: Chunk) -> Any:
    """Return the chunk's rows of the attached input, or else of the table's data."""
    table = chunk.table.table
    X = table.cache.get(_CACHE_KEY, table.data)
    return X if len(chunk) == table.row_count else _safe_indexing(X, chunk.row_indices)
