"""A score for every word of the vocabulary, at each mask in a text."""

import numpy as np
from numpy.typing import NDArray

from engine import Json
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import Linear
from steps.model.tensor import Tensor
from steps.tasks.parts.decisions import label_of_each_token
from steps.tasks.parts.reading import Reading, Row, softmax
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.sentencepiece import WORD_START
from steps.text.source import SourceTokenizer, Tokens

_MASKS = ("[mask]", "<mask>")
_GUESSES = 5
_COMPARED_POSITIONS = 3


def _mask_token(tokenizer: SourceTokenizer) -> Json:
    """Empty if it has none."""
    added = tokenizer.spec["added_tokens"]
    return next((token for token in added if token["content"].lower() in _MASKS), {})


def _with_mask(text: str, tokenizer: SourceTokenizer) -> str:
    """Hide the middle word, so that there is something to predict."""
    words = text.split(" ")
    if len(words) > 1 and (mask := _mask_token(tokenizer)):
        words[len(words) // 2] = mask["content"]
    return " ".join(words)


def _compared(tokens: Tokens, tokenizer: SourceTokenizer) -> NDArray[np.bool_]:
    """The masks and a few other positions: logits over the vocabulary for all would take gigabytes."""
    chosen = np.equal(tokens.ids, _mask_token(tokenizer).get("id", -1))
    places = np.linspace(0, tokens.mask.sum(axis=1) - 1, _COMPARED_POSITIONS, axis=1).astype(int)
    np.put_along_axis(chosen, places, True, axis=1)
    return chosen


def _word(tokenizer: SourceTokenizer, index: int) -> str:
    word = tokenizer.compiled.decode([index], skip_special_tokens=False).replace(WORD_START, " ").strip()
    # MPNet's vocabulary has BERT's mask too, which is none.
    return "" if word.lower() in _MASKS and index != _mask_token(tokenizer).get("id") else word


def _decode(model: Reading, row: Row) -> Json:
    assert row.ids is not None
    guesses = []
    for position in [at for at, index in enumerate(row.ids.tolist()) if model.word(index).lower() in _MASKS]:
        scores = softmax(row.outputs["logits"][position])
        best = np.argsort(-scores)[:_GUESSES].tolist()
        guesses.append([{"token": model.word(index), "score": float(scores[index])} for index in best])
    return {"masks": guesses}


def _show(model: Reading, answer: Json) -> list[str]:
    rows = [", ".join(f"{each['token']} ({each['score']:.3f})" for each in mask) for mask in answer["masks"]]
    return rows or [
        f"(no {next((word for word in model.words if word.lower() in _MASKS), 'mask')} in this text)"
    ]


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    neck, bias = checkpoint.family.words(checkpoint), checkpoint.bias("word_head")
    rows = checkpoint.output_table()
    weight = Tensor("decoder", rows.shape[::-1], lambda: np.ascontiguousarray(rows.read().T))
    return {"logits": (*neck, Linear("decoder", weight, bias))}


TASK = Task(
    head=_head,
    classes=("ForMaskedLM",),
    is_trained=True,
    is_left_by_pretraining=True,
    outputs=("logits",),
    recognises=lambda shapes, encoder: shapes.get("logits", [])[2:] == [encoder.vocab_size],
    hub_tag="fill-mask",
    precedence=70,
    by_token=True,
    needs_vocabulary=True,
    sample=_with_mask,
    compared=_compared,
    word=_word,
    decode=_decode,
    show=_show,
    decider=label_of_each_token,
)
