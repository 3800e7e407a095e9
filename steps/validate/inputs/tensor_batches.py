"""Batches for a model that is run on tensors: the user's, or generated ones."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.onnx.session import Tensors
from steps.samples import generated_feeds
from steps.text.feeds import fixed_length
from steps.validate.inputs.batches import Batch, Batches, filled, plan_batches, row_count, with_probes

_GENERATED_SHAPES = ((1, 8), (2, 36), (3, 17), (16, 24), (6, 32))
# Not the seed that quantize calibrates with.
_SEED = 1


def array_batches(feeds: Tensors, info: ModelInfo) -> Batches:
    real = _real_tokens(feeds, info)
    lengths = [1] * row_count(feeds) if real is None else _ends(real).tolist()
    return plan_batches(lengths, partial(_take, feeds, info), info)


def generated_batches(info: ModelInfo) -> Batches:
    main, start = [], 0
    for feeds in generated_feeds(info, _GENERATED_SHAPES, seed=_SEED):
        size = row_count(feeds)
        main.append(Batch(list(range(start, start + size)), feeds, compared=_real_tokens(feeds, info)))
        start += size
    last = main[-1]
    return with_probes(main, list(range(last.size)), partial(_take, last.feeds, info))


def _take(feeds: Tensors, info: ModelInfo, rows: list[int]) -> Batch:
    """Those rows of each input that has a batch axis, without the padding that none of them needs."""
    count = row_count(feeds)
    taken = {
        name: feed[filled(rows, info)] if feed.shape[:1] == (count,) else feed for name, feed in feeds.items()
    }
    real = _real_tokens(taken, info)
    if real is not None and fixed_length(info) is None and all(spec.role for spec in info.inputs):
        end = _ends(real).max()
        taken, real = (
            {name: np.ascontiguousarray(feed[:, :end]) for name, feed in taken.items()},
            real[:, :end],
        )
    return Batch(rows, taken, compared=real)


def _real_tokens(feeds: Tensors, info: ModelInfo) -> NDArray[np.bool_] | None:
    """None unless the model takes tokens. Without a mask input, it tells padding by its id."""
    by_role = {spec.role: feeds[spec.name] for spec in info.inputs}
    marks, padding = by_role.get("attention_mask"), 0
    if marks is None:
        marks, padding = by_role.get("input_ids"), info.encoder.pad_id or 0
    if marks is None or marks.ndim < 2 or marks.shape[2:] not in ((), (1,)):
        return None
    return np.not_equal(marks.reshape(marks.shape[:2]), padding)


def _ends(real: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.asarray(real.shape[1] - real[:, ::-1].argmax(axis=1))
