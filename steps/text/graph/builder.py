"""Adds nodes to the tokenizer's graph.

The graph takes on the opset of whichever core it is joined to. So it uses only ops that mean the same, and
that onnxruntime has for these types, in every opset from 11 on: no Unsqueeze, Split, Min, Max or Clip.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder, Operand
from steps.onnx.values import Array

EXTENSIONS = "ai.onnx.contrib"
INT64, STRING = ir.DataType.INT64, ir.DataType.STRING
END = np.iinfo(np.int64).max
"""Takes a slice to the end of its axis."""
_OPSETS = {"": 11, EXTENSIONS: 1, "ai.onnx.ml": 2, "com.microsoft": 1}
_IR_VERSION = 6


class TextBuilder(Builder):
    def __init__(self) -> None:
        self.graph = ir.Graph([], [], nodes=[], opset_imports=dict(_OPSETS), name="tokenizer")
        self.model = ir.Model(self.graph, ir_version=_IR_VERSION)
        super().__init__(self.model, scope="tokenizer")

    def text_input(self, name: str) -> ir.Value:
        value = ir.val(name, STRING, ir.Shape(["batch"]))
        self.graph.inputs.append(value)
        return value

    def output(self, value: ir.Value, name: str, dtype: str, shape: Sequence[int | str]) -> None:
        element = ir.DataType.from_numpy(np.dtype(dtype))
        result = self.op("Cast", value, to=int(element))
        result.name, result.dtype, result.shape = name, element, ir.Shape(shape)
        self.graph.outputs.append(result)

    def custom(
        self,
        domain: str,
        kind: str,
        inputs: Sequence[Operand],
        types: Sequence[ir.DataType],
        **attributes: Any,
    ) -> ir.Value:
        """The first output of an op that onnx does not know. Its checker can crash unless all have types."""
        outputs = self.ops(kind, *inputs, outputs=len(types), domain=domain, **attributes)
        for output, dtype in zip(outputs, types, strict=True):
            output.dtype = dtype
        return outputs[0]

    def strings(self, *items: str | bytes) -> ir.Value:
        encoded = [item.encode() if isinstance(item, str) else item for item in items]
        return self.op("Constant", value=ir.StringTensor(encoded, shape=ir.Shape([len(items)])))

    def add(self, a: ir.Value | int, b: ir.Value | int) -> ir.Value | int:
        """Makes no node for what is known already. Each costs microseconds in every call."""
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.op("Add", a, b)

    def subtract(self, a: ir.Value | int, b: ir.Value | int) -> ir.Value | int:
        return self.add(a, -b) if isinstance(b, int) else self.op("Sub", a, b)

    def smaller(self, a: Operand, b: Operand) -> ir.Value:
        return self.op("Where", self.op("Less", a, b), a, b)

    def larger(self, a: Operand, b: Operand) -> ir.Value:
        return self.op("Where", self.op("Less", a, b), b, a)

    def flat(self, value: ir.Value) -> ir.Value:
        return self.op("Reshape", value, [-1])

    def all_but_first(self, vector: ir.Value) -> ir.Value:
        return self.op("Slice", vector, [1], [END])

    def all_but_last(self, vector: ir.Value) -> ir.Value:
        return self.op("Slice", vector, [0], [-1])

    def look_up(self, table: Sequence[int], indices: ir.Value) -> ir.Value:
        # The narrowest type, since the table is read from cold caches.
        narrow = np.array(table, np.min_scalar_type(-max(map(abs, table)) - 1))
        return self.op("Cast", self.op("Gather", narrow, indices), to=int(INT64))

    def _define(self, name: str, array: Array) -> ir.Value:
        # A node and not an initializer, which would follow the core's weights into an external file.
        return self.op("Constant", value=ir.tensor(array))
