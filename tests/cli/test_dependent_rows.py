"""The printed quality is that of new rows, although training rows are grouped or copied."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesnb import load

FIT = "fit t.csv -t y -o model.bnb"


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("bayesnb.cli.io.schema_inference.MAX_SAMPLE_CELL_COUNT", 12_000)


def parse_accuracy(result):
    return float(re.search(r"accuracy  (\S+)", result.out)[1])


def write_visits(patient_count, visit_count=8, noise_scale=0.1):
    """Write similar rows for each patient, with labels that are unrelated to the features."""
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(patient_count), visit_count)
    means = rng.normal(size=(patient_count, 40))[patients]
    table = pd.DataFrame(rng.normal(means, noise_scale).round(4)).add_prefix("x")
    table.assign(patient=[f"p{index}" for index in patients], y=patients % 2).to_csv(
        "t.csv", index=False
    )


def write_noise(row_count, copy_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, 60)).round(4)).add_prefix("x")
    table["y"] = np.arange(row_count) % 2
    pd.concat([table] * copy_count).to_csv("t.csv", index=False)


@pytest.mark.parametrize("option", ["--plain", ""])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_groups_are_held_out_together(run_cli, request, option, is_streamed):
    if is_streamed:
        request.getfixturevalue("small_sample")
    write_visits(patient_count=80)
    assert parse_accuracy(run_cli(f"{FIT} {option}")) > 0.75
    result = run_cli(f"{FIT} {option} --groups Patient")
    assert parse_accuracy(result) < 0.65
    assert "grouped by 'patient'" in result.out
    assert "patient" not in load("model.bnb").describe().index
    pd.read_csv("t.csv").drop(columns="patient").to_csv("new.csv", index=False)
    assert len(run_cli("predict model.bnb new.csv --no-intervals").table) == 640


def test_compare_holds_out_groups(run_cli):
    write_visits(patient_count=80)
    output = run_cli("compare t.csv -t y --groups patient").out
    assert float(re.search(r"^predictive +(\S+)", output, re.M)[1]) < 0.65


@pytest.mark.parametrize("value", ["", "NA"])
def test_missing_group_names_the_line(run_cli, value):
    Path("t.csv").write_text(f"x,g,y\n1,p1,a\n2,p1,a\n3,{value},b\n4,p2,b\n")
    assert re.search("'g' must not .* line 4", run_cli(f"{FIT} --groups g", code=1).err)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_plain_quality_holds_out_copies(run_cli, request, is_streamed):
    if is_streamed:
        request.getfixturevalue("small_sample")
    write_noise(row_count=100, copy_count=8)
    assert parse_accuracy(run_cli(f"{FIT} --plain")) < 0.65


def test_plain_accuracy_without_usable_columns_is_chance(run_cli):
    Path("t.csv").write_text("x,y\n" + "3,a\n3,b\n" * 20)
    assert parse_accuracy(run_cli(f"{FIT} --plain")) == 0.5
