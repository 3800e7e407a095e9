"""Model types that go to onnxruntime's own optimizer."""

import sys

import numpy as np
import pytest

from engine import StepError
from steps.artifacts import EncoderInfo
from tests.steps.fuse_transformer.support import (
    artifact,
    fuse,
    runner,
)


def test_other_types_go_to_onnxruntime(tmp_path):
    source = artifact("vit-features-eager-14", tmp_path, encoder=EncoderInfo(family="vit"))
    result = fuse(source, tmp_path, require="none")
    details = result.findings.details
    assert (details["layers_found"], details["num_heads"], details["hidden_size"]) == (2, 3, 18)
    assert details["ops_after"]["SkipLayerNormalization"] == 4
    pixels = {"pixel_values": np.random.default_rng(0).standard_normal((4, 3, 8, 8), np.float32)}
    for name, expected in runner(source)(pixels).items():
        np.testing.assert_allclose(runner(result.artifact)(pixels)[name], expected, atol=2e-5)
    assert "torch" not in sys.modules


def test_an_operator_that_only_a_gpu_runs(tmp_path):
    source = artifact("t5-text-eager-17", tmp_path)
    with pytest.raises(StepError, match=r"(?s)RelativePositionBias.*set use_gpu"):
        fuse(source, tmp_path, model_type="t5")
    findings = fuse(source, tmp_path, model_type="t5", use_gpu=True).findings
    assert (findings.details["layers_fused"], findings.details["max_difference"]) == (2, None)
    assert "Not compared with its input" in findings.notes[-1]


def test_what_onnxruntime_misses_is_counted(tmp_path):
    source = artifact("gpt2-features-dynamo-18", tmp_path)
    with pytest.raises(StepError, match=r"fused 0 of 2 layers\n  layer 0: the match stopped at Softmax"):
        fuse(source, tmp_path, model_type="gpt2")
    with pytest.raises(StepError, match="num_heads is 2, but the graph has 3"):
        fuse(source, tmp_path, model_type="gpt2", num_heads=2)
    assert fuse(source, tmp_path, model_type="gpt2", require="none").findings.details["layers_found"] == 2
