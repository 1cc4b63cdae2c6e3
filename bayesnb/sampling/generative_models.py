"""Generative models whose parameters come from stored posterior draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnb.data.chunks import EncodedTable
from bayesnb.families.categorical import CategoricalDistribution
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.generative_model import ClassDistributions, GenerativeModel
from bayesnb.model.imputation import Imputer
from bayesnb.sampling.draws import select_draws
from bayesnb.sampling.fixed_parameters import FixedParameterScorer, ParameterSets
from bayesnb.sampling.group_mixture import GroupMixture, GroupScorer
from bayesnb.sampling.parameter_mixture import ParameterMixture
from bayesnb.sampling.strength_mixture import StrengthMixture, scale_priors

_MAX_SET_COUNT, _MAX_VALUE_COUNT = 4096, 2**22


def build_generative_model(model: FittedModel) -> GenerativeModel:
    """Return the generative model of a mixture over draws."""
    combination = model.combination
    if isinstance(combination, StrengthMixture):
        return _StrengthDraws(model, strengths=combination)
    if isinstance(combination, GroupMixture):
        return _GroupDraws(model, mixture=combination)
    if type(combination) is not ParameterMixture:
        raise ValueError(
            "Generating values requires a model without a log_likelihood function, which gives "
            "only a density. Use pm.sample_posterior_predictive on the PyMC model."
        )
    return _ParameterDraws(model, draws=combination.draws)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ParameterDraws(GenerativeModel):
    draws: ParameterSets

    def _fix_parameters(self, sets: ParameterSets) -> ClassDistributions:
        fixed = FixedParameterScorer.from_parameter_sets(
            self.class_prior, self.model.components, sets
        )
        return ClassDistributions(np.exp(fixed.log_class_probabilities), fixed.distributions)

    def build_predictive(self) -> ClassDistributions:
        return self._fix_parameters(self.draws)

    def sample_likelihood(self, rng: np.random.Generator) -> ClassDistributions:
        index = rng.integers(len(self.draws), size=1)
        return self._fix_parameters(self.draws.apply_function(lambda values: values[index]))

    def build_mean_likelihood(self) -> ClassDistributions:
        return self._fix_parameters(self.draws.apply_function(lambda v: v.mean(0, keepdims=True)))


@dataclass(frozen=True, eq=False, kw_only=True)
class _StrengthDraws(GenerativeModel):
    """Its mean likelihood is that of the median strengths."""

    strengths: StrengthMixture

    @property
    def draw_count(self) -> int:
        return len(next(iter(self.strengths.relative_strengths.values())))

    def _select_draw(self, index: int) -> GenerativeModel:
        strengths = select_draws(self.strengths.relative_strengths, index)
        components = scale_priors(self.model.components, strengths)
        return GenerativeModel(replace(self.model, components=components))

    def build_predictive(self) -> ClassDistributions:
        """Stack the draws' priors on the class axis."""
        draws = [self._select_draw(index).model.components for index in range(self.draw_count)]
        class_indices = np.tile(np.arange(len(self.model.classes)), self.draw_count)
        posteriors = {}
        for index, (name, posterior) in enumerate(self.posteriors.items()):
            stacked = posterior.select_classes(class_indices)
            by_class = (
                n for n, spec in posterior.family.prior_specs.items() if "class" in spec.dims
            )
            prior = {n: np.concatenate([draw[index].prior[n] for draw in draws]) for n in by_class}
            posteriors[name] = stacked.with_prior(stacked.prior | prior)
        predictives = {name: p.get_distribution("predictive") for name, p in posteriors.items()}
        probabilities = np.tile(self.class_prior.mean, (self.draw_count, 1))
        return ClassDistributions(probabilities, predictives, posteriors)

    def sample_likelihood(self, rng: np.random.Generator) -> ClassDistributions:
        return self._select_draw(int(rng.integers(self.draw_count))).sample_likelihood(rng)


@dataclass(frozen=True, eq=False, kw_only=True)
class _GroupDraws(GenerativeModel):
    """Its sets are by group, and then those of a new group, which no simulated row is in."""

    mixture: GroupMixture

    @property
    def block_count(self) -> int:
        return self.mixture.group_count + 1

    def _fix_parameters(
        self,
        select: Callable[[np.ndarray], np.ndarray],
        get_shared: Callable[[Any], dict[str, np.ndarray]],
    ) -> ClassDistributions:
        """`select` reduces each block's draws, and `get_shared` gives a posterior's parameters."""
        mixture, class_count = self.mixture, len(self.model.classes)

        def select_blocks(values: np.ndarray) -> np.ndarray:
            blocks = values.reshape(-1, mixture.draw_count, *values.shape[1:])[: self.block_count]
            return np.concatenate(list(map(select, blocks)))

        sets, group_component = (
            mixture.draws.apply_function(select_blocks),
            mixture.get_group_component(self.model),
        )
        pooled = [c for c in self.model.components if c.name in sets.variables]
        fixed = FixedParameterScorer.from_parameter_sets(self.class_prior, pooled, sets)
        distributions, set_count = dict(fixed.distributions), len(sets) // self.block_count
        for name in sorted(self.posteriors.keys() - {*distributions, group_component.name}):
            parameters = get_shared(self.posteriors[name])
            distributions[name] = self.posteriors[name].build_distribution(
                {n: np.concatenate([*v] * (len(sets) // len(v))) for n, v in parameters.items()}
            )
        groups = np.arange(self.block_count).repeat(set_count)
        table = np.where(groups[:, None] == np.arange(mixture.group_count), 0.0, -np.inf)
        distributions[group_component.name] = CategoricalDistribution(
            table.repeat(class_count, axis=0), np.array([0, mixture.group_count])
        )
        sizes = np.append(group_component.statistics["count"].sum(axis=0), 0.0)
        weights = (sizes / sizes.mean())[groups, None]
        return ClassDistributions(weights * np.exp(fixed.log_class_probabilities), distributions)

    def _sample_sets(self, rng: np.random.Generator, count: int) -> ClassDistributions:
        indices = rng.integers(self.mixture.draw_count, size=count)
        return self._fix_parameters(lambda v: v[indices], lambda p: p.sample_parameters(rng, count))

    def build_predictive(self) -> ClassDistributions:
        size = self.block_count * self.model.scorer.parameter_count
        count = min(_MAX_SET_COUNT // self.block_count, _MAX_VALUE_COUNT // size)
        return self._sample_sets(np.random.default_rng(0), max(count, 1))

    def sample_likelihood(self, rng: np.random.Generator) -> ClassDistributions:
        return self._sample_sets(rng, 1)

    def build_mean_likelihood(self) -> ClassDistributions:
        return self._fix_parameters(
            lambda values: values.mean(axis=0, keepdims=True),
            lambda p: {name: v[None] for name, v in p.get_point_estimate("mean").items()},
        )

    def compute_mean_totals(self, component: Component) -> np.ndarray:
        return np.tile(super().compute_mean_totals(component), self.block_count)

    def iterate_substitutes(self, component: Component) -> Iterator[tuple[Any, np.ndarray | None]]:
        for mask, matrix in super().iterate_substitutes(component):
            yield mask, None if matrix is None else np.kron(np.eye(self.block_count), matrix)


def condition_on_groups(imputer: Imputer) -> Imputer:
    """Treat each pair of a group and a class as a class. A missing group stays missing."""
    model = imputer.generative.model
    if not isinstance(scorer := model.scorer, GroupScorer):
        return imputer
    group_count, (row_count, class_count) = (
        scorer.mixture.group_count,
        imputer.class_probabilities.shape,
    )
    chunk = EncodedTable(imputer.table, [scorer.group_component.encoder]).to_chunk()
    groups = scorer.read_group_indices(chunk, group_count)[imputer.row_indices]
    probabilities = np.zeros((row_count, group_count + 1, class_count))
    probabilities[np.arange(row_count), groups] = imputer.class_probabilities
    return replace(
        imputer,
        class_probabilities=probabilities.reshape(row_count, (group_count + 1) * class_count),
        blocks=[pair for pair in imputer.blocks if pair[0] is not scorer.group_component],
    )
