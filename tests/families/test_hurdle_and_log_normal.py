"""What the shared family tests do not cover of `LogNormal` and `Hurdle`, and dates."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats

from bayesnb import (
    BayesianNB,
    Binned,
    Gaussian,
    Hurdle,
    LogNormal,
    MultivariateGaussian,
    Poisson,
    plots,
)

Y = np.arange(40) % 2
AMOUNTS = np.random.default_rng(0).lognormal(Y[:, None], size=(40, 2))
DOSES = AMOUNTS * (np.arange(80).reshape(40, 2) % 3 > 0)


def test_default_log_normal_equals_gaussian_on_logarithms(estimator_class):
    expected = estimator_class(Gaussian()).fit(np.log(AMOUNTS), Y).predict_summary(np.log(AMOUNTS))
    actual = estimator_class(LogNormal()).fit(AMOUNTS, Y).predict_summary(AMOUNTS)
    assert_allclose(actual["predictive"], expected["predictive"], atol=1e-5)


def test_log_normal_rejects_zero_at_fit_and_prediction(estimator_class):
    message = r"Column 0 must contain numbers > 0 for LogNormal; got 0.0. Use Hurdle"
    with pytest.raises(ValueError, match=message):
        estimator_class(LogNormal()).fit(DOSES, Y)
    with pytest.raises(ValueError, match=message):
        estimator_class(LogNormal()).fit(AMOUNTS, Y).predict_proba(DOSES[:1])


@pytest.mark.parametrize(
    "family", [Binned(), MultivariateGaussian(), Hurdle(Gaussian()), LogNormal, "gaussian"]
)
def test_hurdle_rejects_other_families(family):
    with pytest.raises(ValueError, match=r"Hurdle\.family must be"):
        BayesianNB(Hurdle(family)).fit(DOSES, Y)


def test_sparse_hurdle_equals_dense(estimator_class):
    models = [
        estimator_class(Hurdle(LogNormal())).fit(X, Y) for X in (DOSES, sparse.csr_array(DOSES))
    ]
    assert_allclose(
        models[1].predict_proba(sparse.csr_array(DOSES)), models[0].predict_proba(DOSES)
    )


def test_constant_nonzero_values_leave_zeros_as_evidence():
    X = np.array([[0.0, 0], [0, 0], [5, 0], [5, 0], [5, 0], [5, 0], [5, 0], [0, 0]])
    model = BayesianNB(Hurdle(LogNormal())).fit(X, [0, 0, 0, 1, 1, 1, 1, 1])
    joint = np.array([4 * 2 / 5, 6 * 5 / 7])
    assert_allclose(model.predict_proba([[5, 0], [7, 0]]), [joint / joint.sum()] * 2)
    assert model.describe().loc[1].tolist() == ["drop", "a single value"]


@pytest.mark.parametrize("has_rows", [False, True])
def test_pymc_log_likelihood_equals_scipy(has_rows):
    counts = np.ceil(DOSES[:, 1])
    X = pd.DataFrame({"amount": AMOUNTS[:, 0], "count": counts})
    model = BayesianNB({"amount": LogNormal(), "count": Hurdle(Poisson())}).fit(X, Y)
    pymc_model = model.to_pymc(X, Y) if has_rows else model.to_pymc()
    values = {"class_probability": np.array([0.5, 0.5])} | {
        name: np.array(pair)[:, None]
        for name, pair in {
            "log_normal_mean": [0.1, 0.9],
            "log_normal_variance": [1.0, 4.0],
            "hurdle_zero_probability": [0.2, 0.4],
            "hurdle_rate": [1.0, 3.0],
        }.items()
    }
    from pymc import do

    actual = do(pymc_model, values).datalogp.eval(mode="FAST_COMPILE")
    zero = np.array([0.2, 0.4])[Y]
    expected = np.log(np.where(counts, (1 - zero) * stats.poisson.pmf(counts - 1, 1 + 2 * Y), zero))
    expected += stats.lognorm.logpdf(X["amount"], 1 + Y, scale=np.exp(0.1 + 0.8 * Y)) + np.log(0.5)
    assert actual == pytest.approx(expected.sum())


@pytest.mark.parametrize("family", [Gaussian(), Binned(3)])
def test_dates_of_any_type_are_seconds(family):
    dates = pd.date_range("2020-01-01", periods=40).where(np.arange(40) != 5)
    seconds, y = (dates - pd.Timestamp(0)).total_seconds().to_numpy()[:, None], np.arange(40) // 20
    expected = BayesianNB(family).fit(seconds, y).predict_proba(seconds)
    for values in dates, dates.date, dates.strftime("%Y-%m-%d"), dates.tz_localize("UTC"):
        X = pd.DataFrame({"date": values})
        assert_allclose(BayesianNB(family).fit(X, y).predict_proba(X), expected)


def test_from_moments_gives_those_moments_before_any_data():
    inner = LogNormal.from_moments({"a": 20, "b": 50}, sd=10, prior_sample_size=5000)
    model = BayesianNB({"dose": Hurdle.from_moments(inner, {"a": 0.2, "b": 0.7}, 5000)})
    X, y = model.simulate_rows(40_000, source="prior", classes=["a", "b"])
    nonzero = X["dose"].where(X["dose"] > 0).groupby(y)
    assert_allclose(nonzero.agg(["mean", "std"]), [[20, 10], [50, 10]], rtol=0.03)
    assert_allclose(X["dose"].eq(0).groupby(y).mean(), [0.2, 0.7], atol=0.015)
    priors = model.describe_priors("dose", classes=["a", "b"]).set_index(["parameter", "class"])
    assert priors.loc[("median", "a"), "center"] == pytest.approx(20 / np.sqrt(1.25))
    assert priors.loc[("zero_probability", "b"), "center"] == pytest.approx(0.7)
    assert_allclose(priors["prior_sample_size"], 5000)


@pytest.mark.parametrize("family", [Hurdle(LogNormal()), Hurdle(Poisson())])
def test_imputed_value_is_the_class_mean(family):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    amounts = (
        rng.lognormal(1 + y, 0.7) if family.family == LogNormal() else 1 + rng.poisson(20 + 30 * y)
    )
    X = (amounts * (rng.random(4000) < 0.4 + 0.3 * y))[:, None].astype(float)
    imputed = BayesianNB(family).fit(X, y).impute_missing(np.full((2, 1), np.nan), [0, 1])
    assert_allclose(imputed[:, 0], [X[::2].mean(), X[1::2].mean()], rtol=0.05)


def test_constant_columns_are_simulated_as_they_were():
    X = pd.DataFrame({"amount": np.full(40, 5.0), "dose": 0.0, "other": AMOUNTS[:, 0]})
    model = BayesianNB({"amount": LogNormal(), "dose": Hurdle(LogNormal())}).fit(X, Y)
    assert_allclose(model.simulate_rows(2)[0][["amount", "dose"]], [[5, 0]] * 2)


def test_plotted_median_has_the_density_of_its_draws():
    model = BayesianNB(LogNormal()).fit(AMOUNTS, Y)
    ax = plots.parameter(model, 0, "median", labels=1, ax=Figure().subplots())
    x, density = ax.lines[0].get_data()
    draws = np.exp(model.sample().posterior["log_normal_mean"][..., 1, 0])
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(density * x, x) == pytest.approx(float(draws.mean()), rel=0.02)
