import numpy as np
import pytest
import xarray as xr
from scipy import signal

from bayesnb import BayesianNB, Gaussian
from bayesnb.inference import from_draws


def make_tree(chain_count=4, draw_count=500, column_count=1, is_mcmc=True):
    """Return a model and exact draws, optionally with the groups and attributes of an MCMC run."""
    X = np.random.default_rng(0).normal(size=(40, column_count))
    model = BayesianNB(Gaussian()).fit(X, np.arange(40) % 2)
    tree = model.sample(draws=draw_count, chains=chain_count)
    if is_mcmc:
        tree.posterior.attrs.clear()
        diverging = xr.zeros_like(tree.posterior["class_probability"][..., 0], bool)
        tree["sample_stats"] = xr.Dataset({"diverging": diverging.drop_vars("class")})
    return model, tree


@pytest.mark.parametrize("is_mcmc", [False, True])
@pytest.mark.parametrize(("chain_count", "draw_count"), [(4, 500), (2, 100), (1, 500)])
def test_draws_from_two_modes_raise(chain_count, draw_count, is_mcmc):
    model, tree = make_tree(chain_count, draw_count, is_mcmc=is_mcmc)
    shifted_draws = slice(None) if chain_count > 1 else slice(draw_count // 2)
    tree.posterior["gaussian_mean"].values[0, shifted_draws, 1] += 2
    with pytest.raises(ValueError, match=r"R-hat of 'gaussian_mean' is .*target_accept"):
        from_draws(model, tree)


def test_one_failed_element_among_many_raises():
    model, tree = make_tree(column_count=150)
    tree.posterior["gaussian_variance"].values[2, :, 1, 77] *= 3
    with pytest.raises(ValueError, match="R-hat of 'gaussian_variance'"):
        from_draws(model, tree)


def test_added_variables_are_checked():
    model, tree = make_tree()
    values = np.random.default_rng(0).normal(np.arange(4)[:, None], size=(4, 500))
    tree.posterior["constant"] = xr.DataArray(np.ones((4, 500)), dims=("chain", "draw"))
    tree.posterior["offset"] = xr.DataArray(values, dims=("chain", "draw"))
    with pytest.raises(ValueError, match="R-hat of 'offset'"):
        from_draws(model, tree)


def test_divergence_limit_applies_per_chain():
    model, tree = make_tree()
    tree.sample_stats["diverging"].values[:, :5] = True
    assert from_draws(model, tree).tree_ is tree
    tree.sample_stats["diverging"].values[2, :300] = True
    with pytest.raises(ValueError, match="60% of the draws of chain 2 diverged"):
        from_draws(model, tree)
    assert from_draws(model, tree.sel(chain=[0, 1, 3])).tree_.posterior.sizes["chain"] == 3


@pytest.mark.parametrize("chain_count", [1, 4])
def test_constant_chain_raises(chain_count):
    model, tree = make_tree(chain_count, draw_count=20)
    for draws in tree.posterior.data_vars.values():
        draws.values[0] = draws.values[0, 0]
    with pytest.raises(ValueError, match="all 20 draws of chain 0 are identical"):
        from_draws(model, tree)


def test_too_few_mcmc_draws_raise():
    with pytest.raises(ValueError, match="at least 8 draws per chain; got 5"):
        from_draws(*make_tree(draw_count=5))


@pytest.mark.parametrize(("chain_count", "draw_count"), [(1, 1), (1, 9), (4, 8), (2, 20), (1, 301)])
def test_exact_draws_pass_at_any_size(chain_count, draw_count):
    model, tree = make_tree(chain_count, draw_count, column_count=500, is_mcmc=False)
    assert from_draws(model, tree).tree_ is tree


@pytest.mark.parametrize(("chain_count", "draw_count"), [(4, 100), (1, 400)])
def test_many_autocorrelated_elements_pass_when_converged(chain_count, draw_count):
    model, tree = make_tree(chain_count, draw_count)
    noise = np.random.default_rng(0).normal(size=(chain_count, draw_count, 1000))
    autoregressive_draws = signal.lfilter([1], [1, -0.5], noise, axis=1)
    tree.posterior["effect"] = xr.DataArray(autoregressive_draws, dims=("chain", "draw", "level"))
    assert from_draws(model, tree).tree_ is tree
