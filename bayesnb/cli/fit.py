"""`bayesnb fit`."""

import sys
import warnings
from argparse import Namespace
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import bayesnb
from bayesnb.cli.arguments import build_read_options
from bayesnb.cli.io.table import open_table
from bayesnb.cli.notes import write_notes
from bayesnb.cli.overview import format_overview
from bayesnb.cli.paths import save_model, validate_model_output, validate_paths
from bayesnb.cli.terminal import print_notes, print_output, show_command_progress
from bayesnb.cli.training import TrainingBatch, TrainingData
from bayesnb.cli.unlabeled import ReadBatches, is_training_file, open_unlabeled

# Limits on rows × classes. A model that is refitted on the sample needs more rows.
_MAX_PROBABILITY_COUNT, _MAX_REFIT_PROBABILITY_COUNT = 2_000_000, 20_000_000


def run_command(arguments: Namespace) -> None:
    validate_paths(arguments.output, [arguments.file, arguments.config, arguments.unlabeled])
    validate_model_output(arguments.output)
    options, is_stdout = build_read_options(arguments), arguments.output == "-"
    if is_stdout and sys.stdout.isatty():
        raise ValueError("--output - requires a pipe, because a model is binary. Pass a file name.")
    messages: list[str] = []
    with (
        show_command_progress("fitting", arguments.quiet),
        open_table(arguments.file, options) as file,
    ):
        data = TrainingData(file, arguments)
        with open_unlabeled(data, arguments, messages) as unlabeled:
            model, quality = (
                _fit_plain(data, unlabeled)
                if arguments.plain
                else _fit_calibrated(data, unlabeled, not arguments.no_dependence)
            )
    notes = data.build_notes(model, quality)
    if is_training_file(arguments):
        notes = msgspec.structs.replace(notes, unlabeled_row_count=0)
    write_notes(model, notes)
    save_model(model, arguments.output)
    print_notes([*data.get_messages(model), *messages])
    print_output(format_overview(model), sys.stderr if is_stdout else sys.stdout)
    if not is_stdout:
        print_output(f"\nSaved as {arguments.output}.")


def _fit_calibrated(
    data: TrainingData, unlabeled: ReadBatches | None, dependence: bool
) -> tuple[Any, dict[str, float]]:
    indicators = data.settings.missing_indicators
    model = bayesnb.CalibratedNB(
        data.settings.features or None,
        dependence=dependence,
        missing_indicators="auto" if indicators is None else indicators,
    )
    return model.fit_batches(data.read_batches, unlabeled), {}


def _fit_plain(data: TrainingData, unlabeled: ReadBatches | None) -> tuple[Any, dict[str, float]]:
    model, batches = data.settings.build_conjugate_estimator(), data.read_batches()
    if unlabeled:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit_batches(data.read_batches, unlabeled), {}  # The overview has R-hat.
    sample = next(batches)
    model.fit(sample.X, sample.y)
    for batch in batches:
        model.partial_fit(batch.X, batch.y)
    return model, _estimate_quality(model, sample)


def _estimate_quality(model: Any, sample: TrainingBatch) -> dict[str, float]:
    """Cross-validate on `sample`, holding out each row with its copies and its group."""
    rows = _subsample_rows(sample, _MAX_PROBABILITY_COUNT // len(model.classes_))
    families = model.describe()["family"]
    if (families == "drop").all():
        # Leave-one-out would make each row's own class the rarer one.
        return _compute_metrics(model, rows.y, model.predict_proba(rows.X))
    if len(rows.y) < model.class_count_.sum():
        if rows.groups is None:
            probabilities = model.loo_proba(rows.X, rows.y)
            if np.allclose(probabilities, model.loo_proba(rows.X, rows.y, groups="copies")):
                return _compute_metrics(model, rows.y, probabilities)
        # Copies and group members outside the sample cannot be held out, so refit without them.
        rows = _subsample_rows(sample, _MAX_REFIT_PROBABILITY_COUNT // len(model.classes_))
        features = _fix_inferred_families(model, families)
        model = clone(model).set_params(features=features).fit(rows.X, rows.y)
    groups = "copies" if rows.groups is None else rows.groups
    return _compute_metrics(model, rows.y, model.loo_proba(rows.X, rows.y, groups=groups))


def _subsample_rows(batch: TrainingBatch, max_row_count: int) -> TrainingBatch:
    if len(batch.y) <= max_row_count:
        return batch
    return batch.take_rows(
        np.sort(np.random.default_rng(0).permutation(len(batch.y))[:max_row_count])
    )


def _fix_inferred_families(model: Any, families: pd.Series) -> dict[Any, Any]:
    """Return `features` under which a sample keeps the model's categorical and dropped columns."""
    features = model.features or {}
    named = {name for key in features for name in (key if isinstance(key, tuple) else [key])}
    fixed = {"Categorical": bayesnb.Categorical(), "drop": "drop", "MissingIndicator": "drop"}
    return features | {
        name: fixed[family]
        for name, family in families.items()
        if family in fixed and name not in named
    }


def _compute_metrics(model: Any, y: pd.Series, probabilities: np.ndarray) -> dict[str, float]:
    class_indices = pd.Index(model.classes_).get_indexer(y)
    true_probabilities = probabilities[np.arange(len(y)), class_indices].clip(np.finfo(float).eps)
    return {
        "accuracy": float((probabilities.argmax(axis=1) == class_indices).mean()),
        "log_loss": float(-np.log(true_probabilities).mean()),
        "rows": len(y),
    }
