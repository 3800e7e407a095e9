"""Writes described encoders back into their graph, in a layout."""

from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from steps.artifacts import Layout
from steps.fuse_transformer.description import Encoder
from steps.fuse_transformer.emit.embed_layer_norm import fits_the_operator
from steps.fuse_transformer.emit.packed import emit_packed
from steps.fuse_transformer.emit.standard import emit_standard
from steps.fuse_transformer.fusions import Fusions
from steps.fuse_transformer.grid import Grid
from steps.onnx.builder import Builder


def emit(
    builder: Builder, encoders: list[Encoder], layout: Layout, fusions: Fusions, note: Callable[[str], None]
) -> None:
    """The nodes that were replaced stay in the graph, unread, until it is tidied."""
    replacements = {}
    for encoder in encoders:
        grid = Grid(builder, encoder.tokens)
        if layout == "packed":
            outputs = emit_packed(builder, grid, encoder)
        else:
            outputs = emit_standard(builder, grid, _with_fusable_embeddings(encoder, fusions, note), fusions)
        for old, axes in encoder.outputs.items():
            new = outputs[old]
            if len(axes) != 3:  # Some exporters keep the tokens flat.
                new = builder.op("Reshape", new, grid.shape_of(axes), allowzero=1)
            replacements[old] = new
    for old, new in replacements.items():
        _replace(old, new)


def _with_fusable_embeddings(encoder: Encoder, fusions: Fusions, note: Callable[[str], None]) -> Encoder:
    if encoder.embeddings and fusions.enable_embed_layer_norm is not False:
        if fits_the_operator(encoder.embeddings):
            return encoder
        note("The embeddings stay as they are. EmbedLayerNormalization adds two or three tables.")
    return replace(encoder, embeddings=None)


def _replace(old: ir.Value, new: ir.Value) -> None:
    if old.is_graph_output():
        old.name, new.name = new.name, old.name
        new.type, new.shape = old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)
