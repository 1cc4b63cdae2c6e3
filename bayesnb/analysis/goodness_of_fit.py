"""Within-class goodness of fit: Kolmogorov-Smirnov distances and multinomial overdispersion."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, pdtr

from bayesnb._inspection.components import get_display_name, get_family_name
from bayesnb.analysis.variables import (
    MIN_CLASS_ROW_COUNT,
    Variable,
    VariableSample,
    compute_word_residuals,
    has_multinomial_counts,
)
from bayesnb.model.component import Component

_REPLICATE_COUNT = 30
_MIN_Z_SCORE = 5
_MIN_EXCESS_DISTANCE = 0.05
_MAX_DISPERSION = 2.0
_MAX_POISSON_VALUE = 1e6
_CONSTRUCTOR_CALLS = {"normal": "Gaussian()", "log_normal": "LogNormal()", "poisson": "Poisson()"}


class FitResult(NamedTuple):
    """One row of `Assumptions.fit`, without the family."""

    measure: str
    value: float
    expected: float
    poor: bool
    problem: str


def lacks_fit_test(component: Component) -> bool:
    """Return whether a fit is unchecked. Categories need no test: any frequencies can be fitted."""
    return component.info.kind != "categorical" and component.family.likelihood_name is None


def compute_goodness_of_fit(sample: VariableSample, rng: np.random.Generator) -> pd.DataFrame:
    """Return one row per testable numeric column and multinomial."""
    names, records, class_rows = [], [], sample.row_indices_by_class
    for component, variables in groupby(sample.variables, lambda variable: variable.component):
        if component.info.kind == "categorical" or lacks_fit_test(component):
            continue
        if has_multinomial_counts(component):
            results = [
                (get_display_name(component), _check_dispersion(list(variables), class_rows))
            ]
        else:
            results = [(v.name, _check_distribution(v, class_rows, rng)) for v in variables]
        for name, result in results:
            if result is not None:
                names.append(name)
                records.append((get_family_name(component), *result))
    index = pd.Index(names, name="column", tupleize_cols=False)
    table = pd.DataFrame(records, index, ["family", *FitResult._fields]).astype({"poor": bool})
    return table.sort_values(["poor", "value"], ascending=False)


def _check_dispersion(
    words: list[Variable], row_indices_by_class: list[np.ndarray]
) -> FitResult | None:
    """Divide the variance of the word counts by the multinomial variance."""
    observed_squares = expected_squares = 0.0
    for word in words:
        for row_indices in row_indices_by_class:
            row_totals = np.asarray(word.row_totals)[row_indices]
            residuals, frequency = compute_word_residuals(word.values[row_indices], row_totals)
            degrees_of_freedom = max(int(np.isfinite(residuals).sum()) - 1, 0)
            observed_squares += np.nansum(residuals**2)
            expected_squares += frequency * (1 - frequency) * degrees_of_freedom
    if not expected_squares:
        return None
    dispersion = observed_squares / expected_squares
    is_poor = dispersion > _MAX_DISPERSION
    problem = "its counts are overdispersed, so repeated words are overweighted" if is_poor else ""
    return FitResult("dispersion", dispersion, 1.0, is_poor, problem)


def _check_distribution(
    variable: Variable, row_indices_by_class: list[np.ndarray], rng: np.random.Generator
) -> FitResult | None:
    class_values = (variable.values[row_indices] for row_indices in row_indices_by_class)
    samples = [values[~np.isnan(values)] for values in class_values]
    family = variable.component.family
    candidate = _Candidate(str(family.likelihood_name), family.has_zero_mass)
    result = candidate.test_fit(samples, rng)
    if result is None or not result.poor:
        return result
    transformed = candidate.transform_samples(samples)
    if candidate.likelihood_name == "poisson":
        problem, remedy = _describe_poisson_problem(transformed), "Binned()"
    else:
        problem, remedy = _describe_normal_problem(transformed)
    if candidate.likelihood_name == "log_normal":
        problem = f"on a log scale {problem}"
    if candidate.has_zero_mass:
        problem = f"apart from its zeros, {problem}"
    if remedy != "Categorical()":
        remedy = _suggest_family(samples, candidate, rng) or remedy
    return result._replace(problem=f"{problem}; try {remedy}")


@dataclass(frozen=True)
class _Candidate:
    """A distribution within a class, with or without a probability of its own at zero."""

    likelihood_name: str
    has_zero_mass: bool

    def __str__(self) -> str:
        family = _CONSTRUCTOR_CALLS[self.likelihood_name]
        return f"Hurdle({family})" if self.has_zero_mass else family

    def transform_samples(self, samples: list[np.ndarray]) -> list[np.ndarray]:
        """Return the values that should be normal or Poisson, for the classes that have enough."""
        if self.has_zero_mass:
            samples = [x[x != 0] - (self.likelihood_name == "poisson") for x in samples]
        if self.likelihood_name == "log_normal":
            samples = list(map(np.log, samples))
        return [values for values in samples if len(values) >= MIN_CLASS_ROW_COUNT]

    def test_fit(self, samples: list[np.ndarray], rng: np.random.Generator) -> FitResult | None:
        """Compare the Kolmogorov-Smirnov distance with its parametric bootstrap distribution."""
        if not (samples := self.transform_samples(samples)):
            return None
        is_poisson = self.likelihood_name == "poisson"
        compute_distances = _compute_poisson_distances if is_poisson else _compute_normal_distances
        distances = [compute_distances(values, rng) for values in samples]
        distance, *replicates = np.average(distances, axis=0, weights=list(map(len, samples)))
        expected = float(np.mean(replicates))
        limit = max(_MIN_Z_SCORE * np.std(replicates), _MIN_EXCESS_DISTANCE)
        return FitResult("distance", distance, expected, distance - expected > limit, "")


def _suggest_family(
    samples: list[np.ndarray], current: _Candidate, rng: np.random.Generator
) -> str:
    """Return the other family that fits best, or an empty string if all fit poorly."""
    values = np.concatenate(samples)
    has_zeros, is_nonnegative = bool((values == 0).any()), values.min() >= 0
    candidates = [_Candidate("normal", has_zeros)]
    if is_nonnegative:
        candidates.append(_Candidate("log_normal", has_zeros))
    if is_nonnegative and not (values % 1).any() and values.max() < _MAX_POISSON_VALUE:
        candidates += [_Candidate("poisson", False), _Candidate("poisson", has_zeros)]
    excesses = {}
    for candidate in dict.fromkeys(candidates):
        if candidate != current and (fit := candidate.test_fit(samples, rng)) and not fit.poor:
            # A hurdle is the more complex model, so it must fit clearly better.
            penalty = _MIN_EXCESS_DISTANCE / 2 * candidate.has_zero_mass
            excesses[str(candidate)] = fit.value - fit.expected + penalty
    return min(excesses, key=excesses.__getitem__, default="")


def _compute_normal_distances(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the distance of ``values`` from the fitted normal, then that of each replicate."""
    samples = np.sort(np.vstack([values, rng.standard_normal((_REPLICATE_COUNT, len(values)))]))
    cdf = ndtr(_standardize_values(samples))
    return _compute_ks_distance(cdf, cdf)


def _compute_poisson_distances(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the distance of ``values`` from the fitted Poisson, then that of each replicate."""
    replicates = rng.poisson(values.mean(), (_REPLICATE_COUNT, len(values)))
    samples = np.sort(np.vstack([values, replicates]))
    rates = samples.mean(axis=1, keepdims=True)
    left_cdf = np.where(samples > 0, pdtr(np.ceil(samples) - 1, rates), 0)
    return _compute_ks_distance(left_cdf, pdtr(np.floor(samples), rates))


def _compute_ks_distance(left_cdf: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """Return the distance from P(X < x) and P(X ≤ x) at sorted values along the last axis."""
    empirical_cdf = np.linspace(0, 1, cdf.shape[-1] + 1)
    return np.maximum(empirical_cdf[1:] - cdf, left_cdf - empirical_cdf[:-1]).max(axis=-1)


def _standardize_values(values: np.ndarray) -> np.ndarray:
    shifted = values - values[..., :1]  # Makes a constant sample exactly zero.
    scale = shifted.std(axis=-1, keepdims=True)
    return (shifted - shifted.mean(axis=-1, keepdims=True)) / np.where(scale > 0, scale, 1)


def _describe_normal_problem(samples: list[np.ndarray]) -> tuple[str, str]:
    """Return the problem, and a family without assumptions on the shape."""
    values = np.concatenate(samples)
    z_scores = np.concatenate([_standardize_values(sample) for sample in samples])
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= 10:
        return f"it takes only {len(levels)} values", "Categorical()"
    if (mode_fraction := counts.max() / len(values)) > 0.25:
        problem = f"{mode_fraction:.0%} of its values are {levels[counts.argmax()]:g}"
    elif abs(skewness := np.mean(z_scores**3)) > 1:
        problem = f"it is {'right' if skewness > 0 else 'left'}-skewed"
    else:
        problem = (
            "it has heavy tails" if np.mean(z_scores**4) > 5 else "it is not normally distributed"
        )
    return problem, "Binned()"


def _describe_poisson_problem(samples: list[np.ndarray]) -> str:
    ratio = sum(s.var() * len(s) for s in samples) / sum(s.sum() for s in samples)
    return f"its variance is {ratio:.2g} times its mean, where a Poisson's is 1"
