"""Olive's keys: each does what it does there, or is refused."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from pydantic import ValidationError

from engine import StepError
from steps.artifacts import EncoderInfo
from steps.fuse_transformer.options import FuseOptions
from steps.onnx.probe import Probe
from steps.onnx.store import read_core
from steps.onnx.values import used_tensors
from tests.steps.fuse_transformer import edits
from tests.steps.fuse_transformer.support import (
    MASKS,
    artifact,
    assert_same,
    feeds,
    flags,
    fuse,
    runner,
)

BERT = "bert-features-eager-17"
# Its opset has no LayerNormalization.
SPELT_OUT = "bert-features-eager-11"
REAL = flags(MASKS["left padding"] + MASKS["an empty row"])


def fused_like_its_source(folder, graph=BERT, atol=2e-5, **options):
    source = artifact(graph, folder)
    result = fuse(source, folder, **options)
    expected, actual = (runner(model)(feeds(model, REAL)) for model in (source, result.artifact))
    assert_same(expected, actual, REAL, atol)
    if options.get("float16"):
        assert_never_overflows(result.artifact)
    return result


def assert_never_overflows(fused):
    """A CPU skips the rounding to float16 between nodes, unless each result is asked for."""
    model = read_core(fused)
    inputs = {value: feeds(fused, REAL)[value.name] for value in model.graph.inputs}
    tensors = Probe(model, used_tensors(model.graph))(inputs)
    halves = {value.name: array for value, array in tensors.items() if array.dtype == np.float16}
    assert halves
    assert [name for name, array in halves.items() if not np.isfinite(array).all()] == []


@pytest.mark.parametrize("model_type", ["bert", "ernie"])
def test_the_usual_olive_config(tmp_path, model_type):
    config = {"opt_level": 0, "use_gpu": False, "only_onnxruntime": False, "float16": False}
    details = fused_like_its_source(tmp_path, model_type=model_type, **config).findings.details
    assert (details["layers_fused"], details["num_heads"], details["hidden_size"]) == (2, 3, 18)
    assert (details["layout"], details["ops_before"]["Erf"], details["ops_after"]["Gelu"]) == ("packed", 2, 2)


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ({"num_heads": 12}, {}, "num_heads is 12, but the graph has 3"),
        ({"hidden_size": 768}, {}, "hidden_size is 768, but the graph has 18"),
        ({"num_key_value_heads": 1}, {}, "num_key_value_heads is 1, but the graph has 3"),
        ({}, {"heads": 6}, "config gives num_heads as 6, but the graph has 3"),
        ({}, {"hidden_size": 20}, "config gives hidden_size as 20, but the graph has 18"),
    ],
)
def test_sizes_that_contradict_the_graph(tmp_path, options, config, message):
    with pytest.raises(StepError, match=message):
        fuse(artifact(BERT, tmp_path, encoder=EncoderInfo(**config)), tmp_path, **options)


def test_an_option_that_agrees_with_the_graph_overrides_the_config(tmp_path):
    source = artifact(BERT, tmp_path, encoder=EncoderInfo(heads=6))
    assert fuse(source, tmp_path, num_heads=3).findings.details["num_heads"] == 3


def operators(folder, graph=BERT, **options):
    return Counter(fused_like_its_source(folder, graph, **options).findings.details["ops_after"])


def test_optimization_options_choose_onnxruntimes_operators(tmp_path):
    details = fused_like_its_source(tmp_path, optimization_options={}).findings.details
    assert details["layout"] == "standard"
    wanted = {"Attention": 2, "BiasGelu": 2, "SkipLayerNormalization": 4, "EmbedLayerNormalization": 1}
    assert wanted.items() <= details["ops_after"].items()
    assert not {"Softmax", "Add"} & set(details["ops_after"])


MULTI_HEAD = {"use_multi_head_attention": True}


@pytest.mark.parametrize(
    ("switch", "others", "gained", "lost"),
    [
        (MULTI_HEAD, {}, "MultiHeadAttention", "Attention"),
        ({"attention_op_type": "MultiHeadAttention"}, {}, "MultiHeadAttention", "Attention"),
        ({"disable_multi_head_attention_bias": True}, MULTI_HEAD, "Add", None),
        ({"enable_skip_layer_norm": False}, {}, "LayerNormalization", "SkipLayerNormalization"),
        ({"enable_bias_skip_layer_norm": False}, {}, "Add", None),
        ({"enable_embed_layer_norm": False}, {}, "LayerNormalization", "EmbedLayerNormalization"),
        ({"enable_bias_gelu": False}, {}, "Gelu", "BiasGelu"),
        ({"enable_gelu": False}, {}, "Erf", "BiasGelu"),
        ({"enable_attention": False}, {}, "Softmax", "Attention"),
    ],
    ids=str,
)
def test_a_switch_changes_the_operators(tmp_path, switch, others, gained, lost):
    before, after = (operators(tmp_path, optimization_options=each) for each in (others, others | switch))
    assert gained in after.keys() - before.keys()
    assert lost is None or lost in before.keys() - after.keys()


def test_a_position_bias_reaches_multi_head_attention(tmp_path):
    assert "MultiHeadAttention" in operators(
        tmp_path, "mpnet-features-eager-12", optimization_options=MULTI_HEAD
    )


def test_gelu_approximation(tmp_path):
    result = fused_like_its_source(
        tmp_path, atol=5e-3, optimization_options={"enable_gelu_approximation": True}
    )
    assert result.findings.details["ops_after"]["FastGelu"] == 2


def test_layer_norm_may_stay_spelt_out(tmp_path):
    fused, kept = (
        operators(tmp_path, SPELT_OUT, require="none", optimization_options={"enable_layer_norm": wanted})
        for wanted in (True, False)
    )
    assert (fused["ReduceMean"], kept["ReduceMean"]) == (0, 10)


@pytest.mark.parametrize("level", [1, 2, 99])
def test_opt_level_is_applied_after_fusing(tmp_path, level):
    ops = operators(tmp_path, opt_level=level)
    assert "NonZero" in ops
    assert ("BiasGelu" in ops) == (level > 1)


@pytest.mark.parametrize("level", [1, 2])
def test_only_onnxruntime(tmp_path, level):
    result = fused_like_its_source(tmp_path, SPELT_OUT, opt_level=level, only_onnxruntime=True)
    before, after = (result.findings.details[key] for key in ("ops_before", "ops_after"))
    assert sum(after.values()) < sum(before.values())
    assert ("BiasGelu" in after) == (level > 1)
    assert (result.findings.details["layers_fused"], "NonZero" in after) == (0, False)


def test_a_model_with_no_attention(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n, 1, h, w] x) => (float[n, 1, a, b] y) {'
    graph = ir.from_proto(onnx.parser.parse_model(text + "y = MaxPool <kernel_shape = [16, 16]> (x) }"))
    source = artifact(graph, tmp_path)
    with pytest.raises(StepError, match="found no attention layer"):
        fuse(source, tmp_path)
    assert fuse(source, tmp_path, require="none").artifact.info.layout is None


def test_a_gpu_build_needs_no_gpu(tmp_path):
    info = fused_like_its_source(tmp_path, atol=2e-2, use_gpu=True, float16=True).artifact.info
    assert (info.layout, info.precision, info.use_gpu) == ("standard", "fp16", True)
    assert {spec.dtype for spec in info.outputs} == {"float32"}


@pytest.mark.parametrize("layout", ["packed", "standard"])
@pytest.mark.parametrize("graph", ["mpnet-mean-eager-17", "ernie3-classes-paddlepdmodel-17"])
def test_float16(tmp_path, graph, layout):
    result = fused_like_its_source(tmp_path, graph, atol=2e-2, layout=layout, float16=True)
    matrices = [v for v in ir.load(result.artifact.path).graph.initializers.values() if len(v.shape) == 2]
    assert ir.DataType.FLOAT not in {value.dtype for value in matrices}
    assert result.findings.details["kept_in_float32"] == []


@pytest.mark.parametrize("graph", ["causal-features-eager-17", "prenorm-features-eager-17"])
def test_float16_makes_the_graphs_own_masks_safe(tmp_path, graph):
    source = artifact(graph, tmp_path)
    result = fuse(source, tmp_path, float16=True, require="none")
    assert result.findings.details["kept_in_float32"] == []
    assert_never_overflows(result.artifact)


def test_float16_keeps_what_would_overflow(tmp_path):
    graph = edits.edited(edits.huge_activations, "relu-mean-sdpa-17")
    kept = fused_like_its_source(tmp_path, graph, atol=2e-2, float16=True).findings.details["kept_in_float32"]
    assert {name.rsplit("/", 1)[0] for name in kept} == {
        "layer.0/ffn_in",
        "layer.0/activation",
        "layer.0/ffn_out",
    }


def test_float16_keys(tmp_path):
    forced = {"force_fp32_ops": ["Softmax", "Conv"], "force_fp32_nodes": ["layer.1/value/MatMul"]}
    result = fused_like_its_source(tmp_path, atol=2e-2, float16=True, keep_io_types=False, **forced)
    nodes = {node.name: node for node in ir.load(result.artifact.path).graph}
    assert nodes["layer.0/attention/Softmax"].inputs[0].producer().attributes["to"].value == ir.DataType.FLOAT
    assert nodes["layer.1/value/MatMul"].inputs[1].dtype == ir.DataType.FLOAT
    assert nodes["layer.0/value/MatMul"].inputs[1].dtype == ir.DataType.FLOAT16
    assert {spec.dtype for spec in result.artifact.info.outputs} == {"float16"}
    assert result.findings.notes == [
        "force_fp32_ops names operators that the fused graph does not have: Conv."
    ]
    with pytest.raises(StepError, match=r'Did you mean "layer\.1/value/MatMul"'):
        fuse(artifact(BERT, tmp_path), tmp_path, float16=True, force_fp32_nodes=["layer.1/value/MatMull"])


@pytest.mark.parametrize("layout", ["packed", "standard"])
def test_input_int32(tmp_path, layout):
    result = fused_like_its_source(tmp_path, "roberta-features-sdpa-17", input_int32=True, layout=layout)
    assert {spec.dtype for spec in result.artifact.info.inputs} == {"int32"}


def test_external_data(tmp_path):
    def data_size(threshold):
        result = fused_like_its_source(tmp_path, save_as_external_data=True, size_threshold=threshold)
        return result.artifact.files[1].stat().st_size

    assert data_size(0) > data_size(1024) > data_size(3000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_gqa": True}, "decoders"),
        ({"only_onnxruntime": True, "opt_level": 0}, "would do nothing"),
        ({"use_gpu": True, "opt_level": 2}, "chosen for a CPU"),
        ({"force_fp32_ops": ["Add"]}, "without float16"),
        ({"keep_io_types": False}, "without float16"),
        ({"float16": True, "force_fp16_inputs": {"GroupNorm": [1]}}, "nothing to force"),
        ({"external_data_name": "w.bin"}, "named by its content"),
        ({"all_tensors_to_one_file": False}, "one data file"),
        ({"convert_attribute": True}, "without save_as_external_data"),
        ({"layout": "packed", "model_type": "gpt2"}, "not gpt2"),
        ({"layout": "packed", "optimization_options": {}}, "for the standard layout"),
        ({"optimization_options": {"enable_nhwc_conv": True}}, "unet, vae or clip"),
        ({"optimization_options": {"attention_op_type": "PagedAttention"}}, "phi"),
        ({"optimization_options": {"enable_gleu": True}}, "Extra inputs"),
    ],
    ids=str,
)
def test_what_cannot_apply_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        FuseOptions.model_validate(options)


@pytest.mark.parametrize(
    ("info", "message"), [({"layout": "packed"}, "fused already"), ({"precision": "int8"}, "before quantize")]
)
def test_a_model_that_was_rewritten_already(tmp_path, info, message):
    with pytest.raises(StepError, match=message):
        fuse(artifact(BERT, tmp_path, **info), tmp_path)
