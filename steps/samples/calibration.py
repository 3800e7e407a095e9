"""The inputs that a model is calibrated on, in batches."""

from dataclasses import dataclass

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.files.data_file import DataFile
from steps.model.tensor import Tensors
from steps.samples import Texts, builtin_texts, generated_feeds, read_data
from steps.samples.batches import (
    Batch,
    fixed_batch,
    reads_text,
    real_tokens,
    row_count,
    take_rows,
    text_batches,
)
from steps.text.feeds import role_of

__all__ = ["Batch", "Samples", "calibration_samples"]

# Statistics have settled long before this, and each row costs a float64 pass.
_MOST_ROWS = 512
_ARRAY_ROWS_PER_BATCH = 8
_UNUSUAL_SHAPES = ((12, 24),)
_GENERATED_SHAPES = ((4, 8), (16, 32), (4, 128))


@dataclass(frozen=True)
class Samples:
    batches: list[Batch]
    realistic: bool = True


def calibration_samples(model: OnnxModel, file: DataFile | None, context: Context) -> Samples:
    info = model.info

    def batches(feeds: list[Tensors]) -> list[Batch]:
        return [Batch(each, real_tokens(each, info, info.encoder.pad_id, role_of)) for each in feeds]

    if file is None and not reads_text(model):
        context.note(
            "The model has no tokenizer, so it was calibrated on generated tensors. "
            "Real inputs give a more accurate model: name an .npz file of them in `calibration`."
        )
        context.findings.details["calibration"] = "generated tensors"
        return Samples(batches(generated_feeds(info, _GENERATED_SHAPES)), realistic=False)

    data = read_data(file, info, option="calibration") if file else builtin_texts("calibration", info)
    if isinstance(data, Texts) and not reads_text(model):
        raise StepError(
            "the model has no tokenizer to read the calibration texts with",
            hint="Give an .npz file with an array for each input, or give load a `tokenizer`.",
            option="calibration",
        )
    total = len(data.texts) if isinstance(data, Texts) else row_count(data.feeds)
    kept = min(total, _MOST_ROWS)
    rows = [index * total // kept for index in range(kept)]
    if kept < total:
        context.note(f"Calibrated on {kept} evenly spaced rows of the {total} given.")
    if isinstance(data, Texts):
        feeds = list(text_batches(model, data, rows))
    else:
        size = fixed_batch(info) or _ARRAY_ROWS_PER_BATCH
        feeds = [take_rows(data.feeds, rows[start : start + size], info) for start in range(0, kept, size)]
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
    return Samples(batches(feeds))
