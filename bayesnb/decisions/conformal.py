"""Conformal prediction sets, with leave-one-out in place of a calibration split."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.validation import validate_probability
from bayesnb.data.folds import COPIES
from bayesnb.data.targets import read_row_weights
from bayesnb.model.held_out import find_copies


class PredictionSets:
    """Conformal prediction sets, which contain the true label of about `coverage` of new rows.

    Copied rows are held out together and count once. No set is empty.

    Parameters
    ----------
    model : fitted classifier
    X, y
        The model's training rows, or without `leave_one_out` rows that it has not seen.
    coverage : float, default=0.9
        The minimum expected fraction of true labels in the sets.
    per_class : bool, default=False
        Whether the coverage holds within each class. A class with few rows is then in every set.
    groups : array-like of shape (row_count,), optional
        Rows with the same value are held out together, so that the coverage holds for new groups.
    leave_one_out : bool, default=True
        If False, the rows are a calibration set, and are scored as they are (split conformal).

    Attributes
    ----------
    thresholds : Series by class
        The probability from which a class is in the set.

    References
    ----------
    Sadinle, Lei and Wasserman, "Least ambiguous set-valued classifiers with bounded error levels",
    Journal of the American Statistical Association 114, 2019.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        coverage: float = 0.9,
        per_class: bool = False,
        groups: Any = None,
        leave_one_out: bool = True,
    ) -> None:
        coverage = validate_probability(coverage, "coverage")
        if groups is not None and not leave_one_out:
            raise ValueError("groups must be None without leave_one_out, which holds them out.")
        conjugate = getattr(model, "conjugate_", model)
        with conjugate.encode_input(X) as table:
            row_weights = read_row_weights(y, None, model.classes_, table.table)
            first_copy_indices = find_copies(conjugate.model_, table, row_weights)
        if leave_one_out:
            probabilities = model.loo_proba(
                table.table, y, groups=COPIES if groups is None else groups
            )
        else:
            probabilities = model.predict_proba(table.table)
        rows = (
            np.arange(len(table)) if first_copy_indices is None else np.unique(first_copy_indices)
        )
        true_classes = row_weights.class_indices[rows]
        class_count = len(model.classes_)
        scores = probabilities[rows, true_classes]
        strata = (
            [scores[true_classes == index] for index in range(class_count)]
            if per_class
            else [scores]
        )
        thresholds = np.broadcast_to(
            [_compute_threshold(stratum, coverage) for stratum in strata], class_count
        )
        self.model, self._fitted_model = model, model.model_
        self.thresholds = pd.Series(thresholds, model.classes_, name="least probability")

    def predict(self, X: Any) -> pd.DataFrame:
        """Return rows × classes on the index of X, True where the class is in the row's set."""
        if self.model.model_ is not self._fitted_model:
            raise ValueError("The model has been fitted again. Make new PredictionSets from it.")
        table = self.model.align_input(X)
        probabilities = self.model.predict_proba(table)
        is_included = probabilities >= self.thresholds.to_numpy()
        is_included[np.arange(len(is_included)), probabilities.argmax(axis=1)] = True
        return pd.DataFrame(is_included, table.index, self.thresholds.index)


def _compute_threshold(scores: np.ndarray, coverage: float) -> float:
    """A new row's rank among the scores is uniform, so it may fall below the lowest few."""
    miss_count = int((len(scores) + 1) * (1 - coverage) + 1e-9)
    return float(np.sort(scores)[miss_count - 1]) if miss_count else 0.0
