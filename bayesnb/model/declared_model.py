"""The model that stated priors, columns and classes define before any data is seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.data.batch import Batch
from bayesnb.data.inputs import as_table
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.schema import Schema
from bayesnb.data.table import Columns
from bayesnb.data.targets import encode_labels
from bayesnb.families.priors import PriorResolver
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component, ComponentStatistics, resolve_prior
from bayesnb.model.feature_groups import plan_features, plan_missing_indicators
from bayesnb.model.fitted_model import FittedModel


def build_declared_model(
    features: Any, classes: Any, class_alpha: Any, class_prior: Any, indicator_columns: Columns
) -> FittedModel:
    """Return a model without data, or raise ValueError for anything that only data could give.

    `classes` defaults to the keys of `class_prior` or `class_alpha`. The other arguments are an
    estimator's parameters.
    """
    if not isinstance(features, Mapping) or not features:
        raise ValueError(
            f"Before fit, features must map each column to a family; got {features!r}. Declare the "
            "columns, or call fit first."
        )
    if classes is None:
        by_label = [v for v in (class_prior, class_alpha) if isinstance(v, Mapping | pd.Series)]
        if not by_label:
            raise ValueError("Before fit, classes must list the labels; got None.")
        classes = list(by_label[0].keys())
    labels = encode_labels(classes)[0]
    keys = (key if isinstance(key, tuple | range) else [key] for key in features)
    names = tuple(dict.fromkeys(name for key in keys for name in key))
    # A row of missing values without weight lets every family build its encoder and statistics.
    table = as_table(pd.DataFrame(np.nan, [0], pd.Index(names, tupleize_cols=False)))
    batch = Batch(table, labels, RowWeights(np.zeros(1, np.int32), np.zeros(1), len(labels)))
    plan = plan_features(features, table)
    groups = [*plan.groups, *plan_missing_indicators(indicator_columns, table)]
    components = tuple(_build_component(g.compute_statistics(batch), labels) for g in groups)
    prior = ClassPrior.from_parameters(
        labels, np.zeros(len(labels)), class_alpha, class_prior, True
    )
    integer_columns = {
        column
        for c in components
        if c.info.kind in ("count", "tokens") and not c.info.is_text
        for column in c.columns
    }
    types = tuple("int64" if name in integer_columns else None for name in names)
    return FittedModel(
        Schema(names, True, "frame", types), labels, prior, components, plan.dropped_columns
    )


def _build_component(source: ComponentStatistics, classes: np.ndarray) -> Component:
    info, family = source.info, source.family
    subject = f"Before fit, {family.display_name} for column {source.columns[0]!r} must"
    if not (info.feature_count and all(info.categories or ()) and source.encoder.is_final):
        raise ValueError(
            f"{subject} declare its categories, vocabulary or bin edges; got {family!r}."
        )
    resolver = PriorResolver(classes.tolist(), info, rejects_unknown_labels=True, has_data=False)
    prior = resolve_prior(family, source.statistics, resolver)
    if unstated := [name for name, values in prior.items() if np.isnan(values).any()]:
        raise ValueError(
            f"{subject} state {unstated} for every class, because the defaults are scaled to the "
            f"data; got {family!r}. See from_moments."
        )
    return Component.from_statistics(source, prior)
