"""Model comparison, Bayes factors, prior sensitivity, learning curves and assumption checks."""

from bayesnb.analysis.assumptions import Assumptions, check_assumptions
from bayesnb.analysis.bayes_factor import bayes_factors, feature_relevance
from bayesnb.analysis.comparison import Comparison, compare
from bayesnb.analysis.curve_results import LearningCurves
from bayesnb.analysis.curves import learning_curves
from bayesnb.analysis.sweep import Sweep, prior_sweep
from bayesnb.analysis.word_ratios import telling_words

__all__ = [
    "Assumptions",
    "Comparison",
    "LearningCurves",
    "Sweep",
    "bayes_factors",
    "check_assumptions",
    "compare",
    "feature_relevance",
    "learning_curves",
    "prior_sweep",
    "telling_words",
]
