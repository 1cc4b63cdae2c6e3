"""Models derived from a fitted `BayesianNB`: on a subset of its rows, or under scaled priors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from bayesnb.data.batch import Batch
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.model.component import Component, ComponentStatistics
from bayesnb.model.feature_groups import NUMBERS_NAME
from bayesnb.model.statistics import ModelStatistics


def refit_subset(model: BayesianNB, batch: Batch, keeps_classes: bool = True) -> BayesianNB:
    """Fit ``batch`` with the columns, families and number formats of ``model``.

    A few rows are too few to infer that a column is text, continuous or an identifier. Bin edges
    and data-scaled priors come from ``batch`` alone, as do the classes unless ``keeps_classes``.
    """
    statistics = _freeze_families(model).compute_batch_statistics(batch, refits_bins=True)
    if keeps_classes:
        return _fit_statistics(model, statistics)
    return clone(model).fit_statistics(statistics)


def refit_with_shared_rows(
    model: BayesianNB, shared_batch: Batch, batches: Iterable[Batch]
) -> Iterator[BayesianNB]:
    """Yield a model of ``shared_batch`` plus each of ``batches``, with the bins of ``model``."""
    shared_statistics = model.statistics_.finalize_families().compute_batch_statistics(shared_batch)
    return (_fit_statistics(model, shared_statistics.add_batch(batch)) for batch in batches)


def scale_component_prior(component: Component, strength: float) -> Component:
    """Return ``component`` with its prior scaled, or unchanged if its family cannot scale it."""
    prior = component.family.scale_prior(component.prior, strength)
    return component if prior is None else replace(component, prior=prior)


def _freeze_families(model: BayesianNB) -> ModelStatistics:
    """Return the statistics of the columns in use, such that no batch changes their families."""
    statistics = model.statistics_.finalize_families()
    components: dict[str, ComponentStatistics] = {}
    for component in model.model_.components:
        if component.name == NUMBERS_NAME:
            # Under another name, a column with two distinct values in a subset stays continuous.
            components["continuous"] = replace(component, name="continuous")
        elif component.name in statistics.components:
            components[component.name] = component
        else:  # Binary columns, which are derived from the inferred numbers.
            numbers, columns = statistics.components[NUMBERS_NAME], set(component.columns)
            is_binary = [column in columns for column in numbers.columns]
            components[NUMBERS_NAME] = numbers.select_features(np.flatnonzero(is_binary))
    return replace(statistics, components=components, dropped_columns=model.model_.dropped_columns)


def _fit_statistics(model: BayesianNB, statistics: ModelStatistics) -> BayesianNB:
    return clone(model).fit_statistics(statistics.declare_classes(model.classes_))
