"""The table of scikit-learn's meta-estimators in the manual is true."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, feature_selection, inspection, model_selection, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from bayesnb import BayesianNB, Gaussian

PAGE = (Path(__file__).parents[2] / "docs/meta-estimators.md").read_text()
CLAIMS = {
    name: [cell == "yes" for cell in re.findall(r"\w+", cells)]
    for names, cells in re.findall(r"^\| (.*?) ((?:\| (?:yes|no) ){4})\|$", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}
GRID = {"class_alpha": [1]}
WRAPPERS = {
    "Pipeline": lambda model: Pipeline([("model", model)]),
    "GridSearchCV": lambda model: model_selection.GridSearchCV(model, GRID, cv=2),
    "RandomizedSearchCV": lambda m: model_selection.RandomizedSearchCV(m, GRID, n_iter=1, cv=2),
    "CalibratedClassifierCV": lambda model: CalibratedClassifierCV(model, cv=2),
    "FixedThresholdClassifier": model_selection.FixedThresholdClassifier,
    "TunedThresholdClassifierCV": lambda model: model_selection.TunedThresholdClassifierCV(
        model, thresholds=3, cv=2
    ),
    "VotingClassifier": lambda model: ensemble.VotingClassifier([("model", model)]),
    "StackingClassifier": lambda model: ensemble.StackingClassifier([("model", model)], cv=2),
    "BaggingClassifier": lambda model: ensemble.BaggingClassifier(model, 2, random_state=0),
    "AdaBoostClassifier": lambda model: ensemble.AdaBoostClassifier(model, n_estimators=2),
    "OneVsRestClassifier": multiclass.OneVsRestClassifier,
    "OneVsOneClassifier": multiclass.OneVsOneClassifier,
    "OutputCodeClassifier": lambda model: multiclass.OutputCodeClassifier(model, random_state=0),
    "MultiOutputClassifier": MultiOutputClassifier,
    "ClassifierChain": ClassifierChain,
    "SelfTrainingClassifier": SelfTrainingClassifier,
}
LABELS = np.arange(16) % 2


def build_inputs():
    """Return X and `features` for each column of the table. Only column "x" predicts the label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(10 * LABELS), "noise": rng.normal(size=len(LABELS))})
    return [
        (frame.assign(x=np.where(LABELS, "red", "blue")), None),
        (frame.assign(noise=frame["noise"].mask(frame.index == 3)), None),
        (frame, {"x": Gaussian()}),
        ([f"text {i} is about {('cats', 'dogs')[label]}" for i, label in enumerate(LABELS)], None),
    ]


def is_result_correct(name, model, X, y):
    match name:
        case "FrozenEstimator":
            predictions = FrozenEstimator(model.fit(X, y)).fit(X, y).predict(X)
        case "cross_val_predict":
            predictions = model_selection.cross_val_predict(model, X, y, cv=2)
        case "permutation_importance":
            result = inspection.permutation_importance(model.fit(X, y), X, y, random_state=0)
            return result.importances_mean[0] > 0.2
        case "partial_dependence":
            result = inspection.partial_dependence(
                model.fit(X, y), X, [0], categorical_features=[0]
            )
            return np.ptp(result.average) > 0.5
        case "SequentialFeatureSelector":
            selector = feature_selection.SequentialFeatureSelector(model, cv=2)
            return selector.fit(X, y).get_support().tolist() == [True, False]
        case "MultiOutputClassifier" | "ClassifierChain" | "OneVsRestClassifier":
            y = np.column_stack([y, 1 - y])
            predictions = WRAPPERS[name](model).fit(X, y).predict(X)
        case "SelfTrainingClassifier":
            predictions = WRAPPERS[name](model).fit(X, [*y[:-2], -1, -1]).predict(X)
        case _:
            predictions = WRAPPERS[name](model).fit(X, y).predict(X)
    return np.array_equal(predictions, y)


@pytest.mark.parametrize("name", sorted({*CLAIMS, *WRAPPERS}))
def test_meta_estimator_accepts_documented_input(name):
    for (X, features), is_accepted in zip(build_inputs(), CLAIMS[name], strict=True):
        with nullcontext() if is_accepted else pytest.raises(ValueError):
            assert is_result_correct(name, BayesianNB(features), X, LABELS)


@pytest.mark.parametrize("selector", [feature_selection.RFE, feature_selection.SelectFromModel])
def test_selectors_by_importance_raise(selector):
    X, _ = build_inputs()[2]
    with pytest.raises(ValueError, match="feature_importances_"):
        selector(BayesianNB()).fit_transform(X, LABELS)


def test_indicator_matrix_error_names_wrapper(estimator_class):
    with pytest.raises(ValueError, match=r"got shape \(16, 2\).*OneVsRestClassifier"):
        estimator_class().fit(build_inputs()[0][0], np.column_stack([LABELS, LABELS]))
