"""Reading and sampling `X_unlabeled`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayesnb import BayesianNB, Gaussian, Text
from bayesnb.model.unlabeled_sources import UnlabeledSource

FRAME = pd.DataFrame({"x": np.arange(400.0), "text": ["abcde " * (i % 9) for i in range(400)]})


@pytest.fixture(scope="module")
def model():
    return BayesianNB({"x": Gaussian(), "text": Text()}).fit(FRAME[:20], [0, 1] * 10).model_


def sample_values(data, model, max_row_count=1000, max_value_count=1e9):
    sample = UnlabeledSource.from_input(data, model).sample_rows(0, max_row_count, max_value_count)
    assert sample.total_row_count == len(FRAME)
    return sample.table.get_column("x").tolist()


def iterate_batches():
    yield FRAME[:0]
    yield FRAME[:150].assign(label=None)
    yield FRAME[150:170][["text", "x"]]
    yield FRAME[170:].to_dict("records")


@pytest.mark.parametrize("data", [FRAME, iterate_batches, dd.from_pandas(FRAME, npartitions=7)])
def test_sample_has_all_rows_in_order_if_they_fit(model, data):
    assert sample_values(data, model) == FRAME["x"].tolist()


@pytest.mark.parametrize("limits", [(50, 1e9), (1000, 300), (50, 250)])
def test_sample_is_bounded_and_independent_of_batch_boundaries(model, limits):
    values = sample_values(FRAME, model, *limits)
    assert values == sample_values(iterate_batches, model, *limits)
    assert 30 < len(values) <= limits[0]
    assert sum(2 + value % 9 for value in values) <= limits[1]
    assert 140 < np.mean(values) < 260


@pytest.mark.parametrize("data", [FRAME[:0], [], lambda: iter(())])
def test_input_without_rows_has_no_sample(model, data):
    assert UnlabeledSource.from_input(data, model).sample_rows(0, 10, 1e9) is None


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (FRAME[["x"]], ValueError, "X_unlabeled must have the columns.*no column 'text'"),
        (np.ones((3, 5)), ValueError, "X_unlabeled must have the columns.*5 features"),
        (iter([FRAME]), TypeError, "Pass the function without calling it"),
        (lambda: FRAME, TypeError, "must return an iterator of tables"),
        (lambda: [(FRAME, FRAME["x"])], TypeError, "Yield X without y"),
    ],
)
def test_invalid_input_is_rejected(model, data, error, message):
    with pytest.raises(error, match=message):
        sample_values(data, model)
