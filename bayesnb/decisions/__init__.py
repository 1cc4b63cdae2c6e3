"""Decisions under uncertainty, for any fitted model."""

from bayesnb.decisions.active_learning import rank_for_labelling
from bayesnb.decisions.conformal import PredictionSets
from bayesnb.decisions.costs import least_cost_actions, risk_coverage
from bayesnb.decisions.novelty import novelty
from bayesnb.decisions.prevalence import Prevalence, estimate_prevalence

__all__ = [
    "PredictionSets",
    "Prevalence",
    "estimate_prevalence",
    "least_cost_actions",
    "novelty",
    "rank_for_labelling",
    "risk_coverage",
]
