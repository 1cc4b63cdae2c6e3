"""The Bayesian workflow on simulated patients: elicit, check, fit, check, revise and compare.

`python -m models.workflow [FIGURE]` prints the tables, and saves the checks as FIGURE if given.
"""

import sys
import warnings
from dataclasses import dataclass

import arviz as az
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesnb import BayesianNB, Bernoulli, Gaussian, Hurdle, LogNormal, analysis, plots

VAGUE_PRIOR = Gaussian(mean=0, kappa=0.01, shape=1, scale=1000)
ELICITED_PRIOR = Gaussian.from_moments({"sepsis": 105, "other": 85}, sd=15, prior_sample_size=10)
FIRST_FEATURES = {"heart_rate": ELICITED_PRIOR, "fever": Bernoulli()}
REVISED_FEATURES = FIRST_FEATURES | {"crp": LogNormal(), "dose": Hurdle(LogNormal())}


def simulate_patients(row_count: int = 400, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Return invented data: beats a minute, C-reactive protein in mg/L, a drug's dose and fever."""
    rng = np.random.default_rng(seed)
    has_sepsis = rng.random(row_count) < 0.3
    is_treated = rng.random(row_count) < np.where(has_sepsis, 0.6, 0.2)
    columns = {
        "heart_rate": rng.normal(np.where(has_sepsis, 102, 88), 14),
        "crp": rng.lognormal(np.where(has_sepsis, 4.0, 2.7), 1.0),
        "dose": is_treated * rng.lognormal(np.where(has_sepsis, 1.5, 1.0), 0.8),
        "fever": rng.random(row_count) < np.where(has_sepsis, 0.65, 0.35),
    }
    return pd.DataFrame(columns), np.where(has_sepsis, "sepsis", "other")


@dataclass(frozen=True)
class Results:
    prior_heart_rates: pd.DataFrame
    """The central 90% of the heart rates that each prior predicts for sepsis."""
    first_fit: pd.DataFrame
    revised_fit: pd.DataFrame
    comparison: pd.DataFrame
    """By leave-one-out on the labels, which is valid for any two families."""
    figure: Figure


def compute_results() -> Results:
    quantiles = {}
    for name, family in {"vague": VAGUE_PRIOR, "elicited": ELICITED_PRIOR}.items():
        rows, _ = BayesianNB({"heart_rate": family}).simulate_rows(
            4000, "sepsis", source="prior", classes=["other", "sepsis"]
        )
        quantiles[name] = rows["heart_rate"].quantile([0.05, 0.5, 0.95])

    X, y = simulate_patients()
    first, revised = (BayesianNB(f).fit(X, y) for f in (FIRST_FEATURES, REVISED_FEATURES))
    fits = [analysis.check_assumptions(X, y, model=model).fit for model in (first, revised)]
    trees = {"first": first.sample(X, y, draws=500), "revised": revised.sample(X, y, draws=500)}

    figure = Figure((12, 10), layout="constrained")
    axes = figure.subplots(3, 2)
    vague = BayesianNB({"heart_rate": VAGUE_PRIOR}).fit(X, y)
    for ax, model in zip(axes[0], (vague, first), strict=True):
        plots.plot_predictive_check(
            model, X, y, "heart_rate", label="sepsis", source="prior", ax=ax
        )
    for row, column in enumerate(["crp", "dose"], 1):
        for ax, model in zip(axes[row], (first, revised), strict=True):
            plots.plot_predictive_check(model, X, y, column, ax=ax)
    axes[0, 0].set_title("Before")
    axes[0, 1].set_title("After")
    with warnings.catch_warnings():
        # The table's diagnostics report the first model's outliers too.
        warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
        comparison = az.compare(trees)
    return Results(pd.DataFrame(quantiles).T, *fits, comparison, figure)


if __name__ == "__main__":
    results = compute_results()
    fit_columns = ["family", "poor", "problem"]
    for title, table in {
        "Prior quantiles of the heart rate in sepsis": results.prior_heart_rates.round(),
        "The first model's fit": results.first_fit[fit_columns],
        "The revised model's fit": results.revised_fit[fit_columns],
        "Leave-one-out comparison": results.comparison,
    }.items():
        print(f"{title}\n{table.to_string()}\n")
    if len(sys.argv) > 1:
        results.figure.savefig(sys.argv[1])
