"""The logits of the views: the class prior, plus each view's centered log predictive, weighted.

A logit's uncertainty is Normal, from the views' parameters and from the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from bayesnb._utils.parallel import single_threaded_blas
from bayesnb.data.blocks import add_column_context
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.ensemble.logit_errors import LogitErrors
from bayesnb.ensemble.text_terms import TextTerms
from bayesnb.ensemble.views import (
    VarianceAdder,
    View,
    center_over_classes,
    iterate_weight_slices,
)
from bayesnb.ensemble.weights import WeightPosterior
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.families.distribution import FeatureValues, Memoized, WeightedEvaluator
from bayesnb.model.contributions import (
    FeatureContributions,
    build_feature_contributions,
    build_prior_contributions,
)
from bayesnb.model.logit_distribution import VALUES_PER_LOGIT, IndependentLogits
from bayesnb.model.scorer import LogitFunction, Scorer
from bayesnb.model.variates import QuasiRandomVariates


@dataclass(frozen=True, eq=False)
class WeightedScorer(Memoized, Scorer):
    views: Sequence[View]
    weights: WeightPosterior

    @cached_property
    def weight_slices(self) -> list[tuple[View, slice]]:
        return list(iterate_weight_slices(self.views))

    def group_by_source(self) -> list[list[tuple[View, slice]]]:
        """Return the views of each conjugate component, with the positions of their weights."""
        return [
            list(group)
            for _, group in groupby(self.weight_slices, lambda pair: pair[0].info.source_name)
        ]

    def _get_evaluator(
        self, view: View, positions: slice, estimate: ClosedFormEstimate
    ) -> WeightedEvaluator | None:
        def build_evaluator() -> WeightedEvaluator | None:
            component, weights = view.component, self.weights.mean[:, positions]
            if not view.info.is_by_feature:
                return None
            if component.info.kind == "categorical":
                weights = np.repeat(weights, np.diff(component.info.category_offsets), axis=1)
            predictive = component.posterior.get_distribution("predictive")
            distribution = component.posterior.get_distribution(estimate)
            return predictive.build_weighted_evaluator(weights, distribution)

        return self.get_or_compute((view.component.name, estimate), build_evaluator)

    def _compute_log_densities(
        self, view: View, block: np.ndarray, estimate: ClosedFormEstimate
    ) -> np.ndarray:
        return view.compute_log_densities(
            block, view.component.posterior.get_distribution(estimate), self.class_count
        )

    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        logits = np.repeat(self.class_prior.compute_logits(estimate), len(chunk), axis=1)
        for view, positions in self.weight_slices:
            block: np.ndarray = view.get_block(chunk)  # type: ignore[assignment]
            evaluator = self._get_evaluator(view, positions, estimate)
            if evaluator and evaluator(block, logits[:, None]):
                continue
            weights, slices = self.weights.mean[:, positions], [slice(0, len(block))]
            if view.info.is_by_feature:
                slices = view.split_rows(block, self.class_count)
            for rows in slices:
                log_densities = predictive = self._compute_log_densities(
                    view, block[rows], "predictive"
                )
                if estimate != "predictive":
                    log_densities = self._compute_log_densities(view, block[rows], estimate)
                # The center is always the predictive's, which is never infinite.
                logits[:, rows] += np.einsum(
                    "km,kmi->ki", weights, log_densities - predictive.mean(axis=0)
                )
        return logits

    def compute_logit_distribution(self, chunk: Chunk) -> IndependentLogits:
        return self.compute_logit_errors(chunk).to_distribution()

    def count_distribution_values(self, table: EncodedTable, prob: float) -> float:
        return VALUES_PER_LOGIT * self.class_count + self.weights.mean.size

    def sample_logits(
        self, chunk: Chunk, variates: QuasiRandomVariates, conditions_on_row: bool
    ) -> np.ndarray:
        return self.compute_logit_errors(chunk).sample_logits(variates)

    @cached_property
    def has_class_shifts(self) -> bool:
        return any(view.is_tempered for view in self.views)

    @cached_property
    def _variance_adders(self) -> list[VarianceAdder]:
        inflation = self.weights.variance_inflation
        return [
            view.build_variance_adder(
                inflation
                * view.compute_error_scales(self.weights.mean[:, positions], inflation) ** 2
            )
            for view, positions in self.weight_slices
        ]

    def compute_logit_errors(self, chunk: Chunk) -> LogitErrors:
        terms = np.zeros((*self.weights.mean.shape, len(chunk)))
        variances = np.repeat(self.class_prior.compute_cumulants()[1], len(chunk), axis=1)
        tempered = np.zeros_like(variances)
        for (view, positions), add_variances in zip(
            self.weight_slices, self._variance_adders, strict=True
        ):
            block: np.ndarray = view.get_block(chunk)  # type: ignore[assignment]
            evaluator = self._get_evaluator(view, positions, "predictive")
            if not (evaluator and evaluator(block, terms[:, positions])):
                scores = center_over_classes(self._compute_log_densities(view, block, "predictive"))
                terms[:, positions] = scores * self.weights.mean[:, positions, None]
            add_variances(block, tempered if view.is_tempered else variances)
        logits = terms.sum(axis=1) + self.class_prior.log_mean[:, None]
        logits += self.compute_predictive_offsets(chunk)
        with single_threaded_blas:
            if self.class_count == 2:  # Only the difference matters, which halves the product.
                loadings = np.zeros((2, self.weights.covariance_factor.shape[1], len(chunk)))
                np.matmul(self.weights.covariance_factor.T, terms[1] - terms[0], out=loadings[1])
            else:
                loadings = self.weights.covariance_factor.T @ terms
        return LogitErrors(logits, variances + tempered, tempered, loadings)

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        weights, class_count = self.weights, self.class_count
        normals = rng.standard_normal((draw_count, weights.covariance_factor.shape[1]))
        weight_draws = (1.0 + normals @ weights.covariance_factor.T)[:, None] * weights.mean
        prior_deviations = np.sqrt(self.class_prior.compute_cumulants()[1])
        prior_errors = prior_deviations * rng.standard_normal((draw_count, class_count, 1))
        distributions = [
            view.component.posterior.add_stabilizing_prior().sample_distribution(rng, draw_count)
            for view in self.views
        ]
        selectors = rng.random(draw_count * self.has_class_shifts)

        def compute_logits(chunk: Chunk) -> np.ndarray:
            logits = np.repeat(
                self.class_prior.log_mean[:, None] + prior_errors, len(chunk), axis=2
            )
            logits += self.compute_predictive_offsets(chunk)
            for (view, positions), distribution in zip(
                self.weight_slices, distributions, strict=True
            ):
                block: np.ndarray = view.get_block(chunk)  # type: ignore[assignment]
                error_scales = np.sqrt(weights.variance_inflation) * view.compute_error_scales(
                    weights.mean[:, positions], self.weights.variance_inflation
                )
                for rows in view.split_rows(block, class_count * draw_count):
                    scores = center_over_classes(
                        self._compute_log_densities(view, block[rows], "predictive")
                    )
                    draws = view.compute_log_densities(
                        block[rows], distribution, draw_count * class_count
                    )
                    means = view.compute_cumulants(block[rows], class_count)[0]
                    errors = draws.reshape(draw_count, *scores.shape) - means
                    logits[..., rows] += np.einsum(
                        "dkm,kmi->dki", weight_draws[..., positions], scores
                    )
                    logits[..., rows] += np.einsum("km,dkmi->dki", error_scales, errors)
            if self.has_class_shifts:
                logits += self.compute_logit_errors(chunk).compute_shifts().sample_shifts(selectors)
            return logits

        return compute_logits

    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        return [
            build_prior_contributions(self.class_prior, len(chunk)),
            *self.attribute_offsets(chunk, self.compute_feature_contributions(chunk)),
        ]

    def compute_feature_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        """Return terms that sum to `compute_raw_logits`, less the class prior."""
        parts = []
        for group in self.group_by_source():
            info = group[0][0].component.info
            terms = TextTerms.from_views([view for view, _ in group], chunk)
            with add_column_context(info.feature_labels):
                logits, cumulants = self._combine_views(group, chunk, terms)
            if terms:
                parts.append(terms.build_contributions(cumulants.values))
            else:
                parts += build_feature_contributions(info, logits, cumulants, cumulants)
        return parts

    def _combine_views(
        self, group: list[tuple[View, slice]], chunk: Chunk, terms: TextTerms | None
    ) -> tuple[FeatureValues, FeatureValues]:
        """Return each value's logit term over the views of one source, and its cumulants."""
        log_densities, variances = [], []
        for view, _ in group:
            posterior, block = view.component.posterior, view.get_block(chunk)
            log_densities.append(
                posterior.get_distribution("predictive").compute_feature_log_density(block)
            )
            variances.append(
                posterior.add_stabilizing_prior()
                .compute_feature_cumulants(block, 0.0)
                .select_cumulant(1)
            )
        if terms:
            log_densities, variances = (
                terms.sum_entries(log_densities),
                terms.sum_entries(variances, 2),
            )
        weight_indices = np.array(
            [np.arange(positions.start, positions.stop) for _, positions in group]
        )

        error_scales = np.stack(
            [
                v.compute_error_scales(self.weights.mean[:, p], self.weights.variance_inflation)
                for v, p in group
            ]
        )

        def combine_values(attribute: str) -> np.ndarray:
            scores, errors = (
                np.stack([getattr(v, attribute) for v in part])
                for part in (log_densities, variances)
            )
            if scores.ndim == 4:
                return _compute_term_cumulants(
                    scores, errors, self.weights, weight_indices, error_scales
                )
            scores, errors = scores[:, :, None], errors[:, :, None]
            return _compute_term_cumulants(
                scores, errors, self.weights, weight_indices, error_scales
            )[:, :, 0]

        has_implicit_total = log_densities[0].implicit_total is not None
        cumulants = FeatureValues(
            log_densities[0].block,
            combine_values("values"),
            combine_values("implicit_total") if has_implicit_total else None,
        )
        return cumulants.select_cumulant(0), cumulants


def _compute_term_cumulants(
    log_densities: np.ndarray,
    variances: np.ndarray,
    weights: WeightPosterior,
    weight_indices: np.ndarray,
    error_scales: np.ndarray,
) -> np.ndarray:
    """Sum views × classes × features × rows. `weight_indices` is views × (features or 1)."""
    view_weights = weights.mean[:, weight_indices].swapaxes(0, 1)[..., None]
    terms = view_weights * np.stack([center_over_classes(values) for values in log_densities])
    factors = weights.covariance_factor[weight_indices]
    covariance = np.einsum("acp,bcp->abc", factors, factors)[..., None, :, None]
    weight_variance = sum(
        (covariance[index] * terms).sum(axis=0) * term for index, term in enumerate(terms)
    )
    # The errors of one feature's views are correlated, so their standard deviations add.
    deviations = error_scales[..., None] * np.sqrt(np.maximum(variances, 0.0))
    parameter_variance = deviations.sum(axis=0) ** 2
    # The caller takes classes to be independent. Twice the weights' variance is then exact for two
    # classes, whose scores are opposite, and an upper bound for more.
    total = terms.sum(axis=0)
    return np.stack([total, parameter_variance + 2 * weight_variance, np.zeros_like(total)])
