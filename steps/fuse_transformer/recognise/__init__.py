"""Finds the encoders in a normalised graph, by their data flow."""

from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from steps.fuse_transformer.description import Embeddings, Encoder, Layer, Miss, Padding
from steps.fuse_transformer.recognise.embeddings import read_embeddings
from steps.fuse_transformer.recognise.flow import Flow, Mismatch, is_reshape, readers
from steps.fuse_transformer.recognise.heads import reads_first_token_only, result_that_reads_padding
from steps.fuse_transformer.recognise.layers import computed_from, read_layers
from steps.fuse_transformer.recognise.padding import read_padding
from steps.fuse_transformer.recognise.shapes import detach_shapes
from steps.fuse_transformer.samples import Sampler
from steps.onnx.builder import Builder
from steps.onnx.values import upstream

Note = Callable[[str], None]


def recognise(flow: Flow, sampler: Sampler, builder: Builder, note: Note) -> tuple[list[Encoder], list[Miss]]:
    """Describe each run of layers. The graph may gain nodes, but computes the same as before."""
    layers, misses = read_layers(flow, builder.within("mask"))
    runs: list[list[Layer]] = []
    for layer in layers:
        if run := next((run for run in runs if run[-1].output is layer.input), None):
            run.append(layer)
        else:
            runs.append([layer])
    return [_describe(flow, sampler, builder, run, note) for run in runs], misses


def _describe(flow: Flow, sampler: Sampler, builder: Builder, layers: list[Layer], note: Note) -> Encoder:
    start, end = layers[0].input, layers[-1].output
    tokens = flow.token_input(start)
    nodes = [node for layer in layers for node in computed_from(layer.input, layer.output)]
    replaced = [start, *(value for node in nodes for value in node.outputs)]
    embeddings = _embeddings(flow, start, tokens, note) if layers[0].number == 0 else None
    if embeddings:
        lookups = upstream([start], stop=[lookup.indices for lookup in embeddings.lookups])
        replaced += [value for node in lookups for value in node.outputs]
    detach_shapes(flow, replaced, tokens, builder)

    inside = set(nodes)
    states = [layer.output for layer in layers if _is_read_outside(layer.output, inside)]
    outputs = {state: flow.axes(state, tokens) or () for state in states}
    padding, layers = _padding(flow, sampler, layers, tokens, states, note)
    return Encoder(layers, tokens, embeddings, padding, outputs, reads_first_token_only(flow, end, tokens))


def _is_read_outside(value: ir.Value, inside: set[ir.Node]) -> bool:
    return value.is_graph_output() or any(
        node not in inside or (is_reshape(node) and _is_read_outside(node.outputs[0], inside))
        for node in readers(value)
    )


def _embeddings(flow: Flow, output: ir.Value, tokens: ir.Value, note: Note) -> Embeddings | None:
    try:
        return read_embeddings(flow, output, tokens)
    except Mismatch as mismatch:
        note(f"The embeddings stay as they are. The match stopped at {mismatch.where}: {mismatch.reason}.")
        return None


def _padding(
    flow: Flow, sampler: Sampler, layers: list[Layer], tokens: ir.Value, states: list[ir.Value], note: Note
) -> tuple[Padding | None, list[Layer]]:
    """The padding that may be skipped, and the layers without the biases that it stands for."""
    found = read_padding(flow, sampler, layers, tokens)
    if found is None:
        note("No input hides padding from attention, so every position is computed.")
        return None, layers
    padding, masks = found
    if result := result_that_reads_padding(flow, sampler, states, padding):
        note(f'"{result.name}" depends on padded positions, so they are computed too.')
        return None, layers

    def unmasked(layer: Layer) -> Layer:
        biases = tuple(bias for bias in layer.attention.biases if bias not in masks)
        return replace(layer, attention=replace(layer.attention, biases=biases))

    return padding, list(map(unmasked, layers))
