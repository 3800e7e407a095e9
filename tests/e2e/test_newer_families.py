"""The newer families through the steps and from text, against their fixtures."""

import numpy as np
import onnx
import pytest

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.quantize import quantize
from steps.target_runtime import target_runtime
from steps.validate import validate
from tests.checkpoints import HF, assert_close, expected, exported, run_model
from tests.e2e.test_modernbert import from_text

NAMES = [
    *("albert-sequence", "deberta-v2-model", "ernie4_5-model", "eurobert-sequence", "gemma3_text-model"),
    *("jina_bert-model", "llama-sequence", "new-sequence", "nomic_bert-model", "qwen2-model", "qwen3-model"),
    *("roformer-sequence", "t5-v5"),
]


def worst_cosine(outputs, arrays):
    name, found = next(iter(outputs.items()))
    rows = arrays["attention_mask"] == 1 if found.ndim == 3 else ...
    found, stored = found[rows], arrays[name][rows]
    return ((found * stored).sum(-1) / np.linalg.norm(found, axis=-1) / np.linalg.norm(stored, axis=-1)).min()


@pytest.mark.parametrize("name", NAMES)
def test_from_text_in_fp32_and_in_int8(name, tmp_path):
    arrays = expected(HF[name])
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, HF[name], patch={})).artifact
    assert fused.info.layout == "packed"
    model = run_step(attach_tokenizer, tmp_path, fused, pairs=True, max_length=64).artifact
    assert_close(from_text(model, arrays), arrays)
    int8 = run_step(quantize, tmp_path, model)
    assert int8.findings.details["share_quantized"] > 0.5
    assert worst_cosine(from_text(int8.artifact, arrays), arrays) > 0.99


@pytest.mark.parametrize("layout", [None, "standard"])
@pytest.mark.parametrize("name", ["deberta-v2-model", "gemma3_text-sequence"])
def test_int8_in_the_other_layouts(name, layout, tmp_path):
    model, arrays = exported(tmp_path, HF[name]), expected(HF[name])
    if layout:
        model = run_step(fuse_transformer, tmp_path, model, layout=layout).artifact
    assert worst_cosine(run_model(run_step(quantize, tmp_path, model).artifact, arrays), arrays) > 0.99


def test_a_decoder_is_validated_and_fitted_to_an_older_runtime(tmp_path):
    arrays = expected(HF["qwen3-sequence"])
    model = exported(tmp_path, HF["qwen3-sequence"])
    fused = run_step(fuse_transformer, tmp_path, model, num_key_value_heads=2).artifact
    fitted = run_step(target_runtime, tmp_path, fused, onnxruntime="1.20").artifact
    assert_close(run_model(fitted, arrays), arrays)
    assert run_step(validate, tmp_path, fitted, stages=False).findings.failed_gates == []
    with pytest.raises(StepError, match="num_key_value_heads is 4, but the graph has 2"):
        run_step(fuse_transformer, tmp_path, model, num_key_value_heads=4)


def test_alberts_blocks_still_share_their_weights_in_int8(tmp_path):
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, HF["albert-token"])).artifact
    nodes = onnx.load(run_step(quantize, tmp_path, fused).artifact.path).graph.node
    products = [node for node in nodes if node.op_type == "MatMulIntegerToFloat"]
    # The first block reads the embeddings' projection, and so has other scales for its input.
    second, third = ({n.input[1] for n in products if n.name.startswith(f"layer.{i}/")} for i in (1, 2))
    assert second == third
    assert len(second) == 5
