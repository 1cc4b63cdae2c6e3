"""Each feature's log density under many draws, computed once for each distinct value."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesnb.data.blocks import InvalidValueError
from bayesnb.families.distribution import Distribution, FactorizedDistribution

type Term = tuple[np.ndarray, np.ndarray]
"""Log densities with distinct values on the last axis, and each row's index into that axis."""


def iterate_terms(
    distribution: Distribution, block: np.ndarray, class_count: int
) -> Iterator[Term]:
    """Yield a term for each feature, or one for all if the features are dependent."""
    if not distribution.is_factorized:
        yield distribution.compute_log_density(block), np.arange(len(block))
        return
    columns = [np.unique(column, return_inverse=True) for column in block.T]
    if isinstance(distribution, FactorizedDistribution):
        for index, (values, value_indices) in enumerate(columns):
            yield _evaluate_feature(distribution, index, values, class_count), value_indices
        return
    size = max(len(values) for values, _ in columns)
    distinct = np.column_stack([np.resize(values, size) for values, _ in columns])
    log_densities = distribution.compute_feature_log_density(distinct).values
    for index, (values, value_indices) in enumerate(columns):
        yield log_densities[:, index, : len(values)], value_indices


def _evaluate_feature(
    distribution: FactorizedDistribution, index: int, values: np.ndarray, class_count: int
) -> np.ndarray:
    """Return classes × values, from the kernel of the feature's marginal distribution."""
    select_feature = partial(distribution.select_features, np.array([index]))
    marginal = distribution.get_or_compute(("marginal", index), select_feature)
    log_densities = np.zeros((class_count, len(values)))
    try:
        marginal.add_log_density(values[:, None], log_densities)
    except InvalidValueError as error:
        raise InvalidValueError(index, error.problem) from None
    return log_densities
