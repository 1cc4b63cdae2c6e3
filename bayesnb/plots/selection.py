"""The models and the class that a plot of a comparison shows."""

from collections.abc import Sequence
from typing import Any

from bayesnb.data.targets import find_class_index
from bayesnb.plots import style
from bayesnb.plots.protocols import ComparisonResult

type EstimateNames = Sequence[str] | str | None


def select_estimates(
    comparison: ComparisonResult, estimates: EstimateNames, default: Sequence[str]
) -> dict[str, style.SeriesStyle]:
    """Validate ``estimates``, and return the style of each. The default includes the best model."""
    styles = style.get_estimate_styles(comparison.scores.index)
    valid_names = [name for name in styles if comparison.has_probabilities(name)]
    if estimates is None:
        return {
            name: styles[name] for name in (*default, comparison.best_model) if name in valid_names
        }
    names = [estimates] if isinstance(estimates, str) else list(estimates)
    if not names:
        raise ValueError("estimates must contain at least 1 name; got none.")
    for name in names:
        if name not in valid_names:
            raise ValueError(
                f"estimates must be among those with probabilities, {valid_names}; got {name!r}."
            )
    return {name: styles[name] for name in names}


def select_class(comparison: ComparisonResult, label: Any) -> int | None:
    """Return the index of ``label``, or else that of the positive label, if there is one."""
    if label is None:
        return comparison.positive_index
    return find_class_index(label, comparison.classes)
