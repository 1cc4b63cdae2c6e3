"""A PyMC model that observes rows, and computes their total log likelihood from statistics."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesnb.families.sampling_protocol import Tensor


class RowModel(pm.Model):
    """The total log density, which is all that NUTS uses, has no term for each row.

    It compiles faster, and its time does not depend on the number of rows. Log densities by
    variable or by row, and any model that PyMC derives from this one, use the observed variables.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._summarized_values: dict[Tensor, Tensor | None] = {}
        """By observed variable, its data; by potential, None."""
        self._total: Tensor | None = None

    def summarize_likelihood(self, terms: Sequence[Tensor]) -> None:
        """Declare that `terms` sum to the log density of all observations and potentials so far."""
        variables = [*self.observed_RVs, *self.potentials]
        self._summarized_values = {v: self.rvs_to_values.get(v) for v in variables}
        self._total = pt.add(*terms)

    def logp(self, vars: Any = None, jacobian: bool = True, sum: bool = True) -> Any:
        variables = [*self.free_RVs, *self.observed_RVs, *self.potentials]
        is_unchanged = all(
            variable in variables and self.rvs_to_values.get(variable) is values
            for variable, values in self._summarized_values.items()
        )
        if vars is not None or not sum or self._total is None or not is_unchanged:
            return super().logp(vars, jacobian, sum)
        others = [variable for variable in variables if variable not in self._summarized_values]
        (total,) = self.replace_rvs_by_values([self._total])
        return total + super().logp(others, jacobian) if others else total
