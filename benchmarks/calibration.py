"""The quality of CalibratedNB's probabilities and its fit time, with default settings.

    python -m benchmarks.calibration [tables] [held-out] [text] [intervals] [speed] [prediction]
                                     [--seeds N]

Without arguments it runs those parts; `development` is one more. BAYESNB_DATA names the directory
of data sets. CatBoost is in the dependency group `bench`.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from bayesnb import BayesianNB, CalibratedNB
from benchmarks.arguments import run_parts
from benchmarks.datasets import (
    DEVELOPMENT_DATA_SETS,
    HELD_OUT_DATA_SETS,
    get_data_directory,
    load_newsgroups,
    load_rdatasets,
    load_tables,
)
from benchmarks.peers import (
    build_catboost,
    build_logistic_regression,
    build_text_logistic_regression,
)
from benchmarks.prediction import benchmark_prediction
from benchmarks.simulations import TABLE_CASES, TABLE_KINDS, simulate_table
from benchmarks.text_simulations import measure_text_coverage
from benchmarks.timing import measure_peak_megabytes, print_header, print_row

TABLE_MODELS = {
    "BayesianNB": lambda X: BayesianNB(),
    "dependence=False": lambda X: CalibratedNB(dependence=False),
    "CalibratedNB": lambda X: CalibratedNB(),
    "logistic": build_logistic_regression,
    "CatBoost": build_catboost,
}


def compute_metrics(probabilities, class_indices):
    """Return the log loss and the accuracy."""
    true_probabilities = probabilities[np.arange(len(class_indices)), class_indices]
    log_loss = -np.log(np.maximum(true_probabilities, 1e-15)).mean()
    return log_loss, (probabilities.argmax(axis=1) == class_indices).mean()


def evaluate_models(data_sets, size, seeds, model_names):
    """Return each model's mean log loss, accuracy and CPU seconds of `fit`, by data set."""
    records = []
    for name, (X, y) in data_sets.items():
        y = np.unique(y, return_inverse=True)[1]
        train_size = 0.7 if size == "70%" else max(50, 5 * (y.max() + 1))
        for seed in seeds:
            split = train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)
            X_train, X_test, y_train, y_test = split
            for model_name in model_names:
                model, start = TABLE_MODELS[model_name](X), time.process_time()
                model.fit(X_train, y_train)
                seconds = time.process_time() - start
                # A rare class may be absent from a small training set.
                probabilities = np.zeros((len(y_test), y.max() + 1))
                probabilities[:, np.unique(y_train)] = model.predict_proba(X_test)
                records.append((name, model_name, *compute_metrics(probabilities, y_test), seconds))
    results = pd.DataFrame(records, columns=["data set", "model", "loss", "accuracy", "seconds"])
    return results.pivot_table(index="data set", columns="model", sort=False)


def compute_geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def benchmark_tables(load_data_sets, seed_count):
    data_sets = load_data_sets()
    for X, y in list(data_sets.values())[:3]:  # Loads the kernels.
        CalibratedNB().fit(X[:300], y[:300])
    for size, peers in ("50 rows", ["logistic"]), ("70%", ["logistic", "CatBoost"]):
        model_names = [*list(TABLE_MODELS)[:3], *peers]
        with threadpool_limits(1):  # Idle BLAS threads would count as the peers' CPU time.
            results = evaluate_models(data_sets, size, range(seed_count), model_names)
        losses, seconds = results["loss"] + 0.01, results["seconds"]
        summary = {"mean accuracy": results["accuracy"].mean()}
        for peer in peers:
            ratios = losses.div(losses[peer], axis=0)
            summary[f"loss over {peer}"] = compute_geometric_mean(ratios)
            summary[f"worst over {peer}"] = ratios.max()
            summary[f"tables ahead of {peer}"] = (ratios < 1).sum()
            summary[f"CPU time over {peer}"] = compute_geometric_mean(
                seconds.div(seconds[peer], axis=0)
            )
        table = pd.concat([results["loss"], pd.DataFrame(summary).T])
        print(f"\n{len(data_sets)} tables, training on {size}: test log loss")
        print(table.round(3).to_string(), flush=True)


def benchmark_text(seed_count):
    X_train, X_test, *labels = load_newsgroups()
    extractors = {
        "20 Newsgroups": lambda posts: posts,
        "its subject lines": lambda posts: posts.str.extract(r"(?m)^Subject:(.*)$")[0].fillna(""),
        "its first 25 words": lambda posts: posts.map(
            lambda post: " ".join(post.split("\n\n", 1)[-1].split()[:25])
        ),
    }
    splits = [
        (name, extract(X_train), extract(X_test), *labels) for name, extract in extractors.items()
    ]
    sms = pd.read_csv(get_data_directory() / "sms_spam.csv")
    titanic = pd.read_csv(get_data_directory() / "titanic.csv")
    for name, X, y, train_size in [
        ("SMS spam", sms["text"], sms["type"], 0.7),
        ("SMS spam, 200 rows", sms["text"], sms["type"], 200),
        ("Titanic names", titanic["Name"], titanic["Survived"], 0.7),
    ]:
        for seed in range(seed_count):
            split = train_test_split(X, y, train_size=train_size, stratify=y, random_state=seed)
            splits.append((name, *split))
    models = {
        "CalibratedNB": CalibratedNB(),
        "ComplementNB": make_pipeline(TfidfVectorizer(), CalibratedClassifierCV(ComplementNB())),
        "logistic": build_text_logistic_regression(),
    }
    records = []
    for name, X_train, X_test, y_train, y_test in splits:
        for model_name, model in models.items():
            probabilities = model.fit(list(X_train), y_train).predict_proba(list(X_test))
            class_indices = np.searchsorted(model.classes_, y_test)
            records.append((name, model_name, *compute_metrics(probabilities, class_indices)))
    results = pd.DataFrame(records, columns=["corpus", "model", "log loss", "accuracy"])
    print(f"\nText\n{results.groupby(['corpus', 'model'], sort=False).mean().round(3).to_string()}")


def benchmark_intervals(seed_count, test_row_count=100):
    records = []
    for kind in TABLE_KINDS:
        for class_count, row_count in TABLE_CASES:
            rng, case = np.random.default_rng(0), f"{class_count} classes, {row_count} rows"
            train, test = slice(row_count), slice(row_count, None)
            for _ in range(30 * seed_count):
                X, y, expected = simulate_table(rng, kind, class_count, row_count + test_row_count)
                calibrated = CalibratedNB().fit(X[train], y[train])
                for model in calibrated.conjugate_, calibrated:
                    lower, upper = model.predict_interval(X[test], 0.9)
                    coverage = np.mean((lower <= expected[test]) & (expected[test] <= upper))
                    records.append((type(model).__name__, kind, case, coverage))
    results = pd.DataFrame(records, columns=["model", "features", "case", "coverage"])
    table = results.pivot_table("coverage", ["model", "features"], "case", sort=False)
    print(f"\nCoverage of the true probability by 90% intervals\n{table.round(3).to_string()}")
    print(measure_text_coverage(10 * seed_count).round(3).to_string())


def time_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def benchmark_speed(repeat_count):
    make_table = partial(make_classification, n_informative=20, n_redundant=10, random_state=0)
    X, y = make_table(1_000_000, 50)
    is_missing = np.random.default_rng(0).random((10_000, 50)) < 0.2
    posts, _, labels, _ = map(list, load_newsgroups())
    print_header("CalibratedNB.fit", "Workload", "seconds", "extra MB", "baseline seconds")
    for name, data, baseline in [
        ("200 × 10", (X[:200, :10], y[:200]), None),
        ("1,000 × 50", (X[:1000], y[:1000]), None),
        ("10,000 × 50", (X[:10_000], y[:10_000]), None),
        ("100,000 × 50", (X[::10].copy(), y[::10]), LogisticRegressionCV()),
        ("1M × 50", (X, y), None),
        ("10,000 × 50, 20% missing", (np.where(is_missing, np.nan, X[:10_000]), y[:10_000]), None),
        ("2,000 × 2,000", make_table(2000, 2000), None),
        ("10,000 × 30, 100 classes", make_table(10_000, 30, n_classes=100), None),
        ("Raw text, 20 Newsgroups", (posts, labels), build_text_logistic_regression()),
    ]:
        # The first fit may compile kernels.
        seconds = min(time_fit(CalibratedNB(), *data) for _ in range(repeat_count))
        baseline_cell = "" if baseline is None else f"{time_fit(baseline, *data):.1f}"
        megabytes = measure_peak_megabytes(partial(CalibratedNB().fit, *data))
        print_row(name, f"{seconds:.2f}", megabytes, baseline_cell)


def main():
    parts = {
        "tables": partial(benchmark_tables, load_tables),
        "held-out": partial(benchmark_tables, partial(load_rdatasets, HELD_OUT_DATA_SETS)),
        "text": benchmark_text,
        "intervals": benchmark_intervals,
        "speed": benchmark_speed,
        "prediction": benchmark_prediction,
        "development": partial(benchmark_tables, partial(load_rdatasets, DEVELOPMENT_DATA_SETS)),
    }
    warnings.filterwarnings("ignore", module="sklearn")
    seeds = {"type": int, "default": 3, "help": "number of splits of each data set"}
    run_parts(__doc__, parts, ["development"], seeds=seeds)


if __name__ == "__main__":
    main()
