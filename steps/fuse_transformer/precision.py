"""`float16`, which follows fusing."""

import difflib

import onnx_ir as ir

from engine import Context, StepError, did_you_mean
from steps.artifacts import OnnxModel
from steps.backends.shared.former_names import former_names
from steps.backends.shared.lower import lower
from steps.fuse_transformer.check import Case
from steps.fuse_transformer.options import FuseOptions
from steps.lift.recall import as_exported
from steps.model.tensor import Tensors
from steps.onnx.float16 import report_kept, to_float16
from steps.onnx.values import element_type
from steps.samples import builtin_texts
from steps.samples.batches import reads_text, text_batches


def halve(
    core: ir.Model, source: OnnxModel, cases: list[Case], options: FuseOptions, context: Context
) -> None:
    ops, nodes = options.force_fp32_ops or [], options.force_fp32_nodes or []
    names = [node.name or "" for node in core.graph]
    if set(nodes) - set(names):
        now = _present_names(source, options)
        nodes = [name if name in names else now.get(name, name) for name in nodes]
    for name in nodes:
        if name not in names:
            closest = difflib.get_close_matches(name, names, n=3, cutoff=0)
            raise StepError(
                f'the fused graph has no node "{name}"',
                hint=f"{did_you_mean(name, closest)} Fusing gives a layer's nodes new names.",
                option="force_fp32_nodes",
            )
    if absent := [op for op in ops if all(node.op_type != op for node in core.graph)]:
        context.note(
            f"force_fp32_ops names operators that the fused graph does not have: {', '.join(absent)}."
        )
    types = {value.name: element_type(value) for value in core.graph.inputs}
    samples = [
        {name: array.astype(types[name]) for name, array in feeds.items()}
        for feeds in (*(case.feeds for case in cases), *_text_samples(source))
    ]
    kept = to_float16(core, samples, keep_io_types=options.keep_io_types, fp32_ops=ops, fp32_nodes=nodes)
    report_kept(kept, context)


def _present_names(source: OnnxModel, options: FuseOptions) -> dict[str, str]:
    if (exported := as_exported(source)) is None:
        return {}
    layout = options.chosen_layout
    former = former_names(exported.encoders[0], lower(exported, layout), layout)
    return {old: name for name, olds in former.items() for old in olds}


def _text_samples(model: OnnxModel) -> list[Tensors]:
    """Real text brings out outliers, at separators and full stops, that random ids do not."""
    if not reads_text(model):
        return []
    data = builtin_texts("calibration", model.info)
    return list(text_batches(model, data, range(len(data.texts))))
