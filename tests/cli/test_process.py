"""Pipes, signals, limits and start-up."""

import io
import os
import resource
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import psutil
import pytest

from bayesnb import BayesianNB, __version__
from bayesnb.cli.io import base, formats
from tests.terminal import record_terminal


@contextmanager
def limit_resource(kind, size):
    previous = resource.getrlimit(kind)
    resource.setrlimit(kind, (size, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, previous)


def test_help_version_and_usage_errors(run_cli):
    for command in "", "fit", "predict", "show", "compare":
        assert f"examples:\n  bayesnb {command}" in run_cli(f"{command} --help").out
    assert run_cli("--version").out == f"bayesnb {__version__}\n"
    assert "between 0 and 1" in run_cli("predict a b --prob 90", code=2).err
    assert "required" in run_cli("", code=2).err


def test_piped_model_and_predict_imports_no_slow_library(run_cli, plain_fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", piped := io.TextIOWrapper(io.BytesIO()))
        run_cli("fit - -t species -o - --plain", stdin=Path("penguins.csv").read_bytes())
    command = [sys.executable, "-X", "importtime", "-m", "bayesnb", "predict", "-", "penguins.csv"]
    process = subprocess.run(
        command, input=piped.buffer.getvalue(), capture_output=True, check=True
    )
    assert process.stdout.decode() == run_cli("predict model.bnb penguins.csv").out
    loaded = {line.split()[-1] for line in process.stderr.decode().splitlines()}
    slow_modules = (
        "arviz pymc matplotlib xarray tqdm chardet clevercsv xlsxwriter python_calamine dask rich"
    )
    assert "pandas" in loaded
    assert loaded.isdisjoint(slow_modules.split())


@pytest.mark.parametrize("line", ["predict model.bnb penguins.csv", "show model.bnb"])
def test_broken_pipe_exits_silently(run_cli, plain_fit, monkeypatch, line):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run_cli(line, code=141).err == ""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_preserves_output_and_removes_temporary_file(
    run_cli, plain_fit, monkeypatch, signal_number
):
    Path("p.csv").write_text("existing")
    monkeypatch.setattr(BayesianNB, "encode_input", lambda *_: signal.raise_signal(signal_number))
    # A shell starts background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        run_cli("predict model.bnb penguins.csv -o p.csv", code=128 + signal_number)
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert Path("p.csv").read_text() == "existing"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("last_row", ["1,a,extra", '1,"a', "1kg,a"])
def test_input_is_closed_after_an_error(run_cli, monkeypatch, last_row):
    Path("t.csv").write_text("x,y\n" + "1.5,a\n2.5,b\n" * 200 + f"{last_row}\n3,b\n")
    open_paths = []

    def record_open_files(text):  # Runs while the traceback still references the readers.
        open_paths.extend(file.path for file in psutil.Process().open_files())
        return len(text)

    monkeypatch.setattr(sys.stderr, "write", record_open_files)
    run_cli("fit t.csv -t y -o model.bnb --plain", code=1)
    assert not [path for path in open_paths if path.endswith("t.csv")]


def test_memory_error_is_reported(run_cli, monkeypatch):
    monkeypatch.setattr(BayesianNB, "fit", lambda *_: bytearray(2**62))
    assert "not enough memory" in run_cli("fit penguins.csv -t species -o m --plain", code=1).err


@pytest.mark.parametrize("output", ["p.csv", "p.parquet", "p.xlsx", "p.bnb"])
def test_full_disk_preserves_existing_output(run_cli, plain_fit, output):
    command = "predict model.bnb penguins.csv"
    command = "fit penguins.csv -t species --plain" if output == "p.bnb" else command
    run_cli(f"{command} -o {output}")
    expected = Path(output).read_bytes()
    with limit_resource(resource.RLIMIT_FSIZE, 1000):
        result = run_cli(f"{command} -o {output}", code=1)
    assert "File too large" in result.err
    assert Path(output).read_bytes() == expected
    assert not list(Path().glob(".*"))


def test_progress_is_shown_on_terminal_unless_quiet(run_cli, small_chunks):
    command = "fit penguins.csv -t species -o m --plain"
    with record_terminal() as terminal:
        run_cli(command)
    assert "scanning" in terminal.output
    with record_terminal() as terminal:
        run_cli(f"{command} --quiet")
    assert terminal.output == ""


def write_oversized_files():
    names = ",".join(f"c{n}" for n in range(base.MAX_COLUMN_COUNT))
    Path("wide.csv").write_text(f"y,{names}\na{',1' * base.MAX_COLUMN_COUNT}\n")
    rows = "y,x\n" + "a,b\n" * 200
    Path("long.csv").write_text(f"{rows}a,{'x' * 3 * base.MAX_ROW_BYTES}\n")
    Path("classes.csv").write_text("y,x\n" + "".join(f"c{n // 3},1\n" for n in range(33_000)))
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1000000"] = "y", "stray"
    workbook.save("far.xlsx")
    with zipfile.ZipFile("packed.xlsx", "w") as packed:
        packed.writestr("xl/sharedStrings.xml", "")
        packed.infolist()[0].file_size = 2 * formats.MAX_XLSX_BYTES
    return {
        "wide.csv": "at most 50,000 columns; got 50,001",
        "long.csv": "longer than the limit of 4 MB",
        "classes.csv": "10,000",
        "far.xlsx": "at most 25,000,000 cells",
        "packed.xlsx": "at most 1,024 MB",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_files_over_limits_are_rejected_within_memory_limit(run_cli, plain_fit):
    for name, message in write_oversized_files().items():
        with limit_resource(resource.RLIMIT_AS, psutil.Process().memory_info().vms + 2**30):
            assert message in run_cli(f"fit {name} -t y -o m --plain", code=1).err
