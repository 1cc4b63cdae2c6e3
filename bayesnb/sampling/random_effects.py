"""Metropolis-within-Gibbs for parameters with random effects of groups, in NumPy.

    η[group, class] = population[class] + effect[group] + interaction[group, class]
    effect ~ Normal(0, τ²),   interaction ~ Normal(0, ω²),   τ, ω ~ half Student t

Under a Gaussian approximation of the likelihood, which is tuned during warm-up, everything but τ
and ω is an affine function of standard normal variables. The sampler moves in those variables, so
it has no funnel for small or for large groups, and Metropolis steps correct for the approximation.

Elements and chains are independent. They share the last axis of every array.

Papaspiliopoulos, Roberts and Sköld, "A general framework for the parametrization of hierarchical
models", Statistical Science 22, 2007.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from bayesnb._utils.progress import track_progress
from bayesnb.families.links import LinkLikelihood, NormalLikelihood

HYPERPRIOR_SCALES = 1.0, 0.2
"""Of τ and ω. Most differences between groups, such as an offset, affect all classes alike."""
HYPERPRIOR_DEGREES_OF_FREEDOM = 3.0
_LINEAR_RANGE = 0.2
"""Proposals for τ and ω are additive below this value, and multiplicative above it."""
_TARGET_ACCEPTANCE_RATE = 0.44
_INDEPENDENT_FRACTION = 0.7
_MIN_STEP_SIZE, _MAX_STEP_SIZE = 0.15, 6.0
_MAX_TAIL_PRECISION = 0.05
_FIRST_WINDOW_SIZE = 12


@dataclass(frozen=True)
class EffectDraws:
    """Every array has a leading axis of concatenated chains, and ends with the elements."""

    population: np.ndarray
    """Draws × classes × elements."""
    cells: np.ndarray
    """Draws × groups × classes × elements."""
    scales: np.ndarray
    """Draws × 2 × elements: τ and ω."""
    variance: np.ndarray | None
    """Draws × classes × elements, for a `NormalLikelihood`."""

    def select_elements(self, elements: slice) -> Self:
        arrays = {n: v[..., elements] for n, v in vars(self).items() if v is not None}
        return replace(self, **arrays)


@dataclass(frozen=True)
class _Quadratic:
    """The log likelihood ``linear × η − precision × η² / 2``."""

    linear: np.ndarray
    precision: np.ndarray

    @classmethod
    def from_moments(cls, total: np.ndarray, size: np.ndarray, moments: np.ndarray) -> Self:
        """Match the expected gradient and curvature, given the means of η, A′(η) and A″(η)."""
        eta, first, second = moments
        gradient = total - size * first
        # In a flat tail the curvature vanishes, and a density exp(g × η) has a variance of 1 / g².
        precision = np.maximum(size * second, np.minimum(gradient**2, _MAX_TAIL_PRECISION))
        return cls(gradient + precision * eta, precision)

    def compute_value(self, eta: np.ndarray) -> np.ndarray:
        return (self.linear - self.precision * eta / 2) * eta


class _Conditional:
    """The Gaussian posterior given τ and ω, as population → effects → cells."""

    def __init__(self, data: _Quadratic, prior: _Quadratic, scales: np.ndarray) -> None:
        effect_variance, interaction_variance = scales**2
        # The likelihood of population + effect, with the interaction integrated out.
        self.shrinkage = 1 / (1 + interaction_variance * data.precision)
        self.linear, self.precision = data.linear * self.shrinkage, data.precision * self.shrinkage
        self.cell_offset = interaction_variance * self.linear
        self.cell_sd = scales[1] * np.sqrt(self.shrinkage)
        self.group_linear = self.linear.sum(axis=1)
        group_shrinkage = 1 / (1 + effect_variance * self.precision.sum(axis=1))
        self.effect_variance = effect_variance * group_shrinkage
        self.effect_sd = np.sqrt(self.effect_variance)
        # The likelihood of the population, with the effects integrated out too.
        self.class_linear = prior.linear + self.linear.sum(axis=0)
        self.class_precision = prior.precision + self.precision.sum(axis=0)
        loadings = (self.precision * self.effect_sd[:, None]).T
        matrix = -loadings @ loadings.mT
        diagonal = np.arange(len(prior.linear))
        matrix[:, diagonal, diagonal] += self.class_precision.T * (1 + 1e-12)
        self.cholesky = np.linalg.cholesky(matrix)
        self.inverse_cholesky = np.linalg.inv(self.cholesky)
        projection = self.effect_sd * self.group_linear
        linear = self.class_linear - np.einsum("ekg,ge->ke", loadings, projection)
        self.whitened_mean = np.einsum("ekl,le->ke", self.inverse_cholesky, linear)
        self.log_marginal_likelihood = (
            (np.log(self.shrinkage) + self.cell_offset * data.linear).sum(axis=(0, 1))
            + (np.log(group_shrinkage) + projection**2).sum(axis=0)
            + (self.whitened_mean**2).sum(axis=0)
        ) / 2 - np.log(self.cholesky[:, diagonal, diagonal]).sum(axis=1)

    def compute_population(self, noise: np.ndarray) -> np.ndarray:
        return np.einsum("elk,le->ke", self.inverse_cholesky, self.whitened_mean + noise)

    def whiten_population(self, population: np.ndarray) -> np.ndarray:
        return np.einsum("elk,le->ke", self.cholesky, population) - self.whitened_mean

    def compute_effects(self, population: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        linear = self.group_linear - np.einsum("gke,ke->ge", self.precision, population)
        return self.effect_variance * linear + self.effect_sd * noise

    def compute_cells(
        self, population: np.ndarray, effects: np.ndarray, noise: np.ndarray | float
    ) -> np.ndarray:
        cells = self.shrinkage * (population + effects[:, None])
        return cells + self.cell_offset + self.cell_sd * noise


class _Sampler:
    def __init__(
        self, likelihood: LinkLikelihood, has_interactions: bool, rng: np.random.Generator
    ) -> None:
        self.likelihood, self.rng = likelihood, rng
        self.scale_count = 2 if has_interactions else 1
        group_count, class_count, element_count = likelihood.total.shape
        self.hyperprior_scales = np.repeat(HYPERPRIOR_SCALES, element_count).reshape(2, -1)
        if isinstance(likelihood, NormalLikelihood):
            self.hyperprior_scales[0] *= likelihood.effect_unit
        self.scales = self.hyperprior_scales * rng.lognormal(-1, 1, (2, element_count))
        self.scales[self.scale_count :] = 0.0
        self.step_sizes = np.full((2, element_count), 0.5)
        self.acceptance_rates = np.zeros((self.scale_count, element_count))
        self.population_noise = rng.standard_normal((class_count, element_count))
        self.effect_noise = rng.standard_normal((group_count, element_count))
        self.cell_noise = rng.standard_normal(likelihood.total.shape)
        self.variance: np.ndarray | None = None
        self.initialize_approximation()

    def initialize_approximation(self) -> None:
        """Expand at each cell's own estimate, smoothed by half an event."""
        likelihood = self.likelihood
        total = likelihood.prior_total + likelihood.total.sum(axis=0)
        mean = total / (likelihood.prior_size + likelihood.size.sum(axis=0))
        # With far less than one success or failure, η has a long exponential tail.
        self.tail_lengths = 1 / np.maximum(total * np.minimum(np.abs(1 / mean - 1), 1.0), 1e-3)
        self.population = likelihood.apply_link(mean)
        size = 0.5 / likelihood.compute_derivatives(self.population)[1]
        self.cells = likelihood.apply_link(
            (likelihood.total + size * mean) / (likelihood.size + size)
        )
        self.effects = (self.cells - self.population).mean(axis=1)
        self.set_approximation(self.compute_moments())
        self.population_noise, self.effect_noise, self.cell_noise = (
            self.rng.normal(0, 0.5, noise.shape)
            for noise in (self.population_noise, self.effect_noise, self.cell_noise)
        )

    def compute_moments(self) -> np.ndarray:
        """Return η, A′ and A″, with the population as one more group."""
        eta = np.concatenate([self.cells, self.population[None]])
        return np.stack([eta, *self.likelihood.compute_derivatives(eta)])

    def set_approximation(self, moments: np.ndarray) -> None:
        likelihood = self.likelihood
        self.data = _Quadratic.from_moments(likelihood.total, likelihood.size, moments[:, :-1])
        self.prior = _Quadratic.from_moments(
            likelihood.prior_total, likelihood.prior_size, moments[:, -1]
        )
        self.conditional = _Conditional(self.data, self.prior, self.scales)
        self.whiten_state()

    def whiten_state(self) -> None:
        """Compute the noise that gives the current parameters."""
        conditional, population, effects = self.conditional, self.population, self.effects
        self.population_noise = conditional.whiten_population(population)
        deviations = effects - conditional.compute_effects(population, 0.0)
        self.effect_noise = deviations / conditional.effect_sd
        deviations = self.cells - conditional.compute_cells(population, effects, 0.0)
        self.cell_noise = deviations / np.maximum(conditional.cell_sd, 1e-12)

    def compute_cell_errors(self, cells: np.ndarray) -> np.ndarray:
        """Return the log likelihood less its approximation."""
        likelihood = self.likelihood
        exact = likelihood.total * cells - likelihood.size * likelihood.compute_log_partition(cells)
        return exact - self.data.compute_value(cells)

    def compute_prior_errors(self, population: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        exact = (
            likelihood.prior_total * population
            - likelihood.prior_size * likelihood.compute_log_partition(population)
        )
        return exact - self.prior.compute_value(population)

    def compute_total_error(self, conditional: _Conditional, noise: np.ndarray) -> np.ndarray:
        """Return the error of each element, if `noise` is that of the population."""
        population = conditional.compute_population(noise)
        effects = conditional.compute_effects(population, self.effect_noise)
        cells = conditional.compute_cells(population, effects, self.cell_noise)
        errors = self.compute_cell_errors(cells).sum(axis=0) + self.compute_prior_errors(population)
        return errors.sum(axis=0)

    def compute_log_density(self, conditional: _Conditional, scales: np.ndarray) -> np.ndarray:
        """Return the density of asinh(scale / `_LINEAR_RANGE`), given the noise."""
        prior_dof = HYPERPRIOR_DEGREES_OF_FREEDOM
        ratios = scales / self.hyperprior_scales
        log_prior = np.log(np.hypot(scales, _LINEAR_RANGE))
        log_prior -= (prior_dof + 1) / 2 * np.log1p(ratios**2 / prior_dof)
        error = self.compute_total_error(conditional, self.population_noise)
        return log_prior.sum(axis=0) + conditional.log_marginal_likelihood + error

    def update_scales(self, learning_rate: float) -> None:
        log_density = self.compute_log_density(self.conditional, self.scales)
        for index in range(self.scale_count):
            steps = self.step_sizes[index] * self.rng.standard_normal(len(log_density))
            position = np.arcsinh(self.scales[index] / _LINEAR_RANGE) + steps
            proposal = self.scales.copy()
            proposal[index] = _LINEAR_RANGE * np.abs(np.sinh(position))
            conditional = _Conditional(self.data, self.prior, proposal)
            proposed_density = self.compute_log_density(conditional, proposal)
            rates = np.exp(np.minimum(np.nan_to_num(proposed_density - log_density, nan=-1e3), 0))
            is_accepted = self.rng.random(len(rates)) < rates
            self.scales = np.where(is_accepted, proposal, self.scales)
            log_density = np.where(is_accepted, proposed_density, log_density)
            self.acceptance_rates[index] = rates
            factors = np.exp(learning_rate * (rates - _TARGET_ACCEPTANCE_RATE))
            self.step_sizes[index] = np.minimum(self.step_sizes[index] * factors, 2.5)
        self.conditional = _Conditional(self.data, self.prior, self.scales)

    def update_noise(
        self,
        noise: np.ndarray,
        compute_errors: Callable[[np.ndarray], np.ndarray],
        max_step_size: np.ndarray | float = _MAX_STEP_SIZE,
    ) -> np.ndarray:
        """Take a Metropolis step on Normal(noise) × exp(errors), in one block for each error.

        Independent proposals suit a good approximation, and a random walk a heavy tail.
        """
        errors = compute_errors(noise)
        is_joint = noise.ndim > errors.ndim
        uniforms = self.rng.random(errors.shape)
        is_walk = uniforms > _INDEPENDENT_FRACTION
        levels = (uniforms - _INDEPENDENT_FRACTION) / (1 - _INDEPENDENT_FRACTION)
        step_sizes = _MIN_STEP_SIZE * np.exp(levels * np.log(max_step_size / _MIN_STEP_SIZE))
        step_sizes = np.where(is_walk, step_sizes, 1.0)
        proposal = is_walk * noise + step_sizes * self.rng.standard_normal(noise.shape)
        normal_terms = (noise**2 - proposal**2) / 2
        log_ratios = compute_errors(proposal) - errors
        log_ratios += is_walk * (normal_terms.sum(axis=0) if is_joint else normal_terms)
        return np.where(-self.rng.standard_exponential(errors.shape) < log_ratios, proposal, noise)

    def update_parameters(self) -> None:
        """Update the population as a whole, each effect, each class, and each interaction."""
        conditional = self.conditional
        noise = self.update_noise(
            self.population_noise, lambda noise: self.compute_total_error(conditional, noise)
        )
        population = conditional.compute_population(noise)

        def compute_errors(population: np.ndarray, effects: np.ndarray) -> np.ndarray:
            cells = conditional.compute_cells(population, effects, self.cell_noise)
            return self.compute_cell_errors(cells)

        effect_mean, effect_sd = conditional.compute_effects(population, 0.0), conditional.effect_sd
        noise = self.update_noise(
            self.effect_noise,
            lambda noise: compute_errors(population, effect_mean + effect_sd * noise).sum(axis=1),
        )
        effects = effect_mean + effect_sd * noise

        linear = conditional.class_linear - np.einsum("gke,ge->ke", conditional.precision, effects)
        mean, sd = linear / conditional.class_precision, conditional.class_precision**-0.5

        def compute_class_errors(noise: np.ndarray) -> np.ndarray:
            values = mean + sd * noise
            return compute_errors(values, effects).sum(axis=0) + self.compute_prior_errors(values)

        max_step_size = _MAX_STEP_SIZE * np.maximum(self.tail_lengths / sd, 1.0)
        noise = self.update_noise((population - mean) / sd, compute_class_errors, max_step_size)
        population = mean + sd * noise
        if self.scale_count == 2:
            self.cell_noise = self.update_noise(
                self.cell_noise,
                lambda noise: self.compute_cell_errors(
                    conditional.compute_cells(population, effects, noise)
                ),
            )
        self.population, self.effects = population, effects
        self.cells = conditional.compute_cells(population, effects, self.cell_noise)
        self.whiten_state()


class _NormalSampler(_Sampler):
    """Given σ² the approximation is exact, so the parameters are drawn directly."""

    likelihood: NormalLikelihood

    def initialize_approximation(self) -> None:
        likelihood = self.likelihood
        self.cell_means = likelihood.total / np.where(likelihood.size > 0, likelihood.size, 1.0)
        self.set_variance(
            self.rng.lognormal(0, 0.5, likelihood.scale.shape) * likelihood.scale / likelihood.shape
        )

    def set_variance(self, variance: np.ndarray) -> None:
        likelihood, self.variance = self.likelihood, variance
        self.data = _Quadratic(likelihood.total / variance, likelihood.size / variance)
        self.prior = _Quadratic(likelihood.prior_total / variance, likelihood.prior_size / variance)
        self.conditional = _Conditional(self.data, self.prior, self.scales)

    def set_approximation(self, moments: np.ndarray) -> None:
        pass

    def compute_total_error(self, conditional: _Conditional, noise: np.ndarray) -> np.ndarray:
        return np.zeros(noise.shape[-1])

    def update_parameters(self) -> None:
        likelihood, conditional, sample = (
            self.likelihood,
            self.conditional,
            self.rng.standard_normal,
        )
        self.population = conditional.compute_population(sample(self.population_noise.shape))
        effects = conditional.compute_effects(self.population, sample(self.effect_noise.shape))
        self.cells = conditional.compute_cells(
            self.population, effects, sample(likelihood.size.shape)
        )
        squares = (likelihood.size * (self.cells - self.cell_means) ** 2).sum(axis=0)
        squares += (
            likelihood.prior_size * self.population - likelihood.prior_total
        ) ** 2 / likelihood.prior_size
        self.set_variance(
            (likelihood.scale + squares / 2) / self.rng.standard_gamma(likelihood.shape)
        )


def sample_effects(
    likelihood: LinkLikelihood,
    has_interactions: bool,
    chain_count: int,
    draw_count: int,
    tune_count: int,
    thinning: int,
    rng: np.random.Generator,
) -> tuple[EffectDraws, np.ndarray]:
    """Return `draw_count` draws of each chain, and the mean acceptance rates of τ and ω."""
    sampler_class = _NormalSampler if isinstance(likelihood, NormalLikelihood) else _Sampler
    sampler = sampler_class(
        likelihood.concatenate([likelihood] * chain_count), has_interactions, rng
    )
    moments, window_start, window_stop = np.zeros(()), 0, _FIRST_WINDOW_SIZE
    # One loop for the progress bar: the first iterations tune, and the others yield the draws.
    iterations = track_progress(range(1, tune_count + draw_count + 1), tune_count + draw_count)
    for iteration in islice(iterations, tune_count):
        sampler.update_scales(learning_rate=iteration**-0.4)
        sampler.update_parameters()
        moments = moments + sampler.compute_moments()
        if iteration == window_stop and 5 * iteration <= 4 * tune_count:
            by_chain = moments.reshape(*moments.shape[:-1], chain_count, -1)
            means = by_chain.mean(axis=-2) / (window_stop - window_start)
            sampler.set_approximation(np.tile(means, chain_count))
            moments, window_start, window_stop = np.zeros(()), window_stop, 2 * window_stop
    traces: dict[str, np.ndarray] = {}
    for index, _ in enumerate(iterations):
        for _ in range(thinning):
            sampler.update_scales(learning_rate=0.0)
            sampler.update_parameters()
        for name in ("population", "cells", "scales", "variance", "acceptance_rates"):
            if (values := getattr(sampler, name)) is not None:
                values = np.moveaxis(values.reshape(*values.shape[:-1], chain_count, -1), -2, 0)
                if not index:
                    traces[name] = np.empty((chain_count, draw_count, *values.shape[1:]))
                traces[name][:, index] = values
    traces = {name: values.reshape(-1, *values.shape[2:]) for name, values in traces.items()}
    draws = EffectDraws(
        traces["population"], traces["cells"], traces["scales"], traces.get("variance")
    )
    return draws, traces["acceptance_rates"].mean(axis=(1, 2))
