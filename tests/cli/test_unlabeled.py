"""`bayesnb fit --unlabeled`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, CalibratedNB, load
from bayesnb.sampling import label_sampler

FIT = "fit few.csv -t kind -o model.bnb --plain"


@pytest.fixture
def rows(run_cli, monkeypatch):
    """Write 20 rows to few.csv, and return them with 400 more."""
    monkeypatch.setattr(label_sampler, "_MAX_SWEEP_COUNT", 8)
    rng, y = np.random.default_rng(0), np.arange(420) % 2
    frame = pd.DataFrame(
        {
            "kind": np.array(["cat", "dog"])[y],
            "mass": rng.normal(10 + 5 * y).round(2),
            "color": np.array(["black", "brown", "white"])[y + rng.integers(2, size=420)],
        }
    )
    frame.loc[400:, "color"] = "red"
    frame[:20].to_csv("few.csv", index=False)
    return frame


def assert_equals_python_fit(rows, queries=None):
    X, y = rows.drop(columns="kind"), rows["kind"]
    expected = BayesianNB().fit(X[:20], y[:20], X_unlabeled=X[20:]).predict_proba(X)
    assert_allclose(load("model.bnb").predict_proba(X if queries is None else queries), expected)


def test_labels_in_the_file_are_ignored(run_cli, rows, small_chunks):
    for frame in rows[20:].drop(columns="kind"), rows[20:].assign(kind="fish").iloc[:, ::-1]:
        frame.to_csv("many.csv", index=False)
        out = run_cli(f"{FIT} --unlabeled many.csv").out
        assert "fitted on 20 rows.\nUnlabelled rows: 400. They got full weight" in out
        assert_equals_python_fit(rows)
    assert "Unlabelled rows: 400." in run_cli("show model.bnb").out
    assert "mass" in run_cli("show model.bnb --column mass").out
    assert len(run_cli("predict model.bnb many.csv").table) == 400


def test_units_tokens_and_spellings_are_those_of_the_training_file(run_cli, rows):
    rows.loc[[3, 30], "mass"], rows.loc[[31, 32], "color"] = np.nan, np.nan
    written = rows.assign(mass=(rows["mass"].astype(str) + " kg").fillna("-99"))
    written[:20].to_csv("few.csv", index=False)
    written.loc[31:32, "color"] = "?", "N/A"
    written.loc[40:60, "color"] = written["color"].str.upper()
    written.loc[419, "color"] = "Red"
    written["mass"] = written["mass"].str.replace(".", ",")
    written[20:].rename(columns={"mass": "Mass "}).to_csv("many.csv", index=False, sep=";")
    run_cli(f"{FIT} --unlabeled many.csv --missing mass=-99")
    assert_equals_python_fit(rows)


def test_training_file_gives_only_its_rows_without_a_label(run_cli, rows):
    assert "every row of the training" in run_cli(f"{FIT} --unlabeled few.csv", code=1).err
    rows.assign(kind=rows["kind"][:20]).to_csv("few.csv", index=False)
    assert "no label: 400.\nTo learn from them, name the training file in fit --unlabeled" in (
        run_cli(FIT).out
    )
    assert "skipped" not in run_cli(f"{FIT} --unlabeled few.csv").out
    assert_equals_python_fit(rows)


def test_numbered_columns_without_the_target_come_from_standard_input(run_cli, rows):
    rows[:20].to_csv("few.csv", index=False, header=False)
    content = rows[20:].drop(columns="kind").to_csv(index=False, header=False).encode()
    run_cli("fit few.csv -t 1 --header-row 0 -o model.bnb --plain --unlabeled -", stdin=content)
    assert_equals_python_fit(rows, rows.set_axis(["1", "2", "3"], axis="columns"))


def test_directory_of_texts(run_cli):
    texts = {"mail/a/1": "goal match", "mail/b/1": "vote law", "new/1": "goal referee"}
    for name, text in (texts | {"new/a/2": "vote senate"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{name}.txt").write_text(text)
    out = run_cli("fit mail -o model.bnb --plain --set text=text --unlabeled new").out
    assert "Unlabelled rows: 2." in out
    assert load("model.bnb").predict(["referee", "senate"]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("color\nblack\n", "many.csv: X has no column 'mass'"),
        ("mass,color\n", "many.csv has a header, but no rows"),
        ("mass,color\n3,black\n4,black\nheavy,black\n", "many.csv: In column 'mass', line 4"),
        ("mass,color\n3 lb,black\n", "the training data had no unit"),
        ("mass,color\n" + "3,noir\n" * 10, "10 of 10 values are not in the training data"),
    ],
)
def test_invalid_file_names_the_cause(run_cli, rows, content, message):
    Path("many.csv").write_text(content)
    assert message in run_cli(f"{FIT} --unlabeled many.csv", code=1).err
    assert not Path("model.bnb").exists()


def test_allow_unseen_learns_new_categories(run_cli, rows):
    rows[400:].to_csv("many.csv", index=False)
    run_cli(f"{FIT} --unlabeled many.csv --allow-unseen")
    assert "red" in load("model.bnb").table("color")


def test_file_without_labels_points_to_the_option(run_cli, rows):
    rows.assign(kind=None).to_csv("few.csv", index=False)
    assert "pass this one to fit --unlabeled" in run_cli(FIT, code=1).err


def test_calibrated_model_says_whether_the_rows_got_weight(run_cli, rows):
    rows[20:].to_csv("many.csv", index=False)
    out = run_cli("fit few.csv -t kind -o model.bnb --unlabeled many.csv").out
    X, y = rows.drop(columns="kind"), rows["kind"]
    expected = CalibratedNB().fit(X[:20], y[:20], X_unlabeled=X[20:])
    assert f"400. They got a weight of {expected.unlabeled_['weight']:.2g}," in out
    assert_allclose(load("model.bnb").predict_proba(X), expected.predict_proba(X))
    rows[20:23].to_csv("many.csv", index=False)
    out = run_cli("fit few.csv -t kind -o model.bnb --unlabeled many.csv").out
    assert "Unlabelled rows: 3. They got no weight" in out
