import hashlib
import json
import os
import shutil
import subprocess

import pytest
from jsonschema import validate
from markdown_it import MarkdownIt

from engine.api.markdown import escape_markdown
from tests.project import ROOT, Project, contents

RECIPE = """
steps:
  - {uses: write, with: {file: data.txt}}
  - {uses: append}
  - {uses: judge}
release: {model: judge, plain: write}
"""


def set_up(project):
    project.write("data.txt", "words")
    project.toy_recipe(RECIPE)
    return project


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = set_up(Project(tmp_path_factory.mktemp("original")))
    project.run()
    return project


@pytest.fixture
def released(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def test_what_a_release_holds(original):
    files = contents(original / "dist/toy")
    assert files.keys() == {
        "model.txt", "plain.txt", "manifest.json", "SHA256SUMS", "README.md", "provenance.intoto.json",
    }  # fmt: skip
    manifest = json.loads(files["manifest.json"])
    validate(manifest, json.loads((ROOT / "schemas/manifest.schema.json").read_text()))
    digest = hashlib.sha256(b"words").hexdigest()
    assert manifest["models"]["plain"] == {"step": "write", "files": {"plain.txt": digest}, "characters": 5}
    assert manifest["sources"] == [{"step": "write", "option": "file", "sha256": digest}]
    assert f"- write.file: sha256 {digest}\n" in files["README.md"].decode()
    assert manifest["steps"]["append"]["options"]["text"] == "!"
    assert (original / "dist/toy.report.json").is_file()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs coreutils")
def test_sha256sum_reads_the_sums(original):
    checked = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=original / "dist/toy", capture_output=True
    )
    assert (checked.returncode, checked.stdout.count(b": OK")) == (0, 5)


def test_the_provenance_has_the_fields_that_in_toto_and_slsa_require(original):
    files = contents(original / "dist/toy")
    statement = json.loads(files.pop("provenance.intoto.json"))
    del files["SHA256SUMS"]
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    subjects = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
    assert subjects == {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    definition = statement["predicate"]["buildDefinition"]
    assert definition["buildType"].startswith("urn:")
    assert [step["id"] for step in definition["externalParameters"]["steps"]] == ["write", "append", "judge"]
    assert all(entry.keys() & {"uri", "digest", "content"} for entry in definition["resolvedDependencies"])
    assert {"sha256": hashlib.sha256(b"words").hexdigest()} == definition["resolvedDependencies"][0]["digest"]
    assert statement["predicate"]["runDetails"]["builder"]["id"].startswith("urn:")


def test_another_folder_time_zone_locale_and_umask_give_the_same_bytes(original, tmp_path):
    other = set_up(Project(tmp_path / "été 2", TZ="Asia/Tokyo", LC_ALL="C", PYTHONHASHSEED="7", USER="other"))
    other.engine("run", other / "toy.yaml", "--jobs", "3", umask=0o077)
    assert contents(other / "dist/toy") == contents(original / "dist/toy")


def test_a_release_is_replaced_whole(released):
    released.toy_recipe(RECIPE.replace(", plain: write", ""))
    released.run()
    assert "plain.txt" not in contents(released / "dist/toy")
    assert not [name for name in os.listdir(released / "dist") if name.startswith(".")]  # noqa: PTH208


def test_a_damaged_release_is_mended_by_a_cached_run(original, released):
    (released / "dist/toy/model.txt").write_text("words?")
    released.run()
    assert contents(released / "dist/toy") == contents(original / "dist/toy")


@pytest.mark.parametrize(
    ("keep_release", "message"), [(False, "is not a release"), (True, "would lose notes.txt")]
)
def test_a_users_files_are_never_replaced(released, keep_release, message):
    if not keep_release:
        shutil.rmtree(released / "dist")
    released.write("dist/toy/notes.txt", "mine")
    assert message in released.run(status=2).stderr
    assert released.released(file="notes.txt") == "mine"


def test_verify_accepts_an_intact_release(original):
    assert "matches its digest" in original.engine("verify", "dist/toy").stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "model.txt").write_text("other"), "model.txt does not match its digest"),
        (lambda folder: (folder / "plain.txt").unlink(), "plain.txt is missing"),
        (lambda folder: (folder / "extra").write_text(""), "extra is not part of the release"),
        (lambda folder: (folder / "SHA256SUMS").write_text(""), "SHA256SUMS is missing or empty"),
    ],
)
def test_verify_names_what_is_wrong_with_a_release(released, spoil, message):
    spoil(released / "dist/toy")
    assert message in released.engine("verify", "dist/toy", status=3).stderr


def test_a_users_text_stays_text_in_markdown():
    text = "<b>*a*</b> [x](y) `c` _d_ snake_case | &amp; \\"
    [paragraph] = [token for token in MarkdownIt().parse(escape_markdown(text)) if token.type == "inline"]
    assert [(child.type, child.content) for child in paragraph.children] == [("text", text)]
    assert escape_markdown("a\x1b\n b") == "a b"


def test_the_summary_names_a_released_file_that_no_gate_saw(original):
    ran = original.run()
    assert ran.json["builds"][0]["unchecked"] == ["plain"]
    assert "Not validated: no step checked what is released as plain." in ran.stderr
    assert "released as plain." in (original / "dist/toy.report.html").read_text()


def test_another_tools_manifest_is_not_taken_for_a_newer_format(project):
    project.write("site/manifest.json", '{"version": "2.1"}')
    assert "site is not a release" in project.engine("infer", "site", "text", status=2).stderr


@pytest.mark.parametrize("keep_release", [False, True])
def test_a_users_link_to_a_folder_is_never_replaced(released, keep_release):
    if not keep_release:
        shutil.rmtree(released / "dist/toy")
        (released / "dist/toy").mkdir()
    (released / "dist/toy/data").symlink_to(released / ".toy")
    released.run(status=2)
    assert (released / "dist/toy/data").is_symlink()


def test_a_stem_cannot_take_the_name_of_a_document(project):
    project.toy_recipe("steps: [{uses: paint}]\nrelease: {SHA256SUMS: paint}")
    assert "Give the entries of `release` other names" in project.run(status=1).stderr


@pytest.mark.parametrize("files", [None, ["model.txt"], {"../model.txt": "0"}])
def test_a_manifest_whose_models_name_no_files_is_damaged(released, files):
    manifest = json.loads(released.released(file="manifest.json"))
    manifest["models"]["model"]["files"] = files
    released.write("dist/toy/manifest.json", json.dumps(manifest))
    assert (
        "manifest.json is damaged: models.model" in released.engine("infer", "dist/toy", "a", status=3).stderr
    )


def test_an_out_that_cannot_be_made_is_refused_before_any_work(project):
    set_up(project)
    assert "data.txt is not a folder" in project.run("toy.yaml", "--out", "data.txt/dist", status=2).stderr
    assert project.journal() == []


def test_a_report_that_cannot_be_written_is_named(released):
    (released / "dist/toy.report.json").unlink()
    (released / "dist/toy.report.json").mkdir()
    assert released.run(status=1).json["errors"][0].endswith("dist/toy.report.json")
