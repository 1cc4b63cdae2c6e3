"""Expectation maximization (EM) of multivariate Gaussians."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesnb.ensemble.joint.base import invert_symmetric
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.gaussians import ClassGaussian, SharedGaussian
from bayesnb.ensemble.joint.training import MEAN_PRIOR_STRENGTH, PriorStrength
from bayesnb.ensemble.unlabeled.base import compute_responsibilities

_INITIAL_PRIOR, _SHARED_PRIOR = PriorStrength(10, 2), PriorStrength(1, 0.05)
_CLASS_PRIOR = PriorStrength(10, 1)
_INITIAL_TOTAL_WEIGHT, _WEIGHT_GROWTH, _FULL_STEP_COUNT = 10.0, 1.6, 2
_MIN_CLASS_WEIGHT = 1e-3


@dataclass(frozen=True)
class Shrinkage:
    """The least fraction of a covariance that comes from its prior, however many rows it has."""

    shared: float
    is_isotropic: bool = False
    by_class: float | None = None
    """None gives all classes the shared covariance."""


@dataclass(frozen=True)
class GaussianEM:
    rows: JointRows
    """Complete, with the labelled ones first."""
    indices: np.ndarray
    label_weights: np.ndarray
    """Labelled rows × classes."""
    class_probabilities: np.ndarray

    @cached_property
    def _values(self) -> np.ndarray:
        return self.rows.values.take(self.indices, axis=1)

    def fit_from_labels(
        self, shrinkage: Shrinkage, step_count: int
    ) -> SharedGaussian | ClassGaussian:
        """Start from the labelled rows, and raise the others' weight gradually."""
        model = self._fit_model(self.label_weights, Shrinkage(0.0, True), _INITIAL_PRIOR)
        for step in range(step_count):
            shares = self._infer_labels(model, 0.0)
            if step < step_count - _FULL_STEP_COUNT:
                shares *= min(1.0, _INITIAL_TOTAL_WEIGHT * _WEIGHT_GROWTH**step / len(shares))
            model = self._fit_model(np.vstack([self.label_weights, shares]), shrinkage)
        return model

    def fit_from_shares(
        self, shares: np.ndarray, shrinkage: Shrinkage, step_count: int, constraint: float
    ) -> SharedGaussian | ClassGaussian:
        """Start from unlabelled rows × classes of probabilities."""
        model = self._fit_model(np.vstack([self.label_weights, shares]), shrinkage)
        for _ in range(step_count):
            shares = self._infer_labels(model, constraint)
            model = self._fit_model(np.vstack([self.label_weights, shares]), shrinkage)
        return model

    def _infer_labels(self, model: SharedGaussian | ClassGaussian, constraint: float) -> np.ndarray:
        log_densities = model.compute_log_densities(self.rows).T[len(self.label_weights) :]
        likelihoods = softmax(log_densities, axis=1)
        return compute_responsibilities(likelihoods, self.class_probabilities, constraint)

    def _fit_model(
        self, weights: np.ndarray, shrinkage: Shrinkage, prior: PriorStrength = _SHARED_PRIOR
    ) -> SharedGaussian | ClassGaussian:
        """`weights` has the first rows' weight in each class."""
        x, width = self._values[: len(weights)], len(self.indices)
        counts, total = weights.sum(axis=0) + MEAN_PRIOR_STRENGTH, weights.sum()
        means = weights.T @ x / counts[:, None]
        # A matrix times its own transpose takes half the time of a general product.
        weighted = x * np.sqrt(weights.sum(axis=1, keepdims=True))
        scatter = weighted.T @ weighted - (means.T * counts) @ means
        variances = (np.diag(scatter) + 0.5) / (total + 1)
        if shrinkage.is_isotropic:
            variances = np.full(width, variances.mean())
        strength = prior.get_row_count(width)
        fraction = max(shrinkage.shared, strength / (strength + total))
        shared = (1 - fraction) * scatter / total + fraction * np.diag(variances)
        if shrinkage.by_class is None:
            return SharedGaussian(self.indices, counts, means, invert_symmetric(shared))
        covariances, strength = [], _CLASS_PRIOR.get_row_count(width)
        for class_weights, count, mean in zip(weights.T, counts, means, strict=True):
            rows = np.flatnonzero(class_weights > _MIN_CLASS_WEIGHT * class_weights.max())
            residuals = x[rows] - mean
            residuals *= np.sqrt(class_weights[rows, None] / count)
            fraction = max(shrinkage.by_class, strength / (strength + count))
            covariances.append((1 - fraction) * (residuals.T @ residuals) + fraction * shared)
        return ClassGaussian(self.indices, counts, means, invert_symmetric(np.array(covariances)))
