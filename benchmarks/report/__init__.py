"""The report, from the run folders alone: in the terminal, and as Markdown, CSV, JSON and one HTML page."""

from benchmarks.report.writers import write_report

__all__ = ["write_report"]
