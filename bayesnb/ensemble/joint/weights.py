"""The weights of the joint models and of the views that they repeat, given held-out scores.

Each model first gets the exponent that calibrates it alone. Their weights then have the prior of
the views' weights, with more concentration on the models that predict well alone.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bayesnb.ensemble.views import center_over_classes
from bayesnb.ensemble.weights import WeightedLogLoss, WeightPrior, fit_shared_weights

_COMPRESSION_SCALE = 7.0
_LOG_EXPONENTS, _FINE_LOG_EXPONENTS = np.linspace(-4.5, 2.5, 11), np.linspace(-4.5, 2.5, 141)
_LOSS_SENSITIVITY, _MIN_PRIOR_FACTOR = 0.75, 1e-3
_MEDIAN_TOTAL = 1.0
_REDUNDANT_CORRELATION = 0.998


@cache
def _build_interpolation_matrix() -> np.ndarray:
    from scipy.interpolate import CubicSpline  # Slow to import, and prediction does not need it.

    return CubicSpline(_LOG_EXPONENTS, np.eye(len(_LOG_EXPONENTS)))(_FINE_LOG_EXPONENTS)


@dataclass(frozen=True)
class JointPrior:
    concentration: float = 8.5
    view_share: float = 0.18
    log_total_deviation: float = 0.3
    log_exponent_deviation: float = 0.5


def compress_log_densities(log_densities: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Return scores for classes × models × rows of log densities that are at most zero.

    Far below zero a score grows only logarithmically, so that no model alone rules a class out.
    """
    return -_COMPRESSION_SCALE * np.log1p(
        log_densities * (-exponents / _COMPRESSION_SCALE)[:, None]
    )


def compute_compression_slopes(log_densities: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Return the derivatives of `compress_log_densities`."""
    return 1 / (1 / exponents[:, None] - log_densities / _COMPRESSION_SCALE)


@dataclass(frozen=True)
class JointWeights:
    exponents: np.ndarray
    """By joint model."""
    weights: np.ndarray
    """That of the spanned views together, and then the joint models'."""
    losses: np.ndarray
    """In the same order: the total log loss of each alone."""

    def average_with_views(self, probability: float) -> np.ndarray:
        """Return the mean weights, if with 1 − `probability` the views alone are right."""
        weights = probability * self.weights
        weights[0] += 1 - probability
        return weights


@dataclass(frozen=True)
class JointScores:
    """What models that have not seen some rows say about them."""

    offsets: np.ndarray
    """Classes × rows: the log class prior, and the views whose columns no joint model spans."""
    view_logits: np.ndarray
    """Classes × rows, of the other views."""
    log_densities: np.ndarray
    """Classes × joint models × rows."""
    is_compressed: bool = True

    def apply_exponents(self, exponents: np.ndarray) -> np.ndarray:
        if self.is_compressed:
            return compress_log_densities(self.log_densities, exponents)
        return self.log_densities * exponents[:, None]

    def compute_scores(self, exponents: np.ndarray) -> np.ndarray:
        scores = self.apply_exponents(exponents)
        return center_over_classes(np.concatenate([self.view_logits[:, None], scores], axis=1))

    def compute_logits(self, exponents: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.offsets + weights @ self.compute_scores(exponents)


@dataclass(frozen=True)
class HeldOutFold:
    scores: JointScores
    class_indices: np.ndarray
    importance: np.ndarray

    def compute_loss(self, logits: np.ndarray) -> np.ndarray:
        """Return the total log loss of classes × … × rows."""
        logits = logits - logits.max(axis=0)
        true_logits = logits[self.class_indices, ..., np.arange(len(self.class_indices))]
        return np.log(np.exp(logits).sum(axis=0)) @ self.importance - self.importance @ true_logits

    @cached_property
    def view_loss(self) -> float:
        return float(self.compute_loss(self.scores.offsets + self.scores.view_logits))

    @cached_property
    def losses_by_exponent(self) -> np.ndarray:
        """Exponents × joint models: the loss of each model alone."""
        losses = [
            self.compute_loss(self.scores.offsets[:, None] + self.scores.apply_exponents(exponent))
            for exponent in np.exp(_LOG_EXPONENTS)[:, None]
        ]
        return _build_interpolation_matrix() @ losses

    @classmethod
    def concatenate(cls, folds: list[Self]) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(fold.scores, name) for fold in folds], axis=-1)
            for name in ("offsets", "view_logits", "log_densities")
        }
        return cls(
            replace(folds[0].scores, **arrays),
            np.concatenate([fold.class_indices for fold in folds]),
            np.concatenate([fold.importance for fold in folds]),
        )


def fit_joint_weights(
    folds: list[HeldOutFold], median_exponents: np.ndarray, prior: JointPrior
) -> JointWeights:
    losses = np.sum([fold.losses_by_exponent for fold in folds], axis=0)
    z = (_FINE_LOG_EXPONENTS[:, None] - np.log(median_exponents)) / prior.log_exponent_deviation
    posterior = softmax(-losses - z**2 / 2, axis=0)
    exponents = np.exp(_FINE_LOG_EXPONENTS @ posterior)
    losses = np.append(sum(fold.view_loss for fold in folds), (posterior * losses).sum(axis=0))
    # The square root of a loss is about the standard error of a difference between two.
    excess = (losses - losses.min()) / np.sqrt(max(losses.min(), 0.0) + 2)
    shares = np.full(len(losses), (1 - prior.view_share) / len(exponents))
    shares[0] = prior.view_share
    shares *= np.exp(-_LOSS_SENSITIVITY * excess) + _MIN_PRIOR_FACTOR
    weight_prior = WeightPrior(
        prior.concentration * shares / shares.sum(), _MEDIAN_TOTAL, prior.log_total_deviation
    )
    rows = HeldOutFold.concatenate(folds)
    loss = WeightedLogLoss(
        rows.scores.compute_scores(exponents),
        rows.class_indices,
        rows.importance,
        rows.scores.offsets,
    )
    weights = fit_shared_weights(loss, weight_prior, np.ones(len(shares)))[0]
    return JointWeights(exponents, weights, losses)


def merge_redundant_weights(
    weights: np.ndarray, scores: np.ndarray, labels: list[str]
) -> np.ndarray:
    """Move a model's weight to a heavier one of its label whose scores are nearly proportional.

    `scores` is classes × models × held-out rows, centered over classes.
    """
    products, merged = np.einsum("kai,kbi->ab", scores, scores), weights.copy()
    norms, order = np.sqrt(np.diag(products)), np.argsort(-weights.round(9), kind="stable")
    for heavier, lighter in combinations(order, 2):
        limit = _REDUNDANT_CORRELATION * norms[heavier] * norms[lighter]
        is_redundant = labels[heavier] == labels[lighter] and products[heavier, lighter] > limit
        if is_redundant and merged[heavier] > 0:
            merged[heavier] += merged[lighter] * products[heavier, lighter] / norms[heavier] ** 2
            merged[lighter] = 0.0
    return merged
