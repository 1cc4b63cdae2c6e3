"""The default views of each kind of feature. Their encoders are fitted without the labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from bayesnb.data.blocks import SparseBlock, to_dense
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import (
    BinEncoder,
    DenseEncoder,
    Encoder,
    PiecewiseLinearEncoder,
    compute_quantile_edges,
)
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.ensemble.column_views import CODES_NAME, build_code_view, build_missingness_view
from bayesnb.ensemble.options import ViewOptions
from bayesnb.ensemble.subsample import MIN_ROW_COUNT
from bayesnb.ensemble.text_views import build_text_views
from bayesnb.ensemble.view_families import PooledCategorical, PooledGaussian
from bayesnb.ensemble.views import View
from bayesnb.families import Family, moments
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel

MAX_SCORE_COUNT = 12_000_000
"""Rows × classes × weights, which tuning holds at once."""
_MAX_WEIGHT_COUNT = 800
_SHRINKAGE_VARIANCE = 4.5  # Set by simulation.
BIN_COUNT, _SEGMENT_COUNT, _BIN_STRENGTH = 8, 16, 3.0


def build_views(
    model: FittedModel, sample: Chunk, importance: np.ndarray, options: ViewOptions
) -> list[View]:
    """Return the views of all components. One whose statistics are empty is yet to be counted."""
    by_feature = _choose_weighting(model.components, len(model.classes))
    return [
        view
        for component, is_by_feature in zip(model.components, by_feature, strict=True)
        for view in _build_component_views(
            model, component, is_by_feature, sample, importance, options
        )
    ]


def _has_numeric_views(component: Component) -> bool:
    return component.is_inferred and component.info.kind == "continuous"


def _choose_weighting(components: Sequence[Component], class_count: int) -> list[bool]:
    """Give weights by feature to the narrowest components, within the limit on scores."""
    budget = min(_MAX_WEIGHT_COUNT, MAX_SCORE_COUNT // (class_count * MIN_ROW_COUNT))
    costs = [c.info.feature_count * (3 if _has_numeric_views(c) else 1) for c in components]
    is_by_feature = [False] * len(components)
    for index in np.argsort(costs, kind="stable"):
        if not components[index].info.is_vocabulary and components[index].posterior.is_factorized:
            budget -= costs[index]
            is_by_feature[index] = budget >= 0
    return is_by_feature


def _build_component_views(
    model: FittedModel,
    source: Component,
    is_by_feature: bool,
    sample: Chunk,
    importance: np.ndarray,
    options: ViewOptions,
) -> list[View]:
    if source.info.kind == "tokens":
        return build_text_views(model, source, sample, importance, options)
    block = sample.get_block(source.encoder)
    unit = 1.0 if is_by_feature else source.info.feature_count**-0.5

    def build_view(label: str, family: Family, encoder: Encoder) -> View:
        return View.from_source(source, label, family, encoder, is_by_feature, unit)

    has_categories = source.is_inferred and source.info.kind == "categorical"
    has_pooled_views = has_categories or _has_numeric_views(source)
    is_dense = is_by_feature or (has_pooled_views and not isinstance(block, SparseBlock))
    encoder = DenseEncoder(source.encoder) if is_dense else source.encoder
    if is_indicator(source.info):
        return [build_missingness_view(source, encoder, is_by_feature)]
    if is_dense and _has_numeric_views(source):
        linear, ranks, bins = _fit_numeric_encoders(source, encoder, to_dense(block), importance)
        views = [
            build_view("linear", PooledGaussian(shares_variance=True), linear),
            build_view("ranks", PooledGaussian(), ranks),
            build_view("bins", PooledCategorical(_BIN_STRENGTH), bins),
        ]
        if source.name == CODES_NAME:
            views.append(build_code_view(source, encoder, to_dense(block), is_by_feature, unit))
        return views
    if has_categories:
        view = build_view("categories", PooledCategorical(1.0, _SHRINKAGE_VARIANCE), encoder)
        return [view.with_statistics(source.statistics, len(model.classes))]
    plain = build_view("plain", source.family, encoder)
    component = replace(plain.component, statistics=source.statistics, prior=source.prior)
    return [replace(plain, component=component)]


def _fit_numeric_encoders(
    source: Component, encoder: Encoder, block: np.ndarray, weights: np.ndarray
) -> tuple[Encoder, Encoder, Encoder]:
    """Return encoders to the unit interval, to normal scores and to quantile bins."""
    feature_count = block.shape[1]
    knots, normal_scores = np.empty((2, _SEGMENT_COUNT + 1, feature_count))
    edges = np.full((BIN_COUNT - 1, feature_count), np.inf)
    for index, column in enumerate(np.asarray(block.T, dtype=np.float64, order="C")):
        is_observed = ~np.isnan(column)
        values, value_indices = np.unique(column[is_observed], return_inverse=True)
        masses = np.bincount(value_indices, weights[is_observed])
        if len(values) < 2:  # The column varies only outside the sample.
            pooled = {
                name: v[0, index] for name, v in moments.pool_moments(source.statistics).items()
            }
            deviation = np.sqrt(pooled["sum_of_squares"] / pooled["count"])
            values = pooled["mean"] + deviation * np.array([-3.0, 3.0])
            masses = np.ones(2)
        column_knots, column_scores = _compute_normal_scores(values, masses)
        padded = np.minimum(np.arange(len(knots)), len(column_knots) - 1)
        knots[:, index] = column_knots[padded]
        normal_scores[:, index] = column_scores[padded]
        column_edges = _compute_edges(values, masses)
        edges[: len(column_edges), index] = column_edges
    unit_interval = np.repeat([[0.0], [1.0]], feature_count, axis=1)
    return (
        PiecewiseLinearEncoder(encoder, knots[[0, -1]], unit_interval, extrapolates=True),
        PiecewiseLinearEncoder(encoder, knots, normal_scores),
        BinEncoder(encoder, edges, np.ones(feature_count, bool), is_learned=True),
    )


def _compute_normal_scores(values: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some quantiles, and the standard normal's quantiles at the same levels."""
    cumulative = np.cumsum(masses) / masses.sum()
    # The tolerance keeps a tie from depending on the rounding of the weights.
    inner = np.searchsorted(cumulative, np.arange(1, _SEGMENT_COUNT) / _SEGMENT_COUNT - 1e-12)
    indices = np.unique([0, *inner, len(values) - 1])
    midranks = (cumulative - masses / masses.sum() / 2)[indices]
    return values[indices], ndtri(np.clip(midranks, 0.01, 0.99))


def _compute_edges(values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Avoid the midpoints, where the bin of a round number would depend on the column's units."""
    edges = compute_quantile_edges(values, masses, BIN_COUNT)
    next_values = values[np.minimum(np.searchsorted(values, edges), len(values) - 1)]
    return np.unique(edges + (next_values - edges) / 997)
