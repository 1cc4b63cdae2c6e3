"""Validation of the model, data and label arguments that analyses and plots share."""

from typing import Any

import pandas as pd

from bayesnb.data.dask import is_dask
from bayesnb.data.inputs import as_table
from bayesnb.data.table import Table
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.predictor import Predictor


def validate_fitted_model(model: Any) -> Predictor:
    """Return ``model``, or raise an error unless it is a fitted bayesnb model."""
    if not isinstance(model, Predictor):
        raise TypeError(f"model must be a fitted bayesnb model; got {type(model).__name__}.")
    model.get_model()
    return model


def validate_conjugate_model(model: Any) -> BayesianNB:
    """Return ``model``, or raise an error unless it is a `BayesianNB` with an exact posterior."""
    if not isinstance(model, BayesianNB):
        remedy = " Pass its conjugate_." if isinstance(model, CalibratedNB) else ""
        raise TypeError(f"model must be a fitted BayesianNB; got {type(model).__name__}.{remedy}")
    remedy = "Use parameters, table or explain, or fit the labelled rows alone."
    model.get_model().validate_observed_labels("This function", remedy)
    return model


def read_table(X: Any, model: Predictor | None = None, parameter_name: str = "X") -> Table:
    """Return in-memory ``X`` as a table, aligned with the columns of ``model`` if one is given."""
    if is_dask(X):
        raise TypeError(
            f"{parameter_name} must be in memory; got a Dask collection. "
            f"Pass {parameter_name}.compute(), or a sample."
        )
    # Results are computed lazily, and must not reflect later changes to the caller's frame.
    X = X.copy(deep=False) if isinstance(X, pd.DataFrame) else X
    table = as_table(X) if model is None else model.align_input(X)
    if not table.row_count:
        raise ValueError(f"{parameter_name} must have at least 1 row; got 0.")
    return table
