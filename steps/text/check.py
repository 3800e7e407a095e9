"""Checks that an attached tokenizer gives exactly the source's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo, OnnxModel
from steps.model.tensor import Tensors
from steps.onnx.join import TOKENS
from steps.onnx.session import open_session, run_session
from steps.text import tokenizer_for
from steps.text.feeds import token_feeds
from steps.text.source import SourceTokenizer
from steps.text.windows import Rows, rows_of

_BATCH = 64
_SHOWN_VALUES = 8
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Difference:
    index: int
    text: str
    pair: str | None
    detail: str

    def __str__(self) -> str:
        texts = (text for text in (self.text, self.pair) if text is not None)
        shown = (repr(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS) for text in texts)
        return f"for {' paired with '.join(shown)}, {self.detail}"


def first_difference(
    model: OnnxModel, texts: Sequence[str], pairs: Sequence[str] | None = None
) -> Difference | None:
    """The first row for which the tokenizer attached to `model` does not feed it what the source's would."""
    assert model.info.text is not None
    source = tokenizer_for(model.tokenizer_folder, model.info.text)
    return compare(model, source, texts, pairs)


def compare(
    model: OnnxModel, source: SourceTokenizer, texts: Sequence[str], pairs: Sequence[str] | None
) -> Difference | None:
    info, session = model.info, open_session(model.tokenizer_graph_path, extensions=True, threads=1)
    assert info.text is not None
    for start in range(0, len(texts), _BATCH):
        batch = slice(start, start + _BATCH)
        feeds = {"text": np.array(texts[batch], object)}
        if pairs is not None:
            feeds["text_pair"] = np.array(pairs[batch], object)
        made = run_session(session, feeds)
        rows = rows_of(source, texts[batch], pairs and pairs[batch], info.text)
        if wrong := _first_wrong(made, rows, info):
            index = start + wrong[0]
            return Difference(index, texts[index], pairs[index] if pairs else None, wrong[1])
    return None


def _first_wrong(made: Tensors, rows: Rows, info: ModelInfo) -> tuple[int, str] | None:
    """Which text of the batch, and how."""
    wanted = token_feeds(info, rows.tokens)
    # A row's wrong length changes every row's padding, so shapes come last.
    for row, index in enumerate(rows.text_index.tolist()):
        for name in wanted:
            if detail := _describe(name, made[name][row : row + 1].ravel(), wanted[name][row].ravel()):
                return index, detail
    for name in wanted:
        if made[name].shape != wanted[name].shape:
            longest = int(rows.text_index[rows.tokens.mask.sum(axis=1).argmax()])
            return longest, f"its batch's {name} has the shape {made[name].shape}, not {wanted[name].shape}"
    owners = {"text_index": rows.text_index, "truncated": np.arange(len(rows.truncated))}
    for role, values in (("text_index", rows.text_index), ("truncated", rows.truncated)):
        for place in np.flatnonzero(made.get(TOKENS + role, values) != values):
            return int(owners[role][place]), f"{role} is not {values[place]}"
    return None


def _describe(name: str, made: NDArray[Any], wanted: NDArray[Any]) -> str | None:
    common = min(len(made), len(wanted))
    wrong = np.flatnonzero(made[:common] != wanted[:common])
    if not len(wrong):
        return None
    part = slice(wrong[0], wrong[0] + _SHOWN_VALUES)
    return f"{name} from position {wrong[0]} is {made[part].tolist()}, not {wanted[part].tolist()}"
