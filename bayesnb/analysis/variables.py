"""A bounded sample of the most relevant columns and words, for the assumption checks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import xlogy

from bayesnb._inspection.components import find_rare_words, read_block
from bayesnb._utils.arrays import divide_or_default
from bayesnb.analysis.bayes_factor import compute_log_bayes_factors
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.table import Table
from bayesnb.model.component import Component

MIN_CLASS_ROW_COUNT = 10
_MAX_ROW_COUNT = 5000
_MAX_WORD_COMPONENT_COUNT = 3
_MAX_WORD_COUNT = 20


@dataclass(frozen=True)
class Variable:
    """One column or word."""

    name: Hashable
    component: Component
    values: np.ndarray
    """Each row's number, category code or word count; NaN if missing."""
    row_totals: np.ndarray | None
    """For a word of a multinomial, each row's total count."""


@dataclass(frozen=True)
class VariableSample:
    """Variables on a random subset of the rows."""

    variables: list[Variable]
    row_indices_by_class: list[np.ndarray]
    """One array for each class with at least ``MIN_CLASS_ROW_COUNT`` rows."""
    rows: LabeledRows
    skipped_column_count: int

    @property
    def components(self) -> list[Component]:
        return list(dict.fromkeys(variable.component for variable in self.variables))


def sample_variables(context: AnalysisContext, max_column_count: int) -> VariableSample:
    """Sample distinct rows, and read the most relevant features from them."""
    row_indices = context.create_rng().permutation(len(context.rows))
    if (copy_groups := context.find_copy_groups()) is not None:
        # The tests assume independent rows, so a copy would inflate their significance.
        row_indices = row_indices[~pd.Index(copy_groups[row_indices]).duplicated()]
    rows = context.rows.select_rows(np.sort(row_indices[:_MAX_ROW_COUNT]))
    selection, skipped_column_count = _select_features(context.components, max_column_count)
    variables = []
    for component in filter(selection.__contains__, context.components):
        features, row_totals = _read_features(component, rows.table, selection[component])
        variables += [
            Variable(_get_feature_name(component, index), component, values, row_totals)
            for index, values in zip(selection[component], features, strict=True)
        ]
    large_classes = np.flatnonzero(np.bincount(rows.class_indices) >= MIN_CLASS_ROW_COUNT)
    row_indices_by_class = [np.flatnonzero(rows.class_indices == k) for k in large_classes]
    return VariableSample(variables, row_indices_by_class, rows, skipped_column_count)


def compute_word_residuals(counts: np.ndarray, row_totals: np.ndarray) -> tuple[np.ndarray, float]:
    """Return (count − total · p) / √total, of multinomial variance p(1 − p), and frequency p."""
    row_totals = np.where((row_totals > 0) & ~np.isnan(counts), row_totals, np.nan)
    frequency = float(divide_or_default(np.nansum(counts), np.nansum(row_totals)))
    return (counts - row_totals * frequency) / np.sqrt(row_totals), frequency


def has_joint_density(component: Component) -> bool:
    """Return whether the component may model dependence between its columns.

    A multinomial does not: its words are independent apart from their total.
    """
    is_multinomial = has_multinomial_counts(component)
    return len(component.columns) > 1 and not (is_multinomial or component.posterior.is_factorized)


def has_multinomial_counts(component: Component) -> bool:
    return component.info.kind == "tokens" and component.family.likelihood_name == "multinomial"


def _read_features(
    component: Component, table: Table, feature_indices: Sequence[int]
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Return the selected features (NaN if missing), and a multinomial's row totals."""
    block = read_block(component.encoder, table)
    features = [_extract_feature(block, index) for index in feature_indices]
    if component.info.kind == "categorical":
        return [np.where(codes < 0, np.nan, codes) for codes in features], None
    if not has_multinomial_counts(component):
        return features, None
    if isinstance(block, SparseBlock):
        return features, block.sum_by_row(np.nan_to_num(block.values))
    return features, np.nansum(block, axis=1, dtype=float)


def _extract_feature(block: Block, feature_index: int) -> np.ndarray:
    if not isinstance(block, SparseBlock):
        return block[:, feature_index].astype(float)
    values = np.full(len(block), block.fill_values[feature_index], float)
    is_stored = block.indices == feature_index
    values[block.row_indices[is_stored]] = block.values[is_stored]
    is_missing = block.missing_row_mask
    return values if is_missing is None else np.where(is_missing, np.nan, values)


def _compute_feature_relevance(component: Component) -> np.ndarray:
    """Return a score per feature: the log Bayes factor, or a word's term of the G-statistic."""
    if has_multinomial_counts(component):
        counts = component.statistics["count"]
        frequencies = divide_or_default(counts.sum(axis=0), counts.sum())
        expected = np.outer(counts.sum(axis=1), frequencies)
        return xlogy(counts, divide_or_default(counts, expected)).sum(axis=0)
    log_factors, feature_count = compute_log_bayes_factors(component), component.info.feature_count
    if len(log_factors) == feature_count:
        return log_factors
    return np.full(feature_count, log_factors.sum() / feature_count)


def _select_features(
    components: Sequence[Component], max_column_count: int
) -> tuple[dict[Component, list[int]], int]:
    """Return the most relevant feature indices by component, and the count of skipped columns."""
    relevance = {component: _compute_feature_relevance(component) for component in components}
    word_components = [component for component in components if component.info.is_vocabulary]
    word_components.sort(key=lambda component: -relevance[component].max())
    selection = {}
    for component in word_components[:_MAX_WORD_COMPONENT_COUNT]:
        word_order = np.argsort(-relevance[component], kind="stable")
        is_rare = find_rare_words(component)[word_order]
        selection[component] = word_order[~is_rare][:_MAX_WORD_COUNT].tolist()
    columns = [
        (c, i) for c in components if not c.info.is_vocabulary for i in range(len(relevance[c]))
    ]
    column_order = np.argsort([-relevance[c][i] for c, i in columns], kind="stable")
    for column_index in np.sort(column_order[:max_column_count]):
        component, feature_index = columns[column_index]
        selection.setdefault(component, []).append(feature_index)
    skipped_word_components = word_components[_MAX_WORD_COMPONENT_COUNT:]
    return selection, len(columns[max_column_count:]) + len(skipped_word_components)


def _get_feature_name(component: Component, feature_index: int) -> Hashable:
    name, column = component.info.feature_labels[feature_index], component.columns[0]
    if not component.info.is_text:
        return name
    return f"“{name}” in {column}" if isinstance(column, str) else f"“{name}”"
