"""The effect of a row's own values on the uncertainty of its logits.

Let a class's log likelihood be Normal with variance v. The row is evidence about the parameters of
the class that it belongs to, so its mean lies v / 2 above the log predictive if that is this class,
and v / 2 below it otherwise. Without this shift, the large v of a text or a joint model would make
a confident prediction look as likely to be wrong as to be right.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayesnb._kernels.softmax import normalize_logits

# A larger shift would move a 90% interval past the prediction. The best of many rivals gains by
# chance, which leaves room for more.
_MAX_DEVIATIONS, _RIVAL_FACTOR = 2.0, 0.6


@dataclass(frozen=True)
class ClassShifts:
    """Both arrays are classes × rows."""

    sizes: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_variances(cls, variances: np.ndarray, logits: np.ndarray) -> Self:
        rival_count = max(len(logits) - 1, 1)
        expected_maximum = ndtri((rival_count - 0.375) / (rival_count + 0.25))  # Blom's formula.
        limit = _MAX_DEVIATIONS + _RIVAL_FACTOR * expected_maximum
        sizes = np.minimum(variances, limit * np.sqrt(variances))
        probabilities = np.empty(logits.shape[::-1])
        normalize_logits(logits.copy(), np.zeros(len(logits)), probabilities, False)
        return cls(sizes, probabilities.T)

    def sample_shifts(self, uniforms: np.ndarray) -> np.ndarray:
        """Return draws × classes × rows. Each draw's uniform selects every row's class."""
        upper, levels = self.probabilities.cumsum(axis=0), uniforms[:, None, None]
        is_selected = (upper - self.probabilities <= levels) & (levels < upper)
        return (is_selected - 0.5) * self.sizes
