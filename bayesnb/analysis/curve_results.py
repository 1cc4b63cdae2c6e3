"""The tables and findings of learning curves."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnb._utils.formatting import format_count, format_label, format_list
from bayesnb.analysis.baselines import (
    CLASS_PRIOR,
)
from bayesnb.analysis.display import AnalysisResult, CaptionedTables
from bayesnb.analysis.metrics import SCORE_NAMES
from bayesnb.analysis.sampling_design import (
    classify_difference,
    compute_critical_value,
)
from bayesnb.model.prediction import ESTIMATES

_MAX_DISPLAYED_SIZES = 20
_MAX_DISPLAYED_COLUMNS = 7


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurves(AnalysisResult):
    """The result of `learning_curves`.

    Attributes
    ----------
    runs : DataFrame
        ``accuracy``, ``log_loss`` and ``brier`` for each training size (``rows``), ``repeat`` and
        ``estimate``: the five estimates, the baselines and ``class_prior``. With ``cv`` or
        ``groups``, a repeat is a split.
    differences : DataFrame
        Log loss minus the predictive's by estimate and training size, paired by subsample.
    findings : list of str
        The result in sentences.
    """

    runs: pd.DataFrame
    cluster_errors: pd.DataFrame | None = None
    """With splits, the standard errors from the variation between the tested groups or rows."""
    max_sample_size: float = math.inf
    """With splits, the effective number of those groups or rows."""

    def mean(self, score: str = "log_loss") -> pd.DataFrame:
        """Return the mean score over the repeats.

        Parameters
        ----------
        score : {"log_loss", "accuracy", "brier"}, default="log_loss"
            The metric.

        Returns
        -------
        means : DataFrame of shape (size_count, model_count)
            Indexed by training size, with one column per estimate and baseline.
        """
        return self._pivot_score(score).groupby("rows").mean(skipna=False)

    def standard_error(self, score: str = "log_loss") -> pd.DataFrame:
        """Return the standard error of `mean` over the repeats.

        With ``cv`` or ``groups`` it is at least the cluster-robust standard error over the tested
        groups or rows, which more splits of the same rows do not reduce.

        Parameters
        ----------
        score : {"log_loss", "accuracy", "brier"}, default="log_loss"
            The metric.

        Returns
        -------
        standard_errors : DataFrame of shape (size_count, model_count)
            Indexed by training size, with the columns of `mean`; NaN for a single repeat.
        """
        return self._compute_errors(self._pivot_score(score), score)

    @cached_property
    def differences(self) -> pd.DataFrame:
        return self._compute_differences("predictive")

    @property
    def title(self) -> str:
        sizes, repeats = self.runs["rows"], format_count(self.runs["repeat"].nunique(), "subsample")
        return f"Learning curves from {sizes.min():,} to {sizes.max():,} rows, {repeats} of each"

    @property
    def findings(self) -> list[str]:
        means, useful_sizes = self.mean(), self._find_sizes(CLASS_PRIOR, "predictive", "lower")
        if not useful_sizes:
            sentences = [f"The predictive does not beat {CLASS_PRIOR} significantly at any size."]
        else:
            sentences = [
                f"The predictive beats {CLASS_PRIOR} at {self._format_sizes(useful_sizes)}."
            ]
        sentences += [
            f"With {size:,} rows its log loss is {losses['predictive']:.3f}, against "
            f"{losses['mean']:.3f} for the posterior mean and {losses['mle']:.3f} for the MLE."
            for size, losses in means.loc[means.index[[0, -1]].unique()].iterrows()
        ]
        for name in "mean", *means.columns.drop([*ESTIMATES, CLASS_PRIOR]):
            subject = "the posterior mean" if name == "mean" else format_label(name)
            better = [
                s for s in self._find_sizes("predictive", name, "higher") if s in useful_sizes
            ]
            worse = self._find_sizes("predictive", name, "lower")
            sentences += [
                f"It is {relation} than {subject} at {self._format_sizes(sizes)}."
                for relation, sizes in (("better", better), ("worse", worse))
                if sizes
            ]
        return sentences

    def build_summary_tables(self) -> CaptionedTables:
        is_wide = self.runs["estimate"].nunique() > _MAX_DISPLAYED_COLUMNS
        max_count = _MAX_DISPLAYED_COLUMNS if is_wide else _MAX_DISPLAYED_SIZES
        step = math.ceil(self.runs["rows"].nunique() / max_count)
        tables = {"Log loss": self.mean(), "Accuracy": self.mean("accuracy")}
        return {k: t.iloc[::step].T if is_wide else t.iloc[::step] for k, t in tables.items()}

    def _pivot_score(self, score: str) -> pd.DataFrame:
        if score not in SCORE_NAMES:
            raise ValueError(f"score must be one of {SCORE_NAMES}; got {score!r}.")
        table = self.runs.pivot(index=["rows", "repeat"], columns="estimate", values=score)
        return table[self.runs["estimate"].unique()]

    def _compute_errors(self, values: pd.DataFrame, key: str) -> pd.DataFrame:
        """Return standard errors by size and model; ``key`` is a column of `cluster_errors`."""
        errors = values.groupby("rows").sem(skipna=False)
        if self.cluster_errors is None:
            return errors
        return np.fmax(errors, self.cluster_errors[key].unstack()[errors.columns])

    def _compute_differences(self, reference: str) -> pd.DataFrame:
        losses = self._pivot_score("log_loss")
        deltas = losses.drop(columns=reference).sub(losses[reference], axis=0)
        means, errors = (
            deltas.groupby("rows").mean(skipna=False),
            self._compute_errors(deltas, reference),
        )
        return pd.DataFrame({"log_loss": means.unstack(), "log_loss_se": errors.unstack()})

    def _find_sizes(self, reference: str, name: str, direction: str) -> list[int]:
        """Return the sizes at which the log loss of ``name`` differs from that of ``reference``."""
        repeat_count = self.runs["repeat"].nunique()
        if self.cluster_errors is not None and repeat_count == 1:
            repeat_count = math.inf
        critical_value = compute_critical_value(min(repeat_count, self.max_sample_size))
        return [
            size
            for size, difference, error in self._compute_differences(reference)
            .loc[name]
            .itertuples()
            if classify_difference(difference, critical_value * error) == direction
        ]

    def _format_sizes(self, sizes: list[int]) -> str:
        is_every_size = len(sizes) == self.runs["rows"].nunique()
        return (
            "every size" if is_every_size else f"{format_list([f'{s:,}' for s in sizes], 8)} rows"
        )
