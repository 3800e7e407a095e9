"""The default method's promises, on trained weights."""

import json

import numpy as np
import onnx
import pytest

from engine.testing import run_step
from steps.onnx.session import open_session, run_session
from steps.quantize import quantize
from steps.samples import validation_texts
from steps.text import load_tokenizer
from steps.text.feeds import token_feeds
from tests.steps.quantize.models import FIXTURES


@pytest.fixture(scope="module")
def result(minilm, tmp_path_factory):
    return run_step(quantize, tmp_path_factory.mktemp("int8"), minilm)


@pytest.fixture(scope="module")
def states(minilm, result):
    tokenizer = load_tokenizer(minilm.tokenizer_folder)
    sessions = {
        "fp32": open_session(minilm.path, threads=1),
        "int8": open_session(result.artifact.path, threads=1),
    }

    def compute(precision, texts):
        tokens = tokenizer.encode(texts, max_length=48)
        output = run_session(sessions[precision], token_feeds(minilm.info, tokens))["last_hidden_state"]
        return [row[mask > 0] for row, mask in zip(output, tokens.mask, strict=True)]

    return compute


def cosines(states, texts):
    pooled = [
        np.array([row.mean(axis=0) for row in states(precision, texts)]) for precision in ("fp32", "int8")
    ]
    expected, actual = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in pooled)
    return (expected * actual).sum(axis=1)


def test_close_to_fp32_on_texts_that_it_was_not_calibrated_on(states):
    found = cosines(states, validation_texts())
    assert found.mean() >= 0.998
    assert found.min() >= 0.99


def test_fixed_ranges_hold_on_unusual_text(states):
    lines = (FIXTURES / "hard-texts.jsonl").read_text(encoding="utf-8").split("\n")[:-1:4]
    assert cosines(states, [json.loads(line)["text"] for line in lines]).min() >= 0.99


def test_a_row_does_not_depend_on_its_batch(states):
    texts = validation_texts()[::9]
    for text, batched in zip(texts, states("int8", texts), strict=True):
        np.testing.assert_allclose(states("int8", [text])[0], batched, atol=1e-5, rtol=0)


def test_no_pair_of_products_can_saturate_without_vnni(result):
    graph = onnx.load(result.artifact.path).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    names = [node.input[1] for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    assert len(names) == 36
    for name in names:
        levels = onnx.numpy_helper.to_array(stored[name]).astype(int)
        assert np.abs(levels[::2] + levels[1::2]).max() * 255 < 2**15


def test_size_and_findings(minilm, result):
    assert result.artifact.path.stat().st_size < 0.27 * minilm.path.stat().st_size
    assert result.findings.details["share_quantized"] > 0.98
    assert result.findings.details["calibration"].endswith("built-in texts")
    assert result.findings.notes == []
