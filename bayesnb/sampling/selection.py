"""The subset of the parameters that the `columns` and `words` arguments select."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from bayesnb._utils.records import Arrays
from bayesnb.data.encoders import FeatureInfo
from bayesnb.families import Posterior
from bayesnb.families.sampling_protocol import get_category_indices
from bayesnb.sampling.variables import GroupMember, VariableGroup, VariableSchema

type ColumnSelector = Iterable[Hashable] | None
type WordSelector = Iterable[Hashable] | int | None
UNSELECTED = "unselected_parameters"


@dataclass(frozen=True)
class Selection:
    """Some of the variables of a schema, and some indices along their dims."""

    schema: VariableSchema
    feature_indices: dict[str, np.ndarray]
    """By component name. A component without a selected feature is absent."""

    @classmethod
    def from_arguments(
        cls, schema: VariableSchema, columns: ColumnSelector, words: WordSelector
    ) -> Self:
        members = [member for group in schema.groups for member in group.members]
        column_set = _validate_columns(columns, members)
        if column_set is not None:
            members = [m for m in members if not column_set.isdisjoint(m.component.columns)]
        word_selector = _validate_words(words, [member.component.info for member in members])
        indices = {
            m.component.name: _select_features(m.posterior, schema, column_set, word_selector)
            for m in members
        }
        indices = {name: values for name, values in indices.items() if len(values)}
        if not (indices or schema.has_class_variable):
            raise ValueError(
                "There is no parameter to sample: no column is selected, and the class "
                "probabilities are fixed."
            )
        return cls(schema, indices)

    def _get_members(self, group: VariableGroup) -> list[GroupMember]:
        return [m for m in group.members if m.component.name in self.feature_indices]

    @cached_property
    def _groups(self) -> list[VariableGroup]:
        return [group for group in self.schema.groups if self._get_members(group)]

    @cached_property
    def _indices(self) -> dict[str, np.ndarray]:
        """By dim, unless all of its indices are selected in their order."""
        indices = {}
        for group in self._groups:
            for dim in group.axes.keys() & group.coords.keys():
                parts = []
                offset = 0
                for member in group.members:
                    info = member.posterior.info
                    selected = self.feature_indices.get(member.component.name, np.zeros(0, int))
                    if group.axes[dim] == "category":
                        selected = get_category_indices(info, selected)
                    parts.append(selected + offset)
                    offset += info.sizes[group.axes[dim]]
                if not np.array_equal(selected := np.concatenate(parts), np.arange(offset)):
                    indices[dim] = selected
        return indices

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return replace(self.schema, groups=self._groups).dims

    @cached_property
    def coords(self) -> dict[str, np.ndarray]:
        coords = replace(self.schema, groups=self._groups).coords
        return {dim: labels[self._indices.get(dim, ...)] for dim, labels in coords.items()}

    @cached_property
    def parameter_count(self) -> int:
        """The number of selected values in one draw."""
        return sum(math.prod(len(self.coords[dim]) for dim in dims) for dims in self.dims.values())

    def select_marginal(self) -> Selection:
        """Return this selection within the smallest schema that gives it the same posterior."""
        groups = []
        feature_indices = dict(self.feature_indices)
        for group in self._groups:
            if group.posterior.variable_spec and not self._indices.keys().isdisjoint(group.axes):
                members = []
                for member in self._get_members(group):
                    selected = feature_indices[member.component.name]
                    marginal = member.posterior.select_marginal(selected)
                    members.append(GroupMember(member.component, marginal, selected))
                    feature_indices[member.component.name] = np.arange(len(selected))
                group = replace(group, members=members)
            groups.append(group)
        return Selection(replace(self.schema, groups=groups), feature_indices)

    def select_values(self, variables: Arrays) -> Arrays:
        """Return the selected part of draws of the schema's variables."""
        selected = {}
        for name in filter(variables.__contains__, self.dims):
            selected[name] = variables[name]
            for axis, dim in enumerate(self.dims[name], 1):
                if dim in self._indices:
                    selected[name] = selected[name].take(self._indices[dim], axis)
        return selected

    def select_log_densities(self, densities: Arrays) -> Arrays:
        """Select elements, and sum the others so that the total remains the joint density."""
        selected = self.select_values(densities)
        remainders = []
        for name, values in densities.items():
            is_unselected = np.ones(values.shape[1:], bool)
            if name in selected:
                sizes = zip(self.dims[name], is_unselected.shape, strict=True)
                is_unselected[np.ix_(*(self._indices.get(d, np.arange(n)) for d, n in sizes))] = 0
            if is_unselected.any():
                remainders.append(values[:, is_unselected].sum(axis=1))
        return selected | {UNSELECTED: np.sum(remainders, axis=0)} if remainders else selected


def _select_features(
    posterior: Posterior,
    schema: VariableSchema,
    columns: set[Hashable] | None,
    words: list[Any] | int | None,
) -> np.ndarray:
    info = posterior.info
    indices = np.arange(info.feature_count)
    is_selected = np.ones(info.feature_count, bool)
    if columns is not None and not info.is_text:
        is_selected = np.array([column in columns for column in info.columns])
    if info.is_vocabulary and isinstance(words, int):
        information = _compute_word_information(posterior, schema.class_prior.mean)
        indices = np.argsort(-information, kind="stable")
        return indices[is_selected[indices]][:words]
    if info.is_vocabulary and isinstance(words, list):
        word_indices = dict(zip(info.feature_labels, indices.tolist(), strict=True))
        indices = np.array([word_indices[w] for w in words if w in word_indices], np.intp)
    return indices[is_selected[indices]]


def _compute_word_information(posterior: Posterior, class_probabilities: np.ndarray) -> np.ndarray:
    """Return each word's term of the mutual information between word and class."""
    probabilities = posterior.to_variables(posterior.get_point_estimate("mean")).get("probability")
    if probabilities is None:
        return np.zeros(posterior.info.feature_count)
    ratios = probabilities / (class_probabilities @ probabilities)
    return class_probabilities @ (probabilities * np.log(ratios))


def _validate_columns(columns: Any, members: Sequence[GroupMember]) -> set[Hashable] | None:
    if columns is None:
        return None
    requested = to_distinct_list(columns)
    used = {c for m in members for c in m.component.columns}
    if unknown := [column for column in requested if column not in used]:
        raise ValueError(
            f"columns must be among those that the model uses; got {unknown[0]!r}. See describe()."
        )
    return set(requested)


def _validate_words(words: Any, infos: Sequence[FeatureInfo]) -> list[Any] | int | None:
    if words is None:
        return None
    if isinstance(words, Integral) and not isinstance(words, bool) and int(words) >= 0:
        return int(words)
    if not isinstance(words, Iterable):
        raise ValueError(f"words must be a list of words or an integer >= 0; got {words!r}.")
    requested = to_distinct_list(words)
    known = {word for info in infos if info.is_vocabulary for word in info.feature_labels}
    if unknown := [word for word in requested if word not in known]:
        has_lower_case = str(unknown[0]).lower() in known and any(info.is_text for info in infos)
        raise ValueError(
            f"words must be in the vocabulary of a selected column; got {unknown[0]!r}."
            + (" Words are in lower case." if has_lower_case else "")
        )
    return requested


def to_distinct_list(labels: Any) -> list[Any]:
    """Return the labels without repeats. A single label gives a list of one."""
    is_scalar = isinstance(labels, str) or not isinstance(labels, Iterable)
    return [labels] if is_scalar else list(dict.fromkeys(labels))
