"""A mistake, and the place in a recipe that it is at."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from engine.errors import UsageError
from engine.redact import redact

_EXCERPT_WIDTH = 160


@dataclass(frozen=True)
class Place:
    file: Path | None
    """None for the command line."""
    line: int
    column: int
    width: int
    excerpt: str

    @property
    def folder(self) -> Path:
        """What a path written here is relative to."""
        return self.file.parent if self.file else Path.cwd()

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}:{self.column}" if self.file else "the command line"

    def render(self) -> list[str]:
        before, marked, after = (
            "".join(char if char.isprintable() else " " for char in part)
            for part in (
                redact(self.excerpt[: self.column - 1])[-_EXCERPT_WIDTH:],
                redact(self.excerpt[self.column - 1 :][: self.width])[:_EXCERPT_WIDTH],
                redact(self.excerpt[self.column - 1 + self.width :])[:_EXCERPT_WIDTH],
            )
        )
        if not self.file:
            return [f"on the command line: {before}{marked}{after}"]
        gutter = " " * len(str(self.line))
        return [
            str(self),
            f"{self.line} | {redact(before + marked + after)}",
            f"{gutter} | {' ' * len(before)}{'^' * max(1, len(marked))}",
        ]


@dataclass(frozen=True)
class Problem:
    message: str
    place: Place | None = None
    hint: str | None = None

    def __str__(self) -> str:
        lines = [*(self.place.render() if self.place else []), *redact(self.hint or "").splitlines()]
        first, *rest = redact(self.message).splitlines() or [""]
        return "\n  ".join([first, *rest, *lines])


class RecipeError(UsageError):
    """Every mistake that was found, in the order of the files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=_position)
        super().__init__("\n\n".join(map(str, self.problems)))


def shown(path: Path) -> str:
    """A path as short as it can be written from the working folder."""
    relative = os.path.relpath(path)
    return relative if len(relative) < len(str(path)) else str(path)


def _position(problem: Problem) -> tuple[str, int, int]:
    place = problem.place
    return (str(place.file or ""), place.line, place.column) if place else ("", 0, 0)
