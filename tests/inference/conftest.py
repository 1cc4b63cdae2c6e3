import numpy as np
import pandas as pd
import pytest
from pytensor.compile.mode import Mode

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
    Text,
)


@pytest.fixture(scope="session")
def mixed_data():
    """Three classes, a column for every family, and missing values in most."""
    rng = np.random.default_rng(0)
    row_count = 90
    class_indices = rng.integers(3, size=row_count)

    def sample_texts(words):
        return [" ".join(rng.choice(words[k:], rng.integers(1, 5))) for k in class_indices]

    X = pd.DataFrame(
        {
            "height": rng.normal(class_indices, 1.5),
            "timestamp": 1e9 + rng.normal(class_indices, 3) * 1e-2,
            "visits": rng.poisson(2 + class_indices).astype(float),
            "smokes": (rng.random(row_count) < 0.3 + 0.15 * class_indices).astype(float),
            "color": np.array(["red", "green", "blue"])[
                (class_indices + rng.poisson(1, row_count)) % 3
            ],
            "income": rng.lognormal(class_indices / 3),
            "note": sample_texts(["free", "call", "now", "home", "lunch"]),
            "tags": sample_texts(["old", "new", "big", "red"]),
            "cats": rng.poisson(1 + class_indices),
            "dogs": rng.poisson(2, row_count),
        }
    )
    for column in X.columns[:-2]:
        X[column] = X[column].mask(rng.random(row_count) < 0.1)
    return X, pd.Series(np.array(["a", "b", "c"])[class_indices])


@pytest.fixture(scope="session")
def correlated_data():
    """Two classes, three correlated columns of unequal scales, and 5 incomplete rows."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    values = rng.normal(y[:, None], size=(60, 3)) @ [[1, 90, 0.02], [0, 20, -0.01], [0, 0, 0.02]]
    values[:3, 0] = values[3:5, 2] = np.nan
    return pd.DataFrame(values, columns=["u", "v", "w"]), y


@pytest.fixture(scope="session")
def families():
    return {
        "height": Gaussian(mean=0.5, kappa=0.3, shape=2.0, scale={"a": 1.0, "b": 2.0, "c": 3.0}),
        "visits": Poisson(2.0, 0.5),
        "smokes": Bernoulli(2.0, 0.7),
        "color": Categorical({"red": 0.5, "green": 2.0}),
        "income": Binned(4),
        "note": Text(0.5),
        "tags": Text(presence=True, beta=3.0),
        ("cats", "dogs"): Multinomial(1.5),
    }


@pytest.fixture(scope="session")
def mixed_model(mixed_data, families):
    return BayesianNB(families, class_alpha={"a": 2.0}).fit(*mixed_data)


@pytest.fixture(scope="session")
def python_mode():
    """A PyTensor mode that runs a graph in Python."""
    return Mode(linker="py", optimizer="fast_compile")
