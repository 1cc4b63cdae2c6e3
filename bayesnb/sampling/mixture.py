"""Logits from an equally weighted mixture over posterior draws.

A new row is evidence about the parameters. So the predictive and its intervals give each draw the
importance weight p(row | draw), while the "averaged" estimate weights the draws equally.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from bayesnb._kernels.mixtures import compute_log_sum, select_draws
from bayesnb._utils.parallel import split_rows
from bayesnb.data.chunks import Chunk
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import ClosedFormEstimate, PointEstimate
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.scorer import Scorer
from bayesnb.model.variates import QuasiRandomVariates
from bayesnb.model.wilson_hilferty import mix_cumulants
from bayesnb.sampling.fixed_parameters import build_constant_contributions
from bayesnb.sampling.importance import compute_kish_size, reweight_without_row

SHARED_LABEL = "(shared between features)"
_MIN_EFFECTIVE_SAMPLE_SIZE, _MAX_MONTE_CARLO_ERROR = 5.0, 0.1
_DEGENERATE_FRACTION = 0.05  # Equal weights on a few draws are not degenerate.


@dataclass(frozen=True, eq=False)
class MixtureScorer(Scorer):
    @property
    @abstractmethod
    def draw_count(self) -> int:
        """The number of draws in the mixture."""

    @abstractmethod
    def compute_raw_draw_logits(self, chunk: Chunk) -> np.ndarray:
        """Return log p(class, row | draw), draws × classes × rows, without offsets."""

    @abstractmethod
    def compute_point_logits(self, chunk: Chunk, estimate: PointEstimate) -> np.ndarray:
        """Return `compute_raw_logits` for a point estimate."""

    @abstractmethod
    def sample_conditional_logits(
        self,
        chunk: Chunk,
        draw_indices: np.ndarray,
        draw_logits: np.ndarray,
        variates: QuasiRandomVariates,
        conditions_on_row: bool,
    ) -> np.ndarray:
        """Return `sample_logits`, given the index of the draw for each row and variate."""

    @abstractmethod
    def compute_marginal_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        """Return each feature's contribution, averaged over the draws separately."""

    def compute_draw_logits(self, chunk: Chunk) -> np.ndarray:
        """Return `compute_raw_draw_logits` with the offsets for classes that lack a column."""
        logits = self.compute_raw_draw_logits(chunk)
        if self.unobserved_patterns:
            logits += self.compute_predictive_offsets(chunk)
        return logits

    def compute_raw_logits(self, chunk: Chunk, estimate: ClosedFormEstimate) -> np.ndarray:
        if estimate != "predictive":
            return self.compute_point_logits(chunk, estimate)
        totals = self.map_subchunks(
            lambda c: compute_log_sum(self.compute_raw_draw_logits(c), 0).T, chunk
        )
        return np.ascontiguousarray(totals.T) - np.log(self.draw_count)

    def compute_logits(
        self, chunk: Chunk, estimate: ClosedFormEstimate = "predictive"
    ) -> np.ndarray:
        """For the predictive, also raise ValueError if a row's weights are degenerate."""
        if estimate != "predictive":
            return super().compute_logits(chunk, estimate)

        def sum_draws(subchunk: Chunk) -> np.ndarray:
            logits = self.compute_draw_logits(subchunk)
            totals = compute_log_sum(logits, 0)
            # An upper bound on each row's largest weight exempts most rows from the full check.
            margin = np.log(self.class_count * _MIN_EFFECTIVE_SAMPLE_SIZE)
            _validate_weights(subchunk, logits, logits.max(axis=(0, 1)) + margin > totals.max(0))
            return totals.T

        totals = self.map_subchunks(sum_draws, chunk)
        return np.ascontiguousarray(totals.T) - np.log(self.draw_count)

    def compute_effective_sample_size(self, chunk: Chunk) -> np.ndarray:
        """Return Kish's effective sample size of each row's importance weights."""
        return self.map_subchunks(lambda c: _compute_kish_size(self.compute_draw_logits(c)), chunk)

    def compute_loo_draw_logits(self, chunk: Chunk, row_weights: RowWeights) -> np.ndarray:
        """Return `compute_draw_logits` of training rows, held out of any conjugate update."""
        return self.compute_draw_logits(chunk)

    def compute_loo_logits(
        self, chunk: Chunk, row_weights: RowWeights
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of held-out training rows, and their effective sample sizes."""
        logits, sizes = np.empty((self.class_count, len(chunk))), np.empty(len(chunk))
        for rows in split_rows(len(chunk), self.draw_count * self.class_count):
            draw_logits = self.compute_loo_draw_logits(chunk.take_rows(rows), row_weights[rows])
            logits[:, rows], sizes[rows] = reweight_without_row(draw_logits, row_weights[rows])
        return logits, sizes

    def sample_logits(
        self, chunk: Chunk, variates: QuasiRandomVariates, conditions_on_row: bool
    ) -> np.ndarray:
        # The earlier dimensions are for the distribution given a draw.
        uniforms = variates.sample_uniforms(self.class_count + 2)[-1]

        def sample_subchunk(subchunk: Chunk) -> np.ndarray:
            logits = self.compute_draw_logits(subchunk)
            weights = _compute_weights(logits if conditions_on_row else np.zeros_like(logits))
            if conditions_on_row:
                _validate_weights(subchunk, logits, weights.max(1) * _MIN_EFFECTIVE_SAMPLE_SIZE > 1)
            draw_indices = select_draws(weights, uniforms)
            return self.sample_conditional_logits(
                subchunk, draw_indices, logits, variates, conditions_on_row
            )

        return self.map_subchunks(sample_subchunk, chunk)

    def compute_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        """The last term is the remainder, which arises because the features share the draws."""
        with np.errstate(invalid="ignore"):  # A class prior of zero has an infinite contribution.
            parts = self.compute_marginal_contributions(chunk)
            remainder = self.compute_logits(chunk)
            for part in parts:
                np.subtract.at(remainder.T, part.row_indices, part.logits.T)
        remainder = np.where(np.isfinite(remainder), remainder, 0.0)
        return [*parts, build_constant_contributions(SHARED_LABEL, remainder)]

    def map_subchunks(self, function: Callable[[Chunk], np.ndarray], chunk: Chunk) -> np.ndarray:
        """Concatenate results by row. A chunk is sized for one draw, so it is split further."""
        slices = split_rows(len(chunk), self.draw_count * self.class_count)
        if len(slices) == 1:
            return function(chunk)
        return np.concatenate([function(chunk.take_rows(rows)) for rows in slices])

    def average_contributions(
        self, batches: Iterable[list[FeatureContributions]]
    ) -> list[FeatureContributions]:
        """Return the mixture of batches of terms, each with draws × classes on its class axis."""
        mixed: list[FeatureContributions] = []
        mixed_count = 0
        for parts in batches:
            draw_count = len(parts[0].logits) // self.class_count
            parts = [_mix_draws(part, np.ones(draw_count)) for part in parts]
            if mixed:
                counts = np.array([mixed_count, draw_count])
                parts = [
                    _mix_draws(_stack_draws(*p), counts) for p in zip(mixed, parts, strict=True)
                ]
            mixed = parts
            mixed_count = mixed_count + draw_count
        return mixed


def _stack_draws(first: FeatureContributions, second: FeatureContributions) -> FeatureContributions:
    return replace(
        first,
        logits=np.vstack([first.logits, second.logits]),
        cumulants_without_row=np.hstack(
            [first.cumulants_without_row, second.cumulants_without_row]
        ),
        cumulants_with_row=np.hstack([first.cumulants_with_row, second.cumulants_with_row]),
    )


def _mix_draws(part: FeatureContributions, counts: np.ndarray) -> FeatureContributions:
    """Reduce a class axis of draws × classes to classes, with weights in proportion to `counts`."""
    if len(counts) == 1:
        return part
    shape = len(counts), len(part.logits) // len(counts), part.logits.shape[1]
    weights = (counts / counts.sum())[:, None, None]
    weighted_logits = part.logits.reshape(shape) + np.log(weights)
    logits = np.logaddexp.reduce(weighted_logits, axis=0)
    without_row, with_row = (
        cumulants.reshape(3, *shape).swapaxes(0, 1)
        for cumulants in (part.cumulants_without_row, part.cumulants_with_row)
    )
    return replace(
        part,
        logits=logits,
        cumulants_without_row=mix_cumulants(weights, without_row),
        cumulants_with_row=mix_cumulants(np.exp(weighted_logits - logits), with_row),
    )


def _compute_weights(draw_logits: np.ndarray) -> np.ndarray:
    """Return rows × draws. A row that is impossible under every draw gets equal weights."""
    return softmax(np.maximum(compute_log_sum(draw_logits, 1).T, np.finfo(float).min), axis=1)


def _compute_kish_size(draw_logits: np.ndarray) -> np.ndarray:
    return compute_kish_size(_compute_weights(draw_logits).T)


def _validate_weights(chunk: Chunk, draw_logits: np.ndarray, candidate_mask: np.ndarray) -> None:
    """Raise ValueError if a few draws dominate a row on which the draws disagree."""
    if not candidate_mask.any():
        return
    logits = draw_logits[..., candidate_mask]
    draw_count = len(draw_logits)
    sample_sizes = _compute_kish_size(logits)
    with np.errstate(invalid="ignore"):  # A row can be impossible under some draws.
        standard_deviations = np.nan_to_num(softmax(logits, axis=1)).std(axis=0).max(axis=0)
    is_invalid = sample_sizes < min(_MIN_EFFECTIVE_SAMPLE_SIZE, _DEGENERATE_FRACTION * draw_count)
    is_invalid &= standard_deviations / np.sqrt(sample_sizes) > _MAX_MONTE_CARLO_ERROR
    if is_invalid.any():
        index = is_invalid.argmax()
        raise ValueError(
            f"The predictive of row {chunk.row_indices[candidate_mask][index]} of X has an "
            f"effective sample size of {sample_sizes[index]:.1f} in {draw_count:,} draws, and its "
            f"Monte Carlo error exceeds {_MAX_MONTE_CARLO_ERROR}. Use more draws (for "
            "fit_hierarchical, more components), use estimate='mean' or 'averaged', or exclude the "
            f"rows where effective_sample_size(X) < {_MIN_EFFECTIVE_SAMPLE_SIZE:g}."
        )
