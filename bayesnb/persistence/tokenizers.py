"""A file has the name and a digest of each custom tokenizer, and `load` is given its function."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from bayesnb._utils.records import require_format
from bayesnb.data.custom_tokenizer import CustomTokenizer, TokenizerFunction
from bayesnb.data.encoders import TextEncoder
from bayesnb.model.component import ComponentStatistics
from bayesnb.persistence.saved_model import SavedModel


class MissingTokenizerError(ValueError):
    """A model file needs a tokenizer that was not passed. `requirement` names it and its column."""

    def __init__(self, message: str, requirement: str = "") -> None:
        super().__init__(message)
        self.requirement = requirement


@dataclass(frozen=True)
class TokenizerRecord:
    column: Hashable
    name: str
    digest: str

    @classmethod
    def from_encoder(cls, encoder: TextEncoder) -> Self:
        """The digest covers the vocabulary, which the file has anyway, and no training text."""
        tokenizer, is_ordered = _get_tokenizer(encoder), encoder.tokenizer.ngram_range != (1, 1)
        if tokenizer.compute_digest((), is_ordered) != tokenizer.compute_digest((), is_ordered):
            raise ValueError(
                f"The tokenizer of column {encoder.column!r} must be deterministic for a model "
                f"file; got different results from {tokenizer.name} for the same text."
            )
        digest = tokenizer.compute_digest(encoder.vocabulary, is_ordered)
        return cls(encoder.column, tokenizer.name, digest)

    def __str__(self) -> str:
        return f"{self.name!r:.100} for column {self.column!r}"


def _get_tokenizer(encoder: TextEncoder) -> CustomTokenizer:
    assert encoder.tokenizer.custom is not None
    return encoder.tokenizer.custom


def find_custom_encoders(saved: SavedModel) -> dict[Hashable, TextEncoder]:
    """Return, by column that has a custom tokenizer, its encoder of the largest vocabulary."""
    components: list[ComponentStatistics] = [*saved.model.components]
    components += saved.statistics.components.values() if saved.statistics else ()
    roots = (component.encoder.root for component in components)
    encoders = [root for root in roots if isinstance(root, TextEncoder) and root.tokenizer.custom]
    return {e.column: e for e in sorted(encoders, key=lambda encoder: len(encoder.vocabulary))}


def find_tokenizer_column(encoders: Mapping[Hashable, TextEncoder], function: Any) -> Hashable:
    """Return a column whose tokenizer is `function`, or else is equal to it, as a copy is."""
    tokenizer = CustomTokenizer(function)
    tokenizers = {column: _get_tokenizer(encoder) for column, encoder in encoders.items()}
    columns = [column for column, candidate in tokenizers.items() if candidate.function is function]
    if columns := columns or [
        column for column, candidate in tokenizers.items() if candidate == tokenizer
    ]:
        return columns[0]
    raise ValueError(
        "A function in a saved model must be a tokenizer with which a column was fitted; got "
        f"{tokenizer.name}. Fit again, or remove it from features."
    )


def assign_tokenizers(
    records: Mapping[Hashable, TokenizerRecord], tokenizer: Any
) -> dict[Hashable, TokenizerFunction]:
    """Return the function of each record's column, from the `tokenizer` argument of `load`."""
    columns = list(records)
    if tokenizer is None or isinstance(tokenizer, Mapping):
        functions = dict(tokenizer or {})
    elif records:
        functions = dict.fromkeys(columns, tokenizer)
    else:
        raise ValueError(
            "tokenizer must be None for a model that was fitted without a custom tokenizer; got "
            f"{tokenizer!r}."
        )
    for column, function in functions.items():
        if column not in columns:
            raise ValueError(
                f"tokenizer must be keyed by the columns that have a custom tokenizer, {columns}; "
                f"got {column!r}."
            )
        if not callable(function):
            raise ValueError(
                "tokenizer must be a function, or a mapping from columns to functions; got "
                f"{function!r}."
            )
    if missing := [record for column, record in records.items() if column not in functions]:
        requirement = f"the custom tokenizer {' and '.join(map(str, missing))}"
        by_column = ", ".join(f"{column!r}: ..." for column in columns)
        raise MissingTokenizerError(
            f"The model needs {requirement}, because a model file contains no code. Call "
            f"bayesnb.load(path, tokenizer={f'{{{by_column}}}' if len(columns) > 1 else '...'}).",
            requirement,
        )
    return functions


def verify_tokenizers(records: Mapping[Hashable, TokenizerRecord], saved: SavedModel) -> None:
    """Raise ValueError unless each tokenizer of a loaded model gives the saved digest."""
    encoders = find_custom_encoders(saved)
    require_format(
        encoders.keys() == records.keys(),
        "tokenizers must have the columns whose encoders have a tokenizer",
    )
    for record in records.values():
        loaded = TokenizerRecord.from_encoder(encoders[record.column])
        if loaded.digest != record.digest:
            remedy = " For several columns, pass a mapping by column." * (len(records) > 1)
            raise ValueError(
                f"tokenizer must split text as it did when the model was saved with {record}; got "
                f"{loaded.name!r}, whose results differ. Pass the original tokenizer, or fit again."
                + remedy
            )
