"""The benchmarks' command lines."""

import argparse
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

ONLY_OPTION = {
    "type": lambda pattern: re.compile(pattern).search,
    "default": "",
    "metavar": "REGEX",
    "help": "run the rows that match",
}
"""Parses a regular expression to a predicate on a row's name."""


def create_parser(docstring: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=docstring.splitlines()[0])


def run_parts(
    docstring: str,
    parts: Mapping[str, Callable[..., object]],
    optional_names: Collection[str] = (),
    **options: dict[str, Any],
) -> None:
    """Run the parts that the command line names, or else all but `optional_names`.

    Each of `options` gives the `add_argument` keywords of a flag, whose value every part receives.
    """
    parser = create_parser(docstring)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    for name, keywords in options.items():
        parser.add_argument(f"--{name}", **keywords)
    arguments = parser.parse_args()
    for name in arguments.parts or [name for name in parts if name not in optional_names]:
        parts[name](*(getattr(arguments, option) for option in options))
