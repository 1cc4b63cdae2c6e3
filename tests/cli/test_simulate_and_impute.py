import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, load
from bayesnb.cli import simulate

INTEGER_COLUMNS = dict.fromkeys(["flipper_length_mm", "body_mass_g", "year"], 0)


def read_cells(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


@pytest.fixture
def formatted_fit(run_cli):
    """Save a model of a file with units, dates, codes and decimal commas."""
    rows = [
        f"{i % 7},5kg;{10 + i % 9}%;2024-01-{1 + i % 28:02};0{1234 + i % 2};"
        f"{'TRUE' if i % 5 else 'FALSE'};{i % 2}"
        for i in range(40)
    ]
    Path("train.csv").write_text("\n".join([header := "mass;share;day;code;flag;y", *rows]))
    run_cli("fit train.csv -t y -o model.bnb --plain --set day=gaussian --set code=categorical")
    return header


def test_simulated_rows_equal_the_library_and_depend_on_the_seed(run_cli, plain_fit):
    table = run_cli("simulate model.bnb -n 50 --seed 3 --label gentoo").table
    X, y = load("model.bnb").simulate_rows(50, "Gentoo", random_state=np.random.default_rng(3))
    pd.testing.assert_frame_equal(
        table, X.assign(species=y).round(INTEGER_COLUMNS), check_dtype=False
    )
    assert not run_cli("simulate model.bnb -n 50 --label Gentoo").table.equals(table)
    assert run_cli("simulate model.bnb --prior").table["body_mass_g"].std() > 1200
    assert list(run_cli("simulate model.bnb -n 0").table) == list(table)
    assert "no class 'Emperor'" in run_cli("simulate model.bnb --label Emperor", code=1).err


def test_simulated_chunks_differ_and_predict_reads_them(run_cli, formatted_fit, monkeypatch):
    monkeypatch.setattr(simulate, "_MAX_CHUNK_CELL_COUNT", 50)
    run_cli("simulate model.bnb -n 35 -o new.csv")
    cells = read_cells(Path("new.csv").read_text())
    assert cells["mass"].nunique() == 35 and set(cells["code"]) == {"01234", "01235"}
    assert cells["share"].str.endswith("%").all() and cells["day"].str.match("202[34]-").all()
    assert (
        run_cli("predict model.bnb new.csv").table["prediction"] == cells["y"].astype(int)
    ).mean() > 0.8


def test_simulate_of_a_python_model_keeps_text_inert(run_cli):
    X = pd.DataFrame({"label": ["=1+1", "@x"] * 10})
    BayesianNB().fit(X, ["=a", "b"] * 10).save("model.bnb")
    cells = read_cells(run_cli("simulate model.bnb").out)
    assert set(cells["label"]) == {"'=1+1", "'@x"} and set(cells["new_label"]) == {"'=a", "b"}


@pytest.mark.parametrize("target", ["", "-t species"])
def test_impute_equals_the_library_and_copies_other_cells(
    run_cli, plain_fit, penguins, small_chunks, target
):
    original = read_cells(Path("penguins.csv").read_text())
    result = run_cli(f"impute model.bnb penguins.csv {target}")
    assert read_cells(result.out).where(original != "", "").equals(original)
    X, y = penguins
    expected = load("model.bnb").impute_missing(X, y if target else None).round(INTEGER_COLUMNS)
    pd.testing.assert_frame_equal(result.table[X.columns], expected, check_dtype=False)
    assert "Imputed in column 'sex': 11." in result.err


def test_imputed_cells_have_the_spelling_of_the_file(run_cli, formatted_fit):
    lines = [formatted_fit, "2,50kg;12%;2024-01-03;99;TRUE;1", "NA;;;?;;1", ";;;01234;;"]
    Path("new.csv").write_text("\n".join(lines))
    cells = read_cells(run_cli("impute model.bnb new.csv -t y").out)
    assert cells.iloc[0].tolist() == lines[1].split(";")  # The unseen code 99 is kept.
    patterns = [r"3,\d+ kg", r"13,\d+%", r"2024-01-1\d .*", "01235", "TRUE", "1"]
    assert all(cells[c].str.fullmatch(p)[1] for c, p in zip(cells, patterns, strict=True))
    assert cells.loc[2, "y"] == "" and cells.loc[2, "mass"].endswith("kg")


def test_impute_keeps_parquet_types(run_cli, penguins):
    X, y = penguins
    X = X.astype({"body_mass_g": "Int16", "sex": "category", "bill_depth_mm": "float32"})
    X["day"] = pd.to_datetime(X["flipper_length_mm"], unit="D")
    X["flag"] = (X["body_mass_g"] > 4000).astype("boolean")
    X.assign(y=y).to_parquet("in.parquet")
    run_cli("fit in.parquet -t y -o model.bnb --plain --set day=gaussian")
    run_cli("impute model.bnb in.parquet -o out.parquet")
    actual = pd.read_parquet("out.parquet")
    assert actual.notna().all(axis=None)
    assert [actual[c].dtype.name for c in ("body_mass_g", "bill_depth_mm", "flag")] == [
        "int16",
        "float32",
        "bool",
    ]
    assert actual["day"].dt.year.eq(1970).all()
    is_complete = X.notna().all(axis=1)
    assert (actual[X.columns][is_complete].astype(object) == X[is_complete].astype(object)).all(
        axis=None
    )


def test_chunks_of_one_imputation_share_the_parameters(run_cli, small_chunks):
    Path("train.csv").write_text("x,y\n1.5,a\n2,a\n4,a\n3,b\n")
    Path("new.csv").write_text("x,y,note\n" + ",a,some words\n" * 2000)
    run_cli("fit train.csv -t y -o model.bnb --plain")
    table = run_cli("impute model.bnb new.csv -t y --draws 4").table
    assert table["imputation"].tolist() == np.repeat([1, 2, 3, 4], 2000).tolist()
    assert table["x"].is_unique
    means = table["x"].to_numpy().reshape(4, 2, 1000).mean(axis=2)
    assert_allclose(means[:, 0], means[:, 1], atol=0.3)
    assert np.ptp(means[:, 0]) > 0.5


def test_failed_command_leaves_files_unchanged(run_cli, plain_fit):
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, message in [
        ("impute model.bnb penguins.csv -o penguins.csv", "also the input"),
        ("impute model.bnb penguins.csv -t island -o out.csv", "must contain the classes"),
        ("simulate model.bnb -o model.bnb", "also the input"),
        ("simulate model.bnb -n 2000000 -o out.xlsx", "at most 1,048,575 rows"),
    ]:
        assert message in run_cli(line, code=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_integers_of_a_log_normal_column_stay_positive(run_cli):
    Path("train.csv").write_text("days,y\n" + "1,a\n1,b\n1,a\n2,b\n9,a\n5,b\n" * 3)
    run_cli("fit train.csv -t y -o model.bnb --plain --set days=log_normal")
    days = run_cli("simulate model.bnb -n 500").table["days"]
    assert (days.dtype.kind, days.min()) == ("i", 1)
