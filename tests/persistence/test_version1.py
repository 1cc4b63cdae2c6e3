"""Model files of format version 1 give the results that release 0.1.0 recorded.

`version1/generate.py` describes the fixtures. Never regenerate them.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

from bayesnb import load
from bayesnb.cli import main
from bayesnb.persistence import version1

DIRECTORY = Path(__file__).with_name("version1")
PYTHON_MODELS = sorted(path.stem for path in DIRECTORY.glob("python/*.bnb"))
CLI_MODELS = ["calibrated", "calibrated_options", "plain", "plain_options"]
PROBABILITY_TOLERANCE = 1e-8
# Interval bounds are Monte Carlo estimates.
INTERVAL_TOLERANCE = 0.05
RECORD_TAGS = {
    *("Bernoulli", "Binned", "Categorical", "Gaussian", "Multinomial", "Poisson", "Text"),
    *("statistics", "class prior", "schema", "group", "numbers", "moments", "ranges", "serial"),
    *("bins", "categories", "counts", "poisson counts", "events", "words", "panel", "layout"),
    *("plain lens", "pooled prior lens", "rescaled lens", "quantile lens", "word lens", "weights"),
}
ROW_DECODERS = {
    "frame": lambda data: pd.read_json(io.StringIO(json.dumps(data)), orient="table"),
    "array": np.array,
    "sparse": lambda data: sparse.csr_array(np.array(data)),
    "strings": list,
}


def load_fixture(name):
    """Return the model, its input rows and the recorded results."""
    expected = json.loads((DIRECTORY / f"python/{name}.json").read_bytes())
    X = ROW_DECODERS[expected["rows"]["type"]](expected["rows"]["data"])
    return load(DIRECTORY / f"python/{name}.bnb"), X, expected


def save_and_load(model, directory):
    model.save(directory / "saved.bnb")
    return load(directory / "saved.bnb")


def assert_probabilities_equal(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=PROBABILITY_TOLERANCE)


@pytest.fixture(params=[False, True], ids=["loaded", "saved_again"])
def is_saved_again(request):
    return request.param


def test_fixtures_contain_every_version_1_record():
    tags = set()

    def collect_tag(node):
        if len(node) == 1:
            tags.update(node)
        return node

    for path in DIRECTORY.rglob("*.bnb"):
        with zipfile.ZipFile(path) as archive:
            assert json.loads(archive.read("model.json"), object_hook=collect_tag)["version"] == 1
    assert len(PYTHON_MODELS) == 31
    assert tags >= RECORD_TAGS
    assert {*version1._FAMILY_TAGS, *version1._RECORD_TAGS} == RECORD_TAGS


@pytest.mark.parametrize("name", PYTHON_MODELS)
def test_model_gives_recorded_results(name, is_saved_again, tmp_path):
    model, X, expected = load_fixture(name)
    if is_saved_again:
        model = save_and_load(model, tmp_path)

    assert type(model).__name__ == name.partition("-")[0]
    assert [repr(label) for label in pd.Index(model.classes_).tolist()] == expected["classes"]
    assert_allclose(model.class_count_, expected["class_count"])
    for estimate, probabilities in expected["probabilities"].items():
        assert_probabilities_equal(model.predict_proba(X, estimate=estimate), probabilities)
    bounds = [expected["lower"], expected["upper"]]
    assert_allclose(model.predict_interval(X), bounds, rtol=0, atol=INTERVAL_TOLERANCE)

    # The wording of `reason` is free to change.
    description, recorded = model.describe().head(20), pd.DataFrame(**expected["describe"])
    assert description.index.tolist() == recorded.index.tolist()
    assert description["family"].tolist() == recorded["family"].tolist()
    if "quality" in expected:
        assert_allclose(description["weight"], recorded["weight"], atol=1e-8)
        assert {key: model.quality_[key] for key in expected["quality"]} == expected["quality"]
        assert_probabilities_equal(model.conjugate_.predict_proba(X), expected["conjugate"])


@pytest.mark.parametrize("name", [name for name in PYTHON_MODELS if name.startswith("BayesianNB")])
def test_partial_fit_after_loading(name, tmp_path):
    model, X, expected = load_fixture(name)
    saved_again = save_and_load(model, tmp_path)
    class_indices = np.arange(len(expected["lower"])) % len(model.classes_)
    y = model.classes_[class_indices]

    probabilities = model.partial_fit(X, y).predict_proba(X)

    assert_allclose(model.class_count_, expected["class_count"] + np.bincount(class_indices))
    assert np.abs(probabilities - expected["probabilities"]["predictive"]).max() > 1e-5
    assert_probabilities_equal(saved_again.partial_fit(X, y).predict_proba(X), probabilities)


def test_declared_classes_reject_new_label():
    model, X, _ = load_fixture("BayesianNB-declared_classes")
    with pytest.raises(ValueError, match="elm"):
        model.partial_fit(X[:1], ["elm"])


@pytest.mark.parametrize("name", CLI_MODELS)
def test_cli_gives_recorded_predictions(name, is_saved_again, tmp_path):
    model_path, output_path = DIRECTORY / f"cli/{name}.bnb", tmp_path / "predictions.csv"
    if is_saved_again:
        load(model_path).save(model_path := tmp_path / "saved.bnb")

    rows_path = DIRECTORY / "cli/rows.csv"
    assert main(["predict", str(model_path), str(rows_path), "-o", str(output_path)]) == 0
    assert main(["show", str(model_path)]) == 0

    actual, expected = pd.read_csv(output_path), pd.read_csv(DIRECTORY / f"cli/{name}.csv")
    for column in expected:
        is_bound = column.startswith(("lower", "upper"))
        tolerance = INTERVAL_TOLERANCE if is_bound else PROBABILITY_TOLERANCE
        assert_frame_equal(actual[[column]], expected[[column]], rtol=0, atol=tolerance)


@pytest.fixture
def training_data():
    """The rows on which BayesianNB.bnb and CalibratedNB.bnb were fitted."""
    X = pd.read_csv(DIRECTORY / "rows.csv")
    return X, X.pop("label")


@pytest.mark.parametrize("name", ["BayesianNB", "CalibratedNB"])
def test_model_gives_recorded_summary_and_notes(name, training_data):
    model, expected = load(DIRECTORY / f"{name}.bnb"), pd.read_csv(DIRECTORY / f"{name}.csv")
    assert type(model).__name__ == name and model.notes_ == {"source": "made up"}
    summary = model.predict_summary(training_data[0][:12])
    assert summary["label"].tolist() == expected["label"].tolist()
    assert_probabilities_equal(summary[["predictive", "mle"]], expected[["predictive", "mle"]])
    bounds = ["lower", "upper"]
    assert_allclose(summary[bounds], expected[bounds], atol=INTERVAL_TOLERANCE)


def test_partial_fit_on_training_rows_equals_double_weights(training_data):
    (X, y), model = training_data, load(DIRECTORY / "BayesianNB.bnb")
    expected = type(model)(**model.get_params(deep=False)).fit(X, y, sample_weight=2)
    assert_allclose(model.partial_fit(X, y).class_count_, expected.class_count_)
    assert_allclose(model.table("remark"), expected.table("remark"))
    assert_allclose(model.table("height", "mle"), expected.table("height", "mle"))


def test_text_is_tokenized_without_symbols(tmp_path):
    model = save_and_load(load_fixture("BayesianNB-strings")[0], tmp_path)
    words = list(model.table(0).columns)
    plain, with_symbols = [" ".join(words)], ["++ ".join(words) + "😀"]
    assert_probabilities_equal(model.predict_proba(with_symbols), model.predict_proba(plain))
    assert list(model.partial_fit(with_symbols, model.classes_[:1]).table(0).columns) == words
