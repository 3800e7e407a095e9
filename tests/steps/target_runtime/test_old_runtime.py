"""Releases in a real older onnxruntime. tests/old-runtime.txt says how to install one."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from engine.testing import run_step
from steps.fuse_transformer import fuse_transformer
from steps.onnx.session import open_session
from steps.quantize import quantize
from steps.samples import generated_feeds
from steps.target_runtime.versions import minor, numbers
from tests import checkpoints
from tests.project import ROOT, Project
from tests.steps.target_runtime.graphs import TOO_NEW, parsed, target
from tests.tokenizing import HARD_TEXTS, attach

OLD_PYTHON = os.environ.get("ENGINE_TEST_OLD_PYTHON")
pytestmark = pytest.mark.skipif(not OLD_PYTHON, reason="ENGINE_TEST_OLD_PYTHON is not set")

# Relative. In int8, a kernel that differs in its last bit can round an activation the other way.
ERRORS = {"fp32": 1e-5, "int8": 1e-2}
TEXTS = {"text": np.array(HARD_TEXTS, object)}


def ask_old(*jobs):
    """For each path and its feeds, `runs` has the outputs or else the error."""
    request = [
        (str(path), {name: (array.tolist(), array.dtype.name) for name, array in feeds.items()})
        for path, feeds in jobs
    ]
    command = [OLD_PYTHON, "-I", Path(__file__).with_name("old_runner.py")]
    return json.loads(subprocess.check_output(command, input=json.dumps(request).encode()))


def assert_same_in_old(path, feeds, reference, precision="fp32"):
    (outputs,) = ask_old((path, feeds))["runs"]
    assert not isinstance(outputs, str), outputs
    wanted = open_session(reference, extensions=True).run(None, feeds)
    for given, expected in zip(map(np.array, outputs), wanted, strict=True):
        assert given.shape == expected.shape
        allowed = ERRORS[precision] if expected.dtype.kind == "f" else 0
        assert np.linalg.norm(given - expected) <= allowed * np.linalg.norm(expected)


@pytest.fixture(scope="module")
def old():
    return ask_old()


@pytest.fixture(scope="module")
def release(old, tmp_path_factory):
    """Exported at an opset that the old runtime does not have."""
    project = Project(tmp_path_factory.mktemp("project"))
    recipe = f"""
        version: 1
        steps:
          - {{uses: load, with: {{source: "{checkpoints.HF["bert-sequence"]}"}}}}
          - {{uses: export, with: {{opset: 21}}}}
          - uses: fuse_transformer
          - {{uses: attach_tokenizer, with: {{expose_tokens: true}}}}
          - uses: quantize
          - {{uses: target_runtime, with: {{onnxruntime: {minor(old["onnxruntime"])}}}}}
          - uses: validate
        release: {{model: validate, unfitted: quantize}}
    """
    project.run(project.write("old.yaml", recipe))
    return project / "dist/old"


def test_a_text_in_int8_release_runs_and_answers_the_same(release):
    (error,) = ask_old((release / "unfitted.onnx", TEXTS))["runs"]
    assert "Unsupported model IR version" in error
    assert_same_in_old(release / "model.onnx", TEXTS, release / "unfitted.onnx", "int8")


def test_the_manifest_names_versions_that_serve(old, release):
    oldest = json.loads((release / "manifest.json").read_text())["models"]["model"]["runtime"]["oldest"]
    assert oldest["onnxruntime"] == minor(old["onnxruntime"])
    assert numbers(oldest["onnxruntime-extensions"]) <= numbers(old["onnxruntime-extensions"])


def test_the_snippet_in_the_docs(release):
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text("utf-8"), re.DOTALL)[
        1
    ]
    script = snippet.replace("dist/minilm", release.as_posix())
    assert subprocess.check_output([OLD_PYTHON, "-I", "-c", script], text=True).startswith("logits (2, ")


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta"])
def test_the_other_tokenizers(old, tmp_path, family):
    model = attach(tmp_path, checkpoints.HF[f"{family}-model"], max_length=64)
    assert_same_in_old(target(model, old["onnxruntime"]).artifact.path, TEXTS, model.path)


def test_an_attention_bias_for_the_whole_batch(old, tmp_path):
    exported = checkpoints.exported(tmp_path, checkpoints.HF["mpnet-model"])
    model = run_step(fuse_transformer, tmp_path, exported, layout="standard").artifact
    (feeds,) = generated_feeds(model.info, [(3, 9)])
    for each in (model, run_step(quantize, tmp_path, model).artifact):
        assert_same_in_old(
            target(each, old["onnxruntime"]).artifact.path, feeds, each.path, each.info.precision
        )


def test_what_is_refused_does_fail_there(old, tmp_path):
    models = [
        parsed(tmp_path, **case.model, ir_version=8)
        for case in TOO_NEW
        if numbers(case.first) > numbers(old["onnxruntime"])
    ]
    runs = ask_old(*((model.path, generated_feeds(model.info)[0]) for model in models))["runs"]
    assert runs
    assert all(isinstance(run, str) for run in runs), runs
