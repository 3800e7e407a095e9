"""Batches of texts, with the source tokenizer's tensors for them."""

import numpy as np

from steps.artifacts import ModelInfo
from steps.samples import Texts
from steps.tasks import task_named
from steps.text.feeds import fixed_length, token_feeds
from steps.text.source import SourceTokenizer, Tokens
from steps.validate.inputs.batches import Batch, Batches, filled, plan_batches, with_probes


def text_batches(data: Texts, tokenizer: SourceTokenizer, info: ModelInfo, max_length: int) -> Batches:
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
        compared = task_named(info.task).compared(tokens, tokenizer)
        padding = (fixed_length(info) or compared.shape[1]) - compared.shape[1]
        return Batch(rows, token_feeds(info, tokens), texts, np.pad(compared, ((0, 0), (0, padding))))

    lengths = [encode(columns([row])).ids.shape[1] for row in range(len(data.texts))]
    batches = plan_batches(lengths, make, info)
    probes = batches.together.rows
    if len(probes) > 1 and len({lengths[row] for row in probes}) == 1:
        return with_probes(batches.main, [*probes[:-1], stub], make)
    return batches
