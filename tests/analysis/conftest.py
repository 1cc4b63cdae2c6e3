import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

matplotlib.use("agg")


@pytest.fixture(autouse=True, scope="module")
def limit_threads():
    """On tables this small, scikit-learn's thread pools only add overhead."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def mixed_data():
    return make_mixed_data()


def make_mixed_data():
    """Return three classes with numeric, categorical, boolean, count and text columns."""
    rng, row_count = np.random.default_rng(0), 120
    class_indices = rng.integers(0, 3, row_count)
    words = np.array([f"word{j}" for j in range(12)])
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(class_indices, 1)),
            "color": np.array(["red", "green", "blue", None])[
                (class_indices + rng.poisson(0.7, row_count)) % 4
            ],
            "flag": rng.random(row_count) < 0.3 + 0.2 * class_indices,
            "visits": rng.poisson(2 + class_indices),
            "note": [" ".join(rng.choice(words[2 * c : 2 * c + 8], 4)) for c in class_indices],
        },
        index=[f"row {i}" for i in range(row_count)],
    )
    return frame, pd.Series(np.array(["a", "b", "c"])[class_indices], frame.index)


@pytest.fixture(scope="module")
def special_character_data():
    X, y = make_mixed_data()
    labels = {"a": "$x^$", "b": "_hidden", "c": "<script>document.title='run'</script>"}
    y = y.map(labels)
    y.iloc[:12], y.iloc[12:24] = "긴 이름 " * 60, "two\nlines\x1b[31m\x00\u202e"
    X = X.rename(columns={"size": "$a_$", "color": "<img src=x onerror=alert(1)>", "note": "글"})
    return X.set_axis([f"<i>\x07{i}" * 30 for i in range(len(X))]), y
