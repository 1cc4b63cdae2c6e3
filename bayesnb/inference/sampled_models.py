"""Classifiers that predict from posterior draws."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.validation import validate_integer
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.inference.arguments import get_conjugate_model
from bayesnb.sampling.datatree import DataTreeBuilder
from bayesnb.sampling.draws import DEFAULT_MAX_GIGABYTES
from bayesnb.sampling.grouping import GroupedRows
from bayesnb.sampling.hierarchical import HierarchicalModel
from bayesnb.sampling.labeled_rows import LIKELIHOOD_VARIABLES, Likelihood, TrainingRows
from bayesnb.sampling.partial_pooling import PooledModel, SamplerOptions
from bayesnb.sampling.samplers import show_sampling_progress
from bayesnb.sampling.selection import ColumnSelector, Selection, WordSelector
from bayesnb.sampling.tree_reader import build_mixture_from_tree
from bayesnb.sampling.user_likelihood import LogLikelihood
from bayesnb.sampling.variables import VariableSchema

_DEFAULT_COMPONENT_COUNT = 100
_GROUP_TUNE_COUNT = 500


def fit_hierarchical(
    model: BayesianNB,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    pooling: bool = False,
    draws: int = 1000,
    chains: int = 4,
    components: int = _DEFAULT_COMPONENT_COUNT,
    columns: ColumnSelector = None,
    words: WordSelector = 20,
    likelihood: Likelihood | None = "label",
    group_column: Hashable | None = None,
    draws_per_group: int = 500,
    max_gigabytes: float = DEFAULT_MAX_GIGABYTES,
    **nuts_options: Any,
) -> SampledNB:
    """Pool a fitted model's parameters over groups, or learn the strength of its priors.

    With `group_column`, each group has its own class probabilities and feature parameters, which
    are shrunk toward the population's by learned amounts (a multilevel model). A Gibbs sampler in
    NumPy draws them.

    Otherwise each column or vocabulary gets a strength with a log-normal hyperprior. The conjugate
    parameters are integrated out, so NUTS samples only the strengths.

    Parameters
    ----------
    model : BayesianNB
    pooling : bool, default=False
        If False, learn the α of each Dirichlet and Beta prior. If True, center each prior on the
        pooled frequencies, means or rates of all classes, and learn the amount of shrinkage. A
        family that does not support this keeps its prior, with a warning.
    components : int, default=100
        The number of draws over which predictions mix. Their time and memory are linear in it.
    group_column : hashable, optional
        The column of X that has each row's group, such as its hospital. It requires X and y, and
        is no longer a feature. Predictions read it, and give a new or missing group the
        population's predictive. Of `nuts_options` it takes `tune` (default 500) and `random_seed`,
        and ``likelihood=None`` omits the tree's groups that are by row.
    draws_per_group : int, default=500
        With `group_column`, it replaces `components`.
    X, y, sample_weight, draws, chains, columns, words, likelihood, max_gigabytes, **nuts_options
        As for `sample`, except that `words` defaults to 20. Predictions always use all columns
        and words.

    Returns
    -------
    sampled : SampledNB
        With `group_column`, its `tree_` has the population's variables, those of each group under
        the prefix "group_", and the standard deviations between groups. Otherwise it has the
        strengths, with the dims ("chain", "draw", "<family>_group"), and an exact draw of the
        parameters given each draw of them.

    Raises
    ------
    ValueError
        If the model has nothing to learn or to pool, or if the chains have not converged.
    MemoryError
        If the draws would exceed `max_gigabytes` or the available memory.

    References
    ----------
    Gelman et al., Bayesian Data Analysis, 3rd edition, chapters 5 and 16.
    """
    draws = validate_integer(draws, "draws")
    chains = validate_integer(chains, "chains")
    mixture_size = validate_integer(components, "components")
    conjugate = get_conjugate_model(model)
    conjugate.validate_observed_labels("fit_hierarchical")
    if group_column is not None:
        if mixture_size != _DEFAULT_COMPONENT_COUNT:
            raise ValueError(
                f"components does not apply with group_column; got {components}. Pass "
                "draws_per_group."
            )
        mixture_size = validate_integer(draws_per_group, "draws_per_group")
        tune_count, seed = _read_group_options(model, pooling, likelihood, nuts_options)
        options = SamplerOptions(chains, draws, tune_count, mixture_size, max_gigabytes)
        with limit_threads(model.n_jobs), show_sampling_progress("gibbs", nuts_options):
            pooled = PooledModel.from_rows(
                GroupedRows.from_arguments(conjugate, X, y, sample_weight, group_column)
            )
            selection = Selection.from_arguments(pooled.schema, columns, words)
            mixture, tree = pooled.sample_posterior(
                options, selection, likelihood, np.random.default_rng(seed)
            )
        return SampledNB.from_mixture(model, mixture, tree)
    if likelihood is None:
        raise ValueError("likelihood=None requires group_column. Omit X and y instead.")
    hierarchy = HierarchicalModel.from_model(conjugate, pooling)
    selection = Selection.from_arguments(VariableSchema.from_model(model.model_), columns, words)
    with limit_threads(model.n_jobs), show_sampling_progress("nuts", nuts_options):
        rows = TrainingRows.from_arguments(model.model_, X, y, sample_weight, likelihood)
        selection = replace(selection, schema=hierarchy.schema)
        builder = DataTreeBuilder(selection, rows, chains, draws, max_gigabytes=max_gigabytes)
        mixture, tree = hierarchy.sample_posterior(
            builder, mixture_size, model.resolve_seed(), nuts_options
        )
    return SampledNB.from_mixture(model, mixture, tree)


def _read_group_options(
    model: BayesianNB, pooling: bool, likelihood: Likelihood | None, options: dict[str, Any]
) -> tuple[int, Any]:
    """Validate the arguments that differ with `group_column`. Return `tune` and the seed."""
    if pooling:
        raise ValueError(
            "pooling must be False with group_column; got True. It pools over the classes, and "
            "group_column alone pools over the groups."
        )
    if likelihood not in (*LIKELIHOOD_VARIABLES, None):
        raise ValueError(f"likelihood must be 'label', 'row' or None; got {likelihood!r}.")
    if unknown := sorted(options.keys() - {"tune", "random_seed", "progressbar"}):
        raise TypeError(
            f"With group_column, the sampler's options are tune and random_seed; got {unknown}."
        )
    seed = options.get("random_seed")
    tune_count = validate_integer(options.get("tune", _GROUP_TUNE_COUNT), "tune")
    return tune_count, model.resolve_seed() if seed is None else seed


def from_draws(
    model: BayesianNB,
    tree: xr.DataTree,
    *,
    log_likelihood: LogLikelihood | None = None,
    auxiliary_variables: str | Iterable[str] = (),
) -> SampledNB:
    """Build a classifier whose parameters are the draws in ``tree.posterior``.

    Parameters
    ----------
    model : BayesianNB
        The fitted model whose ``to_pymc()`` was sampled, with any changes. It encodes new rows.
    tree : xarray.DataTree
        Must contain all of that model's variables, and may contain others.
    log_likelihood : callable, optional
        ``log_likelihood(X, posterior)`` returns the log density of all the features that were
        added in PyMC, with shape (draw_count, row_count, class_count), or as a DataArray with the
        dims "draw", "row" and "class". ``X`` is a batch of the rows to predict, as they were
        passed. ``posterior`` is a Dataset of some or all draws, or of one point estimate, with the
        chains concatenated along "draw" and with "class" in the order of ``classes_``. A missing
        value must contribute 0.
    auxiliary_variables : str or iterable of str, optional
        Added observed variables that are not features, such as external data on a parameter.
        They affect predictions only through the draws.

    Returns
    -------
    sampled : SampledNB
        Its "mean" estimate uses the mean of the draws, and "map" each parameter's marginal mode.

    Raises
    ------
    ValueError
        If the draws have not converged, or if ``tree.observed_data`` contains an added variable
        that neither ``log_likelihood`` nor ``auxiliary_variables`` accounts for.
    """
    mixture = build_mixture_from_tree(
        get_conjugate_model(model), tree, log_likelihood, auxiliary_variables
    )
    return SampledNB.from_mixture(model, mixture, tree)
