"""Learning curves: the five estimates and any baselines on subsamples of increasing size."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from bayesnb._utils.progress import show_progress, track_progress
from bayesnb.analysis.baselines import (
    CLASS_PRIOR,
    BaselineError,
    BaselineEvaluator,
    has_predict_proba,
    resolve_baselines,
)
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.analysis.cross_validation import Split
from bayesnb.analysis.curve_results import LearningCurves
from bayesnb.analysis.estimators import Estimator, clone_estimator
from bayesnb.analysis.held_out import fit_subset
from bayesnb.analysis.metrics import SCORE_NAMES, compute_row_scores
from bayesnb.analysis.sampling_design import (
    SamplingDesign,
)
from bayesnb.analysis.splits import InsufficientRowsError, permute_stratified, split_rows
from bayesnb.model.prediction import ESTIMATES

type RowScores = dict[str, dict[str, np.ndarray]]
"""Each test row's scores, by model and score."""
_MIN_ROWS_PER_CLASS = 2
_DEFAULT_SIZE_COUNT = 7
_MAX_DEFAULT_SIZE = 20_000
_HELD_OUT_FRACTION = 0.3
_MAX_HELD_OUT_ROWS = 1000


def learning_curves(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    model: Estimator | None = None,
    features: Any = None,
    sizes: Any = None,
    repeats: int = 10,
    groups: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    baselines: Any = (),
    sample_weight_test: Any = None,
) -> LearningCurves:
    """Score the five estimates and any baselines on stratified subsamples of increasing size.

    Families are inferred once, from all rows. Parameters, data-scaled priors and bin edges come
    from each subsample alone.

    Parameters
    ----------
    X : table of shape (row_count, column_count)
        Training data in any in-memory format that `BayesianNB.fit` accepts.
    y : array-like of shape (row_count,)
        Class labels.
    X_test, y_test : optional
        A test set. Without one, ``cv`` or ``groups``, each repeat holds out 30% of the rows, at
        most 1,000 (fewer with more than 20 classes).
    model : BayesianNB or CalibratedNB, optional
        The estimator to score. A clone is fitted to each subsample.
    features : family or mapping, optional
        Shorthand for ``model=BayesianNB(features)``.
    sizes : array-like of int, optional
        Numbers of training rows. The default is a geometric sequence of seven sizes, from two
        rows per class to at most 20,000 rows.
    repeats : int, default=10
        Number of subsamples of each size. Splits from ``cv`` or ``groups`` have one each instead.
    groups, cv, sample_weight, baselines, sample_weight_test : optional
        As for `compare`. Each split's training rows are subsampled, and its test rows are scored.
        A baseline that cannot be fitted to a small subsample has NaN scores at that size.

    Returns
    -------
    curves : LearningCurves
        The scores of every size, repeat and estimate.
    """
    check_scalar(repeats, "repeats", Integral, min_val=1)
    baselines, template = resolve_baselines(baselines), clone_estimator(model, features)
    context = AnalysisContext.from_data(X, y, template, groups, sample_weight, cv)
    test_rows = context.read_test_rows(X_test, y_test, sample_weight_test)
    with show_progress("computing learning curves"):
        return compute_learning_curves(
            context, test_rows, sizes, repeats, baselines=baselines, is_abridged=False
        )


def compute_learning_curves(
    context: AnalysisContext,
    test_rows: LabeledRows | None,
    sizes: Any,
    repeat_count: int,
    max_default_size: int = _MAX_DEFAULT_SIZE,
    baselines: dict[str, Any] | None = None,
    is_abridged: bool = True,
) -> LearningCurves:
    """Compute `learning_curves` for validated input; ``is_abridged`` samples the splits."""
    min_size = int(np.minimum(np.bincount(context.rows.class_indices), _MIN_ROWS_PER_CLASS).sum())
    splits = _create_splits(context, test_rows, min_size, repeat_count, is_abridged)
    max_size = min(len(train_indices) for train_indices, _ in splits)
    min_size = min(min_size, max_size)
    if sizes is None:
        last_size = max(min_size, min(max_size, max_default_size))
        sizes = np.geomspace(min_size, last_size, _DEFAULT_SIZE_COUNT).round().astype(int)
    sizes = _validate_sizes(sizes, min_size, max_size)
    evaluator, records = BaselineEvaluator(context, test_rows), []
    error_records: dict[tuple[int, str], dict[str, float]] = {}
    baselines = (baselines or {}) | {CLASS_PRIOR: CLASS_PRIOR}
    scored_rows = [test_rows or context.rows.select_rows(s.test_indices) for s in splits]
    design = None
    if context.has_splits and test_rows is None:
        # Each split has the same total weight, as it has in the mean over the repeats.
        weights = np.concatenate([rows.weights / rows.weights.sum() for rows in scored_rows])
        row_indices = np.concatenate([split.test_indices for split in splits])
        design = SamplingDesign.from_labels(
            weights, context.cluster_labels[row_indices], row_indices
        )
    for size in track_progress(sizes, len(sizes)):
        runs = []
        for repeat, (split, rows) in enumerate(zip(splits, scored_rows, strict=True)):
            subsample = Split(np.sort(split.train_indices[:size]), split.test_indices)
            runs.append(_score_subsample(evaluator, baselines, subsample, rows, size == sizes[-1]))
            for name, arrays in runs[-1].items():
                means = {key: np.average(v, weights=rows.weights) for key, v in arrays.items()}
                records.append({"rows": size, "repeat": repeat, "estimate": name, **means})
        if design is not None:
            error_records |= {(size, n): _compute_cluster_errors(design, runs, n) for n in runs[0]}
    runs_table = pd.DataFrame(records).sort_values("repeat", kind="stable", ignore_index=True)
    if design is None:
        return LearningCurves(runs_table)
    index = pd.MultiIndex.from_tuples(error_records, names=["rows", "estimate"])
    errors = pd.DataFrame(list(error_records.values()), index)
    return LearningCurves(runs_table, errors, design.effective_cluster_count)


def _score_subsample(
    evaluator: BaselineEvaluator,
    baselines: dict[str, Any],
    split: Split,
    rows: LabeledRows,
    is_largest: bool,
) -> RowScores:
    estimates = fit_subset(evaluator.context, split.train_indices).predict_estimates(rows)
    scores = {
        str(name): compute_row_scores(rows.pad_probabilities(values), rows.class_indices)
        for name, values in zip(ESTIMATES, estimates, strict=True)
    }
    for name, baseline in baselines.items():
        try:
            values = rows.pad_probabilities(evaluator.predict_split(name, baseline, split))
        except BaselineError:
            if is_largest:
                raise
            scores[name] = dict.fromkeys(SCORE_NAMES, np.full(len(rows), np.nan))
        else:
            scores[name] = compute_row_scores(
                values, rows.class_indices, has_predict_proba(baseline)
            )
    return scores


def _compute_cluster_errors(
    design: SamplingDesign, runs: list[RowScores], name: str
) -> dict[str, float]:
    """Return the errors of each score, and of the log loss minus that of each reference model."""
    arrays = {key: np.concatenate([run[name][key] for run in runs]) for key in SCORE_NAMES}
    for reference in "predictive", CLASS_PRIOR:
        reference_losses = np.concatenate([run[reference]["log_loss"] for run in runs])
        arrays[reference] = arrays["log_loss"] - reference_losses
    return {key: design.compute_standard_error(values) for key, values in arrays.items()}


def _create_splits(
    context: AnalysisContext,
    test_rows: LabeledRows | None,
    min_size: int,
    repeat_count: int,
    is_abridged: bool,
) -> list[Split]:
    """Return a split for each repeat, in which every prefix of the training rows is stratified."""
    class_indices, rng = context.rows.class_indices, context.create_rng()
    row_count, class_count = len(context.rows), context.class_count
    if test_rows is not None:
        return [
            Split(
                permute_stratified(class_indices, _MIN_ROWS_PER_CLASS, rng),
                np.arange(len(test_rows)),
            )
            for _ in range(repeat_count)
        ]
    # The cost of the "averaged" estimate is proportional to rows × classes.
    max_count = int(np.clip(_MAX_HELD_OUT_ROWS * 20 // class_count, 200, _MAX_HELD_OUT_ROWS))

    def limit_rows(indices: np.ndarray) -> np.ndarray:
        return rng.permutation(indices)[:max_count] if len(indices) > max_count else indices

    if context.has_splits:
        cv = context.cross_validation
        return [
            Split(
                train[permute_stratified(class_indices[train], _MIN_ROWS_PER_CLASS, rng)],
                limit_rows(test) if is_abridged else test,
            )
            for train, test in (cv.sample_splits() if is_abridged else cv.splits)
        ]
    held_out_count = min(int(_HELD_OUT_FRACTION * row_count), max_count, row_count - min_size)
    if not held_out_count:
        raise InsufficientRowsError(
            f"learning_curves requires more than {_MIN_ROWS_PER_CLASS} rows per class; got "
            f"{row_count:,} rows in {class_count:,} classes."
        )
    pairs = (
        split_rows(class_indices, context.group_indices, [held_out_count], _MIN_ROWS_PER_CLASS, rng)
        for _ in range(repeat_count)
    )
    # Whole groups of copies can exceed the requested count.
    return [Split(train, limit_rows(test)) for train, test in pairs]


def _validate_sizes(sizes: Any, min_size: int, max_size: int) -> list[int]:
    values = sorted({check_scalar(size, "sizes", Integral) for size in np.ravel(sizes).tolist()})
    if not values or values[0] < min_size or values[-1] > max_size:
        raise ValueError(
            f"sizes must be between {min_size:,} (two rows per class) and {max_size:,} (the rows "
            f"that are not held out); got {values}."
        )
    return values
