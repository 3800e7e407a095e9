"""The versions that a model ends with."""

import math

import numpy as np
import onnx
import pytest

from engine import StepError
from steps.onnx.session import open_session, run_session
from steps.onnx.store import derive, read_core
from steps.target_runtime import run as step_body
from tests.steps.target_runtime.graphs import declared, floats, parsed, target

BRANCHES = """
    total = ReduceSum <keepdims = 0> (x)
    zero = Constant <value_float = 0.0> ()
    positive = Greater (total, zero)
    y = If (positive) <
        then_branch = yes () => (float[N,4] a) { a = Mish (x) },
        else_branch = no () => (float[N,4] b) { b = Neg (x) }>
"""
FUNCTION = (
    'y = local.Twice (x) --- <domain: "local", opset_import: ["": 17]> Twice (a) => (b) { b = Add (a, a) }'
)


@pytest.mark.parametrize(
    ("body", "opset", "version", "expected"),
    [
        pytest.param("y = Tanh (x)", 21, "1.30", (7, {"": 13}), id="its form is older than its opset"),
        pytest.param("y = Softsign (x)", 17, "1.16", (4, {"": 7}), id="never below opset 7"),
        pytest.param("y = Softmax (x)", 12, "1.16", (6, {"": 11}), id="never raised"),
        pytest.param("y = com.microsoft.Gelu (x)", 17, "1.16", (7, {"": 13, "com.microsoft": 1}), id="fused"),
        pytest.param("y = com.microsoft.Gelu (x)", 11, "1.16", (6, {"": 11, "com.microsoft": 1}), id="old"),
        pytest.param("y = ai.onnx.ml.Binarizer (x)", 17, "1.16", (4, {"": 7, "ai.onnx.ml": 1}), id="ml"),
        pytest.param("y = Identity (x)", 21, "1.18", (10, {"": 21}), id="not converted without need"),
        pytest.param("y = Identity (x)", 21, "1.17", (9, {"": 20}), id="converted for 1.17"),
        pytest.param("y = Identity (x)", 25, "1.23", (11, {"": 23}), id="newer than onnx"),
        pytest.param(BRANCHES, 18, "1.16", (8, {"": 18}), id="a subgraph counts"),
        pytest.param(FUNCTION, 17, "1.16", (7, {"": 14}), id="a function is inlined"),
    ],
)
def test_the_lowest_versions(tmp_path, body, opset, version, expected):
    assert declared(target(parsed(tmp_path, body, opset), version).artifact) == expected


def test_converting_drops_a_new_attribute_at_its_default(tmp_path):
    model = parsed(tmp_path, 'y = Cast <to = 1, round_mode = "up"> (x)', 24)
    result = target(model, "1.16")
    onnx.checker.check_model(result.artifact.path, full_check=True)
    assert declared(result.artifact) == (9, {"": 19})
    assert result.findings.details["compared"] == "outputs on 3 batches"


def test_an_attribute_that_had_no_default_is_written_out(tmp_path):
    body = "y = com.microsoft.MatMulNBits <K = 32, N = 4, block_size = 32> (x, w, s)"
    weights = {"w": np.ones((4, 1, 16), np.uint8), "s": floats(4)}
    (node,) = read_core(
        target(parsed(tmp_path, body, weights=weights, x="float[N,32]"), "1.17").artifact
    ).graph
    assert node.attributes["bits"].value == 4


@pytest.mark.parametrize(
    ("approximate", "formula"),
    [
        ("none", lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
        ("tanh", lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),
    ],
)
def test_gelu_becomes_the_fused_operator_before_opset_20(tmp_path, approximate, formula):
    model = parsed(tmp_path, f'y = Gelu <approximate = "{approximate}"> (x)', 20)
    result, x = target(model, "1.16"), floats(8, 4)
    assert declared(result.artifact)[1] == {"": 13, "com.microsoft": 1}
    assert "Gelu as com.microsoft" in result.findings.notes[0]
    y = run_session(open_session(result.artifact.path), {"x": x})["y"]
    np.testing.assert_allclose(y, formula(x), atol=1e-6)
    assert declared(target(model, "1.17").artifact)[1] == {"": 20}


def test_float16_runs_through_float_kernels(tmp_path):
    model = parsed(tmp_path, "y = com.microsoft.Gelu (x)", x="float16[N,4]", y="float16[N,4]", use_gpu=True)
    assert target(model, "1.16").findings.notes == [
        "Only the CPU kernels of onnxruntime 1.16 were checked, not a GPU's."
    ]


def test_external_data_is_kept(tmp_path):
    weights = {"w": floats(4, 400)}
    model = parsed(tmp_path, "y = MatMul (x, w)", weights=weights, y="float[N,400]", external_data=True)
    result = target(model, "1.16").artifact
    assert declared(result) == (7, {"": 13})
    assert [file.name for file in result.files] == [file.name for file in model.files]
    assert result.files[1].read_bytes() == model.files[1].read_bytes()


def test_the_manifest_has_the_declaration_as_typed(tmp_path):
    result = target(parsed(tmp_path, "y = Tanh (x)"), "1.20.1").artifact
    assert result.deliverable().manifest["runtime"] == {
        "packages": ["onnxruntime"],
        "oldest": {"onnxruntime": "1.20.1"},
        "ir_version": 7,
        "opsets": {"ai.onnx": 13},
    }


def test_fitting_again_changes_nothing_but_the_declaration(tmp_path):
    again = target(target(parsed(tmp_path, "y = Tanh (x)"), "1.20").artifact, "1.16")
    assert again.findings.details["compared"] == "the same bytes"
    assert again.artifact.info.oldest_runtime == {"onnxruntime": "1.16"}


def test_no_later_step_may_rewrite_the_graph(tmp_path):
    fitted = target(parsed(tmp_path, "y = Tanh (x)"), "1.17").artifact
    with pytest.raises(StepError, match=r"fitted to onnxruntime 1\.17\nMove target_runtime after quantize"):
        derive(fitted, read_core(fitted), tmp_path / "out", step="quantize")


def test_a_conversion_that_changes_an_output_is_caught(tmp_path, monkeypatch):
    def too_low(model, *_):
        model.opset_imports[""] = 12  # Where Softmax flattens all axes from its own on.

    monkeypatch.setattr(step_body, "set_versions", too_low)
    model = parsed(tmp_path, "y = Softmax <axis = 1> (x)", x="float[N,3,4]", y="float[N,3,4]")
    with pytest.raises(StepError, match='the output "y" changes'):
        target(model, "1.16")
