"""Olive's passes, as steps."""

from collections.abc import Callable
from typing import NamedTuple

from engine import Json
from steps.commands.olive.section import Section
from steps.export.options import ExportOptions
from steps.fuse_transformer.options import FuseOptions

FUSION = "OrtTransformersOptimization"
FUSION_KEYS = [name for name in FuseOptions.model_fields if name not in ("layout", "require")]

_NORMALISED = "export, fuse_transformer and quantize simplify every graph already"
_TUNING = "session options belong to the program that runs the model, not to its file"
_NO_STEP = {
    "onnxmodeloptimizer": _NORMALISED,
    "onnxpeepholeoptimizer": _NORMALISED,
    "onnxquantizationpreprocess": _NORMALISED,
    "ortperftuning": _TUNING,
    "ortsessionparamstuning": _TUNING,
    "appendprepostprocessingops": "add the step attach_tokenizer for a model that takes text",
}
_SAMPLES = "give `calibration` a file of texts; built-in ones serve until then"
_DYNAMIC = "the default int8 is used: `method: dynamic` is often too inaccurate to pass validate"
_NAMES = "nodes are named anew here; `exclude` takes layer numbers and patterns"
_REASONS = {
    **dict.fromkeys(("data_config", "data_dir", "dataloader_func", "user_script", "batch_size"), _SAMPLES),
    **dict.fromkeys(("nodes_to_exclude", "nodes_to_quantize", "node_block_list"), _NAMES),
    **dict.fromkeys(
        ("save_as_external_data", "all_tensors_to_one_file", "external_data_name", "size_threshold"),
        "models over 2 GB get external data by themselves; fuse_transformer can ask for it",
    ),
    "use_dynamo_exporter": "the export does not go through PyTorch",
    "per_channel": "weights always get a scale per channel",
    "disable_search": "a recipe does not search",
}


class Pass(NamedTuple):
    uses: str
    options: Json


def read_pass(section: Section, on_gpu: bool) -> Pass | None:
    kind = section.text("type") or ""
    read = _READERS.get(kind.lower())
    if read is None:
        section.left[section.path] = _NO_STEP.get(kind.lower(), f"no step does what {kind or 'it'} does")
        return None
    if kind.lower() == FUSION.lower() and on_gpu:
        section.keys.setdefault("use_gpu", True)
    found = read(section)
    section.close(_REASONS, otherwise=f"{found.uses} has no such option")
    return found


def _conversion(section: Section) -> Pass:
    return Pass("export", section.options(ExportOptions, {"target_opset": "opset"}))


def _fusion(section: Section) -> Pass:
    return Pass("fuse_transformer", section.options(FuseOptions, {key: key for key in FUSION_KEYS}))


def _int8(default_method: str) -> Callable[[Section], Pass]:
    def read(section: Section) -> Pass:
        for key, always in (("per_channel", True), ("precision", "int8"), ("weight_type", "QInt8")):
            if section.keys.get(key) == always:
                section.take(key)
        stated = section.keys.get("quant_mode") in ("dynamic", "static")
        if (section.take("quant_mode") if stated else default_method) == "static":
            return Pass("quantize", {"method": "static"})
        section.leave("quant_mode", _DYNAMIC)
        return Pass("quantize", {})

    return read


def _blockwise(section: Section) -> Pass:
    bits = section.take("bits", 4)
    if bits not in (4, 8):
        section.leave("bits", "weights have 4 or 8 bits; int4 is used")
    return Pass("quantize", {"precision": "int8" if bits == 8 else "int4"})


def _float16(section: Section) -> Pass:
    if section.take("keep_io_types") is not True:
        section.leave("keep_io_types", "false by default in Olive, but here inputs and outputs stay float32")
    return Pass("quantize", {"precision": "fp16"})


_READERS: dict[str, Callable[[Section], Pass]] = {
    "onnxconversion": _conversion,
    "optimumconversion": _conversion,
    FUSION.lower(): _fusion,
    "onnxquantization": _int8("static"),
    "onnxstaticquantization": _int8("static"),
    "onnxdynamicquantization": _int8("dynamic"),
    "onnxmatmul4quantizer": _blockwise,
    "onnxblockwisertnquantization": _blockwise,
    "onnxfloattofloat16": _float16,
    "ortmixedprecision": lambda section: Pass("quantize", {"precision": "fp16"}),
}
