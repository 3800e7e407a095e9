"""`engine run`"""

from pathlib import Path
from typing import Any

import click

from engine.api.tls import start_reading_authorities
from engine.cli import flags
from engine.cli.progress import watch
from engine.cli.summary import conclude
from engine.recipe.load import load_builds
from engine.run.runner import run
from engine.run.settings import Settings


@click.command("run")
@flags.together(flags.recipes, flags.out, flags.cache_dir, flags.jobs, flags.selection, flags.keep_going)
@flags.together(flags.offline, flags.remote, flags.scheduler, flags.as_json, flags.verbosity)
def command(
    paths: tuple[Path, ...],
    variables: dict[str, str],
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **settings: Any,
) -> int:
    """Build recipes and release their models."""
    if not settings["offline"]:
        start_reading_authorities()
    builds = load_builds(paths, variables)
    with watch(quiet=quiet, verbose=verbose) as observer:
        report = run(builds, Settings(**settings), observer)
    return conclude(report, as_json=as_json, quiet=quiet, verbose=verbose)
