"""Analyses and plots of a component that spans columns, and of a user-defined family."""

from dataclasses import dataclass
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import log_loss

from bayesnb import BayesianNB, Bernoulli, CalibratedNB, MultivariateGaussian, compare, plots
from bayesnb.analysis import (
    bayes_factors,
    check_assumptions,
    feature_relevance,
    learning_curves,
    prior_sweep,
    telling_words,
)
from tests.families.test_user_family import Rayleigh

PAIR = "u", "v"
JOINT_FEATURES, USER_FEATURES = {PAIR: MultivariateGaussian()}, {PAIR: Rayleigh()}


@dataclass(frozen=True, repr=False)
class PseudoCountRayleigh(Rayleigh):
    """Its option is not named like an array of the prior."""

    format_key = "test_pseudo_count_rayleigh"
    pseudo_count: float = 1.0

    def resolve_prior(self, statistics, resolver):
        return {"shape": self.pseudo_count, "rate": self.pseudo_count}


def make_correlated_data():
    """The classes differ only in the sign of the correlation of u and v. w depends on u."""
    rng, y = np.random.default_rng(0), np.repeat(["a", "b"], 100)
    u, noise, other_noise = rng.standard_normal((3, len(y)))
    v = np.where(y == "a", 0.9, -0.9) * u + 0.4 * noise
    return pd.DataFrame({"u": u, "v": v, "w": u + other_noise}), y


def make_rayleigh_data():
    rng, y = np.random.default_rng(0), np.repeat(["a", "b"], 100)
    u, v = rng.rayleigh(np.where(y == "a", 1, 3)), rng.rayleigh(1, len(y))
    return pd.DataFrame({"u": u, "v": v, "w": u + rng.standard_normal(len(y))}), y


for_both_families = pytest.mark.parametrize(
    ("X", "y", "features"),
    [(*make_correlated_data(), JOINT_FEATURES), (*make_rayleigh_data(), USER_FEATURES)],
    ids=["multivariate_gaussian", "user_family"],
)


def make_joint_prior(strength):
    return MultivariateGaussian(0.0, 2 * strength, 1 + 4 * strength, 3 * strength)


@pytest.mark.parametrize(
    ("X", "y", "family"),
    [(*make_correlated_data(), make_joint_prior(1)), (*make_rayleigh_data(), Rayleigh())],
    ids=["multivariate_gaussian", "user_family"],
)
def test_least_certain_rows_match_refits(X, y, family):
    X = X[list(PAIR)]
    rows = compare(X, y, features=family, calibrated=False).least_certain
    for index, row in rows.head(3).iterrows():
        refit = BayesianNB(family).fit(X.drop(index), np.delete(y, index))
        expected = refit.predict_summary(X.loc[[index]]).iloc[0]
        assert row["probability"] == pytest.approx(expected["predictive"])
        assert row["lower"] == pytest.approx(expected["lower"])


@for_both_families
def test_report_has_every_section(X, y, features, tmp_path):
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    result = compare(X, y, features=features, baselines=["logistic"])
    assert (result.scores.loc[["predictive", "calibrated"], "accuracy"] > 0.7).all()
    result.to_html(tmp_path / "report.html")
    page = unescape((tmp_path / "report.html").read_text())
    assert page.count("<img") == 10
    assert f"{type(features[PAIR]).__name__} on (u and v) has" in page


@for_both_families
@pytest.mark.parametrize("estimator_class", [BayesianNB, CalibratedNB])
def test_learning_curves_end_at_the_full_fit(X, y, features, estimator_class):
    model, split = estimator_class(features), (X[::2], y[::2], X[1::2], y[1::2])
    curves = learning_curves(*split, model=model, sizes=[4, 100], repeats=1)
    expected = log_loss(y[1::2], model.fit(X[::2], y[::2]).predict_proba(X[1::2]))
    assert curves.mean().loc[100, "predictive"] == pytest.approx(expected)
    assert np.isfinite(curves.mean()).all(axis=None)


def test_sweep_of_joint_prior_matches_refits():
    X, y = make_correlated_data()
    X = X[list(PAIR)]
    sweep = prior_sweep(X, y, [0.1, 10], features=make_joint_prior(1))
    train, test = sweep.split["train"], sweep.split["test"]
    for strength, scores in sweep.scores.iterrows():
        model = BayesianNB(make_joint_prior(strength)).fit(X.iloc[train], y[train])
        assert scores["log_evidence"] == pytest.approx(model.log_evidence())
        assert scores["test"] == pytest.approx(log_loss(y[test], model.predict_proba(X.iloc[test])))


def test_sweep_names_a_prior_that_it_cannot_scale(tmp_path):
    X, y = make_rayleigh_data()
    sweep = prior_sweep(X, y, [0.1, 10], features=USER_FEATURES)
    assert "Rayleigh on (u and v) stays fixed" in sweep.findings[-1]
    with pytest.raises(ValueError, match=r"scale_prior; got only Rayleigh on \(u and v\)"):
        prior_sweep(X[list(PAIR)], y, features=Rayleigh())
    compare(X[list(PAIR)], y, features=Rayleigh(), calibrated=False).to_html(tmp_path / "a.html")
    assert "got only Rayleigh" in (tmp_path / "a.html").read_text()


def test_dependence_within_a_joint_component_is_not_reported():
    X, y = make_correlated_data()

    def get_pairs(checks):
        return set(checks.dependence.query("dependent").eval("first + second"))

    assert get_pairs(check_assumptions(X, y)) == {"uv", "uw", "vw"}
    checks = check_assumptions(X, y, features=JOINT_FEATURES)
    assert get_pairs(checks) == {"uw", "vw"}
    assert len(checks.fit) == 3 and not checks.fit["poor"].any()
    findings = check_assumptions(X, y, features=MultivariateGaussian()).findings
    assert "assumes independence for no pair" in findings[0]
    assert "MultivariateGaussian on (u, v and 1 more) has one joint density" in findings[-1]


def test_skewed_column_of_a_joint_component_fits_poorly():
    X, y = make_correlated_data()
    fit = check_assumptions(X.assign(v=np.exp(2 * X["v"])), y, features=JOINT_FEATURES).fit
    assert fit.index[fit["poor"]].tolist() == ["v"]


def test_user_family_is_not_tested_for_normality():
    checks = check_assumptions(*make_rayleigh_data(), features=USER_FEATURES)
    assert checks.fit.index.tolist() == ["w"]
    assert "Rayleigh on (u and v) has no goodness-of-fit test." in checks.findings
    assert len(checks.dependence) == 3


@pytest.mark.parametrize(
    ("X", "y", "family", "columns", "name"),
    [
        (*make_correlated_data(), make_joint_prior(1), ["u", "v"], "(u and v)"),
        (*make_rayleigh_data(), Rayleigh(), ["u"], "u"),
    ],
    ids=["multivariate_gaussian", "user_family"],
)
def test_relevance_equals_the_ratio_of_one_class_fits(X, y, family, columns, name):
    def compute_log_evidence(rows):
        return BayesianNB(family).fit(rows[columns], np.zeros(len(rows), int)).log_evidence()

    expected = compute_log_evidence(X[y == "a"]) + compute_log_evidence(X[y == "b"])
    expected -= compute_log_evidence(X)
    table = feature_relevance(BayesianNB({PAIR: family}).fit(X, y))
    assert table.index[0] == name
    assert table["log_bayes_factor"].iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("X", "y", "families"),
    [
        (*make_correlated_data(), [make_joint_prior(1), make_joint_prior(100)]),
        (*make_rayleigh_data(), [Rayleigh(), Rayleigh(100, 100)]),
        (*make_rayleigh_data(), [PseudoCountRayleigh(pseudo_count=n) for n in (1, 100)]),
    ],
    ids=["multivariate_gaussian", "user_family", "derived_prior"],
)
def test_bayes_factors_compare_priors_and_reject_other_observations(X, y, families):
    weak, strong = (BayesianNB({PAIR: family}).fit(X, y) for family in families)
    table = bayes_factors({"weak": weak, "strong": strong})
    expected = strong.log_evidence() - weak.log_evidence()
    assert table.loc["strong", "log_bayes_factor"] == pytest.approx(expected)
    models = {"weak": weak, "independent": BayesianNB().fit(X, y)}
    if families[0].likelihood_name:
        assert len(bayes_factors(models)) == 2
    else:
        with pytest.raises(ValueError, match="which is not declared"):
            bayes_factors(models)
    with pytest.raises(ValueError, match="differ in the rows or values"):
        bayes_factors({"weak": weak, "other": clone(strong).fit(X.assign(u=2 * X["u"]), y)})


@for_both_families
def test_telling_words_requires_words(X, y, features):
    with pytest.raises(ValueError, match="column 'u' is not a Text or Multinomial"):
        telling_words(BayesianNB(features).fit(X, y), column="u")


def test_parameter_plot_of_user_family_approximates_the_posterior():
    X, y = make_rayleigh_data()
    ax = plots.parameter(BayesianNB(USER_FEATURES).fit(X, y), "u", labels="a")
    values, density = ax.lines[0].get_data()
    expected = stats.gamma.pdf(values, 101, scale=1 / (1 + (X["u"][y == "a"] ** 2).sum()))
    assert np.trapezoid(np.abs(density - expected), values) < 0.08
    assert ax.get_xlabel() == "Precision of u" and "draws" in ax.get_ylabel()


@pytest.mark.parametrize("which", ["mean", "variance", "covariance with v"])
def test_parameter_plot_of_joint_component_has_the_posterior_mean(which):
    model = BayesianNB(JOINT_FEATURES).fit(*make_correlated_data())
    values, density = plots.parameter(model, "u", which).lines[1].get_data()
    expected = model.table("u").loc["b", which]
    assert np.trapezoid(values * density, values) == pytest.approx(expected, abs=0.02)


def test_explanation_plot_names_the_columns_of_a_joint_term():
    X, y = make_correlated_data()
    ax = plots.explanation(BayesianNB(JOINT_FEATURES).fit(X, y).explain(X[:1]))
    assert "(u and v)" in [label.get_text() for label in ax.get_yticklabels()]


@for_both_families
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_surface_has_both_classes_and_no_invalid_value(X, y, features, monkeypatch):
    monkeypatch.setattr("bayesnb.plots.surface._PIXEL_COUNT", 30)
    ax = plots.decision_surface(BayesianNB(features).fit(X, y), X, y, columns=PAIR)
    image = np.asarray(ax.images[0].get_array())
    assert np.isfinite(image).all()
    assert 0.1 < np.mean(image[..., 2] > image[..., 0]) < 0.9


def test_thresholded_columns_stay_thresholded_in_subsamples():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 50)
    X = pd.DataFrame({"a": [0, *rng.integers(1, 3, 99)], "b": rng.poisson(1 + 4 * y)})
    curves = learning_curves(X, y, features=Bernoulli(), sizes=[20], repeats=5)
    assert curves.mean("accuracy").loc[20, "predictive"] > 0.55
