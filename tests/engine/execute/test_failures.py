import signal
from pathlib import Path

import psutil
import pytest

from tests.project import finish, wait_until


def misbehaving(project, how):
    project.write("mine.txt", "mine")
    project.toy_recipe(
        f"steps:\n  - uses: write\n  - uses: misbehave\n    with: {{how: {how}, file: mine.txt}}"
    )


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("abort", ["its process was killed by SIGABRT", "the last words"]),
        ("kill", ["killed by SIGKILL, which often means that memory ran out", "the last words"]),
        ("exit", ["exited with status 0 before the step was done", "the last words"]),
        ("raise", ["KeyError: 'a bug'", "toys.py:", 'raise KeyError("a bug")']),
        ("refuse", ["that cannot work", "toy.yaml:4:17", "Try another way."]),
        ("nothing", ["the step produced nothing"]),
        ("none", ["the step returned None", "Text(context.out)"]),
    ],
)
def test_whatever_a_step_does_is_an_ordinary_error(project, how, expected):
    misbehaving(project, how)
    ran = project.run(status=1)
    assert [text for text in expected if text not in ran.stderr] == []
    assert ran.statuses == {"write": "built", "misbehave": "failed"}
    log = ran.steps["misbehave"]["log"]
    assert f"Log: {log}" in ran.stderr
    assert "the last words" in Path(log).read_text()
    assert not (project / "dist/toy").exists()


def test_a_step_that_writes_to_its_input_fails_and_spoils_nothing(project):
    misbehaving(project, "scribble")
    assert "the step wrote to its input text.txt" in project.run(status=1).stderr
    project.toy_recipe("steps: [{uses: write}]")
    project.run()
    assert project.released() == "hello"


def test_a_file_that_changes_in_mid_step_is_not_cached_under_its_old_content(project):
    misbehaving(project, "edit")
    assert "mine.txt changed while it was being read" in project.run(status=1).stderr


def test_the_cache_and_the_release_share_no_bytes_with_the_users_files(project):
    misbehaving(project, "link")
    project.run()
    assert (project / "mine.txt").stat().st_nlink == (project / "dist/toy/model.txt").stat().st_nlink == 1


def test_a_failed_gate_exits_3_shows_the_worst_inputs_and_keeps_the_old_release(project):
    recipe = "steps: [{uses: write, with: {text: '%s'}}, {uses: judge, with: {most: 5}}]"
    project.toy_recipe(recipe % "short")
    project.run()
    project.toy_recipe(recipe % "[bold]too long")
    for _ in range(2):
        ran = project.run(status=3)
        assert "length: 14 (limit: at most 5)" in ran.stderr
        assert "Worst inputs" in ran.stderr
        assert "[bold]too long" in ran.stderr
    assert project.released() == "short"
    assert '"status": "failed"' in (project / "dist/toy.report.json").read_text()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_timeout_stops_the_step(project):
    project.toy_recipe("steps: [{uses: write}, {uses: nap, with: {until: never}, timeout: 1.5}]")
    assert "was stopped after its `timeout` of 1.5 seconds" in project.run(status=1).stderr


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_run_stopped_in_mid_step_leaves_no_orphans_and_resumes(project, how, status):
    project.toy_recipe("steps: [{uses: write}, {uses: nap, with: {until: go}}]")
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    process = project.start("run", "toy.yaml", "--json", preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    project.wait_for_pids()
    descendants = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(how)
    ran = finish(process, status)
    assert len(descendants) >= 2
    wait_until(lambda: all(map(is_gone, descendants)), seconds=20)
    if status == 130:
        assert ran.statuses == {"write": "built", "nap": "skipped"}
    assert not (project / "dist/toy").exists()

    project.record("go")
    assert project.run().statuses == {"write": "cached", "nap": "built"}
    assert project.released() == "hellonap"
    assert list((project.cache / "v1/runs").iterdir()) == []
