"""Weighted classification metrics of probabilities of shape (row_count, class_count)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

MIN_PROBABILITY = 1e-15
"""Log loss clips probabilities at this value, so a row contributes at most 34.5 nats."""
BIN_COUNT = 10
SCORE_NAMES = "accuracy", "log_loss", "brier"
_MAX_NEWTON_STEPS = 50


class Ranking(NamedTuple):
    """How well probabilities order the rows. The scores are NaN if they are undefined."""

    roc_auc: float
    average_precision: float
    influences: np.ndarray
    """Each row's influence on `roc_auc`. Their mean has its standard error (DeLong's method)."""


def select_class_values(values: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return ``values[i, class_indices[i]]`` for each row i."""
    return values[np.arange(len(class_indices)), class_indices]


def compute_log_losses(probabilities: np.ndarray, true_indices: np.ndarray) -> np.ndarray:
    """Return each row's clipped log loss, in nats."""
    true_probabilities = select_class_values(probabilities, true_indices)
    return np.abs(np.log(np.maximum(true_probabilities, MIN_PROBABILITY)))


def compute_row_scores(
    probabilities: np.ndarray, true_indices: np.ndarray, has_probabilities: bool = True
) -> dict[str, np.ndarray]:
    """Return each row's accuracy, log loss and Brier score, for paired comparisons.

    As in scikit-learn, the Brier score is summed over the classes, and halved for two classes.
    Without ``has_probabilities`` the rows are one-hot predictions, which have only an accuracy.
    """
    accuracy = (probabilities.argmax(axis=1) == true_indices).astype(float)
    if not has_probabilities:
        return dict.fromkeys(SCORE_NAMES, np.full(len(accuracy), np.nan)) | {"accuracy": accuracy}
    squared_norms = np.einsum("ik,ik->i", probabilities, probabilities)
    squared_errors = squared_norms - 2 * select_class_values(probabilities, true_indices) + 1
    return {
        "accuracy": accuracy,
        "log_loss": compute_log_losses(probabilities, true_indices),
        "brier": np.maximum(squared_errors, 0) / (2 if probabilities.shape[1] == 2 else 1),
    }


def compute_ranking(
    probabilities: np.ndarray,
    true_indices: np.ndarray,
    weights: np.ndarray,
    positive_index: int | None,
) -> Ranking:
    """Score one class against the rest, or else average that over the classes that have rows."""
    present_indices = np.unique(true_indices)
    class_indices = [index for index in present_indices if positive_index in (None, index)]
    if len(present_indices) < 2 or not class_indices:
        return Ranking(np.nan, np.nan, np.full(len(weights), np.nan))
    totals: list = [0.0, 0.0, 0.0]
    for index in class_indices:
        ranking = _compute_binary_ranking(probabilities[:, index], true_indices == index, weights)
        totals = [total + value for total, value in zip(totals, ranking, strict=True)]
    return Ranking(*(total / len(class_indices) for total in totals))


def _compute_binary_ranking(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> Ranking:
    # Only the positive rows are sorted. Odd levels are their scores, and even levels the gaps.
    scores = np.ascontiguousarray(scores)
    thresholds = np.unique(scores[is_positive])
    ranks = np.searchsorted(thresholds, scores)
    levels = 2 * ranks + (thresholds.take(ranks, mode="clip") == scores)
    positives, negatives = (
        np.bincount(levels, weights * mask, 2 * len(thresholds) + 1)
        for mask in (is_positive, ~is_positive)
    )
    positive_total, negative_total = positives.sum(), negatives.sum()
    true_positives, false_positives = (w[::-1].cumsum()[::-1] for w in (positives, negatives))
    precisions = true_positives[1::2] / (true_positives + false_positives)[1::2]
    negatives_below = (negatives.cumsum() - negatives / 2) / negative_total
    positives_above = (true_positives - positives / 2) / positive_total
    roc_auc = min(positives @ negatives_below / positive_total, 1.0)
    influences = (positive_total + negative_total) * np.where(
        is_positive,
        ((negatives_below - roc_auc) / positive_total)[levels],
        ((positives_above - roc_auc) / negative_total)[levels],
    )
    return Ranking(roc_auc, positives[1::2] @ precisions / positive_total, influences)


def compute_calibration_slope(
    probabilities: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Regress the outcome on the log odds of ``probabilities``, by logistic regression.

    Return the slope and each row's influence on it. Both are NaN if the log odds separate the
    outcomes, because the maximum likelihood estimate is then infinite.
    """
    clipped = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    logits = np.log(clipped) - np.log1p(-clipped)
    positives, negatives = logits[is_positive], logits[~is_positive]
    has_both = len(positives) and len(negatives)
    if has_both and positives.min() < negatives.max() and negatives.min() < positives.max():
        design = np.stack([np.ones(len(logits)), (logits - logits.mean()) / logits.std()])
        coefficients, shares = np.zeros(2), weights / weights.sum()
        for _ in range(_MAX_NEWTON_STEPS):
            fitted = expit(coefficients @ design)
            hessian = (design * (shares * fitted * (1 - fitted))) @ design.T
            influences = np.linalg.pinv(hessian) @ design * (is_positive - fitted)
            coefficients += (step := influences @ shares)
            if np.abs(step).max() < 1e-8:
                return coefficients[1] / logits.std(), influences[1] / logits.std()
    return np.nan, np.full(len(logits), np.nan)


def compute_reliability(
    probabilities: np.ndarray, true_indices: np.ndarray, weights: np.ndarray
) -> pd.DataFrame:
    """Return the mean confidence, accuracy and total weight in equal-width bins of confidence."""
    confidence = probabilities.max(axis=1)
    is_correct = probabilities.argmax(axis=1) == true_indices
    bin_indices = np.minimum((confidence * BIN_COUNT).astype(int), BIN_COUNT - 1)
    columns = {"confidence": confidence * weights, "accuracy": is_correct * weights}
    totals = pd.DataFrame(columns | {"rows": weights}).groupby(bin_indices).sum()
    means = totals[list(columns)].div(totals["rows"], axis=0)
    return means.assign(rows=cast_counts(totals["rows"].to_numpy())).rename_axis("bin")


def compute_calibration_error(bins: pd.DataFrame) -> float:
    """Return the expected calibration error of the result of `compute_reliability`."""
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["rows"]))


def compute_confusion_matrix(
    probabilities: np.ndarray, true_indices: np.ndarray, weights: np.ndarray, classes: np.ndarray
) -> pd.DataFrame:
    """Return the total weight by true class (index) and predicted class (columns)."""
    cell_indices = true_indices.astype(np.intp) * len(classes) + probabilities.argmax(axis=1)
    counts = np.bincount(cell_indices, weights, len(classes) ** 2).reshape(len(classes), -1)
    axes = pd.Index(classes, name="true"), pd.Index(classes, name="predicted")
    return pd.DataFrame(cast_counts(counts), *axes)


def compute_class_scores(confusion: pd.DataFrame) -> pd.DataFrame:
    """Return each class's precision, recall, F1 score and row count; undefined ratios are NaN."""
    counts = confusion.to_numpy()
    correct, predicted, actual = counts.diagonal(), counts.sum(axis=0), counts.sum(axis=1)
    with np.errstate(invalid="ignore"):
        columns = {
            "precision": correct / predicted,
            "recall": correct / actual,
            "f1": 2 * correct / (predicted + actual),
        }
    return pd.DataFrame(columns | {"rows": actual}, confusion.index.rename("class"))


def cast_counts(totals: np.ndarray) -> np.ndarray:
    """Return sums of weights as integers, unless any has a fraction."""
    is_integral = totals.max() < 2**53 and (totals == totals.round()).all()
    return totals.astype(np.int64) if is_integral else totals
