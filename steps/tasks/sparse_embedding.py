"""A weight for every word of the vocabulary, of which most are 0, as SPLADE gives them."""

import math
from typing import Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from engine import Json, StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.files.text_files import typed
from steps.model.encoder import Linear, WordWeights
from steps.model.tensor import Tensor
from steps.tasks.parts.reading import Reading, Row
from steps.tasks.parts.scores import similarity_metrics
from steps.tasks.parts.sentence import refuse_modules
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.keys import OF_A_HEAD, refuse_other_embeddings

_MOST_PARTS = 64
_SHOWN = 8
_WAY_OUT = "Export with `task: fill-mask`, and pool the logits yourself."


class _SpladePooling(BaseModel, extra="forbid"):
    pooling_strategy: Literal["max", "sum"] = "max"
    activation_function: Literal["relu", "log1p_relu"] = "relu"
    width: int | None = Field(
        None, validation_alias=AliasChoices("embedding_dimension", "word_embedding_dimension")
    )
    chunk_size: int | None = None


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    modules, settings = checkpoint.contents.sentence_modules, checkpoint.contents.sentence_settings
    has_module = [module.kind for module in modules[:1]] == ["SpladePooling"]
    refuse_modules(modules[has_module:], "of a sparse model comes one SpladePooling")
    refuse_other_embeddings(checkpoint.folder / "tokenizer", _WAY_OUT, OF_A_HEAD)
    if most := settings.of_tasks.get("max_active_dims"):
        raise StepError(
            f"config_sentence_transformers.json has max_active_dims: {most}, which is not implemented",
            hint="Remove the key, and keep the largest weights yourself.",
        )
    pooling = typed(_SpladePooling, modules[0].config if has_module else {}, "the SpladePooling module")
    neck, logarithms = checkpoint.family.words(checkpoint), 1 + (pooling.activation_function == "log1p_relu")
    return {
        "embedding": (*neck, WordWeights(_decoder_parts(checkpoint), pooling.pooling_strategy, logarithms))
    }


def _decoder_parts(checkpoint: OpenCheckpoint) -> tuple[Linear, ...]:
    """Narrower than a feed-forward layer, so that they need no more memory than the encoder does."""
    table, bias = checkpoint.output_table(), checkpoint.bias("word_head")
    words, hidden = table.shape
    width = max(2 * hidden, math.ceil(words / _MOST_PARTS), 1)

    def part(start: int) -> Linear:
        name, own, count = f"decoder.{start // width}", slice(start, start + width), min(width, words - start)
        weight = Tensor(name, (hidden, count), lambda: np.ascontiguousarray(table.array[own].T))
        return Linear(name, weight, bias and Tensor(f"{name}.bias", (count,), lambda: bias.array[own]))

    return tuple(map(part, range(0, words, width)))


def _decode(model: Reading, row: Row) -> Json:
    weights = row.outputs["embedding"]
    active = [index for index in np.argsort(-weights, kind="stable").tolist() if weights[index] > 0]
    tokens = [{"id": index, "token": model.word(index), "weight": float(weights[index])} for index in active]
    return {"embedding": weights.tolist(), "tokens": tokens}


def _show(_model: Reading, answer: Json) -> list[str]:
    tokens = answer["tokens"]
    first = ", ".join(f"{each['token']} ({each['weight']:.2f})" for each in tokens[:_SHOWN])
    return [f"{len(tokens)} tokens: {first}{', ...' * (len(tokens) > _SHOWN)}"]


TASK = Task(
    head=_head,
    claims=lambda contents: (
        contents.sentence_settings.model_type == "SparseEncoder" or contents.has_module("SpladePooling")
    ),
    is_specialised=True,
    outputs=("embedding",),
    hub_tag="feature-extraction",
    needs_vocabulary=True,
    embeds=True,
    own_limits=lambda source: {"sentence_bert_config.json": source.sentence_max_length},
    word=lambda tokenizer, index: tokenizer.names.get(index, ""),
    decode=_decode,
    show=_show,
    metrics=similarity_metrics,
)
