"""Elementwise encoders of numeric features. Codes are int32; NaN gets `MISSING_CODE`."""

import numpy as np

from bayesnb._kernels.categorical import MISSING_CODE, UNSEEN_CODE
from bayesnb._kernels.jit import (
    compile_inline,
    compile_kernel,
    make_readonly_input,
    make_readonly_view,
)
from bayesnb._kernels.simd import (
    LANE_COUNT,
    Vector,
    any_lane,
    load,
    round_to_integer,
    store,
    where,
)

SMALL_INTEGER_LIMIT = 2048
_MISSING_FLAG_INDEX = 2 * SMALL_INTEGER_LIMIT
# One cache line of padding: a stride of 4096 bytes would map all features to the same cache set.
_FLAG_STRIDE = 2 * SMALL_INTEGER_LIMIT + 64


def encode_integers(block: np.ndarray, minimum: int, code_table: np.ndarray) -> np.ndarray:
    """Look up the code of each integer value.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    minimum : int
    code_table : ndarray of shape (feature_count, value_count)
        ``code_table[j, x - minimum]`` is the code of value x in feature j.

    Returns
    -------
    codes : ndarray of shape (row_count, feature_count)
        `UNSEEN_CODE` for values that are fractional or outside the table.
    """
    codes = np.empty(block.shape, np.int32)
    _encode_integers(make_readonly_view(block), minimum, code_table, codes)
    return codes


@compile_kernel
def _encode_integers(
    block: np.ndarray, minimum: int, code_table: np.ndarray, codes: np.ndarray
) -> None:
    for i in range(len(block)):
        for j in range(block.shape[1]):
            x = block[i, j]
            if minimum <= x < minimum + code_table.shape[1] and x == np.int64(x):
                codes[i, j] = code_table[j, np.uintp(np.int64(x) - minimum)]
            else:
                codes[i, j] = UNSEEN_CODE if x == x else MISSING_CODE


def find_small_integers(block: np.ndarray) -> np.ndarray | None:
    """Find which integers in [-SMALL_INTEGER_LIMIT, SMALL_INTEGER_LIMIT) occur in each feature.

    Returns
    -------
    bool ndarray of shape (feature_count, 2 * SMALL_INTEGER_LIMIT) or None
        Element [j, x + SMALL_INTEGER_LIMIT] is True if x occurs in feature j.
        None if a value is neither such an integer nor NaN.
    """
    block, feature_count = make_readonly_view(block), block.shape[1]
    flags = np.zeros((feature_count + -feature_count % LANE_COUNT, _FLAG_STRIDE), bool)
    is_transposed = abs(block.strides[0]) <= abs(block.strides[1])  # Read in memory order.
    if not _find_small_integers(block.T if is_transposed else block, is_transposed, flags.ravel()):
        return None
    return flags[:feature_count, :_MISSING_FLAG_INDEX]


@compile_kernel
def _find_small_integers(values: np.ndarray, is_transposed: bool, flags: np.ndarray) -> bool:
    flag_indices = np.empty((1, LANE_COUNT), np.int32)
    for i in range(len(values)):
        for j in range(0, values.shape[1], LANE_COUNT):
            x = load(values, i, j)
            clipped = where(x > SMALL_INTEGER_LIMIT - 1, SMALL_INTEGER_LIMIT - 1, x)
            clipped = where(clipped < -SMALL_INTEGER_LIMIT, -SMALL_INTEGER_LIMIT, clipped)
            if any_lane(round_to_integer(clipped) != x):
                return False
            store(flag_indices, 0, 0, where(x == x, x + SMALL_INTEGER_LIMIT, _MISSING_FLAG_INDEX))
            if is_transposed:
                for lane in range(LANE_COUNT):
                    flags[np.uintp(i * _FLAG_STRIDE + flag_indices[0, lane])] = True
            else:
                for lane in range(LANE_COUNT):
                    flags[np.uintp((j + lane) * _FLAG_STRIDE + flag_indices[0, lane])] = True
    return True


def encode_binary(block: np.ndarray, parameters: np.ndarray) -> np.ndarray | None:
    """Match each value to one of its feature's two categories.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    parameters : ndarray of shape (4, feature_count)
        Lower value, upper value, squared tolerance, and the code of the lower value.
        The upper value gets the next code, and any other value `UNSEEN_CODE`.

    Returns
    -------
    codes : ndarray of shape (row_count, feature_count), or None if a value is infinite
    """
    codes = np.empty(block.shape, np.int32)
    is_finite = _encode_binary(make_readonly_view(block), np.ascontiguousarray(parameters), codes)
    return codes if is_finite else None


@compile_kernel
def _encode_binary(block: np.ndarray, parameters: np.ndarray, codes: np.ndarray) -> bool:
    for i in range(len(block)):
        for j in range(0, block.shape[1], LANE_COUNT):
            x, squared_tolerance = load(block, i, j), load(parameters, 2, j)
            if _has_infinite_lane(x):
                return False
            lower_delta, upper_delta = x - load(parameters, 0, j), x - load(parameters, 1, j)
            is_lower = lower_delta * lower_delta < squared_tolerance
            code = where(is_lower, load(parameters, 3, j), UNSEEN_CODE)
            is_upper = upper_delta * upper_delta < squared_tolerance
            code = where(is_upper, load(parameters, 3, j) + 1.0, code)
            store(codes, i, j, where(x == x, code, MISSING_CODE))
    return True


def encode_bins(block: np.ndarray, edges: np.ndarray, first_codes: np.ndarray) -> np.ndarray | None:
    """Assign each value to a right-closed bin.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    edges : ndarray of shape (edge_count, feature_count)
        Interior bin edges, padded with inf.
    first_codes : ndarray of shape (feature_count,)
        Code of each feature's lowest bin.

    Returns
    -------
    codes : ndarray of shape (row_count, feature_count), or None if a value is infinite
    """
    codes = np.empty(block.shape, np.int32)
    first_codes = first_codes.astype(np.float64)[None, :]
    return codes if _encode_bins(make_readonly_input(block), edges, first_codes, codes) else None


@compile_kernel
def _encode_bins(
    block: np.ndarray, edges: np.ndarray, first_codes: np.ndarray, codes: np.ndarray
) -> bool:
    for i in range(len(block)):
        for j in range(0, block.shape[1], LANE_COUNT):
            x, code = load(block, i, j), load(first_codes, 0, j)
            if _has_infinite_lane(x):
                return False
            for edge_index in range(len(edges)):
                code = where(x > load(edges, edge_index, j), code + 1.0, code)
            store(codes, i, j, where(x == x, code, MISSING_CODE))
    return True


def encode_sparse_bins(
    values: np.ndarray, indices: np.ndarray, edges: np.ndarray, first_codes: np.ndarray
) -> np.ndarray | None:
    """Apply `encode_bins` to the stored entries of a CSR matrix.

    Returns
    -------
    codes : ndarray of shape (entry_count,), or None if a value is infinite
    """
    codes = np.empty(len(values), np.int32)
    inputs = map(make_readonly_view, (values, indices))
    is_finite = _encode_sparse_bins(*inputs, edges, first_codes.astype(np.int64), codes)
    return codes if is_finite else None


@compile_kernel
def _encode_sparse_bins(
    values: np.ndarray,
    indices: np.ndarray,
    edges: np.ndarray,
    first_codes: np.ndarray,
    codes: np.ndarray,
) -> bool:
    for entry in range(len(values)):
        x, j = np.float64(values[entry]), np.uintp(indices[entry])
        if np.isinf(x):
            return False
        code = first_codes[j]
        for edge_index in range(len(edges)):
            code += x > edges[edge_index, j]
        codes[entry] = code if x == x else MISSING_CODE
    return True


def interpolate_columns(
    block: np.ndarray, knots: np.ndarray, knot_values: np.ndarray, slopes: np.ndarray
) -> np.ndarray | None:
    """Apply a piecewise linear function to each feature, like ``np.interp``.

    Parameters
    ----------
    block : ndarray of shape (row_count, feature_count)
    knots, knot_values : ndarray of shape (knot_count, feature_count)
        Padded by repeating the last knot.
    slopes : ndarray of shape (knot_count - 1, feature_count)
        Slope of each segment; 0 for padding.

    Returns
    -------
    ndarray of shape (row_count, feature_count), or None if a value is infinite
    """
    out = np.empty(block.shape)
    is_finite = _interpolate_columns(make_readonly_input(block), knots, knot_values, slopes, out)
    return out if is_finite else None


@compile_kernel
def _interpolate_columns(
    block: np.ndarray,
    knots: np.ndarray,
    knot_values: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> bool:
    for i in range(len(block)):
        for j in range(0, block.shape[1], LANE_COUNT):
            x, result = load(block, i, j), load(knot_values, 0, j)
            if _has_infinite_lane(x):
                return False
            for segment in range(len(slopes)):
                lower, upper = load(knots, segment, j), load(knots, segment + 1, j)
                clipped = where(x < lower, lower, where(x > upper, upper, x))
                result += (clipped - lower) * load(slopes, segment, j)
            store(out, i, j, result)
    return True


@compile_inline
def _has_infinite_lane(x: Vector) -> bool:
    return any_lane(x == np.inf) or any_lane(x == -np.inf)
