"""--no-dependence, --missing-indicators and parents in --set."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import Categorical, load

FIT = "fit penguins.csv -t species -o model.bnb"


@pytest.mark.parametrize(
    ("value", "expected"), [("none", []), ("auto", "auto"), ("sex,year", ["sex", "year"])]
)
def test_options_reach_the_calibrated_model(run_cli, value, expected):
    run_cli(f"{FIT} --no-dependence --missing-indicators {value}")
    model = load("model.bnb")
    assert (model.dependence, model.missing_indicators) == (False, expected)


@pytest.mark.parametrize("options", ["", "--plain --missing-indicators '*'"])
def test_missing_tokens_are_missing_to_an_indicator(run_cli, options):
    y = np.arange(80) % 2
    frame = pd.DataFrame({"flag": np.where(y, np.nan, 1), "y": y})
    frame["color"] = np.where(y & (frame.index > 9), None, ["red", "red", "blue", "blue"] * 20)
    frame.to_csv("train.csv", index=False)
    run_cli(f"fit train.csv -t y -o model.bnb {options}")
    Path("new.csv").write_text("flag,color\n1,red\nNA,?\n,\n1,mauve\n")
    rows = pd.DataFrame({"flag": [1, None, None, 1], "color": ["red", None, None, "mauve"]})
    expected = load("model.bnb").predict_proba(rows)
    table = run_cli("predict model.bnb new.csv --no-intervals --keep-empty-rows").table
    assert_allclose(table.iloc[:, -2:], expected, atol=1e-4)
    assert "missing" in run_cli("show model.bnb --column flag").out


def test_set_accepts_a_parent(run_cli, penguins):
    run_cli(f"{FIT} --plain --set sex,year=categorical:island")
    model = load("model.bnb")
    assert model.features == {("sex", "year"): Categorical(parent="island")}
    table = run_cli("predict model.bnb penguins.csv --no-intervals").table
    assert_allclose(table.iloc[:, -3:], model.predict_proba(penguins[0]), atol=1e-4)
    assert "male | island=Dream" in run_cli("show model.bnb --column sex").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plain --missing-indicators auto", "must name columns"),
        ("--missing-indicators species", "must not name the target"),
        ("--set year=gaussian:island", "only for categorical"),
        ("--set sex=categorical:species", "must not be the target"),
    ],
)
def test_invalid_option_is_rejected(run_cli, options, message):
    assert message in run_cli(f"{FIT} {options}", code=1).err
