"""New rows are read as the training rows were, or rejected."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, CalibratedNB, load

LABELS = np.array(["a", "b"] * 50)
MEASUREMENTS = np.random.default_rng(0).normal(10 + 10 * (LABELS == "b")).round(1)
PREDICT = "predict model.bnb new.csv --no-intervals"


@pytest.fixture
def fit_column(run_cli):
    def fit_column(values, options="", delimiter=","):
        pd.DataFrame({"x": values, "y": LABELS}).to_csv("t.csv", index=False, sep=delimiter)
        run_cli(f"fit t.csv -t y -o model.bnb --plain {options}")

    return fit_column


def format_measurements(template):
    return [template.format(value) for value in MEASUREMENTS]


def write_new_rows(*values):
    pd.DataFrame({"x": values, "y": LABELS[: len(values)]}).to_csv("new.csv", index=False)


@pytest.mark.parametrize(
    ("training_values", "new_values"),
    [
        (format_measurements("{}%"), ["10%", "20 %"]),
        (format_measurements("{}kg"), ["10", "20"]),
        (format_measurements("{}kg"), ["10 KG", "20 KG"]),
        (["01234", "20095"] * 50, ["1234", "20095"]),
        (["yes", "no"] * 50, ["TRUE", "FALSE"]),
        (["yes", "no"] * 49 + ["maybe"] * 2, ["TRUE", "FALSE"]),
        (["TRUE", "FALSE"] * 50, ["yes", "no"]),
    ],
)
def test_equivalent_values_are_converted(run_cli, fit_column, training_values, new_values):
    fit_column(training_values)
    write_new_rows(*new_values)
    table = run_cli(PREDICT).table
    assert table["prediction"].tolist() == ["a", "b"]
    assert table["probability"].min() > 0.9


@pytest.mark.parametrize("command", [PREDICT, "compare t.csv -t y --test new.csv"])
@pytest.mark.parametrize(
    ("training_template", "value"), [("{}%", "10"), ("{}", "10%"), ("{}kg", "10lb"), ("${}", "€10")]
)
def test_other_unit_is_rejected(run_cli, fit_column, command, training_template, value):
    fit_column(format_measurements(training_template))
    write_new_rows(value)
    error = run_cli(command, code=1).err
    assert "column 'x', line 2" in error
    assert "the training data had" in error


def test_ambiguous_decimal_mark_is_not_guessed_again(run_cli, fit_column):
    values = [f"{value * 101:,.0f}".replace(",", ".") for value in MEASUREMENTS]
    fit_column(values, "--decimal ,", delimiter=";")
    write_new_rows("2.000")
    assert "--decimal" in run_cli(PREDICT, code=1).err
    Path("new.csv").write_text("x;y\n2.000;b\n")
    assert run_cli(PREDICT).table["prediction"].tolist() == ["b"]


def test_blank_line_in_single_column_is_a_missing_value(run_cli, fit_column):
    fit_column(MEASUREMENTS)
    Path("new.csv").write_text("x\n10\n\n20\n\n")
    assert_allclose(run_cli(PREDICT).table["probability_b"], [0, 0.5, 1], atol=1e-6)


def test_empty_row_does_not_misalign_predictions(run_cli, fit_column):
    fit_column(MEASUREMENTS)
    Path("new.csv").write_text("x,note\n10,p\n,\n20,q\n")
    assert "line 3" in run_cli(PREDICT, code=1).err
    assert len(run_cli(f"{PREDICT} --keep-empty-rows").table) == 3
    assert len(run_cli(f"{PREDICT} --skip-empty-rows").table) == 2


@pytest.mark.parametrize("command", [PREDICT, "compare t.csv -t y --test new.csv"])
def test_column_of_unseen_categories_is_rejected(run_cli, fit_column, command):
    fit_column(["male", "female"] * 50)
    write_new_rows(*["M", "F"] * 10)
    result = run_cli(command, code=1)
    assert "column 'x', 20 of 20 values" in result.err
    assert result.out == ""
    run_cli(f"{command} --allow-unseen")


@pytest.mark.parametrize("estimator_class", [BayesianNB, CalibratedNB])
@pytest.mark.parametrize("unit", ["kg", "%"])
@pytest.mark.parametrize("decimal_mark", ".,")
def test_model_fitted_on_numeric_strings(run_cli, estimator_class, unit, decimal_mark):
    X = pd.DataFrame({"x": [f"{x}{unit}".replace(".", decimal_mark) for x in MEASUREMENTS]})
    model = estimator_class().fit(X, LABELS)
    model.save("model.bnb")
    write_new_rows(f"14.9{unit}", f"15.2 {unit}", None)
    new_rows = pd.DataFrame({"x": [f"14{decimal_mark}9{unit}", f"15{decimal_mark}2{unit}", None]})
    assert_allclose(run_cli(PREDICT).table["probability_b"], model.predict_proba(new_rows)[:, 1])
    write_new_rows("15" if unit == "%" else "15lb")
    assert f"the training data had the unit '{unit}'" in run_cli(PREDICT, code=1).err


def test_binned_column_is_read_as_numbers(run_cli, fit_column):
    fit_column(MEASUREMENTS, "--set x=binned")
    Path("new.csv").write_text("x;y\n10,5;a\n19,5;b\n")
    result = run_cli(PREDICT)
    expected = load("model.bnb").predict_proba(pd.DataFrame({"x": [10.5, 19.5]}))
    assert_allclose(result.table["probability_b"], expected[:, 1])
    assert result.err == ""
