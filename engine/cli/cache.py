"""`engine cache`"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import click

from engine.cache import upkeep
from engine.cache.store import Store
from engine.cli import flags
from engine.cli.output import columns, counted, printable, say
from engine.errors import RefusedError
from engine.report.sizes import size_text

_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _quantity(units: dict[str, int]) -> Callable[[click.Context, click.Parameter, str | None], int | None]:
    def parse(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
        if text is None or text == "0":
            return None if text is None else 0
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", text.lower())
        if not match or match[2] not in units:
            raise click.BadParameter(f'"{text}" is not a number with one of the units {", ".join(units)}.')
        return int(float(match[1]) * units[match[2]])

    return parse


@click.group("cache")
def command() -> None:
    """List, check or trim the local cache."""


@command.command()
@flags.together(flags.cache_dir, flags.as_json)
def ls(cache_dir: Path, as_json: bool) -> None:
    """List the cached results, the most recently used first. They share files, so their sizes overlap."""
    store = Store(cache_dir)
    listed = [
        {
            "key": entry.result.key,
            "uses": entry.result.material["uses"],
            "size": sum(entry.blobs.values()),
            "used": datetime.fromtimestamp(entry.used).astimezone().isoformat(timespec="seconds"),
            "summary": entry.result.material.get("memo") or entry.result.findings.summary,
        }
        for entry in upkeep.entries(store)
    ]
    size, downloads = upkeep.size_of(store, "blobs"), upkeep.size_of(store, "downloads")
    if as_json:
        document = {"version": 1, "folder": str(store.folder), "size": size, "downloads": downloads}
        click.echo(json.dumps({**document, "entries": listed}, indent=2))
        return
    rows = [
        [e["key"][:12], e["uses"], size_text(e["size"]), e["used"][:16], printable(e["summary"])]
        for e in listed
    ]
    if rows:
        click.echo("\n".join(columns([["KEY", "STEP", "SIZE", "LAST USED", "SUMMARY"], *rows], indent="")))
    click.echo(
        f"{counted(len(listed), 'result')} in {size_text(size)}, with shared files counted once; "
        f"downloads: {size_text(downloads)} ({cache_dir})"
    )


@command.command(short_help="Check the cached files, and remove damaged ones.")
@flags.cache_dir
def verify(cache_dir: Path) -> None:
    """Check every cached file against its digest, and remove the damaged ones."""
    checked, damaged = upkeep.remove_damaged(Store(cache_dir))
    if damaged:
        message = "\n".join([f"{len(damaged)} of {checked} cached files were damaged", *damaged[:20]])
        raise RefusedError(message, hint="They are removed, and the next run rebuilds them.")
    say(f"All {checked} cached files match their digests.")


@command.command()
@click.option(
    "--max-size", metavar="SIZE", callback=_quantity(_BYTES), help="Keep at most this much, such as 20GB."
)
@click.option(
    "--max-age", metavar="AGE", callback=_quantity(_SECONDS), help="Drop what was not used for, say, 30d."
)
@flags.cache_dir
def gc(max_size: int | None, max_age: int | None, cache_dir: Path) -> None:
    """Drop the least recently used results. With no limit, drop only files that no result needs."""
    store = Store(cache_dir)
    dropped, freed = upkeep.collect_garbage(store, max_size, max_age)
    left = upkeep.size_of(store, "blobs") + upkeep.size_of(store, "downloads")
    say(f"Dropped {counted(dropped, 'result')} and freed {size_text(freed)}; {size_text(left)} remain.")
