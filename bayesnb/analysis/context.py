"""The input of every analysis: validated rows, and a private fitted copy of the estimator."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from bayesnb._inspection.arguments import read_table
from bayesnb._utils.arrays import to_object_array
from bayesnb._utils.formatting import format_list
from bayesnb.analysis.cross_validation import CrossValidation
from bayesnb.analysis.estimators import Estimator, convert_estimator, find_overridden_methods
from bayesnb.data.batch import Batch
from bayesnb.data.table import Table
from bayesnb.data.targets import (
    encode_labels,
    get_class_indices,
    read_groups,
    read_row_weights,
    validate_row_order,
)
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.model.component import Component
from bayesnb.model.held_out import assign_group_indices

_DEFAULT_FOLD_COUNT = 10


@dataclass(frozen=True)
class LabeledRows:
    """Rows with their true classes."""

    table: Table
    original_input: Any
    """The same rows in the caller's container type, for estimators with their own encoding."""
    classes: np.ndarray
    """The model's classes, followed by any labels that occur only in these rows."""
    class_indices: np.ndarray
    """Each row's index in `classes`."""
    weights: np.ndarray
    positions: np.ndarray
    """Each row's position in the caller's input."""
    groups: np.ndarray | None

    def __len__(self) -> int:
        return len(self.class_indices)

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.class_indices]

    @property
    def index(self) -> pd.Index:
        """The rows' labels in pandas input, and else their positions."""
        return self.table.index if self.table.has_pandas_index else pd.Index(self.positions)

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def has_several_groups(self) -> bool:
        return self.groups is not None and bool((self.groups != self.groups[0]).any())

    def select_rows(self, row_indices: np.ndarray) -> LabeledRows:
        table = self.table.take_rows(row_indices)
        is_table_data = self.original_input is self.table.data
        return LabeledRows(
            table,
            table.data if is_table_data else _safe_indexing(self.original_input, row_indices),
            self.classes,
            self.class_indices[row_indices],
            self.weights[row_indices],
            self.positions[row_indices],
            None if self.groups is None else self.groups[row_indices],
        )

    def drop_zero_weights(self) -> LabeledRows:
        return self if self.weights.all() else self.select_rows(np.flatnonzero(self.weights))

    def pad_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Append a column of zeros for each label that the model has not seen."""
        unseen_count = len(self.classes) - probabilities.shape[1]
        return np.pad(probabilities, [(0, 0), (0, unseen_count)]) if unseen_count else probabilities


@dataclass(frozen=True)
class AnalysisContext:
    """Training rows, the caller's estimator, and the conjugate model of all rows."""

    template: Estimator
    """An unfitted copy of the caller's estimator."""
    model: BayesianNB
    """The conjugate model of all rows, with the parameters of `template`."""
    batch: Batch
    rows: LabeledRows
    """The rows of `batch`: those with a weight above 0."""
    group_name: Hashable | None
    """The name of ``groups``, if it is a Series."""
    cv: CrossValidation | None = None
    """The splits that the caller has chosen."""

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        template: Estimator,
        groups: Any = None,
        sample_weight: Any = None,
        cv: Any = None,
    ) -> Self:
        table = read_table(X)
        whole_batch = Batch.from_input(table, y, None, groups)
        if sample_weight is not None:
            row_weights = read_row_weights(y, sample_weight, whole_batch.classes, table)
            whole_batch = replace(whole_batch, row_weights=row_weights)
        weights = whole_batch.row_weights.weights
        batch = whole_batch if weights.all() else whole_batch.take_rows(np.flatnonzero(weights))
        if len(batch.classes) < 2:
            scope = "" if batch is whole_batch else " in rows with a sample_weight above 0"
            raise ValueError(
                f"y must have at least 2 classes{scope}; got {batch.classes.tolist()}."
            )
        is_conjugate = isinstance(template, BayesianNB) and not find_overridden_methods(template)
        model = clone(template) if is_conjugate else convert_estimator(template, BayesianNB)
        class_indices = batch.row_weights.class_indices
        fit_weights = None if sample_weight is None else batch.row_weights.weights
        model.fit(batch.table, batch.classes[class_indices], fit_weights)
        table = model.align_input(table)  # Token lists of equal length become one column.
        whole_rows = LabeledRows(
            table,
            _get_original_input(X, table),
            whole_batch.classes,
            whole_batch.row_weights.class_indices,
            np.array(weights),
            np.arange(table.row_count),
            whole_batch.groups,
        )
        rows = replace(
            whole_rows.drop_zero_weights(), classes=batch.classes, class_indices=class_indices
        )
        group_name = getattr(groups, "name", None)
        context = cls(template, model, replace(batch, table=rows.table), rows, group_name)
        return context if cv is None else replace(context, cv=context._resolve_cv(cv, whole_rows))

    @property
    def is_conjugate(self) -> bool:
        """Whether `model` is of the caller's estimator class."""
        return type(self.model) is type(self.template)

    @property
    def class_count(self) -> int:
        return len(self.rows.classes)

    @property
    def components(self) -> tuple[Component, ...]:
        return self.model.model_.components

    @cached_property
    def group_indices(self) -> np.ndarray | None:
        """Each row's group, from ``groups`` and from copied rows; None for independent rows."""
        return assign_group_indices(self.model.model_, self.batch)

    @property
    def cluster_labels(self) -> np.ndarray:
        """Each row's unit of independence: its group, or else the row itself."""
        return np.arange(len(self.rows)) if self.group_indices is None else self.group_indices

    @property
    def has_splits(self) -> bool:
        """Whether the caller has passed ``cv`` or ``groups``, so that every model is refitted."""
        return self.cv is not None or self.rows.groups is not None

    @property
    def is_leave_one_out(self) -> bool:
        """Whether the five estimates are scored by exact leave-one-out, given no test set."""
        return self.is_conjugate and not self.has_splits

    @cached_property
    def cross_validation(self) -> CrossValidation:
        """The caller's splits, or else stratified folds of whole groups."""
        return self.cv or self._create_folds(_DEFAULT_FOLD_COUNT)

    def replace_template(self, template: Estimator) -> Self:
        """Return the context of another estimator with the same parameters, on the same splits."""
        return replace(self, template=template, cv=self.cross_validation)

    def find_copy_groups(self) -> np.ndarray | None:
        """Return group indices from copied rows alone; None if there are no copies."""
        return assign_group_indices(self.model.model_, replace(self.batch, groups=None))

    def find_group_column(self) -> Hashable | None:
        """Return the name of a column in use that equals ``groups``, if X has column names."""
        table, groups = self.rows.table, self.rows.groups
        if groups is None or not table.has_column_names:
            return None
        expected = pd.Series(groups, dtype=object)
        for column in (column for component in self.components for column in component.columns):
            values = table.get_column(column).reset_index(drop=True)
            if all(values[:stop].astype(object).equals(expected[:stop]) for stop in (20, None)):
                return column
        return None

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.model.resolve_seed())

    def read_test_rows(
        self, X_test: Any, y_test: Any, sample_weight_test: Any = None, groups_test: Any = None
    ) -> LabeledRows | None:
        """Validate a test set against the training data; return None if there is none."""
        if X_test is None and y_test is None:
            if sample_weight_test is not None or groups_test is not None:
                name = "groups_test" if sample_weight_test is None else "sample_weight_test"
                raise ValueError(f"{name} requires X_test and y_test; got neither.")
            return None
        if self.cv is not None:
            raise ValueError("cv must be None if X_test and y_test are given. Pass one of them.")
        if X_test is None or y_test is None:
            given_name = "y_test" if X_test is None else "X_test"
            raise ValueError(f"X_test and y_test must be given together; got only {given_name}.")
        table, classes = read_table(X_test, self.model, "X_test"), self.rows.classes
        try:
            validate_row_order(table.pandas_index, y_test, "y")
            test_labels, codes = encode_labels(y_test, table.row_count)
            weights = read_row_weights(y_test, sample_weight_test, test_labels, table).weights
            groups = read_groups(groups_test, table)
        except ValueError as error:
            raise ValueError(f"In X_test and y_test: {error}") from None
        if not weights.any():
            raise ValueError("sample_weight_test must contain a value above zero; all are zero.")
        known_labels = set(classes.tolist())
        unseen_labels = [label for label in test_labels.tolist() if label not in known_labels]
        if len(unseen_labels) == len(test_labels):
            expected = format_list(list(map(repr, classes.tolist())))
            raise ValueError(
                f"y_test must contain at least one of the classes {expected}; "
                f"got {format_list(list(map(repr, unseen_labels)))}."
            )
        if unseen_labels:
            classes = to_object_array([*classes.tolist(), *unseen_labels])
        class_indices = get_class_indices(test_labels, classes)[codes]
        original, positions = _get_original_input(X_test, table), np.arange(table.row_count)
        rows = LabeledRows(
            table, original, classes, class_indices, np.array(weights), positions, groups
        )
        return rows.drop_zero_weights()

    def _create_folds(self, fold_count: int) -> CrossValidation:
        return CrossValidation.from_fold_count(
            fold_count, self.rows.class_indices, self.group_indices, self.create_rng()
        )

    def _resolve_cv(self, cv: Any, whole_rows: LabeledRows) -> CrossValidation:
        """Split the caller's rows, to which ``cv`` refers, and then drop those of zero weight."""
        from sklearn.model_selection import StratifiedKFold

        if isinstance(cv, Integral):
            has_groups, max_count = self.group_indices is not None, self.cluster_labels.max() + 1
            if not 2 <= int(cv) <= max_count:
                raise ValueError(
                    f"cv must be between 2 and the number of {'groups' if has_groups else 'rows'}, "
                    f"{max_count:,}; got {cv}."
                )
            if has_groups:
                return self._create_folds(int(cv))
            cv = StratifiedKFold(int(cv))
        splits = CrossValidation.from_splitter(
            cv, whole_rows.original_input, whole_rows.class_indices, whole_rows.groups
        )
        return splits.select_rows(whole_rows.weights > 0)


def _get_original_input(X: Any, table: Table) -> Any:
    """Return ``X`` in a container that supports row indexing."""
    if isinstance(X, pd.Series) and len(X) == table.row_count:
        return X.copy(deep=False)
    if table.is_documents:
        return table.data.iloc[:, 0].tolist()
    return list(X) if table.is_records and isinstance(X, list | tuple) else table.data
