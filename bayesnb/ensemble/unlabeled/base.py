"""The protocol of a semi-supervised learner, and the expectation step that learners share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesnb.data.chunks import Chunk
from bayesnb.ensemble.joint.weights import JointScores
from bayesnb.ensemble.unlabeled.weights import Blend, BlendPrior
from bayesnb.model.fitted_model import FittedModel

_SCALING_STEP_COUNT, _MIN_PROBABILITY = 15, 1e-30


@dataclass(frozen=True)
class HeldOutRows:
    """Rows of one fold, with what supervised models that have not seen them say about them."""

    chunk: Chunk
    view_weights: np.ndarray
    view_scores: np.ndarray
    """Classes × weights × rows."""
    log_class_prior: np.ndarray
    logits: np.ndarray
    """Classes × rows."""

    def sum_views(self, weight_mask: np.ndarray) -> np.ndarray:
        return np.vecmat(self.view_weights * weight_mask, self.view_scores)


class Learner[Models](ABC):
    """Fits candidate models of some columns to the unlabelled rows and to given labelled ones."""

    prior: ClassVar[BlendPrior]

    @abstractmethod
    def fit_models(self, row_indices: np.ndarray) -> Models:
        """Fit the candidates with the labels of these rows of the tuning set, and no others."""

    @abstractmethod
    def score_rows(self, models: Models, rows: HeldOutRows) -> JointScores:
        """Return the candidates' scores, and the part of the logits whose evidence they repeat."""

    @abstractmethod
    def add_models(self, model: FittedModel, models: Models, blend: Blend) -> FittedModel:
        """Return `model` with the candidates that have weight, and its own weights reduced."""


def compute_responsibilities(
    likelihoods: np.ndarray, class_probabilities: np.ndarray, constraint: float
) -> np.ndarray:
    """Normalize rows × classes of likelihoods to class probabilities.

    At `constraint` 0 this is Bayes' rule. At 1 the classes are rescaled until their mean
    probabilities are `class_probabilities` (Sinkhorn scaling), so that none takes all rows.
    """
    likelihoods = likelihoods + _MIN_PROBABILITY
    factors = expected = np.maximum(class_probabilities, 1e-9)
    for _ in range(_SCALING_STEP_COUNT if constraint else 0):
        means = (1 / (likelihoods @ factors)) @ likelihoods / len(likelihoods)
        factors = expected / means**constraint
        factors /= factors.sum()
    likelihoods *= factors
    return likelihoods / likelihoods.sum(axis=1, keepdims=True)
