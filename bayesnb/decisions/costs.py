"""Act on probabilities: the action of least expected cost, and the trade-off of abstaining."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.validation import validate_finite_float
from bayesnb.data.folds import COPIES
from bayesnb.data.targets import read_row_weights
from bayesnb.estimators.predictor import Predictor

ABSTAIN = "abstain"


def least_cost_actions(
    model: Predictor, X: Any, costs: Any = None, abstain_cost: float | None = None
) -> pd.DataFrame:
    """Return each row's Bayes decision: the action of least expected cost.

    Parameters
    ----------
    model : fitted classifier
    X : table of shape (row_count, column_count)
    costs : mapping or DataFrame, optional
        ``{true label: {action: cost}}``, or labels × actions. By default the actions are the
        labels, and an error costs 1.
    abstain_cost : float, optional
        Adds the action "abstain" (a reject option), which costs this whatever the label.

    Returns
    -------
    actions : DataFrame on the index of X
        `action` and `expected_cost`.
    """
    table = model.align_input(X)
    probabilities = model.predict_proba(table)
    cost_matrix = _build_cost_matrix(costs, model.classes_)
    if abstain_cost is not None:
        if ABSTAIN in cost_matrix.columns:
            raise ValueError(
                f"abstain_cost must be None, because {ABSTAIN!r} is already an action."
            )
        cost_matrix[ABSTAIN] = validate_finite_float(abstain_cost, "abstain_cost")
    expected_costs = probabilities @ cost_matrix.to_numpy()
    actions = cost_matrix.columns[expected_costs.argmin(axis=1)]
    return pd.DataFrame(
        {"action": actions, "expected_cost": expected_costs.min(axis=1)}, table.index
    )


def risk_coverage(
    model: Any, X: Any, y: Any, costs: Any = None, leave_one_out: bool = False, groups: Any = None
) -> pd.DataFrame:
    """Return the risk-coverage curve of selective classification.

    Parameters
    ----------
    model : fitted classifier
    X, y
        Rows that the model has not seen, or with `leave_one_out` its training rows.
    costs : mapping or DataFrame, optional
        As for `least_cost_actions`.
    leave_one_out : bool, default=False
        Whether to hold out each row, together with its copies.
    groups : array-like of shape (row_count,), optional
        With `leave_one_out`, rows with the same value are held out together.

    Returns
    -------
    curve : DataFrame
        By `abstain_cost`, the fraction of rows acted on (`coverage`) and their mean cost (`risk`).
    """
    if groups is not None and not leave_one_out:
        raise ValueError("groups must be None without leave_one_out, which holds them out.")
    table, groups = model.align_input(X), COPIES if groups is None else groups
    probabilities = (
        model.loo_proba(table, y, groups=groups) if leave_one_out else model.predict_proba(table)
    )
    true_classes = read_row_weights(y, None, model.classes_, table).class_indices
    cost_matrix = _build_cost_matrix(costs, model.classes_).to_numpy()
    expected_costs = probabilities @ cost_matrix
    thresholds, threshold_indices = np.unique(expected_costs.min(axis=1), return_inverse=True)
    row_counts = np.cumsum(np.bincount(threshold_indices))
    total_costs = np.cumsum(
        np.bincount(threshold_indices, cost_matrix[true_classes, expected_costs.argmin(axis=1)])
    )
    return pd.DataFrame(
        {
            "coverage": row_counts / len(true_classes),
            "risk": total_costs / row_counts,
            "abstain_cost": thresholds,
        }
    )


def _build_cost_matrix(costs: Any, classes: np.ndarray) -> pd.DataFrame:
    """Return labels × actions, in the order of the classes."""
    if costs is None:
        return pd.DataFrame(1 - np.eye(len(classes)), classes, classes)
    if isinstance(costs, pd.DataFrame):
        costs = costs.to_dict("index")
    if not (
        isinstance(costs, Mapping)
        and all(isinstance(row, Mapping) and row for row in costs.values())
    ):
        raise ValueError("costs must be {true label: {action: cost}}, or such a DataFrame.")
    labels = classes.tolist()
    unmatched = [label for label in [*labels, *costs] if label not in costs or label not in labels]
    if unmatched:
        raise ValueError(f"costs must have a row for each of {labels} only; see {unmatched[0]!r}.")
    actions = list(dict.fromkeys(action for label in labels for action in costs[label]))
    values = [
        [
            validate_finite_float(costs[label].get(a), f"The cost of {a!r} for {label!r}")
            for a in actions
        ]
        for label in labels
    ]
    return pd.DataFrame(values, classes, pd.Index(actions, tupleize_cols=False))
