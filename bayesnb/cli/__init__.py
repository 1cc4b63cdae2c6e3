"""The `bayesnb` command."""

from bayesnb.cli.entry_point import main

__all__ = ["main"]
