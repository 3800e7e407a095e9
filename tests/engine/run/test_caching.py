import os

import pytest

from tests.project import Project, contents

RECIPE = """
vars: {n: 1, note: "", most: 100}
steps:
  - {uses: write, with: {repeat: "${n}", comment: "${note}"}}
  - {uses: append}
  - {uses: judge, with: {most: "${most}"}}
"""


@pytest.fixture
def built(project):
    project.toy_recipe(RECIPE)
    assert set(project.run().statuses.values()) == {"built"}
    assert project.journal() == ["write", "append", "measure"]
    return project


def forecast(project, *arguments):
    ran = project.engine("plan", "toy.yaml", "--json", *arguments)
    return {id: (step["status"], step["reason"]) for id, step in ran.steps.items()}


def test_a_second_run_runs_nothing_and_still_shows_the_notes(built):
    ran = built.run()
    assert set(ran.statuses.values()) == {"cached"}
    assert built.journal() == []
    assert "note: appended !" in ran.stderr
    assert ran.steps["judge"]["measured"] == "in an earlier run"
    assert built.released() == "hello!"


def test_a_step_whose_output_did_not_change_stops_the_rebuild(built):
    assert built.run("toy.yaml", "--var", "note=x").statuses == {
        "write": "built",
        "append": "cached",
        "judge": "cached",
    }


def test_a_new_threshold_measures_nothing(built):
    assert built.run("toy.yaml", "--var", "most=50").statuses["judge"] == "built"
    assert built.journal() == []


def test_plan_says_what_would_run_and_why(built):
    assert forecast(built, "--var", "n=2", "--var", "most=50") == {
        "write": ("run", "option repeat changed from 1 to 2"),
        "append": ("maybe", "if the output of write changes"),
        "judge": ("run", "option most changed from 100 to 50"),
    }
    assert built.journal() == []
    assert built.run("toy.yaml", "--var", "n=2").steps["append"]["reason"] == "its input from write changed"


def test_ids_places_and_written_out_defaults_are_not_in_the_key(built, tmp_path):
    other = Project(tmp_path / "other", ENGINE_CACHE_DIR=str(built.cache))
    other.toy_recipe("steps: [{id: a, uses: write, with: {text: hello}}, {id: b, uses: append}]")
    assert other.run().statuses == {"a": "cached", "b": "cached"}


@pytest.mark.parametrize("named", ["data/inner/a.txt", "data"])
def test_a_file_changed_with_its_size_and_time_kept_rebuilds(project, named):
    file = project.write("elsewhere/a.txt", "one")
    (project / "data").mkdir()
    (project / "data/inner").symlink_to(file.parent)
    project.toy_recipe(f"steps: [{{uses: write, with: {{file: {named}}}}}]")
    project.run()
    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run().steps["write"]["reason"] == "the content of option file changed"


def test_a_source_folder_that_holds_the_output_stays_cached(project):
    project.toy_recipe("steps: [{uses: write, with: {file: .}}]")
    project.write("inner/a.txt", "text")
    project.run()
    assert project.run().statuses == {"write": "cached"}


def test_a_source_folder_that_holds_the_lock_does_not_drift_from_it(project):
    project.toy_recipe("steps: [{uses: write, with: {file: .}}]")
    project.write("inner/a.txt", "text")
    project.engine("lock", "toy.yaml")
    assert project.run("toy.yaml", "--locked").statuses == {"write": "cached"}


def test_the_order_of_a_mapping_is_in_the_key(project):
    project.toy_recipe("steps: [{uses: write, with: {counts: {a: 1, b: 2}}}]")
    project.run()
    project.toy_recipe("steps: [{uses: write, with: {counts: {b: 2, a: 1}}}]")
    assert project.run().steps["write"]["reason"] == "a mapping in its options is in another order"
    assert project.released() == "bba"


def test_an_upgraded_library_rebuilds(project):
    def install(version):
        project.write("site/toy_tool-0.dist-info/METADATA", f"Name: toy-tool\nVersion: {version}\n")

    project.environment["PYTHONPATH"] = str(project / "site")
    project.toy_recipe("steps: [{uses: write}]")
    install("1.0")
    project.run()
    install("1.1")
    assert project.run().steps["write"]["reason"] == "toy-tool changed from 1.0 to 1.1"


def test_force_runs_a_cached_step_and_its_measurements(built):
    assert forecast(built, "--force", "judge")["judge"] == ("run", "--force")
    assert built.run("toy.yaml", "--force", "judge").statuses == {
        "write": "cached",
        "append": "cached",
        "judge": "built",
    }
    assert built.journal() == ["measure"]


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def truncate(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize("area", ["blobs", "results", "history"])
@pytest.mark.parametrize("damage", [zero, truncate, os.remove])
def test_a_damaged_cache_never_reaches_a_release(built, area, damage):
    for path in (built.cache / "v1" / area).iterdir():
        path.chmod(0o644)
        damage(path)
    ran = built.run("toy.yaml", "--out", "again")
    assert contents(built / "again/toy") == contents(built / "dist/toy")
    assert ran.statuses["append"] == ("cached" if area == "history" else "built")


def test_only_what_was_damaged_is_rebuilt(built):
    [blob] = [path for path in (built.cache / "v1/blobs").iterdir() if path.read_text() == "hello!"]
    blob.chmod(0o644)
    zero(blob)
    ran = built.run("toy.yaml", "--out", "again")
    assert built.journal() == ["append"]
    assert "is damaged" in ran.json["warnings"][0]
    assert (built / "again/toy/model.txt").read_text() == "hello!"


def test_a_users_folder_that_a_step_links_to_keeps_its_files(project):
    file = project.write("data/a.txt", "mine")
    project.toy_recipe("steps: [{uses: write}, {uses: misbehave, with: {how: symlink, file: data}}]")
    project.run()
    assert file.read_text() == "mine"
    assert b"mine" in contents(project.cache / "v1/blobs").values()


def test_a_relative_symbolic_link_is_passed_on_as_its_content(project):
    project.write("a.txt", "mine")
    (project / "b.txt").symlink_to("a.txt")
    project.toy_recipe("steps: [{uses: write}, {uses: misbehave, with: {how: link, file: b.txt}}]")
    project.run()
    assert project.released() == "mine"


def test_a_failed_gate_keeps_its_measurements(project):
    project.toy_recipe(RECIPE)
    project.run("toy.yaml", "--var", "most=1", status=3)
    project.run()
    assert project.journal().count("measure") == 1


def test_a_dot_in_a_folders_name_is_not_in_the_key(project):
    project.toy_recipe("vars: {at: data.v1}\nsteps: [{uses: write, with: {file: '${at}'}}]")
    for folder in ("data.v1", "data.v2"):
        project.write(f"{folder}/inner/a.txt", "text")
    project.run()
    assert project.run("toy.yaml", "--var", "at=data.v2").statuses == {"write": "cached"}


def test_a_pinned_address_that_is_signed_afresh_stays_cached(project):
    project.journal_path.with_name("head").write_text("first")
    for signature, status in (("abc", "built"), ("def", "cached")):
        project.toy_recipe(
            f"steps: [{{uses: fetch, with: {{source: 'https://example.org/a?sig={signature}'}}}}]"
        )
        assert project.run().statuses == {"fetch": status}
