import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask
import dask.array
import numpy as np
import pandas as pd
import pytest

from bayesnb import BayesianNB, CalibratedNB
from bayesnb._utils import parallel, progress
from bayesnb._utils.progress import show_progress, track_progress, track_stage
from bayesnb.inference import fit_hierarchical
from bayesnb.sampling import draws
from tests.terminal import record_terminal

LABELS = np.arange(120) % 2
ROWS = np.random.default_rng(0).normal(size=(120, 2)) + LABELS[:, None]
INCOMPLETE_ROWS = np.where(np.arange(240).reshape(120, 2) % 3, ROWS, np.nan)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(parallel, "MAX_VALUES_PER_SLICE", 200)
    monkeypatch.setattr(draws, "MAX_VALUES_PER_BATCH", 200)
    return BayesianNB().fit(ROWS, LABELS)


def get_percentages(output):
    return [int(text) for text in re.findall(r"(\d+)%\|", output)]


def test_nested_loops_and_stages_share_one_bar():
    with record_terminal() as terminal, show_progress("outer"):
        with track_stage(0.0, 0.8):
            for _ in track_progress("ab", 2):
                with show_progress("inner"):
                    assert list(track_progress("cd", 2)) == ["c", "d"]
        with track_stage(0.8, 1.0):
            pass
    assert list(dict.fromkeys(get_percentages(terminal.output))) == [20, 40, 60, 80, 100]
    assert "inner" not in terminal.output
    assert "\n" not in terminal.output


def test_timer_draws_during_silent_step_and_error_erases_bar(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    thread_count = threading.active_count()
    with (
        record_terminal(is_synchronous=False) as terminal,
        suppress(KeyboardInterrupt),
        show_progress("compiling"),
    ):
        assert terminal.has_output.wait(60)
        raise KeyboardInterrupt
    *_, last_frame, erasure = filter(None, terminal.output.split("\r"))
    assert last_frame.startswith("compiling: |")
    assert erasure == " " * len(last_frame)
    assert threading.active_count() == thread_count


def test_work_within_delay_prints_nothing(model, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 3600)
    with record_terminal(is_synchronous=False) as terminal:
        model.predict_proba(ROWS)
    assert terminal.output == ""


def test_pipe_has_no_bar():
    with show_progress("fitting"):
        assert not progress.has_progress_bar()


@pytest.mark.parametrize(
    ("description", "call"),
    [
        ("fitting", lambda model: CalibratedNB().fit(ROWS, LABELS)),
        ("fitting", lambda model: model.partial_fit(ROWS, LABELS)),
        ("reading partitions", lambda model: model.fit(dask.array.from_array(ROWS, 40), LABELS)),
        ("predicting", lambda model: model.predict_interval(ROWS)),
        ("simulating", lambda model: model.simulate_rows(200)),
        ("imputing", lambda model: model.sample_imputations(INCOMPLETE_ROWS, draws=2)),
        ("sampling", lambda model: model.sample(draws=20)),
    ],
)
def test_public_calls_report_progress(model, description, call):
    with record_terminal() as terminal:
        call(model)
    assert re.search(rf"{description}: +[1-9]\d%\|", terminal.output)


def test_pooled_fit_reports_progress():
    X = pd.DataFrame({"x": ROWS[:, 0], "site": np.arange(120) // 20})
    model = BayesianNB({"site": "drop"}).fit(X, LABELS)
    with record_terminal() as terminal:
        fit_hierarchical(model, X, LABELS, group_column="site", draws=30, chains=2, tune=30)
    assert len(set(get_percentages(terminal.output))) > 50


def test_single_rows_threads_dask_tasks_and_opt_out_show_no_bar(model):
    partitioned = dask.array.from_array(INCOMPLETE_ROWS, (60, 2))
    with record_terminal() as terminal, ThreadPoolExecutor(1) as pool:
        model.predict_proba(ROWS[:1])
        pool.submit(model.predict_proba, ROWS).result()
        lazy_results = model.predict_proba(partitioned), model.impute_missing(partitioned)
        dask.compute(*lazy_results, scheduler="synchronous")
        model.sample(draws=20, progressbar=False)
    assert terminal.output == ""
