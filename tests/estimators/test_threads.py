"""Thread limits, and concurrent use from threads and forked processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from bayesnb import BayesianNB
from bayesnb._utils.parallel import get_thread_count, limit_threads, single_threaded_blas


def send_predictions(model, X, queue):
    queue.put(model.predict_proba(X)[::1000])


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_processes_predict_identically():
    X, y = np.random.default_rng(0).normal(size=(200_000, 12)), np.arange(200_000) % 3
    model = BayesianNB(n_jobs=2).fit(X, y)
    expected = BayesianNB(n_jobs=1).fit(X, y).predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(model.predict_proba, [X] * 4):
            assert_array_equal(actual, expected)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=send_predictions, args=(model, X, queue)).start()
    assert_array_equal(queue.get(timeout=60), expected[::1000])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib_workers_use_one_thread(backend):
    parallel = joblib.Parallel(max(joblib.cpu_count(), 2), backend=backend)
    assert parallel(joblib.delayed(get_thread_count)() for _ in range(2)) == [1, 1]
    with limit_threads(3):
        assert get_thread_count() == 3


def test_blas_thread_limit_is_reentrant_and_restored():
    with threadpool_limits(2, "blas"):
        with single_threaded_blas:
            with single_threaded_blas:
                assert get_blas_thread_counts() == {1}
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}
