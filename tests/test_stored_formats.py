"""What users stored with an earlier version still opens whole, and what a later one stored is refused."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import onnxruntime_extensions
import pytest

from engine.builds import load_builds
from engine.errors import EngineError
from engine.lock.file import read_lock
from engine.release.manifest import Manifest
from tests.fuzzing import mutations
from tests.project import ROOT, contents

STORED = ROOT / "tests/fixtures/version1"


def holds(whole, part):
    """Later versions may add keys, but lose and change none."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


@pytest.fixture
def copy(project):
    return shutil.copytree(STORED, project.folder, dirs_exist_ok=True)


def test_a_recipe_means_what_it_did():
    [build] = load_builds(STORED / "tiny.yaml")
    locked = json.loads((STORED / "tiny.lock").read_text())["builds"][build.name]
    assert build.release == locked["release"]
    assert build.tasks.keys() == locked["steps"].keys()
    for task in build.tasks.values():
        then, now = locked["steps"][task.id], task.options.model_dump(mode="json", by_alias=True)
        assert (task.step.name, task.inputs) == (then["uses"], then["inputs"])
        assert now.keys() >= then["options"].keys()
        for name in task.options.model_fields_set - {"source"}:
            assert now[name] == then["options"][name]


@pytest.mark.parametrize("name", ["tiny", "hub"])
def test_a_lock_is_read_whole(name):
    lock = read_lock(STORED / f"{name}.yaml")
    assert holds(lock.model_dump(mode="json"), json.loads((STORED / f"{name}.lock").read_text()))


def test_a_lock_still_pins_its_source(project, copy):
    project.environment["HF_HOME"] = str(project / "empty")
    assert project.engine("plan", "hub.yaml", "--offline", "--json").statuses == {"load": "run"}
    (copy / "hub.lock").unlink()
    assert project.engine("plan", "hub.yaml", "--offline", "--json", status=1).statuses == {"load": "failed"}


def test_a_release_is_read_whole_and_verifies(project):
    manifest = Manifest.read(STORED / "release").model_dump(mode="json")
    assert holds(manifest, json.loads((STORED / "release/manifest.json").read_text()))
    project.engine("verify", STORED / "release")
    assert project.engine("diff", *[STORED / "release"] * 2, "--json").json["models"]["model"]["same_bytes"]


def test_a_release_answers_as_its_model_does(project):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    session = onnxruntime.InferenceSession(STORED / "release/model.onnx", options)
    [[logits]] = session.run(["logits"], {"text": np.array(["a good film"])})
    [result] = project.engine("infer", STORED / "release", "a good film", "--json").json["results"]
    answered = {entry["label"]: entry["logit"] for entry in result["labels"]}
    assert answered == pytest.approx(dict(zip(["no", "maybe", "yes"], logits, strict=True)), abs=1e-5)


def test_a_release_can_be_replaced(project):
    shutil.copytree(STORED / "release", project / "dist/toy")
    project.toy_recipe("steps: [{uses: write}]")
    project.run()
    assert "model.onnx" not in contents(project / "dist/toy")


NEWER_MANIFEST = '{"format": "onnx-recipe-engine release", "version": 2}'


@pytest.mark.parametrize(
    ("file", "content", "command"),
    [
        ("hub.yaml", "version: 2\nstages: {}", "check hub.yaml"),
        ("hub.yaml", "version: '1.1'\nstages: {}", "check hub.yaml"),
        ("_base.yaml", "version: 2\nstages: {}", "check tiny.yaml"),
        ("hub.lock", '{"version": 2, "builds": []}', "run hub.yaml --offline"),
        ("hub.lock", '{"version": 2, "builds": []}', "lock hub.yaml --offline"),
        ("dist/hub/manifest.json", NEWER_MANIFEST, "verify dist/hub"),
        ("dist/hub/manifest.json", NEWER_MANIFEST, "infer dist/hub text"),
        ("dist/hub/manifest.json", NEWER_MANIFEST, "run hub.yaml --offline"),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(project, copy, file, content, command):
    path = project.write(file, content)
    stderr = project.engine(*command.split(), status=2).stderr
    assert re.search(r"is in format version [\d.]+, and this engine reads version 1", stderr)
    assert "Upgrade onnx-recipe-engine" in stderr
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("hub.lock", lambda folder: read_lock(folder / "hub.yaml")),
        ("release/manifest.json", lambda folder: Manifest.read(folder / "release")),
    ],
    ids=["lock", "manifest"],
)
def test_damage_gives_only_our_own_errors(copy, file, read):
    refusals = []
    for damaged in mutations((STORED / file).read_bytes(), 300):
        (copy / file).write_bytes(damaged)
        try:
            read(copy)
        except EngineError as error:
            refusals.append(error)
    assert refusals
    assert all(error.hint for error in refusals)
