"""The time of `predict_interval` and `predict_summary`, in multiples of `predict_proba`.

python -m benchmarks.uncertainty [--only REGEX] [--seed N]
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb import BayesianNB, CalibratedNB, Categorical, Multinomial
from benchmarks.arguments import create_parser
from benchmarks.datasets import load_newsgroups
from benchmarks.timing import format_ratio, measure_seconds, print_header, print_row

TRAINING_ROW_COUNT, COLUMN_COUNT, CLASS_COUNTS = 30_000, 30, (2, 6, 60, 500)
_PROBABILITY_COUNT = 200_000


def simulate_gaussian(rng: np.random.Generator, y: np.ndarray) -> tuple[Any, np.ndarray]:
    means = rng.normal(0, 0.4, (y.max() + 1, COLUMN_COUNT))
    return None, means[y] + rng.standard_normal((len(y), COLUMN_COUNT))


def simulate_categorical(rng: np.random.Generator, y: np.ndarray) -> tuple[Any, np.ndarray]:
    cumulative = rng.dirichlet(np.full(8, 3.0), (y.max() + 1, COLUMN_COUNT)).cumsum(axis=2)
    return Categorical(), (rng.random((len(y), COLUMN_COUNT, 1)) > cumulative[y]).sum(axis=2)


def simulate_mixed(rng: np.random.Generator, y: np.ndarray) -> tuple[Any, pd.DataFrame]:
    numbers, codes = (
        pd.DataFrame(simulate(rng, y)[1][:, : COLUMN_COUNT // 2])
        for simulate in (simulate_gaussian, simulate_categorical)
    )
    X = numbers.add_prefix("x").join(codes.map("level {}".format).add_prefix("s"))
    return None, X.mask(rng.random(X.shape) < 0.05)


def simulate_word_counts(rng: np.random.Generator, y: np.ndarray) -> tuple[Any, Any]:
    """Documents of 40 words from 5,000, of which a tenth come from the class's own ranking."""
    shape, size = (len(y), 40), 5000
    ranks = (size ** rng.random(shape)).astype(int)
    offsets = rng.integers(size, size=y.max() + 1)[y, None] * (rng.random(shape) < 0.1)
    entries = np.arange(len(y)).repeat(shape[1]), ((ranks + offsets) % size).ravel()
    return Multinomial(), sparse.csr_array((np.ones(ranks.size), entries), (len(y), size))


def iterate_workloads(seed: int, pattern: re.Pattern) -> Iterator[tuple[Any, ...]]:
    """Yield the name, features, training rows, labels and test rows of the matching workloads."""
    for kind, simulate in [
        ("Gaussian", simulate_gaussian),
        ("Categorical", simulate_categorical),
        ("Mixed", simulate_mixed),
        ("Word counts", simulate_word_counts),
    ]:
        for class_count in CLASS_COUNTS:
            if pattern.search(name := f"{kind}, {class_count} classes"):
                rng = np.random.default_rng(seed)
                test_row_count = max(_PROBABILITY_COUNT // class_count, 2000)
                y = rng.integers(class_count, size=TRAINING_ROW_COUNT + test_row_count)
                features, X = simulate(rng, y)
                split = TRAINING_ROW_COUNT
                yield name, features, X[:split], y[:split], X[split:]
    if pattern.search(name := "Raw text, 20 Newsgroups"):
        X, X_test, y, _ = load_newsgroups()
        yield name, None, X, y, X_test


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    columns = "µs/row", "interval", "summary"
    names = (f"{name} {column}" for name in ("BayesianNB", "CalibratedNB") for column in columns)
    print_header("Uncertainty, in multiples of predict_proba", "Workload", *names)
    for name, features, X, y, X_test in iterate_workloads(arguments.seed, arguments.only):
        cells = []
        for estimator in BayesianNB(features), CalibratedNB(features):
            model = estimator.fit(X, y)
            methods = model.predict_proba, model.predict_interval, model.predict_summary
            base, *times = measure_seconds(*(partial(m, X_test) for m in methods), repeat_count=2)
            row_count = X_test.shape[0] if sparse.issparse(X_test) else len(X_test)
            cells += [f"{1e6 * base / row_count:.2f}", *(format_ratio(t / base) for t in times)]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
