"""`engine schema`"""

import json
from pathlib import Path

import click
from pydantic import BaseModel

from engine.cli import flags
from engine.files import write_atomically
from engine.lock.file import Lock
from engine.recipe.schema import recipe_schema
from engine.registry.installed import installed_steps
from engine.release.manifest import Manifest
from engine.report.model import BuildReport

_STORED: dict[str, type[BaseModel]] = {"lock": Lock, "manifest": Manifest, "report": BuildReport}


@click.command("schema")
@click.argument("document", type=click.Choice(["recipe", *_STORED]), default="recipe")
@click.option("--output", "-o", type=flags.FILE, help="Write it to this file.")
def command(document: str, output: Path | None) -> None:
    """Print the JSON Schema of recipes, or of another document."""
    if output:
        write_atomically(output, schema_text(document))
    else:
        click.echo(schema_text(document), nl=False)


def schema_text(document: str) -> str:
    schema = (
        _STORED[document].model_json_schema() if document in _STORED else recipe_schema(installed_steps())
    )
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
