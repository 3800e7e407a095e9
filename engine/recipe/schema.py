"""The JSON Schema of a recipe, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import models_json_schema

from engine.api.findings import Json
from engine.api.options import Options
from engine.api.step import Step
from engine.recipe.model import RecipeFile, StepEntry

_VARIABLE = {"type": "string", "pattern": r"\$\{"}


def recipe_schema(steps: Mapping[str, Step]) -> Json:
    models: list[type[Options]] = [RecipeFile, StepEntry, *(step.options for step in steps.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    recipe, entry = definitions.pop("RecipeFile"), definitions["StepEntry"]
    _take_numbers_as_text([recipe, definitions])
    for definition in definitions.values():
        # An heir may name only what it changes.
        definition.pop("required", None)
        for name, field in definition.get("properties", {}).items():
            definition["properties"][name] = _or_variable(field)
    # Plugins add steps, so the known names are offered but not enforced.
    entry["properties"]["uses"]["anyOf"] = [{"enum": list(steps)}, {"type": "string"}]
    entry["allOf"] = [
        {
            "if": {"properties": {"uses": {"const": name}}, "required": ["uses"]},
            "then": {"properties": {"with": _or_variable(references[step.options, "validation"])}},
        }
        for name, step in steps.items()
    ]
    recipe["properties"]["steps"]["items"] = {"$ref": "#/$defs/StepEntry"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **recipe,
        "title": "onnx-recipe-engine recipe",
        "$defs": definitions,
    }


def _take_numbers_as_text(part: Any) -> None:
    """As a run does: where free text is wanted, an unquoted 1.17 is what was typed."""
    if isinstance(part, dict) and part.get("type") == "string" and not {"enum", "const"} & part.keys():
        part["type"] = ["string", "number"]
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _take_numbers_as_text(inner)


def _or_variable(field: dict[str, Any]) -> Json:
    about: Json = {key: field.pop(key) for key in ("title", "description", "default") if key in field}
    return {**about, "anyOf": [*field.get("anyOf", [field]), _VARIABLE]}
