"""Refuses what the graph cannot reproduce."""

import json

from engine import Json, StepError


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
