"""Every way that a graph can hold a weight."""

import numpy as np
import onnx
import pytest

from engine import StepError
from tests.steps.quantize.models import exported, operators, outputs, parsed, worst_cosine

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


def test_a_bias_inside_a_branch_stays_there(run, tmp_path):
    text = """(float[batch, 16] x, bool[1] wanted) => (float[batch, 16] y) {
        product = MatMul(x, w)
        y = If(wanted)<
            then_branch = biased() => (float[batch, 16] sum) { sum = Add(product, b) },
            else_branch = plain() => (float[batch, 16] same) { same = Identity(x) }>
    }"""
    source = parsed(text, tmp_path, w=(16, 16), b=(16,))
    feeds = {"x": np.ones((2, 16), np.float32), "wanted": np.ones(1, bool)}
    assert 0.999 < worst_cosine(run(source).artifact, source, feeds) < 1


@pytest.mark.parametrize("options", [{}, {"method": "static"}, {"precision": "fp16"}], ids=str)
def test_tensors_that_pass_through_a_sequence(run, tmp_path, options):
    """How PyTorch's exporters spell `split`."""
    text = """(float[batch, 16] x) => (float[batch, 16] y) {
        first = MatMul(x, w)
        columns = SplitToSequence<axis = 1>(first)
        joined = ConcatFromSequence<axis = 1>(columns)
        one = SequenceAt(columns, index)
        sum = Sum(first, joined, one)
        y = MatMul(sum, v)
    }"""
    source = parsed(text, tmp_path, w=(16, 16), v=(16, 16), index=np.array(3))
    result = run(source, **options)
    assert 0.99 < worst_cosine(result.artifact, source) < 1
    assert not [note for note in result.findings.notes if "float32" in note]


@pytest.mark.parametrize("method", ["smooth", "dynamic", "static"])
def test_layers_that_share_weights_still_do(run, tmp_path, method):
    text = "(float[batch, 32] x) => (float[batch, 32] y) { h = MatMul(x, w) \n y = MatMul(h, w) }"
    result = run(parsed(text, tmp_path, w=(32, 32)), method=method).artifact
    assert [tensor.dims for tensor in onnx.load(result.path).graph.initializer].count([32, 32]) == 1


def test_alberts_layers_still_share_their_weights(run, tmp_path):
    result = run(exported("albert-features-sdpa-17", tmp_path)).artifact
    products = [node for node in onnx.load(result.path).graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert len(products) - len({node.input[1] for node in products}) == 6


@pytest.mark.parametrize("before", ["Identity(x)", "LayerNormalization(x, ones)"])
def test_huge_weights_do_not_flatten_the_rest_of_their_column(run, tmp_path, before):
    random = np.random.default_rng(0)
    weight = random.standard_normal((1024, 16), np.float32)
    weight[[5, 700], 3] = 1000
    x = random.standard_normal((600, 1024), np.float32)
    np.savez(tmp_path / "rows.npz", x=x[:512])
    text = f"(float[batch, 1024] x) => (float[batch, 16] y) {{ h = {before} \n y = MatMul(h, w) }}"
    source = parsed(text, tmp_path, w=weight, ones=np.ones(1024, np.float32))
    model = run(source, calibration=tmp_path / "rows.npz").artifact
    errors = (outputs(model, {"x": x[512:]})["y"] - outputs(source, {"x": x[512:]})["y"]).std(axis=0)
    assert 0 < errors[3] < 2 * np.median(errors)


def test_a_huge_value_does_not_flatten_the_rest_of_its_embedding(run, tmp_path):
    table = np.random.default_rng(0).standard_normal((256, 64), np.float32)
    table[0], table[[7, 200], 5] = 0, 300
    text = "(int64[batch] ids) => (float[batch, 64] y) { y = Gather(table, ids) }"
    np.savez(tmp_path / "ids.npz", ids=np.arange(256))
    model = run(parsed(text, tmp_path, table=table), calibration=tmp_path / "ids.npz").artifact
    errors = np.abs(outputs(model, {"ids": np.arange(256)})["y"] - table).max(axis=1)
    assert errors[[0, 7, 200]].max() < 1e-4 < np.median(errors)
    assert errors.max() < 0.02


def test_a_sparse_matrix_has_no_huge_weights(run, tmp_path):
    text = "(float[batch, 256] x) => (float[batch, 256] y) { y = MatMul(x, w) }"
    assert "MatMul" not in operators(run(parsed(text, tmp_path, w=np.eye(256, dtype=np.float32))).artifact)


def test_a_raised_opset_is_noted(run, tmp_path):
    result = run(parsed(LINEAR, tmp_path, opset=11, w=(33, 20)), method="static")
    assert result.artifact.info.opsets == {"ai.onnx": 13}
    assert "The opset is raised from 11 to 13, which quantizing needs." in result.findings.notes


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
