"""A mixture's parameters as posteriors of stored draws, for tables and plots."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy  # It imports scipy.stats on first use.
from scipy.special import expit, logit, ndtr

from bayesnb._utils.records import Arrays
from bayesnb.families import Distribution, Posterior
from bayesnb.families.base import PointEstimate
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel, Product
from bayesnb.sampling.draws import summarize_draws
from bayesnb.sampling.fixed_parameters import ParameterSets
from bayesnb.sampling.group_mixture import POPULATION, GroupMixture
from bayesnb.sampling.parameter_mixture import ParameterMixture
from bayesnb.sampling.strength_mixture import StrengthMixture, scale_priors

_DRAW_COUNT, _MAX_VALUE_COUNT = 4000, 2**24
_GRID_SIZE = 400


@dataclass(frozen=True, eq=False)
class EmpiricalPosterior(Posterior):
    """Equally probable draws. It has no predictive and no marginal likelihood."""

    source: Posterior
    """The conjugate posterior, which defines the likelihood and the MLE."""
    draws: Arrays
    """By parameter, draws × classes × ...."""

    @classmethod
    def from_draws(cls, source: Posterior, draws: Arrays) -> Self:
        return cls(source.family, source.statistics, source.prior, source.info, source, draws)

    @property
    def is_factorized(self) -> bool:
        return False

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        if estimate == "mle":
            return self.source.get_point_estimate("mle")
        return {n: summarize_draws(v, estimate)[0] for n, v in self.draws.items()}

    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        """Return equally spaced draws, so that those of different groups belong together."""
        return {n: v[np.arange(draw_count) * len(v) // draw_count] for n, v in self.draws.items()}

    def compute_quantiles(self, level: float) -> Arrays:
        return {name: np.quantile(values, level, axis=0) for name, values in self.draws.items()}

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        return self.source.tabulate_parameters(parameters)

    def select_classes(self, class_indices: np.ndarray) -> Posterior:
        draws = {name: values[:, class_indices] for name, values in self.draws.items()}
        return self.from_draws(self.source.select_classes(class_indices), draws)

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any]:
        class_draws = self.tabulate_parameters(
            {n: v[:, class_index] for n, v in self.draws.items()}
        )
        return {n: _estimate_density(v[:, position]) for n, v in class_draws.items() if v.ndim == 2}

    def build_distribution(self, parameters: Arrays) -> Distribution:
        return self.source.build_distribution(parameters)

    def build_predictive(self) -> Distribution:
        raise NotImplementedError("Draws have no closed-form predictive.")

    def compute_log_marginal_likelihood(self) -> np.ndarray:
        raise NotImplementedError("Draws have no closed-form marginal likelihood.")


def _estimate_density(draws: np.ndarray) -> Any:
    """Return a Gaussian kernel estimate, on a scale that keeps the draws' bounds."""
    forward: Any = np.asarray
    inverse: Any = np.asarray
    if draws.min() > 0:
        forward, inverse = (logit, expit) if draws.max() < 1 else (np.log, np.exp)
    values = forward(draws)
    bandwidth = scipy.stats.iqr(values) * len(values) ** -0.2 or 1e-9 * (1 + abs(values[0]))
    low, high = np.quantile(values, [0.001, 0.999])
    grid = np.linspace(low - 3 * bandwidth, high + 3 * bandwidth, _GRID_SIZE)
    edges, indices = np.unique(inverse(grid), return_index=True)
    cumulative = ndtr((grid[indices, None] - values) / bandwidth).mean(axis=1)
    return scipy.stats.rv_histogram((np.diff(cumulative), edges), density=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class _EmpiricalComponent(Component):
    source: Component
    draws: ParameterSets | StrengthMixture

    @cached_property
    def posterior(self) -> Posterior:
        """It is lazy, because most callers need one column."""
        source = self.source
        if isinstance(self.draws, ParameterSets):
            parameters = source.posterior.from_variables(self.draws.variables[self.name])
            return EmpiricalPosterior.from_draws(source.posterior, parameters)
        strengths, rng = self.draws.relative_strengths[self.name], np.random.default_rng(0)
        size = sum(values.size for values in source.posterior.get_point_estimate("mean").values())
        count = max(min(_DRAW_COUNT, _MAX_VALUE_COUNT // size) // len(strengths), 1)
        parts = [
            scale_priors([source], {self.name: draw_strengths})[0].posterior.sample_parameters(
                rng, count
            )
            for draw_strengths in strengths
        ]
        parameters = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return EmpiricalPosterior.from_draws(source.posterior, parameters)


@dataclass(frozen=True, kw_only=True)
class _EmpiricalClassPrior(ClassPrior):
    draws: np.ndarray

    def build_posterior(self) -> Posterior:
        draws = {"probability": self.draws[:, None]}
        return EmpiricalPosterior.from_draws(super().build_posterior(), draws)


def build_empirical_model(model: FittedModel, block_index: int = POPULATION) -> FittedModel:
    """Return a model whose posteriors are those of a mixture. It does not predict.

    `block_index` selects the draws of a `GroupMixture`.
    """
    mixture, prior, components = model.combination, model.class_prior, model.components
    draws: ParameterSets | StrengthMixture
    if isinstance(mixture, StrengthMixture):
        draws, names = mixture, set(mixture.relative_strengths)
    else:
        assert isinstance(mixture, GroupMixture | ParameterMixture)
        draws = mixture.draws
        if isinstance(mixture, GroupMixture):
            draws = mixture.get_draws(block_index)
            components = tuple(c for c in components if c.name != mixture.component_name)
        names = set(draws.variables)
        prior = _EmpiricalClassPrior(
            prior.counts, prior.alpha, prior.fixed_probabilities, draws=draws.class_probabilities
        )

    def convert_component(component: Component) -> Component:
        values = (getattr(component, field.name) for field in fields(Component))
        return _EmpiricalComponent(*values, source=component, draws=draws)

    converted = tuple(convert_component(c) if c.name in names else c for c in components)
    return replace(model, class_prior=prior, components=converted, combination=Product())
