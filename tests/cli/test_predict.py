import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, Categorical, Gaussian, load


def get_probabilities(result):
    return result.table.filter(like="probability_").to_numpy()


def test_output_matches_model_in_row_order(run_cli, plain_fit, small_chunks, penguins):
    X, model = penguins[0], load("model.bnb")
    table = run_cli("predict model.bnb penguins.csv --prob 0.5 --keep year,Island").table
    assert table.columns[:6].tolist() == [
        "year",
        "island",
        "prediction",
        "probability",
        "lower",
        "upper",
    ]
    assert table["island"].tolist() == X["island"].tolist()
    assert table["prediction"].tolist() == model.predict(X).tolist()
    assert_allclose(table.filter(like="probability_"), model.predict_proba(X))
    assert_allclose(table.filter(like="upper_"), model.predict_interval(X, 0.5)[1])
    summary = model.predict_summary(X, 0.5)[["predictive", "lower", "upper"]]
    assert_allclose(table[["probability", "lower", "upper"]], summary)


@pytest.mark.parametrize("labels", [[5, -1], [True, False], ["007", "08"], ["=a", "ü"]])
def test_labels_keep_values_and_type(run_cli, labels):
    pd.DataFrame({"x": [1, 9, 2, 8], "y": labels * 2}).to_csv("t.csv", index=False)
    run_cli("fit t.csv -t y -o model.bnb --plain")
    for name, reader in ("p.parquet", pd.read_parquet), ("p.xlsx", read_cells):
        run_cli(f"predict model.bnb t.csv -o {name}")
        actual = reader(name)["prediction"].tolist()
        assert [(type(v), v) for v in actual] == [(type(v), v) for v in labels * 2]


def read_cells(name):
    return pd.read_excel(name, dtype=object, engine="openpyxl")


def test_only_used_columns_are_read_with_training_types(run_cli):
    X = pd.DataFrame({"code": ["01234", "A7", "20095"] * 20, "land": ["NA", "DE"] * 30})
    y = ["a", "b", "b", "b", "a", "b"] * 10
    X.assign(id=range(60), y=y).to_csv("t.csv", index=False)
    run_cli("fit t.csv -t y -o model.bnb --plain")
    Path("new.csv").write_text(" LAND ;spare;Code\nNA;x;01234\nde;y;20095\nFR;z;20095\n")
    result = run_cli("predict model.bnb new.csv")
    rows = pd.DataFrame({"code": ["01234", "20095", "20095"], "land": ["NA", "DE", None]})
    assert_allclose(get_probabilities(result), BayesianNB().fit(X, y).predict_proba(rows))
    assert "unseen categories are treated as missing: 1, such as 'FR'" in result.err


def test_kept_columns_are_unchanged_and_names_do_not_collide(run_cli, plain_fit, penguins):
    penguins[0][:2].assign(Prediction=["007", "1.50"], new_lower=1).to_csv("new.csv")
    header, first, _ = run_cli("predict model.bnb new.csv -k prediction,new_lower").out.splitlines()
    assert header.startswith('"Prediction","new_lower","new_new_prediction"')
    assert first.startswith('"007","1","Adelie"')


def test_file_without_rows_gives_a_header(run_cli, plain_fit, penguins):
    penguins[0][:0].to_csv("new.csv", index=False)
    table = run_cli("predict model.bnb new.csv --no-intervals").table
    assert table.shape == (0, 5)


def test_model_without_columns_predicts_class_prior(run_cli):
    Path("t.csv").write_text("x,y\n3,0\n3,1\n3,1\n3,1\n")
    assert "uses no column" in run_cli("fit t.csv -t y -o model.bnb --plain").out
    assert_allclose(get_probabilities(run_cli("predict model.bnb t.csv")), [[2 / 6, 4 / 6]] * 4)


def test_model_fitted_on_data_frame(run_cli):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=40)
    X = pd.DataFrame(
        {
            0: rng.normal(y),
            "flag": rng.random(40) < 0.3 + 0.4 * y,
            "code": rng.integers(3, size=40) + y,
            "yes": rng.random(40) < 0.3 + 0.4 * y,
            "mixed": pd.Series(["x", 7], dtype=object)[y].to_numpy(),
            "band": pd.cut(rng.normal(y), 3),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.poisson(9 + 9 * y), "D"),
        }
    )
    features = {"code": Categorical(), "yes": Categorical(), "day": Gaussian()}
    model = BayesianNB(features).fit(X, y)
    model.save("model.bnb")
    X.to_csv("new.csv", index=False)
    assert_allclose(get_probabilities(run_cli("predict model.bnb new.csv")), model.predict_proba(X))
    assert "fitted on 40 rows" in run_cli("show model.bnb").out
    assert "variance" in run_cli("show model.bnb --column 0").out


def test_model_fitted_on_array_matches_by_position(run_cli):
    X = np.random.default_rng(0).normal(size=(20, 3)) * [1, 0, 1]
    model = BayesianNB().fit(X, X[:, 0] > 0)
    model.save("model.bnb")
    np.savetxt("bare.csv", X, delimiter=",")
    pd.DataFrame(X, columns=["a", "b", "c"]).assign(id=1).to_csv("named.csv", index=False)
    assert "--header-row 0" in run_cli("predict model.bnb bare.csv", code=1).err
    assert "--columns" in run_cli("predict model.bnb named.csv", code=1).err
    for options in "bare.csv --header-row 0", "named.csv --columns a,b,c", "named.csv -k id":
        assert_allclose(
            get_probabilities(run_cli(f"predict model.bnb {options}")), model.predict_proba(X)
        )


def test_model_fitted_on_list_of_strings(run_cli):
    model = BayesianNB().fit(
        ["win a prize", "lunch at noon", "free prize"], ["spam", "ham", "spam"]
    )
    model.save("model.bnb")
    result = run_cli("predict model.bnb -", stdin=b"message\nfree lunch\n2024\n")
    assert_allclose(get_probabilities(result), model.predict_proba(["free lunch", "2024"]))
    assert "prize" in run_cli("show model.bnb --column 0").out


@pytest.mark.parametrize(
    "value", [None, 7, "text", (1, (2,)), {"sex": 3, "year": "x"}, {"rows": 1}, np.ones(3)]
)
def test_invalid_notes_are_ignored(run_cli, plain_fit, value):
    expected, model = (
        run_cli("predict model.bnb penguins.csv --no-intervals").out,
        load("model.bnb"),
    )
    model.notes_ = dict.fromkeys(model.notes_, value)
    model.save("model.bnb")
    assert run_cli("predict model.bnb penguins.csv --no-intervals").out == expected
    assert "fitted on 344 rows" in run_cli("show model.bnb").out


@pytest.mark.parametrize("method_name", ["partial_fit", "remove_rows"])
def test_updated_model_keeps_units_but_not_quality(run_cli, method_name):
    Path("t.csv").write_text("mass,y\n" + "".join(f"{m}.5 kg,{'ab'[m > 5]}\n" for m in range(12)))
    assert "Cross-validated" in run_cli("fit t.csv -t y -o model.bnb --plain").out
    assert "Cross-validated" in run_cli("show model.bnb").out
    model, X = load("model.bnb"), pd.DataFrame({"mass": [3.5]})
    getattr(model, method_name)(X, ["a"]).save("model.bnb")
    result = run_cli("predict model.bnb - --no-intervals", stdin=b"mass\n3.5 kg\n")
    assert_allclose(get_probabilities(result), model.predict_proba(X))
    assert "Cross-validated" not in run_cli("show model.bnb").out
    assert model.fit(X, ["a"]).notes_ == {}


def test_control_characters_are_escaped_on_terminal(run_cli, monkeypatch):
    Path("t.csv").write_text("x\x1b[2J,y\nup\x07,\x1b[31ma\ndown,b\x9b\u202e\nup\x07,b\x9b\u202e\n")
    results = [run_cli("fit t.csv -t y -o m.bnb --plain"), run_cli("show m.bnb --column x\x1b[2J")]
    results += [run_cli("fit t.csv -t z -o m.bnb", code=1), run_cli("show m.bnb \x1b", code=2)]
    assert "\x1b[31ma" in run_cli("predict m.bnb t.csv").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    results.append(run_cli("predict m.bnb t.csv --keep '*'"))
    for result in results:
        assert "\\x1b" in result.out + result.err
        assert (result.out + result.err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.bnb absent.csv", "absent.csv: No such file"),
        ("penguins.csv model.bnb", "penguins.csv is not a bayesnb model"),
        ("model.bnb narrow.csv", "narrow.csv: There is no column 'island'"),
        ("model.bnb worded.csv -o p.csv", "column 'year', line 2, 'soon' is not a number"),
        ("model.bnb penguins.csv -o model.bnb", "is also the input"),
        ("model.bnb penguins.csv -o p.json", "must end in .csv, .parquet or .xlsx"),
        ("model.bnb penguins.csv --keep specis", "Did you mean 'species'?"),
        ("- -", "Only one input"),
    ],
)
def test_invalid_argument_writes_no_output(run_cli, plain_fit, penguins, arguments, message):
    penguins[0].drop(columns="island").to_csv("narrow.csv")
    penguins[0].assign(year="soon").to_csv("worded.csv")
    expected_paths = set(Path().iterdir())
    result = run_cli(f"predict {arguments}", code=1)
    assert message in result.err
    assert (result.out, set(Path().iterdir())) == ("", expected_paths)
