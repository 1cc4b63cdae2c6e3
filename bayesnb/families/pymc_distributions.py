"""Distributions, transforms and special functions that PyMC lacks.

This module imports PyMC, so a family imports it only inside its PyMC hooks.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.transforms import CholeskyCovTransform
from pymc.logprob.transforms import Transform
from scipy.special import gammaln

from bayesnb._kernels import marginal_likelihood, stick_breaking
from bayesnb.families.pymc_kernel_op import apply_kernel
from bayesnb.families.sampling_protocol import Tensor

_MIN_STIRLING_ARGUMENT = 1000.0  # The truncation error, 1 / (360 x³), is below rounding from here.


class NonCenteredTransform(Transform):
    """Parameterizes a Normal as center + shrinkage × its standard deviation × z.

    NUTS then does not depend on a column's units, and avoids the funnel between the mean and the
    variance of a small class.
    """

    name = "noncentered"
    ndim_supp = 0

    def __init__(self, center: np.ndarray, shrinkage: np.ndarray) -> None:
        self.center = center
        self.shrinkage = shrinkage

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - self.center) / (inputs[-1] * self.shrinkage)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value * (inputs[-1] * self.shrinkage) + self.center

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value) + pt.log(inputs[-1] * self.shrinkage)


class MultivariateNonCenteredTransform(NonCenteredTransform):
    """The same for a multivariate Normal, with the Cholesky factor of its covariance."""

    ndim_supp = 1

    def _compute_factor(self, covariance: Tensor) -> Tensor:
        return pt.linalg.cholesky(covariance) * self.shrinkage[..., None, None]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        factor = self._compute_factor(inputs[-1])
        return pt.linalg.solve_triangular(factor, value - self.center, lower=True, b_ndim=1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (self._compute_factor(inputs[-1]) * value[..., None, :]).sum(axis=-1) + self.center

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return _sum_log_diagonal(self._compute_factor(inputs[-1]))


class WhitenedCovarianceTransform(CholeskyCovTransform):
    """Parameterizes a covariance by its Cholesky factor, relative to that of `reference`.

    NUTS then depends on neither the columns' units nor their correlations.
    """

    name = "whitened"

    def __init__(self, reference: np.ndarray) -> None:
        super().__init__(reference.shape[-1])
        self.factor = np.linalg.cholesky(reference)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        inverse = pt.as_tensor(np.linalg.inv(self.factor))
        return super().forward(inverse @ value @ inverse.mT)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        factor = pt.as_tensor(self.factor)
        return factor @ super().backward(value) @ factor.mT

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return super().log_jac_det(value) + (self.n + 1) * _sum_log_diagonal(self.factor)


class GroupedStickBreakingTransform(Transform):
    """Stick breaking within each simplex: the log odds of a value against all that follow it.

    These are independent under any Dirichlet, which suits a diagonal mass matrix.
    """

    name = "stickbreaking"
    ndim_supp = 1

    def __init__(self, offsets: np.ndarray, batch_shape: tuple[int, ...] = ()) -> None:
        self.offsets = offsets
        self.batch_shape = batch_shape
        self.simplex_indices = _get_simplex_indices(offsets)
        self.is_free = ~np.isin(np.arange(1, offsets[-1] + 1), offsets)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        sums = _compute_cumulative_sums(value)
        free = np.flatnonzero(self.is_free)
        following = sums[..., self.offsets[self.simplex_indices[free] + 1]] - sums[..., free + 1]
        # A difference of sums can round to zero, but it is at least the next value.
        return pt.log(value[..., free]) - pt.log(pt.maximum(following, value[..., free + 1]))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.exp(self._compute_log_probabilities(value))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        # PyTensor fuses a sum with indexing. A sum by itself takes seconds to compile.
        indices = np.arange(math.prod(self.batch_shape) * len(self.is_free))
        log_probabilities = self._compute_log_probabilities(value).ravel()
        return log_probabilities[indices.reshape(*self.batch_shape, -1)].sum(axis=-1)

    def _compute_log_probabilities(self, log_odds: Tensor) -> Tensor:
        shape = *self.batch_shape, int(self.is_free.sum())
        log_probabilities = apply_kernel(
            lambda flat: self._break_sticks(flat.reshape(shape)).ravel(),
            stick_breaking.compute_log_probabilities,
            stick_breaking.compute_log_odds_gradient,
            pt.specify_shape(log_odds, shape).ravel(),
            np.tile(self.is_free, math.prod(self.batch_shape)),
        )
        return log_probabilities.reshape((*self.batch_shape, len(self.is_free)))

    def _break_sticks(self, log_odds: Tensor) -> Tensor:
        """log p is the log remainder after a value, plus its log odds unless it is the last."""
        indices = np.arange(len(self.simplex_indices)) - self.simplex_indices
        first_indices = indices[self.offsets[self.simplex_indices]]
        sums = _compute_cumulative_sums(-pt.softplus(log_odds))
        log_remainders = sums[..., indices + self.is_free] - sums[..., first_indices]
        return pt.inc_subtensor(log_remainders[..., np.flatnonzero(self.is_free)], log_odds)


def add_grouped_dirichlet(
    name: str, alpha: np.ndarray, offsets: np.ndarray, **options: Any
) -> Tensor:
    """Add Dirichlet(alpha[..., offsets[s] : offsets[s + 1]]) for each s, as one variable."""
    simplex_indices = _get_simplex_indices(offsets)

    def sum_by_simplex(values: Tensor) -> Tensor:
        zeros = pt.zeros_like(values[..., : len(offsets) - 1])
        return pt.inc_subtensor(zeros[..., simplex_indices], values)

    def normalize(values: Tensor) -> Tensor:
        return values / sum_by_simplex(values)[..., simplex_indices]

    def sample_values(alpha: Tensor, size: Tensor) -> Tensor:
        return normalize(pt.maximum(pm.Gamma.dist(alpha, 1.0), 1e-300))

    def compute_log_density(value: Tensor, alpha: Tensor) -> Tensor:
        density = ((alpha - 1) * pt.log(value) - pt.gammaln(alpha)).sum(axis=-1)
        density += pt.gammaln(sum_by_simplex(alpha)).sum(axis=-1)
        return check_parameters(density, alpha > 0, msg="alpha > 0")

    return pm.CustomDist(
        name,
        alpha,
        dist=sample_values,
        logp=compute_log_density,
        support_point=lambda rv, size, alpha: normalize(alpha),
        signature="(v)->(v)",
        default_transform=GroupedStickBreakingTransform(offsets, alpha.shape[:-1]),
        class_name="GroupedDirichlet",
        **options,
    )


def add_grouped_categorical(
    name: str,
    probability: Tensor,
    class_indices: Tensor,
    simplex_indices: np.ndarray,
    offsets: np.ndarray,
    **options: Any,
) -> Tensor:
    """Add a code from each given class and simplex, without a row of probabilities for each."""

    def sample_values(probability: Tensor, class_indices: Tensor, size: Tensor) -> Tensor:
        # Every simplex sums to 1, so one cumulative sum contains all their distribution functions.
        levels = pm.Uniform.dist(size=len(simplex_indices))
        levels += class_indices * (len(offsets) - 1) + simplex_indices
        codes = pt.searchsorted(pt.cumsum(probability.ravel()), levels)
        codes -= class_indices * offsets[-1]
        first_codes, last_codes = offsets[simplex_indices], offsets[simplex_indices + 1] - 1
        return pt.clip(codes, first_codes, last_codes).astype("int64")

    def compute_log_density(value: Tensor, probability: Tensor, class_indices: Tensor) -> Tensor:
        return pt.log(probability).ravel()[class_indices * offsets[-1] + value]

    return pm.CustomDist(
        name,
        probability,
        class_indices,
        dist=sample_values,
        logp=compute_log_density,
        signature="(k,v),(n)->(n)",
        dtype="int64",
        class_name="GroupedCategorical",
        **options,
    )


def add_inverse_wishart(
    name: str, degrees_of_freedom: np.ndarray, scale: np.ndarray, **options: Any
) -> Tensor:
    """Add a batch of Inverse-Wishart matrices. ``pm.Wishart`` truncates its degrees of freedom."""
    dimension = scale.shape[-1]
    offsets = np.arange(dimension)

    def sample_values(nu: Tensor, factor: Tensor, size: Tensor) -> Tensor:
        """Draw the precision by Bartlett's decomposition."""
        normals = pm.Normal.dist(size=scale.shape) * np.tri(dimension, k=-1)
        diagonal = pt.sqrt(pm.ChiSquared.dist(nu[..., None] - offsets))
        bartlett = normals + diagonal[..., None] * np.eye(dimension)
        root = pt.linalg.solve_triangular(bartlett, factor.mT, lower=True)
        return root.mT @ root

    def compute_log_density(value: Tensor, nu: Tensor, factor: Tensor) -> Tensor:
        value_factor = pt.linalg.cholesky(value)
        trace = (pt.linalg.solve_triangular(value_factor, factor, lower=True) ** 2).sum((-2, -1))
        log_multivariate_gamma = pt.gammaln((nu[..., None] - offsets) / 2).sum(axis=-1)
        log_multivariate_gamma += dimension * (dimension - 1) / 4 * np.log(np.pi)
        return (
            nu * (_sum_log_diagonal(factor) - dimension / 2 * np.log(2))
            - (nu + dimension + 1) * _sum_log_diagonal(value_factor)
            - trace / 2
            - log_multivariate_gamma
        )

    return pm.CustomDist(
        name,
        degrees_of_freedom,
        np.linalg.cholesky(scale),
        dist=sample_values,
        logp=compute_log_density,
        support_point=lambda rv, size, nu, factor: factor @ factor.mT / nu[..., None, None],
        signature="(),(p,p)->(p,p)",
        class_name="InverseWishart",
        **options,
    )


def compute_log_beta(concentration: Tensor, count: np.ndarray) -> Tensor:
    """Return log B(concentration, count), elementwise, for positive arguments of any ratio."""
    counts = count.astype(np.float64).ravel()
    log_rising_factorials = apply_kernel(
        lambda values: gammaln(counts) - _express_log_beta(values, counts),
        marginal_likelihood.compute_log_rising_factorials,
        marginal_likelihood.compute_concentration_gradient,
        pt.broadcast_to(concentration, count.shape).ravel(),
        counts,
    )
    return (gammaln(counts) - log_rising_factorials).reshape(count.shape)


def _express_log_beta(concentration: Tensor, count: np.ndarray) -> Tensor:
    """Replace ``gammaln(a) - gammaln(a + n)`` with Stirling's series where it would cancel.

    Its rounding error is about 1e-16 · a · log(a). At a = 1e23 that creates spurious modes.
    """
    # At a tie, pt.minimum and pt.maximum would both pass their gradient to the first argument.
    is_larger = concentration > count
    small = pt.switch(is_larger, count, concentration)
    large = pt.switch(is_larger, concentration, count)
    total = concentration + count
    series = (large - 0.5) * pt.log1p(small / large) + small * (pt.log(total) - 1)
    series += (1 / total - 1 / large) / 12
    direct = pt.gammaln(total) - pt.gammaln(large)
    return pt.gammaln(small) - pt.switch(large > _MIN_STIRLING_ARGUMENT, series, direct)


def _get_simplex_indices(offsets: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _compute_cumulative_sums(values: Tensor) -> Tensor:
    """Sum along the last axis, starting with a zero."""
    zero = pt.zeros_like(values.sum(axis=-1, keepdims=True))
    return pt.concatenate([zero, pt.cumsum(values, axis=-1)], axis=-1)


def _sum_log_diagonal(matrices: Tensor) -> Tensor:
    return pt.log(pt.diagonal(matrices, axis1=-2, axis2=-1)).sum(axis=-1)
