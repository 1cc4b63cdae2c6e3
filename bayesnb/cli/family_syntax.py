"""Parse the families of --set expressions and of TOML files. No input is evaluated as code.

family  = name [ "(" [ option { "," option } ] ")" ]
option  = name "=" value, or Hurdle's inner family
value   = number | true | false | none | word | quoted string | family | list | mapping
list    = "[" values "]" or "(" values ")"
mapping = "{" key ":" value { "," key ":" value } "}"
"""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bayesnb.cli.io.base import format_values

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[()\[\]{},:=]|[^\s()\[\]{},:="'][^()\[\]{},:=]*)\s*""")
_CALL_START = re.compile(r"=\s*[A-Za-z_]\w*\s*\(")
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_KEYWORDS = {"true": True, "false": False, "none": None}
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_MAX_DEPTH = 8
LABEL_OPTIONS = "parent", "categories", "vocabulary", "stop_words"
"""Their values name columns, cells or words, so they stay as they were written."""


@dataclass(frozen=True)
class FamilyCall:
    """A family's name and options as they were written. The keys of mappings are strings."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)


def parse_assignment(argument: str) -> tuple[str, FamilyCall]:
    """Split a --set argument into its columns and its family. Column names may contain =."""
    names, _, expression = argument.rpartition("=")
    match = _CALL_START.search(argument)
    # In "a=f(x)=binned", the brackets are part of a column's name.
    if match and not (names.endswith(")") and names.count("(") == names.count(")")):
        names = argument[: match.start()]
        call = _Parser(argument[match.start() + 1 :]).parse_expression()
    else:
        name, has_parent, parent = expression.partition(":")
        call = FamilyCall(name.strip(), {"parent": parent} if has_parent else {})
    if not names:
        raise ValueError(
            "--set must be COLUMN=FAMILY, such as age=binned or 'age=binned(bins=5)'; got "
            f"{argument!r}."
        )
    return names, call


class _Parser:
    def __init__(self, expression: str) -> None:
        self._expression, self._position = expression, 0

    def parse_expression(self) -> FamilyCall:
        call = self._parse_value(0, False)
        if self._position < len(self._expression):
            raise self._build_error("nothing")
        return call

    def _build_error(self, expected: str) -> ValueError:
        parsed, rest = self._expression[: self._position], self._expression[self._position :]
        return ValueError(
            f"The family {parsed[-200:]!r} must continue with {expected}; got "
            f"{repr(rest[:30]) if rest else 'nothing'}. Quote a value that contains punctuation."
        )

    def _peek_token(self) -> str:
        match = _TOKEN.match(self._expression, self._position)
        return match[1].rstrip() if match else ""

    def _accept_token(self, token: str) -> bool:
        match = _TOKEN.match(self._expression, self._position)
        if match and match[1].rstrip() == token:
            self._position = match.end()
            return True
        return False

    def _parse_word(self) -> str:
        if (token := self._peek_token()) in ("", *"()[]{},:="):
            raise self._build_error("a name or a value")
        self._accept_token(token)
        return token

    def _parse_items(self, opening: str, parse_item: Callable[[], Any]) -> list[Any]:
        items, closing = [], _CLOSING_BRACKETS[opening]
        while not self._accept_token(closing):
            items.append(parse_item())
            if not self._accept_token(",") and self._peek_token() != closing:
                raise self._build_error(f"',' or {closing!r}")
        return items

    def _parse_option(self, family_name: str, depth: int) -> tuple[str, Any]:
        start, name = self._position, self._parse_word()
        if not self._accept_token("="):
            self._position, name = start, "family"
            if family_name.lower() != "hurdle":
                raise self._build_error("OPTION=VALUE")
        return name, self._parse_value(depth, name in LABEL_OPTIONS)

    def _parse_entry(self, depth: int) -> tuple[str, Any]:
        key = _remove_quotes(self._parse_word())
        if not self._accept_token(":"):
            raise self._build_error("':'")
        return key, self._parse_value(depth, False)

    def _parse_pairs(self, opening: str, parse_pair: Callable[[], Any]) -> dict[str, Any]:
        pairs = self._parse_items(opening, parse_pair)
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError(
                f"The family {self._expression[:200]!r} must name each option or key once; got "
                f"{format_values([key for key, _ in pairs])}."
            )
        return mapping

    def _parse_value(self, depth: int, is_label: bool) -> Any:
        if depth > _MAX_DEPTH:
            raise self._build_error(f"at most {_MAX_DEPTH} levels of brackets")
        for opening in "([":
            if self._accept_token(opening):
                return self._parse_items(opening, lambda: self._parse_value(depth + 1, is_label))
        if self._accept_token("{"):
            return self._parse_pairs("{", lambda: self._parse_entry(depth + 1))
        word = self._parse_word()
        if self._accept_token("("):
            options = self._parse_pairs("(", lambda: self._parse_option(word, depth + 1))
            return FamilyCall(word, options)
        return _remove_quotes(word) if is_label else parse_scalar(word)


def _remove_quotes(token: str) -> str:
    return token[1:-1] if token[:1] in ('"', "'") else token


def parse_scalar(token: str) -> Any:
    """Return a number, a boolean, None or a string. 007 is a string."""
    if _NUMBER.fullmatch(token):
        return int(token) if token.lstrip("+-").isdecimal() else float(token)
    return _KEYWORDS.get(token.lower(), _remove_quotes(token))


def read_family_file(path: str) -> list[tuple[str, FamilyCall]]:
    """Return the columns and the family of each entry of a TOML file's `features` table."""
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"--config {path!r} must be TOML in UTF-8: {error}.") from None
    if list(content) != ["features"] or not isinstance(content["features"], dict):
        raise ValueError(
            f"--config {path!r} must contain the table [features] and nothing else; got "
            f"{format_values(list(content)) if content else 'an empty file'}."
        )
    return [
        (names, _read_entry(entry, f"--config {path!r}: features.{names}"))
        for names, entry in content["features"].items()
    ]


def _read_entry(entry: Any, location: str) -> FamilyCall:
    if isinstance(entry, str):
        return parse_assignment(f"*={entry}")[1]
    if not isinstance(entry, Mapping) or not isinstance(entry.get("family"), str):
        raise ValueError(
            f'{location} must be a family, such as "binned", or a table with the key family; got '
            f"{entry!r:.80}. Quote a column name that contains a dot."
        )
    call = _read_entry(entry["family"], location)
    options = {name: value for name, value in entry.items() if name != "family"}
    if "nonzero" in options:  # The key family is taken, so Hurdle's argument has another.
        options["family"] = _read_entry(options.pop("nonzero"), f"{location}.nonzero")
    if repeated := call.options.keys() & options.keys():
        raise ValueError(f"{location} must name each option once; got {min(repeated)!r} twice.")
    return FamilyCall(call.name, call.options | options)
