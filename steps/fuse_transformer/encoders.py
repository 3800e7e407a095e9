"""Fuses BERT-style encoders: recognise once, emit per layout."""

import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import EncoderInfo
from steps.common.graph.builder import Builder
from steps.common.graph.files import load, save
from steps.common.graph.normalize import normalize, tidy
from steps.common.graph.probe import ProbeError
from steps.fuse_transformer.check import encoder_cases
from steps.fuse_transformer.emit import emit
from steps.fuse_transformer.options import FuseOptions
from steps.fuse_transformer.outcome import Outcome, Sizes, cross_check
from steps.fuse_transformer.recognise import recognise
from steps.fuse_transformer.recognise.flow import Flow
from steps.fuse_transformer.runtime import optimise
from steps.fuse_transformer.samples import Sampler

# The first with LayerNormalization.
_OPSET = 17


def fuse_encoders(model: ir.Model, config: EncoderInfo, options: FuseOptions, context: Context) -> Outcome:
    if (opset := model.opset_imports.get("", _OPSET)) < _OPSET:
        context.note(f"The opset is raised from {opset} to {_OPSET}, which the fused layers need.")
    model = normalize(model, min_opset=_OPSET)
    builder, sampler = Builder(model), Sampler(model)
    try:
        flow = Flow(model, sampler)
        encoders, misses = recognise(flow, sampler, builder, context.note)
    except ProbeError as error:
        raise StepError(
            f"onnxruntime cannot run the model on sample tokens: {error}",
            hint="If it is not a BERT-style encoder, set model_type.",
        ) from None
    layers = [layer for encoder in encoders for layer in encoder.layers]
    sizes = [Sizes(layer.attention.heads, layer.attention.head_size, layer.hidden_size) for layer in layers]
    cross_check(sizes, options, config)
    if config.layers not in (None, found := len(layers) + len(misses)):
        context.note(f"The model's config gives {config.layers} layers, but the graph has {found}.")

    cases = list(encoder_cases(flow, sampler, encoders))
    emit(builder, encoders, options.chosen_layout, options.fusions)
    tidy(model)
    if options.opt_level:
        save(model, path := context.scratch / "fused" / "model.onnx")
        model = normalize(load(optimise(path, options.opt_level, context.scratch, keep_patterns=True)))
    if encoders:
        packed = options.chosen_layout == "packed"
        context.findings.details |= {
            "activation": layers[0].activation,
            "padding_from": encoders[0].padding and encoders[0].padding.input.name,
            "skips_padding": packed and all(encoder.padding for encoder in encoders),
            "first_token_only": packed and encoders[-1].first_token_only,
        }
    return Outcome(model, options.chosen_layout if layers else None, len(layers), misses, sizes, cases)
