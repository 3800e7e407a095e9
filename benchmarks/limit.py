"""The speed limit: a model's int8 products on its real tokens, with nothing between them."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from benchmarks.processes import Model
from steps.model.tensor import Tensors
from steps.onnx.builder import CONTRIB, Builder
from steps.onnx.files import save
from steps.onnx.values import constant


def products_alone(model: Model, path: Path) -> Model:
    source = ir.load(model.path)
    graph = ir.Graph([], [], nodes=[], opset_imports={"": source.opset_imports[""]}, name="products")
    products = ir.Model(graph, ir_version=source.ir_version)
    builder = Builder(products)
    inputs: dict[int, ir.Value] = {}
    for node in source.graph:
        if node.op_type == "MatMulIntegerToFloat" and (weight := constant(node.inputs[1])) is not None:
            width = len(weight)
            levels = inputs.setdefault(width, ir.val(str(width), ir.DataType.UINT8, ["tokens", width]))
            product = builder.op(node.op_type, levels, *map(constant, node.inputs[1:]), domain=CONTRIB)
            graph.outputs.append(builder.op("Size", product))  # Returning the product would time a copy.
    graph.inputs.extend(inputs.values())
    save(products, path)
    return Model(path)


def feeds(products: Model, batches: list[Tensors]) -> list[Tensors]:
    widths = [value.name or "" for value in ir.load(products.path).graph.inputs]
    random = np.random.default_rng(0)
    return [
        {
            width: random.integers(0, 256, (batch["attention_mask"].sum(), int(width)), np.uint8)
            for width in widths
        }
        for batch in batches
    ]
