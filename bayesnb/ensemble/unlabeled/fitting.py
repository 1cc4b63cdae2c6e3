"""Weight the semi-supervised models by labelled rows that their whole fit has not seen.

Leave-one-out would not do: a row's label comes back through its unlabelled neighbors. So each fold
has its own run of EM.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesnb._utils.parallel import map_in_threads
from bayesnb._utils.progress import track_progress
from bayesnb.ensemble.cross_fitting import FOLD_COUNT, CrossFit
from bayesnb.ensemble.joint.fitting import JointCrossFit
from bayesnb.ensemble.joint.weights import HeldOutFold, JointScores
from bayesnb.ensemble.tuning_set import TuningSet
from bayesnb.ensemble.unlabeled.base import HeldOutRows, Learner
from bayesnb.ensemble.unlabeled.tables import MAX_UNLABELED_ROW_COUNT, TableLearner
from bayesnb.ensemble.unlabeled.text import TextLearner
from bayesnb.ensemble.unlabeled.weights import Blend
from bayesnb.ensemble.views import View
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.unlabeled_sources import (
    UnlabeledSample,
    UnlabeledSource,
    add_unlabeled_context,
)

_MIN_ROW_COUNT, _MAX_TOKEN_ROW_COUNT = 10, 30_000
_MAX_VALUE_COUNT, _MAX_CLASS_VALUE_COUNT = 5_000_000, 100_000_000


def sample_unlabeled_rows(
    X_unlabeled: Any, conjugate: FittedModel, seed: int
) -> UnlabeledSample | None:
    """Read `X_unlabeled` once, and keep as many rows as the learners can use."""
    if X_unlabeled is None:
        return None
    has_tokens = any(component.info.kind == "tokens" for component in conjugate.components)
    sample = UnlabeledSource.from_input(X_unlabeled, conjugate).sample_rows(
        seed,
        _MAX_TOKEN_ROW_COUNT if has_tokens else MAX_UNLABELED_ROW_COUNT,
        min(_MAX_VALUE_COUNT, _MAX_CLASS_VALUE_COUNT / len(conjugate.classes)),
    )
    if sample:  # Reject an invalid value even if no learner reads its column.
        components = tuple(c for c in conjugate.components if not c.info.is_vocabulary)
        model = replace(conjugate, components=components)
        with add_unlabeled_context():
            model.encode_table(sample.table).map_chunks(model.scorer.compute_logits)
    return sample


def _build_learners(
    views: Sequence[View],
    tuning_set: TuningSet,
    sample: UnlabeledSample,
    class_probabilities: np.ndarray,
    dependence: bool,
    seed: int,
) -> list[Learner]:
    learners: list[Learner | None] = []
    with add_unlabeled_context():
        if dependence:
            rows = np.sort(np.argsort(sample.keys)[:MAX_UNLABELED_ROW_COUNT])
            table = sample.table.take_rows(rows)
            learners.append(
                TableLearner.from_rows(views, tuning_set, table, class_probabilities, seed)
            )
        learners += [
            TextLearner.from_rows(views, view, tuning_set, sample.table, class_probabilities)
            for view in views
            if view.component.info.kind == "tokens" and view.info.label == "plain"
        ]
    return [learner for learner in learners if learner]


@dataclass(frozen=True, eq=False)
class _Stage:
    """One learner, with models and weights that have not seen each fold."""

    learner: Learner
    fold_models: Sequence[Any]
    fold_blends: Sequence[Blend]
    blend: Blend
    """From all folds."""

    @classmethod
    def from_folds(
        cls, learner: Learner, fold_models: Sequence[Any], folds: list[HeldOutFold]
    ) -> Self | None:
        """Return None if the learner gets no weight."""
        blend = Blend.from_folds(folds, learner.prior)
        if not blend.share:
            return None
        others = (folds[:index] + folds[index + 1 :] for index in range(len(folds)))
        return cls(
            learner, fold_models, [Blend.from_folds(f, learner.prior) for f in others], blend
        )

    def combine_scores(self, fold_index: int, scores: JointScores) -> np.ndarray:
        blend = self.fold_blends[fold_index]
        return scores.compute_logits(blend.exponents, blend.weights)


@dataclass(frozen=True, eq=False)
class UnlabeledCrossFit:
    """The learners in sequence: each is weighted given the logits that the earlier ones left."""

    stages: Sequence[_Stage]
    fold_evidence: list[np.ndarray]
    """For each fold's own rows, the logits less the log class prior."""
    row_count: int

    @classmethod
    def from_folds(
        cls,
        views: Sequence[View],
        tuning_set: TuningSet,
        view_fit: CrossFit,
        joint_fit: JointCrossFit | None,
        sample: UnlabeledSample,
        class_prior: ClassPrior,
        dependence: bool,
        seed: int,
    ) -> Self | None:
        """Return None if the unlabelled rows get no weight."""
        fold_indices = tuning_set.assign_folds(FOLD_COUNT)
        fold_count, classes = len(view_fit.folds), tuning_set.row_weights.class_indices
        if min(len(class_prior.mean), fold_count) < 2 or sample.table.row_count < _MIN_ROW_COUNT:
            return None
        # As for the views, the weights are fitted under the labelled rows' class proportions.
        log_counts, held_out, importances = np.log(tuning_set.class_counts), [], []
        for index, logits in enumerate((joint_fit or view_fit).compute_fold_logits(log_counts)):
            test = tuning_set.take_rows(np.flatnonzero(fold_indices == index))
            loss = view_fit.folds[index].test_loss
            weights = view_fit.get_weights(index)
            held_out.append(HeldOutRows(test.chunk, weights, loss.scores, log_counts, logits))
            is_known = np.isin(loss.class_indices, classes[fold_indices != index])
            importances.append(
                loss.importance * is_known / test.estimate_design_effect(loss.scores)
            )
        stages = []
        learners = _build_learners(views, tuning_set, sample, class_prior.mean, dependence, seed)
        for learner in track_progress(learners, len(learners)):
            training_rows = (np.flatnonzero(fold_indices != index) for index in range(fold_count))
            fitted = map_in_threads(learner.fit_models, training_rows)
            fold_models = list(track_progress(fitted, fold_count))
            folds = [
                HeldOutFold(
                    learner.score_rows(models, rows), fold.test_loss.class_indices, importance
                )
                for models, rows, fold, importance in zip(
                    fold_models, held_out, view_fit.folds, importances, strict=True
                )
            ]
            if stage := _Stage.from_folds(learner, fold_models, folds):
                stages.append(stage)
                held_out = [
                    replace(rows, logits=stage.combine_scores(index, folds[index].scores))
                    for index, rows in enumerate(held_out)
                ]
        fold_evidence = [rows.logits - log_counts[:, None] for rows in held_out]
        return cls(stages, fold_evidence, len(tuning_set)) if stages else None

    @property
    def share(self) -> float:
        """The highest fraction of a column's weight that semi-supervised models have."""
        return max(stage.blend.share for stage in self.stages)

    def compute_logits(self, fold_index: int, rows: HeldOutRows) -> np.ndarray:
        """Return classes × rows, for rows of a fold."""
        for stage in self.stages:
            scores = stage.learner.score_rows(stage.fold_models[fold_index], rows)
            rows = replace(rows, logits=stage.combine_scores(fold_index, scores))
        return rows.logits

    def extend_model(self, model: FittedModel) -> FittedModel:
        """Fit the learners to all labelled rows, and add their models to the supervised one."""
        for stage in self.stages:
            models = stage.learner.fit_models(np.arange(self.row_count))
            model = stage.learner.add_models(model, models, stage.blend)
        return model
