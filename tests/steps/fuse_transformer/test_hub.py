"""A real ONNX file from another exporter."""

import pytest

from engine.testing import run_step
from steps.load import load
from steps.validate import validate
from tests.steps.fuse_transformer.support import fuse


@pytest.mark.models
@pytest.mark.parametrize("options", [{}, {"layout": "standard"}, {"use_gpu": True, "float16": True}], ids=str)
def test_xenovas_minilm(tmp_path, options):
    source = run_step(load, tmp_path, source="hf:Xenova/all-MiniLM-L6-v2", file="onnx/model.onnx").artifact
    result = fuse(source, tmp_path, **options)
    details = result.findings.details
    assert (details["layers_fused"], details["num_heads"], details["hidden_size"]) == (6, 12, 384)
    assert details["padding_from"] == "attention_mask"
    assert run_step(validate, tmp_path, result.artifact, stages=False).findings.failed_gates == []
