"""The time of `compare`, as a multiple of the cross-fitted `CalibratedNB` inside it.

python -m benchmarks.comparison [--all]

The reference is `CalibratedNB.fit` followed by `loo_proba`. The time of `compare` includes printing
its result. --all adds many classes, text and 100,000 rows to the table of 10,000 × 200.
"""

from functools import partial
from timeit import timeit

import numpy as np

from bayesnb import CalibratedNB, compare
from bayesnb.analysis.baselines import BUILTIN_ENCODINGS
from benchmarks.arguments import create_parser
from benchmarks.timing import format_ratio, print_header, print_row


def make_table(row_count, column_count, class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(0, class_count, row_count)
    means = rng.normal(0, column_count**-0.5, (class_count, column_count))
    return rng.normal(means[y]), y


def make_documents(row_count, class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(0, class_count, row_count)
    ranks = rng.zipf(1.3, (row_count, 50)) % 20_000
    words = np.where(rng.random(ranks.shape) < 0.1, ranks + 50 * y[:, None], ranks)
    return [" ".join(f"w{word}" for word in row) for row in words], y


WORKLOADS = {
    "10,000 × 200": partial(make_table, 10_000, 200, 2),
    "10,000 × 20, 100 classes": partial(make_table, 10_000, 20, 100),
    "10,000 documents, 10 classes": partial(make_documents, 10_000, 10),
    "100,000 × 20": partial(make_table, 100_000, 20, 2),
}


def cross_fit(X, y):
    return CalibratedNB().fit(X, y).loo_proba(X, y)


def format_comparison(X, y, baselines=()):
    return str(compare(X, y, baselines=baselines))


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--all", action="store_true", help="time every workload")
    names = list(WORKLOADS)[: None if parser.parse_args().all else 1]
    print_header("Seconds", "Data", "CalibratedNB", "compare", "Ratio", "With baselines", "Ratio")
    for name in names:
        X, y = WORKLOADS[name]()
        calls = (
            partial(cross_fit, X, y),
            partial(format_comparison, X, y),
            partial(format_comparison, X, y, list(BUILTIN_ENCODINGS)),
        )
        format_comparison(X[:500], y[:500], list(BUILTIN_ENCODINGS))  # Loads compiled code.
        reference, *totals = (timeit(call, number=1) for call in calls)
        cells = (cell for t in totals for cell in (f"{t:.1f}", format_ratio(t / reference)))
        print_row(name, f"{reference:.1f}", *cells)


if __name__ == "__main__":
    main()
