"""A hierarchical model whose priors have unknown strengths, with the parameters integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy  # It imports scipy.stats on first use.
import xarray as xr

from bayesnb._utils.caller_warning import warn_caller
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.records import Arrays
from bayesnb.families.sampling_protocol import Tensor
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.coordinates import build_dataset, format_coordinate, make_unique
from bayesnb.sampling.datatree import DataTreeBuilder
from bayesnb.sampling.draws import select_thinned_indices
from bayesnb.sampling.strength_mixture import StrengthMixture, get_strength_indices, scale_priors
from bayesnb.sampling.variables import VariableGroup, VariableSchema

LOG_STRENGTH_SD = 2.0
"""Of the hyperprior, which puts 95% within a factor of 50 of its median."""
_COPY_COUNT = 8  # The prior, posterior and lookup tables of each draw in the mixture.
_CONVERGENCE_REMEDY = "Increase draws and tune (both default to 1000), or pass target_accept=0.99."


@dataclass(frozen=True, eq=False)
class HierarchicalModel:
    """The strengths of all components form one vector, in the order of the variables."""

    model: FittedModel
    """With the learned priors at a strength of 1."""
    median_strengths: np.ndarray
    """Of the hyperprior."""
    strength_indices: dict[str, np.ndarray]
    """By the name of a component whose prior is learned, where its strengths are in the vector."""

    @classmethod
    def from_model(cls, model: FittedModel, pooling: bool) -> Self:
        components = {c.name: c for c in model.components}
        medians = np.zeros(0)
        indices = {}
        for group in VariableSchema.from_model(model).groups:
            for component in (member.component for member in group.members):
                positions = get_strength_indices(component.info)
                if normalized := component.posterior.build_hierarchical_prior(pooling, positions):
                    prior, component_medians = normalized
                    components[component.name] = replace(component, prior=prior)
                    indices[component.name] = len(medians) + np.arange(len(component_medians))
                    medians = np.append(medians, component_medians)
        fixed_names = [name for name in components if name not in indices]
        if not indices:
            raise ValueError(
                "The model has no prior whose strength can be learned; its components are "
                f"{fixed_names}." + ("" if pooling else " For numeric columns, use pooling=True.")
            )
        if pooling and fixed_names:
            warn_caller(
                f"The priors of the components {fixed_names} are held fixed, because their "
                "families do not support pooling."
            )
        return cls(replace(model, components=tuple(components.values())), medians, indices)

    @cached_property
    def schema(self) -> VariableSchema:
        return VariableSchema.from_model(self.model)

    def _is_learned(self, group: VariableGroup) -> bool:
        return group.members[0].component.name in self.strength_indices

    def _get_position_indices(self, group: VariableGroup) -> np.ndarray:
        """Return the strength's index for each position on the last axis of the group's prior."""
        parts = []
        for member in group.members:
            indices = self.strength_indices[member.component.name]
            info = member.posterior.info
            indices = indices if info.is_vocabulary else indices[member.feature_indices]
            parts.append(indices[get_strength_indices(info)])
        return np.concatenate(parts)

    def compute_pymc_log_marginal_likelihood(self, strengths: Tensor) -> Tensor:
        """Return the log marginal likelihood given the vector of strengths, up to a constant."""
        terms = []
        for group in filter(self._is_learned, self.schema.groups):
            indices = self._get_position_indices(group)
            start = int(indices[0])
            stop = int(indices[-1]) + 1
            compute_term = group.posterior.compute_pymc_log_marginal_likelihood
            terms.append(compute_term(strengths[start:stop], indices - start))
        return sum(terms)

    def sample_variables(
        self, schema: VariableSchema, strengths: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Return one exact draw of `schema`'s variables for each vector of strengths."""
        draw_count = len(strengths)
        class_count = len(schema.classes)
        fixed_groups = [group for group in schema.groups if not self._is_learned(group)]
        variables = replace(schema, groups=fixed_groups).sample_variables(rng, draw_count)
        for group in filter(self._is_learned, schema.groups):
            # Each pair of a draw and a class acts as a class.
            posterior = group.posterior.select_classes(np.tile(np.arange(class_count), draw_count))
            multipliers = strengths.repeat(class_count, axis=0)[
                :, self._get_position_indices(group)
            ]
            posterior = posterior.with_prior(posterior.scale_hierarchical_prior(multipliers))
            draws = group.name_variables(
                posterior.to_variables(posterior.sample_parameters(rng, 1))
            )
            variables |= {n: v.reshape(-1, class_count, *v.shape[2:]) for n, v in draws.items()}
        return variables

    def build_mixture(self, strengths: np.ndarray) -> FittedModel:
        """Return the model that mixes over the rows of `strengths`."""
        medians = np.median(strengths, axis=0)
        by_name = self.strength_indices.items()
        return replace(
            self.model,
            components=scale_priors(self.model.components, {n: medians[i] for n, i in by_name}),
            combination=StrengthMixture({n: strengths[:, i] / medians[i] for n, i in by_name}),
        )

    def build_strength_dataset(self, values: np.ndarray, chain_count: int) -> xr.Dataset:
        """Return a variable for each group, from an array of draws × strengths."""
        variables = {}
        dims = {}
        coords = {}
        for group in filter(self._is_learned, self.schema.groups):
            name = f"{group.prefix}_{group.posterior.strength_name}"
            dim = f"{group.prefix}_group"
            labels = []
            for info in (member.posterior.info for member in group.members):
                if info.is_vocabulary:
                    column_range = dict.fromkeys([info.columns[0], info.columns[-1]])
                    labels.append(" to ".join(map(format_coordinate, column_range)))
                else:
                    labels += map(format_coordinate, info.feature_labels)
            variables[name] = values[:, np.unique(self._get_position_indices(group))]
            dims[name] = (dim,)
            coords[dim] = make_unique(labels)
        return build_dataset(variables, dims, coords, chain_count)

    def sample_posterior(
        self, builder: DataTreeBuilder, mixture_size: int, seed: int, nuts_options: dict[str, Any]
    ) -> tuple[FittedModel, xr.DataTree]:
        """Sample the strengths by NUTS, and return the mixture over some of them, and the tree."""
        mixed_indices = select_thinned_indices(builder.draw_count, mixture_size)
        check_available_memory(
            8.0 * _COPY_COUNT * len(mixed_indices) * self.schema.parameter_count,
            f"{len(mixed_indices):,} components of {self.schema.parameter_count:,} parameters",
            "Request fewer components.",
        )
        import pymc as pm

        from bayesnb.sampling.nuts import run_nuts

        with pm.Model() as collapsed_model:
            log_strengths = pm.Normal(
                "log_strength", np.log(self.median_strengths), LOG_STRENGTH_SD
            )
            log_density = self.compute_pymc_log_marginal_likelihood(pm.math.exp(log_strengths))
            pm.Potential("marginal_likelihood", log_density)
        result = run_nuts(collapsed_model, builder, seed, nuts_options, _CONVERGENCE_REMEDY)
        strengths = np.exp(result.variables["log_strength"])
        rng = np.random.default_rng(seed)
        groups = builder.build_groups(
            lambda draw_slice: self.sample_variables(builder.schema, strengths[draw_slice], rng),
            rng,
        )
        posterior = self.build_strength_dataset(strengths, builder.chain_count)
        groups["posterior"] = posterior.merge(groups["posterior"], join="exact").assign_attrs(
            method="nuts", sampling_time=result.sampling_time
        )
        groups["sample_stats"] = result.sample_stats
        if builder.training_rows:  # Only the top level of a hierarchy is the user's assumption.
            hyperprior = scipy.stats.lognorm(LOG_STRENGTH_SD, scale=self.median_strengths)
            for name, values in (
                ("prior", hyperprior.rvs(strengths.shape, rng)),
                ("log_prior", hyperprior.logpdf(strengths)),
            ):
                groups[name] = self.build_strength_dataset(values, builder.chain_count)
        return self.build_mixture(strengths[mixed_indices]), xr.DataTree.from_dict(groups)
