"""Scores of the out-of-sample probabilities of several classifiers, with their uncertainty."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import sort_labels
from bayesnb.analysis import metrics
from bayesnb.analysis.baselines import CLASS_PRIOR, has_predict_proba
from bayesnb.analysis.context import AnalysisContext, LabeledRows
from bayesnb.analysis.sampling_design import Direction, SamplingDesign, classify_difference
from bayesnb.model.prediction import ESTIMATES


@dataclass(frozen=True, repr=False, eq=False)
class ScoredPredictions:
    """Predictions and their scores. A prediction is one row of a test set or of a test fold."""

    context: AnalysisContext
    scored_rows: LabeledRows
    """The row of each prediction."""
    has_test_set: bool
    probabilities_by_name: dict[str, np.ndarray]
    baselines: dict[str, Any]
    positive_index: int | None

    @property
    def classes(self) -> np.ndarray:
        """The model's classes, followed by any labels that occur only in the test set."""
        return self.scored_rows.classes

    @property
    def positive_label(self) -> Any:
        """The class that is scored against the rest; None for macro averages."""
        return None if self.positive_index is None else self.classes.tolist()[self.positive_index]

    @property
    def true_indices(self) -> np.ndarray:
        """Each prediction's true class, as an index in `classes`."""
        return self.scored_rows.class_indices

    @property
    def weights(self) -> np.ndarray:
        """Each prediction's sample weight."""
        return self.scored_rows.weights

    @cached_property
    def design(self) -> SamplingDesign:
        """The weights and clusters from which standard errors are computed."""
        rows, context = self.scored_rows, self.context
        if self.has_test_set:
            labels = rows.positions if rows.groups is None else pd.factorize(rows.groups)[0]
        else:
            labels = context.cluster_labels[context.cross_validation.row_indices]
        return SamplingDesign.from_labels(rows.weights, labels, rows.positions)

    @property
    def cluster_indices(self) -> np.ndarray | None:
        """Equal for predictions of one group, or of one row; None if all are independent."""
        is_independent = len(self.design.cluster_shares) == len(self.scored_rows)
        return None if is_independent else self.design.cluster_indices

    @property
    def critical_value(self) -> float:
        """The multiple of a standard error that gives a 95% confidence interval."""
        return self.design.critical_value

    @property
    def model_names(self) -> list[str]:
        """The labels of the predictive, of `CalibratedNB` and of the baselines."""
        excluded = {*ESTIMATES, CLASS_PRIOR} - {"predictive"}
        return [name for name in self.probabilities_by_name if name not in excluded]

    @cached_property
    def best_model(self) -> str:
        """The label of lowest log loss, preferring those that beat the class prior.

        An estimate other than the predictive qualifies only if none of `model_names` does so.
        """
        candidates = (
            list(filter(self.beats_class_prior, self.model_names))
            or list(filter(self.beats_class_prior, ESTIMATES))
            or self.model_names
        )
        return self.scores.loc[candidates, "log_loss"].idxmin()

    def has_probabilities(self, estimate: str) -> bool:
        """Return False if ``estimate`` names a baseline without ``predict_proba``."""
        return estimate not in self.baselines or has_predict_proba(self.baselines[estimate])

    def beats_class_prior(self, estimate: str) -> bool:
        """Return whether ``estimate`` has a significantly lower log loss than ``class_prior``."""
        return self.compare_log_loss(estimate, CLASS_PRIOR) == "lower"

    def compare_log_loss(self, estimate: str, reference: str) -> Direction:
        """Return how the log loss of ``estimate`` differs from that of ``reference``.

        Parameters
        ----------
        estimate, reference : str
            Labels in ``scores.index``.

        Returns
        -------
        direction : {"lower", "higher", "similar"}
            "similar" unless a paired test is significant at 5%, and the difference exceeds 0.001.
        """
        first, second = (self.row_scores[self._validate_name(n)] for n in (estimate, reference))
        deltas = first["log_loss"] - second["log_loss"]
        margin = self.critical_value * self.design.compute_standard_error(deltas)
        return classify_difference(self.design.compute_mean(deltas), margin)

    def probabilities(self, estimate: str = "predictive") -> pd.DataFrame:
        """Return the out-of-sample probabilities that were scored.

        Parameters
        ----------
        estimate : str, default="predictive"
            A label in ``scores.index``.

        Returns
        -------
        probabilities : DataFrame of shape (prediction_count, class_count)
            In the order of the rows and with their index. A row occurs once for each split that
            tests it.
        """
        return pd.DataFrame(self._get_probabilities(estimate), self.scored_rows.index, self.classes)

    def reliability(self, estimate: str = "predictive") -> pd.DataFrame:
        """Return the reliability diagram (calibration curve) of the predicted class.

        Parameters
        ----------
        estimate : str, default="predictive"
            A label in ``scores.index``.

        Returns
        -------
        bins : DataFrame
            Mean ``confidence``, ``accuracy`` and weighted count of ``rows`` in each non-empty bin
            of ten equal-width bins of confidence.
        """
        probabilities = self._get_probabilities(estimate)
        return metrics.compute_reliability(probabilities, self.true_indices, self.weights)

    def confusion_of(self, estimate: str) -> pd.DataFrame:
        """Return the confusion matrix of an estimate or baseline.

        Parameters
        ----------
        estimate : str
            A label in ``scores.index``.

        Returns
        -------
        counts : DataFrame of shape (class_count, class_count)
            Weighted row counts by true class (index) and predicted class (columns).
        """
        return metrics.compute_confusion_matrix(
            self._get_probabilities(estimate), self.true_indices, self.weights, self.classes
        )

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The confusion matrix of the predictive."""
        return self.confusion_of("predictive")

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """The predictive's precision, recall, F1 score and row count for each class."""
        return metrics.compute_class_scores(self.confusion)

    @cached_property
    def row_scores(self) -> dict[str, dict[str, np.ndarray]]:
        """Each prediction's accuracy, log loss and Brier score, by model and score."""
        return {
            name: metrics.compute_row_scores(
                values, self.true_indices, self.has_probabilities(name)
            )
            for name, values in self.probabilities_by_name.items()
        }

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The metrics of each estimate and baseline."""
        records: dict[str, dict[str, Any]] = {}
        for name, probabilities in self.probabilities_by_name.items():
            records[name] = {
                k: self.design.compute_mean(v) for k, v in self.row_scores[name].items()
            }
            if self.has_probabilities(name):
                true_probabilities = metrics.select_class_values(probabilities, self.true_indices)
                records[name] |= {
                    "calibration_error": metrics.compute_calibration_error(self.reliability(name)),
                    "roc_auc": self._rankings[name].roc_auc,
                    "average_precision": self._rankings[name].average_precision,
                    "clipped": (true_probabilities < metrics.MIN_PROBABILITY).sum(),
                    "zeros": (true_probabilities == 0).sum(),
                }
        return _build_estimate_table(records).astype({"clipped": "Int64", "zeros": "Int64"})

    @cached_property
    def standard_errors(self) -> pd.DataFrame:
        """The standard errors of the accuracy, log loss, Brier score and ROC AUC."""
        records = {}
        for name, arrays in self.row_scores.items():
            if name in self._rankings:
                arrays = arrays | {"roc_auc": self._rankings[name].influences}
            records[name] = {k: self.design.compute_standard_error(v) for k, v in arrays.items()}
        return _build_estimate_table(records)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each score minus the predictive's, with paired standard errors."""
        records: dict[str, dict[str, float]] = {
            name: {} for name in self.probabilities_by_name if name != "predictive"
        }
        for name, record in records.items():
            for score, reference in self.row_scores["predictive"].items():
                deltas = self.row_scores[name][score] - reference
                record[score] = self.design.compute_mean(deltas)
                record[f"{score}_se"] = self.design.compute_standard_error(deltas)
        return _build_estimate_table(records)

    @cached_property
    def calibration(self) -> pd.DataFrame | None:
        """Calibration-in-the-large and the calibration slope of the positive class."""
        if self.positive_index is None:
            return None
        is_positive, records = self.true_indices == self.positive_index, {}
        for name in filter(self.has_probabilities, self.probabilities_by_name):
            if name != CLASS_PRIOR:
                values = self.probabilities_by_name[name][:, self.positive_index]
                slope, influences = metrics.compute_calibration_slope(
                    values, is_positive, self.weights
                )
                records[name] = {
                    "observed": self.design.compute_mean(is_positive),
                    "predicted": self.design.compute_mean(values),
                    "slope": slope,
                    "slope_se": self.design.compute_standard_error(influences),
                }
        return _build_estimate_table(records)

    @cached_property
    def per_group(self) -> pd.DataFrame | None:
        """The scores of `best_model` within each group; None without groups."""
        if self.scored_rows.groups is None:
            return None
        name, records = self.best_model, []
        group_indices, labels = pd.factorize(self.scored_rows.groups)
        order = np.argsort(group_indices, kind="stable")
        for indices in np.split(order, np.bincount(group_indices).cumsum()[:-1]):
            probabilities, weights = (
                self.probabilities_by_name[name][indices],
                self.weights[indices],
            )
            true_indices = self.true_indices[indices]
            arrays = {
                score: self.row_scores[name][score][indices] for score in ("accuracy", "log_loss")
            }
            if self.positive_index is not None:
                arrays["observed"] = true_indices == self.positive_index
                arrays["predicted"] = probabilities[:, self.positive_index]
            means = {key: values @ weights / weights.sum() for key, values in arrays.items()}
            ranking = metrics.compute_ranking(
                probabilities, true_indices, weights, self.positive_index
            )
            records.append({"rows": len(indices), **means, "roc_auc": ranking.roc_auc})
        table = pd.DataFrame(records, pd.Index(labels, name="group"))
        if table.index.astype(str).str.isdecimal().all():  # So that "10" follows "9".
            return table.sort_index(key=lambda index: index.map(int))
        return table.reindex(sort_labels(labels.tolist()))

    @cached_property
    def _rankings(self) -> dict[str, metrics.Ranking]:
        rankings = {}
        for name in filter(self.has_probabilities, self.probabilities_by_name):
            values = self.probabilities_by_name[name]
            if name == CLASS_PRIOR:
                # It ties the rows of each split. Pooled, its differences between splits would rank
                # below chance: a class that is frequent in a test fold is rarer in the others.
                values = np.broadcast_to(values[0], values.shape)
            rankings[name] = metrics.compute_ranking(
                values, self.true_indices, self.weights, self.positive_index
            )
        return rankings

    def _validate_name(self, estimate: str) -> str:
        if estimate not in self.probabilities_by_name:
            names = list(self.probabilities_by_name)
            raise ValueError(f"estimate must be one of {names}; got {estimate!r}.")
        return estimate

    def _get_probabilities(self, estimate: str) -> np.ndarray:
        return self.probabilities_by_name[self._validate_name(estimate)]


def _build_estimate_table(records: dict[str, dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(records.values()), pd.Index(list(records), name="estimate"))
