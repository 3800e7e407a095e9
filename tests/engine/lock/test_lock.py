import json
import shutil

import pytest

from tests.project import Project, contents

RECIPE = """
vars: {mark: "!"}
steps:
  - {uses: fetch, with: {source: "https://me:hunter2@example.org/model?signature=abc"}}
  - {uses: append, with: {text: "${mark}"}}
  - {id: last, uses: append, with: {file: data.txt}}
"""


def move_head(project, commit):
    project.journal_path.with_name("head").write_text(commit)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("locked"))
    project.write("data.txt", ".")
    project.toy_recipe(RECIPE)
    move_head(project, "first")
    project.engine("lock", "toy.yaml")
    project.journal()
    return project


@pytest.fixture
def locked(original, project):
    shutil.copytree(original.folder, project.folder, dirs_exist_ok=True)
    return project


def test_a_lock_is_sorted_versioned_and_complete(original):
    text = (original / "toy.lock").read_text()
    lock = json.loads(text)
    assert text == json.dumps(lock, indent=2, sort_keys=True) + "\n"
    assert lock["version"] == 1
    fetch = lock["builds"]["toy"]["steps"]["fetch"]
    assert fetch["pin"] == {"commit": "first", "server": "toy"}
    assert fetch["options"] == {"source": "https://example.org/model"}
    assert "onnx-recipe-engine" in fetch["tools"]
    assert len(fetch["output"]) == 64


def test_credentials_are_stored_nowhere(locked):
    ran = locked.run("toy.yaml", "--verbose")
    stored = [
        path.read_bytes() for path in locked.folder.rglob("*") if path.is_file() and path.name != "toy.yaml"
    ]
    everything = b"".join([*stored, ran.stdout.encode(), ran.stderr.encode()])
    assert b"example.org/model" in everything
    assert b"hunter2" not in everything
    assert b"signature=abc" not in everything


def test_plan_shows_no_credentials_of_a_source_that_fails(locked):
    edit("toy.yaml", "example", "unreachable.example")(locked)
    ran = locked.engine("plan", "toy.yaml", status=1)
    assert "cannot reach https://unreachable.example.org/model" in ran.stdout
    assert "hunter2" not in ran.stdout + ran.stderr


def test_run_honours_the_pin_without_asking_and_leaves_the_lock_alone(original, locked):
    locked.journal_path.with_name("head").unlink()
    assert "differs from toy.lock" in locked.run("toy.yaml", "--var", "mark=?").stderr
    assert locked.released() == "first?."
    assert (locked / "toy.lock").read_bytes() == (original / "toy.lock").read_bytes()


def test_only_update_moves_a_pin(locked):
    move_head(locked, "second")
    locked.engine("lock", "toy.yaml")
    assert '"first"' in (locked / "toy.lock").read_text()
    locked.engine("lock", "toy.yaml", "--update")
    assert locked.run("toy.yaml", "--locked").json["warnings"] == []
    assert locked.released() == "second!."


def test_a_release_has_the_same_bytes_with_and_without_its_lock(locked):
    locked.run()
    (locked / "toy.lock").unlink()
    locked.run("toy.yaml", "--out", "unlocked")
    assert contents(locked / "unlocked/toy") == contents(locked / "dist/toy")


def test_a_pin_does_not_hold_for_another_query(locked):
    edit("toy.yaml", "signature=abc", "signature=def")(locked)
    assert locked.run("toy.yaml", "--locked").json["warnings"] == []
    edit("toy.yaml", "signature=def", "id=2")(locked)
    move_head(locked, "another file")
    assert "commit changed from first to another file" in locked.run("toy.yaml", "--locked", status=3).stderr


def edit(name, old, new):
    return lambda project: (project / name).write_text((project / name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("drift", "message"),
    [
        (edit("toy.yaml", '"!"', "x"), "append: option text changed from ! to x"),
        (edit("data.txt", ".", ","), "last: the content of option file changed"),
        (edit("toy.yaml", "id: last", "id: end"), "end: the step is new\n  last: the step is gone"),
        (edit("toy.yaml", "id: last", "id: last, from: fetch"), "last: its input is fetch, not append"),
        (edit("toy.yaml", "vars", "name: other\nvars"), 'it has no build named "other"'),
        (edit("toy.lock", '-engine": "', '-engine": "0.'), "fetch: onnx-recipe-engine changed from 0."),
        (lambda project: (project / "toy.lock").unlink(), "--locked needs toy.lock"),
    ],
)
def test_locked_names_any_drift_before_it_builds(locked, drift, message):
    drift(locked)
    assert message in locked.run("toy.yaml", "--locked", status=3).stderr
    assert locked.journal() == []
    assert not (locked / "dist/toy").exists()


def test_locked_refuses_other_bytes(locked):
    edit("toys.py", "source.read() + (", "source.read() + ' ' + (")(locked)
    assert (
        "append is the first step whose bytes differ" in locked.run("toy.yaml", "--locked", status=3).stderr
    )
    assert not (locked / "dist/toy").exists()


def test_verify_rebuilds_everything(locked):
    move_head(locked, "second")
    assert "toy has the same bytes as toy.lock" in locked.engine("verify", "toy.yaml").stderr
    assert locked.journal() == ["fetch", "append", "append"]


@pytest.mark.parametrize(("first", "against"), [("lock", "toy.lock"), ("run", "dist/toy")])
def test_verify_names_the_first_step_whose_bytes_differ(project, first, against):
    project.toy_recipe("steps: [{uses: write}, {uses: dice}, {uses: append}]")
    assert "has no lock and no release" in project.engine("verify", "toy.yaml", status=2).stderr
    project.engine(first, "toy.yaml")
    stderr = project.engine("verify", "toy.yaml", status=3).stderr
    assert f"differs from {against}\n  dice is the first step whose bytes differ" in stderr


def test_verify_does_not_vouch_for_a_damaged_release(locked):
    (locked / "toy.lock").unlink()
    locked.run()
    assert "has the same bytes as dist/toy" in locked.engine("verify", "toy.yaml").stderr
    locked.write("dist/toy/model.txt", "other")
    assert "model.txt does not match its digest" in locked.engine("verify", "toy.yaml", status=3).stderr


def test_verify_compares_the_documents_of_a_release_too(locked):
    (locked / "toy.lock").unlink()
    locked.run()
    edit("toys.py", '"characters"', '"letters"')(locked)
    assert "file manifest.json differs" in locked.engine("verify", "toy.yaml", status=3).stderr


def test_locked_refuses_other_files_of_the_same_artifact(locked):
    edit("toys.py", "{stem}.txt", "{stem}.text")(locked)
    assert "model.text is new" in locked.run("toy.yaml", "--locked", status=3).stderr


def test_the_log_of_a_step_that_fails_in_verify_is_kept(locked):
    locked.toy_recipe("steps: [{uses: write}, {uses: misbehave, with: {how: raise}}]")
    log = locked.engine("verify", "toy.yaml", "--json", status=1).steps["misbehave"]["log"]
    assert "the last words" in (locked / log).read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2}', "format version 2"),
        ("<<<<<<< HEAD\n", "unresolved merge conflict"),
        ('{"version": 1, "builds": {"toy": {}}}', "is not a lock file: builds.toy.steps"),
        ("", "is not a lock file"),
        ("{}", "is not a lock file: it states no version"),
    ],
)
def test_a_lock_that_cannot_be_read_is_never_passed_over(locked, content, message):
    locked.write("toy.lock", content)
    assert message in locked.run(status=2).stderr


MATRIX = "name: 'toy-${word}'\nmatrix: {word: %s}\nsteps: [{uses: write, with: {text: '${word}'}}]"


def test_a_build_that_is_left_only_in_the_lock_is_drift(project):
    project.toy_recipe(MATRIX % "[a, b]")
    project.engine("lock", "toy.yaml")
    project.engine("lock", "toy.yaml", "--var", "word=b")
    project.run("toy.yaml", "--locked", "--var", "word=a")
    project.toy_recipe(MATRIX % "[a]")
    message = 'the recipe no longer makes the build "toy-b"'
    assert message in project.run("toy.yaml", "--locked", status=3).stderr
    assert message in project.run().json["warnings"][0]
    project.engine("lock", "toy.yaml")
    project.run("toy.yaml", "--locked")


def test_a_build_that_only_a_variable_makes_can_be_locked_beside_the_others(project):
    project.toy_recipe(MATRIX % "[a]")
    project.engine("lock", "toy.yaml")
    project.engine("lock", "toy.yaml", "--var", "word=extra")
    project.run("toy.yaml", "--locked")
    project.run("toy.yaml", "--locked", "--var", "word=extra")
    assert project.released("toy-extra") == "extra"


def test_a_lock_that_does_not_say_which_builds_a_variable_made_still_holds(project):
    project.toy_recipe(MATRIX % "[a]")
    project.engine("lock", "toy.yaml")
    project.engine("lock", "toy.yaml", "--var", "word=extra")
    lock = json.loads((project / "toy.lock").read_text())
    for build in lock["builds"].values():
        del build["from_var"]
    project.write("toy.lock", json.dumps(lock))
    [warning] = project.run("toy.yaml", "--locked").json["warnings"]
    assert "toy.lock also has toy-extra, which the recipe no longer makes" in warning


def test_a_release_is_restored_from_its_lock_after_its_source_was_overwritten(locked):
    locked.run()
    first, lock = contents(locked / "dist/toy"), (locked / "toy.lock").read_text()
    locked.write("data.txt", "retrained")
    locked.engine("lock", "toy.yaml")
    locked.run()
    locked.write("toy.lock", lock)
    assert "`engine restore toy.yaml`" in locked.run("toy.yaml", "--locked", status=3).stderr
    locked.journal()
    restored = locked.engine("restore", "toy.yaml", "--json")
    assert contents(locked / "dist/toy") == first
    assert locked.journal() == []
    assert json.loads((locked / "dist/toy.report.json").read_text()) == restored.json["builds"][0]


def damage_blobs(project):
    for blob in (project.cache / "v1/blobs").iterdir():
        blob.chmod(0o644)
        blob.write_bytes(bytes(blob.stat().st_size))


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda project: shutil.rmtree(project.cache), 1, "no longer has the output of last"),
        (damage_blobs, 1, "the cache has lost files"),
        (edit("toy.yaml", "id: last", "id: end"), 3, "other steps"),
        (edit("toy.lock", '"model.txt"', '"model.text"'), 3, "model.txt is new"),
        (lambda project: (project / "toy.lock").unlink(), 3, "toy.lock does not exist"),
    ],
)
def test_restore_releases_nothing_but_what_the_lock_names(locked, change, status, message):
    change(locked)
    assert message in locked.engine("restore", "toy.yaml", status=status).stderr
    assert not (locked / "dist/toy").exists()


def test_two_recipes_cannot_share_a_lock(project):
    project.toy_recipe("steps: [{uses: write}]")
    project.toy_recipe("name: other\nsteps: [{uses: write}]", "toy.yml")
    assert "would share toy.lock" in project.engine("lock", ".", status=2).stderr


def test_a_pin_outlasts_an_option_that_a_later_version_adds(locked):
    edit("toys.py", "source: Location", "source: Location\n    retries: int = 3")(locked)
    move_head(locked, "second")
    locked.run()
    assert locked.released() == "first!."
    edit("toy.yaml", "with: {source", "with: {retries: 5, source")(locked)
    locked.run()
    assert locked.released() == "second!."
