"""The joint distribution of classes and rows, from which values are drawn."""

from collections.abc import Container, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import split_rows
from bayesnb.data.blocks import Block, to_dense
from bayesnb.data.encoders import Decoding
from bayesnb.data.outputs import DecodedPart
from bayesnb.families import Distribution, Posterior
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel

DEFAULT_TOKEN_COUNT = 20.0
"""The mean length of a text, or total of a row of counts, if there is no training data."""


@dataclass(frozen=True)
class ClassDistributions:
    """p(class, row) for one or more equally probable sets of parameters."""

    class_probabilities: np.ndarray
    """Sets × classes."""
    distributions: dict[str, Distribution]
    """By component name, with sets × classes on the class axis."""
    posteriors: dict[str, Posterior] = field(default_factory=dict)
    """The posteriors of the distributions that are predictives."""

    def sample_block(
        self, name: str, indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> Block:
        """Call a component's `Distribution.sample_rows`, with `indices` on its class axis."""
        try:
            return self.distributions[name].sample_rows(indices, rng, observed)
        except NotImplementedError:
            if name not in self.posteriors:
                raise
        posterior, blocks = self.posteriors[name], []
        parameter_count = sum(v.size for v in posterior.get_point_estimate("mean").values())
        for rows in split_rows(len(indices), parameter_count):
            draws = np.arange(rows.stop - rows.start)
            distribution = posterior.sample_distribution(rng, len(draws))
            block = distribution.sample_rows(draws * posterior.class_count + indices[rows], rng)
            blocks.append(to_dense(block))
        return np.concatenate(blocks)


@dataclass(frozen=True, eq=False)
class GenerativeModel:
    """A product of conjugate components. A subclass takes its parameters from stored draws."""

    model: FittedModel
    is_prior: bool = False
    """Whether to ignore the training data, except for data-scaled priors and text lengths."""
    non_negative_columns: Container[Hashable] = ()
    """The columns whose estimates are clipped at zero, which a linear regression may cross."""

    @cached_property
    def posteriors(self) -> dict[str, Posterior]:
        def get_posterior(posterior: Posterior) -> Posterior:
            build = partial(_declare_values, posterior, self.is_prior)
            return posterior.get_or_compute(("generative", self.is_prior), build) or posterior

        return {c.name: get_posterior(c.posterior) for c in self.model.components}

    @cached_property
    def class_prior(self) -> Any:
        prior = self.model.class_prior
        return replace(prior, counts=np.zeros_like(prior.counts)) if self.is_prior else prior

    def build_predictive(self) -> ClassDistributions:
        """Return the distribution of one row, with the parameters integrated out."""
        predictives = {n: p.get_distribution("predictive") for n, p in self.posteriors.items()}
        return ClassDistributions(self.class_prior.mean[None], predictives, self.posteriors)

    def sample_likelihood(self, rng: np.random.Generator) -> ClassDistributions:
        """Return the distribution of rows at one draw of the parameters."""
        return ClassDistributions(
            np.exp(self.class_prior.sample_log_probabilities(rng, 1)),
            {name: p.sample_distribution(rng, 1) for name, p in self.posteriors.items()},
        )

    def build_mean_likelihood(self) -> ClassDistributions:
        """Return the distribution of rows at the posterior mean of the parameters."""
        likelihoods = {n: p.get_distribution("mean") for n, p in self.posteriors.items()}
        return ClassDistributions(self.class_prior.mean[None], likelihoods)

    def compute_mean_totals(self, component: Component) -> np.ndarray:
        """Return each class's mean number of tokens in a training row, or that of all classes."""
        totals = component.posterior.count_observations().sum(axis=1)
        row_counts = component.statistics.get("document_weight", self.model.class_prior.counts)
        pooled = totals.sum() / row_counts.sum() if row_counts.any() else DEFAULT_TOKEN_COUNT
        return np.where(totals > 0, divide_or_default(totals, row_counts), pooled)

    def sample_block(
        self,
        component: Component,
        source: ClassDistributions,
        indices: np.ndarray,
        rng: np.random.Generator,
        observed: Any = None,
        token_count: int | None = None,
    ) -> Block:
        """Draw a component's block, with `indices` on the class axis of `source`."""
        class_count = len(self.model.classes)

        def sample_classes(source_indices: np.ndarray) -> Block:
            if component.info.kind != "tokens":
                return source.sample_block(component.name, source_indices, rng, observed)
            totals = np.full(len(source_indices), token_count or int(component.info.is_text))
            if token_count is None:
                means = self.compute_mean_totals(component)[source_indices % class_count]
                totals += rng.poisson(np.maximum(means - totals, 0))
            return source.distributions[component.name].sample_counts(source_indices, totals, rng)

        block = None
        for feature_mask, substitutes in self.iterate_substitutes(component):
            class_indices, source_indices = indices % class_count, indices
            if substitutes is not None:
                source_indices = (
                    indices - class_indices + sample_positions(substitutes, class_indices, rng)
                )
            with add_family_context(component):
                drawn = sample_classes(source_indices)
            block = (
                drawn if block is None else np.where(feature_mask, *map(to_dense, (drawn, block)))
            )
        assert block is not None
        return block

    def iterate_substitutes(self, component: Component) -> Iterator[tuple[Any, np.ndarray | None]]:
        """Yield masks of features, each with the probability that a class uses another's values.

        A class without training values in a column has only a default prior for it, so it takes the
        values of the other classes, as it does in prediction. None is the identity matrix.
        """
        mask = component.unobserved_mask
        if mask is None or self.is_prior:
            yield True, None
            return
        for class_mask in np.unique(mask.T, axis=0):
            weights = np.where(class_mask, 0.0, np.maximum(self.class_prior.mean, 1e-300))
            substitutes = np.eye(len(mask))
            substitutes[class_mask] = divide_or_default(weights, weights.sum(), 1 / len(mask))
            yield (class_mask == mask.T).all(axis=1), substitutes


def decode_component(component: Component, block: Any, decoding: Decoding) -> DecodedPart:
    """Return the block as values of the component's columns."""
    if component.family.likelihood_name == "log_normal":  # Rounding must not make a value zero.
        is_integer = np.array([column in decoding.integer_columns for column in component.columns])
        block = np.where(is_integer & (block > 0), np.maximum(block, 1), block)
    with add_family_context(component):
        return DecodedPart.from_block(component.encoder, block, decoding)


def _declare_values(posterior: Posterior, is_prior: bool) -> Posterior | None:
    """Give the categories that no row has their prior probability. None is `posterior` itself."""
    if not is_prior and posterior.info.categories is None:
        return None
    posterior = posterior.without_data() if is_prior else posterior
    info = replace(posterior.info, is_learned=False)
    return posterior.family.compute_posterior(posterior.statistics, posterior.prior, info)


@contextmanager
def add_family_context(component: Component) -> Iterator[None]:
    """Name the family and the column in the error for a hook that is not defined."""
    try:
        yield
    except NotImplementedError as error:
        raise NotImplementedError(
            f"The family {component.family.display_name} of column {component.columns[0]!r} cannot "
            f'generate values: {error}. See "Writing a family" in the manual.'
        ) from None
