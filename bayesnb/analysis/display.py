"""Text and HTML representations of analysis results."""

import textwrap
from abc import ABC, abstractmethod
from html import escape

import pandas as pd

from bayesnb._utils.formatting import format_bullet_list, format_cells, format_text_table

type CaptionedTables = dict[str, pd.DataFrame]
_MAX_HTML_LABEL_WIDTH = 44
_SCREEN_WIDTH = 80


class AnalysisResult(ABC):
    """A result that displays as a title, findings and tables in a terminal or a notebook."""

    @property
    @abstractmethod
    def title(self) -> str:
        """A one-line description of the analysis."""

    @property
    @abstractmethod
    def findings(self) -> list[str]:
        """The result in sentences."""

    @abstractmethod
    def build_summary_tables(self) -> CaptionedTables:
        """Return the tables to display, truncated, by caption."""

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self) -> str:
        """Return the title, all findings and the summary tables as text."""
        tables = (
            f"{caption}\n{format_text_table(table)}"
            for caption, table in self.build_summary_tables().items()
        )
        return "\n\n".join([self.title, format_bullet_list(self.findings), *tables])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.findings)
        tables = "".join(
            f"<p><b>{escape(caption)}</b></p>{format_html_table(table)}"
            for caption, table in self.build_summary_tables().items()
        )
        # The CSS classes stop MathJax from parsing dollar signs in labels.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"<ul>{items}</ul>{tables}</div>"
        )


def wrap_sentences(sentences: list[str]) -> str:
    """Return ``sentences`` on separate lines, wrapped at the width of a standard terminal."""
    return "\n".join(textwrap.fill(sentence, _SCREEN_WIDTH) for sentence in sentences)


def format_html_table(frame: pd.DataFrame) -> str:
    """Return ``frame`` as an HTML table with every cell escaped."""
    header, *rows = format_cells(frame, _MAX_HTML_LABEL_WIDTH)
    alignments = ["left", *("right" if dtype.kind in "fiu" else "left" for dtype in frame.dtypes)]

    def format_row(cells: list[str], value_tag: str) -> str:
        tags = ["th", *[value_tag] * len(frame.columns)]
        elements = (
            f'<{tag} style="text-align: {alignment}">{escape(cell)}</{tag}>'
            for tag, alignment, cell in zip(tags, alignments, cells, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    head, body = format_row(header, "th"), "".join(format_row(row, "td") for row in rows)
    return f'<table class="dataframe"><thead>{head}</thead><tbody>{body}</tbody></table>'
