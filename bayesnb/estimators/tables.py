"""A fitted model's parameters as DataFrames."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.encoders.missingness import (
    format_indicator_label,
    get_feature_label,
    is_indicator,
)
from bayesnb.data.encoders.tree import ConditionalLabel
from bayesnb.families.base import POINT_ESTIMATES, PointEstimate
from bayesnb.model.contributions import CLASS_PRIOR_LABEL
from bayesnb.model.fitted_model import FittedModel, Marginals
from bayesnb.model.prediction import get_tail_levels


def tabulate_parameters(model: FittedModel, column: Hashable | None, prob: float) -> pd.DataFrame:
    levels = get_tail_levels(prob)
    parts = [_tabulate_class_prior(model, levels)] if column is None else []
    components = list(model.components)
    if column is not None:
        first = model.get_component(column)
        indicators = (c for c in components if is_indicator(c.info) and column in c.columns)
        components = list(dict.fromkeys([first, *indicators]))
    for component in components:
        features, values = component.info.get_parameter_labels()
        posterior = model.combination.get_marginals(model, component)
        parts.append(_tabulate_posterior(posterior, features, values, model.classes, levels))
    table = pd.concat(parts, ignore_index=True)
    if column is None:
        return table
    labels = column, format_indicator_label(column)
    return table[[feature in labels for feature in table["feature"]]].reset_index(drop=True)


def tabulate_column(model: FittedModel, column: Hashable, estimate: PointEstimate) -> pd.DataFrame:
    if estimate not in POINT_ESTIMATES:
        raise ValueError(f"estimate must be one of {POINT_ESTIMATES}; got {estimate!r}.")
    component = model.get_component(column)
    posterior = model.combination.get_marginals(model, component)
    column = get_feature_label(component.posterior.info, column)
    index = pd.Index(model.classes, name="class")
    features, values = component.posterior.info.get_parameter_labels()
    positions = np.flatnonzero([feature == column for feature in features])
    parameters = posterior.tabulate_parameters(posterior.get_point_estimate(estimate))
    labels = [values[position] for position in positions]
    if labels[0] is None:
        columns = {name: array[:, positions[0]] for name, array in parameters.items()}
        return pd.DataFrame(columns, index)
    header = pd.Index(labels, name=column, tupleize_cols=False)
    if isinstance(first := labels[0], ConditionalLabel):
        header = pd.MultiIndex.from_tuples(labels, names=[first.parent, column])
    return pd.DataFrame(parameters["probability"][:, positions], index, header)


def _tabulate_posterior(
    posterior: Marginals,
    features: list[Hashable],
    values: list[Hashable],
    classes: np.ndarray,
    levels: tuple[float, float],
) -> pd.DataFrame:
    estimates = {str(name): posterior.get_point_estimate(name) for name in POINT_ESTIMATES}
    estimates["lower"], estimates["upper"] = map(posterior.compute_quantiles, levels)
    estimates = {name: posterior.tabulate_parameters(arrays) for name, arrays in estimates.items()}
    names = list(estimates["mean"])
    repeat_count = len(names) * len(classes)
    labels = {
        "feature": pd.Series(to_object_array(features).repeat(repeat_count), dtype=object),
        "value": pd.Series(to_object_array(values).repeat(repeat_count), dtype=object),
        "parameter": np.tile(np.repeat(names, len(classes)), len(features)),
        "class": np.tile(classes, len(features) * len(names)),
    }
    numbers = {
        key: np.stack([arrays[name] for name in names]).transpose(2, 0, 1).ravel()
        for key, arrays in estimates.items()
    }
    return pd.DataFrame(labels | numbers)


def _tabulate_class_prior(model: FittedModel, levels: tuple[float, float]) -> pd.DataFrame:
    prior, class_count = model.class_prior, len(model.classes)
    features: list[Hashable] = [CLASS_PRIOR_LABEL] * class_count
    posterior = model.combination.get_marginals(model, None)
    table = _tabulate_posterior(
        posterior, features, [None] * class_count, model.classes[:1], levels
    )
    table["class"] = model.classes
    if prior.is_fixed:
        return table.assign(**dict.fromkeys([*POINT_ESTIMATES, "lower", "upper"], prior.mean))
    return table
