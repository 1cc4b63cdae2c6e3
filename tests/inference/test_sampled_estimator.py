"""`SampledNB` as a scikit-learn estimator, and in a model file."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance

from bayesnb import BayesianNB, load
from bayesnb.cli import main
from bayesnb.decisions import estimate_prevalence
from bayesnb.inference import SampledNB, from_draws
from tests.inference.helpers import build_strength_mixture

KINDS = ["parameters", "strengths"]


@pytest.fixture(scope="module")
def models(mixed_model):
    return {
        "parameters": from_draws(mixed_model, mixed_model.sample(draws=25)),
        "strengths": build_strength_mixture(mixed_model, True, np.array([[0.1], [1.0], [30.0]])),
    }


def test_estimator_interface(mixed_data):
    X = mixed_data[0][["height", "color"]]
    y = mixed_data[1]
    model = BayesianNB(random_state=3, n_jobs=1).fit(X, y)
    sampled = from_draws(model, model.sample(draws=25))
    assert sampled.get_params() == {"random_state": 3, "n_jobs": 1}
    assert sampled.score(X, y) == np.mean(sampled.predict(X) == y)
    assert sampled.feature_names_in_.tolist() == ["height", "color"]
    assert permutation_importance(sampled, X, y, n_repeats=2, random_state=0).importances.any()
    with pytest.raises(TypeError, match="cannot be refitted"):
        sampled.fit(X, y)
    with pytest.raises(NotFittedError):
        SampledNB().predict(X)


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_loaded_model_predicts_identically(models, kind, is_adjusted, mixed_data, tmp_path):
    model = models[kind]
    X = mixed_data[0][:10]
    if is_adjusted:
        model = estimate_prevalence(model, X, draws=2).model
    model.save(tmp_path / "model.bnb")
    loaded = load(tmp_path / "model.bnb")
    assert isinstance(loaded, SampledNB) and loaded.tree_ is None
    pd.testing.assert_frame_equal(loaded.predict_summary(X), model.predict_summary(X), atol=1e-12)
    pd.testing.assert_frame_equal(loaded.explain(X[:2]), model.explain(X[:2]), atol=1e-12)


def test_loading_and_predicting_import_neither_pymc_nor_arviz(models, mixed_data, tmp_path):
    for kind, model in models.items():
        model.save(tmp_path / f"{kind}.bnb")
    mixed_data[0][:3].to_pickle(tmp_path / "rows.pickle")
    script = (
        "import sys, bayesnb, pandas\n"
        "for path in sys.argv[2:]:\n"
        "    bayesnb.load(path).predict_summary(pandas.read_pickle(sys.argv[1]))\n"
        "print({'pymc', 'pytensor', 'arviz'} & set(sys.modules))"
    )
    paths = [tmp_path / "rows.pickle", *tmp_path.glob("*.bnb")]
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr


def test_command_line_shows_and_predicts(models, mixed_data, tmp_path, capsys):
    model_path, rows_path = tmp_path / "model.bnb", tmp_path / "rows.csv"
    models["parameters"].save(model_path)
    mixed_data[0][:3].to_csv(rows_path, index=False)
    assert main(["show", str(model_path)]) == 0
    assert "Poisson" in capsys.readouterr().out
    assert main(["show", str(model_path), "--column", "x"]) == 1
    assert "There is no column 'x'" in capsys.readouterr().err
    assert main(["predict", str(model_path), str(rows_path)]) == 0
    output = capsys.readouterr().out
    expected = models["parameters"].predict_proba(mixed_data[0][:3])[:, 0]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(output))["probability_a"], expected)


def test_model_with_function_is_not_saved(mixed_model, tmp_path):
    sampled = from_draws(mixed_model, mixed_model.sample(draws=2), log_likelihood=lambda X, _: 0)
    with pytest.raises(ValueError, match=r"log_likelihood function cannot be saved.*no code"):
        sampled.save(tmp_path / "model.bnb")
    assert not list(tmp_path.iterdir())


def save_edited_model(model, path, edit):
    """Save the model, and apply `edit` to its header and to its combination's arrays."""
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["model.json"])
    combination = header["model"]["combination"]
    arrays = {key: np.load(io.BytesIO(members[n])) for key, n in combination["arrays"].items()}
    edit(header, arrays)
    combination["arrays"] = {key: f"edited{index}.npy" for index, key in enumerate(arrays)}
    members["model.json"] = json.dumps(header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        for key, name in combination["arrays"].items():
            with archive.open(name, "w") as member:
                np.save(member, arrays[key])


@pytest.mark.parametrize(
    ("kind", "key", "change", "message"),
    [
        ("parameters", "class_probability", lambda a: 2 * a, "sum to 1"),
        ("parameters", "Gaussian('height')/variance", np.negative, "variance must be > 0"),
        ("parameters", "Gaussian('height')/mean", lambda a: a * np.nan, "must be finite"),
        ("parameters", "Text('note')/probability", lambda a: a[..., 1:], "must have shape"),
        ("parameters", "Poisson('visits')/rate", lambda a: a[1:], "must have shape"),
        ("strengths", "Text('note')", np.negative, "> 0"),
        ("strengths", "Text('note')", lambda a: np.tile(a, 2), "must have shape"),
    ],
)
def test_invalid_array_is_rejected_on_load(models, kind, key, change, message, tmp_path):
    path = tmp_path / "model.bnb"
    save_edited_model(models[kind], path, lambda _, a: a.update({key: change(a[key])}))
    with pytest.raises(ValueError, match=f"model.combination.*{message}"):
        load(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda _, arrays: arrays.clear(), "arrays must"),
        (lambda _, arrays: arrays.update(extra=np.ones((3, 1))), "arrays must be"),
        (lambda _, arrays: arrays.update({k: v[:0] for k, v in arrays.items()}), "one draw"),
        (lambda header, _: header["model"]["combination"].update(kind="product"), "sampled model"),
        (lambda header, _: header.update(estimator="BayesianNB"), "product combination"),
    ],
)
def test_inconsistent_record_is_rejected_on_load(models, kind, edit, message, tmp_path):
    save_edited_model(models[kind], tmp_path / "model.bnb", edit)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model.bnb")
