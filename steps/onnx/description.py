"""A whole model: its described encoders, and the graph that they are written into."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir
from onnx import helper

from steps.artifacts import TensorSpec
from steps.model.encoder import Encoder

FUSED_OPSET = 17
"""The first with LayerNormalization, which the fused layouts need."""


@dataclass(frozen=True)
class Description:
    host: ir.Model
    """The graph that the encoders were lifted from. For a checkpoint, one with nothing but its inputs."""
    encoders: list[Encoder]
    int32_inputs: bool = False
    """The model takes int32 where the host has int64."""

    @property
    def is_whole(self) -> bool:
        """Whether it leaves nothing to the host, so that the evaluator can run it."""
        return bool(self.encoders) and not len(self.host.graph)


def whole(encoder: Encoder, inputs: Sequence[TensorSpec], opset: int) -> Description:
    values = [ir.val(spec.name, ir.DataType.INT64, ir.Shape(spec.shape)) for spec in inputs]
    graph = ir.Graph(values, [], nodes=[], opset_imports={"": opset}, name="encoder")
    version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    return Description(ir.Model(graph, ir_version=version), [encoder])
