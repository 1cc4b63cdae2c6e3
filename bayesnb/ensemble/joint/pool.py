"""The fitted joint models with their weights, and their saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import (
    Arrays,
    ArraySpec,
    ArraySpecs,
    Record,
    require_format,
    validate_arrays,
)
from bayesnb.ensemble.joint import encoding
from bayesnb.ensemble.joint.base import JOINT_MODELS
from bayesnb.ensemble.joint.candidates import JointModels
from bayesnb.ensemble.joint.inputs import MAX_CATEGORY_COUNT, JointColumns, JointInput
from bayesnb.ensemble.views import View, center_over_classes

_USAGE_ROW_COUNT = 100
_ARRAY_SPECS = {
    "exponents": ArraySpec(("model",), is_positive=True),
    "weights": ArraySpec(("model_or_views",), is_positive=True),
    "covariance_factor": ArraySpec(("model", "source")),
    "column_usage": ArraySpec(("model", "column"), minimum=0),
    "error_scales": ArraySpec(("model",), minimum=0),
}
_ENCODER_BOUNDS = {
    "numeric_indices": "numeric_column",
    "indicator_indices": "categorical_column",
    "indicator_codes": "code",
}


@dataclass(frozen=True, eq=False)
class JointPool:
    source_names: tuple[str, ...]
    """The conjugate components whose columns are spanned."""
    models: JointModels
    exponents: np.ndarray
    weights: np.ndarray
    """The factor that the spanned views' weights contain, and then each model's weight."""
    covariance_factor: np.ndarray
    """Times standard normals, this gives the relative errors of the models' scores."""
    error_scales: np.ndarray
    column_usage: np.ndarray
    """Models × columns: a column's mean absolute evidence, relative to the model's highest."""

    @classmethod
    def from_models(
        cls,
        source_names: tuple[str, ...],
        models: JointModels,
        exponents: np.ndarray,
        weights: np.ndarray,
        design_effect: float,
        sample: JointColumns,
    ) -> Self:
        """Models of one kind share the error of their form."""
        labels = np.array([model.label for model in models.models])
        errors, scales = np.array([(m.relative_error, m.error_scale) for m in models.models]).T
        factor = errors[:, None] * (labels[:, None] == np.unique(labels))
        sample = sample[:_USAGE_ROW_COUNT]
        usage = np.abs(center_over_classes(models.split_log_densities(sample))).sum(axis=(0, 3))
        usage = divide_or_default(usage, usage.max(axis=1, keepdims=True))
        scales = scales * design_effect**0.5
        return cls(source_names, models, exponents, weights, factor, scales, usage)

    def to_record(self, key: str = "joint") -> Record:
        """The names of all options and arrays start with `key`."""
        parts = {"": {name: getattr(self, name) for name in _ARRAY_SPECS}}
        parts["encoder."] = self.models.encoder.to_arrays()
        parts |= {f"{index}.": model.to_arrays() for index, model in enumerate(self.models.models)}
        arrays = {
            f"{key}.{prefix}{name}": values
            for prefix, part in parts.items()
            for name, values in part.items()
        }
        kinds = list(map(JOINT_MODELS.get_key, self.models.models))
        return Record({f"{key}_sources": self.source_names, f"{key}_models": kinds}, arrays)

    @classmethod
    def from_record(cls, record: Record, views: Sequence[View], class_count: int, key: str) -> Self:
        source_names, kinds = (tuple(record.options[f"{key}_{n}"]) for n in ("sources", "models"))
        joint_input = JointInput(views, source_names)
        joint_input.validate_views()
        column_count, numeric_count = len(joint_input.labels), joint_input.numeric_count
        sizes = {
            "class": class_count,
            "model": len(kinds),
            "model_or_views": len(kinds) + 1,
            "column": column_count,
            "numeric_column": numeric_count,
            "categorical_column": column_count - numeric_count,
            "code": MAX_CATEGORY_COUNT,
        }
        parts: dict[str, Arrays] = {"": {}, "encoder": {}} | {str(i): {} for i in range(len(kinds))}
        for name, values in record.arrays.items():
            if name.startswith(f"{key}."):
                part, _, array_name = name.removeprefix(f"{key}.").rpartition(".")
                require_format(part in parts, f"the array {name!r} must belong to a joint model")
                parts[part][array_name] = values
        arrays = _validate_part(parts[""], _ARRAY_SPECS, {}, sizes, key)
        encoder = encoding.JointEncoder(
            **_validate_part(
                parts["encoder"], encoding.ARRAY_SPECS, _ENCODER_BOUNDS, sizes, f"{key}.encoder"
            )
        )
        encoder.validate_arrays()
        sizes["design"], models = encoder.width, []
        for index, kind in enumerate(kinds):
            model_class = JOINT_MODELS.get_class(kind)
            specs, bounds = model_class.array_specs, model_class.index_bounds
            models.append(
                model_class(
                    **_validate_part(parts[str(index)], specs, bounds, sizes, f"{key}.{kind}")
                )
            )
            models[-1].validate_arrays(class_count)
        require_format(models, f"{key}_models must not be empty")
        return cls(source_names, JointModels(encoder, models), **arrays)


def _validate_part(
    arrays: Arrays,
    specs: ArraySpecs,
    index_bounds: Mapping[str, str],
    sizes: Mapping[str, int],
    name: str,
) -> dict[str, Any]:
    """Check arrays against their specs, and convert those that contain indices to integers."""
    own_sizes, path = dict(sizes), f"combination.arrays.{name}"
    arrays = validate_arrays(arrays, specs, own_sizes, path)
    arrays = {array_name: np.array(values, order="C") for array_name, values in arrays.items()}
    for array_name, dim in index_bounds.items():
        values, bound = arrays[array_name], own_sizes[dim]
        is_valid = ((values < bound) & (values == values.round())).all()
        require_format(is_valid, f"{path}.{array_name} must contain integers below {bound}")
        arrays[array_name] = values.astype(np.intp)
    return arrays
