"""Asks onnxruntime's operator schemas where float16 is allowed."""

from collections import defaultdict
from collections.abc import Container
from functools import cache
from typing import Any

import onnx_ir as ir
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from steps.onnx.values import makes_tensors


def half_inputs(model: ir.Model, node: ir.Node, floats: Container[ir.Value]) -> list[bool] | None:
    """Which of a node's inputs may be float16, if that makes all its float32 results float16."""
    opset = model.opset_imports.get(node.domain, 0)
    versions = [schema for schema in _schemas()[node.domain, node.op_type] if schema.since_version <= opset]
    if (
        not versions
        or not makes_tensors(node)
        or any(attr.type == ir.AttributeType.GRAPH for attr in node.attributes.values())
    ):
        return None
    schema = max(versions, key=lambda schema: int(schema.since_version))
    halves = {c.type_param_str for c in schema.type_constraints if "tensor(float16)" in c.allowed_type_strs}
    given = _types(schema.inputs, len(node.inputs))
    # A result follows the inputs only if it shares a type parameter with one. Cast is told its type.
    followed = halves & {name for name, value in zip(given, node.inputs, strict=True) if value in floats}
    for name, value in zip(_types(schema.outputs, len(node.outputs)), node.outputs, strict=True):
        if value in floats and name not in followed and node.op_type != "Cast":
            return None
    return [name in halves for name in given]


def _types(formals: list[Any], count: int) -> list[str]:
    """The type parameter of each argument. The last formal may be variadic."""
    return [formals[min(index, len(formals) - 1)].typeStr for index in range(count)]


@cache
def _schemas() -> dict[tuple[str, str], list[Any]]:
    schemas = defaultdict(list)
    for schema in get_all_operator_schema():
        schemas[schema.domain, schema.name].append(schema)
    return schemas
