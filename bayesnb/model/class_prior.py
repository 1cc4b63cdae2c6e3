"""The class probabilities: Dirichlet(alpha + counts), or fixed by the user."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import log_allowing_zero, subtract_and_clip
from bayesnb._utils.validation import validate_finite_float, validate_positive_float
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import Categorical, FeatureInfo, Posterior
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.families.dirichlet import compute_pseudo_counts
from bayesnb.families.distribution import WeightDelta
from bayesnb.families.special import (
    compute_log_gamma_cumulants,
    compute_log_rising_factorial,
    sample_log_gamma,
)


@dataclass(frozen=True)
class ClassPrior:
    """A Dirichlet is independent Gammas over their sum, and the sum cancels in the softmax."""

    counts: np.ndarray
    alpha: np.ndarray
    fixed_probabilities: np.ndarray | None = None

    @classmethod
    def from_parameters(
        cls,
        classes: np.ndarray,
        counts: np.ndarray,
        class_alpha: Any,
        class_prior: Any,
        rejects_unknown_labels: bool,
    ) -> Self:
        """Validate an estimator's `class_alpha` and `class_prior`."""
        labels = classes.tolist()
        if isinstance(class_alpha, Mapping | pd.Series):
            given = _read_by_label(class_alpha, "class_alpha", labels, rejects_unknown_labels)
            alpha = np.array(
                [validate_positive_float(given.get(k, 1.0), "class_alpha") for k in labels]
            )
        else:
            alpha = np.full(len(labels), validate_positive_float(class_alpha, "class_alpha"))
        if class_prior is None:
            return cls(counts, alpha)
        return cls(counts, alpha, _read_probabilities(class_prior, labels, rejects_unknown_labels))

    @property
    def is_fixed(self) -> bool:
        return self.fixed_probabilities is not None

    @cached_property
    def mean(self) -> np.ndarray:
        fixed = self.fixed_probabilities
        weights = self.counts + self.alpha if fixed is None else fixed
        return weights / weights.sum()

    @cached_property
    def log_mean(self) -> np.ndarray:
        return log_allowing_zero(self.mean)

    def build_posterior(self) -> Posterior:
        """Return the Dirichlet as the posterior of one feature whose categories are the classes."""
        info = FeatureInfo("categorical", ("class",), ("class",), [range(len(self.counts))])
        statistics, prior = {"count": self.counts[None]}, {"alpha": self.alpha[None]}
        return Categorical().compute_posterior(statistics, prior, info)

    def compute_logits(self, estimate: ClosedFormEstimate) -> np.ndarray:
        """Return classes × 1 log probabilities, up to a constant."""
        if self.is_fixed or estimate in ("predictive", "mean"):
            return self.log_mean[:, None]
        return log_allowing_zero(compute_pseudo_counts(self.counts, self.alpha, estimate))[:, None]

    def compute_cumulants(self, weight_delta: WeightDelta = 0.0) -> np.ndarray:
        """Return 3 × classes × (1 or rows) cumulants of the logits."""
        if self.is_fixed:
            return np.stack([self.log_mean, *np.zeros((2, len(self.counts)))])[..., None]
        counts = subtract_and_clip(self.counts[:, None], -weight_delta)
        return compute_log_gamma_cumulants(counts + self.alpha[:, None])

    def compute_loo_logits(
        self, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> np.ndarray:
        """Return classes × rows logits, with each row removed from its class."""
        own_classes = row_weights.class_indices
        logits = np.empty((len(self.counts), len(row_weights)))
        if self.is_fixed:
            logits[:] = self.log_mean[:, None]
            return logits
        pseudo_counts = compute_pseudo_counts(self.counts, self.alpha, estimate)
        logits[:] = log_allowing_zero(pseudo_counts)[:, None]
        remaining = subtract_and_clip(self.counts[own_classes], row_weights.weights)
        own_pseudo_counts = compute_pseudo_counts(remaining, self.alpha[own_classes], estimate)
        logits[own_classes, np.arange(len(own_classes))] = log_allowing_zero(own_pseudo_counts)
        return logits

    def sample_log_probabilities(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Return draws × classes."""
        if self.is_fixed:
            return np.tile(self.log_mean, (draw_count, 1))
        logits = sample_log_gamma(rng, self.counts + self.alpha, draw_count)
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def compute_log_marginal_likelihood(self) -> float:
        """Return log p(labels), in their observed order."""
        if self.is_fixed:
            return float(self.counts[self.counts > 0] @ self.log_mean[self.counts > 0])
        normalizer = compute_log_rising_factorial(self.alpha.sum(), self.counts.sum())
        return float(compute_log_rising_factorial(self.alpha, self.counts).sum() - normalizer)


def _read_by_label(
    given: Any, parameter_name: str, labels: list[Hashable], rejects_unknown_labels: bool
) -> dict[Hashable, Any]:
    values, known = dict(given.items()), set(labels)
    if rejects_unknown_labels and (unknown := [label for label in values if label not in known]):
        raise ValueError(
            f"{parameter_name} must be keyed by the classes {labels}; got {unknown[0]!r}."
        )
    return values


def _read_probabilities(
    given: Any, labels: list[Hashable], rejects_unknown_labels: bool
) -> np.ndarray:
    if not isinstance(given, Mapping | pd.Series):
        example = dict.fromkeys(labels[:3], round(1 / len(labels), 3))
        raise ValueError(
            f"class_prior must map each label to its probability, as in {example}; got {given!r}."
        )
    values = _read_by_label(given, "class_prior", labels, rejects_unknown_labels)
    for label, value in values.items():
        if validate_finite_float(value, f"class_prior[{label!r}]") < 0:
            raise ValueError(f"class_prior[{label!r}] must not be negative; got {value}.")
    if missing := [label for label in labels if label not in values]:
        raise ValueError(
            f"class_prior must have every class; got none for the class {missing[0]!r}."
        )
    if abs(sum(values.values()) - 1) > 1e-3:
        raise ValueError(f"class_prior must sum to 1; got {sum(values.values()):.6g}.")
    probabilities = np.array([values[label] for label in labels], dtype=float)
    if not probabilities.any():
        raise ValueError(f"class_prior must be above zero for one of the classes {labels}.")
    return probabilities
