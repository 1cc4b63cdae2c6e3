"""The commands, options and output columns that release 0.1.0 documents still exist."""

import re
import shlex

import pandas as pd
import pytest

from bayesnb.cli import main

READ_OPTIONS = (
    "--quiet --format --encoding --delimiter --decimal --header-row --sheet --missing --keep-case "
    "--keep-empty-rows"
)
OPTIONS = {
    "fit": f"-t --target -o --output --set --drop --plain {READ_OPTIONS}",
    "predict": f"-o --output -k --keep --prob --no-intervals --columns {READ_OPTIONS}",
    "show": "--column",
    "compare": f"-t --target --set --drop --test --baseline --report {READ_OPTIONS}",
}
FAMILIES = ["gaussian", "categorical", "bernoulli", "poisson", "binned", "multinomial", "text"]
PROBABILITY_COLUMNS = ["prediction", "probability", "probability_a", "probability_b"]
INTERVAL_COLUMNS = ["lower", "upper", "lower_a", "upper_a", "lower_b", "upper_b"]


def run_command(command):
    assert main(shlex.split(command)) == 0


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.DataFrame({"x": [0, 1, 2, 3, 2] * 4, "prediction": 1, "y": ["a", "b"] * 10})


@pytest.mark.parametrize("command", OPTIONS)
def test_help_lists_released_options(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    listed_options = re.findall(r"(?<![\w-])--?[a-z-]+", capsys.readouterr().out)
    assert set(OPTIONS[command].split()) <= set(listed_options)


@pytest.mark.parametrize("family", FAMILIES)
def test_set_accepts_released_family(family, table):
    if family == "text":
        table["x"] = "word" + table["x"].astype(str)
    table.to_csv("table.csv", index=False)
    run_command(f"fit table.csv -t y -o model.bnb --plain --set x={family}")


@pytest.mark.parametrize("file_format", ["csv", "tsv", "parquet", "xlsx", "jsonl"])
def test_format_accepts_released_value(file_format, table):
    table.to_csv("table.csv", index=False)
    table.to_csv("table.tsv", index=False, sep="\t")
    table.to_parquet("table.parquet")
    table.to_excel("table.xlsx", index=False)
    table.to_json("table.jsonl", orient="records", lines=True)
    run_command(f"fit table.{file_format} -t y -o model.bnb --plain --format {file_format}")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--keep x", ["x", *PROBABILITY_COLUMNS, *INTERVAL_COLUMNS]),
        ("--no-intervals", PROBABILITY_COLUMNS),
        ("--keep prediction", [f"new_{name}" for name in PROBABILITY_COLUMNS + INTERVAL_COLUMNS]),
    ],
)
def test_predict_writes_released_columns(options, expected, table):
    table.to_csv("table.csv", index=False)
    run_command("fit table.csv -t y -o model.bnb --plain")
    run_command(f"predict model.bnb table.csv -o output.csv {options}")
    assert set(expected) <= set(pd.read_csv("output.csv").columns)
