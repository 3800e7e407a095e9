"""quantize among the other steps."""

import numpy as np
import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.onnx.session import open_session, run_session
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


def test_packed_attention_needs_no_pass_for_smoothing(classifier, run, tmp_path, monkeypatch):
    packed = run_step(fuse_transformer, tmp_path, classifier).artifact
    folded = run(packed).artifact
    monkeypatch.setattr("steps.quantize.run.fold_attention_smoothing", lambda model: None)
    plain = run(packed).artifact
    # The last layer runs on the first token alone, in another form.
    assert operators(plain) - operators(folded) == {"Mul": packed.info.encoder.layers - 1}
    assert worst_cosine(folded, plain) > 0.999999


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
