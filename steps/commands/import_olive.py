"""`engine import-olive`"""

from pathlib import Path
from typing import Any

import click

from engine import StepError
from engine.commands import UsageError, deliver_recipe, flags, read_yaml, say, warning_line
from steps.commands.olive import import_olive
from steps.files.text_files import read_json


@click.command("import-olive", short_help="Turn an Olive workflow into a recipe.")
@click.argument("config", type=flags.FILE)
@flags.new_file
@click.option("--source", help="The model, as a path or hf:owner/name. Default: the config's input_model.")
def command(config: Path, output: Path | None, source: str | None) -> None:
    """Turn an Olive workflow, or its transformer_optimization section, into a recipe."""
    content = _read(config)
    try:
        text, left = import_olive(content, config.parent, output.parent if output else Path(), source)
    except StepError as error:
        raise UsageError(f"{config}: {error.message}", hint=error.hint) from None
    for key, reason in left.items():
        say(warning_line(f"not carried over: {key}: {reason}"))
    deliver_recipe(text, output)


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".json":  # Not read as YAML, which forbids indenting with tabs.
        try:
            return read_json(path)
        except StepError as error:
            raise UsageError(error.message, hint=error.hint) from None
    return read_yaml(path)
