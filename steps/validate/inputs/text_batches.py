"""Batches of texts, with the source tokenizer's tensors for them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.samples import Texts
from steps.text.feeds import fixed_length, token_feeds
from steps.text.source import SourceTokenizer, Tokens
from steps.validate.inputs.batches import Batch, Batches, filled, plan_batches, with_probes

_FILL_MASK_POSITIONS = 3


def text_batches(data: Texts, tokenizer: SourceTokenizer, info: ModelInfo, max_length: int) -> Batches:
    mask_token = _mask_token(tokenizer)
    given = {"text": data.texts, "text_pair": data.pairs}
    # A short row after the last, so that padding is tried even if all the texts are of one length.
    stub = len(data.texts)
    table = {name: [*column, column[0][:1]] for name, column in given.items() if column}

    def columns(rows: list[int]) -> dict[str, list[str]]:
        return {name: [column[row] for row in rows] for name, column in table.items()}

    def encode(texts: dict[str, list[str]]) -> Tokens:
        return tokenizer.encode(texts["text"], texts.get("text_pair"), max_length=max_length)

    def make(rows: list[int]) -> Batch:
        texts = columns(filled(rows, info))
        tokens = encode(texts)
        compared = tokens.mask.astype(bool)
        if info.task == "fill-mask":
            compared = _spread(compared) | (tokens.ids == (mask_token[1] if mask_token else -1))
        padding = (fixed_length(info) or compared.shape[1]) - compared.shape[1]
        return Batch(rows, token_feeds(info, tokens), texts, np.pad(compared, ((0, 0), (0, padding))))

    lengths = [encode(columns([row])).ids.shape[1] for row in range(len(data.texts))]
    batches = plan_batches(lengths, make, info)
    probes = batches.together.rows
    if len(probes) > 1 and len({lengths[row] for row in probes}) == 1:
        return with_probes(batches.main, [*probes[:-1], stub], make)
    return batches


def with_masks(data: Texts, tokenizer: SourceTokenizer) -> Texts:
    """Hide the middle word of each text, so that a fill-mask model has something to predict."""
    if (mask_token := _mask_token(tokenizer)) is None:
        return data
    texts = []
    for text in data.texts:
        words = text.split(" ")
        if len(words) > 1:
            words[len(words) // 2] = mask_token[0]
        texts.append(" ".join(words))
    return replace(data, texts=texts)


def _mask_token(tokenizer: SourceTokenizer) -> tuple[str, int] | None:
    added = [(token["content"], token["id"]) for token in tokenizer.spec["added_tokens"]]
    return next((token for token in added if token[0].lower() in ("[mask]", "<mask>")), None)


def _spread(real: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A few positions of each row: logits over the vocabulary for all of them would take gigabytes."""
    chosen = np.zeros_like(real)
    places = np.linspace(0, real.sum(axis=1) - 1, _FILL_MASK_POSITIONS, axis=1).astype(int)
    np.put_along_axis(chosen, places, True, axis=1)
    return chosen
