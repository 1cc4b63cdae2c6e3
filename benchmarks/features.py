"""The time of each feature at a usual number of rows, and at ten times as many.

python -m benchmarks.features [--only REGEX]

The ratio of the two times should be at most 12. Commands run in this process, without start-up.
"""

import argparse
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from io import StringIO
from itertools import product
from pathlib import Path
from timeit import timeit
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import IterativeImputer
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

import bayesnb as nb
from bayesnb import BayesianNB, CalibratedNB
from bayesnb.cli.entry_point import main as run_command
from bayesnb.inference import fit_hierarchical
from benchmarks import uncertainty
from benchmarks.pooling import Sites
from benchmarks.timing import (
    format_milliseconds,
    format_ratio,
    print_header,
    print_row,
)

CLASS_COUNT, LABEL_COUNT = 6, 120
BAYESIAN = BayesianNB()
_REPEAT_SECONDS, _RETRY_SECONDS = 0.3, 2.0
type Call = Callable[[], object]
type CallFactory = Callable[[int], Call]
"""From a row count to the call that is timed."""


@dataclass(frozen=True)
class Case:
    name: str
    row_count: int
    build_call: CallFactory
    peer_name: str = ""
    build_peer: CallFactory | None = None


@cache
def simulate_table(kind: str, row_count: int, class_count: int = CLASS_COUNT) -> tuple[Any, Any]:
    """Return X and y, with 30 columns or a vocabulary of 5,000 words."""
    rng, y = np.random.default_rng(0), np.arange(row_count) % class_count
    match kind:
        case "mixed":
            return uncertainty.simulate_mixed(rng, y)[1], y
        case "codes":
            return uncertainty.simulate_categorical(rng, y)[1], y
        case "incomplete codes":
            codes = uncertainty.simulate_categorical(rng, y)[1]
            return np.where(rng.random(codes.shape) < 0.05, np.nan, codes), y
        case "sparse":
            return uncertainty.simulate_word_counts(rng, y)[1], y
        case "text":
            counts = simulate_table("sparse", row_count, class_count)[0]
            words = np.array([f"w{index}" for index in range(counts.shape[1])], object)
            return [
                " ".join(row) for row in np.split(words[counts.indices], counts.indptr[1:-1])
            ], y
    X = uncertainty.simulate_gaussian(rng, y)[1]
    transforms: dict[str, Callable[[], np.ndarray]] = {
        "numbers": lambda: X,
        "incomplete": lambda: np.where(rng.random(X.shape) < 0.05, np.nan, X),
        "positive": lambda: np.exp(X),
        "zero-inflated": lambda: np.exp(X) * (rng.random(X.shape) < 0.6),
        "counts": lambda: rng.poisson(np.exp(1 + X / 2)),
        "binary": lambda: X > 0,
    }
    return transforms[kind](), y


def bind_method(
    estimator: Any,
    kind: str,
    method: str,
    class_count: int = CLASS_COUNT,
    has_groups: bool = False,
    **options: Any,
) -> CallFactory:
    """Call `method` on a table, with a model that was fitted on that table."""

    def build_call(row_count: int) -> Call:
        X, y = simulate_table(kind, row_count, class_count)
        groups = {"groups": np.arange(row_count) // 20} if has_groups else {}
        model = (
            clone(estimator)
            if method == "fit"
            else fit_model(estimator, kind, row_count, class_count)
        )
        arguments = {
            "fit": (X, y),
            "loo_proba": (X, y),
            "simulate_rows": (row_count,),
            "describe_priors": (),
        }
        if method == "remove_rows":
            return lambda: copy(model).remove_rows(X[: row_count // 2], y[: row_count // 2])
        return partial(getattr(model, method), *arguments.get(method, (X,)), **options, **groups)

    return build_call


@cache
def fit_model(estimator: Any, kind: str, row_count: int, class_count: int) -> Any:
    return clone(estimator).fit(*simulate_table(kind, row_count, class_count))


def iterate_family_cases() -> Iterator[Case]:
    quadratic = QuadraticDiscriminantAnalysis()
    for name, model, kind, peer in [
        ("MultivariateGaussian", BayesianNB(nb.MultivariateGaussian()), "numbers", quadratic),
        ("MultivariateGaussian, NaN", BayesianNB(nb.MultivariateGaussian()), "incomplete", None),
        ("LogNormal", BayesianNB(nb.LogNormal()), "positive", GaussianNB()),
        ("Hurdle", BayesianNB(nb.Hurdle(nb.LogNormal())), "zero-inflated", GaussianNB()),
        ("Categorical(parent)", BayesianNB(nb.Categorical(parent=0)), "codes", None),
        (
            "Missing indicators",
            BayesianNB(missing_indicators=["x0", "x1", "s0", "s1"]),
            "mixed",
            None,
        ),
        (
            "Categorical(parent), NaN",
            BayesianNB(nb.Categorical(parent=0)),
            "incomplete codes",
            None,
        ),
        ("Poisson", BayesianNB(nb.Poisson()), "counts", None),
        ("Bernoulli", BayesianNB(nb.Bernoulli()), "binary", BernoulliNB()),
        ("Binned", BayesianNB(nb.Binned()), "numbers", None),
        ("Sparse Gaussian", BayesianNB(nb.Gaussian()), "sparse", None),
        ("Sparse Bernoulli", BayesianNB(nb.Bernoulli()), "sparse", BernoulliNB()),
    ]:
        bind = partial(bind_method, model, kind)
        row_count = 300 if "incomplete" in kind else 3000
        for method in "fit", "predict_proba":
            reference = (type(peer).__name__, bind_method(peer, kind, method)) if peer else ()
            yield Case(f"{name}: {method}", row_count, bind(method), *reference)
        for method in "predict_interval", "predict_summary", "loo_proba":
            reference = "predict_proba", bind("predict_proba")
            yield Case(f"{name}: {method}", row_count, bind(method), *reference)
        yield Case(f"{name}: explain", 30, bind("explain"))
        if name != "Sparse Gaussian":  # Its draws are dense.
            yield Case(f"{name}: simulate_rows", row_count, bind("simulate_rows"))
        if "incomplete" in kind:
            yield Case(f"{name}: impute_missing", row_count, bind("impute_missing"))


def iterate_method_cases() -> Iterator[Case]:
    for model in BayesianNB(), CalibratedNB():
        name, bind = type(model).__name__, partial(bind_method, model, "mixed")
        yield Case(f"{name}: simulate_rows", 3000, bind("simulate_rows"))
        yield Case(f"{name}: predict_joint_log_proba", 3000, bind("predict_joint_log_proba"))
        yield Case(f"{name}: sample_imputations", 3000, bind("sample_imputations", draws=5))
        peer = bind_method(IterativeImputer(max_iter=3), "incomplete", "transform")
        call = bind_method(model, "incomplete", "impute_missing")
        yield Case(f"{name}: impute_missing", 3000, call, "IterativeImputer", peer)
    model = BayesianNB()
    bind = partial(bind_method, model, "mixed")
    yield Case("remove_rows", 3000, bind("remove_rows"), "fit", bind("fit"))
    yield Case("describe_priors", 3000, bind("describe_priors"))
    yield Case("loo_proba(groups)", 3000, bind("loo_proba", has_groups=True), "fit", bind("fit"))
    for kind in "numbers", "mixed":
        call = bind_method(model, kind, "loo_proba", 100, estimate="averaged")
        peer = bind_method(model, kind, "predict_proba", 100, estimate="averaged")
        yield Case(f"loo_proba(averaged), 100 classes, {kind}", 1000, call, "predict_proba", peer)
    call, peer = (
        bind_method(model, "text", "loo_proba", 20, estimate=e) for e in ("averaged", "predictive")
    )
    yield Case("loo_proba(averaged), 20 classes, text", 1000, call, "predictive", peer)
    bind = partial(bind_method, CalibratedNB(), "mixed", "fit")
    yield Case("CalibratedNB.fit(groups)", 1000, bind(has_groups=True), "without", bind())
    for options in [
        {"stop_words": "english", "min_df": 3, "max_features": 2000},
        {"ngram_range": (1, 2)},
        {"analyzer": "char", "ngram_range": (2, 3)},
        {"tokenizer": str.split},
    ]:
        model = BayesianNB(nb.Text(**options))
        peer = make_pipeline(CountVectorizer(**options), MultinomialNB())
        for method in "fit", "predict_proba":
            call, peer_call = (bind_method(m, "text", method) for m in (model, peer))
            yield Case(f"Text({', '.join(options)}): {method}", 1000, call, "Pipeline", peer_call)


@cache
def bind_unlabeled_fit(estimator: Any, kind: str, row_count: int) -> Call:
    X, y = simulate_table(kind, LABEL_COUNT + row_count)
    if isinstance(estimator, SelfTrainingClassifier):
        return partial(clone(estimator).fit, X, np.where(np.arange(len(y)) < LABEL_COUNT, y, -1))
    labeled = X[:LABEL_COUNT], y[:LABEL_COUNT]
    return partial(clone(estimator).fit, *labeled, X_unlabeled=X[LABEL_COUNT:])


@cache
def bind_hierarchical_fit(row_count: int) -> Call:
    X, y = simulate_grouped_table(row_count)
    model = BayesianNB().fit(X, y)
    return partial(fit_hierarchical, model, X, y, group_column="site", draws=250, chains=2)


def simulate_grouped_table(row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    return Sites.sample(20, rng).sample_rows(row_count // 20, rng)[:2]


def iterate_sampled_cases() -> Iterator[Case]:
    """Predictions use the model of the usual size."""

    def iterate_model_cases(
        name: str, fit: CallFactory, simulate: Any, *peer: Any
    ) -> Iterator[Case]:
        yield Case(f"{name}: fit", 1000, fit, *peer)
        get_model = cache(lambda: fit(1000)())

        def bind(method: str) -> CallFactory:
            return lambda row_count: partial(getattr(get_model(), method), simulate(row_count)[0])

        yield Case(f"{name}: predict_proba", 300, bind("predict_proba"))
        for method in "predict_interval", "predict_summary":
            yield Case(
                f"{name}: {method}", 300, bind(method), "predict_proba", bind("predict_proba")
            )

    self_training = partial(bind_unlabeled_fit, SelfTrainingClassifier(GaussianNB()), "numbers")
    for model, kind in product([BayesianNB(), CalibratedNB()], ["numbers", "text"]):
        name = f"{type(model).__name__}(X_unlabeled), {kind}"
        peer = ("SelfTrainingClassifier", self_training) if kind == "numbers" else ()
        fit = partial(bind_unlabeled_fit, model, kind)
        yield from iterate_model_cases(name, fit, partial(simulate_table, kind), *peer)
    yield from iterate_model_cases(
        "fit_hierarchical", bind_hierarchical_fit, simulate_grouped_table
    )


def iterate_command_cases(directory: Path) -> Iterator[Case]:
    @cache
    def write_table(row_count: int) -> Path:
        X, y = simulate_table("mixed", row_count)
        X.round(3).assign(label=y).to_csv(path := directory / f"{row_count}.csv", index=False)
        return path

    def bind(arguments: str) -> CallFactory:
        def build_call(row_count: int) -> Call:
            fit_model(BAYESIAN, "mixed", 1000, CLASS_COUNT).save(directory / "model.bnb")
            names = {"table": write_table(row_count), "few": write_table(LABEL_COUNT)}
            names |= {"directory": directory, "rows": row_count}
            return partial(run_quietly, [word.format(**names) for word in arguments.split()])

        return build_call

    model, output = "{directory}/model.bnb", "--output {directory}/output.csv"
    predict = "bayesnb predict", bind(f"predict {model} {{table}} {output}")
    yield Case("bayesnb simulate", 5000, bind(f"simulate {model} --rows {{rows}} {output}"))
    yield Case("bayesnb impute", 5000, bind(f"impute {model} {{table}} {output}"), *predict)
    fit = "fit {few} --target label --output {directory}/both.bnb --unlabeled {table}"
    yield Case("bayesnb fit --unlabeled", 5000, bind(fit))


def run_quietly(arguments: list[str]) -> None:
    with redirect_stdout(StringIO()):
        if run_command([*arguments, "--quiet"]):
            raise SystemExit(f"bayesnb {' '.join(arguments)} failed")


def iterate_dask_cases() -> Iterator[Case]:
    def bind(estimator: Any, method: str) -> CallFactory:
        def build_call(row_count: int) -> Call:
            X, y = simulate_table("mixed", row_count)
            frame, labels = (dd.from_pandas(d, chunksize=10_000) for d in (X, pd.Series(y)))
            if method == "fit":
                return partial(clone(estimator).fit, frame, labels)
            model = fit_model(estimator, "mixed", row_count, CLASS_COUNT)
            return lambda: getattr(model, method)(frame).compute()

        return build_call

    methods = "fit", "predict_proba", "predict_summary", "impute_missing"
    for model, method in [*product([BAYESIAN], methods), (CalibratedNB(), "fit")]:
        peer = "in memory", bind_method(model, "mixed", method)
        yield Case(f"Dask, {type(model).__name__}: {method}", 20_000, bind(model, method), *peer)


def measure_case(case: Case) -> list[object]:
    """Return the cells of a row. The peer is timed at the usual size."""
    peers = [case.build_peer(case.row_count)] if case.build_peer else []
    calls = [case.build_call(case.row_count), *peers]
    for call in calls:  # The first call loads compiled code.
        call()
    seconds, *peer_seconds = map(measure_call, calls)
    large_seconds = measure_call(case.build_call(10 * case.row_count))
    times = map(format_milliseconds, (seconds, large_seconds))
    peer = [f"{format_ratio(seconds / t)} {case.peer_name}" for t in peer_seconds] or [""]
    return [case.name, f"{case.row_count:,}", *times, format_ratio(large_seconds / seconds), *peer]


def measure_call(call: Call) -> float:
    """Return the minimum time of up to five calls, and of one if it is slow."""
    times: list[float] = []
    # A model's first call fills its caches, so a second one gets a larger budget.
    while len(times) < 5 and sum(times) < (_RETRY_SECONDS if len(times) == 1 else _REPEAT_SECONDS):
        times.append(timeit(call, number=1))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    pattern = parser.parse_args().only
    warnings.simplefilter("ignore")
    columns = "Rows", "ms", "ms at 10 times the rows", "Ratio", "Time relative to a peer"
    print_header("Features", "Feature", *columns)
    with tempfile.TemporaryDirectory() as directory:
        for case in iterate_cases(Path(directory)):
            if pattern.search(case.name):
                print_row(*measure_case(case))


def iterate_cases(directory: Path) -> Iterator[Case]:
    yield from iterate_family_cases()
    yield from iterate_method_cases()
    yield from iterate_sampled_cases()
    yield from iterate_command_cases(directory)
    yield from iterate_dask_cases()


if __name__ == "__main__":
    main()
