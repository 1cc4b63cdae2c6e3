"""Find a table's header row, and match column names."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import pyarrow as pa

from bayesnb import numerals
from bayesnb.cli.io.base import InputError, format_values, validate_column_count

HEAD_ROW_COUNT = 100
"""The number of rows from which the header and the dialect are detected."""
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_MIN_AXIS_LENGTH = 10
type Rows = Sequence[Sequence[str]]


def get_nonempty_indices(row: Sequence[str]) -> set[int]:
    return {index for index, cell in enumerate(row) if cell.strip()}


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def get_modal_length(rows: Rows) -> int:
    """Return the most frequent cell count of the nonempty rows."""
    lengths = Counter(len(row) for row in rows if get_nonempty_indices(row))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def find_header_index(rows: Rows, header_row: int | None, notes: list[str]) -> int:
    """Return the index of the header below any title rows, or -1 if `header_row` is 0."""
    validate_column_count(max(map(len, rows), default=0))
    nonempty = {i: indices for i, row in enumerate(rows) if (indices := get_nonempty_indices(row))}
    if not nonempty:
        raise InputError("The file is empty.")
    if header_row is not None:
        if header_row and header_row - 1 not in nonempty:
            raise InputError(f"--header-row must be a nonempty row; got {header_row}.")
        return header_row - 1
    modal_length = get_modal_length(rows)
    regular_rows = [indices for i, indices in nonempty.items() if len(rows[i]) == modal_length]
    value_counts = Counter(index for indices in regular_rows for index in indices)
    # Column 0 may be a data frame's index, which has no name.
    dense_columns = {i for i, count in value_counts.items() if 2 * count > len(regular_rows)} - {0}
    has_several_columns = max(map(len, regular_rows)) > 1

    def covers_columns(indices: set[int]) -> bool:
        is_title = has_several_columns and indices == {0}
        return not is_title and 3 * len(indices & dense_columns) >= 2 * len(dense_columns)

    first_index = min(nonempty)
    index = next((i for i, indices in nonempty.items() if covers_columns(indices)), first_index)
    header, body = rows[index], rows[index + 1 :]
    is_data = _is_data_row(header, body)
    if index > first_index:
        is_below_title = all(len(indices) == 1 for i, indices in nonempty.items() if i < index)
        if is_data or not (is_below_title or _names_numeric_column(header, body)):
            raise InputError(
                f"The header could be row {first_index + 1} ({format_values(rows[first_index], 4)})"
                f" or row {index + 1} ({format_values(header, 4)}). Pass --header-row N "
                "(--header-row 0 if there is no header), or the correct --delimiter."
            )
        notes.append(f"The header is row {index + 1}; the rows above it are skipped.")
    elif is_data:
        raise InputError(
            f"Row {index + 1} ({format_values(header, 4)}) appears to contain values, not column "
            "names. Pass --header-row 0 to number the columns 1, 2, …, or --header-row "
            f"{index + 1} if it is the header."
        )
    return index


def _get_columns(header: Sequence[str], body: Rows) -> list[tuple[str, tuple[str, ...]]]:
    """Pair each nonempty header cell with the cells below it, without repeated headers."""
    rows = [row for row in body if len(row) >= len(header) and row != header]
    columns = list(zip(*rows, strict=False)) or [()] * len(header)
    return [(name, values) for name, values in zip(header, columns, strict=False) if name.strip()]


def _names_numeric_column(header: Sequence[str], body: Rows) -> bool:
    """Return whether a word in `header` is above a column that consists mostly of numbers."""
    return any(
        not is_number(name)
        and 2 * sum(map(is_number, values)) > sum(bool(value.strip()) for value in values)
        and name not in values
        and not numerals.is_missing_token(pa.array([name.strip()]))[0].as_py()
        for name, values in _get_columns(header, body)
    )


def _is_numeric_axis(names: Sequence[str]) -> bool:
    """Return whether numeric names are column indices, years or an axis such as wavelengths."""
    try:
        numbers = [float(name.replace(",", ".")) for name in names]
    except ValueError:
        return False
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if all(name.strip().isdecimal() for name in names):
        if steps <= {1} and numbers[0] in ((0, 1) if steps else (0,)):
            return True
        if steps and min(steps) > 0 and numbers[0] >= 1900 and numbers[-1] <= 2100:
            return True
    return len(numbers) >= _MIN_AXIS_LENGTH and (min(steps) > 0 or max(steps) < 0)


def _is_data_row(header: Sequence[str], body: Rows) -> bool:
    if _names_numeric_column(header, body):
        return False
    columns = _get_columns(header, body)
    numeric_names = [name for name, _ in columns if is_number(name)]
    recurring_count = sum(name in values for name, values in columns)
    if not numeric_names:
        return len(columns) > 1 and 2 * recurring_count > len(columns)
    if _is_numeric_axis(numeric_names):
        return len(columns) < _MIN_AXIS_LENGTH and recurring_count == len(columns)
    return True


def split_header(rows: Rows, header_index: int) -> tuple[Sequence[str], Rows]:
    """Return the header and the rows below it. Without a header, columns are numbered from 1."""
    if header_index < 0:
        return [str(index + 1) for index in range(get_modal_length(rows))], rows
    return rows[header_index], rows[header_index + 1 :]


def index_columns(header: Sequence[str], body: Rows = ()) -> dict[str, int]:
    """Map each column name to its index, omitting columns with neither a name nor a value."""
    validate_column_count(len(header))
    used_indices = set().union(*map(get_nonempty_indices, body))
    indices: dict[str, int] = {}
    for index, cell in enumerate(header):
        name = normalize_name(cell)
        if name in indices:
            raise InputError(
                f"Column names must be unique; got {format_values([name])} twice. Rename one, or "
                "pass --header-row N (--header-row 0 if there is no header)."
            )
        if name or index in used_indices:
            indices[name or f"Unnamed: {index}"] = index
    return indices


def get_named_columns(header: Sequence[str], indices: dict[str, int]) -> list[str]:
    return [name for name, index in indices.items() if header[index].strip()]


def find_overflow_indices(header: Sequence[str], body: Rows) -> list[int]:
    """Return the indices of the unnamed, mostly empty columns after the last named one."""
    last_index = max(get_nonempty_indices(header), default=len(header))
    rows = [row for row in body if get_nonempty_indices(row)]
    return [
        index
        for index in range(last_index + 1, len(header))
        if 2 * sum(bool("".join(row[index : index + 1]).strip()) for row in rows) <= len(rows)
    ]


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def casefold_name(name: str) -> str:
    return normalize_name(unicodedata.normalize("NFKC", name)).casefold()


def _remove_separators(name: str) -> str:
    return re.sub(r"[ _]", "", casefold_name(name))


def resolve_names(
    requested: Iterable[str], available: Sequence[str], noun: str = "column"
) -> list[str]:
    """Return the entry of `available` for each requested name, or raise with the closest one.

    An exact match has priority, then one that ignores case, then one that also ignores spaces and
    underscores.
    """
    lookups = {
        key: defaultdict[str, list[str]](list) for key in (str, casefold_name, _remove_separators)
    }
    for key, lookup in lookups.items():
        for name in available:
            lookup[key(name)].append(name)

    def resolve_name(name: str) -> str:
        for key, lookup in lookups.items():
            if matches := lookup.get(key(name)):
                if len(matches) > 1:
                    raise InputError(
                        f"The {noun} {name!r} is ambiguous; it matches {format_values(matches)}."
                    )
                return matches[0]
        by_casefold = lookups[casefold_name]
        if closest := difflib.get_close_matches(casefold_name(name), list(by_casefold), n=1):
            hint = f"Did you mean {by_casefold[closest[0]][0]!r}?"
        else:
            hint = f"Available: {format_values(available)}."
        raise InputError(f"There is no {noun} {name!r}. {hint}")

    return [resolve_name(name) for name in requested]
