"""Numba kernels behind plain Python functions that take and return arrays.

A ``block`` is a dense array of shape (row_count, feature_count) in any memory order, in which NaN
marks a missing value. A sparse block is passed as the CSR arrays ``indptr``, ``indices`` and
``values``. ``class_indices`` and ``weights`` have shape (row_count,). Kernels do not check bounds.
"""

LANE_COUNT = 8  # Number of float64 lanes in a SIMD vector.
