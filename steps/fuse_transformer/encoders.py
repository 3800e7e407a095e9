"""Fuses encoders: takes their description, or lifts one from the graph, and lowers it in a layout."""

import onnx_ir as ir

from engine import Context
from steps.artifacts import OnnxModel
from steps.backends.shared.lower import lower
from steps.fuse_transformer.check import encoder_cases, generated_cases
from steps.fuse_transformer.options import FuseOptions
from steps.fuse_transformer.outcome import Outcome, Sizes, cross_check
from steps.fuse_transformer.runtime import optimise
from steps.lift.encoders import Lifted, lift
from steps.lift.recall import recall
from steps.lift.sampler import LONGEST_PROBE, Sampler
from steps.onnx.description import FUSED_OPSET
from steps.onnx.files import load, save
from steps.onnx.normalize import normalize


def fuse_encoders(model: OnnxModel, core: ir.Model, options: FuseOptions, context: Context) -> Outcome:
    info, layout = model.info, options.chosen_layout
    if (opset := core.opset_imports.get("", FUSED_OPSET)) < FUSED_OPSET:
        context.note(f"The opset is raised from {opset} to {FUSED_OPSET}, which the fused layers need.")
    lifted = _described(model, core, context)
    description, encoders = lifted.description, lifted.description.encoders
    blocks = [block for encoder in encoders for block in encoder.blocks]
    sizes = [
        Sizes(block.attention.heads, block.attention.head_size, block.hidden_size, block.attention.key_heads)
        for block in blocks
    ]
    cross_check(sizes, options, info.encoder)
    if info.encoder.layers not in (None, found := len(blocks) + len(lifted.misses)):
        context.note(f"The model's config gives {info.encoder.layers} layers, but the graph has {found}.")

    fused = lower(description, layout, fusions=options.fusions, note=context.note).model
    if options.opt_level:
        save(fused, path := context.scratch / "fused" / "model.onnx")
        fused = normalize(load(optimise(path, options.opt_level, context.scratch, keep_patterns=True)))
    if not encoders:
        return Outcome(fused, None, 0, lifted.misses, sizes, generated_cases(info))
    context.findings.details |= {
        "activation": blocks[0].feed_forward.activation,
        "padding_from": encoders[0].padding and encoders[0].padding.name,
        "skips_padding": layout == "packed" and all(encoder.padding for encoder in encoders),
        "first_token_only": layout == "packed" and encoders[-1].first_token_only,
    }
    cases = list(encoder_cases(lifted))
    return Outcome(
        fused, layout, len(blocks), lifted.misses, sizes, cases, None if options.opt_level else description
    )


def _described(model: OnnxModel, core: ir.Model, context: Context) -> Lifted:
    if (recalled := recall(model, core, context.note, min_opset=FUSED_OPSET)) is None:
        return lift(core, context.note)
    per_token = frozenset(spec.name for spec in model.info.outputs if "sequence" in spec.shape)
    return Lifted(recalled[0], [], Sampler(core), model.info.encoder.max_length or LONGEST_PROBE, per_token)
