"""The methods `dynamic` and `static`: onnxruntime's own quantizer, told exactly which nodes to take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnxruntime import quantization
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData, save_tensors_data

from engine import Context
from steps.backends.shared.products import Products
from steps.lift.products import loose_groups
from steps.onnx.builder import Builder
from steps.onnx.files import load, save
from steps.onnx.normalize import tidy
from steps.quant.calibrate import by_group, measure_graph
from steps.quant.plan import Int8Rows
from steps.quant.smoothing import outlier_smoothing
from steps.samples.calibration import Samples

# Shape inference stops at the first fused operator, and the quantizer fails on a tensor of unknown type.
_FLOAT_BY_DEFAULT = {"DefaultTensorType": int(ir.DataType.FLOAT)}
_PRODUCTS = ("MatMul", "Conv")
_SATURATION = "On x86 CPUs without VNNI it gives other outputs."


def quantize_dynamic(model: ir.Model, nodes: list[ir.Node], context: Context) -> ir.Model:
    context.note(f"With method dynamic, a row's output depends on the rest of its batch. {_SATURATION}")
    quantizer = partial(quantization.quantize_dynamic, extra_options=dict(_FLOAT_BY_DEFAULT))
    return _through(quantizer, model, nodes, context)


def quantize_static(model: ir.Model, nodes: list[ir.Node], samples: Samples, context: Context) -> ir.Model:
    context.note(f"With method static, activations beyond the calibrated range are clipped. {_SATURATION}")
    if foreign := sorted({node.op_type for node in model.graph if node.domain}):
        context.note(
            f"The model holds {', '.join(foreign)}, which other runtimes may lack. "
            "For standard ONNX, quantize it before fuse_transformer."
        )
    _smooth(model, [node for node in nodes if node.op_type == "MatMul"], samples, context)

    # The ranges are measured here because the quantizer's own calibration differs between CPUs.
    values = [node.inputs[0] for node in nodes if node.op_type in _PRODUCTS]
    values += [node.outputs[0] for node in nodes if node.op_type == "Conv"]
    measured = measure_graph(
        model, {value.name or "": value for value in values if value}, samples.batches, context
    )
    ranges = {
        name: (np.float32(each.low.min()), np.float32(each.high.max())) for name, each in measured.items()
    }
    save_tensors_data(TensorsData(CalibrationMethod.MinMax, ranges), context.scratch / "ranges.json")
    quantizer = partial(
        quantization.quantize_static,
        calibration_cache_path=context.scratch / "ranges.json",
        activation_type=quantization.QuantType.QUInt8,
        extra_options={**_FLOAT_BY_DEFAULT, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )
    return _through(quantizer, model, nodes, context)


def _smooth(model: ir.Model, products: list[ir.Node], samples: Samples, context: Context) -> None:
    """One range for a whole tensor ruins a transformer unless its outliers are evened out first."""
    builder, nodes, groups = Builder(model), {node.name: node for node in products}, loose_groups(products)
    inputs = {group.first: x for group in groups if (x := nodes[group.first].inputs[0])}
    for group, channels in by_group(groups, measure_graph(model, inputs, samples.batches, context)).items():
        b, smoothing = builder.within(group.first), outlier_smoothing(channels, group.matrix)
        evened = b.op("Mul", inputs[group.first], (1 / smoothing).astype(np.float32))
        for name, weight in group.weights.items():
            nodes[name].replace_input_with(0, evened)
            nodes[name].replace_input_with(
                1, b.constant("weight", weight.array * smoothing.astype(np.float32)[:, None])
            )
    tidy(model)


def _through(
    quantizer: Callable[..., None], model: ir.Model, nodes: list[ir.Node], context: Context
) -> ir.Model:
    # onnxruntime would give a whole table one scale.
    tables = {node.name or "": node for node in nodes if node.op_type not in _PRODUCTS}
    builder, products = Builder(model), Products(dict.fromkeys(tables, Int8Rows()))
    for name, node in tables.items():
        products.rewrite(builder.within(name), name, node)
    tidy(model)
    nodes = [node for node in nodes if node.op_type in _PRODUCTS]
    if not nodes:
        return model
    context.progress("running onnxruntime's quantizer")
    for value in (value for node in nodes for value in (node.inputs[0], *node.outputs) if value is not None):
        value.type = ir.TensorType(ir.DataType.FLOAT)  # Or the static quantizer skips it.
    source, target = (Path(context.scratch, folder, "model.onnx") for folder in ("fp32", "int8"))
    save(model, source, external=True)
    target.parent.mkdir()
    quantizer(
        source,
        target,
        op_types_to_quantize=sorted({node.op_type for node in nodes}),
        nodes_to_quantize=[node.name for node in nodes],
        per_channel=True,
        weight_type=quantization.QuantType.QInt8,
        use_external_data_format=True,
    )
    result = load(target)
    tidy(result)
    return result
