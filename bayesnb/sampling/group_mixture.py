"""Predictions from draws of each group's parameters.

Given labelled rows, the columns' parameters are independent in the posterior. So each column is
averaged over its own draws, and importance weights do not degenerate as columns are added.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np
from scipy.special import softmax

from bayesnb._kernels.mixtures import add_resampled_terms, select_draws
from bayesnb._utils.arrays import to_object_array
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import Record, require_format
from bayesnb.data.blocks import add_column_context, to_dense
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import CategoryEncoder
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.families.distribution import FeatureValues, Memoized
from bayesnb.model.component import Component
from bayesnb.model.contributions import (
    CLASS_PRIOR_LABEL,
    FeatureContributions,
    build_feature_contributions,
)
from bayesnb.model.fitted_model import Combination, FittedModel
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import LogitFunction, Scorer
from bayesnb.model.variates import QuasiRandomVariates
from bayesnb.sampling.distinct_terms import Term, iterate_terms
from bayesnb.sampling.draws import summarize_draws
from bayesnb.sampling.fixed_parameters import FixedParameterScorer, ParameterSets
from bayesnb.sampling.importance import compute_kish_size, compute_log_mean, reweight_without_row
from bayesnb.sampling.parameter_mixture import ParameterMixture

NEW_GROUP, NEW_GROUP_PREDICTIVE, POPULATION = -3, -2, -1
"""The blocks of draws that follow those of the training groups. The second differs from the first
where a new group's effects can be integrated out."""


@dataclass(frozen=True, eq=False)
class GroupMixture(Combination):
    """The likelihood of a row is that of its group. Components without draws are shared."""

    format_key = "group_mixture"

    component_name: str
    """Of the component whose categories are the groups. It is not a factor of the likelihood."""
    draws: ParameterSets
    """Equally long blocks: one for each group, and three more."""
    group_count: int

    @property
    def draw_count(self) -> int:
        return len(self.draws) // (self.group_count - NEW_GROUP)

    def get_draws(self, block_index: int) -> ParameterSets:
        start = block_index % (self.group_count - NEW_GROUP) * self.draw_count
        return self.draws.apply_function(lambda values: values[start : start + self.draw_count])

    def get_group_component(self, model: FittedModel) -> Component:
        return next(c for c in model.components if c.name == self.component_name)

    def build_scorer(self, model: FittedModel) -> GroupScorer:
        return GroupScorer(
            model.class_prior, model.components, self, self.get_group_component(model)
        )

    def to_record(self) -> Record:
        options = {"group_component": self.component_name, "pooled": list(self.draws.variables)}
        return Record(options, ParameterMixture(self.draws).to_record().arrays)

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        by_name = {c.name: c for c in model.components}
        name, pooled_names = record.options["group_component"], record.options["pooled"]
        encoder = by_name[name].encoder
        require_format(
            isinstance(encoder, CategoryEncoder) and len(encoder.columns) == 1,
            "group_component must have the categories of one column",
        )
        pooled = tuple(by_name[other] for other in pooled_names)
        require_format(
            name not in pooled_names and not any(c.info.is_vocabulary for c in pooled),
            "pooled must name neither group_component nor a vocabulary",
        )
        mixture = ParameterMixture.from_record(
            Record({}, record.arrays), replace(model, components=pooled)
        )
        group_count = encoder.info.sizes["category"]
        require_format(
            len(mixture.draws) % (group_count - NEW_GROUP) == 0,
            f"the number of draws must be a multiple of {group_count - NEW_GROUP}",
        )
        return cls(name, mixture.draws, group_count)


@dataclass(frozen=True, eq=False)
class GroupScorer(Scorer, Memoized):
    """A term is the log of a factor with draws of its own: the class probability, or a feature."""

    mixture: GroupMixture
    group_component: Component

    @property
    def draw_count(self) -> int:
        return self.mixture.draw_count

    @cached_property
    def pooled_components(self) -> list[Component]:
        return [c for c in self.components if c.name in self.mixture.draws.variables]

    @cached_property
    def _shared(self) -> ProductScorer:
        """Its class logits are −log(class_count), and it adds no offsets."""
        excluded = {self.group_component.name, *self.mixture.draws.variables}
        shared = [
            replace(c, unobserved_mask=None) for c in self.components if c.name not in excluded
        ]
        uniform = replace(self.class_prior, fixed_probabilities=np.ones(self.class_count))
        return ProductScorer(uniform, shared)

    def _fix_parameters(self, sets: ParameterSets) -> FixedParameterScorer:
        return FixedParameterScorer.from_parameter_sets(
            self.class_prior, self.pooled_components, sets
        )

    def read_group_indices(self, chunk: Chunk, new_index: int = NEW_GROUP) -> np.ndarray:
        """Return each row's block of draws, which is `new_index` for a new or a missing group."""
        codes = to_dense(chunk.get_block(self.group_component.encoder))[:, 0]
        return np.where(codes >= 0, codes, new_index)

    def _split_groups(
        self, chunk: Chunk, new_index: int = NEW_GROUP, stacks_terms: bool = True
    ) -> Iterator[tuple[int, np.ndarray, Chunk]]:
        """Yield a group's index, the positions of some of its rows, and those rows."""
        indices = self.read_group_indices(chunk, new_index)
        order = np.argsort(indices, kind="stable")
        values_per_row = 4 * self.draw_count * self.class_count
        values_per_row *= sum(self._term_counts) if stacks_terms else 1
        groups, starts = np.unique(indices[order], return_index=True)
        for group, rows in zip(groups.tolist(), np.split(order, starts[1:]), strict=False):
            for part in split_rows(len(rows), values_per_row):
                yield group, rows[part], chunk.take_rows(rows[part])

    @cached_property
    def _term_counts(self) -> list[int]:
        """For the class, and for each pooled component."""
        components = self.pooled_components
        return [1, *(c.info.feature_count if c.posterior.is_factorized else 1 for c in components)]

    def _iterate_terms(self, group: int, chunk: Chunk) -> Iterator[Term]:
        fixed = self.get_or_compute(
            group, lambda: self._fix_parameters(self.mixture.get_draws(group))
        )

        def build_term(values: np.ndarray, value_indices: np.ndarray) -> Term:
            values = np.maximum(values, -1e300, order="C")
            return values.reshape(*fixed.log_class_probabilities.shape, -1), value_indices

        yield build_term(fixed.log_class_probabilities, np.zeros(len(chunk), np.intp))
        for component in self.pooled_components:
            block = to_dense(chunk.get_block(component.encoder))
            class_count = fixed.log_class_probabilities.size
            with add_column_context(component.info.feature_labels):
                terms = iterate_terms(fixed.distributions[component.name], block, class_count)
                yield from starmap(build_term, terms)

    def _compute_terms(self, group: int, chunk: Chunk) -> np.ndarray:
        """Return draws × classes × terms × rows."""
        terms = self._iterate_terms(group, chunk)
        return np.stack([values.take(indices, axis=2) for values, indices in terms], axis=2)

    def _add_group_logits(
        self, chunk: Chunk, logits: np.ndarray, compute: Callable[[int, Chunk], np.ndarray]
    ) -> np.ndarray:
        for group, rows, part in self._split_groups(chunk, NEW_GROUP_PREDICTIVE, False):
            logits[..., rows] += compute(group, part)
        return logits + np.log(self.class_count)

    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        if estimate == "mle":  # A group's own MLE is often undefined, so it is that of all groups.
            factors = [c for c in self.components if c is not self.group_component]
            return ProductScorer(self.class_prior, factors).compute_raw_logits(chunk, "mle")

        def compute_group_logits(group: int, part: Chunk) -> np.ndarray:
            if estimate == "predictive":
                terms = self._iterate_terms(group, part)
                return np.sum([compute_log_mean(v)[:, indices] for v, indices in terms], axis=0)
            sets = self.get_or_compute(
                (group, estimate),
                lambda: self.mixture.get_draws(group).apply_function(
                    lambda draws: summarize_draws(draws, estimate)
                ),
            )
            return self._fix_parameters(sets).compute_logits(part)[0]

        shared_logits = self._shared.compute_raw_logits(chunk, estimate)
        return self._add_group_logits(chunk, shared_logits, compute_group_logits)

    def compute_effective_sample_size(self, chunk: Chunk) -> np.ndarray:
        """Return, by row, the least effective sample size of any term."""
        probabilities = self.normalize_logits(self.compute_logits(chunk))
        sizes = np.empty(len(chunk))
        for group, rows, part in self._split_groups(chunk):
            terms = self._compute_terms(group, part)
            sizes[rows] = compute_kish_size(_condition_on_row(terms, probabilities[rows])).min(0)
        return sizes

    def compute_loo_logits(
        self, chunk: Chunk, row_weights: RowWeights
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of held-out training rows, and their effective sample sizes."""
        logits = self._shared.compute_loo_logits(chunk, row_weights, "predictive")
        sizes = np.empty(len(chunk))
        for group, rows, part in self._split_groups(chunk):
            terms = self._compute_terms(group, part)
            term_logits, term_sizes = reweight_without_row(terms, row_weights[rows])
            logits[:, rows] += term_logits.sum(axis=1)
            sizes[rows] = term_sizes.min(axis=0)
        return logits + self.compute_predictive_offsets(chunk), sizes

    def sample_logits(
        self, chunk: Chunk, variates: QuasiRandomVariates, conditions_on_row: bool
    ) -> np.ndarray:
        """Given the row, each variate assigns it to a class, and resamples each term by that."""
        dimension_count = 1 + self.class_count + sum(self._term_counts)
        uniforms = self.get_or_compute(variates, lambda: variates.sample_uniforms(dimension_count))
        # The dimensions in between are those of the shared components.
        positions = (uniforms[1 + self.class_count :] * self.draw_count).astype(np.intp)
        cumulants = [self._shared.compute_cumulants(chunk, 0.0)]
        if conditions_on_row:
            probabilities = self.normalize_logits(self.compute_logits(chunk))
            cumulants += [self._shared.compute_cumulants(chunk, 1.0), probabilities]
        logits = variates.sample_logits(*cumulants)
        for group, rows, part in self._split_groups(chunk, stacks_terms=False):
            classes = select_draws(probabilities[rows], uniforms[0]) if conditions_on_row else None
            total, terms = logits[rows], self._iterate_terms(group, part)
            for term, term_positions in zip(terms, positions, strict=True):
                add_resampled_terms(*term, classes, term_positions, total)
            logits[rows] = total
        return logits + np.transpose(self.compute_predictive_offsets(chunk))[..., None]

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        """The rows of all new groups share one group's effects."""
        draw_indices = rng.integers(self.draw_count, size=draw_count)
        compute_shared_logits = self._shared.sample_logit_function(rng, draw_count)

        def compute_logits(chunk: Chunk) -> np.ndarray:
            logits = compute_shared_logits(chunk) + self.compute_predictive_offsets(chunk)
            for group, rows, part in self._split_groups(chunk):
                sets = self.mixture.get_draws(group).apply_function(lambda v: v[draw_indices])
                logits[..., rows] += self._fix_parameters(sets).compute_logits(part)
            return logits

        return compute_logits

    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        probabilities = self.normalize_logits(self.compute_logits(chunk))
        stacked = np.empty((4, self.class_count, sum(self._term_counts), len(chunk)))
        for group, rows, part in self._split_groups(chunk):
            terms = self._compute_terms(group, part)
            is_new = group == NEW_GROUP
            predictive = self._compute_terms(NEW_GROUP_PREDICTIVE, part) if is_new else terms
            stacked[0][..., rows] = compute_log_mean(predictive)
            stacked[1:, ..., rows] = _compute_cumulants(terms, probabilities[rows])
        summaries = np.split(stacked, np.cumsum(self._term_counts[:-1], dtype=int), axis=2)
        parts = self._shared.compute_contributions(chunk)[1:]
        for component, summary in zip(self.pooled_components, summaries[1:], strict=True):
            block = to_dense(chunk.get_block(component.encoder))
            cumulants = FeatureValues(block, summary[1:])
            logits = FeatureValues(block, summary[0])
            parts += build_feature_contributions(component.info, logits, cumulants, cumulants)
        summary = summaries[0][:, :, 0]
        prior = FeatureContributions.from_label(
            CLASS_PRIOR_LABEL, summary[0], summary[1:], summary[1:]
        )
        groups = chunk.table.table.get_column(self.group_component.columns[0])
        prior = replace(prior, words=to_object_array(groups.iloc[chunk.row_indices].tolist()))
        return [prior, *self.attribute_offsets(chunk, parts)]


def _condition_on_row(terms: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the weights of each term's draws given the row, draws × terms × rows."""
    return np.einsum("dktr,rk->dtr", softmax(terms, axis=0), probabilities)


def _compute_cumulants(terms: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return 3 × classes × terms × rows, as if the classes were independent.

    An effect moves all classes together. So each draw is centered, and the cumulants are scaled so
    that those of a difference are exact for two classes.
    """
    weights = _condition_on_row(terms, probabilities)[:, None]
    terms = np.maximum(terms, -1e50)
    centered = terms - terms.mean(axis=1, keepdims=True)
    mean = (weights * centered).sum(axis=0)
    factor = terms.shape[1] / max(terms.shape[1] - 1, 1)
    moments = ((weights * (centered - mean) ** n).sum(axis=0) * factor ** (n - 1) for n in (2, 3))
    return np.stack([mean, *moments])
