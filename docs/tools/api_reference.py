"""A Sphinx extension that writes a page for each public name, and links the names to them."""

import inspect
import re
from functools import cache
from importlib import import_module
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from bayesnb import BayesianNB, CalibratedNB
from bayesnb.estimators.predictor import Predictor
from docs.tools.public_names import MODULE_NAMES, collect_public_objects, list_members

INDEX_DOCUMENT = "docs/reference"
TRAILING_UNDERSCORE = re.compile(r"(`+[^`]*`+)|(?<=\w)_\b")  # Group 1 skips inline code.


def format_page(title: str, module_name: str, *lines: str) -> str:
    header = [title, "=" * len(title), "", f".. currentmodule:: {module_name}", ""]
    return "\n".join([*header, *lines, ""])


def format_object_page(dotted_name: str, value: Any) -> str:
    module_name, _, name = dotted_name.rpartition(".")
    if not inspect.isclass(value):
        directive = "autofunction" if inspect.isfunction(value) else "autotype"
        return format_page(name, module_name, f".. {directive}:: {name}")
    # Users do not construct a function's result, so its constructor's arguments are omitted.
    signature = "()" if value.__doc__.startswith("The result of") else ""
    lines, members = [f".. autoclass:: {name}{signature}"], list_members(value)
    if len(members) > 5:
        lines += ["", "   .. autosummary::", "      :signatures: none", ""]
        lines += [f"      ~{name}.{member}" for member in members]
    for member in members:
        directive = "automethod" if callable(getattr(value, member)) else "autoproperty"
        lines += ["", f"   .. {directive}:: {member}"]
    return format_page(name, module_name, *lines)


def format_module_page(module_name: str) -> str:
    module, objects = import_module(module_name), collect_public_objects()
    names = [name for name in module.__all__ if f"{module_name}.{name}" in objects]
    lines = [f".. automodule:: {module_name}", "", ".. autosummary::", "   :signatures: none", ""]
    lines += [f"   {name}" for name in names]
    lines += ["", ".. toctree::", "   :hidden:", ""]
    lines += [f"   {module_name}.{name}" for name in names]
    return format_page(module_name, module_name, *lines)


def write_pages(app: Sphinx) -> None:
    """Write docs/api, which git ignores. A file with unchanged text keeps its modification time."""
    pages = {name: format_module_page(name) for name in MODULE_NAMES}
    pages |= {name: format_object_page(name, v) for name, v in collect_public_objects().items()}
    # The estimators' docstrings refer to their base class for the shared fitted attributes.
    base_page = format_page("Predictor", Predictor.__module__, ".. autoclass:: Predictor()")
    pages["Predictor"] = f":orphan:\n\n{base_page}"
    directory = app.srcdir / "docs/api"
    directory.mkdir(exist_ok=True)
    for path in directory.glob("*.rst"):
        if path.read_text(encoding="utf-8") != pages.get(path.stem):
            path.unlink()
    for name, text in pages.items():
        if not (path := directory / f"{name}.rst").exists():
            path.write_text(text, encoding="utf-8")


def append_module_pages(app: Sphinx, document_name: str, source: list[str]) -> None:
    if document_name == INDEX_DOCUMENT:
        entries = "\n".join(f"api/{name}" for name in MODULE_NAMES)
        source[0] += f"\n```{{toctree}}\n:hidden:\n{entries}\n```\n"


def escape_trailing_underscores(app: Sphinx, *arguments: Any) -> None:
    """Keep a name such as classes_ in a docstring from being parsed as a hyperlink reference."""
    lines = arguments[-1]
    lines[:] = [TRAILING_UNDERSCORE.sub(lambda match: match[1] or r"\_", line) for line in lines]


@cache
def collect_link_targets() -> dict[str, str]:
    """Return the dotted name for each way to write a public name that is not ambiguous."""
    candidates: dict[str, list[str]] = {"Predictor": [f"{Predictor.__module__}.Predictor"]}
    for dotted_name in collect_public_objects():
        parts = dotted_name.split(".")
        for start in range(len(parts)):
            candidates.setdefault(".".join(parts[start:]), []).append(dotted_name)
    targets = {name: matches[0] for name, matches in candidates.items() if len(matches) == 1}
    for cls in BayesianNB, CalibratedNB:
        for member in list_members(cls):
            for name in member, f"{cls.__name__}.{member}":
                targets.setdefault(name, f"bayesnb.{cls.__name__}.{member}")
    return targets


def link_public_names(app: Sphinx, doctree: nodes.document) -> None:
    """Turn inline code that is a public name into a link to its page."""
    is_index = app.env.docname == INDEX_DOCUMENT
    for literal in list(doctree.findall(nodes.literal)):
        name, parent = literal.astext(), literal.parent
        target = collect_link_targets().get(name)
        # Outside the index, a single lowercase word is as likely to be an argument or a column.
        is_distinctive = is_index or not (name.isalpha() and name.islower())
        if not (target and is_distinctive) or isinstance(parent, nodes.title | nodes.reference):
            continue
        if isinstance(parent, addnodes.pending_xref):
            if parent.get("refdomain") == "py" and name[0].isupper():
                parent["reftarget"] = target
        elif isinstance(parent, nodes.paragraph | nodes.strong):
            link = addnodes.pending_xref("", refdomain="py", reftype="obj", reftarget=target)
            parent.replace(literal, link)
            link += literal


def setup(app: Sphinx) -> dict[str, Any]:
    for name in "autodoc", "autosummary", "napoleon":
        app.setup_extension(f"sphinx.ext.{name}")
    app.connect("builder-inited", write_pages, priority=100)
    app.connect("source-read", append_module_pages)
    app.connect("autodoc-process-docstring", escape_trailing_underscores, priority=600)
    app.connect("doctree-read", link_public_names)
    return {"parallel_read_safe": True}
