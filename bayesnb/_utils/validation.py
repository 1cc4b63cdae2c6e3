"""Validation of scalar parameters. Each function returns the value as a Python number."""

import math
from numbers import Integral, Real

from bayesnb._utils.arrays import to_python_scalar


def validate_finite_float(value: object, parameter_name: str) -> float:
    """Return ``value`` as a float, or raise ValueError unless it is a finite number."""
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise ValueError(_format_message(parameter_name, "a finite number", value))


def validate_positive_float(value: object, parameter_name: str, zero_hint: str = "") -> float:
    """Return ``value`` as a float, or raise ValueError unless it is finite and > 0.

    ``zero_hint`` is appended to the error message if ``value`` is 0.
    """
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    message = _format_message(parameter_name, "a finite number > 0", value)
    if zero_hint and isinstance(value, Real) and value == 0:
        message = f"{message} {zero_hint}"
    raise ValueError(message)


def validate_integer(value: object, parameter_name: str, minimum: int = 1) -> int:
    """Return ``value`` as an int, or raise ValueError unless it is an integer >= ``minimum``."""
    if isinstance(value, Integral) and int(value) >= minimum:
        return int(value)
    raise ValueError(_format_message(parameter_name, f"an integer >= {minimum}", value))


def validate_probability(value: object, parameter_name: str) -> float:
    """Return ``value`` as a float, or raise ValueError unless 0 < ``value`` < 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise ValueError(_format_message(parameter_name, "a number strictly between 0 and 1", value))


def _format_message(parameter_name: str, requirement: str, value: object) -> str:
    return f"{parameter_name} must be {requirement}; got {to_python_scalar(value)!r}."
