"""Settles what a model does to a text besides its prompt: a template, or the ways of a query or document."""

from collections.abc import Callable
from pathlib import Path

from engine import StepError
from steps.artifacts import ModelInfo, Side
from steps.attach_tokenizer.options import PLACES, AttachTokenizerOptions
from steps.tasks import task_named
from steps.text.chat import chat_wording, is_chat


def with_task(
    info: ModelInfo, options: AttachTokenizerOptions, note: Callable[[str], None]
) -> tuple[AttachTokenizerOptions, Side | None]:
    """The options, with what the task implies, and the side that they choose."""
    if task_named(info.task).always_pairs or options.template:
        options = options.model_copy(update={"pairs": True})
    if not info.sides:
        return options, None
    _refuse(options, ("pairs", "stride"), "late interaction")
    sides = {side.name: side for side in info.sides}
    name = options.prompt_name
    if options.prompt is not None:
        prefixes = {side.marker + info.prompts.get(side.name, ""): side.name for side in info.sides}
        name = prefixes.get(options.prompt, "")
    if name is None:
        name = "document"
        note("this is the model for documents; `prompt_name: query` gives that for queries")
    if name not in sides:
        raise StepError(
            "a late-interaction model reads either queries or documents, each in its own way",
            hint="Set `prompt_name` to query or to document.",
            option="prompt_name" if options.prompt_name else "prompt",
        )
    side = sides[name]
    changes = {"prompt": None, "prompt_name": name if name in info.prompts else None}
    return options.model_copy(update=changes | {"max_length": options.max_length or side.max_length}), side


def template_of(info: ModelInfo, folder: Path, prompt: str, options: AttachTokenizerOptions) -> list[str]:
    """`folder` has the tokenizer's files."""
    task = task_named(info.task)
    if options.template:
        before, *rest = PLACES.split(options.template)
        wording = [before + prompt, *rest]
    elif is_chat(folder, is_reranker=task.always_pairs):
        wording = chat_wording(folder, prompt, pairs=options.pairs)
    else:
        return []
    if task.by_token or info.sides:
        raise StepError(
            f"a template does not apply to {info.task}",
            hint="Leave attach_tokenizer out and tokenize in the application.",
        )
    _refuse(options, ("offsets", "stride", "prompt_by_caller"), "a model whose texts go into a template")
    return wording


def _refuse(options: AttachTokenizerOptions, names: tuple[str, ...], kind: str) -> None:
    for name in names:
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise StepError(f"`{name}` does not apply to {kind}", hint="Remove it.", option=name)
