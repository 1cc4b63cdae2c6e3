"""Format labels, values and tables as text of bounded width, with control characters escaped."""

import textwrap
from collections.abc import Iterable, Sequence
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

MAX_LINE_WIDTH = 100
_JOINERS = "\u200c\u200d"  # Not printable, but required in Persian, Indic scripts and emoji.
_LABEL_WIDTHS = 30, 20, 14, 10, 8, 6


def format_label(label: Any, max_width: int = 30) -> str:
    """Return ``label`` on one line, escaped and truncated to ``max_width`` terminal cells."""
    text = str(label)
    if len(text) > 4 * max_width:
        text = f"{text[: 2 * max_width]}…{text[-2 * max_width :]}"
    text = "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)
    return truncate_text(text, max_width)


def truncate_text(text: str, max_width: int) -> str:
    """Return ``text`` with its middle removed if it is wider than ``max_width`` terminal cells."""
    if _measure_width(text) <= max_width:
        return text
    # Long labels usually differ in their prefix or suffix, so the middle is removed.
    prefix, suffix = text[: 2 * max_width], text[-2 * max_width :]
    while _measure_width(suffix) > (max_width - 1) // 3:
        suffix = suffix[1:]
    while _measure_width(prefix) > max_width - 1 - _measure_width(suffix):
        prefix = prefix[:-1]
    return f"{prefix}…{suffix}"


def format_list(labels: Sequence[Any], max_count: int = 3) -> str:
    """Return the first ``max_count`` labels in the form "a, b, c and 4 more"."""
    items = [format_label(label) for label in labels[:max_count]]
    if len(labels) > max_count:
        items.append(f"{len(labels) - max_count:,} more")
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return a count with its singular or plural noun, such as "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_value(value: Any, max_width: int = 30) -> str:
    """Return a table cell: a rounded float, "-" for a missing value, or else a label."""
    if value is None or value is pd.NA:
        return "-"
    if not isinstance(value, float | np.floating):
        return format_label(value, max_width)
    if not abs(number := float(value)) < 1e9:
        return "-" if np.isnan(number) else f"{number:.3g}"
    return f"{number:z,.{4 if abs(number) < 1000 else 1}f}"


def format_cells(frame: pd.DataFrame, max_width: int = 30) -> list[list[str]]:
    """Return the header and the rows of ``frame`` as strings, with the index as first column."""
    header = [format_label(name, max_width) for name in (frame.index.name or "", *frame.columns)]
    rows = (
        [format_label(key, max_width), *(format_value(value, max_width) for value in values)]
        for key, *values in frame.itertuples(name=None)
    )
    return [header, *rows]


def format_text_table(frame: pd.DataFrame) -> str:
    """Return ``frame`` as aligned text, with labels truncated to fit ``MAX_LINE_WIDTH``."""
    for max_width in _LABEL_WIDTHS:
        text = align_cells(format_cells(frame, max_width), [False, *[True] * frame.shape[1]])
        if max(map(_measure_width, text.split("\n"))) <= MAX_LINE_WIDTH:
            break
    return text


def align_cells(rows: Iterable[Sequence[str]], is_right_aligned: Iterable[bool]) -> str:
    """Return ``rows`` as text in columns, with one entry of ``is_right_aligned`` per column."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for is_right in is_right_aligned:
        table.add_column(justify="right" if is_right else "left", no_wrap=True)
    for row in rows:
        table.add_row(*map(Text, row))  # A plain string would be parsed as markup.
    output = StringIO()
    # The width is set so that rich never truncates a number to fit the terminal.
    console = Console(file=output, width=10_000, height=1, color_system=None, force_jupyter=False)
    console.print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def format_bullet_list(sentences: Iterable[str]) -> str:
    """Return one bullet per sentence, wrapped at ``MAX_LINE_WIDTH``."""

    def wrap_sentence(sentence: str) -> str:
        # textwrap counts characters, and East Asian characters occupy two cells.
        extra_width = min(max(_measure_width(sentence) - len(sentence), 0), MAX_LINE_WIDTH // 2)
        width = MAX_LINE_WIDTH - extra_width
        return textwrap.fill(sentence, width, initial_indent="- ", subsequent_indent="  ")

    return "\n".join(map(wrap_sentence, sentences))


def _measure_width(text: str) -> int:
    """Return the width in terminal cells. `predict` prints no table, so rich loads on demand."""
    from rich.cells import cell_len

    return cell_len(text)
