"""Build families from their written form, with labels of the types that the file's cells get."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import bayesnb
from bayesnb.cli.family_syntax import FamilyCall, parse_scalar
from bayesnb.cli.io.base import format_values
from bayesnb.cli.io.header import resolve_names
from bayesnb.cli.io.schema_inference import CATEGORY
from bayesnb.families import Family

FAMILIES: dict[str, tuple[type[Family], str]] = {
    "gaussian": (bayesnb.Gaussian, "quantity"),
    "multivariate_gaussian": (bayesnb.MultivariateGaussian, "quantity"),
    "log_normal": (bayesnb.LogNormal, "quantity"),
    "hurdle": (bayesnb.Hurdle, "quantity"),
    "categorical": (bayesnb.Categorical, CATEGORY),
    "bernoulli": (bayesnb.Bernoulli, CATEGORY),
    "poisson": (bayesnb.Poisson, "quantity"),
    "binned": (bayesnb.Binned, "quantity"),
    "multinomial": (bayesnb.Multinomial, "quantity"),
    "text": (bayesnb.Text, "text"),
}
"""Each name that --set accepts: the family, and the type as which its columns are read."""
_BOOLEAN_OPTIONS = ("presence",)


def resolve_family_name(name: str) -> str:
    """Return a key of `FAMILIES`. Letter case and underscores do not matter."""
    return resolve_names([name], list(FAMILIES), "family")[0]


def convert_label(label: Any, column_type: str) -> Any:
    """Return a written class or category as a column of `column_type` contains it."""
    if column_type == "text":
        return str(label)
    value = parse_scalar(label) if isinstance(label, str) else label
    return float(value) if column_type == "number" and type(value) is int else value


@dataclass(frozen=True)
class FamilyBuilder:
    """The defaults leave all labels as strings, to validate a family before the file is read."""

    class_labels: Collection[str] = ()
    target_type: str = "text"
    value_type: str = "text"
    """The type of the family's categories, or "text" if its labels are words or column names."""

    def build_family(self, call: FamilyCall) -> Family:
        """Return the validated family. Options that only `from_moments` has select it."""
        name = resolve_family_name(call.name)
        constructors: list[Callable[..., Family]] = [family_class := FAMILIES[name][0]]
        constructors += filter(None, [getattr(family_class, "from_moments", None)])
        signatures = list(map(inspect.signature, constructors))
        options = {key: self._convert_option(key, value) for key, value in call.options.items()}
        for constructor, signature in zip(constructors, signatures, strict=True):
            if options.keys() <= signature.parameters.keys():
                try:
                    signature.bind(**options)
                    return constructor(**options).validate_options()
                except (TypeError, OverflowError) as error:
                    raise ValueError(f"The options of {name} are invalid: {error}.") from None
        accepted = ", or among ".join(f"({', '.join(s.parameters)})" for s in signatures)
        raise ValueError(
            f"The options of {name} must be among {accepted}; got {format_values(list(options))}."
        )

    def _convert_option(self, name: str, value: Any) -> Any:
        if name == "family" and isinstance(value, str | FamilyCall):
            return self.build_family(FamilyCall(value) if isinstance(value, str) else value)
        if name in _BOOLEAN_OPTIONS and not isinstance(value, bool):
            raise ValueError(f"The option {name} must be true or false; got {value!r}.")
        if name == "stop_words" and isinstance(value, str) and value.lower() == "none":
            return None
        if name in ("categories", "vocabulary") and isinstance(value, list):
            return [convert_label(label, self.value_type) for label in value]
        return self._convert_keys(value, True) if isinstance(value, Mapping) else value

    def _convert_keys(self, mapping: Mapping[str, Any], is_outermost: bool) -> dict[Any, Any]:
        classes = {convert_label(label, self.target_type) for label in self.class_labels}
        is_by_class = is_outermost and (
            any(isinstance(value, Mapping) for value in mapping.values())
            or all(convert_label(key, self.target_type) in classes for key in mapping)
        )
        key_type = self.target_type if is_by_class else self.value_type
        return {
            convert_label(key, key_type): self._convert_keys(value, False)
            if isinstance(value, Mapping)
            else value
            for key, value in mapping.items()
        }
