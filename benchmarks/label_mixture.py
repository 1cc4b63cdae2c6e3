"""BayesianNB with unlabelled rows: agreement with NUTS, coverage, and its effect on real data.

    python -m benchmarks.label_mixture [nuts] [coverage] [accuracy]

BAYESNB_DATA names the directory of data sets.
"""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from bayesnb import BayesianNB, Categorical, Gaussian, Poisson, Text
from bayesnb.inference import from_draws
from benchmarks.arguments import run_parts
from benchmarks.datasets import get_data_directory, load_tables
from benchmarks.timing import print_header, print_row

FEATURES = {"x": Gaussian(0, 0.1, 2, 2), "count": Poisson(2, 1), "color": Categorical()}
COLOR_PROBABILITIES = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]])
SIMULATIONS = [(2.0, 12, 150), (1.0, 20, 300)]
"""The distance between the classes' means, and the numbers of labelled and unlabelled rows."""
REPETITION_COUNT, SEED_COUNT = 60, 5


def simulate_rows(rng, row_count, shift):
    y = (rng.random(row_count) < 0.4).astype(int)
    colors = (rng.random((row_count, 1)) > COLOR_PROBABILITIES.cumsum(axis=1)[y, :2]).sum(axis=1)
    columns = rng.normal(shift * y), rng.poisson(2 + shift * y / 2), colors
    return pd.DataFrame(dict(zip(FEATURES, columns, strict=True))), y


def compute_true_probabilities(X, shift):
    """Return the probability of class 1."""
    labels = np.array([[0], [1]])
    logits = (
        np.log([[0.6], [0.4]])
        + stats.norm.logpdf(X["x"], shift * labels)
        + stats.poisson.logpmf(X["count"], 2 + shift * labels / 2)
        + np.log(COLOR_PROBABILITIES[:, X["color"]])
    )
    return softmax(logits, axis=0)[1]


def sample_nuts(model, X, y, unlabeled, draw_count):
    """Start at the labelled rows' means, because from the prior's a chain can find a minor mode."""
    initial_values = {"gaussian_mean": X[["x"]].groupby(y).mean().to_numpy()}
    with model.to_pymc(X, y, X_unlabeled=unlabeled):
        return pm.sample(
            draw_count, chains=4, cores=1, random_seed=0, progressbar=False, initvals=initial_values
        )


def compare_with_nuts(model, tree, X):
    """Return the errors of the parameters' means in posterior standard deviations, and the ratios
    of the 90% intervals' widths to those of NUTS, for the parameters and for the rows of X.
    """
    names = "class_probability", "gaussian_mean", "gaussian_variance", "poisson_rate"
    # In the order of `parameters`: by feature, value and parameter, and then by class.
    arrays = (tree.posterior[name].values for name in (*names, "categorical_probability"))
    flattened = (values.reshape(-1, 2, values[0, 0].size // 2) for values in arrays)
    draws = np.hstack([values.swapaxes(1, 2).reshape(len(values), -1) for values in flattened])
    table = model.parameters()
    errors = np.abs(table["mean"] - draws.mean(axis=0)) / draws.std(axis=0)
    widths = np.diff(np.quantile(draws, [0.05, 0.95], axis=0), axis=0)[0]
    approximate, exact = (
        np.diff(m.predict_interval(X), axis=0) for m in (model, from_draws(model, tree))
    )
    return errors, (table["upper"] - table["lower"]) / widths, (approximate / exact)[0, :, 1]


def benchmark_nuts():
    header = "shift, labelled, unlabelled", "largest error", "parameter widths", "probability width"
    print_header(f"Against NUTS, over {SEED_COUNT} seeds", *header)
    for shift, labeled_count, unlabeled_count in SIMULATIONS:
        X, y = simulate_rows(np.random.default_rng(0), labeled_count + unlabeled_count, shift)
        rows, unlabeled = (X[:labeled_count], y[:labeled_count]), X[labeled_count:]
        estimators = (BayesianNB(FEATURES, random_state=seed) for seed in range(SEED_COUNT))
        models = [estimator.fit(*rows, X_unlabeled=unlabeled) for estimator in estimators]
        tree = sample_nuts(models[0], *rows, unlabeled, draw_count=2000)
        results = (compare_with_nuts(model, tree, unlabeled) for model in models)
        errors, ratios, probability_ratios = map(np.concatenate, zip(*results, strict=True))
        print_row(
            (shift, labeled_count, unlabeled_count),
            f"{errors.max():.2f}",
            f"{ratios.min():.2f} to {ratios.max():.2f}",
            f"{np.median(probability_ratios):.2f}",
        )


def benchmark_coverage():
    header = "shift, labelled, unlabelled", "fit", "coverage", "width", "accuracy", "log loss"
    print_header(f"90% intervals of the true probability, {REPETITION_COUNT} data sets", *header)
    for case in SIMULATIONS:
        shift, labeled_count, unlabeled_count = case
        results = {"labelled rows": [], "with X_unlabeled": [], "labels as observed": []}
        for seed in range(REPETITION_COUNT):
            rng = np.random.default_rng(seed)
            X, y = simulate_rows(rng, labeled_count, shift)
            while len(set(y)) < 2:
                X, y = simulate_rows(rng, labeled_count, shift)
            unlabeled, _ = simulate_rows(rng, unlabeled_count, shift)
            X_test, y_test = simulate_rows(rng, 300, shift)
            supervised = BayesianNB(FEATURES).fit(X, y)
            mixture = BayesianNB(FEATURES).fit(X, y, X_unlabeled=unlabeled)
            inferred = pd.concat([X, unlabeled]), np.r_[y, mixture.predict(unlabeled)]
            models = supervised, mixture, BayesianNB(FEATURES).fit(*inferred)
            truth = compute_true_probabilities(X_test, shift)
            for records, model in zip(results.values(), models, strict=True):
                lower, upper = np.array(model.predict_interval(X_test))[..., 1]
                coverage = ((lower <= truth) & (truth <= upper)).mean()
                records.append(
                    [coverage, (upper - lower).mean(), *compute_scores(model, X_test, y_test)]
                )
        for name, records in results.items():
            print_row(case, name, *(f"{value:.2f}" for value in np.mean(records, axis=0)))


def compute_scores(model, X, y):
    return model.score(X, y), log_loss(y, model.predict_proba(X), labels=model.classes_)


def benchmark_accuracy():
    sms = pd.read_csv(get_data_directory() / "sms_spam.csv")
    cases = [(name, X, y, None) for name, (X, y) in load_tables().items()]
    cases += [(f"SMS, alpha={a}", sms["text"], sms["type"], Text(alpha=a)) for a in (1, 0.1)]
    header = "data", "accuracy", "with X_unlabeled", "log loss", "with X_unlabeled"
    print_header("50 labels, the mean of 3 splits", *header)
    for name, X, y, features in cases:
        scores = []
        for seed in range(3):
            X_train, X_test, y_train, y_test = train_test_split(
                X, y, test_size=0.3, stratify=y, random_state=seed
            )
            X_labeled, unlabeled, y_labeled, _ = train_test_split(
                X_train, y_train, train_size=50, stratify=y_train, random_state=seed
            )
            models = (
                BayesianNB(features).fit(X_labeled, y_labeled, X_unlabeled=rows)
                for rows in (None, unlabeled)
            )
            scores.append([compute_scores(model, X_test, y_test) for model in models])
        print_row(name, *(f"{value:.2f}" for value in np.mean(scores, axis=0).T.ravel()))


def main():
    parts = {"nuts": benchmark_nuts, "coverage": benchmark_coverage, "accuracy": benchmark_accuracy}
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    run_parts(__doc__, parts)


if __name__ == "__main__":
    main()
