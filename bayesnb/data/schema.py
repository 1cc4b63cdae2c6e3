"""The columns of the training data, and the alignment of later input with them."""

from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import reduce
from string import digits
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.data.column_types import CATEGORY, ColumnType, find_column_types, merge_column_types
from bayesnb.data.inputs import as_table, as_token_table
from bayesnb.data.table import Columns, FrameTable, SparseTable, Table

type Layout = Literal["frame", "array", "objects", "sparse_array", "sparse_matrix", "documents"]


@dataclass(frozen=True)
class Schema:
    """The columns on which a model was fitted.

    Attributes
    ----------
    column_names : sequence of hashable
        ``range(column_count)`` if the training data had no names.
    has_column_names : bool
    layout : {"frame", "array", "objects", "sparse_array", "sparse_matrix", "documents"}
        The form of the training data. "objects" is any other table without column names.
    column_types : tuple
        By column, or one for all columns. It is empty if they are unknown.
    """

    column_names: Columns
    has_column_names: bool
    layout: Layout = "frame"
    column_types: tuple[ColumnType, ...] = ()

    @classmethod
    def from_table(cls, table: Table) -> Self:
        names, layout = table.column_names, _find_layout(table)
        return cls(names, table.has_column_names, layout, find_column_types(table))

    @property
    def is_sparse(self) -> bool:
        return self.layout in ("sparse_array", "sparse_matrix")

    def get_column_type(self, index: int) -> ColumnType:
        types = self.column_types or (None,)
        return types[index if len(types) > 1 else 0]

    def get_column_indices(self, columns: Columns) -> np.ndarray:
        """Return the positions of some columns of a table without column names."""
        return np.arange(len(columns)) if columns == self.column_names else np.array(columns, int)

    def find_columns(self, column_types: set[ColumnType]) -> Container[Hashable]:
        """Return the columns that have one of these types."""
        if len(self.column_types) <= 1:
            return self.column_names if self.get_column_type(0) in column_types else ()
        pairs = zip(self.column_names, self.column_types, strict=True)
        return {name for name, column_type in pairs if column_type in column_types}

    def merge_types(self, other: Schema) -> Self:
        """Return the schema with types that also represent the values of another batch."""
        if other is self or not self.column_types:
            return self
        if len(self.column_types) < len(self.column_names):
            types: tuple = (reduce(merge_column_types, other.column_types, self.column_types[0]),)
        else:
            others = {name: other.get_column_type(i) for i, name in enumerate(other.column_names)}
            pairs = zip(self.column_names, self.column_types, strict=True)
            types = tuple(
                merge_column_types(column_type, others.get(name, column_type))
                for name, column_type in pairs
            )
        return self if types == self.column_types else replace(self, column_types=types)

    def forget_categories(self, kept_columns: Iterable[Hashable]) -> Self:
        """Remove the categories of the other columns' types, which may be identifiers or texts."""
        if not any(isinstance(column_type, tuple) for column_type in self.column_types):
            return self
        kept, pairs = set(kept_columns), zip(self.column_names, self.column_types, strict=False)
        types = (CATEGORY if isinstance(t, tuple) and name not in kept else t for name, t in pairs)
        return replace(self, column_types=tuple(types))

    def align_table(self, X: Any, estimator_name: str = "the model") -> Table:
        """Return X as a table whose columns are accessible by the fitted names.

        Columns are matched by name if both X and the schema have names, and else by position.

        Parameters
        ----------
        X : table-like of shape (row_count, column_count)
            Any input of `as_table`, or one row as a Series.
        estimator_name : str
            Name of the estimator in error messages.
        """
        if isinstance(X, pd.Series) and self._is_row(X):
            X = X.to_frame(0 if X.name is None else X.name).T.infer_objects()
        table = as_table(X)
        if self.has_column_names and table.has_column_names:
            return self._add_absent_columns(table) if table.is_records else table
        names = self.column_names
        if len(names) == 1:
            table = as_token_table(table)
        if len(table.column_names) != len(names):
            raise ValueError(
                f"X has {len(table.column_names)} features, but {estimator_name} is expecting "
                f"{len(names)} features as input."
            )
        return table if table.column_names == names else table.rename_columns(names)

    def _is_row(self, series: pd.Series) -> bool:
        """Return whether `series` is a row, such as ``X.iloc[0]``, rather than a column."""
        names = self.column_names
        if not self.has_column_names:
            return len(series) == len(names) > 1
        if len(names) == 1 and series.name == names[0]:
            return False
        is_indexed_by_column = len(series) > 0 and series.index.isin(names).mean() >= 0.5
        return is_indexed_by_column and (len(names) > 1 or len(series) == 1)

    def _add_absent_columns(self, table: Table) -> Table:
        """Add a column of NaN for each key that no record has, unless it seems misspelled."""
        absent_names = [name for name in self.column_names if name not in table.column_indices]
        if not absent_names:
            return table
        unknown_keys = {
            str(key).casefold(): key for key in table.column_names if key not in self.column_names
        }
        for name in absent_names if unknown_keys else ():
            folded_name = str(name).casefold()
            # "x1" and "x2" are different features, not misspellings.
            matches = [
                key
                for key in get_close_matches(folded_name, unknown_keys, 1, cutoff=0.85)
                if key == folded_name or key.rstrip(digits) != folded_name.rstrip(digits)
            ]
            if matches or len(absent_names) == len(self.column_names):
                key = unknown_keys[(matches or list(unknown_keys))[0]]
                raise ValueError(f"X has no key {name!r}, but has the unknown key {key!r}.")
        frame = table.data.reindex(columns=[*table.column_names, *absent_names])
        completed_table = FrameTable(frame, has_column_names=True)
        completed_table.has_pandas_index = table.has_pandas_index
        return completed_table


def _find_layout(table: Table) -> Layout:
    if isinstance(table, SparseTable):
        return "sparse_array" if isinstance(table.data, sparse.sparray) else "sparse_matrix"
    if not isinstance(table, FrameTable):
        return "array"
    if table.has_column_names:
        return "frame"
    is_string_series = table.has_pandas_index and table.dtypes[0].kind in "OU"
    return "documents" if table.is_documents or is_string_series else "objects"
