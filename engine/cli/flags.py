"""The arguments and options that several verbs share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from engine.cache.store import default_folder
from engine.errors import UsageError
from engine.files import user_path

Command = TypeVar("Command", bound=Callable[..., Any])


def _pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f'"{text}" is not NAME=VALUE.')
        if variables.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given two values. Use `matrix` in the recipe for several.")
    return variables


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


class _UserPath(click.Path):
    """Expands ~, which a shell leaves alone in quotes and in --flag=~/name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)


def _new_file(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.exists():
        raise UsageError(f"{path} exists already", hint="Choose another name, or remove it.")
    return path


PATH = _UserPath(path_type=Path)
FOLDER = _UserPath(file_okay=False, path_type=Path)
FILE = _UserPath(dir_okay=False, path_type=Path)
EXISTING_FILE = _UserPath(exists=True, dir_okay=False, path_type=Path)

variables = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", callback=_pairs, help="Set a variable."
)
recipes = together(
    click.argument("paths", nargs=-1, required=True, metavar="RECIPE_OR_FOLDER...", type=PATH), variables
)
out = click.option("--out", type=FOLDER, default="dist", show_default=True, help="Where releases are.")
new_file = click.option("--output", "-o", type=FILE, callback=_new_file, help="Write it to this new file.")
cache_dir = click.option(
    "--cache-dir",
    type=FOLDER,
    default=default_folder,
    help="The local cache. Default: ENGINE_CACHE_DIR, else the user's cache folder.",
)
offline = click.option("--offline", is_flag=True, help="Use only what is downloaded already.")
jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Steps at a time. Default: one for each core, and at most one for each 4 GiB of memory.",
)
keep_going = click.option(
    "--keep-going", "-k", is_flag=True, help="After a failure, build all that does not need it."
)
selection = together(
    click.option("--until", metavar="ID", help="Stop after this step, and release nothing."),
    click.option("--force", metavar="ID", multiple=True, help="Run this step even if it is cached."),
    click.option("--locked", is_flag=True, help="Exit 3 if anything differs from the recipe's lock."),
)
remote = together(
    click.option(
        "--remote-cache", metavar="URL", help="A shared cache: a folder, or a URL such as s3://bucket/path."
    ),
    click.option("--remote-read-only", is_flag=True, help="Write nothing to the remote cache."),
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run steps on this Dask cluster (tcp://host:port)."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on standard output.")
quiet = click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors.")
verbosity = together(
    quiet,
    click.option("--verbose", "-v", is_flag=True, help="Also print each step's progress, gates and details."),
)
