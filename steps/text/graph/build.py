"""Builds the graph that goes from strings to the core's inputs."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from steps.artifacts import ModelInfo, TextInput
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.join import ROWS, TOKENS
from steps.text import feeds
from steps.text.graph import (
    added_tokens,
    alignment,
    bpe,
    bpe_offsets,
    normalizers,
    strings,
    unigram,
    wordpiece,
)
from steps.text.graph.completion import complete
from steps.text.graph.components import no_offsets, unsupported
from steps.text.graph.framing import Frame, frame
from steps.text.graph.offsets import Pieces
from steps.text.graph.tensors import END, flat
from steps.text.source import SourceTokenizer

_OPSETS = {"": 11, strings.EXTENSIONS: 1, strings.ML: 2, CONTRIB: 1}
_IR_VERSION = 6
_AXES = ("tokenizer/rows", "tokenizer/columns")
_AFTER_NORMALIZING = {"BPE": bpe.encode, "Unigram": unigram.encode}


def build_graph(source: SourceTokenizer, info: ModelInfo, text: TextInput) -> ir.Model:
    names = ["text", "text_pair"] if text.pairs else ["text"]
    inputs = [ir.val(name, ir.DataType.STRING, ir.Shape(["batch"])) for name in names]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports=dict(_OPSETS), name="tokenizer")
    model = ir.Model(graph, ir_version=_IR_VERSION)
    b = Builder(model, "tokenizer", inline=True)

    def output(value: ir.Value, name: str, dtype: str, shape: Sequence[int | str]) -> None:
        element = ir.DataType.from_numpy(np.dtype(dtype))
        result = b.op("Cast", value, to=int(element))
        result.name, result.dtype, result.shape = name, element, ir.Shape(shape)
        graph.outputs.append(result)

    pieces = _pieces(b, _rows(b, inputs), source, offsets=text.exposes("offsets"))
    width = feeds.fixed_length(info) if source.filler is None else text.max_length
    rows = text.model_copy(update={"pairs": False}) if source.wording else text
    tokens, masks = complete(b, frame(b, pieces.ids, source, rows, width), source, text.max_length)
    by_role = {"input_ids": tokens.ids, "attention_mask": tokens.mask, "token_type_ids": tokens.type_ids}
    for spec in info.inputs:
        value = (by_role | masks).get(feeds.role_of(spec)) or _derived(b, feeds.role_of(spec), tokens, info)
        if value is tokens.type_ids and not source.feeds_types:
            value = b.op("Mul", value, 0)
        if len(spec.shape) == 3:
            value = b.op("Reshape", value, [0, 0, 1])
        output(value, spec.name, spec.dtype, [*_AXES, *spec.shape[2:]])
    for role, value in by_role.items():
        output(value, TOKENS + role, "int64", _AXES)
    if pieces.offsets is not None:
        output(tokens.arrange(pieces.offsets), TOKENS + "offsets", "int64", [*_AXES, 2])
    if tokens.text_index is not None:
        output(tokens.text_index, TOKENS + "text_index", "int64", _AXES[:1])
    if text.exposes("truncated"):
        output(tokens.truncated, TOKENS + "truncated", "bool", ["tokenizer/texts"])
    output(b.op("Shape", inputs[0]), ROWS, "int64", [1])
    RemoveUnusedNodesPass()(model)
    return model


def _rows(b: Builder, inputs: list[ir.Value]) -> ir.Value:
    """The texts in order, each followed by its pair, and then an empty row, whose edge ends the last.

    An empty batch gets one empty text: see `join`.
    """
    rows, pairs = inputs[0], len(inputs) == 2
    if pairs:
        # Stacking fails if the two inputs differ in length, as it should.
        rows = flat(b, b.op("Concat", *(b.op("Reshape", texts, [-1, 1]) for texts in inputs), axis=1))
    padded = b.op("Concat", strings.constant(b, *[""] * len(inputs)), rows, strings.constant(b, ""), axis=0)
    skipped = b.op("Sign", b.op("Shape", inputs[0]))
    return b.op("Slice", padded, b.op("Mul", skipped, 2) if pairs else skipped, [END])


def _pieces(b: Builder, rows: ir.Value, source: SourceTokenizer, *, offsets: bool) -> Pieces:
    spec = source.spec
    kind = spec["model"]["type"]
    if kind == "WordPiece":
        return wordpiece.tokenize(b, rows, source, offsets=offsets)
    if kind not in _AFTER_NORMALIZING:
        raise unsupported(f"the tokenizer model {kind}")
    if offsets and source.recuts:
        raise no_offsets("ERNIE-M's tokenizer, which cuts its pieces again")
    text, marks = added_tokens.mark(
        b, rows, source, lambda text: normalizers.normalize(b, text, spec["normalizer"]), traced=offsets
    )
    ids, spans = _AFTER_NORMALIZING[kind](b, text, marks, spec)
    if source.recuts:
        ids = unigram.recut(b, ids, source.recuts, len(spec["model"]["vocab"]))
    ids = added_tokens.fill_marks(b, ids, marks)
    if spans and source.trims_offsets:
        spans = bpe_offsets.trimmed(b, spans, ids, source)
    return Pieces(ids, spans and alignment.as_offsets(b, spans))


def _derived(b: Builder, role: str, tokens: Frame, info: ModelInfo) -> ir.Value:
    if role == "task_type_ids":
        return b.op("Expand", info.encoder.task_id or 0, b.op("Shape", tokens.ids))
    first, padding = feeds.position_numbering(info)
    return b.op("Where", b.op("Equal", tokens.mask, 1), b.op("Add", tokens.columns, first), padding)
