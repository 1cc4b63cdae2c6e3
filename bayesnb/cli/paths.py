"""Validate output paths before any work starts, and load and save models, also through pipes."""

import errno
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bayesnb
from bayesnb.cli.io.table import make_seekable

_MODEL, _HTML, _TEXT = "a model", "an HTML page", "a text file"
_PARQUET, _XLSX = "a Parquet file", "an xlsx workbook"


def load_model(path: str) -> Any:
    from bayesnb.persistence.tokenizers import MissingTokenizerError

    with make_seekable(path) as seekable_path:
        try:
            return bayesnb.load(seekable_path)
        except MissingTokenizerError as error:
            raise ValueError(
                f"The model {path!r} needs {error.requirement}, which is Python code that the "
                "command line cannot run. Use bayesnb.load(path, tokenizer=...) in Python, or fit "
                "a model without a tokenizer."
            ) from None


def save_model(model: Any, path: str) -> None:
    if path != "-":
        model.save(path)
        return
    with tempfile.TemporaryDirectory(prefix="bayesnb-") as temporary_directory:
        model.save(temporary_path := Path(temporary_directory, "model"))
        with temporary_path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def validate_paths(output: str | None, inputs: Iterable[str | None]) -> None:
    """Raise unless `output` can be written without changing any of `inputs`."""
    input_paths = [path for path in inputs if path is not None]
    if input_paths.count("-") > 1:
        raise ValueError("Only one input can be standard input (-).")
    if "" in (output, *input_paths):
        raise ValueError("A file name must not be empty.")
    if output is None or output == "-":
        return
    real_path = Path(os.path.realpath(output))
    for path in input_paths:
        input_path = Path("/dev/stdin" if path == "-" else path)
        if not input_path.exists():
            continue
        if real_path.is_file() and real_path.samefile(input_path):
            raise ValueError(
                f"The output {output!r} is also the input {path!r}. Rename the output."
            )
        if any(parent.exists() and parent.samefile(input_path) for parent in real_path.parents):
            raise ValueError(f"The output {output!r} must be outside the input directory {path!r}.")
    if Path(output).is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), output)
    if not (directory := Path(output).parent).is_dir():
        raise ValueError(f"The directory {str(directory)!r} of the output does not exist.")


def validate_model_output(output: str) -> None:
    _validate_file_kind(output, "a model", {_MODEL})


def validate_table_output(output: str, description: str) -> None:
    kind = {".parquet": _PARQUET, ".xlsx": _XLSX}.get(Path(output).suffix.lower(), _TEXT)
    _validate_file_kind(output, description, {kind, _TEXT})


def validate_report_output(output: str) -> None:
    has_html_suffix = Path(output).suffix.lower() in (".html", ".htm")
    _validate_file_kind(output, "a report", {_HTML, _TEXT} if has_html_suffix else {_HTML})


def _validate_file_kind(output: str, description: str, replaceable_kinds: set[str]) -> None:
    path = Path(output)
    if output == "-" or not path.is_file() or not path.stat().st_size:
        return
    if (kind := _detect_file_kind(path)) not in replaceable_kinds:
        raise ValueError(
            f"The output {output!r} exists and is {kind}, which {description} must not replace. "
            "Choose another name, or delete the file."
        )


def _detect_file_kind(path: Path) -> str:
    with path.open("rb") as file:
        prefix = file.read(1024)
    if prefix.startswith(b"PK\x03\x04") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if "model.json" in members:
            return _MODEL
        return _XLSX if "xl/workbook.xml" in members else "a zip archive"
    if prefix.startswith(b"PAR1"):
        return _PARQUET
    is_utf16 = prefix.startswith((b"\xff\xfe", b"\xfe\xff"))
    if prefix.startswith(b"%PDF-") or (b"\0" in prefix and not is_utf16):
        return "a binary file"
    return _HTML if prefix.lstrip().lower().startswith((b"<!doctype html", b"<html")) else _TEXT
