"""Settles which prompt the model adds, and which is left to its caller."""

from dataclasses import replace
from typing import NamedTuple

from engine import StepError, did_you_mean
from steps.artifacts import ModelInfo, TextInput
from steps.attach_tokenizer.options import AttachTokenizerOptions
from steps.tasks import task_named
from steps.text.source import SourceTokenizer


class Prompts(NamedTuple):
    added: str
    by_caller: str | None = None


def choose_prompt(info: ModelInfo, options: AttachTokenizerOptions) -> Prompts:
    option = "prompt" if options.prompt_name is None else "prompt_name"
    chosen = options.prompt if options.prompt_name is None else _named(info, options.prompt_name)
    if options.prompt_by_caller or (info.prompt and not info.default_prompt):
        return _by_caller(info, option if chosen is not None else None)
    if chosen and task_named(info.task).by_token:
        raise StepError(
            f"`{option}` does not apply to {info.task}, whose outputs are read beside the text's own tokens",
            hint="Remove it, and put the prompt into the texts.",
            option=option,
        )
    return Prompts((info.default_prompt or "") if chosen is None else chosen)


def check_room(source: SourceTokenizer, text: TextInput) -> None:
    if text.prompt and text.stride is not None and not text.pairs:
        raise StepError(
            f"with stride, only the first window of a text would have the prompt {text.prompt!r}",
            hint='Leave stride out and divide long texts yourself, or set `prompt: ""`.',
            option="stride",
        )
    if not (text.prompt or text.template or text.side):
        return
    unfilled, added = replace(source, filler=None), "template" if text.template else "prompt"
    taken = unfilled.encode([""], [""] if text.pairs else None, max_length=2**31).ids.shape[1]
    if taken + text.pairs >= text.max_length:
        raise StepError(
            f"the {added} and the special tokens take {taken} of {text.max_length} tokens, "
            "which leaves no room for text",
            hint="Shorten it, or raise `max_length`.",
        )


def _named(info: ModelInfo, name: str) -> str:
    if name not in info.prompts:
        raise StepError(
            f'the source has no prompt named "{name}"',
            hint=did_you_mean(name, info.prompts) if info.prompts else "It names none. Use `prompt`.",
            option="prompt_name",
        )
    return info.prompts[name]


def _by_caller(info: ModelInfo, rival: str | None) -> Prompts:
    prompt = info.prompt or info.default_prompt
    if rival:
        raise StepError(
            f"export's `prompt_by_caller` leaves the prompt to you, but `{rival}` has the model add one",
            hint="Remove one of the two.",
            option=rival,
        )
    if not prompt:
        raise StepError(
            "`prompt_by_caller` does not apply: the source has no default prompt",
            hint="Remove it.",
            option="prompt_by_caller",
        )
    if any(spec.role == "output_mask" for spec in info.inputs):
        raise StepError(
            "this model does not pool its prompt (include_prompt: false), so it must add it itself",
            hint="Remove `prompt_by_caller`.",
        )
    return Prompts("", prompt)
