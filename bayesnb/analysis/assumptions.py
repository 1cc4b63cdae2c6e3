"""Checks of the model's assumptions: conditional independence, families and missingness."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd
from sklearn.utils import check_scalar

from bayesnb._inspection.components import format_component
from bayesnb._utils.formatting import format_count, format_label
from bayesnb._utils.progress import show_progress
from bayesnb.analysis.context import AnalysisContext
from bayesnb.analysis.dependence import compute_dependence
from bayesnb.analysis.display import AnalysisResult, CaptionedTables
from bayesnb.analysis.estimators import clone_estimator, validate_conjugate_estimator
from bayesnb.analysis.goodness_of_fit import compute_goodness_of_fit, lacks_fit_test
from bayesnb.analysis.missingness import compute_missingness, describe_missingness
from bayesnb.analysis.variables import has_joint_density, sample_variables
from bayesnb.estimators.bayesian import BayesianNB

_DEFAULT_COLUMN_COUNT = 64
_MAX_EXAMPLE_COUNT = 3
_MAX_DISPLAYED_ROWS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Assumptions(AnalysisResult):
    """The result of `check_assumptions`.

    Attributes
    ----------
    dependence : DataFrame
        For each pair of features (``first``, ``second``): the within-class canonical
        ``correlation``, its ``p_value``, and whether the pair is ``dependent``.
    fit : DataFrame
        For each tested column: its ``family``, the ``measure`` of fit with its ``value`` and
        ``expected`` value, whether the fit is ``poor``, and a description of the ``problem``.
    row_count : int
        Number of rows that were sampled.
    skipped_column_count : int
        Number of columns that were not checked.
    joint_components : list of str
        The components with one density for several columns, whose pairs are not tested.
    untested_components : list of str
        The components whose family has no goodness-of-fit test.
    missingness : DataFrame
        For each column with missing values: its ``missing_fraction``, the association of
        missingness with the class as ``cramers_v`` and ``p_value``, whether it is ``informative``,
        and whether the model ``has_indicator`` for it.
    findings : list of str
        The result in sentences.
    """

    dependence: pd.DataFrame
    fit: pd.DataFrame
    row_count: int
    skipped_column_count: int
    joint_components: list[str]
    untested_components: list[str]
    missingness: pd.DataFrame

    @property
    def title(self) -> str:
        return f"The model's assumptions, checked on {self.row_count:,} rows"

    @property
    def findings(self) -> list[str]:
        sentences = [self._describe_dependence(), *self._describe_fit()]
        sentences += describe_missingness(self.missingness)
        sentences += [
            f"{name} has one joint density, so pairs of its columns are not tested for dependence."
            for name in self.joint_components
        ]
        sentences += [f"{name} has no goodness-of-fit test." for name in self.untested_components]
        if self.skipped_column_count:
            columns = format_count(self.skipped_column_count, "column")
            sentences.append(f"The checks skipped the least relevant {columns}.")
        return sentences

    def build_summary_tables(self) -> CaptionedTables:
        tables = {
            "The most dependent pairs": self.dependence.set_index("first"),
            "The worst fits": self.fit.drop(columns="problem"),
            "Missingness against the class": self.missingness,
        }
        return {caption: t.head(_MAX_DISPLAYED_ROWS) for caption, t in tables.items() if len(t)}

    def _describe_dependence(self) -> str:
        if self.dependence.empty and self.joint_components:
            return "The model assumes independence for no pair of features that can be tested."
        if self.dependence.empty:
            return "No pair of features has enough rows within a class to test its independence."
        dependent_pairs = self.dependence.query("dependent")
        tested_pairs = format_count(len(self.dependence), "tested pair")
        if dependent_pairs.empty:
            return f"There is no significant within-class dependence in {tested_pairs} of features."
        examples = "; ".join(
            f"{format_label(pair.first)} and {format_label(pair.second)} ({pair.correlation:.2f})"
            for pair in dependent_pairs.head(_MAX_EXAMPLE_COUNT).itertuples()
        )
        return (
            f"Features are dependent within a class in {len(dependent_pairs):,} of {tested_pairs}. "
            f"Most correlated: {examples}. Naive Bayes counts such evidence twice."
        )

    def _describe_fit(self) -> list[str]:
        poor_fits = self.fit[self.fit["poor"]]
        if poor_fits.empty:
            subject = "No tested column" if self.untested_components else "No column"
            return [f"{subject} departs significantly from its family."] if len(self.fit) else []
        sentences = [
            f"{row.family} fits {format_label(row.Index)} poorly: {row.problem}."
            for row in poor_fits.head(_MAX_EXAMPLE_COUNT).itertuples()
        ]
        if (remaining_count := len(poor_fits) - _MAX_EXAMPLE_COUNT) > 0:
            sentences.append(f"The fit is poor for {format_count(remaining_count, 'more column')}.")
        return sentences


def check_assumptions(
    X: Any,
    y: Any,
    *,
    model: BayesianNB | None = None,
    features: Any = None,
    most_columns: int = _DEFAULT_COLUMN_COUNT,
) -> Assumptions:
    """Test conditional independence, goodness of fit, and whether missingness is informative.

    The checks use at most 5,000 distinct rows, and the 20 most relevant words of up to three
    `Text` or `Multinomial` components. Two columns with a joint density, as in a
    `MultivariateGaussian`, are not tested against each other.

    Parameters
    ----------
    X : table of shape (row_count, column_count)
        Data in any in-memory format that `BayesianNB.fit` accepts.
    y : array-like of shape (row_count,)
        Class labels.
    model : BayesianNB, optional
        The estimator whose families are checked. A clone is fitted.
    features : family or mapping, optional
        Shorthand for ``model=BayesianNB(features)``.
    most_columns : int, default=64
        The maximum number of columns to check, in order of relevance.

    Returns
    -------
    assumptions : Assumptions
        The tables ``dependence``, ``fit`` and ``missingness``, and findings.
    """
    check_scalar(most_columns, "most_columns", Integral, min_val=1)
    template = validate_conjugate_estimator(clone_estimator(model, features), "check_assumptions")
    with show_progress("checking assumptions"):
        return compute_assumptions(AnalysisContext.from_data(X, y, template), most_columns)


def compute_assumptions(
    context: AnalysisContext, max_column_count: int = _DEFAULT_COLUMN_COUNT
) -> Assumptions:
    """Compute `check_assumptions` for validated input."""
    sample, rng = sample_variables(context, max_column_count), context.create_rng()
    dependence, fit = compute_dependence(sample, rng), compute_goodness_of_fit(sample, rng)
    return Assumptions(
        dependence,
        fit,
        len(sample.rows),
        sample.skipped_column_count,
        joint_components=[format_component(c) for c in sample.components if has_joint_density(c)],
        untested_components=[format_component(c) for c in sample.components if lacks_fit_test(c)],
        missingness=compute_missingness(context.model.model_, sample.rows),
    )
