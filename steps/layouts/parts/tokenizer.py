"""The tokenizer for consumers that tokenize for themselves, held to the one that was validated."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer, Truncation

from engine import Json
from steps.artifacts import OnnxModel
from steps.files.text_files import read_json, read_text
from steps.layouts.parts.layout import Job, write_json
from steps.layouts.parts.tokenizer_json import first_format
from steps.model.tensor import Tensors
from steps.samples import Texts, builtin_texts
from steps.samples.batches import tokenizer_of
from steps.tasks import task_named
from steps.text.chat import is_chat
from steps.text.files import has_tokenizer
from steps.text.hard_texts import hard_texts
from steps.text.source import SourceTokenizer

TOKENIZER = "tokenizer.json"
_SHOWN_CHARACTERS = 60


class TextSetup(NamedTuple):
    source: SourceTokenizer
    max_length: int
    callers_prompt: str | None
    """The recipe leaves it to the caller. The package itself adds `source.prompt`."""

    @property
    def facts(self) -> Json:
        return {
            "max_length": self.max_length,
            "prompt": self.callers_prompt,
            "added_prompt": self.source.prompt or None,
        }


def text_setup(job: Job) -> TextSetup:
    """As `attach_tokenizer` settled it, or would have by default."""
    model, text = job.model, job.model.info.text
    if not has_tokenizer(model.tokenizer_folder):
        raise job.refuse("needs the model's tokenizer, and it has none", "Name one with `tokenizer` in load.")
    if text and text.stride is not None:
        raise job.refuse(
            "cannot keep `stride`: its consumers would cut a long text, and not split it into windows",
            "Package a model without it, or use `layout: triton`.",
        )
    if (text and text.template) or is_chat(
        model.tokenizer_folder, is_reranker=task_named(model.info.task).always_pairs
    ):
        raise job.refuse("cannot keep the template that this model's texts go into", "Use `layout: triton`.")
    source = tokenizer_of(model)
    length = text.max_length if text else _usual_length(model, source)
    if length is None:
        raise job.refuse(
            "must state how many tokens the model takes, and nothing says so",
            "Put attach_tokenizer before it, with `max_length`.",
        )
    if text and text.exposed:
        names = ", ".join(spec.name for spec in text.exposed)
        job.note(f"the package has no outputs {names}: its consumers tokenize for themselves")
    if text is None and model.info.default_prompt:
        return TextSetup(replace(source, prompt=model.info.default_prompt), length, None)
    return TextSetup(source, length, model.info.prompt)


def write_tokenizer(job: Job, setup: TextSetup, folder: Path) -> Json:
    """Returns what it wrote."""
    source, prompt = setup.source, setup.source.prompt
    # The space that ends a prompt belongs to the text's first token, if to any.
    prompt_ids = source.compiled.encode(prompt.rstrip(" "), add_special_tokens=False).ids if prompt else []
    written = first_format(source, job.model.tokenizer_folder, setup.max_length, list(prompt_ids))
    write_json(folder / TOKENIZER, written)
    theirs, usual = ConsumerTokenizer(folder / TOKENIZER), builtin_texts("validation", job.model.info)
    if wrong := _differing(theirs, setup, usual):
        what = f"the prompt {prompt!r}" if prompt else "this tokenizer"
        raise job.refuse(
            f"cannot put {what} into a {TOKENIZER}: {_shown(wrong[0])} would get other tokens",
            "Use `layout: triton`, which keeps the tokenizer in the model"
            + (", or leave the prompt to the caller." if prompt else "."),
        )
    hard = hard_texts(source, setup.max_length)
    if wrong := _differing(theirs, setup, Texts(hard, usual.pairs and hard[::-1])):
        job.note(
            f"{TOKENIZER} cannot say all that this tokenizer does: {len(wrong)} of {len(hard)} "
            f"unusual texts get other tokens, such as {_shown(wrong[0])}"
        )
    return written


class ConsumerTokenizer:
    """Knows nothing but a tokenizer.json."""

    def __init__(self, path: Path) -> None:
        stored = read_json(path)
        self._pad_id, cut = stored["padding"]["pad_id"], stored["truncation"]
        self._truncation = Truncation(cut["max_length"], direction=cut["direction"].lower())
        tokenizer = Tokenizer.from_str(read_text(path))
        tokenizer.padding = None
        self._compiled = tokenizer.compile()

    def encode(self, texts: Sequence[str], pairs: Sequence[str] | None) -> Tensors:
        given = list(texts) if pairs is None else list(zip(texts, pairs, strict=True))
        rows = self._compiled.encode_batch(given, truncation=self._truncation)
        longest = max(map(len, rows))

        def padded(values: list[Sequence[int]], filler: int) -> np.ndarray:
            return np.array([[*row, *[filler] * (longest - len(row))] for row in values], np.int64)

        return {
            "input_ids": padded([row.ids for row in rows], self._pad_id),
            "attention_mask": padded([[1] * len(row) for row in rows], 0),
            "token_type_ids": padded([row.type_ids for row in rows], 0),
        }


def _usual_length(model: OnnxModel, source: SourceTokenizer) -> int | None:
    return min(task_named(model.info.task).text_limits(model.info, source).values(), default=None)


def _differing(theirs: ConsumerTokenizer, setup: TextSetup, data: Texts) -> list[str]:
    found = []
    for row, text in enumerate(data.texts):
        pair = [data.pairs[row]] if data.pairs else None
        wanted, given = (
            setup.source.encode([text], pair, max_length=setup.max_length),
            theirs.encode([text], pair),
        )
        real = wanted.mask != 0
        if not np.array_equal(
            [wanted.ids[real], wanted.type_ids[real]], [given["input_ids"][0], given["token_type_ids"][0]]
        ):
            found.append(text)
    return found


def _shown(text: str) -> str:
    return repr(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS)
