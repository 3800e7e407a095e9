"""Shows what a recipe overrides of its checkpoint. validate's reference gets those settings too."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from engine import Json, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.checkpoint.config import Config
from steps.checkpoint.resolve import resolve
from steps.checkpoint.store import read_stated
from steps.measure.movement import how_far
from steps.model.encoder import Encoder
from steps.model.evaluate import evaluate
from steps.model.tensor import Tensors
from steps.samples import builtin_texts, generated_feeds
from steps.samples.batches import TextBatcher
from steps.sources.encoder.plan import ModelPlan, open_checkpoint, plan_model
from steps.text import load_tokenizer

_ROWS, _LENGTH = 16, 48
_SHOWN_CHARACTERS = 60


def overrides(folder: Path, plan: ModelPlan, asked: Json, note: Callable[[str], None]) -> list[str]:
    """`plan` is what the options `asked` gave. Notes each override, and how far they move the answers."""
    used = open_checkpoint(folder, lambda _: None)
    resolve(used)
    if (values := read_stated(folder)) is None:
        return []
    stated = Config(values, used.family, used.config.name)
    own_head: Json = {"task": plan.info.task}
    if used.contents.sentence_modules:
        own_head |= {"pooling": None, "normalize": None}
    own_head |= {"output_precision": None}
    own = None
    with suppress(StepError):
        own = plan_model(folder, lambda _: None, **asked | own_head, config=stated)
    found = [
        f"{key}: {_shown(used.config.values.get(key))} in place of {_shown(value)}"
        for key in dict.fromkeys(map(used.config.spelling, used.family.keys))
        | dict.fromkeys(used.family.unsupported)
        if (value := stated.values.get(key)) != used.config.values.get(key) and (own or value is not None)
    ]
    for name in ("pooling", "normalize"):
        if own and (value := getattr(own.info, name)) != getattr(plan.info, name):
            found.append(f"{name}: {_shown(getattr(plan.info, name))} in place of {_shown(value)}")
    if found:
        effect = "The checkpoint cannot be built as it is, so there is nothing to compare with"
        if own and stated.values.get("model_type") == used.config.values.get("model_type"):
            rows, what = _rows(folder, max(plan.info, own.info, key=lambda info: len(info.inputs)))
            unrounded = plan_model(folder, lambda _: None, **asked | {"output_precision": None})
            before, after = (_answers(each.encoder, rows) for each in (own, unrounded))
            info = unrounded.info.model_copy(update={"reference": plan.info.reference})
            effect = f"On {what}, against the checkpoint as it is, {how_far(before, after, info)}"
        note(f"The recipe overrides the checkpoint, with {'; '.join(found)}. {effect}.")
    return found


def _rows(folder: Path, info: ModelInfo) -> tuple[list[Tensors], str]:
    length = min(_LENGTH, info.encoder.max_length or _LENGTH)
    try:
        batcher, texts = (
            TextBatcher(info, load_tokenizer(OnnxModel(folder).tokenizer_folder), length),
            builtin_texts("validation", info),
        )
        return [batcher.batch(texts, [row]).feeds for row in range(_ROWS)], f"{_ROWS} built-in texts"
    except StepError:  # It has no tokenizer, or the step that needs one will say what is wrong with it.
        return generated_feeds(info, [(1, length)] * _ROWS), f"{_ROWS} rows of random tokens"


def _answers(encoder: Encoder, rows: list[Tensors]) -> list[Tensors]:
    return [{name: output[0] for name, output in evaluate(encoder, feeds).items()} for feeds in rows]


def _shown(value: object) -> str:
    text = "none" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
