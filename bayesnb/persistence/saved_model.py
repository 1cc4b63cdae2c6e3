"""What a model file contains."""

from dataclasses import dataclass, field
from typing import Any

from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.statistics import ModelStatistics


@dataclass(frozen=True)
class SavedModel:
    estimator_name: str
    parameters: dict[str, Any]
    """The estimator's constructor arguments."""
    model: FittedModel
    """What predicts."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """Plain fitted attributes, such as "notes" and "quality"."""
    statistics: ModelStatistics | None = None
    """What `partial_fit` continues from."""
    conjugate_model: FittedModel | None = None
    """The conjugate model, if that is not `model`."""
    imputation_model: FittedModel | None = None
    """The conjugate model with correlated numeric columns, which imputes."""
