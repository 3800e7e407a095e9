"""quantize among the other steps."""

import numpy as np
import onnx_ir as ir
import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.onnx.session import open_session, run_session
from steps.samples import generated_feeds
from tests import checkpoints
from tests.steps.quantize.models import operators, worst_cosine


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return checkpoints.exported(tmp_path_factory.mktemp("classifier"), checkpoints.HF["bert-sequence"])


@pytest.mark.parametrize("layout", [None, "packed", "standard"])
def test_every_layout(classifier, run, tmp_path, layout):
    source = (
        run_step(fuse_transformer, tmp_path, classifier, layout=layout).artifact if layout else classifier
    )
    result = run(source)
    assert operators(result.artifact)["MatMulIntegerToFloat"] >= 8
    assert worst_cosine(result.artifact, classifier) > 0.999
    assert result.artifact.info.layout == layout
    assert result.findings.notes == []


def test_packed_attention_needs_no_pass_for_smoothing(classifier, run, tmp_path):
    result = run(run_step(fuse_transformer, tmp_path, classifier).artifact).artifact
    nodes = {node.name: node for node in ir.load(result.path).graph}
    assert nodes["layer.0/attention_out/QuantizeLinear"].inputs[0].producer().op_type == "Reshape"
    assert worst_cosine(result, classifier) > 0.999


def test_the_same_model_before_and_after_the_tokenizer(classifier, run, tmp_path):
    def attach(model):
        return run_step(attach_tokenizer, tmp_path, model).artifact

    before, after = attach(run(classifier).artifact), run(attach(classifier)).artifact
    texts = {"text": np.array(["a short one", "and a rather longer one, with a comma"], object)}
    logits = [
        run_session(open_session(model.path, extensions=True), texts)["logits"] for model in (before, after)
    ]
    np.testing.assert_array_equal(*logits)
    assert [stage.info.step for stage in after.stages] == ["export", "attach_tokenizer"]


def test_calibrating_on_the_users_texts(classifier, run, tmp_path):
    (tmp_path / "texts.txt").write_text("the first text\nthe second text\nand a third\n")
    result = run(classifier, calibration=tmp_path / "texts.txt")
    assert result.findings.details["calibration"] == "3 given rows"
    # Too few tokens to trust a fixed range, so every layer scales each token.
    assert operators(result.artifact)["ReduceMax"] == operators(result.artifact)["QuantizeLinear"]
    assert worst_cosine(result.artifact, classifier) > 0.999


@pytest.mark.parametrize(
    ("layout", "pattern", "ids"),
    [
        ("packed", "1.down", ["1.down"]),
        ("packed", "0.query", ["0.query"]),
        ("standard", "0.key", ["0.key"]),
        (None, 0, ["0.query", "0.key", "0.value", "0.out", "0.up", "0.down"]),
        ("packed", -1, ["1.query", "1.key", "1.value", "1.out", "1.up", "1.down"]),
        # What the first release called the nodes and weights of this model.
        ("packed", "*/ffn_out/*", ["0.down", "1.down"]),
        ("packed", "layer.0/query_key/MatMul", ["0.query", "0.key"]),
        ("packed", "layer.1/key_value/weight", ["1.key", "1.value"]),
        ("standard", "layer.0/attention/*", ["0.query", "0.key", "0.value"]),
        ("standard", "layer.0/attention/Attention", ["0.query", "0.key", "0.value"]),
        ("packed", "embeddings/Gather_1", ["words"]),
        ("packed", "words", ["words"]),
        ("packed", "pooler/weight", ["pooler"]),
        ("packed", "MatMul.16", ["pooler"]),
        (None, "MatMul.3", ["0.value"]),
        (None, "MatMul.15", ["1.down"]),
        (None, "Gather.0", ["words"]),
        (None, "layers/1/expand/*", ["1.up"]),
    ],
)
def test_exclude_speaks_of_ids_and_of_earlier_names(classifier, run, tmp_path, layout, pattern, ids):
    source = (
        run_step(fuse_transformer, tmp_path, classifier, layout=layout).artifact if layout else classifier
    )
    result = run(source, exclude=[pattern])
    assert result.findings.details["excluded"] == ids
    assert result.findings.details["share_quantized"] < run(source).findings.details["share_quantized"]
    assert worst_cosine(result.artifact, classifier) > 0.999


@pytest.mark.parametrize("layout", [None, "packed", "standard"])
@pytest.mark.parametrize(
    ("options", "cosine"),
    [
        ({}, 0.999),
        ({"precision": "int4", "min_cosine": 0.995}, 0.99),
        ({"precision": "fp16", "exclude": [0]}, 0.9999),
        ({"method": "dynamic"}, 0.999),
        ({"method": "static"}, 0.995),
    ],
    ids=str,
)
def test_every_method_on_rotary_windows_and_gates(run, tmp_path, layout, options, cosine):
    model = checkpoints.exported(tmp_path, checkpoints.HF["modernbert-model"])
    result = run(
        run_step(fuse_transformer, tmp_path, model, layout=layout).artifact if layout else model, **options
    )
    assert not [note for note in result.findings.notes if "in float32, so" in note]
    assert (
        cosine < worst_cosine(result.artifact, model, generated_feeds(model.info, [(4, 40)], seed=1)[0]) < 1
    )
