"""Log probability ratios of words between classes, with credible intervals."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesnb._inspection.arguments import validate_conjugate_model
from bayesnb._inspection.components import format_component
from bayesnb.data.targets import find_class_index
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.families.dirichlet import DirichletPosterior
from bayesnb.families.special import compute_log_gamma_cumulants
from bayesnb.model.component import Component
from bayesnb.model.prediction import get_tail_levels
from bayesnb.model.wilson_hilferty import NEGATION_SIGNS, compute_quantile
from bayesnb.sampling.empirical import EmpiricalPosterior, build_empirical_model


def telling_words(
    model: BayesianNB | SampledNB,
    label: Any = None,
    against: Any = None,
    *,
    column: Hashable | None = None,
    names: Sequence[Hashable] | None = None,
    prob: float = 0.9,
) -> pd.DataFrame:
    """Rank the most discriminative words by log P(word | label) − log P(word | against).

    Parameters
    ----------
    model : BayesianNB or SampledNB
        A fitted model with a `Text` or `Multinomial` component.
    label : class label, optional
        The class of the numerator. The default is the last class other than ``against``.
    against : class label, optional
        The class of the denominator. The default pools all other classes.
    column : hashable, optional
        A column of the component to use. The default is the first component with words.
    names : sequence of length word_count, optional
        Labels for the columns of a count matrix.
    prob : float, default=0.9
        The probability mass of the equal-tailed credible interval.

    Returns
    -------
    table : DataFrame of shape (word_count, 4)
        ``log_ratio`` of the posterior means, the interval's ``lower`` and ``upper`` bounds, and
        ``document_count``, the number of training rows that contain the word. Sorted in
        descending order of the bound nearer to zero, so that a word seen once does not rank first.
    """
    component, classes = _find_word_component(model, column), model.classes_
    against_index = None if against is None else find_class_index(against, classes, "against")
    default_index = len(classes) - 1 - (against_index == len(classes) - 1)
    label_index = default_index if label is None else find_class_index(label, classes)
    if label_index == against_index or len(classes) < 2:
        raise ValueError(
            f"label and against must be two different classes; got {label!r} and {against!r}."
        )
    words = list(component.info.feature_labels if names is None else names)
    if len(words) != (word_count := component.info.feature_count):
        raise ValueError(
            f"names must have one entry per word ({word_count:,}); got {len(words):,}."
        )
    other_indices = [index for index in range(len(classes)) if index != label_index]
    against_indices = other_indices if against_index is None else [against_index]
    label_log_means, label_cumulants = _summarize_log_probability(component, [label_index])
    against_log_means, against_cumulants = _summarize_log_probability(component, against_indices)
    log_ratios = label_log_means - against_log_means
    cumulants = label_cumulants + NEGATION_SIGNS * against_cumulants
    with np.errstate(invalid="ignore", divide="ignore"):  # A one-word vocabulary has no variance.
        lower, upper = (
            np.where(cumulants[1] > 0, compute_quantile(cumulants, level), log_ratios)
            for level in get_tail_levels(prob)
        )
    columns = {"log_ratio": log_ratios, "lower": lower, "upper": upper}
    table = pd.DataFrame(columns, pd.Index(words, name="word", tupleize_cols=False))
    table["document_count"] = component.document_counts
    table.attrs = {
        "label": classes[label_index],
        "against": classes[against_indices[0]] if len(against_indices) == 1 else None,
        "classes": tuple(map(str, classes.tolist())),
    }
    return table.iloc[np.lexsort((-log_ratios, -np.clip(0, lower, upper)))]


def _find_word_component(model: BayesianNB | SampledNB, column: Hashable | None) -> Component:
    if isinstance(model, SampledNB):
        components = build_empirical_model(model.get_model()).components
    else:
        components = validate_conjugate_model(model).model_.components
    for component in components:
        if component.info.is_vocabulary and (column is None or column in component.columns):
            return component
    subject = "model has no" if column is None else f"column {column!r} is not a"
    raise ValueError(f"The {subject} Text or Multinomial column. describe() lists the families.")


def _summarize_log_probability(
    component: Component, class_indices: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return log E[p] and the first three cumulants of log p, for each word's probability p."""
    posterior = component.posterior.select_classes(np.array(class_indices))
    # With presence=True, each word has the categories (absent, present).
    words = slice(1, None, 2) if component.info.kind == "categorical" else slice(None)
    if isinstance(posterior, EmpiricalPosterior) and "probability" in posterior.draws:
        weights = posterior.count_observations().sum(axis=1) + 1e-9
        draws = np.average(posterior.draws["probability"][..., words], axis=1, weights=weights)
        logarithms = np.log(np.maximum(draws, 1e-300))
        moments = stats.moment(logarithms, [2, 3])
        return np.log(draws.mean(axis=0)), np.vstack([logarithms.mean(axis=0), moments])
    pooled = posterior.pool_classes()
    if not isinstance(pooled, DirichletPosterior):
        raise ValueError(
            f"telling_words requires a Dirichlet posterior; got {format_component(component)}."
        )
    concentrations = pooled.concentration[0, words]
    totals = pooled.get_totals("mean")[0, pooled.simplex_indices[words]]
    cumulants = compute_log_gamma_cumulants(concentrations) - compute_log_gamma_cumulants(totals)
    return np.log(concentrations / totals), cumulants
