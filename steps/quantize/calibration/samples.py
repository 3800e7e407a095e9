"""The inputs that a model is calibrated on, in batches."""

from dataclasses import dataclass

import numpy as np

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel
from steps.files.data_file import DataFile
from steps.onnx.session import Tensors
from steps.onnx.values import Array
from steps.samples import Texts, builtin_texts, generated_feeds, read_data
from steps.samples.batches import array_batches, reads_text, text_batches
from steps.text.feeds import role_of

# Statistics have settled long before this, and each row costs a float64 pass.
_MOST_ROWS = 512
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
    if file is None and not reads_text(model):
        context.note(
            "The model has no tokenizer, so it was calibrated on generated tensors. "
            "Real inputs give a more accurate model: name an .npz file of them in `calibration`."
        )
        context.findings.details["calibration"] = "generated tensors"
        batches = [_batch(info, feeds) for feeds in generated_feeds(info, _GENERATED_SHAPES)]
        return Samples(batches, realistic=False)

    data = read_data(file, info, option="calibration") if file else builtin_texts("calibration", info)
    if isinstance(data, Texts) and not reads_text(model):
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
    feeds = list(
        text_batches(model, data, rows) if isinstance(data, Texts) else array_batches(info, data, rows)
    )
    context.findings.details["calibration"] = f"{kept} {'given rows' if file else 'built-in texts'}"
    if file is None:
        # Stand-ins for the words, languages and second segments that the built-in texts lack.
        feeds += generated_feeds(info, _UNUSUAL_SHAPES)
    if not feeds:
        raise StepError(
            "the tokenizer makes no token of any calibration text",
            hint="Give texts like those that the model will see.",
            option="calibration",
        )
    return Samples([_batch(info, each) for each in feeds])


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
