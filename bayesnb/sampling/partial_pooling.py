"""Partial pooling over groups: from a model's links to a mixture and a tree."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import ndtri

from bayesnb._utils.arrays import to_object_array
from bayesnb._utils.caller_warning import warn_caller
from bayesnb._utils.formatting import format_list
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.progress import track_progress
from bayesnb._utils.records import Arrays
from bayesnb.families.links import Link, LinkLikelihood
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.convergence import MIN_DRAW_COUNT, validate_convergence
from bayesnb.sampling.coordinates import build_coordinate, build_dataset
from bayesnb.sampling.draws import (
    DrawPart,
    check_draw_memory,
    check_draw_size,
    compute_in_batches,
    select_draws,
    select_thinned_indices,
)
from bayesnb.sampling.fixed_parameters import CLASS_PROBABILITY
from bayesnb.sampling.group_mixture import GroupMixture
from bayesnb.sampling.grouping import GroupedRows
from bayesnb.sampling.labeled_rows import Likelihood, TrainingRows
from bayesnb.sampling.random_effects import EffectDraws, sample_effects
from bayesnb.sampling.selection import Selection
from bayesnb.sampling.variables import VariableGroup, VariableSchema

GROUP_DIM = "group"
SCALE_SUFFIXES = "_effect_sd", "_interaction_sd"
_THINNINGS = 1, 6
"""Sweeps for each draw, in the first run and in a second one if that has not converged."""
_CONVERGENCE_REMEDY = "Increase draws and tune, or use less extreme priors."


@dataclass(frozen=True)
class SamplerOptions:
    chain_count: int
    draws_per_chain: int
    tune_count: int
    mixture_size: int
    max_gigabytes: float

    @property
    def draw_count(self) -> int:
        return self.chain_count * self.draws_per_chain


@dataclass(frozen=True, eq=False)
class _NamedLink:
    prefix: str
    link: Link

    @property
    def name(self) -> str:
        return f"{self.prefix}_{self.link.parameter}"

    @property
    def has_interactions(self) -> bool:
        return self.link.likelihood.total.shape[1] > 1

    def build_variables(self, *arguments: Any) -> Arrays:
        """Call `Link.build_variables`. The class probabilities lose their single class."""
        variables = self.link.build_variables(*arguments)
        if self.name == CLASS_PROBABILITY:
            return {self.name: variables["probability"][..., 0, :]}
        return {f"{self.prefix}_{parameter}": values for parameter, values in variables.items()}


@dataclass(frozen=True, eq=False)
class PooledModel:
    rows: GroupedRows
    schema: VariableSchema
    links: list[_NamedLink]

    @classmethod
    def from_rows(cls, rows: GroupedRows) -> Self:
        schema = VariableSchema.from_model(rows.model, separates_words=True)
        links = [_NamedLink("class", link) for link in rows.build_class_links()]
        shared_columns: list[Any] = []
        for group in schema.groups:
            if group_links := _build_links(rows, group):
                links += [_NamedLink(group.prefix, link) for link in group_links]
            else:
                shared_columns += [c for m in group.members for c in m.component.columns]
        if not links:
            raise ValueError(
                "The model must have a parameter that can vary by group; got fixed class "
                "probabilities, and no column whose family supports pooling."
            )
        if shared_columns:
            warn_caller(
                f"All groups share the parameters of {format_list(shared_columns)}, because "
                "their families do not support pooling over groups."
            )
        return cls(rows, schema, links)

    @cached_property
    def _pooled_schema(self) -> VariableSchema:
        prefixes = {link.prefix for link in self.links}
        return replace(self.schema, groups=[g for g in self.schema.groups if g.prefix in prefixes])

    @cached_property
    def _shared_schema(self) -> VariableSchema:
        groups = [g for g in self.schema.groups if g not in self._pooled_schema.groups]
        fixed = replace(self.schema.class_prior, fixed_probabilities=self.schema.class_prior.mean)
        return replace(self.schema, class_prior=fixed, groups=groups)

    def sample_posterior(
        self,
        options: SamplerOptions,
        selection: Selection,
        likelihood: Likelihood | None,
        rng: np.random.Generator,
    ) -> tuple[FittedModel, xr.DataTree]:
        """Return the model that predicts by group, and the tree of the selected parameters."""
        self._check_memory(options, selection)
        if likelihood and not self._has_memory_for_rows(options):
            likelihood = None
        start_time = time.perf_counter()
        for thinning in _THINNINGS:
            draws, acceptance_rates = self._run_sampler(options, thinning, rng)
            population, by_group = self._build_variables(draws)
            all_columns = Selection.from_arguments(self.schema, None, 0)
            posterior = self._build_posterior(population, by_group, draws, all_columns, options)
            statistics = {"acceptance_rate": acceptance_rates}
            groups = {"sample_stats": build_dataset(statistics, {}, {}, options.chain_count)}
            try:
                tree = xr.DataTree.from_dict(groups | {"posterior": posterior})
                validate_convergence(tree, _CONVERGENCE_REMEDY)
                break
            except ValueError:
                if thinning == _THINNINGS[-1] or options.draws_per_chain < MIN_DRAW_COUNT:
                    raise
        attributes = {
            "method": "gibbs",
            "thinning": thinning,
            "sampling_time": time.perf_counter() - start_time,
        }
        shared, row_groups = self._evaluate_draws(
            population, by_group, selection, likelihood, options, rng
        )
        posterior = self._build_posterior(population, by_group, draws, selection, options, shared)
        groups |= row_groups | {"posterior": posterior.assign_attrs(attributes)}
        mixture = self._build_mixture(draws, options, rng)
        model = self.rows.model
        components = (*model.components, self.rows.group_component)
        return (
            replace(model, components=components, combination=mixture),
            xr.DataTree.from_dict(groups),
        )

    def _check_memory(self, options: SamplerOptions, selection: Selection) -> None:
        size = (self.rows.group_count + 3) * self._pooled_schema.parameter_count
        size += selection.parameter_count
        remedy = "Request fewer draws or words, or fit the model to fewer columns or categories."
        part = DrawPart.from_parameters(size)._replace(remedy=remedy)
        check_draw_size([part], options.draw_count, options.max_gigabytes)
        check_draw_memory(options.draw_count, size, 4, remedy)

    def _has_memory_for_rows(self, options: SamplerOptions) -> bool:
        """Warn instead of raising, because X is required and predictions need none of this."""
        draw_count, row_count = options.draw_count, self.rows.table.row_count
        remedy = "So tree_ has no log_likelihood. Request fewer draws, or pass likelihood=None."
        by_row = DrawPart(12.0 * row_count, f"for each of {row_count:,} rows", remedy)
        shared = DrawPart.from_parameters(self._shared_schema.parameter_count)._replace(
            remedy=remedy
        )
        try:
            check_draw_size([by_row, shared], draw_count, options.max_gigabytes)
            description = f"{draw_count:,} draws {by_row.description}"
            check_available_memory(2 * draw_count * by_row.byte_count, description, remedy)
        except MemoryError as error:
            warn_caller(str(error))
            return False
        return True

    def _run_sampler(
        self, options: SamplerOptions, thinning: int, rng: np.random.Generator
    ) -> tuple[dict[_NamedLink, EffectDraws], np.ndarray]:
        """Sample the links of one kind together."""
        batches = defaultdict[tuple[type[LinkLikelihood], bool], list[_NamedLink]](list)
        for named in self.links:
            batches[type(named.link.likelihood), named.has_interactions].append(named)
        draws, rates = {}, []
        for (kind, has_interactions), links in track_progress(batches.items(), len(batches)):
            likelihood = kind.concatenate([named.link.likelihood for named in links])
            counts = (
                options.chain_count,
                options.draws_per_chain,
                options.tune_count * thinning,
                thinning,
            )
            result, rate = sample_effects(likelihood, has_interactions, *counts, rng)
            rates.append(rate)
            start = 0
            for named in links:
                stop = start + named.link.likelihood.total.shape[-1]
                draws[named], start = result.select_elements(slice(start, stop)), stop
        return {named: draws[named] for named in self.links}, np.mean(rates, axis=0)

    def _build_variables(self, draws: dict[_NamedLink, EffectDraws]) -> tuple[Arrays, Arrays]:
        """Return the population's variables, and those with a group axis after the draws."""
        population: Arrays = {}
        by_group: Arrays = {}
        for named, link_draws in draws.items():
            population |= named.build_variables(link_draws.population, link_draws.variance)
            by_group |= named.build_variables(link_draws.cells, None)
        return population, by_group

    def _build_posterior(
        self,
        population: Arrays,
        by_group: Arrays,
        draws: dict[_NamedLink, EffectDraws],
        selection: Selection,
        options: SamplerOptions,
        shared: Arrays | None = None,
    ) -> xr.Dataset:
        variables = selection.select_values(population) | (shared or {})
        dims = dict(selection.dims)
        coords = {d: selection.coords[d] for name in variables for d in dims[name]}
        (labels,) = self.rows.group_component.info.categories or ()
        coords[GROUP_DIM] = build_coordinate(_to_label_array(labels))
        for named, link_draws in draws.items():
            if (name := named.name) not in variables:
                continue
            values = by_group[name]
            values = selection.select_values({name: values.reshape(-1, *values.shape[2:])})[name]
            variables[f"group_{name}"] = values.reshape(-1, len(labels), *values.shape[1:])
            dims[f"group_{name}"] = (GROUP_DIM, *dims[name])
            dim, positions = dims[name][-1], named.link.positions
            element_labels = self.schema.coords[dim][... if positions is None else positions]
            is_selected = np.isin(element_labels, coords[dim])
            if positions is not None:
                dim = f"{named.prefix}_logit"
                coords[dim] = element_labels[is_selected]
            scales = (link_draws.scales * named.link.unit)[..., is_selected]
            for index, suffix in enumerate(SCALE_SUFFIXES[: 1 + named.has_interactions]):
                variables[name + suffix], dims[name + suffix] = scales[:, index], (dim,)
        return build_dataset(variables, dims, coords, options.chain_count)

    def _evaluate_draws(
        self,
        population: Arrays,
        by_group: Arrays,
        selection: Selection,
        likelihood: Likelihood | None,
        options: SamplerOptions,
        rng: np.random.Generator,
    ) -> tuple[Arrays, dict[str, xr.Dataset]]:
        """Return exact draws of the selected shared variables, and the groups that are by row."""
        parts = list(self._split_training_rows(likelihood)) if likelihood else []
        row_count = self.rows.table.row_count if parts else 0

        log_likelihood = np.empty((options.draw_count, row_count))
        labels = np.empty((options.draw_count, row_count), np.int32)

        selection = replace(selection, schema=self._shared_schema)
        selection = selection if parts else selection.select_marginal()

        def compute_batch(draw_slice: slice) -> Arrays:
            size = draw_slice.stop - draw_slice.start
            shared = selection.schema.sample_variables(rng, size)
            variables = shared | select_draws(population, draw_slice)
            for group, (positions, rows) in enumerate(parts):
                group_variables = {
                    name: values[draw_slice, group] for name, values in by_group.items()
                }
                sets = self.schema.to_parameter_sets(variables | group_variables, size)
                index = draw_slice, positions
                log_likelihood[index], labels[index] = rows.evaluate_draws(sets, rng)
            return selection.select_values(shared)

        size = selection.schema.parameter_count + max((len(p) for p, _ in parts), default=0)
        results = compute_in_batches(compute_batch, options.draw_count, size)
        if likelihood is None:
            return results, {}
        model, rows = self.rows.model, self.rows
        whole = TrainingRows(model, model.encode_table(rows.table), rows.row_weights, likelihood)
        return results, whole.build_groups(log_likelihood, labels, options.chain_count)

    def _split_training_rows(
        self, likelihood: Likelihood
    ) -> Iterator[tuple[np.ndarray, TrainingRows]]:
        model, rows = self.rows.model, self.rows
        order = np.argsort(rows.group_indices, kind="stable")
        for positions in np.split(order, np.bincount(rows.group_indices).cumsum()[:-1]):
            table = model.encode_table(rows.table.take_rows(positions))
            yield positions, TrainingRows(model, table, rows.row_weights[positions], likelihood)

    def _build_mixture(
        self,
        draws: dict[_NamedLink, EffectDraws],
        options: SamplerOptions,
        rng: np.random.Generator,
    ) -> GroupMixture:
        """Lay out the blocks of `GroupMixture`."""
        indices = select_thinned_indices(options.draw_count, options.mixture_size)
        variables: Arrays = {}
        for named, link_draws in draws.items():
            population, scales = link_draws.population[indices], link_draws.scales[indices]
            variance = None if link_draws.variance is None else link_draws.variance[indices]
            new = population + scales[:, :1] * _sample_stratified_normals(scales[:, :1].shape, rng)
            new += scales[:, 1:] * _sample_stratified_normals(population.shape, rng)
            blocks = [
                named.build_variables(eta, variance)
                for eta in (*link_draws.cells[indices].swapaxes(0, 1), new, new, population)
            ]
            if variance is not None:
                effect_variance = (scales**2).sum(axis=1, keepdims=True)
                blocks[-2] = named.build_variables(population, variance, effect_variance)
            variables |= {name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]}
        sets = self._pooled_schema.to_parameter_sets(variables, len(indices) * len(blocks))
        return GroupMixture(self.rows.group_component.name, sets, self.rows.group_count)


def _build_links(rows: GroupedRows, group: VariableGroup) -> list[Link]:
    """A vocabulary is shared, because its draws by group would not fit in memory."""
    components = [member.component for member in group.members]
    if any(c.info.is_vocabulary for c in components):
        return []
    parts = list(map(rows.compute_group_statistics, components))
    statistics = {name: np.concatenate([p[name] for p in parts], axis=-1) for name in parts[0]}
    links = group.posterior.build_links(statistics)
    return links if all(link.likelihood.total.size for link in links) else []


def _to_label_array(labels: Any) -> np.ndarray:
    """Keep the type of numbers, so that they select by value."""
    is_numeric = all(isinstance(label, int | float) for label in labels)
    return np.array(labels) if is_numeric else to_object_array(labels)


def _sample_stratified_normals(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return a Latin hypercube along the first axis."""
    levels = (np.arange(shape[0]) + 0.5) / shape[0]
    return ndtri(levels)[rng.random(shape).argsort(axis=0)]
