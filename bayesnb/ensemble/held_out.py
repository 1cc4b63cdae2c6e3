"""Predictions for training rows, from views, joint models and weights that have not seen them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from bayesnb._utils.progress import track_stage
from bayesnb.data.batch import Batch
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.copies import find_first_copy_indices
from bayesnb.data.folds import merge_groups
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble.cross_fitting import FOLD_COUNT, CrossFit
from bayesnb.ensemble.joint.fitting import JointCrossFit
from bayesnb.ensemble.joint.inputs import JointInput
from bayesnb.ensemble.log_linear import LogLinearPool
from bayesnb.ensemble.subsample import ReservoirSample
from bayesnb.ensemble.tuning_set import TuningSet, get_source_encoders
from bayesnb.ensemble.unlabeled.base import HeldOutRows
from bayesnb.ensemble.unlabeled.fitting import UnlabeledCrossFit
from bayesnb.ensemble.views import View, compute_loo_scores, count_weights
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.held_out import add_copy_weights, get_comparable_blocks
from bayesnb.model.unlabeled_sources import UnlabeledSample


def cross_fit_models(
    views: Sequence[View],
    sample: TuningSet,
    tuning_set: TuningSet,
    min_row_count: float,
    dependence: bool,
    seed: int,
    has_unlabeled_rows: bool = False,
) -> tuple[CrossFit, JointCrossFit | None]:
    """Fit folds of `tuning_set`, a subset of `sample`, until they have `min_row_count` rows."""
    joint_input, fold_indices = JointInput.from_views(views), tuning_set.assign_folds(FOLD_COUNT)
    has_joint = dependence and len(joint_input.labels) > 1
    # The later stages' weights for one fold come from the scores of the others.
    min_fold_count = 1 + (has_joint or has_unlabeled_rows)
    with track_stage(0.0, 0.5 if has_joint else 1.0):
        cross_fit = CrossFit.from_folds(
            views, tuning_set, fold_indices, min_row_count, min_fold_count
        )
    if not has_joint:
        return cross_fit, None
    with track_stage(0.5, 1.0):
        return cross_fit, JointCrossFit.from_views(
            joint_input, cross_fit, sample, tuning_set, fold_indices, seed
        )


def compute_cross_fitted_probabilities(
    model: FittedModel,
    table: EncodedTable,
    row_weights: RowWeights,
    groups: np.ndarray | None,
    dependence: bool,
    seed: int,
    unlabeled: UnlabeledSample | None,
) -> np.ndarray:
    """Return rows × classes for the training rows, from weights that have not seen their fold."""
    assert isinstance(model.combination, LogLinearPool)
    views, row_count = model.combination.get_supervised_views(model), len(table)
    if not row_weights.weights.any():
        raise ValueError("sample_weight must contain a value above zero; all are zero.")
    blocks = get_comparable_blocks(get_source_encoders(views), table.to_chunk())
    first_copy_indices = find_first_copy_indices(blocks, row_weights)
    unit_indices = np.arange(row_count) if first_copy_indices is None else first_copy_indices
    distinct_rows = np.unique(unit_indices[row_weights.weights > 0])
    row_weights = add_copy_weights(row_weights, first_copy_indices)
    keys = np.random.default_rng(seed).random(row_count)
    batch = Batch(table.table, model.classes, row_weights, np.arange(row_count))
    sample = ReservoirSample.from_batch(
        batch if len(distinct_rows) == row_count else batch.take_rows(distinct_rows),
        keys[distinct_rows],
    ).limit_rows(model, dependence)
    sampled_rows = np.asarray(sample.batch.groups)
    if groups is not None:
        unit_indices = np.asarray(merge_groups(groups, first_copy_indices))
    sample_weights = row_weights[sampled_rows]
    whole_sample = TuningSet(
        (table if len(sampled_rows) == row_count else table.take_rows(sampled_rows)).to_chunk(),
        sample_weights,
        model.class_prior.counts,
        sample_weights.weights,
        sample.keys,
        None if groups is None else unit_indices[sampled_rows],
    )
    tuning_set = whole_sample.subsample_rows(views, seed)
    tuning_folds = tuning_set.assign_folds(FOLD_COUNT)
    cross_fit, joint_fit = cross_fit_models(
        views, whole_sample, tuning_set, np.inf, dependence, seed
    )
    unlabeled_fit = unlabeled and UnlabeledCrossFit.from_folds(
        views, tuning_set, cross_fit, joint_fit, unlabeled, model.class_prior, dependence, seed
    )
    unit_folds = np.zeros(row_count, np.intp)  # No fold has seen a row outside the sample.
    unit_folds[unit_indices[sampled_rows]] = whole_sample.extend_folds(tuning_set, tuning_folds)
    fold_indices = unit_folds[unit_indices]

    def predict_chunk(chunk: Chunk) -> np.ndarray:
        probabilities = np.empty((len(chunk), len(model.classes)))
        for fold_index, fold in enumerate(cross_fit.folds):
            rows = np.flatnonzero(fold_indices[chunk.rows] == fold_index)
            removed = row_weights[chunk.rows][rows]
            removed = replace(removed, weights=removed.weights * (fold.recounted_views is None))
            fold_chunk, log_prior = chunk.take_rows(rows), model.class_prior.log_mean
            scores = compute_loo_scores(fold.recounted_views or views, fold_chunk, removed)
            logits = (
                joint_fit.compute_logits(fold_index, scores, fold_chunk, log_prior)
                if joint_fit
                else cross_fit.compute_logits(fold_index, scores, log_prior)
            )
            if unlabeled_fit and len(rows):
                weights = cross_fit.get_weights(fold_index)
                held_out = HeldOutRows(fold_chunk, weights, scores, log_prior, logits)
                logits = unlabeled_fit.compute_logits(fold_index, held_out)
            probabilities[rows] = softmax(logits, axis=0).T
        return probabilities

    return np.concatenate(
        table.map_chunks(predict_chunk, len(model.classes) * (count_weights(views) + 8))
    )
