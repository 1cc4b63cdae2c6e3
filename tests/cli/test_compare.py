import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from bayesnb import compare
from bayesnb.cli.row_attributes import create_time_split


def parse_scores(output, estimate):
    return [float(n) for n in re.search(rf"^{estimate} +(\S+) +(\S+)", output, re.M).groups()]


def parse_parameter_count(output):
    return int(re.search(r"ArviZ summary of (\d+) parameters", output)[1])


def test_piped_table_prints_comparison_and_summary(run_cli, penguins):
    output = run_cli("compare - --target species -v", stdin=Path("penguins.csv").read_bytes()).out
    expected = compare(*penguins)
    scores = expected.scores.loc["predictive", ["accuracy", "log_loss"]].tolist()
    assert parse_scores(output, "predictive") == pytest.approx(scores, abs=1e-4)
    least_certain = output.partition("least certain")[2].splitlines()[2]
    assert int(least_certain.split()[0]) == expected.least_certain.index[0] + 1
    assert "r_hat" in output


def test_test_file_baselines_and_report(run_cli, penguins):
    X, y = penguins
    X[::2].assign(species=y).to_csv("train.csv", index=False)
    X[1::2].assign(SPECIES=y.str.upper()).to_csv("test.csv", index=False, sep=";", decimal=",")
    output = run_cli(
        "compare train.csv -t species --test test.csv --baselines logistic --report r.html"
    ).out
    scores = compare(X[::2], y[::2], X[1::2], y[1::2], baselines=["logistic"]).scores
    for name in "predictive", "logistic":
        expected = scores.loc[name, ["accuracy", "log_loss"]].tolist()
        assert parse_scores(output, name) == pytest.approx(expected, abs=1e-4)
    assert "Chinstrap" in Path("r.html").read_text()
    assert "is also the input" in run_cli("compare train.csv -t species --report train.csv", 1).err


def test_summary_size_is_bounded(run_cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 30))).assign(y=np.arange(200) % 20)
    table.to_csv("t.csv", index=False)
    assert 20 < parse_parameter_count(run_cli("compare t.csv -t y -v").out) <= 48


@pytest.mark.parametrize(
    ("name", "target", "parameter"),
    [("titanic.csv", "Survived", "Sex=female"), ("sms_spam.csv", "type", "spam, free")],
)
def test_public_files_need_no_options(run_cli, data_dir, name, target, parameter):
    output = run_cli(f"compare '{data_dir / name}' --target {target} -v").out
    assert parse_scores(output, "predictive")[0] > 0.78
    assert parse_parameter_count(output) <= 48
    assert parameter in output


@pytest.fixture
def visits(run_cli):
    """A table with an unlabelled row, written to t.csv in an order other than that of its dates."""
    rng = np.random.default_rng(0)
    days, is_event = rng.permutation(91), rng.random(91) < 0.3
    table = pd.DataFrame(
        {
            "x": rng.normal(2 * is_event).round(3),
            "site": rng.integers(0, 3, 91),
            "weight": rng.integers(1, 4, 91),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "outcome": np.where(is_event, "died", "survived"),
        }
    )
    table.assign(outcome=table["outcome"].mask(table.index == 3)).to_csv("t.csv", index=False)
    return table.drop(3)


def assert_same_scores(output, expected):
    rows = re.findall(r"^(?:predictive|class_prior) +(.*)", output, re.M)
    columns = ["accuracy", "log_loss", "brier", "roc_auc", "average_precision"]
    scores = expected.scores.loc[["predictive", "class_prior"], columns]
    np.testing.assert_allclose(np.array([row.split() for row in rows], float), scores, atol=1e-4)


def test_grouped_and_weighted_output_fits_one_screen(run_cli, visits):
    options = "--groups site --weights weight --drop date --positive-label Survived --baseline"
    output = run_cli(f"compare t.csv -t outcome {options}").out
    parameters = {"groups": visits["site"], "sample_weight": visits["weight"], "calibrated": False}
    expected = compare(visits[["x"]], visits["outcome"], positive_label="survived", **parameters)
    assert_same_scores(output, expected)
    assert "(site)" in output and "gradient_boosting" in output and "complement_nb" in output
    assert len(output.splitlines()) <= 24 and max(map(len, output.splitlines())) <= 80


@pytest.mark.parametrize("option", ["--time date", "--drop date --time"])
def test_time_order_equals_time_series_split(run_cli, visits, option):
    output = run_cli(f"compare t.csv -t outcome --drop site,weight --cv 2 {option}").out
    rows = visits.sort_values("date") if option == "--time date" else visits
    expected = compare(rows[["x"]], rows["outcome"], cv=TimeSeriesSplit(2), calibrated=False)
    assert_same_scores(output, expected)


def test_time_splits_keep_equal_times_together():
    times = np.repeat([3, 0, 1, 2], [2, 90, 3, 5])
    splits = [(set(times[a]), set(times[b])) for a, b in create_time_split(times, None).split()]
    assert splits == [({0}, {1}), ({0, 1}, {2}), ({0, 1, 2}, {3})]


def test_test_file_has_its_own_weights(run_cli, visits):
    visits[:40].to_csv("test.csv", index=False)
    output = run_cli(
        "compare t.csv -t outcome --drop site,date --weights weight --test test.csv"
    ).out
    X, y, weights = visits[["x"]], visits["outcome"], visits["weight"]
    parameters = {"sample_weight": weights, "sample_weight_test": weights[:40], "calibrated": False}
    assert_same_scores(output, compare(X, y, X[:40], y[:40], **parameters))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--weights x", "--weights column 'x' must contain numbers >= 0; got -.* in line"),
        ("--weights outcome", "--weights must differ from the target"),
        ("--time site --cv 3", "--time must have more distinct values"),
        ("--time date --test t.csv", "--test must not be combined"),
        ("--positive-label dead", "--positive-label must be one of .*'died'"),
        ("--baselines knn,forest", "--baselines must be among .*; got 'forest'"),
    ],
)
def test_invalid_validation_options(run_cli, visits, options, message):
    assert re.search(message, run_cli(f"compare t.csv -t outcome {options}", 1).err)
