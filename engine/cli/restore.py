"""`engine restore`"""

from pathlib import Path
from typing import Any

import click

from engine.cli import flags
from engine.cli.progress import watch
from engine.cli.summary import conclude
from engine.recipe.load import load_builds
from engine.run.restore import restore
from engine.run.settings import Settings


@click.command("restore", short_help="Release what a lock names, from the cache.")
@flags.together(flags.recipes, flags.out, flags.cache_dir, flags.as_json, flags.quiet)
def command(
    paths: tuple[Path, ...], variables: dict[str, str], as_json: bool, quiet: bool, **settings: Any
) -> int:
    """Release what recipes' locks name, from the cache, whatever their sources hold now. No step runs."""
    builds = load_builds(paths, variables)
    with watch(quiet=quiet, verbose=False) as observer:
        report = restore(builds, Settings(**settings), observer)
    return conclude(report, as_json=as_json, quiet=quiet)
