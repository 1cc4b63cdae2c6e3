"""Adds a family's variables and observations to the current PyMC model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesnb.data.row_weights import RowWeights
from bayesnb.families.sampling_protocol import Tensor
from bayesnb.sampling.variables import LABEL, OBSERVED_SUFFIX, VariableSchema

type Priors = Mapping[str, Callable[[str, tuple[str, ...]], Tensor]]


def add_variable(
    schema: VariableSchema,
    priors: Priors,
    name: str,
    distribution: Any,
    arguments: Sequence[Any],
    **options: Any,
) -> Tensor:
    """Add the user's definition of the variable if there is one, and else `distribution`."""
    dims = schema.dims[name]
    shape = schema.get_shape(name)
    if name not in priors:
        return distribution(name, *arguments, dims=dims, shape=shape, **options)
    variable = pt.as_tensor(priors[name](name, dims))
    if variable.ndim != len(dims):
        raise ValueError(
            f"priors[{name!r}] must return the dims {dims}, of shape {shape}; got "
            f"{variable.ndim} dimensions."
        )
    if name in pm.modelcontext(None).named_vars:
        return variable
    return pm.Deterministic(name, pt.broadcast_to(variable, shape), dims=dims)


@dataclass(frozen=True)
class GroupBuilder:
    """The `ModelBuilder` for the variables whose names start with `prefix`."""

    schema: VariableSchema
    priors: Priors
    prefix: str
    row_weights: RowWeights

    @property
    def is_weighted(self) -> bool:
        return bool((self.row_weights.weights != 1).any())

    def for_part(self, name: str) -> GroupBuilder:
        return replace(self, prefix=f"{self.prefix}_{name}")

    def add_variable(
        self, parameter: str, distribution: Any, *arguments: Any, **options: Any
    ) -> Tensor:
        name = f"{self.prefix}_{parameter}"
        return add_variable(self.schema, self.priors, name, distribution, arguments, **options)

    def get_class_indices(self, row_indices: np.ndarray) -> Tensor:
        if self.is_weighted:
            return self.row_weights.class_indices[row_indices].astype(np.int64)
        # Replicated features then follow the replicated labels. In the log density, PyMC
        # substitutes the observed labels, which are constants.
        return pm.modelcontext(None)[LABEL + OBSERVED_SUFFIX][row_indices]

    def select_elements(
        self, variable: Tensor, row_indices: np.ndarray, column_indices: np.ndarray
    ) -> Tensor:
        flat_indices = self.get_class_indices(row_indices) * variable.shape[1] + column_indices
        return variable.ravel()[flat_indices]

    def add_observed(
        self,
        distribution: Any,
        arguments: Sequence[Any],
        values: np.ndarray,
        row_indices: np.ndarray,
        column_indices: np.ndarray | None = None,
    ) -> None:
        if not len(row_indices):
            return
        if self.is_weighted:
            self.add_potential(pm.logp(distribution.dist(*arguments), values), row_indices)
            return
        dim = self._add_cell_dim(len(row_indices))
        dims = (dim, f"{self.prefix}_column")[: values.ndim]
        distribution(self.prefix + OBSERVED_SUFFIX, *arguments, observed=values, dims=dims)
        pm.Data(f"{self.prefix}_row_index", row_indices, dims=dim)
        if column_indices is not None:
            pm.Data(f"{self.prefix}_column_index", column_indices, dims=dim)

    def add_observed_values(
        self, distribution: Any, arguments: Sequence[Tensor], block: np.ndarray
    ) -> None:
        indices = row_indices, column_indices = np.nonzero(~np.isnan(block))
        selected = [self.select_elements(a, row_indices, column_indices) for a in arguments]
        self.add_observed(distribution, selected, block[indices], row_indices, column_indices)

    def add_potential(self, log_density: Tensor, row_indices: np.ndarray | None = None) -> None:
        name = f"{self.prefix}_likelihood"
        if row_indices is None:
            pm.Potential(name, log_density)
        elif len(row_indices):
            weighted = log_density * self.row_weights.weights[row_indices]
            pm.Potential(name, weighted, dims=self._add_cell_dim(len(row_indices)))

    def _add_cell_dim(self, length: int) -> str:
        pm.modelcontext(None).add_coord(dim := f"{self.prefix}_cell", length=length)
        return dim
