"""ModernBERT through all seven steps, from text, against transformers."""

import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.onnx.session import open_session, run_session
from steps.quantize import quantize
from steps.target_runtime import target_runtime
from steps.validate import validate
from tests.checkpoints import HF, assert_close, expected, exported


def from_text(model, arrays):
    feeds = {name: arrays[name].astype(object) for name in ("text", "text_pair")}
    outputs = run_session(open_session(model.path, extensions=True), feeds)
    return {spec.name: outputs[spec.name] for spec in model.info.outputs}


@pytest.mark.parametrize("head", ["model", "sequence", "token", "qa", "mlm"])
def test_each_head(head, tmp_path):
    source, arrays = HF[f"modernbert-{head}"], expected(HF[f"modernbert-{head}"])
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, source, patch={})).artifact
    model = run_step(attach_tokenizer, tmp_path, fused, pairs=True).artifact
    assert_close(from_text(model, arrays), arrays)
    int8 = run_step(quantize, tmp_path, model)
    assert int8.findings.details["share_quantized"] > 0.9
    assert run_step(validate, tmp_path, int8.artifact, stages=False).findings.failed_gates == []


def test_it_can_be_fitted_to_an_older_runtime(tmp_path):
    source, arrays = HF["modernbert-sequence"], expected(HF["modernbert-sequence"])
    fused = run_step(fuse_transformer, tmp_path, exported(tmp_path, source)).artifact
    model = run_step(attach_tokenizer, tmp_path, fused, pairs=True).artifact
    assert_close(
        from_text(run_step(target_runtime, tmp_path, model, onnxruntime="1.20").artifact, arrays), arrays
    )


def test_from_init_to_an_answer(project):
    project.engine("init", HF["modernbert-sequence"], "-o", "tiny.yaml")
    assert len(project.run("tiny.yaml").statuses) == 7
    [found] = project.engine("infer", "dist/tiny", "--json", "Hello, world!").json["results"]
    assert {label["label"] for label in found["labels"]} == {"negative", "neutral", "positive"}
