"""Joint models of numbers and categories, fitted to labels that EM or a graph infers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.ensemble.joint.base import JointModel
from bayesnb.ensemble.joint.candidates import JointModels, compute_max_covariance_width
from bayesnb.ensemble.joint.encoding import JointRows, compute_relevance
from bayesnb.ensemble.joint.inputs import JointColumns, JointInput
from bayesnb.ensemble.joint.mixture import ClassMixture
from bayesnb.ensemble.joint.pool import JointPool
from bayesnb.ensemble.joint.training import TrainingRows
from bayesnb.ensemble.joint.weights import JointPrior, JointScores
from bayesnb.ensemble.log_linear import LogLinearPool
from bayesnb.ensemble.subsample import select_lowest_keys
from bayesnb.ensemble.tuning_set import TuningSet
from bayesnb.ensemble.unlabeled.base import HeldOutRows, Learner, compute_responsibilities
from bayesnb.ensemble.unlabeled.gaussians import GaussianEM, Shrinkage
from bayesnb.ensemble.unlabeled.propagation import propagate_labels
from bayesnb.ensemble.unlabeled.weights import Blend, BlendPrior
from bayesnb.ensemble.views import View
from bayesnb.model.fitted_model import FittedModel

MAX_UNLABELED_ROW_COUNT, _MAX_LABELED_ROW_COUNT = 3000, 2000
"""The graph costs the square of the number of rows."""
_MAX_WIDTH, _CELL_COUNT = 128, 8
_MAX_DEVIATION = 4.0
"""Of the linear view. That is some 30 times the labelled rows' range beyond its end."""
_RELEVANCE_FLOOR, _RELEVANCE_EXPONENT, _SHARPENING_EXPONENT = 0.2, 0.4, 4
_ERROR_SCALES = {"shared covariance": 0.5, "class covariance": 0.5, "mixture": 0.35}
_RELATIVE_ERROR = 0.25  # Both are set by simulation.


@dataclass(frozen=True, eq=False)
class TableLearner(Learner[list[JointModel]]):
    """Its candidates are two Gaussians from EM, and a mixture and a Gaussian from the graph."""

    prior = BlendPrior(
        median_exponents=(1.0, 1.0, 1.2, 0.85),
        weight_prior=JointPrior(20.0, 0.52, 0.15, 0.7),
        log_odds=-7.8,
        log_odds_per_separation=12.0,
        log_odds_per_gain=0.4,
    )

    joint_input: JointInput
    training: TrainingRows
    """The tuning set's rows and then the unlabelled ones. It is built without the labels."""
    tuning_set: TuningSet
    class_probabilities: np.ndarray

    @classmethod
    def from_rows(
        cls,
        views: Sequence[View],
        tuning_set: TuningSet,
        unlabeled: Table,
        class_probabilities: np.ndarray,
        seed: int,
    ) -> Self | None:
        """Return None if the rows have no values that joint models can use."""
        joint_input = JointInput.from_views(views)
        if not joint_input.labels:
            return None
        names = joint_input.source_names
        encoders = [view.component.encoder for view in views if view.info.source_name in names]
        others = joint_input.read_columns(EncodedTable(unlabeled, encoders).to_chunk())
        # An empty row would be imputed from the model itself, and an outlier would distort it.
        has_values = ~np.isnan(others.numbers).all(axis=1) | (others.codes >= 0).any(axis=1)
        others = others[has_values & ~(np.abs(others.numbers - 0.5) > _MAX_DEVIATION).any(axis=1)]
        if not len(others):
            return None
        columns = JointColumns.concatenate([joint_input.read_columns(tuning_set.chunk), others])
        training = TrainingRows.from_columns(columns, _assign_cells(columns, seed), seed)
        if not training.encoder.width:
            return None
        return cls(joint_input, training, tuning_set, class_probabilities)

    def fit_models(self, row_indices: np.ndarray) -> list[JointModel]:
        training, tuning_set = self.training, self.tuning_set
        classes, keys = tuning_set.row_weights.class_indices, tuning_set.random_keys
        kept = select_lowest_keys(classes[row_indices], keys[row_indices], _MAX_LABELED_ROW_COUNT)
        # This order does not depend on the input's.
        row_indices = row_indices[kept][np.argsort(keys[row_indices[kept]], kind="stable")]
        weights = tuning_set.effective_weights[row_indices]
        labeled = RowWeights(classes[row_indices], weights, len(self.class_probabilities))
        order = np.append(row_indices, np.arange(len(tuning_set), len(training.rows)))
        rows = JointRows(
            training.rows.columns[order], training.rows.values[order], training.rows.owners
        )
        parts = list(training.encoder.slices[:2])
        indices = training.select_indices(parts, _MAX_WIDTH)
        shares = self._propagate_labels(rows.values[:, indices], labeled)
        inferred = RowWeights(
            np.append(labeled.class_indices, shares.argmax(axis=1)),
            np.append(labeled.weights, shares.max(axis=1)),
            labeled.class_count,
        )
        shared = GaussianEM(rows, indices, labeled.weight_matrix.T, self.class_probabilities)
        max_width = compute_max_covariance_width(labeled.class_count)
        by_class = replace(shared, indices=training.select_indices(parts, max_width))
        return [
            shared.fit_from_labels(Shrinkage(0.02), 10),
            by_class.fit_from_labels(Shrinkage(0.0, by_class=0.0), 6),
            ClassMixture.from_rows(
                replace(training, rows=rows, row_weights=inferred), indices, whitens=True
            ),
            by_class.fit_from_shares(shares, Shrinkage(0.1, True, 0.2), 3, 0.7),
        ]

    def _propagate_labels(self, x: np.ndarray, labeled: RowWeights) -> np.ndarray:
        """Return unlabelled rows × classes. The metric stretches entries that separate classes."""
        relevance = compute_relevance(x[: len(labeled)], labeled)[2].round(9)
        relative = divide_or_default(relevance, relevance.mean(keepdims=True))
        scaled = x * (relative + _RELEVANCE_FLOOR) ** _RELEVANCE_EXPONENT
        shares = propagate_labels(scaled, labeled.weight_matrix.T)[len(labeled) :]
        return compute_responsibilities(shares**_SHARPENING_EXPONENT, self.class_probabilities, 1.0)

    def score_rows(self, models: list[JointModel], rows: HeldOutRows) -> JointScores:
        """This learner must come first, because it takes the other views' logits as they were."""
        columns = self.joint_input.read_columns(rows.chunk)
        log_densities = JointModels(self.training.encoder, models).compute_log_densities(columns)
        offsets = rows.sum_views(~self.joint_input.weight_mask) + rows.log_class_prior[:, None]
        return JointScores(offsets, rows.logits - offsets, log_densities)

    def add_models(self, model: FittedModel, models: list[JointModel], blend: Blend) -> FittedModel:
        pool = model.combination
        assert isinstance(pool, LogLinearPool)
        indices = blend.candidate_indices
        kept = [models[index] for index in indices]
        # Inferred labels are not observations, so variances follow the number of labelled rows.
        labeled_count = min(self.tuning_set.effective_weights.sum(), _MAX_LABELED_ROW_COUNT)
        inflation = 1 + (len(self.training.rows) - len(self.tuning_set)) / labeled_count
        joint = JointPool.from_models(
            self.joint_input.source_names,
            JointModels(self.training.encoder, kept),
            blend.exponents[indices],
            blend.weights[np.append(0, indices + 1)],
            inflation,
            self.training.rows.columns[len(self.tuning_set) :],
        )
        joint = replace(
            joint,
            covariance_factor=np.column_stack(
                [joint.covariance_factor, np.full(len(kept), _RELATIVE_ERROR)]
            ),
            error_scales=joint.error_scales
            * [_ERROR_SCALES[candidate.label] for candidate in kept],
        )
        factor = blend.weights[0]
        pool = replace(
            pool,
            weights=self.joint_input.scale_spanned_weights(pool.weights, factor),
            joint=pool.joint and replace(pool.joint, weights=pool.joint.weights * factor),
            unlabeled_joint=joint,
        )
        return replace(model, combination=pool)


def _assign_cells(columns: JointColumns, seed: int) -> RowWeights:
    """Assign each row to the nearest of a few random rows.

    The cells replace the classes in selecting among too many columns, and in imputation.
    """
    chosen = np.random.default_rng(seed).permutation(len(columns))[:_CELL_COUNT]
    x = np.nan_to_num(columns.normal_scores)
    similarities = x @ x[chosen].T - np.vecdot(x[chosen], x[chosen]) / 2
    similarities += (columns.codes[:, None] == columns.codes[chosen]).sum(axis=2)
    return RowWeights(similarities.round(6).argmax(axis=1), np.ones(len(x)), len(chosen))
