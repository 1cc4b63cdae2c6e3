"""Short sentences that interpret the scores of a comparison."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesnb._utils.formatting import format_label, format_list
from bayesnb.analysis.baselines import CLASS_PRIOR
from bayesnb.analysis.metrics import MIN_PROBABILITY
from bayesnb.analysis.scoring import ScoredPredictions
from bayesnb.families.base import POINT_ESTIMATES
from bayesnb.model.prediction import ESTIMATES

_MIN_ACCURACY_DIFFERENCE = 0.05
_SLOPE_RANGE = 0.8, 1.25
"""Calibration slopes in this range are not called over- or underconfident, even if significant."""
_MAX_LABEL_WIDTH = 20
_RELATIONS = {"lower": "lower than", "higher": "higher than", "similar": "similar to"}


def build_verdict(result: ScoredPredictions, estimator_name: str) -> list[str]:
    """Describe the best model in three or four sentences, each of which fits a line.

    ``estimator_name`` is the class that gave the five estimates.
    """
    best = result.best_model
    subject, losses = _format_model(best, estimator_name), result.scores["log_loss"]
    values = f"log loss {losses[best]:.3f} against {losses[CLASS_PRIOR]:.3f}"
    if result.beats_class_prior(best):
        prefix = "The baseline " if best in result.baselines else ""
        claim = f"{prefix}{subject} beats {CLASS_PRIOR}: {values}."
    elif losses[best] < losses[CLASS_PRIOR]:
        claim = f"No model beats {CLASS_PRIOR} significantly: {subject} has {losses[best]:.3f} "
        claim += f"against {losses[CLASS_PRIOR]:.3f}."
    else:
        claim = f"No model beats {CLASS_PRIOR}: {subject} has {values}."
    sentences = [claim, _describe_ranking(result, best), describe_calibration(result, best, "It")]
    if result.beats_class_prior(best):
        sentences += _describe_alternative(result, estimator_name)
    return sentences


def describe_calibration(result: ScoredPredictions, name: str, subject: str) -> str:
    """Describe the calibration of the positive class, or else that of the predicted class."""
    design, table = result.design, result.calibration
    if table is not None:
        observed, predicted, slope, error = table.loc[name]
        means = f"predicts {predicted:.1%} where {observed:.1%} is observed"
        if np.isnan(slope):
            return f"{subject} {means}."
        is_significant = abs(slope - 1) > design.critical_value * error
        if is_significant and not _SLOPE_RANGE[0] < slope < _SLOPE_RANGE[1]:
            prefix = "over" if slope < 1 else "under"
            return f"{subject} is {prefix}confident (slope {slope:z.2f}), and {means}."
        return f"{subject} {means}, with a calibration slope of {slope:z.2f}."
    confidences = result.probabilities_by_name[name].max(axis=1)
    confidence, accuracy = design.compute_mean(confidences), result.scores.loc[name, "accuracy"]
    error = design.compute_standard_error(confidences - result.row_scores[name]["accuracy"])
    values = f"a mean confidence of {confidence:.1%} and an accuracy of {accuracy:.1%}"
    if abs(confidence - accuracy) > max(design.critical_value * error, _MIN_ACCURACY_DIFFERENCE):
        return (
            f"{subject} is {'over' if confidence > accuracy else 'under'}confident, with {values}."
        )
    return f"{subject} has {values}."


def describe_posterior_effect(result: ScoredPredictions) -> Iterator[str]:
    """Compare the posterior predictive with the point estimates and the averaged estimate."""
    if not result.beats_class_prior("predictive"):
        yield f"The posterior predictive {_describe_failure(result, 'predictive')}."
        return
    directions = {name: result.compare_log_loss(name, "predictive") for name in POINT_ESTIMATES}
    # A row with zero likelihood in every class gets the class prior: low loss, but low accuracy.
    degenerate = _find_degenerate_estimates(result)
    worse = [n for n in POINT_ESTIMATES if directions[n] == "higher" or n in degenerate]
    better = [n for n in POINT_ESTIMATES if directions[n] == "lower" and n not in degenerate]
    if better:
        name = result.scores.loc[better, "log_loss"].idxmin()
        excess = -result.differences.loc[name, "log_loss"]
        yield f"The predictive's log loss is {excess:.3f} higher than that of the {name} estimate."
    elif len(worse) == len(POINT_ESTIMATES):
        yield "The posterior predictive is better than every point estimate."
    elif worse:
        similar = format_list([name for name in POINT_ESTIMATES if name not in worse])
        claim = f"The predictive is better than {format_list(worse)}"
        yield f"{claim}, and similar to the {similar} estimate{'s' * (len(worse) == 1)}."
    else:
        yield "The posterior predictive is similar to the point estimates."
    if result.compare_log_loss("averaged", "predictive") == "lower":
        yield "The averaged estimate beats the predictive, which suggests a misspecified model."


def describe_degenerate_estimates(result: ScoredPredictions) -> Iterator[str]:
    if names := _find_degenerate_estimates(result):
        accuracies = format_list([f"{result.scores.loc[name, 'accuracy']:.1%}" for name in names])
        yield f"Log loss is misleading for {format_list(names)}, whose accuracy is {accuracies}."


def describe_baseline(result: ScoredPredictions, name: str) -> str:
    """Compare the baseline ``name`` with the class prior and with the predictive."""
    accuracy, log_loss = result.scores.loc[name, ["accuracy", "log_loss"]]
    subject = f"The baseline {format_label(name)}"
    if pd.isna(log_loss):
        return f"{subject} has an accuracy of {accuracy:.1%}; it gives no probabilities."
    if not result.beats_class_prior(name):
        return f"{subject} {_describe_failure(result, name)}: its log loss is {log_loss:.3f}."
    relation = _RELATIONS[result.compare_log_loss(name, "predictive")]
    return f"{subject} has a log loss of {log_loss:.3f}, {relation} the predictive's."


def describe_clipping(scores: pd.DataFrame) -> Iterator[str]:
    """Report the rows whose true-class probability was clipped, if there are any."""
    clipped = scores.loc[scores["clipped"].fillna(0) > 0, ["clipped", "zeros"]]
    if len(clipped):
        counts = ", ".join(
            f"{format_label(name)} {clipped_count:,}"
            + (f" ({zero_count:,} exactly zero)" if zero_count else "")
            for name, clipped_count, zero_count in clipped.itertuples()
        )
        yield f"Log loss clips probabilities at {MIN_PROBABILITY:g}. Clipped rows: {counts}."


def _format_model(name: str, estimator_name: str) -> str:
    if name == "predictive":
        return estimator_name
    if name in ESTIMATES:
        return f"{estimator_name} ({name})"
    return "CalibratedNB" if name == "calibrated" else format_label(name, _MAX_LABEL_WIDTH)


def _describe_failure(result: ScoredPredictions, name: str) -> str:
    is_lower = result.scores.loc[name, "log_loss"] < result.scores.loc[CLASS_PRIOR, "log_loss"]
    return f"does not beat {CLASS_PRIOR}{' significantly' if is_lower else ''}"


def _describe_ranking(result: ScoredPredictions, name: str) -> str:
    roc_auc, precision = result.scores.loc[name, ["roc_auc", "average_precision"]]
    label = format_label(result.positive_label, _MAX_LABEL_WIDTH)
    if np.isnan(roc_auc):
        requirement = (
            "two classes" if result.positive_index is None else f"{label} and another class"
        )
        return f"ROC AUC is undefined, because it requires scored rows of {requirement}."
    interval, margin = "", result.critical_value * result.standard_errors.loc[name, "roc_auc"]
    if margin > 0 and 0 < roc_auc < 1:  # On the logit scale, the interval stays within (0, 1).
        lower, upper = expit(
            logit(roc_auc) + np.array([-1, 1]) * margin / (roc_auc * (1 - roc_auc))
        )
        interval = f" (95% CI {lower:.3f}-{upper:.3f})"
    scope = "Macro ROC AUC" if result.positive_index is None else f"For {label}, ROC AUC"
    return f"{scope} is {roc_auc:.3f}{interval}; average precision {precision:.3f}."


def _describe_alternative(result: ScoredPredictions, estimator_name: str) -> Iterator[str]:
    """Compare the best model with the naive Bayes model that a user would otherwise choose."""
    best, losses = result.best_model, result.scores["log_loss"]
    own_names = [name for name in ("predictive", "calibrated") if name in losses.index]
    if estimator_name == "CalibratedNB":
        own_names = own_names[-1:] if best == "calibrated" else own_names[:1]
    if best in own_names:
        own_names.remove(best)
    if not own_names:
        return
    other = losses[own_names].idxmin()
    subject, other_subject = (_format_model(name, estimator_name) for name in (best, other))
    value = f"log loss {losses[other]:.3f}"
    advice = f"Use {subject}: " if best in ("predictive", "calibrated") else ""
    if not result.beats_class_prior(other):
        claim = f"{advice}{other_subject} {_describe_failure(result, other)}"
        yield f"{claim}." if claim.endswith("significantly") else f"{claim} ({value})."
    elif result.compare_log_loss(other, best) == "higher":
        yield f"{advice}{other_subject} is significantly worse ({value})."
    else:
        yield f"{other_subject} is not significantly worse ({value})."


def _find_degenerate_estimates(result: ScoredPredictions) -> list[str]:
    """Return the point estimates with a much lower accuracy, but no higher loss."""
    differences = result.differences
    margins = np.maximum(
        result.critical_value * differences["accuracy_se"], _MIN_ACCURACY_DIFFERENCE
    )
    is_inaccurate = -differences["accuracy"] > margins
    return [
        name
        for name in POINT_ESTIMATES
        if is_inaccurate[name] and result.compare_log_loss(name, "predictive") != "higher"
    ]
