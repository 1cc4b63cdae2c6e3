"""The kernels that NUTS runs, against the PyTensor formulas that they replace."""

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.testing import assert_allclose
from pytensor.graph.traversal import applys_between

from bayesnb.families.pymc_distributions import GroupedStickBreakingTransform, compute_log_beta


def evaluate_kernels(values, output, point, output_gradient, mode):
    """Return each kernel's result and its formula's, for `output` and for its gradient."""
    gradient = pt.grad((output * output_gradient).sum(), values)
    pairs = {}
    for node in applys_between([values], [output, gradient]):
        if kernels := getattr(node.op, "kernels", None):
            evaluate = pytensor.function(
                [values], [*node.inputs, *node.outputs], mode=mode, on_unused_input="ignore"
            )
            *arguments, expected = evaluate(point)
            kernel = kernels[0]
            pairs[kernel] = numba.njit(lambda *args: kernel(*args))(*arguments), expected  # noqa: B023
    assert len(pairs) == 2
    return pairs.values()


def test_stick_breaking_kernels_equal_formula(python_mode):
    rng = np.random.default_rng(0)
    transform = GroupedStickBreakingTransform(np.array([0, 3, 4, 8]), (3,))
    log_odds, point = pt.matrix(), rng.normal(size=(3, 5)) * [[1], [30], [800]]
    output = transform._compute_log_probabilities(log_odds)
    weights = rng.normal(size=(3, 8))
    for actual, expected in evaluate_kernels(log_odds, output, point, weights, python_mode):
        assert_allclose(actual, expected, atol=1e-11)


def test_log_beta_kernels_equal_formula_at_any_ratio(python_mode):
    grid = np.meshgrid(10.0 ** np.r_[-60, -31, -3:8, 23, 31, 60], [0.3, 1, 17, 1e6])
    point, counts = (values.ravel() for values in grid)
    concentration = pt.vector()
    output = compute_log_beta(concentration, counts)
    for actual, expected in evaluate_kernels(concentration, output, point, point, python_mode):
        assert_allclose(actual, expected, rtol=1e-8, atol=1e-9)


def test_second_derivative_uses_formula(python_mode):
    log_odds = pt.vector(shape=(1,))
    log_jacobian = GroupedStickBreakingTransform(np.array([0, 2])).log_jac_det(log_odds)
    second = pt.grad(pt.grad(log_jacobian, log_odds).sum(), log_odds)
    probability = 1 / (1 + np.exp(-0.7))
    actual = pytensor.function([log_odds], second, mode=python_mode)([0.7])
    assert_allclose(actual, -2 * probability * (1 - probability))
