"""Simulation against PyMC, and imputation against scikit-learn's IterativeImputer.

    python -m benchmarks.generation [speed] [memory] [imputation] [coverage]

BAYESNB_DATA names the directory of data sets. Without arguments, all parts run.
"""

import logging
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer

from bayesnb import BayesianNB, CalibratedNB, Categorical, MultivariateGaussian, Poisson, Text
from benchmarks.arguments import run_parts
from benchmarks.datasets import get_data_directory, load_tables
from benchmarks.sampling import TITANIC_COLUMNS
from benchmarks.timing import (
    format_milliseconds,
    format_ratio,
    measure_peak_megabytes,
    measure_seconds,
    print_header,
    print_row,
)

MASKED_FRACTION, SEEDS = 0.2, range(3)


def fit_titanic():
    frame = pd.read_csv(get_data_directory() / "titanic.csv").dropna(subset=TITANIC_COLUMNS)
    X, y = frame[TITANIC_COLUMNS], frame["Survived"]
    return BayesianNB({"Pclass": Categorical(), ("SibSp", "Parch"): Poisson()}).fit(X, y), X, y


def print_speed():
    """PyMC replicates its observed rows for each draw, which is ready before the timing."""
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    model, X, y = fit_titanic()
    columns = "Draws", "Rows for each draw", "PyMC, ms", "`simulate_rows`, ms", "Ratio"
    print_header("Simulation from the Titanic model, warm", *columns)
    for draw_count, row_count in (1000, 1), (10_000, 1), (1, len(X)), (100, len(X)), (1000, len(X)):
        sample_with_pymc = partial(
            pm.sample_posterior_predictive,
            model.sample(draws=draw_count, chains=1),
            model.to_pymc(X[:row_count], y[:row_count]),
            progressbar=False,
        )
        simulate = partial(model.simulate_rows, draw_count * row_count, joint=draw_count == 1)
        peer, seconds = measure_seconds(sample_with_pymc, simulate)
        times = map(format_milliseconds, (peer, seconds))
        print_row(f"{draw_count:,}", row_count, *times, format_ratio(peer / seconds))


def print_memory():
    messages = pd.read_csv(get_data_directory() / "sms_spam.csv")
    text_model = BayesianNB(Text()).fit(messages[["text"]], messages["type"])
    print_header("Memory of simulation", "Model", "Rows", "Result, MB", "Peak, MB")
    for name, model in ("Titanic", fit_titanic()[0]), ("SMS spam", text_model):
        for row_count in 100_000, 1_000_000:
            X, y = model.simulate_rows(row_count)
            size = round((X.memory_usage(deep=True).sum() + y.nbytes) / 1e6)
            peak = measure_peak_megabytes(partial(model.simulate_rows, row_count))
            print_row(name, f"{row_count:,}", size, peak)


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def evaluate_imputation(X, y, seed):
    """Return the errors, in standard deviations, and the times of both imputers."""
    rng = np.random.default_rng(seed)
    is_masked, is_training = rng.random(X.shape) < MASKED_FRACTION, rng.random(len(X)) < 0.7
    masked, deviations = np.where(is_masked, np.nan, X), X.std(axis=0)

    def compute_error(imputed, rows=slice(None)):
        # A column that is constant in the training rows is dropped, and so stays missing.
        imputed = np.where(np.isnan(imputed), np.nanmedian(masked, axis=0), imputed)
        errors = (imputed - X[rows]) / deviations
        return np.sqrt(np.mean(errors[is_masked[rows]] ** 2))

    peer, peer_seconds = time_call(IterativeImputer().fit_transform, masked)
    model, fit_seconds = time_call(CalibratedNB().fit, masked, y)
    completed, own_seconds = time_call(model.impute_missing, masked)
    test = ~is_training
    peer_test = IterativeImputer().fit(X[is_training]).transform(masked[test])
    own_test = CalibratedNB().fit(X[is_training], y[is_training]).impute_missing(masked[test])
    errors = compute_error(completed), compute_error(peer)
    test_errors = compute_error(own_test, test), compute_error(peer_test, test)
    return *errors, *test_errors, own_seconds, fit_seconds, peer_seconds


def print_imputation():
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_header(
        "Root mean squared error of imputation, without labels",
        "Table",
        "Fitted on masked rows",
        "`IterativeImputer`",
        "Fitted on complete rows",
        "`IterativeImputer`",
        "`impute_missing`, ms",
        "`fit`, ms",
        "`fit_transform`, ms",
    )
    tables = {
        name: (X.loc[:, X.nunique() > 1].to_numpy(float), y.to_numpy())
        for name, (X, y) in load_tables().items()
        if X.select_dtypes(exclude="number").empty
    }
    evaluate_imputation(*tables["iris"], seed=0)  # Loads compiled code.
    for name, (X, y) in tables.items():
        results = np.mean([evaluate_imputation(X, y, seed) for seed in SEEDS], axis=0)
        errors = (f"{error:.3f}" for error in results[:4])
        print_row(name, *errors, *map(format_milliseconds, results[4:]))


def sample_correlated_rows(rng, row_count):
    """Return rows of 6 columns with a correlation of 0.8, their labels, and a masked copy."""
    y = rng.integers(0, 3, row_count)
    X = rng.normal(size=(row_count, 1)) + 0.5 * rng.normal(size=(row_count, 6)) + np.eye(3, 6)[y]
    return X, y, np.where(rng.random(X.shape) < MASKED_FRACTION, np.nan, X)


def print_coverage():
    estimators = {
        "`BayesianNB`": BayesianNB(),
        "`MultivariateGaussian`": BayesianNB(MultivariateGaussian()),
        "`CalibratedNB`": CalibratedNB(),
    }
    print_header("Coverage of 90% imputation intervals", "Training rows", *estimators)
    for row_count in 100, 1000, 10_000:
        coverages = np.zeros(len(estimators))
        for rng in map(np.random.default_rng, SEEDS):
            _, y, training_X = sample_correlated_rows(rng, row_count)
            X, _, masked = sample_correlated_rows(rng, 2000)
            for index, estimator in enumerate(estimators.values()):
                draws = estimator.fit(training_X, y).sample_imputations(masked, draws=99)
                lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
                coverages[index] += ((lower <= X) & (upper >= X))[np.isnan(masked)].mean()
        print_row(f"{row_count:,}", *(f"{total / len(SEEDS):.1%}" for total in coverages))


PARTS = {
    "speed": print_speed,
    "memory": print_memory,
    "imputation": print_imputation,
    "coverage": print_coverage,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
