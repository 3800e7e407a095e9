"""`engine init`"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from engine.commands import (
    Settings,
    UsageError,
    deliver_recipe,
    flags,
    is_address,
    path_meant,
    recipe_schema_text,
    redact,
    say,
    seen_from,
    user_path,
    warning_line,
    watch,
    write_atomically,
)
from steps.artifacts import Task
from steps.commands import starter
from steps.commands.trial import steps_for

SCHEMA = "recipe.schema.json"


@click.command("init", short_help="Write a recipe for a model.")
@click.argument("source")
@flags.new_file
@click.option("--task", type=click.Choice(get_args(Task)), help="Default: what the source says it is.")
@click.option("--file", help="The model's file, where the source holds several.")
@click.option("--revision", help="The branch, tag or commit of a hub model.")
@click.option("--config", type=flags.EXISTING_FILE, help="A config to use in place of the source's.")
@click.option(
    "--tokenizer", metavar="PATH|hf:owner/name", help="A tokenizer to use in place of the source's."
)
@click.option("--base", metavar="PATH|hf:owner/name", help="The model to merge a PEFT adapter into.")
@flags.together(flags.cache_dir, flags.offline, flags.verbosity)
def command(
    source: str,
    output: Path | None,
    task: Task | None,
    file: str | None,
    revision: str | None,
    config: Path | None,
    tokenizer: str | None,
    base: str | None,
    quiet: bool,
    verbose: bool,
    **settings: Any,
) -> None:
    """Write a recipe for SOURCE: a folder, a file, an archive, an https:// address or hf:owner/name."""
    place = _located(source)
    given = {
        "source": place,
        "revision": revision,
        "file": file,
        "config": config,
        "tokenizer": tokenizer and _located(tokenizer),
        "base": base and _located(base),
    }
    loading = {option: value for option, value in given.items() if value}
    absolute = {option: str(v.absolute() if isinstance(v, Path) else v) for option, v in loading.items()}
    with watch(quiet=quiet, verbose=verbose) as observer:
        load, *later = steps_for(absolute, task, Settings(**settings), observer)

    for step in later:
        if step.left_out:
            say(warning_line(f"{step.uses} is left out: {step.left_out}"))
    if any(isinstance(value, str) and redact(value) != value for value in loading.values()):
        say(
            warning_line(
                "the recipe holds the address as you typed it: take out any secret before you share it"
            )
        )
    folder = output.parent if output else Path()
    written = {option: _seen_from(folder, v) if isinstance(v, Path) else v for option, v in loading.items()}
    name = _name(
        output.stem if output else place.resolve().name if isinstance(place, Path) else redact(place)
    )
    text = starter.recipe_text(name, [replace(load, options=written), *later], SCHEMA)
    deliver_recipe(text, output, quiet=quiet)
    if output and not output.with_name(SCHEMA).exists():
        write_atomically(output.with_name(SCHEMA), recipe_schema_text())
        if not quiet:
            say(f"Beside it, {SCHEMA} gives editors completion. A build does not need it.")
    elif not output and not quiet:
        say(f"Add -o FILE to write it, with the {SCHEMA} that gives editors completion.")


def _located(text: str) -> Path | str:
    if is_address(text):
        return text
    if not text or not (path := user_path(text)).exists():
        on_hub = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)
        hint = f"For a model on the hub, write hf:{text if on_hub else 'owner/name'}."
        hint = f"{path_meant(text) or 'Check the path.'} {hint}"
        raise UsageError(f'"{text}" does not exist', hint=hint)
    return path


def _seen_from(folder: Path, path: Path) -> str:
    """How a recipe in `folder` names `path`. An absolute path to somewhere else stays absolute."""
    relative = seen_from(folder, path)
    return str(path) if path.is_absolute() and Path(relative).parts[:1] == ("..",) else relative


def _name(source: str) -> str:
    stem = re.sub(
        r"(\.tar)?\.(gz|tgz|zip|onnx|pdmodel|json|safetensors|pdparams|bin)$", "", source.rstrip("/")
    )
    return re.sub(r"[^\w.]+", "-", re.split("[/:]", stem)[-1])[:60].strip("-._") or "model"
