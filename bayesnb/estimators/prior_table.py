"""A model's priors as a DataFrame."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import to_object_array
from bayesnb.data.encoders.missingness import format_indicator_label
from bayesnb.families import Posterior
from bayesnb.model.contributions import CLASS_PRIOR_LABEL
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.generative_model import GenerativeModel
from bayesnb.model.prediction import get_tail_levels


def tabulate_priors(model: FittedModel, column: Hashable | None, prob: float) -> pd.DataFrame:
    levels, generative = get_tail_levels(prob), GenerativeModel(model, is_prior=True)
    parts = [_tabulate_class_prior(generative, levels)] if column is None else []
    first = None if column is None else model.get_component(column)
    for component in model.components:
        if column is None or component is first or column in component.columns:
            info, counts = component.info, component.posterior.count_observations()
            if counts.shape[1] > 1 and info.categories is not None:
                counts = np.repeat(counts, np.diff(info.category_offsets), axis=1)
            prior, labels = generative.posteriors[component.name], info.get_parameter_labels()
            parts.append(_tabulate_prior(prior, counts, labels, model.classes, levels))
    table = pd.concat(parts, ignore_index=True)
    if column is None:
        return table
    names = column, format_indicator_label(column)
    return table[[feature in names for feature in table["feature"]]].reset_index(drop=True)


def _tabulate_prior(
    prior: Posterior,
    counts: np.ndarray,
    labels: tuple[list[Hashable], list[Hashable]],
    classes: np.ndarray,
    levels: tuple[float, float],
) -> pd.DataFrame:
    """`prior` is a posterior without data, and `counts` the weight of the data that it lacks."""
    centers, sizes = prior.get_prior_centers(), prior.get_prior_sample_sizes()
    lower, upper = (prior.tabulate_parameters(prior.compute_quantiles(level)) for level in levels)
    features, values = (to_object_array(sequence).repeat(len(classes)) for sequence in labels)
    shape, parts = (len(classes), len(labels[0])), []
    for name in centers:
        bounds = {"center": centers[name], "lower": lower[name], "upper": upper[name]}
        if name.endswith("variance"):  # A standard deviation is in the data's units.
            bounds = {key: np.sqrt(array) for key, array in bounds.items()}
        numbers = bounds | {"prior_sample_size": sizes.get(name, np.nan), "sample_size": counts}
        columns = {
            "feature": pd.Series(features, dtype=object),
            "value": pd.Series(values, dtype=object),
            "parameter": name.replace("variance", "sd"),
            "class": np.tile(classes, shape[1]),
        }
        part = pd.DataFrame(
            columns
            | {key: np.broadcast_to(array, shape).T.ravel() for key, array in numbers.items()}
        )
        parts.append(part.set_axis(np.arange(len(part)) // len(classes)))
    return pd.concat(parts).sort_index(kind="stable")


def _tabulate_class_prior(generative: GenerativeModel, levels: tuple[float, float]) -> pd.DataFrame:
    prior, model = generative.class_prior, generative.model
    labels: tuple[list, list] = (
        [CLASS_PRIOR_LABEL] * len(model.classes),
        [None] * len(model.classes),
    )
    total = model.class_prior.counts.sum(keepdims=True)
    table = _tabulate_prior(prior.build_posterior(), total, labels, model.classes[:1], levels)
    table["class"] = model.classes
    if prior.is_fixed:
        fixed = dict.fromkeys(["center", "lower", "upper"], prior.mean)
        return table.assign(**fixed, prior_sample_size=np.inf)
    return table
