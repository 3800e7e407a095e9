"""All blocks as one custom operator, on tokens without padding. Its library is built from steps/kernels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.blob import write_blob
from steps.backends.shared.packing import Packing, pack_embeddings
from steps.backends.shared.writer import Writer
from steps.model.encoder import Block, Given, Rotary
from steps.onnx.builder import Builder, Operand
from steps.targets import OPERATORS

_NO_BIAS = np.zeros((0, 0, 0, 0), np.float32)


def write(writer: Writer) -> dict[int, ir.Value]:
    encoder, packing = writer.encoder, Packing(writer.builder, writer.grid, writer.real)
    x, b = pack_embeddings(writer, packing), writer.builder.within("encoder")
    if writer.real is None:
        real = b.op("Expand", np.True_, b.op("Shape", packing.places))
    else:
        real = packing.pack(b, writer.real, True)

    states = {}
    for blocks in _runs(writer):
        firsts = encoder.first_token_only and blocks[-1] is encoder.blocks[-1]
        rotaries = list(dict.fromkeys(filter(None, (block.attention.rotary for block in blocks))))
        turns = _turns(writer, b, packing, rotaries)
        outside = replace(blocks[0].attention, biases=_given(blocks[0]), causal=False)
        given = writer.score_bias(outside) or _NO_BIAS
        weights = b.constant("weights", write_blob(blocks, writer.products.plan, rotaries, firsts))
        x = b.op("Encoder", x, packing.columns, real, turns, given, weights, domain=OPERATORS)
        if blocks[-1].number in writer.wanted:
            states[blocks[-1].number] = b.unsqueeze(x, 1) if firsts else b.op("Gather", x, packing.slots)
    return states


def _runs(writer: Writer) -> Iterator[list[Block]]:
    """An operator has one result and one given bias. Nearly every model needs just one."""
    run: list[Block] = []
    for block in writer.encoder.blocks:
        if run and (run[-1].number in writer.wanted or _given(run[-1]) != _given(block)):
            yield run
            run = []
        run.append(block)
    yield run


def _given(block: Block) -> tuple[Given, ...]:
    return tuple(bias for bias in block.attention.biases if isinstance(bias, Given))


def _turns(writer: Writer, b: Builder, packing: Packing, rotaries: list[Rotary]) -> Operand:
    """For each token, each rotary's cosines and then its sines."""
    pack = partial(packing.pack, b)
    tables = [parts.turns(b, pack(*writer.indices(each.positions)), each) for each in rotaries]
    halves = [half for table in tables for half in table]
    return b.op("Concat", *halves, axis=1) if halves else np.zeros((0, 0), np.float32)
