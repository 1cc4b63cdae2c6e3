"""Marginal prior and posterior distributions of single parameters, as SciPy distributions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayesnb._inspection.components import get_family_name
from bayesnb.families.base import POINT_ESTIMATES, Posterior
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component

_DRAW_BATCH_COUNT, _DRAWS_PER_BATCH = 100, 400
_HISTOGRAM_LEVELS = stats.norm.cdf(np.linspace(-3.3, 3.3, 34))
"""Quantile levels of the bin edges, which adapt to a skewed or heavy-tailed distribution."""


@dataclass(frozen=True)
class ScalarParameter:
    """One scalar parameter, such as a column's mean, in every class."""

    posterior: Posterior
    name: str
    """A key of `Posterior.tabulate_parameters`, such as "probability" or "mean"."""
    position: int | None
    """Index along the last axis of the parameter array; None for the class probabilities."""

    @property
    def has_closed_form(self) -> bool:
        return self.name in (self.posterior.get_marginals(*self._get_index(0)) or ())

    def build_posterior(self, class_index: int) -> Any:
        return self._build_marginal(self.posterior, class_index)

    def build_prior(self, class_index: int) -> Any:
        return self._build_marginal(self.posterior.without_data(), class_index)

    def compute_point_estimates(self, class_indices: list[int]) -> np.ndarray:
        """Return an array of shape (len(class_indices), len(POINT_ESTIMATES))."""
        estimates = [
            self.posterior.tabulate_parameters(self.posterior.get_point_estimate(estimate))
            for estimate in POINT_ESTIMATES
        ]
        indices = map(self._get_index, class_indices)
        return np.array([[values[self.name][index] for values in estimates] for index in indices])

    def compute_quantiles(self, class_index: int, levels: Sequence[float]) -> np.ndarray:
        posterior, index = self.posterior, self._get_index(class_index)
        tables = (posterior.tabulate_parameters(posterior.compute_quantiles(q)) for q in levels)
        return np.array([table[self.name][index] for table in tables])

    def _get_index(self, class_index: int) -> tuple[int, int]:
        return (0, class_index) if self.position is None else (class_index, self.position)

    def _build_marginal(self, posterior: Posterior, class_index: int) -> Any:
        """Return the exact marginal, or else a histogram of draws."""
        class_index, position = self._get_index(class_index)
        if self.name in (marginals := posterior.get_marginals(class_index, position) or {}):
            return marginals[self.name]
        posterior, rng = posterior.select_classes(np.array([class_index])), np.random.default_rng(0)
        draws = np.empty((_DRAW_BATCH_COUNT, _DRAWS_PER_BATCH))
        for batch in draws:
            sample = posterior.sample_parameters(rng, _DRAWS_PER_BATCH)
            by_draw = {name: values[:, 0] for name, values in sample.items()}
            batch[:] = posterior.tabulate_parameters(by_draw)[self.name][:, position]
        edges = np.unique(np.quantile(draws, _HISTOGRAM_LEVELS))
        if len(edges) < 2:
            raise ValueError(f"which must be an uncertain parameter; {self.name!r} is constant.")
        return stats.rv_histogram(np.histogram(draws, edges), density=False)


def get_class_parameter(class_prior: ClassPrior) -> ScalarParameter | None:
    """Return the class probabilities, or None if they are constant."""
    if class_prior.is_fixed or len(class_prior.counts) < 2:
        return None
    return ScalarParameter(class_prior.build_posterior(), "probability", None)


def get_column_parameters(
    component: Component, column: Hashable
) -> tuple[dict[Hashable, ScalarParameter], bool]:
    """Return the parameters of ``column``, and whether the keys are categories or words.

    Otherwise the keys are parameter names.
    """
    posterior = component.posterior
    columns, levels = component.info.get_parameter_labels()
    positions = {levels[index]: index for index, name in enumerate(columns) if name == column}
    means = posterior.tabulate_parameters(posterior.get_point_estimate("mean"))
    names = [name for name, values in means.items() if values.shape[1:] == (len(columns),)]
    if not names:
        raise ValueError(
            f"{get_family_name(component)} has no parameter of shape (class_count, "
            f"{len(columns)}) to plot for column {column!r}. Define tabulate_parameters."
        )
    if None in positions:
        return {name: ScalarParameter(posterior, name, positions[None]) for name in names}, False
    return {level: ScalarParameter(posterior, names[0], i) for level, i in positions.items()}, True
