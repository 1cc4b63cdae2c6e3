"""Baseline classifiers, evaluated on the same rows as naive Bayes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from bayesnb._utils.memory import check_available_memory
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.analysis.cross_validation import Split
from bayesnb.analysis.design_matrix import DesignBlock, Encoding, build_design_matrices
from bayesnb.analysis.splits import InsufficientRowsError, permute_stratified, split_rows
from bayesnb.data.targets import get_class_indices
from bayesnb.estimators.predictor import Predictor
from bayesnb.model.prediction import ESTIMATES

CLASS_PRIOR = "class_prior"
"""The baseline that ignores X, and predicts the class frequencies of the training rows."""
MAX_KNN_ROW_COUNT = 20_000
"""Limit on the training rows of "knn", whose run time is otherwise quadratic."""
BUILTIN_ENCODINGS: dict[str, Encoding] = {
    "logistic": "standardized",
    "knn": "standardized",
    "complement_nb": "non_negative",
    "gradient_boosting": "tree",
}
_RESERVED_NAMES = *ESTIMATES, "calibrated", CLASS_PRIOR
_MIN_EARLY_STOPPING_ROWS = 100
_EARLY_STOPPING_FRACTION = 0.15


class BaselineError(ValueError):
    """A baseline cannot be fitted to the training rows of a split."""


def resolve_baselines(baselines: Any) -> dict[str, Any]:
    """Return baselines by unique name, from one baseline, a list or a mapping."""
    if isinstance(baselines, Mapping):
        items = [(str(name), baseline) for name, baseline in baselines.items()]
    else:
        baselines = baselines if isinstance(baselines, list | tuple) else [baselines]
        items = [(b if isinstance(b, str) else type(b).__name__, b) for b in baselines]
    resolved: dict[str, Any] = {}
    for name, baseline in items:
        is_builtin = isinstance(baseline, str) and baseline in BUILTIN_ENCODINGS
        if not (is_builtin or (isinstance(baseline, BaseEstimator) and is_classifier(baseline))):
            raise ValueError(
                f"baselines must contain {', '.join(map(repr, BUILTIN_ENCODINGS))} or scikit-learn "
                f"classifiers; got {baseline!r}."
            )
        unique_name, suffix = name, 1
        while unique_name in resolved or unique_name in _RESERVED_NAMES:
            suffix += 1
            unique_name = f"{name} {suffix}"
        resolved[unique_name] = baseline
    return resolved


def has_predict_proba(baseline: Any) -> bool:
    return isinstance(baseline, str) or hasattr(baseline, "predict_proba")


def accepts_weights(baseline: Any) -> bool:
    if isinstance(baseline, str):
        return baseline != "knn"
    return _find_fit_parameter(baseline, "sample_weight") is not None


@dataclass(frozen=True)
class BaselineEvaluator:
    """Fits baselines to training rows, and predicts other training rows or the test rows."""

    context: AnalysisContext
    test_rows: LabeledRows | None
    keeps_classes: bool = False
    """Whether the class prior counts one row for an absent class. Leave-one-out keeps every class,
    and must not beat the class prior only by avoiding its clipped zeros."""

    def predict_probabilities(self, name: str, baseline: Any) -> np.ndarray:
        """Predict the test rows, or without them the training rows by cross-validation."""
        if self.test_rows is None:
            predict_split = partial(self.predict_split, name, baseline)
            return self.context.cross_validation.collect_predictions(predict_split)
        split = Split(np.arange(len(self.context.rows)), np.arange(len(self.test_rows)))
        return self.predict_split(name, baseline, split)

    def predict_split(self, name: str, baseline: Any, split: Split) -> np.ndarray:
        """Return probabilities; they are one-hot for a classifier without ``predict_proba``.

        The test indices refer to `test_rows` if there are any, and else to the training rows.
        """
        rows = self.context.rows
        train_indices, class_count = split.train_indices, len(rows.classes)
        totals = np.bincount(
            rows.class_indices[train_indices], rows.weights[train_indices], class_count
        )
        if baseline == CLASS_PRIOR and self.keeps_classes:
            totals[totals == 0] = rows.weights.min()
        has_features = _has_own_encoding(baseline) or self.context.components
        if baseline != CLASS_PRIOR and has_features and np.count_nonzero(totals) > 1:
            try:
                if (probabilities := self._fit_and_predict(baseline, split)) is not None:
                    return probabilities
            except ValueError as error:
                raise BaselineError(f"The baseline {name!r} failed: {error}") from error
        return np.tile(totals / totals.sum(), (len(split.test_indices), 1))

    @cached_property
    def _design_blocks(self) -> list[DesignBlock]:
        tables = [rows.table for rows in (self.context.rows, self.test_rows) if rows is not None]
        # A text's statistics have every word; the model has those that min_df selects in all rows.
        sources = self.context.model.statistics_.resolved.components
        components = (sources[c.name] if c.info.is_text else c for c in self.context.components)
        return [DesignBlock.from_component(component, tables) for component in components]

    def _fit_and_predict(self, baseline: Any, split: Split) -> np.ndarray | None:
        """Return None if the training rows have no feature."""
        rows, (train_indices, test_indices) = self.context.rows, split
        if baseline == "knn" and len(train_indices) > MAX_KNN_ROW_COUNT:
            class_indices = rows.class_indices[train_indices]
            order = permute_stratified(class_indices, 1, self.context.create_rng())
            train_indices = train_indices[order[:MAX_KNN_ROW_COUNT]]
        X_train, X_test = self._prepare_inputs(baseline, Split(train_indices, test_indices))
        if not _has_own_encoding(baseline) and not X_train.shape[1]:
            return None
        # Parameters such as class_weight refer to labels, so those are encoded only if necessary.
        classes = rows.classes
        has_object_labels = classes.dtype == object and not isinstance(classes[0], str)
        labels = np.arange(len(classes)) if has_object_labels else classes
        y_train = labels[rows.class_indices[train_indices]]
        seed = self.context.model.resolve_seed()
        classifier = _create_classifier(baseline, len(train_indices), seed)
        if baseline == "gradient_boosting":
            self._fit_with_early_stopping(classifier, X_train, y_train, train_indices)
        else:
            classifier.fit(
                X_train, y_train, **self._build_fit_parameters(classifier, train_indices)
            )
        probabilities = np.zeros((len(test_indices), len(classes)))
        if has_predict_proba(baseline):
            column_indices = get_class_indices(classifier.classes_, labels)
            probabilities[:, column_indices] = classifier.predict_proba(X_test)
        else:
            predicted_indices = get_class_indices(classifier.predict(X_test), labels)
            probabilities[np.arange(len(test_indices)), predicted_indices] = 1
        return probabilities

    def _prepare_inputs(self, baseline: Any, split: Split) -> tuple[Any, Any]:
        rows, (train_indices, test_indices) = self.context.rows, split
        if _has_own_encoding(baseline):
            test_rows = (self.test_rows or rows).select_rows(test_indices)
            return rows.select_rows(train_indices).original_input, test_rows.original_input
        if self.test_rows is not None:  # In the design blocks they follow the training rows.
            split = Split(train_indices, len(rows) + test_indices)
        is_builtin = isinstance(baseline, str)
        encoding = BUILTIN_ENCODINGS[baseline] if is_builtin else "imputed"
        X_train, X_test = build_design_matrices(
            self._design_blocks, split, encoding, rows.class_indices[train_indices]
        )
        if sparse.issparse(X_train) and not (is_builtin or get_tags(baseline).input_tags.sparse):
            shape = len(train_indices) + len(test_indices), X_train.shape[1]
            description = f"A dense {shape} matrix for {type(baseline).__name__}"
            remedy = "Choose a baseline that accepts sparse input."
            check_available_memory(3 * 8 * np.prod(shape, dtype=float), description, remedy)
            return X_train.toarray(), X_test.toarray()
        return X_train, X_test

    def _build_fit_parameters(self, classifier: Any, train_indices: np.ndarray) -> dict[str, Any]:
        rows, parameters = self.context.rows, {}
        if rows.is_weighted and (name := _find_fit_parameter(classifier, "sample_weight")):
            parameters[name] = rows.weights[train_indices]
        if rows.groups is not None and (name := _find_fit_parameter(classifier, "groups")):
            groups = rows.groups[train_indices]
            if (groups != groups[0]).any():
                parameters[name] = groups
        return parameters

    def _fit_with_early_stopping(
        self, classifier: Any, X: np.ndarray, y: np.ndarray, train_indices: np.ndarray
    ) -> None:
        """Stop by the loss on whole held-out groups. scikit-learn's own split would divide them."""
        context, row_count = self.context, len(train_indices)
        class_indices = context.rows.class_indices[train_indices]
        weights = context.rows.weights[train_indices] if context.rows.is_weighted else None
        groups = None if context.group_indices is None else context.group_indices[train_indices]
        fit_indices, stop_indices = np.arange(row_count), np.arange(0)
        if row_count >= _MIN_EARLY_STOPPING_ROWS:
            counts = [int(_EARLY_STOPPING_FRACTION * row_count)]
            with suppress(InsufficientRowsError):
                first, second = split_rows(class_indices, groups, counts, 1, context.create_rng())
                if np.isin(class_indices[second], class_indices[first]).all():
                    fit_indices, stop_indices = first, second
        parameters = {}
        if weights is not None:
            parameters["sample_weight"] = weights[fit_indices]
        if len(stop_indices):
            classifier.set_params(early_stopping=True)
            parameters |= {"X_val": X[stop_indices], "y_val": y[stop_indices]}
            if weights is not None:
                parameters["sample_weight_val"] = weights[stop_indices]
        classifier.fit(X[fit_indices], y[fit_indices], **parameters)


def _find_fit_parameter(classifier: Any, name: str) -> str | None:
    """Return the keyword under which ``fit`` accepts ``name``; None if it does not."""
    if has_fit_parameter(classifier, name):
        return name
    if hasattr(classifier, "steps"):
        step_name, step = classifier.steps[-1]
        inner_name = _find_fit_parameter(step, name)
        return inner_name and f"{step_name}__{inner_name}"
    if hasattr(classifier, "refit") and hasattr(classifier, "estimator"):  # A parameter search.
        if name == "groups":
            return name if "Group" in type(classifier.cv).__name__ else None
        return _find_fit_parameter(classifier.estimator, name)
    return None


def _has_own_encoding(baseline: Any) -> bool:
    """Return whether ``baseline`` is a pipeline or a bayesnb model, or wraps one."""
    if hasattr(baseline, "steps") or isinstance(baseline, Predictor):
        return True
    wrapped = getattr(baseline, "estimator", None)
    return wrapped is not None and _has_own_encoding(wrapped)


def _create_classifier(baseline: Any, row_count: int, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import ComplementNB
    from sklearn.neighbors import KNeighborsClassifier

    if baseline == "logistic":
        return LogisticRegression(max_iter=1000)
    if baseline == "knn":
        return KNeighborsClassifier(min(5, row_count))
    if baseline == "complement_nb":
        return ComplementNB()
    if baseline == "gradient_boosting":
        # The default of 255 bins takes twice as long on wide tables, for the same log loss.
        return HistGradientBoostingClassifier(max_bins=63, early_stopping=False, random_state=seed)
    classifier = clone(baseline)
    unset_names = (name for name, value in classifier.get_params().items() if value is None)
    return classifier.set_params(**{n: seed for n in unset_names if n.endswith("random_state")})
