"""An edited model file raises ModelFormatError, or loads as a model that can predict."""

import copy
import json
import os
import pickle
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, CalibratedNB, Text, load
from bayesnb._utils.records import ModelFormatError
from bayesnb.data.encoders import ENCODERS
from bayesnb.families.base import FAMILIES
from bayesnb.model.fitted_model import COMBINATIONS
from bayesnb.persistence import reader
from tests.datasets import make_mixed_data
from tests.ensemble.test_joint_models import fit_unpruned_model
from tests.ensemble.test_unlabeled import fit_model as fit_semi_supervised_model
from tests.families.test_categorical_tree import build_features
from tests.families.test_categorical_tree import make_data as make_tree_data
from tests.families.test_text_options import generate_reviews
from tests.persistence.editing import read_members, write_members
from tests.reference_models import REFERENCES, Simulation

MODEL_NAMES = [
    "inferred",
    "conjugate",
    "codes",
    "tree",
    "joint",
    "unlabeled",
    "label_mixture",
    "text_options",
    *(name for name in REFERENCES if name != "mixed"),
]
EDIT_COUNT = 100
JSON_VALUES = [None, True, -1, 0, 1, 10**9, 0.5, "", "b0", "0.npy", [], [[]], {}, {"float": "nan"}]
ARRAY_TRANSFORMS = {
    "first column": lambda values: np.atleast_1d(values)[..., :1],
    "no columns": lambda values: np.atleast_1d(values)[..., :0],
    "transposed": np.transpose,
    "reversed": np.flip,
    "new axis": lambda values: values[None],
    "nan": lambda values: values * np.nan,
    "shifted": lambda values: values - 9.0,
    "zero": np.zeros_like,
}


@cache
def fit_model(name):
    """Return a model and its training rows. A calibrated model includes a conjugate one."""
    if name in REFERENCES:
        simulation = Simulation(REFERENCES[name], 30, seed=0, is_balanced=True)
        return CalibratedNB(simulation.features).fit(simulation.X, simulation.y), simulation.X
    if name == "joint":
        return fit_unpruned_model(45)
    if name == "unlabeled":
        return fit_semi_supervised_model("both")[:2]
    if name == "tree":
        X, y = make_tree_data()
        return CalibratedNB(build_features()).fit(X, y), X
    if name == "text_options":
        X, y = generate_reviews(20)
        return CalibratedNB(Text(stop_words=["the"], min_df=2)).fit(X, y), X
    if name == "codes":
        codes = np.arange(120) % 20
        X = np.where(np.arange(120) < 9, np.nan, codes)[:, None]
        return CalibratedNB(missing_indicators=[0]).fit(X, codes % 2), X
    X, y = make_mixed_data(30)
    if name == "label_mixture":
        return BayesianNB().fit(X[:26], y[:26], X_unlabeled=X[26:]), X
    X = X.assign(size=X["size"].mask(y == y[0]), row=np.arange(30))
    return (CalibratedNB if name == "inferred" else BayesianNB)().fit(X, y), X


def iterate_paths(node, path=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from iterate_paths(child, (*path, key))


def replace_value(node, path, value):
    if not path:
        return value
    node = copy.copy(node)
    node[path[0]] = replace_value(node[path[0]], path[1:], value)
    return node


def sample_edits(header, arrays):
    """Yield a description, a header and arrays, with one JSON value or one array changed."""
    paths = [path for path in iterate_paths(header) if path != ("version",)]
    names = [name for name, values in arrays.items() if values.dtype.kind in "biuf"]
    rng = np.random.default_rng(0)
    for _ in range(EDIT_COUNT):
        if rng.random() < 0.6:
            path, value = (items[rng.integers(len(items))] for items in (paths, JSON_VALUES))
            yield f"{path} = {value!r}", replace_value(header, path, value), arrays
        else:
            name, transform = rng.choice(names), rng.choice(list(ARRAY_TRANSFORMS))
            edited_arrays = arrays | {name: ARRAY_TRANSFORMS[transform](arrays[name])}
            yield f"{name}: {transform}", header, edited_arrays


def check_predictions(description, path, X):
    model = load(path)
    try:
        for estimator in {model, getattr(model, "conjugate_", model)}:
            assert_allclose(estimator.predict_proba(X).sum(axis=1), 1)
            estimator.predict_draws(X, 8)
    except Exception as error:
        # The edit can describe a valid model of other input, such as a renamed column.
        if not (isinstance(error, ValueError) and re.match(r"X has |Column \S+ must ", str(error))):
            error.add_note(description)
            raise


def load_members(header, arrays):
    """Load a model as from a file of these members, without the cost of the zip archive."""
    header = json.loads(json.dumps(header))
    members = {name: np.array(values, order="A") for name, values in arrays.items()}
    with mock.patch.object(reader, "read_archive", lambda _: (header, members)):
        return load("edited.bnb")


@pytest.fixture(scope="module")
def accepted_edits(tmp_path_factory):
    """By model name, the description, path and input rows of each edited file that loads."""
    directory, edits = tmp_path_factory.mktemp("edits"), {name: [] for name in MODEL_NAMES}
    for name in MODEL_NAMES:
        model, X = fit_model(name)
        model.save(directory / "original.bnb")
        for edit, header, arrays in sample_edits(*read_members(directory / "original.bnb")):
            path, description = directory / f"{name}-{len(edits[name])}.bnb", f"{name}: {edit}"
            try:
                load_members(header, arrays)
            except Exception as error:
                assert isinstance(error.__cause__, ModelFormatError), description
            else:
                write_members(path, header, arrays)
                edits[name].append((description, path, X[:2]))
    return edits


def test_fuzzed_models_contain_every_registered_kind(tmp_path):
    kinds = {ENCODERS: set(), FAMILIES: set(), COMBINATIONS: set()}
    for name in MODEL_NAMES:
        fit_model(name)[0].save(tmp_path / "model.bnb")
        header = read_members(tmp_path / "model.bnb")[0]
        kinds[ENCODERS] |= {entry["kind"] for entry in header["encoders"]}
        for entry in filter(None, [header["model"], header["conjugate_model"]]):
            kinds[FAMILIES] |= {component["family"]["kind"] for component in entry["components"]}
            kinds[COMBINATIONS].add(entry["combination"]["kind"])
    # Sampled models and the tests register further kinds.
    packages = tuple(f"bayesnb.{name}." for name in ("data", "families", "model", "ensemble"))
    packages += ("bayesnb.sampling.label_mixture",)
    for registry, actual in kinds.items():
        classes = registry._classes.items()
        assert actual == {kind for kind, cls in classes if cls.__module__.startswith(packages)}


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_edited_file_is_rejected_or_predicts(name, accepted_edits):
    assert 0 < len(accepted_edits[name]) < EDIT_COUNT / 2
    for edit in accepted_edits[name]:
        check_predictions(*edit)


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.slow)])
def test_edited_file_causes_no_out_of_bounds_access(accepted_edits, step):
    """Compiled kernels do not check indices, but interpreted ones raise IndexError."""
    code = (
        "import pickle, sys\n"
        "from tests.persistence.test_fuzz import check_predictions\n"
        "for edit in pickle.load(sys.stdin.buffer):\n"
        "    check_predictions(*edit)"
    )
    process = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps([edit for edits in accepted_edits.values() for edit in edits[::step]]),
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.decode()
