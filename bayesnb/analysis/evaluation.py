"""The findings and tables of a comparison, as a terminal, a notebook and the report show them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnb._utils.formatting import format_count, format_label, format_list, format_text_table
from bayesnb.analysis import findings, metrics
from bayesnb.analysis.baselines import CLASS_PRIOR, MAX_KNN_ROW_COUNT, accepts_weights
from bayesnb.analysis.cross_validation import Split
from bayesnb.analysis.display import AnalysisResult, CaptionedTables, wrap_sentences
from bayesnb.analysis.estimators import Estimator
from bayesnb.analysis.held_out import predict_held_out_intervals
from bayesnb.analysis.scoring import ScoredPredictions
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.model.prediction import ESTIMATES, compute_entropy

_TOP_ROW_COUNT = 10
_MAX_DISPLAYED_ROWS = 5
_MAX_DISPLAYED_CLASSES = 12
_MAX_DISPLAYED_GROUPS = 20
_MAX_CONFUSION_CLASSES = 10
_MIN_EFFECTIVE_GROUPS = 3.5
_MAIN_SCORES = ["accuracy", "log_loss", "brier", "roc_auc", "average_precision"]


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(ScoredPredictions, AnalysisResult):
    """The data of a `Comparison`, and the input of its HTML report."""

    calibrated: CalibratedNB | None
    model: Estimator | SampledNB

    @property
    def is_conjugate(self) -> bool:
        """Whether the five estimates are those of the context's model."""
        return self.context.is_conjugate and not isinstance(self.model, SampledNB)

    @property
    def splits(self) -> list[Split]:
        """The training and test row positions of each split; empty with a test set.

        Under leave-one-out they are the folds of the baselines.
        """
        positions = self.context.rows.positions
        splits = [] if self.has_test_set else self.context.cross_validation.splits
        return [Split(positions[train], positions[test]) for train, test in splits]

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """The ten rows where the estimates differ most on the predicted class's probability."""
        confidences = np.array(
            [
                metrics.select_class_values(self._get_probabilities(name), self._predicted_indices)
                for name in ESTIMATES
            ]
        )
        row_indices, frame = self._select_top_rows(np.ptp(confidences, axis=0), _TOP_ROW_COUNT)
        return frame.assign(**dict(zip(ESTIMATES, confidences[:, row_indices], strict=True)))

    @cached_property
    def least_certain(self) -> pd.DataFrame:
        """The ten rows of highest entropy, with the predicted class's 90% credible interval."""
        probabilities = self._get_probabilities("predictive")
        entropies = compute_entropy(probabilities)
        max_count = len(probabilities) if self.has_test_set else len(self.context.rows) - 1
        row_indices, frame = self._select_top_rows(entropies, min(_TOP_ROW_COUNT, max_count))
        if self.has_test_set:
            lower, upper = self.model.predict_interval(
                self.scored_rows.table.take_rows(row_indices)
            )
        else:
            lower, upper = predict_held_out_intervals(self.context, row_indices)
        arrays = {"probability": probabilities[row_indices], "lower": lower, "upper": upper}
        columns = {
            name: metrics.select_class_values(values, self._predicted_indices[row_indices])
            for name, values in arrays.items()
        }
        return frame.assign(**columns, entropy=entropies[row_indices])

    @property
    def validation(self) -> str:
        """How the scored rows were held out, such as "leave-one-group-out over 8 groups"."""
        if self.has_test_set:
            return format_count(len(self.scored_rows), "test row")
        context = self.context
        if context.is_leave_one_out:
            return "leave-one-out"
        description = context.cross_validation.description
        if context.group_name is None or self._divides_groups:
            return description
        return f"{description} ({format_label(context.group_name)})"

    @property
    def title(self) -> str:
        name = "Naive Bayes" if self.is_conjugate else type(self.model).__name__
        rows = self.context.rows
        kind = "weighted " * rows.is_weighted + "training " * self.has_test_set
        method = f"{'scored on' if self.has_test_set else 'by'} {self.validation}"
        return f"{name} on {len(rows):,} {kind}rows in {len(rows.classes):,} classes, {method}"

    @cached_property
    def verdict(self) -> list[str]:
        """Three or four short sentences. The first says whether any model beats the class prior."""
        return findings.build_verdict(self, type(self.model).__name__)

    @cached_property
    def caveats(self) -> list[str]:
        """The findings without which the scores would mislead."""
        sentences = list(findings.describe_degenerate_estimates(self))
        if not self.context.components:
            sentences.append("The model uses no column; model.describe() gives the reasons.")
        if self.scored_rows.groups is not None:
            if not self.scored_rows.has_several_groups:
                sentences.append("One group is scored, so the intervals describe that group alone.")
            elif (count := self.design.effective_cluster_count) < _MIN_EFFECTIVE_GROUPS:
                sentences.append(
                    f"With {count:.2g} effective groups, only large differences are significant."
                )
        if not self.has_test_set:
            return sentences + list(self._describe_splits())
        if unseen_labels := self.classes[self.context.class_count :].tolist():
            unseen_count = int((self.true_indices >= self.context.class_count).sum())
            sentences.append(
                f"The training data lacks the label of {format_count(unseen_count, 'test row')} "
                f"({format_list(unseen_labels)}). Those rows count as errors, with probability 0."
            )
        return sentences

    @property
    def details(self) -> list[str]:
        """The caveats, and the findings on the estimates and the baselines."""
        sentences = [*self.caveats, *findings.describe_posterior_effect(self)]
        if self.best_model != "predictive" and self.is_conjugate:
            sentences.append(findings.describe_calibration(self, "predictive", "The predictive"))
        return sentences + [findings.describe_baseline(self, name) for name in self.baselines]

    @property
    def notes(self) -> list[str]:
        """The findings that describe how the scores were computed."""
        context, notes = self.context, list(findings.describe_clipping(self.scores))
        notes.append(f"{CLASS_PRIOR} predicts the class frequencies of the training rows.")
        if self.positive_index is None:
            notes.append(
                "ROC AUC and average precision are macro averages of one class against the rest."
            )
        if (column := getattr(self.model, "group_column_", None)) is not None:
            notes.append(f"The mle is that of one model for all values of {column!r}.")
        if not self.has_test_set and context.group_indices is not None and not self._divides_groups:
            group_count = format_count(context.group_indices.max() + 1, "group")
            notes.append(f"Copied or grouped rows are held out together, in {group_count}.")
        if self.cluster_indices is not None:
            cluster_count = format_count(len(self.design.cluster_shares), "cluster")
            notes.append(
                f"Standard errors are cluster-robust ({cluster_count}), and a 95% interval is "
                f"± {self.critical_value:.2f} standard errors."
            )
        if self.baselines and not self.has_test_set and context.is_leave_one_out:
            notes.append(f"Baselines are scored by {context.cross_validation.description}.")
        if "knn" in self.baselines.values() and len(context.rows) > MAX_KNN_ROW_COUNT:
            notes.append(f"The knn baseline is fitted on at most {MAX_KNN_ROW_COUNT:,} rows.")
        unweighted = [name for name, b in self.baselines.items() if not accepts_weights(b)]
        if unweighted and context.rows.is_weighted:
            notes.append(
                f"Weights apply to the scores of {format_list(unweighted)}, but not to the fit."
            )
        return notes

    @property
    def findings(self) -> list[str]:
        return self.verdict + self.details + self.notes

    def __repr__(self) -> str:
        """Return one screen: the verdict and the main scores."""
        estimator_name = type(self.model).__name__
        legend = f"The first five rows are estimates of {estimator_name}"
        legend += "; calibrated is CalibratedNB." if self.calibrated else "."
        footer = [legend, next(findings.describe_posterior_effect(self))]
        paragraphs = (
            wrap_sentences([self.title]),
            wrap_sentences(self.verdict + self.caveats),
            f"{format_text_table(self.scores[_MAIN_SCORES])}\n{wrap_sentences(footer)}",
        )
        return "\n\n".join(paragraphs)

    def build_score_tables(self) -> CaptionedTables:
        scores = self.scores
        tables = {
            "Scores": scores[_MAIN_SCORES],
            "Standard errors": self.standard_errors,
            "Differences from the predictive, with standard errors": self.differences,
        }
        if self.calibration is None:
            return tables | {"Calibration of the predicted class": scores[["calibration_error"]]}
        return tables | {f"Calibration of {format_label(self.positive_label)}": self.calibration}

    def build_group_tables(self) -> CaptionedTables:
        groups = self.scored_rows.groups
        if groups is None or len(pd.unique(groups)) > _MAX_DISPLAYED_GROUPS:
            return {}
        return {f"Scores of {format_label(self.best_model)} by group": self.per_group}

    def build_class_tables(self, estimate: str = "predictive") -> CaptionedTables:
        tables, class_count = {}, len(self.classes)
        confusion, name = self.confusion_of(estimate), format_label(estimate)
        if class_count <= _MAX_CONFUSION_CLASSES:
            tables[f"Confusion matrix of {name}, true by predicted"] = confusion
        elif len(errors := _find_most_frequent_errors(confusion)):
            tables[f"Most frequent errors of {name}"] = errors
        scores, caption = metrics.compute_class_scores(confusion), f"Scores of {name} by class"
        if class_count <= _MAX_DISPLAYED_CLASSES:
            return tables | {caption: scores}
        caption += f": the {_MAX_DISPLAYED_CLASSES} of {class_count:,} with the lowest F1"
        return tables | {caption: scores.nsmallest(_MAX_DISPLAYED_CLASSES, "f1")}

    def build_row_tables(self) -> CaptionedTables:
        return {
            "The rows where the estimates differ most on the predicted class": self.disagreements,
            "The least certain rows, with 90% credible intervals": self.least_certain,
        }

    def build_summary_tables(self) -> CaptionedTables:
        row_tables = {c: t.head(_MAX_DISPLAYED_ROWS) for c, t in self.build_row_tables().items()}
        tables = self.build_score_tables() | self.build_group_tables()
        return tables | self.build_class_tables(self.best_model) | row_tables

    @cached_property
    def _predicted_indices(self) -> np.ndarray:
        return self._get_probabilities("predictive").argmax(axis=1)

    @cached_property
    def _divides_groups(self) -> bool:
        groups, cv = self.context.group_indices, self.context.cv
        return groups is not None and cv is not None and cv.divides_groups(groups)

    def _describe_splits(self) -> Iterator[str]:
        rows, cv = self.context.rows, self.context.cross_validation
        if self._divides_groups:
            subject = "copies of a row" if rows.groups is None else "rows of one group"
            yield f"The splits train and test on {subject}, so scores can be optimistic."
        elif (column := self.context.find_group_column()) is not None:
            yield f"The groups are also a feature: drop the column {format_label(column)} from X."
        if self.context.is_leave_one_out:
            return
        unseen = np.concatenate(
            [
                rows.class_indices[test][
                    ~np.isin(rows.class_indices[test], rows.class_indices[train])
                ]
                for train, test in cv.splits
            ]
        )
        if len(unseen):
            yield (
                f"A training fold lacks the class of {format_count(len(unseen), 'scored row')} "
                f"({format_list(rows.classes[np.unique(unseen)].tolist())}). Those rows count as "
                "errors, with probability 0."
            )

    def _select_top_rows(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the predictions with the largest ``keys``, one per row, and their labels."""
        order = np.argsort(-keys, kind="stable")
        indices = order[~pd.Index(self.scored_rows.positions[order]).duplicated()][:count]
        labels = {
            "true": self.classes[self.true_indices[indices]],
            "predicted": self.classes[self._predicted_indices[indices]],
        }
        return indices, pd.DataFrame(labels, self.scored_rows.index[indices])


def _find_most_frequent_errors(confusion: pd.DataFrame) -> pd.DataFrame:
    counts = confusion.to_numpy(copy=True)
    np.fill_diagonal(counts, 0)
    true_indices, predicted_indices = np.nonzero(counts)
    columns = {
        "predicted": confusion.columns[predicted_indices],
        "rows": counts[true_indices, predicted_indices],
    }
    errors = pd.DataFrame(columns, confusion.index[true_indices])
    return errors.nlargest(_MAX_DISPLAYED_ROWS, "rows")
