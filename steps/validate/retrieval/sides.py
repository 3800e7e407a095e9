"""Settles how queries and documents are read, of which the model itself may read only one."""

from typing import NamedTuple

from engine import StepError
from steps.artifacts import ModelInfo, OnnxModel, TextInput
from steps.files.collection import Collection
from steps.samples.batches import USUAL_MAX_LENGTH, tokenizer_of
from steps.tasks import task_named
from steps.text.chat import chat_wording, is_chat
from steps.text.feeds import length_limits

# As sentence-transformers' encode_query and encode_document look for them.
_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}


class Sides(NamedTuple):
    query: TextInput
    document: TextInput


def sides_of(model: OnnxModel, data: Collection) -> Sides:
    """Each is the model's own setup, or that which attach_tokenizer would give its core for that side."""
    prompts = _prompts(model.info, data)
    sides = Sides(*(_side(model, role, prompts[role], getattr(data, f"{role}_length")) for role in prompts))
    if (own := model.info.text) and (own.prompt or own.side) and own not in sides:
        raise StepError(
            f"the model adds the prompt {own.prompt!r}, which data gives to neither queries nor documents",
            hint="Make data's `query_prompt` and `document_prompt` those of your two attach_tokenizer steps.",
            option="data",
        )
    return sides


def pair_setup(model: OnnxModel) -> TextInput:
    """A reranker's."""
    info = model.info
    return info.text or _with_prompt(
        model, _plain(model, pairs=True), info.default_prompt or info.prompt or ""
    )


def _prompts(info: ModelInfo, data: Collection) -> dict[str, str]:
    default = info.default_prompt or info.prompt or ""
    known = {
        role: next((info.prompts[name] for name in names if name in info.prompts), default)
        for role, names in _PROMPT_NAMES.items()
    }
    given = {"query": data.query_prompt, "document": data.document_prompt}
    stated = {role: prompt for role, prompt in given.items() if prompt is not None}
    own = info.text.prompt if info.text else ""
    if not own or own in known.values() or len(stated) == len(known):
        return known | stated
    if stated and own not in stated.values():
        return dict.fromkeys(known, own) | stated
    raise StepError(
        f"the model adds the prompt {own!r}, and the source does not say what the other side gets",
        hint='Name both in data, as in {path: ..., query_prompt: "query: ", document_prompt: "passage: "}. '
        'Write "" for none.',
        option="data",
    )


def _side(model: OnnxModel, role: str, prompt: str, length: int | None) -> TextInput:
    info, own = model.info, model.info.text
    side = next((each for each in info.sides if each.name == role), None)
    if own and (own.prompt, own.side) == (prompt, side):
        if length not in (None, own.max_length):
            message = f"{role}_length is {length}, but this model cuts each {role} at {own.max_length} tokens"
            raise StepError(message, hint="Remove it, or set attach_tokenizer's `max_length`.", option="data")
        return own
    # A model for queries is often cut short, which says nothing of the documents.
    base = _plain(model, pairs=False) if own is None or own.prompt or own.side else own
    length = length or (side and side.max_length) or base.max_length
    for origin, limit in length_limits(info).items():
        if length > limit:
            message = f"{role}_length is {length}, but {origin} holds {limit} tokens"
            raise StepError(message, hint=f"Set it to {limit} or less.", option="data")
    return _with_prompt(model, base.model_copy(update={"max_length": length, "side": side}), prompt)


def _plain(model: OnnxModel, *, pairs: bool) -> TextInput:
    info = model.info
    limits = task_named(info.task).text_limits(info, tokenizer_of(model))
    return TextInput(
        max_length=min(limits.values(), default=info.text.max_length if info.text else USUAL_MAX_LENGTH),
        pairs=pairs,
        special_tokens=info.text.special_tokens if info.text else {},
    )


def _with_prompt(model: OnnxModel, text: TextInput, prompt: str) -> TextInput:
    folder = model.tokenizer_folder
    is_worded = is_chat(folder, is_reranker=task_named(model.info.task).always_pairs)
    template = chat_wording(folder, prompt, pairs=text.pairs) if is_worded else []
    return text.model_copy(update={"prompt": prompt, "template": template})
