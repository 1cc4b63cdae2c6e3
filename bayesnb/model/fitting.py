"""From statistics and priors to the conjugate model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.families.priors import PriorResolver
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import (
    Component,
    ComponentStatistics,
    get_category_columns,
    resolve_prior,
)
from bayesnb.model.feature_groups import NUMBERS_NAME
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.numeric_inference import (
    convert_to_binary,
    find_binary_features,
    find_identifiers,
)
from bayesnb.model.statistics import ModelStatistics


def build_model(
    statistics: ModelStatistics,
    class_alpha: Any = 1.0,
    class_prior: Any = None,
    is_complete: bool = False,
) -> FittedModel:
    """Resolve the priors, and drop the features that carry no evidence.

    Parameters
    ----------
    statistics : ModelStatistics
        Of all batches so far.
    class_alpha, class_prior
        As for `BayesianNB`.
    is_complete : bool, default=False
        Whether no more data will come, so that a prior for an unseen label is an error.
    """
    statistics, classes = statistics.resolved, statistics.classes
    components, dropped_columns = [], dict(statistics.dropped_columns)
    # The indicators come last, after any column whose first value arrived in a later batch.
    for source in sorted(statistics.components.values(), key=lambda c: is_indicator(c.info)):
        if is_complete and not source.is_inferred:
            source.family.validate_statistics(source.statistics, source.info)
        unusable = source.family.find_unusable_features(
            source.statistics, source.info, source.is_inferred
        )
        if source.name == NUMBERS_NAME:
            unusable |= find_identifiers(source, statistics.integer_summaries)
        dropped_columns |= {source.columns[index]: reason for index, reason in unusable.items()}
        unused_indices = list(unusable)
        if (words := source.family.select_vocabulary(source.statistics)) is not None:
            unused_indices = np.delete(np.arange(source.info.feature_count), words).tolist()
            if unused_indices and not len(words):
                dropped_columns[source.columns[0]] = "no word reaches min_df"
        is_partly_used = 0 < len(unused_indices) < source.info.feature_count
        if is_partly_used and is_complete and not source.is_inferred:
            # A prior may name a dropped column or word, so its labels are checked against all.
            resolver = PriorResolver(classes.tolist(), source.info, rejects_unknown_labels=True)
            resolve_prior(source.family, source.statistics, resolver)
        for part in _select_usable_parts(source, unused_indices):
            components.append(_build_component(part, classes, is_complete and not unused_indices))
    prior = ClassPrior.from_parameters(
        classes, statistics.class_counts, class_alpha, class_prior, is_complete
    )
    schema = statistics.schema.forget_categories(get_category_columns(components))
    return FittedModel(schema, classes, prior, tuple(components), dropped_columns)


def _select_usable_parts(
    source: ComponentStatistics, unusable_indices: list[int]
) -> Iterator[ComponentStatistics]:
    """Yield the usable features, with the inferred numbers that have two values apart."""
    is_binary = find_binary_features(source) if source.name == NUMBERS_NAME else np.False_
    if source.info.feature_count and not (unusable_indices or is_binary.any()):
        yield source
        return
    is_used = np.ones(source.info.feature_count, bool)
    is_used[unusable_indices] = False
    is_binary = is_used & is_binary
    if (is_unchanged := is_used & ~is_binary).any():
        yield source.select_features(np.flatnonzero(is_unchanged))
    if is_binary.any():
        yield convert_to_binary(source.select_features(np.flatnonzero(is_binary)))


def _build_component(
    source: ComponentStatistics, classes: np.ndarray, rejects_unknown_labels: bool
) -> Component:
    resolver = PriorResolver(classes.tolist(), source.info, rejects_unknown_labels)
    prior = resolve_prior(source.family, source.statistics, resolver)
    return Component.from_statistics(source, prior).mark_unobserved()
