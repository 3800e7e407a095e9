"""Every way that a graph can hold a weight."""

import numpy as np
import onnx
import pytest

from engine import StepError
from tests.steps.quantize.models import exported, operators, parsed, worst_cosine

EXPORTS = [
    "bert-features-eager-11",
    "bert-classes-dynamo-21",
    "bert-words-eager-13",
    "distilbert-spans-sdpa-17",
    "mpnet-features-eager-12",
    "tanhgelu-tags-eager-14",
    "prenorm-features-eager-17",
]
LINEAR = "(float[batch, 33] x) => (float[batch, 20] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("name", EXPORTS)
def test_unfused_exports(name, run, tmp_path):
    source = exported(name, tmp_path)
    result = run(source)
    assert operators(result.artifact)["MatMulIntegerToFloat"] >= 12
    assert worst_cosine(result.artifact, source) > 0.999
    assert (result.artifact.info.inputs, result.artifact.info.outputs) == (
        source.info.inputs,
        source.info.outputs,
    )
    assert result.artifact.info.precision == "int8"
    assert not [note for note in result.findings.notes if "float32" in note]
    onnx.checker.check_model(result.artifact.path)


@pytest.mark.parametrize(
    ("options", "product", "cosine"),
    [
        ({}, "MatMulIntegerToFloat", 0.9995),
        ({"precision": "int4"}, "MatMulNBits", 0.98),
        ({"method": "dynamic"}, "MatMulInteger", 0.999),
        ({"method": "static"}, "QuantizeLinear", 0.999),
    ],
)
def test_weights_inside_fused_operators(fused, run, options, product, cosine):
    result = run(fused, **options)
    assert operators(result.artifact)[product] == 4
    assert cosine < worst_cosine(result.artifact, fused) < 1
    # All but the positions and the vectors.
    assert result.findings.details["share_quantized"] == pytest.approx(14592 / 15328)


def test_attention_keeps_its_bias_scale_and_uneven_widths(run, tmp_path):
    text = """(float[2, 5, 16] x, float[2, 2, 5, 5] extra) => (float[2, 5, 24] y) {
        y = com.microsoft.Attention<num_heads = 2, scale = 0.7, qkv_hidden_sizes = [8, 8, 24]>(
            x, w, b, , , extra)
    }"""
    source = parsed(text, tmp_path, w=(16, 40), b=(40,))
    assert 0.999 < worst_cosine(run(source).artifact, source) < 1


@pytest.mark.parametrize(("transposed", "addend"), [(0, (20,)), (1, (1, 20)), (1, (1,))])
def test_gemm(run, tmp_path, transposed, addend):
    text = f"""(float[batch, 33] x) => (float[batch, 20] y) {{
        y = Gemm<alpha = 0.5, beta = 3.0, transB = {transposed}>(x, w, c)
    }}"""
    source = parsed(text, tmp_path, w=(20, 33) if transposed else (33, 20), c=addend)
    assert 0.9995 < worst_cosine(run(source).artifact, source) < 1


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_dead_rows_and_columns_of_an_odd_size(run, tmp_path, precision):
    weight = np.random.default_rng(0).standard_normal((33, 20)).astype(np.float32)
    weight[3] = weight[:, 5] = 0
    source = parsed(LINEAR, tmp_path, w=weight)
    x = np.random.default_rng(1).standard_normal((4, 33)).astype(np.float32)
    x[0] = 0
    assert worst_cosine(run(source, precision=precision).artifact, source, {"x": x}) > 0.99


def test_a_product_that_is_read_before_its_bias(run, tmp_path):
    text = """(float[batch, 16] x) => (float[batch, 16] raw, float[batch, 16] y) {
        raw = MatMul(x, w)
        biased = Add(raw, b)
        y = MatMul(biased, v)
    }"""
    source = parsed(text, tmp_path, w=(16, 16), v=(16, 16), b=np.full(16, 3, np.float32))
    assert worst_cosine(run(source).artifact, source) > 0.999


def test_layers_that_share_weights_still_do(run, tmp_path):
    result = run(exported("albert-features-sdpa-17", tmp_path)).artifact
    products = [node for node in onnx.load(result.path).graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert len(products) - len({node.input[1] for node in products}) == 6


def test_static_writes_standard_qdq_for_convolutions(convolutional, run):
    result = run(convolutional, method="static")
    assert set(result.artifact.info.opsets) == {"ai.onnx"}
    assert result.findings.details["share_quantized"] > 0.98
    assert worst_cosine(result.artifact, convolutional) > 0.995
    assert not [note for note in result.findings.notes if "float32" in note]


def test_convolutions_left_in_fp32_are_reported(convolutional, run):
    findings = run(convolutional).findings
    assert findings.details["share_quantized"] == pytest.approx(128 / 712)
    assert any("method: static" in note for note in findings.notes)


@pytest.mark.parametrize("method", ["smooth", "dynamic", "static"])
def test_a_model_with_no_weight_fails(run, tmp_path, method):
    source = parsed("(float[batch, 4] x) => (float[batch, 4] y) { y = Add(x, b) }", tmp_path, b=(4,))
    with pytest.raises(StepError, match="no weight was quantized"):
        run(source, method=method)


def test_a_weight_that_is_not_finite_is_named(run, tmp_path):
    with pytest.raises(StepError, match='"w" holds NaN'):
        run(parsed(LINEAR, tmp_path, w=np.full((33, 20), np.nan, np.float32)))


def test_an_activation_that_is_not_finite_is_named(run, tmp_path):
    text = "(float[batch, 8] x) => (float[batch, 8] y) { root = Sqrt(x) \n y = MatMul(root, w) }"
    with pytest.raises(StepError, match='"root" is NaN'):
        run(parsed(text, tmp_path, w=(8, 8)))


def test_a_quantized_model_is_refused(fused, run):
    with pytest.raises(StepError, match="int8 already"):
        run(run(fused).artifact)
