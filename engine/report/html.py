"""A build's report as one page, with no scripts and nothing to fetch."""

import json
from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from engine.api.findings import Chart, Gate, Table
from engine.errors import Exit
from engine.report.diagram import diagram
from engine.report.markup import Content, lines, tag
from engine.report.model import BuildReport, StepReport
from engine.report.sizes import size_text

_META = Markup("""<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""")


def render_html(report: BuildReport) -> str:
    style = Markup(Path(__file__).with_suffix(".css").read_text(encoding="utf-8"))
    head = tag("head", lines(_META, tag("title", f"{report.name}: build report"), tag("style", style)))
    return f"<!doctype html>\n{tag('html', lines(head, tag('body', lines(*_body(report)))), lang='en')}\n"


def _body(report: BuildReport) -> Iterator[Markup]:
    gates = [(step, gate) for step in report.steps for gate in step.gates]
    failed = sum(not gate.passed for _, gate in gates)
    files = (
        _quiet(tag("code", f"{report.release}/{name}"), f" {size_text(size)}")
        for name, size in report.files.items()
    )
    verdict = tag("p", Markup(" ").join(_verdict(report, len(gates), failed)))
    yield tag("header", lines(tag("h1", report.name), verdict, *files), class_=report.status)
    if not failed:
        yield from (tag("pre", error, class_="error") for error in report.errors)
    if gates:
        yield tag("h2", "Gates")
        rows = (_gate_row(step, gate) for step, gate in sorted(gates, key=lambda pair: pair[1].passed))
        yield _scrolling(tag("table", lines(_heads("Verdict", "Step", "Gate", "Measured", "Limit"), *rows)))
        for step in report.steps:
            if step.gates and _is_older(step):
                yield _quiet(f"The figures of {step.id} were measured {step.measured}.")
    yield tag("h2", "Steps")
    yield _scrolling(diagram(report.steps))
    # Failures come first, then the steps that judged the result.
    for step in sorted(report.steps, key=lambda step: (step.status != "failed", not step.gates)):
        if step.status != "skipped":
            yield tag("section", lines(*_section(step)))


def _verdict(report: BuildReport, gates: int, failed: int) -> Iterator[str]:
    released, refused = report.status == "ok", report.exit_status == Exit.REFUSED
    yield tag("strong", "Released." if released else "Refused." if refused else "Failed.")
    if failed:
        yield f"{failed} of {gates} gates failed."
    elif released:
        yield "Every gate passed." if gates else "No step checked the result."
        if gates and report.unchecked:
            yield f"No step checked what is released as {', '.join(report.unchecked)}."
    if not released:
        yield "Nothing was released."


def _gate_row(step: StepReport, gate: Gate) -> Markup:
    word, tone = ("✓ passed", "ok") if gate.passed else ("✗ failed", "failed")
    hint = tag("div", gate.hint, class_="quiet") if gate.hint and not gate.passed else None
    cells = (tag("td", cell) for cell in (step.id, [gate.name, hint], gate.measured, gate.limit))
    return tag("tr", tag("td", word, class_=f"verdict {tone}"), cells)


def _section(step: StepReport) -> Iterator[Markup]:
    yield tag("h3", step.id, f" ({step.uses}) " if step.uses != step.id else " ", tag("span", step.summary))
    if step.reason:
        yield _quiet(f"Why it ran: {step.reason}")
    if _is_older(step) and (step.charts or step.tables):
        yield _quiet(f"Measured {step.measured}.")
    if step.error and not step.failed_gates:
        yield tag("pre", step.error, class_="error")
    if step.error and step.log:
        yield _quiet("Log: ", tag("code", step.log))
    yield from (tag("p", note, class_="note") for note in step.notes)
    if step.charts:
        yield tag("div", lines(*map(_chart, step.charts)), class_="charts")
    yield from map(_table, step.tables)
    if step.details:
        details = json.dumps(step.details, indent=2, sort_keys=True, ensure_ascii=False)
        yield tag("details", tag("summary", "Details"), tag("pre", details))


def _chart(chart: Chart) -> Markup:
    top = max(map(abs, chart.values.values()), default=0)
    bars = (
        (
            tag("span", name),
            tag("span", tag("i", style=f"width: {100 * abs(value) / top if top else 0:.1f}%"), class_="bar"),
            tag("span", f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}", class_="value"),
        )
        for name, value in chart.values.items()
    )
    return tag("figure", lines(tag("figcaption", chart.title, chart.unit and f", {chart.unit}"), *bars))


def _table(table: Table) -> Markup:
    rows = (tag("tr", (tag("td", tag("bdi", cell)) for cell in row)) for row in table.rows)
    return _scrolling(tag("table", lines(tag("caption", table.title), _heads(*table.columns), *rows)))


def _heads(*columns: str) -> Markup:
    return tag("tr", (tag("th", column) for column in columns))


def _scrolling(content: Markup) -> Markup:
    return tag("div", content, class_="scroll")


def _quiet(*content: Content) -> Markup:
    return tag("p", content, class_="quiet")


def _is_older(step: StepReport) -> bool:
    return step.measured not in (None, "in this run")
