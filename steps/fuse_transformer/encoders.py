"""Fuses BERT-style encoders: recognise once, emit per layout."""

import onnx_ir as ir

from engine import Context, StepError
from steps.artifacts import ModelInfo
from steps.fuse_transformer.check import Case, encoder_cases, generated_cases
from steps.fuse_transformer.description import Encoder, Miss
from steps.fuse_transformer.emit import emit
from steps.fuse_transformer.options import FuseOptions
from steps.fuse_transformer.outcome import Outcome, Sizes, cross_check
from steps.fuse_transformer.recognise import recognise
from steps.fuse_transformer.recognise.attention import find_attentions
from steps.fuse_transformer.recognise.flow import Flow
from steps.fuse_transformer.runtime import optimise
from steps.fuse_transformer.samples import Sampler
from steps.onnx.builder import Builder
from steps.onnx.files import load, save
from steps.onnx.normalize import normalize, tidy
from steps.onnx.probe import ProbeError

# The first with LayerNormalization.
_OPSET = 17


def fuse_encoders(model: ir.Model, info: ModelInfo, options: FuseOptions, context: Context) -> Outcome:
    if (opset := model.opset_imports.get("", _OPSET)) < _OPSET:
        context.note(f"The opset is raised from {opset} to {_OPSET}, which the fused layers need.")
    model = normalize(model, min_opset=_OPSET)
    builder = Builder(model)
    encoders, misses, cases = _recognised(model, builder, context)
    layers = [layer for encoder in encoders for layer in encoder.layers]
    sizes = [Sizes(layer.attention.heads, layer.attention.head_size, layer.hidden_size) for layer in layers]
    cross_check(sizes, options, info.encoder)
    if info.encoder.layers not in (None, found := len(layers) + len(misses)):
        context.note(f"The model's config gives {info.encoder.layers} layers, but the graph has {found}.")

    layout = options.chosen_layout
    emit(builder, encoders, layout, options.fusions, context.note)
    tidy(model)
    if options.opt_level:
        save(model, path := context.scratch / "fused" / "model.onnx")
        model = normalize(load(optimise(path, options.opt_level, context.scratch, keep_patterns=True)))
    if not encoders:
        return Outcome(model, None, 0, misses, sizes, generated_cases(info))
    context.findings.details |= {
        "activation": layers[0].activation,
        "padding_from": encoders[0].padding and encoders[0].padding.input.name,
        "skips_padding": layout == "packed" and all(encoder.padding for encoder in encoders),
        "first_token_only": layout == "packed" and encoders[-1].first_token_only,
    }
    return Outcome(model, layout, len(layers), misses, sizes, cases)


def _recognised(
    model: ir.Model, builder: Builder, context: Context
) -> tuple[list[Encoder], list[Miss], list[Case]]:
    if not find_attentions(model.graph):  # Token samples may not suit such a model.
        return [], [], []
    sampler = Sampler(model)
    try:
        flow = Flow(model, sampler)
        encoders, misses = recognise(flow, sampler, builder, context.note)
    except ProbeError as error:
        raise StepError(
            f"onnxruntime cannot run the model on sample tokens: {error}",
            hint="If it is not a BERT-style encoder, set model_type.",
        ) from None
    return encoders, misses, list(encoder_cases(flow, sampler, encoders)) if encoders else []
