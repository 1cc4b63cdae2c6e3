"""Class prevalence in an unlabelled batch, under label shift."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.validation import validate_integer
from bayesnb.estimators.predictor import Predictor
from bayesnb.model.prediction import (
    compute_probabilities,
    get_tail_levels,
    sample_joint_probabilities,
)


@dataclass(frozen=True)
class Prevalence:
    """The result of `estimate_prevalence`.

    Attributes
    ----------
    table : DataFrame by class
        `prevalence`, its credible interval from `lower` to `upper`, and the model's own `prior`.
    model : fitted classifier
        A copy of the model that predicts under the batch's prevalence.
    """

    table: pd.DataFrame
    model: Any

    def __repr__(self) -> str:
        return repr(self.table)


def estimate_prevalence(
    model: Predictor, X: Any, prob: float = 0.9, draws: int = 200
) -> Prevalence:
    """Estimate the class prevalence of unlabelled rows under label shift (quantification).

    The interval covers the batch's size, the classes' overlap and the model's parameters. It trusts
    the model's probabilities, so prefer `CalibratedNB` where features repeat each other.

    Parameters
    ----------
    model : fitted classifier
    X : table of shape (row_count, column_count)
    prob : float, default=0.9
        The credible interval's posterior probability.
    draws : int, default=200
        The number of posterior draws.

    Returns
    -------
    prevalence : Prevalence

    References
    ----------
    Saerens, Latinne and Decaestecker, "Adjusting the outputs of a classifier to new a priori
    probabilities", Neural Computation 14, 2002.
    """
    levels, draw_count = get_tail_levels(prob), validate_integer(draws, "draws")
    with model.encode_input(X) as table:
        seed, class_count = model.resolve_seed(), len(model.classes_)
        rng, weight_count = np.random.default_rng([seed, 1]), len(table) + class_count
        # Under equal class probabilities, probabilities are proportional to likelihoods.
        scorer = model.model_.fix_class_probabilities(np.ones(class_count)).scorer
        prevalence_draws = np.array(
            [
                _maximize_likelihood(likelihoods, rng.standard_exponential(weight_count))
                for batch in sample_joint_probabilities(scorer, table, draw_count, seed)
                for likelihoods in batch
            ]
        )
        mean = _maximize_likelihood(
            compute_probabilities(scorer, table, "predictive", seed), np.ones(weight_count)
        )
    # One θ scores rare words more noisily than the predictive does, which blurs the classes. So
    # the draws give the spread, and the predictive the center.
    prevalence_draws *= mean / prevalence_draws.mean(axis=0)
    prevalence_draws /= prevalence_draws.sum(axis=1, keepdims=True)
    lower, upper = np.quantile(prevalence_draws, levels, axis=0)
    columns = {
        "prevalence": mean,
        "lower": lower,
        "upper": upper,
        "prior": model.model_.class_prior.mean,
    }
    index = pd.Index(model.classes_, name="class")
    return Prevalence(pd.DataFrame(columns, index), _fix_class_prior(model, mean))


def _fix_class_prior(model: Any, probabilities: np.ndarray) -> Any:
    adjusted = copy(model)
    adjusted.model_ = model.model_.fix_class_probabilities(probabilities)
    if hasattr(model, "class_prior"):
        adjusted.class_prior = dict(
            zip(model.classes_.tolist(), probabilities.tolist(), strict=True)
        )
    if hasattr(model, "conjugate_"):
        adjusted.conjugate_ = _fix_class_prior(model.conjugate_, probabilities)
    return adjusted


def _maximize_likelihood(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the prevalence of greatest weighted likelihood. The flat prior is one row a class.

    Exponential weights make this a posterior draw (Newton and Raftery, 1994): exactly Dirichlet
    when the classes do not overlap, and exactly the prior when the rows carry no information.
    """
    likelihoods = np.concatenate([np.eye(likelihoods.shape[1]), likelihoods])
    weights = weights / weights.sum()

    def compute_objective(prevalence: np.ndarray) -> float:
        # Its maximum sums to one, without a constraint.
        if prevalence.min() <= 0:
            return -np.inf
        return weights @ np.log(likelihoods @ prevalence) - prevalence.sum()

    prevalence = weights @ likelihoods
    for _ in range(100):
        ratios = likelihoods / (likelihoods @ prevalence)[:, None]
        gradient = weights @ ratios - 1
        step = np.linalg.solve((ratios.T * weights) @ ratios, gradient)
        if gradient @ step < 1e-12:
            break
        objective = compute_objective(prevalence)
        while compute_objective(prevalence + step) < objective:
            step /= 2
        prevalence = prevalence + step
    return prevalence / prevalence.sum()
