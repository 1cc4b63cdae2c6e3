"""The conjugate model's probabilities for training rows that are held out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesnb.data.batch import Batch
from bayesnb.data.blocks import Block, select_positive_counts
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.copies import find_first_copy_indices
from bayesnb.data.encoders import Encoder
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.folds import assign_folds, merge_groups
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import Estimate
from bayesnb.model import prediction
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.logit_distribution import IndependentLogits
from bayesnb.model.product_scorer import ProductScorer

_MAX_FOLD_COUNT = 20


def compute_loo_probabilities(
    scorer: ProductScorer,
    table: EncodedTable,
    row_weights: RowWeights,
    estimate: Estimate,
    seed: int,
) -> np.ndarray:
    """Return rows × classes, each row with its weight removed from its class."""
    if prediction.validate_estimate(estimate) == "averaged":

        def average_chunk(chunk: Chunk) -> np.ndarray:
            cumulants = scorer.compute_cumulants(chunk, -row_weights[chunk.rows].weight_matrix)
            logits = IndependentLogits.from_cumulants(cumulants)
            return logits.summarize_probabilities(seed, None, True).mean.T

        return np.concatenate(table.map_chunks(average_chunk, scorer.count_draw_values(table)))

    def compute_logits(chunk: Chunk) -> np.ndarray:
        return scorer.compute_loo_logits(chunk, row_weights[chunk.rows], estimate)  # type: ignore[arg-type]

    has_kernel = estimate == "predictive" and (row_weights.weights == 1).all()
    values_per_row = 0 if has_kernel else scorer.count_draw_values(table)
    return prediction.normalize_chunks(scorer, table, compute_logits, False, values_per_row)


def compute_grouped_probabilities(
    scorer: ProductScorer,
    table: EncodedTable,
    row_weights: RowWeights,
    groups: np.ndarray | None,
    estimate: Estimate,
    seed: int,
) -> np.ndarray:
    """Return rows × classes, with each row's copies and group held out together with it."""
    chunk = table.to_chunk()
    first_copy_indices = find_first_copy_indices(
        get_comparable_blocks(table.encoders, chunk), row_weights
    )
    if groups is None:
        return compute_loo_probabilities(
            scorer, table, add_copy_weights(row_weights, first_copy_indices), estimate, seed
        )
    random_keys = np.random.default_rng(seed).random(len(table))
    group_indices = merge_groups(groups, first_copy_indices)
    fold_indices = assign_folds(
        row_weights.class_indices, group_indices, random_keys, _MAX_FOLD_COUNT
    )
    probabilities = np.empty((len(table), scorer.class_count))
    for fold in range(fold_indices.max() + 1):
        train = np.flatnonzero(fold_indices != fold)
        test = np.flatnonzero(fold_indices == fold)
        train_chunk, train_weights = chunk.take_rows(train), row_weights[train]
        refit = ProductScorer(
            replace(scorer.class_prior, counts=train_weights.class_totals),
            [
                _refit_component(component, train_chunk, train_weights)
                for component in scorer.components
            ],
        )
        # At weight zero nothing is removed, and a word that only this fold has is unknown.
        absent = replace(row_weights[test], weights=np.zeros(len(test)))
        probabilities[test] = compute_loo_probabilities(
            refit, table.take_rows(test), absent, estimate, seed
        )
    return probabilities


def _refit_component(component: Component, chunk: Chunk, row_weights: RowWeights) -> Component:
    statistics = component.family.compute_statistics(
        chunk.get_block(component.encoder), row_weights, component.info
    )
    if (words := component.family.select_vocabulary(statistics)) is not None:
        is_selected = np.isin(np.arange(component.info.feature_count), words)
        statistics["count"] = statistics["count"] * is_selected
    component = replace(component, statistics=statistics)
    return replace(
        component, prior=component.posterior.exclude_unseen_values().prior
    ).mark_unobserved()


def get_comparable_blocks(encoders: Sequence[Encoder], chunk: Chunk) -> list[Block]:
    """Return the blocks by which rows are compared, with token counts always sparse."""
    return [
        select_positive_counts(chunk.get_block(e))
        if e.info.kind == "tokens"
        else chunk.get_block(e)
        for e in encoders
        if not is_indicator(e.info)  # It would count a missing value's rarity twice.
    ]


def add_copy_weights(row_weights: RowWeights, first_copy_indices: np.ndarray | None) -> RowWeights:
    """Give each row the total weight of its copies."""
    if first_copy_indices is None:
        return row_weights
    return replace(
        row_weights,
        weights=np.bincount(first_copy_indices, row_weights.weights)[first_copy_indices],
    )


def find_copies(
    model: FittedModel, table: EncodedTable, row_weights: RowWeights
) -> np.ndarray | None:
    """Return the index of each row's first copy, or None if no row is a copy."""
    encoders = {
        component.encoder.root: component.encoder for component in reversed(model.components)
    }
    return find_first_copy_indices(
        get_comparable_blocks(list(encoders.values()), table.to_chunk()), row_weights
    )


def assign_group_indices(model: FittedModel, batch: Batch) -> np.ndarray | None:
    """Return each row's group, from `batch.groups` and copies, or None for independent rows."""
    return merge_groups(
        batch.groups, find_copies(model, model.encode_table(batch.table), batch.row_weights)
    )
