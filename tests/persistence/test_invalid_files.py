"""Truncated, foreign, oversized and inconsistent model files are rejected."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bayesnb import BayesianNB, CalibratedNB, Multinomial, MultivariateGaussian, load
from bayesnb._utils.records import ModelFormatError
from bayesnb.persistence import archive
from tests.datasets import make_gaussian_data, make_mixed_data
from tests.persistence.editing import read_members, write_members


@pytest.fixture
def model_path(tmp_path):
    CalibratedNB().fit(*make_mixed_data(30)).save(tmp_path / "model.bnb")
    return tmp_path / "model.bnb"


def assert_format_error(path, message=""):
    with pytest.raises(ValueError, match=rf"model\.bnb is not a bayesnb model.*{message}") as error:
        load(path)
    assert isinstance(error.value.__cause__, ModelFormatError)


def test_truncated_or_foreign_file_is_rejected(model_path):
    content = model_path.read_bytes()
    for invalid_content in b"", content[: len(content) // 2], content[:-1], b"a,b\n1,2\n":
        model_path.write_bytes(invalid_content)
        assert_format_error(model_path)


def test_newer_version_is_rejected(model_path):
    header, arrays = read_members(model_path)
    write_members(model_path, header | {"version": 3}, arrays)
    with pytest.raises(ValueError, match=r"version 3.*newer bayesnb"):
        load(model_path)


def test_oversized_file_is_rejected(model_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="would unpack to"):
        load(model_path)


def test_pickled_array_is_rejected(model_path):
    header, arrays = read_members(model_path)
    write_members(model_path, header, arrays | {next(iter(arrays)): np.array([{}])})
    assert_format_error(model_path, "allow_pickle")


def test_corrupt_byte_is_rejected_or_has_no_effect(model_path):
    X, rng = make_mixed_data(30)[0], np.random.default_rng(0)
    content, expected = model_path.read_bytes(), load(model_path).predict_proba(X)
    rejection_count = 0
    for _ in range(200):
        corrupt_content = bytearray(content)
        corrupt_content[rng.integers(len(content))] = rng.integers(256)
        model_path.write_bytes(corrupt_content)
        try:
            model = load(model_path)
        except ValueError as error:
            assert isinstance(error.__cause__, ModelFormatError)
            rejection_count += 1
        else:
            assert_array_equal(model.predict_proba(X), expected)
    assert rejection_count > 100


@pytest.mark.parametrize(
    ("kind", "name", "transform"),
    [
        ("log_linear", "weights", lambda values: values[:, 1:]),
        ("log_linear", "weights", np.negative),
        ("log_linear", "covariance_factor", lambda values: values * np.nan),
        ("piecewise_linear", "knots", lambda values: values[:, :1]),
        ("pooled_categorical", "count", lambda values: values[:, 1:]),
        ("pooled_gaussian", "count", lambda values: values[[0, 1, 2, 2]]),
    ],
)
def test_inconsistent_array_is_rejected(model_path, kind, name, transform):
    header, arrays = read_members(model_path)
    entries = [*header["encoders"], header["model"]["combination"]]
    member_names = {entry["kind"]: entry["arrays"] for entry in entries}
    member_names |= {c["family"]["kind"]: c["statistics"] for c in header["model"]["components"]}
    member_name = member_names[kind][name]
    write_members(model_path, header, arrays | {member_name: transform(arrays[member_name])})
    assert_format_error(model_path, name)


@pytest.mark.parametrize("selection", [slice(None, None, -1), slice(-1)], ids=["reverse", "remove"])
def test_components_that_mismatch_the_views_are_rejected(model_path, selection):
    header, arrays = read_members(model_path)
    header["model"]["components"] = header["model"]["components"][selection]
    write_members(model_path, header, arrays)
    assert_format_error(model_path, "combination")


@pytest.mark.parametrize(
    ("section", "name", "transform"),
    [
        ("statistics", "scatter", np.negative),
        ("prior", "scale", np.zeros_like),
        ("prior", "degrees_of_freedom", lambda values: np.full_like(values, 0.5)),
    ],
)
def test_indefinite_multivariate_gaussian_is_rejected(tmp_path, section, name, transform):
    path = tmp_path / "model.bnb"
    BayesianNB(MultivariateGaussian()).fit(*make_gaussian_data(30)[:2]).save(path)
    header, arrays = read_members(path)
    member_name = header["model"]["components"][0][section][name]
    write_members(path, header, arrays | {member_name: transform(arrays[member_name])})
    assert_format_error(path)


def test_tfidf_family_with_another_encoder_is_rejected(tmp_path):
    path, X = tmp_path / "model.bnb", np.random.default_rng(0).poisson(1, (30, 8))
    CalibratedNB(Multinomial()).fit(X, np.arange(30) % 2).save(path)
    header, arrays = read_members(path)
    count_component, tfidf_component, *_ = header["model"]["components"]
    tfidf_component["encoder"] = count_component["encoder"]
    write_members(path, header, arrays)
    assert_format_error(path)
