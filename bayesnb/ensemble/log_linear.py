"""The calibrated model's combination of its components, and its saved form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesnb._utils.records import ArraySpec, Record, require_format, validate_arrays
from bayesnb.ensemble.joint.inputs import JointInput
from bayesnb.ensemble.joint.pool import JointPool
from bayesnb.ensemble.joint.scorer import JointScorer, PoolScorer
from bayesnb.ensemble.text_families import accepts_encoder
from bayesnb.ensemble.views import (
    View,
    ViewInfo,
    count_weights,
)
from bayesnb.ensemble.weighted_scorer import WeightedScorer
from bayesnb.ensemble.weights import WeightPosterior
from bayesnb.model.fitted_model import Combination, FittedModel

UNLABELED_LABEL = "unlabeled"
"""The label of the views that have learned from unlabelled rows."""
_JOINT_KEYS = "joint", "unlabeled_joint"
_ARRAY_SPECS = {
    "weights": ArraySpec(("class", "weight"), is_positive=True),
    "covariance_factor": ArraySpec(("weight", "source")),
    "variance_inflation": ArraySpec((), minimum=0),
}


@dataclass(frozen=True, eq=False)
class LogLinearPool(Combination):
    """Multiplies the components' densities, each raised to its weights."""

    format_key = "log_linear"

    view_infos: tuple[ViewInfo, ...]
    """One for each component."""
    weights: WeightPosterior
    has_groups: bool
    """Whether `fit` was given `groups`."""
    joint: JointPool | None = None
    unlabeled_joint: JointPool | None = None
    """The joint models that have learned from unlabelled rows."""

    def get_views(self, model: FittedModel) -> list[View]:
        return list(map(View, self.view_infos, model.components, strict=True))

    def get_supervised_views(self, model: FittedModel) -> list[View]:
        return [view for view in self.get_views(model) if view.info.label != UNLABELED_LABEL]

    def build_scorer(self, model: FittedModel) -> WeightedScorer:
        views = self.get_views(model)
        arguments = model.class_prior, model.components, views, self.weights
        pools = [
            PoolScorer(pool, JointInput(views, pool.source_names))
            for pool in (self.joint, self.unlabeled_joint)
            if pool
        ]
        return JointScorer(*arguments, pools) if pools else WeightedScorer(*arguments)

    def to_record(self) -> Record:
        views = [(v.label, v.source_name, v.is_by_feature, v.unit) for v in self.view_infos]
        arrays = {
            "weights": self.weights.mean,
            "covariance_factor": self.weights.covariance_factor,
            "variance_inflation": np.asarray(self.weights.variance_inflation),
        }
        options = {"views": views, "has_groups": self.has_groups}
        for key in _JOINT_KEYS:
            if pool := getattr(self, key):
                record = pool.to_record(key)
                options, arrays = options | record.options, arrays | record.arrays
        return Record(options, arrays)

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        entries = record.options["views"]
        has_types = all(
            tuple(map(type, entry)) == (str, str, bool, float) and entry[3] > 0 for entry in entries
        )
        require_format(
            has_types and len(entries) == len(model.components),
            "views must describe each component",
        )
        infos = tuple(ViewInfo(*entry) for entry in entries)
        views = list(map(View, infos, model.components, strict=True))
        for view in views:
            encoder = view.component.encoder
            require_format(
                accepts_encoder(view.component.family, encoder),
                "a tfidf_multinomial family must have a tfidf encoder",
            )
            require_format(
                view.is_dense or not view.info.is_by_feature,
                "a view by feature must have a dense encoder",
            )
        sizes = {"class": len(model.classes), "weight": count_weights(views)}
        pools, arrays = {}, record.arrays
        for key in _JOINT_KEYS:
            if f"{key}_models" in record.options:
                pools[key] = JointPool.from_record(record, views, len(model.classes), key)
                arrays = {n: v for n, v in arrays.items() if not n.startswith(f"{key}.")}
        arrays = validate_arrays(arrays, _ARRAY_SPECS, sizes, "combination.arrays")
        weights = WeightPosterior(
            arrays["weights"], arrays["covariance_factor"], float(arrays["variance_inflation"])
        )
        return cls(infos, weights, bool(record.options["has_groups"]), **pools)
