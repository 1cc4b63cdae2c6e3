"""The table of `describe`: each column's family, and its weights in `CalibratedNB`."""

from collections import defaultdict

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.encoders.missingness import (
    is_indicator,
)
from bayesnb.ensemble.joint.scorer import JointScorer
from bayesnb.ensemble.log_linear import UNLABELED_LABEL, LogLinearPool
from bayesnb.ensemble.weighted_scorer import WeightedScorer
from bayesnb.families.missing_indicator import MissingIndicator
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.missingness import get_indicator_columns

_INDICATOR_REMARK = "; with a missing indicator"


def describe_columns(model: FittedModel) -> pd.DataFrame:
    names = model.schema.column_names
    records = {name: ("drop", model.dropped_columns.get(name, "no values")) for name in names}
    for component in model.components:
        if is_indicator(component.info):
            continue
        family = component.family
        remarks = component.reason, family.describe_statistics(component.statistics)
        for column in component.columns:
            reason = "; ".join(filter(None, (*remarks, family.describe_column(column))))
            records[column] = family.display_name, reason
    index = pd.Index(list(names), name="column", tupleize_cols=False)
    return add_indicators(model, pd.DataFrame(list(records.values()), index, ["family", "reason"]))


def add_indicators(model: FittedModel, description: pd.DataFrame) -> pd.DataFrame:
    """Mention each missing indicator. A column that has nothing else gets its family."""
    columns = get_indicator_columns(model)
    if not columns:
        return description
    families, reasons = description["family"], description["reason"]
    has_indicator = np.array([name in columns for name in description.index])
    return description.assign(
        family=families.mask(has_indicator & (families == "drop"), MissingIndicator.__name__),
        reason=reasons.mask(
            has_indicator, reasons.str.removesuffix(_INDICATOR_REMARK) + _INDICATOR_REMARK
        ),
    )


def add_view_weights(
    model: FittedModel, description: pd.DataFrame, has_unlabeled_rows: bool
) -> pd.DataFrame:
    """Add each column's heaviest view and its weights. A view that a column lacks is NaN."""
    scorer, column_count = model.scorer, len(description)
    assert isinstance(scorer, WeightedScorer)
    row_indices = {name: index for index, name in enumerate(description.index)}
    mean_weights = scorer.weights.mean.mean(axis=0)
    weights_by_view = defaultdict[str, np.ndarray](lambda: np.full(column_count, np.nan))
    heaviest_views = np.full(column_count, "", dtype=object)
    totals, highest_weights = np.zeros((2, column_count))
    unlabeled_weights = np.zeros(column_count)
    for group in scorer.group_by_source():
        rows = [row_indices[name] for name in group[0][0].component.columns]
        for view, positions in group:
            if view.info.label == UNLABELED_LABEL:
                unlabeled_weights[rows] += mean_weights[positions]
            else:
                weights_by_view[view.info.label][rows] = mean_weights[positions]
        if is_indicator(group[0][0].component.info):
            heaviest_views[[row for row in rows if not heaviest_views[row]]] = view.info.label
            continue
        totals[rows] += sum(mean_weights[positions] for _, positions in group)
        labels = to_object_array([view.info.label for view, _ in group])
        relative_weights = [mean_weights[positions] / view.info.unit for view, positions in group]
        heaviest_views[rows] = labels[np.argmax(relative_weights, axis=0)]
        highest_weights[rows] = np.max(relative_weights, axis=0)
    assert isinstance(model.combination, LogLinearPool)
    for pool_scorer in scorer.pools if isinstance(scorer, JointScorer) else ():
        rows = [row_indices[name] for name in pool_scorer.joint_input.labels]
        weights_by_label = pool_scorer.compute_column_weights()
        if pool_scorer.pool is model.combination.unlabeled_joint:
            unlabeled_weights[rows] = sum(weights_by_label.values())
            weights_by_label = {UNLABELED_LABEL: unlabeled_weights[rows]}
        for label, weights in weights_by_label.items():
            weights_by_view[label][rows] = weights
            totals[rows] += weights
            heaviest_views[np.compress(weights > highest_weights[rows], rows)] = label
            highest_weights[rows] = np.maximum(highest_weights[rows], weights)
    weights_by_view.pop(UNLABELED_LABEL, None)
    unlabeled = {UNLABELED_LABEL: unlabeled_weights} if has_unlabeled_rows else {}
    return description.assign(view=heaviest_views, weight=totals, **unlabeled, **weights_by_view)
