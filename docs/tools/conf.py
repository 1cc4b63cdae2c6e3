"""Sphinx configuration. The source directory is the checkout, so that relative links work as is."""

import re
import shutil
import sys
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util import logging

sys.path.insert(0, str(Path(__file__).parents[2]))

import bayesnb

NAVIGATION = {
    "Getting started": ["docs/tutorial", "docs/scikit-learn"],
    "Models": [
        "docs/model",
        "docs/families",
        "docs/calibration",
        "docs/unlabeled",
        "docs/groups",
        "docs/pymc",
    ],
    "Tasks": [
        "Comparing and validating <docs/comparing>",
        "docs/plots",
        "docs/decisions",
        "docs/generating",
        "docs/meta-estimators",
        "docs/large-data",
        "docs/command-line",
        "docs/files",
    ],
    "Notebooks": ["notebooks/*"],
    "Reference": [
        "docs/reference",
        "docs/model-files",
        "docs/performance",
        "docs/architecture",
        "CHANGELOG",
    ],
}
EXTERNAL_RESOURCE = re.compile(r"""(?:\bsrc=|<link [^>]*href=|url\()["']?((?:https?:)?//[^"')]+)""")

project = html_title = "bayesnb"
release = bayesnb.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/api/*", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
extensions = ["myst_nb", "sphinx_copybutton", "docs.tools.api_reference"]

myst_heading_anchors = 4
nb_execution_mode = "off"
nb_merge_streams = True
smartquotes_action = "D"  # Dashes only: a quoted value in a docstring is Python source.
copybutton_exclude = ".linenos, .gp, .go"

default_role = "py:obj"
autosummary_generate = False
autodoc_typehints = "none"  # The docstrings give types and shapes.
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 100

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False


def append_navigation(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Add the sidebar's entries to the README, which stays plain Markdown in the repository."""
    if document_name == root_doc:
        for caption, entries in NAVIGATION.items():
            lines = ["```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *entries, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def finish_site(app: Sphinx, exception: Exception | None) -> None:
    """Make the README the index page, and warn of any resource that requires a network."""
    if exception is not None:
        return
    shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")
    for path in [*app.outdir.rglob("*.html"), *app.outdir.rglob("*.css")]:
        for url in EXTERNAL_RESOURCE.findall(path.read_text(encoding="utf-8")):
            logging.getLogger(__name__).warning("%s loads the external resource %s", path, url)


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_navigation)
    app.connect("build-finished", finish_site)
