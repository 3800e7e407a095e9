"""Describes steps and their options, for `engine steps` and the manual."""

import inspect
import json
from dataclasses import dataclass
from typing import Any

from engine.api.findings import Json
from engine.api.step import Kinds, Step

_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
_FORMATS = {"path": "path", "location": "path or address"}


@dataclass(frozen=True)
class OptionReference:
    name: str
    values: str
    default: str
    description: str
    example: str | None


def takes(step: Step) -> str:
    if len(step.inputs) > 1:
        return "; ".join(f"{name}: {_nouns(kinds)}" for name, kinds in step.inputs.items())
    return next(map(_nouns, step.inputs.values()), "nothing")


def gives(step: Step) -> str:
    return _nouns(step.output)


def options_of(step: Step) -> list[OptionReference]:
    schema = step.options.model_json_schema()
    references = []
    for name, field in step.options.model_fields.items():
        described = schema["properties"][field.alias or name]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        default = described.get("default", default)
        written = "" if default in (None, {}, [], ()) else _yaml(default)
        references.append(
            OptionReference(
                name=field.alias or name,
                values=_values(described, schema.get("$defs", {})),
                default="required" if field.is_required() else written,
                description=" ".join(inspect.cleandoc(field.description or "").split()),
                example=_yaml(field.examples[0]) if field.examples else None,
            )
        )
    return references


def _nouns(kinds: Kinds) -> str:
    return " or ".join(kind.noun for kind in kinds)


def _values(schema: Json, definitions: Json) -> str:
    if "$ref" in schema:
        return _values(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        members = (_values(member, definitions) for member in schema["anyOf"] if member.get("type") != "null")
        return " or ".join(dict.fromkeys(members))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(_yaml, schema.get("enum", [schema.get("const")])))
    if schema.get("type") == "array":
        inner = _values(schema["items"], definitions) if schema.get("items") else ""
        return f"list of {inner}" if inner else "list"
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "properties" in schema:
        return f"{{{', '.join(schema['properties'])}}}"
    return "mapping" if schema.get("type") == "object" else _TYPES.get(schema.get("type", ""), "any value")


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_yaml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    plain = isinstance(value, str) and value[:1].isalpha() and not set(value) & set(":,[]{}#*")
    return value if plain else json.dumps(value, ensure_ascii=False)
