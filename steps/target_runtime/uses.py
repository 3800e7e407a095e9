"""What a graph asks of a runtime: each node's operator, attributes and types."""

from dataclasses import dataclass, field
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper

from engine import StepError
from steps.onnx.session import RUNTIME_ERRORS, open_session
from steps.target_runtime.runtimes import all_runtimes, short_type
from steps.targets import OPERATORS

UNKNOWN = "?"
"""The type of a sequence or map, or of a value in a subgraph that onnx could not infer."""


@dataclass(frozen=True)
class Use:
    """Nodes that ask the same of a runtime compare equal."""

    domain: str
    op_type: str
    attributes: tuple[tuple[str, Any], ...]
    """Those that differ from their defaults. The value is None unless it is a number or a string."""
    inputs: tuple[str | None, ...]
    """Each one's type, or None where it is left out."""
    outputs: tuple[str | None, ...]
    since: int = field(compare=False)
    """The opset that gave the operator the form that the node has."""
    node: str = field(compare=False)

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}".lstrip(".")

    @property
    def call(self) -> str:
        return f"{self.operator}({', '.join(map(str, self.inputs))}) -> {', '.join(map(str, self.outputs))}"


def read_uses(model: ir.Model) -> list[Use]:
    """One for each node, those of subgraphs too."""
    nodes = [*_typed_copy(model).all_nodes(), *(node for node in model.graph if node.domain == OPERATORS)]
    return [_use(node, model.opset_imports[node.domain]) for node in nodes]


def _use(node: ir.Node, opset: int) -> Use:
    form = all_runtimes()[-1].form(node.domain, node.op_type, opset)
    defaults = form.attributes if form else {}
    values = {
        name: attribute.value if isinstance(attribute.value, int | float | str) else None
        for name, attribute in sorted(node.attributes.items())
    }
    return Use(
        node.domain,
        node.op_type,
        tuple(
            (name, value) for name, value in values.items() if value is None or value != defaults.get(name)
        ),
        tuple(map(_type, node.inputs)),
        tuple(map(_type, node.outputs)),
        since=form.since if form else opset,
        node=node.name or node.outputs[0].name or "",
    )


def _type(value: ir.Value | None) -> str | None:
    if value is None or not value.name:
        return None
    return value.type.dtype.name.lower() if isinstance(value.type, ir.TensorType) else UNKNOWN


def _typed_copy(model: ir.Model) -> ir.Graph:
    """The graph with no weights and a type on every value. onnx alone cannot infer past a fused operator."""
    nodes = [ir.serde.serialize_node(node) for node in model.graph if node.domain != OPERATORS]
    inputs = {value.name: ir.serde.serialize_value(value) for value in model.graph.inputs}
    # The native operator does not load without its weights, so its results are given too.
    for result in (node.outputs[0].name or "" for node in model.graph if node.domain == OPERATORS):
        inputs[result] = helper.make_tensor_value_info(result, ir.DataType.FLOAT, None)
    for name, weight in model.graph.initializers.items():
        tensor = weight.const_value
        assert tensor is not None
        inputs[name] = helper.make_tensor_value_info(name, tensor.dtype, tensor.shape.numpy())
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output if name]
    proto = helper.make_model(
        helper.make_graph(nodes, "types", list(inputs.values()), outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in model.opset_imports.items()],
        ir_version=model.ir_version,
    )
    try:
        session = open_session(proto.SerializeToString(), extensions=True, optimize=False, quiet=True)
    except RUNTIME_ERRORS as error:
        raise StepError(f"the installed onnxruntime cannot load the model: {error}") from None
    for output, description in zip(proto.graph.output, session.get_outputs(), strict=True):
        if element := ir.DataType.__members__.get(short_type(description.type).upper()):
            output.type.tensor_type.elem_type = element
    if any(model.graph.subgraphs()):
        proto = onnx.shape_inference.infer_shapes(proto)
    return ir.serde.deserialize_graph(proto.graph)
