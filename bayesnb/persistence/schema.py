"""The JSON objects of format version 2. Arrays are member names, and `Any` is an encoded value."""

from typing import Any

from msgspec import Struct

from bayesnb.data.schema import Layout

FORMAT_NAME, FORMAT_VERSION = "bayesnb model", 2
type ArrayNames = dict[str, str]


class Entry(Struct, forbid_unknown_fields=True):
    """A registered kind of family, encoder or combination."""

    kind: str
    options: dict[str, Any]
    arrays: ArrayNames = {}
    source: int | None = None
    """For a derived encoder, the index of an earlier encoder."""


class ComponentEntry(Struct, forbid_unknown_fields=True):
    name: str
    family: Entry
    encoder: int
    statistics: ArrayNames
    is_inferred: bool
    reason: str
    prior: ArrayNames = {}
    unobserved_mask: str | None = None


class ModelEntry(Struct, forbid_unknown_fields=True):
    class_prior: ArrayNames
    components: list[ComponentEntry]
    dropped_columns: list[tuple[Any, str]]
    combination: Entry


class StatisticsEntry(Struct, forbid_unknown_fields=True):
    components: list[ComponentEntry]
    dropped_columns: list[tuple[Any, str]]
    integer_summaries: list[tuple[Any, int, str]]
    has_declared_classes: bool


class TokenizerEntry(Struct, forbid_unknown_fields=True):
    column: Any
    name: str
    digest: str


class Header(Struct, forbid_unknown_fields=True):
    format: str
    version: int
    estimator: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]
    classes: Any
    columns: Any
    has_column_names: bool
    encoders: list[Entry]
    model: ModelEntry
    conjugate_model: ModelEntry | None
    statistics: StatisticsEntry | None
    layout: Layout | None = None
    column_types: Any = ()
    imputation_model: ModelEntry | None = None
    tokenizers: list[TokenizerEntry] = []
