"""An output is complete and unaltered, and replaces only a file of its own kind."""

import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest


def test_sign_labels_are_not_escaped(run_cli):
    Path("t.csv").write_text("x,y\n1,+\n2,+\n8,-\n9,-\n")
    run_cli("fit t.csv -t y -o model.bnb --plain")
    assert run_cli("predict model.bnb t.csv").table["prediction"].tolist() == ["+", "+", "-", "-"]


@pytest.mark.parametrize(
    ("command", "existing", "output"),
    [
        ("fit penguins.csv -t species --plain -o", "penguins.csv", "existing.csv"),
        ("fit penguins.csv -t species --plain -o", "p.xlsx", "existing.xlsx"),
        ("predict model.bnb penguins.csv -o", "model.bnb", "existing"),
        ("predict model.bnb penguins.csv -o", "model.bnb", "existing.xlsx"),
        ("compare penguins.csv -t species --report", "penguins.csv", "existing.csv"),
        ("compare penguins.csv -t species --report", "model.bnb", "existing.html"),
    ],
)
def test_output_does_not_replace_another_kind_of_file(
    run_cli, plain_fit, command, existing, output
):
    openpyxl.Workbook().save("p.xlsx")
    expected = Path(existing).read_bytes()
    Path(output).write_bytes(expected)
    assert "must not replace" in run_cli(f"{command} {output}", code=1).err
    assert Path(output).read_bytes() == expected


def test_dates_before_march_1900_are_intact_in_xlsx(run_cli, plain_fit, penguins):
    dates = [datetime.date(1815, 12, 10), datetime.date(1900, 2, 28), datetime.date(1900, 3, 1)]
    penguins[0][:3].assign(born=dates).to_parquet("new.parquet")
    run_cli("predict model.bnb new.parquet --keep born -o p.xlsx")
    cells = openpyxl.load_workbook("p.xlsx").active["A"][1:]
    assert [pd.Timestamp(cell.value).date() for cell in cells] == dates


def test_cell_over_the_xlsx_limit_is_rejected(run_cli, plain_fit, penguins):
    penguins[0][:1].assign(remark="😀" * 20_000).to_csv("new.csv", index=False)
    assert "'remark'" in run_cli("predict model.bnb new.csv --keep remark -o p.xlsx", code=1).err
    assert not Path("p.xlsx").exists()


def test_rows_over_the_xlsx_limit_are_rejected_before_prediction(run_cli, monkeypatch):
    Path("t.csv").write_text("x,y\n1,a\n2,a\n8,b\n9,b\n")
    run_cli("fit t.csv -t y -o model.bnb --plain")
    monkeypatch.setattr("bayesnb.BayesianNB.predict_proba", lambda *_: pytest.fail("Predicted."))
    Path("new.csv").write_text("x\n" + "1\n" * 2**20)
    assert "1,048,575 rows" in run_cli("predict model.bnb new.csv -o p.xlsx", code=1).err
