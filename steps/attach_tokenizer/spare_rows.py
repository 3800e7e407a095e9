"""Tells a vocabulary that is cut short from a small one over an embedding that was made too large."""

import numpy as np

from engine import StepError
from steps.artifacts import OnnxModel
from steps.model.tensor import Array
from steps.onnx import store
from steps.text.source import SourceTokenizer

_SAMPLED_ROWS = 512
# Noise has 1. The [unused] rows of BERT, MiniLM and MPNet have up to 1.25, and their words 2 or more.
_MOST_LIKENESS_OF_NOISE = 1.5


def refuse_cut_vocabulary(
    model: OnnxModel, source: SourceTokenizer, own: SourceTokenizer | None, option: str | None
) -> None:
    rows = model.info.encoder.vocab_size or 0
    problem = source.cut_short(rows)
    if problem and (
        (own and not own.cut_short(rows)) or not _were_never_used(model, source.vocab_size, rows)
    ):
        raise StepError(
            problem,
            hint="The file is cut short, or is another model's. If the model never used the other rows, "
            "save the tokenizer as tokenizer.json, or give each row a line with an unused token.",
            option=option,
        )


def _were_never_used(model: OnnxModel, first: int, rows: int) -> bool:
    """Training makes the rows of like words alike. Rows that no text reached stay as they began: noise."""
    weights = (value.const_value for value in store.read_core(model).graph.initializers.values())
    tables = [each.numpy() for each in weights if each and len(each.shape) == 2 and each.shape[0] == rows]
    sample = np.unique(np.linspace(first, rows - 1, _SAMPLED_ROWS).astype(int))
    return bool(tables) and all(_likeness(table[sample]) < _MOST_LIKENESS_OF_NOISE for table in tables)


def _likeness(rows: Array) -> float:
    """The mean squared cosine of two rows about their mean, times their width."""
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    cosines = (units @ units.T)[np.triu_indices(len(rows), 1)]
    return float(np.mean(cosines**2) * rows.shape[1])
