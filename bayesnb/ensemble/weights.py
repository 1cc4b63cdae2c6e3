"""The posterior of the weights, given held-out scores.

    logit of class k = log prior of k + Σ_m w_m × exp(d_km) × score of k under m

The total of the w is log-normal, and their shares of it are Dirichlet. The mode is taken in log w,
where it stands in for the posterior mean and is never zero, and Laplace's method gives the
covariance. The d are Normal. Two classes have opposite scores, so they need none.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # It imports scipy.optimize on first use.
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.sparse import csr_array

_MEDIAN_TOTAL = 1.35
_LOG_TOTAL_DEVIATION, _BLOCK_LOG_TOTAL_DEVIATION = 0.35, 0.75
_MIN_CONCENTRATION, _ROWS_PER_FEATURE, _POOLING_FACTOR = 0.03, 3.0, 15.0
_MIN_FEATURE_COUNT = 10
_CLASS_DEVIATION, _ROWS_PER_CLASS = 0.5, 30.0
_MAX_NEWTON_STEPS, _MAX_CLASS_STEPS, _TOLERANCE, _MAX_STEP_SIZE = 60, 25, 1e-3, 3.0
_MIN_ROW_VARIANCE = 1e-4
# Set by simulation. The weights' error overlaps that of the views' parameters.
_LAPLACE_SCALE = 0.9
_MAX_LIMITED_COUNT, _MIN_DECISIVE_SCORE, _MIN_LIMITED_DEVIATION, _EXCLUDED_LOSS = 50, 1.0, 0.3, 20.0


@dataclass(frozen=True)
class WeightPosterior:
    mean: np.ndarray
    """Classes × weights."""
    covariance_factor: np.ndarray
    """Times standard normals, this gives the weights' relative errors, which classes share."""
    variance_inflation: float
    """The variance of the views' sum over the sum of their variances: 1 if they are independent."""


@dataclass(frozen=True)
class WeightPriorInputs:
    """What is known of each weight before the data."""

    shares: np.ndarray
    """One over the number of views of its feature."""
    units: np.ndarray
    is_by_feature: np.ndarray


@dataclass(frozen=True)
class WeightedLogLoss:
    scores: np.ndarray
    """Classes × weights × rows, centered over the classes."""
    class_indices: np.ndarray
    importance: np.ndarray
    """By row, summing to the effective number of rows."""
    offsets: np.ndarray
    """Classes × (rows or 1): the part of the logits without a weight, such as the class prior."""

    def compute_loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the total loss and the classes × rows of probabilities."""
        logits = (weights[..., None, :] @ self.scores)[:, 0] + self.offsets
        logits -= logits.max(axis=0)
        exponentials = np.exp(logits)
        totals = exponentials.sum(axis=0)
        losses = np.log(totals) - logits[self.class_indices, np.arange(len(totals))]
        return float(self.importance @ losses), exponentials / totals

    def compute_gradient(self, probabilities: np.ndarray) -> np.ndarray:
        """Return classes × weights."""
        residuals = probabilities * self.importance
        residuals[self.class_indices, np.arange(len(self.importance))] -= self.importance
        return (self.scores @ residuals[..., None])[..., 0]

    def compute_hessian(self, probabilities: np.ndarray) -> np.ndarray:
        """Return weights × weights, for weights that the classes share."""
        if len(probabilities) == 2:
            row_variances = self.importance * probabilities[0] * probabilities[1]
            factor = self.scores[0] * np.sqrt(4 * row_variances)
            return factor @ factor.T
        mean, hessian = np.einsum("kmi,ki->mi", self.scores, probabilities), 0.0
        for scores, probability in zip(self.scores, probabilities, strict=True):
            rows = np.flatnonzero(probability * (1 - probability) > _MIN_ROW_VARIANCE)
            factor = scores.take(rows, axis=1) - mean.take(rows, axis=1)
            factor *= np.sqrt(self.importance[rows] * probability[rows])
            hessian = hessian + factor @ factor.T
        return np.asarray(hessian)

    def compute_deviations(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the within-class standard deviation of each weighted score, and of their sum."""
        (class_count, _, row_count), classes = self.scores.shape, self.class_indices
        fractions = self.importance / np.bincount(classes, self.importance)[classes]
        class_averaging = csr_array(
            (fractions, (classes, np.arange(row_count))), shape=(class_count, row_count)
        )
        variances, sum_variance = np.zeros(len(weights)), 0.0
        for scores in self.scores:
            residuals = scores - (class_averaging @ scores.T).T.take(classes, axis=1)
            variances += residuals**2 @ self.importance
            sum_variance += (weights @ residuals) ** 2 @ self.importance
        return weights * np.sqrt(variances), float(np.sqrt(sum_variance))


@dataclass(frozen=True)
class WeightPrior:
    """Over the logs of the weights, each in its own unit."""

    concentration: np.ndarray
    median_total: float
    log_total_deviation: float

    @classmethod
    def from_scores(
        cls, loss: WeightedLogLoss, inputs: WeightPriorInputs, unpooled_fraction: float
    ) -> Self:
        # A row affects the other rows' scores, so unpooled weights fit noise more readily than the
        # likelihood admits. They are pooled until there are enough rows for each feature.
        feature_count, row_count = inputs.shares.sum(), loss.importance.sum()
        strength = (
            _MIN_CONCENTRATION
            + _ROWS_PER_FEATURE * max(feature_count, _MIN_FEATURE_COUNT) / row_count
        )
        strength *= _POOLING_FACTOR ** (1 - unpooled_fraction)
        deviations, sum_deviation = loss.compute_deviations(inputs.shares * inputs.units)
        # The square root of the effective number of independent features: copies count once.
        diversity = deviations.sum() / sum_deviation if sum_deviation > 1e-6 else 1.0
        median_total = _MEDIAN_TOTAL * np.clip(diversity, 1.0, np.sqrt(feature_count))
        by_weight = np.where(inputs.is_by_feature, _LOG_TOTAL_DEVIATION, _BLOCK_LOG_TOTAL_DEVIATION)
        return cls(
            strength * inputs.shares,
            median_total,
            float(np.average(by_weight, weights=inputs.shares)),
        )

    def compute_penalty(self, log_weights: np.ndarray) -> float:
        log_total = np.logaddexp.reduce(log_weights)
        z = (log_total - np.log(self.median_total)) / self.log_total_deviation
        return float(self.concentration @ (log_total - log_weights) + z**2 / 2)

    def add_derivatives(
        self, log_weights: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior's gradient and positive definite Hessian from the likelihood's."""
        log_total = np.logaddexp.reduce(log_weights)
        total_concentration = self.concentration.sum()
        shares = np.exp(log_weights - log_total)
        precision = self.log_total_deviation**-2
        gradient = gradient + shares * precision * (log_total - np.log(self.median_total))
        diagonal = np.maximum(
            total_concentration * shares + np.maximum(gradient, 0.0), self.concentration
        )
        rank_one = (precision - total_concentration) * np.outer(shares, shares)
        hessian = hessian + np.diag(diagonal) + rank_one
        return gradient + total_concentration * shares - self.concentration, hessian


def estimate_weights(
    loss: WeightedLogLoss, inputs: WeightPriorInputs, unpooled_fraction: float
) -> np.ndarray:
    """Return classes × weights. At `unpooled_fraction` 0 they stay close to one temperature."""
    if not len(inputs.units):
        return np.zeros(loss.scores.shape[:2])
    prior = WeightPrior.from_scores(loss, inputs, unpooled_fraction)
    return _fit_class_weights(
        loss, fit_shared_weights(loss, prior, inputs.units)[0], unpooled_fraction
    )


def compute_weight_posterior(
    loss: WeightedLogLoss, inputs: WeightPriorInputs, unpooled_fraction: float
) -> WeightPosterior:
    class_count, weight_count, _ = loss.scores.shape
    if not weight_count:
        return WeightPosterior(np.zeros((class_count, 0)), np.zeros((0, 1)), 1.0)
    prior = WeightPrior.from_scores(loss, inputs, unpooled_fraction)
    shared_weights, cholesky_factor = fit_shared_weights(loss, prior, inputs.units)
    laplace_factor = _LAPLACE_SCALE * solve_triangular(cholesky_factor, np.eye(weight_count))
    laplace_factor = _limit_downward_errors(loss, shared_weights, laplace_factor)
    relative_bias = _estimate_constraint_bias(loss, shared_weights, inputs.units) / shared_weights
    deviations, sum_deviation = loss.compute_deviations(shared_weights)
    return WeightPosterior(
        _fit_class_weights(loss, shared_weights, unpooled_fraction),
        np.column_stack([relative_bias, laplace_factor]),
        float(sum_deviation**2 / (deviations @ deviations)) if sum_deviation > 1e-6 else 1.0,
    )


def fit_shared_weights(
    loss: WeightedLogLoss, prior: WeightPrior, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights by Newton's method, and the upper Cholesky factor of the Hessian."""

    def compute_objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, probabilities = loss.compute_loss(units * np.exp(log_weights))
        return value + prior.compute_penalty(log_weights), probabilities

    log_weights = np.log(prior.concentration / prior.concentration.sum() * prior.median_total)
    objective, probabilities = compute_objective(log_weights)
    for _ in range(_MAX_NEWTON_STEPS):
        weights = units * np.exp(log_weights)
        gradient, hessian = prior.add_derivatives(
            log_weights,
            loss.compute_gradient(probabilities).sum(axis=0) * weights,
            loss.compute_hessian(probabilities) * np.outer(weights, weights),
        )
        hessian[np.diag_indices(len(weights))] *= 1 + 1e-10
        cholesky = cho_factor(hessian, check_finite=False)
        step = -cho_solve(cholesky, gradient, check_finite=False)
        if -gradient @ step < _TOLERANCE:
            break
        step *= min(1.0, _MAX_STEP_SIZE / np.abs(step).max())
        for _ in range(20):
            new_objective, new_probabilities = compute_objective(log_weights + step)
            if new_objective < objective:
                break
            step /= 2
        else:
            break
        log_weights = log_weights + step
        objective = new_objective
        probabilities = new_probabilities
    return weights, np.triu(cholesky[0])


def _limit_downward_errors(
    loss: WeightedLogLoss, weights: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """Return the covariance factor without the low weights that the likelihood excludes.

    If a feature rules classes out, the loss is flat above its weight and steep below it. Laplace's
    method sees only the flat side, and its low draws would make an impossible class certain.
    """
    max_scores = weights * np.maximum(loss.scores.max(axis=(0, 2)), -loss.scores.min(axis=(0, 2)))
    mode_loss = loss.compute_loss(weights)[0]
    for index in np.argsort(-max_scores)[:_MAX_LIMITED_COUNT]:
        deviation = np.linalg.norm(factor[index])
        if max_scores[index] < _MIN_DECISIVE_SCORE or deviation < _MIN_LIMITED_DEVIATION:
            continue
        direction = factor[index] / deviation
        # Two standard deviations down, where a quadratic loss would have risen by 2.
        step, scale = 2 * weights * (factor @ direction), 1.0
        if loss.compute_loss(weights - step)[0] < mode_loss + _EXCLUDED_LOSS:
            continue
        while scale > 0.01 and loss.compute_loss(weights - scale * step)[0] > mode_loss + 2:
            scale *= 0.7
        factor = factor - (1 - scale) * np.outer(factor @ direction, direction)
    return factor


def _estimate_constraint_bias(
    loss: WeightedLogLoss, weights: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Return how far the weights would move if they could be negative, beyond chance.

    Correlated features can call for a negative weight. The model gives none, and its intervals
    widen in that direction instead. This is one Newton step, shrunk by its score statistic.
    """
    _, probabilities = loss.compute_loss(weights)
    gradient = loss.compute_gradient(probabilities).sum(axis=0)
    hessian = loss.compute_hessian(probabilities)
    inverse = np.linalg.inv(hessian + np.diag(units**-2 + 1e-10 * np.diag(hessian)))
    step = -inverse @ gradient
    # By chance alone, about half of the directions would violate the constraint.
    statistic, expected = -gradient @ step, np.sum(inverse * hessian) / 2
    return step * np.sqrt(1 - expected / statistic) if statistic > expected else 0 * step


def _fit_class_weights(
    loss: WeightedLogLoss, shared_weights: np.ndarray, unpooled_fraction: float
) -> np.ndarray:
    class_count = len(loss.scores)
    if class_count <= 2 or unpooled_fraction < 1e-3:
        return np.tile(shared_weights, (class_count, 1))
    class_size = loss.importance.sum() / class_count
    prior_deviation = _CLASS_DEVIATION * np.sqrt(
        unpooled_fraction * class_size / (class_size + _ROWS_PER_CLASS)
    )
    _, probabilities = loss.compute_loss(shared_weights)
    row_variances = probabilities * (1 - probabilities) * loss.importance
    information = np.einsum("kmi,kmi,ki->km", loss.scores, loss.scores, row_variances)
    scales = (information * shared_weights**2 + prior_deviation**-2) ** -0.5

    def compute_objective(standardized: np.ndarray) -> tuple[float, np.ndarray]:
        log_factors = standardized.reshape(scales.shape) * scales
        weights = shared_weights * np.exp(np.minimum(log_factors, 50.0))
        value, probabilities = loss.compute_loss(weights)
        gradient = loss.compute_gradient(probabilities) * weights + log_factors / prior_deviation**2
        penalty = np.sum(log_factors**2) / (2 * prior_deviation**2)
        return value + penalty, (gradient * scales).ravel()

    options = {"maxiter": _MAX_CLASS_STEPS, "ftol": 1e-5}
    result = scipy.optimize.minimize(
        compute_objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options
    )
    return shared_weights * np.exp(result.x.reshape(scales.shape) * scales)
