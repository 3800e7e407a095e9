"""`engine lock`"""

from pathlib import Path
from typing import Any

import click

from engine.cli import flags
from engine.cli.progress import watch
from engine.cli.summary import conclude
from engine.recipe.load import load_builds
from engine.run.locks import lock
from engine.run.settings import Settings


@click.command("lock", short_help="Record what recipes build in lock files.")
@flags.recipes
@click.option(
    "--update", is_flag=True, help="Resolve the sources afresh, instead of keeping the lock's pins."
)
@flags.together(flags.out, flags.cache_dir, flags.jobs, flags.keep_going, flags.offline, flags.remote)
@flags.together(flags.scheduler, flags.as_json, flags.verbosity)
def command(
    paths: tuple[Path, ...],
    variables: dict[str, str],
    update: bool,
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **settings: Any,
) -> int:
    """Build recipes, and record their sources, tools and digests in <recipe stem>.lock."""
    builds = load_builds(paths, variables)
    with watch(quiet=quiet, verbose=verbose) as observer:
        report = lock(builds, Settings(**settings), observer, update=update)
    return conclude(report, as_json=as_json, quiet=quiet, verbose=verbose)
