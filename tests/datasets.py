"""Seeded data sets that several test modules use."""

import numpy as np
import pandas as pd
from scipy.special import expit

MESSAGES = [
    "win cash now",
    "cash prize win win",
    "lunch at noon",
    "see you at lunch",
    "now or never",
]
MESSAGE_LABELS = ["spam", "spam", "ham", "ham", "ham"]


def make_gaussian_data(row_count, column_count=5, seed=0, shift=0.6):
    """Return independent Gaussian columns, labels, and the true probability of class 1."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % 2
    X = rng.normal(shift * (y[:, None] - 0.5), 1.0, (row_count, column_count))
    return X, y, expit(shift * X.sum(axis=1))


def make_mixed_data(row_count=90, class_count=3, seed=0):
    """Return a column of each inferred family, with missing values in "size", and labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % class_count
    word_indices = rng.integers(12, size=(row_count, 6)) + 3 * y[:, None]
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.lognormal(y / 2)),
            "visits": rng.poisson(2 + y),
            "member": rng.random(row_count) < (1 + y) / (2 + class_count),
            "color": np.array(list("rgbk"))[(y + rng.integers(3, size=row_count)) % 4],
            "note": [" ".join(f"w{index}" for index in row) for row in word_indices],
        }
    )
    return X, np.array([f"class {class_index}" for class_index in y])


def sample_shifted_classes(rng, row_count, class_probabilities=(0.5, 0.5), shift=1.0):
    """Return two standard normal columns, plus `shift` times the label, and the labels."""
    y = rng.choice(len(class_probabilities), row_count, p=class_probabilities)
    return rng.normal(shift * y[:, None], 1, (row_count, 2)), y


def make_dependent_data(row_count=150, class_count=3, seed=0, missing_fraction=0.1):
    """Return numbers and categories that depend on each other within classes, and labels."""
    rng = np.random.default_rng(seed)
    y, size = rng.permutation(row_count) % class_count, rng.normal(size=row_count)
    X = pd.DataFrame(
        {
            "length": size + rng.normal(0.3 * y, 0.5),
            "width": np.exp(size * (1 - y % 2 / 2) + rng.normal(0, 0.5, row_count)),
            "noise": rng.normal(size=row_count),
            "is_large": np.where(size + rng.normal(size=row_count) > 0, "yes", "no"),
            "color": np.array(list("rgbk"))[(y + (size > 0) + rng.integers(2, size=row_count)) % 4],
        }
    )
    return X.mask(rng.random(X.shape) < missing_fraction), y
