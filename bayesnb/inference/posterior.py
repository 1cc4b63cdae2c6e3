"""The conjugate posterior: its draws, its PyMC model, and a comparison of the samplers."""

from __future__ import annotations  # inspect.signature would evaluate the lazy imports.

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.validation import validate_integer
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.inference.arguments import get_conjugate_model
from bayesnb.sampling.datatree import DataTreeBuilder
from bayesnb.sampling.draws import DEFAULT_MAX_GIGABYTES
from bayesnb.sampling.labeled_rows import Likelihood
from bayesnb.sampling.samplers import Method, check_nuts_size, sample_tree, show_sampling_progress
from bayesnb.sampling.selection import ColumnSelector, Selection, WordSelector
from bayesnb.sampling.variables import VariableSchema

if TYPE_CHECKING:
    import pymc


def sample(
    model: BayesianNB,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    method: Method = "exact",
    draws: int = 1000,
    chains: int = 4,
    columns: ColumnSelector = None,
    words: WordSelector = None,
    likelihood: Likelihood = "label",
    elementwise_log_prior: bool = False,
    predictive_columns: Any = None,
    max_gigabytes: float = DEFAULT_MAX_GIGABYTES,
    **nuts_options: Any,
) -> xr.DataTree:
    """Return posterior draws of a fitted model's parameters, seeded by its `random_state`.

    Parameters
    ----------
    model : BayesianNB
    X : table of shape (row_count, column_count), optional
    y, sample_weight : array-like of shape (row_count,), optional
        The training data, as at fit.
    method : {"exact", "nuts"}, default="exact"
        Independent draws from the conjugate posterior, or nutpie on the PyMC model.
    draws : int, default=1000
        The number of draws in each chain.
    chains : int, default=4
        The number of chains.
    columns : iterable, optional
        Keeps only these columns' parameters.
    words : iterable or int, optional
        Keeps only these words, or this many of each vocabulary's most informative words. Selected
        parameters have the same marginal posterior as in the whole model.
    likelihood : {"label", "row"}, default="label"
        What `log_likelihood` contains, and so what ``az.loo`` scores: p(label | features), or
        p(label, features).
    elementwise_log_prior : bool, default=False
        If True, `log_prior` has the dims of `posterior`, which ArviZ's ``prior_coords`` requires.
        If False, it has each variable's total by draw.
    predictive_columns : iterable or True, optional
        With the training data, adds these columns, or all, to `prior_predictive`,
        `posterior_predictive` and `observed_data`, as one variable "COLUMN | CLASS" for each class.
    max_gigabytes : float, default=1.5
        The largest size of the draws that the call may generate, including those of unselected
        parameters that the rows' likelihood requires.
    **nuts_options
        For ``pm.sample``, such as `tune`, `target_accept` and `progressbar`.

    Returns
    -------
    tree : xarray.DataTree
        Each variable of `posterior` has the dims ("chain", "draw", "class", ...). NUTS adds
        `sample_stats`. The training data add `prior`, `log_prior`, `observed_data`, and
        `log_likelihood` and `posterior_predictive` with the dims ("chain", "draw", "row").

    Raises
    ------
    ValueError
        If the NUTS chains have not converged, or a component has no PyMC translation.
    MemoryError
        If the draws would exceed `max_gigabytes` or the available memory.

    References
    ----------
    Hoffman and Gelman, "The No-U-Turn Sampler", Journal of Machine Learning Research 15, 2014.
    """
    get_conjugate_model(model)
    return model.sample(
        X,
        y,
        sample_weight,
        method=method,
        draws=draws,
        chains=chains,
        columns=columns,
        words=words,
        likelihood=likelihood,
        elementwise_log_prior=elementwise_log_prior,
        predictive_columns=predictive_columns,
        max_gigabytes=max_gigabytes,
        **nuts_options,
    )


def to_pymc(
    model: BayesianNB,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    priors: Mapping[str, Callable[[str, tuple[str, ...]], Any]] | None = None,
    X_unlabeled: Any = None,
) -> pymc.Model:
    """Return a fitted model's priors and likelihood in PyMC, with the variables of `sample`.

    Parameters
    ----------
    model : BayesianNB
    X : table of shape (row_count, column_count), optional
    y, sample_weight : array-like of shape (row_count,), optional
        The rows to observe. By default the likelihood is that of the training data, from its
        sufficient statistics.
    priors : mapping, optional
        From a variable's name to a function of ``(name, dims)`` that defines it, such as
        ``lambda name, dims: pm.HalfNormal(name, 2.0, dims=dims)``.
    X_unlabeled : table, optional
        Rows without labels. The potential `unlabeled_likelihood` sums over each one's class. A
        model that was fitted with such rows requires X and y.

    Returns
    -------
    pymc_model : pymc.Model
        With rows, it has `label_observed`, and one observed variable for each family's non-missing
        values given that label. With weights or fractional counts, those are potentials.

    Raises
    ------
    ValueError
        If a component's family has no PyMC translation.
    """
    get_conjugate_model(model)
    return model.to_pymc(X, y, sample_weight, priors=priors, X_unlabeled=X_unlabeled)


def compare_samplers(
    model: BayesianNB,
    *,
    draws: int = 1000,
    chains: int = 4,
    columns: ColumnSelector = None,
    words: WordSelector = 20,
    max_gigabytes: float = DEFAULT_MAX_GIGABYTES,
    **nuts_options: Any,
) -> pd.DataFrame:
    """Compare exact and NUTS draws of a fitted model. Non-convergence is reported, not raised.

    Parameters
    ----------
    model : BayesianNB
    draws, chains, columns, words, max_gigabytes, **nuts_options
        As for `sample`, except that `words` defaults to 20.

    Returns
    -------
    comparison : DataFrame with a row for each parameter
        Each sampler's mean, standard deviation and bulk effective sample size. `mean_z` and `sd_z`
        are the differences, NUTS minus exact, over their Monte Carlo standard errors: about
        standard normal if the samplers agree. `r_hat` is that of NUTS. `divergences` and the
        times, which exclude compilation, are those of the whole run.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization, folding, and localization:
    an improved R-hat for assessing convergence of MCMC", Bayesian Analysis 16, 2021.
    """
    import arviz as az

    draws = validate_integer(draws, "draws")
    chains = validate_integer(chains, "chains")
    get_conjugate_model(model).validate_observed_labels("compare_samplers")
    schema = VariableSchema.from_model(model.model_)
    selection = Selection.from_arguments(schema, columns, words)
    builder = DataTreeBuilder(selection, None, chains, draws, max_gigabytes=max_gigabytes)
    check_nuts_size(builder)
    with limit_threads(model.n_jobs), show_sampling_progress("nuts", nuts_options):
        exact_tree = sample_tree(builder, model.resolve_seed(), "exact", {})
        nuts_tree = sample_tree(
            builder, model.resolve_seed(), "nuts", nuts_options, checks_convergence=False
        )
    exact, nuts = (az.summary(tree, round_to="none") for tree in (exact_tree, nuts_tree))

    def compute_z_scores(moment: str) -> pd.Series:
        standard_error = np.hypot(exact[f"mcse_{moment}"], nuts[f"mcse_{moment}"])
        return (nuts[moment] - exact[moment]) / standard_error

    table = {
        "exact_mean": exact["mean"],
        "nuts_mean": nuts["mean"],
        "mean_z": compute_z_scores("mean"),
        "exact_sd": exact["sd"],
        "nuts_sd": nuts["sd"],
        "sd_z": compute_z_scores("sd"),
        "r_hat": nuts["r_hat"],
        "exact_ess": exact["ess_bulk"],
        "nuts_ess": nuts["ess_bulk"],
        "divergences": int(nuts_tree.sample_stats["diverging"].sum()),
        "exact_seconds": exact_tree.posterior.attrs["sampling_time"],
        "nuts_seconds": nuts_tree.posterior.attrs["sampling_time"],
    }
    return pd.DataFrame(table, exact.index)
