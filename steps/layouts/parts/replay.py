"""What the consumers that tokenize for themselves do with a graph and a tokenizer.json."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from steps.layouts.parts.layout import Consumer
from steps.layouts.parts.tokenizer import ConsumerTokenizer
from steps.model.functions import activate
from steps.model.tensor import Array, Tensors
from steps.onnx.session import open_session, run_session


def replay(
    graph: Path,
    tokenizer: Path,
    fed: Collection[str],
    *,
    pools: bool,
    normalizes: bool = False,
    sigmoid: bool = False,
) -> Consumer:
    """It offers the graph the inputs in `fed`. With `pools`, it averages the first output."""
    session, theirs = open_session(graph, quiet=True), ConsumerTokenizer(tokenizer)
    names = [value.name for value in session.get_inputs() if value.name in fed]

    def answer(texts: Tensors) -> Tensors:
        pairs = texts["text_pair"].tolist() if "text_pair" in texts else None
        tokens = theirs.encode(texts["text"].tolist(), pairs)
        outputs = run_session(session, {name: tokens[name] for name in names})
        if "logits" in outputs and pairs:
            logit = outputs["logits"][:, 0]
            outputs["scores"] = activate(logit, "sigmoid") if sigmoid else logit
        if not pools:
            return outputs
        return {"embedding": _pooled(next(iter(outputs.values())), tokens["attention_mask"], normalizes)}

    return answer


def _pooled(vectors: Array, mask: Array, normalizes: bool) -> Array:
    mean = (vectors * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
    return np.asarray(mean / np.linalg.norm(mean, axis=1, keepdims=True) if normalizes else mean)
