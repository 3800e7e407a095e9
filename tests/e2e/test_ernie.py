"""recipes/ernie-2.0-base-en.yaml, on a tiny checkpoint from Paddle 1.8 packed as Baidu packs the real one."""

import json
import shutil
import tarfile

import numpy as np
import pytest

from tests.checkpoints import FIXTURES, expected
from tests.e2e.support import run_card
from tests.project import ROOT, Project, contents

SOURCE = FIXTURES / "ernie2_fluid"
NAME = "ernie-2.0-base-en"


def pack(path):
    with tarfile.open(path, "w:gz") as archive:
        for name in ("params", "ernie_config.json", "vocab.txt"):
            archive.add(SOURCE / name, name)
    return path


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ernie"))
    pack(project / "ernie.tar.gz")
    project.ran = project.run(ROOT / "recipes" / f"{NAME}.yaml", "--var", "archive=ernie.tar.gz")
    return project


def real_tokens(project, release):
    """The release's hidden states for the fixture's single texts, and the old Paddle's."""
    stored = expected(SOURCE, "_no_task")
    rows = [row for row, pair in enumerate(stored["text_pair"]) if not pair]
    results = project.engine("infer", release, *(stored["text"][row] for row in rows), "--json").json[
        "results"
    ]
    ours = np.concatenate([result["outputs"]["last_hidden_state"] for result in results])
    return ours, stored["last_hidden_state"][rows][stored["attention_mask"][rows] == 1]


def test_all_seven_steps_run_and_say_that_the_task_embedding_is_off(built):
    assert list(built.ran.statuses.values()) == ["built"] * 7
    assert "use_task_id" in built.ran.stderr
    assert "Validated:" in built.ran.stderr
    assert "model.onnx" in built.ran.stderr
    ours, theirs = real_tokens(built, f"dist/{NAME}")
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() > 0.99


def test_a_cold_build_elsewhere_gives_the_same_bytes(built, tmp_path):
    other = Project(tmp_path / "été 2", TZ="Asia/Tokyo", LC_ALL="C", PYTHONHASHSEED="5", OMP_NUM_THREADS="1")
    shutil.copy(ROOT / "recipes" / f"{NAME}.yaml", other.folder)
    archive = shutil.copy(built / "ernie.tar.gz", other / "renamed.tar.gz")
    other.engine("run", f"{NAME}.yaml", "--var", f"archive={archive}", "--jobs", "1", umask=0o077)
    assert contents(other / "dist" / NAME) == contents(built / "dist" / NAME)


def test_the_manifest_tells_how_to_call_it(built):
    model = json.loads(built.released(NAME, "manifest.json"))["models"]["model"]
    assert model["signature"]["inputs"] == [
        {"name": "text", "dtype": "string", "shape": ["batch"], "role": "text"}
    ]
    assert model["runtime"]["packages"] == ["onnxruntime", "onnxruntime-extensions"]
    assert run_card(built / "dist" / NAME)[0].shape[::2] == (2, 32)


def test_a_cached_run_loads_no_model_library_and_plan_explains_an_edit(built):
    built.write(
        f"{NAME}.yaml",
        f"""
        extends: {ROOT / "recipes" / NAME}.yaml
        vars: {{archive: ernie.tar.gz, length: null}}
        steps: [{{id: attach_tokenizer, with: {{max_length: "${{length}}"}}}}]
        """,
    )
    watched = Project(built.folder, PYTHONPROFILEIMPORTTIME="1")
    ran = watched.run(f"{NAME}.yaml")
    assert set(ran.statuses.values()) == {"cached"}
    assert not {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()} & {
        "numpy",
        "onnx",
        "paddle",
    }
    assert (
        "option max_length changed from unset to 16"
        in built.engine("plan", f"{NAME}.yaml", "--var", "length=16").stdout
    )


@pytest.fixture(scope="module")
def plain(built):
    """fp32, without the tokenizer inside."""
    built.write(
        "plain.yaml",
        f"""
        extends: {ROOT / "recipes" / NAME}.yaml
        vars: {{archive: ernie.tar.gz}}
        steps:
          - {{id: attach_tokenizer, skip: true}}
          - {{id: quantize, skip: true}}
          - {{id: validate, skip: true}}
        """,
    )
    assert set(built.run("plain.yaml").statuses.values()) == {"cached"}
    return built / "dist/plain"


def test_without_the_tokenizer_inside_its_files_come_beside(built, plain):
    assert (plain / "model.tokenizer/vocab.txt").read_bytes() == (SOURCE / "vocab.txt").read_bytes()
    np.testing.assert_allclose(*real_tokens(built, plain), atol=2e-5, rtol=0)
    assert run_card(plain)[0].shape == (2, 32, 32)


def test_diff_shows_what_changed_and_how_much(built, plain):
    found = built.engine("diff", plain, f"dist/{NAME}", "--json").json
    assert found["changes"]["sources"] == []
    assert "quantize was added" in found["changes"]["steps"]
    assert "model: precision changed from fp32 to int8" in found["changes"]["models"]
    assert any(
        change.startswith("model: inputs changed from input_ids") for change in found["changes"]["models"]
    )
    assert found["models"]["model"]["sizes"][0] == sum(
        len(v) for k, v in contents(plain).items() if "model" in k
    )
    assert 0.99 < found["models"]["model"]["outputs"]["measured"]["last_hidden_state"]["min_cosine"] < 1
    assert "mean cosine 0.99" in built.engine("diff", plain, f"dist/{NAME}").stdout
    assert "model: the same bytes" in built.engine("diff", plain, plain).stdout


def test_a_gate_that_fails_releases_nothing(built):
    built.write(
        "strict.yaml",
        f"""
        extends: {ROOT / "recipes" / NAME}.yaml
        vars: {{archive: ernie.tar.gz}}
        steps: [{{id: validate, with: {{min_cosine: 0.9999999}}}}]
        """,
    )
    ran = built.run("strict.yaml", status=3)
    assert ran.steps["validate"]["tables"][0]["title"] in ran.stderr
    assert not (built / "dist/strict").exists()
