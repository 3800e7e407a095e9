"""Writes the stages that follow an encoder. Every back end gives them [batch, sequence, hidden]."""

from functools import partial

import numpy as np
import onnx_ir as ir

from steps.backends.shared import parts
from steps.backends.shared.writer import Writer
from steps.model import encoder as e
from steps.model.roles import Pooling
from steps.model.rounded import BYTE_OFFSET, INT8_SCALE
from steps.onnx.builder import Builder

_ONE = np.float32(1)


def write_output(writer: Writer, states: ir.Value, output: e.Output) -> ir.Value:
    x = states
    for stage in output.stages:
        x = writer.once((x, stage), partial(_stage, writer, x, stage))
    return x


def _stage(writer: Writer, x: ir.Value, stage: e.Stage) -> ir.Value:
    b = writer.builder.within("head")
    match stage:
        case e.Linear():
            return writer.products.linear(writer.builder.within(stage.id), x, stage)
        case e.Norm():
            return parts.norm(b, x, stage)
        case e.Pool(modes):
            pooled = [_pool(writer, b, x, stage, mode) for mode in modes]
            return b.op("Concat", *pooled, axis=1) if len(pooled) > 1 else pooled[0]
        case e.Residual(linear, activation, shortcut):
            branch = _stage(writer, _stage(writer, x, linear), activation)
            return b.op("Add", branch, _stage(writer, x, shortcut) if shortcut else x)
        case e.LogSigmoid():
            return b.op("Neg", b.op("Softplus", b.op("Neg", x)))
        case e.WordWeights():
            return _word_weights(writer, b, x, stage)
        case e.Masked(counted):
            return b.op("Where", b.unsqueeze(_counted(writer, b, counted), 2), x, np.float32(0))
        case e.Mask(counted):
            return _counted(writer, b, counted)
        case e.Round(precision):
            levels = _bytes(b, x) if precision == "binary" else b.op("Mul", x, np.float32(INT8_SCALE))
            return b.op("Cast", b.op("Round", levels), to=ir.DataType.INT8)
        case e.LastToken(pad_id):
            return _last_token(writer, b, x, pad_id)
        case e.UnitLength():
            length = b.op("Sqrt", b.reduce("ReduceSum", b.op("Mul", x, x), -1))
            return b.op("Div", x, b.op("Max", length, np.float32(1e-12)))
        case e.Truncate(width):
            return b.op("Slice", x, [0], [width], [-1])
        case e.Channel(index):
            return b.op("Gather", x, index, axis=-1)
        case e.Reshape(axes):
            return b.reshape(x, writer.grid.shape_of(axes))
    return parts.activation(b, x, stage, fused=False)


def _word_weights(writer: Writer, b: Builder, x: ir.Value, stage: e.WordWeights) -> ir.Value:
    def weights(logits: ir.Value) -> ir.Value:
        value = b.op("Relu", logits)
        for _ in range(stage.logarithms):
            value = b.op("Log", b.op("Add", value, _ONE))
        return value

    real, pooled = b.unsqueeze(b.op("Cast", writer.real, to=ir.DataType.FLOAT), 2), []
    for part in stage.parts:
        logits = b.op("Mul", _stage(writer, x, part), real)
        if stage.mode == "max":
            pooled.append(b.reduce("ReduceMax", logits, 1, keepdims=0))
        else:
            pooled.append(b.reduce("ReduceSum", weights(logits), 1, keepdims=0))
    joined = b.op("Concat", *pooled, axis=1)
    # The largest logit has the largest weight, so only that one needs its logarithm.
    return weights(joined) if stage.mode == "max" else joined


def _bytes(b: Builder, x: ir.Value) -> ir.Value:
    bits = b.op("Cast", b.op("Greater", x, np.float32(0)), to=ir.DataType.FLOAT)
    worth = b.op("Mul", b.op("Reshape", bits, [0, -1, 8]), 2 ** np.arange(7, -1, -1, dtype=np.float32))
    return b.op("Sub", b.reduce("ReduceSum", worth, 2, keepdims=0), np.float32(BYTE_OFFSET))


def _counted(writer: Writer, b: Builder, name: str | None) -> ir.Value:
    """The real tokens, without those that the input `name` leaves out."""
    assert writer.real
    if name is None:
        return writer.real
    return b.op("And", writer.real, b.op("Cast", writer.values[name], to=ir.DataType.BOOL))


def _last_token(writer: Writer, b: Builder, x: ir.Value, pad_id: int) -> ir.Value:
    grid, ids = writer.grid, writer.values[writer.encoder.tokens]
    counts = b.op("And", writer.real, b.op("Not", b.op("Equal", ids, pad_id)))
    places = b.op("Cast", b.op("Where", counts, grid.positions, 0), to=ir.DataType.FLOAT)
    starts = b.op("Mul", b.op("Range", 0, b.op("Gather", grid.shape, 0), 1), grid.length)
    return b.op(
        "Gather", b.op("Flatten", x, axis=2), b.op("Add", starts, b.op("ArgMax", places, axis=1, keepdims=0))
    )


def _pool(writer: Writer, b: Builder, x: ir.Value, pool: e.Pool, mode: Pooling) -> ir.Value:
    if mode == "cls" and not pool.first_is_counted:
        return b.op("Gather", x, 0, axis=1)
    counted = writer.once(("counted", pool.counted), partial(_counted, writer, b, pool.counted))
    if mode == "max":
        real = b.op("Where", b.unsqueeze(counted, 2), x, np.float32(-1e9))
        return b.reduce("ReduceMax", real, 1, keepdims=0)
    shares = b.op("Cast", counted, to=ir.DataType.FLOAT)
    if mode == "cls":
        first = b.op("Equal", writer.grid.positions, b.op("ArgMax", shares, axis=1))
        shares = b.op("Cast", first, to=ir.DataType.FLOAT)
    elif mode == "weightedmean":
        shares = b.op(
            "Mul", shares, b.op("Cast", b.op("Add", writer.grid.positions, 1), to=ir.DataType.FLOAT)
        )
    elif mode == "lasttoken":
        is_last = b.op("Equal", b.op("CumSum", shares, 1), b.reduce("ReduceSum", shares, 1))
        shares = b.op("Mul", shares, b.op("Cast", is_last, to=ir.DataType.FLOAT))
    count = b.op("Max", b.reduce("ReduceSum", shares, 1), _ONE)
    total = b.reduce("ReduceSum", b.op("Mul", x, b.unsqueeze(shares, 2)), 1, keepdims=0)
    return b.op("Div", total, b.op("Sqrt", count) if mode == "mean_sqrt_len_tokens" else count)
