"""Small models to quantize, and ways to compare them."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from steps.artifacts import EncoderInfo, ModelInfo, OnnxModel, TensorSpec
from steps.onnx.session import open_session, run_session
from steps.onnx.store import write_model
from steps.samples import generated_feeds
from steps.text.feeds import ROLES

FIXTURES = Path(__file__).parents[2] / "fixtures"


def as_artifact(graph, folder, *, tokenizer_files=(), **encoder):
    specs = [
        TensorSpec(name=value.name, dtype="", shape=[], role=value.name if value.name in ROLES else None)
        for value in graph.graph.inputs
    ]
    info = ModelInfo(step="load", inputs=specs, outputs=[], encoder=EncoderInfo(**encoder))
    model = write_model(graph, info, Path(tempfile.mkdtemp(dir=folder)))
    for file in tokenizer_files:
        model.tokenizer_folder.mkdir(exist_ok=True)
        shutil.copy(file, model.tokenizer_folder)
    return model


def exported(name, folder):
    """One of PyTorch's tiny random exports."""
    (path,) = FIXTURES.glob(f"graphs/*/{name}.onnx")
    return as_artifact(ir.load(path), folder, vocab_size=50, max_length=24, pad_id=1)


def parsed(text, folder, *, opset=17, encoder=None, **weights):
    """A graph in ONNX's text form. A weight given as a shape is random."""
    random = np.random.default_rng(0)
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]>'
    proto = onnx.parser.parse_model(f"{header} graph {text}")
    for name, weight in weights.items():
        if isinstance(weight, tuple):
            weight = (random.standard_normal(weight) * 0.2).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    for node in proto.graph.node:
        node.name = f"to_{node.output[0]}"
    return as_artifact(ir.from_proto(proto), folder, **encoder or {})


def outputs(model: OnnxModel, feeds):
    # What the file means. Without VNNI, the methods `dynamic` and `static` would saturate, as they warn.
    is_stock = {"MatMulInteger", "DequantizeLinear"} & operators(model).keys()
    settings = {"session.x64quantprecision": "1"} if is_stock else {}
    return run_session(open_session(model.core_path, threads=1, settings=settings), feeds)


def worst_cosine(model, source, feeds=None):
    """Over the outputs, on real tokens that calibration did not see."""
    feeds = feeds or generated_feeds(source.info, [(6, 11)], seed=1)[0]
    mask = feeds.get("attention_mask", np.zeros(0)) > 0
    cosines = []
    for actual, expected in zip(outputs(model, feeds).values(), outputs(source, feeds).values(), strict=True):
        assert actual.shape == expected.shape
        a, b = (
            (x[mask] if x.shape[:2] == mask.shape else x).ravel().astype(float) for x in (actual, expected)
        )
        cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    return np.min(cosines)


def operators(model):
    return Counter(node.op_type for node in ir.load(model.core_path).graph)
