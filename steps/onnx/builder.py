"""Adds readably named nodes to a graph."""

import copy
from typing import Any

import numpy as np
import onnx_ir as ir

from steps.model.tensor import Array

CONTRIB = "com.microsoft"

Operand = ir.Value | Array | np.generic | int | list[int] | None
"""Arrays become initializers, and plain integers int64 ones. None leaves an optional input out."""


class Builder:
    """Appends nodes named `<scope>/<operator>`. Call `normalize.tidy` when all are in place."""

    def __init__(self, model: ir.Model, scope: str = "", *, inline: bool = False) -> None:
        """`inline` makes constants nodes, which stay in the graph when the weights go to an external file."""
        self._model = model
        self._scope = scope
        self._taken = {*ir.convenience.create_value_mapping(model.graph), *(n.name for n in model.graph)}
        self._constants: dict[tuple[Any, ...], list[tuple[Array, ir.Value]]] = {}
        self._inline = inline

    @property
    def opset(self) -> int:
        return self._model.opset_imports[""]

    def within(self, scope: str) -> "Builder":
        inner = copy.copy(self)
        inner._scope = self._path(scope)
        return inner

    def op(self, op_type: str, *inputs: Operand, domain: str = "", **attributes: Any) -> ir.Value:
        return self.ops(op_type, *inputs, outputs=1, domain=domain, **attributes)[0]

    def ops(
        self, op_type: str, *inputs: Operand, outputs: int, domain: str = "", **attributes: Any
    ) -> list[ir.Value]:
        """A node with several outputs."""
        values = [v if v is None or isinstance(v, ir.Value) else self.constant("constant", v) for v in inputs]
        results = [ir.Value(name=self._name(op_type)) for _ in range(outputs)]
        node = ir.node(op_type, values, attributes, domain=domain, outputs=results, name=results[0].name)
        self._model.graph.append(node)
        self._model.opset_imports.setdefault(domain, 1)
        return results

    def constant(self, name: str, content: Array | np.generic | int | list[int]) -> ir.Value:
        """An initializer. Equal ones are stored once, so layers that share their weights go on doing so."""
        array = np.asarray(content, np.int64 if isinstance(content, int | list) else None, order="C")
        alike = self._constants.setdefault((array.dtype, array.shape, array.flat[:64].tobytes()), [])
        for known, value in alike:
            if np.array_equal(known, array):
                return value
        value = self._define(name, array)
        alike.append((array, value))
        return value

    def unsqueeze(self, value: ir.Value, *axes: int) -> ir.Value:
        return self._with_axes("Unsqueeze", value, list(axes), since=13)

    def reduce(self, op_type: str, value: ir.Value, axis: int, **attributes: Any) -> ir.Value:
        return self._with_axes(
            op_type, value, [axis], since=13 if op_type == "ReduceSum" else 18, **attributes
        )

    def reshape(self, value: ir.Value, shape: Operand) -> ir.Value:
        """To a shape that is computed, and may hold a 0."""
        return self.op("Reshape", value, shape, allowzero=1 if self.opset >= 14 else None)

    def smaller(self, a: Operand, b: Operand) -> ir.Value:
        """Before opset 12, Min and Max take no integers."""
        return self.op("Where", self.op("Less", a, b), a, b)

    def larger(self, a: Operand, b: Operand) -> ir.Value:
        return self.op("Where", self.op("Less", a, b), b, a)

    def _with_axes(self, op_type: str, value: ir.Value, axes: list[int], since: int, **rest: Any) -> ir.Value:
        """From some opset on, an operator takes its axes as an input."""
        if self.opset >= since:
            return self.op(op_type, value, axes, **rest)
        return self.op(op_type, value, axes=axes, **rest)

    def _define(self, name: str, array: Array) -> ir.Value:
        if self._inline:
            return self.op("Constant", value=ir.tensor(array))
        value = ir.val(self._name(name), const_value=ir.tensor(array))
        self._model.graph.register_initializer(value)
        return value

    def _path(self, name: str) -> str:
        return f"{self._scope}/{name}" if self._scope else name

    def _name(self, name: str) -> str:
        path = unique = self._path(name)
        count = 0
        while unique in self._taken:
            count += 1
            unique = f"{path}_{count}"
        self._taken.add(unique)
        return unique
