"""Simulated tables of five informative features, with their true class probabilities."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

FEATURE_COUNT = 5
TABLE_CASES = (2, 50), (2, 400), (2, 3000), (3, 400)
"""Numbers of classes and of training rows."""


def simulate_shifted(rng, y, class_count, correlation=0.0, is_one_trait=False):
    """With correlation, a column's slope can oppose the difference in its means."""
    means = rng.normal(0.0, 0.5, (class_count, FEATURE_COUNT))
    if is_one_trait:  # The classes differ in all measurements alike.
        means = np.repeat(means[:, :1], FEATURE_COUNT, axis=1) * np.sqrt(2)
    covariance = correlation + (1 - correlation) * np.eye(FEATURE_COUNT)
    X = means[y] + rng.multivariate_normal(np.zeros(FEATURE_COUNT), covariance, len(y))
    slopes = np.linalg.solve(covariance, means.T)
    return X, X @ slopes - (means.T * slopes).sum(axis=0) / 2


def simulate_copied(rng, y, class_count):
    X, logits = simulate_shifted(rng, y, class_count)
    return np.tile(X, 4), logits


def simulate_categories(rng, y, class_count, has_parents=False):
    """With parents, each column's distribution depends on the class and on the previous column."""
    codes, logits = np.zeros((len(y), FEATURE_COUNT + 1), int), 0.0
    for index in range(FEATURE_COUNT):
        table = rng.dirichlet(np.full(4, 3.0), (class_count, 4))
        parents = codes[:, index] * has_parents
        cumulative = table[y, parents].cumsum(axis=1)
        codes[:, index + 1] = (rng.random((len(y), 1)) > cumulative).sum(axis=1)
        logits += np.log(table[:, parents, codes[:, index + 1]]).T
    return pd.DataFrame(codes[:, 1:]).astype("category"), logits


def simulate_class_covariances(rng, y, class_count):
    means = rng.normal(0.0, 0.3, (class_count, FEATURE_COUNT))
    factors = np.eye(FEATURE_COUNT) + np.tril(rng.normal(0, 0.4, (*means.shape, FEATURE_COUNT)), -1)
    X = means[y] + np.matvec(factors[y], rng.standard_normal((len(y), FEATURE_COUNT)))
    return X, -(np.matvec(np.linalg.inv(factors), X[:, None] - means) ** 2).sum(axis=2) / 2


def simulate_clusters(rng, y, class_count):
    centers = rng.normal(0.0, 0.9, (class_count, 3, FEATURE_COUNT))
    X = centers[y, rng.integers(3, size=len(y))] + rng.standard_normal((len(y), FEATURE_COUNT))
    return X, logsumexp(-((X[:, None, None] - centers) ** 2).sum(axis=3) / 2, axis=2)


def simulate_rules(rng, y, class_count):
    """Each class has its own probabilities of eight boxes, and is uniform within a box."""
    tables = rng.dirichlet(np.full(8, 0.7), class_count) * 0.98 + 0.02 / 8
    boxes = (rng.random((len(y), 1)) > tables[y].cumsum(axis=1)[:, :-1]).sum(axis=1)
    X = rng.random((len(y), FEATURE_COUNT))
    X[:, :3] += (boxes[:, None] >> np.arange(3)) & 1
    return X, np.log(tables[:, boxes]).T


TABLE_KINDS = {
    "independent": simulate_shifted,
    "correlated": lambda *arguments: simulate_shifted(*arguments, 0.5, is_one_trait=True),
    "correlated, opposed": lambda *arguments: simulate_shifted(*arguments, 0.5),
    "copied": simulate_copied,
    "categorical": simulate_categories,
    "categorical chain": lambda *arguments: simulate_categories(*arguments, has_parents=True),
    "class covariances": simulate_class_covariances,
    "clusters": simulate_clusters,
    "rules": simulate_rules,
}


def simulate_table(rng, kind, class_count, row_count):
    """Return X, y and the true class probabilities."""
    y = rng.integers(class_count, size=row_count)
    X, logits = TABLE_KINDS[kind](rng, y, class_count)
    return X, y, softmax(logits, axis=1)
