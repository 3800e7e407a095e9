"""Hands models that are not BERT-style encoders to onnxruntime's optimizer, and counts what it fused."""

import contextlib
from collections import deque
from typing import Any

import onnx
import onnx_ir as ir
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import AttentionOpType

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.fuse_transformer.check import generated_cases
from steps.fuse_transformer.options import FuseOptions
from steps.fuse_transformer.outcome import Outcome, Sizes, cross_check
from steps.fuse_transformer.runtime import optimise
from steps.lift.attention import find_attentions
from steps.lift.flow import PRODUCTS, label, readers
from steps.lift.layers import Miss
from steps.model.tensor import Tensors
from steps.onnx.files import load
from steps.onnx.normalize import normalize
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import constant

_NO_PATTERN = "onnxruntime's optimizer has no pattern for this spelling of attention"


def fuse_with_onnxruntime(
    model: OnnxModel, core: ir.Model, model_type: str, options: FuseOptions, context: Context
) -> Outcome:
    cases = generated_cases(model.info)
    sizes = _sizes(normalize(core), cases[0].feeds)
    cross_check(sizes, options, model.info.encoder)

    # Its own optimize_model does these two things too, but imports torch for the first.
    level = optimizer.MODEL_TYPES[model_type][2] if options.opt_level is None else options.opt_level
    level = min(level, 1) if options.use_gpu else level
    path = model.core_path
    if level:
        path = optimise(
            path, level, context.scratch, keep_patterns=level > 1 and not options.only_onnxruntime
        )
    proto = ir.to_proto(load(path))
    if not options.only_onnxruntime:
        proto = _fuse(proto, model_type, options, sizes)
    fused = normalize(ir.from_proto(proto))

    unfused = find_attentions(fused.graph)
    layers = [node for node in fused.graph if node in unfused or node.op_type.endswith("Attention")]
    misses = [Miss(number, label(node), _NO_PATTERN) for number, node in enumerate(layers) if node in unfused]
    return Outcome(fused, "standard", len(layers) - len(misses), misses, sizes, cases)


def _fuse(
    proto: onnx.ModelProto, model_type: str, options: FuseOptions, sizes: list[Sizes]
) -> onnx.ModelProto:
    # Where layers differ, as in Swin, 0 leaves it to read each layer's own.
    heads, _, hidden, _ = (
        sizes[0] if len(set(sizes)) == 1 else Sizes(options.num_heads, 0, options.hidden_size)
    )
    try:
        result = optimizer.optimize_by_fusion(
            proto, model_type, heads, hidden, _switches(model_type, options)
        )
        result.topological_sort(is_deterministic=True)
    except Exception as error:  # It asserts, and raises whatever an unexpected graph makes it run into.
        raise StepError(
            f"onnxruntime's optimizer failed on this graph as {model_type}: {error!r}",
            hint="Check model_type, num_heads and hidden_size.",
            option="model_type",
        ) from error
    fused: onnx.ModelProto = result.model
    return fused


def _switches(model_type: str, options: FuseOptions) -> Any:
    switches = optimizer.FusionOptions(model_type)
    if model_type == "bert":  # Its default there gives attention lengths, which is wrong for left padding.
        switches.use_raw_attention_mask()
    vars(switches).update(options.fusions.model_dump(exclude_none=True))
    if options.fusions.attention_op_type:
        switches.set_attention_op_type(AttentionOpType(options.fusions.attention_op_type))
    switches.use_multi_head_attention = options.fusions.multi_head_attention
    return switches


def _sizes(model: ir.Model, sample: Tensors) -> list[Sizes]:
    """Each attention's sizes, from the shapes of its result and of the linear layer after that."""
    ends = []
    for softmax in find_attentions(model.graph):
        mixing = _next_product(softmax)
        out = mixing and _next_product(mixing)
        if mixing and out and constant(out.inputs[1]) is not None:
            ends.append((mixing.outputs[0], out.outputs[0]))
    with contextlib.suppress(ProbeError):  # The comparison with the input reports that.
        probe = Probe(model, [value for values in ends for value in values], summary=["Shape"])
        shapes = probe({value: sample[value.name or ""] for value in model.graph.inputs})
        return [
            Sizes(int(shapes[mixed][-3]), int(shapes[mixed][-1]), int(shapes[out][-1]))
            for mixed, out in ends
            if len(shapes[mixed]) > 2
        ]
    return []


def _next_product(start: ir.Node) -> ir.Node | None:
    pending = deque(readers(start.outputs[0]))
    while pending and pending[0].op_type not in PRODUCTS:
        pending.extend(readers(pending.popleft().outputs[0]))
    return pending[0] if pending else None
