"""Files as people save them give the clean file's model, or an error with cause and remedy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import load

FIT = "fit t.csv -t y -o model.bnb --plain"
LABELS = np.array(["a", "b"] * 100)
MEASUREMENTS = np.random.default_rng(0).normal(10 + 4 * (LABELS == "b")).round(2)
REFERENCE_CSV = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(MEASUREMENTS, LABELS, strict=True))


def write_table(**columns):
    pd.DataFrame({"y": LABELS} | columns).to_csv("t.csv", index=False)


def get_family(column):
    return load("model.bnb").describe().loc[column, "family"]


def get_class_counts():
    model = load("model.bnb")
    return dict(zip(model.classes_.tolist(), model.class_count_.tolist(), strict=True))


def assert_class_means(expected_values, column="x"):
    expected = pd.Series(expected_values).groupby(LABELS).mean()
    assert_allclose(load("model.bnb").table(column, "mle")["mean"], expected)


def test_stray_quote_does_not_merge_rows(run_cli):
    rows = "".join(f"{'ab'[index % 2]}\tplain row {index}\n" for index in range(120))
    Path("t.csv").write_text(f'y\ttext\n{rows}a\t"never closed\nb\tsecond\na\ta 12" disc\n')
    error = run_cli(FIT, code=1).err
    assert "line 122" in error
    assert "--quote none" in error
    run_cli(f"{FIT} --quote none")
    assert get_class_counts() == {"a": 62, "b": 61}


@pytest.mark.parametrize("template", ["{}kg", "{} mm", "USD {}", "${}", "{} €", "{} km/h", "{}°C"])
def test_unit_in_every_cell_is_removed(run_cli, template):
    write_table(x=[template.format(x) for x in MEASUREMENTS])
    run_cli(FIT)
    assert_class_means(MEASUREMENTS)


@pytest.mark.parametrize(
    ("template", "other_template"),
    [("{}kg", "{}lb"), ("{}kg", "{}"), ("{}", "{}kg"), ("{}", "{}%")],
)
def test_mixed_units_are_rejected(run_cli, template, other_template):
    write_table(
        x=[(other_template if i == 7 else template).format(x) for i, x in enumerate(MEASUREMENTS)]
    )
    error = run_cli(FIT, code=1).err
    assert "column 'x', line 9" in error
    assert "one unit" in error


@pytest.mark.parametrize("padded_values", [["07"], ["07", "008"]])
def test_occasional_leading_zero_is_a_number(run_cli, padded_values):
    values = [*padded_values, *np.random.default_rng(0).integers(1000, size=200).astype(str)][:200]
    write_table(x=values)
    run_cli(FIT)
    assert_class_means(list(map(int, values)))


def test_zero_padded_measurements_are_numbers(run_cli):
    values = (MEASUREMENTS * 7).astype(int)
    write_table(x=[f"{value:03}" for value in values])
    run_cli(FIT)
    assert_class_means(values)
    Path("new.csv").write_text("x\n070\n98\n")
    assert run_cli("predict model.bnb new.csv").table["prediction"].tolist() == ["a", "b"]


def test_postcodes_and_country_codes_are_categories(run_cli):
    write_table(code=[f"{1234 + 997 * (i % 20):05}" for i in range(200)], land=["NA", "DE"] * 100)
    run_cli(FIT)
    assert "01234" in load("model.bnb").table("code")
    assert set(load("model.bnb").table("land")) == {"NA", "DE"}


@pytest.mark.parametrize("word", ["Total", ""])
def test_totals_row_is_rejected_at_fit_and_predict(run_cli, word):
    rows = "".join(f"r{i},{x},{i % 2}\n" for i, x in enumerate(MEASUREMENTS))
    Path("t.csv").write_text(f"name,x,y\n{rows}{word},{MEASUREMENTS.sum():.1f},100\n")
    error = run_cli(FIT, code=1).err
    assert "line 202" in error
    assert "--footer-rows 1" in error
    run_cli(f"{FIT} --footer-rows 1")
    assert get_class_counts() == {0: 100, 1: 100}
    assert "--footer-rows 1" in run_cli("predict model.bnb t.csv", code=1).err
    assert len(run_cli("predict model.bnb t.csv --footer-rows 1").table) == 200


@pytest.mark.parametrize("row_index", [0, 100])
def test_subtotal_row_is_rejected(run_cli, row_index):
    lines = REFERENCE_CSV.splitlines()
    lines.insert(row_index + 1, f"{MEASUREMENTS[: row_index or None].sum():.1f},Subtotal")
    Path("t.csv").write_text("\n".join(lines))
    assert f"line {row_index + 2} ('Subtotal') appears" in run_cli(FIT, code=1).err


def test_category_named_total_is_data(run_cli):
    write_table(x=MEASUREMENTS, operation=(["Total"] + ["Partial"] * 9) * 20)
    run_cli(FIT)
    assert get_class_counts() == {"a": 100, "b": 100}


def test_footnote_is_not_a_class(run_cli):
    Path("t.csv").write_text(f"{REFERENCE_CSV},Source: survey of 2024\n")
    assert "line 202 appears to be a footnote" in run_cli(FIT, code=1).err
    run_cli(f"{FIT} --footer-rows 1")
    assert get_class_counts() == {"a": 100, "b": 100}


def test_error_for_many_stray_words_names_an_option(run_cli):
    write_table(x=[*["low", "high"] * 25, *MEASUREMENTS[50:]])
    assert "--set x=categorical" in run_cli(FIT, code=1).err


def test_repeated_header_is_skipped(run_cli):
    Path("t.csv").write_text(REFERENCE_CSV + REFERENCE_CSV)
    run_cli(FIT)
    assert get_class_counts() == {"a": 200, "b": 200}
    assert_class_means(MEASUREMENTS)


def test_unquoted_na_among_quoted_labels_is_missing(run_cli):
    rows = "".join(f'{x},"{y}"\n' for x, y in zip(MEASUREMENTS, LABELS, strict=True))
    Path("t.csv").write_text(f'"x","y"\n{rows}1.5,NA\n2.5,NA\n')
    run_cli(FIT)
    assert get_class_counts() == {"a": 100, "b": 100}


def test_na_among_labels_requires_an_option(run_cli):
    Path("t.csv").write_text(f"{REFERENCE_CSV}1.5,NA\n")
    assert "--missing y=NA" in run_cli(FIT, code=1).err
    run_cli(f"{FIT} --missing y=NA")
    assert get_class_counts() == {"a": 100, "b": 100}
    run_cli(f"{FIT} --set y=categorical")
    assert get_class_counts() == {"NA": 1, "a": 100, "b": 100}


def test_rare_na_among_categories_is_missing(run_cli):
    write_table(sex=["NA", *["male", "female"] * 99, "n/a"])
    run_cli(FIT)
    assert set(load("model.bnb").table("sex")) == {"male", "female"}


def test_frequent_case_variants_require_an_option(run_cli):
    write_table(x=MEASUREMENTS, y=["AA", "Aa", "aa", "Aa"] * 50)
    assert "--keep-case" in run_cli(FIT, code=1).err
    run_cli(f"{FIT} --keep-case")
    assert get_class_counts() == {"AA": 50, "Aa": 100, "aa": 50}
    run_cli(f"{FIT} --ignore-case")
    assert get_class_counts() == {"Aa": 200}


def test_superscript_is_not_a_spelling_variant(run_cli):
    write_table(x=MEASUREMENTS, y=["m2", "m²"] * 100)
    run_cli(FIT)
    assert get_class_counts() == {"m2": 100, "m²": 100}


def test_missing_token_does_not_remove_a_class(run_cli):
    write_table(x=[0, 0, *MEASUREMENTS[2:]], y=[0, 1] * 100)
    assert "would remove the class '0'" in run_cli(f"{FIT} --missing 0", code=1).err
    assert "only the class '1'" in run_cli(f"{FIT} --missing y=0", code=1).err
    for option in "x=0", "'*=0'":
        run_cli(f"{FIT} --missing {option}")
        assert get_class_counts() == {0: 100, 1: 100}
        assert_class_means([np.nan, np.nan, *MEASUREMENTS[2:]])


def test_none_among_integer_labels_requires_an_option(run_cli):
    write_table(x=MEASUREMENTS, y=["None", "1", "2", "1"] * 50)
    assert "--set y=categorical" in run_cli(FIT, code=1).err
    run_cli(f"{FIT} --set y=categorical")
    assert get_class_counts() == {"1": 100, "2": 50, "None": 50}


def test_overflow_columns_are_not_required_at_predict(run_cli):
    rows = ["ham,see you at lunch today,,", "spam,win a free prize now,,"] * 20
    rows += ["ham,so I said,then he left,for good", "spam,call now,to claim it,"]
    Path("t.csv").write_text("\n".join(["y,text,,", *rows]))
    run_cli(f"{FIT} --set text=text")
    Path("new.csv").write_text("y,text,,\nham,free prize,,\nham,lunch today,,\n")
    assert run_cli("predict model.bnb new.csv").table["prediction"].tolist() == ["spam", "ham"]


def test_file_without_header_is_rejected(run_cli):
    Path("t.csv").write_text("5.5,120,1\n4.1,80,0\n6.2,130,1\n")
    assert "--header-row 0" in run_cli("fit t.csv -t 1 -o model.bnb --plain", code=1).err
    run_cli("fit t.csv -t 3 -o model.bnb --plain --header-row 0")
    assert get_class_counts() == {0: 1, 1: 2}


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"  {x:<9} {y}\n" for x, y in (line.split(",") for line in REFERENCE_CSV.split())),
        "% Comment\n@relation t\n@attribute x real\n@attribute y {a,b}\n@data\n"
        + REFERENCE_CSV[4:],
    ],
    ids=["aligned", "arff"],
)
def test_aligned_columns_and_arff_are_read(run_cli, content):
    Path("t.data").write_text(content)
    run_cli("fit t.data -t y -o model.bnb --plain")
    assert_class_means(MEASUREMENTS)
    assert len(run_cli("predict model.bnb t.data").table) == 200


def test_many_categories_in_a_file_larger_than_the_sample(run_cli, small_chunks):
    shop_indices = np.random.default_rng(0).integers(3000, size=12_000)
    table = pd.DataFrame({"shop": [f"s{index}" for index in shop_indices], "y": shop_indices % 2})
    table.to_csv("t.csv", index=False)
    for command in FIT, FIT.removesuffix(" --plain"):
        assert "accuracy  0.9" in run_cli(command).out
        assert get_family("shop") == "Categorical"


def test_binary_parquet_column_is_named(run_cli):
    pd.DataFrame({"y": LABELS, "x": MEASUREMENTS, "blob": b"\xff\xfe"}).to_parquet("t.parquet")
    assert "--drop blob" in run_cli("fit t.parquet -t y -o model.bnb --plain", code=1).err
    run_cli("fit t.parquet -t y -o model.bnb --plain --drop blob")
    run_cli("predict model.bnb t.parquet --keep blob -o p.parquet")
    assert set(pd.read_parquet("p.parquet")["blob"]) == {b"\xff\xfe"}
    assert "'blob'" in run_cli("predict model.bnb t.parquet --keep blob -o p.csv", code=1).err
