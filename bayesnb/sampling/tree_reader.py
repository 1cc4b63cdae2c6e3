"""From a user's tree of posterior draws to a model that predicts from them."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr

from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.convergence import validate_convergence
from bayesnb.sampling.coordinates import find_label_indices
from bayesnb.sampling.draws import check_draw_memory
from bayesnb.sampling.fixed_parameters import CLASS_PROBABILITY, ParameterSets
from bayesnb.sampling.labeled_rows import LIKELIHOOD_VARIABLES
from bayesnb.sampling.parameter_mixture import (
    CLASS_PROBABILITY_REQUIREMENT,
    ParameterMixture,
    is_probability_matrix,
)
from bayesnb.sampling.user_likelihood import ExtendedMixture, LogLikelihood, UserLikelihood
from bayesnb.sampling.variables import LABEL, OBSERVED_SUFFIX, VariableSchema

_COPY_COUNT = 6  # The draws, and each estimate's tables of them.
_CONVERGENCE_REMEDY = (
    "Rerun pm.sample with more draws and tune, or with target_accept=0.99. "
    "If that fails, reparameterize the model or use more informative priors."
)
_PARTIAL_TREE_REMEDY = (
    "Predictions require every parameter, so sample without `columns`, `words` or `var_names`."
)


def build_mixture_from_tree(
    model: FittedModel,
    tree: xr.DataTree,
    log_likelihood: LogLikelihood | None,
    auxiliary_variables: str | Iterable[str],
) -> FittedModel:
    """Validate the arguments of `bayesnb.inference.from_draws`, and return the mixture."""
    schema = VariableSchema.from_model(model)
    if "posterior" not in getattr(tree, "children", ()):
        raise TypeError("tree must be a DataTree with a posterior group, as pm.sample returns.")
    if log_likelihood is not None:
        _validate_function(log_likelihood)
    if not schema.dims and log_likelihood is None:
        raise ValueError("The model has no parameters: no column, and fixed class probabilities.")
    added_features = _find_added_features(tree, schema, auxiliary_variables)
    if added_features and log_likelihood is None:
        raise ValueError(
            f"The sampled model has the observed variables {added_features}, which predictions "
            "would ignore. For features, pass log_likelihood=function. For data that are not "
            f"features, pass auxiliary_variables={added_features}."
        )
    posterior = tree["posterior"].to_dataset()
    draws = _read_draws(posterior, schema)
    validate_convergence(tree, _CONVERGENCE_REMEDY)
    if log_likelihood is None:
        return replace(model, combination=ParameterMixture(draws))
    likelihood = UserLikelihood.from_posterior(log_likelihood, posterior, schema.classes)
    return replace(model, combination=ExtendedMixture(draws, likelihood))


def _validate_function(function: LogLikelihood) -> None:
    requirement = "log_likelihood must be a function of (X, posterior)"
    if not callable(function):
        raise TypeError(f"{requirement}; got {type(function).__name__}.")
    with suppress(ValueError):  # A built-in function may have no signature.
        signature = inspect.signature(function)
        try:
            signature.bind(None, None)
        except TypeError:
            raise TypeError(f"{requirement}; got one of {signature}.") from None


def _find_added_features(
    tree: xr.DataTree, schema: VariableSchema, auxiliary_variables: str | Iterable[str]
) -> list[str]:
    """Return the observed variables that are neither the model's own nor auxiliary."""
    names = (
        {auxiliary_variables} if isinstance(auxiliary_variables, str) else {*auxiliary_variables}
    )
    names |= {prefix + OBSERVED_SUFFIX for prefix in (LABEL, *(g.prefix for g in schema.groups))}
    names |= {*LIKELIHOOD_VARIABLES.values()}
    groups = (tree[name] for name in ("observed_data", "log_likelihood") if name in tree.children)
    return sorted({str(name) for group in groups for name in group.data_vars} - names)


def _read_draws(posterior: xr.Dataset, schema: VariableSchema) -> ParameterSets:
    draw_count = posterior.sizes.get("chain", 1) * posterior.sizes.get("draw", 1)
    if not draw_count:
        raise ValueError("tree.posterior must contain at least one draw; got none.")
    remedy = "Thin the tree: tree.sel(draw=slice(0, None, 10))."
    check_draw_memory(draw_count, schema.parameter_count, _COPY_COUNT, remedy)
    variables = {name: _read_variable(name, posterior, schema) for name in schema.dims}
    draws = schema.to_parameter_sets(variables, draw_count)
    violations = {}
    if not is_probability_matrix(draws.class_probabilities):
        violations[CLASS_PROBABILITY] = CLASS_PROBABILITY_REQUIREMENT
    for group in schema.groups:
        by_parameter = group.posterior.find_invalid_variables(group.get_parameters(variables))
        violations |= {group.names[parameter]: text for parameter, text in by_parameter.items()}
    if violations:
        name, requirement = next(iter(violations.items()))
        raise ValueError(f"The draws of {name!r} must be {requirement}.")
    return draws


def _read_variable(name: str, posterior: xr.Dataset, schema: VariableSchema) -> np.ndarray:
    """Return the draws with the chains concatenated, and the labels in the schema's order."""
    if name not in posterior:
        raise ValueError(f"The posterior has no variable {name!r}. {_PARTIAL_TREE_REMEDY}")
    draws = posterior[name]
    dims = ("chain", "draw", *schema.dims[name])
    if set(draws.dims) != set(dims):
        raise ValueError(f"{name!r} must have the dims {dims}; got {draws.dims}.")
    for dim in schema.dims[name]:
        indices = find_label_indices(draws[dim].to_numpy(), schema.coords[dim])
        if absent := schema.coords[dim][indices < 0].tolist():
            raise ValueError(f"{name!r} has no {absent[0]!r} along {dim!r}. {_PARTIAL_TREE_REMEDY}")
        if not np.array_equal(indices, np.arange(draws.sizes[dim])):
            draws = draws.isel({dim: indices})
    values = draws.transpose(*dims).to_numpy().reshape(-1, *schema.get_shape(name))
    if not np.isfinite(values).all():
        raise ValueError(f"The draws of {name!r} must be finite.")
    # The copy keeps a later change to the tree from changing the model.
    return values.astype(np.float64)
