"""Finds the encoders in a graph from elsewhere, by their data flow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import onnx_ir as ir
from onnx_ir.passes.common import TopologicalSortPass

from engine import StepError
from steps.lift.attention import find_attentions
from steps.lift.embeddings import read_embeddings
from steps.lift.flow import Flow, Mismatch, is_reshape, readers
from steps.lift.heads import is_per_token, reads_first_token_only, result_that_reads_padding
from steps.lift.layers import Layer, Miss, computed_from, read_layers
from steps.lift.padding import read_padding
from steps.lift.sampler import Sampler
from steps.lift.shapes import detach_shapes
from steps.model.encoder import Block, Embeddings, Encoder, Given, Output, Padding, Reshape
from steps.onnx.builder import Builder
from steps.onnx.description import FUSED_OPSET, Description
from steps.onnx.normalize import normalize
from steps.onnx.probe import ProbeError
from steps.onnx.values import upstream

Note = Callable[[str], None]


@dataclass(frozen=True)
class Lifted:
    description: Description
    misses: list[Miss]
    sampler: Sampler | None = None
    """Makes inputs for it. None if no layer was found."""
    longest: int = 0
    """The longest row that the graph was seen to take."""
    per_token: frozenset[str] = frozenset()
    """The outputs that have a value for each token."""


def lift(model: ir.Model, note: Note) -> Lifted:
    """Describe each run of layers. `model` becomes the host, which computes the same as before."""
    model = normalize(model, min_opset=FUSED_OPSET)
    if not find_attentions(model.graph):  # Token samples may not suit such a model.
        return Lifted(Description(model, []), [])
    try:
        return _lift(model, note)
    except ProbeError as error:
        raise StepError(
            f"onnxruntime cannot run the model on sample tokens: {error}",
            hint="If it is not a BERT-style encoder, set model_type.",
        ) from None


def _lift(model: ir.Model, note: Note) -> Lifted:
    sampler, builder = Sampler(model), Builder(model)
    flow = Flow(model, sampler)
    layers, misses = read_layers(flow, builder.within("mask"))
    runs: list[list[Layer]] = []
    for layer in layers:
        if run := next((run for run in runs if run[-1].output is layer.input), None):
            run.append(layer)
        else:
            runs.append([layer])
    encoders = [_describe(flow, sampler, builder, run, note) for run in runs]
    TopologicalSortPass()(model)
    if not encoders:
        return Lifted(Description(model, []), misses)
    tokens = sampler.named[encoders[0].tokens]
    per_token = frozenset(v.name or "" for v in model.graph.outputs if is_per_token(flow, v, tokens))
    return Lifted(Description(model, encoders), misses, sampler, sampler.longest(layers[0].input), per_token)


def _describe(flow: Flow, sampler: Sampler, builder: Builder, layers: list[Layer], note: Note) -> Encoder:
    start, end = layers[0].input, layers[-1].output
    tokens = flow.token_input(start)
    nodes = [node for layer in layers for node in computed_from(layer.input, layer.output)]
    replaced = [start, *(value for node in nodes for value in node.outputs)]
    embeddings = _embeddings(flow, start, tokens, note) if layers[0].block.number == 0 else None
    if embeddings:
        lookups = upstream([start], stop=list(flow.values.values()))
        replaced += [value for node in lookups for value in node.outputs]
    detach_shapes(flow, replaced, tokens, builder)

    inside = set(nodes)
    head, states = [], []
    for block, _, state in layers:
        if _is_read_outside(state, inside):
            axes = flow.axes(state, tokens) or ()  # Some exporters keep the tokens flat.
            head.append(Output(state.name or "", () if len(axes) == 3 else (Reshape(axes),), block.number))
            states.append(state)
    padding, masks = _padding(flow, sampler, layers, tokens, states, note)

    def unmasked(block: Block) -> Block:
        biases = tuple(bias for bias in block.attention.biases if bias not in masks)
        return replace(block, attention=replace(block.attention, biases=biases))

    return Encoder(
        tokens.name or "",
        padding,
        embeddings or flow.given(start),
        tuple(unmasked(layer.block) for layer in layers),
        head=tuple(head),
        first_token_only=reads_first_token_only(flow, end, tokens),
    )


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
) -> tuple[Padding | None, set[Given]]:
    """The padding that may be skipped, and the biases that it stands for."""
    found = read_padding(flow, sampler, layers, tokens)
    if found is None:
        note("No input hides padding from attention, so every position is computed.")
        return None, set()
    padding, masks = found
    if result := result_that_reads_padding(flow, sampler, states, padding):
        note(f'"{result.name}" depends on padded positions, so they are computed too.')
        return None, set()
    return padding, set(map(flow.given, masks))
