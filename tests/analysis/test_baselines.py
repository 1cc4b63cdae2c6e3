import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict, train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from bayesnb import Gaussian, compare


def compute_accuracies(*data, baselines):
    result = compare(*data, features=Gaussian(), baselines=baselines, calibrated=False)
    return result.scores["accuracy"]


def test_published_smarket(data_dir):
    frame = pd.read_csv(data_dir / "smarket.csv")
    X, y, is_training = frame[["Lag1", "Lag2"]], frame["Direction"], frame["Year"] < 2005
    baselines = {"logistic": "logistic", "3-nn": KNeighborsClassifier(3)}
    actual = compute_accuracies(
        X[is_training], y[is_training], X[~is_training], y[~is_training], baselines=baselines
    )
    assert actual[["mle", "logistic", "3-nn"]].round(3).tolist() == [0.595, 0.560, 0.532]


def test_published_titanic_age_and_fare(titanic):
    X, y = titanic
    X, y = X.loc[X["Age"].notna(), ["Age", "Fare"]], y[X["Age"].notna()]
    actual = compute_accuracies(X, y, X, y, baselines="logistic")
    assert actual[["mle", "logistic"]].round(3).tolist() == [0.653, 0.657]


def test_published_titanic_split(titanic):
    X = titanic[0].assign(Female=lambda X: X["Sex"] == "female")[["Female", "Age", "Fare"]].dropna()
    X, X_test, y, y_test = train_test_split(X, titanic[1][X.index], test_size=0.3, random_state=42)
    actual = compute_accuracies(X, y, X_test, y_test, baselines=["logistic", LogisticRegression()])
    assert actual[["mle", "logistic", "LogisticRegression"]].round(5).tolist() == [
        0.76744,
        0.76279,
        0.76279,
    ]


def test_cross_validation_matches_sklearn_pipeline(mixed_data):
    X, y = mixed_data[0][["size", "visits", "color", "note"]], mixed_data[1]
    X = X.assign(note=X["note"] + [f" rare{i}" for i in range(len(X))])
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["size", "visits"]),
        (OneHotEncoder(categories=[["blue", "green", "red"]], handle_unknown="ignore"), ["color"]),
        (TfidfVectorizer(), "note"),
    )
    pipeline = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    result = compare(X, y, baselines=["logistic", pipeline], calibrated=False)
    folds = PredefinedSplit(record_fold_indices(X, y))
    expected = cross_val_predict(pipeline, X, y, cv=folds, method="predict_proba")
    np.testing.assert_allclose(result.probabilities("Pipeline"), expected)
    np.testing.assert_allclose(result.probabilities("logistic"), expected, atol=1e-4)


def record_fold_indices(X, y):
    """Return the fold in which ``compare`` holds out each row, as a baseline observes it."""
    held_out_indices = []

    class RecordingClassifier(DummyClassifier):
        def predict_proba(self, X):
            held_out_indices.append(X.index)
            return super().predict_proba(X)

    compare(X, y, baselines=make_pipeline(RecordingClassifier()), calibrated=False)
    folds = [pd.Series(fold, index) for fold, index in enumerate(held_out_indices)]
    return pd.concat(folds).loc[X.index].to_numpy()


def test_folds_are_stratified():
    y = np.repeat([0, 1, 2], [1, 23, 76])
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100)})
    counts = pd.crosstab(record_fold_indices(X, y), y)
    assert (counts.max() - counts.min()).max() == 1
    assert set(counts.sum(axis=1)) == {10}


def test_baselines_exclude_dropped_columns(mixed_data):
    X, y = mixed_data[0][["size"]].assign(answer=mixed_data[1]), mixed_data[1]
    tree = DecisionTreeClassifier()
    with_column, without_column = (
        compare(X, y, features=features, baselines={"tree": tree}, calibrated=False)
        for features in (None, {"answer": "drop"})
    )
    assert (
        with_column.scores.loc["tree", "accuracy"]
        == 1
        > 0.7
        > without_column.scores.loc["tree", "accuracy"]
    )
    assert not hasattr(tree, "classes_") and tree.random_state is None


def test_baseline_without_predict_proba_has_only_accuracy(mixed_data):
    result = compare(*mixed_data, baselines=[LinearSVC(), LinearSVC(C=0.1)], calibrated=False)
    assert result.scores.loc["LinearSVC 2", "accuracy"] > 0.6
    assert result.scores.loc["LinearSVC"].drop("accuracy").isna().all()
    assert "gives no probabilities" in " ".join(result.findings)


def test_knn_training_rows_are_limited(mixed_data, monkeypatch):
    sizes, fit = [], KNeighborsClassifier.fit
    monkeypatch.setattr("bayesnb.analysis.baselines.MAX_KNN_ROW_COUNT", 50)
    monkeypatch.setattr(
        KNeighborsClassifier, "fit", lambda self, X, y: sizes.append(len(y)) or fit(self, X, y)
    )
    compare(*mixed_data, *mixed_data, baselines=["knn", KNeighborsClassifier()], calibrated=False)
    assert sizes == [50, 120]


def test_baseline_error_includes_its_name(mixed_data):
    with pytest.raises(ValueError, match="baseline 'MultinomialNB' failed: Negative"):
        compare(*mixed_data, baselines=MultinomialNB(), calibrated=False)
