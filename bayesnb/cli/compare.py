"""`bayesnb compare`."""

from argparse import Namespace
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import bayesnb
from bayesnb.analysis.baselines import BUILTIN_ENCODINGS
from bayesnb.cli.arguments import build_read_options
from bayesnb.cli.io.base import InputError, format_values
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.table import TableFile, open_table
from bayesnb.cli.model_info import get_used_columns
from bayesnb.cli.model_input import ModelInput
from bayesnb.cli.notes import TrainingNotes
from bayesnb.cli.overview import format_columns
from bayesnb.cli.paths import validate_paths, validate_report_output
from bayesnb.cli.row_attributes import create_time_split, read_attribute
from bayesnb.cli.terminal import format_table, print_notes, print_output, show_command_progress
from bayesnb.cli.training import TrainingData, split_target

# arviz.summary takes too long for thousands of parameters.
_MAX_PARAMETER_COUNT, _MIN_PARAMETERS_PER_CLASS, _MAX_WORD_COUNT = 48, 4, 8


def run_command(arguments: Namespace) -> None:
    if arguments.report == "-":
        raise ValueError("--report must be a file name, such as report.html; got '-'.")
    validate_paths(arguments.report, [arguments.file, arguments.test, arguments.config])
    if arguments.report:
        validate_report_output(arguments.report)
    if arguments.test and (arguments.cv or arguments.time):
        raise ValueError("--test must not be combined with --cv or --time. Pass one of them.")
    options, baselines = build_read_options(arguments), _resolve_baselines(arguments)
    with show_command_progress("comparing", arguments.quiet):
        with open_table(arguments.file, options) as file:
            option_by_column = _resolve_attribute_columns(file, arguments)
            dropped_columns = [*arguments.drop, *option_by_column]
            data = TrainingData(file, Namespace(**vars(arguments) | {"drop": dropped_columns}))
            X, y, _, groups = map(_concatenate_rows, zip(*data.read_batches(), strict=True))
            parameters = {"groups": groups} | _read_validation_parameters(file, arguments, y.index)
        model = data.settings.build_conjugate_estimator().fit(X, y)
        notes = data.build_notes(model)
        print_notes(data.get_messages(model))
        if notes.unlabeled_row_count:
            print_notes([f"Rows skipped for having no label: {notes.unlabeled_row_count:,}."])
        classes = model.classes_.tolist()
        parameters["positive_label"] = _resolve_positive_label(arguments.positive_label, classes)
        if arguments.test:
            with open_table(arguments.test, options) as file:
                X_test, y_test = _read_test_rows(file, model, notes, arguments.allow_unseen)
                parameters |= {"X_test": X_test, "y_test": y_test}
                parameters |= _read_test_attributes(file, arguments, y_test.index)
    with show_command_progress("comparing", arguments.quiet):
        comparison = bayesnb.compare(X, y, model=model, baselines=baselines, **parameters)
        if arguments.report:
            comparison.to_html(arguments.report)
    footer = [f"The report is in {arguments.report}."] if arguments.report else []
    if arguments.verbose:
        print_output(f"{comparison.to_text()}\n")
        print_output(f"Columns\n{format_columns(model, notes, option_by_column)}\n")
        print_output(_format_arviz_summary(comparison.model))
    else:
        print_output(str(comparison))
        footer.append("--verbose prints more.")
    if footer:
        print_output(" ".join(footer))


def _resolve_baselines(arguments: Namespace) -> list[str]:
    names = [name.strip() for argument in arguments.baselines for name in argument.split(",")]
    if unknown_names := [name for name in names if name not in BUILTIN_ENCODINGS]:
        raise ValueError(
            f"--baselines must be among {','.join(BUILTIN_ENCODINGS)}; got {unknown_names[0]!r}."
        )
    return list(BUILTIN_ENCODINGS if arguments.baseline else dict.fromkeys(names))


def _resolve_attribute_columns(file: TableFile, arguments: Namespace) -> dict[str, str]:
    """Return the option that names each of the columns in --weights and --time."""
    target = arguments.target or file.reader.label_column
    option_by_column = {}
    for option, name in ("--weights", arguments.weights), ("--time", arguments.time):
        if isinstance(name, str):
            [column] = file.resolve_columns([name])
            if target and [column] == file.resolve_columns([target]):
                raise ValueError(f"{option} must differ from the target; got {column!r}.")
            option_by_column[column] = option
    return option_by_column


def _read_validation_parameters(
    file: TableFile, arguments: Namespace, row_numbers: pd.Index
) -> dict[str, Any]:
    """Return the `cv` and `sample_weight` parameters of `compare`."""
    parameters = {"cv": arguments.cv}
    if arguments.weights:
        parameters["sample_weight"] = read_attribute(
            file, "--weights", arguments.weights, "number", row_numbers
        )
    if arguments.time:
        times = row_numbers
        if isinstance(arguments.time, str):
            times = read_attribute(file, "--time", arguments.time, "quantity", row_numbers)
        parameters["cv"] = create_time_split(np.asarray(times), arguments.cv)
    return parameters


def _read_test_attributes(
    file: TableFile, arguments: Namespace, row_numbers: pd.Index
) -> dict[str, pd.Series]:
    """Return the test rows' weights and groups, from those of the columns that `file` has."""
    parameters = {}
    for parameter, option, column, column_type in (
        ("sample_weight_test", "--weights", arguments.weights, "number"),
        ("groups_test", "--groups", arguments.groups, "text"),
    ):
        if column is None:
            continue
        try:
            file.resolve_columns([column])
        except InputError:
            print_notes([f"{file.name} has no column {column!r}, so its scores ignore {option}."])
        else:
            parameters[parameter] = read_attribute(file, option, column, column_type, row_numbers)
    return parameters


def _resolve_positive_label(text: str | None, classes: list[Any]) -> Any:
    """Return the class that `text` spells, in any case if that is unambiguous."""
    if text is None:
        return None
    for normalize in str, lambda label: str(label).strip().casefold():
        if len(matches := [c for c in classes if normalize(c) == normalize(text)]) == 1:
            return matches[0]
    expected = format_values(list(map(str, classes)))
    raise ValueError(f"--positive-label must be one of the classes {expected}; got {text!r}.")


def _concatenate_rows(parts: tuple[Any, ...]) -> Any:
    """Return the rows in file order, numbered from 1, or None if the parts are None."""
    if parts[0] is None:
        return None
    rows = pd.concat(parts).sort_index()
    return rows.set_axis(pd.Index(rows.index + 1, name="row"))


def _read_test_rows(
    file: TableFile, model: Any, notes: TrainingNotes, allow_unseen: bool
) -> Iterable[Any]:
    """Return X and y, read as the training file was."""
    model_input, [target] = ModelInput(model, notes, file), file.resolve_columns([notes.target])
    file.add_missing_tokens(target, notes.column_missing_tokens.get(notes.target, ()))
    target_type = notes.column_types[notes.target]
    classes = {target: model.classes_.tolist()} if target_type == "text" else {}
    converter = FrameConverter(
        file,
        model_input.column_types | {target: target_type},
        {**model_input.categories, **classes},
        model_input.training_format,
    )
    batches, unlabeled_count = [], 0
    for frame, _ in converter.read_frames():
        X, y = split_target(frame, target)
        batches.append((model_input.build_features(X), y))
        unlabeled_count += len(frame) - len(y)
    if not any(len(y) for _, y in batches):
        raise InputError(f"{file.name}: No row has a label in column {target!r}.")
    if not allow_unseen:
        model_input.reject_unseen_columns()
    messages = [*file.get_notes(), *model_input.get_notes()]
    if unlabeled_count:
        messages.append(f"Rows skipped for having no label: {unlabeled_count:,}.")
    print_notes(f"{file.name}: {message}" for message in messages)
    return map(_concatenate_rows, zip(*batches, strict=True))


def _format_arviz_summary(model: Any) -> str:
    import arviz

    budget = max(_MIN_PARAMETERS_PER_CLASS, _MAX_PARAMETER_COUNT // len(model.classes_))
    class_count, word_count = _MAX_PARAMETER_COUNT // budget, min(_MAX_WORD_COUNT, budget - 1)
    budget -= 1  # The class probability.
    columns: list[Hashable] = []
    for candidates, parameter_count in _count_class_parameters(model, word_count):
        if parameter_count <= budget:
            columns += candidates
            budget -= parameter_count
    tree = model.sample(method="exact", columns=columns, words=word_count, draws=500)
    draws = tree["posterior"].to_dataset().isel({"class": slice(class_count)})
    table = arviz.summary(draws, ci_prob=0.9, round_to="none")
    for name in table.filter(like="ess").columns:
        table[name] = table[name].round()
    table = table.drop(columns=table.filter(like="mcse").columns)
    title = f"ArviZ summary of {len(table)} parameters, from exact posterior draws"
    return f"{title}\n{format_table(table.rename_axis('parameter').reset_index())}"


def _count_class_parameters(model: Any, word_count: int) -> Iterator[tuple[list[Hashable], int]]:
    """Yield selectable columns with their parameter count per class; text and counts are first."""
    infos = get_used_columns(model)
    for column, info in infos.items():
        if info.is_text:
            yield [column], word_count
        elif info.is_vocabulary and column == info.component_columns[0]:
            yield list(info.component_columns), min(word_count, len(info.component_columns))
    for column, info in infos.items():
        if not info.is_vocabulary:
            yield [column], info.parameter_count
