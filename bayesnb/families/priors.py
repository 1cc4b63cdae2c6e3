"""Validate priors that are given by label, and lay them out as arrays."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from bayesnb._utils.arrays import broadcast_to_shape, to_python_scalar
from bayesnb._utils.validation import validate_finite_float, validate_positive_float
from bayesnb.data.encoders import FeatureInfo

type Prior = Any
"""A number, or numbers by class, by category, word or column, or by both."""

_SMOOTHING_HINT = 'For estimates without smoothing, predict with estimate="mle".'


def validate_prior(prior: Prior, parameter_name: str, is_positive: bool) -> Prior:
    """Return a float, or nested dicts of floats."""
    if hasattr(prior, "to_dict"):
        prior = prior.to_dict("index") if prior.ndim == 2 else prior.to_dict()
    if isinstance(prior, Mapping):
        return {
            to_python_scalar(label): validate_prior(value, parameter_name, is_positive)
            for label, value in prior.items()
        }
    if not isinstance(prior, Real):
        raise ValueError(f"{parameter_name} must be a number or a mapping by label; got {prior!r}.")
    if not is_positive:
        return validate_finite_float(prior, parameter_name)
    is_smoothing = parameter_name.endswith(("alpha", "beta"))
    return validate_positive_float(prior, parameter_name, _SMOOTHING_HINT if is_smoothing else "")


def validate_declared_labels(labels: Any, parameter_name: str) -> tuple[Any, ...] | None:
    """Return declared categories or words as a tuple, or None."""
    if labels is None:
        return None
    is_collection = isinstance(labels, Iterable) and not isinstance(labels, str)
    declared = tuple(map(to_python_scalar, labels)) if is_collection else ()
    if not declared or len(set(declared)) < len(declared):
        raise ValueError(
            f"{parameter_name} must be a non-empty list of distinct values; "
            f"got {reprlib.repr(labels)}."
        )
    return declared


@dataclass(frozen=True)
class PriorResolver:
    """Converts a family's prior parameters to arrays for one component."""

    classes: Sequence[Hashable]
    info: FeatureInfo
    rejects_unknown_labels: bool
    """True once all the data has been seen, so that a label which matches nothing is a mistake."""
    has_data: bool = True
    """If False, a default that is an array, and so scaled to the data, becomes NaN."""

    def resolve(
        self,
        family: Any,
        name: str,
        default: np.ndarray | float = 1.0,
        dim: Literal["feature", "category"] = "feature",
    ) -> np.ndarray:
        """Lay out one prior parameter.

        Parameters
        ----------
        family : Family
            Its attribute `name` is None, a number, or a mapping by class, by label or by both.
        name : str
            The parameter's name.
        default : float or ndarray, default=1
            Used for None, and for whatever a mapping does not name.
        dim : {"feature", "category"}, default="feature"
            The last axis.

        Returns
        -------
        values : ndarray of shape (class_count, feature_count or category_count)
        """
        prior = getattr(family, name)
        if not self.has_data and isinstance(default, np.ndarray):
            default = np.nan
        shape = (len(self.classes), self.info.sizes[dim])
        if not isinstance(prior, Mapping):
            return broadcast_to_shape(default if prior is None else prior, shape)
        parameter_name = f"{type(family).__name__}.{name}"
        labels = self.info.feature_labels if dim == "feature" else self.info.get_category_labels()
        label_indices: dict[Hashable, list[int]] = {}
        for index, label in enumerate(labels):
            label_indices.setdefault(label, []).append(index)
        class_indices = {label: index for index, label in enumerate(self.classes)}
        values = np.array(np.broadcast_to(default, shape), dtype=float)

        def assign_by_label(class_index: int | slice, by_label: Mapping[Hashable, float]) -> None:
            for label, value in by_label.items():
                if isinstance(value, Mapping):
                    raise ValueError(f"{parameter_name} is nested too deeply at {label!r}.")
                if self._is_known(parameter_name, label, label_indices):
                    values[class_index, label_indices[label]] = value

        is_nested = any(isinstance(value, Mapping) for value in prior.values())
        if not is_nested and not _is_by_class(set(prior), set(class_indices), set(labels), name):
            assign_by_label(slice(None), prior)
            return values
        for label, value in prior.items():
            if not self._is_known(parameter_name, label, class_indices):
                continue
            if isinstance(value, Mapping):
                assign_by_label(class_indices[label], value)
            else:
                values[class_indices[label]] = value
        return values

    def find_stated(self, family: Any, name: str) -> np.ndarray:
        """Return a mask, classes × features, of where a parameter is not left to its default."""
        return ~np.isnan(self.resolve(family, name, np.nan))

    def _is_known(self, parameter_name: str, label: Hashable, known: Mapping) -> bool:
        if label not in known and self.rejects_unknown_labels:
            raise ValueError(
                f"{parameter_name} must be keyed by classes, categories, words or columns; got "
                f"{label!r}. Declare a category or word that the data may lack."
            )
        return label in known


def _is_by_class(keys: set, classes: set, labels: set, name: str) -> bool:
    """Ambiguous keys mean classes, unless they are exactly a Dirichlet's categories."""
    if keys == labels and name == "alpha":
        return False
    return len(keys & classes) >= max(len(keys & labels), 1)
