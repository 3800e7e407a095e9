"""Turns an Olive config into a recipe."""

import re
from pathlib import Path
from typing import Any

import yaml

from steps.commands.olive.model import SOURCE_VARIABLE, Places
from steps.commands.olive.section import Left
from steps.commands.olive.workflow import read_workflow


def import_olive(
    config: Any, config_folder: Path, recipe_folder: Path, source: str | None
) -> tuple[str, Left]:
    """The recipe's text, and what it leaves out, which the text also lists."""
    recipe, left = read_workflow(config, Places(config_folder, recipe_folder), source)
    comments = ["Imported from an Olive config."]
    if "vars" in recipe:
        comments.append("Name the model with --var source=PATH. For an ONNX file, remove the export step.")
    if any("method" in step.get("with", {}) for step in recipe["steps"]):
        comments.append(
            "`method` is onnxruntime's quantizer, as in Olive. Without it, int8 is more accurate."
        )
    if left:
        comments += ["Not carried over:", *(f"  {key}: {reason}" for key, reason in left.items())]
    header = "".join(f"# {''.join(c if c.isprintable() else '?' for c in line)}\n" for line in comments)
    body = yaml.safe_dump(_escaped(recipe), sort_keys=False, allow_unicode=True, width=110)
    # An empty variable is one that the command line must give.
    return header + re.sub(r"(?m)^  source: null$", "  source:", body), left


def _escaped(value: Any) -> Any:
    """In a recipe, ${ starts a variable."""
    if isinstance(value, dict):
        return {key: _escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return value.replace("${", "$${") if isinstance(value, str) and value != SOURCE_VARIABLE else value
