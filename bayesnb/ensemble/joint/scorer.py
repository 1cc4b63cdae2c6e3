"""The logits of the weighted views, plus those of the joint models."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import single_threaded_blas
from bayesnb.data.chunks import Chunk
from bayesnb.ensemble.joint.inputs import JointColumns, JointInput
from bayesnb.ensemble.joint.pool import JointPool
from bayesnb.ensemble.joint.weights import compress_log_densities, compute_compression_slopes
from bayesnb.ensemble.logit_errors import LogitErrors
from bayesnb.ensemble.views import center_over_classes
from bayesnb.ensemble.weighted_scorer import WeightedScorer
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.scorer import LogitFunction


@dataclass(frozen=True, eq=False)
class PoolScorer:
    """What one pool of joint models adds to the logits."""

    pool: JointPool
    joint_input: JointInput

    def compute_column_weights(self) -> dict[str, np.ndarray]:
        """Return, by kind of model, the power of its density times its usage of each column."""
        pool, weights = self.pool, defaultdict[str, np.ndarray](lambda: np.zeros(()))
        by_model = (pool.weights[1:] * pool.exponents)[:, None] * pool.column_usage
        for model, column_weights in zip(pool.models.models, by_model, strict=True):
            weights[model.label] = weights[model.label] + column_weights
        return weights

    def _compute_scores(self, columns: JointColumns) -> np.ndarray:
        """Return classes × models × rows."""
        with single_threaded_blas:
            log_densities = self.pool.models.compute_log_densities(columns)
        return compress_log_densities(log_densities, self.pool.exponents)

    def compute_logits(self, chunk: Chunk) -> np.ndarray:
        scores = self._compute_scores(self.joint_input.read_columns(chunk))
        return center_over_classes(np.einsum("m,kmi->ki", self.pool.weights[1:], scores))

    def _compute_moments(self, columns: JointColumns) -> tuple[np.ndarray, np.ndarray]:
        """Return `_compute_scores`, and classes × rows of the variance of their weighted sum."""
        pool = self.pool
        with single_threaded_blas:
            log_densities, variances = pool.models.compute_moments(columns)
        scores = compress_log_densities(log_densities, pool.exponents)
        # The models share their rows, so their standard deviations add.
        deviations = np.sqrt(variances) * compute_compression_slopes(log_densities, pool.exponents)
        return scores, np.einsum("m,kmi->ki", pool.weights[1:] * pool.error_scales, deviations) ** 2

    def compute_logit_errors(self, columns: JointColumns) -> LogitErrors:
        scores, variances = self._compute_moments(columns)
        terms = center_over_classes(scores * self.pool.weights[1:, None])
        with single_threaded_blas:
            loadings = self.pool.covariance_factor.T @ terms
        return LogitErrors(terms.sum(axis=1), variances, variances, loadings)

    def extend_logit_function(
        self,
        compute_other_logits: LogitFunction,
        rng: np.random.Generator,
        draw_count: int,
        class_count: int,
    ) -> LogitFunction:
        """A class's error has the marginal variance, and is correlated between similar rows."""
        encoder = self.pool.models.encoder
        normals = rng.standard_normal((draw_count, self.pool.covariance_factor.shape[1]))
        slopes = rng.standard_normal((draw_count, class_count, len(encoder.center) + 1))

        def compute_logits(chunk: Chunk) -> np.ndarray:
            columns = self.joint_input.read_columns(chunk)
            pool_errors = self.compute_logit_errors(columns)
            x = np.nan_to_num(encoder.standardize_columns(columns))
            x = np.column_stack([np.ones(len(chunk)), x])
            errors = np.einsum("dkj,ij->dki", slopes, x / np.linalg.norm(x, axis=1)[:, None])
            errors = np.sqrt(pool_errors.variances) * errors + np.einsum(
                "ds,ksi->dki", normals, pool_errors.loadings
            )
            return compute_other_logits(chunk) + pool_errors.logits + errors

        return compute_logits

    def add_contributions(
        self, other_parts: list[FeatureContributions], chunk: Chunk
    ) -> list[FeatureContributions]:
        logits, variances = self._split_joint_logits(self.joint_input.read_columns(chunk))
        column_indices = {label: index for index, label in enumerate(self.joint_input.labels)}
        parts = []
        for part in other_parts:
            if part.words is None:
                indices = np.array([column_indices.get(name, -1) for name in part.features], int)
                change, variance = (
                    values[:, indices, part.row_indices] * (indices >= 0)
                    for values in (logits, variances)
                )
                cumulants = part.cumulants_with_row + np.stack([change, variance, 0 * change])
                part = replace(
                    part,
                    logits=part.logits + change,
                    cumulants_without_row=cumulants,
                    cumulants_with_row=cumulants,
                )
            parts.append(part)
        return parts

    def _split_joint_logits(self, columns: JointColumns) -> tuple[np.ndarray, np.ndarray]:
        """Return classes × columns × rows of terms that sum to the logits, and their variances."""
        pool, (scores, variances) = self.pool, self._compute_moments(columns)
        with single_threaded_blas:
            terms = pool.models.split_log_densities(columns)
        # Compression scales all of a class's terms alike, relative to the model's best class.
        terms -= np.take_along_axis(terms, scores.argmax(axis=0)[None, :, None], axis=0)
        totals = terms.sum(axis=2)
        is_tied = totals > -1e-6
        factors = np.where(is_tied, pool.exponents[:, None], scores / np.where(is_tied, 1, totals))
        terms = center_over_classes(terms * (factors * pool.weights[1:, None])[:, :, None])
        logits = terms.sum(axis=1)
        errors = np.einsum("ms,kmji->skji", pool.covariance_factor, terms)
        sizes = np.abs(terms).sum(axis=(0, 1))
        fractions = divide_or_default(sizes, sizes.sum(axis=0))
        # As for the views, twice the weights' variance allows for the classes' opposite errors.
        return logits, variances[:, None] * fractions + 2 * (errors**2).sum(axis=0)


@dataclass(frozen=True, eq=False)
class JointScorer(WeightedScorer):
    """The joint models have one form, which every estimate uses."""

    pools: Sequence[PoolScorer]

    @cached_property
    def has_class_shifts(self) -> bool:
        return True

    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        logits = super().compute_raw_logits(chunk, estimate)
        return sum((pool.compute_logits(chunk) for pool in self.pools), logits)

    def compute_logit_errors(self, chunk: Chunk) -> LogitErrors:
        parts = (p.compute_logit_errors(p.joint_input.read_columns(chunk)) for p in self.pools)
        return sum(parts, super().compute_logit_errors(chunk))

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        compute_logits = super().sample_logit_function(rng, draw_count)
        for pool in self.pools:
            compute_logits = pool.extend_logit_function(
                compute_logits, rng, draw_count, self.class_count
            )
        return compute_logits

    def compute_feature_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        parts = super().compute_feature_contributions(chunk)
        for pool in self.pools:
            parts = pool.add_contributions(parts, chunk)
        return parts
