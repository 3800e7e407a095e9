"""Builds the graph that goes from strings to the core's inputs."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from steps.artifacts import ModelInfo, TextInput
from steps.onnx.join import ROWS, TOKENS
from steps.text import feeds
from steps.text.graph import added_tokens, bpe, normalizers, strings, unigram, wordpiece
from steps.text.graph.added_tokens import Marked
from steps.text.graph.builder import END, TextBuilder
from steps.text.graph.components import unsupported
from steps.text.graph.framing import Frame, frame
from steps.text.source import SourceTokenizer

_AFTER_NORMALIZING = {"BPE": bpe.encode, "Unigram": unigram.encode}


def build_graph(source: SourceTokenizer, info: ModelInfo, text: TextInput) -> ir.Model:
    b = TextBuilder()
    ids = _token_ids(b, _rows(b, text.pairs), source)
    tokens = frame(b, ids, source, text, feeds.fixed_length(info))
    by_role = {"input_ids": tokens.ids, "attention_mask": tokens.mask, "token_type_ids": tokens.type_ids}
    for spec in info.inputs:
        value = by_role.get(feeds.role_of(spec)) or _derived(b, feeds.role_of(spec), tokens, info)
        if len(spec.shape) == 3:
            value = b.op("Reshape", value, [0, 0, 1])
        b.output(value, spec.name, spec.dtype, ["tokenizer/rows", "tokenizer/columns", *spec.shape[2:]])
    for role, value in by_role.items():
        b.output(value, TOKENS + role, "int64", ["tokenizer/rows", "tokenizer/columns"])
    b.output(b.op("Shape", b.graph.inputs[0]), ROWS, "int64", [1])
    RemoveUnusedNodesPass()(b.model)
    return b.model


def _rows(b: TextBuilder, pairs: bool) -> ir.Value:
    """The texts in order, each followed by its pair, and then an empty row, whose edge ends the last.

    An empty batch gets one empty text: see `join`.
    """
    inputs = [b.text_input(name) for name in (["text", "text_pair"] if pairs else ["text"])]
    rows = inputs[0]
    if pairs:
        # Stacking fails if the two inputs differ in length, as it should.
        rows = b.flat(b.op("Concat", *(b.op("Reshape", texts, [-1, 1]) for texts in inputs), axis=1))
    padded = b.op("Concat", b.strings(*[""] * len(inputs)), rows, b.strings(""), axis=0)
    skipped = b.op("Sign", b.op("Shape", inputs[0]))
    return b.op("Slice", padded, b.op("Mul", skipped, 2) if pairs else skipped, [END])


def _token_ids(b: TextBuilder, rows: ir.Value, source: SourceTokenizer) -> ir.Value:
    """The ids of all `rows` in one vector, with an edge before each row."""
    spec = source.spec
    kind = spec["model"]["type"]
    if kind == "WordPiece":
        return wordpiece.tokenize(b, rows, spec)
    if kind not in _AFTER_NORMALIZING:
        raise unsupported(f"the tokenizer model {kind}")
    marked = added_tokens.mark_raw(
        b, strings.flatten(b, rows), added_tokens.spellings(spec, normalized=False)
    )
    marked = Marked(normalizers.normalize(b, marked.text, spec["normalizer"]), marked.ids)
    marked = added_tokens.mark_more(b, marked, added_tokens.spellings(spec, normalized=True))
    ids = _AFTER_NORMALIZING[kind](b, marked.text, spec)
    if source.recuts:
        ids = unigram.recut(b, ids, source.recuts, len(spec["model"]["vocab"]))
    return added_tokens.fill_marks(b, ids, marked.ids)


def _derived(b: TextBuilder, role: str, tokens: Frame, info: ModelInfo) -> ir.Value:
    if role == "task_type_ids":
        return b.op("Expand", info.encoder.task_id or 0, b.op("Shape", tokens.ids))
    first, padding = feeds.position_numbering(info)
    return b.op("Where", b.op("Equal", tokens.mask, 1), b.op("Add", tokens.columns, first), padding)
