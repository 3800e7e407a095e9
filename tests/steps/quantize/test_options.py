import json

import numpy as np
import onnx
import onnx_ir as ir
import pydantic
import pytest

from engine import StepError
from steps.quantize.options import QuantizeOptions
from tests.steps.quantize.models import FIXTURES, as_artifact, exported, outputs, parsed, worst_cosine


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "static", "precision": "int4"}, "gives int8"),
        ({"method": "dynamic", "calibration": FIXTURES / "hard-texts.jsonl"}, "does not calibrate"),
        ({"method": "dynamic", "min_cosine": 0.99}, "min_cosine needs"),
        ({"precision": "fp16", "min_cosine": 0.99}, "min_cosine needs"),
        ({"calibration": {"path": FIXTURES / "hard-texts.jsonl", "label": 1}}, "no labels"),
        ({"min_cosine": 1}, "less than 1"),
        ({"exclude": [True]}, "valid integer"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        QuantizeOptions(**options)


@pytest.mark.parametrize(("number", "layer"), [(0, 0), (1, 1), (-1, 1)])
def test_exclude_a_layer(run, tmp_path, number, layer):
    result = run(exported("bert-features-eager-17", tmp_path), exclude=[number])
    excluded = result.findings.details["excluded"]
    assert len(excluded) == 6
    assert all(f"/layer.{layer}/" in name for name in excluded)
    assert {node.name for node in onnx.load(result.artifact.path).graph.node} >= set(excluded)


@pytest.mark.parametrize("method", ["smooth", "dynamic", "static"])
@pytest.mark.parametrize(("pattern", "node"), [("*_wide", "to_wide"), ("qkv", "to_context")])
def test_exclude_by_the_name_of_a_node_or_weight(fused, run, method, pattern, node):
    result = run(fused, method=method, exclude=[pattern])
    graph = onnx.load(result.artifact.path).graph
    (weight,) = (each.input[1] for each in graph.node if each.name == node)
    assert [tensor.data_type for tensor in graph.initializer if tensor.name == weight] == [
        onnx.TensorProto.FLOAT
    ]
    assert result.findings.details["excluded"] == [node]


@pytest.mark.parametrize(
    ("pattern", "message"), [("wide", "matches nothing"), (1, "no layer 1"), ("*", "no weight was quantized")]
)
def test_exclude_that_selects_nothing_or_all_fails(fused, run, pattern, message):
    with pytest.raises(StepError, match=message):
        run(fused, exclude=[pattern])


@pytest.mark.parametrize(
    ("pattern", "excluded"), [("w", ["to_first", "to_second"]), ("to_first", ["to_first"])]
)
def test_exclude_nodes_that_share_a_weight(run, tmp_path, pattern, excluded):
    text = """(float[batch, 16] x) => (float[batch, 16] y) {
        first = Gemm(x, w)
        second = Gemm(first, w)
        y = Gemm(second, v)
    }"""
    details = run(parsed(text, tmp_path, w=(16, 16), v=(16, 16)), exclude=[pattern]).findings.details
    assert details["excluded"] == excluded
    assert details["share_quantized"] == 1 - len(excluded) / 4


def test_fp16_but_for_an_excluded_layer(run, tmp_path):
    source = exported("bert-features-eager-17", tmp_path)
    whole, part = run(source, precision="fp16"), run(source, precision="fp16", exclude=[0])
    assert whole.artifact.info.precision == "fp16"
    assert whole.findings.details["share_quantized"] > 0.99
    assert 0.5 < part.findings.details["share_quantized"] < 0.7
    assert 0.99999 < worst_cosine(whole.artifact, source) < 1


def test_generated_calibration_is_noted(fused, run):
    assert any("generated tensors" in note for note in run(fused).findings.notes)


def test_texts_need_a_tokenizer(fused, run, tmp_path):
    (tmp_path / "texts.txt").write_text("one\ntwo\n")
    with pytest.raises(StepError, match="no tokenizer") as raised:
        run(fused, calibration=tmp_path / "texts.txt")
    assert raised.value.option == "calibration"


@pytest.fixture
def without_special_tokens(tmp_path):
    """As with GPT-2's tokenizer, an empty text gives no token at all."""
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "normalizer": {"type": "Replace", "pattern": {"String": "~"}, "content": ""},
        "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "[PAD]": 1, "the": 2}, "unk_token": "[UNK]"},
    }
    (file := tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    graph = ir.load(FIXTURES / "graphs/encoders/bert-features-eager-17.onnx")
    return as_artifact(graph, tmp_path, tokenizer_files=[file], vocab_size=50, max_length=24)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_texts_that_give_no_token_are_left_out(without_special_tokens, run, precision):
    result = run(without_special_tokens, precision=precision)
    assert worst_cosine(result.artifact, without_special_tokens) > 0.99


def test_calibration_needs_some_token(without_special_tokens, run, tmp_path):
    (tmp_path / "texts.txt").write_text("~\n~~\n")
    with pytest.raises(StepError, match="no token of any calibration text"):
        run(without_special_tokens, calibration=tmp_path / "texts.txt")


def test_the_users_data_tames_their_outliers(run, tmp_path):
    random = np.random.default_rng(0)
    sizes = np.where(np.arange(64) < 2, 300, 1).astype(np.float32)
    x = random.standard_normal((640, 64), np.float32) * sizes
    weight = random.standard_normal((64, 32), np.float32) / sizes[:, None]
    source = parsed("(float[batch, 64] x) => (float[batch, 32] y) { y = MatMul(x, w) }", tmp_path, w=weight)
    np.savez(tmp_path / "rows.npz", x=x[:600])
    result = run(source, calibration=tmp_path / "rows.npz")
    assert worst_cosine(result.artifact, source, {"x": x[600:]}) > 0.9995
    assert worst_cosine(run(source).artifact, source, {"x": x[600:]}) < 0.999
    assert result.findings.notes == ["Calibrated on 512 evenly spaced rows of the 600 given."]


@pytest.fixture
def one_fragile_layer(tmp_path):
    """`second` takes the difference of nearly equal channels, which rounding ruins."""
    text = """(float[batch, 32] x) => (float[batch, 32] y) {
        first = MatMul(x, a)
        near = MatMul(first, common)
        second = MatMul(near, difference)
        y = MatMul(second, b)
    }"""
    random = np.random.default_rng(0)
    a, b = (np.linalg.qr(random.standard_normal((32, 32)))[0].astype(np.float32) for _ in range(2))
    common = (np.eye(32) + 4).astype(np.float32)
    return parsed(text, tmp_path, a=a, b=b, common=common, difference=np.linalg.inv(common))


def test_min_cosine_raises_only_the_sensitive_layers(one_fragile_layer, run):
    source = one_fragile_layer
    assert worst_cosine(run(source).artifact, source) < 0.999
    result = run(source, min_cosine=0.999)
    assert result.findings.details["raised"] == {"to_near": "fp32", "to_second": "fp32"}
    assert result.findings.details["share_quantized"] == 0.5
    assert worst_cosine(result.artifact, source) > 0.999


def test_min_cosine_compares_single_logits_across_batches(run, tmp_path):
    """With a batch of one, each logit alone would have a cosine of 1 or -1."""
    text = "(float[1, 64] x) => (float[1, 1] y) { h = MatMul(x, w) \n y = MatMul(h, head) }"
    source = parsed(text, tmp_path, w=(64, 64), head=(64, 1))
    np.savez(tmp_path / "rows.npz", x=np.random.default_rng(0).standard_normal((40, 64), np.float32))
    details = run(
        source, precision="int4", min_cosine=0.9995, calibration=tmp_path / "rows.npz"
    ).findings.details
    assert details["raised"] == {"to_h": "int8"}
    assert 0.9995 < details["worst_cosine"] < 1


def test_min_cosine_leaves_out_masked_logits(run, tmp_path):
    text = "(float[batch, 16] x) => (float[batch, 16] y) { h = MatMul(x, w) \n y = Add(h, mask) }"
    source = parsed(text, tmp_path, w=(16, 16), mask=np.float32([-np.inf] + [0] * 15))
    assert run(source, min_cosine=0.99).findings.details["raised"] == {}


def test_min_cosine_that_is_met_changes_nothing(fused, run):
    result = run(fused, min_cosine=0.9)
    assert result.findings.details["raised"] == {}
    assert result.artifact.path.read_bytes() == run(fused).artifact.path.read_bytes()


def test_min_cosine_raises_int4_to_int8_first(fused, run):
    result = run(fused, precision="int4", min_cosine=0.997)
    assert set(result.findings.details["raised"].values()) == {"int8"}
    assert worst_cosine(result.artifact, fused) > 0.997


def test_an_empty_batch(run, tmp_path):
    source = parsed("(float[batch, 8] x) => (float[batch, 8] y) { y = MatMul(x, w) }", tmp_path, w=(8, 8))
    assert outputs(run(source).artifact, {"x": np.zeros((0, 8), np.float32)})["y"].shape == (0, 8)
