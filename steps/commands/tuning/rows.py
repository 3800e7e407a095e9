"""The rows that a candidate is timed on, which are those that its `validate` was given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from engine import PinContext
from steps.artifacts import OnnxModel
from steps.commands.tuning.trials import Trial
from steps.files.collection import Collection
from steps.measure.saved import read_saved
from steps.model.tensor import Tensors
from steps.samples import Arrays, Texts, builtin_texts, generated_feeds, read_data, takes_pairs
from steps.samples.batches import (
    USUAL_MAX_LENGTH,
    TextBatcher,
    reads_text,
    row_count,
    take_rows,
    tokenizer_of,
)
from steps.samples.beir import sample_texts
from steps.sources.fetch.hub_data import fetched
from steps.text.feeds import fixed_length
from steps.validate.retrieval.sides import sides_of

_GENERATED = (32, 32)


def rows_of(trial: Trial, context: PinContext) -> Texts | Arrays:
    model, options = trial.model, trial.candidate.validation
    assert model is not None
    info, data = model.info, fetched(options.data, trial.outcome.pins.get(trial.candidate.judge), context)
    if isinstance(options.reference, Path):
        return read_saved(options.reference, model, lambda _: None).data
    if isinstance(data, Collection):
        return own_side(model, data)
    if data:
        return read_data(data, info, option="data")
    if reads_text(model):
        return builtin_texts("validation", info)
    return Arrays(next(iter(generated_feeds(info, [_GENERATED], seed=0))))


def own_side(model: OnnxModel, data: Collection) -> Texts:
    """A model for queries alone will never meet a document, which is many times as long."""
    if (is_reranker := takes_pairs(model.info)) or model.info.text is None:
        return sample_texts(data, pairs=is_reranker)
    sides = sides_of(model, data)
    left_out = {role for role, setup in sides._asdict().items() if setup != model.info.text}
    return sample_texts(data, pairs=False, without=left_out.pop() if len(left_out) == 1 else None)


def feeder(model: OnnxModel, data: Texts | Arrays) -> tuple[int, Callable[[list[int]], Tensors]]:
    """How many rows there are, and what makes a batch of some."""
    info = model.info

    def typed(feeds: Tensors) -> Tensors:
        return {spec.name: feeds[spec.name].astype(spec.dtype, copy=False) for spec in info.inputs}

    if isinstance(data, Arrays):
        return row_count(data.feeds), lambda rows: typed(take_rows(data.feeds, rows, info))
    if info.text:
        given: dict[str, Any] = {"text": data.texts, "text_pair": data.pairs}
        columns = {name: np.array(column, dtype=object) for name, column in given.items() if column}
        return len(data.texts), lambda rows: {name: column[rows] for name, column in columns.items()}
    limit = fixed_length(info) or info.encoder.max_length or USUAL_MAX_LENGTH
    batcher = TextBatcher(info, tokenizer_of(model), limit)
    return len(data.texts), lambda rows: typed(batcher.batch(data, rows).feeds)
