"""Shared inputs. Each dimension exceeds the SIMD lane count and is not a multiple of it."""

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["float64-C", "float32-F", "int64-C"])
def convert_block(request):
    """Return a function that converts the dtype and memory order. Each pair is compiled anew."""
    dtype, order = request.param.split("-")

    def convert(values):
        values = np.nan_to_num(values) if dtype == "int64" else values
        return np.array(values, dtype, order=order)

    return convert


@pytest.fixture
def counts(rng):
    """Return 150 × 11 counts as float64, with zeros, NaN and one row of only zeros."""
    values = rng.poisson(np.geomspace(0.2, 6, 11), (150, 11)).astype(float)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[3] = 0
    return values


@pytest.fixture
def class_indices(rng):
    return rng.integers(9, size=150, dtype=np.int32)


@pytest.fixture
def weights(rng):
    return rng.uniform(0.5, 2, 150)


@pytest.fixture
def weight_matrix(class_indices, weights):
    """Return the weight of each row in each class, of shape (9, 150)."""
    return np.eye(9)[:, class_indices] * weights
