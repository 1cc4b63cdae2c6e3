import csv
import inspect
import os
import signal
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bayesnb.cli.io import writers
from bayesnb.cli.io.writers import atomic_write, open_writer
from bayesnb.cli.paths import validate_paths

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1"]


def read_sheet(path):
    return pd.read_excel(path, engine="openpyxl")


def write_frames(path, *frames):
    with open_writer(path) as writer:
        for frame in frames:
            writer.write_frame(frame)


@pytest.mark.parametrize(
    ("name", "reader"),
    [("a.csv", pd.read_csv), ("a.PARQUET", pd.read_parquet), ("a.xlsx", read_sheet)],
)
def test_chunks_are_written_as_one_table(tmp_path, name, reader):
    frame = pd.DataFrame({"text": [None, 'é, "x"\ny', "<r>z</r>"], "n": [-1, 2, 3], "p": 1e-9})
    write_frames(tmp_path / name, frame[:1], frame[1:])
    assert_frame_equal(reader(tmp_path / name), frame)


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    write_frames(tmp_path / "a.csv", pd.DataFrame({"=name": [*FORMULAS, "-1.5"], "n": -2}))
    with (tmp_path / "a.csv").open() as file:
        text, numbers = zip(*csv.reader(file), strict=True)
    assert text == ("'=name", *(f"'{formula}" for formula in FORMULAS), "-1.5")
    assert set(numbers[1:]) == {"-2"}


def test_xlsx_stores_formulas_as_text_and_numbers_as_numbers(tmp_path):
    write_frames(tmp_path / "a.xlsx", pd.DataFrame({"=name": [*FORMULAS, "007", "-1.5"]}))
    cells = [
        (c.data_type, c.value) for c in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    ]
    assert cells == [*(("s", text) for text in ("=name", *FORMULAS, "007")), ("n", -1.5)]


def test_xlsx_limits_raise_instead_of_truncating(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "MAX_XLSX_ROW_COUNT", 2)
    for cells in ["x" * 40_000], ["a", "b", "c"]:
        with pytest.raises(ValueError, match=r"Write \.csv or \.parquet"):
            write_frames(tmp_path / "a.xlsx", pd.DataFrame({"text": cells}))
    assert not list(tmp_path.iterdir())


def test_sigkill_during_write_preserves_existing_file(tmp_path):
    (path := tmp_path / "out").write_text("existing")
    script = (
        "import os, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['atomic_write'](sys.argv[2]) as file:\n"
        "    file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, inspect.getmodule(atomic_write).__file__, path], check=False
    )
    assert (process.returncode, path.read_text()) == (-signal.SIGKILL, "existing")


def test_write_preserves_permissions_and_symlinks(tmp_path):
    (path := tmp_path / "out").write_text("existing")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"updated")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        1,
        "updated",
        0o600,
    )


def test_output_that_aliases_an_input_is_rejected(tmp_path):
    (path := tmp_path / "in.csv").write_text("a")
    (tmp_path / "soft").symlink_to(path)
    os.link(path, tmp_path / "hard")
    for name in "in.csv", "soft", "hard":
        with pytest.raises(ValueError, match="is also the input"):
            validate_paths(str(tmp_path / name), [str(path)])
    with pytest.raises(ValueError, match="outside the input directory"):
        validate_paths(str(tmp_path / "new.csv"), [str(tmp_path)])
