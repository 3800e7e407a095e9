"""Messages go to standard error and results to standard output. Users' text is never taken for markup."""

import os
import re
import shlex
import sys
import textwrap
from pathlib import Path
from typing import TextIO

import click

from engine.errors import EngineError
from engine.files import write_atomically
from engine.problems import Problem, RecipeError
from engine.report.model import RunReport

_NARROWEST_COLUMN = 24
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` with nothing in it that a terminal would act on."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    if os.environ.get("NO_COLOR"):
        return printable(text)
    return click.style(printable(text), fg=colour, bold=bold or None, dim=dim or None)


def say(line: str = "") -> None:
    """Print what `styled` made. Click drops the colours where they would not show."""
    click.echo(line, file=sys.stderr)


def error_line(text: str) -> str:
    return f"{styled('error:', 'red', bold=True)} {printable(text)}"


def warning_line(text: str) -> str:
    return f"{styled('warning:', 'yellow', bold=True)} {printable(text)}"


def print_failure(error: EngineError, *, as_json: bool) -> None:
    problems = error.problems if isinstance(error, RecipeError) else [Problem(error.message, hint=error.hint)]
    say("\n\n".join(error_line(str(problem)) for problem in problems))
    if len(problems) > 1:
        say(f"\n{len(problems)} mistakes; nothing was built.")
    if as_json:
        report = RunReport(errors=list(map(str, problems)), exit_status=error.exit_status)
        click.echo(report.model_dump_json(indent=2))


def deliver_recipe(text: str, path: Path | None, *, quiet: bool = False) -> None:
    """Write a recipe to `path`, or else print it."""
    if path is None:
        click.echo(text, nl=False)
        return
    write_atomically(path, text)
    if not quiet:
        say(printable(f"Wrote {path}. Build it with: engine run {shlex.quote(str(path))}"))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def terminal_width(stream: TextIO) -> int | None:
    """None for a pipe or a file."""
    return (os.get_terminal_size(stream.fileno()).columns or None) if stream.isatty() else None


def wrapped(text: str, width: int, indent: str = "", hanging: str = "") -> list[str]:
    """Lines of at most `width`, which break no path or flag in two."""
    return textwrap.wrap(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def columns(rows: list[list[str]], indent: str = "  ", width: int | None = None) -> list[str]:
    """Rows of styled cells, aligned. The last cell wraps in its column, where `width` leaves it room."""
    lengths = [[_width(click.unstyle(cell)) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*lengths, strict=True)]
    margin = len(indent) + sum(column + 2 for column in widths[:-1])
    room = (width or 0) - margin
    lines = []
    for (*cells, last), own in zip(rows, lengths, strict=True):
        padded = (
            cell + " " * (column - length + 2)
            for cell, length, column in zip(cells, own, widths, strict=False)
        )
        if own[-1] > room >= _NARROWEST_COLUMN:
            last = f"\n{' ' * margin}".join(wrapped(last, room))
        lines.append(f"{indent}{''.join(padded)}{last}".rstrip())
    return lines


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    if text.isascii():  # Spares most runs the import.
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
