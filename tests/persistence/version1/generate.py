"""Write the version 1 fixtures. Runs only under release 0.1.0 (commit ff11a05).

    python generate.py OUTPUT_DIRECTORY

Never regenerate an existing fixture. Each model NAME.bnb in `python/` has a NAME.json with input
rows and expected results; each in `cli/` has a NAME.csv with the output of `bayesnb predict`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bayesnb
from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Multinomial,
    Poisson,
    Text,
)

ROW_COUNT = 90
TEST_ROW_COUNT = 6
CLASS_INDICES = np.arange(ROW_COUNT) % 3
LABELS = np.array(["ash", "birch", "cedar"], dtype=object)[CLASS_INDICES]
WORDS = ["red", "green", "blue", "tall", "short", "wide", "old", "new", "dry", "wet", "café"]
CHINESE_PHRASES = ["味道很差", "服务不错", "价格便宜", "送餐太慢", "非常好吃"]
rng = np.random.default_rng(0)


def sample_numbers(shift=1.0):
    return (rng.normal(size=ROW_COUNT) + shift * CLASS_INDICES).round(3)


def sample_categories(values):
    indices = CLASS_INDICES + rng.binomial(len(values) - 1, 0.3, ROW_COUNT)
    return [values[index % len(values)] for index in indices]


def sample_texts(words, separator=" ", word_count=5):
    return [
        separator.join(row)
        for row in zip(*(sample_categories(words) for _ in range(word_count)), strict=True)
    ]


def sample_counts(column_count):
    return rng.poisson(rng.gamma(1, 1, (3, column_count))[CLASS_INDICES])


def build_cases():
    """Return {name: (constructor arguments, X, y, fit arguments)}."""
    small = pd.DataFrame({"x": sample_numbers(), "color": sample_categories(WORDS[:3])})
    inferred = small.assign(
        incomplete=np.where(rng.random(ROW_COUNT) < 0.2, np.nan, sample_numbers()),
        flag=sample_categories([False, True]),
        zero_one=sample_categories([0, 1]),
        one_two=sample_categories([1, 2]),
        signed=sample_categories([-0.5, 2.5]),
        grade=pd.Categorical(sample_categories([1, 2, 3])),
        comment=sample_texts(WORDS),
        code=[f"K{index:04d}" for index in rng.permutation(ROW_COUNT)],
        id=np.arange(ROW_COUNT),
        date=pd.date_range("2020-01-01", periods=ROW_COUNT),
        constant=7.0,
        empty=np.nan,
    )
    declared = small.assign(
        smoker=sample_categories(["no", "yes"]),
        present=sample_categories([0, 1, 3]),
        visits=sample_counts(1)[:, 0],
        quantile_bins=sample_numbers(),
        edge_bins=sample_numbers(),
        a=sample_counts(1)[:, 0],
        b=sample_counts(1)[:, 0],
        comment=sample_texts(WORDS),
        unused=sample_numbers(),
    )
    default_priors = {
        "x": Gaussian(),
        "color": Categorical(),
        "smoker": Bernoulli(),
        "present": Bernoulli(),
        "visits": Poisson(),
        "quantile_bins": Binned(4),
        "edge_bins": Binned([0, 1, 2]),
        ("a", "b"): Multinomial(),
        "comment": Text(),
        "unused": "drop",
    }
    stated_priors = default_priors | {
        "x": Gaussian(mean=1, kappa=0.5, shape=2, scale=3),
        "color": Categorical(0.5, categories=[*WORDS[:3], "violet"]),
        "smoker": Bernoulli(2, 3),
        "visits": Poisson(2, 0.5),
        "quantile_bins": Gaussian(scale=2),
        "edge_bins": Gaussian(kappa=2, shape=5),
        ("a", "b"): Multinomial(0.3),
        "comment": Text(0.2),
    }
    label_priors = default_priors | {
        "x": Gaussian(mean={"ash": -1}, kappa={"birch": 3}),
        "color": Categorical({"cedar": {"red": 20}}),
        "smoker": Bernoulli({"ash": 4}, {"birch": 2}),
        "visits": Poisson({"cedar": 3}),
        "quantile_bins": Binned(3, {"ash": 5}),
        ("a", "b"): Multinomial({"a": 6}),
        "comment": Text({"red": 9}),
    }
    text_options = {
        "presence": Text(0.5, presence=True, beta=2),
        "characters": Text(analyzer="char", ngram_range=(1, 2)),
        "bigrams": Text(ngram_range=(1, 2)),
        "vocabulary": Text(vocabulary=[*WORDS[:5], "absent"]),
    }
    texts = pd.DataFrame({name: sample_texts(WORDS[5:] + WORDS[:2]) for name in text_options})
    chinese = pd.DataFrame({"review": sample_texts(CHINESE_PHRASES, "，", 2)})
    empty_class = small.assign(x=small["x"].mask(CLASS_INDICES == 1))
    outlier = small.assign(x=small["x"].mask(small.index == 30, -999.0))
    array = np.column_stack([sample_numbers(), sample_numbers(-0.5)])
    prevalence = {"ash": 0.7, "birch": 0.2, "cedar": 0.1}
    timestamps = pd.Series(pd.date_range("2021-03-01", periods=3)[CLASS_INDICES])
    weights = rng.choice([0, 0.5, 1, 3], ROW_COUNT)
    return {
        "inferred": ({}, inferred, LABELS, {}),
        "default_priors": ({"features": default_priors}, declared, LABELS, {}),
        "stated_priors": ({"features": stated_priors, "class_alpha": 4}, declared, LABELS, {}),
        "label_priors": (
            {"features": label_priors, "class_alpha": {"ash": 10}},
            declared,
            LABELS,
            {},
        ),
        "text_options": ({"features": text_options}, texts, LABELS, {}),
        "chinese": ({"features": Text()}, chinese, LABELS, {}),
        "empty_class": ({}, empty_class, LABELS, {}),
        "outlier": ({}, outlier, LABELS, {}),
        "class_prior": ({"class_prior": prevalence, "random_state": 5}, small, LABELS, {}),
        "array": ({}, array, np.array([-1, 5, 9])[CLASS_INDICES], {}),
        "sparse": ({}, sparse.csr_array(sample_counts(12)), LABELS, {}),
        "strings": ({}, sample_texts(WORDS), CLASS_INDICES == 0, {}),
        "timestamp_labels": ({}, small, timestamps, {}),
        "weights": ({}, small, LABELS, {"sample_weight": weights}),
    }


def encode_rows(X):
    if isinstance(X, pd.DataFrame):
        return {"type": "frame", "data": json.loads(X.to_json(orient="table", index=False))}
    if sparse.issparse(X):
        return {"type": "sparse", "data": X.toarray().tolist()}
    if isinstance(X, np.ndarray):
        return {"type": "array", "data": X.tolist()}
    return {"type": "strings", "data": X}


def write_fixture(path, model, X):
    model.save(path.with_suffix(".bnb"))
    lower, upper = model.predict_interval(X)
    record = {
        "rows": encode_rows(X),
        "classes": [repr(label) for label in pd.Index(model.classes_).tolist()],
        "class_count": model.class_count_.tolist(),
        "probabilities": {
            estimate: model.predict_proba(X, estimate=estimate).round(11).tolist()
            for estimate in ("mle", "map", "mean", "predictive")
        },
        "lower": lower.round(6).tolist(),
        "upper": upper.round(6).tolist(),
        "describe": json.loads(model.describe().head(20).to_json(orient="split")),
    }
    if isinstance(model, CalibratedNB):
        record["quality"] = dict(model.quality_)
        record["conjugate"] = model.conjugate_.predict_proba(X).round(11).tolist()
    path.with_suffix(".json").write_text(json.dumps(record, ensure_ascii=False) + "\n")


def write_python_fixtures(directory):
    cases = build_cases()
    for name, (settings, X, y, fit_arguments) in cases.items():
        # A value that one class never had is not an ordinary row.
        rows = X[X["x"].isna()] if name == "empty_class" else X
        for estimator in BayesianNB, CalibratedNB:
            model = estimator(**settings).fit(X, y, **fit_arguments)
            write_fixture(directory / f"{estimator.__name__}-{name}", model, rows[:TEST_ROW_COUNT])

    X = cases["weights"][1]
    for name, classes in ("declared", LABELS[:3]), ("unobserved", [*LABELS[:3], "dogwood"]):
        model = BayesianNB().partial_fit(X, LABELS, classes=classes)
        rows = X if name == "declared" else X.assign(x=np.nan)
        write_fixture(directory / f"BayesianNB-{name}_classes", model, rows[:TEST_ROW_COUNT])

    wide = np.column_stack([sample_numbers(0.1) for _ in range(280)]).round(1)
    model = CalibratedNB().fit(wide, CLASS_INDICES == 0)
    write_fixture(directory / "CalibratedNB-wide", model, wide[:3])


def write_cli_fixtures(directory):
    table = pd.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "x": np.where(np.arange(ROW_COUNT) % 7 == 2, -999, sample_numbers()),
            "percent": [f"{value:.1f}%" for value in 10 + sample_numbers()],
            "price": [f"${value:,.2f}" for value in 2000 + 100 * sample_numbers()],
            "answer": sample_categories(["yes", "no", "maybe", "Yes", "unknown"]),
            "postcode": sample_categories(["01234", "20500", "00501"]),
            "country": sample_categories(["NA", "DE", "FR"]),
            "flag": sample_categories(["true", "FALSE"]),
            "grade": sample_categories([1, 2, 3]),
            "visits": sample_counts(1)[:, 0],
            "comment": sample_texts(WORDS),
            "date": pd.date_range("2020-01-01", periods=ROW_COUNT),
            "unused": sample_numbers(),
            "label": LABELS,
        }
    )
    options = ["--missing=-999", "--missing", "unknown", "--drop", "unused"]
    options += ["--set", "grade=categorical", "--set", "visits=poisson"]
    cases = {
        "calibrated": [],
        "plain": ["--plain"],
        "calibrated_options": options,
        "plain_options": ["--plain", "--keep-case", *options],
    }
    rows_path = directory / "rows.csv"
    table[:12].to_csv(rows_path, index=False)
    command = [sys.executable, "-m", "bayesnb"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        table.to_csv(Path(temporary_directory, "train.csv"), index=False)
        for name, arguments in cases.items():
            model_path = directory / f"{name}.bnb"
            fit = ["fit", "train.csv", "-t", "label", "-o", model_path, *arguments]
            predict = ["predict", model_path, rows_path, "-o", directory / f"{name}.csv"]
            for step in fit, predict:
                subprocess.run([*command, *step], check=True, cwd=temporary_directory)


if __name__ == "__main__":
    if hasattr(bayesnb, "__version__"):
        sys.exit(f"This script requires release 0.1.0; got {bayesnb.__version__}.")
    for subdirectory, write in ("python", write_python_fixtures), ("cli", write_cli_fixtures):
        output_directory = Path(sys.argv[1], subdirectory).resolve()
        output_directory.mkdir()
        write(output_directory)
