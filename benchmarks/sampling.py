"""Times of exact draws and of the collapsed hierarchical model, against nutpie on Titanic.

    python -m benchmarks.sampling

BAYESNB_DATA names the directory of data sets. PyTensor starts with an empty compile cache, and
every run has four chains of 1,000 draws.
"""

import os
import tempfile
import time
from functools import partial

import pandas as pd

from bayesnb import BayesianNB, Categorical, Poisson, inference
from benchmarks.datasets import get_data_directory
from benchmarks.timing import (
    format_milliseconds,
    format_ratio,
    measure_seconds,
    print_header,
    print_row,
)

TITANIC_COLUMNS = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]
BASELINE = "Titanic, row by row"


def time_call(call):
    """Return the result of one call, and its duration in seconds."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def compute_diagnostics(tree):
    """Return the minimum bulk effective sample size, the maximum R-hat and the divergence count."""
    import arviz as az

    summary = az.summary(tree, kind="diagnostics", round_to="none")
    divergence_count = int(tree.sample_stats["diverging"].sum()) if "sample_stats" in tree else 0
    return summary["ess_bulk"].min(), summary["r_hat"].max(), divergence_count


def main():
    import pymc as pm

    messages = pd.read_csv(get_data_directory() / "sms_spam.csv")
    passengers = pd.read_csv(get_data_directory() / "titanic.csv")
    X, y = passengers[TITANIC_COLUMNS], passengers["Survived"]
    titanic = BayesianNB({"Pclass": Categorical(), ("SibSp", "Parch"): Poisson()}).fit(X, y)
    sms = BayesianNB().fit(messages[["text"]], messages["type"])

    def sample_hierarchical(pooling):
        return inference.fit_hierarchical(sms, pooling=pooling, progressbar=False).tree_

    def sample_row_model(is_summed_by_row=False):
        model = titanic.to_pymc(X, y)
        model = model.copy() if is_summed_by_row else model  # A copy has no sufficient statistics.
        options = {"chains": 4, "random_seed": 0, "progressbar": False, "quiet": True}
        return pm.sample(model=model, nuts_sampler="nutpie", **options)

    # The hierarchical model runs first, so its time includes the compilation that others reuse.
    calls = {
        "SMS, partial pooling": partial(sample_hierarchical, True),
        "SMS, learned smoothing": partial(sample_hierarchical, False),
        "Titanic, on rows": sample_row_model,
        BASELINE: partial(sample_row_model, True),
        "Titanic, on statistics": partial(titanic.sample, method="nuts", progressbar=False),
    }
    trees, total_times = {}, {}
    for name, call in calls.items():
        trees[name], total_times[name] = time_call(call)
    sampling_times = {name: tree.posterior.attrs["sampling_time"] for name, tree in trees.items()}

    title = f"NUTS; SMS has {len(sms.table('text').columns):,} words"
    names = "whole call, s", "of the row model's", "sampling, s", "of the row model's"
    print_header(title, "model", *names, "R-hat", "divergences")
    for name, tree in trees.items():
        _, r_hat, divergence_count = compute_diagnostics(tree)
        print_row(
            name,
            f"{total_times[name]:.1f}",
            format_ratio(total_times[name] / total_times[BASELINE]),
            f"{sampling_times[name]:.2f}",
            format_ratio(sampling_times[name] / sampling_times[BASELINE]),
            f"{r_hat:.3f}",
            divergence_count,
        )

    (exact_time,) = measure_seconds(titanic.sample)
    exact_size = compute_diagnostics(titanic.sample())[0]
    exact_rate = exact_size / exact_time
    names = "sampler", "ms", "minimum bulk ESS", "ESS per second", "speedup of exact draws"
    print_header("Effective samples per second on Titanic, without compilation", *names)
    print_row(
        "exact", format_milliseconds(exact_time), f"{exact_size:,.0f}", f"{exact_rate:,.0f}", ""
    )
    for name in "row by row", "on rows", "on statistics":
        size = compute_diagnostics(trees[f"Titanic, {name}"])[0]
        seconds = sampling_times[f"Titanic, {name}"]
        print_row(
            f"nutpie, {name}",
            format_milliseconds(seconds),
            f"{size:,.0f}",
            f"{size / seconds:,.0f}",
            format_ratio(exact_rate / (size / seconds)),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache_directory}"
        main()
