"""Validation and encoding of `y`, `sample_weight` and `groups`."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.exceptions import DataConversionWarning

from bayesnb._utils.arrays import sort_labels, to_object_array
from bayesnb._utils.caller_warning import warn_caller
from bayesnb._utils.formatting import format_list
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table

MAX_CLASS_COUNT = 10_000


def validate_row_order(index: pd.Index | None, values: Any, parameter_name: str) -> None:
    """Raise ValueError if the index of `values` is a permutation of X's `index`."""
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return
    if len(index) != len(values) or index.equals(values.index):
        return
    codes = pd.factorize(index.to_flat_index().append(values.index.to_flat_index()))[0]
    X_codes, value_codes = np.split(codes, 2)
    is_permutation = np.array_equal(np.sort(X_codes), np.sort(value_codes))
    if is_permutation and not np.array_equal(X_codes, value_codes):
        raise ValueError(
            f"{parameter_name} must have its rows in the order of X; got the index of X in another "
            f"order. Pass {parameter_name}.loc[X.index] to match rows by index, or "
            f"{parameter_name}.to_numpy() to match them by position."
        )


def has_unit_total(total_weight: float) -> bool:
    """Return whether weights with this total were normalized to sum to 1."""
    return abs(total_weight - 1) < 1e-6


def _rescale_normalized_weights(weights: np.ndarray) -> np.ndarray:
    """Rescale weights that sum to 1, as AdaBoost passes them, to the count of weighted rows."""
    total_weight = float(weights.sum())
    if not has_unit_total(total_weight):
        return weights
    return weights * (np.count_nonzero(weights) / total_weight)


def read_groups(groups: Any, table: Table) -> np.ndarray | None:
    """Return the group labels, of shape (row_count,), or None if `groups` is None."""
    if groups is None:
        return None
    validate_row_order(table.pandas_index, groups, "groups")
    values = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if values.shape not in ((table.row_count,), (table.row_count, 1)):
        received = repr(groups) if isinstance(groups, str) else f"shape {values.shape}"
        raise ValueError(
            f"groups must have one value for each of {table.row_count} rows; got {received}."
        )
    if (is_missing := pd.isna(values.ravel())).any():
        raise ValueError(
            f"groups must not contain missing values; got one at row {is_missing.argmax()}."
        )
    return values.ravel()


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return finite, non-negative float64 weights of shape (row_count,).

    A scalar applies to every row. None gives a read-only broadcast view of 1.
    """
    if sample_weight is None:
        return np.broadcast_to(1.0, row_count)
    weights = np.array(sample_weight, dtype=np.float64)
    weights = np.full(row_count, weights) if weights.ndim == 0 else weights
    if weights.shape != (row_count,):
        raise ValueError(
            f"sample_weight must have one value for each of {row_count} rows; "
            f"got shape {weights.shape}."
        )
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row_index = is_valid.argmin()
        raise ValueError(
            "sample_weight must be finite and non-negative; "
            f"got {weights[row_index]} at row {row_index}."
        )
    return weights


def encode_labels(y: Any, row_count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Validate class labels and encode them as integers.

    Parameters
    ----------
    y : array-like of shape (row_count,)
    row_count : int, optional
        Number of rows in X, which the length of `y` must equal.

    Returns
    -------
    classes : ndarray of shape (class_count,)
        Sorted distinct labels, of the same type as in `y`.
    class_indices : int32 ndarray of shape (row_count,)
        Index of each row's label in `classes`.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    parameter_name = "y" if getattr(y, "name", None) is None else f"y ({y.name!r})"
    y = _to_label_vector(y)
    if row_count is not None and len(y) != row_count:
        raise ValueError(f"y must have one label for each of {row_count} rows; got {len(y)}.")
    if isinstance(y, np.ndarray) and y.dtype.kind in "iub" and len(y):
        minimum, maximum = int(y.min()), int(y.max())
        if maximum - minimum < MAX_CLASS_COUNT and maximum < 2**62:
            return _encode_integer_labels(y, minimum)
    is_fixed_width = isinstance(y.dtype, np.dtypes.StrDType)
    codes, distinct_values = _factorize_fixed_width(y) if is_fixed_width else pd.factorize(y)
    if (codes < 0).any():
        raise ValueError(
            f"{parameter_name} must not contain missing values; "
            f"got NaN at row {np.argmax(codes < 0)}. To learn from rows without a label, pass "
            "them to fit as X_unlabeled."
        )
    labels = np.asarray(distinct_values)
    if labels.dtype == object and pd.api.types.infer_dtype(labels) != "string":
        labels = pd.Series(labels).infer_objects().to_numpy()
    _validate_discrete_labels(labels, parameter_name)
    classes = merge_classes(labels)
    return classes, get_class_indices(labels, classes).astype(np.int32)[codes]


def _to_label_vector(y: Any) -> Any:
    """Return `y` as a 1-d NumPy or pandas array."""
    if isinstance(y, pd.Series | pd.Index) and not isinstance(y.dtype, np.dtype):
        return y.array
    vector = np.asarray(y)
    if vector.dtype.kind == "U" and isinstance(y, list | tuple):
        vector = np.array(y, dtype=object)  # Otherwise NumPy casts NaN to the string "nan".
    if vector.ndim == 2 and vector.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warn_caller(message, DataConversionWarning)
        return vector[:, 0]
    if vector.ndim != 1:
        message = f"y should be a 1d array of labels; got shape {vector.shape}."
        if vector.ndim == 2:
            message += (
                " For several labels per row, wrap the estimator in scikit-learn's "
                "OneVsRestClassifier or MultiOutputClassifier."
            )
        raise ValueError(message)
    return vector


def _factorize_fixed_width(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factorize NumPy strings as raw bytes, since pandas would create an object for each."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(y).view(np.uint8))]
    encoded = pa.Array.from_buffers(pa.binary(y.itemsize), len(y), buffers).dictionary_encode()
    distinct_values = np.frombuffer(b"".join(encoded.dictionary.to_pylist()), y.dtype)
    return encoded.indices.to_numpy(), distinct_values


def _encode_integer_labels(y: np.ndarray, minimum: int) -> tuple[np.ndarray, np.ndarray]:
    """Encode integers in a small range without hashing."""
    offsets = y if minimum == 0 and y.dtype == np.intp else y.astype(np.intp) - minimum
    is_present = np.bincount(offsets) > 0
    class_indices = offsets if is_present.all() else (np.cumsum(is_present) - 1)[offsets]
    return (np.flatnonzero(is_present) + minimum).astype(y.dtype), class_indices.astype(np.int32)


def _validate_discrete_labels(labels: np.ndarray, parameter_name: str) -> None:
    """Raise ValueError if the distinct `labels` are continuous or too many."""
    if labels.dtype.kind in "fc":
        non_integers = labels[~np.isfinite(labels) | (labels != labels.round())]
        if len(non_integers):
            raise ValueError(
                f"Unknown label type: continuous. {parameter_name} must contain class labels; got "
                f"{non_integers[0]}. Discretize it, or use a regression model."
            )
    if len(labels) > MAX_CLASS_COUNT:
        raise ValueError(
            f"{parameter_name} must have at most {MAX_CLASS_COUNT:,} classes; got {len(labels):,}."
        )


def merge_classes(*class_arrays: np.ndarray) -> np.ndarray:
    """Return the sorted union of 1-d arrays of labels."""
    kinds = {classes.dtype.kind for classes in class_arrays}
    if "O" not in kinds and (len(kinds) == 1 or kinds <= set("fiu")):
        return np.unique(np.concatenate(class_arrays))
    labels = sort_labels({label for classes in class_arrays for label in classes.tolist()})
    examples = {isinstance(label, str): label for label in labels}
    if len(examples) > 1:
        raise ValueError(
            "y must not mix strings with other values; "
            f"got {examples[False]!r} and {examples[True]!r}. Convert the labels to one type."
        )
    return to_object_array(labels)


def get_class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the index in `classes` of each label, or raise ValueError for an unknown label."""
    index_by_label = {label: index for index, label in enumerate(classes.tolist())}
    try:
        return np.array([index_by_label[label] for label in labels.tolist()], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"y must contain only the classes {reprlib.Repr(maxlist=20).repr(classes.tolist())}; "
            f"got the label {error}."
        ) from None


def find_class_index(label: Any, classes: np.ndarray, parameter_name: str = "label") -> int:
    """Return the index of ``label`` in ``classes``, or raise ValueError."""
    if classes.dtype.kind in "mM":  # `tolist` converts times to a type that depends on their unit.
        for index, time in enumerate(classes):
            if np.array_equal(label, time):
                return index
    try:
        return int(get_class_indices(to_object_array([label]), classes)[0])
    except TypeError, ValueError:  # TypeError is for an unhashable label.
        expected = format_list(list(map(repr, classes.tolist())), 10)
        raise ValueError(
            f"{parameter_name} must be one of the classes {expected}; got {label!r}."
        ) from None


def read_row_weights(y: Any, sample_weight: Any, classes: np.ndarray, table: Table) -> RowWeights:
    """Encode the labels and weights of rows that a fitted model evaluates.

    Parameters
    ----------
    y : array-like of shape (row_count,)
        Labels, all of which must be in `classes`.
    sample_weight : array-like of shape (row_count,), float or None
        Weights that sum to 1 are rescaled, as in ``fit``.
    classes : ndarray of shape (class_count,)
    table : Table
        The rows.
    """
    validate_row_order(table.pandas_index, y, "y")
    validate_row_order(table.pandas_index, sample_weight, "sample_weight")
    labels, codes = encode_labels(y, table.row_count)
    class_indices = get_class_indices(labels, classes).astype(np.int32)[codes]
    weights = validate_sample_weight(sample_weight, table.row_count)
    if sample_weight is not None:
        weights = _rescale_normalized_weights(weights)
    return RowWeights(class_indices, weights, len(classes))
