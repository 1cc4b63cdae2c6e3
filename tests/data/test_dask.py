import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from bayesnb import BayesianNB, Categorical
from bayesnb._utils.parallel import get_thread_count


@pytest.fixture
def table():
    """Sorted by class, with columns that are empty in the first partition."""
    rng, y = np.random.default_rng(0), np.repeat(["a", "b", "c"], 200)
    is_missing = np.arange(600) < 120
    X = {
        "row": np.arange(600),
        "size": np.where(is_missing, np.nan, rng.normal(y == "b")),
        "flag": rng.random(600) < 0.3 + 0.3 * (y == "c"),
        "color": pd.Series(rng.choice(["red", "blue", "green"], 600)).mask(is_missing),
        "note": [" ".join([k * 2, *(f"w{i}" for i in rng.integers(400, size=5))]) for k in y],
        "shop": [f"s{i}" for i in rng.integers(90, size=600)],
    }
    return pd.DataFrame(X), pd.Series(y)


@pytest.mark.slow
def test_fit_survives_worker_failure(table, tmp_path):
    X, y = table
    marker_path = tmp_path / "killed"

    def kill_worker_once(partition):
        if partition.index[0] == 300 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return partition

    frame = dd.from_pandas(X, 6)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        model = BayesianNB().fit(
            frame.map_partitions(kill_worker_once, meta=frame._meta), dd.from_pandas(y, 6)
        )
        actual = model.predict_proba(frame).compute()
        assert client.submit(get_thread_count).result() == 1
    assert marker_path.exists()
    assert_array_equal(model.class_count_, [200] * 3)
    assert_allclose(actual, BayesianNB().fit(X, y).predict_proba(X))


def test_predictions_are_lazy_and_equal_eager_predictions(table):
    X, y = table
    model, frame = BayesianNB().fit(X, y), dd.from_pandas(X, 4)

    def reject_computation(*args, **kwargs):
        raise AssertionError("computed too early")

    with dask.config.set(scheduler=reject_computation):
        lazy_results = (
            model.predict(frame),
            model.predict_interval(frame),
            model.predict_summary(frame),
        )
        attributions = model.explain(frame)
    predictions, interval, summary = dask.compute(*lazy_results)
    assert_array_equal(predictions, model.predict(X))
    assert_allclose(interval, model.predict_interval(X))
    pd.testing.assert_frame_equal(summary, model.predict_summary(X))
    assert_allclose(attributions.compute()["evidence"], model.explain(X)["evidence"])
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(frame.drop(columns="size"))


@pytest.mark.parametrize("convert", [np.asarray, lambda y: da.from_array(y, 33)])
@pytest.mark.parametrize("family", [None, Categorical()])
def test_arrays_with_unaligned_chunks_equal_in_memory_fit(convert, family):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(5, size=(200, 4)), rng.integers(3, size=200), rng.random(200)
    weights[:50] = 0
    array, expected = da.from_array(X, (50, 3)), BayesianNB(family).fit(X, y, weights)
    model = BayesianNB(family).fit(array, convert(y), convert(weights))
    assert_allclose(model.predict_proba(array).compute(), expected.predict_proba(X))
    assert model.predict_summary(array).compute().index.tolist() == list(range(200))
