"""The inputs that a model is calibrated on, in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.common.graph.session import Tensors
from steps.common.graph.values import Array
from steps.common.samples import Arrays, Texts, builtin_texts, generated_feeds, read_data
from steps.common.tokenizer import load_tokenizer
from steps.common.tokenizer.feeds import ROLES, fixed_length, role_of, token_feeds
from steps.common.tokenizer.files import has_tokenizer
from steps.common.tokenizer.source import Tokens
from steps.common.user_files.data_file import DataFile

# Statistics have settled long before this, and each row costs a float64 pass.
_MOST_ROWS = 512
_TOKENS_PER_BATCH = 512
_ARRAY_ROWS_PER_BATCH = 8
_USUAL_MAX_LENGTH = 512
_UNUSUAL_SHAPES = ((12, 24),)
_GENERATED_SHAPES = ((4, 8), (16, 32), (4, 128))


@dataclass(frozen=True)
class Batch:
    feeds: Tensors
    mask: Array | None
    """True at real tokens, `[batch, sequence]`. None for a model that has no padding."""

    def real_rows(self, array: Array) -> Array:
        """A tensor as rows along its last axis, without those of padding."""
        if self.mask is not None and array.ndim > 1:
            if array.shape[:-1] == self.mask.shape:
                return array[self.mask]
            if array.shape[:-1] == (self.mask.size,):
                return array[self.mask.ravel()]
        return array.reshape(-1, array.shape[-1] if array.ndim else 1)


@dataclass(frozen=True)
class Samples:
    batches: list[Batch]
    realistic: bool = True


def calibration_samples(model: OnnxModel, file: DataFile | None, context: Context) -> Samples:
    info = model.info
    reads_text = has_tokenizer(model.tokenizer_folder) and all(role_of(spec) in ROLES for spec in info.inputs)
    if file is None and not reads_text:
        context.note(
            "The model has no tokenizer, so it was calibrated on generated tensors. "
            "Real inputs give a more accurate model: name an .npz file of them in `calibration`."
        )
        context.findings.details["calibration"] = "generated tensors"
        batches = [_batch(info, feeds) for feeds in generated_feeds(info, _GENERATED_SHAPES)]
        return Samples(batches, realistic=False)

    data = read_data(file, info, option="calibration") if file else builtin_texts("calibration", info)
    if isinstance(data, Texts) and not reads_text:
        raise StepError(
            "the model has no tokenizer to read the calibration texts with",
            hint="Give an .npz file with an array for each input, or give load a `tokenizer`.",
            option="calibration",
        )
    total = len(data.texts if isinstance(data, Texts) else next(iter(data.feeds.values())))
    kept = min(total, _MOST_ROWS)
    rows = [index * total // kept for index in range(kept)]
    if kept < total:
        context.note(f"Calibrated on {kept} evenly spaced rows of the {total} given.")
    feeds = _array_feeds(info, data, rows) if isinstance(data, Arrays) else _text_feeds(model, data, rows)
    context.findings.details["calibration"] = f"{kept} {'given rows' if file else 'built-in texts'}"
    if isinstance(data, Texts):
        # Every service gets an empty text some day, and BERT answers it with outliers all its own.
        feeds = chain(feeds, _text_feeds(model, Texts([""], data.pairs and [""]), [0]))
    if file is None:
        # Stand-ins for the words, languages and second segments that the built-in texts lack.
        feeds = chain(feeds, generated_feeds(info, _UNUSUAL_SHAPES))
    return Samples([_batch(info, each) for each in feeds])


def _text_feeds(model: OnnxModel, data: Texts, rows: list[int]) -> Iterator[Tensors]:
    info = model.info
    tokenizer = load_tokenizer(model.tokenizer_folder, info.text.special_tokens if info.text else None)
    limits = (info.text.max_length if info.text else None, info.encoder.max_length, fixed_length(info))
    max_length = min(filter(None, limits), default=_USUAL_MAX_LENGTH)

    def encode(rows: list[int]) -> Tokens:
        pairs = data.pairs and [data.pairs[row] for row in rows]
        return tokenizer.encode([data.texts[row] for row in rows], pairs, max_length=max_length)

    lengths = dict(zip(rows, encode(rows).mask.sum(axis=1).tolist(), strict=True))
    pending = sorted(rows, key=lambda row: -lengths[row])
    while pending:
        count = _fixed_batch(info) or max(1, _TOKENS_PER_BATCH // max(1, lengths[pending[0]]))
        yield token_feeds(info, encode(_filled(info, pending[:count])))
        pending = pending[count:]


def _array_feeds(info: ModelInfo, data: Arrays, rows: list[int]) -> Iterator[Tensors]:
    count = _fixed_batch(info) or _ARRAY_ROWS_PER_BATCH
    for start in range(0, len(rows), count):
        yield {name: array[_filled(info, rows[start : start + count])] for name, array in data.feeds.items()}


def _fixed_batch(info: ModelInfo) -> int | None:
    return next(
        (spec.shape[0] for spec in info.inputs if spec.shape and isinstance(spec.shape[0], int)), None
    )


def _filled(info: ModelInfo, rows: list[int]) -> list[int]:
    """The rows, repeated if the model's batch size is fixed and they are too few."""
    return [rows[index % len(rows)] for index in range(_fixed_batch(info) or len(rows))]


def _batch(info: ModelInfo, feeds: Tensors) -> Batch:
    by_role = {
        role_of(spec): np.squeeze(feeds[spec.name], _unit_tail(feeds[spec.name])) for spec in info.inputs
    }
    if "attention_mask" in by_role:
        mask = by_role["attention_mask"] != 0
    elif "input_ids" in by_role and info.encoder.pad_id is not None:
        mask = by_role["input_ids"] != info.encoder.pad_id
    else:
        return Batch(feeds, None)
    return Batch(feeds, mask if mask.ndim == 2 else None)


def _unit_tail(array: Array) -> tuple[int, ...]:
    """Fluid's token tensors are `[batch, sequence, 1]`."""
    return (2,) if array.shape[2:] == (1,) else ()
