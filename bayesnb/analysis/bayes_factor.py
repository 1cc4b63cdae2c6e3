"""Bayes factors from exact marginal likelihoods: between models, and for feature relevance."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayesnb._inspection.arguments import validate_conjugate_model
from bayesnb._inspection.components import get_column_labels, get_display_name, get_family_name
from bayesnb._utils.formatting import format_list
from bayesnb.analysis.observations import find_incomparability
from bayesnb.analysis.refitting import scale_component_prior
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.model.component import Component

_GRADES = np.array(["slight", "positive", "strong", "very strong"])
_GRADE_THRESHOLDS = 1, 3, 5
_WORD_PRIOR_STRENGTHS = 0.001, 0.01, 0.1, 1.0, 10.0, 100.0


def bayes_factors(models: Mapping[Hashable, BayesianNB]) -> pd.DataFrame:
    """Rank models that differ in their priors or families by marginal likelihood.

    Two families are comparable if they give a column's values the same kind of likelihood: both a
    density, as `Gaussian` and `LogNormal` do, or both probabilities of the same outcomes. Any
    other pair is an error that gives the reason.

    Parameters
    ----------
    models : mapping from name to BayesianNB
        At least two models fitted to the same rows and columns.

    Returns
    -------
    table : DataFrame of shape (model_count, 4)
        Best model first: ``log_evidence`` and ``log_bayes_factor`` against the best model, in
        nats; the posterior ``probability`` under equal prior odds; and an ``evidence`` grade.

    References
    ----------
    Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of the American Statistical
    Association, 90(430), 773-795. The grades follow their thresholds.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        received = len(models) if isinstance(models, Mapping) else type(models).__name__
        raise ValueError(f"models must be a mapping of at least 2 fitted models; got {received}.")
    _validate_same_observations(models)
    log_evidences = np.array([model.log_evidence() for model in models.values()])
    log_factors = log_evidences - log_evidences.max()
    columns = {
        "log_evidence": log_evidences,
        "log_bayes_factor": log_factors,
        "probability": softmax(log_factors),
        "evidence": np.where(log_factors == 0, "best", _grade_evidence(log_factors) + " against"),
    }
    index = pd.Index(list(models), name="model", tupleize_cols=False)
    return pd.DataFrame(columns, index).sort_values("log_evidence", ascending=False, kind="stable")


def feature_relevance(model: BayesianNB) -> pd.DataFrame:
    """Compute each column's Bayes factor for class-specific against shared parameters.

    For an inferred `Text` or `Multinomial`, both marginal likelihoods are averaged over ``alpha``
    in 0.001, 0.01, ..., 100. A family that is named in ``features`` keeps its prior.

    Parameters
    ----------
    model : BayesianNB
        A fitted model.

    Returns
    -------
    table : DataFrame
        ``family``, ``log_bayes_factor`` in nats and an ``evidence`` grade, most relevant column
        first. Columns with one joint density, such as those of a `Multinomial` or a
        `MultivariateGaussian`, are one row.

    References
    ----------
    Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of the American Statistical
    Association, 90(430), 773-795. The grades follow their thresholds.
    """
    names: list[Hashable] = []
    family_names, arrays = [], [np.zeros(0)]
    for component in validate_conjugate_model(model).model_.components:
        arrays.append(_compute_relevance(component))
        is_by_column = len(arrays[-1]) > 1
        names += get_column_labels(component) if is_by_column else [get_display_name(component)]
        family_names += [get_family_name(component)] * len(arrays[-1])
    log_factors = np.concatenate(arrays)
    columns = {
        "family": family_names,
        "log_bayes_factor": log_factors,
        "evidence": _grade_evidence(log_factors) + np.where(log_factors > 0, " for", " against"),
    }
    table = pd.DataFrame(columns, pd.Index(names, name="column", tupleize_cols=False))
    return table.sort_values("log_bayes_factor", ascending=False, kind="stable")


def compute_log_bayes_factors(component: Component) -> np.ndarray:
    """Return each independent feature's log Bayes factor for class-specific parameters."""
    return np.subtract(*_compute_hypothesis_evidence(component))


def _compute_hypothesis_evidence(component: Component) -> list[np.ndarray]:
    """Return the log marginal likelihoods with class-specific and with shared parameters."""
    hypotheses = component.posterior, component.posterior.pool_classes()
    return [np.atleast_1d(posterior.compute_log_marginal_likelihood()) for posterior in hypotheses]


def _compute_relevance(component: Component) -> np.ndarray:
    if not component.info.is_vocabulary:
        return compute_log_bayes_factors(component)
    # Over a large vocabulary, the default alpha alone can make an informative text irrelevant.
    strengths = _WORD_PRIOR_STRENGTHS if component.is_inferred else (1.0,)
    by_strength = [
        _compute_hypothesis_evidence(scale_component_prior(component, strength))
        for strength in strengths
    ]
    separate, pooled = logsumexp(np.sum(by_strength, axis=-1), axis=0)
    return np.array([separate - pooled])


def _grade_evidence(log_factors: Any) -> np.ndarray:
    return _GRADES[np.searchsorted(_GRADE_THRESHOLDS, np.abs(log_factors), side="right")]


def _validate_same_observations(models: Mapping[Hashable, BayesianNB]) -> None:
    """Raise ValueError unless all models have the same columns, rows and measures."""
    columns = {}
    for name, model in models.items():
        components = validate_conjugate_model(model).model_.components
        columns[name] = {
            label for component in components for label in get_column_labels(component)
        }
    first_name, *other_names = models
    for name in other_names:
        if unshared_columns := sorted(columns[name] ^ columns[first_name], key=str):
            raise ValueError(
                f"models must use the same columns; only one of {first_name!r} and {name!r} uses "
                f"{format_list(unshared_columns)}. To test a column, use feature_relevance."
            )
        if reason := find_incomparability(models[first_name].model_, models[name].model_):
            raise ValueError(
                f"models must describe the same observations; {first_name!r} and {name!r} "
                f"{reason}. Score them with compare."
            )
