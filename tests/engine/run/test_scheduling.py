from collections import Counter

import pytest

from engine.host import jobs_for
from tests.project import finish

BRANCHES = """
steps:
  - {uses: write}
  - {id: a, uses: nap, from: write, with: {name: a, until: %s}}
  - {id: b, uses: %s, from: write, with: {name: b, until: %s}}
  - {uses: join, from: {left: a, right: b}}
"""


def naps(project):
    return [line for line in project.journal() if line.endswith(("starts", "ends"))]


def test_branches_run_side_by_side(project):
    # Each waits for the other to start, so one at a time would never end.
    project.toy_recipe(BRANCHES % ("b starts", "nap", "a starts"))
    project.run("toy.yaml", "--jobs", "2")
    assert project.released() == "helloa|hellob"


@pytest.mark.parametrize(("second", "jobs"), [("nap", 1), ("nap_alone", 2)])
def test_steps_do_not_overlap_with_one_job_or_when_one_is_exclusive(project, second, jobs):
    project.toy_recipe(BRANCHES % ("null", second, "null"))
    project.run("toy.yaml", "--jobs", jobs)
    assert [line.split()[1] for line in naps(project)] == ["starts", "ends", "starts", "ends"]


def test_builds_share_their_common_steps(project):
    project.toy_recipe("""
name: "${word}${mark}"
matrix: {word: [a, b], mark: [x, y, z]}
steps: [{uses: write, with: {text: "${word}"}}, {uses: append, with: {text: "${mark}"}}]
""")
    builds = project.run("toy.yaml", "--jobs", "3").json["builds"]
    assert Counter(project.journal()) == {"write": 2, "append": 6}
    assert [build["steps"][0]["status"] for build in builds] == ["built", "cached", "cached"] * 2
    assert all(project.released(build["name"]) == build["name"] for build in builds)


def test_two_runs_on_one_cache_both_succeed_and_build_once(project):
    project.toy_recipe("steps: [{uses: write}, {uses: append, with: {seconds: 0.5}}]")
    for process in [project.start("run", "toy.yaml") for _ in range(2)]:
        finish(process)
    assert project.journal() == ["write", "append"]
    assert project.released() == "hello!"


@pytest.fixture
def one_bad_one_good(project):
    project.toy_recipe(
        "steps: [{uses: write}, {uses: misbehave, with: {how: refuse}}, {uses: judge}]", "r/a.yaml"
    )
    project.toy_recipe("steps: [{uses: write}, {uses: append}]", "r/b.yaml")
    return project


def test_a_failure_stops_the_run(one_bad_one_good):
    ran = one_bad_one_good.run("r", "--jobs", "1", status=1)
    assert ran.statuses == {"write": "built", "misbehave": "failed", "judge": "skipped"}
    assert [(build["status"], build["release"]) for build in ran.json["builds"]] == [
        ("failed", None),
        ("skipped", None),
    ]


def test_keep_going_releases_the_others(one_bad_one_good):
    ran = one_bad_one_good.run("r", "--jobs", "1", "--keep-going", status=1)
    assert [(build["status"], build["release"]) for build in ran.json["builds"]] == [
        ("failed", None),
        ("ok", "dist/b"),
    ]


def test_until_stops_early_and_releases_nothing(project):
    project.toy_recipe("steps: [{uses: paint}, {uses: write}, {uses: append}, {uses: judge}]")
    statuses = project.run("toy.yaml", "--until", "append").statuses
    assert statuses == {"paint": "skipped", "write": "built", "append": "built", "judge": "skipped"}
    assert not (project / "dist").exists()


@pytest.mark.parametrize("flag", ["--until", "--force"])
def test_a_flag_with_an_unknown_id_is_refused(project, flag):
    project.toy_recipe("steps: [{uses: write}]")
    assert 'Did you mean "write"?' in project.run("toy.yaml", flag, "wirte", status=2).stderr


@pytest.mark.parametrize(("cores", "gibibytes", "jobs"), [(2, 24, 2), (64, 16, 4), (8, 2, 1)])
def test_the_default_for_jobs_respects_memory(cores, gibibytes, jobs):
    assert jobs_for(cores, gibibytes * 2**30) == jobs
