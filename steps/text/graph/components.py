"""Looks into a tokenizer's normaliser and pre-tokenizer, and refuses what the graph cannot reproduce."""

import json

from engine import Json, StepError


def stages(component: Json | None) -> list[Json]:
    """A component's steps in order, with nested sequences unpacked."""
    if not component:
        return []
    if component["type"] != "Sequence":
        return [component]
    members = next(value for value in component.values() if isinstance(value, list))
    return [stage for member in members for stage in stages(member)]


def unsupported(what: str, component: Json | None = None) -> StepError:
    """`what` is a noun phrase; `component` adds its name and settings."""
    if component:
        settings = {key: value for key, value in component.items() if key != "type"}
        what = f"{what} {component['type']}" + (
            f" {json.dumps(settings, ensure_ascii=False)}" if settings else ""
        )
    return StepError(
        f"the graph cannot reproduce {what}",
        hint="Leave attach_tokenizer out and tokenize in the application. "
        "docs/tokenizers.md lists what is supported.",
    )


def no_offsets(what: str) -> StepError:
    return StepError(
        f"the graph cannot give offsets with {what}",
        hint="Leave `offsets` out. `engine infer` finds spans without it.",
        option="offsets",
    )
