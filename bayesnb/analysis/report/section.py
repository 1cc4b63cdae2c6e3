"""The content of one section of the report."""

from dataclasses import dataclass, field

from bayesnb.analysis.display import CaptionedTables
from bayesnb.analysis.report.figures import Image


@dataclass(frozen=True)
class Section:
    title: str
    findings: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    tables: CaptionedTables = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Sentences on the section's scope and terms, which precede the findings."""
    summary: str = ""
    """One short sentence for the table of contents."""

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")
