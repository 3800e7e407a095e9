"""The methods `dynamic` and `static`: onnxruntime's own quantizer, told exactly which nodes to take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnxruntime import quantization
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData, save_tensors_data

from engine import Context
from steps.onnx.builder import Builder
from steps.onnx.files import load, save
from steps.onnx.normalize import tidy
from steps.quantize.calibration.statistics import measure, measure_inputs
from steps.quantize.smoothing import outlier_smoothing, smoothed
from steps.quantize.tables import emit_table, round_table
from steps.quantize.weights import Kernel, Linear, Table, Weight, grouped
from steps.samples.calibration import Samples

# Shape inference stops at the first fused operator, and the quantizer fails on a tensor of unknown type.
_FLOAT_BY_DEFAULT = {"DefaultTensorType": int(ir.DataType.FLOAT)}
_SATURATION = "On x86 CPUs without VNNI it gives other outputs."


def quantize_dynamic(model: ir.Model, weights: list[Weight], context: Context) -> ir.Model:
    context.note(f"With method dynamic, a row's output depends on the rest of its batch. {_SATURATION}")
    quantizer = partial(quantization.quantize_dynamic, extra_options=dict(_FLOAT_BY_DEFAULT))
    return _through(quantizer, model, weights, context)


def quantize_static(model: ir.Model, weights: list[Weight], samples: Samples, context: Context) -> ir.Model:
    context.note(f"With method static, activations beyond the calibrated range are clipped. {_SATURATION}")
    if foreign := sorted({node.op_type for node in model.graph if node.domain}):
        context.note(
            f"The model holds {', '.join(foreign)}, which other runtimes may lack. "
            "For standard ONNX, quantize it before fuse_transformer."
        )
    _smooth(model, [weight for weight in weights if isinstance(weight, Linear)], samples, context)

    # The ranges are measured here because the quantizer's own calibration differs between CPUs.
    values = [weight.node.inputs[0] for weight in weights if not isinstance(weight, Table)]
    values += [weight.node.outputs[0] for weight in weights if isinstance(weight, Kernel)]
    ranges = {
        value.name: (np.float32(channels.low.min()), np.float32(channels.high.max()))
        for value, channels in measure(model, filter(None, values), samples.batches, context).items()
    }
    save_tensors_data(TensorsData(CalibrationMethod.MinMax, ranges), context.scratch / "ranges.json")
    quantizer = partial(
        quantization.quantize_static,
        calibration_cache_path=context.scratch / "ranges.json",
        activation_type=quantization.QuantType.QUInt8,
        extra_options={**_FLOAT_BY_DEFAULT, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )
    return _through(quantizer, model, weights, context)


def _smooth(model: ir.Model, linears: list[Linear], samples: Samples, context: Context) -> None:
    """One range for a whole tensor ruins a transformer unless its outliers are evened out first."""
    builder = Builder(model)
    for group, channels in measure_inputs(model, grouped(linears), samples.batches, context).items():
        smoothing = outlier_smoothing(channels, np.hstack([linear.matrix for linear in group]))
        b = builder.within(group[0].name)
        evened = smoothed(b, group[0].input, smoothing)
        for linear in group:
            linear.node.replace_input_with(0, evened)
            linear.node.replace_input_with(
                1, b.constant("weight", linear.matrix * smoothing.astype(np.float32)[:, None])
            )
    tidy(model)


def _through(
    quantizer: Callable[..., None], model: ir.Model, weights: list[Weight], context: Context
) -> ir.Model:
    # onnxruntime would give a whole table one scale.
    for group in grouped([weight for weight in weights if isinstance(weight, Table)]):
        emit_table(Builder(model), group, round_table(group[0].matrix))
    tidy(model)
    nodes = [weight.node for weight in weights if not isinstance(weight, Table)]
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
