"""Asks an information extraction model for each name of a schema, as UIE was trained to be asked."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from engine import Json
from steps.tasks.parts.spans import prompt_for

Schema = list[tuple[str, "Schema"]]
"""Each name, with what is to be asked about the spans that it finds."""


def read_schema(given: Any) -> Schema:
    """A name, a mapping from names to the schemas of their relations, or a list of those."""
    if isinstance(given, list | tuple) and given:
        return [entry for item in given for entry in read_schema(item)]
    if isinstance(given, dict) and given:
        return [(name, read_schema(inner)) for key, inner in given.items() for name, _ in read_schema(key)]
    if not isinstance(given, str) or not given.strip():
        raise ValueError(f"a schema is made of names, lists and mappings, and {given!r} is no name")
    if re.search(r"\[.*\]$", given):
        raise ValueError(f"{given!r} asks for a choice among labels, and only spans of the text are found")
    return [(given, [])]


def spans_for(
    schema: Schema, texts: Sequence[str], ask: Callable[[list[str], list[str]], list[Json]]
) -> list[Json]:
    """`ask` answers prompts, each about its text."""
    found: list[Json] = [{"text": text, "spans": []} for text in texts]
    pending = [(each, each["spans"], "", entry) for each in found for entry in schema]
    while pending:
        asked, pending = pending, []
        prompts = [prompt_for(subject, name) for _, _, subject, (name, _) in asked]
        answers = ask(prompts, [each["text"] for each, *_ in asked])
        for (each, spans, _, (name, relations)), answer in zip(asked, answers, strict=True):
            if "spans" not in answer:
                raise ValueError("a schema needs a model for information extraction that gives spans")
            each["truncated"] = each.get("truncated", False) or answer["truncated"]
            for span in answer["spans"]:
                spans.append({"label": name, **span, **({"relations": []} if relations else {})})
                pending += [(each, spans[-1]["relations"], span["text"], entry) for entry in relations]
    return found
