"""Reads and writes `OnnxModel` artifacts."""

import hashlib
from pathlib import Path
from typing import Any

import onnx_ir as ir

from engine import link
from steps.artifacts import ModelInfo, OnnxModel, TensorSpec
from steps.common.graph.join import join

# Protobuf cannot hold 2 GiB; the rest is room for the graph itself.
INLINE_LIMIT = 2**31 - 2**26


def read_core(model: OnnxModel) -> ir.Model:
    return ir.load(model.core_path)


def write_model(core: ir.Model, info: ModelInfo, out: Path, tokenizer: ir.Model | None = None) -> OnnxModel:
    """Write a model's graph and info to `out`. The caller adds the source and the tokenizer's files."""
    model = OnnxModel(out)
    inputs, outputs = signature(core.graph.inputs, info.inputs), signature(core.graph.outputs, info.outputs)
    if tokenizer is not None:
        assert info.text is not None
        save(core, out / "core" / "model.onnx", external=info.external_data)
        save(tokenizer, model.tokenizer_graph_path)
        core = join(tokenizer, core, exposed=[spec.name for spec in info.text.exposed])
    save(core, model.path, external=info.external_data)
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
    for folder in (parent.source_folder, parent.tokenizer_folder, parent.folder / "stages"):
        if folder.exists():
            link(folder, out / folder.name)
    stage = out / "stages" / f"{len(parent.stages):03}"
    for file in (*parent.files, parent.info_path):
        link(file, stage / file.name)
    return write_model(core, ModelInfo(**{**dict(parent.info), **changes}), out, tokenizer)


def save(model: ir.Model, path: Path, *, external: bool = False) -> None:
    """Save a graph, with its weights beside it if asked or if they are too large to go inside."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = [value.const_value for value in model.graph.initializers.values() if value.const_value]
    if not external and sum(tensor.nbytes for tensor in tensors) < INLINE_LIMIT:
        ir.external_data.load_to_model(model)
        ir.save(model, path)
        return
    # Named by content, so that a release can rename the graph's file without rewriting it.
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.tobytes())
    ir.save(model, path, external_data=f"weights-{digest.hexdigest()[:16]}.data")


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
