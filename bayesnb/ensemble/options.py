"""The parameters of `CalibratedNB` that select its views."""

from dataclasses import dataclass

from bayesnb.model.missingness import MissingIndicators


@dataclass(frozen=True)
class ViewOptions:
    dependence: bool = True
    """Whether there are views that span several columns."""
    missing_indicators: MissingIndicators = "auto"
