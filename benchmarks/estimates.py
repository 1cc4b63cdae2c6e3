"""The five estimates' test log loss on the twelve tables, at small and full size, as Markdown.

    python -m benchmarks.estimates

BAYESNB_DATA names the directory of data sets. Settings are the defaults throughout.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from bayesnb import compare
from benchmarks.datasets import load_tables
from benchmarks.timing import print_header, print_row

ESTIMATES = ["mle", "map", "mean", "averaged", "predictive"]
SEEDS = range(10)
SMALL_ROW_COUNT, MIN_ROWS_PER_CLASS, TEST_FRACTION = 50, 5, 0.3


def compute_log_losses(X, y):
    """Return each estimate's mean log loss over stratified splits, by training row count."""
    records, small_size = [], max(SMALL_ROW_COUNT, MIN_ROWS_PER_CLASS * y.nunique())
    for seed in SEEDS:
        train, test = train_test_split(
            X.index, test_size=TEST_FRACTION, stratify=y, random_state=seed
        )
        subset, _ = train_test_split(
            train, train_size=small_size, stratify=y[train], random_state=seed
        )
        for rows in subset, train:
            result = compare(X.loc[rows], y[rows], X.loc[test], y[test], calibrated=False)
            records.append(result.scores["log_loss"][ESTIMATES].rename(len(rows)))
    return pd.DataFrame(records).groupby(level=0).mean()


def print_losses(name, size, losses):
    rounded = losses.round(3)
    print_row(name, size, *(f"**{v:.3f}**" if v == rounded.min() else f"{v:.3f}" for v in rounded))


def main():
    print_header("Test log loss", "Data set", "Training rows", *ESTIMATES)
    tables = []
    for name, (X, y) in load_tables().items():
        tables.append(compute_log_losses(X, y))
        for row_count, losses in tables[-1].iterrows():
            print_losses(name, f"{row_count:,}", losses)
    for index, size in enumerate(["small", "full"]):
        log_losses = np.log(pd.DataFrame([table.iloc[index] for table in tables]))
        print_losses("Geometric mean", size, np.exp(log_losses.mean()))


if __name__ == "__main__":
    main()
