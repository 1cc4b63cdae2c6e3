"""The check of the `model` argument."""

from typing import Any

from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.model.fitted_model import FittedModel


def get_conjugate_model(model: Any) -> FittedModel:
    """Return the fitted state of a BayesianNB, or raise TypeError or NotFittedError."""
    if not isinstance(model, BayesianNB):
        raise TypeError(f"model must be a fitted BayesianNB; got {type(model).__name__}.")
    return model.get_model()
