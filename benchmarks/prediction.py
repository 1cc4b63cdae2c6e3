"""The time of CalibratedNB.predict_proba, relative to that of histogram gradient boosting."""

from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier

from bayesnb import CalibratedNB
from benchmarks.datasets import load_tables
from benchmarks.timing import (
    format_milliseconds,
    format_ratio,
    measure_seconds,
    print_header,
    print_row,
)

TRAINING_ROW_COUNT, COLUMN_COUNT, PREDICTED_ROW_COUNT = 30_000, 30, 100_000
SYNTHETIC_CASES = [
    (2, "independent"),
    (2, "dependent"),
    (2, "dependent, missing"),
    (2, "dependent, missing, strings"),
    (6, "dependent, missing, strings"),
    (26, "dependent"),
]


def simulate_case(class_count, description, seed=0):
    """With "missing", a tenth of the values are NaN. With "strings", a third of the columns are."""
    rng = np.random.default_rng(seed)
    if description.startswith("dependent"):
        X, y = make_classification(
            TRAINING_ROW_COUNT,
            COLUMN_COUNT,
            n_informative=15,
            n_redundant=5,
            n_classes=class_count,
            random_state=seed,
        )
    else:
        y = rng.integers(class_count, size=TRAINING_ROW_COUNT)
        X = rng.normal(rng.normal(0, 0.3, (class_count, COLUMN_COUNT))[y])
    X = pd.DataFrame(X).add_prefix("x")
    if "strings" in description:
        for column in X.columns[::3]:
            X[column] = pd.qcut(X[column], 5, labels=list("abcde")).astype(str)
    if "missing" in description:
        X = X.mask(rng.random(X.shape) < 0.1)
    return X, y


def compare_models(name, X, y):
    strings = [column for column in X if X[column].dtype.kind not in "fiub"]
    peer = HistGradientBoostingClassifier(categorical_features=strings or None, random_state=0)
    models = CalibratedNB().fit(X, y), peer.fit(X, y)
    rows = X.sample(PREDICTED_ROW_COUNT, replace=True, random_state=0, ignore_index=True)
    # The peer's time is linear in the rows, and with many classes it would fill the benchmark.
    peer_fraction = 1 if len(peer.classes_) < 6 else 0.1
    inputs = rows, rows[: int(peer_fraction * len(rows))]
    one_row = measure_seconds(*(partial(model.predict_proba, rows[:1]) for model in models))
    seconds, peer_seconds = (
        min(repeat(partial(model.predict_proba, table), number=1, repeat=2))
        for model, table in zip(models, inputs, strict=True)
    )
    cells = [
        cell
        for bayesnb_seconds, other in (one_row, (seconds, peer_seconds / peer_fraction))
        for cell in (format_milliseconds(bayesnb_seconds), format_ratio(other / bayesnb_seconds))
    ]
    print_row(name, len(peer.classes_), *cells)


def benchmark_prediction(_seed_count):
    print_header(
        "CalibratedNB.predict_proba, and its speedup over HistGradientBoostingClassifier",
        *("Table", "Classes", "1 row, ms", "Speedup", "100,000 rows, ms", "Speedup"),
    )
    for name, (X, y) in load_tables().items():
        compare_models(name, X, y)
    for class_count, description in SYNTHETIC_CASES:
        compare_models(description, *simulate_case(class_count, description))
