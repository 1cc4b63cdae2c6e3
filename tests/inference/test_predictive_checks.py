"""Replicated features, in trees and in `plot_predictive_check`."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from bayesnb import BayesianNB, Categorical, Gaussian, LogNormal, Poisson, Text, plots
from tests.families.shared import fit_model, mask_values
from tests.reference_models import REFERENCES, Simulation

Y = np.array(["a", "b"] * 100)
AMOUNTS = pd.DataFrame({"cost/day": np.random.default_rng(0).lognormal(1.0 * (Y == "b"))})


def draw_check(model, *arguments, **options):
    return plots.plot_predictive_check(model, *arguments, ax=Figure().subplots(), **options)


def test_replicates_follow_the_prior_and_posterior_predictive():
    X, y = pd.DataFrame({"n": [3, 9, np.nan, 4, 20]}), ["a", "b", "a", "a", "b"]
    tree = BayesianNB(Poisson(2, 0.5)).fit(X, y).sample(X, y, predictive_columns="n")
    assert_array_equal(tree.observed_data["n | a"], [3, 4])
    for group, shape, rate in ("prior_predictive", 2, 0.5), ("posterior_predictive", 9, 2.5):
        replicates = tree[group]["n | a"].to_numpy().reshape(-1, 2)
        counts = np.arange(15)
        expected = stats.nbinom.cdf(counts, shape, rate / (rate + 1))
        assert_allclose((replicates[:, :1] <= counts).mean(axis=0), expected, atol=0.03)
        # The rows of one replicate share a rate.
        assert np.corrcoef(replicates.T)[0, 1] == pytest.approx(1 / (1 + rate), abs=0.05)


@pytest.mark.parametrize("name", [name for name in REFERENCES if name != "mixed"])
def test_true_family_passes_its_checks(name):
    simulation = Simulation(REFERENCES[name], 120, seed=1, is_balanced=True)
    X, y = mask_values(simulation.X, 0.05), simulation.y
    model = fit_model(simulation, X=X)
    tree = model.sample(X, y, draws=100, chains=1, predictive_columns=X.columns[-1])
    variable = f"{X.columns[-1]} | 1"
    observed, means = (
        tree.observed_data[variable],
        tree.posterior_predictive[variable][0].mean(axis=1),
    )
    assert len(observed) == X.iloc[y == 1, -1].count()
    assert means.min() <= observed.mean() <= means.max()
    ax = draw_check(model, X, y, X.columns[-1], draws=20, source="prior")
    assert len(ax.lines) == 3


def test_arviz_plots_one_column_of_one_class(tmp_path):
    model = BayesianNB(LogNormal()).fit(AMOUNTS, Y)
    tree = model.sample(AMOUNTS, Y, draws=30, chains=2, predictive_columns=True)
    assert list(tree.prior_predictive) == ["cost_day | a", "cost_day | b"]
    tree.to_netcdf(tmp_path / "tree.nc")
    collection = az.plot_ppc_dist(tree, var_names="cost_day | b", kind="ecdf", num_samples=3)
    [ax] = collection.viz["figure"].item().axes
    pyplot.close("all")
    assert (ax.get_title(), len(ax.lines)) == ("cost_day | b", 4)


def test_integer_weights_are_copies_and_sparse_rows_equal_dense():
    X, y = np.array([[0.0, 2], [1, 0], [0, 0], [5, 2]]), [0, 0, 1, 1]
    for family, expected in (Gaussian(), [0, 5, 5, 5]), (Categorical(), [0, 2, 2, 2]):
        arguments = sparse.csr_array(X), y, [1, 1, 1, 3]
        tree = BayesianNB(family).fit(*arguments).sample(*arguments, draws=2, predictive_columns=0)
        assert_array_equal(tree.observed_data["0 | 1"], expected)
        assert tree.posterior_predictive["0 | 1"].shape == (4, 2, 4)


def test_invalid_arguments():
    model = BayesianNB().fit(AMOUNTS, Y)
    with pytest.raises(ValueError, match="requires X and y"):
        model.sample(predictive_columns=True)
    with pytest.raises(ValueError, match="columns whose values the model uses; got 'cost'"):
        model.sample(AMOUNTS, Y, predictive_columns=["cost"])
    with pytest.raises(ValueError, match="source must be"):
        draw_check(model, AMOUNTS, Y, "cost/day", source="other")
    with pytest.raises(ValueError, match="got none for 'b'"):
        draw_check(model, AMOUNTS[::2], Y[::2], "cost/day", label="b")


@pytest.mark.parametrize(("family", "fits"), [(LogNormal(), True), (Gaussian(), False)])
def test_plot_shows_whether_the_family_fits(estimator_class, family, fits):
    ax = draw_check(estimator_class(family).fit(AMOUNTS, Y), AMOUNTS, Y, "cost/day", label="b")
    x, cdf = ax.lines[0].get_data()
    assert_allclose(cdf, stats.ecdf(AMOUNTS["cost/day"][Y == "b"]).cdf.evaluate(x))
    is_central = (cdf > 0.05) & (cdf < 0.95)
    points = np.column_stack([x + 1e-6, cdf])[is_central]
    assert (ax.collections[0].get_paths()[0].contains_points(points).mean() > 0.8) == fits


def test_text_plot_has_frequent_words_only():
    texts = ["free $x^$ prize", "see you"] * 20 + ["secret", None]
    X, y = pd.DataFrame({"text": texts}), Y[:42]
    ax = draw_check(BayesianNB(Text()).fit(X, y), X, y, "text")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["free", "prize", "see", "you"]
    assert_allclose(ax.lines[0].get_ydata(), [20 / 21, 20 / 21, 0, 0])
