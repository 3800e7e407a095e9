"""The gate on a real encoder, whose source runs in Paddle."""

import re

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from engine.digests import digest_path
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.validate import validate
from tests.steps.export.support import FIXTURES, exported
from tests.steps.validate.toys import IDS, failed, table_titled


@pytest.fixture(scope="module")
def ernie(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("ernie"), FIXTURES / "ernie2_fluid").artifact


@pytest.fixture(scope="module")
def text_in(ernie, tmp_path_factory):
    return run_step(attach_tokenizer, tmp_path_factory.mktemp("text"), ernie).artifact


def with_embedding(model, token, change):
    proto = onnx.load(model.core_path)
    [tensor] = [each for each in proto.graph.initializer if each.dims[:1] == [len(IDS)]]
    table = onnx.numpy_helper.to_array(tensor).copy()
    table[IDS[token], 0] += change
    tensor.CopyFrom(onnx.numpy_helper.from_array(table, tensor.name))
    return proto


def test_a_faithful_model_passes_and_is_left_unchanged(text_in, tmp_path):
    outcome = run_step(validate, tmp_path, text_in)
    assert failed(outcome.findings) == []
    names = {gate.name for gate in outcome.findings.gates}
    assert {"token ids", "free axes", "finite outputs", "error between alone and batched"} < names
    assert "token ids of the reference" not in names
    assert outcome.findings.details["outputs"]["last_hidden_state"]["max_difference"] < 2e-5
    assert outcome.findings.details["provider"] == "CPUExecutionProvider"
    assert [list(chart.values) for chart in outcome.findings.charts] == [["export", "attach_tokenizer"]] * 3
    (outcome.artifact.folder / "validations.json").unlink()
    assert digest_path(outcome.artifact.folder) == digest_path(text_in.folder)


def test_one_perturbed_weight_is_rejected_and_its_step_is_named(bench, ernie):
    bent = bench.after(ernie, with_embedding(ernie, "?", 0.01), step="fuse_transformer")
    findings = bench.validate(run_step(attach_tokenizer, bench.folder, bent).artifact)
    assert "last_hidden_state: largest difference" in failed(findings)
    assert findings.details["lost_at"] == "fuse_transformer"
    assert not any(table.report_only for table in findings.tables)
    assert "first lost in fuse_transformer" in findings.failed_gates[0].hint
    assert all("?" in row[0] for row in table_titled(findings, "Worst inputs")[:3])


def test_nan_is_rejected_whatever_the_limits(bench, text_in):
    broken = bench.after(text_in, with_embedding(text_in, "?", np.nan), precision="int8")
    findings = bench.validate(broken, min_cosine=-1, max_error=1e9)
    assert failed(findings) == ["finite outputs"]
    assert findings.details["lost_at"] == "quantize"
    assert "not finite" in table_titled(findings, "Worst inputs")[0]


def test_the_wrong_special_token_is_rejected_whatever_the_limits(bench, ernie, text_in):
    other = run_step(attach_tokenizer, bench.folder, ernie, special_tokens={"sep_token": "[MASK]"}).artifact
    graph = ir.load(other.tokenizer_graph_path)
    wrong = bench.after(ernie, step="attach_tokenizer", tokenizer=graph, text=text_in.info.text)
    findings = bench.validate(wrong, min_cosine=-1, max_error=1e9, atol=1e9)
    [gate] = findings.failed_gates
    assert (gate.name, gate.measured.startswith("differ for ")) == ("token ids", True)
    assert re.search(
        rf"input_ids from position \d+ is \[{IDS['[MASK]']}\b.* not \[{IDS['[SEP]']}\b", gate.hint
    )
    assert findings.details["lost_at"] == "attach_tokenizer"


@pytest.mark.parametrize("fixture", ["ernie2_fluid_infer", "paddlenlp_ernie3_cls_pdmodel"])
def test_a_program_is_compared_with_paddles_own_run(bench, fixture):
    findings = bench.validate(exported(bench.folder, FIXTURES / fixture).artifact)
    assert (failed(findings), findings.details["data"]) == ([], "built-in texts")
