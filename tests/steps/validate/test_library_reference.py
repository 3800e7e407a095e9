"""`reference: {python: PATH}`, with the real libraries.

ENGINE_TEST_PADDLENLP_PYTHON needs paddlenlp 2.8.1, paddlepaddle 2.6.2, numpy<2, aistudio-sdk 0.2.6,
huggingface-hub<0.26, datasets<3 and pyarrow<18.
"""

import json
import os
import shutil
import sys

import pytest
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.export import export
from tests.checkpoints import FIXTURES, HF, PADDLENLP, copied, exported, loaded
from tests.project import Project, contents
from tests.steps.validate.checkpoints import forget_the_attention_scale, text_in
from tests.steps.validate.toys import failed, noise


def interpreter(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return {"python": os.environ[variable]}


@pytest.fixture
def transformers():
    return interpreter("ENGINE_TEST_TRANSFORMERS_PYTHON")


@pytest.fixture
def paddlenlp():
    return interpreter("ENGINE_TEST_PADDLENLP_PYTHON")


CASES = {
    "bert-qa": {"attach": {"pairs": True, "max_length": 24}, "rename": {"start_logits": "start"}},
    "modernbert-mlm": {},
    "t5-model": {"attach": {"max_length": 24}},
    "bert-model": {"task": "sentence-embedding", "pooling": "max", "normalize": True},
    "sentence-dense": {},
    "sentence-poolings": {"pooling": "cls", "normalize": False, "attach": {"max_length": 12}},
}


@pytest.mark.parametrize("name", CASES)
def test_a_text_model_passes_against_its_library(bench, transformers, name):
    findings = bench.validate(text_in(bench.folder, HF[name], **CASES[name]), reference=transformers)
    assert failed(findings) == []
    assert "token ids of the reference" in [gate.name for gate in findings.gates]
    library = "sentence-transformers" if name.startswith("sentence") else "transformers"
    assert findings.details["reference"].startswith(f"{library} ")


def test_the_library_is_fed_no_types_that_its_tokenizer_leaves_out(bench, transformers):
    model = text_in(bench.folder, FIXTURES / "faults/no-type-ids/model", attach={"pairs": True})
    assert failed(bench.validate(model, reference=transformers)) == []


def test_a_wrong_description_passes_the_built_in_reference_and_fails_the_library(
    bench, transformers, monkeypatch
):
    forget_the_attention_scale(monkeypatch)
    model = text_in(bench.folder, HF["bert-sequence"])
    assert failed(bench.validate(model)) == []
    findings = bench.validate(model, reference=transformers)
    assert "logits: largest difference" in failed(findings)
    assert findings.details["lost_at"] == "export"


def test_the_library_gets_what_the_recipe_set(bench, transformers):
    source = HF["bert-bfloat16-shards"]
    model = exported(bench.folder, source, {"hidden_act": "relu"}, inputs=["input_ids"])
    findings = bench.validate(model, reference=transformers)
    assert failed(findings) == []
    assert "The reference follows the recipe in set: hidden_act=relu; inputs: input_ids." in findings.notes


def test_the_library_does_not_get_what_we_filled_in(bench, transformers):
    """We read the missing size off the weights. transformers takes its default, which does not fit them."""
    source = copied(HF["bert-sequence"], bench.folder, intermediate_size=None)
    with pytest.raises(StepError, match="transformers cannot load the source"):
        bench.validate(exported(bench.folder, source, {}), reference=transformers)


def test_a_release_names_the_versions_and_not_the_interpreter(tmp_path, transformers):
    project = Project(tmp_path / "project")
    for name in ("one-place", "another-place"):
        project.write(name, f'#!/bin/sh\nexec {transformers["python"]} "$@"\n').chmod(0o755)
    steps = [{"uses": "load", "with": {"source": str(HF["bert-sequence"])}}, {"uses": "export"}]

    def run(python, status=0):
        last = {"uses": "validate", "with": {"reference": {"python": python}}}
        project.write("toy.yaml", json.dumps({"version": 1, "name": "toy", "steps": [*steps, last]}))
        return project.run(status=status)

    run("one-place")
    release = contents(project / "dist/toy")
    assert not any(b"one-place" in content for content in release.values())
    version = json.loads(release["manifest.json"])["steps"]["validate"]["pin"]["reference"]["transformers"]
    assert f"Validated against transformers {version}".encode() in release["README.md"]
    assert run("another-place").statuses["validate"] == "cached"
    assert contents(project / "dist/toy") == release

    project.engine("lock", "toy.yaml")
    lock = project / "toy.lock"
    lock.write_text(lock.read_text().replace(version, "4.0.0"))
    assert "pinned to 4.0.0" in run("one-place", status=1).stdout


def test_what_no_library_can_be_asked_is_refused(bench, transformers):
    mask = {"special_tokens": {"mask_token": "[UNK]"}}
    refused = {
        "the source is an ONNX file": bench.toy("sentence-embedding", noise(16)),
        "a format of ERNIE's own": exported(bench.folder, FIXTURES / "ernie_dygraph"),
        "needs paddlenlp": exported(bench.folder, PADDLENLP["bert-model"]),
        "`special_tokens` cannot be passed on": text_in(bench.folder, HF["bert-model"], attach=mask),
        "no lasttoken pooling": exported(
            bench.folder, HF["bert-model"], task="sentence-embedding", pooling="lasttoken"
        ),
    }
    for message, model in refused.items():
        with pytest.raises(StepError, match=message):
            bench.validate(model, reference=transformers)


def test_an_interpreter_that_cannot_serve_is_named(bench):
    model = bench.toy("sentence-embedding", noise(16))
    with pytest.raises(ValidationError, match="does not exist"):
        bench.validate(model, reference={"python": str(bench.folder / "absent")})
    with pytest.raises(StepError, match=r"cannot run .*notes\.txt"):
        bench.validate(model, reference={"python": str(bench.data("notes.txt", "no program"))})
    with pytest.raises(StepError, match="has neither transformers nor paddlenlp"):
        bench.validate(model, reference={"python": sys.executable})


def test_a_checkpoint_keeps_its_original_wherever_that_lay_and_releases_none_of_it(tmp_path):
    moved = shutil.copytree(HF["bert-qa"], tmp_path / "elsewhere")
    here, there = loaded(tmp_path, HF["bert-qa"]), loaded(tmp_path, moved)
    assert contents(here.folder) == contents(there.folder)
    assert (HF["bert-qa"] / "model.safetensors").read_bytes() in contents(here.folder).values()
    assert not any("original" in name for name in here.deliverable().files)


@pytest.mark.parametrize("name", ["ernie-uie", "ernie_m-sequence", "bert-model", "ernie-float16-shards"])
def test_a_paddlenlp_model_passes_against_paddlenlp(bench, paddlenlp, name):
    model = run_step(export, bench.folder, loaded(bench.folder, PADDLENLP[name])).artifact
    assert failed(bench.validate(model, reference=paddlenlp)) == []


def test_paddlenlp_tokenizes_for_itself(bench, paddlenlp):
    model = text_in(bench.folder, FIXTURES / "paddlenlp_ernie3_cls")
    data = bench.data("texts.txt", "A good film.\nThe parcel came late, and damaged!\n今天天气很好")
    findings = bench.validate(model, reference=paddlenlp, data=data)
    assert failed(findings) == []
    assert "token ids of the reference" in [gate.name for gate in findings.gates]
