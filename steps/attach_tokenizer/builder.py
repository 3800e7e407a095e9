"""Adds nodes to the tokenizer's graph.

The graph takes on the opset of whichever core it is joined to. So it uses only ops that mean the same, and
that onnxruntime has for these types, in every opset from 11 on: no Unsqueeze, Split, Min, Max or Clip.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

EXTENSIONS = "ai.onnx.contrib"
INT64, STRING = ir.DataType.INT64, ir.DataType.STRING
_OPSETS = {"": 11, EXTENSIONS: 1, "ai.onnx.ml": 2, "com.microsoft": 1}
_IR_VERSION = 6

Operand = ir.Value | int | str | list[int] | list[str] | NDArray[Any]


class Builder:
    def __init__(self) -> None:
        self.graph = ir.Graph([], [], nodes=[], opset_imports=dict(_OPSETS), name="tokenizer")
        self._constants: dict[str, ir.Value] = {}

    def model(self) -> ir.Model:
        return ir.Model(self.graph, ir_version=_IR_VERSION)

    def text_input(self, name: str) -> ir.Value:
        value = ir.val(name, STRING, ir.Shape(["batch"]))
        self.graph.inputs.append(value)
        return value

    def output(self, value: ir.Value, name: str, dtype: str, shape: Sequence[int | str]) -> None:
        element = ir.DataType.from_numpy(np.dtype(dtype))
        result = self.op("Cast", value, to=int(element))
        result.name, result.dtype, result.shape = name, element, ir.Shape(shape)
        self.graph.outputs.append(result)

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        return self._node("", kind, inputs, attributes, 1).outputs[0]

    def custom(
        self,
        domain: str,
        kind: str,
        inputs: Sequence[Operand],
        types: Sequence[ir.DataType],
        **attributes: Any,
    ) -> Sequence[ir.Value]:
        """An op that onnx does not know. Its checker can crash unless the outputs' types are declared."""
        outputs = self._node(domain, kind, inputs, attributes, len(types)).outputs
        for output, dtype in zip(outputs, types, strict=True):
            output.dtype = dtype
        return outputs

    def smaller(self, a: Operand, b: Operand) -> ir.Value:
        return self.op("Where", self.op("Less", a, b), a, b)

    def larger(self, a: Operand, b: Operand) -> ir.Value:
        return self.op("Where", self.op("Less", a, b), b, a)

    def flat(self, value: ir.Value) -> ir.Value:
        return self.op("Reshape", value, [-1])

    def positions(self, condition: ir.Value) -> ir.Value:
        """Where a vector is true."""
        return self.flat(self.op("NonZero", condition))

    def all_but_first(self, vector: ir.Value) -> ir.Value:
        return self.op("Slice", vector, [1], [np.iinfo(np.int64).max])

    def all_but_last(self, vector: ir.Value) -> ir.Value:
        return self.op("Slice", vector, [0], [-1])

    def look_up(self, table: Sequence[int], indices: ir.Value) -> ir.Value:
        return self.op("Cast", self.op("Gather", np.array(table, np.int32), indices), to=int(INT64))

    def _node(
        self, domain: str, kind: str, inputs: Sequence[Operand], attributes: dict[str, Any], outputs: int
    ) -> ir.Node:
        node = ir.node(kind, [self._value(x) for x in inputs], attributes, domain=domain, num_outputs=outputs)
        node.name = f"tokenizer/{len(self.graph)}/{kind}"
        for index, output in enumerate(node.outputs):
            output.name = f"{node.name}:{index}"
        self.graph.append(node)
        return node

    def _value(self, operand: Operand) -> ir.Value:
        # Nodes and not initializers, which would follow the core's weights into an external file.
        if isinstance(operand, ir.Value):
            return operand
        if isinstance(operand, np.ndarray):
            return self.op("Constant", value=ir.tensor(operand))
        if repr(operand) not in self._constants:
            self._constants[repr(operand)] = self.op("Constant", value=_tensor(operand))
        return self._constants[repr(operand)]


def _tensor(literal: int | str | list[int] | list[str]) -> ir.TensorProtocol:
    items = np.array(literal, dtype=object)
    if isinstance(items.flat[0], str):
        return ir.StringTensor([item.encode() for item in items.flat], shape=ir.Shape(items.shape))
    return ir.tensor(items.astype(np.int64))
