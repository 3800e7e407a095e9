"""Reads an existing ONNX file. A copy of it is kept as its own reference."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from posixpath import dirname, relpath
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message

from engine import Context, Json, StepError
from steps.artifacts import ModelInfo, OnnxModel, Precision
from steps.checkpoint.store import Remarks
from steps.lift.signature.describe import describe_graph, with_length_limit
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.onnx.store import write_model
from steps.sources.correspondence import Correspondence
from steps.sources.fetch.files import Files

_QUANTIZED_OPS = ("Quant", "Dequant", "DynamicQuant", "QLinear", "QAttention", "MatMulInteger", "ConvInteger")


def read_onnx(
    files: Files,
    name: str,
    external: list[str],
    config: Json,
    remarks: Remarks,
    roles: Mapping[str, str],
    context: Context,
) -> OnnxModel:
    label = files.describe(name)
    copy = OnnxModel(context.out).source_folder / "model.onnx"
    copies = {data: copy.parent / relpath(data, dirname(name) or ".") for data in external}
    for original, target in {**copies, name: copy}.items():
        if ".." not in target.parts:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files.fetch(original), target)

    model = _parse(copy, label)
    _check_external_data(model, copy.parent, label)
    try:
        session = open_session(copy, extensions="ai.onnx.contrib" in model.opset_imports)
    except RUNTIME_ERRORS as error:
        reason = str(error).rpartition(" failed:")[2].replace(str(copy), label).strip()
        raise StepError(
            f"onnxruntime cannot load {label}: {reason}", hint="Export the model again."
        ) from None
    _keep_true_inputs(model, label)

    info = ModelInfo(step="load", inputs=[], outputs=[], precision=_precision(model), **remarks.model_dump())
    if info.prompt:
        context.note(
            f"{info.prompt!r} goes before every text: attach_tokenizer adds it, or else the caller must"
        )
    tokenizer = OnnxModel(context.out).tokenizer_folder
    run = partial(run_session, session)
    info, position_rows = describe_graph(model.graph, info, config, roles, tokenizer, run, context.note)
    info = with_length_limit(info, position_rows, run)
    del session, run
    reference = Correspondence(kind="onnx", inputs=info.inputs, opsets=dict(model.opset_imports))
    info = info.model_copy(update={"reference": reference.model_dump(mode="json")})

    context.findings.summary = f"ONNX file, {len(model.graph)} nodes, {info.precision}"
    context.findings.details.update(
        format="onnx", file=name, roles={spec.name: spec.role for spec in info.inputs + info.outputs}
    )
    return write_model(model, info, context.out)


def _parse(path: Path, label: str) -> ir.Model:
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
        if proto.graph.output and proto.opset_import and _is_all_text(proto):
            model = ir.from_proto(proto)
            ir.external_data.set_base_dir(model.graph, path.parent)
            return model
    except (DecodeError, ir.serde.SerdeError):
        pass
    raise StepError(f"{label} is truncated, or is not an ONNX model", hint="Download or export it again.")


def _is_all_text(message: Any) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8, which no library that reads the model expects."""
    for field, content in message.ListFields():
        values = [content] if isinstance(content, str | bytes | Message) else content
        if field.type == field.TYPE_STRING and not all(isinstance(value, str) for value in values):
            return False
        if field.type == field.TYPE_MESSAGE and not all(map(_is_all_text, values)):
            return False
    return True


def _check_external_data(model: ir.Model, folder: Path, label: str) -> None:
    weights = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    for tensor in weights:
        if not isinstance(tensor, ir.ExternalTensor):
            continue
        location = Path(tensor.location)
        if location.is_absolute() or ".." in location.parts or not (folder / location).is_file():
            raise StepError(
                f'{label} keeps its weights in "{location}", which is not beside it',
                hint="Put that file in the model's folder. For a download, pack both in one archive.",
            )
        if (folder / location).stat().st_size < (tensor.offset or 0) + tensor.nbytes:
            raise StepError(
                f'"{location}", which holds the weights of {label}, is truncated or is a Git LFS pointer',
                hint="Download it again, or run `git lfs pull`.",
            )


def _keep_true_inputs(model: ir.Model, label: str) -> None:
    """Older exporters list the weights among the inputs, as IR version 3 demands."""
    for value in [value for value in model.graph.inputs if value.is_initializer()]:
        model.graph.inputs.remove(value)
    model.ir_version = max(model.ir_version, 4)
    for value in (*model.graph.inputs, *model.graph.outputs):
        if not isinstance(value.type, ir.TensorType):
            raise StepError(
                f'"{value.name}" of {label} is not a tensor',
                hint="Export the model with tensors for all its inputs and outputs.",
            )


def _precision(model: ir.Model) -> Precision:
    nodes = list(model.graph)
    if any(node.op_type == "MatMulNBits" and node.attributes.get_int("bits", 4) == 4 for node in nodes):
        return "int4"
    if any(node.op_type.startswith((*_QUANTIZED_OPS, "MatMulNBits")) for node in nodes):
        return "int8"
    is_half = any(value.dtype == ir.DataType.FLOAT16 for value in model.graph.initializers.values())
    return "fp16" if is_half else "fp32"
