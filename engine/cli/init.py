"""`engine init`"""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from engine.api.artifact import Artifact
from engine.api.options import is_address
from engine.cli import flags
from engine.cli.output import printable, say, warning_line
from engine.cli.progress import watch
from engine.errors import EngineError, Exit, UsageError
from engine.execute.job import StepFailedError
from engine.files import user_path, write_atomically
from engine.recipe.load import load_builds
from engine.recipe.problems import RecipeError
from engine.recipe.schema import recipe_schema
from engine.redact import redact
from engine.registry.installed import installed_steps
from engine.run.runner import open_run
from engine.run.settings import Settings
from steps import starter
from steps.artifacts import Checkpoint, OnnxModel, Task

SCHEMA = "recipe.schema.json"


@click.command("init")
@click.argument("source")
@flags.new_file
@click.option("--task", type=click.Choice(get_args(Task)), help="Default: what the source says it is.")
@click.option("--file", help="The model's file, where the source holds several.")
@flags.together(flags.cache_dir, flags.offline)
def command(source: str, output: Path | None, task: Task | None, file: str | None, **settings: Any) -> None:
    """Write a recipe for SOURCE: a folder, a file, an archive, an https:// address or hf:owner/name."""
    is_path = not is_address(source)
    path = user_path(source).absolute()
    if is_path and not path.exists():
        raise UsageError(f"{source} does not exist", hint=f"For a model on the hub, write hf:{source}.")

    loading = {"source": str(path) if is_path else source, **({"file": file} if file else {})}
    steps, left_out = _inspect(loading, task, Settings(**settings))
    for uses, reason in left_out.items():
        say(warning_line(f"{uses} is left out: {reason}"))
    if is_path:
        relative = os.path.relpath(path, output.parent.resolve() if output else ".")
        loading["source"] = f"./{relative}" if is_address(relative) or relative[0] == "~" else relative
    name = _name(output.stem if output else path.resolve().name if is_path else redact(source))
    text = starter.recipe_text(name, steps, left_out, SCHEMA)
    if output is None:
        click.echo(text, nl=False)
        say(f"For completion in editors, run `engine schema -o {SCHEMA}` beside the recipe.")
        return
    write_atomically(output, text)
    if not output.with_name(SCHEMA).exists():
        write_atomically(
            output.with_name(SCHEMA), json.dumps(recipe_schema(installed_steps()), indent=2) + "\n"
        )
    say(printable(f"Wrote {output}. Build it with: engine run {output}"))


def _inspect(
    loading: dict[str, str], task: Task | None, settings: Settings
) -> tuple[starter.Steps, dict[str, str]]:
    """The steps that suit the source, and those among them that turn out not to work on it."""
    with _built([("load", loading, "")], settings) as loaded:
        if isinstance(loaded, Checkpoint):
            return starter.checkpoint_steps(loading, loaded, task), {}
        if task and isinstance(loaded, OnnxModel):
            raise UsageError(
                "--task does not apply to an ONNX file, whose outputs are fixed", hint="Drop it."
            )
        first = starter.first_steps(loading, loaded, task)
    with _built(first, settings) as model:
        assert isinstance(model, OnnxModel)
        later = starter.later_steps(model.info, model)

    # Only trying tells whether a graph from elsewhere is an encoder. The first run finds these cached.
    working, left_out = first, {}
    for step in (step for step in later if step[0] != "validate"):
        try:
            with _built([*working, step], settings):
                working = [*working, step]
        except EngineError as error:
            left_out[step[0]] = error.message.splitlines()[0]
    return [*first, *later], left_out


@contextmanager
def _built(steps: starter.Steps, settings: Settings) -> Iterator[Artifact]:
    """The last step's artifact."""
    with ExitStack() as stack:
        recipe = Path(stack.enter_context(tempfile.TemporaryDirectory()), "source.yaml")
        recipe.write_text(starter.recipe_text("source", steps, {}), encoding="utf-8")
        try:
            builds = load_builds([recipe])
        except RecipeError as error:
            raise UsageError(error.problems[0].message, hint=error.problems[0].hint) from None
        with watch() as observer:
            this = stack.enter_context(open_run(builds, settings, observer, {}))
            last, folder = list(this.states[0].steps.values())[-1], this.cache.temporary()
            report = this.carry_out(
                lambda _: this.cache.materialise(last.result.files if last.result else {}, folder)
            )
        if report.exit_status == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        if failure := next(iter(this.states[0].all_errors), None):
            if isinstance(failure, StepFailedError):
                failure.hint = failure.hint_with_log
            raise failure
        yield last.kind(folder)


def _name(source: str) -> str:
    stem = re.sub(r"(\.tar)?\.(gz|tgz|zip|onnx|pdmodel|json|safetensors|pdparams)$", "", source.rstrip("/"))
    return re.sub(r"[^\w.]+", "-", re.split("[/:]", stem)[-1])[:60].strip("-.") or "model"
