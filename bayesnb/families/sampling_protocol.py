"""The types that a posterior's optional sampling hooks use. This module does not import PyMC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.row_weights import RowWeights

type Tensor = Any
"""A PyTensor variable."""
type Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class VariableSpec:
    """Declares that components of one posterior class share their variables.

    The components are concatenated, so the last axis of every statistic, prior array and variable
    must run over the features or categories.

    Parameters
    ----------
    prefix : str
        The variable of a parameter is named ``f"{prefix}_{parameter}"``.
    dim : str
        The name of the variables' last dim.
    axis : {"feature", "category"}, default="feature"
        What that dim runs over.
    """

    prefix: str
    dim: str
    axis: Literal["feature", "category"] = "feature"


class ModelBuilder(Protocol):
    """Adds a family's variables to the current PyMC model, with their names and dims."""

    @property
    def row_weights(self) -> RowWeights:
        """The class index and weight of each observed row."""

    @property
    def is_weighted(self) -> bool:
        """Whether any weight differs from 1, so that observations become potentials."""

    def for_part(self, name: str) -> ModelBuilder:
        """Return a builder whose names continue with `name`, for a second observed variable."""

    def add_variable(
        self, parameter: str, distribution: Any, *arguments: Any, **options: Any
    ) -> Tensor:
        """Add ``distribution(name, *arguments, **options)``, or the user's replacement for it."""

    def get_class_indices(self, row_indices: np.ndarray) -> Tensor:
        """Return the rows' labels. In predictive sampling, they are the replicated labels."""

    def select_elements(
        self, variable: Tensor, row_indices: np.ndarray, column_indices: np.ndarray
    ) -> Tensor:
        """Return ``variable[class of the row, column]`` for each pair of indices."""

    def add_observed(
        self,
        distribution: Any,
        arguments: Sequence[Any],
        values: np.ndarray,
        row_indices: np.ndarray,
        column_indices: np.ndarray | None = None,
    ) -> None:
        """Observe `values`, a scalar or a vector of all features for each of `row_indices`."""

    def add_observed_values(
        self, distribution: Any, arguments: Sequence[Tensor], block: np.ndarray
    ) -> None:
        """Observe each value of `block` that is not NaN. Each argument is classes × features."""

    def add_potential(self, log_density: Tensor, row_indices: np.ndarray | None = None) -> None:
        """Add a log likelihood. With `row_indices`, each element is weighted as its row is."""


def get_category_indices(info: FeatureInfo, feature_indices: np.ndarray) -> np.ndarray:
    """Return the codes of these features' categories, in the order of `feature_indices`."""
    offsets = info.category_offsets
    sizes = np.diff(offsets)[feature_indices]
    shifts = offsets[feature_indices] - (np.cumsum(sizes) - sizes)
    return np.repeat(shifts, sizes) + np.arange(sizes.sum())
