import numpy as np
import onnx_ir as ir

from steps.onnx.streaming import save_streaming


def test_writes_the_bytes_that_protobuf_does(tmp_path):
    random = np.random.default_rng(0)
    arrays = {
        "large": random.random((300, 700), np.float32),
        "small": np.arange(3),
        "transposed": random.integers(0, 99, (500, 400), np.int8).T,
    }
    weights = [ir.val(name, const_value=ir.tensor(array, name=name)) for name, array in arrays.items()]
    nodes = [ir.node("Identity", [weight]) for weight in weights]
    outputs = [node.outputs[0] for node in nodes]
    graph = ir.Graph([], outputs, nodes=nodes, initializers=weights, opset_imports={"": 17}, name="graph")
    model = ir.Model(graph, ir_version=8, producer_name="test", metadata_props={"key": "value"})

    save_streaming(model, tmp_path / "streamed.onnx")
    ir.save(model, tmp_path / "whole.onnx")

    assert (tmp_path / "streamed.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()
    np.testing.assert_array_equal(weights[0].const_value.numpy(), arrays["large"])
