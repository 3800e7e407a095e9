"""A package's section of a release's README.md."""

import json

from engine import Json, escape_markdown


def package_card(entry: Json, usage: list[str]) -> str:
    facts = ", ".join(filter(None, [entry["task"], entry["precision"]]))
    parts = [f"{facts}, in the `{entry['package']}` layout."]
    if length := entry.get("max_length"):
        parts.append(f"It cuts each row to {length} tokens.")
    for key, advice in (("prompt", "Put {} before"), ("added_prompt", "It puts {} before")):
        if prompt := entry.get(key):
            quoted = escape_markdown(json.dumps(prompt, ensure_ascii=False))
            parts.append(f"{advice.format(quoted)} every text, or before the first of a pair.")
    if overrides := entry["overrides"]:
        parts.append(escape_markdown(f"The recipe overrides the source, with {'; '.join(overrides)}."))
    if license := entry["license"]:
        parts.append(f"The source's licence is {escape_markdown(license)}.")
    checks = [
        f"Made from a model that was validated against {each['reference']}. {each['scope']}"
        for each in entry["validations"]
    ]
    unchecked = "Not validated: no `validate` step compared its model with a reference."
    return "\n\n".join(
        ["## `{stem}/`", "\n".join(parts), *usage, *(map(escape_markdown, checks) if checks else [unchecked])]
    )
