"""`engine verify`"""

from pathlib import Path
from typing import Any

import click

from engine.cli import flags
from engine.cli.progress import watch
from engine.cli.releases import releases_in
from engine.cli.summary import conclude
from engine.errors import UsageError
from engine.problems import shown
from engine.recipe.load import load_builds
from engine.release.check import is_release, verify_release
from engine.release.contents import SIGNATURE
from engine.report.model import RunReport
from engine.run.locks import verify
from engine.run.settings import Settings


@click.command("verify", short_help="Check that a recipe rebuilds alike, or a release is whole.")
@click.argument("paths", nargs=-1, required=True, metavar="RECIPE_OR_RELEASE...", type=flags.PATH)
@click.option(
    "--public-key",
    type=flags.EXISTING_FILE,
    metavar="PEM",
    help="Also check that this key signed each release.",
)
@flags.together(flags.variables, flags.out, flags.cache_dir, flags.jobs, flags.offline, flags.as_json)
@flags.verbosity
def command(
    paths: tuple[Path, ...],
    public_key: Path | None,
    variables: dict[str, str],
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **settings: Any,
) -> int:
    """Rebuild recipes with an empty cache and compare the bytes, or check release folders' digests.

    A recipe is compared with its lock or, if it has none, with its release in --out. A folder may hold
    recipes, or else releases.
    """
    # A signed folder that lost its manifest has changed, which is no mistake of the caller's.
    signed = [path for path in paths if public_key and (path / SIGNATURE).is_file()]
    released = {path: [path] if path in signed else _releases_at(path) for path in paths}
    releases = [folder for folders in released.values() for folder in folders]
    recipes = [path for path in paths if not released[path]]
    if public_key:
        _verify_signatures(releases, recipes, public_key)
    for folder in releases:
        verify_release(folder)
    report = RunReport()
    if recipes:
        builds = load_builds(recipes, variables)
        with watch(quiet=quiet, verbose=verbose) as observer:
            report = verify(builds, Settings(**settings), observer)
    elif variables:
        raise UsageError("--var applies to recipes, not to releases", hint="Drop it.")
    report.notes += [f"every file of {shown(folder)} matches its digest" for folder in releases]
    for folder in releases:
        if public_key:
            report.notes.append(f"{shown(folder)} is signed by the key in {shown(public_key)}")
        elif (folder / SIGNATURE).exists():
            report.notes.append(f"the signature of {shown(folder)} was not checked: --public-key does that")
    return conclude(report, as_json=as_json, quiet=quiet, verbose=verbose)


def _verify_signatures(releases: list[Path], others: list[Path], public_key: Path) -> None:
    from engine.release.keys import read_public_key
    from engine.release.signature import verify_signature

    if others:
        message = f"--public-key applies to releases, and {shown(others[0])} is not one"
        raise UsageError(message, hint="Name a folder that `engine run` wrote, such as dist/NAME.")
    key = read_public_key(public_key)
    for folder in releases:
        verify_signature(folder, key)


def _releases_at(path: Path) -> list[Path]:
    if is_release(path):
        return [path]
    has_recipes = path.is_dir() and any(file.suffix.lower() in (".yaml", ".yml") for file in path.rglob("*"))
    return [] if has_recipes else releases_in(path)
