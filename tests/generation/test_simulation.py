"""`simulate_rows` and `predict_joint_log_proba`. tests/families/shared.py covers each family."""

import datetime
import itertools
import pickle
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    Text,
    load,
)
from bayesnb.estimators.sampled import SampledNB
from bayesnb.inference import from_draws
from bayesnb.sampling.strength_mixture import StrengthMixture

MIN_P_VALUE = 1e-3
TYPED_FEATURES = {
    "count": Poisson(),
    ("time", "date", "iso_date", "duration"): Gaussian(),
    "tokens": Text(),
    "binned": Binned(bins=[2, 5]),
}


def make_typed_frame(row_count=60):
    rng = np.random.default_rng(0)
    integers, days = (
        rng.integers(0, 9, row_count),
        pd.to_timedelta(rng.integers(0, 99, row_count), "D"),
    )
    times = pd.Timestamp("2020-01-01") + days
    frame = pd.DataFrame(
        {
            "float": rng.normal(size=row_count).astype(np.float32),
            "byte": (integers * 30).astype(np.uint8),
            "nullable": pd.array(integers * 2, "Int32"),
            "count": integers,
            "flag": integers > 4,
            "binary": np.where(integers > 2, 7, 3),
            "string": rng.choice(["a", "b", "c"], row_count),
            "object": pd.Series(rng.choice(["x", "y"], row_count), dtype=object),
            "ordered": pd.Categorical(
                rng.choice(["low", "high"], row_count), ["low", "mid", "high"], True
            ),
            "time": times.tz_localize("Europe/Paris"),
            "date": times.date,
            "iso_date": times.strftime("%Y-%m-%d"),
            "duration": days,
            "price": [f"${value:.2f}" for value in rng.uniform(50, 60, row_count)],
            "tokens": [["new york", "a"][: 1 + value % 2] for value in integers],
            "binned": integers,
            "constant": 4.5,
        }
    )
    return frame, np.array(["no", "yes"])[np.arange(row_count) % 2]


def test_frame_has_training_dtypes_before_and_after_saving(estimator_class, tmp_path):
    X, y = make_typed_frame()
    model = estimator_class(TYPED_FEATURES).fit(X, y)
    simulated, labels = model.simulate_rows(300)
    pd.testing.assert_series_equal(simulated.dtypes, X.dtypes)
    assert labels.dtype == y.dtype
    assert simulated.notna().all(axis=None)
    assert set(simulated["binary"]) == {3, 7}
    assert set(simulated["constant"]) == {4.5}
    assert set(simulated["tokens"].explode()) == {"new york", "a"}
    assert type(simulated.loc[0, "date"]) is datetime.date
    assert 54 < simulated["price"].str.removeprefix("$").astype(float).mean() < 56
    assert abs(simulated["time"].mean() - X["time"].mean()) < pd.Timedelta(days=7)
    assert np.isfinite(model.predict_joint_log_proba(simulated)).all()
    pd.testing.assert_series_equal(model.simulate_rows(0)[0].dtypes, X.dtypes)
    model.save(tmp_path / "model.bnb")
    pd.testing.assert_frame_equal(load(tmp_path / "model.bnb").simulate_rows(300)[0], simulated)


@pytest.mark.parametrize("family", [None, Multinomial(), Bernoulli(), Poisson(), Categorical()])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_matrix_has_training_type(family, convert):
    X = np.random.default_rng(0).poisson([0.2, 3, 1], (400, 3)).astype(np.int32)
    simulated, _ = BayesianNB(family).fit(convert(X), np.arange(400) % 2).simulate_rows(2000)
    assert (type(simulated), simulated.dtype) == (type(convert(X)), np.int32)
    expected = (X > 0 if family == Bernoulli() else X).mean(axis=0)
    assert_allclose(np.ravel(simulated.mean(axis=0)), expected, atol=0.15)


def test_documents_have_class_mean_length():
    documents, y = ["aa bb"] * 20 + ["cc dd ee ff gg hh"] * 20 + [""], [0] * 20 + [1] * 21
    simulated, labels = BayesianNB(Text()).fit(documents, y).simulate_rows(4000)
    lengths = pd.Series([len(document.split()) for document in simulated])
    assert lengths.min() == 1
    assert_allclose(lengths.groupby(labels).mean(), [2, 6], rtol=0.05)


def test_later_batch_widens_dtype():
    model = BayesianNB().partial_fit(pd.DataFrame({"x": [1, 5, 9]}), [0, 0, 1])
    model.partial_fit(pd.DataFrame({"x": [0.5, 2.5]}), [0, 1])
    assert model.simulate_rows(5)[0]["x"].dtype == np.float64


def test_unused_column_of_later_batch_does_not_change_dtype():
    X = pd.DataFrame({"x": np.float32([1, 5, 9])})
    model = BayesianNB().partial_fit(X, [0, 0, 1]).partial_fit(X.assign(note="a"), [0, 0, 1])
    assert model.simulate_rows(5)[0]["x"].dtype == np.float32


def test_dropped_column_is_missing_and_its_categories_are_not_stored(tmp_path):
    X = pd.DataFrame({"x": [0.1, 0.5, 0.7], "id": [4, 5, 6], "name": pd.Categorical(["Zoe"] * 3)})
    model = BayesianNB({("id", "name"): "drop"}).fit(X, [0, 1, 1])
    simulated, _ = model.simulate_rows(3)
    assert simulated[["id", "name"]].isna().all(axis=None)
    assert simulated.dtypes.astype(str).tolist() == ["float64", "Int64", "category"]
    model.save(tmp_path / "model.bnb")
    with zipfile.ZipFile(tmp_path / "model.bnb") as archive:
        assert b"Zoe" not in b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)


def test_version_1_files_simulate():
    paths = sorted(Path(__file__).parents[1].rglob("*.bnb"))
    assert paths
    for model in map(load, paths):
        X, y = model.simulate_rows(20)
        assert model.predict_proba(X).shape == (len(y), len(model.classes_))


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (Gaussian(2.0, 4.0, 1.5, 6.0), stats.t(3, 2, np.sqrt(5))),
        (Poisson(3.0, 0.5), stats.nbinom(3, 1 / 3)),
        (Bernoulli(2.0, 6.0), stats.bernoulli(0.25)),
        (Categorical({0: 1.0, 1: 2.0, 2: 1.0}, [0, 1, 2]), stats.binom(2, 0.5)),
        (Binned([1.0, 2.0, 3.0]), stats.uniform(0, 4)),
    ],
)
def test_prior_predictive_before_fit_equals_scipy(family, expected):
    X, _ = BayesianNB({"x": family}).simulate_rows(20_000, source="prior", classes=["a", "b"])
    levels = expected.cdf(X["x"])
    if hasattr(expected, "pmf"):  # The randomized probability integral transform.
        levels -= np.random.default_rng(0).random(len(X)) * expected.pmf(X["x"])
    assert stats.kstest(levels, "uniform").pvalue > MIN_P_VALUE


@pytest.mark.parametrize("total", [3, 9])  # Few tokens are drawn one by one.
def test_counts_are_dirichlet_multinomial(total):
    model = BayesianNB({tuple("abcd"): Multinomial({"a": 0.3, "b": 2.0})})
    X, _ = model.simulate_rows(20_000, source="prior", token_count=total, classes=[0])
    rows = [row for row in itertools.product(range(total + 1), repeat=4) if sum(row) == total]
    expected = stats.dirichlet_multinomial.pmf(rows, [0.3, 2, 1, 1], total) * len(X)
    assert (
        stats.chisquare(X.value_counts().reindex(rows, fill_value=0), expected).pvalue > MIN_P_VALUE
    )


def test_wide_presence_has_each_frequency():
    X = sparse.csr_array(np.random.default_rng(0).random((50, 300)) < np.linspace(0, 1, 300))
    simulated, _ = BayesianNB(Bernoulli()).fit(X, [0] * 50).simulate_rows(2000)
    assert_allclose(simulated.mean(axis=0), (X.sum(axis=0) + 1) / 52, atol=0.045)


def test_tree_and_indicator_frequencies_equal_joint_density():
    rng = np.random.default_rng(0)
    parent, y = rng.integers(0, 3, 40), rng.integers(0, 2, 40)
    X = pd.DataFrame({"a": parent, "b": (parent + rng.integers(0, 2, 40)) % 3})
    X["c"] = np.where(rng.random(40) < 0.6 * y, np.nan, X["b"] % 2)
    features = {"a": Categorical(), "b": Categorical(parent="a"), "c": Categorical(parent="b")}
    model = BayesianNB(features, missing_indicators=["c"]).fit(X, y)
    rows = pd.DataFrame(itertools.product(range(3), range(3), [0, 1, np.nan]), columns=X.columns)
    probabilities = np.exp(model.predict_joint_log_proba(rows))
    assert probabilities.sum() == pytest.approx(1)
    simulated, labels = model.simulate_rows(30_000)
    cells = (simulated.fillna(2).astype(int) @ [9, 3, 1]) * 2 + labels
    assert stats.chisquare(np.bincount(cells), probabilities.ravel() * 30_000).pvalue > MIN_P_VALUE


def test_integers_stay_in_their_bins():
    X = pd.DataFrame({"x": [0] * 10 + [1, 2] * 20 + [3] * 50})
    simulated, _ = BayesianNB(Binned([0, 2], 1e-6)).fit(X, [0] * 100).simulate_rows(5000)
    frequencies = np.bincount(np.searchsorted([0, 2], simulated["x"])) / 5000
    assert_allclose(frequencies, [0.1, 0.4, 0.5], atol=0.02)


@pytest.mark.parametrize("family", [LogNormal(), Hurdle(LogNormal(), alpha=1e-9)])
def test_log_normal_integers_are_positive(family):
    X = pd.DataFrame({"x": pd.array([1, 1, 1, 2, 90], "Int64")})
    model = BayesianNB(family).fit(X, [0] * 5)
    assert model.simulate_rows(200)[0]["x"].min() == 1
    assert model.sample_imputations(X.reindex(range(5, 205)), draws=1)[0]["x"].min() == 1


def test_joint_rows_share_parameters():
    model = BayesianNB({"x": Gaussian.from_moments(0, 1, 1000)}).set_params(features__x__kappa=0.01)
    options = {"row_count": 200, "source": "prior", "classes": [0]}
    assert 9 < model.simulate_rows(**options)[0]["x"].std() < 11
    samples = [model.simulate_rows(**options, joint=True, random_state=s)[0] for s in range(20)]
    assert all(0.8 < X["x"].std() < 1.2 for X in samples)
    assert np.std([X["x"].mean() for X in samples]) > 5


def test_class_without_values_takes_those_of_other_classes():
    X = pd.DataFrame({"x": ["a"] * 29 + ["b"] + [None] * 30})
    model = BayesianNB({"x": Categorical()}).fit(X, [0] * 30 + [1] * 30)
    frequency = (model.simulate_rows(4000, label=1)[0]["x"] == "a").mean()
    assert frequency == pytest.approx(30 / 32, abs=0.02)
    assert np.exp(model.predict_joint_log_proba(X[28:30])).sum() == pytest.approx(1)


def test_result_depends_on_seed_and_not_on_threads():
    X, y = np.random.default_rng(0).normal(size=(20, 40)), np.arange(20) % 2
    first, second, other = (
        BayesianNB(n_jobs=n_jobs, random_state=seed).fit(X, y).simulate_rows(30_000)[0]
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert_array_equal(first, second)
    assert len(np.unique([first[:, 0], other[:, 0]])) == 60_000


@pytest.mark.parametrize("family", [Multinomial(), Bernoulli(alpha=1e-3)])
def test_memory_does_not_grow_with_rows_times_vocabulary(family):
    X = sparse.random_array((40, 100_000), density=1e-4, format="csr", rng=0).sign()
    model = BayesianNB(family).fit(X, np.arange(40) % 2)
    model.simulate_rows(1)
    tracemalloc.start()
    model.simulate_rows(10_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 40e6  # A dense result would need 8 GB.


def test_calibrated_model_uses_conjugate(penguins):
    X, y = penguins
    model = CalibratedNB(dependence=False).fit(X, y)
    pd.testing.assert_frame_equal(model.simulate_rows(9)[0], model.conjugate_.simulate_rows(9)[0])
    assert_allclose(softmax(model.predict_joint_log_proba(X), 1), model.conjugate_.predict_proba(X))


def test_sampled_model_uses_its_draws():
    X, y = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 6]}), [0, 1] * 3
    model = BayesianNB().fit(X, y)
    tree = model.sample(draws=500, chains=1)
    tree["posterior"]["gaussian_mean"] = tree["posterior"]["gaussian_mean"] + 100
    sampled = from_draws(model, tree)
    simulated = sampled.simulate_rows(5000, label=1)[0]["x"]
    expected = model.simulate_rows(5000, label=1)[0]["x"] + 100
    assert stats.ks_2samp(simulated, expected).statistic < 0.05
    assert sampled.simulate_rows(50, joint=True)[0]["x"].mean() > 90
    assert sampled.impute_missing(X * np.nan)["x"].between(101, 104).all()
    grid = pd.DataFrame({"x": np.arange(50, 150, 0.25)})
    assert_allclose(
        sampled.predict_joint_log_proba(X + 100), model.predict_joint_log_proba(X), atol=0.15
    )
    for estimate in "mean", "map", "mle":
        density = np.exp(
            sampled.predict_joint_log_proba(grid - 100 * (estimate == "mle"), estimate)
        )
        assert density.sum() * 0.25 == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match="posterior draws only"):
        sampled.simulate_rows(5, source="prior")


def test_strength_mixture_averages_its_priors():
    X = pd.DataFrame({"x": ["a"] * 9 + ["b"] * 11})
    model = BayesianNB({"x": Categorical()}).fit(X, [0] * 10 + [1] * 10)
    strengths = StrengthMixture({model.model_.components[0].name: np.array([[1e-3], [1e3]])})
    sampled = SampledNB.from_mixture(model, replace(model.model_, combination=strengths), None)
    frequency = (sampled.simulate_rows(5000, label=0)[0]["x"] == "a").mean()
    assert frequency == pytest.approx((0.9 + 0.5) / 2, abs=0.02)
    assert len(sampled.simulate_rows(5, joint=True)[0]) == 5


@pytest.mark.parametrize("estimate", ["predictive", "mle", "map", "mean"])
def test_joint_density_integrates_to_one(estimate):
    rng = np.random.default_rng(0)
    y, counts = np.arange(40) % 2, rng.poisson(1.0, (40, 3))

    def compute_density(family, X, rows):
        model = BayesianNB(family, class_alpha=3.0).fit(X, y)
        return np.exp(model.predict_joint_log_proba(np.array(rows), estimate)).sum(axis=1)

    grid = np.linspace(-12, 12, 97)
    for family in Gaussian(), MultivariateGaussian():
        X = rng.normal(size=(40, 2)) @ [[1, 0.5], [0, 1]]
        density = compute_density(family, X, list(itertools.product(grid, grid))).reshape(97, 97)
        assert integrate.trapezoid(integrate.trapezoid(density, grid), grid) == pytest.approx(1)
    rows = np.array(list(itertools.product(range(16), repeat=3)))
    assert compute_density(Poisson(), counts, rows).sum() == pytest.approx(1)
    assert compute_density(Multinomial(), counts, rows[rows.sum(1) == 4]).sum() == pytest.approx(1)
    assert compute_density(Bernoulli(), counts, rows[rows.max(1) < 2]).sum() == pytest.approx(1)


def test_joint_density_equals_scikit_learn():
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 4
    expected = GaussianNB(var_smoothing=0).fit(X, y).predict_joint_log_proba(X)
    assert_allclose(BayesianNB().fit(X, y).predict_joint_log_proba(X, "mle"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row_count": -1}, "row_count must be an integer >= 0"),
        ({"label": "c"}, "label must be one of the classes 'a' and 'b'; got 'c'"),
        ({"source": "data"}, "source must be 'posterior' or 'prior'"),
        ({"token_count": 0}, "token_count must be an integer >= 1"),
        ({"source": "prior", "classes": ["a"]}, "classes must be those of the fit"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    model = BayesianNB().fit([[0.1], [0.5], [0.9]], ["a", "b", "b"])
    with pytest.raises(ValueError, match=message):
        model.simulate_rows(**{"row_count": 5} | options)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Gaussian(), "features must map each column to a family"),
        ({"x": Gaussian(mean=1.0)}, r"must state .*'scale'\]"),
        ({"x": Gaussian(mean={"a": 1.0}, scale=1.0)}, r"must state \['mean'\] for every class"),
        ({"x": Poisson()}, r"must state \['rate'\]"),
        ({("x", "z"): MultivariateGaussian(mean=0.0)}, r"must state \['scale'\]"),
        ({"x": Categorical()}, "must declare its categories"),
        ({"x": Text()}, "must declare its categories, vocabulary"),
        ({"x": Binned(5)}, "bin edges"),
    ],
)
def test_prior_before_fit_must_be_stated(features, message):
    with pytest.raises(ValueError, match=message):
        BayesianNB(features).simulate_rows(5, source="prior", classes=["a", "b"])


def test_simulating_prior_leaves_estimator_unfitted(estimator_class):
    features = {"a": Categorical(categories=["x", "y"]), "t": Text(vocabulary=["aa", "bb"])}
    features["b"] = Categorical(categories=[1, 2], parent="a")
    model = estimator_class(features, class_prior={"no": 0.9, "yes": 0.1}, missing_indicators=["b"])
    X, y = model.simulate_rows(3000, source="prior")
    assert (y == "yes").mean() == pytest.approx(0.1, abs=0.02)
    assert X["b"].isna().mean() == pytest.approx(0.5, abs=0.03)
    with pytest.raises(NotFittedError):
        model.simulate_rows(5)
