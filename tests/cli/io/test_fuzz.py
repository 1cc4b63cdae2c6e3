import io
import os
import random
import zipfile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb.cli.io.base import InputError

ROUND_COUNT = int(os.environ.get("BAYESNB_FUZZ_ROUNDS", 60))
FRAGMENTS = [b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b"{", b"\\", b"\t"]
FRAGMENTS += [b"1e999", b"nan", b"9" * 30, b"\\ud800", b"0x1F", b"9999-99-99", b"%", b"\xc3"]
TABLE = pd.DataFrame(
    {
        "y": [0.0, 1, 1, 0] * 3,
        "size": [1.5, None, -2000.25, 4] * 3,
        "city": ["Köln", 'a "b", c', None, "x\ny"] * 3,
        "flag": pd.array([True, False] * 6),
        "day": pd.date_range("2024-01-01", periods=12, unit="us"),
    }
)


def serialize_table(file_format):
    file = io.BytesIO()
    match file_format:
        case "csv":
            TABLE.to_csv(file, index=False)
        case "utf-16":
            TABLE.to_csv(file, index=False, sep=";", decimal=",", encoding="utf-16")
        case "jsonl":
            TABLE.to_json(file, orient="records", lines=True, date_format="iso")
        case "parquet":
            TABLE.to_parquet(file, compression=None)
        case "xlsx" | "worksheet":
            TABLE.to_excel(file, index=False, engine="openpyxl")
    return file.getvalue()


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        offset = rng.randrange(len(content) + 1)
        match rng.randrange(10):
            case 0:
                del content[offset:]
            case 1:
                del content[offset : offset + rng.randrange(30)]
            case 2 | 3 | 4:
                content[offset:offset] = rng.choice(FRAGMENTS)
            case 5 | 6:
                content[offset : offset + 1] = bytes([rng.choice(b"0123456789AZ")])
            case _:
                content[offset : offset + 1] = rng.randbytes(1)
    return bytes(content)


def corrupt_worksheet(content, rng):
    """Corrupt the XML and recompute the zip checksums, which would otherwise detect it."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as output:
        for name in source.namelist():
            member = source.read(name)
            output.writestr(name, corrupt_bytes(member, rng) if "worksheets/" in name else member)
    return file.getvalue()


@pytest.mark.parametrize("file_format", ["csv", "utf-16", "jsonl", "parquet", "xlsx", "worksheet"])
def test_corrupt_file_is_read_or_raises_input_error(read_table, file_format):
    content, rng, messages = serialize_table(file_format), random.Random(file_format), []
    assert_frame_equal(read_table(content, "table.dat"), TABLE)
    corrupt = corrupt_worksheet if file_format == "worksheet" else corrupt_bytes
    for _ in range(ROUND_COUNT):
        try:
            frame = read_table(corrupt(content, rng), "table.dat")
        except InputError as error:
            messages.append(str(error))
        else:
            if file_format == "xlsx":  # The checksums cover every value.
                assert_frame_equal(frame, TABLE)
    assert 0 < len(messages) < ROUND_COUNT
    assert [message for message in messages if "table.dat: " not in message] == []


def serialize_with_formatting_changes(rng):
    """Return `TABLE` as delimited text, with random changes that preserve every value."""
    delimiter, line_ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    decimal_mark = rng.choice(".,") if delimiter == ";" else "."

    def format_cell(value, column):
        if pd.isna(value):
            return rng.choice(["", " ", "n/a", "NULL"] if column == "size" else ["", " "])
        text = str(value).replace(".", decimal_mark)
        if column == "flag":
            text = rng.choice([text, text.upper(), text.lower()])
        text = rng.choice(["", " "]) + text + rng.choice(["", " ", "\xa0"])
        needs_quotes = any(character in text for character in (delimiter, '"', "\n"))
        return '"' + text.replace('"', '""') + '"' if needs_quotes or rng.random() < 0.2 else text

    lines = [delimiter.join(TABLE.columns)]
    for row in TABLE.itertuples(index=False):
        lines.append(delimiter.join(map(format_cell, row, TABLE.columns, strict=True)))
        if rng.random() < 0.1:
            lines.append(rng.choice(["", delimiter * 4, lines[0]]))
    text = line_ending.join(lines) + rng.choice(["", line_ending, 2 * line_ending])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_formatting_changes_preserve_every_value(read_table):
    rng = random.Random(0)
    for _ in range(ROUND_COUNT // 3):
        assert_frame_equal(read_table(serialize_with_formatting_changes(rng)), TABLE)
