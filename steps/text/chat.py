"""Finds what a chat template puts around a row's texts, by rendering it once in Jinja's sandbox."""

import json
import re
from pathlib import Path
from typing import Any, NoReturn

from engine import Json, StepError
from steps.files.text_files import read_json, read_text
from steps.text.files import CHAT_FILE, CONFIG_FILE, SENTENCE_FILE
from steps.text.keys import sentence_values
from steps.text.settings import read_settings
from steps.text.source import worded

_WAY_OUT = "Give attach_tokenizer the wording as `template`."
# A template that strips, cuts or tests its texts does not treat all of these alike.
_PROBES = (("\ue000", "\ue001"), (" A b\n", '\n<C> "d" '), ("", ""), ("long " * 4000, "text " * 4000))
_STRUCTURED = re.compile(r"content\[0\]|\.type|['\"]type['\"]|message\.content\[")
_NOT_FOLLOWED = ("chat_template", "continue_final_message", "max_length", "restore_suffix", "truncation")


def is_chat(folder: Path, *, is_reranker: bool) -> bool:
    """Whether sentence-transformers puts this model's texts into its chat template."""
    if stated := sentence_values(folder):
        return "message" in (stated.get("modality_config") or {})
    return is_reranker and _template(folder) is not None


def chat_wording(folder: Path, prompt: str, *, pairs: bool) -> list[str]:
    """What stands before, between and after the texts."""
    roles = ("query", "document") if pairs else ("user",)
    marked, *others = _rendered(folder, prompt, roles)
    parts = re.split(f"([{''.join(_PROBES[0])}])", marked)
    wording = parts[::2]
    if tuple(parts[1::2]) != _PROBES[0][: len(roles)]:
        shown = " and then of the role ".join(roles)
        raise StepError(
            f"the chat template does not show the message of the role {shown}, once", hint=_WAY_OUT
        )
    if others != [worded(wording, texts[: len(roles)]) for texts in _PROBES[1:]]:
        raise StepError("the chat template changes its texts, or depends on them", hint=_WAY_OUT)
    return wording


def _config(folder: Path) -> Json:
    return read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).is_file() else {}


def _template(folder: Path) -> Any:
    return (
        read_text(folder / CHAT_FILE)
        if (folder / CHAT_FILE).is_file()
        else _config(folder).get("chat_template")
    )


def _rendered(folder: Path, prompt: str, roles: tuple[str, ...]) -> list[str]:
    """For each of the probes."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    source, stated = _template(folder), sentence_values(folder)
    arguments = (stated.get("processing_kwargs") or {}).get("chat_template") or {}
    if not isinstance(source, str):
        raise StepError(
            f"the model's texts go into a chat template, but it has no {CHAT_FILE}", hint=_WAY_OUT
        )
    if refused := [key for key in _NOT_FOLLOWED if key in arguments]:
        raise StepError(
            f"{SENTENCE_FILE} gives the chat template {refused[0]}, which is not implemented", hint=_WAY_OUT
        )
    named = {role: token.content for role, token in read_settings(folder).named.items()}
    variables = {"add_generation_prompt": False, "tools": None, "documents": None, **named, **arguments}
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    try:
        form = (stated.get("modality_config") or {}).get("message", {}).get("format")
        is_structured = form == "structured" if form else _STRUCTURED.search(source)
        template = environment.from_string(source, {"raise_exception": _raise})

        def render(texts: tuple[str, ...]) -> str:
            said = [*[("system", prompt)] * bool(prompt), *zip(roles, texts, strict=False)]
            messages = [
                {"role": role, "content": [{"type": "text", "text": text}] if is_structured else text}
                for role, text in said
            ]
            return template.render(variables | {"messages": messages})

        return list(map(render, _PROBES))
    except Exception as error:  # A template may raise anything.
        raise StepError(f"the chat template cannot be rendered: {str(error)[:200]}", hint=_WAY_OUT) from None


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
