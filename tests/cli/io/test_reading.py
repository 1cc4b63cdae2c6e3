import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb.cli.io import base, delimited, schema_inference
from bayesnb.cli.io.table import open_table

REFERENCE_CSV = (
    "kind,size,city,note\n"
    "cat,1.5,Köln,très bien\n"
    'dog,1234.25,Zürich,"says ""hi"", twice"\n'
    "cat,,Köln,déjà vu\n"
    "dog,-3,Zürich,\n"
    "cat,0.125,Köln,façade\n"
)
EXPECTED = pd.read_csv(io.StringIO(REFERENCE_CSV))
SEMICOLONS = EXPECTED.to_csv(index=False, sep=";", decimal=",")

VARIANTS = {
    "clean": REFERENCE_CSV,
    "tabs": EXPECTED.to_csv(index=False, sep="\t"),
    "pipes": EXPECTED.to_csv(index=False, sep="|"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,25", "1.234,25"),
    "thousands commas": REFERENCE_CSV.replace("1234.25", '"1,234.25"'),
    "brackets": REFERENCE_CSV.replace("-3", "(3)"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "all quoted": EXPECTED.to_csv(index=False, quoting=1),
    "bom": REFERENCE_CSV.encode("utf-8-sig"),
    "utf-16": REFERENCE_CSV.encode("utf-16"),
    "utf-16 without a bom": REFERENCE_CSV.encode("utf-16-le"),
    "cp1252": REFERENCE_CSV.encode("cp1252"),
    "crlf": REFERENCE_CSV.replace("\n", "\r\n"),
    "cr": REFERENCE_CSV.replace("\n", "\r"),
    "no last line feed": REFERENCE_CSV.rstrip(),
    "empty rows": "\n" + REFERENCE_CSV.replace("dog,-3", "\n,,,\n  \ndog,-3") + ",,,\n\n",
    "title": "Pets of 2024\n\n" + REFERENCE_CSV,
    "padded title": "Pets of 2024,,,\n,,,\n" + REFERENCE_CSV,
    "trailing delimiter": REFERENCE_CSV.replace("\n", ",\n"),
    "stray spaces": REFERENCE_CSV.replace("kind,size", " kind ,size\xa0").replace(
        "dog,-3", " dog , -3 "
    ),
    "letter case": REFERENCE_CSV.replace("cat,,Köln", "CAT,,köln"),
    "decomposed accents": REFERENCE_CSV.replace("cat,,Köln", "cat,,Ko\u0308ln"),
    "full stop": REFERENCE_CSV.replace("cat,,Köln", "cat.,,Köln"),
    "json lines": EXPECTED.to_json(orient="records", lines=True),
    **{
        f"missing as {word}": REFERENCE_CSV.replace("cat,,", f"cat,{word},")
        for word in ("NA", "n/a", "NaN", "null", "?", "-", "#N/A", "#DIV/0!", " ")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variants_give_the_same_frame(read_table, variant):
    assert_frame_equal(read_table(VARIANTS[variant]), EXPECTED)


@pytest.mark.parametrize("kind", ["parquet", "excel"])
def test_typed_formats_are_detected_from_content(read_table, kind):
    buffer = io.BytesIO()
    getattr(EXPECTED, f"to_{kind}")(buffer, index=False)
    assert_frame_equal(read_table(buffer.getvalue(), "export.dat"), EXPECTED)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp949", "이름,도시\n김철수,서울특별시\n이영희,부산광역시\n"),
        ("cp932", "都市,ラベル\n東京,はい\n大阪,いいえ\n"),
        ("gb18030", "城市,标签\n北京,是\n上海,否\n"),
    ],
)
def test_east_asian_encoding_is_detected(read_table, encoding, text):
    assert_frame_equal(read_table(text.encode(encoding)), pd.read_csv(io.StringIO(text)))


def test_late_non_ascii_character_determines_encoding(read_table):
    frame = read_table(("a,b\n" + "1,plain\n" * 30_000 + "2,café crème\n").encode("cp1252"))
    assert frame["b"].iloc[-1] == "café crème"


def test_codes_are_not_parsed_as_missing_values_or_numbers(read_table):
    frame = read_table("country,postcode,card\nNA,01234,1234567890123456789\nDE,20095,7\n")
    assert frame.iloc[0].tolist() == ["NA", "01234", "1234567890123456789"]


def test_single_column_is_not_split_and_keeps_missing_values(read_table):
    frame = read_table('text\n"one, two"\n""\n\nthree; four\n')
    assert frame["text"].fillna("-").tolist() == ["one, two", "-", "-", "three; four"]


def test_empty_rows_are_counted_or_kept(read_table):
    assert "skipped: 1" in read_table("a,b\n1,2\n,\n3,4\n").attrs["notes"]
    assert read_table("a,b\n1,2\n,\n3,4\n", keep_empty_rows=True)["a"].isna().tolist() == [0, 1, 0]


def test_options_override_detection(read_table):
    assert read_table("a;b\n1.234;x\n", decimal=",")["a"][0] == 1234
    assert read_table("a;b\n1.234;x\n", decimal=".")["a"][0] == 1.234
    assert read_table("a,b\n1,x\n-999,y\n", missing=["-999"])["a"].isna().tolist() == [False, True]
    assert read_table("a,b\n1,x\n2,X\n", keep_case=True)["b"].tolist() == ["x", "X"]
    assert read_table("5,x\n6,y\n", header_row=0).to_dict("list") == {"1": [5, 6], "2": ["x", "y"]}
    assert read_table("p,q\na,b\n1,2\n", header_row=2).to_dict("list") == {"a": [1], "b": [2]}
    assert read_table("a:b\n1:2\n", delimiter=":").to_dict("list") == {"a": [1], "b": [2]}
    assert read_table("a\nпривет\n".encode("cp1251"), encoding="cp1251")["a"][0] == "привет"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,x\n\n2,y\noops,z\n", r"column 'a', line 5, 'oops' is not a number.*--missing"),
        ("a;b\n1.234;x\n2.500;y\n", r"line 2, '1.234' could contain.*--decimal"),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", r"line 4, '3.5' is not a number.*--decimal"),
        ("a,b\n1,x\n2,y,z\n3,x\n", r"Line 3 must have 2 cells.*got 3"),
        ('a,b\n1,x\n2,"y\n3,x\n4,z\n', r"Line 3 opens a quote"),
        ("a,b,a\n1,2,3\n", "got 'a' twice"),
        ("", "is empty"),
        (b"\x1f\x8b\x08\x00", "compressed"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or password-protected Excel"),
        (b"PAR1 and nothing more", "damaged"),
        (b"PK\x03\x04 and nothing more", "damaged"),
        ('{"a": 1}\n{"a": \n', "Line 2 must be a complete JSON object"),
    ],
)
def test_invalid_file_error_names_file_and_cause(read_table, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_table(content)


def test_stray_word_is_found_after_value_counts_overflow(read_table):
    numbers = "\n".join(f"{value},x" for value in range(60_000))
    with pytest.raises(ValueError, match="line 60002, 'unknown' is not a number"):
        read_table(f"a,b\n{numbers}\nunknown,x\n")


@pytest.mark.parametrize("row_index", [0, 150_000])  # In the first block, and in a later one.
def test_multi_megabyte_cell_is_read(read_table, row_index):
    frame = pd.DataFrame({"n": np.arange(150_001.0), "text": "ab"})
    frame.loc[row_index, "text"] = ("long," * 6 + "\n") * 120_000 + "end"
    assert_frame_equal(read_table(frame.to_csv(index=False)), frame)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("5 9 -1", [5, 9, -1]),
        ("1.0 0.0", [1, 0]),
        ("TRUE false", [True, False]),
        ("01 02", ["01", "02"]),
        ("2024-01-01 2024-01-02", ["2024-01-01", "2024-01-02"]),
    ],
)
def test_labels_keep_values_and_type(read_table, cells, expected):
    actual = read_table("y\n" + cells.replace(" ", "\n"), label_column="y")["y"].tolist()
    assert [(type(v), v) for v in actual] == [(type(v), v) for v in expected]


def test_json_keys_may_appear_late_and_change_type(read_table):
    records = [{"a": 1}, {"a": "2.5", "b": "x"}, {"A": None, "b": ["y"]}]
    frame = read_table("\n".join(map(json.dumps, records)), "table.jsonl")
    assert frame.fillna({"a": 0, "b": ""}).to_dict("list") == {
        "a": [1, 2.5, 0],
        "b": ["", "x", '["y"]'],
    }


def build_workbook(**sheets):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def test_sheet_is_selected_unless_ambiguous(read_table):
    table = [["Title"], [], ["a", "b"], [1.5, "x"], [], [2, "y"]]
    expected = {"a": [1.5, 2], "b": ["x", "y"]}
    assert (
        read_table(build_workbook(About=[["Read"], ["me"]], Data=table)).to_dict("list") == expected
    )
    two_sheets = build_workbook(First=[["c", "d"], [1, 2]], Data=table)
    assert read_table(two_sheets, sheet="data").to_dict("list") == expected
    with pytest.raises(ValueError, match="Pass --sheet"):
        read_table(two_sheets)


def test_directory_has_a_class_for_each_subdirectory(read_table, tmp_path):
    files = {"ham/1.txt": "très bien à côté".encode("cp1252"), "spam/2.txt": "win".encode("utf-16")}
    for name, content in (files | {"spam/.DS_Store": b"\0"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    expected = {"text": ["très bien à côté", "win"], "label": ["ham", "spam"]}
    assert read_table(tmp_path).to_dict("list") == expected


def test_reservoir_sample_is_uniform_and_no_row_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(base, "MAX_CHUNK_CELL_COUNT", 300)
    monkeypatch.setattr(schema_inference, "MAX_SAMPLE_CELL_COUNT", 200)
    (tmp_path / "t.csv").write_text("n\n" + "\n".join(map(str, range(5000))))
    with open_table(tmp_path / "t.csv", base.ReadOptions()) as file:
        sample, *others = schema_inference.infer_schema(
            file, {"n": schema_inference.INFER}
        ).read_frames()
    assert 150 < len(sample) <= 200
    assert np.histogram(sample["n"], 4, (0, 5000))[0].min() > 25
    assert sorted(pd.concat([sample, *others])["n"]) == list(range(5000))
