import io
import shlex
import sys
from typing import NamedTuple

import pandas as pd
import pytest

from bayesnb.cli import main
from bayesnb.cli.io import base, delimited, schema_inference


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys, penguins):
    """Run a command line in a directory that contains penguins.csv, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    X, y = penguins
    X.assign(species=y).to_csv("penguins.csv", index=False)

    def run_cli(line, code=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            exit_code = main(shlex.split(line))
        except SystemExit as error:
            exit_code = error.code
        result = CommandResult(exit_code, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run_cli


@pytest.fixture
def plain_fit(run_cli):
    """Save a plain model of the penguins in model.bnb."""
    return run_cli("fit penguins.csv -t species -o model.bnb --plain")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(base, "MAX_CHUNK_CELL_COUNT", 1500)
    monkeypatch.setattr(schema_inference, "MAX_SAMPLE_CELL_COUNT", 2000)
