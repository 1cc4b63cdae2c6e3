"""Resolve the column names in --target, --set, --drop, --groups, --keep and --missing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from bayesnb import BayesianNB, Family
from bayesnb.cli.family_building import FAMILIES, FamilyBuilder, resolve_family_name
from bayesnb.cli.family_syntax import FamilyCall, parse_assignment, read_family_file
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.parsing import expand_missing_tokens
from bayesnb.cli.io.schema_inference import INFER
from bayesnb.cli.io.table import TableFile


@dataclass(frozen=True)
class TrainingSettings:
    target: str
    group_column: str | None
    column_types: dict[str, str]
    """The requested type of each column to read, including the target and the groups."""
    family_calls: dict[Any, FamilyCall]
    """By column, or by tuple of columns."""
    dropped_columns: list[str]
    missing_indicators: list[str] | Literal["auto"] | None
    """None if --missing-indicators was not passed."""
    features: dict[Any, Family] = field(default_factory=dict)
    """The estimator's `features` parameter, which `build_features` fills."""

    def build_features(self, types: Mapping[str, str], class_labels: Collection[str]) -> Self:
        """Return the settings with families whose labels have the columns' inferred types."""
        features: dict[Any, Family] = {}
        for key, call in self.family_calls.items():
            columns_by_type: dict[str, list[str]] = {}
            is_typed = call.name == "categorical" and call.options.keys() - {"parent"}
            for column in key if isinstance(key, tuple) else [key]:
                columns_by_type.setdefault(types[column] if is_typed else "text", []).append(column)
            for value_type, columns in columns_by_type.items():
                builder = FamilyBuilder(class_labels, types[self.target], value_type)
                columns_key = columns[0] if len(columns) == 1 else tuple(columns)
                features[columns_key] = builder.build_family(call)
        return replace(self, features=features)

    def build_conjugate_estimator(self) -> BayesianNB:
        if self.missing_indicators == "auto":
            raise ValueError(
                "--missing-indicators must name columns with --plain and in compare; got 'auto'."
            )
        return BayesianNB(self.features or None, missing_indicators=self.missing_indicators)


def resolve_column_lists(file: TableFile, arguments: Iterable[str]) -> list[str]:
    """Each argument is one column name, comma-separated names, or * for all columns."""
    columns: list[str] = []
    for argument in arguments:
        try:
            columns += file.resolve_columns([argument])
        except InputError:
            columns += (
                file.columns if argument == "*" else file.resolve_columns(argument.split(","))
            )
    return list(dict.fromkeys(columns))


def is_column_token(argument: str) -> bool:
    """Return whether a --missing argument has the form COLUMNS=TOKEN."""
    return bool(argument.rpartition("=")[0])


def add_column_tokens(file: TableFile, arguments: Iterable[str], target: str | None = None) -> None:
    """Apply each --missing COLUMNS=TOKEN to `file`; * stands for all columns but `target`."""
    for argument in filter(is_column_token, arguments):
        names, _, token = argument.rpartition("=")
        for column in resolve_column_lists(file, [names]):
            if names != "*" or column != target:
                file.add_missing_tokens(column, expand_missing_tokens([token]))


def resolve_settings(
    file: TableFile,
    target: str | None,
    set_arguments: Sequence[str],
    drop_arguments: Sequence[str],
    group_column: str | None,
    indicator_arguments: Sequence[str] = (),
    config_path: str | None = None,
) -> TrainingSettings:
    if not (target := target or file.reader.label_column):
        raise ValueError(
            f"--target must name the column to predict. {file.name} has "
            f"{format_values(file.columns)}."
        )
    [target] = file.resolve_columns([target])
    dropped = resolve_column_lists(file, drop_arguments)
    if target in dropped:
        raise ValueError(f"--drop must not include the target; got {target!r}.")
    excluded = set(dropped)
    if group_column is not None:
        [group_column] = file.resolve_columns([group_column])
        if group_column == target:
            raise ValueError(f"--groups must differ from the target; got {target!r}.")
        excluded.add(group_column)
    calls, requested_types = _resolve_families(file, set_arguments, config_path, target, excluded)
    types = {name: INFER for name in (*file.columns, target) if name not in excluded}
    types |= requested_types
    if len(types) == 1:
        raise ValueError(
            f"{file.name} has no feature column besides the target {target!r}. Check --drop and "
            "--delimiter."
        )
    if group_column is not None:
        types[group_column] = "text"
    dropped = [name for name in dropped if name != group_column]
    columns = [name for name in types if name not in (target, group_column)]
    indicators = _resolve_missing_indicators(file, indicator_arguments, columns)
    return TrainingSettings(target, group_column, types, calls, dropped, indicators)


def _resolve_missing_indicators(
    file: TableFile, arguments: Sequence[str], feature_columns: list[str]
) -> list[str] | Literal["auto"] | None:
    """A column that is named auto or none takes precedence over the keyword."""
    if not arguments:
        return None
    if list(arguments) in (["auto"], ["none"]) and arguments[0] not in feature_columns:
        return "auto" if arguments[0] == "auto" else []
    named = resolve_column_lists(file, [argument for argument in arguments if argument != "*"])
    if excluded := [name for name in named if name not in feature_columns]:
        raise ValueError(
            "--missing-indicators must not name the target or a column in --drop or --groups; "
            f"got {excluded[0]!r}."
        )
    return feature_columns if "*" in arguments else named


def _resolve_families(
    file: TableFile,
    set_arguments: Sequence[str],
    config_path: str | None,
    target: str,
    excluded: set[str],
) -> tuple[dict[Any, FamilyCall], dict[str, str]]:
    """Return the families by column or columns, and the requested type of each of those columns."""
    calls: dict[Any, FamilyCall] = {}
    types: dict[str, str] = {}
    assigned = set(excluded)
    entries = [(*parse_assignment(argument), False) for argument in set_arguments]
    entries += [(*entry, True) for entry in (read_family_file(config_path) if config_path else ())]
    overridden = set(excluded)
    for names, call, is_from_file in sorted(entries, key=lambda entry: entry[0] == "*"):
        family_name = resolve_family_name(call.name)
        call = _resolve_parent(file, replace(call, name=family_name), {target, *excluded})
        FamilyBuilder().build_family(call)
        columns = resolve_column_lists(file, [names])
        if names == "*":
            columns = [name for name in columns if name not in assigned and name != target]
            columns = [name for name in columns if name != call.options.get("parent")]
        if is_from_file:
            columns = [name for name in columns if name not in overridden]
        else:
            overridden.update(columns)
        if repeated := assigned.intersection(columns):
            subject = "--config names" if is_from_file else "--set, --drop and --groups name"
            raise ValueError(f"{subject} the column {min(repeated)!r} more than once.")
        assigned.update(columns)
        types |= dict.fromkeys(columns, FAMILIES[family_name][1])
        if target in columns:
            if call != FamilyCall("categorical"):
                raise ValueError(
                    f"--set for the target {target!r} must be categorical, without options; got "
                    f"{family_name!r}."
                )
            columns.remove(target)
        if columns:
            calls[columns[0] if len(columns) == 1 else tuple(columns)] = call
    for name in file.reader.categorical_columns:
        if name not in assigned and name != target:
            calls[name] = FamilyCall("categorical")
    return calls, types


def _resolve_parent(file: TableFile, call: FamilyCall, excluded: set[str]) -> FamilyCall:
    if "parent" not in call.options:
        return call
    if call.name != "categorical":
        raise ValueError(f"--set accepts a parent only for categorical; got one for {call.name}.")
    [parent] = file.resolve_columns([str(call.options["parent"])])
    if parent in excluded:
        raise ValueError(
            "The parent in --set must not be the target or a column in --drop or --groups; got "
            f"{parent!r}."
        )
    return replace(call, options=call.options | {"parent": parent})
