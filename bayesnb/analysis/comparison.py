"""Out-of-sample comparison of the five estimates, `CalibratedNB` and baseline classifiers."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone

from bayesnb._inspection.arguments import read_table
from bayesnb._utils.atomic_write import PathLike
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.progress import show_progress, track_progress, track_stage
from bayesnb.analysis.baselines import CLASS_PRIOR, BaselineEvaluator, resolve_baselines
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.analysis.estimators import (
    Estimator,
    build_conjugate_template,
    clone_estimator,
    convert_estimator,
    reject_overridden_methods,
)
from bayesnb.analysis.evaluation import Evaluation
from bayesnb.analysis.held_out import (
    fit_estimator,
    predict_estimates,
    predict_leave_one_out,
    predict_splits,
)
from bayesnb.data.targets import find_class_index
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.model.prediction import ESTIMATES


class Comparison(Evaluation):
    """The result of `compare`.

    Attributes
    ----------
    verdict : list of str
        Three or four short sentences. The first says whether any model beats ``class_prior``.
    scores : DataFrame
        ``accuracy``, ``log_loss``, ``brier``, ``calibration_error``, ``roc_auc`` and
        ``average_precision`` of each estimate and baseline, and of ``class_prior``, which predicts
        the class frequencies. ``clipped`` counts the rows whose true class has a probability below
        1e-15, and ``zeros`` those where it is exactly 0.
    standard_errors : DataFrame
        Of ``accuracy``, ``log_loss``, ``brier`` and ``roc_auc``; cluster-robust with groups.
    differences : DataFrame
        Each score minus the predictive's, with paired standard errors in the ``_se`` columns.
    critical_value : float
        The multiple of a standard error that gives a 95% confidence interval.
    calibration : DataFrame or None
        For ``positive_label``: its ``observed`` frequency, each model's mean ``predicted``
        probability, and the calibration ``slope`` with ``slope_se``.
    best_model : str
        The label in ``scores.index`` that the verdict describes.
    per_group : DataFrame or None
        The scores of ``best_model`` within each group.
    positive_label : label or None
        The class of ``roc_auc`` and ``average_precision``; None if they are macro averages.
    confusion : DataFrame of shape (class_count, class_count)
        The predictive's row counts by true class (index) and predicted class (columns).
    per_class : DataFrame of shape (class_count, 4)
        The predictive's ``precision``, ``recall``, ``f1`` and count of ``rows``.
    disagreements : DataFrame
        The ten rows where the five estimates differ most.
    least_certain : DataFrame
        The ten rows of highest predictive entropy, with 90% credible intervals.
    findings : list of str
        The verdict, followed by details and by notes on the method.
    model : BayesianNB, CalibratedNB or SampledNB
        The estimator of the five estimates, fitted on all training rows.
    calibrated : CalibratedNB or None
        Fitted on all training rows; None with ``calibrated=False``.
    """

    def to_html(self, path: PathLike, title: str | None = None) -> None:
        """Write a self-contained HTML report.

        The report opens with the verdict. It adds ROC, precision-recall and calibration curves,
        learning curves, a prior sweep, assumption checks and feature relevance.
        It omits words that occur in fewer than five training rows.

        Parameters
        ----------
        path : str or path-like
            The output file, which is replaced atomically.
        title : str, optional
            The page title.
        """
        from bayesnb.analysis.report import write_report  # Imports matplotlib and Jinja.

        with show_progress("writing the report"):
            write_report(self, path, title)


def compare(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    model: Estimator | SampledNB | None = None,
    features: Any = None,
    baselines: Any = (),
    calibrated: bool = True,
    groups: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    positive_label: Any = None,
    groups_test: Any = None,
    sample_weight_test: Any = None,
) -> Comparison:
    """Score the five estimates and any baselines on a test set or by cross-validation.

    By default a `BayesianNB` is scored by exact leave-one-out, and baselines and the estimates of a
    `CalibratedNB` by stratified 10-fold cross-validation. With ``cv`` or ``groups``, every model is
    refitted on the same splits. Scores pool the predictions of all splits.

    Parameters
    ----------
    X : table of shape (row_count, column_count)
        Training data in any in-memory format that `BayesianNB.fit` accepts.
    y : array-like of shape (row_count,)
        Class labels.
    X_test, y_test : optional
        A test set, in the formats of ``X`` and ``y``.
    model : BayesianNB, CalibratedNB or SampledNB, optional
        The estimator whose estimates are scored. A clone is fitted. A `SampledNB` is scored as it
        is, so it requires a test set, and ``X`` and ``y`` are its training rows.
    features : family or mapping, optional
        Shorthand for ``model=BayesianNB(features)``.
    baselines : list or mapping, default=()
        "logistic", "knn", "complement_nb", "gradient_boosting" or scikit-learn classifiers. A
        pipeline receives ``X`` unchanged. Other classifiers receive the model's columns with mean
        imputation, one-hot categories and tf-idf text.
    calibrated : bool, default=True
        Whether to also score a `CalibratedNB` with the same parameters. Under leave-one-out its
        weights are cross-fitted.
    groups : array-like of shape (row_count,), optional
        Each row's site, patient or other cluster. Standard errors are cluster-robust, and without
        ``cv`` there are up to 10 folds of whole groups. Copied rows always count as a group.
    cv : int, splitter or iterable of (train, test) indices, optional
        The splits, as in scikit-learn. An integer gives stratified folds that divide no group. A
        row may be tested in any number of splits.
    sample_weight : array-like of shape (row_count,), optional
        Weights of the rows in fitting and in scoring. Rows of weight 0 are dropped.
    positive_label : label, optional
        The class whose ROC AUC, average precision and calibration are scored against the rest. The
        default is the rarer of two classes. For more classes, ROC AUC and average precision default
        to the unweighted mean over the classes (macro one-vs-rest).
    groups_test, sample_weight_test : array-like of shape (test_row_count,), optional
        The groups and weights of the test set.

    Returns
    -------
    comparison : Comparison
        Scores, paired differences, confusion matrices and findings.
    """
    baselines = resolve_baselines(baselines)
    sampled = model if isinstance(model, SampledNB) and X_test is not None else None
    if sampled is not None and features is None:
        template: Estimator = build_conjugate_template(sampled, read_table(X, sampled))
    else:
        template = clone_estimator(model, features)
    reject_overridden_methods(template, "compare")
    with show_progress("comparing"):
        with track_stage(0, 0.02):
            context = AnalysisContext.from_data(X, y, template, groups, sample_weight, cv)
        test_rows = context.read_test_rows(X_test, y_test, sample_weight_test, groups_test)
        positive_index = _resolve_positive_index(context.rows, positive_label)
        if sampled is not None and not np.array_equal(sampled.classes_, context.rows.classes):
            raise ValueError(
                f"y must have the classes of model, {sampled.classes_.tolist()}; got "
                f"{context.rows.classes.tolist()}. Pass the rows that it was fitted on."
            )
        return _run_comparison(context, test_rows, sampled, baselines, calibrated, positive_index)


def _run_comparison(
    context: AnalysisContext,
    test_rows: LabeledRows | None,
    sampled: SampledNB | None,
    baselines: dict[str, Any],
    has_calibrated: bool,
    positive_index: int | None,
) -> Comparison:
    scored_rows = test_rows or _select_scored_rows(context)
    shape = len(ESTIMATES) + 2 + len(baselines), len(scored_rows), len(scored_rows.classes)
    byte_count = 8 * (1.5 * np.prod(shape, dtype=float) + 2 * len(scored_rows.classes) ** 2)
    check_available_memory(byte_count, f"{shape} probabilities", "Compare on a smaller test set.")
    calibrated = None
    if has_calibrated or not context.is_conjugate:
        with track_stage(0.02, 0.2):
            calibrated = _fit_calibrated(context)
    model = sampled or (context.model if context.is_conjugate else calibrated)
    assert model is not None
    with track_stage(0.2, 0.3):
        estimates = _predict_estimates(model, context, test_rows)
    probabilities: dict[str, np.ndarray] = dict(zip(ESTIMATES, estimates, strict=True))
    if has_calibrated and calibrated is not None:
        with track_stage(0.3, 0.7 if baselines else 1):
            probabilities["calibrated"] = (
                probabilities["predictive"]
                if calibrated is model and context.has_splits
                else _predict_calibrated(calibrated, context, test_rows)
            )
    evaluator = BaselineEvaluator(context, test_rows, keeps_classes=context.is_leave_one_out)
    with track_stage(0.7 if baselines else 1, 1):
        for name, baseline in track_progress(baselines.items(), len(baselines)):
            probabilities[name] = evaluator.predict_probabilities(name, baseline)
        probabilities[CLASS_PRIOR] = evaluator.predict_probabilities(CLASS_PRIOR, CLASS_PRIOR)
    return Comparison(
        context=context,
        scored_rows=scored_rows,
        has_test_set=test_rows is not None,
        probabilities_by_name={
            name: scored_rows.pad_probabilities(values) for name, values in probabilities.items()
        },
        baselines=baselines,
        positive_index=positive_index,
        calibrated=calibrated if has_calibrated else None,
        model=model,
    )


def _resolve_positive_index(rows: LabeledRows, positive_label: Any) -> int | None:
    if positive_label is not None:
        return find_class_index(positive_label, rows.classes, "positive_label")
    if len(rows.classes) > 2:
        return None
    totals: list[Any] = np.bincount(rows.class_indices, rows.weights).tolist()
    if math.isclose(*totals):  # The weights balance the classes.
        totals = np.bincount(rows.class_indices).tolist()
    return 0 if totals[0] < totals[1] else 1


def _select_scored_rows(context: AnalysisContext) -> LabeledRows:
    """Return the training rows, each as many times as it is tested."""
    row_indices = context.cross_validation.row_indices
    is_partition = np.array_equal(row_indices, np.arange(len(context.rows)))
    return context.rows if is_partition else context.rows.select_rows(row_indices)


def _fit_calibrated(context: AnalysisContext) -> CalibratedNB:
    template = context.template
    model = convert_estimator(template, CalibratedNB) if context.is_conjugate else clone(template)
    return fit_estimator(model, context.rows.table, context.rows)


def _predict_estimates(
    model: Estimator | SampledNB, context: AnalysisContext, test_rows: LabeledRows | None
) -> list[np.ndarray]:
    if test_rows is not None:
        return predict_estimates(model, test_rows.table)
    return predict_leave_one_out(context) if context.is_leave_one_out else predict_splits(context)


def _predict_calibrated(
    model: CalibratedNB, context: AnalysisContext, test_rows: LabeledRows | None
) -> np.ndarray:
    rows = context.rows
    if test_rows is not None:
        return model.predict_proba(test_rows.table)
    if context.has_splits:
        return predict_splits(context.replace_template(clone(model)), ["predictive"])[0]
    return model.loo_proba(rows.table, rows.labels, rows.weights if rows.is_weighted else None)
