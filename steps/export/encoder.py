"""Exports an encoder checkpoint from its description."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx_ir as ir
from threadpoolctl import threadpool_limits

from engine import Context
from steps.artifacts import ModelInfo
from steps.backends.shared.lower import lower
from steps.checkpoint.store import read_contents
from steps.export.axes import set_shapes
from steps.export.check import Draft, run_cases
from steps.export.options import ExportOptions
from steps.export.overrides import overrides
from steps.export.signature import chosen_outputs, rename, specs_of
from steps.model import encoder as e
from steps.model.encoder import Encoder
from steps.model.evaluate import evaluate
from steps.onnx.description import whole
from steps.onnx.normalize import normalize, tidy
from steps.samples import takes_pairs
from steps.sources.correspondence import Correspondence, as_core
from steps.sources.encoder.plan import keeping, plan_model
from steps.tasks import task_named
from steps.text.chat import is_chat


def draft_encoder(folder: Path, options: ExportOptions, context: Context) -> Draft:
    options.refuse(("input_spec", "roles"), "an encoder checkpoint", "`inputs` chooses its inputs.")
    asked = options.model_dump(include={"task", "inputs", "pooling", "normalize"})
    asked |= options.model_dump(include={"truncate_dim", "output_precision"}, exclude_none=True)
    plan = plan_model(folder, context.note, **asked)
    plan = replace(plan, info=_with_prompt(plan.info, options, context))
    if plan.info.sides or is_chat(folder / "tokenizer", is_reranker=task_named(plan.info.task).always_pairs):
        added = "a marker or a filler" if plan.info.sides else "a chat template"
        context.note(f"its texts need {added}: attach_tokenizer adds that, or else the caller must")
    outputs = chosen_outputs([spec.name for spec in plan.info.outputs], options.outputs)
    encoder = keeping(plan.encoder, outputs)
    context.progress("converting")
    if read_contents(folder).library == "huggingface" or not _paddle_has_head(encoder):
        model = lower(whole(encoder, plan.info.inputs, options.opset), "plain").model
    else:
        model = _through_paddle(encoder, plan.info, options.opset, context.scratch)
    rename(model.graph, options.rename)
    tidy(model)  # A new name may be that of a weight.
    context.findings.details["dropped_inputs"] = []

    source = Correspondence(
        kind="encoder", inputs=plan.info.inputs, renamed=options.rename, outputs=outputs, plan=asked
    )
    signature = {
        "inputs": specs_of(model.graph.inputs, plan.info.inputs, options.rename),
        "outputs": specs_of(model.graph.outputs, plan.info.outputs, options.rename),
    }
    info = plan.info.model_copy(update={"reference": source.model_dump(mode="json")})
    changed = overrides(folder, replace(plan, info=info), asked, context.note)
    info = info.model_copy(update={**signature, "overrides": changed})
    context.progress("running the source")
    run = as_core(partial(evaluate, encoder), source)
    with threadpool_limits(1):  # BLAS's threads crawl while the next steps' processes start.
        cases = run_cases(info, run, {}, longer_by=3 * encoder.widest_window, may_be_random=False)
    return Draft(model, info, cases)


def _paddle_has_head(encoder: Encoder) -> bool:
    """Any other is written as that of a transformers checkpoint is."""
    known = (str, e.Linear, e.Norm, e.Pool, e.UnitLength, e.Truncate, e.Channel)
    stages = (stage for output in encoder.head for stage in output.stages)
    return all(isinstance(stage, known) and not getattr(stage, "counted", None) for stage in stages)


def _through_paddle(encoder: Encoder, info: ModelInfo, opset: int, scratch: Path) -> ir.Model:
    from steps.sources.paddle.convert import convert
    from steps.sources.paddle.layer import build_layer
    from steps.sources.paddle.trace import trace

    program = trace(build_layer(encoder, [spec.name for spec in info.inputs]), info.inputs, scratch)
    model = convert(program, program.outputs, opset, scratch)
    set_shapes(model.graph.inputs, info.inputs)
    return normalize(model)


def _with_prompt(info: ModelInfo, options: ExportOptions, context: Context) -> ModelInfo:
    """Without its default prompt, an answer is not the one that sentence-transformers gives."""
    prompt, place = info.prompt, "the first text of every pair" if takes_pairs(info) else "every text"
    if not prompt:
        options.refuse(("prompt_by_caller",), f"this {info.task} model", "It has no default prompt.")
    elif options.prompt_by_caller:
        context.note(f"the caller must put {prompt!r} before {place}")
        return info.model_copy(update={"default_prompt": None})
    else:
        context.note(f"{prompt!r} goes before {place}: attach_tokenizer adds it, or else the caller must")
    return info
