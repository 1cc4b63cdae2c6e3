"""Figures. Each function draws on ``ax``, or on a new figure, and returns the axes."""

from bayesnb.plots.attribution import explanation, words
from bayesnb.plots.calibration import reliability
from bayesnb.plots.curves import learning_curves, sweep
from bayesnb.plots.discrimination import plot_precision_recall, plot_roc
from bayesnb.plots.groups import plot_group_forest
from bayesnb.plots.parameters import parameter
from bayesnb.plots.predictions import intervals, risk_coverage
from bayesnb.plots.predictive_checks import plot_predictive_check
from bayesnb.plots.scores import confusion, differences
from bayesnb.plots.surface import decision_surface

__all__ = [
    "confusion",
    "decision_surface",
    "differences",
    "explanation",
    "intervals",
    "learning_curves",
    "parameter",
    "plot_group_forest",
    "plot_precision_recall",
    "plot_predictive_check",
    "plot_roc",
    "reliability",
    "risk_coverage",
    "sweep",
    "words",
]
