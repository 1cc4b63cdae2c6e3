"""The posterior distribution of some rows' logits, and its summary on the probability scale."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr, ndtri

from bayesnb._kernels import log_odds
from bayesnb._kernels.probability_draws import summarize_draws
from bayesnb._kernels.softmax import normalize_logit_draws
from bayesnb.model.variates import QuasiRandomVariates, get_interval_variates
from bayesnb.model.wilson_hilferty import tabulate_slopes

VALUES_PER_LOGIT = 16
"""About how many numbers `IndependentLogits` and its summary hold for each class and row."""
DRAW_COUNT, _MEAN_DRAW_COUNT = 2048, 512
_DEFAULT_PROB = 0.9


@dataclass(frozen=True)
class ProbabilitySummary:
    """Only the fields that were requested are meaningful."""

    bounds: np.ndarray
    """2 × classes × rows."""
    mean: np.ndarray
    """Classes × rows."""
    mutual_information: np.ndarray
    """By row, in nats: the information that the label has about the parameters."""


class LogitDistribution(ABC):
    """The logits under p(θ | data, row)."""

    @abstractmethod
    def summarize_probabilities(
        self, seed: int, prob: float | None, needs_moments: bool
    ) -> ProbabilitySummary:
        """Compute central intervals unless `prob` is None, and the other fields if needed."""

    @abstractmethod
    def drop_conditioning(self) -> Self:
        """Return the distribution under p(θ | data), or this one if they are the same."""


@dataclass(frozen=True, eq=False)
class IndependentLogits(LogitDistribution):
    """Logits that are independent, given the class to which the row belongs."""

    without_row: np.ndarray
    """3 × classes × rows: the cumulants of a class's logit if the row belongs to another."""
    with_row: np.ndarray
    probabilities: np.ndarray
    """Classes × rows: that the row belongs to each class."""
    is_conditional: bool = True
    base_draw_count: int = DRAW_COUNT

    @classmethod
    def from_cumulants(cls, cumulants: np.ndarray) -> Self:
        """Return logits that do not depend on the row's class."""
        return cls(cumulants, cumulants, np.zeros(cumulants.shape[1:]), False)

    def drop_conditioning(self) -> Self:
        return self.from_cumulants(self.without_row) if self.is_conditional else self

    def summarize_probabilities(
        self, seed: int, prob: float | None, needs_moments: bool
    ) -> ProbabilitySummary:
        inputs = self.without_row, self.with_row, self.probabilities
        inputs = tuple(map(np.ascontiguousarray, inputs))  # type: ignore[assignment]
        class_count, row_count = self.probabilities.shape
        if class_count == 1:
            ones = np.ones((3, 1, row_count))
            return ProbabilitySummary(ones[:2], ones[2], np.zeros(row_count))
        results, row_results = np.zeros((5, class_count, row_count)), np.empty((2, row_count))
        tail = (1 - (prob or _DEFAULT_PROB)) / 2
        log_odds.summarize_log_odds(
            *inputs, -ndtri(tail), min(tail, 0.05), needs_moments, results, row_results
        )

        def replace_with_draws(base_draw_count: int, own_prob: float, has_bounds: bool) -> None:
            variates = get_interval_variates(seed, class_count, base_draw_count, own_prob)
            rank = int(tail * variates.draw_count) if has_bounds else -1
            summarize_draws(
                *inputs, row_results, tabulate_slopes(), variates.sorted_normals, rank, results
            )

        if needs_moments and not row_results[0].all():
            replace_with_draws(_MEAN_DRAW_COUNT, _DEFAULT_PROB, False)
        if prob and not row_results[0].all():
            replace_with_draws(self.base_draw_count, prob, True)
        mean = results[log_odds.MEAN]
        if needs_moments:
            mean /= mean.sum(axis=0)
        information = np.maximum(results[log_odds.DIVERGENCE].sum(axis=0), 0.0)
        return ProbabilitySummary(results[: log_odds.UPPER + 1], mean, information)


@dataclass(frozen=True, eq=False)
class SampledLogits(LogitDistribution):
    """Logits that are known only through draws."""

    sample_logits: Callable[[QuasiRandomVariates, bool], np.ndarray]
    """From variates and `is_conditional` to rows × classes × draws."""
    fallback_logits: np.ndarray
    base_draw_count: int
    is_conditional: bool = True

    def drop_conditioning(self) -> Self:
        return replace(self, is_conditional=False)

    def summarize_probabilities(
        self, seed: int, prob: float | None, needs_moments: bool
    ) -> ProbabilitySummary:
        variates = get_interval_variates(
            seed, len(self.fallback_logits), self.base_draw_count, prob or _DEFAULT_PROB
        )
        draws = self.sample_logits(variates, self.is_conditional)
        entropies = normalize_logit_draws(draws, self.fallback_logits)
        mean = np.maximum(draws.mean(axis=2).T, 1e-300)
        bounds = np.empty((2, *mean.shape))
        if prob:
            rank = int((1 - prob) / 2 * variates.draw_count)
            for bound, index in zip(bounds, (rank, -1 - rank), strict=True):
                draws.partition(index, axis=2)
                bound[:] = draws[..., index].T
        information = np.maximum(entr(mean).sum(axis=0) - entropies.mean(axis=1), 0.0)
        return ProbabilitySummary(bounds, mean, information)
