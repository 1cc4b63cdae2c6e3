"""A model's parameters as named variables, which are the same in every tree and PyMC model."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Self, get_args

import numpy as np

from bayesnb._utils.records import Arrays, ArraySpecs
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.encoders.base import FeatureKind
from bayesnb.families import Posterior
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.coordinates import build_coordinate, format_coordinate, make_unique
from bayesnb.sampling.fixed_parameters import CLASS_PROBABILITY, ParameterSets, get_variable_shapes

LABEL = "label"
OBSERVED_SUFFIX = "_observed"
"""Of the observed variables in PyMC. There the label's likelihood is p(label), so its name must
differ from that of p(label | features) in a tree."""


@dataclass(frozen=True)
class GroupMember:
    """A component, with the posterior of all its features or the marginal of some."""

    component: Component
    posterior: Posterior
    feature_indices: np.ndarray | slice
    """Where the posterior's features are in the component."""


@dataclass(frozen=True)
class VariableGroup:
    """Components that share one variable for each parameter, which keeps PyMC's graph small.

    A posterior without a `variable_spec` forms a group by itself.
    """

    prefix: str
    members: Sequence[GroupMember]

    @cached_property
    def posterior(self) -> Posterior:
        """The members' posteriors, concatenated along their features."""
        return _concatenate_posteriors([member.posterior for member in self.members])

    @cached_property
    def names(self) -> dict[str, str]:
        """Each parameter's variable name."""
        return {parameter: f"{self.prefix}_{parameter}" for parameter in self.shapes}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """By parameter, the shape of one draw."""
        return get_variable_shapes(self.posterior)

    @cached_property
    def axes(self) -> dict[str, str]:
        """By labelled dim, whether it runs over "feature" or "category"."""
        if spec := self.posterior.variable_spec:
            return {spec.dim + self.prefix.removeprefix(spec.prefix): spec.axis}
        suffixes = {"column": "feature", "other_column": "feature", "category": "category"}
        return {f"{self.prefix}_{suffix}": axis for suffix, axis in suffixes.items()}

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """By variable name. An axis takes the first labelled dim of its length that is unused."""
        dims = {}
        sizes = self.posterior.info.sizes
        for parameter, name in self.names.items():
            assigned = ["class"]
            for size in self.shapes[parameter][1:]:
                matches = (
                    d for d, a in self.axes.items() if sizes[a] == size and d not in assigned
                )
                assigned.append(next(matches, f"{name}_dim_{len(assigned) - 1}"))
            dims[name] = tuple(assigned)
        return dims

    @cached_property
    def coords(self) -> dict[str, np.ndarray]:
        coords = {}
        for parameter, name in self.names.items():
            for dim, size in zip(self.dims[name][1:], self.shapes[parameter][1:], strict=True):
                if dim not in coords:
                    coords[dim] = self._format_labels(dim) if dim in self.axes else np.arange(size)
        return coords

    def _format_labels(self, dim: str) -> np.ndarray:
        labels: list[str] = []
        for member in self.members:
            info = member.posterior.info
            is_by_category = self.axes[dim] == "category"
            if info.is_text:
                prefix = f"{format_coordinate(info.columns[0])}: " if len(self.members) > 1 else ""
                words = info.get_parameter_labels()[1] if is_by_category else info.feature_labels
                labels += [prefix + format_coordinate(word) for word in words]
            elif is_by_category or (info.categories and member.posterior.variable_spec):
                # A variable with one element for each binary feature refers to its second category.
                pairs = list(zip(*info.get_parameter_labels(), strict=True))
                pairs = pairs if is_by_category else pairs[1::2]
                labels += ["=".join(map(format_coordinate, pair)) for pair in pairs]
            else:
                labels += map(format_coordinate, info.feature_labels)
        return make_unique(labels)

    def name_variables(self, by_parameter: Arrays) -> Arrays:
        return {self.names[parameter]: values for parameter, values in by_parameter.items()}

    def get_parameters(self, variables: Arrays) -> Arrays:
        return {parameter: variables[name] for parameter, name in self.names.items()}

    def split_variables(self, variables: Arrays) -> Iterator[tuple[str, Arrays]]:
        """Yield each component's name with its part of the draws, by parameter."""
        parameters = self.get_parameters(variables)
        spec = self.posterior.variable_spec
        start = 0
        for member in self.members:
            stop = start + member.posterior.info.sizes[spec.axis] if spec else None
            yield member.component.name, {p: v[..., start:stop] for p, v in parameters.items()}
            start = stop or 0


@dataclass(frozen=True)
class VariableSchema:
    """The variables of a model. Their draws are arrays of draws × classes × ..., by name."""

    classes: np.ndarray
    class_prior: ClassPrior
    groups: Sequence[VariableGroup]

    @classmethod
    def from_model(cls, model: FittedModel, separates_words: bool = False) -> Self:
        """With `separates_words`, word presence and binary columns do not share a variable."""
        members: dict[tuple[type | str, bool], list[GroupMember]] = {}
        components = sorted(model.components, key=_get_sort_key)
        for component in sorted(components, key=lambda c: separates_words and c.info.is_text):
            posterior = component.posterior
            kind = type(posterior) if posterior.variable_spec else component.name
            key = kind, separates_words and component.info.is_text
            members.setdefault(key, []).append(GroupMember(component, posterior, slice(None)))
        groups = []
        used_prefixes = {"class", LABEL}
        for group_members in members.values():
            stem = _get_prefix(group_members[0].component)
            candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
            used_prefixes.add(prefix := next(c for c in candidates if c not in used_prefixes))
            groups.append(VariableGroup(prefix, group_members))
        return cls(build_coordinate(model.classes), model.class_prior, groups)

    @property
    def has_class_variable(self) -> bool:
        """Whether the class probabilities are unknown."""
        return not self.class_prior.is_fixed and len(self.classes) > 1

    @cached_property
    def coords(self) -> dict[str, np.ndarray]:
        return {"class": self.classes} | {d: c for g in self.groups for d, c in g.coords.items()}

    @cached_property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """By variable name."""
        dims = {name: dims for group in self.groups for name, dims in group.dims.items()}
        return {CLASS_PROBABILITY: ("class",), **dims} if self.has_class_variable else dims

    @cached_property
    def parameter_count(self) -> int:
        """The number of values in one draw."""
        sizes = (math.prod(shape) for group in self.groups for shape in group.shapes.values())
        return len(self.classes) * self.has_class_variable + sum(sizes)

    def get_shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.coords[dim]) for dim in self.dims[name])

    def without_data(self) -> Self:
        """Return the schema of the prior."""
        groups = [
            replace(
                g, members=[replace(m, posterior=m.posterior.without_data()) for m in g.members]
            )
            for g in self.groups
        ]
        class_prior = replace(self.class_prior, counts=np.zeros(len(self.classes)))
        return replace(self, class_prior=class_prior, groups=groups)

    def sample_variables(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        """Return independent posterior draws."""
        variables = {}
        if self.has_class_variable:
            log_probabilities = self.class_prior.sample_log_probabilities(rng, draw_count)
            variables[CLASS_PROBABILITY] = np.maximum(np.exp(log_probabilities), 1e-300)
        for group in self.groups:
            parameters = group.posterior.sample_parameters(rng, draw_count)
            variables |= group.name_variables(group.posterior.to_variables(parameters))
        return variables

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        """Return each variable's log prior density by element, in the shape of its draws."""
        densities = {}
        if self.has_class_variable:
            dirichlet = self.class_prior.build_posterior()
            draws = {"probability": variables[CLASS_PROBABILITY]}
            densities[CLASS_PROBABILITY] = dirichlet.compute_log_prior(draws)["probability"]
        for group in self.groups:
            draws = group.get_parameters(variables)
            densities |= group.name_variables(group.posterior.compute_log_prior(draws))
        return densities

    def to_parameter_sets(self, variables: Arrays, draw_count: int) -> ParameterSets:
        """Split draws of all variables by component."""
        if self.has_class_variable:
            class_probabilities = variables[CLASS_PROBABILITY]
        else:
            class_probabilities = np.tile(self.class_prior.mean, (draw_count, 1))
        pairs = (pair for group in self.groups for pair in group.split_variables(variables))
        return ParameterSets(class_probabilities, dict(pairs))


def _get_prefix(component: Component) -> str:
    if spec := component.posterior.variable_spec:
        return spec.prefix
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(component.family).__name__).lower()


def _get_sort_key(component: Component) -> tuple[int, str]:
    """The order of the variables does not depend on the order of the columns."""
    return get_args(FeatureKind.__value__).index(component.info.kind), _get_prefix(component)


def _concatenate_posteriors(posteriors: Sequence[Posterior]) -> Posterior:
    if len(posteriors) == 1:
        return posteriors[0]
    family = posteriors[0].family
    infos = [posterior.info for posterior in posteriors]
    labels = [label for info in infos for label in info.feature_labels]
    if infos[0].kind == "tokens":  # Each vocabulary remains a simplex of its own.
        categories = [info.feature_labels for info in infos]
    else:
        categories = [values for info in infos for values in info.categories or ()]
    return family.compute_posterior(
        _concatenate_arrays([p.statistics for p in posteriors], family.statistics_specs),
        _concatenate_arrays([p.prior for p in posteriors], family.prior_specs),
        FeatureInfo(infos[0].kind, labels, labels, categories or None),
    )


def _concatenate_arrays(parts: Sequence[Arrays], specs: ArraySpecs) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in specs}
