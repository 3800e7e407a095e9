"""Seeded tensors for a model that has no texts to be run on."""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from engine import StepError
from steps.artifacts import EncoderInfo, ModelInfo, TensorSpec
from steps.model.roles import MaskRole
from steps.model.tensor import Tensors

SHAPES = ((1, 8), (3, 17), (8, 32))
# Vocabularies keep padding and their other special tokens at the start.
_FIRST_ORDINARY_ID = 5
# Convolutional networks halve an image up to five times, and many cannot round.
_IMAGE_STRIDE = 32


def generated_feeds(
    info: ModelInfo, shapes: Sequence[tuple[int, int]] = SHAPES, *, seed: int = 0
) -> list[Tensors]:
    """Feeds for the model's core, one for each `(batch, sequence)`. Fixed axes keep their sizes.

    Token inputs get valid ids and are padded on the right, but the first row is full. Other inputs get
    normal floats, or zeros and ones, which index any table.
    """
    random = np.random.default_rng(seed)
    feeds = []
    for batch, sequence in shapes:
        sequence = min(sequence, info.encoder.max_length or sequence)
        sizes = {spec.name: _sizes(spec, batch, sequence) for spec in info.inputs}
        ids = next((sizes[spec.name] for spec in info.inputs if spec.role == "input_ids"), [])
        tokens = _tokens(info.encoder, ids[0], ids[1], random) if len(ids) > 1 else {}
        feeds.append({spec.name: _tensor(spec, sizes[spec.name], tokens, random) for spec in info.inputs})
    return feeds


def _sizes(spec: TensorSpec, batch: int, sequence: int) -> list[int]:
    is_image = len(spec.shape) > 3 and not spec.role
    other = math.ceil(sequence / _IMAGE_STRIDE) * _IMAGE_STRIDE if is_image else sequence
    return [
        size if isinstance(size, int) else other if axis else batch for axis, size in enumerate(spec.shape)
    ]


def _tokens(encoder: EncoderInfo, batch: int, sequence: int, random: np.random.Generator) -> Tensors:
    lengths = random.integers((sequence + 3) // 4, sequence + 1, (batch, 1))
    lengths[:1] = sequence
    positions = np.broadcast_to(np.arange(sequence), (batch, sequence))
    mask = positions < lengths
    vocabulary = encoder.vocab_size or 2 * _FIRST_ORDINARY_ID
    ids = random.integers(min(_FIRST_ORDINARY_ID, vocabulary - 1), vocabulary, mask.shape)
    has_types = (encoder.type_vocab_size or 1) > 1
    return {
        "input_ids": np.where(mask, ids, encoder.pad_id or 0),
        **dict.fromkeys(("attention_mask", *get_args(MaskRole)), mask),
        "token_type_ids": mask & (positions > lengths // 2) & has_types,
        "position_ids": positions * mask,
        "task_type_ids": np.full(mask.shape, encoder.task_id or 0),
    }


def _tensor(spec: TensorSpec, sizes: list[int], tokens: Tensors, random: np.random.Generator) -> NDArray[Any]:
    if spec.dtype == "string":
        raise StepError(
            f'cannot generate values for the text input "{spec.name}"',
            hint="Load the model without its tokenizer, and add one with attach_tokenizer.",
        )
    if spec.role in tokens and tokens[spec.role].size == np.prod(sizes):
        return tokens[spec.role].reshape(sizes).astype(spec.dtype)
    if spec.role == "attention_mask":
        return np.ones(sizes, spec.dtype)
    is_float = np.issubdtype(spec.dtype, np.floating)
    return (random.standard_normal(sizes) if is_float else random.integers(0, 2, sizes)).astype(spec.dtype)
