"""Literal text in figures: fonts, widths, wrapping and truncation. Lengths are in points."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.ft2font import LoadFlags
from matplotlib.text import Text
from rich.cells import cell_len

from bayesnb._utils.formatting import format_label, truncate_text

_MISSING_GLYPH_WIDTH = 1.15
"""In ems: the width of matplotlib's placeholder, which exceeds that of a CJK character."""
HINTING_FACTOR = 1.05
"""Text is up to this much wider at some resolutions than at others."""
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_MIN_CELL_COUNT, _MAX_CELL_COUNT = 3, 100


@dataclass(frozen=True)
class Label:
    """A name that may be truncated, and a suffix, such as a value, that is not."""

    name: Any
    suffix: str = ""


def set_literal_text(texts: Iterable[Text]) -> None:
    """Disable mathtext and TeX, and add fallback fonts for non-ASCII characters."""
    for text in texts:
        fallbacks = {_find_fallback_font(c) for c in set(text.get_text()) if not c.isascii()}
        families = [*text.get_fontfamily(), *sorted(filter(None, fallbacks))]
        text.set(parse_math=False, usetex=False, fontfamily=list(dict.fromkeys(families)))


def measure_text(text: str, font_size: float) -> float:
    """Return the width of the longest line."""
    path = _find_default_font()
    widths = (sum(_measure_character(c, path) for c in line) for line in text.split("\n"))
    return HINTING_FACTOR * font_size * max(widths)


def join_words(text: str) -> str:
    """Keep `wrap_text` from breaking ``text`` at its spaces."""
    return text.replace(" ", _NO_BREAK_SPACE)


def wrap_text(text: str, max_width: float, font_size: float) -> str:
    """Break lines between clauses, or after a space or an underscore, or else within a word."""
    lines, path = [], _find_default_font()
    for remainder in text.split("\n"):
        while len(remainder) > 1 and measure_text(remainder, font_size) > max_width:
            widths = np.cumsum([_measure_character(c, path) for c in remainder])
            end = max(int(np.searchsorted(HINTING_FACTOR * font_size * widths, max_width)), 1)
            clause_end = max(remainder.rfind(", ", 1, end) + 1, remainder.rfind(" (", 1, end + 2))
            if clause_end > 0 and measure_text(remainder[clause_end:], font_size) <= max_width:
                end = clause_end
            end = 1 + max(remainder.rfind(" ", 1, end + 1), remainder.rfind("_", 1, end)) or end
            lines.append(remainder[:end].rstrip())
            remainder = remainder[end:].lstrip()
        lines.append(remainder)
    return "\n".join(lines).replace(_NO_BREAK_SPACE, " ")


def fit_labels(
    labels: Sequence[Any], max_width: float, font_size: float, max_line_count: int = 1
) -> list[str]:
    """Escape, wrap and truncate ``labels``, and keep the parts in which similar ones differ."""
    items = [label if isinstance(label, Label) else Label(label) for label in labels]
    names = [format_label(item.name, _MAX_CELL_COUNT) for item in items]

    def fit_name(index: int, name: str) -> str:
        return _fit_text(name, items[index].suffix, max_width, font_size, max_line_count)

    texts = [fit_name(index, name) for index, name in enumerate(names)]

    def restore_differences(keys: Iterable[Any]) -> None:
        groups = defaultdict(list)
        for index, key in enumerate(keys):
            groups[key].append(index)
        for indices in groups.values():
            if len({names[index] for index in indices}) == 1:
                continue
            parts = dict(
                zip(indices, _remove_shared_words([names[i] for i in indices]), strict=True)
            )
            if any(_compact(part) not in _compact(texts[index]) for index, part in parts.items()):
                for index, part in parts.items():
                    if _compact(names[index]) not in _compact(texts[index]):
                        texts[index] = fit_name(index, part)

    restore_differences(tuple(_split_words(name)[:1]) for name in names)
    restore_differences(t.removesuffix(i.suffix.strip()) for t, i in zip(texts, items, strict=True))
    return texts


def _split_words(name: str) -> list[str]:
    """Split into runs of letters or of digits, each with the punctuation that follows it."""
    return re.findall(r"[^\W\d_]+[\W_]*|\d+[\W_]*|.", name)


def _compact(text: str) -> str:
    return "".join(text.strip("…").split())


def _remove_shared_words(names: list[str]) -> list[str]:
    """Replace the words with which all names begin, and those with which all end, by ellipses."""
    words = list(map(_split_words, names))
    start = _count_shared_words(words)
    words = [label_words[start:] for label_words in words]
    end = _count_shared_words([label_words[::-1] for label_words in words])
    parts = ("".join(label_words[: len(label_words) - end]).strip() for label_words in words)
    return [f"{'…' * (start > 0)}{part}{'…' * (end > 0)}" for part in parts]


def _count_shared_words(words: list[list[str]]) -> int:
    """Return the length of the common prefix, which leaves each name at least one word."""
    columns = zip(*(label_words[:-1] for label_words in words), strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _fit_text(
    text: str, suffix: str, max_width: float, font_size: float, max_line_count: int
) -> str:
    """Wrap ``text + suffix``, and remove as much of the middle of ``text`` as is necessary."""
    suffix = suffix[:1] + join_words(suffix[1:])
    for cell_count in range(max(cell_len(text), _MIN_CELL_COUNT), _MIN_CELL_COUNT - 1, -1):
        fitted = truncate_text(text, cell_count) + suffix
        if measure_text(fitted, font_size) <= max_width * max_line_count:
            wrapped = wrap_text(fitted, max_width, font_size)
            if wrapped.count("\n") < max_line_count:
                fitted = wrapped
                break
    return fitted.replace(_NO_BREAK_SPACE, " ")


def _find_default_font() -> str:
    return font_manager.findfont(font_manager.FontProperties())


@lru_cache(maxsize=4096)
def _measure_character(character: str, font_path: str) -> float:
    """Return the advance width, in ems."""
    font = font_manager.get_font(font_path)
    if not font.get_char_index(ord(character)):
        return _MISSING_GLYPH_WIDTH
    font.set_size(100, 72)
    return font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


@lru_cache(maxsize=4096)
def _find_fallback_font(character: str) -> str | None:
    """Return an installed font with ``character``, if the default font lacks it."""
    if font_manager.get_font(_find_default_font()).get_char_index(ord(character)):
        return None
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda f: (f.weight != 400, "Sans" not in f.name, f.name)):
        with suppress(OSError, RuntimeError):  # A deleted font file, or a bitmap font.
            has_glyph = font_manager.get_font(font.fname).get_char_index(ord(character))
            if has_glyph and not font.name.startswith("Last Resort"):
                return font.name
    return None
