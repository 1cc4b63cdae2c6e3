"""Quasi-Monte Carlo variates for intervals. All rows share them, so no row affects another."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy  # It imports scipy.stats on first use.
from scipy.special import ndtri

from bayesnb._kernels.softmax import sample_logits
from bayesnb.model.wilson_hilferty import compute_coefficients

_SOBOL_DIMENSION_COUNT = 16  # Beyond it, a few hundred Sobol points leave pairs correlated.
_MAX_DRAW_COUNT, _MIN_TAIL_DRAW_COUNT = 2**16, 24


@dataclass(frozen=True)
class QuasiRandomVariates:
    """Sobol points in the first dimensions, and a Latin hypercube in the others."""

    seed: int
    class_count: int
    draw_count: int

    def sample_uniforms(self, dimension_count: int) -> np.ndarray:
        """Return dimensions × draws."""
        rng, draw_count = np.random.default_rng(self.seed), self.draw_count
        exponent = (draw_count - 1).bit_length()
        sobol = scipy.stats.qmc.Sobol(_SOBOL_DIMENSION_COUNT, rng=rng).random_base2(exponent)
        latin_dimension_count = max(dimension_count - _SOBOL_DIMENSION_COUNT, 0)
        strata = np.tile(np.arange(draw_count), (latin_dimension_count, 1))
        latin = (rng.permuted(strata, axis=1) + rng.random(strata.shape)) / draw_count
        points = np.concatenate([sobol[:draw_count, :dimension_count].T, latin])
        return np.ascontiguousarray(points.clip(1e-12, 1 - 1e-12))

    @cached_property
    def values(self) -> np.ndarray:
        """A uniform that selects the row's class, and then a normal for each class."""
        uniforms = self.sample_uniforms(1 + self.class_count)
        return np.concatenate([uniforms[:1], ndtri(uniforms[1:])])

    @cached_property
    def sorted_normals(self) -> np.ndarray:
        """Classes × draws in float32, in order of the uniform that selects the row's class."""
        return self.values[1:].take(self.values[0].argsort(), axis=1).astype(np.float32)

    def sample_logits(
        self,
        cumulants_without_row: np.ndarray,
        cumulants_with_row: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return rows × classes × draws of logits, from 3 × classes × rows of cumulants.

        In each draw the row is assigned to one class by `probabilities` (rows × classes). That
        class's logit follows `cumulants_with_row`.
        """
        with_row = without_row = compute_coefficients(cumulants_without_row)
        if cumulants_with_row is not None:
            with_row = compute_coefficients(cumulants_with_row)
        cumulative = np.zeros((without_row.shape[-1], self.class_count + 1))
        if probabilities is not None:
            np.cumsum(probabilities, axis=1, out=cumulative[:, 1:])
        return sample_logits(without_row, with_row, cumulative, self.values)


@lru_cache(maxsize=4)
def get_interval_variates(
    seed: int, class_count: int, base_draw_count: int, prob: float
) -> QuasiRandomVariates:
    """Return `base_draw_count` draws, or more if too few would lie outside the interval."""
    tail_draw_count = 1 << int(_MIN_TAIL_DRAW_COUNT / (1 - prob)).bit_length()
    draw_count = min(max(base_draw_count, tail_draw_count), _MAX_DRAW_COUNT)
    return QuasiRandomVariates(seed, class_count, draw_count)
