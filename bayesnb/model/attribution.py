"""The weight of evidence of each feature and word, for one class against another."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array
from bayesnb._utils.parallel import split_rows
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.table import Table
from bayesnb.data.targets import find_class_index
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.logit_distribution import IndependentLogits
from bayesnb.model.prediction import get_tail_levels
from bayesnb.model.scorer import Scorer
from bayesnb.model.variates import QuasiRandomVariates, get_interval_variates
from bayesnb.model.wilson_hilferty import NEGATION_SIGNS, compute_quantile, mix_cumulants

TOTAL_COLUMNS = "total", "total_lower", "total_upper"
_MAX_CLOSED_FORM_VARIANCE = 1.0
"""Of the log odds. Above it, their mixture over the row's class can have several modes."""


def explain_rows(
    model: FittedModel, table: EncodedTable, label: Any, against: Any, prob: float, seed: int
) -> pd.DataFrame:
    """Return the table of `Predictor.explain`."""
    scorer, classes, levels = model.scorer, model.classes, get_tail_levels(prob)
    if len(classes) < 2:
        raise ValueError(f"explain requires at least 2 classes; classes_ is {classes.tolist()}.")
    if label is not None and label == against:
        raise ValueError(f"label and against must differ; got {label!r} for both.")
    requested = [
        None if value is None else find_class_index(value, classes, name)
        for name, value in (("label", label), ("against", against))
    ]
    variates = get_interval_variates(seed, len(classes), scorer.base_draw_count, prob)
    totals = np.empty((len(TOTAL_COLUMNS), len(table)))

    def explain_chunk(chunk: Chunk) -> list[pd.DataFrame]:
        logits = scorer.compute_logits(chunk)
        class_pairs = _choose_class_pairs(logits, *requested)
        totals[:, chunk.rows] = _compute_totals(
            scorer, chunk, logits, class_pairs, variates, levels
        )
        probabilities = scorer.normalize_logits(logits)
        parts = scorer.compute_contributions(chunk)
        return [
            _compute_evidence(part, chunk, class_pairs, probabilities, levels) for part in parts
        ]

    by_chunk = table.map_chunks(explain_chunk, 16 * scorer.class_count * table.values_per_row)
    terms = pd.concat([frame for frames in by_chunk for frame in frames], ignore_index=True)
    terms = terms.take(np.lexsort((-terms["evidence"].abs(), terms["row"])))
    row_indices = terms["row"].to_numpy()
    terms = terms.assign(
        document_count=_fill_document_counts(model.components, terms),
        row=table.table.index[row_indices].to_flat_index(),
        label=classes[terms["label"]],
        against=classes[terms["against"]],
        value=_get_values(
            table.table, row_indices, terms["feature"].to_numpy(), terms["value"].to_numpy()
        ),
        **dict(zip(TOTAL_COLUMNS, totals[:, row_indices], strict=True)),
    ).reset_index(drop=True)
    terms.attrs = {"classes": tuple(map(str, classes.tolist())), "prob": float(prob)}  # For plots.
    return terms


def _choose_class_pairs(logits: np.ndarray, label: int | None, against: int | None) -> np.ndarray:
    """Return each row's two classes. One that was not requested is the best of the others."""
    best, second_best = np.argsort(-logits, axis=0, kind="stable")[:2]
    first = np.where(best == against, second_best, best) if label is None else label
    second = np.where(best == first, second_best, best) if against is None else against
    return np.stack([np.broadcast_to(indices, best.shape) for indices in (first, second)])


def _subtract_cumulants(
    with_row: np.ndarray, without_row: np.ndarray, class_pairs: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the cumulants of two classes' difference, given their probabilities ``weights``."""
    (first, second), terms = class_pairs, np.arange(class_pairs.shape[1])
    # The row belongs to the first class, to the second, or to neither.
    cases = (with_row, without_row), (without_row, with_row), (without_row, without_row)
    cumulants = [a[:, first, terms] + NEGATION_SIGNS * b[:, second, terms] for a, b in cases]
    remainder = np.maximum(1 - weights.sum(axis=0), 0)
    return mix_cumulants(np.vstack([weights, remainder]), np.stack(cumulants))


def _compute_totals(
    scorer: Scorer,
    chunk: Chunk,
    logits: np.ndarray,
    class_pairs: np.ndarray,
    variates: QuasiRandomVariates,
    levels: tuple[float, float],
) -> np.ndarray:
    """Return 3 × rows: the log odds, and the bounds of its credible interval.

    The terms' bounds do not add, nor do their variances: the terms share the row's unknown class,
    and any weights or priors. So the bounds come from the logits, as in `predict_interval`.
    """
    (first, second), row_indices = class_pairs, np.arange(len(chunk))
    totals, is_done = np.empty((3, len(chunk))), np.zeros(len(chunk), bool)
    with np.errstate(all="ignore"):  # A class prior can be zero. Overflows are left to the draws.
        totals[0] = logits[first, row_indices] - logits[second, row_indices]
        if isinstance(known := scorer.compute_logit_distribution(chunk), IndependentLogits):
            cumulants = _subtract_cumulants(
                known.with_row,
                known.without_row,
                class_pairs,
                known.probabilities[class_pairs, row_indices],
            )
            totals[1:] = compute_quantile(cumulants, np.reshape(levels, (2, 1)))
            # Independent logits may stand in for shared errors, but only against the top class.
            has_top_class = (class_pairs == logits.argmax(axis=0)).any(axis=0)
            is_done = has_top_class & (cumulants[1] < _MAX_CLOSED_FORM_VARIANCE)
        remaining = np.flatnonzero(~is_done & np.isfinite(totals[0]))
        values_per_row = scorer.count_draw_values(chunk.table, variates.draw_count)
        for part in split_rows(len(remaining), values_per_row) if len(remaining) else ():
            rows = remaining[part]
            if isinstance(known, IndependentLogits) and known.is_conditional:  # Not a stand-in.
                conditionals = known.without_row[..., rows], known.with_row[..., rows]
                draws = variates.sample_logits(*conditionals, known.probabilities.T[rows])
            else:
                draws = scorer.sample_logits(chunk.take_rows(rows), variates, True)
            positions = np.arange(len(rows))
            draws = draws[positions, first[rows]] - draws[positions, second[rows]]
            draws.sort(axis=1)
            totals[1:, rows] = draws[:, [int(level * variates.draw_count) for level in levels]].T
    return np.where(np.isfinite(totals[0]), totals, totals[0])


def _compute_evidence(
    part: FeatureContributions,
    chunk: Chunk,
    class_pairs: np.ndarray,
    probabilities: np.ndarray,
    levels: tuple[float, float],
) -> pd.DataFrame:
    first, second = pairs = class_pairs[:, part.row_indices]
    terms = np.arange(len(part.row_indices))
    with np.errstate(invalid="ignore"):  # A class prior of zero has infinite evidence.
        evidence = part.logits[first, terms] - part.logits[second, terms]
        mixture = _subtract_cumulants(
            part.cumulants_with_row,
            part.cumulants_without_row,
            pairs,
            probabilities[part.row_indices, pairs],
        )
        lower, upper = (
            np.where(mixture[1] > 0, compute_quantile(mixture, q), evidence) for q in levels
        )
    return pd.DataFrame(
        {
            "row": chunk.row_indices[part.row_indices],
            "label": first,
            "against": second,
            "feature": pd.Series(part.features, dtype=object),
            "value": pd.Series(part.words, index=range(len(terms)), dtype=object),
            "evidence": evidence,
            "lower": lower,
            "upper": upper,
            "document_count": np.nan if part.document_counts is None else part.document_counts,
        }
    )


def _fill_document_counts(components: Sequence[Component], terms: pd.DataFrame) -> np.ndarray:
    """Return the number of training rows that contain each word, and NaN for other features."""
    features, words = terms["feature"], terms["value"]
    document_counts = terms["document_count"].to_numpy(np.float64, copy=True)
    for component in {c.encoder.root: c for c in reversed(components)}.values():
        if component.document_counts is None:
            continue
        if (
            component.info.is_text
            and not np.isnan(document_counts[features.isin(component.columns)]).any()
        ):
            continue
        keys = words.where(features.isin(component.columns)) if component.info.is_text else features
        build_index = partial(_build_feature_index, component.info.feature_labels)
        indices = component.posterior.get_or_compute("feature index", build_index).get_indexer(keys)
        document_counts[indices >= 0] = component.document_counts[indices[indices >= 0]]
    return document_counts


def _build_feature_index(labels: Sequence[Hashable]) -> pd.Index:
    index = pd.Index(to_object_array(labels), dtype=object, tupleize_cols=False)
    index.get_indexer(index[:1])  # Builds the hash table, which is not thread-safe, before sharing.
    return index


def _get_values(
    table: Table, row_indices: np.ndarray, features: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """Return the word, or else the table's value, or its values for a tuple of columns."""
    values = words.copy()
    codes, labels = pd.factorize(features)
    indices_by_code = [table.column_indices.get(label, -1) for label in labels]
    column_indices = np.array(indices_by_code, dtype=np.intp)[codes]
    is_cell = (column_indices >= 0) & pd.isna(words)
    values[is_cell] = table.get_cells(row_indices[is_cell], column_indices[is_cell])
    for code, label in enumerate(labels):
        if isinstance(label, tuple) and label not in table.column_indices:
            rows = row_indices[codes == code]
            by_column = (table.get_column(name).iloc[rows].tolist() for name in label)
            values[codes == code] = to_object_array(zip(*by_column, strict=True))
    return values
