"""Splitters, groups and weights, against scikit-learn's metrics and plain loops over the splits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import metrics
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from bayesnb import BayesianNB, CalibratedNB, Gaussian, Text, compare
from bayesnb.analysis import learning_curves, prior_sweep
from bayesnb.analysis.metrics import compute_ranking

RNG, ROW_COUNT = np.random.default_rng(0), 150
IS_EVENT = RNG.random(ROW_COUNT) < 0.3
Y = np.where(IS_EVENT, "died", "survived")
X = RNG.normal(size=(ROW_COUNT, 3)) + IS_EVENT[:, None]
GROUPS, WEIGHTS = RNG.integers(0, 4, ROW_COUNT), RNG.integers(0, 5, ROW_COUNT) * 0.7


def run_comparison(X=X, y=Y, **parameters):
    return compare(X, y, calibrated=False, **parameters)


def predict_by_loop(estimator, splits, weights=None, groups=None):
    """Return the probabilities of every tested row of positive weight, in row order."""
    frames, weights = [], np.ones(ROW_COUNT) if weights is None else weights
    for split in splits:
        train, test = (indices[weights[indices] > 0] for indices in split)
        parameters = {} if groups is None else {"groups": groups[train]}
        model = clone(estimator).fit(X[train], Y[train], sample_weight=weights[train], **parameters)
        frames.append(pd.DataFrame(model.predict_proba(X[test]), test))
    return pd.concat(frames).sort_index(kind="stable")


@pytest.mark.parametrize(
    "cv",
    [
        None,
        splitters.GroupKFold(3),
        splitters.TimeSeriesSplit(3),
        splitters.ShuffleSplit(3, test_size=0.4, random_state=0),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_validation_equals_a_loop_over_the_splits(cv):
    splits = list((cv or splitters.LeaveOneGroupOut()).split(X, Y, GROUPS))
    result = run_comparison(cv=cv, groups=GROUPS, sample_weight=WEIGHTS, baselines=GaussianNB())
    for name, estimator in (
        ("class_prior", DummyClassifier()),
        ("GaussianNB", GaussianNB()),
        ("predictive", BayesianNB()),
    ):
        expected = predict_by_loop(estimator, splits, WEIGHTS)
        assert result.probabilities(name).index.tolist() == expected.index.tolist()
        assert_allclose(result.probabilities(name), expected)
    y, weights = Y[expected.index], {"sample_weight": WEIGHTS[expected.index]}
    predicted = np.where(expected[0] > 0.5, "died", "survived")
    expected_scores = {
        "accuracy": metrics.accuracy_score(y, predicted, **weights),
        "log_loss": metrics.log_loss(y, expected, **weights),
        "brier": metrics.brier_score_loss(y == "died", expected[0], **weights),
        "roc_auc": metrics.roc_auc_score(y == "died", expected[0], **weights),
        "average_precision": metrics.average_precision_score(y == "died", expected[0], **weights),
    }
    assert dict(result.scores.loc["predictive", list(expected_scores)]) == pytest.approx(
        expected_scores
    )
    assert_allclose(result.confusion, metrics.confusion_matrix(y, predicted, **weights))
    chance = [0.5, np.average(y == "died", weights=weights["sample_weight"])]
    assert result.scores.loc[
        "class_prior", ["roc_auc", "average_precision"]
    ].tolist() == pytest.approx(chance)
    assert result.least_certain.index.is_unique
    ignores_groups = isinstance(cv, splitters.TimeSeriesSplit | splitters.ShuffleSplit)
    assert ("rows of one group" in str(result)) == ignores_groups


def test_calibrated_is_refitted_with_the_groups_of_each_split():
    splits = list(splitters.GroupKFold(2).split(X, Y, np.arange(ROW_COUNT) // 3))
    groups, model = np.arange(ROW_COUNT) // 3, CalibratedNB()
    result = compare(X, Y, cv=iter(splits), groups=groups, sample_weight=WEIGHTS, baselines=model)
    expected = predict_by_loop(model, splits, WEIGHTS, groups)
    assert_allclose(result.probabilities("calibrated"), expected)
    assert_allclose(result.probabilities("CalibratedNB"), expected)


def test_integer_cv_is_stratified_and_divides_no_group():
    expected = predict_by_loop(BayesianNB(), splitters.StratifiedKFold(3).split(X, Y))
    assert_allclose(run_comparison(cv=3).probabilities(), expected)
    splits = run_comparison(cv=3, groups=GROUPS).splits
    assert len(splits) == 3 and not any(set(GROUPS[a]) & set(GROUPS[b]) for a, b in splits)


def test_weighted_leave_one_out_and_test_set():
    model, is_kept = BayesianNB().fit(X, Y, WEIGHTS), WEIGHTS > 0
    expected = model.loo_proba(X, Y, sample_weight=WEIGHTS)[is_kept]
    assert_allclose(run_comparison(sample_weight=WEIGHTS).probabilities(), expected)
    test = {"X_test": X, "y_test": Y, "sample_weight_test": WEIGHTS[::-1], "groups_test": GROUPS}
    result = run_comparison(sample_weight=WEIGHTS, **test)
    loss = metrics.log_loss(Y, model.predict_proba(X), sample_weight=WEIGHTS[::-1])
    assert result.scores.loc["predictive", "log_loss"] == pytest.approx(loss)
    assert result.per_group.index.tolist() == [0, 1, 2, 3]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_ranking_equals_sklearn_with_ties_and_weights(seed, class_count):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(30) % class_count, rng.exponential(size=30)
    scores, one_hot = rng.integers(0, 4, (30, class_count)) / 4, np.eye(class_count)[y]
    for index, columns in (None, slice(None)), (1, 1):
        expected = [
            function(one_hot[:, columns], scores[:, columns], sample_weight=weights)
            for function in (metrics.roc_auc_score, metrics.average_precision_score)
        ]
        assert compute_ranking(scores, y, weights, index)[:2] == pytest.approx(expected)


def test_standard_errors_match_the_cluster_jackknife():
    groups = np.arange(ROW_COUNT) // 2
    result = run_comparison(X_test=X, y_test=Y, groups_test=groups, sample_weight_test=WEIGHTS + 1)
    probabilities, replicates = result.probabilities()["died"].to_numpy(), []
    for is_kept in groups != np.unique(groups)[:, None]:
        is_event, values, weights = IS_EVENT[is_kept], probabilities[is_kept], WEIGHTS[is_kept] + 1
        ranking = compute_ranking(values[:, None], 1 - is_event, weights, 0)
        replicates.append([np.average((is_event - values) ** 2, weights=weights), ranking.roc_auc])
    expected = np.sqrt(np.var(replicates, axis=0) * (len(replicates) - 1))
    actual = result.standard_errors.loc["predictive", ["brier", "roc_auc"]]
    assert_allclose(actual, expected, rtol=0.05)


def test_few_groups_widen_intervals_and_repeated_splits_do_not_narrow_them():
    result = run_comparison(groups=np.arange(ROW_COUNT) % 3)
    assert result.critical_value == pytest.approx(stats.t.ppf(0.975, 2))
    assert run_comparison(groups=np.maximum(np.arange(ROW_COUNT), 145)).critical_value > 10
    splits = list(splitters.KFold(2).split(X))
    assert_allclose(
        run_comparison(cv=splits * 3).differences, run_comparison(cv=splits).differences
    )


def test_single_tested_group_has_standard_errors_between_its_rows():
    result = run_comparison(X_test=X, y_test=Y, groups_test=np.zeros(ROW_COUNT))
    assert_allclose(result.standard_errors, run_comparison(X_test=X, y_test=Y).standard_errors)
    assert "describe that group alone" in str(result)


def test_calibration_slope_equals_logistic_regression():
    result = run_comparison(sample_weight=WEIGHTS + 1)
    probabilities = result.probabilities()["died"].to_numpy()
    logits = np.log(probabilities / (1 - probabilities))[:, None]
    regression = LogisticRegression(alpha=0, tol=1e-10).fit(logits, IS_EVENT, WEIGHTS + 1)
    means = [np.average(values, weights=WEIGHTS + 1) for values in (IS_EVENT, probabilities)]
    assert_allclose(
        result.calibration.loc["predictive"][:3], [*means, regression.coef_[0, 0]], 1e-5
    )


@pytest.mark.parametrize("labels", [("z", "a"), (False, True), (7, 3)])
def test_positive_label_defaults_to_the_rarer_class(labels):
    y = np.where(IS_EVENT, *labels)
    assert run_comparison(y=y).positive_label == labels[0]
    scores = run_comparison(y=y, positive_label=labels[1]).scores
    assert scores.loc["class_prior", "average_precision"] == pytest.approx(1 - IS_EVENT.mean())


def test_findings_do_not_praise_a_model_that_loses_to_the_class_prior():
    result = run_comparison(np.tile(X[:, :1], 15), baselines=GaussianNB())
    assert result.scores.loc["predictive", "roc_auc"] > 0.7
    assert result.findings[0].startswith("No model beats class_prior")
    assert not any(word in " ".join(result.findings) for word in ("better", "Use ", "lower than"))
    assert run_comparison().verdict[0].startswith("BayesianNB beats class_prior")


def test_classes_of_one_row_do_not_let_noise_beat_the_class_prior():
    y = np.where(np.arange(ROW_COUNT) < 20, np.arange(ROW_COUNT) + 2, np.arange(ROW_COUNT) % 2)
    assert run_comparison(X > 0, y).verdict[0].startswith("No model beats")


def test_class_that_a_fold_lacks_gets_probability_zero_from_every_model():
    order = np.argsort(IS_EVENT, kind="stable")
    splits = [(order[:50], order[90:120]), (order[60:], order[:5])]
    result = compare(X, Y, cv=splits, baselines="gradient_boosting")
    unseen_count = IS_EVENT[order[90:120]].sum()
    assert (result.scores["zeros"] == unseen_count).all()
    assert f"lacks the class of {unseen_count} scored rows (died)" in " ".join(result.caveats)
    assert "AUC is undefined" in run_comparison(cv=splits[1:]).verdict[1]


def test_group_column_in_the_features_is_reported():
    frame = pd.DataFrame(X).add_prefix("x").assign(site=GROUPS)
    assert "drop the column site" in str(run_comparison(frame, groups=frame["site"]))
    assert not run_comparison(frame, groups=GROUPS, features={"site": "drop"}).caveats


@pytest.mark.parametrize("is_text", [False, True])
def test_complement_nb_equals_a_pipeline(is_text):
    documents = [f"rare{i} word{round(a)} term{round(b)}" for i, (a, b, _) in enumerate(X + 5)]
    data, encoder = (documents, TfidfVectorizer()) if is_text else (X, MinMaxScaler(clip=True))
    pipeline = make_pipeline(encoder, ComplementNB())
    parameters = {
        "cv": 2,
        "sample_weight": WEIGHTS,
        "features": Text(min_df=20) if is_text else None,
    }
    result = run_comparison(data, baselines=["complement_nb", pipeline], **parameters)
    assert_allclose(result.probabilities("complement_nb"), result.probabilities("Pipeline"))


def test_gradient_boosting_stops_early_on_whole_groups_and_accepts_wide_sparse_input(monkeypatch):
    fit, overlaps = HistGradientBoostingClassifier.fit, []

    def record_overlap(self, X, y, **parameters):
        overlaps.append(set(X.max(axis=1)) & set(parameters["X_val"].max(axis=1)))
        assert X.shape[1] == 300
        return fit(self.set_params(max_iter=2), X, y, **parameters)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", record_overlap)
    groups, counts = (
        np.arange(ROW_COUNT) // 5,
        np.random.default_rng(0).poisson(0.1, (ROW_COUNT, 400)),
    )
    counts[:, 0] = 10 + 100 * groups
    counts = sparse.csr_array(counts)
    run_comparison(counts, X_test=counts, y_test=Y, groups=groups, baselines="gradient_boosting")
    assert overlaps == [set()]


def test_curves_equal_fits_to_each_split():
    cv, groups = splitters.GroupKFold(3), np.arange(ROW_COUNT) % 6
    parameters = {"cv": cv, "groups": groups, "sample_weight": WEIGHTS + 1}
    curves = learning_curves(X, Y, sizes=[10, 100], baselines=GaussianNB(), **parameters)
    for name, estimator in ("predictive", BayesianNB()), ("GaussianNB", GaussianNB()):
        probabilities = predict_by_loop(estimator, cv.split(X, Y, groups), WEIGHTS + 1).to_numpy()
        losses = [
            metrics.log_loss(Y[test], probabilities[test], sample_weight=WEIGHTS[test] + 1)
            for _, test in cv.split(X, Y, groups)
        ]
        assert curves.mean().loc[100, name] == pytest.approx(np.mean(losses))
        assert curves.standard_error().loc[100, name] > 0.999 * stats.sem(losses)


def test_repeated_splits_do_not_narrow_the_curves_errors():
    splits = list(splitters.KFold(2).split(X))
    errors = learning_curves(X, Y, sizes=[75], cv=splits * 4).standard_error()
    expected = run_comparison(cv=splits).standard_errors["log_loss"]
    assert errors.loc[75, "predictive"] == pytest.approx(expected["predictive"])


def test_sweep_selects_within_each_split():
    cv, strengths, weights = splitters.KFold(2), [0.1, 1, 30], WEIGHTS + 1
    sweep = prior_sweep(
        X, Y, strengths, features=Gaussian(0, 1, 2, 2), cv=cv, sample_weight=weights
    )
    models = [BayesianNB(Gaussian(0, s, 2 * s, 2 * s)) for s in strengths]
    predictions = [predict_by_loop(model, cv.split(X), weights).to_numpy() for model in models]
    expected = [metrics.log_loss(Y, values, sample_weight=weights) for values in predictions]
    assert_allclose(sweep.scores["test"], expected)
    nested = np.empty((ROW_COUNT, 2))
    for train, test in cv.split(X):
        evidence = [m.fit(X[train], Y[train], weights[train]).log_evidence() for m in models]
        nested[test] = predictions[np.argmax(evidence)][test]
    loss = metrics.log_loss(Y, nested, sample_weight=weights)
    assert sweep.best.loc["log_evidence", "test"] == pytest.approx(loss)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cv": 1}, "between 2 and the number of rows, 150; got 1"),
        ({"cv": 5, "groups": GROUPS}, "number of groups, 4; got 5"),
        ({"cv": "time"}, "cv must be an integer, a scikit-learn splitter"),
        ({"cv": splitters.GroupKFold(2)}, "GroupKFold.* 'groups' parameter should not be None"),
        ({"cv": GROUPS}, "PredefinedSplit"),
        ({"cv": iter([])}, "may have been used already"),
        ({"cv": [([0, 1], [1])]}, "got row 1 in both parts of split 0"),
        ({"cv": [([0, 1], [150])]}, "from 0 to 149.*; got 150"),
        ({"cv": [([], [1])]}, "a training row"),
        ({"cv": 3, "X_test": X, "y_test": Y}, "cv must be None"),
        ({"groups_test": GROUPS}, "groups_test requires X_test"),
        ({"sample_weight": -WEIGHTS}, "non-negative"),
        ({"sample_weight": IS_EVENT}, "2 classes in rows with a sample_weight above 0"),
        ({"positive_label": "Died"}, "'died' and 'survived'; got 'Died'"),
    ],
)
def test_invalid_arguments_raise(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_comparison(**parameters)
