"""Prior sensitivity: validation loss, leave-one-out loss and evidence against prior strength."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesnb._inspection.components import format_component
from bayesnb._utils.formatting import format_list
from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.progress import show_progress, track_progress
from bayesnb.analysis.context import AnalysisContext
from bayesnb.analysis.display import AnalysisResult, CaptionedTables
from bayesnb.analysis.estimators import clone_estimator, validate_conjugate_estimator
from bayesnb.analysis.sampling_design import SamplingDesign, classify_difference
from bayesnb.analysis.sweep_splits import score_nested_split, score_single_split
from bayesnb.estimators.bayesian import BayesianNB

_CRITERION_LABELS = {
    "validation": "validation loss",
    "loo": "leave-one-out",
    "log_evidence": "the marginal likelihood",
}
_DEFAULT_STRENGTHS = 10 ** np.linspace(-3, 2, 21)
_MAX_DISPLAYED_STRENGTHS = 25


class FixedPriorError(ValueError):
    """No family of the model can scale its prior."""


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(AnalysisResult):
    """The result of `prior_sweep`.

    Attributes
    ----------
    scores : DataFrame of shape (strength_count, 4)
        The ``validation``, ``loo`` and ``test`` log loss, and the ``log_evidence``, by strength.
    best : DataFrame of shape (3, 4)
        For each criterion: the selected ``strength``, its ``test`` log loss, and the ``change``
        from the test log loss at strength 1, with its standard error ``change_se``.
    splits : list of dict of ndarray
        The row positions of "train", "validation" and "test" in each split. `split` is the first.
    fixed_components : list of str
        The components whose family has no `scale_prior`, so that their prior stays fixed.
    findings : list of str
        The result in sentences.
    """

    scores: pd.DataFrame
    best: pd.DataFrame
    splits: list[dict[str, np.ndarray]]
    fixed_components: list[str]
    critical_value: float
    """The multiple of ``change_se`` that gives a 95% confidence interval."""
    validation: str | None
    """The description of the cross-validation; None for a single 80/10/10 split."""

    @property
    def split(self) -> dict[str, np.ndarray]:
        return self.splits[0]

    @property
    def title(self) -> str:
        if self.validation is not None:
            return f"Prior strength, selected within each split of {self.validation}"
        sizes = [f"{len(row_indices):,} {name}" for name, row_indices in self.split.items()]
        return f"Prior strength, on {format_list(sizes)} rows"

    @property
    def findings(self) -> list[str]:
        best = self.best.rename(index=_CRITERION_LABELS)
        choices = [f"{strength:.3g} by {name}" for name, strength in best["strength"].items()]
        sentences = [f"The best multiple of the model's prior is {', '.join(choices)}."]
        directions = {
            name: classify_difference(change, self.critical_value * error)
            for name, change, error in best[["change", "change_se"]].itertuples()
        }
        for direction in "lower", "higher":
            if names := [name for name, value in directions.items() if value == direction]:
                sentences.append(
                    f"Test log loss is significantly {direction} than at strength 1 for the "
                    f"strength selected by {format_list(names)}."
                )
        if len(sentences) == 1:
            sentences.append("No selected strength changes the test log loss significantly.")
        if best["strength"].isin(self.scores.index[[0, -1]]).any():
            sentences.append(
                "A selected strength is at the boundary of the range, so the optimum may be "
                "outside it."
            )
        return sentences + [
            f"The prior of {name} stays fixed, because the family has no scale_prior."
            for name in self.fixed_components
        ]

    def build_selection_table(self) -> CaptionedTables:
        return {"Selected strengths, and the change in test log loss from strength 1": self.best}

    def build_summary_tables(self) -> CaptionedTables:
        step = math.ceil(len(self.scores) / _MAX_DISPLAYED_STRENGTHS)
        scores = self.scores.iloc[::step].rename(index="{:.3g}".format)
        return self.build_selection_table() | {"Log loss and log evidence": scores}


def prior_sweep(
    X: Any,
    y: Any,
    strengths: Any = None,
    *,
    model: BayesianNB | None = None,
    features: Any = None,
    groups: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
) -> Sweep:
    """Score multiples of the model's priors (a prior sensitivity analysis).

    The rows are split 80/10/10. Validation log loss, leave-one-out log loss and the marginal
    likelihood each select a strength for the training rows, and the test rows score the selections.
    With ``cv`` or ``groups``, that is repeated within each split (nested cross-validation).

    Parameters
    ----------
    X : table of shape (row_count, column_count)
        Data in any in-memory format that `BayesianNB.fit` accepts.
    y : array-like of shape (row_count,)
        Class labels.
    strengths : array-like of float, optional
        Positive multipliers of ``alpha`` and ``beta``, a Gaussian's ``kappa``, ``shape`` and
        ``scale``, and a Poisson's ``shape`` and ``rate``; see `Family.scale_prior`. The class
        prior is not scaled. The default is 21 values from 0.001 to 100.
    model : BayesianNB, optional
        The estimator whose priors are scaled. A clone is fitted.
    features : family or mapping, optional
        Shorthand for ``model=BayesianNB(features)``.
    groups, cv, sample_weight : optional
        As for `compare`.

    Returns
    -------
    sweep : Sweep
        The scores at each strength, and each criterion's selection.
    """
    template = validate_conjugate_estimator(clone_estimator(model, features), "prior_sweep")
    strengths = _DEFAULT_STRENGTHS if strengths is None else _validate_strengths(strengths)
    context = AnalysisContext.from_data(X, y, template, groups, sample_weight, cv)
    with show_progress("sweeping priors"):
        return compute_sweep(context, strengths, is_abridged=False)


def compute_sweep(
    context: AnalysisContext, strengths: np.ndarray = _DEFAULT_STRENGTHS, is_abridged: bool = True
) -> Sweep:
    """Compute `prior_sweep` for validated input; ``is_abridged`` samples the caller's splits."""
    fixed_components = [
        format_component(component)
        for component in context.components
        if component.family.scale_prior(component.prior, 1.0) is None
    ]
    if fixed_components and len(fixed_components) == len(context.components):
        raise FixedPriorError(
            "prior_sweep requires a family that implements scale_prior; got only "
            f"{', '.join(fixed_components)}."
        )
    validation = None
    scored_strengths = np.union1d(strengths, [1.0])
    with limit_threads(context.model.n_jobs):
        if context.has_splits:
            cv = context.cross_validation
            splits, validation = cv.sample_splits() if is_abridged else cv.splits, cv.description
            results = [
                score_nested_split(context, *split, scored_strengths)
                for split in track_progress(splits, len(splits))
            ]
        else:
            results = [score_single_split(context, scored_strengths)]
    test_indices = np.concatenate([result.split["test"] for result in results])
    design = SamplingDesign.from_labels(
        context.rows.weights[test_indices], context.cluster_labels[test_indices], test_indices
    )
    test_losses = pd.concat([result.test_losses for result in results])
    criteria = [result.criteria.loc[strengths] for result in results]
    scores = pd.concat(criteria).groupby("strength").mean()
    scores["test"] = test_losses.apply(design.compute_mean)
    selections, records = list(map(_select_strengths, criteria)), {}
    for criterion, strength in _select_strengths(scores).items():
        # Each split selects for itself, because the others train on its test rows.
        pairs = zip(results, selections, strict=True)
        losses = np.concatenate([result.test_losses[s[criterion]] for result, s in pairs])
        changes = losses - test_losses[1.0].to_numpy()
        records[criterion] = {
            "strength": strength,
            "test": design.compute_mean(losses),
            "change": design.compute_mean(changes),
            "change_se": design.compute_standard_error(changes),
        }
    best = pd.DataFrame.from_dict(records, "index").rename_axis("criterion")
    positions = [{k: context.rows.positions[v] for k, v in r.split.items()} for r in results]
    return Sweep(scores, best, positions, fixed_components, design.critical_value, validation)


def _select_strengths(criteria: pd.DataFrame) -> pd.Series:
    return criteria[list(_CRITERION_LABELS)].mul([1, 1, -1]).idxmin()


def _validate_strengths(strengths: Any) -> np.ndarray:
    values = np.ravel(strengths).tolist()
    if not values or not all(isinstance(v, Real) and 0 < float(v) < math.inf for v in values):
        raise ValueError(f"strengths must be one or more finite numbers > 0; got {values}.")
    return np.unique(np.array(values, float))
