"""How an ONNX artifact carries its description: as where that came from, and what was lowered from it."""

import hashlib
from pathlib import Path

import onnx_ir as ir
import xxhash

from engine import Json, link
from steps.artifacts import OnnxModel, Record
from steps.onnx.streaming import memory_of

CARRIED = "description"


class Lowering(Record):
    """With no graph beside this record, the description is that of the checkpoint in the source's folder."""

    backend: str
    fusions: Json
    fingerprint: str


def carry(
    core: ir.Model, out: Path, backend: str, fusions: Json | None = None, lifted_from: OnnxModel | None = None
) -> None:
    """Call this before the model is written."""
    folder = out / CARRIED
    folder.mkdir(parents=True)
    lowering = Lowering(backend=backend, fusions=fusions or {}, fingerprint=fingerprint(core))
    (folder / "lowering.json").write_text(lowering.model_dump_json(indent=2), encoding="utf-8")
    for file in OnnxModel(lifted_from.core_path.parent).files if lifted_from else ():
        link(file, folder / file.name)


def carry_on(parent: OnnxModel, core: ir.Model, out: Path) -> None:
    """As `carry`, for a graph that was lowered from the description that `parent` carries."""
    lowering = read_lowering(parent)
    assert lowering
    carry(core, out, lowering.backend, lowering.fusions)
    for file in filter(Path.exists, OnnxModel(parent.folder / CARRIED).files):
        link(file, out / CARRIED / file.name)


def read_lowering(model: OnnxModel) -> Lowering | None:
    path = model.folder / CARRIED / "lowering.json"
    return Lowering.model_validate_json(path.read_bytes()) if path.exists() else None


def fingerprint(model: ir.Model) -> str:
    """Of all but the model's own labels, such as `metadata_props`, which lowering again can keep."""
    graph, digest = model.graph, hashlib.sha256()
    signature = [(value.name, value.type, value.shape) for value in (*graph.inputs, *graph.outputs)]
    notes = graph.name, graph.doc_string or "", graph.metadata_props, list(model.functions)
    digest.update(repr((model.ir_version, sorted(model.opset_imports.items()), signature, notes)).encode())
    for node in graph:
        digest.update(ir.serde.serialize_node(node).SerializeToString())
    digest.update(repr(list(map(_weight_print, graph.initializers.values()))).encode())
    return digest.hexdigest()


def _weight_print(value: ir.Value) -> tuple[object, ...]:
    assert value.const_value is not None
    array = value.const_value.numpy()
    # Several times as fast as SHA-256. It has to notice a plugin's change, not withstand a forger.
    content = xxhash.xxh3_128_hexdigest(memory_of(array))
    return value.name, array.dtype.name, value.const_value.shape.numpy(), content
