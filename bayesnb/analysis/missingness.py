"""Tests of independence between the class and whether a column's value is missing."""

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from bayesnb._utils.formatting import format_count, format_label, format_list
from bayesnb.analysis.context import LabeledRows
from bayesnb.data.encoders.missingness import compute_missing_mask, find_incomplete_columns
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.missingness import get_indicator_columns, select_eligible_columns

_FAMILYWISE_ERROR_RATE = 0.01
_MIN_CRAMERS_V = 0.05
_MAX_EXAMPLE_COUNT = 3


def compute_missingness(model: FittedModel, rows: LabeledRows) -> pd.DataFrame:
    """Return one row per column that is sometimes missing, the most informative first."""
    columns = select_eligible_columns(model, find_incomplete_columns(rows.table))
    class_indices = np.unique(rows.class_indices, return_inverse=True)[1]
    class_sizes = np.bincount(class_indices)
    counts = np.array(
        [np.bincount(class_indices, compute_missing_mask(rows.table, c)) for c in columns]
    ).reshape(-1, len(class_sizes))
    is_tested = counts.sum(axis=1) < len(rows)
    index = pd.Index(columns, dtype=object, name="column", tupleize_cols=False)[is_tested]
    counts = counts[is_tested]
    fractions = counts.sum(axis=1) / len(rows)
    between = (counts / class_sizes - fractions[:, None]) ** 2 @ class_sizes / len(rows)
    cramers_v = np.sqrt(between / (fractions * (1 - fractions)))
    p_values = _compute_p_values(counts, class_sizes)
    is_significant = p_values * len(p_values) < _FAMILYWISE_ERROR_RATE
    indicator_columns = get_indicator_columns(model)
    table = {
        "missing_fraction": fractions,
        "cramers_v": cramers_v,
        "p_value": p_values,
        "informative": is_significant & (cramers_v >= _MIN_CRAMERS_V),
        "has_indicator": np.array([column in indicator_columns for column in index], bool),
    }
    return pd.DataFrame(table, index).sort_values(["informative", "cramers_v"], ascending=False)


def _compute_p_values(counts: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Apply Fisher's exact test to each class against the rest, with Bonferroni's correction.

    A χ² test would be invalid for a rare class or a rarely missing column.
    """
    arguments = class_sizes.sum(), counts.sum(axis=1, keepdims=True), class_sizes
    tails = np.minimum(hypergeom.cdf(counts, *arguments), hypergeom.sf(counts - 1, *arguments))
    test_count = 1 if len(class_sizes) == 2 else len(class_sizes)
    return np.minimum(2 * test_count * tails.min(axis=1), 1.0)


def describe_missingness(table: pd.DataFrame) -> list[str]:
    """Return the findings for a result of `compute_missingness`."""
    informative = table[table["informative"]]
    if informative.empty:
        columns = format_count(len(table), "incomplete column")
        sentence = f"Missingness does not depend significantly on the class in {columns}."
        return [sentence] if len(table) else []
    examples = [
        f"{format_label(column)} (Cramér's V {value:.2f})"
        for column, value in informative["cramers_v"].items()
    ]
    finding = f"Missingness is informative in {format_list(examples, _MAX_EXAMPLE_COUNT)}."
    ignored = list(map(format_label, informative.index[~informative["has_indicator"]]))
    if not ignored:
        return [f"{finding} The model's missing indicators use that evidence."]
    return [
        f"{finding} BayesianNB ignores that evidence unless missing_indicators lists "
        f"{format_list(ignored, _MAX_EXAMPLE_COUNT)}; CalibratedNB uses it by default."
    ]
