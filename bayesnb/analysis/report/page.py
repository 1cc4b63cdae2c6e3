"""Render the report's template, and write it atomically."""

from importlib.resources import files

import jinja2

from bayesnb._utils.atomic_write import PathLike, atomic_write
from bayesnb._utils.formatting import format_label
from bayesnb._utils.progress import show_progress, track_stage
from bayesnb.analysis.display import format_html_table
from bayesnb.analysis.evaluation import Evaluation
from bayesnb.analysis.report.model_sections import build_model_sections
from bayesnb.analysis.report.score_sections import (
    build_score_sections,
    describe_model_names,
    describe_validation,
)
from bayesnb.analysis.report.verdict import render_verdict_image


def write_report(evaluation: Evaluation, path: PathLike, title: str | None = None) -> None:
    """Write the report of ``evaluation`` to ``path``; see `Comparison.to_html`."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    # The file is opened first, so that an invalid path fails before the analyses run.
    with atomic_write(path) as file, show_progress("writing the report"):
        with track_stage(0.0, 0.3):
            sections = build_score_sections(evaluation)
        with track_stage(0.3, 1.0):
            sections += build_model_sections(evaluation)
        page = template.render(
            title=format_label(title or "Naive Bayes report", 120),
            subtitle=evaluation.title,
            verdict=evaluation.verdict,
            caveats=evaluation.caveats,
            validation=describe_validation(evaluation),
            verdict_image=render_verdict_image(evaluation),
            model_names=describe_model_names(evaluation),
            sections=sections,
            format_html_table=format_html_table,
        )
        file.write(page.encode())
