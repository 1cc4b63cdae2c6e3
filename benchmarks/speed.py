"""Speed beside scikit-learn, through the public API, as Markdown tables.

python -m benchmarks.speed [main variants intervals methods scaling startup] [--only REGEX]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from bayesnb import CalibratedNB
from benchmarks import workloads
from benchmarks.arguments import ONLY_OPTION, run_parts
from benchmarks.brute_force import GaussianSampler, MultinomialSampler, compute_intervals
from benchmarks.datasets import get_data_directory
from benchmarks.timing import (
    format_milliseconds,
    format_ratio,
    measure_peak_megabytes,
    measure_seconds,
    print_header,
    print_row,
)
from benchmarks.workloads import (
    WorkloadFactory,
    make_categorical,
    make_gaussian,
    make_mixed,
    make_raw_text,
    make_text_subset,
    make_uniform_words,
    make_word_counts,
)

type NameFilter = Callable[[str], object]
MAX_BASELINE_DRAW_COUNT = 4096


def benchmark_against_baseline(
    title: str, factories: Iterable[tuple[str, WorkloadFactory]], is_selected: NameFilter
) -> None:
    fit_columns = "fit ms", "baseline ms", "speedup"
    predict_columns = "predict ms", "baseline ms", "speedup"
    print_header(title, "Workload", *fit_columns, *predict_columns, "fit MB", "scan ms")
    for name, factory in factories:
        if not is_selected(name):
            continue
        workload, cells = factory(), []
        models = workload.model, workload.baseline
        fits = [partial(model.fit, workload.X, workload.y) for model in models]
        predictions = [partial(model.predict_proba, workload.prediction_input) for model in models]
        for calls in fits, predictions:
            seconds, baseline_seconds = measure_seconds(*calls)
            cells += map(format_milliseconds, (seconds, baseline_seconds))
            cells.append(format_ratio(baseline_seconds / seconds))
        print_row(name, *cells, measure_peak_megabytes(fits[0]), _time_memory_scan(workload.X))


def _time_memory_scan(X: Any) -> str:
    """Return the milliseconds to read a large dense array once, on all cores."""
    if not isinstance(X, np.ndarray) or X.size < 1e6:
        return ""
    chunks = np.array_split(X.ravel(order="K"), joblib.cpu_count())
    with ThreadPoolExecutor(len(chunks)) as pool:
        return format_milliseconds(*measure_seconds(lambda: list(pool.map(np.max, chunks))))


def benchmark_intervals(is_selected: NameFilter) -> None:
    """The baseline's draw count doubles from 16 until its mean error is as small as bayesnb's."""
    title = "predict_interval beside drawing the parameters in NumPy"
    baseline_columns = "baseline draws", "baseline ms/row", "baseline error"
    print_header(title, "Workload", "ms/row", "error", *baseline_columns, "speedup", "peak MB")
    for name, factory, sampler_class, sample_size in [
        ("Multinomial, 20 Newsgroups", make_word_counts, MultinomialSampler, 60),
        ("Gaussian, 2,000 × 50", partial(make_gaussian, 2000), GaussianSampler, 100),
        ("Gaussian, 100,000 × 50", partial(make_gaussian, 100_000), GaussianSampler, 100),
    ]:
        if not is_selected(name):
            continue
        workload = factory()
        model, X = workload.model.fit(workload.X, workload.y), workload.prediction_input[:10_000]
        X_sample = X[:: X.shape[0] // sample_size]
        run_baseline = partial(compute_intervals, sampler_class(workload), model, X_sample)
        reference = run_baseline(8192 if sparse.issparse(X) else 65_536, seed=0)
        error = np.abs(np.array(model.predict_interval(X_sample)) - reference).mean()
        draw_count = 16
        while True:
            baseline_error = np.abs(run_baseline(draw_count, seed=1) - reference).mean()
            if baseline_error <= error or draw_count >= MAX_BASELINE_DRAW_COUNT:
                break
            draw_count *= 2
        predict = partial(model.predict_interval, X)
        times = measure_seconds(predict, partial(run_baseline, draw_count, seed=1), repeat_count=2)
        seconds, baseline_seconds = times[0] / X.shape[0], times[1] / X_sample.shape[0]
        print_row(
            name,
            format_milliseconds(seconds),
            f"{error:.2g}",
            draw_count,
            format_milliseconds(baseline_seconds),
            f"{baseline_error:.2g}",
            format_ratio(baseline_seconds / seconds),
            measure_peak_megabytes(predict),
        )


def benchmark_methods(is_selected: NameFilter) -> None:
    title = "Other methods, in multiples of predict_proba"
    methods = "predict", "loo_proba"
    print_header(title, "Workload", "predict_proba ms", *methods, "CalibratedNB.predict_proba")
    for name, factory in [
        ("Gaussian, 100,000 × 50", partial(make_gaussian, 100_000)),
        ("Gaussian, 100,000 × 50, 2 classes", partial(make_gaussian, 100_000, class_count=2)),
        ("Categorical, 100,000 × 20", partial(make_categorical, 100_000)),
        ("Mixed DataFrame, 100,000 × 20", partial(make_mixed, 100_000)),
        ("Multinomial, 20 Newsgroups", make_word_counts),
        ("Raw text, 20 Newsgroups", make_raw_text),
    ]:
        if not is_selected(name):
            continue
        workload = factory()
        X, y = workload.X, workload.y
        model = workload.model.fit(X, y)
        calls = (
            model.predict_proba,
            model.predict,
            partial(model.loo_proba, y=y),
            CalibratedNB(model.features).fit(X, y).predict_proba,
        )
        base, *times = measure_seconds(*(partial(call, X) for call in calls), repeat_count=2)
        print_row(name, format_milliseconds(base), *(format_ratio(time / base) for time in times))


def benchmark_scaling(is_selected: NameFilter) -> None:
    title = "Time ratio for ten times the input"
    print_header(title, "Dimension", "fit", "baseline", "predict_proba", "baseline")
    for name, factory in [
        ("rows, 300,000 to 3M", lambda n: make_gaussian(300_000 * n)),
        ("columns, 100 to 1,000", lambda n: make_gaussian(100_000, 100 * n)),
        ("documents, 1,131 to 11,310", make_text_subset),
        ("nonzeros, 1M to 10M, of 100,000 words", lambda n: make_uniform_words(100_000, 100 * n)),
        ("vocabulary, 100,000 to 1M, 1M nonzeros", lambda n: make_uniform_words(100_000 * n, 100)),
        ("nonzeros and vocabulary together", lambda n: make_uniform_words(100_000 * n, 100 * n)),
    ]:
        if not is_selected(name):
            continue
        pair = factory(1), factory(10)
        runs = [(data.model, data) for data in pair] + [(data.baseline, data) for data in pair]
        fit_times = measure_seconds(*(partial(model.fit, data.X, data.y) for model, data in runs))
        predict_times = measure_seconds(
            *(partial(model.predict_proba, data.X) for model, data in runs)
        )
        small_times, large_times = np.reshape(fit_times + predict_times, (-1, 2)).T
        print_row(name, *map(format_ratio, large_times / small_times))


def _run_python(*arguments: str) -> str:
    environment = os.environ.copy()
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.check_output(
        [sys.executable, *arguments], env=environment, text=True, stderr=subprocess.DEVNULL
    )


def benchmark_startup(is_selected: NameFilter) -> None:
    print_header("Startup", "Workload", "seconds", "relative to the first row")
    with tempfile.TemporaryDirectory() as directory:
        data_path = shutil.copy(get_data_directory() / "titanic.csv", directory)
        model_path, output_path = f"{directory}/model.bnb", f"{directory}/output.csv"
        run_cli = partial(_run_python, "-m", "bayesnb")
        run_cli("fit", data_path, "--target", "Survived", "--output", model_path)
        imports = "import sklearn.naive_bayes", "import bayesnb", "from bayesnb import BayesianNB"
        calls = {statement: partial(_run_python, "-c", statement) for statement in imports}
        calls["bayesnb predict, 891 rows"] = partial(
            run_cli, "predict", model_path, data_path, "--output", output_path
        )
        calls = {name: call for name, call in calls.items() if is_selected(name)}
        times = measure_seconds(*calls.values(), repeat_count=7)
        for name, seconds in zip(calls, times, strict=True):
            print_row(name, f"{seconds:.2f}", format_ratio(seconds / times[0]))


def main() -> None:
    parts = {
        "main": partial(
            benchmark_against_baseline, "Beside scikit-learn", workloads.MAIN_WORKLOADS.items()
        ),
        "variants": partial(benchmark_against_baseline, "Variants", workloads.iterate_variants()),
        "intervals": benchmark_intervals,
        "methods": benchmark_methods,
        "scaling": benchmark_scaling,
        "startup": benchmark_startup,
    }
    run_parts(__doc__, parts, only=ONLY_OPTION)


if __name__ == "__main__":
    main()
