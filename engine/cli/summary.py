"""The closing summary of a run."""

import sys
from collections import Counter

import click
import yaml

from engine.api.findings import Table
from engine.cli.output import columns, error_line, printable, say, styled, terminal_width, wrapped
from engine.errors import Exit
from engine.report.model import BuildReport, RunReport, StepReport
from engine.report.sizes import size_text

_WIDEST = 110
_COLOURS = {"built": "green", "cached": "cyan", "failed": "red", "skipped": None}


def conclude(report: RunReport, *, as_json: bool, quiet: bool = False, verbose: bool = False) -> int:
    """Print the summary and the errors, and return the exit status."""
    for build in report.builds:
        if not quiet:
            say("\n".join(["", *_build_lines(build, verbose)]))
    # Builds that share a step share its failure.
    failed = {step.error: step for build in report.builds for step in build.steps if step.error}
    for error, step in failed.items():
        say(f"\n{error_line(error)}")
        for table in (table for table in step.tables if not table.report_only):
            say("\n".join(["", *_table_lines(table)]))
    for error in [*(error for build in report.builds for error in build.errors), *report.errors]:
        say(f"\n{error_line(error)}")
    if report.notes and not quiet:
        say("\n" * bool(report.builds) + printable("\n".join(report.notes)))
    if report.exit_status == Exit.INTERRUPTED:
        say("\nInterrupted. The next run goes on from the steps that finished.")
    if as_json:
        click.echo(report.model_dump_json(indent=2))
    return report.exit_status


def _build_lines(build: BuildReport, verbose: bool) -> list[str]:
    rows = [
        [
            printable(step.id),
            styled(step.status, _COLOURS[step.status], dim=step.status == "skipped"),
            f"{step.seconds:5.1f} s" if step.seconds else "",
            printable(step.summary),
        ]
        for step in build.steps
    ]
    lines = [styled(build.name, bold=True)]
    for step, row in zip(build.steps, columns(rows, width=terminal_width(sys.stderr)), strict=True):
        lines += [row, *(f"    {line}" for line in _findings_lines(step, verbose))]

    gates = [gate for step in build.steps for gate in step.gates]
    if failed := [gate for gate in gates if not gate.passed]:
        lines.append(styled(f"  Not validated: {len(failed)} of {len(gates)} gates failed.", "red"))
    elif build.release and build.unchecked:
        unchecked = ", ".join(build.unchecked)
        lines.append(styled(f"  Not validated: no step checked what is released as {unchecked}.", "yellow"))
    elif gates and build.status == "ok":
        lines.append(styled(f"  Validated: {len(gates)} of {len(gates)} gates passed.", "green"))
    if build.release:
        lines.append(printable(f"  Released {build.release}: {_largest(build.files)}"))
    elif build.status != "ok":
        lines.append("  Nothing was released; any earlier release is left as it was.")
    return lines


def _largest(files: dict[str, int]) -> str:
    """A folder of several files counts as one."""
    counts = Counter(name.partition("/")[0] for name in files)
    sizes: Counter[str] = Counter()
    for name, size in files.items():
        top = name.partition("/")[0]
        sizes[f"{top}/" if counts[top] > 1 else name] += size
    listed = [f"{name} ({size_text(size)})" for name, size in sizes.most_common(4)]
    return ", ".join(listed + ["..."] * (len(sizes) > len(listed)))


def _findings_lines(step: StepReport, verbose: bool) -> list[str]:
    width = min(terminal_width(sys.stderr) or _WIDEST, _WIDEST) - 4
    lines = [
        styled(line, dim=True)
        for note in step.notes
        for line in wrapped(f"note: {note}", width, hanging="      ")
    ]
    if verbose:
        verdicts = {True: styled("pass", "green"), False: styled("FAIL", "red")}
        lines += [
            f"{verdicts[g.passed]} {printable(f'{g.name}: {g.measured} (limit: {g.limit})')}"
            for g in step.gates
        ]
        if step.details:
            lines.append(f"details, measured {step.measured}:")
            details = yaml.safe_dump(
                step.details, default_flow_style=None, sort_keys=False, allow_unicode=True, width=width - 20
            )
            lines += [f"  {printable(line)}" for line in details.rstrip("\n").split("\n")]
    return lines


def _table_lines(table: Table) -> list[str]:
    def cell(text: str) -> str:
        text = printable(" ".join(text.split()))
        return text if len(text) <= 80 else f"{text[:77]}..."

    rows = [[styled(name, bold=True) for name in table.columns], *([*map(cell, row)] for row in table.rows)]
    return [f"  {printable(table.title)}", *columns(rows, indent="    ")]
