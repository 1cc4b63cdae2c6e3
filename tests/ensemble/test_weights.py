"""The optimization of the weights, against finite differences and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime, minimize
from scipy.special import log_softmax

from bayesnb.ensemble.weights import (
    WeightedLogLoss,
    WeightPrior,
    WeightPriorInputs,
    compute_weight_posterior,
)

PRIOR_INPUTS = WeightPriorInputs(*np.ones((3, 3)))


def simulate_loss(class_count, row_count, true_weights):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(class_count, len(true_weights), row_count))
    scores -= scores.mean(axis=0)
    logits = np.einsum("m,kmi->ki", true_weights, scores)
    class_indices = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    return WeightedLogLoss(scores, class_indices, np.ones(row_count), np.zeros((class_count, 1)))


@pytest.mark.parametrize("class_count", [2, 4])
def test_gradient_and_hessian_match_finite_differences(class_count):
    weights = np.array([0.5, 1.0, 0.2])
    loss = simulate_loss(class_count, 40, weights)

    def compute_gradient(weights):
        return loss.compute_gradient(loss.compute_loss(weights)[1]).sum(axis=0)

    expected = approx_fprime(weights, lambda weights: loss.compute_loss(weights)[0])
    assert_allclose(compute_gradient(weights), expected, atol=1e-4)
    hessian = loss.compute_hessian(loss.compute_loss(weights)[1])
    assert_allclose(hessian, approx_fprime(weights, compute_gradient), atol=1e-3)


def test_posterior_mode_matches_scipy_minimize():
    loss = simulate_loss(2, 200, [1.0, 0.0, 0.5])
    prior = WeightPrior.from_scores(loss, PRIOR_INPUTS, 1.0)
    log_total_prior = stats.norm(np.log(prior.median_total), prior.log_total_deviation)

    def compute_objective(log_weights):
        weights = np.exp(log_weights)
        log_probabilities = log_softmax(np.einsum("m,kmi->ki", weights, loss.scores), axis=0)
        fractions = weights / weights.sum()
        return -(
            log_probabilities[loss.class_indices, np.arange(200)].sum()
            + stats.dirichlet.logpdf(fractions, prior.concentration)
            + np.log(fractions).sum()  # The log Jacobian of the transform.
            + log_total_prior.logpdf(np.log(weights.sum()))
        )

    expected = np.exp(minimize(compute_objective, np.zeros(3)).x)
    assert_allclose(compute_weight_posterior(loss, PRIOR_INPUTS, 1.0).mean[0], expected, atol=0.01)


def test_weights_converge_to_true_values_clipped_at_zero():
    loss = simulate_loss(3, 8000, [1.5, 0.3, -0.3])
    weights = compute_weight_posterior(loss, PRIOR_INPUTS, 1.0).mean
    assert_allclose(weights.mean(axis=0), [1.5, 0.3, 0.0], atol=0.08)
    assert (weights > 0).all()
