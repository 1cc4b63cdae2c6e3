"""Whether two models' marginal likelihoods are of the same observations, under the same measure."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from bayesnb._inspection.components import get_column_labels, get_display_name
from bayesnb._utils.records import select_arrays
from bayesnb.families.removal import UNKNOWN_BOUND
from bayesnb.families.sampling_protocol import get_category_indices
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel

_DENSITY, _COUNTS = "a density", "probabilities of counts"


@dataclass(frozen=True, eq=False)
class _Observations:
    """What a model's statistics show of one column, or of one vocabulary."""

    name: Hashable
    family_name: str
    measure: str
    """What the likelihood assigns to a value, in words."""
    outcomes: Any = None
    """The categories, bins or words, if the measure depends on them."""
    summaries: dict[Hashable, Any] = field(default_factory=dict)
    """Functions of the values. Two models of the same rows agree on those that both have."""


def find_incomparability(first: FittedModel, second: FittedModel) -> str:
    """Return why two models of the same columns have no Bayes factor, or an empty string."""
    if first.classes.tolist() != second.classes.tolist() or not _are_close(
        first.class_prior.counts, second.class_prior.counts
    ):
        return "differ in their rows or declared classes"
    right_by_column = dict(_iterate_observations(second))
    # All columns of a vocabulary share one object, so that each pair is compared once.
    pairs = ((left, right_by_column[column]) for column, left in _iterate_observations(first))
    for left, right in dict.fromkeys(pairs):
        families = f"{left.family_name} and {right.family_name}"
        has_same_outcomes = left.outcomes is not None and left.outcomes == right.outcomes
        if left.measure != right.measure and not (
            has_same_outcomes and _COUNTS in (left.measure, right.measure)
        ):
            return (
                f"measure {left.name!r} differently: {left.family_name} gives {left.measure}, and "
                f"{right.family_name} gives {right.measure}"
            )
        if None not in (left.outcomes, right.outcomes) and left.outcomes != right.outcomes:
            return f"differ in the rows, bins or declared values of {left.name!r} ({families})"
        shared_keys = left.summaries.keys() & right.summaries.keys()
        if not all(_are_close(left.summaries[key], right.summaries[key]) for key in shared_keys):
            return f"differ in the rows or values that they count in {left.name!r} ({families})"
    return ""


def _are_close(first: Any, second: Any) -> bool:
    if np.shape(first) != np.shape(second):
        return False
    tolerance = 1e-12 * max(np.abs(first).max(initial=0), 1e-3)
    return np.allclose(first, second, rtol=1e-9, atol=tolerance)


def _iterate_observations(model: FittedModel) -> Iterator[tuple[Hashable, _Observations]]:
    for component in model.components:
        columns = get_column_labels(component)
        if component.info.is_vocabulary:
            yield from dict.fromkeys(columns, _describe_vocabulary(component)).items()
            continue
        is_categorical = component.info.kind == "categorical"
        describe = _describe_categories if is_categorical else _describe_numbers
        for index, column in enumerate(columns):
            yield column, describe(component, index, column)


def _describe_vocabulary(component: Component) -> _Observations:
    info = component.info
    order = np.argsort(np.array(list(map(repr, info.feature_labels)), object))
    measure = "the probability of " + (
        "a sequence of tokens, given its length" if info.kind == "tokens" else "a set of words"
    )
    outcomes = frozenset(info.feature_labels), getattr(component.encoder, "tokenizer", None)
    summaries = select_arrays(
        component.statistics, component.family.statistics_specs, {"feature": order}
    )
    summaries.pop("document_count", None)  # It differs between weights and copies.
    name, family_name = get_display_name(component), component.family.display_name
    return _Observations(name, family_name, measure, outcomes, dict(summaries.items()))


def _describe_categories(component: Component, index: int, column: Hashable) -> _Observations:
    info, family_name = component.info, component.family.display_name
    values = (getattr(info, "value_info", info).categories or ())[index]
    codes = get_category_indices(info, np.array([index]))
    # A column with a parent has one table for each of the parent's values.
    counts = component.statistics["count"][:, codes].reshape(
        -1, len(codes) // len(values), len(values)
    )
    counts = counts.sum(axis=1)
    summaries: dict[Hashable, Any] = {("count", v): counts[:, i] for i, v in enumerate(values)}
    summaries["count"] = counts.sum(axis=1)
    measure = "probabilities of categories"
    if component.encoder.has_intervals:
        measure = "probabilities of intervals"
    elif component.encoder.root.info.kind == "categorical" and all(
        isinstance(value, Real) and value % 1 == 0 for value in values
    ):
        # Learned categories exclude the counts that did not occur, which a prior cannot know.
        is_declared = getattr(info, "is_declared", None)
        if is_declared[index] if is_declared else not info.is_learned:
            measure, summaries["total"] = _COUNTS, counts @ np.array(values, float)
    return _Observations(column, family_name, measure, frozenset(values), summaries)


def _describe_numbers(component: Component, index: int, column: Hashable) -> _Observations:
    family, specs = component.family, component.family.statistics_specs
    statistics = {
        name: values.take(index, specs[name].dims.index("feature"))
        if "feature" in specs[name].dims
        else values
        for name, values in component.statistics.items()
    }
    if family.likelihood_name is None:
        measure = f"the measure of {family.display_name}, which is not declared"
        return _Observations(column, family.display_name, measure, None, dict(statistics.items()))
    count, zero_count = statistics["count"], statistics.get("zero_count", np.zeros(1))
    summaries: dict[Hashable, Any] = {"count": count + zero_count}
    if family.likelihood_name == "poisson":
        summaries["total"] = statistics["total"] + count * family.has_zero_mass
        summaries["log factorials", family.has_zero_mass] = statistics["log_factorial_sum"]
        return _Observations(column, family.display_name, _COUNTS, None, summaries)
    measure = "a probability at zero and a density elsewhere" if zero_count.any() else _DENSITY
    if "is_constant" in component.prior and component.prior["is_constant"][index]:
        measure = "only the probability of zero"
    squares = (
        statistics["scatter"][:, index] if "scatter" in statistics else statistics["sum_of_squares"]
    )
    summaries["nonzero count"] = count
    summaries["mean", family.likelihood_name] = statistics["mean"]
    summaries["squares", family.likelihood_name] = np.sqrt(
        squares + (1e-4 * statistics["mean"]) ** 2
    )
    for name in "minimum", "maximum":
        if name in statistics and abs(statistics[name]) < UNKNOWN_BOUND:
            is_logarithm = family.likelihood_name == "log_normal"
            summaries[name] = np.exp(statistics[name]) if is_logarithm else statistics[name]
    return _Observations(column, family.display_name, measure, None, summaries)
