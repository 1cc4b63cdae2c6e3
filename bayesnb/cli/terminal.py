"""Terminal output. Text from a file may contain escape sequences, so all output is escaped."""

import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, TextIO

import pandas as pd

from bayesnb._utils.formatting import align_cells, truncate_text
from bayesnb._utils.progress import erase_progress, hide_progress, show_progress

# Control characters except the line feed, line separators, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MAX_CELL_WIDTH = 60


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def print_output(text: str, file: TextIO | None = None) -> None:
    print(escape_control_characters(text), file=file)


def print_diagnostic(text: str) -> None:
    erase_progress()
    print_output(text, sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_diagnostic(f"note: {note}")


def format_cell(value: Any) -> str:
    """Return `value` as one line of at most `_MAX_CELL_WIDTH` terminal cells."""
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, float) and abs(value) < 1e15:
        return format(value, ".0f" if value.is_integer() else ".2f" if abs(value) > 100 else ".4g")
    text = escape_control_characters(str(value)).replace("\n", r"\n")
    return truncate_text(text, _MAX_CELL_WIDTH)


def format_table(frame: pd.DataFrame, max_row_count: int | None = None) -> str:
    """Return aligned columns without the index, with numbers right-aligned."""
    head = frame.iloc[:max_row_count]
    rows = [head.columns, *head.itertuples(index=False, name=None)]
    cells = (list(map(format_cell, row)) for row in rows)
    text = align_cells(cells, (dtype.kind in "fiu" for dtype in head.dtypes))
    return text if len(head) == len(frame) else f"{text}\nand {len(frame) - len(head):,} more"


def show_command_progress(description: str, is_quiet: bool) -> AbstractContextManager[None]:
    return hide_progress() if is_quiet else show_progress(description)


def print_row_count(row_count: int, path: str) -> None:
    print_diagnostic(f"Wrote {row_count:,} {'row' if row_count == 1 else 'rows'} to {path}.")
