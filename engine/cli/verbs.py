"""Finds the verbs: the engine's own, and those of installed packages. Each is imported when it is used."""

from importlib import import_module, metadata

import click

from engine.errors import UsageError

# Each is the function `command` of the module with its name.
_OWN = ("run", "check", "plan", "lock", "restore", "sign", "verify", "steps", "schema", "cache")
# The help lists verbs as a user meets them, and those that are not named here last.
_ORDER = ("init", "import-olive", *_OWN[:3], "tune", "infer", "diff", *_OWN[3:])


def verbs() -> list[str]:
    found = {*_OWN, *_installed()}
    return [verb for verb in _ORDER if verb in found] + sorted(found - set(_ORDER))


def command_for(verb: str) -> click.Command | None:
    if verb in _OWN:
        own: click.Command = import_module(f"engine.cli.{verb}").command
        return own
    if (entry := _installed().get(verb)) is None:
        return None
    try:
        if not isinstance(command := entry.load(), click.Command):
            raise TypeError(f"{entry.value} is not a click command")
    except Exception as error:
        message = f'the command "{verb}" of {_owner(entry)} cannot be loaded: {type(error).__name__}: {error}'
        raise UsageError(message, hint="Reinstall or remove that package.") from error
    return command


def _installed() -> dict[str, metadata.EntryPoint]:
    found: dict[str, metadata.EntryPoint] = {}
    for entry in metadata.entry_points(group="engine.commands"):
        if entry.name in _OWN or entry.name in found:
            first = _owner(found[entry.name]) if entry.name in found else "the engine"
            message = f'{first} and {_owner(entry)} both define the command "{entry.name}"'
            raise UsageError(message, hint="Uninstall one.")
        found[entry.name] = entry
    return found


def _owner(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.value
