from fractions import Fraction

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayesnb._kernels import gaussian


def make_student_t(rng, shape, degrees_of_freedom):
    """Return a SciPy distribution and its parameters in the kernels' parameterization."""
    location, scale = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    distribution = stats.t(degrees_of_freedom, location, scale)
    quadratic_coefficient = 1 / (degrees_of_freedom * scale**2)
    exponent = np.broadcast_to((degrees_of_freedom + 1) / 2, shape)
    return distribution, (location, quadratic_coefficient, distribution.logpdf(location), exponent)


def make_polynomials(rng, shape):
    return [rng.normal(size=(degree + 1, *shape)) for degree in (1, 2, 3)]


def test_moments_match_weighted_sums(counts, convert_block, class_indices, weights, weight_matrix):
    counts[:, 0] = counts[:, 0] > 0
    block = convert_block(counts)
    count, mean, sum_of_squares, minimum, maximum, has_interior_value = gaussian.compute_moments(
        block, class_indices, weights, 9
    )
    assert_allclose(count, weight_matrix @ ~np.isnan(block))
    assert_allclose(mean, weight_matrix @ np.nan_to_num(block) / count, atol=1e-14)
    expected = weight_matrix @ np.nan_to_num(block - mean[class_indices]) ** 2
    assert_allclose(sum_of_squares, expected, atol=1e-14)
    assert_array_equal([minimum, maximum], [np.nanmin(block, axis=0), np.nanmax(block, axis=0)])
    assert_array_equal(has_interior_value, ((block > minimum) & (block < maximum)).any(axis=0))


@pytest.mark.parametrize("class_count", [1, 3, 70])
@pytest.mark.parametrize("order", "CF")
def test_moments_match_exact_fractions_despite_offsets_and_outliers(class_count, order):
    rng = np.random.default_rng(class_count)
    X = rng.normal([0, 1e9, 0, 0.1, 0, 0, 0, 0, 5], [1, 1, 1e-9, 0, 1, 1, 1, 1, 1], (1200, 9))
    X[rng.random(X.shape) < 0.1], X[0, 0] = np.nan, 1e8
    class_indices = rng.integers(class_count, size=1200, dtype=np.int32)
    weights = rng.uniform(0.1, 3, 1200)
    weights[0] = 1e-30
    _, mean, sum_of_squares, _, _, has_interior_value = gaussian.compute_moments(
        np.asarray(X, order=order), class_indices, weights, class_count
    )
    assert has_interior_value.tolist() == [j != 3 for j in range(9)]
    for k, j in np.ndindex(class_count, 9):
        row_mask = (class_indices == k) & ~np.isnan(X[:, j])
        x, w = (np.array([Fraction(v) for v in values[row_mask]]) for values in (X[:, j], weights))
        exact_mean = (w @ x) / w.sum()
        assert mean[k, j] == pytest.approx(float(exact_mean), rel=1e-12, abs=1e-14)
        expected = float(w @ (x - exact_mean) ** 2)
        assert sum_of_squares[k, j] == pytest.approx(expected, rel=1e-7 if j == 1 else 1e-12, abs=0)


def test_moments_of_empty_classes_and_missing_or_infinite_features():
    block = np.array([[np.nan, 1.0, 2.0], [np.nan, np.inf, 4.0]])
    count, mean, sum_of_squares, minimum, maximum, _ = gaussian.compute_moments(
        block, np.zeros(2, np.int32), np.ones(2), 2
    )
    moments = np.stack([count, mean, sum_of_squares])
    assert not moments[:, 1].any()
    assert not moments[:, :, 0].any()
    assert_array_equal([minimum, maximum], [[np.inf, 1, 2], [-np.inf, np.inf, 4]])


def test_normal_log_densities_match_scipy(rng, counts, convert_block):
    block, out = convert_block(counts), np.ones((9, 150))
    location, scale = rng.normal(size=(9, 11)), rng.uniform(0.5, 2, (9, 11))
    normal = stats.norm(location, scale)
    packed = gaussian.pack_density_parameters(
        location, 0.5 / scale**2, normal.logpdf(location), None
    )
    assert gaussian.add_log_densities(block, packed, True, out)
    assert_allclose(out.T, 1 + np.nansum(normal.logpdf(block[:, None]), axis=2), rtol=1e-12)


def test_student_t_log_densities_match_scipy(rng, counts, convert_block):
    block, out = convert_block(np.tile(counts, 7)), np.ones((9, 150))
    # The features with equal exponents exceed the number that can share a logarithm.
    student_t, parameters = make_student_t(rng, (9, 77), np.repeat([5.0, 3, 4], [70, 1, 6]))
    assert gaussian.add_log_densities(
        block, gaussian.pack_density_parameters(*parameters), False, out
    )
    assert_allclose(out.T, 1 + np.nansum(student_t.logpdf(block[:, None]), axis=2), rtol=1e-12)


@pytest.mark.parametrize(("is_saturating", "scale"), [(False, 1), (True, 1), (True, 1e15)])
def test_cumulants_match_polynomials(rng, counts, convert_block, is_saturating, scale):
    block, out = convert_block(counts * scale), np.ones((3, 9, 150))
    location, coefficient = rng.normal(size=(9, 11)), rng.uniform(0.1, 1, (9, 11))
    polynomials = make_polynomials(rng, (9, 11))
    packed = gaussian.pack_cumulant_polynomials(location, coefficient, polynomials)
    assert gaussian.add_cumulants(block, packed, is_saturating, out)
    z = coefficient * (block[:, None] - location) ** 2
    argument = z / (1 + z) if is_saturating else z
    expected = np.stack([polyval(argument, c, tensor=False) for c in polynomials])
    expected[0] -= is_saturating * np.log1p(z) / 2
    assert_allclose(out, 1 + np.nansum(expected, axis=3).swapaxes(1, 2), rtol=1e-9)


def test_weighted_student_t_matches_centered_scipy_densities(rng, counts, convert_block):
    block, out = convert_block(counts), np.ones((9, 150))
    student_t, parameters = make_student_t(rng, (9, 11), rng.uniform(2, 9, (9, 11)))
    feature_weights = rng.random((9, 11))
    packed = gaussian.pack_weighted_student_t(*parameters, feature_weights)
    assert gaussian.add_weighted_student_t(block, packed, out[:, None])
    log_densities = student_t.logpdf(block[:, None])
    centered = log_densities - log_densities.mean(axis=1, keepdims=True)
    assert_allclose(out.T, 1 + np.nansum(centered * feature_weights, axis=2), atol=1e-11)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e200])
def test_overflow_returns_false_and_leaves_output_unchanged(rng, counts, value):
    counts[-1, -1] = value
    _, parameters = make_student_t(rng, (9, 11), 4.0)
    out = np.ones((3, 9, 150))
    for is_normal in True, False:
        exponent = None if is_normal else parameters[3]
        packed = gaussian.pack_density_parameters(*parameters[:3], exponent)
        assert not gaussian.add_log_densities(counts, packed, is_normal, out[0])
    packed = gaussian.pack_cumulant_polynomials(*parameters[:2], make_polynomials(rng, (9, 11)))
    assert not gaussian.add_cumulants(counts, packed, True, out)
    packed = gaussian.pack_weighted_student_t(*parameters, np.ones((9, 11)))
    assert not gaussian.add_weighted_student_t(counts, packed, out[0, :, None])
    assert_array_equal(out, 1)
