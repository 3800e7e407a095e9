"""Reads and writes `OnnxModel` artifacts."""

from pathlib import Path
from typing import Any

import onnx_ir as ir

from engine import StepError, link
from steps.artifacts import ModelInfo, OnnxModel, TensorSpec
from steps.onnx.carried import CARRIED
from steps.onnx.files import load, save
from steps.onnx.join import join
from steps.onnx.streaming import save_streaming
from steps.targets import KERNELS


def read_core(model: OnnxModel) -> ir.Model:
    return load(model.core_path)


def write_model(core: ir.Model, info: ModelInfo, out: Path, tokenizer: ir.Model | None = None) -> OnnxModel:
    """Write a model's graph and info to `out`. The caller adds the source and the tokenizer's files."""
    core_path = OnnxModel(out).path if tokenizer is None else out / "core" / "model.onnx"
    data = save(core, core_path, external=info.external_data, threshold=info.external_threshold)
    return _complete(core, data, info, out, tokenizer)


def _complete(
    core: ir.Model, data: Path | None, info: ModelInfo, out: Path, tokenizer: ir.Model | None
) -> OnnxModel:
    """Write the rest of a model whose core is in its place, with `data` if its weights are beside it."""
    model, core_path = OnnxModel(out), out / "core" / "model.onnx"
    inputs, outputs = signature(core.graph.inputs, info.inputs), signature(core.graph.outputs, info.outputs)
    if tokenizer is not None:
        assert info.text is not None
        save_streaming(tokenizer, model.tokenizer_graph_path)
        # The joined graph refers to the core's data file, so the weights are written once.
        core = join(tokenizer, ir.load(core_path) if data else core, info.text)
        save_streaming(core, model.path)
        if data:
            link(data, out / data.name)
    opsets = {domain or "ai.onnx": version for domain, version in sorted(core.opset_imports.items())}
    written = {"inputs": inputs, "outputs": outputs, "ir_version": core.ir_version, "opsets": opsets}
    model.info_path.write_text(info.model_copy(update=written).model_dump_json(indent=2), encoding="utf-8")
    return model


def derive(
    parent: OnnxModel, core: ir.Model, out: Path, *, tokenizer: ir.Model | None = None, **changes: Any
) -> OnnxModel:
    """Write `parent` with a new core or tokenizer graph, and `changes` to its info, which include `step`."""
    if tokenizer is None and parent.info.text:
        tokenizer = ir.load(parent.tokenizer_graph_path)
    return write_model(core, _inherit(parent, out, changes), out, tokenizer)


def with_tokenizer(parent: OnnxModel, tokenizer: ir.Model, out: Path, **changes: Any) -> OnnxModel:
    """`derive` for a core that stays as it is, whose files are then neither written nor hashed again."""
    info = _inherit(parent, out, changes)
    for file in OnnxModel(parent.core_path.parent).files:
        link(file, out / "core" / file.name)
    return _complete(read_core(parent), next(out.glob("core/*.data"), None), info, out, tokenizer)


def _inherit(parent: OnnxModel, out: Path, changes: dict[str, Any]) -> ModelInfo:
    if parent.info.oldest_runtime and "oldest_runtime" not in changes:
        raise StepError(
            f"{changes['step']} would rewrite a graph that target_runtime has fitted to "
            f"onnxruntime {parent.info.oldest_runtime['onnxruntime']}",
            hint=f"Move target_runtime after {changes['step']}, just before validate.",
        )
    for folder in (
        parent.source_folder,
        parent.tokenizer_folder,
        parent.folder / "stages",
        parent.folder / CARRIED,
        parent.folder / KERNELS,
    ):
        if folder.exists() and not (folder.name == CARRIED and (out / CARRIED).exists()):
            link(folder, out / folder.name)
    stage = out / "stages" / f"{len(parent.stages):03}"
    for file in (*parent.files, parent.info_path):
        link(file, stage / file.name)
    if parent.info.kernels:
        link(parent.folder / KERNELS, stage / KERNELS)
    return ModelInfo(**{**dict(parent.info), **changes})


def signature(values: Any, known: list[TensorSpec]) -> list[TensorSpec]:
    """Describe a graph's inputs or outputs, keeping the roles that `known` gives their names."""
    roles = {spec.name: spec.role for spec in known}
    return [
        TensorSpec(
            name=value.name,
            dtype="string" if value.dtype == ir.DataType.STRING else value.dtype.numpy().name,
            shape=[size if isinstance(size, int) else size.value or "?" for size in value.shape or ()],
            role=roles.get(value.name),
        )
        for value in values
    ]
