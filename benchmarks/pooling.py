"""Partial pooling against one shared model and a model for each site, on simulated sites.

`python -m benchmarks.pooling [SEED_COUNT [FIRST_SEED]]` prints the log losses, the coverage of the
90% intervals, and the diagnostics of the chains.
"""

import sys
from dataclasses import dataclass
from typing import Self

import arviz as az
import numpy as np
import pandas as pd
from scipy.special import expit

from bayesnb import BayesianNB, Bernoulli, Gaussian, Poisson
from bayesnb.inference import fit_hierarchical

SITE_COUNT, MEAN_ROW_COUNT, TEST_ROW_COUNT = 25, 20, 40
FEATURES = {"marker": Gaussian(), "age": Gaussian(), "smokes": Bernoulli(), "visits": Poisson()}
MARKER_SHIFT, AGE_SHIFT = 1.5, 0.5
SMOKING_PROBABILITIES, VISIT_RATES = np.array([0.25, 0.45]), np.array([1.5, 2.2])


@dataclass(frozen=True)
class Sites:
    """Sites that differ in the log odds of the positive class, and in the offset of `marker`."""

    logits: np.ndarray
    offsets: np.ndarray

    @classmethod
    def sample(cls, site_count: int, rng: np.random.Generator) -> Self:
        return cls(rng.normal(-0.7, 1.0, site_count), rng.normal(0.0, 1.0, site_count))

    def sample_rows(
        self, row_counts: np.ndarray | int, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return X, y and each row's true probability of class 1."""
        sites = np.repeat(np.arange(len(self.logits)), row_counts)
        y = (rng.random(len(sites)) < expit(self.logits[sites])).astype(int)
        marker, age = rng.normal(MARKER_SHIFT * y), rng.normal(AGE_SHIFT * y)
        smokes, visits = rng.random(len(y)) < SMOKING_PROBABILITIES[y], rng.poisson(VISIT_RATES[y])
        smoking = np.where(smokes[:, None], SMOKING_PROBABILITIES, 1 - SMOKING_PROBABILITIES)
        logits = (
            self.logits[sites]
            + MARKER_SHIFT * (marker - MARKER_SHIFT / 2)
            + AGE_SHIFT * (age - AGE_SHIFT / 2)
            + np.log(smoking[:, 1] / smoking[:, 0])
            + visits * np.log(VISIT_RATES[1] / VISIT_RATES[0])
            - np.ptp(VISIT_RATES)
        )
        columns = {"site": sites, "marker": marker + self.offsets[sites], "age": age}
        return pd.DataFrame(columns | {"smokes": smokes, "visits": visits}), y, expit(logits)


def compute_log_loss(probabilities: np.ndarray, y: np.ndarray) -> float:
    """`probabilities` are those of class 1."""
    return -np.log(np.where(y == 1, probabilities, 1 - probabilities)).mean()


def predict_separately(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    probabilities = np.empty(len(X_test))
    for site, rows in X_test.groupby("site").indices.items():
        is_site = (X["site"] == site).to_numpy()
        model = BayesianNB(FEATURES | {"site": "drop"}).partial_fit(
            X[is_site], y[is_site], classes=[0, 1]
        )
        probabilities[rows] = model.predict_proba(X_test.iloc[rows])[:, 1]
    return probabilities


def evaluate_seed(seed: int, **options: int) -> dict[str, float]:
    """`options` are for `fit_hierarchical`, which raises ValueError for a failed chain."""
    rng = np.random.default_rng(seed)
    sites, new_sites = Sites.sample(SITE_COUNT, rng), Sites.sample(10 * SITE_COUNT, rng)
    X, y, _ = sites.sample_rows(rng.poisson(MEAN_ROW_COUNT, SITE_COUNT), rng)
    X_test, y_test, truth = sites.sample_rows(TEST_ROW_COUNT, rng)
    X_new, y_new, new_truth = new_sites.sample_rows(2, rng)
    X_new["site"] += SITE_COUNT
    shared = BayesianNB(FEATURES | {"site": "drop"}, random_state=seed).fit(X, y)
    pooled = fit_hierarchical(shared, X, y, group_column="site", **options)
    with_site = BayesianNB(FEATURES).fit(X.astype({"site": str}), y)
    predictions = {
        "true probabilities": truth,
        "partial pooling": pooled.predict_proba(X_test)[:, 1],
        "one shared model": shared.predict_proba(X_test)[:, 1],
        "shared, site as a feature": with_site.predict_proba(X_test.astype({"site": str}))[:, 1],
        "separate models": predict_separately(X, y, X_test),
    }
    results = {f"log loss: {n}": compute_log_loss(p, y_test) for n, p in predictions.items()}
    for name, model in {"partial pooling": pooled, "one shared model": shared}.items():
        probabilities = model.predict_proba(X_new)[:, 1]
        results[f"log loss at new sites: {name}"] = compute_log_loss(probabilities, y_new)

    def add_interval(name: str, lower: np.ndarray, upper: np.ndarray, values: np.ndarray) -> None:
        results[f"coverage: {name}"] = np.mean((lower <= values) & (values <= upper))
        results[f"width: {name}"] = np.mean(upper - lower)

    for name, model, rows, values in (
        ("a row's probability", pooled, X_test, truth),
        ("a row's probability, at new sites", pooled, X_new, new_truth),
        ("a row's probability, one shared model", shared, X_test, truth),
    ):
        add_interval(name, *np.array(model.predict_interval(rows))[..., 1], values)
    posterior = pooled.tree_.posterior
    for name, draws, values in (
        ("a site's prevalence", posterior["group_class_probability"], expit(sites.logits)),
        ("a site's marker", posterior["group_gaussian_mean"][..., 0], sites.offsets + MARKER_SHIFT),
    ):
        add_interval(name, *np.quantile(draws[..., 1], [0.05, 0.95], axis=(0, 1)), values)
    for name, diagnostics, reduce in (
        ("largest R-hat", az.rhat(posterior), np.max),
        ("least bulk ESS", az.ess(posterior), np.min),
    ):
        results[name] = reduce([reduce(v.to_numpy()) for v in diagnostics.data_vars.values()])
    return results | {"reruns": float(posterior.attrs["thinning"] > 1)}


def main(seed_count: int = 20, first_seed: int = 0) -> None:
    records = []
    for seed in range(first_seed, first_seed + seed_count):
        try:
            records.append(evaluate_seed(seed))
        except ValueError as error:
            print(f"Seed {seed} failed: {error}")
    results = pd.DataFrame(records)
    print(results.agg(["mean", "sem", "min", "max"]).T.round(3).to_string())
    pooled = results["log loss: partial pooling"]
    for name in ("one shared model", "separate models"):
        other = results[f"log loss: {name}"]
        print(
            f"Log loss below {name}: {1 - pooled.mean() / other.mean():.1%}, "
            f"and lower at {(pooled < other).sum()} of {len(results)} seeds"
        )
    print(f"Seeds with a failed chain: {seed_count - len(results)} of {seed_count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
