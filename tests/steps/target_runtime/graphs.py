"""Models of a node or two, and the step on them."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from engine.testing import run_step
from steps.artifacts import ModelInfo
from steps.onnx.store import write_model
from steps.target_runtime import target_runtime


def parsed(folder, body, opset=17, ir_version=10, weights=None, x="float[N,4]", y="float[N,4]", **info):
    """A model from `x` to `y`, in onnx's text format. It imports more domains than it uses."""
    imports = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1'
    body, _, functions = body.partition("---")
    proto = onnx.parser.parse_model(
        f"<ir_version: {ir_version}, opset_import: [{imports}]> g ({x} x) => ({y} y) {{ {body} }} {functions}"
    )
    for name, array in (weights or {}).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    described = ModelInfo(**{"step": "load", "inputs": [], "outputs": [], **info})
    return write_model(ir.from_proto(proto), described, Path(tempfile.mkdtemp(dir=folder)))


def target(model, version):
    return run_step(target_runtime, model.folder.parent, model, onnxruntime=version)


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def declared(model):
    """The IR version and opsets in the file itself."""
    proto = onnx.load(model.path)
    return proto.ir_version, {opset.domain: opset.version for opset in proto.opset_import}


class TooNew(NamedTuple):
    missing: str
    first: str
    model: dict


def _nbits(bits):
    return {
        "body": f"y = com.microsoft.MatMulNBits <K = 32, N = 4, bits = {bits}, block_size = 32> (x, w, s)",
        "weights": {"w": np.ones((4, 1, 4 * bits), np.uint8), "s": floats(4)},
        "x": "float[N,32]",
    }


TOO_NEW = [
    TooNew("Swish", "1.24", {"body": "y = Swish (x)", "opset": 24}),
    TooNew("com.microsoft.MatMulNBits", "1.17", _nbits(4)),
    TooNew("com.microsoft.MatMulNBits with bits=8", "1.23", _nbits(8)),
    TooNew(
        "input 6 of com.microsoft.MatMulNBits",
        "1.19",
        _nbits(4) | {"body": _nbits(4)["body"].replace("s)", "s, , , s)")},
    ),
    TooNew(
        'the attribute "unidirectional" of com.microsoft.MultiHeadAttention',
        "1.17",
        {
            "body": "y = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (x, x, x)",
            "x": "float[N,3,4]",
            "y": "float[N,3,4]",
        },
    ),
    TooNew(
        "ReduceMax for bool",
        "1.17",
        {"body": "y = ReduceMax (x)", "opset": 20, "x": "bool[N,4]", "y": "bool[1,1]"},
    ),
    TooNew(
        "GroupNormalization as opset 21 defines it",
        "1.18",
        {
            "body": "y = GroupNormalization <num_groups = 2> (x, s, s)",
            "opset": 21,
            "weights": {"s": floats(4)},
            "x": "float[N,4,3]",
            "y": "float[N,4,3]",
        },
    ),
    TooNew(
        "RMSNormalization",
        "1.23",
        {"body": "y = RMSNormalization (x, s)", "opset": 23, "weights": {"s": floats(4)}},
    ),
]
