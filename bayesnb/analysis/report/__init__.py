"""The HTML report of a comparison."""

from bayesnb.analysis.report.page import write_report

__all__ = ["write_report"]
