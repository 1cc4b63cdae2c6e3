"""The protocol of a joint model."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayesnb._utils.arrays import divide_or_default
from bayesnb._utils.records import Arrays, ArraySpecs, Registry, require_format
from bayesnb.ensemble.joint.encoding import JointRows

JOINT_MODELS: Registry[JointModel] = Registry("joint model")


class JointModel(ABC):
    """p(row | class) over several columns. Its constructor takes the arrays of `array_specs`.

    Missing values are marginalized out, so that an empty row has the same density in every class.
    """

    format_key: ClassVar[str]
    label: ClassVar[str]
    """Its name in `describe`."""
    error_scale: ClassVar[float]
    """The factor of the standard deviations from `compute_moments`. Set by simulation."""
    relative_error: ClassVar[float]
    """The standard deviation of the error in the model's form, relative to its score. Likewise."""
    array_specs: ClassVar[ArraySpecs]
    index_bounds: ClassVar[dict[str, str]] = {"indices": "design"}
    """The arrays of integers, each with the dimension that its values must be below."""

    def __init_subclass__(cls) -> None:
        JOINT_MODELS.register_class(cls)

    @abstractmethod
    def compute_log_densities(self, rows: JointRows) -> np.ndarray:
        """Return classes × rows, up to a constant for each row."""

    @abstractmethod
    def compute_moments(self, rows: JointRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the log densities, and the approximate posterior variance of each."""

    @abstractmethod
    def split_log_densities(self, rows: JointRows) -> np.ndarray:
        """Return classes × columns × rows that sum to the log densities, up to a row's constant."""

    @abstractmethod
    def validate_arrays(self, class_count: int) -> None:
        """Raise ModelFormatError if loaded arrays violate a constraint that no spec states."""

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(getattr(self, name), float) for name in self.array_specs}


def distribute_remainder(terms: np.ndarray, totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Make classes × rows × terms sum to `totals`, in proportion to rows × terms of `shares`."""
    fractions = divide_or_default(shares, shares.sum(axis=1, keepdims=True))
    return terms + (totals - terms.sum(axis=2))[..., None] * fractions


def validate_precisions(precisions: np.ndarray) -> None:
    is_symmetric = precisions.size and np.allclose(precisions, precisions.mT)
    eigenvalues = np.linalg.eigvalsh(precisions) if is_symmetric else np.zeros(1)
    is_definite = eigenvalues.min() > 1e-14 * eigenvalues.max() > 0
    require_format(is_definite, "a precision must be symmetric and positive definite")


def invert_symmetric(matrices: np.ndarray) -> np.ndarray:
    inverses = np.linalg.inv(matrices)
    return (inverses + inverses.mT) / 2
