"""Writes a build's reports beside its release."""

from pathlib import Path

from engine.files import write_atomically
from engine.report.html import render_html
from engine.report.model import BuildReport


def write_reports(report: BuildReport, out: Path) -> None:
    write_atomically(out / f"{report.name}.report.json", report.model_dump_json(indent=2) + "\n")
    write_atomically(out / f"{report.name}.report.html", render_html(report))
