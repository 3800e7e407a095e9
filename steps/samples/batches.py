"""Turns texts and arrays into the batches that a model's activations are measured on."""

from collections.abc import Iterator, Sequence

from steps.artifacts import ModelInfo, OnnxModel
from steps.onnx.session import Tensors
from steps.samples.data import Arrays, Texts
from steps.text import load_tokenizer
from steps.text.feeds import ROLES, fixed_length, role_of, token_feeds
from steps.text.files import has_tokenizer
from steps.text.source import Tokens

_TOKENS_PER_BATCH = 512
_ARRAY_ROWS_PER_BATCH = 8
_USUAL_MAX_LENGTH = 512


def reads_text(model: OnnxModel) -> bool:
    """Whether it has a tokenizer that makes all of its inputs."""
    return has_tokenizer(model.tokenizer_folder) and all(role_of(spec) in ROLES for spec in model.info.inputs)


def text_batches(model: OnnxModel, data: Texts, rows: Sequence[int]) -> Iterator[Tensors]:
    """Those rows, longest first, and then an empty text. A text that gives no token at all is left out."""
    info = model.info
    tokenizer = load_tokenizer(model.tokenizer_folder, info.text.special_tokens if info.text else None)
    limits = (info.text.max_length if info.text else None, info.encoder.max_length, fixed_length(info))
    max_length = min(filter(None, limits), default=_USUAL_MAX_LENGTH)

    def batches(data: Texts, rows: Sequence[int]) -> Iterator[Tensors]:
        def encode(rows: Sequence[int]) -> Tokens:
            pairs = data.pairs and [data.pairs[row] for row in rows]
            return tokenizer.encode([data.texts[row] for row in rows], pairs, max_length=max_length)

        lengths = dict(zip(rows, encode(rows).mask.sum(axis=1).tolist(), strict=True))
        pending = sorted((row for row in rows if lengths[row]), key=lambda row: -lengths[row])
        while pending:
            count = _fixed_batch(info) or max(1, _TOKENS_PER_BATCH // lengths[pending[0]])
            yield token_feeds(info, encode(_filled(info, pending[:count])))
            pending = pending[count:]

    yield from batches(data, rows)
    # Every service gets an empty text some day, and BERT answers it with outliers all its own.
    yield from batches(Texts([""], data.pairs and [""]), [0])


def array_batches(info: ModelInfo, data: Arrays, rows: Sequence[int]) -> Iterator[Tensors]:
    count = _fixed_batch(info) or _ARRAY_ROWS_PER_BATCH
    for start in range(0, len(rows), count):
        yield {name: array[_filled(info, rows[start : start + count])] for name, array in data.feeds.items()}


def _fixed_batch(info: ModelInfo) -> int | None:
    return next(
        (spec.shape[0] for spec in info.inputs if spec.shape and isinstance(spec.shape[0], int)), None
    )


def _filled(info: ModelInfo, rows: Sequence[int]) -> list[int]:
    """The rows, repeated if the model's batch size is fixed and they are too few."""
    return [rows[index % len(rows)] for index in range(_fixed_batch(info) or len(rows))]
