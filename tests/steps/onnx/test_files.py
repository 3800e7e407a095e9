import os
import shutil

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.onnx import files
from steps.onnx.session import open_session, run_session
from steps.quantize import quantize
from steps.validate import validate
from tests.checkpoints import FIXTURES, exported

WEIGHT = np.arange(200 * 100, dtype=np.float32).reshape(200, 100)
BIAS = np.arange(100, dtype=np.float32)


def linear():
    """The weight is an initializer large enough to be streamed, and the bias is a Constant node."""
    x, weight = ir.val("x", ir.DataType.FLOAT, [1, 200]), ir.val("w", const_value=ir.tensor(WEIGHT))
    bias = ir.node("Constant", [], {"value": ir.tensor(BIAS)})
    product = ir.node("MatMul", [x, weight])
    total = ir.node(
        "Add", [*product.outputs, *bias.outputs], outputs=[ir.val("y", ir.DataType.FLOAT, [1, 100])]
    )
    graph = ir.Graph(
        [x],
        total.outputs,
        nodes=[bias, product, total],
        initializers=[weight],
        opset_imports={"": 17},
        name="linear",
    )
    return ir.Model(graph, ir_version=8, producer_name="test", model_version=300)


def assert_is_linear(path):
    x = np.eye(200, dtype=np.float32)[7:8]
    np.testing.assert_array_equal(run_session(open_session(path), {"x": x})["y"][0], WEIGHT[7] + BIAS)


def test_loading_loses_nothing(tmp_path):
    ir.save(linear(), tmp_path / "a.onnx")
    assert ir.to_proto(files.load(tmp_path / "a.onnx")) == ir.to_proto(ir.load(tmp_path / "a.onnx"))


def test_hard_linked_external_data_is_read_and_goes_back_inside(tmp_path):
    data = files.save(linear(), tmp_path / "a" / "model.onnx", external=True, threshold=0)
    assert data.stat().st_size >= WEIGHT.nbytes + BIAS.nbytes
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=os.link)
    assert_is_linear(tmp_path / "b" / "model.onnx")
    assert files.save(files.load(tmp_path / "b" / "model.onnx"), tmp_path / "c" / "model.onnx") is None
    assert_is_linear(tmp_path / "c" / "model.onnx")


def test_the_data_file_is_named_by_its_content(tmp_path):
    first, same = (files.save(linear(), tmp_path / name / f"{name}.onnx", external=True) for name in "ab")
    other = files.save(linear(), tmp_path / "c" / "c.onnx", external=True, threshold=0)
    assert first.name == same.name != other.name


def test_data_outside_the_folder_is_refused(tmp_path):
    (tmp_path / "inner").mkdir()
    data = files.save(linear(), tmp_path / "model.onnx", external=True)
    proto = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = f"../{data.name}"
    (tmp_path / "inner" / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(StepError, match="outside its folder"):
        files.load(tmp_path / "inner" / "model.onnx")


@pytest.fixture(scope="module")
def too_large(tmp_path_factory):
    """A fused model with its tokenizer, while no model fits one file."""
    folder = tmp_path_factory.mktemp("external")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "INLINE_LIMIT", 1000)
        model = run_step(
            attach_tokenizer, folder, exported(folder, FIXTURES / "paddlenlp_ernie3_cls")
        ).artifact
        yield run_step(fuse_transformer, folder, model, opt_level=1).artifact


@pytest.mark.parametrize("options", [{}, {"method": "dynamic"}], ids=str)
def test_a_model_too_large_for_one_file_passes_through_every_step(tmp_path, too_large, options):
    model = run_step(quantize, tmp_path, too_large, **options).artifact
    assert [len(stage.files) for stage in (*model.stages, model)] == [2, 2, 2, 2]
    failed = {gate.option for gate in run_step(validate, tmp_path, model, stages=False).findings.failed_gates}
    # How much that method's answers depend on the batch is up to the CPU, on which it may saturate.
    assert failed <= ({"max_batch_error"} if options else set())

    texts = {"text": np.array(["a moved release", "still runs"])}
    expected = run_session(open_session(model.path, extensions=True), texts)
    (moved := tmp_path / "moved").mkdir()
    for name, inner in model.deliverable().files.items():
        (model.folder / inner).rename(moved / name.format(stem="renamed"))
    shutil.rmtree(model.folder)
    assert len(list(moved.glob("*.data"))) == 1
    np.testing.assert_equal(
        run_session(open_session(moved / "renamed.onnx", extensions=True), texts), expected
    )
