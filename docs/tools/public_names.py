"""The public API: the `__all__` of each of `MODULE_NAMES`, and the members of those classes."""

import inspect
import re
from functools import cache, cached_property
from importlib import import_module
from itertools import filterfalse
from typing import Any

from bayesnb import Family

MODULE_NAMES = [
    "bayesnb",
    "bayesnb.analysis",
    "bayesnb.decisions",
    "bayesnb.inference",
    "bayesnb.plots",
    "bayesnb.families",
]
# Methods without a leading underscore, because other layers call them, and scikit-learn's routing.
INTERNAL_MEMBER = re.compile(
    r"_.*|align_input|encode_input|get_model|resolve_seed|(from|to)_saved_model|from_mixture"
    r"|build_conjugate_estimator|build_\w+_tables?|get_or_compute"
    r"|get_metadata_routing|set_\w+_request"
)


@cache
def collect_public_objects() -> dict[str, Any]:
    """Return each public object by its dotted name, in the first module that exports it."""
    objects: dict[str, Any] = {}
    for module_name in MODULE_NAMES:
        module = import_module(module_name)
        for name in module.__all__:
            if getattr(module, name) not in objects.values():
                objects[f"{module_name}.{name}"] = getattr(module, name)
    return objects


def list_members(cls: type) -> list[str]:
    """Return the names of the methods and properties that the page of `cls` describes."""
    if issubclass(cls, Family) and cls is not Family:
        return ["from_moments"]  # The page of Family has the methods that subclasses override.
    names = []
    for name in filterfalse(INTERNAL_MEMBER.fullmatch, dir(cls)):
        member = getattr(cls, name)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        is_property = isinstance(member, property | cached_property) and inspect.getdoc(member)
        is_in_attributes_section = f"\n{name} :" in inspect.getdoc(cls)
        if is_method or (is_property and not is_in_attributes_section):
            names.append(name)
    return names
