"""Computes shapes from the model's input, so that no tensor is kept only to be measured."""

from collections.abc import Iterable

import onnx_ir as ir

from steps.lift.flow import Flow
from steps.onnx.builder import Builder
from steps.onnx.grid import Grid
from steps.onnx.values import attribute


def detach_shapes(flow: Flow, values: Iterable[ir.Value], tokens: ir.Value, builder: Builder) -> None:
    """Answer each Shape node that reads one of `values` from `tokens` instead."""
    grid = Grid(builder, tokens)
    for value in values:
        for node in value.consumers():
            result = node.outputs[0]
            if (
                node.op_type == "Shape"
                and not result.is_graph_output()
                and (axes := flow.axes(value, tokens))
            ):
                asked = axes[attribute(node, "start", 0) : attribute(node, "end")]
                result.replace_all_uses_with(grid.shape_of(asked))
