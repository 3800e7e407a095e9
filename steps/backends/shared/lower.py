"""Turns a description, and a plan if there is one, into a graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from steps.backends import find_backend
from steps.backends.shared import parts
from steps.backends.shared.fusions import Fusions
from steps.backends.shared.heads import write_output
from steps.backends.shared.products import Products
from steps.backends.shared.writer import Writer
from steps.onnx.builder import Builder
from steps.onnx.description import Description
from steps.onnx.narrow import narrow_inputs
from steps.onnx.normalize import tidy
from steps.onnx.values import replace_value
from steps.quant.plan import QuantPlan


@dataclass(frozen=True)
class Lowered:
    model: ir.Model
    nodes: dict[str, ir.Node]
    """By id, the node that reads each described weight that is still float32."""
    kept: list[ir.Node]
    """The host's nodes that are still needed."""


def lower(
    description: Description,
    backend: str,
    plan: QuantPlan | None = None,
    fusions: Fusions | None = None,
    note: Callable[[str], None] = lambda message: None,
) -> Lowered:
    """A plan may also name nodes of the host. Even an empty one keeps every weight out of fused operators."""
    model = description.host.clone()
    graph, own = model.graph, list(model.graph)
    builder, products = Builder(model), Products(plan or {})
    values = ir.convenience.create_value_mapping(graph)
    replacements = {}
    for encoder in description.encoders:
        writer = Writer(builder, values, encoder, products, plan is not None, fusions or Fusions(), note)
        states: dict[int | None, ir.Value] = find_backend(backend).write(writer)
        if (last := states.get(encoder.blocks[-1].number)) is not None:
            states[None] = parts.norm(builder.within("final_norm"), last, encoder.final_norm)
        for output in encoder.head:
            result = write_output(writer, states[output.block], output)
            if description.is_whole:
                result.name, result.dtype = output.name, ir.DataType.from_numpy(np.dtype(output.dtype))
                result.shape = ir.Shape(encoder.shape_of(output))
                graph.outputs.append(result)
            else:
                replacements[values[output.name]] = result
    for old, new in replacements.items():
        replace_value(old, new)
    for node in own:
        if node.name and node.name in products.plan:
            products.rewrite(builder.within(node.name), node.name, node)
    tidy(model)
    if description.int32_inputs:
        narrow_inputs(model)
    return Lowered(model, products.nodes, [node for node in own if node.graph is graph])
