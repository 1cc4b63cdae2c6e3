"""`BayesianNB.fit(X_unlabeled=...)`, against enumeration of the missing labels."""

import pickle
import warnings
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bayesnb import BayesianNB, Categorical, Gaussian, Multinomial, Text, load, plots
from bayesnb.analysis import feature_relevance, prior_sweep
from bayesnb.decisions import estimate_prevalence, novelty
from bayesnb.inference import compare_samplers, fit_hierarchical
from bayesnb.sampling import label_sampler, semi_supervised
from tests.datasets import make_mixed_data, sample_shifted_classes
from tests.families.test_user_family import Rayleigh
from tests.reference_models import REFERENCES, Simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def short_chains(monkeypatch):
    monkeypatch.setattr(label_sampler, "_MAX_SWEEP_COUNT", 8)
    monkeypatch.setattr(semi_supervised, "MAX_R_HAT", np.inf)


@pytest.fixture(scope="module")
def mixed_data():
    X, y = make_mixed_data(90)
    return X[:30], y[:30], X[30:]


@pytest.fixture(scope="module")
def mixed_model(mixed_data):
    X, y, unlabeled = mixed_data
    return BayesianNB().fit(X, y, X_unlabeled=unlabeled)


def enumerate_labelings(estimator, X, y, unlabeled_count):
    """Return the fit for each labeling of the last rows, and its posterior probability."""
    labelings = product(np.unique(y[:-unlabeled_count]), repeat=unlabeled_count)
    fits = [clone(estimator).fit(X, np.r_[y[:-unlabeled_count], z]) for z in labelings]
    return fits, softmax([fit.log_evidence() for fit in fits])


@pytest.mark.parametrize("name", [*REFERENCES, "user"])
def test_every_family_matches_enumeration(name):
    simulation = Simulation(REFERENCES.get(name, REFERENCES["log_normal"]), 9, 1, 2, True)
    X, y = simulation.X, simulation.y
    estimator = BayesianNB(Rayleigh() if name == "user" else simulation.features)
    fits, weights = enumerate_labelings(estimator, X, y, 3)
    model = clone(estimator).fit(X[:-3], y[:-3], X_unlabeled=X[-3:])
    X_test, _ = simulation.sample_test_rows(10)
    log_joints = np.stack([fit.predict_joint_log_proba(X_test) for fit in fits])
    expected = softmax(logsumexp(log_joints, axis=0, b=weights[:, None, None]), axis=1)
    assert_allclose(model.predict_proba(X_test), expected, atol=0.04)


def test_means_and_intervals_match_enumeration():
    """The unlabelled rows lie between the classes, so their labels stay uncertain."""
    X = pd.DataFrame({"x": [-1.2, -0.6, 0.8, 1.1, -0.3, 0.1, 0.3, 3.5, -0.1, -3.0]})
    y, estimator = np.array([0, 0, 1, 1] + [0] * 6), BayesianNB(Gaussian(0, 0.5, 2, 2))
    fits, weights = enumerate_labelings(estimator, X, y, 6)
    table = clone(estimator).fit(X[:4], y[:4], X_unlabeled=X[4:]).parameters("x")
    for index, row in table.iterrows():
        posteriors = (fit.model_.components[0].posterior for fit in fits)
        marginals = [p.get_marginals(row["class"], 0)[row["parameter"]] for p in posteriors]
        means, variances = np.array([marginal.stats() for marginal in marginals]).T
        deviation = np.sqrt(weights @ (variances + means**2) - (weights @ means) ** 2)
        assert abs(row["mean"] - weights @ means) < 0.15 * deviation, index
        levels = weights @ [m.cdf([row["lower"], row["upper"]]) for m in marginals]
        assert_allclose(levels, [0.05, 0.95], atol=0.025)


def test_uninformative_rows_do_not_narrow_intervals():
    """Were the inferred labels observed, the class probability's interval would be 0.2 wide."""
    X = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    unlabeled = pd.DataFrame({"x": np.full(60, np.nan)})
    model = BayesianNB().fit(X, [0, 0, 0, 1], X_unlabeled=unlabeled)
    expected = stats.beta(2, 4).ppf([0.05, 0.95])
    assert_allclose(model.parameters().loc[1, ["lower", "upper"]].tolist(), expected, atol=0.07)
    assert_allclose(np.array(model.predict_interval(unlabeled[:1]))[:, 0, 1], expected, atol=0.07)
    for joint in False, True:
        draws = model.predict_draws(unlabeled[:1], 2000, joint)[:, 0, 1]
        assert_allclose(np.quantile(draws, [0.05, 0.95]), expected, atol=0.07)
    shares = [model.simulate_rows(200, joint=True, random_state=i)[1].mean() for i in range(40)]
    assert np.std(shares) > 0.12


def test_two_labels_and_unlabeled_rows_find_the_classes(monkeypatch):
    """The rows exceed the sample, so the chains continue over batches."""
    monkeypatch.setattr(semi_supervised, "_MAX_SAMPLE_ROW_COUNT", 200)
    unlabeled, _ = sample_shifted_classes(np.random.default_rng(0), 4000, (0.7, 0.3), shift=3)
    X, y = np.array([[0.9, 0.2], [2.5, 2.2]]), [0, 1]
    model = BayesianNB().fit(X, y, X_unlabeled=unlabeled)
    assert model.unlabeled_["rows"] == 4000
    table = model.parameters().query("parameter != 'variance'")
    assert_allclose(table["mean"], [0.7, 0.3, 0, 3, 0, 3], atol=0.06)
    assert table.eval("upper - lower").iloc[2] == pytest.approx(3.29 / 2800**0.5, rel=0.2)
    batched = clone(model).fit(X, y, X_unlabeled=lambda: iter(np.array_split(unlabeled, 3)))
    assert_allclose(batched.predict_proba(unlabeled), model.predict_proba(unlabeled), atol=1e-6)


def test_batches_and_dask_give_the_in_memory_model(mixed_data, short_chains):
    X, y, unlabeled = mixed_data
    expected = BayesianNB().fit(X, y, X_unlabeled=unlabeled).predict_proba(X)
    partitions = dd.from_pandas(unlabeled, npartitions=3)
    for model in (
        BayesianNB().fit(X, y, X_unlabeled=lambda: iter([unlabeled[:7], unlabeled[7:]])),
        BayesianNB().fit(dd.from_pandas(X, npartitions=2), y, X_unlabeled=partitions),
        BayesianNB().fit_batches(lambda: [(X[:20], y[:20]), (X[20:], y[20:])], unlabeled),
        BayesianNB().fit(X, y, X_unlabeled=unlabeled.assign(label="class 0").iloc[:, ::-1]),
    ):
        assert_allclose(model.predict_proba(X), expected, atol=1e-8)


def test_weights_are_copies_and_sparse_is_dense(short_chains):
    counts = np.random.default_rng(0).poisson(1.0, (30, 5))
    X, y, unlabeled, weights = counts[:4], np.arange(4) % 2, counts[4:], [1, 2, 3, 1]
    copied = BayesianNB(Multinomial()).fit(X.repeat(weights, 0), y.repeat(weights), None, unlabeled)
    weighted = clone(copied).fit(sparse.csr_array(X), y, weights, sparse.csr_array(unlabeled))
    assert_allclose(weighted.predict_proba(counts), copied.predict_proba(counts))
    assert weighted.class_count_.tolist() == [4, 3]


def test_values_that_only_unlabeled_rows_have_are_learned(short_chains):
    X = pd.DataFrame({"text": ["goal match", "vote law"], "tag": ["a", "b"], "x": 0, "n": [1, 2]})
    rows = [("goal match referee", "c", 0, 1), ("vote law senate", "d", 1, 5)] * 20
    model = BayesianNB({"text": Text(), "tag": Categorical()})
    model.fit(X, ["sport", "politics"], X_unlabeled=pd.DataFrame(rows, columns=X.columns))
    assert model.describe()["family"].tolist() == ["Text", "Categorical", "Bernoulli", "Gaussian"]
    queries = pd.DataFrame([{"text": "referee"}, {"tag": "c"}, {"x": 0}], columns=X.columns)
    assert (model.predict_proba(queries)[:, 1] > 0.85).all()


def test_default_prior_is_independent_of_units(short_chains):
    X, y = sample_shifted_classes(np.random.default_rng(0), 60, shift=2)
    first, second = (
        BayesianNB().fit(table[:8], y[:8], X_unlabeled=table[8:]).predict_proba(table)
        for table in (X, X * [1e6, 1e-3] + [1e9, 0])
    )
    assert_allclose(first, second, atol=1e-6)


def test_chains_in_a_minor_mode_are_restarted():
    """One label for each class leaves some chains with two clusters in one class."""
    rng, centers = np.random.default_rng(0), np.array([[0.0], [10], [20]])
    unlabeled = rng.normal(centers.repeat(60, axis=0))
    model = BayesianNB().fit(centers, [0, 1, 2], X_unlabeled=unlabeled)
    assert (model.parameters(0).query("parameter == 'variance'")["upper"] < 2.5).all()


def test_clusters_that_contradict_the_labels_warn():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = rng.normal(6.0 * rng.integers(2, size=(600, 1)), 1, (600, 5))
    X[:, 0] = rng.normal(3.0 * y)
    with pytest.warns(UserWarning, match="misclassifies .* more of the labelled rows") as record:
        BayesianNB().fit(X[:40], y[:40], X_unlabeled=X[40:])
    assert record[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        BayesianNB().fit(X[:40, :1], y[:40], X_unlabeled=X[40:, :1])


def test_disagreeing_chains_warn(monkeypatch):
    monkeypatch.setattr(label_sampler, "_MAX_SWEEP_COUNT", 8)
    X, y = sample_shifted_classes(np.random.default_rng(0), 500, shift=0.1)
    with pytest.warns(ConvergenceWarning, match="X_unlabeled disagree: R-hat"):
        BayesianNB().fit(X[:6], y[:6], X_unlabeled=X[6:])


def test_prediction_methods_are_consistent(mixed_model, mixed_data):
    X = mixed_data[2][:10]
    probabilities = mixed_model.predict_proba(X)
    assert_allclose(mixed_model.predict_draws(X, 2048).mean("draw"), probabilities, atol=0.01)
    assert_allclose(softmax(mixed_model.predict_joint_log_proba(X), axis=1), probabilities)
    assert_allclose(mixed_model.predict_proba(X[3:4]), probabilities[3:4])
    evidence = mixed_model.explain(X, "class 0", "class 1").groupby("row")["evidence"].sum()
    assert_allclose(expit(evidence), probabilities[:, 0] / probabilities[:, :2].sum(axis=1))
    summary = mixed_model.predict_summary(X)
    assert summary.eval("lower <= predictive <= upper and abs(mean - predictive) < 0.2").all()
    assert_allclose(mixed_model.table("color").sum(axis=1), 1)
    assert mixed_model.impute_missing(X.assign(visits=np.nan)).notna().all(axis=None)
    assert np.isfinite(novelty(mixed_model, X)).all()


def test_fixed_class_prior_applies_to_every_imputation(mixed_model, mixed_data):
    X = mixed_data[2]
    prevalence = estimate_prevalence(mixed_model, X[mixed_model.predict(X) != "class 1"])
    empty_row = X[:1].assign(**dict.fromkeys(X, np.nan))
    assert_allclose(prevalence.model.predict_proba(empty_row)[0], prevalence.table["prevalence"])


def test_save_and_pickle_keep_the_posterior(mixed_model, mixed_data, tmp_path):
    mixed_model.save(tmp_path / "model.bnb")
    X = mixed_data[2][:5]
    for restored in load(tmp_path / "model.bnb"), pickle.loads(pickle.dumps(mixed_model)):
        pd.testing.assert_frame_equal(restored.predict_summary(X), mixed_model.predict_summary(X))
        assert restored.unlabeled_ == mixed_model.unlabeled_
        assert restored.class_count_.sum() == 30


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y: model.log_evidence(),
        lambda model, X, y: model.loo_proba(X, y),
        lambda model, X, y: model.sample(),
        lambda model, X, y: model.to_pymc(),
        lambda model, X, y: model.partial_fit(X, y),
        lambda model, X, y: model.remove_rows(X, y),
        lambda model, X, y: model.merge(BayesianNB().fit(X, y)),
        lambda model, X, y: BayesianNB().fit(X, y).merge(model),
        lambda model, X, y: feature_relevance(model),
        lambda model, X, y: fit_hierarchical(model),
        lambda model, X, y: compare_samplers(model),
        lambda model, X, y: plots.plot_predictive_check(model, X, y, "size"),
    ],
)
def test_methods_that_need_observed_labels_raise(call, mixed_model, mixed_data):
    with pytest.raises(ValueError, match=r"without X_unlabeled.*inferred labels as observed"):
        call(mixed_model, *mixed_data[:2])


def test_analyses_that_refit_raise(mixed_model, mixed_data):
    with pytest.raises(ValueError, match="refits it without those rows"):
        prior_sweep(*mixed_data[:2], model=mixed_model)


def test_refit_and_empty_input_give_the_exact_model(mixed_model, mixed_data):
    X, y, unlabeled = mixed_data
    model = pickle.loads(pickle.dumps(mixed_model)).fit(X, y, X_unlabeled=unlabeled[:0])
    assert model.unlabeled_ is None
    assert model.log_evidence() == BayesianNB().fit(X, y).log_evidence()


def test_invalid_input_leaves_the_model_unchanged(mixed_data):
    X, y, unlabeled = mixed_data
    model, exhausted = BayesianNB().fit(X, y), iter([unlabeled])
    expected = model.log_evidence()
    for invalid, message in (
        (unlabeled.drop(columns="size"), "X_unlabeled must have the columns.*size"),
        (unlabeled.assign(size=np.inf), "X_unlabeled must have the columns.*size"),
        (lambda: exhausted, "same rows at every call; got 60 rows and then 0"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, X_unlabeled=invalid)
    assert model.log_evidence() == expected
