import numpy as np
import onnx_ir as ir
import pytest

from steps.onnx.files import load
from steps.onnx.session import open_session
from steps.onnx.streaming import save_streaming

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "large": RANDOM.random((300, 700), np.float32),
    "small": np.arange(3),
    "indices": np.arange(20_000),
    "transposed": RANDOM.integers(0, 99, (500, 400), np.int8).T,
}


@pytest.fixture
def model():
    weights = [ir.val(name, const_value=ir.tensor(array, name=name)) for name, array in ARRAYS.items()]
    nodes = [ir.node("Identity", [weight]) for weight in weights]
    outputs = [node.outputs[0] for node in nodes]
    graph = ir.Graph([], outputs, nodes=nodes, initializers=weights, opset_imports={"": 17}, name="graph")
    return ir.Model(graph, ir_version=8, producer_name="test", metadata_props={"key": "value"})


def test_writes_the_bytes_that_protobuf_does(model, tmp_path):
    save_streaming(model, tmp_path / "streamed.onnx")
    ir.save(model, tmp_path / "whole.onnx")

    assert (tmp_path / "streamed.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    np.testing.assert_array_equal(model.graph.initializers["large"].const_value.numpy(), ARRAYS["large"])


def test_a_mapped_model_can_be_saved_over_its_own_file(model, tmp_path):
    ir.save(model, path := tmp_path / "model.onnx")
    before = path.read_bytes()
    save_streaming(load(path), path)
    assert path.read_bytes() == before


def test_changing_a_mapped_weight_leaves_its_file_alone(model, tmp_path):
    ir.save(model, path := tmp_path / "model.onnx")
    before = path.read_bytes()
    weight = load(path).graph.initializers["large"].const_value.numpy()
    weight *= 2
    np.testing.assert_array_equal(weight, 2 * ARRAYS["large"])
    assert path.read_bytes() == before


def test_onnxruntime_finds_the_mapped_weights(model, tmp_path):
    ir.save(model, path := tmp_path / "model.onnx")
    for found, expected in zip(
        open_session(path, map_weights=True).run(None, {}), ARRAYS.values(), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
