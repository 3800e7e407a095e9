"""`engine check`"""

import json
from pathlib import Path

import click

from engine.cli import flags
from engine.cli.output import counted, say
from engine.recipe.load import load_builds
from engine.run.prepare import read_locks


@click.command("check", short_help="Find the mistakes in recipes, without building.")
@flags.together(flags.recipes, flags.as_json, flags.quiet)
def command(paths: tuple[Path, ...], variables: dict[str, str], as_json: bool, quiet: bool) -> None:
    """Find the mistakes in recipes, without building or using the network."""
    builds = load_builds(paths, variables)
    read_locks(builds)
    if not quiet:
        say(f"No mistakes in {counted(len(builds), 'build')}.")
    if as_json:
        listed = [{"name": build.name, "status": "ok", "steps": list(build.tasks)} for build in builds]
        click.echo(json.dumps({"version": 1, "builds": listed, "errors": [], "exit_status": 0}, indent=2))
