import math
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest

from engine.testing import run_step
from steps.fuse_transformer import fuse_transformer
from steps.lift.hidden_weights import expose_weights
from steps.onnx.normalize import normalize
from steps.quant.float64 import Float64Graph
from steps.samples import generated_feeds
from steps.samples.calibration import Batch
from tests.steps.quantize.models import FIXTURES, exported, outputs, parsed


def assert_float64_agrees_with_onnxruntime(model, atol=1e-5):
    (feeds,) = generated_feeds(model.info, [(3, 9)])
    core = normalize(ir.load(model.path))
    expose_weights(core)
    graph = Float64Graph(core, core.graph.outputs)
    results = {value.name: array for value, array in graph.run(feeds)}
    for name, expected in outputs(model, feeds).items():
        assert results[name].dtype == np.float64
        np.testing.assert_allclose(results[name], expected, atol=atol, rtol=0)
    assert not graph.float32_nodes


@pytest.mark.parametrize(
    "name", ["bert-features-eager-11", "bert-features-eager-20", "tanhgelu-tags-eager-14"]
)
def test_float64_on_exports(name, tmp_path):
    assert_float64_agrees_with_onnxruntime(exported(name, tmp_path))


@pytest.mark.parametrize("name", ["bert-classes-sdpa-17", "mpnet-features-eager-12"])
@pytest.mark.parametrize("layout", ["packed", "standard"])
def test_float64_on_fused_layouts(name, layout, tmp_path):
    fused = run_step(fuse_transformer, tmp_path, exported(name, tmp_path), layout=layout)
    assert_float64_agrees_with_onnxruntime(fused.artifact)


@pytest.mark.parametrize("name", ["fused", "convolutional"])
def test_float64_on_operators_written_here(name, request):
    assert_float64_agrees_with_onnxruntime(request.getfixturevalue(name))


@pytest.mark.parametrize("operator", ["Gelu", "FastGelu", "QuickGelu"])
def test_float64_activations(operator, tmp_path):
    text = f"(float[batch, 64] x) => (float[batch, 64] y) {{ y = com.microsoft.{operator}(x) }}"
    assert_float64_agrees_with_onnxruntime(parsed(text, tmp_path))


@pytest.mark.parametrize(("precision", "atol"), [("int8", 1e-5), ("int4", 0.03)])
def test_float64_on_quantized_graphs(run, tmp_path, precision, atol):
    source = parsed("(float[batch, 70] x) => (float[batch, 9] y) { y = MatMul(x, w) }", tmp_path, w=(70, 9))
    assert_float64_agrees_with_onnxruntime(run(source, precision=precision).artifact, atol=atol)


def test_an_operator_without_float64_is_reported(run, tmp_path):
    text = "(float[batch, 8] x) => (float[batch, 8] y) { soft = Softplus(x) \n y = MatMul(soft, w) }"
    notes = run(parsed(text, tmp_path, w=(8, 8))).findings.notes
    assert any("Softplus in float32" in note for note in notes)


@pytest.mark.parametrize("shape", [(2, 3, 1), (6, 1)])
def test_padding_is_left_out_of_the_statistics(shape):
    batch = Batch({}, np.array([[True, True, True], [True, False, False]]))
    assert batch.real_rows(np.arange(math.prod(shape)).reshape(shape)).ravel().tolist() == [0, 1, 2, 3]


BUILD = """
import hashlib, pathlib, sys
from engine.testing import run_step
from steps.artifacts import OnnxModel
from steps.quantize import quantize

for options in ({}, {"precision": "int4", "min_cosine": 0.997}, {"method": "static"}, {"method": "dynamic"}):
    result = run_step(quantize, pathlib.Path(sys.argv[2]), OnnxModel(pathlib.Path(sys.argv[1])), **options)
    print(hashlib.sha256(result.artifact.path.read_bytes()).hexdigest())
"""


def digests(model, folder, *emulator, **environment):
    command = [*emulator, sys.executable, "-c", BUILD, model.folder, folder]
    root = FIXTURES.parents[1]
    return subprocess.run(
        command, env=os.environ | environment, cwd=root, capture_output=True, check=True
    ).stdout


def test_the_same_bytes_with_other_kernels_threads_and_hash_seed(fused, tmp_path):
    native = digests(fused, tmp_path, PYTHONHASHSEED="1")
    assert len(set(native.split())) == 4
    older = {"OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "2"}
    assert digests(fused, tmp_path, **older) == native


@pytest.mark.models
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_the_same_bytes_on_another_cpu(fused, tmp_path):
    assert digests(fused, tmp_path, "qemu-x86_64", "-cpu", "Haswell") == digests(fused, tmp_path)
