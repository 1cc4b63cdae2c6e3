"""`bayesnb show`."""

from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import pandas as pd

from bayesnb._utils.formatting import format_list
from bayesnb.cli.io.header import resolve_names
from bayesnb.cli.model_info import get_conjugate_model, get_used_columns
from bayesnb.cli.overview import format_overview
from bayesnb.cli.paths import load_model, validate_paths
from bayesnb.cli.terminal import format_table, print_output

_WORDS_PER_CLASS, _MAX_ROW_COUNT, _MAX_GROUP_COUNT = 10, 400, 30


def run_command(arguments: Namespace) -> None:
    validate_paths(None, [arguments.model])
    model, column = load_model(arguments.model), arguments.column
    print_output(_format_model(model) if column is None else _format_parameters(model, column))


def _format_model(model: Any) -> str:
    if (counts := getattr(model, "group_counts_", None)) is None:
        return format_overview(model)
    description = model.describe().query("not pooled and family not in ('drop', 'group')")
    sentence = (
        f"Parameters are partially pooled over {len(counts):,} values of {counts.index.name!r}."
    )
    if len(description):
        sentence += f" All groups share those of {format_list(description.index.tolist())}."
    table = counts.rename(columns=lambda label: f"rows of {label}")
    table.insert(0, "group", counts.index.astype(object))
    return "\n\n".join([format_overview(model), sentence, format_table(table, _MAX_GROUP_COUNT)])


def _format_parameters(model: Any, requested_column: str) -> str:
    conjugate = get_conjugate_model(model)
    descriptions = model.describe()
    names = list(map(str, descriptions.index))
    index = names.index(resolve_names([requested_column], names)[0])
    column, description = descriptions.index.tolist()[index], descriptions.iloc[index]
    if description["family"] == "drop":
        return f"The model does not use {column!r}: {description['reason']}."
    if column not in get_used_columns(conjugate):
        return f"The model uses only whether {column!r} is missing: {description['reason']}."
    if get_used_columns(model)[column].is_text and len(model.classes_) > 1:
        title = "The most discriminative words, as log ratios to the other classes"
        table = _build_word_table(conjugate, column)
    else:
        is_sampled = hasattr(model, "tree_")
        title = "The estimates from the draws" if is_sampled else "The conjugate model's estimates"
        table = conjugate.parameters(column).dropna(axis=1, how="all")
        if not get_used_columns(conjugate)[column].has_indicator:
            table = table.drop(columns="feature")
    family = description["family"]
    if column == getattr(model, "group_column_", None):
        family, title = "the group column", "The class probabilities"
    return (
        f"{column!r} is {family}. {title}, with 90% credible intervals:\n\n"
        f"{format_table(table, _MAX_ROW_COUNT)}"
    )


def _build_word_table(model: Any, column: Hashable) -> pd.DataFrame:
    from bayesnb.analysis import telling_words

    labels = model.classes_[: _MAX_ROW_COUNT // _WORDS_PER_CLASS]
    tables = {k: telling_words(model, k, column=column).head(_WORDS_PER_CLASS) for k in labels}
    return pd.concat(tables, names=["class"]).reset_index()
