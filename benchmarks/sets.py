"""Coverage and size of 90% prediction sets on the twelve tables, training on 70% of the rows.

python -m benchmarks.sets
"""

import numpy as np
from sklearn.model_selection import train_test_split

from bayesnb import BayesianNB, CalibratedNB
from bayesnb.decisions import PredictionSets
from benchmarks.datasets import load_tables
from benchmarks.timing import print_header, print_row


def measure_coverage_and_size(estimator_class, X, y, seed):
    split = train_test_split(X, y, train_size=0.7, stratify=y, random_state=seed)
    X_train, X_test, y_train, y_test = split
    model = estimator_class().fit(X_train, y_train)
    sets = PredictionSets(model, X_train, y_train, coverage=0.9).predict(X_test)
    is_covered = sets.to_numpy()[np.arange(len(sets)), sets.columns.get_indexer(y_test)]
    return is_covered.mean(), sets.sum(axis=1).mean()


def main():
    columns = "BayesianNB coverage", "set size", "CalibratedNB coverage", "set size"
    print_header("Seeds 0 to 2", "Data set", *columns)
    for name, (X, y) in load_tables().items():
        cells = []
        for estimator_class in BayesianNB, CalibratedNB:
            results = [measure_coverage_and_size(estimator_class, X, y, seed) for seed in range(3)]
            coverage, size = np.mean(results, axis=0)
            cells += [f"{coverage:.1%}", f"{size:.2f}"]
        print_row(name, *cells)


if __name__ == "__main__":
    main()
