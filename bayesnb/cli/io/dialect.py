"""Detect how a delimited file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bayesnb.cli.io.base import MAX_ROW_BYTES, InputError
from bayesnb.cli.io.header import get_modal_length, get_nonempty_indices, is_number

_DELIMITERS = ",;\t|"
_MAX_SAMPLE_LENGTH = 20_000
_QUOTED_CELL = re.compile(r'"[^"]*"')
_UNQUOTED_R_VALUES = re.compile(r"(?:NA|NaN|TRUE|FALSE|Inf|[\d\W]|[eTZ])*")


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None

    def parse_records(
        self, lines: Iterable[str], strict: bool = False
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of each record's last line, and its cells."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            strict=strict,
        )
        return ((reader.line_num, row) for row in reader)


def _get_record_lengths(delimiter: str, lines: Sequence[str]) -> set[int]:
    """Return the distinct cell counts, or an empty set if the quoting violates RFC 4180."""
    lengths = set()
    try:
        for _, row in Dialect(delimiter).parse_records(lines, strict=True):
            if get_nonempty_indices(row):
                lengths.add(len(row))
    except csv.Error as error:
        if "end of data" not in str(error):  # The sample may end inside a quoted cell.
            return set()
    return lengths


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """Return the dialect of a file's first lines, with `delimiter` if it is given."""
    if not delimiter and lines and (declared := re.fullmatch(r"sep=([ -~\t])\s*", lines[0])):
        delimiter = declared[1]
    candidates = delimiter or _DELIMITERS
    # Importing clevercsv takes longer than reading a small file, so regular files bypass it.
    lengths = {candidate: _get_record_lengths(candidate, lines) for candidate in candidates}
    regular = [c for c in candidates if len(lengths[c]) == 1 and lengths[c] != {1}]
    if len(regular) == 1:
        return Dialect(regular[0])
    if lengths[candidates[0]] == {1} and not any(
        get_modal_length([line.split(other) for line in lines]) > 1 for other in candidates[1:]
    ):
        return Dialect(candidates[0])
    import clevercsv

    sample = "".join(lines)[:_MAX_SAMPLE_LENGTH].replace("\0", "")
    detected = clevercsv.Detector().detect(sample, delimiters=regular or list(candidates))
    if detected is None:
        if delimiter:
            return Dialect(delimiter)
        raise InputError("Could not detect the delimiter. Pass --delimiter.")
    delimiter = delimiter or detected.delimiter or ","
    if lengths[delimiter]:
        return Dialect(delimiter)
    escape = "\\" if detected.escapechar == "\\" else None
    return Dialect(delimiter, '"' if detected.quotechar == '"' else None, escape)


def has_quoted_strings(header: str, body: str) -> bool:
    """Return whether every string is quoted, as in R's output, where unquoted NA is missing."""
    return (
        '"' in header
        and '"' in body
        and not re.search(r"\w", _QUOTED_CELL.sub("", header))
        and bool(_UNQUOTED_R_VALUES.fullmatch(_QUOTED_CELL.sub("", body).partition('"')[0]))
    )


def _split_on_whitespace(lines: Iterable[str]) -> Iterator[list[str]]:
    stripped = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(stripped, delimiter=" ", skipinitialspace=True)


def is_whitespace_delimited(lines: Sequence[str]) -> bool:
    """Return whether whitespace, and no other delimiter, splits `lines` into a regular table."""
    lines = [line for line in lines if line.strip()]
    if any(min(_get_record_lengths(delimiter, lines), default=1) > 1 for delimiter in ",;|"):
        return False
    rows = list(_split_on_whitespace(lines))
    lengths = set(map(len, rows))
    if len(rows) < 2 or len(lengths) > 1 or lengths == {1}:
        return False
    is_padded = all(any("  " in line.strip() for line in part) for part in (lines[:2], lines[1:]))
    if any("\t" in line for line in lines):
        tab_lengths = _get_record_lengths("\t", lines)
        if len(tab_lengths) == 1 and (tab_lengths == lengths or not is_padded):
            return False
    columns = list(zip(*rows[1:], strict=True))
    is_numeric = [any(map(is_number, column)) for column in columns]
    # Single spaces also separate the words of a text, and a number from its unit.
    is_quantity = is_numeric == [True, False] and len(set(columns[1])) == 1
    return is_padded or (any(all(map(is_number, c)) for c in columns) and not is_quantity)


def write_single_spaced(lines: Iterable[str], path: Path) -> None:
    """Write `lines` with one space between cells. Line numbers are preserved."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=" ", lineterminator="\n").writerows(_split_on_whitespace(lines))
