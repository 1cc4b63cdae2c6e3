"""Tests of conditional independence between pairs of variables of any kind.

Within a class, each variable is expanded into a small orthonormal basis: its ranks and their
squares, or indicators of its most frequent categories. The largest singular value of two bases'
cross product is their canonical correlation. Its scaled sum of squares is χ² under independence.
"""

import numpy as np
import pandas as pd
from scipy.stats import chi2, rankdata

from bayesnb._utils.arrays import divide_or_default
from bayesnb.analysis.variables import (
    Variable,
    VariableSample,
    compute_word_residuals,
    has_joint_density,
)

_MAX_BASIS_SIZE = 4
_MIN_LEVEL_ROW_COUNT = 5
_MIN_PAIR_ROW_COUNT = 10
_MIN_CORRELATION = 0.3
_FAMILYWISE_ERROR_RATE = 0.01


def compute_dependence(sample: VariableSample, rng: np.random.Generator) -> pd.DataFrame:
    """Return one row per testable pair that no component models jointly, most dependent first."""
    first_indices, second_indices = np.triu_indices(len(sample.variables), 1)
    totals = np.zeros((4, len(first_indices)))
    if len(first_indices):
        for row_indices in sample.row_indices_by_class:
            totals += _compute_class_statistics(sample.variables, row_indices, rng)
    components = [variable.component for variable in sample.variables]
    component_indices = np.array(list(map(components.index, components)), np.intp)
    is_joint = np.array(list(map(has_joint_density, components)), bool)[first_indices]
    is_joint &= component_indices[first_indices] == component_indices[second_indices]
    is_tested = (totals[1] > 0) & ~is_joint
    statistics, degrees_of_freedom, weighted_squares, row_counts = totals[:, is_tested]
    # Bias correction: under independence the statistic's mean is its degrees of freedom.
    shrinkage = divide_or_default(np.maximum(statistics - degrees_of_freedom, 0), statistics)
    correlations = np.sqrt(weighted_squares / row_counts * shrinkage)
    p_values = chi2.sf(statistics, degrees_of_freedom)
    is_significant = p_values * len(p_values) < _FAMILYWISE_ERROR_RATE
    names = pd.Series([variable.name for variable in sample.variables], dtype=object).to_numpy()
    columns = {
        "first": names[first_indices[is_tested]],
        "second": names[second_indices[is_tested]],
        "correlation": correlations,
        "p_value": p_values,
        "dependent": (correlations >= _MIN_CORRELATION) & is_significant,
    }
    sort_keys = ["dependent", "correlation"]
    return pd.DataFrame(columns).sort_values(sort_keys, ascending=False, ignore_index=True)


def _compute_class_statistics(
    variables: list[Variable], row_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return each pair's χ², degrees of freedom, row count × squared correlation, and row count."""
    row_count, variable_count = len(row_indices), len(variables)
    bases = np.zeros((row_count, variable_count, _MAX_BASIS_SIZE))
    observed_mask = np.zeros((row_count, variable_count))
    noise = {variable.component: rng.standard_normal(row_count) for variable in variables}
    for index, variable in enumerate(variables):
        vectors = _expand_variable(variable, row_indices, noise[variable.component])
        observed_mask[:, index] = is_observed = ~np.isnan(vectors).any(axis=1)
        if vectors.size and is_observed.sum() >= _MIN_PAIR_ROW_COUNT:
            basis = _compute_centered_basis(vectors[is_observed])
            bases[is_observed, index, : basis.shape[1]] = basis

    first, second = np.triu_indices(variable_count, 1)
    flat_bases, basis_sizes = bases.reshape(row_count, -1), bases.any(axis=0).sum(axis=1)
    gram_matrix = (flat_bases.T @ flat_bases).reshape((variable_count, _MAX_BASIS_SIZE) * 2)
    cross_products = gram_matrix[first, :, second]
    observed_counts = observed_mask.sum(axis=0)
    pair_counts = (observed_mask.T @ observed_mask)[first, second]
    degrees_of_freedom = basis_sizes[first] * basis_sizes[second]
    # A basis has unit norm over its own observed rows; rescale to the rows that the pair shares.
    scales = divide_or_default(observed_counts[first] * observed_counts[second], pair_counts**2)
    statistics = (pair_counts - 1) * scales * (cross_products**2).sum(axis=(1, 2))
    largest_eigenvalues = np.linalg.eigvalsh(cross_products @ cross_products.mT)[:, -1]
    weighted_squares = pair_counts * np.minimum(scales * largest_eigenvalues, 1)
    is_testable = (pair_counts >= _MIN_PAIR_ROW_COUNT) & (degrees_of_freedom > 0)
    return is_testable * np.stack([statistics, degrees_of_freedom, weighted_squares, pair_counts])


def _expand_variable(variable: Variable, row_indices: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return shape (row_count, vector_count), without levels that are too rare for a χ² test."""
    values = variable.values[row_indices]
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    min_count = max(_MIN_LEVEL_ROW_COUNT, np.sqrt(counts.sum()))
    if counts.sum() - counts.max(initial=0) < min_count:
        return np.zeros((len(row_indices), 0))
    if variable.row_totals is not None:
        # Multinomial counts have covariance −p·q; shared noise scaled by p cancels it exactly.
        residuals, frequency = compute_word_residuals(values, variable.row_totals[row_indices])
        return (residuals + frequency * noise)[:, None]
    if variable.component.info.kind != "categorical":
        ranks = rankdata(values, nan_policy="omit") / (counts.sum() + 1) - 0.5
        return np.column_stack([ranks, ranks**2])
    order = np.argsort(-counts, kind="stable")[:_MAX_BASIS_SIZE]
    remaining_counts = counts.sum() - np.cumsum(counts[order])
    frequent_levels = levels[order[(counts[order] >= min_count) & (remaining_counts >= min_count)]]
    return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == frequent_levels)


def _compute_centered_basis(vectors: np.ndarray) -> np.ndarray:
    basis, singular_values, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return basis[:, singular_values > 1e-8 * np.abs(vectors).max()]
