"""Each run of NUTS compiles a model, so there are few, and tests share them."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import softmax

from bayesnb import BayesianNB, Categorical, Poisson, Text
from bayesnb.inference import compare_samplers, fit_hierarchical, from_draws

NUTS_OPTIONS = {"progressbar": False, "cores": 1}
COUNTS = np.array([[1], [3], [0], [7], [4], [5]])
LABELS = np.array([0, 0, 0, 1, 1, 1])
UNIFORM_PRIOR = {0: 0.5, 1: 0.5}
TEXTS = ["free free prize", "free call", "call prize now", "lunch now", "home lunch lunch", "home"]
X_TEST = ["free free free free", "home lunch now", "call prize home"]


def test_nuts_agrees_with_exact_draws_for_every_family(mixed_model):
    table = compare_samplers(mixed_model, words=3, **NUTS_OPTIONS)
    assert len({name.split("[")[0] for name in table.index}) == 7
    assert table[["mean_z", "sd_z"]].abs().max().max() < 4
    assert 0.6 < table["mean_z"].std() < 1.4
    assert table["r_hat"].max() < 1.01
    assert (table["divergences"] == 0).all()


def test_nuts_tree_has_same_structure_as_exact_tree(tmp_path):
    model = BayesianNB(Poisson(), class_prior=UNIFORM_PRIOR).fit(COUNTS, LABELS)
    exact, nuts = (
        model.sample(COUNTS, LABELS, method=m, progressbar=True) for m in ("exact", "nuts")
    )
    assert set(nuts.children) == {*exact.children, "sample_stats"}
    assert nuts.posterior.coords.to_dataset().equals(exact.posterior.coords.to_dataset())
    means = [tree.log_likelihood["label"].mean(["chain", "draw"]) for tree in (exact, nuts)]
    np.testing.assert_allclose(*means, atol=0.05)
    nuts.to_netcdf(tmp_path / "nuts.nc")
    assert xr.load_datatree(tmp_path / "nuts.nc").equals(nuts)


def test_replaced_prior_predictions_match_quadrature():
    model = BayesianNB(Poisson(), class_prior=UNIFORM_PRIOR).fit(COUNTS, LABELS)
    priors = {"poisson_rate": lambda name, dims: pm.LogNormal(name, 2.0, 0.4, dims=dims)}
    tree = pm.sample(
        3000, chains=2, model=model.to_pymc(priors=priors), random_seed=0, **NUTS_OPTIONS
    )
    rates = np.linspace(0.01, 30, 3000)
    new = np.array([[2], [5], [9]])
    joint = []
    for k in 0, 1:
        likelihood = stats.poisson.pmf(COUNTS[k == LABELS], rates).prod(axis=0)
        posterior = likelihood * stats.lognorm.pdf(rates, 0.4, scale=np.exp(2.0))
        joint.append(stats.poisson.pmf(new, rates) @ posterior / posterior.sum())
    expected = (joint / np.sum(joint, axis=0)).T
    np.testing.assert_allclose(from_draws(model, tree).predict_proba(new), expected, atol=0.015)
    assert np.abs(model.predict_proba(new) - expected).max() > 0.1


@pytest.fixture(scope="module")
def hierarchical_model():
    model = BayesianNB(Text()).fit(TEXTS, LABELS)
    return fit_hierarchical(model, TEXTS, LABELS, components=1000, **NUTS_OPTIONS)


@pytest.fixture(scope="module")
def quadrature():
    """A grid of log α, its posterior weights, and the conjugate model at each point."""
    log_alphas = np.linspace(-8, 8, 129)
    models = [BayesianNB(Text(np.exp(log))).fit(TEXTS, LABELS) for log in log_alphas]
    evidence = [model.log_evidence() for model in models]
    return log_alphas, softmax(evidence + stats.norm.logpdf(log_alphas, 0, 2)), models


def test_learned_smoothing_posterior_matches_quadrature(hierarchical_model, quadrature):
    (log_alphas, weights, models), posterior = quadrature, hierarchical_model.tree_.posterior
    sampled = np.log(posterior["word_alpha"].values)
    mean = weights @ log_alphas
    assert sampled.mean() == pytest.approx(mean, abs=0.12)
    assert sampled.std() == pytest.approx(np.sqrt(weights @ (log_alphas - mean) ** 2), rel=0.08)
    free = weights @ [model.table(0).loc[0, "free"] for model in models]
    probabilities = posterior["word_probability"].sel({"class": 0, "word": "free"})
    assert probabilities.mean() == pytest.approx(free, abs=0.01)


def test_learned_smoothing_predictions_match_quadrature(hierarchical_model, quadrature):
    log_alphas, _, _ = quadrature

    def compute_marginal_likelihood(text, label):
        fits = (
            BayesianNB(Text(np.exp(log))).fit([*TEXTS, text], [*LABELS, label])
            for log in log_alphas
        )
        return np.exp([fit.log_evidence() for fit in fits]) @ stats.norm.pdf(log_alphas, 0, 2)

    joint = np.array(
        [[compute_marginal_likelihood(text, label) for label in (0, 1)] for text in X_TEST]
    )
    expected = joint / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(hierarchical_model.predict_proba(X_TEST), expected, atol=0.015)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz_.*", "ignore::UserWarning:arviz_.*")
def test_hierarchical_tree_supports_loo_psense_and_netcdf(hierarchical_model, tmp_path):
    tree = hierarchical_model.tree_
    assert np.log(tree.prior["word_alpha"]).std() == pytest.approx(2, rel=0.05)
    assert az.loo(tree).n_data_points == len(TEXTS)
    assert az.psense(tree, group="prior", var_names=["word_alpha"])["word_alpha"] > 0.05
    tree.to_netcdf(tmp_path / "tree.nc")
    assert xr.load_datatree(tmp_path / "tree.nc").equals(tree)


def test_pooling_converges_on_sms_vocabulary(sms):
    X, y = sms
    model = BayesianNB().fit(X, y)
    tree = fit_hierarchical(model, pooling=True, components=2, words=1, **NUTS_OPTIONS).tree_
    assert len(model.table("text").columns) > 8000
    assert not tree.sample_stats["diverging"].any()
    assert az.rhat(tree)["word_alpha"] < 1.01


def test_pooling_converges_from_large_initial_strengths(data_dir):
    clinic = pd.read_csv(data_dir / "clinic.csv")
    X = clinic[["site", "age", "nyha"]]
    model = BayesianNB({"site": Categorical()}, random_state=0).fit(X, clinic["outcome"])
    # The chains start at α = 3e23, where a difference of gammaln values is rounding noise.
    initvals = {"log_strength": np.full(3, 54.0)}
    pooled = fit_hierarchical(model, pooling=True, initvals=initvals, **NUTS_OPTIONS)
    assert not pooled.tree_.sample_stats["diverging"].any()
    assert pooled.tree_.posterior["categorical_alpha"].max() < 1e7
    assert pooled.predict_proba(X[1:2])[0, 0] == pytest.approx(0.0057, abs=0.001)


def test_chains_that_have_not_converged_raise():
    options = {"tune": 20, "draws": 4, **NUTS_OPTIONS}
    with pytest.raises(ValueError, match=r"not converged.*Increase draws"):
        fit_hierarchical(BayesianNB(Text()).fit(TEXTS, LABELS), **options)
    model = BayesianNB(Poisson(), class_prior=UNIFORM_PRIOR).fit(COUNTS, LABELS)
    with pytest.raises(ValueError, match=r"not converged.*method='exact'"):
        model.sample(method="nuts", **options)


def test_model_without_learnable_prior_raises():
    model = BayesianNB().fit(pd.DataFrame({"x": [0.1, 0.5, 0.7]}), [0, 1, 1])
    with pytest.raises(ValueError, match="pooling=True"):
        fit_hierarchical(model)
