"""Bayesian naive Bayes: exact posterior-predictive probabilities with their uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesnb.analysis.comparison import compare
    from bayesnb.estimators.bayesian import BayesianNB
    from bayesnb.estimators.calibrated import CalibratedNB
    from bayesnb.estimators.loading import load
    from bayesnb.families import (
        Bernoulli,
        Binned,
        Categorical,
        Family,
        Gaussian,
        Hurdle,
        LogNormal,
        Multinomial,
        MultivariateGaussian,
        Poisson,
        Text,
    )

__version__ = "0.2.0"
__all__ = [
    "BayesianNB",
    "Bernoulli",
    "Binned",
    "CalibratedNB",
    "Categorical",
    "Family",
    "Gaussian",
    "Hurdle",
    "LogNormal",
    "Multinomial",
    "MultivariateGaussian",
    "Poisson",
    "Text",
    "compare",
    "load",
]
_MODULES = dict.fromkeys(__all__, "families") | {
    "BayesianNB": "estimators.bayesian",
    "CalibratedNB": "estimators.calibrated",
    "compare": "analysis.comparison",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a program or a command loads only what it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
