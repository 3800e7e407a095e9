"""The errors that a user sees, and the exit status of each."""

import difflib
import errno
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    INTERRUPTED = 130


def worst(statuses: Iterable[Exit]) -> Exit:
    """The status of a run with several failures: the one to mend first."""
    found = set(statuses)
    return next((s for s in (Exit.INTERRUPTED, Exit.USAGE, Exit.FAILED, Exit.REFUSED) if s in found), Exit.OK)


class EngineError(Exception):
    """Printed without a traceback. `message` says what and where; `hint` says what to do."""

    exit_status = Exit.FAILED

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class UsageError(EngineError):
    """The command line or a recipe is wrong."""

    exit_status = Exit.USAGE


class RefusedError(EngineError):
    """A gate, a lock or a verification said no."""

    exit_status = Exit.REFUSED


class StepError(EngineError):
    """A step cannot do its job. Naming the `option` at fault makes the error point at its recipe line."""

    def __init__(self, message: str, *, hint: str | None = None, option: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.option = option


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` looks like a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or else lists the choices."""
    listed = sorted(set(choices))
    if close := closest(word, listed):
        return f'Did you mean "{close}"?'
    return f"Choose from: {', '.join(listed)}." if listed else "Remove it: there is nothing to choose from."


def from_os_error(error: OSError) -> EngineError:
    where = f": {error.filename}" if error.filename else ""
    hints = {
        errno.ENOSPC: "Free some space (`engine cache gc` can), or choose another --cache-dir or --out.",
        errno.EACCES: "Check its permissions, or choose another --cache-dir or --out.",
        errno.EROFS: "Choose another --cache-dir or --out.",
    }
    hints[errno.EDQUOT] = hints[errno.ENOSPC]
    return EngineError(f"{error.strerror or error}{where}", hint=hints.get(error.errno or 0))
