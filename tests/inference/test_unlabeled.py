"""`to_pymc` sums out the labels of `X_unlabeled`."""

import numpy as np
import pandas as pd
import pytensor
import pytest
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from pytensor.graph import graph_replace
from scipy import stats
from scipy.special import logsumexp

from bayesnb import BayesianNB, Categorical, Gaussian, Poisson
from bayesnb.inference import from_draws, to_pymc
from benchmarks.label_mixture import FEATURES, compare_with_nuts, sample_nuts, simulate_rows
from tests.inference.test_user_family import PymcRayleigh
from tests.reference_models import REFERENCES, Simulation


def evaluate_potential(pymc_model, values):
    replacements = {
        variable: variable.type.filter_variable(np.asarray(values[variable.name]))
        for variable in pymc_model.free_RVs
    }
    potential = graph_replace(pymc_model["unlabeled_likelihood"], replacements)
    with pytensor.config.change_flags(cxx=""):  # Even this linker compiles Elemwise nodes to C.
        return potential.eval(mode=Mode(linker="py", optimizer=None))


def test_potential_matches_scipy():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=12), "c": [*"abc"] * 4, "n": rng.poisson(3, 12)})
    X["r"], X.loc[8, "x"], y = rng.rayleigh(size=12), np.nan, np.arange(6) % 2
    features = {"x": Gaussian(), "c": Categorical(), "n": Poisson(), "r": PymcRayleigh()}
    model, unlabeled = BayesianNB(features).fit(X[:6], y), X[6:]
    draw = model.sample(draws=1, chains=1).posterior.to_dataset().isel(chain=0, draw=0)
    value = {name: array.values for name, array in draw.items()}
    x, n, r = (unlabeled[name].to_numpy() for name in "xnr")
    normal = stats.norm(value["gaussian_mean"], value["gaussian_variance"] ** 0.5)
    logits = (
        np.log(value["class_probability"])[:, None]
        + np.nan_to_num(normal.logpdf(x))
        + np.log(value["categorical_probability"])[:, [0, 1, 2] * 2]
        + stats.poisson.logpmf(n, value["poisson_rate"])
        + stats.rayleigh.logpdf(r, scale=(2 * value["pymc_rayleigh_precision"]) ** -0.5)
    )
    for rows in (X[:6], y), ():
        pymc_model = to_pymc(model, *rows, X_unlabeled=unlabeled)
        assert pymc_model["unlabeled_likelihood"] in pymc_model.potentials
        assert_allclose(evaluate_potential(pymc_model, value), logsumexp(logits, axis=0))


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"gaussian", "mixed"}))
def test_potential_matches_the_likelihood_of_every_family(name):
    simulation = Simulation(REFERENCES[name], 20, seed=0, is_balanced=True)
    X, y = simulation.X, simulation.y
    model = BayesianNB(simulation.features).fit(X, y)
    tree = model.sample(draws=1, chains=1)
    expected = logsumexp(from_draws(model, tree).predict_joint_log_proba(X[:5]), axis=1)
    rows = zip(*(values[:5] for values in simulation.values), strict=True)
    expected -= [simulation.references[0].count_log_orderings(row[0]) for row in rows]
    draw = tree.posterior.to_dataset().isel(chain=0, draw=0)
    assert_allclose(evaluate_potential(model.to_pymc(X_unlabeled=X[:5]), draw), expected)


@pytest.mark.slow
def test_posterior_matches_nuts():
    X, y = simulate_rows(np.random.default_rng(0), 170, shift=1.5)
    model = BayesianNB(FEATURES).fit(X[:20], y[:20], X_unlabeled=X[20:])
    tree = sample_nuts(model, X[:20], y[:20], X[20:], draw_count=2000)
    errors, parameter_ratios, probability_ratios = compare_with_nuts(model, tree, X[20:])
    assert errors.max() < 0.25
    assert_allclose(parameter_ratios, 1, atol=0.2)
    assert np.median(probability_ratios) == pytest.approx(1, abs=0.1)
