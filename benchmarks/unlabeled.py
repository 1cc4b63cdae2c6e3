"""What CalibratedNB gains from unlabelled rows, beside scikit-learn's semi-supervised models.

    python -m benchmarks.unlabeled [text] [tables] [shifted] [intervals] [speed] [--seeds N]

Without arguments it runs those parts; `held-out` and `development` are two more. Each figure is a
mean over stratified samples of labels, with the rest of the training set unlabelled. BAYESNB_DATA
names the directory of data sets.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from bayesnb import CalibratedNB, Text
from benchmarks.arguments import run_parts
from benchmarks.calibration import compute_geometric_mean, compute_metrics
from benchmarks.datasets import (
    DEVELOPMENT_DATA_SETS,
    HELD_OUT_DATA_SETS,
    get_data_directory,
    load_newsgroups,
    load_rdatasets,
    load_tables,
)
from benchmarks.peers import build_logistic_regression
from benchmarks.text_simulations import TEXT_KINDS, simulate_documents
from benchmarks.timing import print_header, print_row

SUPERVISED, SEMI_SUPERVISED = "labelled only", "X_unlabeled"
TABLE_LABEL_COUNT = 50
TABLE_KINDS = "shared covariance", "class covariances", "clusters"


def split_test_rows(X, y, seed):
    """Return X_train, X_test, y_train and y_test."""
    return train_test_split(X, y, train_size=0.7, stratify=y, random_state=seed)


def split_labels(X, y, label_count, seed, is_shifted=False):
    """Return the labelled X and y, and the unlabelled X.

    If `is_shifted`, half of the classes lose three quarters of their unlabelled rows.
    """
    X, X_unlabeled, y, hidden = train_test_split(
        X, y, train_size=label_count, stratify=y, random_state=seed
    )
    if is_shifted:
        rng, (classes, indices) = np.random.default_rng(seed), np.unique(hidden, False, True)
        rates = np.where(rng.permutation(len(classes)) % 2, 0.25, 1.0)
        X_unlabeled = X_unlabeled[rng.random(len(indices)) < rates[indices]]
    return X, y, X_unlabeled


def predict_with_peers(X, y, X_unlabeled, X_test):
    """Yield each peer's name and test probabilities. Its encoder is fitted to all training rows."""
    is_text = isinstance(X, pd.Series)
    encoder = TfidfVectorizer(sublinear_tf=True) if is_text else build_logistic_regression(X)[:-1]
    features = encoder.fit_transform(pd.concat([X, X_unlabeled]))
    labels = np.append(np.unique(y, return_inverse=True)[1], np.full(len(X_unlabeled), -1))
    test_features = encoder.transform(X_test)
    for peer in (
        SelfTrainingClassifier(MultinomialNB() if is_text else GaussianNB(var_smoothing=0.01)),
        LabelSpreading("knn", n_neighbors=10, alpha=0.8),
    ):
        probabilities = peer.fit(features, labels).predict_proba(test_features)
        # LabelSpreading gives NaN to a row that no label reaches.
        yield type(peer).__name__, np.nan_to_num(probabilities, nan=1 / probabilities.shape[1])


def evaluate_split(split, label_count, seed, is_shifted=False, has_peers=True):
    """Yield each model's name, test log loss, test accuracy and weight of the unlabelled rows."""
    X_train, X_test, y_train, y_test = split
    X, y, X_unlabeled = split_labels(X_train, y_train, label_count, seed, is_shifted)
    is_known = np.isin(y_test, y)  # A rare class may have no label.
    X_test, class_indices = X_test[is_known], np.searchsorted(np.unique(y), y_test[is_known])
    for name, rows in (SUPERVISED, None), (SEMI_SUPERVISED, X_unlabeled):
        model = CalibratedNB().fit(X, y, X_unlabeled=rows)
        weight = model.unlabeled_["weight"] if model.unlabeled_ else np.nan
        yield name, *compute_metrics(model.predict_proba(X_test), class_indices), weight
    for name, probabilities in predict_with_peers(X, y, X_unlabeled, X_test) if has_peers else ():
        yield name, *compute_metrics(probabilities, class_indices), np.nan


def evaluate_cases(cases, seed_count, title, **options):
    """Print the means. A case is a name, a function from seed to split, and a count."""
    records = [
        (f"{name}, {label_count}", *scores)
        for name, get_split, label_count in cases
        for seed in range(seed_count)
        for scores in evaluate_split(get_split(seed), label_count, seed, **options)
    ]
    columns = ["data, labels", "model", "log loss", "accuracy", "weight"]
    results = pd.DataFrame(records, columns=columns)
    table = results.pivot_table(index=columns[0], columns="model", sort=False)
    losses, accuracies = table["log loss"], table["accuracy"]
    ratios = losses[SEMI_SUPERVISED] / losses[SUPERVISED]
    changes = accuracies[SEMI_SUPERVISED] - accuracies[SUPERVISED]
    print(f"\n{title}\n{table.round(3).to_string()}")
    print(
        f"Log loss over that of the labelled rows alone: geometric mean "
        f"{compute_geometric_mean(ratios):.3f}, ratio of the means "
        f"{losses[SEMI_SUPERVISED].mean() / losses[SUPERVISED].mean():.3f}, worst "
        f"{ratios.max():.3f} ({ratios.idxmax()}). Change in accuracy: mean {changes.mean():+.4f}, "
        f"worst {changes.min():+.4f} ({changes.idxmin()}).",
        flush=True,
    )


def list_text_cases():
    X_train, X_test, *labels = load_newsgroups()
    sms = pd.read_csv(get_data_directory() / "sms_spam.csv")
    titanic = pd.read_csv(get_data_directory() / "titanic.csv")
    posts = X_train, X_test
    subjects = [X.str.extract(r"(?m)^Subject:(.*)$")[0].fillna("") for X in posts]
    openings = [X.map(lambda x: " ".join(x.split("\n\n", 1)[-1].split()[:25])) for X in posts]
    # Topics cut across these labels, so the clusters do not follow them.
    domains = [X.str.contains(r"(?m)^From:.*\.edu") for X in posts]
    return [
        ("20 Newsgroups", lambda seed: (*posts, *labels), 40),
        ("20 Newsgroups", lambda seed: (*posts, *labels), 100),
        ("SMS spam", partial(split_test_rows, sms["text"], sms["type"]), 40),
        ("SMS spam", partial(split_test_rows, sms["text"], sms["type"]), 200),
        ("Subject lines", lambda seed: (*subjects, *labels), 100),
        ("First 25 words", lambda seed: (*openings, *labels), 100),
        ("First 25 words, by sender's domain", lambda seed: (*openings, *domains), 40),
        ("Titanic names", partial(split_test_rows, titanic["Name"], titanic["Survived"]), 40),
    ]


def list_table_cases(data_sets):
    return [
        (name, partial(split_test_rows, X, y), TABLE_LABEL_COUNT)
        for name, (X, y) in data_sets.items()
        if 0.7 * len(y) >= TABLE_LABEL_COUNT + 20
    ]


def benchmark_text(seed_count):
    evaluate_cases(list_text_cases(), seed_count, "Text")


def benchmark_tables(load_data_sets, has_peers, seed_count):
    evaluate_cases(list_table_cases(load_data_sets()), seed_count, "Tables", has_peers=has_peers)


def benchmark_shifted(seed_count):
    texts = [case for case in list_text_cases() if case[0] in ("SMS spam", "Titanic names")]
    cases = list_table_cases(load_tables()) + texts
    title = "Unlabelled rows with other class proportions"
    evaluate_cases(cases, seed_count, title, is_shifted=True, has_peers=False)


def simulate_separated_table(rng, kind, class_count, row_count):
    """Return X, y and the true probabilities, for classes that form clusters."""
    y = rng.integers(class_count, size=row_count)
    cluster_count = 3 if kind == "clusters" else 1
    centers = rng.normal(0, 1.6 if kind == "clusters" else 1.0, (class_count, cluster_count, 6))
    factors = np.eye(6) + np.tril(rng.normal(0, 0.4, (class_count, 6, 6)), -1)
    factors = factors if kind == "class covariances" else factors[[0] * class_count]
    factors = np.broadcast_to(np.eye(6), factors.shape) if kind == "clusters" else factors
    noise = np.matvec(factors[y], rng.standard_normal((row_count, 6)))
    X = centers[y, rng.integers(cluster_count, size=row_count)] + noise
    residuals = np.matvec(np.linalg.inv(factors)[:, None], X[:, None, None] - centers)
    densities = np.exp(-(residuals**2).sum(axis=3) / 2).sum(axis=2)
    return X, y, densities / densities.sum(axis=1, keepdims=True)


def iterate_simulations(repeat_count, seed=0, unlabeled_count=1000, test_count=200):
    """Yield a kind, a case, a family, X, y, the unlabelled X, and test rows with probabilities."""
    simulations = [(simulate_separated_table, kind, None) for kind in TABLE_KINDS]
    simulations += [(simulate_documents, kind, Text()) for kind in TEXT_KINDS]
    for simulate, kind, family in simulations:
        for class_count, label_count in (2, 40), (2, 200), (4, 60):
            rng, case = np.random.default_rng(seed), f"{class_count} classes, {label_count} labels"
            end = label_count + unlabeled_count * (4 if family else 1)
            for _ in range(repeat_count):
                X, y, expected = simulate(rng, kind, class_count, end + test_count)
                labeled = X[:label_count], y[:label_count]
                yield kind, case, family, *labeled, X[label_count:end], X[end:], expected[end:]


def benchmark_intervals(seed_count):
    records = []
    for kind, case, family, X, y, X_unlabeled, X_test, expected in iterate_simulations(
        3 * seed_count
    ):
        for name, rows in (SUPERVISED, None), (SEMI_SUPERVISED, X_unlabeled):
            model = CalibratedNB(family).fit(X, y, X_unlabeled=rows)
            lower, upper = model.predict_interval(X_test, 0.9)
            # Without a tolerance, differences between vanishing probabilities would dominate.
            is_covered = (lower - 1e-3 <= expected) & (expected <= upper + 1e-3)
            records.append((kind, case, name, is_covered.mean(), (upper - lower).mean()))
    results = pd.DataFrame(records, columns=["kind", "case", "model", "coverage", "width"])
    table = results.pivot_table(index=["kind", "case"], columns="model", sort=False)
    print(f"\nCoverage of the true probability by 90% intervals\n{table.round(3).to_string()}")


def time_fit(*arguments, **keywords):
    start = time.perf_counter()
    CalibratedNB().fit(*arguments, **keywords)
    return time.perf_counter() - start


def benchmark_speed(repeat_count):
    print_header("CalibratedNB.fit", "Data, labels", "seconds", "with all labels")
    for name, get_split, label_count in list_text_cases()[:3]:
        X_train, _, y_train, _ = get_split(0)
        X, y, X_unlabeled = split_labels(X_train, y_train, label_count, 0)
        seconds = min(time_fit(X, y, X_unlabeled=X_unlabeled) for _ in range(repeat_count))
        baseline = min(time_fit(X_train, y_train) for _ in range(repeat_count))
        print_row(f"{name}, {label_count}", f"{seconds:.2f}", f"{baseline:.2f}")


def main():
    parts = {
        "text": benchmark_text,
        "tables": partial(benchmark_tables, load_tables, True),
        "shifted": benchmark_shifted,
        "intervals": benchmark_intervals,
        "speed": benchmark_speed,
        "held-out": partial(benchmark_tables, partial(load_rdatasets, HELD_OUT_DATA_SETS), False),
        "development": partial(
            benchmark_tables, partial(load_rdatasets, DEVELOPMENT_DATA_SETS), False
        ),
    }
    warnings.filterwarnings("ignore", module="sklearn")
    seeds = {"type": int, "default": 5, "help": "number of samples of labels"}
    run_parts(__doc__, parts, ["held-out", "development"], seeds=seeds)


if __name__ == "__main__":
    main()
