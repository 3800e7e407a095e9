"""Lists in messages."""

from collections.abc import Sequence

_SHOWN = 16


def bullets(lines: Sequence[str]) -> str:
    """One item a line, to follow a colon."""
    return "".join(f"\n  {line}" for line in _shortened(lines, _SHOWN))


def some(names: Sequence[str], most: int = 4) -> str:
    """The first few names, for the middle of a sentence."""
    return ", ".join(_shortened(names, most))


def _shortened(items: Sequence[str], most: int) -> list[str]:
    return [*items[:most], *([f"and {len(items) - most} more"] if len(items) > most else [])]
