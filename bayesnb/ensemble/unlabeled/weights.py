"""The weights of semi-supervised models beside the supervised one, given held-out scores.

A few labels cannot show a small gain or loss. So the candidates first get a probability of helping
at all, and no weight if that is low.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from bayesnb.ensemble.joint.weights import HeldOutFold, JointPrior, fit_joint_weights

_MIN_PROBABILITY, _MIN_WEIGHT, _MIN_TOTAL_WEIGHT = 0.3, 0.03, 0.15
_PRIOR_LOSS = 0.2
"""Shrinks the separation toward zero where there are almost no held-out rows."""
_MAX_MARGIN = 14.0
"""The prior's limit on a candidate's median log odds. Without it, a few labels that are all
predicted correctly would let a degenerate cluster be certain of the rest."""


@dataclass(frozen=True)
class BlendPrior:
    median_exponents: tuple[float, ...]
    """By candidate."""
    weight_prior: JointPrior
    log_odds: float
    """That the candidates help, where none predicts better than the class prior."""
    log_odds_per_separation: float
    """The separation is the fraction of the log loss that the best candidate removes. It is low
    where classes overlap, or clusters cut across them."""
    log_odds_per_gain: float
    """The gain is the fall in total log loss, on the rows that the weights are fitted to."""


@dataclass(frozen=True)
class Blend:
    exponents: np.ndarray
    """By candidate."""
    weights: np.ndarray
    """That of the supervised model, and then the candidates', of which some are zero."""

    @classmethod
    def from_folds(cls, folds: list[HeldOutFold], prior: BlendPrior) -> Self:
        rows = HeldOutFold.concatenate(folds)
        second, first = np.sort(rows.scores.log_densities, axis=0)[-2:]
        max_exponents = _MAX_MARGIN / (np.median(first - second, axis=1) + 1e-9)
        medians = np.minimum(prior.median_exponents, max_exponents)
        fitted = fit_joint_weights(folds, medians, prior.weight_prior)
        loss = rows.compute_loss(rows.scores.compute_logits(fitted.exponents, fitted.weights))
        null_loss = float(rows.compute_loss(rows.scores.offsets))
        separation = (null_loss - fitted.losses[1:].min()) / (null_loss + _PRIOR_LOSS)
        probability = expit(
            prior.log_odds
            + prior.log_odds_per_separation * max(separation, 0.0)
            + prior.log_odds_per_gain * (fitted.losses[0] - loss)
        )
        weights = fitted.average_with_views(probability)
        is_kept = np.append(True, weights[1:] >= _MIN_WEIGHT)
        if probability < _MIN_PROBABILITY or (weights * is_kept)[1:].sum() < _MIN_TOTAL_WEIGHT:
            return cls(fitted.exponents, np.eye(len(weights))[0])
        return cls(fitted.exponents, weights * is_kept * weights.sum() / weights[is_kept].sum())

    @property
    def candidate_indices(self) -> np.ndarray:
        """Those that have weight."""
        return np.flatnonzero(self.weights[1:])

    @property
    def share(self) -> float:
        """The candidates' fraction of the total weight."""
        return float(self.weights[1:].sum() / self.weights.sum())
