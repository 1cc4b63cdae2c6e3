from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import bayesnb
from bayesnb import BayesianNB, Categorical, Multinomial, Poisson, load

FIT = "fit t.csv -t y -o model.bnb --plain"


def make_sorted_table(row_count=1200):
    """Sorted by class, and each column would get the wrong family from the first rows alone."""
    rng = np.random.default_rng(0)
    y, is_after_first_chunk = np.sort(rng.integers(3, size=row_count)), np.arange(row_count) >= 300
    words = (" ".join(f"w{n}" for n in rng.integers(30 + 20 * k, size=5)) for k in y)
    return pd.DataFrame(
        {
            "number": np.arange(row_count),
            "size": np.where(is_after_first_chunk, rng.normal(y).round(3), np.nan),
            "colour": np.where(is_after_first_chunk, rng.choice(["red", "blue"], row_count), None),
            "remark": np.where(is_after_first_chunk, list(words), "ok"),
            "shop": [f"s{n % 300}" for n in range(row_count)],
            "count": np.where(
                is_after_first_chunk, rng.poisson(2 + y), rng.integers(2, size=row_count)
            ),
            "flag": rng.random(row_count) < 0.2 + 0.2 * y,
            "y": np.array(["a", "b", "c"])[y],
        }
    )


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_streamed_fit_equals_in_memory_fit(run_cli, small_chunks, name):
    table = make_sorted_table()
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)
    run_cli(f"fit {name} -t y -o model.bnb --plain")
    X = table.drop(columns="y")
    streamed, expected = load("model.bnb"), BayesianNB().fit(X, table["y"])
    assert 0 < streamed.notes_["quality"]["rows"] < len(table) / 3
    pd.testing.assert_frame_equal(streamed.describe(), expected.describe())
    assert_allclose(streamed.predict_proba(X), expected.predict_proba(X), atol=1e-10)


def test_default_model_is_calibrated(run_cli, penguins):
    output = run_cli("fit penguins.csv --target species --output model.bnb").out
    saved, expected = load("model.bnb"), bayesnb.CalibratedNB().fit(*penguins)
    assert_allclose(
        saved.predict_proba(penguins[0]), expected.predict_proba(penguins[0]), atol=1e-6
    )
    assert f"accuracy  {expected.quality_['accuracy']:.3f}" in output
    assert run_cli("show model.bnb").out in output.replace("\n\nSaved as model.bnb.", "")
    predicted = run_cli("predict model.bnb penguins.csv").table
    assert_allclose(predicted["lower_Gentoo"], saved.predict_interval(penguins[0])[0][:, 2])
    assert "Gentoo" in run_cli("show model.bnb --column body_mass_g").out


def test_calibrated_model_counts_every_streamed_row(run_cli, small_chunks):
    table = make_sorted_table().drop(columns="shop")
    run_cli("fit - -t y -o model.bnb", stdin=table.to_csv(index=False).encode())
    X = table.drop(columns="y")
    streamed, expected = load("model.bnb"), bayesnb.CalibratedNB().fit(X, table["y"])
    assert streamed.class_count_.sum() == len(table)
    assert_allclose(streamed.predict_proba(X), expected.predict_proba(X), atol=0.01)


def test_plain_model_is_scored_by_leave_one_out(plain_fit, penguins):
    X, y = penguins
    held_out = BayesianNB().fit(X, y).loo_proba(X, y)
    assert f"log loss  {log_loss(y, held_out):.3f}" in plain_fit.out
    assert "island             Categorical" in plain_fit.out


def test_unlabeled_rows_are_skipped_and_counted(run_cli):
    Path("t.csv").write_text("x,y\n1,0\n2,\n3,1\n4,NA\n5,1\n")
    assert "having no label: 2." in run_cli(FIT).out
    assert load("model.bnb").class_count_.tolist() == [1, 2]


def test_columns_can_be_set_and_dropped(run_cli):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.poisson(3, (60, 6)), columns=["a", "b,c", "d", "e", "f", "g"])
    y = rng.integers(2, size=60)
    X.assign(y=y).to_csv("t.csv", index=False)
    run_cli(f"{FIT} --set '*=multinomial' --set A=Categorical --set b,c=poisson --drop d,g")
    features = {"a": Categorical(), "b,c": Poisson(), ("e", "f"): Multinomial(), ("d", "g"): "drop"}
    expected = BayesianNB(features).fit(X, y).predict_proba(X)
    assert_allclose(load("model.bnb").predict_proba(X), expected)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(400) % 7 / 4, "is continuous"),
        (np.arange(400) * 37 % 390, "is continuous"),
        (np.arange(4000) % 200 * 500, "is continuous"),
        ([f"id{n}" for n in range(400)], "has 400 distinct values in 400 rows"),
    ],
)
def test_continuous_or_identifier_target_is_rejected(run_cli, labels, message):
    pd.DataFrame({"x": np.arange(len(labels)) % 5, "y": labels}).to_csv("t.csv", index=False)
    assert f"The target 'y' {message}" in run_cli(FIT, code=1).err
    run_cli(f"{FIT} --set y=categorical")
    assert len(load("model.bnb").classes_) == len(set(labels))


def test_hundreds_of_integer_classes_are_not_continuous(run_cli):
    pd.DataFrame({"x": np.arange(3000) % 7, "y": np.arange(3000) % 300}).to_csv("t.csv")
    assert "and 270 more" in run_cli(FIT).out


def test_stray_word_requires_an_option(run_cli):
    Path("t.csv").write_text("x,y\n1,a\n2,a\n3,b\nmany,b\n4,b\n")
    assert "column 'x', line 5, 'many' is not a number" in run_cli(FIT, code=1).err
    assert "Categorical" in run_cli(f"{FIT} --set x=categorical").out
    assert "Gaussian" in run_cli(f"{FIT} --missing=many").out
    assert len(run_cli("predict model.bnb t.csv").table) == 5


def test_directory_of_texts_needs_no_target(run_cli):
    texts = {"ham/1": "see you at lunch", "ham/2": "lunch is late", "spam/3": "win a free prize"}
    for name, text in texts.items():
        Path("mail", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mail", name).write_text(text)
    run_cli("fit mail -o model.bnb --plain")
    table = run_cli("predict model.bnb mail --keep file").table
    assert table["file"].tolist() == list(texts)
    assert table["prediction"].tolist() == ["ham", "ham", "spam"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t speces", "no column 'speces'. Did you mean 'species'?"),
        ("", "--target must name"),
        ("-t species --drop sex,ilsand", "Did you mean 'island'?"),
        ("-t species --drop species", "must not include the target"),
        ("-t species --set year=gausian", "Did you mean 'gaussian'?"),
        ("-t species --set year", "COLUMN=FAMILY"),
        ("-t species --set year=binned --drop year", "more than once"),
        ("-t species --set species=text", "must be categorical"),
        ("-t species --set sex=gaussian", "column 'sex', line 2, 'male' is not a number"),
        ("-t species --set island=bernoulli", "'island' must have at most 2 distinct values"),
        ("-t species --encoding nonsense", "--encoding must be a text encoding"),
        ("-t species -o penguins.csv", "is also the input"),
        ("-t species -o nowhere/model.bnb", "'nowhere' of the output does not exist"),
        ("-t species -o .", "Is a directory"),
    ],
)
def test_invalid_option_writes_no_model(run_cli, options, message):
    assert message in run_cli(f"fit penguins.csv -o model.bnb --plain {options}", code=1).err
    assert [path.name for path in Path().iterdir()] == ["penguins.csv"]
