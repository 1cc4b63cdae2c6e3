"""Arithmetic on priors that are given by label, for the families' `from_moments`."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from bayesnb.families.priors import Prior, validate_prior

_SUM_TOLERANCE = 1e-3


def validate_moments(family: type, signed_name: str = "", **moments: Prior) -> list[Prior]:
    """Return numbers or nested dicts. All but the argument `signed_name` must be above zero."""
    return [
        validate_prior(value, f"{family.__name__}.from_moments: {name}", name != signed_name)
        for name, value in moments.items()
    ]


def combine_priors(function: Callable[..., float], *priors: Prior) -> Prior:
    """Apply `function` label by label. A number applies to every label."""
    mappings = [prior for prior in priors if isinstance(prior, Mapping)]
    if not mappings:
        return function(*priors)
    for other in mappings[1:]:
        if other.keys() != mappings[0].keys():
            raise ValueError(
                "from_moments requires the same labels in mappings that it combines; got "
                f"{list(mappings[0])} and {list(other)}. Key both alike, or pass a number."
            )
    return {
        label: combine_priors(
            function, *(p[label] if isinstance(p, Mapping) else p for p in priors)
        )
        for label in mappings[0]
    }


def repeat_for_labels(prior: Prior, labeled: Prior) -> Prior:
    """Return a number for each label of `labeled`, so that the others keep their defaults."""
    return prior if isinstance(prior, Mapping) else combine_priors(lambda p, _: p, prior, labeled)


def compute_concentrations(
    family: type, probabilities: Any, prior_sample_size: Prior
) -> tuple[Prior, Sequence[Hashable]]:
    """Return a Dirichlet's `alpha` and its labels, from probabilities by label or by class too."""
    probabilities, size = validate_moments(
        family, probabilities=probabilities, prior_sample_size=prior_sample_size
    )
    name = f"{family.__name__}.from_moments: probabilities"
    if not isinstance(probabilities, Mapping) or not probabilities:
        raise ValueError(f"{name} must be a mapping by label; got {probabilities!r}.")
    is_by_class = any(isinstance(value, Mapping) for value in probabilities.values())
    tables = list(probabilities.values()) if is_by_class else [probabilities]
    for table in tables:
        is_flat = isinstance(table, Mapping) and all(type(p) is float for p in table.values())
        if not is_flat or table.keys() != tables[0].keys():
            raise ValueError(f"{name} must have the same labels for every class; got {table!r}.")
        if abs(math.fsum(table.values()) - 1) > _SUM_TOLERANCE:
            raise ValueError(f"{name} must sum to 1; got {math.fsum(table.values()):.6g}.")
    if isinstance(size, Mapping) and not is_by_class:
        probabilities = dict.fromkeys(size, probabilities)
    return combine_priors(lambda p, n: p * n, probabilities, size), tuple(tables[0])
