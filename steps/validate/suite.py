"""Chooses what a model is validated on: the user's data, the built-in texts or generated tensors."""

from dataclasses import dataclass, replace
from typing import Any

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.files.collection import Collection
from steps.files.data_file import DataFile
from steps.samples import Arrays, Texts, builtin_texts, read_data, validation
from steps.samples.batches import Batch, TextBatcher, fixed_batch, tokenizer_of
from steps.samples.beir import sample_texts
from steps.samples.data import takes_pairs
from steps.samples.halves import halved
from steps.tasks import task_named
from steps.text.feeds import check_token_inputs, fixed_length
from steps.text.files import has_tokenizer
from steps.text.source import SourceTokenizer, Tokens

_SHOWN_CHARACTERS = 160
_CAUTIOUS_LENGTH = 64
_BUILT_IN = "built-in {}"


@dataclass(frozen=True)
class Suite:
    origin: str
    """What the inputs are, as in "built-in texts"."""
    batches: validation.Batches
    texts: Texts | None = None
    tokenizer: SourceTokenizer | None = None
    labels: list[Any] | None = None
    batcher: TextBatcher | None = None

    @property
    def rows(self) -> list[int]:
        """The inputs in the order that they are run in."""
        return [row for batch in self.batches.main for row in batch.rows]

    @property
    def is_users(self) -> bool:
        return not self.origin.startswith(_BUILT_IN.format(""))

    def tokens(self, batch: Batch) -> Tokens:
        assert self.batcher
        return self.batcher.tokens(batch.texts)

    def place(self, row: int) -> str:
        return self.texts.place(row) if self.texts else f"row {row}"

    def show(self, row: int) -> str:
        if self.texts is None:
            return self.place(row)
        parts = [self.texts.texts[row], *([self.texts.pairs[row]] if self.texts.pairs else [])]
        text = " | ".join(_shorten(part, _SHOWN_CHARACTERS // len(parts)) for part in parts)
        return f"{self.place(row)}: {text}" if self.texts.lines else text


def choose_suite(
    model: OnnxModel,
    rows: DataFile | Collection | Texts | Arrays | None,
    context: Context,
    half: int | None = None,
) -> Suite:
    """`rows` is the option `data`, or the inputs in a reference file, which are halved as that is read."""
    if isinstance(rows, Texts):
        suite = _text_suite(model, rows, "{} of the reference", context)
    elif isinstance(rows, Collection):
        sample = halved(sample_texts(rows, pairs=takes_pairs(model.info)), half)
        suite = _text_suite(model, sample, "{} of data", context)
    elif isinstance(rows, Arrays):
        batches = validation.of_arrays(rows.feeds, model.info)
        suite = Suite("rows of the reference", batches, labels=rows.labels)
    else:
        suite = _suite(model, rows, half, context)
    # An input with a fixed first axis may be a setting that the whole batch shares.
    is_one_size = len({batch.size for batch in suite.batches.main}) == 1
    fixed = {
        "batch": is_one_size and fixed_batch(model.info),
        "sequence": suite.texts and fixed_length(model.info),
    }
    for axis, size in fixed.items():
        if size:
            context.note(f"The model's {axis} axis is fixed at {size}, so no other size was tried.")
    return suite


def _suite(model: OnnxModel, file: DataFile | None, half: int | None, context: Context) -> Suite:
    info, obstacle = model.info, _why_no_texts(model)
    if file is None and obstacle:
        context.note(f"Validated on generated tensors, since {obstacle}. Set data to an .npz of real inputs.")
        return Suite("generated inputs", validation.generated(info, half))
    data = read_data(file, info, option="data") if file else builtin_texts("validation", info)
    data = halved(data, half)
    if isinstance(data, Arrays):
        if info.text:
            raise StepError(
                "data holds tensors, and the model takes text",
                hint="Give texts, or put this validate step before attach_tokenizer.",
                option="data",
            )
        return Suite("rows of data", validation.of_arrays(data.feeds, info), labels=data.labels)
    if obstacle:
        raise StepError(
            f"data holds texts, and {obstacle}",
            hint="Give an .npz file with an array for each input, or name the `tokenizer` in load.",
            option="data",
        )
    if file:
        context.note(f"Read {len(set(data.lines))} rows of data: {data.reading}.")
    return _text_suite(model, data, "{} of data" if file else _BUILT_IN, context)


def _text_suite(model: OnnxModel, data: Texts, origin: str, context: Context) -> Suite:
    info = model.info
    tokenizer = tokenizer_of(model)
    if info.text and (overrides := info.text.special_tokens):
        context.note(f"The source was given the recipe's own {', '.join(overrides)} too.")
    if origin == _BUILT_IN:
        data = replace(data, texts=[task_named(info.task).sample(text, tokenizer) for text in data.texts])
    max_length = info.text.max_length if info.text else fixed_length(info) or info.encoder.max_length
    if max_length is None:
        max_length = _CAUTIOUS_LENGTH
        context.note(f"The model does not say how many tokens it takes, so texts were cut at {max_length}.")
    if info.text and info.text.stride is not None:
        context.note(
            "Every window's tokens are checked. Outputs are compared and scored in each text's first."
        )
    batcher = TextBatcher(info, tokenizer, max_length)
    batches = validation.of_texts(data, batcher)
    return Suite(
        origin.format("pairs" if data.pairs else "texts"), batches, data, tokenizer, data.labels, batcher
    )


def _why_no_texts(model: OnnxModel) -> str | None:
    if not has_tokenizer(model.tokenizer_folder):
        return "the model has no tokenizer"
    try:
        check_token_inputs(model.info)
    except StepError as error:
        return error.message
    return None


def _shorten(text: str, limit: int) -> str:
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return f"{line}…" if len(text) > limit else line
