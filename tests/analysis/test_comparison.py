import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from scipy import stats
from sklearn import metrics
from sklearn.base import clone

from bayesnb import BayesianNB, CalibratedNB, Categorical, Gaussian, Text, compare
from bayesnb._utils.formatting import MAX_LINE_WIDTH, format_label
from bayesnb.model.prediction import ESTIMATES


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_scores_match_sklearn_metrics(mixed_data, classes):
    X, y = (subset[mixed_data[1].isin(list(classes))] for subset in mixed_data)
    result = compare(X[:50], y[:50], X[50:], y[50:], calibrated=False)
    model, true_labels = BayesianNB().fit(X[:50], y[:50]), y[50:]
    for name in "mean", "averaged", "predictive":
        probabilities, record = model.predict_proba(X[50:], name), result.scores.loc[name]
        assert record.accuracy == pytest.approx(np.mean(model.predict(X[50:], name) == true_labels))
        assert record.log_loss == pytest.approx(metrics.log_loss(true_labels, probabilities))
        brier = metrics.brier_score_loss(true_labels, probabilities, pos_label="b")
        assert record.brier == pytest.approx(brier)
    predicted = model.predict(X[50:])
    np.testing.assert_array_equal(
        result.confusion, metrics.confusion_matrix(true_labels, predicted)
    )
    expected = np.transpose(
        metrics.precision_recall_fscore_support(true_labels, predicted, average=None)
    )
    np.testing.assert_allclose(result.per_class, expected)


def test_calibration_error_matches_closed_form():
    X = pd.DataFrame({"x": list("aaaabbbbbbbb")})
    test = pd.DataFrame({"x": list("aaabb")})
    y = [0, 0, 0, 1] + [1] * 7 + [0]
    result = compare(X, y, test, [0, 1, 1, 1, 1], calibrated=False)
    expected = 3 / 5 * (3 / 4 - 1 / 3) + 2 / 5 * (1 - 7 / 8)
    assert result.scores.loc["mle", "calibration_error"] == pytest.approx(expected)


def test_leave_one_out_matches_refits(mixed_data):
    X, y = mixed_data[0][["size", "color", "note"]][:30], mixed_data[1][:30]
    model = BayesianNB({"size": Gaussian(0, 0.1, 1, 1), "color": Categorical(), "note": Text()})
    result = compare(X, y, model=model, calibrated=False)
    refits = {row: clone(model).fit(X.drop(row), y.drop(row)) for row in X.index}
    for name in "mle", "mean", "predictive":
        expected = [refit.predict_proba(X.loc[[row]], name)[0] for row, refit in refits.items()]
        np.testing.assert_allclose(result.probabilities(name), expected, atol=1e-9)
    for row, record in result.least_certain.iterrows():
        summary = refits[row].predict_summary(X.loc[[row]]).iloc[0]
        assert (record.predicted, record.true) == (summary.label, y[row])
        actual = record[["probability", "lower", "upper"]].to_numpy(float)
        np.testing.assert_allclose(
            actual, summary[["predictive", "lower", "upper"]].to_numpy(float), atol=1e-6
        )


def test_differences_are_paired(mixed_data):
    result = compare(*mixed_data, calibrated=False)
    one_hot_labels = (mixed_data[1].to_numpy()[:, None] == result.classes).astype(float)
    loss = {
        e: -np.log((result.probabilities(e) * one_hot_labels).sum(axis=1))
        for e in ("mean", "predictive")
    }
    deltas = loss["mean"] - loss["predictive"]
    assert result.differences.loc["mean", "log_loss"] == pytest.approx(deltas.mean())
    assert result.differences.loc["mean", "log_loss_se"] == pytest.approx(stats.sem(deltas))


def test_row_tables_select_largest_entropy_and_range(mixed_data):
    X, y = mixed_data
    result = compare(X[:40], y[:40], X[40:], y[40:], calibrated=False)
    summary = result.model.predict_summary(X[40:])
    assert list(result.least_certain.index) == list(summary["entropy"].nlargest(10).index)
    estimates = summary[list(ESTIMATES)]
    largest_range_index = (estimates.max(axis=1) - estimates.min(axis=1)).nlargest(10).index
    pd.testing.assert_frame_equal(
        result.disagreements[list(ESTIMATES)], estimates.loc[largest_range_index]
    )


def test_zero_probabilities_are_clipped_and_counted():
    X, test = pd.DataFrame({"x": list("aabb")}), pd.DataFrame({"x": list("aab")})
    result = compare(X, [0, 0, 1, 1], test, [0, 1, 1], calibrated=False)
    assert result.scores.loc["mle", "log_loss"] == pytest.approx(-np.log(1e-15) / 3)
    assert result.scores.loc[["mle", "predictive"], "zeros"].tolist() == [1, 0]
    assert "mle 1 (1 exactly zero)" in result.notes[0]


def test_findings_flag_low_log_loss_with_low_accuracy():
    # Each test row contains a word of each class, so "mle" gives both zero likelihood.
    train = ["aa aa aa"] * 20 + ["bb bb bb"] * 20
    test, true_labels = ["aa " * 30 + "bb", "bb " * 30 + "aa"] * 50, np.array([0, 1] * 50)
    true_labels[:20] = 1 - true_labels[:20]
    result = compare(train, [0] * 20 + [1] * 20, test, true_labels, calibrated=False)
    assert result.differences.loc["mle", "log_loss"] < -1
    assert "Log loss is misleading for mle and map" in str(result)
    assert "higher than that of" not in result.to_text()


def test_unseen_test_labels_count_as_errors(mixed_data):
    X, y = mixed_data
    true_labels = y[60:].mask(np.arange(60) < 4, "new")
    result = compare(X[:60], y[:60], X[60:], true_labels, baselines="logistic")
    assert result.scores.loc["predictive", "accuracy"] == result.model.score(X[60:], true_labels)
    assert result.confusion.loc["new"].sum() == 4
    assert (result.scores["zeros"] >= 4).all()
    assert "lacks the label of 4 test rows (new)" in " ".join(result.findings)


def test_calibrated_is_cross_fitted_and_recommended_for_copied_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 300)
    X = np.tile(rng.normal(y)[:, None], 8)
    result = compare(X, y, model=BayesianNB(class_alpha=2))
    expected = CalibratedNB(class_alpha=2).fit(X, y).loo_proba(X, y)
    np.testing.assert_allclose(result.probabilities("calibrated"), expected)
    assert type(result.model) is BayesianNB
    assert "predictive is overconfident" in result.to_text() and "Use CalibratedNB" in str(result)


def test_result_is_isolated_from_model_and_data(mixed_data):
    X, y = mixed_data
    model, original_X = BayesianNB({"note": Text(alpha=0.5)}), X.copy()
    result = compare(X, y, model=model, baselines="knn", calibrated=False)
    assert not hasattr(model, "classes_")
    pd.testing.assert_frame_equal(X, original_X)
    X.loc[:, "size"] = 0.0
    expected = compare(original_X, y, model=model, calibrated=False).least_certain
    pd.testing.assert_frame_equal(result.least_certain, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda X, y: {"X_test": X}, "given together; got only X_test"),
        (lambda X, y: {"X_test": X, "y_test": y[:5]}, "In X_test and y_test: .* 120 rows"),
        (lambda X, y: {"X_test": X[:0], "y_test": y[:0]}, "X_test must have at least 1 row"),
        (lambda X, y: {"X_test": X, "y_test": y.str.upper()}, "y_test must contain .*; got 'A'"),
        (lambda X, y: {"X_test": X.drop(columns="size"), "y_test": y}, "no column 'size'"),
        (lambda X, y: {"model": BayesianNB(), "features": {}}, "features must be None"),
        (lambda X, y: {"model": "nb"}, "must be a BayesianNB"),
        (lambda X, y: {"baselines": ["forest"]}, "got 'forest'"),
        (lambda X, y: {"y": ["a"] * len(y)}, "at least 2 classes"),
    ],
)
def test_invalid_arguments_raise(mixed_data, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"X": mixed_data[0], "y": mixed_data[1]} | arguments(*mixed_data))


def test_repr_is_bounded_and_escaped(special_character_data):
    X, y = special_character_data
    many_labels = [f"{'가나 long ' * 40}{i % 100}" for i in range(len(y))]
    for labels in y, many_labels:
        result = compare(X, labels, calibrated=False)
        lines = result.to_text().split("\n")
        assert len(lines) < 110
        assert all(line.isprintable() and cell_len(line) <= MAX_LINE_WIDTH for line in lines)
        assert "<script" not in result._repr_html_() and "<i>" not in result._repr_html_()
    assert "&lt;i&gt;" in result._repr_html_()


def test_truncated_label_keeps_prefix_and_suffix():
    assert format_label("start " + "x" * 500 + " end", 20) == "start xxxxxxx…xx end"
    assert cell_len(format_label("가" * 50, 21)) in (19, 20, 21)
