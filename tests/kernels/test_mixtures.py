import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bayesnb._kernels import mixtures


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_log_sum_matches_scipy(rng, axis):
    values = rng.normal(0, 300, (11, 3, 21))
    values[:, 0, 0] = values[1, :, 1] = -np.inf
    values[2, 2, 2] = np.nan
    assert_allclose(mixtures.compute_log_sum(values, axis), special.logsumexp(values, axis))


def test_selected_draws_invert_the_distribution_function(rng):
    weights, uniforms = rng.dirichlet(np.full(11, 0.2), 5), rng.random(300)
    expected = [np.searchsorted(row.cumsum()[:-1], uniforms) for row in weights]
    assert_array_equal(mixtures.select_draws(weights, uniforms), expected)


def test_shifted_logits_follow_the_assigned_class(rng):
    centers, coefficients = rng.normal(size=(4, 3, 11)), rng.normal(size=(4, 3, 2, 3))
    coefficients[0, 0, :, 0] = np.nan
    probabilities, indices = special.softmax(centers, axis=1), rng.integers(11, size=(4, 50))
    variates = np.vstack([rng.random(50), rng.standard_normal((3, 50))])
    actual = np.empty((4, 3, 50))
    mixtures.sample_shifted_logits(centers, probabilities, indices, coefficients, variates, actual)
    selected = np.take_along_axis(centers, indices[:, None], axis=2)
    classes = (special.softmax(selected, axis=1).cumsum(axis=1) < variates[0]).sum(axis=1)
    cases = (classes[:, None] == np.arange(3)[:, None]).astype(int)
    offset, scale, slope = np.moveaxis(np.take_along_axis(coefficients, cases[..., None], 2), 3, 0)
    errors = offset + scale * np.maximum(1 + slope * variates[1:], 0) ** 3
    assert_allclose(actual, selected + np.nan_to_num(errors))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_resampled_terms_repeat_draws_by_their_weights(rng, is_weighted):
    terms, value_indices = rng.normal(0, 2, (21, 3, 4)), np.array([2, 0, 2, 3, 0])
    classes, positions = rng.integers(3, size=(5, 50)), rng.integers(21, size=50)
    actual = np.ones((5, 3, 50))
    arguments = terms, value_indices, classes if is_weighted else None, positions
    mixtures.add_resampled_terms(*arguments, actual)
    for row, term in enumerate(terms.T[value_indices]):
        ends = (special.softmax(term, axis=1).cumsum(axis=1) * 21).round()
        resampled = (ends[classes[row]] <= positions[:, None]).sum(axis=1)
        assert_allclose(actual[row], 1 + term[:, resampled if is_weighted else positions])
