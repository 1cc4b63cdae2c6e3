"""From the conjugate model and a sample of its rows to the calibrated model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesnb._utils.progress import track_stage
from bayesnb.data.copies import EqualRows
from bayesnb.data.folds import merge_groups
from bayesnb.ensemble.candidates import BIN_COUNT, build_views
from bayesnb.ensemble.column_views import (
    DataSummary,
    add_missingness_source,
    split_code_columns,
)
from bayesnb.ensemble.held_out import cross_fit_models
from bayesnb.ensemble.joint.inputs import JointInput
from bayesnb.ensemble.log_linear import LogLinearPool
from bayesnb.ensemble.options import ViewOptions
from bayesnb.ensemble.tuning_set import TuningSet, build_prior_inputs, get_source_encoders
from bayesnb.ensemble.unlabeled.fitting import UnlabeledCrossFit
from bayesnb.ensemble.unlabeled.held_out import HeldOutCache
from bayesnb.ensemble.view_counting import ViewCounter
from bayesnb.ensemble.views import View, compute_view_statistics, iterate_weight_slices
from bayesnb.ensemble.weights import WeightedLogLoss, WeightPosterior, compute_weight_posterior
from bayesnb.model.batch_sources import BatchSource
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.held_out import get_comparable_blocks
from bayesnb.model.unlabeled_sources import UnlabeledSample

_MIN_QUALITY_ROW_COUNT = 2000
_MIN_EVIDENCE = 0.005  # In nats, as a root mean square.


@dataclass(frozen=True)
class EnsembleFit:
    model: FittedModel
    quality: dict[str, float]
    """Cross-fitted."""
    unlabeled_share: float = 0.0
    held_out_cache: HeldOutCache | None = None


def fit_ensemble(
    conjugate: FittedModel,
    summary: DataSummary,
    source: BatchSource,
    seed: int,
    options: ViewOptions,
    unlabeled: UnlabeledSample | None,
) -> EnsembleFit:
    """Fit the calibrated model.

    `source` is read once more, unless the sample has all rows or no view needs to be counted.
    """
    sample = summary.sample.limit_rows(conjugate, options.dependence)
    conjugate = split_code_columns(conjugate, sample.batch, BIN_COUNT)
    conjugate = add_missingness_source(conjugate, sample.batch, summary.incomplete_columns)
    class_count, groups = len(conjugate.classes), sample.batch.groups
    row_weights = sample.batch.get_row_weights(conjugate.classes)
    # Batches and partitions of a complete sample give the folds of a fit in memory.
    keys = np.random.default_rng(seed).random(len(sample)) if sample.is_complete else sample.keys
    chunk = conjugate.encode_table(sample.batch.table).to_chunk()
    tuning_set = TuningSet(
        chunk, row_weights, conjugate.class_prior.counts, row_weights.weights, keys
    )
    views = build_views(conjugate, chunk, tuning_set.importance, options)
    uncounted = [view for view in views if not view.component.statistics]
    encoders = get_source_encoders(views)
    equal_rows = EqualRows.from_blocks(get_comparable_blocks(encoders, chunk), row_weights)
    is_copied = equal_rows.detect_copies() if equal_rows else np.zeros(0, bool)
    if sample.is_complete:
        statistics, code_counts = compute_view_statistics(uncounted, chunk, row_weights), None
    else:
        row_hashes = pd.Index(equal_rows.hashes) if equal_rows and is_copied.any() else None
        counter = ViewCounter(uncounted, encoders, conjugate.schema, conjugate.classes, row_hashes)
        statistics, copy_counts, code_counts = counter.count_source(
            source, conjugate.class_prior.counts
        )
        if equal_rows and row_hashes is not None:  # Most copies lie outside the sample.
            is_copied = equal_rows.detect_copies(*np.split(copy_counts[0], [len(row_hashes)]))
            copy_weights = (copy_counts[1, : len(row_hashes)] * is_copied)[equal_rows.set_indices]
            tuning_set = replace(
                tuning_set, held_out_weights=np.maximum(copy_weights, row_weights.weights)
            )
    counted = {
        view: view.with_statistics(view_statistics, class_count)
        for view, view_statistics in zip(uncounted, statistics, strict=True)
    }
    views = [counted.get(view, view) for view in views]
    if code_counts:
        views = list(map(code_counts.update_view, views))

    first_copy_indices = (
        equal_rows.get_first_copy_indices(is_copied) if equal_rows and is_copied.any() else None
    )
    if groups is not None:
        tuning_set = replace(tuning_set, group_indices=merge_groups(groups, first_copy_indices))
    if first_copy_indices is not None:
        tuning_set = tuning_set.merge_copies(first_copy_indices)
    whole_sample, tuning_set = tuning_set, tuning_set.subsample_rows(views, seed)
    labeled_share = 0.4 if unlabeled else 1.0  # Of the progress bar.
    with track_stage(0.0, 0.6 * labeled_share):
        cross_fit, joint_fit = cross_fit_models(
            views,
            whole_sample,
            tuning_set,
            _MIN_QUALITY_ROW_COUNT,
            options.dependence,
            seed,
            bool(unlabeled),
        )
    with track_stage(0.6 * labeled_share, 0.75 * labeled_share):
        loss = tuning_set.build_loss(views, recounts_views=False)
        unpooled_fraction = cross_fit.estimate_unpooled_probability()
        weights = compute_weight_posterior(loss, build_prior_inputs(views), unpooled_fraction)
        # With many rows, a weight near zero is certain, and its view would only slow prediction.
        can_drop_views = not (sample.is_complete or unlabeled)
        if can_drop_views and not (is_used := _find_used_weights(views, loss, weights)).all():
            views = [view for view, own in iterate_weight_slices(views) if is_used[own].all()]
            loss = replace(loss, scores=loss.scores[:, is_used])
            weights = compute_weight_posterior(loss, build_prior_inputs(views), unpooled_fraction)
    # The views count dependent rows as independent, so their variances are too small.
    design_effect = tuning_set.estimate_design_effect(loss.scores)
    inflation = weights.variance_inflation * design_effect
    if first_copy_indices is not None:
        inflation *= tuning_set.held_out_weights.mean() / row_weights.weights.mean()
    weights = replace(weights, variance_inflation=float(inflation))
    joint = joint_fit.build_pool(design_effect) if joint_fit else None
    if joint:
        joint_input = JointInput(views, joint.source_names)
        weights = joint_input.scale_spanned_weights(weights, joint.weights[0])
    infos = tuple(view.info for view in views)
    combination = LogLinearPool(infos, weights, groups is not None, joint)
    model = replace(
        conjugate, components=tuple(view.component for view in views), combination=combination
    )
    class_prior = conjugate.class_prior
    with track_stage(0.9 * labeled_share, 0.9):
        unlabeled_fit = unlabeled and UnlabeledCrossFit.from_folds(
            views,
            tuning_set,
            cross_fit,
            joint_fit,
            unlabeled,
            class_prior,
            options.dependence,
            seed,
        )
    if not unlabeled_fit:
        fold_logits = (joint_fit or cross_fit).compute_fold_logits(class_prior.log_mean)
        return EnsembleFit(model, cross_fit.compute_quality(fold_logits))
    fold_logits = [
        evidence + class_prior.log_mean[:, None] for evidence in unlabeled_fit.fold_evidence
    ]
    return EnsembleFit(
        unlabeled_fit.extend_model(model),
        cross_fit.compute_quality(fold_logits),
        unlabeled_fit.share,
        HeldOutCache.from_folds(views, tuning_set, unlabeled_fit.fold_evidence),
    )


def _find_used_weights(
    views: list[View], loss: WeightedLogLoss, weights: WeightPosterior
) -> np.ndarray:
    """Return False for each tf-idf view whose weighted evidence is negligible."""
    is_used = np.ones(weights.mean.shape[1], bool)
    for view, own in iterate_weight_slices(views):
        if view.is_tempered:
            evidence = weights.mean[:, own, None] * loss.scores[:, own]
            is_used[own] = np.mean(evidence**2) > _MIN_EVIDENCE**2
    return is_used
