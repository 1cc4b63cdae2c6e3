"""The Normal errors of `CalibratedNB`'s logits, and their form as independent errors by class."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bayesnb._kernels.shared_errors import match_shared_errors
from bayesnb._utils.parallel import single_threaded_blas
from bayesnb.ensemble.class_shifts import ClassShifts
from bayesnb.model.logit_distribution import IndependentLogits
from bayesnb.model.variates import QuasiRandomVariates


@dataclass(frozen=True)
class LogitErrors:
    """The first three arrays are classes × rows."""

    logits: np.ndarray
    variances: np.ndarray
    """Of the errors that are independent between classes."""
    shifted_variances: np.ndarray
    """The part of `variances` for which the row's own class shifts the mean."""
    loadings: np.ndarray
    """Classes × sources × rows: coefficients of standard normals that the classes share."""

    def __add__(self, other: LogitErrors) -> LogitErrors:
        return LogitErrors(
            self.logits + other.logits,
            self.variances + other.variances,
            self.shifted_variances + other.shifted_variances,
            np.concatenate([self.loadings, other.loadings], axis=1),
        )

    def compute_shifts(self) -> ClassShifts:
        return ClassShifts.from_variances(self.shifted_variances, self.logits)

    def sample_logits(self, variates: QuasiRandomVariates) -> np.ndarray:
        """Return rows × classes × draws."""
        class_count, source_count, _ = self.loadings.shape
        uniforms, normals = _get_variates(variates, class_count + source_count)
        with single_threaded_blas:
            draws = self.loadings.mT @ normals[class_count:]
        draws += np.sqrt(self.variances)[..., None] * normals[:class_count, None]
        draws += self.logits[..., None]
        if self.shifted_variances.any():
            draws += self.compute_shifts().sample_shifts(uniforms).transpose(1, 2, 0)
        return np.ascontiguousarray(draws.swapaxes(0, 1))

    def to_distribution(self) -> IndependentLogits:
        shifts = self.compute_shifts()
        variances = self.variances + match_shared_errors(self.logits, self.loadings)
        without_row, with_row = cumulants = np.zeros((2, 3, *variances.shape))
        cumulants[:, 1], half_sizes = variances, shifts.sizes / 2
        without_row[0], with_row[0] = self.logits - half_sizes, self.logits + half_sizes
        return IndependentLogits(without_row, with_row, shifts.probabilities, is_conditional=False)


@lru_cache(maxsize=4)
def _get_variates(
    variates: QuasiRandomVariates, normal_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uniforms that select the row's class, and normals × draws."""
    values = replace(variates, class_count=normal_count).values
    return values[0], values[1:]
