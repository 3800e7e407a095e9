"""Has the source, the model or a baseline read texts, and keeps what it gives on the disk."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine import Context, Json, StepError
from steps.artifacts import OnnxModel, TextInput
from steps.measure.vectors import Kind, Vectors
from steps.model.tensor import Array, Tensors
from steps.model.threads import side_by_side
from steps.onnx.session import RUNTIME_ERRORS, run_session
from steps.samples import Texts
from steps.samples.batches import Batch, TextBatcher, fixed_batch
from steps.text import tokenizer_for
from steps.validate.baseline.choice import Earlier
from steps.validate.running.recordings import (
    feeds_of,
    model_material,
    open_model,
    opened_source,
    source_material,
)
from steps.validate.running.rows import of_first_windows

ROLES = ("token_embeddings", "embedding", "scores", "logits")
"""The first of these that a model has is what it searches with."""

_MOST_ROWS = 32
_CHARACTERS_PER_BATCH = 2048

Read = Callable[[Texts], Tensors]
"""From a batch to its outputs, by role."""


@dataclass(frozen=True)
class Reader:
    name: str
    material: Json
    """All that its answers depend on, but the texts."""
    opened: Callable[[], AbstractContextManager[Read]]
    precision: str | None
    most_rows: int | None
    threads: int | None = 1
    """How many batches to run side by side. onnxruntime and Paddle have threads of their own."""


def source_reader(model: OnnxModel, text: TextInput, threads: int | None, context: Context) -> Reader:
    info = model.info

    @contextmanager
    def opened() -> Iterator[Read]:
        with opened_source(model, threads) as source:
            yield _through_tokens(model, text, source)

    material = source_material(model, context) | _tokens_material(model, text, context)
    lanes = threads if info.reference["kind"] == "encoder" else 1
    return Reader("the source", material, opened, info.output_precision, fixed_batch(info), lanes)


def model_reader(model: OnnxModel, text: TextInput, threads: int | None, context: Context) -> Reader:
    """The released file, if it reads texts in that way. Otherwise its core, behind the source's tokenizer."""
    is_own = text == model.info.text
    info = model.info if is_own else model.info.model_copy(update={"text": None})

    @contextmanager
    def opened() -> Iterator[Read]:
        session = open_model(model, model.path if is_own else model.core_path, threads)

        def run(batch: Batch) -> Tensors:
            try:
                return of_first_windows(run_session(session, feeds_of(batch, info)), info)
            except RUNTIME_ERRORS as error:
                raise StepError(f"onnxruntime cannot run a batch of shape {batch.shape}: {error}") from None

        yield _through_tokens(model, text, run)

    material = model_material(model, threads, context) | _tokens_material(model, text, context)
    return Reader("the model", material, opened, info.output_precision, fixed_batch(info))


def baseline_reader(earlier: Earlier) -> Reader:
    def read(batch: Texts) -> Tensors:
        # A fixed batch axis is filled with copies.
        rows = np.resize(np.arange(len(batch.texts)), most_rows or len(batch.texts)).tolist()
        whole = _taken(batch, rows)
        return earlier.run_texts(whole.texts, whole.pairs)

    info = earlier.model.info
    most_rows = fixed_batch(info)
    return Reader(
        "the baseline", earlier.material, lambda: nullcontext(read), info.output_precision, most_rows
    )


@dataclass(frozen=True)
class Stored:
    folder: Path
    precision: str | None

    def __iter__(self) -> Iterator[Vectors]:
        return (Vectors.load(path, self.precision) for path in sorted(self.folder.glob("*.npz")))


@dataclass(frozen=True)
class Stream:
    """Texts that need not fit in memory."""

    name: str
    count: int
    digest: object
    parts: Callable[[], Iterable[Texts]]


def read_all(reader: Reader, stream: Stream, kind: Kind, context: Context) -> Stored:
    """A file for each part. They are kept between runs, so that each corpus meets the source only once."""

    def build(folder: Path) -> None:
        done, label = 0, f"{reader.name} reads the {stream.name}"
        with reader.opened() as read:
            for number, part in enumerate(stream.parts()):
                rows: dict[int, Vectors] = {}
                for row, output in _outputs(reader, read, part):
                    if not np.isfinite(output).all():
                        shown = (part.pairs or part.texts)[row][:80]
                        hint = "If it is fp16, a value may have overflowed."
                        raise StepError(f"{reader.name} gives NaN or infinity for {shown!r}", hint=hint)
                    rows[row] = Vectors.of_one(output, kind)
                    if len(rows) % _MOST_ROWS == 0:
                        context.progress(label, done + len(rows), stream.count)
                Vectors.of([rows[row] for row in sorted(rows)]).save(folder / f"{number:09}.npz")
                done += len(rows)

    material = {"reader": reader.material, "texts": stream.digest, "kind": kind}
    return Stored(context.memo("vectors", material, build), reader.precision)


def _outputs(reader: Reader, read: Read, part: Texts) -> Iterator[tuple[int, Array]]:
    def answer(rows: list[int]) -> list[tuple[int, Array]]:
        outputs = read(_taken(part, rows))
        values = outputs[next(role for role in ROLES if role in outputs)]
        mask = outputs.get("token_mask")
        return [(row, values[at] if mask is None else values[at][mask[at]]) for at, row in enumerate(rows)]

    batches = list(_batches(part, reader.most_rows or _MOST_ROWS))
    for rows in (
        map(answer, batches) if reader.threads == 1 else side_by_side(answer, batches, reader.threads)
    ):
        yield from rows


def _batches(part: Texts, most_rows: int) -> Iterator[list[int]]:
    """Of like length, as padding costs."""
    lengths = [len(text) + (len(part.pairs[row]) if part.pairs else 0) for row, text in enumerate(part.texts)]
    pending = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while pending:
        size = min(most_rows, 1 + _CHARACTERS_PER_BATCH // max(lengths[pending[0]], 1))
        yield pending[:size]
        pending = pending[size:]


def _taken(part: Texts, rows: list[int]) -> Texts:
    return Texts([part.texts[row] for row in rows], part.pairs and [part.pairs[row] for row in rows])


def _through_tokens(model: OnnxModel, text: TextInput, run: Callable[[Batch], Tensors]) -> Read:
    info = model.info.model_copy(update={"text": text})
    batcher = TextBatcher(info, tokenizer_for(model.tokenizer_folder, text), text.max_length)

    def read(texts: Texts) -> Tensors:
        outputs = run(batcher.batch(texts, list(range(len(texts.texts)))))
        return {spec.role: np.asarray(outputs[spec.name]) for spec in info.outputs if spec.role}

    return read


def _tokens_material(model: OnnxModel, text: TextInput, context: Context) -> Json:
    setup = text.model_dump(mode="json", exclude={"exposed"})
    return {"tokenizer": context.digest(model.tokenizer_folder), "text": setup}
