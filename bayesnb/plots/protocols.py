"""The results that plots accept, so that this package does not import the analyses."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

SCORE_LABELS = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier score"}


@runtime_checkable
class ComparisonResult(Protocol):
    """The result of `bayesnb.compare`."""

    @property
    def classes(self) -> np.ndarray: ...
    @property
    def positive_index(self) -> int | None: ...
    @property
    def true_indices(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def cluster_indices(self) -> np.ndarray | None: ...
    @property
    def probabilities_by_name(self) -> dict[str, np.ndarray]: ...
    @property
    def model_names(self) -> list[str]: ...
    @property
    def best_model(self) -> str: ...
    @property
    def critical_value(self) -> float: ...
    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def differences(self) -> pd.DataFrame: ...
    def has_probabilities(self, estimate: str) -> bool: ...
    def confusion_of(self, estimate: str) -> pd.DataFrame: ...


@runtime_checkable
class LearningCurveResult(Protocol):
    """The result of `bayesnb.analysis.learning_curves`."""

    def mean(self, score: str) -> pd.DataFrame: ...
    def standard_error(self, score: str) -> pd.DataFrame: ...


@runtime_checkable
class SweepResult(Protocol):
    """The result of `bayesnb.analysis.prior_sweep`."""

    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def best(self) -> pd.DataFrame: ...
    @property
    def split(self) -> dict[str, np.ndarray]: ...


def validate_result(result: Any, protocol: type, parameter_name: str, source: str) -> None:
    """Raise TypeError unless ``result`` implements ``protocol``, as ``source``'s result does."""
    if not isinstance(result, protocol):
        raise TypeError(
            f"{parameter_name} must be the result of {source}; got {type(result).__name__}."
        )


def validate_frame(frame: Any, columns: Sequence[str], parameter_name: str, source: str) -> None:
    """Raise an error unless ``frame`` is a non-empty DataFrame with ``columns``."""
    validate_result(frame, pd.DataFrame, parameter_name, source)
    if missing_columns := [column for column in columns if column not in frame.columns]:
        raise ValueError(
            f"{parameter_name} must have the columns that {source} returns; "
            f"{missing_columns[0]!r} is missing."
        )
    if frame.empty:
        raise ValueError(f"{parameter_name} must have at least 1 row; got 0.")
