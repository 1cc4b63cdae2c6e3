"""Outlier scores from the joint density."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE
from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.progress import show_progress
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import TextEncoder
from bayesnb.estimators.sampled import SampledNB
from bayesnb.families import Multinomial
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import Product


def novelty(model: Any, X: Any) -> pd.Series:
    """Return each row's outlier score, for anomaly detection.

    The score is the row's surprisal less that of a typical training row, per value or word. An
    unseen category or word counts as rarer than any in training.

    Parameters
    ----------
    model : fitted classifier
        A `SampledNB` is scored by its conjugate components: without groups and added features.
    X : table of shape (row_count, column_count)

    Returns
    -------
    scores : Series on the index of X
        In nats, independent of units: about 0 for a typical row, and above 2 for an outlier.
    """
    estimator = getattr(model, "conjugate_", model)
    fitted = estimator.get_model()
    if isinstance(estimator, SampledNB):  # Importance weights degenerate on exactly the outliers.
        features = (
            c for c in fitted.components if c is not getattr(fitted.scorer, "group_component", None)
        )
        fitted = replace(fitted, components=tuple(features), combination=Product())
    if any(_is_presence(component) for component in fitted.components):
        components = tuple(map(_convert_presence_to_counts, fitted.components))
        fitted = replace(fitted, components=components, combination=Product())
    surprisals = {component.name: _compute_surprisals(component) for component in fitted.components}

    def score_chunk(chunk: Chunk) -> np.ndarray:
        totals = np.zeros((2, len(chunk)))
        for component in fitted.components:
            typical, unseen = surprisals[component.name]
            block = chunk.get_block(component.encoder)
            expected, value_counts = _sum_surprisals(component, block, typical, unseen)
            # The entropy of correlated features is not a sum over those that the row has.
            entropy = component.posterior.get_distribution("predictive").compute_entropy(block)
            totals[0] += expected if entropy is None else fitted.class_prior.mean @ entropy
            totals[1] += value_counts
            unknown_counts = chunk.table.columns[component.encoder.root].unknown_word_counts
            if unknown_counts is not None:
                totals += np.outer([typical[0] - unseen[0], 1], unknown_counts[chunk.rows])
        surprisal = -logsumexp(fitted.scorer.compute_logits(chunk), axis=0)
        return divide_or_default(surprisal - totals[0], totals[1])

    with limit_threads(estimator.n_jobs):
        table = estimator.align_input(X)
        with show_progress("scoring", table.row_count):
            scores = fitted.encode_table(table).map_chunks(score_chunk, 4 * len(fitted.classes))
    return pd.Series(np.concatenate(scores), table.index, name="novelty")


def _is_presence(component: Component) -> bool:
    return component.info.is_text and component.info.kind == "categorical"


def _convert_presence_to_counts(component: Component) -> Component:
    """Otherwise a text of unknown words would pass as one that merely lacks all words."""
    if not (_is_presence(component) and isinstance(component.encoder, TextEncoder)):
        return component
    return replace(
        component,
        family=Multinomial(),
        encoder=replace(component.encoder, is_presence=False),
        statistics={name: component.statistics[name] for name in Multinomial.statistics_specs},
        prior={"alpha": component.prior["alpha"][:, 1::2]},
    )


def _compute_surprisals(component: Component) -> tuple[np.ndarray, np.ndarray]:
    """Return, by feature, the mean −log p of a training value and the penalty for an unseen one."""
    info, posterior = component.info, component.posterior
    counts = posterior.count_observations().sum(axis=0)
    typical = divide_or_default(-posterior.compute_log_marginal_likelihood(), counts)
    if info.kind == "tokens":
        return typical, np.log(2 * (counts + info.feature_count + 1))
    if info.kind == "categorical":
        return typical, np.log(2 * (counts + np.diff(info.category_offsets) + 1))
    typical = np.broadcast_to(typical * len(typical) / info.feature_count, info.feature_count)
    return typical, np.zeros(info.feature_count)


def _sum_surprisals(
    component: Component, block: Block, typical: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """Return each row's expected surprisal less the penalty for unseen values, and value count."""
    kind = component.info.kind

    def compute_terms(x: np.ndarray, feature_indices: np.ndarray) -> np.ndarray:
        if kind == "tokens":
            return np.stack([typical * np.nan_to_num(x), np.nan_to_num(x)])
        is_observed = (x != MISSING_CODE) if kind == "categorical" else ~np.isnan(x)
        penalty = unseen[feature_indices] * (x == UNSEEN_CODE) if kind == "categorical" else 0.0
        return np.stack([typical[feature_indices] * is_observed - penalty, is_observed])

    feature_indices = np.arange(block.shape[1])
    if not isinstance(block, SparseBlock):
        return compute_terms(block, feature_indices).sum(axis=-1)
    fill_terms = compute_terms(block.fill_values, feature_indices)
    stored_terms = compute_terms(block.values, block.indices) - fill_terms[:, block.indices]
    return block.sum_by_row(stored_terms) + fill_terms.sum(axis=1, keepdims=True)
