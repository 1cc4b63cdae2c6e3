"""`from_moments` and `describe_priors`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    Text,
)

BY_CLASS = {"no": {"a": 0.2, "b": 0.8}, "yes": {"a": 0.6, "b": 0.4}}


@pytest.mark.parametrize(
    ("columns", "family", "centers"),
    [
        ("x", Gaussian.from_moments({"no": 110, "yes": 145}, 30, 10), [110, 145, 30, 30]),
        ("x", Gaussian.from_moments(-1, {"no": 2, "yes": 3}, 10), [-1, -1, 2, 3]),
        ("x", Poisson.from_moments({"no": 2, "yes": 0.5}, 10), [2, 0.5]),
        ("x", Bernoulli.from_moments({"no": 0.1, "yes": 0.7}, 10), [0.9, 0.3, 0.1, 0.7]),
        ("x", Categorical.from_moments(BY_CLASS, 10), [0.2, 0.6, 0.8, 0.4]),
        (
            "x",
            Categorical.from_moments(BY_CLASS["no"], {"no": 10, "yes": 10}),
            [0.2, 0.2, 0.8, 0.8],
        ),
        ("x", Text.from_moments(BY_CLASS, 10), [0.2, 0.6, 0.8, 0.4]),
        (("a", "b"), Multinomial.from_moments(BY_CLASS, 10), [0.2, 0.6, 0.8, 0.4]),
        (
            "x",
            Binned.from_moments({"no": [0.2, 0.8], "yes": [0.5, 0.5]}, 10, [3]),
            [0.2, 0.5, 0.8, 0.5],
        ),
        (
            ("a", "b"),
            MultivariateGaussian.from_moments(1, [2, 3], 10, 0.5),
            [1, 1, 2, 2, 1, 1, 3, 3],
        ),
    ],
)
def test_description_gives_stated_moments(columns, family, centers):
    table = BayesianNB({columns: family}).describe_priors(classes=["no", "yes"])[2:]
    assert_allclose(table["center"], centers)
    assert_allclose(table["prior_sample_size"], 10)
    assert table.eval("lower < center < upper and sample_size == 0").all()


def test_prior_counts_as_its_rows():
    earlier, later = np.array([1.0, 2, 6, 7]), np.array([10.0, 14])
    family = Gaussian.from_moments(earlier.mean(), earlier.std(), 4)
    posterior = BayesianNB(family).fit(later[:, None], [0, 0]).model_.components[0].posterior
    both, actual = np.append(earlier, later), posterior.hyperparameters
    assert_allclose([actual.mean, actual.scale / actual.shape], [[[both.mean()]], [[both.var()]]])


def test_multivariate_prior_has_stated_correlation_and_marginals():
    model = BayesianNB({("a", "b"): MultivariateGaussian.from_moments(5, [2, 3], 8, -0.6)})
    X, _ = model.simulate_rows(20_000, source="prior", classes=[0])
    assert stats.kstest(X["b"], stats.t(8, 5, 3 * np.sqrt(9 / 8)).cdf).pvalue > 1e-3
    assert X["a"].corr(X["b"]) == pytest.approx(-0.6, abs=0.02)


def test_fitted_description_has_resolved_defaults(estimator_class, penguins):
    X, y = penguins
    model = estimator_class().fit(X, y)
    table = model.describe_priors("body_mass_g", prob=0.8).set_index(["parameter", "class"])
    assert_allclose(table.loc["mean", "center"], X["body_mass_g"].mean())
    assert_allclose(table.loc["mean", "sample_size"], X["body_mass_g"].groupby(y).count())
    sd = table.loc["sd", "Adelie"]
    expected = stats.invgamma(3, scale=3 * sd["center"] ** 2).interval(0.8)
    assert_allclose(sd[["lower", "upper"]].astype(float) ** 2, expected)
    assert sd["prior_sample_size"] == 6
    assert set(model.describe_priors()["feature"]) > set(X.columns)


@pytest.mark.parametrize("family_class", [Gaussian, MultivariateGaussian])
def test_stated_mean_is_worth_one_row(family_class):
    X, y = pd.DataFrame({"x": [1.0, 2, 3, 11, 12, 13]}), list("aaabbb")
    means = BayesianNB(family_class(mean={"a": 6})).fit(X, y).table("x")["mean"]
    assert means["a"] == pytest.approx(3)
    assert means["b"] == pytest.approx(BayesianNB().fit(X, y).table("x")["mean"]["b"])


@pytest.mark.parametrize(
    ("family_class", "arguments", "message"),
    [
        (Gaussian, (0, -1, 5), "sd must be a finite number > 0"),
        (Gaussian, (0, {"a": 1}, {"b": 5}), "the same labels"),
        (Poisson, (1, 0), "prior_sample_size must be a finite number > 0"),
        (Bernoulli, (1.0, 5), "strictly between 0 and 1"),
        (Categorical, ({"a": 0.5, "b": 0.2}, 5), "must sum to 1; got 0.7"),
        (Categorical, ({"no": {"a": 1}, "yes": {"b": 1}}, 5), "the same labels for every class"),
        (Binned, ([0.5, 0.5], 5, [1, 2]), "must have 3 values"),
        (MultivariateGaussian, (0, [1, 1, 1], 5, -0.9), "positive definite"),
    ],
)
def test_invalid_moments_are_rejected(family_class, arguments, message):
    with pytest.raises(ValueError, match=message):
        family_class.from_moments(*arguments)
